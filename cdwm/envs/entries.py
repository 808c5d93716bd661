"""The entries of an observation: the arrays and numbers inside its dictionaries and tuples."""

import math
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np

from cdwm.devices.arrays import Array
from cdwm.envs.interface import LARGEST
from cdwm.errors import InputError, blame_environment

NEWEST = -1  # in a path, the last frame of a stack


class Entry(NamedTuple):
    path: tuple[Any, ...]  # the keys that lead to it; empty if it is the whole observation
    space: Any

    @property
    def key(self) -> str:
        return ".".join(str(key) for key in self.path if key != NEWEST)

    @property
    def name(self) -> str:
        return f"the observation's {self.key!r}" if self.key else "the observation"

    def refusal(self, problem: str) -> Exception:
        return blame_environment(InputError(f"T{self.name[1:]} {problem}"))

    def pick(self, observation: Any) -> Any:
        try:
            for key in self.path:
                observation = observation[key]
        except (LookupError, TypeError):
            raise self.refusal("is in the observation_space, but was not given.") from None
        return observation

    def array(self, observation: Any) -> Array:
        """Its value, in its declared shape and with finite numbers."""
        value, shape = self.pick(observation), self.space.shape
        try:
            array = np.asarray(value)
        except (TypeError, ValueError, RuntimeError):
            array = np.asarray(None)
        if array.dtype.kind not in "biuf":
            raise self.refusal(f"should hold numbers, but is {value!r:.60}.")
        if array.size != math.prod(shape):
            raise self.refusal(f"has shape {array.shape}, but its space declares {shape}.")
        if array.dtype.kind == "f" and not float(np.abs(array).max(initial=0)) <= LARGEST:
            fault = FloatingPointError("The environment's observation is not finite.")
            raise blame_environment(fault)
        return array.astype(np.uint8) if array.dtype == bool else array

    def features(self, observation: Any) -> Array:
        """Its value as a flat array, with categories one-hot."""
        space = self.space
        if isinstance(space, gym.spaces.Box | gym.spaces.MultiBinary):
            return self.array(observation).ravel()  # the declared dtype might cut its values
        if not isinstance(space, gym.spaces.Discrete | gym.spaces.MultiDiscrete):
            if (value := self.pick(observation)) not in space:
                raise self.refusal(f"is {value!r:.60}, which is not in its space, {space}.")
            return np.asarray(gym.spaces.flatten(space, value))
        counts = np.ravel(space.n if isinstance(space, gym.spaces.Discrete) else space.nvec)
        values, first = self.array(observation).ravel(), np.ravel(space.start).astype(int)
        codes, counts = values - first, counts.astype(int)
        if (wrong := (codes < 0) | (codes >= counts) | (codes % 1 != 0)).any():
            at = wrong.argmax()
            raise self.refusal(
                f"holds {values[at]}, but its space has only the whole numbers from {first[at]} "
                f"to {first[at] + counts[at] - 1}. Correct the observation_space."
            )
        one_hot = np.zeros(counts.sum(), np.float32)
        one_hot[counts.cumsum() - counts + codes.astype(int)] = 1
        return one_hot


def entries(space: gym.Space[Any], path: tuple[Any, ...] = ()) -> list[Entry]:
    """In the order in which Gymnasium flattens them."""
    if not isinstance(space, gym.spaces.Dict | gym.spaces.Tuple):
        return [Entry(path, space)]
    inside = space.items() if isinstance(space, gym.spaces.Dict) else enumerate(space)
    return [entry for key, each in inside for entry in entries(each, (*path, key))]
