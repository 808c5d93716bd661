"""95% intervals that hold from two seeds up. Each is `[low, high]`, or None if the data give none.

A plain bootstrap of two or three runs is far too sure of itself, so each of these allows for how
little the runs say of their own spread. Runs that tie say nothing of it.
"""

from typing import Any

import numpy as np
import pandas as pd
import scipy

from cdwm.devices.arrays import Array
from cdwm.reports.statistics import aggregates

RESAMPLES = 2_000
FEWEST_GAMES = 10  # with fewer, drawing games again gives intervals that are too narrow
_MOST_DRAWS = 20_000_000  # of runs in all the samples of a report, which bounds its memory
_FEW_RUNS = 4  # below this, Welch's degrees of freedom are too many

Interval = list[float] | None


def resamples_for(runs: int) -> int:
    return min(RESAMPLES, _MOST_DRAWS // max(runs, 1))


def _between(low: float, high: float) -> Interval:
    is_wide = high - low > 1e-9 * max(abs(low), abs(high))  # by more than rounding
    return [float(low), float(high)] if is_wide else None


def _t_interval(value: float, error: float, freedom: float) -> Interval:
    margin = scipy.stats.t.ppf(0.975, freedom) * error
    return _between(value - margin, value + margin)


def mean_interval(values: Any) -> Interval:
    """Student's."""
    if (count := len(values)) < 2:
        return None
    return _t_interval(np.mean(values), np.std(values, ddof=1) / count**0.5, count - 1)


def difference(ours: pd.Series, theirs: pd.Series, may_pair: bool = True) -> dict[str, Any]:
    """Our mean minus theirs, from all runs. It is paired if both have the same seeds as index."""
    value, sizes = float(ours.mean() - theirs.mean()), np.array([len(ours), len(theirs)])
    if sizes.min() < 2:
        return {"value": value, "interval": None, "pairs": 0}
    if may_pair and sorted(ours.index) == sorted(theirs.index):
        return {"value": value, "interval": mean_interval(ours - theirs), "pairs": len(ours)}
    variances = np.array([ours.var(), theirs.var()]) / sizes
    freedom = sizes.min() - 1 if sizes.min() < _FEW_RUNS else _freedom(variances, sizes)
    return {
        "value": value,
        "interval": _t_interval(value, variances.sum() ** 0.5, freedom),
        "pairs": 0,
    }


def _freedom(variances: Array, sizes: Array) -> float:
    """Satterthwaite's degrees of freedom for a sum of variances, each from so many runs."""
    shares = variances / (variances.sum() or 1)
    return 1 / ((shares**2 / (sizes - 1)).sum() or 1)


def over_runs(scores: list[Array], rng: np.random.Generator, times: int) -> dict[str, Interval]:
    """For each aggregate, how much it depends on the seeds. Every game needs two runs.

    The standard error comes from drawing `n - 1` of each game's `n` runs, which makes a mean's
    variance unbiased (Rao and Wu, 1988). Each game's part in it sets the degrees of freedom.
    """
    sizes, whole = np.array(list(map(len, scores))), aggregates(scores)
    samples = [rng.choice(game, (times, len(game) - 1)) for game in scores]
    means = np.stack([sample.mean(-1) for sample in samples], -1)
    means -= means.mean(0)
    found = {}
    for name, drawn in aggregates(samples).items():
        moves = drawn - whole[name]
        parts = (moves @ means) ** 2 / np.square(means).sum(0).clip(min=1e-300)
        # Halved, since the game that varies most may by chance have runs that agree.
        freedom = max(_freedom(parts, sizes) / 2, sizes.min() - 1)
        found[name] = _t_interval(float(whole[name]), np.mean(moves**2) ** 0.5, freedom)
    if gap := found["optimality_gap"]:
        gap[0] = max(gap[0], 0.0)
    # Noise shifts a median of means in a way that resampling cannot see. But it rises with each
    # of them, so it lies between the medians of their own intervals' ends.
    ends = [mean_interval(game) or [game.mean()] * 2 for game in scores]
    return found | {"median": _between(*np.median(ends, 0))}


def over_games(scores: list[Array], rng: np.random.Generator, times: int) -> dict[str, Interval]:
    """For each aggregate, how much it depends on the choice of games."""
    count = len(scores)
    draws = rng.multinomial(count, np.full(count, 1 / count), times)
    # The expanded percentile interval (Hesterberg, 2015), which is as wide as Student's.
    tail = scipy.stats.norm.sf(scipy.stats.t.ppf(0.975, count - 1) * (count / (count - 1)) ** 0.5)
    drawn = aggregates(scores, draws)
    found = {name: np.quantile(values, [tail, 1 - tail]) for name, values in drawn.items()}
    # A few games score far above the rest. Only the bootstrap-t allows for that in a mean.
    means = np.array([game.mean() for game in scores])
    spreads = np.sqrt((draws * (means - drawn["mean"][:, None]) ** 2).sum(1) / count)
    if np.quantile(spreads, tail) > 1e-9 * means.std():
        pivots = (drawn["mean"] - means.mean()) / spreads.clip(min=1e-9 * means.std())
        low, high = means.mean() - np.quantile(pivots, [1 - tail, tail]) * means.std()
        found["mean"] = np.array([min(low, found["mean"][0]), max(high, found["mean"][1])])
    return {name: _between(*ends) for name, ends in found.items()}


def share_interval(share: Any, sizes: Any) -> list[Any]:
    """For a mean over games of shares, each from so many runs. `share` may be an array.

    It varies no more than a share of this many coin tosses, so their exact interval holds
    (Clopper and Pearson, 1934).
    """
    tosses = len(sizes) ** 2 / np.sum(1 / np.asarray(sizes))
    heads, tails = tosses * np.asarray(share), tosses * (1 - np.asarray(share))
    low, high = (
        scipy.stats.beta.ppf(0.025, heads, tails + 1),
        scipy.stats.beta.ppf(0.975, heads + 1, tails),
    )
    return [np.nan_to_num(low, nan=0).tolist(), np.nan_to_num(high, nan=1).tolist()]
