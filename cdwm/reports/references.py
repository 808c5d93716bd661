"""Published figures that ship with the package. `published/CREDITS.md` says whose they are."""

import csv
from functools import cache
from pathlib import Path

from cdwm.errors import InputError, did_you_mean
from cdwm.reports.columns import REFERENCES
from cdwm.reports.score_tables import Score, read_scores

_FOLDER = Path(__file__).with_name("published")
ATARI100K_STEPS = 100_000
REMARKS = {  # where one agent has two sets of figures
    "spr": "SPR (published) is its 100 released runs a game. Table 1's column is SPR-Table1.",
    "bbf": "BBF (published) is its released runs at replay ratio 8. Table 1's column is "
    "BBF-Table1.",
    "bbf-rr2": "BBF-RR2 (published) is BBF's 14 released runs a game at replay ratio 2. "
    "Its headline runs, BBF (published), score higher.",
}


@cache
def _rows(name: str) -> list[dict[str, str]]:
    with (_FOLDER / name).open(newline="") as file:
        return list(csv.DictReader(file))


@cache
def random_and_human() -> dict[str, tuple[float, float]]:
    return {r["game"]: (float(r["random"]), float(r["human"])) for r in _rows("random_human.csv")}


@cache
def _methods(*files: str) -> dict[str, list[Score]]:
    methods: dict[str, list[Score]] = {}
    for score in (score for file in files for score in read_scores(_FOLDER / file, [])):
        if score.method.lower() not in REFERENCES:
            methods.setdefault(score.method, []).append(score._replace(steps=ATARI100K_STEPS))
    return methods


def published_scores(method: str) -> list[Score]:
    """A method's own released runs where we have them, or else its column of Table 1."""
    runs = _methods(
        "published_runs.csv", "published_runs_spr_bbf.csv", "published_runs_bbf_rr8.csv"
    )
    table1 = _methods("paper_table1.csv")
    known = table1 | runs | {f"{name}-Table1": table1[name] for name in runs if name in table1}
    for name, scores in known.items():
        if name.lower() == method.lower():
            return [score._replace(method=f"{name} (published)") for score in scores]
    raise InputError(
        f"No published scores are named {method!r}.{did_you_mean(method, known)} "
        f"There are {', '.join(sorted(known))}."
    )


def published_hours() -> dict[str, float]:
    """The paper's Table 6: about how long each method trains on one game, on a V100."""
    return {row["method"]: float(row["v100_hours"]) for row in _rows("paper_table6.csv")}


def dreamer_curves(game: str) -> list[dict[int, float]]:
    """For each of DreamerV3's published runs, its mean training score by step."""
    runs: dict[str, dict[int, float]] = {}
    for row in _rows("published_curves.csv"):
        if row["game"] == game:
            runs.setdefault(row["seed"], {})[int(row["step"])] = float(row["score"])
    return list(runs.values())
