"""Balanced designs of tuning runs, and what each of their changes does to the score.

python -m benchmarks.design    # the effects so far, and the command of each run that is missing

In a round, each game is trained twice with one seed, and each change is made in just one of the
two runs. Rows of a Hadamard matrix say in which, so that over the eight games no two changes go
together. `benchmarks.trials` records the runs.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.linalg import hadamard

from benchmarks.recording import read_table
from benchmarks.trials import TABLE
from cdwm.reports.references import random_and_human

GAMES = "KungFuMaster", "BattleZone", "Boxing", "Hero", "BankHeist", "Seaquest", "Pong", "Freeway"
STEPS = 40_000
_MOST_RATIO = 4  # or one run that learned nothing would outweigh all the other games


@dataclass(frozen=True)
class Round:
    seed: int  # each round has its own, which tells its runs from those of the others
    base: dict[str, Any]  # what every run changes from the default of its commit
    changes: dict[str, dict[str, Any]]

    def settings(self, signs: np.ndarray) -> dict[str, Any]:
        made = (x for x, sign in zip(self.changes.values(), signs, strict=True) if sign > 0)
        return self.base | {name: value for change in made for name, value in change.items()}

    def score(self, trials: pd.DataFrame, game: str, signs: np.ndarray) -> float:
        """NaN if that run is not recorded."""
        wanted = {f"{name}={value}" for name, value in self.settings(signs).items()}
        own = trials[(trials.game == game) & (trials.seed == self.seed) & (trials.steps == STEPS)]
        return own.score.loc[[set(text.split()) == wanted for text in own.settings]].mean()

    def effects(self, trials: pd.DataFrame) -> pd.DataFrame:
        """For each game whose pair is in, the log ratio of the run with each change to the other.

        Over all eight games, the other changes cancel out of a column's mean.
        """
        rows = {}
        for game, signs in pairs():
            scores = self.score(trials, game, signs), self.score(trials, game, -signs)
            if not np.isnan(scores).any():
                rows[game] = signs * log_ratio(game, *scores)
        return pd.DataFrame(rows, index=list(self.changes)).T

    def missing(self, trials: pd.DataFrame) -> Iterator[str]:
        for game, signs in pairs():
            for name, own in ("first", signs), ("second", -signs):
                if np.isnan(self.score(trials, game, own)):
                    given = {"steps": STEPS, "seed": self.seed} | self.settings(own)
                    flags = " ".join(_flag(*setting) for setting in given.items())
                    yield f"cdwm train {game} {flags} --out runs/design/{game}-{self.seed}-{name}"


ROUNDS = (
    Round(
        seed=30,
        base={},
        changes={
            "plain 10-step returns": dict(td_lambda=1.0, trace_cut=0.0),
            "little shrinkage": dict(max_shrinkage=2.0),
            "smaller shifts": dict(max_shift=1),
            "no bonus": dict(bonus="off"),
            "heavier value and reward losses": dict(value_weight=6.0, reward_weight=6.0),
            "a softer policy": dict(entropy_weight=0.1),
            "a longer horizon": dict(discount=0.995),
            "a floor that follows the game": dict(floor_share=1.0),
        },
    ),
    Round(
        seed=32,
        base=dict(
            floor_share=1.0,
            max_shift=2,
            value_weight=6.0,
            reward_weight=6.0,
            # Half as many updates, of twice the size, are quicker.
            batch_size=128,
            updates_per_step=0.2,
            reanalyse_every=64,
            target_rate=0.04,
        ),
        changes={
            "longer returns": dict(td_lambda=0.97),
            "mostly greedy play": dict(greedy_share=0.75),
            "still heavier value and reward losses": dict(value_weight=12.0, reward_weight=30.0),
            "a finer picture": dict(image_size=80),
            "half the learning rate": dict(learning_rate=0.001, head_learning_rate=0.001),
            "a heavier policy loss": dict(policy_weight=2.0),
            "more weight decay": dict(weight_decay=0.4),
            "a shorter horizon": dict(discount=0.97),
        },
    ),
    Round(
        seed=35,
        base={},
        changes={
            "sharper search": dict(floor_share=0.3),
            "a firmer policy": dict(entropy_weight=0.0, policy_smoothing=0.01),
            "half greedy play": dict(greedy_share=0.5),
            "colour": dict(greyscale=False),
            "deeper search": dict(distrust=2.0),
            "a lighter blind loss": dict(blind_weight=0.15),
            "a lighter motion loss": dict(motion_weight=15.0),
            "more weight decay": dict(weight_decay=0.3),
        },
    ),
)


def _flag(name: str, value: Any) -> str:
    name = name.replace("_", "-")
    return f"--no-{name}" if value is False else f"--{name} {value}"


def pairs() -> Iterator[tuple[str, np.ndarray]]:
    """Each game, with +1 for the changes of its first run and -1 for those of its second."""
    return zip(GAMES, hadamard(len(GAMES)), strict=True)


def log_ratio(game: str, first: float, second: float) -> float:
    """Of two runs' gains over random play."""
    gains = np.array([first, second]) - random_and_human()[game][0]
    if gains.max() <= 0:
        return 0.0
    gains = gains.clip(min=gains.max() / _MOST_RATIO)
    return float(np.log(gains[0] / gains[1]))


if __name__ == "__main__":
    recorded = read_table(TABLE)
    for each in ROUNDS:
        found = each.effects(recorded)
        print(f"Seed {each.seed}: the mean log ratio, over {len(found)} pairs")
        print(found.mean().round(2).to_string(), *each.missing(recorded), "", sep="\n")
