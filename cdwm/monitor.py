"""What a person sees of a run: the progress bar, the metrics files and the warnings."""

import math
import sys
import time
import warnings
from collections import deque
from statistics import fmean

from torch import Tensor
from tqdm.auto import tqdm

from cdwm.agent import Agent
from cdwm.collect import Episode
from cdwm.diagnostics import has_collapsed, leading_signs
from cdwm.reanalyse import Pool
from cdwm.runs import EPISODES, METRICS, RunWriter

_RECENT_EPISODES = 10


class Monitor:
    def __init__(self, name: str, agent: Agent, writer: RunWriter, progress: bool) -> None:
        self.agent, self.writer = agent, writer
        self.bar = tqdm(
            total=agent.config.steps,
            desc=name,
            unit="step",
            disable=not progress,
            smoothing=0.02,  # learning comes in bursts; the time left should not jump with them
            mininterval=0.5 if sys.stderr.isatty() else 10,
        )
        self._recent: deque[float] = deque(maxlen=_RECENT_EPISODES)
        self._losses: dict[str, Tensor] = {}
        self._summed_updates = 0
        self._started = time.perf_counter(), time.process_time()
        self._warned: set[str] = set()

    def seconds(self) -> dict[str, float]:
        return {
            "wall_seconds": round(time.perf_counter() - self._started[0], 1),
            "cpu_seconds": round(time.process_time() - self._started[1], 1),
        }

    def played(self, steps: int, episodes: list[Episode]) -> None:
        for episode in episodes:
            self._recent.append(episode.score)
            self.writer.append(EPISODES, episode._asdict())
            self.bar.set_postfix_str(f"recent score {fmean(self._recent):.4g}", refresh=False)
        self.bar.update(steps - self.bar.n)

    def updated(self, losses: dict[str, Tensor]) -> None:
        self._losses = {name: self._losses.get(name, 0) + loss for name, loss in losses.items()}
        self._summed_updates += 1

    @property
    def has_news(self) -> bool:
        return self._summed_updates > 0

    def log(self, steps: int, updates: int, pool: Pool) -> None:
        """Write a row of metrics, with each loss averaged since the last row."""
        losses = {
            f"{name}_loss": float(total) / self._summed_updates
            for name, total in self._losses.items()
        }
        self._losses, self._summed_updates = {}, 0
        if not all(map(math.isfinite, losses.values())):
            raise FloatingPointError(
                f"The loss is no longer finite at step {steps}. Check that the environment's "
                "observations and rewards are finite, or lower learning_rate."
            )
        signs = leading_signs(self.agent, pool)
        score = fmean(self._recent) if self._recent else math.nan
        row = {"step": steps, "updates": updates, **self.seconds(), "recent_score": score}
        self.writer.append(METRICS, row | losses | signs)

        if has_collapsed(pool, signs["latent_rank"]):
            self._warn_once(
                "The latent has collapsed",
                f"at step {steps} its effective rank is {signs['latent_rank']:.1f}, far below the "
                "observations'. Try latent_loss relative and a larger spread_weight.",
            )
        config = self.agent.config
        if config.value_bins > 1 and pool.value.abs().max() > config.value_limit:
            self._warn_once(
                "Values are being clipped",
                f"some exceed value_limit ({config.value_limit:g}). Raise it, or scale the rewards.",
            )

    def _warn_once(self, finding: str, details: str) -> None:
        if finding not in self._warned:
            self._warned.add(finding)
            warnings.warn(f"{finding}: {details}", RuntimeWarning, stacklevel=2)
