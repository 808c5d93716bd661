"""Worlds that show what the agency bonus (Eq. 4) rewards and what it ignores."""

from typing import Any

import gymnasium as gym
import numpy as np

from toy_envs._drawing import Array
from toy_envs.scm import SCM

_MOVES = np.array([[0, 0], [-1, 0], [1, 0], [0, -1], [0, 1]])  # none, left, right, up, down


class MisleadingLever(SCM):
    """Appendix E.1.2. A corridor of `length` steps has a door half way, and pays 1 at its end.

    Action 1 throws a lever that moves by `lever_size` and does nothing else. Action 2 presses a
    switch that moves by `switch_size` and opens the door. Action 3 walks.
    """

    def __init__(
        self, lever_size: float = 2.0, switch_size: float = 0.05, length: int = 4, **options: Any
    ) -> None:
        if lever_size <= 0 or switch_size <= 0 or length < 2:
            raise ValueError("lever_size and switch_size must be positive, and length at least 2.")

        def effect(state: Array, action: Array) -> Array:
            position, lever, switch = state.T
            blocked = (np.round(position * length) == length // 2) & (switch < switch_size / 2)
            walk = (action == 3) * ~blocked / length
            throw = (action == 1) * (lever_size - 2 * lever)
            return np.stack([walk, throw, (action == 2) * (switch_size - switch)], -1)

        def states(rng: np.random.Generator, rows: int) -> Array:
            return rng.integers([length, 2, 2], size=(rows, 3)) * [
                1 / length,
                lever_size,
                switch_size,
            ]

        def arrived(state: Array) -> Array:
            return np.round(state[:, 0] * length) >= length

        defaults: dict[str, Any] = dict(
            dimensions=3,
            num_actions=4,
            names=("position", "lever", "switch"),
            noise=0.0,
            states=states,
            start=lambda rng, rows: np.zeros((rows, 3)),
            reward=arrived,
            ends=arrived,
            horizon=2 * length + 2,
        )
        super().__init__(lambda state: 0, effect, **defaults | options)
        self.length = length
        self.width, self.height = length, 2  # of its map

    @property
    def agent_pos(self) -> tuple[int, int]:
        """For maps: the steps walked, and whether the door is open."""
        position, _, switch = self._history[-1][0]
        return round(position * self.length), int(switch > 0)


class NoisySource(SCM):
    """A point beside a screen that shows fresh noise at every step.

    Action 1 pushes the point. Action 2 makes that step's noise `loudness` times as large, which
    changes no mean. So prediction error favours action 2, and the agency bonus does not.
    """

    def __init__(self, loudness: float = 3.0, **options: Any) -> None:
        defaults: dict[str, Any] = dict(
            dimensions=2,
            num_actions=3,
            names=("x", "screen"),
            noise=lambda state, action: np.where(action[:, None] == 2, [0.05, loudness], [0.05, 1]),
            reward=lambda state: -np.square(state[:, 0] - 1),
        )
        super().__init__(
            lambda state: state * [-0.2, -1],
            lambda state, action: (action[:, None] == 1) * [0.5, 0],
            **defaults | options,
        )


class NoisyScreen(SCM):
    """A hall of `width` by `height` cells. The agent starts in one corner; the opposite one pays 1.

    Actions 1 to 4 walk left, right, up and down. From the first `sight` columns the agent sees a
    screen, whose `pixels` show fresh noise at every step, whatever it does. Elsewhere they are 0.
    """

    def __init__(
        self, width: int = 10, height: int = 5, sight: int = 2, pixels: int = 8, **options: Any
    ) -> None:
        if min(width, height) < 2 or pixels < 1:
            raise ValueError("width and height must be at least 2, and pixels at least 1.")
        self.width, self.height = width, height
        goal, is_screen = np.array([width - 1, height - 1]), np.arange(2 + pixels) >= 2

        def at(place: Array) -> Array:
            return np.column_stack([place, np.zeros((len(place), pixels))])

        def effect(state: Array, action: Array) -> Array:
            return at((state[:, :2] + _MOVES[action]).clip(0, goal) - state[:, :2])

        def arrived(state: Array) -> Array:
            return (state[:, :2] == goal).all(1)

        defaults: dict[str, Any] = dict(
            dimensions=2 + pixels,
            num_actions=len(_MOVES),
            names=("x", "y", *(f"pixel{index}" for index in range(pixels))),
            noise=lambda state, action: (state[:, :1] < sight) * is_screen,
            states=lambda rng, rows: at(rng.integers(goal + 1, size=(rows, 2))),
            start=lambda rng, rows: at(np.zeros((rows, 2))),
            reward=arrived,
            ends=arrived,
            horizon=5 * width,
        )
        super().__init__(lambda state: -state * is_screen, effect, **defaults | options)
        self.observation_space = gym.spaces.Box(-1e9, 1e9, (width + height + pixels,), np.float32)

    def observe(self, state: Array) -> Array:
        """The column and the row, each one-hot, and the screen."""
        column, row = state[:, :1] == np.arange(self.width), state[:, 1:2] == np.arange(self.height)
        return np.hstack([column, row, state[:, 2:]], dtype=np.float32)

    @property
    def agent_pos(self) -> Array:
        return self._history[-1][0, :2].astype(int)

    true_state = agent_pos  # for coverage: a new picture on the screen is no new state
