"""`report`: every method's scores, compared on the games that they share."""

import itertools
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any
from unicodedata import normalize

from cdwm.envs.atari import ATARI100K, ROMS
from cdwm.errors import InputError, did_you_mean
from cdwm.reports import statistics
from cdwm.reports.columns import REFERENCES, Reading, listed
from cdwm.reports.comparing import difference, keep_apart
from cdwm.reports.limits import COMBINATIONS, METHODS, check_limit
from cdwm.reports.references import (
    ATARI100K_STEPS,
    REMARKS,
    published_scores,
    random_and_human,
)
from cdwm.reports.score_tables import Score
from cdwm.reports.sources import Curve, gather
from cdwm.reports.summaries import ByGame, Runs, improvement, summarise
from cdwm.tables import name_key


@dataclass(repr=False)
class Report:
    methods: dict[str, dict[str, Any]]  # what `cdwm report --json` prints
    title: str
    notes: list[str]
    curves: list[Curve]

    def format(self, style: str = "text") -> str:
        """As `text`, `markdown`, `csv` or `json`."""
        from cdwm.viz.report_tables import STYLES

        if style not in STYLES:
            raise InputError(f"format must be one of {', '.join(STYLES)}, not {style!r}.")
        return STYLES[style](self)

    def figures(self) -> dict[str, Any]:
        """Those of `aggregates`, `profiles`, `improvement` and `curves` that the data allow."""
        from cdwm.viz.report_figures import draw_all

        return draw_all(self)

    def __repr__(self) -> str:
        return self.format()


def report(
    *paths: Any,
    published: Iterable[str] = (),
    references: str = "standard",
    baseline: str | None = None,
    games: Sequence[str] | None = None,
    normalised: bool | None = None,
    columns: Mapping[str, str] | None = None,
    decimal: str | None = None,
    tasks: Iterable[str] = (),
    skip: Iterable[str] = (),
) -> Report:
    """Compare runs, score tables and the `published` methods of those names.

    Each of `paths` is a path, a finished `Run`, a data frame, rliable's `{method: array}`, or a
    list of those. `games` names the arrays' columns, and `normalised=False` says they are raw.
    Scores are normalised by the `standard` random and human scores, or by a `table`'s own.
    Differences are taken from `baseline`: by default CDWM, or else the first method.
    `skip` lists games to leave out, such as those that a method was tuned on.

    Where a table is ambiguous, `columns` gives columns their roles, as in `{"lr": "method"}`,
    `decimal` is `point` or `comma`, and `tasks` lists names that are no misspelt Atari games.
    """
    reading = Reading(columns, decimal, tasks)
    sources = gather(paths, None if games is None else list(games), normalised, reading)
    published = [published] if isinstance(published, str) else published
    own_games = {score.game for score in sources.scores}
    for name in dict.fromkeys(map(str.lower, published)):
        theirs = published_scores(name)
        sources.scores += [score for score in theirs if score.game in own_games] or theirs
        sources.notes += [REMARKS[name]] if name in REMARKS else []
    if skip := [skip] if isinstance(skip, str) else list(skip):
        sources.skip(skip)
    if not sources.scores and not sources.curves:
        raise InputError("There is nothing to report. Give run folders, tables or published names.")
    notes, given = sources.notes, [*sources.scores, *sources.curves]
    renamed, count = keep_apart(given, notes), len(sources.scores)
    methods, curves = _group(renamed[:count]), renamed[count:]
    scale = sources.scale | _references(methods, references, notes)
    check_limit(METHODS, len(methods))
    check_limit(COMBINATIONS, sum(map(len, methods.values())))

    every_game = list(dict.fromkeys(game for games in methods.values() for game in games))
    shared = [game for game in every_game if all(game in games for games in methods.values())]
    if methods and not shared and renamed == given:
        played = "; ".join(f"{method} has {', '.join(games)}" for method, games in methods.items())
        raise InputError(f"These methods share no game, so report them apart: {played}.")
    scaled = sorted(game for game in shared if game in scale)
    for left_out, reason in (
        (set(every_game) - set(shared), "not every method has them"),
        (set(shared) - set(scaled), "they have no random and human scores"),
    ):
        if left_out:
            notes.append(f"Left out of the aggregates, as {reason}: {', '.join(sorted(left_out))}.")
    steps = {score.steps for score in sources.scores if score.game in shared} - {None}
    if len(steps) > 1:
        lengths = ", ".join(f"{count:,}" for count in sorted(filter(None, steps)))
        notes.append(f"These runs trained for different numbers of steps: {lengths}.")
    is_atari100k = set(scaled) == set(ATARI100K) and steps <= {ATARI100K_STEPS}
    scope = "Atari100k" if is_atari100k else f"{len(scaled)} game(s): {', '.join(scaled)}"

    times = statistics.resamples_for(len(sources.scores))
    if times < statistics.RESAMPLES:
        notes.append(f"With so many runs, each bootstrap interval is from {times:,} samples.")
    runs = {name: Runs(name, own, scaled or sorted(shared), times) for name, own in methods.items()}
    summaries: dict[str, dict[str, Any]] = {
        name: summarise(runs[name], scaled, scale, notes) | {"probability_of_improvement": {}}
        for name in methods
    }
    for first, second in itertools.combinations(methods if shared else (), 2):
        ahead, behind = improvement(runs[first], runs[second])
        summaries[first]["probability_of_improvement"][second] = ahead
        summaries[second]["probability_of_improvement"][first] = behind
    if few := [name for name in methods if runs[name].over_games]:
        notes.append(_over_games(few, len(scaled or shared)))
    _add_differences(summaries, methods, baseline)
    title = f"Human-normalised scores (human = 1) with 95% intervals, on {scope}"
    return Report(summaries, title, notes, curves)


def _over_games(methods: list[str], games: int) -> str:
    return (
        f'An interval "over games" is not over seeds. These have a game with only one run, which '
        f"cannot show how seeds vary: {listed(methods)}. So the {games} games are drawn again "
        "instead. That shows how much a figure depends on the choice of games, and not what "
        "another seed would score."
    ) + " With so few games, it is narrower than it should be." * (games < 10)


def _add_differences(
    summaries: dict[str, dict[str, Any]], methods: dict[str, ByGame], baseline: str | None
) -> None:
    own = [name for name in methods if not name.endswith("(published)")]
    if baseline is None:  # published methods are compared only when asked
        defaults = (name for name in own if name.casefold() in ("cdwm", "default", "baseline"))
        baseline, compared = next(defaults, min(own, default="", key=lambda n: "=" in n)), own
    elif baseline in methods:
        compared = list(methods)
    else:
        raise InputError(
            f"No method is named {baseline!r}.{did_you_mean(baseline, methods)} "
            f"There are {', '.join(methods)}."
        )
    for name, summary in summaries.items():
        shared = methods[name].keys() & methods.get(baseline, {}).keys()
        summary["differences"] = {
            game: {"baseline": baseline} | difference(methods[name][game], methods[baseline][game])
            for game in sorted(shared)
            if name in compared and name != baseline
        }


def _group(scores: list[Score]) -> dict[str, ByGame]:
    methods: dict[str, ByGame] = {}
    seen: dict[tuple[str, str, str], Score] = {}
    spellings: dict[str, str] = {}
    tasks: dict[str, str] = {}
    twice = []
    for score in sorted(scores, key=lambda score: score.method.lower() in REFERENCES):
        method = spellings.setdefault(normalize("NFKC", score.method).casefold(), score.method)
        if score.game not in ROMS:  # `Walker Walk` is `walker_walk`
            score = score._replace(game=tasks.setdefault(name_key(score.game), score.game))
        first = seen.setdefault((method, score.game, score.seed), score)
        if first is score:
            methods.setdefault(method, {}).setdefault(score.game, []).append(score)
        elif method.lower() not in REFERENCES or first.value != score.value:
            seed = f", seed {score.seed}" if score.seed else ""
            twice.append(f"{method} on {score.game}{seed} ({first.source} and {score.source})")
    if twice:
        more = f"; and {len(twice) - 5} more" if len(twice) > 5 else ""
        raise InputError(
            f"Duplicate runs: {'; '.join(twice[:5])}{more}. Remove or rename one of each."
        )
    return methods


def _references(
    methods: dict[str, ByGame], which: str, notes: list[str]
) -> dict[str, tuple[float, float]]:
    """Each game's random and human score. Takes those two out of `methods`."""
    if which not in ("standard", "table"):
        raise InputError(f"references must be standard or table, not {which!r}.")
    own = {name.lower(): methods.pop(name) for name in list(methods) if name.lower() in REFERENCES}
    if which == "table" and len(own) < 2:
        raise InputError("With references set to table, a table needs columns Random and Human.")
    standard = random_and_human() if which == "standard" else {}
    given = [own.get(name, {}).keys() for name in REFERENCES]
    scale = {
        game: (own["random"][game][0].value, own["human"][game][0].value)
        for game in sorted((given[0] & given[1]) - standard.keys())
    }
    for game, (random, human) in scale.items():
        if random >= human:
            raise InputError(f"On {game}, the table's Human score is not above its Random score.")
    if standard.keys() & (given[0] | given[1]):
        notes.append(
            "Random and Human are not methods, and the standard figures for them are used. "
            "To use the table's own, set references to table."
        )
    elif own and standard and not scale:
        notes.append("Random and Human are not methods, and normalising a task needs both.")
    if standard and scale:
        notes.append(f"The table's own Random and Human normalise {listed(list(scale))}.")
    return standard | scale
