"""What a person sees of a run: the progress bar, the metrics files and the warnings."""

import math
import sys
import time
import warnings
from collections import deque
from statistics import fmean
from typing import Any

from torch import Tensor
from tqdm.auto import tqdm

from cdwm.agent import Agent
from cdwm.collect import Episode
from cdwm.diagnostics import Signs, has_collapsed, leading_signs
from cdwm.errors import Diverged
from cdwm.folder import EPISODES, METRICS, Folder
from cdwm.learner import LOSSES
from cdwm.machine import peak_rss_mb
from cdwm.reanalyse import Pool

_RECENT_EPISODES = 10


class Monitor:
    def __init__(self, name: str, agent: Agent, folder: Folder) -> None:
        self.name, self.agent, self.folder = name, agent, folder
        self._bar = tqdm(disable=True)
        self._recent: deque[float] = deque(maxlen=_RECENT_EPISODES)
        self._losses: dict[str, Tensor] = {}  # summed since the last row of metrics
        self._logged_steps = self._logged_updates = 0
        self._started = time.perf_counter(), time.process_time()
        self._earlier_costs = {"wall_seconds": 0.0, "cpu_seconds": 0.0, "peak_rss_mb": 0.0}
        self._warned: set[str] = set()

    def progress_bar(self, steps: int, shown: bool) -> Any:
        self._bar = tqdm(
            initial=steps,
            total=self.agent.config.steps,
            desc=self.name,
            unit="step",
            disable=not shown,
            smoothing=0.02,  # learning comes in bursts; the time left should not jump with them
            mininterval=0.5 if sys.stderr.isatty() else 10,
        )
        return self._bar

    def costs(self) -> dict[str, float]:
        """Of the whole run, over all the processes whose work it kept."""
        wall, cpu, peak = self._earlier_costs.values()
        return {
            "wall_seconds": round(wall + time.perf_counter() - self._started[0], 1),
            "cpu_seconds": round(cpu + time.process_time() - self._started[1], 1),
            "peak_rss_mb": round(max(peak, peak_rss_mb())),
        }

    def updated(self, losses: dict[str, Tensor]) -> None:
        self._losses = {name: self._losses.get(name, 0) + loss for name, loss in losses.items()}

    def played(self, steps: int, episodes: list[Episode], updates: int, pool: Pool | None) -> None:
        for episode in episodes:
            self._recent.append(episode.score)
            self.folder.append(EPISODES, episode._asdict())
            self._bar.set_postfix_str(f"recent score {fmean(self._recent):.4g}", refresh=False)
        self._bar.update(steps - self._bar.n)
        config = self.agent.config
        due = steps // config.log_every > self._logged_steps // config.log_every
        if due or steps == config.steps:
            self.log(steps, updates, pool)

    def log(self, steps: int, updates: int, pool: Pool | None) -> None:
        """Write a row of metrics, with each loss averaged since the last row."""
        count = updates - self._logged_updates
        if not all(total.isfinite() for total in self._losses.values()):
            raise Diverged
        losses = {
            f"{name}_loss": float(self._losses.get(name, math.nan)) / (count or math.nan)
            for name in LOSSES
        }
        self._losses = {name: 0 * total for name, total in self._losses.items()}
        self._logged_steps, self._logged_updates = steps, updates
        signs = Signs() if pool is None else leading_signs(self.agent, pool)
        score = fmean(self._recent) if self._recent else math.nan
        row = {"step": steps, "updates": updates, **self.costs(), "recent_score": score}
        self.folder.append(METRICS, row | losses | signs._asdict())
        if pool is not None:
            self._check(steps, updates, pool, signs)

    def _check(self, steps: int, updates: int, pool: Pool, signs: Signs) -> None:
        config = self.agent.config
        # The first pool shows the untrained encoder, whose rank says nothing of learning.
        if updates > config.reanalyse_every and has_collapsed(pool, signs):
            self._warn_once(
                "The latent has collapsed",
                f"at step {steps} its effective rank is {signs.latent_rank:.1f} and its "
                f"variance {signs.latent_variance:.2g}. Try latent_loss relative and a larger "
                "spread_weight.",
            )
        if config.value_bins > 1 and pool.value.abs().max() > config.value_limit:
            self._warn_once(
                "Values are being clipped",
                f"some exceed value_limit ({config.value_limit:g}). Raise it, or scale rewards.",
            )

    def _warn_once(self, finding: str, details: str) -> None:
        if finding not in self._warned:
            self._warned.add(finding)
            warnings.warn(f"{finding}: {details}", RuntimeWarning, stacklevel=2)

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
