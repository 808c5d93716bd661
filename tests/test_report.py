import csv
import io
import itertools
import json
from pathlib import Path

import numpy as np
import pytest
from scipy import stats

import cdwm
from cdwm import InputError, report, train
from cdwm.cli import main
from cdwm.experiments.tables import outcomes
from cdwm.reports import statistics
from cdwm.runs.files.migrate import VERSION_0_1
from cdwm.runs.records import find_runs, pack
from tests.worlds import quick

PUBLISHED = Path(cdwm.__file__).parent / "reports" / "published"
AGGREGATES = "mean", "median", "iqm", "optimality_gap"
LONG = "method,game,seed,score\nA,Qbert,0,13260\nA,Pong,0,-5.5\nB,Qbert,0,900\nB,Pong,0,21\n"
WIDE = "game,A,B\nQbert,13260,900\nPong,-5.5,21\n"


@pytest.fixture
def table(tmp_path):
    def write(text):
        (tmp_path / "scores.csv").write_text(text, encoding="utf-8")
        return tmp_path / "scores.csv"

    return write


def test_the_published_aggregates_agree_with_rliable(capsys):
    assert main(["report", str(PUBLISHED / "published_runs.csv"), "--json"]) == 0
    methods = json.loads(capsys.readouterr().out)
    for name, expected in {
        "TWM": [0.956241, 0.505354, 0.459151, 0.512597],
        "DIAMOND": [1.459024, 0.373414, 0.640787, 0.480196],
    }.items():
        mean, median, iqm, gap = (round(methods[name][key], 6) for key in AGGREGATES)
        assert [mean, median, pytest.approx(iqm, abs=0.01), gap] == expected  # rliable's figures
        assert (methods[name]["games"], methods[name]["runs"]) == (26, 130)
        low, high = methods[name]["intervals"]["iqm"]
        assert low < methods[name]["iqm"] < high


@pytest.mark.parametrize(
    ("references", "expected"), [("table", [2.604, 1.167]), ("standard", [2.588, 1.182])]
)
def test_table_1_recomputed(references, expected):
    found = report(PUBLISHED / "paper_table1.csv", references=references)
    assert [round(found.methods["CDWM"][key], 3) for key in ("mean", "median")] == expected
    assert found.methods["CDWM"]["intervals"]["mean"] is None
    assert "Human" not in found.methods
    assert found.title.endswith("Atari100k")


def test_improvement_and_profiles_against_counting(rng):
    first, second = ([rng.integers(4, size=n) for n in sizes] for sizes in ((3, 5), (4, 2)))
    wins = [
        np.mean([(x > y) + (x == y) / 2 for x, y in itertools.product(ours, theirs)])
        for ours, theirs in zip(first, second, strict=True)
    ]
    assert statistics.improvement(first, second) == pytest.approx(np.mean(wins))
    shares = statistics.profile([np.array([0, 2]), np.array([3])], np.array([-1, 0, 2, 3]))
    assert shares.tolist() == [1, 0.75, 0.5, 0]


def test_methods_are_compared_only_on_shared_games(table):
    found = report(table(LONG + "A,Boxing,0,99\n"), published=["twm"])
    assert list(found.methods) == ["A", "B", "TWM (published)"]
    assert all(summary["game_names"] == ["Pong", "Qbert"] for summary in found.methods.values())
    assert found.methods["B"]["mean"] == pytest.approx((41.7 / 35.3 + 736.1 / 13291.1) / 2)
    assert "Boxing" in " ".join(found.notes)
    assert all(
        "Atari100k" not in found.format(style) for style in ("text", "markdown", "csv", "json")
    )


@pytest.mark.parametrize(
    "text",
    [
        WIDE,
        WIDE.replace("game", ""),
        WIDE.replace("Qbert", "Q*bert").replace("Pong", "ALE/Pong-v5"),
        WIDE.replace("13260", '"13,260"').replace("-5.5", "\u22125.5"),
        WIDE.replace(",", ";").replace(".", ",").replace("13260", "13.260"),
        WIDE.replace(",", "\t"),
        "Table 1: scores, by game\n\n" + WIDE.replace("\n", "\n\n"),
        WIDE + "Mean HNS,1.2,90%\nMedian,1,1\n#Superhuman,0,1\n",
        "| Game | A | B |\n|---|--:|--:|\n| Qbert | **13,260** | 900 |\n| Pong | -5.5 | 21 |\n",
        "\ufeff" + LONG.replace("method,game,seed,score", "Method,Game,Seed,Score"),
        "game,A,B,Remarks\nQbert,13260,900,checked\nPong,-5.5,21,\n",
        LONG + "Average,,,3546\n",
    ],
)
def test_a_table_as_people_save_it_gives_the_clean_answer(text, table):
    clean = report(table(LONG)).methods
    assert report(table(text)).methods == clean


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (LONG + "A,pong,0,3\n", "Duplicate runs: A on Pong, seed 0 .*row 3 and .*row 6"),
        (WIDE + "Pong,1,2\n", "Duplicate runs"),
        (LONG.replace("B,Pong", "B,Pnog"), "Row 5 has an unknown game, 'Pnog'. Did you mean Pong"),
        (LONG.replace("900", "NaN"), r"Row 4 \(B, Qbert\)"),
        (LONG.replace("score", "points"), "no column 'score'"),
        ("game;A\nQbert;13,260\n", "decimals or for thousands"),
        ("game,A,B\nPong,1,-\nQbert,,2\n", "share no game"),
        ("game,A\n", "no scores"),
    ],
)
def test_a_bad_table_gets_a_message_that_names_the_cause(text, message, table):
    with pytest.raises(InputError, match=message):
        report(table(text))


def test_names_stay_text_in_a_page_a_spreadsheet_and_a_figure(table, tmp_path):
    found = report(table(WIDE.replace(",A,B", r",=1+1,<img src=x>|$\nope$")))
    assert list(csv.reader(io.StringIO(found.format("csv"))))[1][0] == "'=1+1"
    assert r"&lt;img src=x>\|\$\\nope\$" in found.format("markdown")
    for figure in found.figures().values():
        figure.savefig(tmp_path / "figure.png")


def test_a_run_in_progress_is_drawn_over_dreamers_curve(tmp_path, monkeypatch):
    monkeypatch.setattr("cdwm.envs.atari.MAX_EVALUATION_STEPS", 5)
    with pytest.warns(UserWarning, match="learn nothing"):
        run = train("Pong", quick(steps=4, num_envs=1), out=tmp_path)
    assert report(tmp_path).methods[run.result["method"]]["scores"] == {"Pong": [0]}

    (tmp_path / "result.json").unlink()
    description = tmp_path / "run.json"
    description.write_text(description.read_text().replace('"steps": 4,', '"steps": 100000,'))
    (tmp_path / "episodes.csv").write_text(
        "step,score,length\n900,-21,900\n9000,-19,900\n15000,-8,9\n16"
    )
    found = report(tmp_path)
    assert not found.methods
    assert "DreamerV3's published runs have" in found.format()
    dreamer, ours = found.figures()["curves"].axes[0].lines
    assert ours.get_xydata().tolist() == [[10_000, -20], [20_000, -8]]
    assert dreamer.get_xdata().max() == 100_000


def test_released_runs_have_the_aggregates_that_their_authors_printed():
    found = report(published=["SPR", "BBF", "BBF-RR2", "DreamerV3"])
    spr, bbf, released, dreamer = found.methods.values()
    # Agarwal et al. (2021), for SPR over 100 runs.
    assert [round(spr[key], 3) for key in AGGREGATES] == [0.616, 0.396, 0.337, 0.577]
    assert [method["runs"] for method in (spr, bbf, released, dreamer)] == [2600, 1508, 364, 26]
    assert bbf["iqm"] == pytest.approx(1.032, abs=0.0005)
    assert released["iqm"] == pytest.approx(0.94, abs=0.005)  # Schwarzer et al. (2023)
    rows = [line for line in found.format().splitlines() if line.count("[") == 4]
    assert [row.split()[-1] for row in rows] == ["runs", "runs", "runs", "games"]
    assert report(published="SPR-Table1").methods["SPR-Table1 (published)"]["runs"] == 26


@pytest.mark.parametrize("games", [1, 2, 5, 6])
def test_every_game_weighs_alike_however_many_runs_it_has(games, rng):
    scores = [rng.normal(1, 1, runs) for runs in rng.integers(1, 5, games)]
    # Repeated to 48 runs a game, the quartiles fall between whole runs.
    even = np.stack([game.repeat(48 // len(game)) for game in scores])
    means, gap = even.mean(1), np.maximum(1 - even, 0).mean()
    expected = means.mean(), np.median(means), stats.trim_mean(even, 0.25, axis=None), gap
    assert list(statistics.aggregates(scores).values()) == pytest.approx(expected)


def test_an_interval_over_games_is_that_of_drawing_games_one_by_one(rng):
    scores = [rng.normal(1, 1, runs) for runs in (1, 3, 1, 2, 5)]
    drawn = rng.integers(5, size=(30, 5))
    found = statistics.aggregates(
        scores, np.array([np.bincount(row, minlength=5) for row in drawn])
    )
    for row, games in enumerate(drawn):
        expected = statistics.aggregates([scores[game] for game in games])
        assert {key: found[key][row] for key in AGGREGATES} == pytest.approx(expected)


@pytest.mark.parametrize("extra_seeds", [0, 1])
def test_with_one_seed_on_a_game_the_interval_is_over_games_and_says_so(extra_seeds, table, rng):
    scores = rng.normal(1, 1, 200)
    rows = [f"t{game}-v0,0,0,1,{score}" for game, score in enumerate(scores)]
    rows += [f"t0-v0,1,,,{scores[0]}"] * extra_seeds
    found = report(table("\n".join(["task,seed,Random,Human,A", *rows])))
    low, high = found.methods["A"]["intervals_over_games"]["mean"]
    assert high - low == pytest.approx(2 * 1.96 * scores.std() / np.sqrt(200), rel=0.07)
    for style in "text", "markdown", "csv":
        assert "over games" in found.format(style)
    assert not any(found.methods["A"]["intervals"].values())  # over runs, it would be too narrow
    assert "not over seeds" in " ".join(found.notes)
    assert "over games" in found.figures()["aggregates"].axes[0].get_yticklabels()[0].get_text()


def finished(folder, seed, score, **settings):
    """The files of a run named CDWM. Settings given as None are missing, as in an older run."""
    config = vars(cdwm.Config(seed=seed, blind_weight=0.15)) | settings
    run = dict(format_version=1, env="Pong", method="CDWM", commit="abc")
    task = dict(observation_shape=[64, 64, 4], num_actions=6)
    config = {name: value for name, value in config.items() if value is not None}
    result = dict(seed=seed, steps=100_000, scores=[score], mean_score=score)
    folder.mkdir(parents=True)
    (folder / "run.json").write_text(json.dumps(run | {"task": task, "config": config}))
    (folder / "result.json").write_text(json.dumps(run | result))


def test_one_name_for_two_recipes_is_two_methods_but_another_machine_is_not(tmp_path, table):
    def pong(*paths):
        found = report(*paths)
        return {name: own["scores"]["Pong"] for name, own in found.methods.items()}, found.format()

    runs = tmp_path / "runs"
    finished(runs / "a", 0, 1)
    finished(runs / "b", 1, 2, device="cuda", precision="bfloat16", threads=4, compile=True)
    finished(runs / "old", 2, 3, anchor="hard", discount=0.97, noop_epsilon=None)
    expected = {"CDWM": [1, 2], "CDWM (recipe 2)": [3]}
    scores, text = pong(runs)
    assert scores == expected and "noop_epsilon=0.0 anchor=hard discount=0.97" in text
    with pytest.warns(UserWarning, match="recipe 2.* is shown apart.*anchor=hard"):
        assert outcomes(runs).groupby("method").score.agg(list).to_dict() == expected

    file = table("method,game,seed,score,commit\nCDWM,Pong,0,1,a\nCDWM,Pong,1,2,a\nCDWM,Pong,2,3,b")
    assert "pooled by name alone" in pong(file)[1]
    file.with_suffix(".jsonl").write_text("".join(pack(run, []) for run in find_runs(runs)))
    scores, text = pong(file)
    assert scores == expected and "name alone" not in text
    assert "pooled by name alone" in pong(table("method,game,score\nCDWM,Pong,9"), runs / "a")[1]


def test_skipping_a_game_gives_the_report_of_a_table_without_it(table, capsys):
    def printed(text, *flags):
        assert main(["report", str(table(text)), "--published", "TWM", "--json", *flags]) == 0
        return capsys.readouterr()

    skipped = printed(WIDE + "Ms Pacman,900,800\nmaze,1,2\n", "--skip", "ms_pacman", "Maze")
    assert json.loads(skipped.out) == json.loads(printed(WIDE).out)
    assert "Skipped, as asked: MsPacman, maze." in skipped.err
    assert report(table(WIDE), skip="Pong").methods["A"]["game_names"] == ["Qbert"]
    with pytest.raises(InputError, match=r"no game 'Pnog' to skip.*Pong"):
        report(table(WIDE), skip=["Pnog"])
    with pytest.raises(InputError, match="Every game is skipped"):
        report(table(WIDE), skip=["Pong", "Qbert"])


@pytest.mark.parametrize("seed", [0, 7])
@pytest.mark.parametrize("study", ["atari100k.csv", "atari100k.jsonl"])
def test_a_users_run_of_the_recorded_recipe_is_neither_pooled_nor_a_duplicate(
    seed, study, tmp_path
):
    recorded = Path(__file__).parent.parent / "results" / study
    finished(tmp_path / "run", seed, -21, **VERSION_0_1)
    found = report(recorded, tmp_path / "run").methods
    assert found["CDWM"]["scores"] == report(recorded).methods["CDWM"]["scores"]
    assert found["CDWM (not in atari100k)"]["scores"] == {"Pong": [-21]}
