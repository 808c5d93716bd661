"""Adding rows to a table in `results/`."""

from pathlib import Path

import pandas as pd


def add_rows(table: Path, new: pd.DataFrame, key: list[str]) -> None:
    """A new row replaces any that has its values in the `key` columns."""
    print(new)
    old = pd.read_csv(table, dtype={"commit": str}, keep_default_na=False)
    rows = pd.concat([old, new]).drop_duplicates(key, keep="last")
    rows.sort_values(key).round(4).to_csv(table, index=False)
