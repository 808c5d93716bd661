"""Learning curves, from the training episodes of runs that have their files."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from cdwm.errors import InputError
from cdwm.reports.references import dreamer_curves
from cdwm.runs.files.folder import EPISODES

_POINTS = 10


class Curve(NamedTuple):
    method: str
    game: str
    seed: int
    scores: dict[int, float]  # by step: the mean of the episodes that ended since the last point
    steps: int | None = None
    recipe: str | None = None


def curves_of(runs: pd.DataFrame, notes: list[str]) -> Iterator[Curve]:
    for run in runs[runs.record.notna()].itertuples():
        path, description, result, _ = run.record
        width, curve = -(-description.config.steps // _POINTS), {}
        try:
            step, score = run.record.columns(EPISODES, "step", "score").values()
            ends = np.ceil(step / width).astype(int) * width
            curve = pd.Series(score).groupby(ends).mean().to_dict()
        except InputError as error:  # the score does not depend on it
            notes.append(f"{error} That run has no learning curve here.")
        if result is None:
            notes.append(f"{path} has not finished, so it is in the learning curves only.")
            notes[-1] += _so_far(curve, run.game) if curve else ""
        yield Curve(run.method, run.game, int(run.seed), curve, run.steps, run.recipe)


def _so_far(curve: dict[int, float], game: str) -> str:
    step = max(curve)
    note = f" On the way to step {step:,}, its episodes average {curve[step]:.4g}."
    if theirs := [run[step] for run in dreamer_curves(game) if step in run]:
        note += f" DreamerV3's published runs have {min(theirs):.4g} to {max(theirs):.4g} there."
    return note
