"""Continuous and composite actions, as the one `Discrete` space that tree search needs."""

import itertools
from typing import Any

import gymnasium as gym
import numpy as np

from cdwm.errors import InputError
from cdwm.validation import check_between

_MOST_ACTIONS = 1_024


class DiscreteActions(gym.ActionWrapper[Any, int, Any]):
    """One action for each combination of an action space's parts, listed in `actions`.

    Each number of a bounded `Box` takes `bins` evenly spaced values, its bounds among them.
    """

    def __init__(self, env: gym.Env[Any, Any], bins: int = 3) -> None:
        super().__init__(env)
        check_between("bins", bins, 2, _MOST_ACTIONS)
        self.actions = _values(env.action_space, bins)
        self.action_space = gym.spaces.Discrete(len(self.actions))  # type: ignore[assignment]

    def action(self, action: int) -> Any:
        return self.actions[action]


def _values(space: Any, bins: int) -> list[Any]:
    match space:
        case gym.spaces.Discrete():
            return [value for (value,) in _combined([range(space.start, space.start + space.n)])]
        case gym.spaces.Tuple():
            return _combined([_values(part, bins) for part in space])
        case gym.spaces.Dict():
            rows = _combined([_values(part, bins) for part in space.values()])
            return [dict(zip(space, row, strict=True)) for row in rows]
        case gym.spaces.MultiDiscrete():
            axes: Any = map(range, space.start.flat, (space.start + space.nvec).flat)
        case gym.spaces.MultiBinary():
            axes = [(0, 1)] * np.zeros(space.shape).size
        case gym.spaces.Box() if space.is_bounded():
            levels = np.linspace(space.low.ravel(), space.high.ravel(), bins, dtype=space.dtype)
            axes = map(np.unique, levels.T)
        case _:
            raise InputError(f"Cannot list the actions of {space}. A Box needs finite bounds.")
    return [np.array(row, space.dtype).reshape(space.shape) for row in _combined(axes)]


def _combined(axes: Any) -> list[tuple[Any, ...]]:
    rows = list(itertools.islice(itertools.product(*axes), _MOST_ACTIONS + 1))
    if len(rows) > _MOST_ACTIONS:
        raise InputError(
            f"That makes over {_MOST_ACTIONS:,} actions. Give fewer bins, or choose a few actions "
            "with gymnasium.wrappers.TransformAction."
        )
    return rows
