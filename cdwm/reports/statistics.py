"""Aggregates over games. Scores are a list with one array `[..., runs]` for each game."""

import numpy as np

from cdwm.devices.arrays import Array

AGGREGATES = {"mean": "mean", "median": "median", "iqm": "IQM", "optimality_gap": "optimality gap"}


def aggregates(scores: list[Array], draws: Array | None = None) -> dict[str, Array]:
    """Every game weighs alike, and shares its weight equally among its runs.

    `draws` `[..., games]` says how often each game counts, as in a bootstrap. By default, once.
    """
    sizes = np.array([game.shape[-1] for game in scores])
    draws = np.ones(len(scores)) if draws is None else draws
    means = np.stack([game.mean(-1) for game in scores], -1)
    runs, weights = np.concatenate(scores, -1), (draws / sizes).repeat(sizes, -1)
    return {
        "mean": _mean_between(0, 1, means, draws),
        # The middle game, or the middle two: half a game's weight on each side of the centre.
        "median": _mean_between(0.5 - 0.5 / len(scores), 0.5 + 0.5 / len(scores), means, draws),
        "iqm": _mean_between(0.25, 0.75, runs, weights),
        "optimality_gap": (weights * np.maximum(1 - runs, 0)).sum(-1) / weights.sum(-1),
    }


def _mean_between(low: float, high: float, values: Array, weights: Array) -> Array:
    """The weighted mean between two quantiles. A value that straddles one counts in part."""
    values, weights = np.broadcast_arrays(values, weights / weights.sum(-1, keepdims=True))
    order = values.argsort(-1)
    values, weights = (np.take_along_axis(part, order, -1) for part in (values, weights))
    inside = np.diff(weights.cumsum(-1).clip(low, high), prepend=low)
    return (inside * values).sum(-1) / (high - low)


def profile(scores: list[Array], thresholds: Array) -> Array:
    """The share of a game's runs above each threshold, averaged over games: `[thresholds]`."""
    return np.mean([(game[:, None] > thresholds).mean(0) for game in scores], 0)


def improvement(first: list[Array], second: list[Array]) -> float:
    """The chance that a run of `first` beats one of `second` on a random game; a tie is half."""
    chances = []
    for ours, theirs in zip(first, map(np.sort, second), strict=True):
        beaten = theirs.searchsorted(ours, "left") + theirs.searchsorted(ours, "right")
        chances.append(beaten.mean() / 2 / len(theirs))
    return float(np.mean(chances))
