"""The tables of the smaller studies and the benchmarks in `results/`."""

import json

import numpy as np
import pandas as pd

from benchmarks import design
from benchmarks.recording import read_table
from cdwm import experiments
from cdwm.reports.intervals import difference, mean_interval
from cdwm.runs.records import find_runs
from scripts.doc_tables.cells import RESULTS, Rows, listed, score, share

_RECIPES = "version 0.1", "causal"
_ANCHORS = {
    "two paths": "hard anchor",
    "shared anchor": "shared anchor",
    "monolithic": "one network",
    "action only": "lookup by action",
}
_WORK = {
    "recipe_pong": "a whole step",
    "update_laptop_float32": "one update",
    "env_pong": "an environment step",
}


def _read(name: str) -> pd.DataFrame:
    return pd.read_csv(RESULTS / f"{name}.csv")


def chance() -> Rows:
    checks = _read("chance").query("check != 'lake'")
    for (check, case), own in checks.groupby(["check", "case"], sort=False):
        found = (listed(own.found[own.recipe == recipe]) for recipe in _RECIPES)
        yield [check, case, f"{own.truth.iloc[0]:zg}", *found]


def lake() -> Rows:
    for case, own in _read("chance").query("check == 'lake'").groupby("case"):
        yield [case, listed(own.found), share(own.truth.iloc[0])]


def recipes() -> Rows:
    for (game, recipe, steps), own in _read("recipes").groupby(["game", "recipe", "steps"]):
        scores = "; ".join(map(score, own.score)), score(own.score.mean())
        yield [game, recipe, f"{steps:,}", *scores, listed(own.effect_r2), listed(own.lookup_r2)]


def tuning() -> Rows:
    trials = read_table(RESULTS / "trials.csv")
    for number, each in enumerate(design.ROUNDS, 1):
        effects = each.effects(trials)
        if len(effects) < len(design.GAMES):  # until then, its changes cannot be told apart
            continue
        for change, own in effects.items():
            settings = " ".join(f"`{name}={x}`" for name, x in each.changes[change].items())
            ratio = share(np.exp(own.mean()), np.exp(mean_interval(own) or []))
            yield [str(number), change, settings, f"{(own > 0).sum()} of {len(own)}", ratio]


def counterfactuals() -> Rows:
    for (world, measure), own in _read("counterfactuals").groupby(["world", "measure"], sort=False):
        yield [world, measure, listed(own.value, ".0f" if "seconds" in measure else "z.2f")]


def anchors() -> Rows:
    fits = _read("anchors").groupby(["game", "model"])[["effect_r2", "agency_auroc", "drift_leak"]]
    for game, own in fits.mean().groupby("game"):
        for model, name in _ANCHORS.items():
            yield [game, name, *map(share, own.loc[game, model])]


def toy_anchors() -> Rows:
    for anchor, own in _read("identify/anchors").groupby("anchor", sort=False):
        yield [f"`{anchor}`", listed(own.f_agent_relative_rmse, ".1%"), f"{own.loss.mean():.4f}"]


def rate() -> Rows:
    yield [
        "RMSE of `f_agent`",
        *_read("identify/rate").groupby("rows").f_agent_rmse.mean().map("{:.3f}".format),
    ]


def policy_change() -> Rows:
    fits = _read("identify/policy_change").set_index("seed").groupby("model", sort=False)
    for model, own in fits:
        gap = difference(own.changed_policy_rmse, fits.get_group("monolithic").changed_policy_rmse)
        errors = (f"{x.mean():.3f}" for x in (own.same_policy_rmse, own.changed_policy_rmse))
        yield [
            f"`{model}`",
            *errors,
            share(gap["value"], gap["interval"], "z.3f") * bool(gap["interval"]),
        ]


def ablations() -> Rows:
    found = experiments.differences(RESULTS / "figure6").droplevel("game")
    for name, row in found.sort_values("mean", ascending=False).iterrows():
        gap = "" if name == "CDWM" else share(row.difference, (row.low, row.high))
        yield ["full" if name == "CDWM" else name, share(row["mean"]), gap]


def exploration() -> Rows:
    found = experiments.findings(RESULTS / "exploration", baseline="none")
    forms = {"score": "z.2f", "rewards_found": "z.1f"}
    order = sorted(found.loc["score"].index, key=lambda key: (key[0], key[1] != "none", key[1]))
    for world, bonus in order:
        cells = []
        for measure, form in forms.items():
            row = found.loc[measure, world, bonus]
            cell = share(
                row["mean" if bonus == "none" else "difference"], (row.low, row.high), form
            )
            cells.append(f"**{cell}**" if row.low > 0 or row.high < 0 else cell)
        yield [world, f"`{bonus}`", f"{row.rewarded:.0f}", *cells]


def small_tasks() -> Rows:
    recipes = [run.description.recipe for run in find_runs(RESULTS / "small_tasks")]
    for (game, recipe), own in (
        _read("small_tasks").assign(recipe=recipes).groupby(["game", "recipe"])
    ):
        seconds = f"{own.cpu_seconds.mean():.0f}"
        default = "version 0.1" if "0.1" in recipe.split() else recipe.replace("CDWM", "today")
        yield [f"`{game}`", f"{own.steps.max():,}", default, listed(own.score), seconds]


def _ratio(row: pd.Series) -> str:
    return f"{row.ratio:.3g} ({row.low:.3g} to {row.high:.3g})"


def searches() -> Rows:
    ratios = _read("benchmarks").set_index(["benchmark", "peer"])
    seconds = _read("benchmark_times").groupby("benchmark").seconds.first()
    for rule in "Gumbel", "PUCT":
        for simulations, batch in ((n, size) for n in (16, 50) for size in (1, 8, 256)):
            name = f"search_{rule.lower()}_{simulations}_simulations_batch_{batch}"
            peers = (_ratio(ratios.loc[name, peer]) for peer in ("mctx", "LightZero"))
            yield [rule, str(simulations), str(batch), f"{1e3 * seconds[name]:.2g}", *peers]


def training() -> Rows:
    ratios = _read("benchmarks").set_index("benchmark")
    for name, work in _WORK.items():
        if name in ratios.index:
            yield [work, ratios.peer[name], _ratio(ratios.loc[name])]


def gpu_speeds() -> Rows:
    found = json.loads((RESULTS / "gpu.json").read_bytes())
    stages = found["speed"], found["speed_without_graphs"]
    for key, work in (
        ("update", "one update of batch 256, ms"),
        ("choice", "choosing 8 actions by search, ms"),
        ("pool", "reanalysing a pool of 16,384 states, ms"),
    ):
        yield [work, *(f"{1e3 * stage['seconds'][key]:.1f}" for stage in stages)]


def gpu_run() -> Rows:
    for _, run, result, _ in find_runs(RESULTS / "gpu_pong"):
        assert result is not None
        minutes = f"{result['wall_seconds'] / 60:.1f}"
        yield [run.env, str(run.config.seed), minutes, score(result["mean_score"])]
