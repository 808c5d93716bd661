"""Published figures that ship with the package. `published/CREDITS.md` says whose they are."""

import csv
from functools import cache
from pathlib import Path

from cdwm.errors import InputError, did_you_mean
from cdwm.reports.score_tables import REFERENCES, Score, read_scores

_FOLDER = Path(__file__).with_name("published")
ATARI100K_STEPS = 100_000


@cache
def _rows(name: str) -> list[dict[str, str]]:
    with (_FOLDER / name).open(newline="") as file:
        return list(csv.DictReader(file))


@cache
def random_and_human() -> dict[str, tuple[float, float]]:
    return {r["game"]: (float(r["random"]), float(r["human"])) for r in _rows("random_human.csv")}


def published_scores(method: str) -> list[Score]:
    """A method's own released runs where we have them, or else its column of Table 1."""
    names = set()
    for file in "published_runs.csv", "paper_table1.csv":
        scores = [s for s in read_scores(_FOLDER / file, []) if s.method.lower() not in REFERENCES]
        names |= {score.method for score in scores}
        if chosen := [score for score in scores if score.method.lower() == method.lower()]:
            label = f"{chosen[0].method} (published)"
            return [score._replace(method=label, steps=ATARI100K_STEPS) for score in chosen]
    raise InputError(
        f"No published scores are named {method!r}.{did_you_mean(method, names)} "
        f"There are {', '.join(sorted(names))}."
    )


def dreamer_curves(game: str) -> list[dict[int, float]]:
    """For each of DreamerV3's published runs, its mean training score by step."""
    runs: dict[str, dict[int, float]] = {}
    for row in _rows("published_curves.csv"):
        if row["game"] == game:
            runs.setdefault(row["seed"], {})[int(row["step"])] = float(row["score"])
    return list(runs.values())
