"""Wrappers that bring any environment to the two forms that the agent reads."""

from typing import Any

import cv2
import gymnasium as gym
import numpy as np

from cdwm.devices.arrays import Array
from cdwm.envs.entries import Entry
from cdwm.errors import InputError

MAX_FEATURES = 1_000_000
PICTURE_FRAMES = 4  # by default; a vector is not stacked


class Stacked(gym.Wrapper[Array, Any, Any, Any]):
    """The last few observations side by side on their last axis, the oldest first."""

    def __init__(self, env: gym.Env[Any, Any], frames: int) -> None:
        super().__init__(env)
        space: Any = env.observation_space
        low, high = np.tile(space.low, frames), np.tile(space.high, frames)
        self.frames, self.observation_space = frames, gym.spaces.Box(low, high, dtype=space.dtype)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Array, dict[str, Any]]:
        frame, info = self.env.reset(seed=seed, options=options)
        self.recent = [frame] * self.frames
        return np.concatenate(self.recent, axis=-1), info

    def step(self, action: Any) -> tuple[Array, Any, bool, bool, dict[str, Any]]:
        frame, reward, terminated, truncated, info = self.env.step(action)
        self.recent = [*self.recent[1:], frame]
        return np.concatenate(self.recent, axis=-1), reward, terminated, truncated, info


class Resized(gym.ObservationWrapper[Array, Any, Any]):
    """uint8 pictures `[height, width]` or `[height, width, planes]`, as `[size, size, planes]`."""

    def __init__(self, env: gym.Env[Any, Any], size: int, greyscale: bool) -> None:
        super().__init__(env)
        self.size, self.greyscale = size, greyscale
        space: Any = env.observation_space
        self.observation_space = gym.spaces.Box(0, 255, self.observation(space.low).shape, np.uint8)

    def observation(self, image: Array) -> Array:
        if self.greyscale:
            image = cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)
        if image.shape[2:] > (4,):  # more planes than OpenCV can resize at once
            return np.dstack([self._resize(plane) for plane in np.moveaxis(image, -1, 0)])
        return np.atleast_3d(self._resize(image))

    def _resize(self, image: Array) -> Array:
        return cv2.resize(image, (self.size, self.size), interpolation=cv2.INTER_AREA)


class Vectors(gym.ObservationWrapper[Array, Any, Any]):
    """These entries of the observation as one float32 vector, with discrete ones one-hot."""

    def __init__(self, env: gym.Env[Any, Any], entries: list[Entry]) -> None:
        super().__init__(env)
        self.entries = entries
        spaces = [entry.space for entry in entries]
        for space in spaces:
            if not _has_fixed_size(space):
                raise InputError(
                    f"The observation holds {space}; cdwm needs images or vectors. "
                    "Choose other entries with --observation-keys, or wrap the environment."
                )
        if not 0 < (features := sum(map(gym.spaces.flatdim, spaces))) <= MAX_FEATURES:
            raise InputError(
                f"The observation flattens to {features:,} numbers, and the agent reads from 1 "
                f"to {MAX_FEATURES:,}."
            )
        self.observation_space = gym.spaces.Box(-np.inf, np.inf, (features,), np.float32)

    def numbers(self, observation: Any) -> Array:
        return np.concatenate([e.features(observation) for e in self.entries], dtype=float)

    def observation(self, observation: Any) -> Array:
        return self.numbers(observation).astype(np.float32)


def _has_fixed_size(space: gym.Space[Any]) -> bool:
    try:
        return space.is_np_flattenable
    except NotImplementedError:  # a space of the user's own
        return False


class ActionsFromZero(gym.ActionWrapper[Any, int, int]):
    """Number the actions from 0, wherever the environment's own `Discrete` starts."""

    def __init__(self, env: gym.Env[Any, Any]) -> None:
        super().__init__(env)
        assert isinstance(env.action_space, gym.spaces.Discrete)
        self._start = int(env.action_space.start)
        self.action_space = gym.spaces.Discrete(int(env.action_space.n))  # type: ignore[assignment]

    def action(self, action: int) -> int:
        return int(action) + self._start
