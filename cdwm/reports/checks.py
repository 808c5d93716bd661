"""Signs, in a score table's values, that it does not mean what its columns' names suggest."""

import itertools
import string
from collections import Counter
from typing import NamedTuple

import numpy as np
import pandas as pd

from cdwm.errors import InputError
from cdwm.reports.columns import NAMES, REFERENCES, ColumnRoles, ReadOptions, is_measurement, listed

_OUT_OF_SCALE = 100  # times; methods on one task seldom differ so much
_MOST = {"Pong": 21, "Boxing": 100, "Freeway": 38}  # that these games can pay


class Cell(NamedTuple):
    """A score as written, and whose it is."""

    text: str
    row: int
    method: str
    game: str
    seed: str  # "" where the table names none
    step: int | None  # of its checkpoint
    steps: int | None


def check_unread(cells: list[Cell], layout: ColumnRoles) -> None:
    """Refuse to pool rows that only a column without a role tells apart."""
    for index in layout.unread:
        if layout.is_aside(index):
            continue
        column, is_words = layout.table.columns[index], layout.is_words(index)
        # Numbers may be measurements, which differ between seeds and between checkpoints.
        may_name_methods = is_words and (
            not layout.roles["method"] or layout.keys[index] in NAMES["method"].split()
        )
        first: dict[tuple[object, ...], int] = {}
        for cell in cells:
            moment = (None, None) if is_words else (cell.step, cell.steps)
            run = () if may_name_methods else (cell.seed, *moment)
            row = first.setdefault((cell.method, cell.game, *run), cell.row)
            if column[row] != column[cell.row] and cell.method.lower() not in REFERENCES:
                name, lines = layout.names[index], layout.table.rows
                raise InputError(
                    f"Rows {lines[row]} and {lines[cell.row]} would both be {cell.method} on "
                    f"{cell.game}, but differ in column {name!r}. Say what it is with "
                    f"--column '{name}=ROLE', where ROLE is method, seed, step or ignore. "
                    f"Or keep some rows, with --where '{name}={column[row][:40]}'."
                )


def check_run_names(cells: list[Cell], layout: ColumnRoles, options: ReadOptions) -> None:
    """Refuse to pool runs named like `ours_0`, `ours_1` and `base_0`."""
    if "seed" in options.roles.values() or not layout.roles["seed"]:
        return
    named: dict[str, set[str]] = {}
    for cell in cells:
        named.setdefault(cell.method, set()).add(cell.seed)
    for method, names in named.items():
        stems = {name.rstrip(string.digits) for name in names} - {""}
        if 1 < len(stems) < sum(not name.isdecimal() for name in names):
            column = layout.names[layout.roles["seed"][0]]
            raise InputError(
                f"Column {column!r} may name methods as well as seeds: {listed(sorted(names))}. "
                f"Give the methods a column, or if all are {method}, --column '{column}=seed'."
            )


def check_is_a_score(layout: ColumnRoles, file_name: str) -> None:
    """A column named only `value` holds whatever was logged."""
    if [layout.keys[index] for index in layout.roles["score"]] != ["value"] or layout.is_told:
        return
    labels = (layout.table.columns[index][0] for index in layout.unread if layout.is_words(index))
    for label in file_name, *labels:
        if is_measurement(label):
            raise InputError(
                f"Its column 'value' seems to hold {label!r}, which is no score. "
                "If it is one, give --column value=score."
            )


def check_checkpoints(cells: list[Cell], layout: ColumnRoles) -> None:
    """Refuse to take two runs' checkpoints for one run's."""
    runs: dict[tuple[str, str, str], list[int]] = {}
    for cell in cells:
        if cell.step is not None:
            runs.setdefault((cell.method, cell.game, cell.seed), []).append(cell.step)
    for (method, game, seed), steps in runs.items():
        counts = Counter(steps)
        rises = (after > before for before, after in itertools.pairwise(steps))
        climbs = sum(is_rising for is_rising, _ in itertools.groupby(rises))
        # Runs with the same checkpoints all keep their last. Otherwise a shorter one would be lost.
        if max(counts.values()) > counts[max(steps)] or (not seed and climbs > counts[max(steps)]):
            raise InputError(
                f"The steps of {method} on {game} start again, so they seem to be of several runs. "
                "Tell the runs apart by a column named seed, or with --column NAME=seed."
            )


def check_methods(scores: pd.DataFrame, layout: ColumnRoles) -> None:
    """Refuse a column that was taken for a method only because it holds numbers."""
    guessed = {column.method for column in layout.scores if column.at not in layout.roles["score"]}
    scores = scores[scores.method.isin(guessed) & ~scores.method.str.lower().isin(REFERENCES)]
    sizes = scores.value.abs().where(scores.value != 0).groupby(scores.method).median()
    for method, own in scores.groupby("method") if len(sizes) > 1 else ():
        should_vary = own.game.nunique() > 1 or len(own) > 2
        is_constant = should_vary and own.value.nunique() == 1 and own.value.any()
        is_impossible = (own.value.abs() > own.game.map(_MOST)).any()
        is_apart = abs(np.log(sizes[method] / sizes.drop(method))).min() > np.log(_OUT_OF_SCALE)
        if is_constant or is_impossible or is_apart:
            raise InputError(
                f"The numbers in column {method!r} are unlike the other scores, so it may be no "
                f"method. Give --column '{method}=ignore', or --column NAME=score for each method."
            )
