"""Other people's score tables give the right scores, or a message that names the cause."""

import csv
import io
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import cdwm
from cdwm import InputError, report
from cdwm.cli import main
from cdwm.reports.columns import ReadOptions
from cdwm.reports.limits import LIMITS
from cdwm.reports.score_tables import read_scores

TABLE_1 = Path(cdwm.__file__).parent / "reports/published/paper_table1.csv"
ONE = {("mine", "Pong"): [1]}
TAGGED = "game,seed,tag,step,value\nPong,0,return,100,11\nPong,0,loss,104,0.02"
SPELLINGS = {
    "Pong": ["pong", "PongNoFrameskip-v4", "ALE/Pong-v5", "atari_pong", "PONG"],
    "Qbert": ["Q*bert", "qbert", "atari100k_qbert", "Qbert&nbsp;"],
    "MsPacman": ["Ms. Pac-Man", "ms_pacman", "Ms Pacman"],
    "UpNDown": ["Up and Down", "up_n_down", "Up'n Down"],
    "Jamesbond": ["James Bond", "atari_james_bond", "jamesbond.bin"],
}


@pytest.fixture
def read(tmp_path):
    """A file's scores as `{(method, game): [scores]}`, and the remarks on it."""

    def read(content, name="mine.csv", **reading):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        found, notes = {}, []
        for score in read_scores(tmp_path / name, notes, ReadOptions(**reading)).itertuples():
            found.setdefault((score.method, score.game), []).append(score.value)
        return found, " ".join(notes)

    return read


@pytest.mark.parametrize(
    ("text", "expected", "remark"),
    [
        ("model,game,score\nA,Pong,20\nB,Pong,-20", {"A": [20], "B": [-20]}, "'model' was read"),
        ("team,game,score\nA,Pong,20\nA,Pong,3", {"mine": [20, 3]}, "not read: team"),
        ("algo,env_id,reward\nA,Pong,20", {"A": [20]}, "'reward' was read as the score"),
        ("game,step,score\nPong,1e5,2\nPong,10k,9\nPong,50000,7", {"mine": [2]}, "last checkpoint"),
        ("game,seed,frames,score\nPong,0,4,9\nPong,0,8,1\nPong,1,8,2", {"mine": [1, 2]}, "last"),
        ("game,seed,steps,score\nPong,0,50,9\nPong,0,100,1", {"mine": [1]}, "as checkpoints"),
        ("game,10k,50k,100k\nPong,9,7,2", {"mine": [2]}, "last checkpoint"),
        ("game,seed0,seed1,seed2\nPong,10,12,11", {"mine": [10, 12, 11]}, "as runs"),
        ("game,1,2,3\nPong,10,12,11", {"mine": [10, 12, 11]}, "as runs"),
        ("game,A run 1,A run 2,B run 1\nPong,1,2,3", {"A": [1, 2], "B": [3]}, "as runs"),
        ("game,Ours,std\nPong,10,2", {"Ours": [10]}, "not read: std"),
        ("game,A,A_std,B,B (SE),n\nPong,1,9,2,9,5", {"A": [1], "B": [2]}, "A_std, B (SE), n"),
        ("game,min,mean,max\nPong,1,2,3", {"mine": [2]}, "not read: min, max"),
        ('game,A\nPong,"13,260"', {"A": [13260]}, "marking thousands"),
        ("game,A\nPong,10 ± 2", {"A": [10]}, "± was not read"),
        ("method,Pong,Mean\nA,1,9\nB,2,9", {"A": [1], "B": [2]}, "not read: Mean"),
        ("game,seed,score\nPong,0,1\nPong,1,3\nPong,mean,2", {"mine": [1, 3]}, "summaries"),
        ("game,A\nPong,1\nhuman_normalized_mean,0.6", {"A": [1]}, "summaries"),
        ("game,seed,reward,length\nPong,0,3,900", {"mine": [3]}, "not read: length"),
        ("game,seed,eval/return,x\nPong,0,3,7", {"mine": [3]}, "not read: x"),
        ("game,no_kl,lr=0.1\nPong,1,2", {"no_kl": [1], "lr=0.1": [2]}, ""),
        ("game,A,B,lr\nPong,1,2,0.5", {"A": [1], "B": [2]}, "not read: lr"),
        ("method,game,score\nlow,Pong,1\nnone,Pong,2", {"low": [1], "none": [2]}, ""),
        ('game,score,notes\nPong,1,"two\nlines"\nPong,2,', {"mine": [1, 2]}, "not read: notes"),
        ("game,step,score\nPong,1,9\nPong,2,1\nPong,1,9\nPong,2,3", {"mine": [1, 3]}, "last"),
    ],
)
def test_a_guess_about_a_column_is_right_and_is_told(text, expected, remark, read):
    found, notes = read(text)
    assert found == {(method, "Pong"): scores for method, scores in expected.items()}
    assert remark in notes


@pytest.mark.parametrize(
    ("text", "message", "reading", "expected"),
    [
        (
            "team,game,score\nA,Pong,1\nB,Pong,2",
            "--column 'team=ROLE'",
            dict(columns={"Team": "method"}),
            {("A", "Pong"): [1], ("B", "Pong"): [2]},
        ),
        (
            "method,lr,game,score\nA,.1,Pong,1\nA,.2,Pong,2",
            "--column 'lr=ROLE'",
            dict(columns={"method": "method", "lr": "method"}),
            {("A .1", "Pong"): [1], ("A .2", "Pong"): [2]},
        ),
        (
            "game,tick,score\nPong,1,9\nPong,2,1",
            "--column 'tick=ROLE'",
            dict(columns={"tick": "step"}),
            {("mine", "Pong"): [1]},
        ),
        (
            "game,run,score\nPong,a_0,1\nPong,a_1,2\nPong,b_0,3",
            "may name methods",
            dict(columns={"run": "seed"}),
            {("mine", "Pong"): [1, 2, 3]},
        ),
        (
            "method,game,points\nA,Pong,1",
            "--column NAME=score",
            dict(columns={"points": "score"}),
            {("A", "Pong"): [1]},
        ),
        (
            "game,42,7\nPong,1,2",
            "a method, a seed or a step",
            dict(columns={"42": "score", "7": "score"}),
            {("42", "Pong"): [1], ("7", "Pong"): [2]},
        ),
        ("game\tA\nQbert\t13,260", "--decimal", dict(decimal="point"), {("A", "Qbert"): [13260]}),
        ("game\tA\nQbert\t13.260", "--decimal", dict(decimal="comma"), {("A", "Qbert"): [13260]}),
        (
            "game,A\nPong,1\nPongs,2",
            "--task",
            dict(tasks=["Pongs"]),
            {("A", "Pong"): [1], ("A", "Pongs"): [2]},
        ),
        (TAGGED, "--where 'tag=", dict(where={"tag": "return"}), {("mine", "Pong"): [11]}),
        ("game,tag,value\nPong,train/loss,1", "no score", dict(columns={"value": "score"}), ONE),
        ("Wall time,Step,Value\n1e9,5,7\n2e9,9,1", "--game", dict(game="pong"), ONE),
        (
            "game,train_return,eval_return\nPong,5,1",
            "Several columns",
            dict(columns={"eval_return": "score"}),
            ONE,
        ),
        (
            "game,mine,frames_lost\nPong,1,900",
            "=ignore",
            dict(columns={"frames_lost": "ignore"}),
            ONE,
        ),
        (
            "game,mine,tau\nPong,1,0.5\nBoxing,2,0.5",
            "tau=ignore",
            dict(columns={"tau": "ignore"}),
            ONE | {("mine", "Boxing"): [2]},
        ),
        (
            "game,id,step,score\nPong,7,1,9\nPong,7,3,1\nPong,8,2,9\nPong,8,4,2",
            "several runs",
            dict(columns={"id": "seed"}),
            {("mine", "Pong"): [1, 2]},
        ),
        (
            "method,game,score\nnull,Pong,1",
            "names no method",
            dict(columns={"method": "method"}),
            {("null", "Pong"): [1]},
        ),
        (
            "game,A\nAlien,516\nQbert,4.181\nKrull,6.937\nHero,3.185",
            "--decimal",
            dict(decimal="comma"),
            {
                ("A", "Alien"): [516],
                ("A", "Qbert"): [4181],
                ("A", "Krull"): [6937],
                ("A", "Hero"): [3185],
            },
        ),
    ],
)
def test_a_doubt_names_the_flag_that_settles_it(text, message, reading, expected, read):
    with pytest.raises(InputError, match=message):
        read(text)
    assert read(text, **reading)[0] == expected


def test_the_flags_reach_the_reader_and_a_wrong_one_is_refused(tmp_path, capsys):
    (file := tmp_path / "t.tsv").write_text("team\tgame\tscore\nA\tQbert\t13.260\nB\tQbert\t9")
    command = ["report", str(file), "--decimal", "comma", "--json", "--column"]
    assert main([*command, "team=method"]) == 0
    assert json.loads(capsys.readouterr().out)["A"]["scores"] == {"Qbert": [13260]}
    for flags in ["team"], ["team=colour"], ["team=method", "--column", "taem=seed"]:
        assert main([*command, *flags]) == 2
        assert "olumn 't" in capsys.readouterr().err


def test_table_1_as_pasted_from_the_paper(read):
    clean = pd.read_csv(TABLE_1, index_col=0)
    lines = ["Table 1: Scores on 26 games, by method. **Bold** is the best.", ""]
    lines.append("\t".join(["Game", *clean]))
    for game, (*others, last) in clean.iterrows():
        cells = [f"{x:,}" if x > 9_999 else str(x) for x in others]
        lines.append("\t".join([game.replace("kH", "k H"), *cells, f"<u>{last}</u>"]))
    lines += ["Normalised Mean (%)\t0\t100" + "\t0.37" * 10, "", "4.2 RESULTS, AND ANALYSES"]
    lines.append("Here, too, in games like Pong, Boxing, Hero, and Krull, it is, so far, ahead.")
    assert read("\n".join(lines), "pasted.txt")[0] == read(TABLE_1.read_bytes())[0]


def test_tasks_outside_atari_have_their_own_references_or_none(tmp_path):
    file = tmp_path / "scores.csv"
    file.write_text("task,Random,Human,A,B\nwalker_walk,0,800,600,0\nCheetah Run,0,800,200,400")
    for references in "table", "standard":
        methods = report(file, references=references).methods
        assert {name: found["mean"] for name, found in methods.items()} == {"A": 0.5, "B": 0.25}
    file.write_text("task,A,B\nwalker_walk,600,0\nCheetah Run,200,100")
    found = report(file)
    assert found.methods["A"]["mean"] is None
    assert found.methods["A"]["probability_of_improvement"]["B"]["value"] == 1
    assert "no random and human scores" in found.format()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"Pong": [1], "Pong": [2]}', "twice"),
        ('{"Pong": [1, NaN]}', r"Pong\[1\]"),
        ('{"Pong": [[1, 2]]}', "not a finite number"),
        ('[{"method": null, "game": "Pong", "score": 1}]', "names no method"),
        ('{"Pong": [true]}', "not a finite number"),
        ('{"Pong": {"0": 1, "1": 2}}', "a seed or a step"),
        ('{"Pong": [1,]}', "not valid JSON"),
        ("[1, 2]", "Give {game"),
        ('{"format_version": 1}', "Give the run's folder"),
    ],
)
def test_bad_json_gets_a_message_that_names_the_cause(text, message, read):
    with pytest.raises(InputError, match=message):
        read(text, "mine.json")


def test_too_much_is_refused_before_any_statistics(tmp_path):
    many = {
        "100,000 scores": "game,score\n" + "Pong,1\n" * (LIMITS["scores"] + 200),
        "methods": "method,game,score\n" + "".join(f"m{i},Pong,1\n" for i in range(201)),
        "combinations": "game,score\n" + "".join(f"t{i}-v0,1\n" for i in range(5_001)),
    }
    for message, text in many.items():
        (tmp_path / "big.csv").write_text(text)
        with pytest.raises(InputError, match=f"takes up to .*{message}"):
            report(tmp_path / "big.csv")
    with pytest.raises(InputError, match="100,000 scores"):
        report({"mine": np.zeros((4_000, 26))})


@pytest.mark.parametrize("last", ["", 'Pong,3,5"'])
def test_an_open_quote_is_refused_by_its_row(last, read):
    with pytest.raises(InputError, match="Row 2 leaves a quote open"):
        read(f'game,score,notes\nPong,1,"lucky\nPong,2,\n{last}')


def test_a_task_is_no_summary_for_one_word_of_its_name(read):
    found, _ = read("task,A\nbest-arm,1\nmean_field,2\nMean over all tasks,1.5")
    assert found == {("A", "best-arm"): [1], ("A", "mean_field"): [2]}


def test_a_monitor_file_is_one_run_scored_on_its_last_episodes(read, tmp_path):
    text = '#{"t_start": 1.5, "env_id": null}\nr,l,t\n' + "".join(
        f"{i},9,{i}.5\n" for i in range(150)
    )
    assert read(text, "0.monitor.csv", game="Maze-v0")[0] == {(tmp_path.name, "Maze-v0"): [99.5]}


def test_scores_that_are_normalised_already_are_not_normalised_again(tmp_path, capsys):
    (file := tmp_path / "a.csv").write_text("game,score\nAlien,0.1\nKrull,2.5\nPong,0.9\nQbert,0.3")
    assert main(["report", str(file)]) == 2 and "--normalised" in capsys.readouterr().err
    assert main(["report", str(file), "--normalised", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["a"]["mean"] == pytest.approx(0.95)
    assert report(file, normalised=False).methods["a"]["scores"]["Krull"] == [2.5]


def pick(rng, *options):
    return options[rng.integers(len(options))]


def random_scores(rng):
    games = rng.choice(list(SPELLINGS), rng.integers(2, 5), replace=False).tolist()
    methods = pick(rng, ["Ours"], ["Ours", "Naïve"], ["DQN", "EZ-V2", "PPO (tuned)"])
    seeds, digits = pick(rng, 1, 1, 3), pick(rng, 0, 0, 1, 3)
    sizes = {game: 20 if game == "Pong" else 10 ** rng.integers(2, 5) for game in games}
    return {
        (method, game): (rng.uniform(-0.3, 1, seeds) * sizes[game]).round(digits).tolist()
        for method in methods
        for game in games
    }


def laid_out(scores, rng):
    """As rows of cells, in one of the shapes that people use."""
    methods, games = (list(dict.fromkeys(names)) for names in zip(*scores, strict=True))
    name = {game: pick(rng, game, *SPELLINGS[game]) for game in games}
    seeds = range(len(scores[methods[0], games[0]]))
    of_method, of_game = pick(rng, "method", "Model", "algo"), pick(rng, "game", "Env", "TASK")
    shape = pick(rng, "long", "curves", "seeds across", "methods across", "games across")
    if shape == "seeds across":
        rows = [[method, name[game], *runs] for (method, game), runs in scores.items()]
        return [[of_method, of_game, *(f"Seed {seed}" for seed in seeds)], *rows]
    if shape == "methods across":
        rows = [
            [name[g], str(s), *(scores[m, g][s] for m in methods)] for g in games for s in seeds
        ]
        return [[of_game, "seed", *methods], *rows, ["Mean", "", *[0.75] * len(methods)]]
    if shape == "games across":
        rows = [[m, str(s), *(scores[m, g][s] for g in games)] for m in methods for s in seeds]
        return [[of_method, "seed", *name.values()], *rows]
    rows = [
        [method, name[game], str(seed), step, x if step == "100000" else 99.0, 2.0]
        for (method, game), runs in scores.items()
        for seed, x in enumerate(runs)
        for step in (["100000"] if shape == "long" else ["50000", "100000"])
    ]
    header = [of_method, of_game, "seed", "step", pick(rng, "score", "Return"), "std"]
    order = rng.permutation(len(header))
    return [[row[index] for index in order] for row in [header, *rows]]


def saved(rows, rng):
    """The bytes, and the decimal mark that was used."""
    delimiter = pick(rng, ",", ";", "\t", "|")
    decimal = "point" if delimiter in ",|" else pick(rng, "point", "comma")
    marks = {"-": pick(rng, "-", "\u2212"), ",": pick(rng, "", ",", "\u00a0")}
    if decimal == "comma":
        marks |= {".": ",", ",": marks[","].replace(",", ".")}
    pad, text = pick(rng, "{}", "{}", " {} "), io.StringIO()

    def cell(x):
        return pad.format(x if isinstance(x, str) else f"{x:,.12g}".translate(str.maketrans(marks)))

    rows = [[*map(cell, row)] for row in rows]
    rows = pick(rng, [], [], [["Our results"], []]) + rows + pick(rng, [], [[], [""] * 3])
    quoting, end = pick(rng, csv.QUOTE_MINIMAL, csv.QUOTE_ALL), pick(rng, "\n", "\r\n", "\r")
    writer = csv.writer(text, delimiter=delimiter, quoting=quoting, lineterminator=end)
    extra = pick(rng, [], [], ["", ""])
    writer.writerows(row + extra for row in rows)
    encodings = ["utf-8", "utf-8-sig", "utf-16"] + ["cp1252"] * (marks["-"] == "-")
    return text.getvalue().encode(pick(rng, *encodings)), decimal


def test_any_saved_form_gives_the_clean_scores_or_asks_for_the_decimal_mark(read, rng):
    asked = 0
    for _ in range(250):
        scores = random_scores(rng)
        data, decimal = saved(laid_out(scores, rng), rng)
        try:
            assert read(data)[0] == scores, data
        except InputError as error:
            assert "--decimal" in str(error), data
            assert read(data, decimal=decimal)[0] == scores, data
            asked += 1
    assert 0 < asked < 40


def test_any_nesting_of_json_gives_the_clean_scores(read, rng):
    for _ in range(40):
        scores, by_method, by_game, runs = random_scores(rng), {}, {}, []
        for (method, game), own in scores.items():
            by_method.setdefault(method, {})[pick(rng, *SPELLINGS[game])] = own
            by_game.setdefault(game, {})[method] = own if len(own) > 1 else own[0]
            runs += [dict(agent=method, env=game, seed=i, score=x) for i, x in enumerate(own)]
        forms = [by_method, by_game, runs, *by_method.values()][: 3 + (len(by_method) == 1)]
        for form in forms:
            text = json.dumps(form, indent=pick(rng, None, 2), ensure_ascii=False)
            assert read(text.encode(pick(rng, "utf-8-sig", "utf-16")), "Ours.json")[0] == scores


def test_a_damaged_file_never_gives_a_traceback(read, rng):
    junk, refused = [*'",;\t|\n\r .-0e*±{}[]\0', "seed", "step", "1e999", "²", "٣", ""], 0
    for _ in range(300):
        rows, name = laid_out(random_scores(rng), rng), pick(rng, "a.csv", "a.csv", "a.json")
        records = [dict(zip(rows[0], row, strict=True)) for row in rows[1:]]
        text = "\n".join(",".join(map(str, row)) for row in rows)
        text = json.dumps(records) if name == "a.json" else text
        for _ in range(rng.integers(1, 4)):
            start = rng.integers(min(len(text), pick(rng, 40, 400)))
            text = text[:start] + pick(rng, *junk) + text[start + pick(rng, 0, 1, 6) :]
        try:
            assert np.isfinite(np.concatenate(list(read(text, name)[0].values()))).all()
        except InputError:
            refused += 1
    assert 50 < refused < 275
