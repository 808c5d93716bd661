"""Deciding how the agent reads an observation: as a stack of pictures, or as one vector.

The choice depends only on the declared space and the config, so every copy of an environment is
read alike. `probe` then checks it against real observations.
"""

from typing import Any

import gymnasium as gym
import numpy as np

from cdwm.config import Config
from cdwm.envs import grid, wrappers
from cdwm.envs.entries import NEWEST, Entry, entries
from cdwm.envs.interface import layers
from cdwm.envs.pictures import GIVE_RANGE, Pictures, planes_last
from cdwm.errors import InputError

_MIN_SIDE = 8
_CLEAR_SIDE = 24  # a smaller array is taken for a picture only if its type or channels say so
_MAX_PLANES = 16
_MAX_CODES, _MAX_ONE_HOT = 32, 8_192  # in one cell of a grid, and in all


def read_observations(env: gym.Env[Any, Any], config: Config) -> gym.Env[Any, Any]:
    env, stacked = _read_frames(env, config)
    frames = stacked or config.frame_stack
    if isinstance(env, wrappers.Resized):
        return wrappers.Stacked(env, frames or wrappers.PICTURE_FRAMES)
    return wrappers.Stacked(env, frames) if frames else env


def _read_frames(env: gym.Env[Any, Any], config: Config) -> tuple[gym.Env[Any, Any], int]:
    """One picture or vector at a time, and how many of them Gymnasium had stacked, if any."""
    found = _chosen(entries(env.observation_space), config)
    if grid.is_minigrid(env):
        env.metadata = grid.with_noop(env)
        if config.observations == "auto":
            if grid.is_plain(env) and not config.observation_keys:
                return grid.OneHotView(env), 0
            found = [grid.read_codes(env, entry) for entry in found]
        found = [entry for entry in found if type(entry.space).__name__ != "MissionSpace"]
    if config.has_range and (config.observations == "vector" or not any(map(_is_array, found))):
        raise InputError(
            "observation_low and observation_high are for a picture or a grid, and this "
            "observation is read as a vector. Leave them out."
        )
    if config.observations == "vector":
        return wrappers.Vectors(env, found), 0
    if config.observations != "auto" and not any(map(_is_array, found)):
        raise InputError(
            f"--observations {config.observations} needs a Box of two to four dimensions, "
            f"not {env.observation_space}."
        )
    found = [_with_range(entry, config) for entry in found]
    found = [_as_codes(entry) if _is_grid(entry, config) else entry for entry in found]
    newest = [_newest_frame(env, entry) for entry in found]
    pictures = [(entry, frames) for entry, frames in newest if _is_picture(entry, config)]
    if not pictures:
        return wrappers.Vectors(env, found), 0
    picture, frames = pictures[0]
    # MiniGrid's pictures are used without the heading, as its own ImgObsWrapper does.
    if len([e for e in found if not (grid.is_minigrid(env) and e.key == "direction")]) > 1:
        raise InputError(
            f"The observation has the entries {', '.join(entry.key for entry in found)}, and the "
            "agent reads either one picture or one vector. Choose entries, as in "
            f"--observation-keys {picture.key}, or flatten them all with "
            "--observations vector."
        )
    if not picture.space.is_bounded():
        raise picture.refusal(f"is to be a picture, but its space has no bounds. {GIVE_RANGE}")
    env = Pictures(env, picture, trusted=config.has_range)
    has_colours = planes_last(picture.space.low).shape[-1] == 3 and not _count_codes(picture.space)
    return wrappers.Resized(env, config.image_size, bool(config.greyscale and has_colours)), frames


def _chosen(found: list[Entry], config: Config) -> list[Entry]:
    """The entries that `observation_keys` names, or all."""
    keys = [key.strip() for key in config.observation_keys.split(",") if key.strip()]
    for key in keys:
        if not any(f"{entry.key}.".startswith(f"{key}.") for entry in found):
            known = ", ".join(entry.key for entry in found) or "none"
            raise InputError(f"The observation has no entry {key!r}. Its entries are: {known}.")
    return [e for e in found if not keys or any(f"{e.key}.".startswith(f"{k}.") for k in keys)]


def _is_array(entry: Entry) -> bool:
    return isinstance(entry.space, gym.spaces.Box) and 2 <= len(entry.space.shape) <= 4


def _with_range(entry: Entry, config: Config) -> Entry:
    """The user's range in place of the declared one."""
    if not (config.has_range and _is_array(entry)):
        return entry
    low, high = config.observation_low, config.observation_high
    return entry._replace(space=gym.spaces.Box(low, high, entry.space.shape, np.float64))


def _count_codes(space: Any) -> int:
    """How many values a cell can have, if they are few and whole. Otherwise 0."""
    count = float(space.high.max()) - float(space.low.min()) + 1
    return int(count) if space.dtype.kind != "f" and count <= _MAX_CODES else 0


def _is_grid(entry: Entry, config: Config) -> bool:
    if not _is_array(entry) or config.observations != "auto":
        return _is_array(entry) and config.observations == "grid"
    space, codes = entry.space, _count_codes(entry.space)
    *sides, planes = planes_last(space.low).shape
    is_flat = len(space.shape) <= 3 and planes <= 4 and min(sides) >= _MIN_SIDE
    # Planes of 0 and 1 are one-hot already.
    return is_flat and codes > 2 and codes * space.low.size <= _MAX_ONE_HOT


def _as_codes(entry: Entry) -> Entry:
    low, high = (x.astype(np.float64) for x in (entry.space.low, entry.space.high))
    if not (high - low < 255).all():
        raise entry.refusal(
            "has too wide a range for a grid. Give its codes' range as --observation-low and "
            "--observation-high."
        )
    counts = (high - low + 1).astype(int)
    return entry._replace(space=gym.spaces.MultiDiscrete(counts, start=low.astype(int)))


def _newest_frame(env: gym.Env[Any, Any], entry: Entry) -> tuple[Entry, int]:
    """If Gymnasium stacked this entry, its last frame and their number; otherwise it and 0.

    Replay keeps each frame once, so the agent does its own stacking.
    """
    stacks = [x.stack_size for x in layers(env) if type(x) is gym.wrappers.FrameStackObservation]
    if not (_is_array(entry) and entry.space.shape[0] in stacks):
        return entry, 0
    space = entry.space
    frame = gym.spaces.Box(space.low[-1], space.high[-1], dtype=space.dtype)
    return Entry((*entry.path, NEWEST), frame), space.shape[0]


def _is_picture(entry: Entry, config: Config) -> bool:
    if config.observations == "picture" or config.has_range:
        return _is_array(entry)
    if not (has_a_pictures_shape(entry) and entry.space.is_bounded()):
        return False
    # A small board of booleans is one-hot already, and resizing would only blur it.
    return entry.space.dtype != bool or entry.space.low.size > _MAX_ONE_HOT


def has_a_pictures_shape(entry: Entry) -> bool:
    if not _is_array(entry):
        return False
    space = entry.space
    low, high = planes_last(space.low), planes_last(space.high)
    *sides, planes = low.shape
    if (low != low[0, 0]).any() or (high != high[0, 0]).any() or planes > _MAX_PLANES:
        return False  # in a table, each column has a range of its own
    is_typical = planes <= 4 and (len(space.shape) > 2 or space.dtype == np.uint8)
    return min(sides) >= (_MIN_SIDE if is_typical else _CLEAR_SIDE)
