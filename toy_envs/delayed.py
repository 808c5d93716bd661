"""A test of credit assignment that a working agent passes in seconds."""

from typing import Any

import gymnasium as gym
import numpy as np

from toy_envs._drawing import Array
from toy_envs.scm import SCM

_ANSWERS = 4


class DelayedReward(SCM):
    """A cue names one of four actions. Taking it at once pays 1, `delay` steps later.

    The agent sees the cue, its first action and the time, each one-hot.
    Random play scores 0.25 and the best play 1.
    """

    def __init__(self, delay: int = 5, **options: Any) -> None:
        def states(rng: np.random.Generator, rows: int) -> Array:
            state = rng.integers([_ANSWERS, _ANSWERS, delay + 1], size=(rows, 3))
            state[state[:, 2] == 0, 1] = 0
            return state

        defaults: dict[str, Any] = dict(
            dimensions=3,
            num_actions=_ANSWERS,
            names=("cue", "answer", "time"),
            noise=0.0,
            states=states,
            start=lambda rng, rows: rng.integers([_ANSWERS, 1, 1], size=(rows, 3)),
            reward=lambda state: (state[:, 2] > delay) & (state[:, 0] == state[:, 1]),
            ends=lambda state: state[:, 2] > delay,
            horizon=delay + 2,
        )
        super().__init__(
            lambda state: [0, 0, 1],
            lambda state, action: action[:, None] * (state[:, 2:] == 0) * [0, 1, 0],
            **defaults | options,
        )
        self._features = 2 * _ANSWERS + delay + 2
        self.observation_space = gym.spaces.Box(0, 1, (self._features,), np.float32)

    def observe(self, state: Array) -> Array:
        ones = (state.astype(int) + _ANSWERS * np.arange(3)).clip(0, self._features - 1)
        return np.eye(self._features, dtype=np.float32)[ones].sum(1)
