"""Add finished runs to a study in `results/`, and rebuild that study's table.

python scripts/record.py STUDY FOLDER [MORE FOLDERS]

`results/STUDY.jsonl` gets each run's settings, scores and curves, and `results/STUDY.csv` a row.
"""

import shutil
import sys
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from cdwm.config import Config
from cdwm.experiments.atari100k import RECORDED, is_benchmark_run
from cdwm.experiments.measure import STAGES, WITHOUT, stages, without_each_part
from cdwm.runs.files.folder import COVERAGE, DESCRIPTION, EPISODES, METRICS, RESULT, VISITS, WEIGHTS
from cdwm.runs.loading import snapshots
from cdwm.runs.records import STUDY_SUFFIX, Record, find_runs, pack

RESULTS = Path(__file__).parent.parent / "results"
COLUMNS = ["method", "game", "seed", "score", "steps", "cpu_seconds", "commit"]
PACKED = EPISODES, METRICS, COVERAGE, VISITS, WITHOUT
# The agents that the course loads. Always the first seed, never the best.
AGENTS = "Pong", "Boxing"


class Benchmark(NamedTuple):
    """One recipe's runs of Atari100k."""

    agent: Config
    first_seed: int
    weights: str  # the folder in `results/` for its `AGENTS`


BENCHMARKS = {
    "atari100k": Benchmark(RECORDED, first_seed=0, weights="agents"),
    # Seeds 0 to 2 helped to choose today's default.
    "atari100k_today": Benchmark(Config(), first_seed=3, weights="agents_today"),
}


def identity(run: Record) -> tuple[str, str, int]:
    return run.description.method, run.description.env, run.description.config.seed


def keep_agent(run: Record, folder: Path) -> None:
    game = run.description.env
    if game in AGENTS and (run.path / WEIGHTS).exists():
        if snapshots(run.path):
            stages(run.path)  # Figure 4, for the snapshots are not kept
        target = folder / game
        target.mkdir(parents=True, exist_ok=True)
        for name in DESCRIPTION, RESULT, WEIGHTS, WITHOUT, STAGES:
            if (run.path / name).exists():
                shutil.copyfile(run.path / name, target / name)


def record(study: str, new: list[Record]) -> None:
    file = RESULTS / f"{study}{STUDY_SUFFIX}"
    runs = {identity(run): run for run in [*(find_runs(file) if file.exists() else []), *new]}
    ordered = [runs[key] for key in sorted(runs)]
    file.write_text("".join(pack(run, PACKED) for run in ordered))
    table = pd.DataFrame(run.result for run in ordered)
    table = table.rename(columns={"env": "game", "mean_score": "score"})
    table[COLUMNS].round(4).to_csv(file.with_suffix(".csv"), index=False)


def record_benchmark(study: str, runs: list[Record]) -> None:
    """One recipe's full runs alone: ablations are trained into the same folder."""
    benchmark, taken = BENCHMARKS[study], []
    for run in runs:
        seed = run.description.config.seed
        if not is_benchmark_run(run, benchmark.agent) or seed < benchmark.first_seed:
            print(
                f"Left out {run.path}: {study} takes only full runs of its recipe, "
                f"from seed {benchmark.first_seed} up."
            )
            continue
        if seed == benchmark.first_seed and not run.packed:
            without_each_part(run.path)  # now, since a study file keeps no weights
            keep_agent(run, RESULTS / benchmark.weights)
        taken.append(run)
    if taken:
        record(study, taken)


if __name__ == "__main__":
    if len(sys.argv) < 3:
        sys.exit(__doc__)
    _, study, *folders = sys.argv
    finished = [run for folder in folders for run in find_runs(folder) if run.result]
    (record_benchmark if study in BENCHMARKS else record)(study, finished)
