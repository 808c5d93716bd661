"""Gathering scores from run folders, tables and arrays into one data frame."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from cdwm.envs.atari import ATARI100K
from cdwm.errors import InputError, did_you_mean
from cdwm.reports.cells import atari_game
from cdwm.reports.columns import REFERENCES, ReadOptions
from cdwm.reports.limits import SCORES, check_limit
from cdwm.reports.references import random_and_human
from cdwm.reports.score_tables import read_scores, scores_of
from cdwm.reports.scores import of_records, scores_frame
from cdwm.runs.loading import Run
from cdwm.runs.records import STUDY_SUFFIX, find_runs, study_file
from cdwm.tables import Table

_TELLING = 50  # on a game where random play scores more, raw and normalised scores are far apart
_LARGEST_NORMALISED = 5  # for a median


class Sources:
    """A folder or a study file holds runs; any other file, or a data frame, is a score table."""

    def __init__(
        self, games: Sequence[str] | None, normalised: bool | None, options: ReadOptions
    ) -> None:
        self.games, self.normalised, self.options = games, normalised, options
        self.notes: list[str] = []
        self.scale: dict[str, tuple[float, float]] = {}  # of tasks whose scores came normalised
        self._seen: set[Path] = set()

    def gather(self, given: Iterable[Any]) -> pd.DataFrame:
        frames, count = [], 0
        for frame in (frame for item in _flattened(given) for frame in self._read(item)):
            check_limit(SCORES, count := count + len(frame))
            frames += [frame] if len(frame) else []
        seen = self.options.seen
        for name in (self.options.roles.keys() | self.options.where.keys()) - seen:
            raise InputError(f"No table has a column {name!r}.{did_you_mean(name, seen)}")
        return pd.concat(frames, ignore_index=True) if frames else of_records([])

    def _read(self, item: Any) -> Iterator[pd.DataFrame]:
        if isinstance(item, str | os.PathLike):
            if (path := Path(item).expanduser()).is_dir() or study_file(path):
                # Folders may overlap.
                records = [x for x in find_runs(path) if x.path.resolve() not in self._seen]
                self._seen.update(record.path.resolve() for record in records)
                yield of_records(records)
            elif path.resolve() not in self._seen:
                self._seen.add(path.resolve())
                yield self._read_file(path)
        elif isinstance(item, Run) and (result := item.result):
            run = {"method": [result["method"]], "game": result["env"], "seed": str(result["seed"])}
            known = {"steps": result["steps"], "recipe": item._recipe, "source": "a run in memory"}
            yield scores_frame(**run, value=result["mean_score"], **known)
        elif isinstance(item, Mapping):
            yield from (self._read_array(str(method), array) for method, array in item.items())
        elif isinstance(item, pd.DataFrame):
            check_limit(SCORES, len(item))
            if item.index.dtype.kind not in "iu" or item.index.name:
                item = item.reset_index(names=[x or "" for x in item.index.names])
            cells = item.astype(object).where(item.notna(), "").map(str).reset_index(drop=True)
            table = Table.of_frame(cells)
            yield self._raw(scores_of(table, Path("data frame"), self.notes, self.options))
        else:
            raise InputError(
                f"Cannot report on a {type(item).__name__}. Give paths, finished runs, data frames "
                "or {method: array}."
            )

    def _read_file(self, path: Path) -> pd.DataFrame:
        try:
            return self._raw(_with_recipes(read_scores(path, self.notes, self.options), path))
        except InputError as error:
            message = str(error) if str(path) in str(error) else f"{path}: {error}"
            raise InputError(message) from error

    def _raw(self, table: pd.DataFrame) -> pd.DataFrame:
        """A table's scores, in the games' own units."""
        has_references = table.method.str.lower().isin(REFERENCES).any()
        if self.normalised is False or has_references or (table.study != "").any():
            return table
        random = table.game.map({game: pair[0] for game, pair in random_and_human().items()})
        telling = table[(random > _TELLING) & (table.value != 0)]
        is_small = telling.value.abs() < random[telling.index] / 4
        if self.normalised and (telling.empty or is_small.mean() > 0.5):
            if table.value.abs().median() > _LARGEST_NORMALISED:
                raise InputError("Normalised scores have a human at 1. Divide percentages by 100.")
            return self._unnormalised(table)
        for method, own in telling.groupby("method"):
            is_enough = own.game.nunique() > 1 or (own.value % 1 != 0).all()
            if is_enough and is_small[own.index].mean() > 0.5:
                raise InputError(
                    f"{method}'s scores look human-normalised already: on {own.game.iloc[0]}, even "
                    f"random play scores {random[own.index[0]]:g}. If they are, give --normalised; "
                    "if not, --no-normalised. In Python, normalised=True or False."
                )
        return table

    def _unnormalised(self, scores: pd.DataFrame) -> pd.DataFrame:
        ends = [self.scale.setdefault(x, random_and_human().get(x, (0, 1))) for x in scores.game]
        random, human = np.array(ends).T
        return scores.assign(value=random + scores.value * (human - random))

    def _read_array(self, method: str, array: Any) -> pd.DataFrame:
        """As rliable takes it: `[runs, games]`, and normalised unless told not."""
        try:
            scores = np.asarray(array, float)
        except (ValueError, TypeError):
            scores = np.empty(0)
        if scores.ndim != 2 or not (scores.size and np.isfinite(scores).all()):
            raise InputError(f"{method} must be an array [runs, games] of finite numbers.")
        check_limit(SCORES, scores.size)
        runs, count = scores.shape
        names = self.games or (
            ATARI100K if count == 26 else [f"task {i + 1}" for i in range(count)]
        )
        if len(set(names)) != count or len(names) != count:
            raise InputError(
                f"{method} has {count} columns, so games must give {count} different names."
            )
        if self.normalised is None and np.median(abs(scores)) > _LARGEST_NORMALISED:
            raise InputError(
                f"{method}'s scores look raw. If they are, pass normalised=False; if not, True."
            )
        kind = "raw" if self.normalised is False else "normalised"
        self.notes.append(f"{method}'s array was read as {kind} scores, of {', '.join(names)}.")
        frame = scores_frame(
            method=method,
            game=np.repeat([atari_game(name) or name for name in names], runs),
            seed=[f"in row {row}" for row in range(runs)] * count,  # not known to be the same seeds
            value=scores.T.ravel(),
            source="an array",
        )
        return frame if self.normalised is False else self._unnormalised(frame)


def _with_recipes(scores: pd.DataFrame, table: Path) -> pd.DataFrame:
    """A study's table lies beside its study file, which has each run's settings."""
    try:
        records = find_runs(study) if (study := table.with_suffix(STUDY_SUFFIX)).is_file() else []
    except InputError:  # some other program's file
        return scores
    keys = ["method", "game", "seed"]
    known = scores[keys].merge(of_records(records).drop_duplicates(keys), "left", keys)
    is_same = (scores.value - known.value).abs() < 1e-3  # the table's is rounded
    return scores.assign(recipe=known.recipe.where(is_same, ""))


def _flattened(given: Iterable[Any]) -> Iterator[Any]:
    for item in given:
        yield from _flattened(item) if isinstance(item, list | tuple | set | Iterator) else [item]
