"""What each action would really have done. The agent never trains on any of this."""

import copy
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from cdwm.arrays import Array
from cdwm.envs import Env, atari, grid
from cdwm.errors import InputError


class Branches(NamedTuple):
    """From one state: each action once, and then no-ops."""

    observations: Array  # [actions, horizon, ...]
    happened: Array  # [actions, horizon], false once the episode has ended
    pictures: Array | None  # [actions, height, width, 3] after the first step, if asked for


class Brancher:
    """Plays copies of an environment. They share its random draws, and leave it untouched."""

    def __init__(self, make: Callable[[], Env], actions: int, noop: int, horizon: int) -> None:
        self.actions, self.noop, self.horizon = actions, noop, horizon
        self._spare: Any = make()  # emulators cannot be deep-copied, so one is reloaded instead
        self._spare.reset(seed=0)

    def _copy(self, env: Any) -> Env:
        if isinstance(game := env.unwrapped, atari.Atari):
            self._spare.unwrapped.take_state(game)
            self._spare.recent = env.recent
            return self._spare
        try:
            return copy.deepcopy(env)
        except (TypeError, copy.Error) as error:
            raise InputError(f"An audit must copy the environment, and cannot: {error}.") from error

    def __call__(self, env: Env, draw: bool = False) -> Branches:
        space: Any = env.observation_space
        observations = np.zeros((self.actions, self.horizon, *space.shape), space.dtype)
        happened, pictures = np.zeros((self.actions, self.horizon), bool), []
        for action in range(self.actions):
            branch = self._copy(env)
            for step in range(self.horizon):
                seen, _, terminated, truncated, _ = branch.step(self.noop if step else action)
                observations[action, step], happened[action, step] = seen, True
                if draw and step == 0:
                    pictures.append(np.asarray(branch.render(), np.uint8))
                if terminated or truncated:
                    break
        return Branches(observations, happened, np.stack(pictures) if draw else None)


def action_names(env: Env, actions: int) -> list[str]:
    world: Any = env.unwrapped
    if isinstance(world, atari.Atari):
        return [action.name.lower() for action in world.ale.getMinimalActionSet()]
    if grid.is_minigrid(env):
        return [action.name for action in world.actions][:actions]
    return [str(action) for action in range(actions)]
