"""Rewards of any size. The value bins, and search's floor on the range of Q, suit those near 1."""

import math
from typing import Any

from cdwm.config import Config

SMALLEST_REWARD = 0.1  # if all are below this, search can hardly tell them apart


class RewardSizes:
    """The largest reward and the largest discounted return so far, and the scale that suits them.

    A return is summed forwards, as the steps come. It is then as large as a value would be.
    """

    def __init__(self, config: Config, num_envs: int) -> None:
        self.config, self.returns = config, [0.0] * num_envs
        self.largest_reward = self.largest_return = 0.0

    def add(self, env: int, reward: float, terminal: bool) -> None:
        total = self.config.discount * self.returns[env] + reward
        self.returns[env] = 0.0 if terminal else total
        self.largest_reward = max(self.largest_reward, abs(reward))
        self.largest_return = max(self.largest_return, abs(reward), abs(total))

    @property
    def suitable_scale(self) -> float:
        """1 if that will do. Otherwise a power of ten, so that it seldom changes."""
        limit, scale = self.config.value_limit, 1.0
        if 0 < self.largest_reward < SMALLEST_REWARD:
            scale = _power_of_ten(1 / self.largest_reward)
        if scale * self.largest_return > limit:
            scale = _power_of_ten(limit / 10 / self.largest_return)
        return scale

    def state_dict(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "config"}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        vars(self).update(state)


def _power_of_ten(number: float) -> float:
    """The nearest one."""
    return 10.0 ** round(math.log10(min(number, 1e30)))
