"""Gathering scores and learning curves from run folders and tables."""

import csv
import io
import math
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np

from cdwm.envs.atari import ATARI100K
from cdwm.errors import InputError, did_you_mean
from cdwm.reports.cells import atari_game
from cdwm.reports.columns import Reading
from cdwm.reports.limits import SCORES, check_limit
from cdwm.reports.references import dreamer_curves, random_and_human
from cdwm.reports.score_tables import Score, read_scores, scores_of
from cdwm.runs.folder import EPISODES
from cdwm.runs.loading import Run
from cdwm.runs.records import STUDY_SUFFIX, Record, find_runs, study_file
from cdwm.tables import Table, name_key

_CURVE_POINTS = 10


class Curve(NamedTuple):
    method: str
    game: str
    seed: int
    scores: dict[int, float]  # by step: the mean of the episodes that ended since the last point
    steps: int | None = None
    recipe: str | None = None


@dataclass
class Sources:
    scores: list[Score] = field(default_factory=list)
    curves: list[Curve] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    scale: dict[str, tuple[float, float]] = field(default_factory=dict)  # of normalised arrays

    def skip(self, names: list[str]) -> None:
        """Drop those games, spelled in any way that a table may spell them."""
        games = {score.game for score in self.scores} | {curve.game for curve in self.curves}
        skipped: set[str] = set()
        for name in names:
            key = name_key(atari_game(name) or name)
            if not (found := {game for game in games if name_key(game) == key}):
                raise InputError(f"There is no game {name!r} to skip.{did_you_mean(name, games)}")
            skipped |= found
        if skipped == games:
            raise InputError("Every game is skipped, which leaves nothing to report.")
        self.scores = [score for score in self.scores if score.game not in skipped]
        self.curves = [curve for curve in self.curves if curve.game not in skipped]
        self.notes.append(f"Skipped, as asked: {', '.join(sorted(skipped))}.")


def gather(
    given: Iterable[Any],
    games: Sequence[str] | None,
    normalised: bool | None,
    reading: Reading | None = None,
) -> Sources:
    """A folder or a study file holds runs; any other file, or a data frame, is a score table."""
    sources, seen, paths = Sources(), set(), []
    reading = reading or Reading()
    for item in _flattened(given):
        if isinstance(item, str | os.PathLike):
            paths.append(Path(item).expanduser())
        elif isinstance(item, Run) and item.result:
            run, recipe = item.result, item.config.method_name(**item._objects or {})
            score = run["method"], run["env"], str(run["seed"]), run["mean_score"], run["steps"]
            sources.scores.append(Score(*score, "a run in memory", recipe))
        elif isinstance(item, Mapping):
            _add_arrays(item, games, normalised, sources)
        elif hasattr(item, "to_csv") and hasattr(item, "columns"):
            check_limit(SCORES, len(item))
            text = item.to_csv(index=item.index.dtype.kind not in "iu" or bool(item.index.name))
            header, *rows = csv.reader(io.StringIO(text))
            table = Table(
                header, [[row[i] for row in rows] for i in range(len(header))], range(len(rows))
            )
            sources.scores += scores_of(table, Path("data frame"), sources.notes, reading)
        else:
            raise InputError(
                f"Cannot report on a {type(item).__name__}. Give paths, finished runs, data frames "
                "or {method: array}."
            )
    for path in {path.resolve(): path for path in paths}.values():
        check_limit(SCORES, len(sources.scores))
        if path.is_dir() or study_file(path):
            for record in find_runs(path):
                if record.packed or record.path.resolve() not in seen:  # folders may overlap
                    seen.add(record.path.resolve())
                    _add_run(record, sources)
            continue
        try:
            sources.scores += _with_recipes(read_scores(path, sources.notes, reading), path)
        except InputError as error:
            raise InputError(
                str(error) if str(path) in str(error) else f"{path}: {error}"
            ) from error
    check_limit(SCORES, len(sources.scores))
    for name in reading.roles.keys() - reading.seen:
        raise InputError(f"No table has a column {name!r}.{did_you_mean(name, reading.seen)}")
    return sources


def _with_recipes(scores: list[Score], table: Path) -> list[Score]:
    """A study's table lies beside its study file, which has each run's settings."""
    try:
        records = find_runs(study) if (study := table.with_suffix(STUDY_SUFFIX)).is_file() else []
    except InputError:  # some other program's file
        return scores
    known = {
        (run.method, run.env, str(run.config.seed)): (result["mean_score"], run.recipe)
        for _, run, result, _ in records
        if result
    }
    for index, score in enumerate(scores):
        value, recipe = known.get(score[:3], (math.nan, None))
        if abs(score.value - value) < 1e-3:  # the table's is rounded
            scores[index] = score._replace(recipe=recipe)
    return scores


def _flattened(given: Iterable[Any]) -> Iterator[Any]:
    for item in given:
        yield from _flattened(item) if isinstance(item, list | tuple | set | Iterator) else [item]


def _add_arrays(
    arrays: Mapping[str, Any], games: Sequence[str] | None, normalised: bool | None, into: Sources
) -> None:
    """As rliable takes them: `[runs, games]` for each method, and normalised unless told not."""
    for method, array in arrays.items():
        try:
            scores = np.asarray(array, float)
        except (ValueError, TypeError):
            scores = np.empty(0)
        if scores.ndim != 2 or not (scores.size and np.isfinite(scores).all()):
            raise InputError(f"{method} must be an array [runs, games] of finite numbers.")
        check_limit(SCORES, len(into.scores) + scores.size)
        count = scores.shape[1]
        names = games or (ATARI100K if count == 26 else [f"task {i + 1}" for i in range(count)])
        if len(set(names)) != count or len(names) != count:
            raise InputError(
                f"{method} has {count} columns, so games must give {count} different names."
            )
        if normalised is None and np.median(abs(scores)) > 5:
            raise InputError(
                f"{method}'s scores look raw. If they are, pass normalised=False; if not, True."
            )
        kind = "raw" if normalised is False else "normalised"
        into.notes.append(f"{method}'s array was read as {kind} scores, of {', '.join(names)}.")
        for name, column in zip(names, scores.T, strict=True):
            game = atari_game(name) or name
            if normalised is not False:
                random, human = into.scale.setdefault(game, random_and_human().get(game, (0, 1)))
                column = random + column * (human - random)
            # An array's rows are not known to be the same seeds as another's.
            for row, value in enumerate(column.tolist()):
                into.scores.append(
                    Score(str(method), game, f"in row {row}", value, None, "an array")
                )


def _add_run(record: Record, sources: Sources) -> None:
    path, run, result, _ = record
    try:
        curve = _curve(record, -(-run.config.steps // _CURVE_POINTS))
    except InputError as error:  # the score does not depend on it
        curve = {}
        sources.notes.append(f"{error} That run has no learning curve here.")
    steps, recipe = result["steps"] if result else run.config.steps, run.recipe
    sources.curves.append(Curve(run.method, run.env, run.config.seed, curve, steps, recipe))
    if result is not None:
        seed, value = str(run.config.seed), float(result["mean_score"])
        if not math.isfinite(value):
            raise InputError(f"The mean_score of {path} is {value}. Report without that run.")
        sources.scores.append(Score(run.method, run.env, seed, value, steps, str(path), recipe))
        return
    note = f"{path} has not finished, so it is in the learning curves only."
    if curve:
        step = max(curve)
        note += f" On the way to step {step:,}, its episodes average {curve[step]:.4g}."
        if theirs := [run[step] for run in dreamer_curves(run.env) if step in run]:
            note += (
                f" DreamerV3's published runs have {min(theirs):.4g} to {max(theirs):.4g} there."
            )
    sources.notes.append(note)


def _curve(record: Record, width: int) -> dict[int, float]:
    bins: dict[int, list[float]] = {}
    for step, score in zip(*record.columns(EPISODES, "step", "score").values(), strict=True):
        bins.setdefault(-(-int(step) // width) * width, []).append(score)
    return {step: fmean(scores) for step, scores in bins.items()}
