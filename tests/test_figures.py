"""The tables in the README and the docs say what the files in `results/` say."""

import json
import re
from ast import literal_eval
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from cdwm import experiments
from cdwm.experiments import atari100k, measure
from cdwm.reports.references import published_scores, random_and_human
from cdwm.runs.records import find_runs
from cdwm.sweeps.job import folder_name

ROOT = Path(__file__).parent.parent
RESULTS = ROOT / "results"
NUMBER = r"-?\d(?:[\d,]*\d)?(?:\.\d+)?%?"


def table(page, header):
    """The rows of the page's table whose header starts like that, as lists of cells."""
    text = (ROOT / page).read_text("utf-8")
    lines = text[text.index(f"| {header}") :].split("\n\n")[0].strip().split("\n")[2:]
    return [[cell.strip() for cell in line.strip("|").split("|")] for line in lines]


def assert_says(cells, values):
    """Each number in the cells is the value, to the digits that it is written with."""
    written = re.findall(NUMBER, " ".join(cells))
    for text, value in zip(written, np.hstack(values), strict=True):
        digits = text.rstrip("%").replace(",", "")
        half = 0.5001 * 10 ** -len(digits.partition(".")[2])
        assert float(digits) == pytest.approx(value * (100 if "%" in text else 1), abs=half), cells


def audit(game, seed=0):
    name = f"{game}-{seed}" if seed else game
    return json.loads((RESULTS / f"audits/{name}.json").read_text())


def test_a_wrong_digit_is_noticed():
    assert_says(["1,234", "0.25 [10%]"], [1234.4, 0.254, 0.1])
    with pytest.raises(AssertionError):
        assert_says(["0.25"], [0.256])


def published(name):
    return pd.DataFrame(published_scores(name)).set_index("game").value


def normalised(scores):
    random, human = np.array([random_and_human()[game] for game in scores.index]).T
    return (scores - random) / (human - random)


def test_the_atari_scores():
    results = pd.DataFrame(run.result for run in find_runs(RESULTS / "atari100k")).set_index("env")
    others = [published(name).groupby("game").mean() for name in ("SPR", "DreamerV3", "CDWM")]
    rows = table("docs/results.md", "game | our scores")
    assert len(rows) == results.index.nunique()
    for label, *cells in rows:
        game = label.removesuffix(" †")
        runs = results.loc[[game]]
        assert runs.seed.tolist() == list(range(len(runs)))
        ours = runs.mean_score, normalised(runs.mean_score).mean()
        costs = runs.cpu_seconds / 60, runs.peak_rss_mb.max()
        assert_says(cells, [*ours, *(theirs[game] for theirs in others), *costs])
        # As the README and what-holds.md say of Table 1.
        lead = runs.mean_score.mean() - others[-1][game]
        assert lead > 0 if game == "UpNDown" else lead < 0


def mean_and_iqm(scores):
    """By brute force: every game's runs are repeated until it has as many as any other."""
    games = [runs.to_numpy() for _, runs in scores.groupby("game")]
    size = 4 * np.lcm.reduce([len(runs) for runs in games])
    even = np.concatenate([runs.repeat(size // len(runs)) for runs in games])
    return even.mean(), stats.trim_mean(even, 0.25)


def test_the_readmes_aggregates():
    runs = pd.read_csv(RESULTS / "atari100k.csv")
    ours = runs.groupby("game").score.mean()
    held_out = ours.index.drop(["Pong", "Boxing", "Freeway", "Seaquest"])
    agents = runs.set_index("game").score, *map(published, ("SPR", "DreamerV3", "BBF", "CDWM"))
    for (_, *cells), scores in zip(table("README.md", "human-normalised"), agents, strict=True):
        parts = (normalised(scores[games]) for games in (ours.index, held_out))
        values = list(map(mean_and_iqm, parts))
        assert_says([cell.partition("[")[0] for cell in cells], values)
    text = (ROOT / "README.md").read_text("utf-8")
    spr = published("SPR").groupby("game").mean()
    ahead = (ours > spr[ours.index])[held_out]
    for sentence, values in (
        (r"trained all (\S+) of Atari100k", [len(ours)]),
        (r"averages (\S+) on Pong and (\S+) on Boxing", [ours.Pong, ours.Boxing]),
        (r"all (\S+) games . IQM . mean, the (\S+) untuned", [len(ours), len(held_out)]),
        (r"beats SPR on (\S+) of the (\S+) untuned", [ahead.sum(), len(ahead)]),
        (r"takes (\S+) to (\S+) minutes", runs.cpu_seconds.agg(["min", "max"]) / 60),
    ):
        assert_says(re.search(sentence, text).groups(), list(values))
    scaled = normalised(ours)
    assert scaled[["Breakout", "Boxing", "Krull"]].sum() > scaled.sum() / 2
    assert scaled.median() < normalised(spr).median()
    peak = max(run.result["peak_rss_mb"] for run in find_runs(RESULTS / "atari100k"))
    assert peak / 1024 <= float(re.search(r"at most (\S+) GiB of memory", text)[1])


def test_the_audits():
    rows = table("docs/by-game.md", "game | seed")
    assert len(rows) == len(find_runs(RESULTS / "atari100k"))
    for game, seed, *cells in rows:
        found = audit(game, int(seed))
        r2, auroc = ([found[k], *found["intervals"][k]] for k in ("effect_r2", "agency_auroc"))
        controls = found["action_only_auroc"], found["controls"]["shuffled actions"]["agency_auroc"]
        lookup = found["controls"]["action only"]["effect_r2"]
        assert_says(cells, [r2, lookup, found["drift_leak"], auroc, controls])
    keys = "true_effect_rms", "drift_error_rms", "share_of_error_in_common"
    keys += "share_in_common_by_chance", "effect_r2_between_actions"
    for game, _, _, *cells in table("docs/by-game.md", "game | actions"):
        seeds = [audit(path.stem) for path in RESULTS.glob(f"audits/{game}*.json")]
        assert_says(cells, [np.mean([each["diagnosis"][key] for each in seeds]) for key in keys])


def test_the_games_where_f_agent_beats_the_lookup():
    found = atari100k.against_lookup(atari100k.by_run(RESULTS / "atari100k"))
    rows = table("docs/what-holds.md", "beside the lookup")
    assert {game: row[0] for row in rows for game in row[2].split(", ")} == found.to_dict()
    for page in "README.md", "docs/what-holds.md":
        counts = re.search(
            r"average effect in (\d+) games of (\d+)", (ROOT / page).read_text("utf-8")
        )
        assert_says(counts.groups(), [(found == "better").sum(), len(found)])


def test_the_anchors():
    names = {
        "hard anchor": "two paths",
        "one network": "monolithic",
        "lookup by action": "action only",
    }
    fits = pd.read_csv(RESULTS / "anchors.csv").groupby(["game", "model"])
    means = fits[["effect_r2", "agency_auroc", "drift_leak"]].mean()
    for game, model, *cells in table("docs/what-holds.md", "game | dynamics"):
        assert_says(cells, means.loc[game, names.get(model, model)].tolist())
    toy = pd.read_csv(RESULTS / "identify/anchors.csv").groupby("anchor")
    for anchor, *cells in table("docs/identify.md", "anchor | relative"):
        rows = toy.get_group(anchor.strip("`"))
        assert_says(cells, [rows.f_agent_relative_rmse, rows.loss.mean()])


def test_the_silenced_paths():
    found = measure.silenced(RESULTS / "atari100k").groupby(["game", "model"]).score.mean()
    rows = table("docs/by-game.md", "game | full")
    assert len(rows) == len(table("docs/results.md", "game | our scores"))
    for game, *cells, _, _ in rows:
        assert_says(cells, found[game][["full", "no f_env", "no f_agent"]].tolist())


def test_the_ablations():
    rows = table("docs/what-holds.md", "variant | final score")
    found = experiments.differences(RESULTS / "figure6").loc["Catch"].rename({"CDWM": "full"})
    assert len(rows) == len(found)
    for variant, *cells in rows:
        row = found.loc[variant.replace("`", ""), ["mean", "difference", "low", "high"]]
        assert_says(cells, row.dropna().tolist())


def test_the_ablations_on_atari():
    runs = pd.concat(pd.read_csv(RESULTS / f"{study}.csv") for study in ("atari100k", "ablations"))
    runs = runs[runs.game.isin(runs.game[runs.method != "CDWM"])].groupby(["game", "method"])
    rows = table("docs/what-holds.md", "game | agent")
    assert len(rows) == len(runs)
    for game, agent, *cells in rows:
        own = runs.get_group((game, "CDWM" if agent == "full" else agent))
        assert own.seed.tolist() == list(range(len(own)))
        folder = "" if agent == "full" else f"{folder_name(agent)}/"
        found = [audit(folder + game, seed) for seed in own.seed]
        lookups = [each["controls"]["action only"]["effect_r2"] for each in found]
        assert_says(cells, [own.score, [each["effect_r2"] for each in found], lookups])


def test_the_trials():
    trials = pd.read_csv(RESULTS / "trials.csv")
    pong = trials[trials.game == "Pong"]
    for name, *cells in table("docs/trials.md", "over the 16 runs"):
        assert_says(cells, pong[name.strip("`")].quantile([0, 0.5, 1]).tolist())
    for row, (change, before, gain) in enumerate(table("docs/trials.md", "change | from")):
        name = change.split("`")[1]
        changed = pong[name] != literal_eval(before.split(";")[0])
        assert changed.sum() == 8
        assert (set(pong[name][changed]) == {getattr(atari100k.RECORDED, name)}) == (row < 4)
        assert_says([gain], [pong.score[changed].mean() - pong.score[~changed].mean()])
    for game, *cells, _ in table("docs/trials.md", "game | scores"):
        runs = trials[(trials.game == game) & (trials.steps == 16_000)]
        assert_says(
            cells, runs.sort_values(["rewarded_share", "seed"], ascending=[False, True]).score
        )


def test_the_whole_trials_on_a_cpu():
    runs = pd.read_csv(RESULTS / "trials.csv").query("device == 'cpu' and steps == 100_000")
    for game, _, *cells in table("docs/trials.md", "game | further settings"):
        (run,) = runs[runs.game == game].itertuples()
        audited = run.effect_r2, run.agency_auroc, run.action_only_auroc
        assert_says(cells, [run.score, audited, run.cpu_seconds / 60])


def test_the_run_on_a_gpu():
    (row,), (run,) = table("docs/gpu.md", "seed | minutes"), find_runs(RESULTS / "gpu_pong")
    found, scores = run.result, run.result["scores"]
    assert_says(row, [0, found["wall_seconds"] / 60, found["mean_score"], min(scores), max(scores)])


def test_the_speeds():
    found = json.loads((RESULTS / "gpu.json").read_text())
    stages = found["speed"], found["speed_without_graphs"]
    values = [
        [1e3 * stage["seconds"][key] for stage in stages] for key in ("update", "choice", "pool")
    ]
    values.append([stage["projected_minutes_for_100k_steps"] for stage in stages])
    for (_, *cells), pair in zip(table("docs/gpu.md", "work | with CUDA"), values, strict=True):
        assert_says(cells, pair)
    ratios = pd.read_csv(RESULTS / "benchmarks.csv").set_index(["benchmark", "peer"])
    for rule, simulations, batch, _, *cells in table("docs/speed.md", "rule | simulations"):
        name = f"search_{rule.lower()}_{simulations}_simulations_batch_{batch}"
        assert_says(
            cells, [ratios.loc[name, peer][:3].astype(float) for peer in ("mctx", "LightZero")]
        )


def test_the_study_of_exploration():
    found = experiments.findings(RESULTS / "exploration", baseline="none")
    rows = table("docs/what-holds.md", "world | bonus")
    assert len(rows) == len(found.loc["score"]) and set(found.seeds) == {10}
    for world, bonus, rewarded, *cells in rows:
        row = found.xs((world, bonus.strip("`")), level=("game", "method"))
        assert_says([rewarded], [row.rewarded["score"]])
        shown = ["mean"] if bonus == "`none`" else ["difference", "low", "high"]
        assert_says(cells, row.loc[["score", "first_reward", "world_states"], shown].to_numpy())
