"""The recorded Atari100k runs across games: their scores, their audits and their silenced paths."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import scipy

from cdwm.config import Config
from cdwm.envs.atari import ATARI100K
from cdwm.experiments.measure import silenced
from cdwm.reports.references import published_runs, random_and_human
from cdwm.reports.statistics import improvement
from cdwm.runs.files.migrate import VERSION_0_1, recipe_name
from cdwm.runs.records import Record, find_runs
from cdwm.sweeps.job import folder_name

RECORDED = Config(**VERSION_0_1, eval_episodes=20)  # the one recipe of `results/atari100k.csv`
DEVELOPMENT_GAMES = "Pong", "Boxing", "Freeway", "Seaquest"  # the default was chosen on these
# The paper's Section 4.4 sorts twelve games by the path that they should miss more.
PAPERS_PATH = {
    **dict.fromkeys(("Pong", "Qbert", "Jamesbond", "Amidar", "Boxing", "MsPacman"), "f_agent"),
    **dict.fromkeys(
        ("Seaquest", "Kangaroo", "Freeway", "BankHeist", "Krull", "PrivateEye"), "f_env"
    ),
}
# What a game's `effect_r2` might go with: columns of `by_game`.
SUSPECTS = {
    "effect_over_error": "true effect over f_env's error",
    "actions": "number of actions",
    "changed_share": "share of actions that change the screen",
    "normalised": "human-normalised score",
    "above_spr": "share of SPR's runs that we beat",
}


def is_benchmark_run(run: Record, agent: Config = RECORDED) -> bool:
    """Whether this is that agent, trained and scored in full on one of the 26 games."""
    config = run.description.config
    in_full = (config.steps, config.eval_episodes) == (agent.steps, agent.eval_episodes)
    has_its_recipe = run.description.recipe == recipe_name(agent, {})
    return run.description.env in ATARI100K and in_full and has_its_recipe


def audit_name(run: Record) -> str:
    """The file in `results/audits` that holds a run's audit. Other agents get a folder each."""
    game, seed = folder_name(run.description.env), run.description.config.seed
    name = f"{game}-{seed}.json" if seed else f"{game}.json"
    return name if is_benchmark_run(run) else f"{folder_name(run.description.method)}/{name}"


def normalised(game: str, score: float) -> float:
    random, human = random_and_human()[game]
    return (score - random) / (human - random)


def published_means(method: str) -> Any:
    """A published agent's mean score on each game."""
    return published_runs(method).groupby("game").value.mean()


def by_run(study: str | Path) -> Any:
    """A row for each run of a study file: its result, and the audit that lies beside that file."""
    rows, spr = [], published_runs("SPR")
    for run in find_runs(study):
        game, result = run.description.env, run.result or {}
        audit = json.loads((run.path.parent / "audits" / audit_name(run)).read_bytes())
        score, sizes = result["mean_score"], audit["diagnosis"]
        rivals = spr.value[spr.game == game].to_numpy()
        own = {
            "game": game,
            "score": score,
            "normalised": normalised(game, score),
            "above_spr": improvement([np.array([score])], [rivals]),
            "actions": run.description.task.num_actions,
            "changed_share": audit["changed_share"][0],
            "effect_over_error": sizes["true_effect_rms"] / sizes["drift_error_rms"],
            "lookup_r2": audit["controls"]["action only"]["effect_r2"],
            "shuffled_auroc": audit["controls"]["shuffled actions"]["agency_auroc"],
        }
        rows.append(result | audit | sizes | own)
    return pd.DataFrame(rows)


def over_seeds(runs: Any) -> Any:
    """The means of `by_run` for each game, so that a game with more runs counts no more."""
    return runs.groupby("game").mean(numeric_only=True)


def by_game(study: str | Path) -> Any:
    return over_seeds(by_run(study))


def against_lookup(runs: Any) -> Any:
    """For each game of `by_run`, whether `f_agent` is "better" or "worse" than the lookup.

    It is "level" unless every seed's interval of `effect_r2` lies to that side of the lookup's.
    """
    low, high = np.array([own["effect_r2"] or [-np.inf, np.inf] for own in runs.intervals]).T
    sides = runs.assign(better=low > runs.lookup_r2, worse=high < runs.lookup_r2)
    always = sides.groupby("game")[["better", "worse"]].all()
    return always.idxmax(axis=1).where(always.any(axis=1), "level")


def correlations(games: Any) -> Any:
    """Spearman's correlation of `effect_r2` with each of `SUSPECTS`, and Fisher's 95% interval."""
    rows = {}
    for name, label in SUSPECTS.items():
        ranks = games[["effect_r2", name]].dropna().rank()
        found = scipy.stats.pearsonr(ranks.effect_r2, ranks[name])
        rows[label] = found.statistic, *found.confidence_interval()
    return pd.DataFrame(rows, index=["correlation", "low", "high"]).T


def _sample(scores: Any) -> tuple[float, float, int]:
    """Mean, spread and size. A lone score has no spread, so any size above 1 gives one result."""
    return scores.mean(), scores.std(), max(scores.nunique(), 2)


def paths_missed(study: str | Path) -> Any:
    """For each game, the mean scores of `silenced`, and the path whose loss costs more.

    That is "neither" unless Welch's test tells the two apart, at 5%. No-op starts often lead to
    the very same game, so games that end on one score count as one in the test's sample sizes.
    """
    rows = {}
    for game, played in silenced(study).groupby("game"):
        scores = played.groupby("model").score
        no_env, no_agent = (scores.get_group(name) for name in ("no f_env", "no f_agent"))
        gap, chance = scipy.stats.ttest_ind_from_stats(
            *_sample(no_env), *_sample(no_agent), equal_var=False
        )
        missed = ("f_env" if gap < 0 else "f_agent") if chance < 0.05 else "neither"
        rows[game] = dict(scores.mean(), missed=missed, paper=PAPERS_PATH.get(game, ""))
    return pd.DataFrame.from_dict(rows, orient="index")
