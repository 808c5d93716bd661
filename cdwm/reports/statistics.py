"""Aggregates over games. Scores are a list with one array `[..., runs]` for each game."""

from typing import Literal

import numpy as np

from cdwm.devices.arrays import Array

RESAMPLES = 2_000
_MOST_DRAWS = 20_000_000  # of runs in all the samples of a report, which bounds its memory
_SIDES: tuple[Literal["left", "right"], ...] = "left", "right"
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


def profile(scores: list[Array], thresholds: Array, counts: list[Array] | None = None) -> Array:
    """The share of a game's runs above each threshold, averaged over games: `[..., thresholds]`.

    `counts` says how often each run counts, as `[..., runs]` for each game. By default, once.
    """
    shares = (
        (times[..., None, :] @ (game[..., None] > thresholds))[..., 0, :] / game.shape[-1]
        for game, times in zip(scores, counts or map(once, scores), strict=True)
    )
    return np.asarray(sum(shares)) / len(scores)


def improvement(first: list[Array], second: list[Array]) -> Array:
    """The chance that a run of `first` beats one of `second` on a random game; a tie is half."""
    on_a_game = np.vectorize(
        lambda ours, theirs: chance(ours, np.sort(theirs), once(ours), once(theirs)),
        signature="(n),(m)->()",
    )
    return np.mean([on_a_game(*game) for game in zip(first, second, strict=True)], 0)


def chance(ours: Array, theirs: Array, our_counts: Array, their_counts: Array) -> Array:
    """The same on one game, with runs counted as in `profile`. `theirs` must be sorted."""
    fewer = np.zeros((*their_counts.shape[:-1], len(theirs) + 1))  # how many lie before each place
    np.cumsum(their_counts, -1, out=fewer[..., 1:])
    beaten = sum(fewer[..., np.searchsorted(theirs, ours, side)] for side in _SIDES) / 2
    return (our_counts * beaten).sum(-1) / len(ours) / len(theirs)


def once(game: Array) -> Array:
    """The counts of the runs as they were."""
    return np.ones(game.shape[-1])


def resamples_for(runs: int) -> int:
    return min(RESAMPLES, _MOST_DRAWS // max(runs, 1))


def resample(scores: list[Array], rng: np.random.Generator, times: int = RESAMPLES) -> list[Array]:
    """The stratified bootstrap: each game's runs are drawn again, and the games stay."""
    return [rng.choice(game, (times, len(game))) for game in scores]


def tally(drawn: Array) -> Array:
    """From samples `[samples, n]` of the numbers below `n`, how often each has each number."""
    places = drawn + drawn.shape[1] * np.arange(len(drawn))[:, None]
    return np.bincount(places.ravel(), minlength=drawn.size).reshape(drawn.shape).astype(float)


def interval(resampled: Array) -> list:
    """The central 95%, as `[low, high]`."""
    return np.quantile(resampled, [0.025, 0.975], 0).tolist()
