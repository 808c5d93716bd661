"""Exploring before there is a reward to learn from: random actions, each held for a while.

A new random action at every step goes nowhere, as the steps cancel. Freeway's chicken needs
about 45 steps in one direction to earn its first point. Holding actions is the remedy of
Dabney et al. (2021), "Temporally-extended epsilon-greedy exploration".
"""

import zlib
from typing import Any

import numpy as np

from cdwm.config import Config
from cdwm.devices.arrays import Array
from cdwm.learning.replay import Replay


class Holds:
    """While rewards are scarce, every second environment plays held random actions.

    The others play as usual, since some tasks need a different action at every step. So does one
    whose hold has come back to an observation that it saw before, for the rest of that hold.
    """

    def __init__(self, config: Config, replay: Replay, rng: np.random.Generator) -> None:
        self.config, self.replay, self.rng = config, replay, rng
        self.action, self.steps_left = [0] * config.num_envs, [0] * config.num_envs
        self.seen: list[list[int]] = [[] for _ in range(config.num_envs)]  # checksums, in each hold

    def apply(self, actions: list[int], observations: Array) -> list[int]:
        """One action for each environment, with those of the holding environments replaced."""
        if self.replay.rewards_held >= self.config.hold_until_rewards:
            return actions
        actions = list(actions)
        for env in range(1, len(actions), 2):
            if self.steps_left[env] == 0:
                self.action[env] = int(self.rng.integers(self.replay.task.num_actions))
                # Log-uniform, so that no one time scale is favoured.
                self.steps_left[env] = int((self.config.max_hold + 1) ** self.rng.random())
                self.seen[env] = []
            seen = self.seen[env]
            if self.config.end_idle_holds:
                seen.append(zlib.crc32(observations[env].tobytes()))
            if len(set(seen)) == len(seen):
                actions[env] = self.action[env]
            self.steps_left[env] -= 1
        return actions

    def state_dict(self) -> dict[str, Any]:
        return {"action": self.action, "steps_left": self.steps_left, "seen": self.seen}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
