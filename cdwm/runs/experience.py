"""A run's replay buffer as plain transitions, for a user's own analysis."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from cdwm.agent import Agent
from cdwm.devices.arrays import Array
from cdwm.errors import InputError
from cdwm.learning.replay import Replay

_BLOCK = 256


class Experience(NamedTuple):
    """One row for each stored step, environment by environment and in order of time."""

    state: Array  # [rows, ...]
    action: Array
    next_state: Array
    reward: Array  # on Atari, its sign; times any `reward_scale` that you gave
    terminal: Array
    noop: int | None  # the action that does nothing

    def columns(self) -> dict[str, Array]:
        """Flat columns `s0, ..., action, next_s0, ..., reward, terminal`."""
        if self.state.ndim != 2:
            raise InputError("Pictures cannot be columns. Use transitions(latent=True).")
        # `identify` takes action 0 for the no-op, unless one is named so.
        action = (
            np.where(self.action == self.noop, "noop", self.action.astype(str))
            if self.noop
            else self.action
        )
        before = {f"s{i}": column for i, column in enumerate(self.state.T)}
        after = {f"next_s{i}": column for i, column in enumerate(self.next_state.T)}
        return {
            **before,
            "action": action,
            **after,
            "reward": self.reward,
            "terminal": self.terminal,
        }

    def to_frame(self) -> pd.DataFrame:
        """Those columns as a pandas data frame. Saved as CSV, `cdwm identify` reads it."""
        return pd.DataFrame(self.columns())


def read_experience(agent: Agent, stored: dict[str, Any], latent: bool) -> Experience:
    replay = Replay(agent.task, agent.config.replay_capacity, agent.config.num_envs)
    replay.load_state_dict(stored)
    env, time = replay.stored_steps()

    def states(time: Array) -> Array:
        blocks = (slice(start, start + _BLOCK) for start in range(0, len(env), _BLOCK))
        seen: Any = (
            replay.observations(env[rows, None], time[rows, None])[:, 0] for rows in blocks
        )
        return np.concatenate([agent.encode(x).cpu().numpy() if latent else x for x in seen])

    slots = env, time % replay.length
    return Experience(
        states(time),
        replay.action[slots],
        states(time + 1),
        replay.reward[slots] / replay.scale,
        replay.terminal[slots],
        agent.task.noop,
    )
