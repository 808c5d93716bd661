"""What a column's cells mean: numbers, booleans, dates, categories or actions."""

import itertools
import re
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Any, NamedTuple

import numpy as np

from cdwm.devices.arrays import Array
from cdwm.errors import InputError
from cdwm.tables import Table, name_key, read_numbers

MAX_ACTIONS, MAX_CATEGORIES = 50, 100
# In order of preference, and spelled as `name_key` leaves them.
NOOP_NAMES = (
    "noop", "no_op", "0", "none", "null", "nothing", "do_nothing", "wait", "stay", "idle",
    "false", "no", "no_action", "no_treatment", "untreated", "not_treated", "placebo", "sham",
    "control", "ctrl", "control_group", "unexposed", "usual_care", "standard_care",
    "standard_of_care", "holdout", "baseline", "off",
)  # fmt: skip
_MISSING = re.compile(r"|-?nan|nat|#?n[./]?a\.?|<na>|\\n|missing|[.?\u2013\u2014]|-+|#\S+[!?]")
_BOOLEANS = {"false": 0, "true": 1, "no": 0, "yes": 1, "0": 0, "1": 1}
_NUMBER = re.compile(r"[+-]?\d+([.,]\d*)?([eE][+-]?\d+)?")
_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2},\d{3}")
# Loose on purpose: a damaged column of numbers must be refused, not taken for categories.
_LIKE_NUMBER = re.compile(r"[-+\u2212]?([.,]?\d[\d.,\s'\u2019]*([eE][-+\u2212]?\d+)?|inf)")
_WITH_UNIT = re.compile(r"[^\w]{0,3}\d[\d.,\s]*\D{0,8}")
_LIKE_DATE = re.compile(
    r"(\d{4}([-/])\d\d?\2\d\d?|\d\d?([-/. ])(\d\d?|[A-Za-z]{3,9})\3(\d\d){1,2})([ T]\d\d?:.*)?"
)
_NO_CATEGORY = "(missing)"


class Coding(NamedTuple):
    """How one column becomes numbers."""

    name: str
    kind: str  # numbers, booleans, dates or categories; or empty or text, which have no numbers
    categories: tuple[str, ...] = ()

    @property
    def names(self) -> list[str]:
        """Of the columns that it becomes: one for each category."""
        return [f"{self.name}={category}" for category in self.categories] or [self.name]

    @property
    def description(self) -> str:
        shown = ", ".join(self.categories[:8]) + ", ..." * (len(self.categories) > 8)
        how = {"booleans": "0 for false or no, and 1 for true or yes", "dates": "dates, in days"}
        return how.get(self.kind, f"{len(self.categories)} categories: {shown}")

    def without_blanks(self) -> "Coding":
        return self._replace(categories=tuple(c for c in self.categories if c != _NO_CATEGORY))


def texts(column: Any) -> list[str]:
    """The cells as a file would hold them. Python's None is a blank, not the word `None`."""
    return ["" if cell is None else str(cell).strip() for cell in column]


def is_missing(text: str) -> bool:
    return bool(_MISSING.fullmatch(text.casefold()))


def as_floats(column: Any) -> Array | None:
    """The column, if every cell is a plain number."""
    if isinstance(column, np.ndarray) and column.dtype.kind == "M":
        return None  # numpy would turn a missing date into a huge number
    try:
        return np.asarray(column, float)
    except (ValueError, TypeError):
        return None


def label(action: Any) -> str:
    """One spelling for each number: 1, 1.0 and 1,0 are the same action, but 1,000 is not."""
    text = str(action).strip().replace("\u2212", "-")
    if _NUMBER.fullmatch(text) and not _THOUSANDS.fullmatch(text):
        return f"{float(text.replace(',', '.')) + 0.0:.15g}"
    return text


def _spellings(labels: Any) -> dict[str, str]:
    """The first spelling of each label, by its key."""
    first: dict[str, str] = {}
    for each in labels:
        first.setdefault(name_key(each), each)
    return first


def merged_spellings(column: Any) -> tuple[str, str] | None:
    """Two words in the column that differ only in case, spaces or hyphens."""
    words = [text for text in dict.fromkeys(texts(column)) if not is_missing(text)]
    first = _spellings(words)
    return next(((first[name_key(w)], w) for w in words if first[name_key(w)] != w), None)


def choose_coding(name: str, *columns: Any) -> Coding:
    """From the cells of a column, and of its `next_` column if it has one."""
    floats = [as_floats(column) for column in columns]
    if all(values is not None and not np.isnan(values).all() for values in floats):
        return Coding(name, "numbers")
    cells = [text for column in columns for text in texts(column)]
    known = [text for text in dict.fromkeys(cells) if not is_missing(text)]
    if not known:
        return Coding(name, "empty")
    has_blanks = len(known) < len(set(cells))
    if not has_blanks and all(text.casefold() in _BOOLEANS for text in known):
        return Coding(name, "booleans")
    if 2 * sum(bool(_LIKE_DATE.fullmatch(text)) for text in known) > len(known):
        return Coding(name, "dates")
    numbers = {text for text in known if _LIKE_NUMBER.fullmatch(text)}
    if 2 * len(numbers) >= len(known):
        return Coding(name, "numbers")
    words = _spellings(known)
    if len(words) > 10 and 2 * sum(bool(_WITH_UNIT.fullmatch(w)) for w in known) > len(known):
        return Coding(name, "numbers")  # such as `$12` or `70 kg`, which reading will refuse
    if len(words) > min(MAX_CATEGORIES, len(cells) / 2):
        return Coding(name, "text")
    blanks = [_NO_CATEGORY] * has_blanks
    return Coding(name, "categories", (*(words[key] for key in sorted(words)), *blanks))


def encode(
    table: Table, coded: Sequence[tuple[int, Coding]], decimal: str | None = None
) -> list[Array]:
    """Each of those columns as `[rows, len(coding.names)]`."""
    # Together, so that a decimal comma in one column settles the `1,234` in another.
    plain = [index for index, coding in coded if coding.kind == "numbers"]
    numbers = dict(zip(plain, _read_columns(table, plain, decimal).T, strict=True)) if plain else {}
    return [
        numbers[index][:, None] if index in numbers else _encode_words(table, index, coding)
        for index, coding in coded
    ]


def _read_columns(table: Table, indices: list[int], decimal: str | None) -> Array:
    """Those columns as finite numbers `[rows, columns]`."""
    columns, width = [table.columns[index] for index in indices], len(indices)
    if all(isinstance(column, np.ndarray) and column.dtype.kind in "biuf" for column in columns):
        numbers = np.stack(columns, 1).astype(float)
        if np.isfinite(numbers).all():
            return numbers

    def place(cell: int) -> str:
        return f"Row {table.rows[cell // width]}, column {table.header[indices[cell % width]]!r}"

    given = itertools.chain.from_iterable(zip(*columns, strict=True))
    cells = [str(int(cell) if isinstance(cell, bool | np.bool_) else cell) for cell in given]
    return read_numbers(cells, place, table.delimiter, decimal, width=width).reshape(-1, width)


def _encode_words(table: Table, index: int, coding: Coding) -> Array:
    cells, values = texts(table.columns[index]), {}
    position = {name_key(category): i for i, category in enumerate(coding.categories)}
    for text in dict.fromkeys(cells):
        try:
            if coding.kind == "booleans":
                values[text] = float(_BOOLEANS[label(text).casefold()])
            elif coding.kind == "dates":  # year first only: 01/02/2020 has two meanings
                date = datetime.fromisoformat(text.replace("/", "-"))
                values[text] = date.replace(tzinfo=date.tzinfo or UTC).timestamp() / 86_400
            else:
                values[text] = position[_NO_CATEGORY if is_missing(text) else name_key(text)]
        except (KeyError, ValueError):
            what = f"not one of that column's {coding.kind}"
            if coding.kind == "dates":
                what = "not a date written as 2020-01-31"
            raise bad_cell(table, index, cells.index(text), what) from None
    column = np.array([values[text] for text in cells], float)[:, None]
    return (column == np.arange(len(position))).astype(float) if position else column


def bad_cell(table: Table, index: int, row: int, what: str, advice: str = "") -> InputError:
    return InputError(
        f"Row {table.rows[row]}, column {table.header[index]!r} holds "
        f"{str(table.columns[index][row])[:40]!r}, {what}. {advice or 'Fix or delete the row.'}"
    )


def read_actions(table: Table, index: int, rows: Array, noop: Any) -> tuple[list[str], Array]:
    """The actions' labels, numbers first and in order, and each of `rows`' index into them."""
    column = texts(np.asarray(table.columns[index], object))
    cells = [column[row] for row in rows]
    label_of = {cell: label(cell) for cell in dict.fromkeys(cells)}
    spellings = _spellings(label_of.values())
    if len(spellings) > MAX_ACTIONS:
        raise InputError(
            f"There are {len(spellings):,} different actions; the limit is {MAX_ACTIONS}. "
            "If they are continuous, group them into a few levels."
        )
    noops = [key for key in NOOP_NAMES if key in spellings]
    for cell in label_of:
        # A dash is a blank, unless it is the opposite of a plus.
        if cell and (cell == noop or (cell == "-" and "+" in label_of)):
            continue
        row, key = rows[cells.index(cell)], name_key(cell)
        if is_missing(cell) or key in ("inf", "-inf", "unknown"):
            advice = f"Fix or delete the row. If it means no action, give --noop={cell}."
            raise bad_cell(table, index, row, "not an action", advice * bool(cell))
        # Beside a no-op of another name, these are how Python and SQL write a missing value.
        is_chosen = noop is not None and name_key(str(noop)) == key
        if key in ("none", "null") and len(noops) > 1 and not is_chosen:
            other = spellings[next(each for each in noops if each != key)]
            what = f"which beside {other!r} may mean that the action is missing"
            advice = f"Fix or delete the row. If it is the no-op, give --noop {cell}."
            raise bad_cell(table, index, row, what, advice)
    numbers = {
        key: float(text)
        for key, text in spellings.items()
        if _NUMBER.fullmatch(text) and "," not in text
    }
    keys = sorted(numbers, key=numbers.__getitem__) + sorted(spellings.keys() - numbers.keys())
    position = {cell: keys.index(name_key(text)) for cell, text in label_of.items()}
    return [spellings[key] for key in keys], np.array([position[cell] for cell in cells])
