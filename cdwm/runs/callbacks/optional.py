"""Watching a run from outside: a user's functions, evaluations on the way, and TensorBoard."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from cdwm.agent import Agent
from cdwm.devices.setup import seeded
from cdwm.envs import EnvSource
from cdwm.errors import InputError
from cdwm.learning.collect import Episode
from cdwm.learning.loop import Callback, Loop
from cdwm.runs.callbacks.monitor import Monitor
from cdwm.runs.evaluation import evaluate
from cdwm.runs.files.folder import EVALUATIONS, Folder


@dataclass
class Status:
    """What a function in `train(callbacks=...)` is given, after each round of steps."""

    agent: Agent
    step: int  # agent steps so far
    episodes: list[Episode]  # those that have just ended, each with a `score` and a `length`
    logging: bool  # whether a row of `metrics.csv` is about to be written
    metrics: dict[str, float]  # what you put here becomes a column of that file's next row
    stop: bool = False  # set it to end the training here; the run is then saved and evaluated


class UserFunctions(Callback):
    def __init__(self, functions: Sequence[Callable[[Status], Any]], monitor: Monitor) -> None:
        self.functions, self.monitor = functions, monitor

    def after_steps(self, loop: Loop, ended: list[Episode]) -> None:
        agent, monitor = loop.agent, self.monitor
        status = Status(agent, loop.steps, ended, monitor.is_due(loop), monitor.extra)
        with seeded(agent.device, loop.steps % 2**32):  # their random draws stay out of the run's
            for function in self.functions:
                function(status)
        monitor.extra, loop.stopped = dict(status.metrics), status.stop


class Evaluations(Callback):
    """Scores the agent every `eval_every` steps, in environments and with seeds of its own."""

    def __init__(self, env: EnvSource, folder: Folder, steps: int) -> None:
        self.env, self.folder, self.steps = env, folder, steps

    def after_steps(self, loop: Loop, ended: list[Episode]) -> None:
        config, before, self.steps = loop.agent.config, self.steps, loop.steps
        if loop.steps // config.eval_every > before // config.eval_every:
            with seeded(loop.agent.device, config.seed):
                score = evaluate(loop.agent, self.env).mean_score
            self.folder.append(EVALUATIONS, {"step": loop.steps, "score": score})


def tensorboard_writer() -> Any:
    try:
        from torch.utils.tensorboard import SummaryWriter
    except ImportError as error:
        raise InputError("This needs TensorBoard. Install cdwm's extra `tensorboard`.") from error
    return SummaryWriter


def mirror_in_tensorboard(folder: Folder, path: Path, steps: int) -> Any:
    """Send every row of the run's tables to TensorBoard too. Returns the writer, to be closed."""
    writer = tensorboard_writer()(path / "tensorboard", purge_step=steps + 1)

    def send(table: str, row: dict[str, Any]) -> None:
        for name, value in row.items():
            if name != "step" and value == value:  # NaN marks a loss that is not in use
                writer.add_scalar(f"{Path(table).stem}/{name}", value, row["step"])

    folder.on_row = send
    return writer
