"""Tasks that a working agent solves in under a minute. Action 0 does nothing in both."""

from typing import Any

import gymnasium as gym
import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Transition = tuple[Array, float, bool, bool, dict[str, Any]]


class DelayedReward(gym.Env[Array, int]):
    """A cue names one of four actions. Taking it at once pays 1, `delay` steps later.

    The observation is the cue, the first action and the time, each one-hot.
    Random play scores 0.25 and the best play 1.
    """

    metadata = {"render_modes": ["rgb_array"], "render_fps": 4, "noop_action": 0}  # noqa: RUF012
    _ACTIONS = 4

    def __init__(self, delay: int = 5, render_mode: str | None = None) -> None:
        self.delay, self.render_mode = delay, render_mode
        self.action_space = gym.spaces.Discrete(self._ACTIONS)  # type: ignore[assignment]
        self.observation_space = gym.spaces.Box(0, 1, (2 * self._ACTIONS + delay + 2,), np.float32)
        self._cue = self._answer = self._time = 0

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Array, dict[str, Any]]:
        super().reset(seed=seed)
        self._cue, self._time = int(self.np_random.integers(self._ACTIONS)), 0
        return self._observe(), {}

    def step(self, action: int) -> Transition:
        if self._time == 0:
            self._answer = int(action)
        self._time += 1
        ended = self._time > self.delay
        return self._observe(), float(ended and self._answer == self._cue), ended, False, {}

    def _observe(self) -> Array:
        observation = np.zeros(2 * self._ACTIONS + self.delay + 2, np.float32)
        observation[[self._cue, 2 * self._ACTIONS + self._time]] = 1
        observation[self._ACTIONS + self._answer] = self._time > 0
        return observation

    def render(self) -> Any:
        return _enlarge(255 * self._observe()[None], 16)


class Catch(gym.Env[Array, int]):
    """A ball falls down a grid, seen as a 32 x 32 picture. Actions 1 and 2 move the paddle.

    Catching it pays 1 and missing it -1. Random play scores -0.75 and the best play 1.
    """

    metadata = {"render_modes": ["rgb_array"], "render_fps": 8, "noop_action": 0}  # noqa: RUF012
    _CELLS, _CELL_PIXELS = 8, 4

    def __init__(self, render_mode: str | None = None) -> None:
        self.render_mode = render_mode
        self.action_space = gym.spaces.Discrete(3)  # type: ignore[assignment]
        self._row = self._column = self._paddle = 0
        self.observation_space = gym.spaces.Box(0, 255, self._observe().shape, np.uint8)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Array, dict[str, Any]]:
        super().reset(seed=seed)
        self._row = 0
        self._column, self._paddle = self.np_random.integers(self._CELLS, size=2).tolist()
        return self._observe(), {}

    def step(self, action: int) -> Transition:
        self._paddle = min(max(self._paddle + (0, -1, 1)[action], 0), self._CELLS - 1)
        self._row += 1
        landed = self._row == self._CELLS - 1
        reward = (1.0 if self._column == self._paddle else -1.0) if landed else 0.0
        return self._observe(), reward, landed, False, {}

    def _observe(self) -> Array:
        grid = np.zeros((self._CELLS, self._CELLS))
        grid[-1, self._paddle] += 100
        grid[self._row, self._column] += 155
        return _enlarge(grid, self._CELL_PIXELS)

    def render(self) -> Any:
        return self._observe()


def _enlarge(grey: Array, factor: int) -> Array:
    """Grey cells `[rows, columns]` to an RGB picture."""
    return grey.astype(np.uint8).repeat(factor, 0).repeat(factor, 1)[..., None].repeat(3, 2)
