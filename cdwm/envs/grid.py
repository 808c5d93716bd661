"""MiniGrid: its symbolic view as a vector, its reward, and which of its actions does nothing."""

from typing import Any

import gymnasium as gym
import numpy as np

from cdwm.devices.arrays import Array
from cdwm.envs.entries import Entry, entries
from cdwm.envs.interface import layers

_DONE = 6
_KINDS = 11, 6, 3  # of object, colour and door state


def is_minigrid(env: gym.Env[Any, Any]) -> bool:
    return any(cls.__name__ == "MiniGridEnv" for cls in type(env.unwrapped).__mro__)


def moves_directly(env: gym.Env[Any, Any]) -> bool:
    """Whether four moves have replaced the first three actions, as in `MoveActionWrapper`."""
    return _is_wrapped_in(env, "MoveAction")


def noop(env: gym.Env[Any, Any], done: int = _DONE) -> int | None:
    """`done` does nothing, except where it ends the episode or is not offered."""
    ends_episode = type(env.unwrapped).__name__ in ("GoToDoorEnv", "GoToObjectEnv")
    return done if env.action_space.contains(done) and not ends_episode else None


def with_noop(env: gym.Env[Any, Any]) -> dict[str, Any]:
    """`env`'s metadata, naming the no-op if it does not already."""
    return {"noop_action": noop(env, _DONE + moves_directly(env))} | env.metadata


def is_plain(env: gym.Env[Any, Any]) -> bool:
    """Whether no wrapper has changed what kind of observation MiniGrid gives."""
    found = {entry.key: entry for entry in entries(env.observation_space)}
    return (
        found.keys() == {"image", "direction", "mission"}
        and type(found["mission"].space).__name__ == "MissionSpace"
        and _holds_codes(env, found["image"])
        and not _is_wrapped_in(env, "FullyObs")
    )


def read_codes(env: gym.Env[Any, Any], entry: Entry) -> Entry:
    """MiniGrid declares its cells' codes as if they were colours. This declares what they are."""
    if _holds_codes(env, entry):
        # In the full view, the agent's own cell has one of four headings as its state.
        counts = np.broadcast_to((*_KINDS[:2], 4), entry.space.shape)
        return entry._replace(space=gym.spaces.MultiDiscrete(counts))
    if _is_wrapped_in(env, "SymbolicObs") and len(entry.space.shape or ()) >= 3:  # x, y and object
        world: Any = env.unwrapped
        counts = np.broadcast_to((world.width, world.height, _KINDS[0] + 1), entry.space.shape)
        starts = np.broadcast_to((0, 0, -1), entry.space.shape)
        return entry._replace(space=gym.spaces.MultiDiscrete(counts, start=starts))
    return entry


def _holds_codes(env: gym.Env[Any, Any], entry: Entry) -> bool:
    space, world = entry.space, layers(env)[-1]
    view = env.get_wrapper_attr("agent_view_size")
    return (
        isinstance(space, gym.spaces.Box)
        and np.issubdtype(space.low.dtype, np.integer)
        and space.shape[-3:] in ((view, view, 3), (world.width, world.height, 3))
        and not _is_wrapped_in(env, "RGBImg", "SymbolicObs")
    )


def _is_wrapped_in(env: gym.Env[Any, Any], *prefixes: str) -> bool:
    return any(type(layer).__name__.startswith(prefixes) for layer in layers(env))


class UntimedSuccess(gym.Wrapper[Any, Any, Any, Any]):
    """The learner sees a success as 1. The score is still the environment's own.

    MiniGrid pays less the later it is, by a clock that the agent cannot see. That clock confounds
    values: states that quick episodes pass through look better than the goal itself.
    """

    def step(self, action: Any) -> tuple[Any, Any, bool, bool, dict[str, Any]]:
        observation, reward, terminated, truncated, info = self.env.step(action)
        world: Any = self.unwrapped
        timed = 1 - 0.9 * (world.step_count / world.max_steps)
        if terminated and reward == timed:  # a reward of the user's own stays as it is
            info = {"learning_reward": 1.0} | info
        return observation, reward, terminated, truncated, info


class OneHotView(gym.ObservationWrapper[Array, Any, Any]):
    """The agent's own view and heading, one-hot. The mission's text is dropped."""

    def __init__(self, env: gym.Env[Any, Any]) -> None:
        super().__init__(env)
        view: Any = env.observation_space
        height, width, _ = view["image"].shape
        self._offsets = np.arange(height * width)[:, None] * sum(_KINDS) + np.cumsum(
            (0, *_KINDS[:2])
        )
        self._features = height * width * sum(_KINDS) + 4
        self.observation_space = gym.spaces.Box(0, 1, (self._features,), np.float32)
        self.metadata = with_noop(env)

    def observation(self, observation: Any) -> Array:
        vector = np.zeros(self._features, np.float32)
        vector[self._offsets + observation["image"].reshape(-1, 3)] = 1
        vector[observation["direction"] - 4] = 1
        return vector
