"""Worlds seen only as pixels, so that an agent must learn its encoder too."""

from typing import Any

import gymnasium as gym
import numpy as np

from toy_envs._drawing import Array, enlarge
from toy_envs.scm import SCM

_CELLS, _CELL_PIXELS = 8, 4
_MOVES = np.array([[0, 0], [-1, 0], [1, 0], [0, -1], [0, 1]])


class _TwoSprites(SCM):
    """The truth and `sample` are in cells of an 8 x 8 grid; the agent sees 32 x 32 pictures."""

    def __init__(self, *functions: Any, **options: Any) -> None:
        super().__init__(*functions, **options)
        side = _CELLS * _CELL_PIXELS
        self.observation_space = gym.spaces.Box(0, 255, (side, side, 1), np.uint8)

    def _places(self, cells: Array) -> Array:
        """The bright sprite's row and column, then the dim one's: `[rows, 4]`."""
        raise NotImplementedError

    def observe(self, state: Array) -> Array:
        """States to pictures `[rows, 32, 32, 1]`."""
        places, each = self._places(state.round().astype(int) % _CELLS), np.arange(len(state))
        pictures = np.zeros((len(state), _CELLS, _CELL_PIXELS, _CELLS, _CELL_PIXELS), np.uint8)
        pictures[each, places[:, 0], :, places[:, 1]] = 155
        pictures[each, places[:, 2], :, places[:, 3]] += 100
        return pictures.reshape(len(state), _CELLS * _CELL_PIXELS, -1, 1)

    def render(self) -> Any:
        return enlarge(self.observe(self._history[-1])[0, ..., 0], 4)


class Sprites(_TwoSprites):
    """A bright sprite that the agent moves, and a dim one that drifts right and wraps around.

    Actions 1 to 4 move up, down, left and right; each step that ends on the drifter pays 1.
    """

    def __init__(self, **options: Any) -> None:
        def drift(state: Array) -> Array:
            return ((state[:, 3:] + 1) % _CELLS - state[:, 3:]) * [0, 0, 0, 1]

        def effect(state: Array, action: Array) -> Array:
            moved = np.clip(state[:, :2] + _MOVES[action], 0, _CELLS - 1)
            return np.hstack([moved - state[:, :2], np.zeros_like(moved)])

        defaults: dict[str, Any] = dict(
            dimensions=4,
            num_actions=len(_MOVES),
            names=("agent_row", "agent_column", "drifter_row", "drifter_column"),
            noise=0.0,
            states=lambda rng, rows: rng.integers(_CELLS, size=(rows, 4)),
            reward=lambda state: (state[:, :2] == state[:, 2:]).all(-1),
            horizon=24,
        )
        super().__init__(drift, effect, **defaults | options)

    def _places(self, cells: Array) -> Array:
        return cells


class Catch(_TwoSprites):
    """A ball falls. Actions 1 and 2 move the paddle.

    Catching it pays 1 and missing it -1. Random play scores -0.75 and the best play 1.
    """

    def __init__(self, **options: Any) -> None:
        def effect(state: Array, action: Array) -> Array:
            moved = np.clip(state[:, 2] + np.array([0, -1, 1])[action], 0, _CELLS - 1)
            return (moved - state[:, 2])[:, None] * [0, 0, 1]

        def landed(state: Array) -> Array:
            return state[:, 0] >= _CELLS - 1

        defaults: dict[str, Any] = dict(
            dimensions=3,
            num_actions=3,
            names=("ball_row", "ball_column", "paddle"),
            noise=0.0,
            states=lambda rng, rows: rng.integers([_CELLS - 1, _CELLS, _CELLS], size=(rows, 3)),
            start=lambda rng, rows: rng.integers([1, _CELLS, _CELLS], size=(rows, 3)),
            reward=lambda state: landed(state) * np.where(state[:, 1] == state[:, 2], 1, -1),
            ends=landed,
            horizon=_CELLS,
        )
        super().__init__(lambda state: [1, 0, 0], effect, **defaults | options)

    def _places(self, cells: Array) -> Array:
        row, column, paddle = cells.T
        return np.stack([np.full_like(row, _CELLS - 1), paddle, row, column], -1)
