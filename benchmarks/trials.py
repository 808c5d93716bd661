"""Add finished tuning runs to `results/trials.csv`.

python -m benchmarks.trials FOLDER ...    # every finished run under them
"""

import sys
from typing import Any

import pandas as pd

from benchmarks.timing import ROOT
from cdwm.runs.records import find_runs

TABLE = ROOT / "results" / "trials.csv"
KEY = ["game", "commit", "settings", "seed", "steps"]


def row(result: dict[str, Any]) -> dict[str, Any]:
    return {
        "game": result["env"],
        "score": round(result["mean_score"], 1),
        "settings": result["method"].removeprefix("CDWM").strip(),  # beside its commit's default
        **{name: result[name] for name in ("seed", "steps", "cpu_seconds", "commit")},
    }


if __name__ == "__main__":
    runs = (run for folder in sys.argv[1:] for run in find_runs(folder))
    new = pd.DataFrame(row(run.result) for run in runs if run.result)
    print(new)
    table = pd.concat([pd.read_csv(TABLE, dtype={"commit": str}, keep_default_na=False), new])
    table.drop_duplicates(KEY, keep="last").sort_values(KEY).to_csv(TABLE, index=False)
