"""How many different states a run has acted in (Figures 5 and 6). The agent never sees this.

The paper counts hashes of the model's own latents. Those also change when the encoder does, so
states are counted in the world itself too.
"""

import zlib
from statistics import fmean
from typing import Any

import cv2
import numpy as np
import torch

from cdwm.agent import Agent
from cdwm.arrays import Array
from cdwm.collect import Collector
from cdwm.envs import Env, atari, grid
from cdwm.folder import COVERAGE, Folder

_HASH_BITS = 32
_VENTURE_ROOM_X_Y = [90, 85, 26]  # addresses in its RAM, from AtariARI (Anand et al., 2019)


class Coverage:
    def __init__(self, agent: Agent, folder: Folder) -> None:
        self.agent, self.folder = agent, folder
        self.planes = np.random.default_rng(0).normal(size=(agent.config.latent_size, _HASH_BITS))
        self.seen: dict[str, set[int]] = {"world_states": set(), "latent_states": set()}
        self.bonuses: list[float] = []  # of the actions taken since the last row

    def visit(self, collector: Collector, actions: list[int]) -> None:
        """Count the states in which `actions` are about to be taken."""
        state = self.agent.encode(collector.observations)
        self.bonuses += self.agent.bonus_of(state, torch.tensor(actions).to(state.device)).tolist()
        self.seen["latent_states"].update(map(_hash, state.cpu().numpy() @ self.planes > 0))
        for env, observation in zip(collector.envs, collector.observations, strict=True):
            self.seen["world_states"].add(
                _hash(world_state(env, observation, self.agent.task.frames))
            )

        steps, every = collector.steps + len(actions), self.agent.config.coverage_every
        if steps // every > collector.steps // every:
            counts = {name: len(hashes) for name, hashes in self.seen.items()}
            self.folder.append(COVERAGE, {"step": steps, **counts, "bonus": fmean(self.bonuses)})
            self.bonuses = []

    def state_dict(self) -> dict[str, Any]:
        return {name: sorted(seen) for name, seen in self.seen.items()} | {"bonuses": self.bonuses}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.seen, self.bonuses = {name: set(state[name]) for name in self.seen}, state["bonuses"]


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


def _hash(array: Array) -> int:
    return zlib.crc32(array.tobytes())
