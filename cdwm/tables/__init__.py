"""Tables as people and spreadsheets save them: from a file to cells, and from cells to numbers."""

from cdwm.tables.numbers import DECIMAL_MARKS, is_number, read_count, read_numbers
from cdwm.tables.text import (
    MAX_CELLS,
    MAX_ROWS,
    Table,
    TooLarge,
    name_key,
    parse_table,
    read_text,
)

__all__ = [
    "DECIMAL_MARKS",
    "MAX_CELLS",
    "MAX_ROWS",
    "Table",
    "TooLarge",
    "is_number",
    "name_key",
    "parse_table",
    "read_count",
    "read_numbers",
    "read_text",
]
