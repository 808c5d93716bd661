"""Which column is which. Any that is left out, or given a part unasked, gets a remark."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from cdwm.devices.arrays import Array
from cdwm.errors import InputError, did_you_mean
from cdwm.identify.cells import as_floats, texts
from cdwm.tables import Table, name_key

MAX_DIMENSIONS = 128  # state columns or outcomes, and as many covariates again
_AFTER_ACTION = re.compile(r"rewards?|dones?|terminals?|terminated|truncated|next_action")
_ROW_LABEL = re.compile(r"|unnamed:_\d+|level_0|index|row(_?n\w+)?|#|n[or]\.?|(\w+_)?id")
# Other ways to write next_X. Taken for a covariate, such a column would absorb the effect.
_LATER = re.compile(r"(?:new|after|post)_(.+)|next(.+)|(.+?)_?(?:next|new|after|post|prime|')")
_WEIGHT = r"(weights?|weighting|wts?|wgt|wght)"
_ROW_WEIGHT = re.compile(
    r"(samp(le|ling)?|survey|design|row|case|obs|freq\w*|prob\w*|importance|ipt?w?|[pfai])_?"
    rf"{_WEIGHT}|s?ipt?w|n_?obs|(n|num|row)_?(rows|count|cases)"
)
_MAY_BE_WEIGHT = re.compile(rf"{_WEIGHT}|count|n|freq(uency)?")
_UNNAMED = re.compile(r"|unnamed:_\d+")
_NEXT = re.compile(r"(?i)^next[\s_-]+")
_LAYOUTS = (
    "Give each state column 'X' a column 'next_X'; or name the outcome with --outcome; or, if "
    "each row is one step of a trajectory, name the episode's column with --episode."
)


class Asked(NamedTuple):
    """The columns that the user named."""

    action: str = "action"
    outcomes: Sequence[str] = ()
    episode: str | None = None
    ignore: Sequence[str] = ()
    covariates: Sequence[str] = ()  # although they look like weights
    decimal: str | None = None

    def is_header(self, cells: list[str]) -> bool:
        keys = set(map(name_key, cells))
        named = [name for name in (self.action, self.episode, *self.outcomes) if name is not None]
        has_next = any(key.startswith("next_") for key in keys)
        if not keys.issuperset(map(name_key, named)) or not (has_next or named[1:]):
            return False
        self.check_width(keys)  # now, since reading the rows of so wide a file takes long
        return True

    def check_width(self, keys: set[str]) -> None:
        """A first check of the limits, from the names alone."""
        keys = keys - {prefix + name_key(n) for n in self.ignore for prefix in ("", "next_")}
        pairs = sum(f"next_{key}" in keys for key in keys)
        check_limit(pairs, "state columns")
        if len(keys) - pairs > 3 * MAX_DIMENSIONS:
            is_state = self.episode and not (pairs or self.outcomes)
            others = len(keys) - 2 * pairs - 1 - len(self.outcomes) - bool(self.episode)
            check_limit(others, "state columns" if is_state else "covariates")


def check_limit(count: int, what: str, limit: int = MAX_DIMENSIONS) -> None:
    if count > limit:
        raise InputError(
            f"There are {count:,} {what}; the limit is {limit}. Keep those that matter most, "
            "or replace them by their principal components."
        )


@dataclass
class Layout:
    """Each part's columns, as indices into the header."""

    action: int
    episode: int | None
    outcomes: list[int]
    pairs: list[tuple[int, int]] = field(default_factory=list)  # X and next_X
    others: list[int] = field(default_factory=list)  # covariates, or a trajectory's state
    notes: list[str] = field(default_factory=list)  # how the table was read
    doubts: list[tuple[str, str]] = field(default_factory=list)  # warnings: kind and message

    def leave_out(self, name: str, why: str) -> None:
        self.doubts.append(("unused_column", f"Column {name!r} was not used: {why}"))


def find_layout(table: Table, asked: Asked) -> Layout:
    names = [name.strip() for name in table.header]
    asked.check_width(set(map(name_key, names)))
    keys = _keys(names)
    free = dict(enumerate(keys))  # the columns that have no part yet

    def matching(name: str) -> list[int]:
        exact = [index for index, each in enumerate(names) if each == name.strip()]
        return exact or [i for i, each in enumerate(names) if name_key(each) == name_key(name)]

    def take(name: str, flag: str) -> int:
        found = matching(name)
        if not found:
            shown = ", ".join(repr(each[:20]) for each in names[:8]) + ", ..." * (len(names) > 8)
            raise InputError(
                f"There is no column {name!r} among {shown}.{did_you_mean(name, names, 0.6)} "
                f"Name the {flag}'s column with --{flag}."
            )
        if len(found) > 1:
            raise InputError(f"Two columns are named {name!r}. Rename or delete one.")
        if free.pop(found[0], None) is None:
            raise InputError(f"Column {name!r} is named for --{flag} and for another flag too.")
        return found[0]

    for name in *asked.ignore, *asked.covariates:
        if not matching(name):
            raise InputError(f"There is no column {name!r}.{did_you_mean(name, names)}")
    for name in asked.ignore:
        ignored = {prefix + keys[index] for index in matching(name) for prefix in ("", "next_")}
        free = {index: key for index, key in free.items() if key not in ignored}
    index_of: dict[str, int] = {}
    for index, key in free.items():
        if key and index_of.setdefault(key, index) != index:
            raise InputError(f"Two columns are named {names[index]!r}. Rename or delete one.")
    layout = Layout(
        take(asked.action, "action"),
        None if asked.episode is None else take(asked.episode, "episode"),
        [take(name, "outcome") for name in dict.fromkeys(asked.outcomes)],
    )
    if asked.ignore:
        layout.notes.append(f"Ignored, as asked: {', '.join(asked.ignore)}.")

    # In a plain table of outcomes, a name such as `reward` says nothing about when it was known.
    is_log = not asked.outcomes or any(f"next_{key}" in index_of for key in index_of)
    for index, key in free.items():
        name, after = names[index], index_of.get(f"next_{key}")
        before = index_of.get(key[5:]) if key.startswith("next_") else None
        if after in free and not asked.outcomes:
            layout.pairs.append((index, after))
        elif before in free and not asked.outcomes:
            continue
        elif before is not None or (is_log and _AFTER_ACTION.fullmatch(key.casefold())):
            why = "by its name, it comes after the action. If it was known before, rename it."
            layout.leave_out(name, why)
        elif is_log and (stem := _earlier_name(key)) in index_of:
            why = f"it seems to be {stem!r} after the action. If so, name it 'next_{stem}'; "
            layout.leave_out(name, why + "if it was known before, give it another name.")
        elif key.startswith("next_") and not asked.outcomes:
            raise InputError(
                f"Column {_NEXT.sub('', name)!r} is missing. Add it or, if {name!r} is an "
                "outcome with no earlier value, name it with --outcome."
            )
        elif not _is_label(table, index, layout, is_log):
            layout.others.append(index)
    if not (layout.pairs or layout.outcomes or asked.episode):
        raise InputError(f"There are no state columns. {_LAYOUTS}")
    return layout


def _keys(names: list[str]) -> list[str]:
    """Case matters only where it alone tells two columns apart, as with v and V."""
    exact = set(names)
    spellings = Counter(map(name_key, exact))
    keys = []
    for name in names:
        stem = _NEXT.sub("", name)
        is_twin = stem in exact and spellings[name_key(stem)] > 1
        keys.append("next_" * (stem != name) + stem if is_twin else name_key(name))
    return keys


def _earlier_name(key: str) -> str | None:
    found = _LATER.fullmatch(key)
    return "".join(found.groups("")) if found else None


def _is_label(table: Table, index: int, layout: Layout, is_log: bool) -> bool:
    """Whether a column only names rows or episodes, with a remark if so.

    Such a column is no covariate: in a table sorted by action, it would predict the action.
    """
    name = table.header[index].strip()
    key, is_episode = name_key(name), is_log and name_key(name) == "episode"
    if not (_ROW_LABEL.fullmatch(key) or is_episode):
        return False
    cells, numbers = texts(table.columns[index]), as_floats(table.columns[index])
    is_whole = numbers is not None and bool((numbers == numbers.round()).all())
    is_distinct = len(set(cells)) == len(cells)
    if _UNNAMED.fullmatch(key):
        # Joined data frames count from 0 again.
        if is_whole and (is_distinct or (np.diff(np.array(cells, float)) == 1).mean() > 0.7):
            layout.notes.append(f"Column {index + 1} numbers the rows, and was not used.")
        elif any(cells):
            why = f"Column {index + 1} was not used: it has no name. Give it one to use it."
            layout.doubts.append(("unused_column", why))
    elif is_episode and (is_whole or numbers is None):
        layout.leave_out(name, "it seems to name episodes. If so, give --episode; or rename it.")
    elif is_whole and is_distinct:
        layout.leave_out(name, "it seems to number the rows. If it is a covariate, rename it.")
    else:
        if is_whole and key.endswith("id") and len(set(cells)) > 2:
            message = (
                f"Column {name!r} was read as a quantity. If its numbers are only labels, write "
                "them as words; if they name trajectories or subjects, give --episode."
            )
            layout.doubts.append(("codes", message))
        return False
    return True


def check_not_weights(name: str, values: Array) -> None:
    """As a covariate, the rows' weights would give an average over some other population."""
    key, mean = name_key(name), values.mean()
    is_like_a_body = mean > 2 and values.std() < 0.4 * mean and len(np.unique(values)) >= 10
    is_named_so = _ROW_WEIGHT.fullmatch(key) or (
        _MAY_BE_WEIGHT.fullmatch(key) and not is_like_a_body
    )
    is_normalised = key == "w" and min(abs(mean - 1), abs(values.sum() - 1)) < 1e-3
    if (is_named_so or is_normalised) and values.min() >= 0:
        raise InputError(
            f"Column {name!r} seems to weigh the rows, and every row counts once here. Repeat or "
            f"resample the rows by it first, or give --ignore '{name}' for the effect among the "
            f"rows as they are. If it is a measurement, give --covariate '{name}'."
        )
