"""`report`: every method's scores, compared on the games that they share."""

import itertools
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any
from unicodedata import normalize

import pandas as pd

from cdwm.envs.atari import ATARI100K, ROMS
from cdwm.errors import InputError, did_you_mean
from cdwm.reports import figures, intervals
from cdwm.reports.cells import atari_game
from cdwm.reports.columns import REFERENCES, ReadOptions, listed
from cdwm.reports.curves import Curve, curves_of
from cdwm.reports.formats import STYLES
from cdwm.reports.limits import COMBINATIONS, METHODS, check_limit
from cdwm.reports.references import REMARKS, published_runs, random_and_human
from cdwm.reports.scores import ATARI100K_STEPS, keep_apart
from cdwm.reports.sources import Sources
from cdwm.reports.summaries import ByGame, improvement, summarise
from cdwm.tables import name_key
from cdwm.validation import check_choice


@dataclass(repr=False)
class Report:
    methods: dict[str, dict[str, Any]]  # what `cdwm report --json` prints
    title: str
    notes: list[str]
    curves: list[Curve]

    def format(self, style: str = "text") -> str:
        """As `text`, `markdown`, `latex`, `csv` or `json`."""
        check_choice("format", style, STYLES)
        return STYLES[style](self.methods, self.title, self.notes)

    def figures(self) -> dict[str, Any]:
        """Those of `aggregates`, `profiles`, `improvement` and `curves` that the data allow."""
        return figures.draw_all(self.methods, self.title, self.curves)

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
    game: str | None = None,
    where: Mapping[str, str] | None = None,
) -> Report:
    """Compare runs, score tables and the `published` methods of those names.

    Each of `paths` is a path, a finished `Run`, a data frame, rliable's `{method: array}`, or a
    list of those. `games` names the arrays' columns. Arrays are taken to be normalised and
    tables to be raw, unless `normalised` says otherwise.
    Scores are normalised by the `standard` random and human scores, or by a `table`'s own.
    Differences are taken from `baseline`: by default CDWM, or else the first method.
    `skip` lists games to leave out, such as those that a method was tuned on.

    Where a table is ambiguous, `columns` gives columns their roles, as in `{"lr": "method"}`,
    `decimal` is `point` or `comma`, and `tasks` lists names that are no misspelt Atari games.
    `game` names the game of a table that has no column for it, and `where` keeps only some rows,
    as in `{"tag": "eval/return"}`.
    """
    options = ReadOptions(columns, decimal, tasks, game, where)
    sources = Sources(None if games is None else list(games), normalised, options)
    given, notes = sources.gather(paths), sources.notes
    own_games = given.game[given.value.notna()]
    published = [published] if isinstance(published, str) else published
    for name in dict.fromkeys(map(str.lower, published)):
        theirs = published_runs(name)
        theirs = theirs[is_ours] if (is_ours := theirs.game.isin(own_games)).any() else theirs
        given = pd.concat([given, theirs], ignore_index=True) if len(given) else theirs
        notes += [REMARKS[name]] if name in REMARKS else []
    if skip := [skip] if isinstance(skip, str) else list(skip):
        given = _without(given, skip, notes)
    if given.empty:
        raise InputError("There is nothing to report. Give run folders, tables or published names.")
    runs = keep_apart(given, notes)
    scores, curves = runs[runs.value.notna()], list(curves_of(runs, notes))
    methods = _group(scores)
    scale = sources.scale | _references(methods, references, notes)
    check_limit(METHODS, len(methods))
    check_limit(COMBINATIONS, sum(map(len, methods.values())))

    every_game = list(dict.fromkeys(game for games in methods.values() for game in games))
    shared = [game for game in every_game if all(game in games for games in methods.values())]
    if methods and not shared and runs.method.tolist() == given.method.tolist():
        played = "; ".join(f"{method} has {', '.join(games)}" for method, games in methods.items())
        raise InputError(f"These methods share no game, so report them apart: {played}.")
    scaled = sorted(game for game in shared if game in scale)
    for left_out, reason in (
        (set(every_game) - set(shared), "not every method has them"),
        (set(shared) - set(scaled), "they have no random and human scores"),
    ):
        if left_out:
            notes.append(f"Left out of the aggregates, as {reason}: {', '.join(sorted(left_out))}.")
    steps = set(scores.steps[scores.game.isin(shared)]) - {0}
    if len(steps) > 1:
        lengths = ", ".join(f"{count:,}" for count in sorted(steps))
        notes.append(f"These runs trained for different numbers of steps: {lengths}.")
    is_atari100k = set(scaled) == set(ATARI100K) and steps <= {ATARI100K_STEPS}
    scope = "Atari100k" if is_atari100k else f"{len(scaled)} game(s): {', '.join(scaled)}"

    if (times := intervals.resamples_for(len(scores))) < intervals.RESAMPLES:
        notes.append(f"With so many runs, each bootstrap interval is from {times:,} samples.")
    summaries = {name: summarise(name, own, scaled, scale, times) for name, own in methods.items()}
    compared = {
        name: [own[x].to_numpy() for x in scaled or shared] for name, own in methods.items()
    }
    for first, second in itertools.combinations(methods if shared else (), 2):
        ahead, behind = improvement(compared[first], compared[second])
        summaries[first]["probability_of_improvement"][second] = ahead
        summaries[second]["probability_of_improvement"][first] = behind
    if few := [name for name, own in compared.items() if 1 in map(len, own)]:
        notes.append(_single_runs(few, len(scaled or shared)))
    _add_differences(summaries, methods, baseline)
    title = f"Human-normalised scores (human = 1) with 95% intervals, on {scope}"
    return Report(summaries, title, notes, curves)


def _without(runs: pd.DataFrame, names: list[str], notes: list[str]) -> pd.DataFrame:
    """Drop those games, spelled in any way that a table may spell them."""
    keys, skipped = runs.game.map(name_key), [name_key(atari_game(x) or x) for x in names]
    for name, key in zip(names, skipped, strict=True):
        if not (keys == key).any():
            raise InputError(f"There is no game {name!r} to skip.{did_you_mean(name, runs.game)}")
    if (dropped := keys.isin(skipped)).all():
        raise InputError("Every game is skipped, which leaves nothing to report.")
    notes.append(f"Skipped, as asked: {', '.join(sorted(set(runs.game[dropped])))}.")
    return runs[~dropped]


def _single_runs(methods: list[str], games: int) -> str:
    note = (
        f"These have a game with only one run, which cannot show how seeds vary: {listed(methods)}."
    )
    if games < intervals.FEWEST_GAMES:
        return f"{note} So their aggregates have no intervals."
    return (
        f'{note} An interval "over games" is not over seeds: the {games} games are drawn again. '
        "It shows how much a figure depends on the choice of games."
    )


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
        summary["differences"] = {}
        for game in sorted(shared) if name in compared and name != baseline else ():
            ours, theirs = methods[name][game], methods[baseline][game]
            # Only our own runs are known to share their first weights and draws, seed by seed.
            may_pair = {name, baseline} <= {*own} and all(map(str.isdecimal, ours.index))
            gap = intervals.difference(ours, theirs, may_pair)
            summary["differences"][game] = {"baseline": baseline} | gap


def _group(scores: pd.DataFrame) -> dict[str, ByGame]:
    """Each name takes its first spelling: `Walker Walk` is `walker_walk`."""
    is_reference = scores.method.str.lower().isin(REFERENCES)
    method_keys = scores.method.map(lambda name: normalize("NFKC", name).casefold())
    game_keys = scores.game.map(lambda name: name if name in ROMS else name_key(name))
    scores = scores.assign(
        method=scores.method.groupby(method_keys).transform("first"),
        game=scores.game.groupby(game_keys).transform("first"),
    )
    run = ["method", "game", "seed"]
    scores = scores[~(is_reference & scores.duplicated([*run, "value"]))]  # tables may repeat them
    twice = [
        f"{method} on {game}{f', seed {seed}' * bool(seed)} ({' and '.join(own.source[:2])})"
        for (method, game, seed), own in scores[scores.duplicated(run, keep=False)].groupby(run)
    ]
    if twice:
        more = f"; and {len(twice) - 5} more" if len(twice) > 5 else ""
        raise InputError(
            f"Duplicate runs: {'; '.join(twice[:5])}{more}. Remove or rename one of each."
        )
    methods: dict[str, ByGame] = {}
    for (method, game), own in scores.set_index("seed").groupby(run[:2], sort=False).value:
        methods.setdefault(method, {})[game] = own
    return methods


def _references(
    methods: dict[str, ByGame], which: str, notes: list[str]
) -> dict[str, tuple[float, float]]:
    """Each game's random and human score. Takes those two out of `methods`."""
    check_choice("references", which, ("standard", "table"))
    own = {name.lower(): methods.pop(name) for name in list(methods) if name.lower() in REFERENCES}
    if which == "table" and len(own) < 2:
        raise InputError("With references set to table, a table needs columns Random and Human.")
    standard = random_and_human() if which == "standard" else {}
    given = [own.get(name, {}).keys() for name in REFERENCES]
    scale = {
        game: (own["random"][game].iloc[0], own["human"][game].iloc[0])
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
