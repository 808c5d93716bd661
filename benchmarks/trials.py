"""Add finished tuning runs to `results/trials.csv`.

python -m benchmarks.trials FOLDER ...    # every finished run under them
"""

import sys
from typing import Any

import pandas as pd

from benchmarks.recording import add_rows
from benchmarks.timing import ROOT
from cdwm.runs.records import Record, find_runs

TABLE = ROOT / "results" / "trials.csv"
KEY = ["game", "commit", "settings", "seed", "steps"]


def row(run: Record) -> dict[str, Any]:
    """`settings` are relative to today's default, so record a run before the default changes."""
    result = run.result or {}
    return {
        "game": result["env"],
        "score": round(result["mean_score"], 1),
        "settings": run.description.recipe.removeprefix("CDWM").strip(),
        **{name: result[name] for name in ("seed", "steps", "cpu_seconds", "commit")},
    }


if __name__ == "__main__":
    runs = (run for folder in sys.argv[1:] for run in find_runs(folder))
    add_rows(TABLE, pd.DataFrame(row(run) for run in runs if run.result), KEY)
