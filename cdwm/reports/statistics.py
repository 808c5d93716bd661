"""Aggregates over games. Scores are a list with one array `[..., runs]` for each game."""

import numpy as np

from cdwm.arrays import Array

RESAMPLES = 2_000


def aggregates(scores: list[Array]) -> dict[str, Array]:
    """Mean and median are over the games' means; IQM and optimality gap are over all runs."""
    means = np.stack([game.mean(-1) for game in scores], -1)
    runs = np.sort(np.concatenate(scores, -1))
    quarter = runs.shape[-1] // 4
    return {
        "mean": means.mean(-1),
        "median": np.median(means, -1),
        "iqm": runs[..., quarter : runs.shape[-1] - quarter].mean(-1),
        "optimality_gap": np.maximum(1 - runs, 0).mean(-1),
    }


def profile(scores: list[Array], thresholds: Array) -> Array:
    """The share of a game's runs above each threshold, averaged over games: `[..., thresholds]`."""
    return np.asarray(sum((game[..., None] > thresholds).mean(-2) for game in scores)) / len(scores)


def improvement(first: list[Array], second: list[Array]) -> Array:
    """The chance that a run of `first` beats one of `second` on a random game; a tie is half."""
    chances = []
    for ours, theirs in zip(first, second, strict=True):
        signs = sum(np.sign(ours - theirs[..., [run]]).mean(-1) for run in range(theirs.shape[-1]))
        chances.append(0.5 + 0.5 * signs / theirs.shape[-1])
    return np.mean(chances, 0)


def resample(scores: list[Array], rng: np.random.Generator) -> list[Array]:
    """The stratified bootstrap: each game's runs are drawn again, and the games stay."""
    return [rng.choice(game, (RESAMPLES, len(game))) for game in scores]


def interval(resampled: Array) -> list:
    """The central 95%, as `[low, high]`."""
    return np.quantile(resampled, [0.025, 0.975], 0).tolist()
