"""Numbers as people write them: with either decimal mark, and with marks between thousands."""

import contextlib
import re
from collections.abc import Callable, Sequence

import numpy as np

from cdwm.devices.arrays import Array
from cdwm.errors import InputError
from cdwm.validation import check_choice

DECIMAL_MARKS = {"point": ".", "comma": ","}
_SIGNS = str.maketrans(
    dict.fromkeys("\u2212\u2013", "-") | dict.fromkeys("\u00a0\u2009\u202f\u2019'_", " ")
)
_WRITTEN_WITH = {
    mark: re.compile(
        rf"[+-]?((\d+|[1-9]\d{{0,2}}([{group} ]\d{{3}})+)([{mark}]\d*)?|[{mark}]\d+)([eE][+-]?\d+)?"
    )
    for mark, group in (".,", ",.")
}


def _marks(cell: str) -> str:
    """The decimal marks with which the cell would be a number."""
    cell = cell.translate(_SIGNS).strip()
    return "".join(mark for mark, pattern in _WRITTEN_WITH.items() if pattern.fullmatch(cell))


def is_number(cell: str) -> bool:
    return bool(_marks(cell))


def read_count(cell: str) -> int | None:
    """`100000`, `100,000`, `1e5` or `100k`. None for anything else."""
    cell = cell.translate(_SIGNS).lower()
    if re.fullmatch(r"[1-9]\d{0,2}([., ]\d{3}){1,5}", cell):
        return int(re.sub(r"\D", "", cell))
    cell = re.sub(r"(?<=\d) ?k$", "e3", re.sub(r"(?<=\d) ?m$", "e6", cell))
    if not re.fullmatch(r"\d+([.,]\d*)?(e\+?\d+)?", cell):
        return None
    count = round(float(cell.replace(",", ".")), 6)  # infinity is no integer either
    return int(count) if count.is_integer() else None


def read_numbers(
    cells: Sequence[str],
    place: Callable[[int], str],
    delimiter: str,
    decimal: str | None = None,
    *,
    width: int = 1,
    hints: Sequence[str] = (),
    remarks: list[str] | None = None,
) -> Array:
    """Finite numbers, with one decimal mark throughout. `cells` are rows of `width`, end to end.

    `place` names a cell in a message. `hints` are other cells, which may show which mark it is.
    Given `remarks` to say so in, a doubtful `13,260` is thousands where commas separate cells.
    """

    def quote(index: int) -> str:
        return f"{place(index)} holds {cells[index][:40]!r}"

    if decimal is not None:
        check_choice("decimal", decimal, DECIMAL_MARKS)
    with contextlib.suppress(ValueError):  # most tables are plain, and some are large
        if np.isfinite(numbers := np.array(cells, float)).all() and decimal != "comma":
            pointed = [cell for cell in cells if "." in cell]
            if decimal or not pointed or "." in map(_marks, pointed):
                return numbers

    marks = list(map(_marks, cells))
    if "" in marks:
        raise InputError(f"{quote(marks.index(''))}, not a finite number. Fix or delete it.")
    if "." in marks and "," in marks:
        first, second = (quote(marks.index(mark)) for mark in ".,")
        raise InputError(f"Decimal points and commas are mixed. {first}. {second}. Use one kind.")
    shown = {*marks} - {".,"}
    if decimal and shown - {DECIMAL_MARKS[decimal]}:
        raise InputError(f"{quote(marks.index(min(shown)))}, which has no decimal {decimal}.")
    shown = {DECIMAL_MARKS[decimal]} if decimal else shown or {*map(_marks, hints)} - {"", ".,"}
    if len(shown) != 1:
        commas, points = ([i for i, cell in enumerate(cells) if mark in cell] for mark in ",.")
        # Where commas or bars separate the cells, the decimal mark is a point by convention.
        if delimiter in ",|":
            if not (delimiter and any(_may_be_thousands(cells[i::width]) for i in range(width))):
                points = []
            if commas and remarks is not None:
                remarks.append(
                    f"the comma in {cells[commas[0]]} was read as marking thousands. "
                    "If it marks decimals, give --decimal comma."
                )
                commas = []
        if commas or points:
            raise InputError(
                f"{quote(min(commas + points))}, and nothing shows whether that mark is for "
                "decimals or for thousands. Give --decimal point or --decimal comma."
            )
    plain = str.maketrans(",", ".", ". ") if shown == {","} else str.maketrans("", "", ", ")
    numbers = np.array([float(cell.translate(_SIGNS).translate(plain)) for cell in cells])
    for index in np.flatnonzero(~np.isfinite(numbers))[:1].tolist():
        raise InputError(f"{quote(index)}, which is too large to be a number.")
    return numbers


def _may_be_thousands(column: Sequence[str]) -> bool:
    """Several cells like `1.304` beside whole hundreds like `802` outweigh any convention."""
    has_hundreds = any(re.fullmatch(r"-?\d{3}", cell) for cell in column)
    return has_hundreds and sum("." in cell for cell in column) >= 3
