"""Many runs' files as data frames, and the differences between their methods."""

import math
import warnings
from pathlib import Path
from typing import Any

import pandas as pd

from cdwm.errors import InputError
from cdwm.reports.intervals import difference
from cdwm.reports.scores import keep_apart, of_records
from cdwm.runs.files.folder import COVERAGE, EPISODES, METRICS, VISITS
from cdwm.runs.records import Record, find_runs

RUN = ["game", "method", "seed"]
_COLUMNS = {
    COVERAGE: ["step", "world_states", "latent_states", "bonus"],
    EPISODES: ["step", "score"],
    METRICS: ["updates", "latent_rank", "latent_variance"],
    VISITS: ["x", "y", "visits"],
}


def runs_in(folder: str | Path) -> pd.DataFrame:
    """A row for each run, with its `record`. Recipes that share a name are named apart."""
    notes: list[str] = []
    runs = keep_apart(of_records(find_runs(folder)), notes).astype({"seed": int})
    for note in notes:
        warnings.warn(note, stacklevel=3)
    return runs.assign(game=runs.game.str.removeprefix("toy_envs:").str.removesuffix("-v0"))


def labels(run: Any) -> dict[str, Any]:
    return {name: getattr(run, name) for name in RUN}


def _read(record: Record, name: str) -> pd.DataFrame | None:
    """One of a run's tables, or None if it has no rows yet."""
    table = pd.DataFrame(record.columns(name, *_COLUMNS[name]))
    return table if len(table) else None


def stacked(folder: str | Path, name: str) -> pd.DataFrame:
    """The table of that name from every run that has one, with the columns of `RUN`."""
    tables = [
        table.assign(**labels(run), steps=run.record.description.config.steps)
        for run in runs_in(folder).itertuples()
        if (table := _read(run.record, name)) is not None
    ]
    if not tables:
        hint = " Train with coverage_every." if name in (COVERAGE, VISITS) else ""
        raise InputError(f"No run in {folder} has a {name}.{hint}")
    return pd.concat(tables, ignore_index=True)


def outcomes(folder: str | Path) -> pd.DataFrame:
    """One row per finished run: its final score, its training episodes' mean, and its coverage.

    `rewards_found` counts the training episodes with a positive score. `first_reward` is the step
    at which the first of them ended; a run with none has no such step, and `rewarded` is false.
    """
    rows = []
    for run in runs_in(folder).itertuples():
        if run.record.result is None:
            warnings.warn(f"{run.source} has not finished, so it has no score.", stacklevel=2)
            continue
        rows.append(labels(run) | {"score": run.value})
        rewarded = []
        if (episodes := _read(run.record, EPISODES)) is not None:
            rows[-1]["training_score"] = episodes.score.mean()
            rewarded = episodes.step[episodes.score > 0].tolist()
        rows[-1]["first_reward"] = min(rewarded, default=math.nan)
        rows[-1]["rewards_found"] = len(rewarded)
        rows[-1]["rewarded"] = bool(rewarded)
        if (coverage := _read(run.record, COVERAGE)) is not None:
            rows[-1] |= coverage[["world_states", "latent_states"]].iloc[-1].to_dict()
    if not rows:
        raise InputError(f"No run in {folder} has finished.")
    return pd.DataFrame(rows)


def differences(folder: str | Path, measure: str = "score", baseline: str = "CDWM") -> pd.DataFrame:
    """Each method's mean, and its difference from `baseline` with a 95% t interval.

    Where both have the same seeds, runs are paired: a seed gives them the same warm-up and the
    same first encoder.
    """
    return compared(outcomes(folder), measure, baseline)


def compared(table: pd.DataFrame, measure: str, baseline: str) -> pd.DataFrame:
    """`differences`, from a table of `outcomes`."""
    rows = []
    if measure not in table.columns[len(RUN) :]:
        raise InputError(f"These runs have {', '.join(table.columns[len(RUN) :])}, not {measure}.")
    for game, runs in table.groupby("game"):
        by_seed = runs.pivot_table(index="seed", columns="method", values=measure)
        if baseline not in by_seed:
            raise InputError(f"{game} has no finished run of {baseline} to compare with.")
        for method, values in by_seed.items():
            row = {"game": game, "method": method, "seeds": values.count(), "mean": values.mean()}
            if method != baseline:
                gap = difference(values.dropna(), by_seed[baseline].dropna())
                row["difference"] = gap["value"]
                row["low"], row["high"] = gap["interval"] or (math.nan, math.nan)
            rows.append(row)
    return pd.DataFrame(rows).set_index(["game", "method"])
