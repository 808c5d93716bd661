"""Delimited text as people and spreadsheets save it, to columns of cells."""

import csv
import io
import itertools
import re
import unicodedata
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from bs4.dammit import UnicodeDammit

from cdwm.errors import InputError

MAX_BYTES, MAX_ROWS, MAX_CELLS = 250_000_000, 1_000_000, 10_000_000
_DELIMITERS = ",;\t| "
_MAX_TITLE_LINES = 100
_NOT_TEXT = ".xlsx", ".xls", ".ods", ".numbers", ".parquet", ".zip", ".gz"


class Table(NamedTuple):
    header: list[str]
    columns: list[Any]  # one sequence of cells for each name in the header
    rows: Sequence[Any]  # what to call each row in a message: in a file, its line
    delimiter: str = ""  # empty if it was never text

    @classmethod
    def of_frame(cls, frame: Any) -> "Table":
        """From a data frame, or a mapping of names to columns."""
        header, columns = [str(name) for name in frame], [np.asarray(c) for _, c in frame.items()]
        if len({column.shape for column in columns}) != 1 or columns[0].ndim != 1:
            raise InputError("Columns must be flat and equally long.")
        rows: Any = np.asarray(getattr(frame, "index", range(len(columns[0]))))
        return cls(header, columns, rows)


def name_key(name: str) -> str:
    """A name without the differences that typing makes: case, spaces and hyphens."""
    return re.sub(r"(?<=\S)[\s_-]+", "_", unicodedata.normalize("NFKC", name).strip().casefold())


def parse_table(
    text: str, is_header: Callable[[list[str]], bool], most_rows: int = MAX_ROWS
) -> Table:
    """Skips any title above the header, blank rows, and repeats of the header."""
    delimiter, header_line = _find_header(text, is_header)
    lines = _split(text, delimiter)
    header = next(cells for line, cells in lines if line == header_line)
    _check_quotes(header_line, header, delimiter, len(header))
    most_rows = min(most_rows, MAX_CELLS // len(header))
    filled_lines = re.finditer(r"(?m)^[^\w\n]*\w", text)
    if next(itertools.islice(filled_lines, header_line + most_rows, None), None):
        raise TooLarge
    body, rows = [], []
    for line, cells in lines:
        if not any(cells) or cells == header:
            continue
        _check_quotes(line, cells, delimiter, len(header))
        if any(cells[len(header) :]):
            hint = " Numbers with commas need quotes, or semicolons between the cells."
            raise InputError(
                f"Row {line} has {len(cells)} cells, and the header has {len(header)}."
                + hint * (delimiter == ",")
            )
        body.append(cells[: len(header)] + [""] * (len(header) - len(cells)))
        rows.append(line)
    columns = [[cells[index] for cells in body] for index in range(len(header))]
    return Table(header, columns, rows, delimiter)


class TooLarge(InputError):
    """A table that is over the limits."""

    def __init__(self, *_: object) -> None:
        super().__init__(
            f"There is too much data: the limits are {MAX_ROWS:,} rows, {MAX_CELLS:,} cells and "
            f"{MAX_BYTES // 10**6} MB. Fit a random sample of the rows."
        )


def read_text(path: Path) -> str:
    """A file in UTF-8, UTF-16 or Windows-1252, with its line ends made plain."""
    if path.suffix.lower() in _NOT_TEXT:
        raise InputError(f"{path} is not plain text. Save it as CSV in UTF-8.")
    try:
        if path.stat().st_size > MAX_BYTES:
            raise TooLarge
        data = path.read_bytes()
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
    if not data:
        return ""
    text = UnicodeDammit(data, user_encodings=["utf-8", "windows-1252"]).unicode_markup
    return io.StringIO(text, newline=None).read()


def _check_quotes(line: int, cells: list[str], delimiter: str, width: int) -> None:
    """A quoted cell may span lines. But if one of those is as wide as a row, it is a lost row."""
    for cell in cells if "\n" in "".join(cells) else ():
        later_lines = cell.split("\n")[1:]
        if any(text.count(delimiter) >= max(width - 2, 1) for text in later_lines):
            raise InputError(
                f"Row {line} leaves a quote open, so the rows after it would be read as part of "
                "one cell. Close the quote, or delete it."
            )


def _split(text: str, delimiter: str) -> Iterator[tuple[int, list[str]]]:
    """Each row's line number and its cells, stripped."""
    lines = map(str.strip, io.StringIO(text)) if delimiter == " " else io.StringIO(text)
    reader, line = csv.reader(lines, delimiter=delimiter, skipinitialspace=True), 1
    try:
        for cells in reader:
            yield line, [cell.strip() for cell in cells]
            line = reader.line_num + 1
    except csv.Error as error:
        raise InputError(f"Row {line} cannot be read ({error}). Is a quote left open?") from error


def _find_header(text: str, is_header: Callable[[list[str]], bool]) -> tuple[str, int]:
    """The delimiter and the header's line. Without a likely header, the first widest row."""
    top = "\n".join(text.split("\n", _MAX_TITLE_LINES)[:_MAX_TITLE_LINES])
    widest, fallback = 0, None
    for delimiter in _DELIMITERS:
        for line, cells in _split(top, delimiter):
            if is_header(cells):
                return delimiter, line
            # Decimal commas split rows too, so only cells with letters count.
            width = sum(bool(re.match(r"[^\W\d]", cell)) for cell in cells) if any(cells) else -1
            if (width > widest and delimiter != " ") or (fallback is None and width >= 0):
                widest, fallback = width, (delimiter, line)
    if fallback is None:
        raise InputError("The file is empty.")
    return fallback
