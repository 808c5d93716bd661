"""Intervals when rows come in groups, such as one subject's. Only whole groups are independent."""

from collections.abc import Iterator

import numpy as np
from scipy.special import stdtrit

from cdwm.devices.arrays import Array

MOST_GROUPS = 4_096  # beyond this, several are pooled into one, to bound the time and the memory


def rows_of(group: Array) -> Iterator[Array]:
    """Each group's rows, from `[rows]` numbered from 0."""
    group = group % MOST_GROUPS
    yield from np.split(np.argsort(group, kind="stable"), np.bincount(group).cumsum()[:-1])


def design_effect(residual: Array, group: Array) -> float:
    """How many rows are worth one independent row (Kish), from residuals `[rows, dimensions]`."""
    shared = np.array([np.square(np.bincount(group, column)).sum() for column in residual.T])
    return max(1.0, float((shared / np.square(residual).sum(0).clip(min=1e-30)).max()))


def held_out(residual: Array, features: Array, pull: Array) -> Array:
    """A group's residuals `[rows, dimensions]`, had the regression been fitted without it (CR3).

    `pull` is `features @ inverse(gram)`. A fit bends towards each group, and most where they are
    few, so plain residuals would be too small.
    """
    rows, width = features.shape
    pull = 0.99 * pull  # a group may decide some direction all by itself
    if rows <= width:
        return np.linalg.solve(np.eye(rows) - pull @ features.T, residual)
    return residual + pull @ np.linalg.solve(
        np.eye(width) - features.T @ pull, features.T @ residual
    )


def t_factors(action: Array, group: Array | None, noop: int | None) -> Array:
    """For each action, how many standard errors make a 95% interval. NaN if the data give none.

    An effect is known no better than the rarer of its action and the no-op allows.
    """
    group = np.arange(len(action)) if group is None else group
    freedom = np.array([len(np.unique(group[action == a])) - 1 for a in range(action.max() + 1)])
    freedom = np.minimum(freedom, freedom.min() if noop is None else freedom[noop])
    return np.where(freedom > 0, stdtrit(freedom.clip(min=1), 0.975), np.nan)
