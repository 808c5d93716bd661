"""Published figures that ship with the package. `published/CREDITS.md` says whose they are."""

from functools import cache
from pathlib import Path
from typing import Any

import pandas as pd

from cdwm.errors import InputError, did_you_mean
from cdwm.reports.columns import REFERENCES
from cdwm.reports.scores import ATARI100K_STEPS, scores_frame

_FOLDER = Path(__file__).with_name("published")
REMARKS = {  # where one agent has two sets of figures
    "spr": "SPR (published) is its 100 released runs a game. Table 1's column is SPR-Table1.",
    "bbf": "BBF (published) is its released runs at replay ratio 8. Table 1's column is "
    "BBF-Table1.",
    "bbf-rr2": "BBF-RR2 (published) is BBF's 14 released runs a game at replay ratio 2. "
    "Its headline runs, BBF (published), score higher.",
}


@cache
def _table(name: str) -> pd.DataFrame:
    return pd.read_csv(_FOLDER / name)


@cache
def random_and_human() -> dict[str, tuple[float, float]]:
    return {row.game: (row.random, row.human) for row in _table("random_human.csv").itertuples()}


@cache
def _methods() -> dict[str, pd.DataFrame]:
    files = "published_runs.csv", "published_runs_spr_bbf.csv", "published_runs_bbf_rr8.csv"
    runs = dict(list(pd.concat(map(_table, files)).astype({"seed": str}).groupby("method")))
    table1 = _table("paper_table1.csv")
    columns = {
        f"{name}-Table1" if name in runs else name: table1.assign(seed="", score=table1[name])
        for name in table1.columns[1:]
        if name.lower() not in REFERENCES
    }
    return runs | columns


def published_runs(method: str) -> pd.DataFrame:
    """A method's own released runs where we have them, or else its column of Table 1."""
    for name, own in _methods().items():
        if name.lower() == method.lower():
            runs = {"game": own.game.values, "seed": own.seed.values, "value": own.score.values}
            return scores_frame(method=f"{name} (published)", steps=ATARI100K_STEPS, **runs)
    raise InputError(
        f"No published scores are named {method!r}.{did_you_mean(method, _methods())} "
        f"There are {', '.join(sorted(_methods()))}."
    )


def published_scores(method: str) -> list[Any]:
    """The rows of `published_runs`, each with its `game`, `seed` and `value`."""
    return list(published_runs(method).itertuples(index=False))


def published_hours() -> dict[str, float]:
    """The paper's Table 6: about how long each method trains on one game, on a V100."""
    return _table("paper_table6.csv").set_index("method").v100_hours.astype(float).to_dict()


def dreamer_curves(game: str) -> list[dict[int, float]]:
    """For each of DreamerV3's published runs, its mean training score by step."""
    curves = _table("published_curves.csv")
    runs = curves[curves.game == game].groupby("seed")
    return [run.set_index("step").score.to_dict() for _, run in runs]
