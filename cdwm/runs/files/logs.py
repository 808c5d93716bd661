"""A run's own CSV files, which an editor or a spreadsheet may have saved again."""

import math
from pathlib import Path
from typing import Any

import pandas as pd

from cdwm.errors import InputError
from cdwm.tables import is_number, name_key, parse_table, read_count, read_numbers, read_text


def read_log(path: Path, text: str | None = None) -> pd.DataFrame:
    """The file's rows, each with a whole number as its `step`. Blanks and notes stay text.

    `text` is its content, if that is packed in a study file.
    """
    # A power cut may leave zeros for the last rows.
    text = (read_text(path) if text is None else text).rstrip("\0")
    if not text.strip():
        return pd.DataFrame({"step": []})
    try:
        return _parse(text)
    except InputError as error:
        raise InputError(f"{path} is not as its run wrote it. {error}") from error


def _parse(text: str) -> pd.DataFrame:
    table = parse_table(text, lambda cells: len(cells) > 1 and "step" in map(name_key, cells))
    columns: dict[str, list[Any]] = {}
    for index, (name, cells) in enumerate(zip(table.header, table.columns, strict=True)):
        name = name_key(name) if name_key(name) in ("step", "score", "length") else name
        if name in columns:
            raise InputError("Two columns have the same name.")
        if name or any(cells):
            columns[name or f"column {index + 1}"] = cells
    if "step" not in columns:
        raise InputError("It needs one column 'step'.")
    for row, cell in enumerate(steps := columns["step"]):
        if (step := read_count(cell)) is None:
            raise InputError(f"Row {table.rows[row]} has {cell[:40]!r} as its step.")
        steps[row] = step
    # All at once, so that any cell can show which mark is the decimal one.
    places = [
        (name, row)
        for name, cells in columns.items()
        for row, cell in enumerate(cells)
        if name != "step" and is_number(cell)
    ]
    cells = [columns[name][row] for name, row in places]
    as_written = table.delimiter == "," and not any("," in cell for cell in cells)
    decimal = "point" if as_written else None
    numbers = read_numbers(cells, lambda i: f"Row {table.rows[places[i][1]]}", ";", decimal)
    for (name, row), number in zip(places, numbers.tolist(), strict=True):
        columns[name][row] = number
    return pd.DataFrame(columns, dtype=object)


def cell_text(value: Any, digits: int = 15) -> str:
    return f"{value:.{digits}g}" if isinstance(value, float) else str(value)


def log_text(rows: pd.DataFrame) -> str:
    return rows.map(cell_text).to_csv(index=False, lineterminator="\n") if len(rows) else ""


def missing_landmarks(log: pd.DataFrame, landmarks: list[dict[str, Any]], path: Path) -> bool:
    """Whether `log` lacks one of these rows, which the run wrote. Refuses another run's log."""
    for landmark in landmarks:
        if not (log.step >= landmark["step"]).any():
            return True
        rows = log[log.step == landmark["step"]].to_dict("records")
        if not any(_is_like(row, landmark) for row in rows):
            raise InputError(
                f"{path} is not this run's: it lacks the row that was written at step "
                f"{landmark['step']}. Put back this run's own, or move it away."
            )
    return False


def _is_like(row: dict[str, Any], written: dict[str, Any]) -> bool:
    """A spreadsheet may keep only three digits."""
    numbers = (name for name in written if isinstance(row.get(name), float))
    return all(math.isclose(row[name], written[name], rel_tol=0.01) for name in numbers)
