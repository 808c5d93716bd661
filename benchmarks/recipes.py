"""Add finished Atari runs, with their audits, to `results/recipes.csv`.

python -m benchmarks.recipes FOLDER ...    # every run under them
"""

import sys
from typing import Any

import pandas as pd

import cdwm
from benchmarks.audits import diagnose
from benchmarks.recording import add_rows
from benchmarks.timing import ROOT
from cdwm.runs.files.migrate import BEFORE_FORMAT_4
from cdwm.runs.records import Record, find_runs

TABLE = ROOT / "results" / "recipes.csv"
_CAUSAL = cdwm.Config(**BEFORE_FORMAT_4, even_changes=False, noop_steps=False, reward_emphasis=1.0)
RECIPES = {
    "CDWM 0.1": "version 0.1",
    _CAUSAL.method_name(): "causal",
    _CAUSAL.replace(bonus="agency", end_idle_holds=False).method_name(): "causal, with Eq. 4",
    _CAUSAL.replace(even_changes=True).method_name(): "causal, with even changes",
    "CDWM": "today",
}
KEY = ["game", "recipe", "steps", "seed"]


def row(run: Record) -> dict[str, Any]:
    config, result = run.description.config, run.result or {}
    if run.description.recipe not in RECIPES or not result:
        sys.exit(f"{run.path} is not a finished run of one of these recipes.")
    audit = cdwm.audit(run.path)
    return {
        "game": run.description.env,
        "recipe": RECIPES[run.description.recipe],
        "seed": config.seed,
        "score": result["mean_score"],
        "effect_r2": audit.effect_r2,
        "lookup_r2": audit.models["action only"]["effect_r2"],
        "best_scale": diagnose(audit)["best_scale"],
        **{name: result[name] for name in ("steps", "commit", "hardware")},
    }


if __name__ == "__main__":
    new = pd.DataFrame(row(run) for folder in sys.argv[1:] for run in find_runs(folder))
    add_rows(TABLE, new, KEY)
