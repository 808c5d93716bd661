"""A balanced design of tuning runs, and what each of its changes does to the score.

python -m benchmarks.design    # the effects so far, and the command of each run that is missing

Each game is trained twice with one seed, and each change is made in just one of the two runs.
Rows of a Hadamard matrix say in which, so that over the eight games no two changes go together.
`benchmarks.trials` records the runs.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from scipy.linalg import hadamard

from benchmarks.trials import TABLE
from cdwm.reports.references import random_and_human

GAMES = "KungFuMaster", "BattleZone", "Boxing", "Hero", "BankHeist", "Seaquest", "Pong", "Freeway"
SEED, STEPS = 30, 40_000
CHANGES: dict[str, dict[str, Any]] = {
    "plain 10-step returns": dict(td_lambda=1.0, trace_cut=0.0),
    "little shrinkage": dict(max_shrinkage=2.0),
    "smaller shifts": dict(max_shift=1),
    "no bonus": dict(bonus="off"),
    "heavier value and reward losses": dict(value_weight=6.0, reward_weight=6.0),
    "a softer policy": dict(entropy_weight=0.1),
    "a longer horizon": dict(discount=0.995),
    "a floor that follows the game": dict(floor_share=1.0),
}
_MOST_RATIO = 4  # or one run that learned nothing would outweigh all the other games


def pairs() -> Iterator[tuple[str, np.ndarray]]:
    """Each game, with +1 for the changes of its first run and -1 for those of its second."""
    return zip(GAMES, hadamard(len(CHANGES)), strict=True)


def settings(signs: np.ndarray) -> dict[str, Any]:
    made = (change for change, sign in zip(CHANGES.values(), signs, strict=True) if sign > 0)
    return {name: value for change in made for name, value in change.items()}


def score(trials: pd.DataFrame, game: str, signs: np.ndarray) -> float:
    """NaN if that run is not recorded."""
    wanted = {f"{name}={value}" for name, value in settings(signs).items()}
    own = trials[(trials.game == game) & (trials.seed == SEED) & (trials.steps == STEPS)]
    return own.score[[set(text.split()) == wanted for text in own.settings]].mean()


def log_ratio(game: str, first: float, second: float) -> float:
    """Of two runs' gains over random play."""
    gains = np.array([first, second]) - random_and_human()[game][0]
    if gains.max() <= 0:
        return 0.0
    gains = gains.clip(min=gains.max() / _MOST_RATIO)
    return float(np.log(gains[0] / gains[1]))


def effects(trials: pd.DataFrame) -> pd.DataFrame:
    """A row for each game whose pair is in: the log ratio of the run with each change to the other.

    Over all eight games, the other changes cancel out of a column's mean.
    """
    rows = {}
    for game, signs in pairs():
        scores = score(trials, game, signs), score(trials, game, -signs)
        if not np.isnan(scores).any():
            rows[game] = signs * log_ratio(game, *scores)
    return pd.DataFrame(rows, index=list(CHANGES)).T


def missing(trials: pd.DataFrame) -> Iterator[str]:
    for game, signs in pairs():
        for name, own in ("first", signs), ("second", -signs):
            if np.isnan(score(trials, game, own)):
                flags = "".join(f" --{k.replace('_', '-')} {x}" for k, x in settings(own).items())
                out = f"runs/design/{game}-{name}"
                yield f"cdwm train {game} --steps {STEPS} --seed {SEED}{flags} --out {out}"


if __name__ == "__main__":
    recorded = pd.read_csv(TABLE, keep_default_na=False)
    found = effects(recorded)
    print(f"The mean log ratio, over {len(found)} pairs:\n{found.mean().round(2).to_string()}\n")
    print(*missing(recorded), sep="\n")
