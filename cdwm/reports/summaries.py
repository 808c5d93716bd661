"""A method's aggregates and its chance of beating another, with their bootstrap intervals."""

import zlib
from typing import Any

import numpy as np

from cdwm.devices.arrays import Array
from cdwm.reports import statistics
from cdwm.reports.columns import listed
from cdwm.reports.comparing import mean_interval
from cdwm.reports.score_tables import Score

_THRESHOLDS = np.arange(81) / 20  # of the performance profile, with human = 1

ByGame = dict[str, list[Score]]


class Runs:
    """A method's scores on the games that are compared, and `times` bootstrap samples of them."""

    def __init__(self, method: str, own: ByGame, games: list[str], times: int) -> None:
        self.method, self.own, self.times = method, own, times
        self.values = [np.sort([score.value for score in own[game]]) for game in games]
        self.single = [game for game in games if len(own[game]) == 1]
        self.has_seeds = self.single != games
        self.over_games = bool(self.single) and len(games) > 1
        # Seeded by the name, so that a method has the same samples beside any others.
        rng = np.random.default_rng(zlib.crc32(method.casefold().encode()))
        drawn = statistics.resample([np.arange(len(game)) for game in self.values], rng, times)
        self.counts = list(map(statistics.tally, drawn))

    def draw_games(self) -> Array:
        count = len(self.values)
        return np.random.default_rng(0).integers(count, size=(self.times, count))


def summarise(
    runs: Runs, games: list[str], scale: dict[str, tuple[float, float]], notes: list[str]
) -> dict[str, Any]:
    """`games` are those of `runs`, or none if they cannot be normalised."""
    own = {game: [score.value for score in runs.own[game]] for game in sorted(runs.own)}
    summary: dict[str, Any] = dict.fromkeys(statistics.AGGREGATES) | {
        "games": len(games),
        "runs": sum(len(own[game]) for game in games),
        "intervals": dict.fromkeys(statistics.AGGREGATES),
        "intervals_over_games": None,
        "game_names": games,
        "scores": own,
        "score_intervals": {game: mean_interval(np.sort(own[game])) for game in own},
        "profile": None,
    }
    if not games:
        return summary
    scores = [
        (values - scale[game][0]) / (scale[game][1] - scale[game][0])
        for game, values in zip(games, runs.values, strict=True)
    ]
    summary |= {name: float(value) for name, value in statistics.aggregates(scores).items()}
    shares = statistics.profile(scores, _THRESHOLDS).tolist()
    summary["profile"] = {"thresholds": _THRESHOLDS.tolist(), "shares": shares, "interval": None}
    if runs.has_seeds:
        samples = [
            np.tile(game, runs.times).repeat(counts.ravel().astype(int)).reshape(counts.shape)
            for game, counts in zip(scores, runs.counts, strict=True)
        ]
        summary["intervals"] = _intervals(statistics.aggregates(samples))
        profiles = statistics.profile(scores, _THRESHOLDS, runs.counts)
        summary["profile"]["interval"] = statistics.interval(profiles)
    if runs.over_games:
        over_games = statistics.aggregates(scores, statistics.tally(runs.draw_games()))
        summary["intervals_over_games"] = _intervals(over_games)
    if runs.single and runs.has_seeds:
        notes.append(
            f"{runs.method} has one run of {listed(runs.single, 26)}; so its intervals over runs, "
            "in the profile, JSON and CSV, are too narrow."
        )
    elif runs.single and not runs.over_games:
        notes.append(f"{runs.method} has one run of one game, so it has no intervals.")
    return summary


def _intervals(samples: dict[str, Array]) -> dict[str, list[float]]:
    return {name: statistics.interval(values) for name, values in samples.items()}


def improvement(first: Runs, second: Runs) -> list[dict[str, Any]]:
    """The probability of improvement of `first` over `second`, and of `second` over `first`."""
    once = (map(statistics.once, side.values) for side in (first, second))
    by_game = np.array(list(map(statistics.chance, first.values, second.values, *once)))
    samples: dict[str, Any] = {"interval": None, "interval_over_games": None}
    if first.has_seeds and second.has_seeds:
        chances = map(statistics.chance, first.values, second.values, first.counts, second.counts)
        samples["interval"] = sum(chances) / len(by_game)
    if first.over_games or second.over_games:
        samples["interval_over_games"] = by_game[first.draw_games()].mean(-1)
    value = float(by_game.mean())
    bounds = {key: None if x is None else statistics.interval(x) for key, x in samples.items()}
    mirrored = {key: pair and [1 - pair[1], 1 - pair[0]] for key, pair in bounds.items()}
    return [{"value": value} | bounds, {"value": 1 - value} | mirrored]
