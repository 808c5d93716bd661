"""Reading a table in `results/`, and adding rows to it."""

from pathlib import Path

import pandas as pd


def read_table(table: Path) -> pd.DataFrame:
    """An empty cell stays empty text, and a commit of digits alone stays text too."""
    return pd.read_csv(table, dtype={"commit": str}, keep_default_na=False)


def add_rows(table: Path, new: pd.DataFrame, key: list[str]) -> None:
    """A new row replaces any that has its values in the `key` columns."""
    print(new)
    rows = pd.concat([read_table(table), new]).drop_duplicates(key, keep="last")
    rows.sort_values(key).round(4).to_csv(table, index=False)
