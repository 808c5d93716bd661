"""Looking inside an environment, for audits and measurements. The agent uses none of this."""

import copy
from typing import Any

import cv2
import gymnasium as gym
import numpy as np

from cdwm.devices.arrays import Array
from cdwm.envs import Env, atari, grid
from cdwm.envs.pictures import planes_last
from cdwm.errors import InputError

_VENTURE_ROOM_X_Y = [90, 85, 26]  # addresses in its RAM, from AtariARI (Anand et al., 2019)


def copy_of(env: Any, spare: Any) -> Env:
    """A copy that goes on from `env`'s state. `spare` is another environment of the same kind."""
    if isinstance(game := env.unwrapped, atari.Atari):  # deepcopy would start a new game
        spare.unwrapped.take_state(game)
        spare.recent = env.recent
        return spare
    try:
        return copy.deepcopy(env)
    except (TypeError, copy.Error) as error:
        raise InputError(f"The environment cannot be copied: {error}.") from error


def steps_before_copying(env: Env) -> int:
    """How long to wait after a reset: the emulator can restore Qbert wrongly next to one."""
    return 8 if isinstance(env.unwrapped, atari.Atari) else 0


def world_state(env: Env, observation: Array, frames: int) -> Array:
    """What tells one state from another, with no model involved."""
    world: Any = env.unwrapped
    if isinstance(world, atari.Atari) and world.game == "Venture":
        return world.ale.getRAM()[_VENTURE_ROOM_X_Y]
    if grid.is_minigrid(env):
        return np.concatenate([world.agent_pos, [world.agent_dir], world.grid.encode().ravel()])
    frame = observation[..., -observation.shape[-1] // frames :]
    if isinstance(world, atari.Atari):  # Go-Explore's cells (Ecoffet et al., 2019)
        return cv2.resize(frame, (11, 8), interpolation=cv2.INTER_AREA) // 32
    return frame


def screen(env: Env) -> Array | None:
    """What `env` draws now, as uint8 `[height, width, 3]`. None if it draws no picture."""
    if env.render_mode not in ("rgb_array", "rgb_array_list"):
        return None
    try:
        drawn: Any = env.render()
    except (NotImplementedError, gym.error.DependencyNotInstalled):
        return None
    if env.render_mode == "rgb_array_list":
        drawn = drawn[-1] if drawn else None
    if (picture := np.asarray(drawn)).ndim not in (2, 3) or picture.dtype.kind not in "biuf":
        return None
    picture = np.nan_to_num(planes_last(picture))
    if picture.dtype.kind in "bf" and picture.max() <= 1.5:  # 0 to 1, or -1 to 1
        picture = 255 * ((picture + 1) / 2 if picture.min() < -0.5 else picture)
    picture = picture[..., [0, 1, 2] if picture.shape[-1] >= 3 else [0, 0, 0]]
    return np.ascontiguousarray(picture.clip(0, 255).round(), np.uint8)


def action_names(env: Env, actions: int) -> list[str]:
    world: Any = env.unwrapped
    if isinstance(world, atari.Atari):
        return [action.name.lower() for action in world.ale.getMinimalActionSet()]
    if grid.is_minigrid(env):
        names = [action.name for action in world.actions]
        names = ["right", "down", "left", "up", *names[3:]] if grid.moves_directly(env) else names
        if actions <= len(names):
            return names[:actions]
    return [str(action) for action in range(actions)]
