"""What shows when the same seed and actions are played twice."""

import contextlib
import copy
import random
from typing import Any

import numpy as np
import torch
from gymnasium.utils.env_checker import data_equivalence

from cdwm.devices.setup import seeded
from cdwm.envs import Env
from cdwm.envs.interface import Conforming, layers, running_statistics_error

_STEPS = 32
_GENERATORS = np.random.Generator, np.random.RandomState, random.Random, torch.Generator


def check_wrappers(own: Conforming) -> None:
    """Refuse a user's wrapper that does not repeat itself when all that it wraps does."""
    *wrappers, world = layers(own.env)
    if not wrappers or _repeats(own.env) or not _repeats(world):
        return
    wrapper = next(layer for layer in reversed(wrappers) if not _repeats(layer))
    # One that adds noise of its own remembers nothing of the play.
    if not any(isinstance(value, _GENERATORS) for value in vars(wrapper).values()):
        raise running_statistics_error(wrapper)


def _repeats(env: Env) -> bool:
    with contextlib.suppress(Exception):  # an inner layer may not work by itself
        return data_equivalence(_trace(Conforming(env)), _trace(Conforming(env)), exact=True)
    return True


def _trace(env: Env) -> list[Any]:
    with seeded(torch.device("cpu"), 0):
        env.action_space.seed(0)
        observation, info = env.reset(seed=0)
        trace = [copy.deepcopy(observation)]
        for _ in range(_STEPS):
            mask = info.get("action_mask")
            action = env.action_space.sample(None if mask is None else np.int8(mask))
            observation, reward, terminated, truncated, info = env.step(action)
            trace.append(copy.deepcopy((observation, float(reward))))
            if terminated or truncated:
                observation, info = env.reset()
    return trace
