"""A run's record of itself: `episodes.csv`, `metrics.csv`, and the time and memory it took."""

import math
import time
from collections import deque
from statistics import fmean
from typing import Any

from torch import Tensor

from cdwm.errors import Diverged, InputError
from cdwm.learning.collect import Episode
from cdwm.learning.loop import Callback, Loop
from cdwm.learning.losses import lambdas
from cdwm.runs.callbacks.health import Health
from cdwm.runs.diagnostics import Signs, leading_signs
from cdwm.runs.files.folder import EPISODES, METRICS, Folder
from cdwm.runs.machine import peak_rss_mb

_RECENT_EPISODES = 10


class Monitor(Callback):
    def __init__(self, folder: Folder) -> None:
        self.folder, self._health = folder, Health()
        self._recent: deque[float] = deque(maxlen=_RECENT_EPISODES)
        self._losses: dict[str, Tensor] = {}  # summed since the last row of metrics
        self.extra: dict[str, float] = {}  # from a user's callbacks, for the next row
        self._logged_steps = self._logged_updates = 0
        self._started = time.perf_counter(), time.process_time()
        self._earlier_costs = {"wall_seconds": 0.0, "cpu_seconds": 0.0, "peak_rss_mb": 0.0}

    @property
    def recent_score(self) -> float:
        """The mean of the last ten training episodes; NaN before the first has ended."""
        return fmean(self._recent) if self._recent else math.nan

    def costs(self) -> dict[str, float]:
        """The run's time and peak memory, including those from before it was resumed."""
        wall, cpu, peak = self._earlier_costs.values()
        return {
            "wall_seconds": round(wall + time.perf_counter() - self._started[0], 1),
            "cpu_seconds": round(cpu + time.process_time() - self._started[1], 1),
            "peak_rss_mb": round(max(peak, peak_rss_mb())),
        }

    def after_update(self, losses: dict[str, Tensor]) -> None:
        self._losses = {name: self._losses.get(name, 0) + loss for name, loss in losses.items()}

    def after_steps(self, loop: Loop, ended: list[Episode]) -> None:
        for episode in ended:
            self._recent.append(episode.score)
            self.folder.append(EPISODES, episode._asdict())
        if self.is_due(loop):
            self.log(loop)

    def is_due(self, loop: Loop) -> bool:
        every = loop.agent.config.log_every
        return loop.finished or loop.steps // every > self._logged_steps // every

    def log(self, loop: Loop) -> None:
        """Write a row of metrics, with each loss averaged since the last row."""
        count = loop.updates - self._logged_updates
        if not all(total.isfinite() for total in self._losses.values()):
            raise Diverged
        losses = {
            f"{name}_loss": float(self._losses.get(name, math.nan)) / (count or math.nan)
            for name in (*lambdas(loop.agent.config, loop.agent.task.has_images), *self._losses)
        }
        self._losses = {name: 0 * total for name, total in self._losses.items()}
        self._logged_steps, self._logged_updates = loop.steps, loop.updates
        signs = Signs() if loop.pool is None else leading_signs(loop.agent, loop.pool)
        row = {"step": loop.steps, "updates": loop.updates, **self.costs()}
        row |= {"recent_score": self.recent_score, **losses, **signs._asdict()}
        row["reward_scale"] = loop.reward_scale
        if taken := row.keys() & self.extra.keys():
            raise InputError(f"metrics.csv has a column {min(taken)!r} already. Use another name.")
        extra = {name: x.item() if isinstance(x, Tensor) else x for name, x in self.extra.items()}
        self.folder.append(METRICS, row | {name: float(x) for name, x in extra.items()})
        self.extra.clear()
        self._health.check(loop, signs)

    def state_dict(self) -> dict[str, Any]:
        return {
            "recent": list(self._recent),
            "losses": self._losses,
            "logged": [self._logged_steps, self._logged_updates],
            "costs": self.costs(),
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._recent.extend(state["recent"])
        self._losses, self._earlier_costs = state["losses"], state["costs"]
        self._logged_steps, self._logged_updates = state["logged"]
