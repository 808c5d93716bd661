"""A method's aggregates, and its chance of beating another, as `cdwm report --json` has them."""

import zlib
from typing import Any

import numpy as np
import pandas as pd

from cdwm.devices.arrays import Array
from cdwm.reports import intervals, statistics

_THRESHOLDS = np.arange(81) / 20  # of the performance profile, with human = 1

ByGame = dict[str, pd.Series]  # a method's scores on each game, by seed


def summarise(
    method: str, own: ByGame, games: list[str], scale: dict[str, tuple[float, float]], times: int
) -> dict[str, Any]:
    """`games` are those that are aggregated, and `times` the number of bootstrap samples."""
    summary: dict[str, Any] = dict.fromkeys(statistics.AGGREGATES) | {
        "games": len(games),
        "runs": sum(len(own[game]) for game in games),
        "intervals": dict.fromkeys(statistics.AGGREGATES),
        "intervals_over_games": None,
        "game_names": games,
        "scores": {game: own[game].tolist() for game in sorted(own)},
        "score_intervals": {x: intervals.mean_interval(np.sort(own[x])) for x in sorted(own)},
        "profile": None,
        "probability_of_improvement": {},
    }
    if not games:
        return summary
    scores = [(np.sort(own[x]) - scale[x][0]) / (scale[x][1] - scale[x][0]) for x in games]
    summary |= {name: float(value) for name, value in statistics.aggregates(scores).items()}
    shares, sizes = statistics.profile(scores, _THRESHOLDS), list(map(len, scores))
    profile = {"thresholds": _THRESHOLDS.tolist(), "shares": shares.tolist(), "interval": None}
    # Seeded by the name, so that a method has the same samples beside any others.
    rng = np.random.default_rng(zlib.crc32(method.casefold().encode()))
    if min(sizes) > 1:
        summary["intervals"] = intervals.over_runs(scores, rng, times)
        profile["interval"] = intervals.share_interval(shares, sizes)
    elif len(games) >= intervals.FEWEST_GAMES:
        summary["intervals_over_games"] = intervals.over_games(scores, rng, times)
    return summary | {"profile": profile}


def improvement(first: list[Array], second: list[Array]) -> list[dict[str, Any]]:
    """The probability of improvement of `first` over `second`, and of `second` over `first`."""
    value = statistics.improvement(first, second)
    sizes = [min(len(ours), len(theirs)) for ours, theirs in zip(first, second, strict=True)]
    bounds: dict[str, Any] = {"interval": None, "interval_over_games": None}
    if min(sizes) > 1:
        bounds["interval"] = intervals.share_interval(value, sizes)
    elif len(sizes) >= intervals.FEWEST_GAMES:
        bounds["interval_over_games"] = intervals.share_interval(value, [1] * len(sizes))
    mirrored = {key: pair and [1 - pair[1], 1 - pair[0]] for key, pair in bounds.items()}
    return [{"value": value} | bounds, {"value": 1 - value} | mirrored]
