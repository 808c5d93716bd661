"""What each action would really have done. The agent never trains on any of this."""

from typing import Any, NamedTuple

import numpy as np

from cdwm.devices.arrays import Array
from cdwm.envs import Env
from cdwm.envs.inspection import copy_of, screen


class Branches(NamedTuple):
    """From one state: each action once, and then no-ops."""

    observations: Array  # [actions, horizon, ...]
    happened: Array  # [actions, horizon], false once the episode has ended, or a mask forbade it
    pictures: Array | None  # [actions, height, width, 3] after the first step, if asked for


class Brancher:
    """Plays copies of an environment. They share its random draws, and leave it untouched."""

    def __init__(self, spare: Env, actions: int, noop: int, horizon: int) -> None:
        self.actions, self.noop, self.horizon = actions, noop, horizon
        self._spare: Any = spare
        self._spare.reset(seed=0)

    def __call__(self, env: Env, draw: bool = False, mask: Array | None = None) -> Branches:
        space: Any = env.observation_space
        observations = np.zeros((self.actions, self.horizon, *space.shape), space.dtype)
        happened, pictures = np.zeros((self.actions, self.horizon), bool), []
        for action in range(self.actions):
            branch, allowed = copy_of(env, self._spare), mask
            for step, taken in enumerate([action] + [self.noop] * (self.horizon - 1)):
                if allowed is not None and not allowed[taken]:
                    break
                seen, _, terminated, truncated, info = branch.step(taken)
                allowed = info.get("action_mask")
                observations[action, step], happened[action, step] = seen, True
                if draw and step == 0:
                    pictures.append(screen(branch))
                if terminated or truncated:
                    break
        drawn = [picture for picture in pictures if picture is not None]
        is_whole = len(drawn) == self.actions and len({picture.shape for picture in drawn}) == 1
        return Branches(observations, happened, np.stack(drawn) if is_whole else None)
