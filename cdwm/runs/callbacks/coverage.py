"""How many different states a run has acted in (Figures 5 and 6). The agent never sees this.

The paper counts hashes of the model's own latents. Those also change when the encoder does, so
states are counted in the world itself too. A world that has an `agent_pos`, as MiniGrid does, also
gets a count of the steps taken in each place.
"""

import zlib
from collections import Counter
from statistics import fmean
from typing import Any

import numpy as np
import pandas as pd

from cdwm.agent import Agent
from cdwm.devices.arrays import Array
from cdwm.envs.inspection import world_state
from cdwm.learning.loop import Callback, Loop
from cdwm.runs.files.folder import COVERAGE, VISITS, Folder
from cdwm.runs.files.logs import log_text

_HASH_BITS = 32


class Coverage(Callback):
    def __init__(self, agent: Agent, folder: Folder) -> None:
        self.agent, self.folder = agent, folder
        self.planes = np.random.default_rng(0).normal(size=(agent.config.latent_size, _HASH_BITS))
        self.seen: dict[str, set[int]] = {"world_states": set(), "latent_states": set()}
        self.bonuses: list[float] = []  # of the actions taken since the last row
        self.visits: Counter[tuple[int, ...]] | None = Counter()  # by place; None if not counted

    def before_steps(self, loop: Loop, actions: list[int]) -> None:
        """Count the states in which `actions` are about to be taken."""
        collector = loop.collector
        state = self.agent.encode(collector.observations)
        if loop.prior is not None:
            self.bonuses += loop.prior.bonus_of(actions).tolist()
        else:
            self.bonuses += self.agent.bonus_of(state, state.new_tensor(actions).long()).tolist()
        self.seen["latent_states"].update(map(_hash, state.cpu().numpy() @ self.planes > 0))
        for env, observation in zip(collector.envs, collector.observations, strict=True):
            world: Any = env.unwrapped
            seen = world_state(env, observation, self.agent.task.frames)
            self.seen["world_states"].add(_hash(np.asarray(getattr(world, "true_state", seen))))
            if self.visits is not None and np.shape(getattr(world, "agent_pos", ())) == (2,):
                self.visits[tuple(map(int, world.agent_pos))] += 1
                self.visits.update(dict.fromkeys(_corners(world), 0))

        steps, every = collector.steps + len(actions), self.agent.config.coverage_every
        if steps // every > collector.steps // every:
            counts = {name: len(hashes) for name, hashes in self.seen.items()}
            self.folder.append(COVERAGE, {"step": steps, **counts, "bonus": fmean(self.bonuses)})
            self.bonuses = []
            if self.visits:
                places = sorted(self.visits.items())
                rows = ({"step": steps, "x": x, "y": y, "visits": n} for (x, y), n in places)
                self.folder.write(VISITS, log_text(pd.DataFrame(rows)).encode())

    def state_dict(self) -> dict[str, Any]:
        state = {name: sorted(seen) for name, seen in self.seen.items()}
        return state | {"bonuses": self.bonuses, "visits": self.visits}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.seen, self.bonuses = {name: set(state[name]) for name in self.seen}, state["bonuses"]
        self.visits = state["visits"]


def _corners(world: Any) -> list[tuple[int, int]]:
    """They are listed even if never visited, so that a map shows the whole world."""
    width, height = getattr(world, "width", None), getattr(world, "height", None)
    if not (isinstance(width, int) and isinstance(height, int)):
        return []
    return [(0, 0), (width - 1, height - 1)]


def _hash(array: Array) -> int:
    return zlib.crc32(array.tobytes())
