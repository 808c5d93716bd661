"""The progress bar of a training run."""

import sys

from tqdm.auto import tqdm

from cdwm.learning.collect import Episode
from cdwm.learning.loop import Callback, Loop
from cdwm.runs.callbacks.monitor import Monitor


class Progress(Callback):
    def __init__(self, name: str, loop: Loop, monitor: Monitor) -> None:
        self.monitor = monitor
        self.bar = tqdm(
            initial=loop.steps,
            total=loop.agent.config.steps,
            desc=name,
            unit="step",
            smoothing=0.02,  # learning comes in bursts; the time left should not jump with them
            mininterval=0.5 if sys.stderr.isatty() else 10,
        )

    def after_steps(self, loop: Loop, ended: list[Episode]) -> None:
        if ended:
            self.bar.set_postfix_str(f"recent score {self.monitor.recent_score:.4g}", refresh=False)
        self.bar.update(loop.steps - self.bar.n)
