"""Saving a run in its folder as it trains or is stopped, and restoring it from there."""

import contextlib
import signal
import threading
import time
from collections.abc import Iterator
from typing import Any

import torch

from cdwm.errors import Diverged, InputError, is_environments, is_out_of_memory
from cdwm.learning.loop import Loop
from cdwm.runs.files import checkpoint
from cdwm.runs.files.checkpoint import pack_weights
from cdwm.runs.files.checksums import write_weights
from cdwm.runs.files.description import Description, read_result
from cdwm.runs.files.folder import CHECKPOINT, DESCRIPTION, RESULT, WEIGHTS, Folder, snapshot_name
from cdwm.runs.loading import read_checkpoint, wrong_agent_error


class Saver:
    """Checkpoints a loop, together with the callbacks that have a state. Their names are keys."""

    def __init__(self, loop: Loop, folder: Folder, callbacks: dict[str, Any]) -> None:
        self.loop, self.folder, self.callbacks = loop, folder, callbacks
        self._saved, self.saved_steps = time.monotonic(), 0
        self._run: dict[str, Any] = {}  # `run.json`, by which a checkpoint says whose it is

    def restore(self, description: Description) -> None:
        """Load the checkpoint if there is one. Only once that has worked is the folder changed."""
        if (path := self.folder.path) is None:
            return
        self._run = description.as_json()
        if (path / CHECKPOINT).exists():
            state = read_checkpoint(path, description)
            self.folder.landmarks = state["landmarks"]
            try:
                self.loop.load_state_dict(state["loop"])
                for name, callback in self.callbacks.items():
                    callback.load_state_dict(state["loop"][name])
            except (RuntimeError, KeyError, ValueError, IndexError) as error:
                if (
                    is_out_of_memory(error)
                    or is_environments(error)
                    or isinstance(error, InputError)
                ):
                    raise
                raise wrong_agent_error(path / CHECKPOINT) from error
        elif (path / WEIGHTS).exists() and (path / WEIGHTS).read_bytes() != self._weights():
            raise InputError(
                f"{path} has trained weights but no {CHECKPOINT}, so it cannot be continued. "
                f"Restore that file. Or, to train again from step 0, move {WEIGHTS} away."
            )
        if (steps := self.loop.steps) > description.config.steps:
            raise InputError(
                f"{path} has taken {steps} steps already. Give the new total, not how many to add."
            )
        envs = description.config.num_envs
        tables = self.folder.tables_until(steps, end_of_round=-(-steps // envs) * envs)
        if (earlier := read_result(path)) is not None:
            (path / RESULT).replace(path / f"result-{earlier['steps']}.json")
        self.folder.write_json(DESCRIPTION, self._run)
        for name, text in tables.items():
            self.folder.write(name, text.encode())
        if self.loop.finished:  # nothing more will be saved, and the result must be of this file
            write_weights(self.folder, WEIGHTS, self._weights())

    def _weights(self) -> bytes:
        return pack_weights(self.loop.agent)

    def save_what_is_due(self, steps_before: int, stopping: bool) -> None:
        """Call after each advance of the loop. Writes a snapshot, a checkpoint, both or neither."""
        config, steps = self.loop.agent.config, self.loop.steps
        if (every := config.snapshot_every) and steps // every > steps_before // every:
            write_weights(self.folder, snapshot_name(steps // every * every), self._weights())
        due = time.monotonic() - self._saved >= config.checkpoint_seconds
        if due or stopping or self.loop.finished:
            self.save()

    def save(self) -> None:
        agent, folder = self.loop.agent, self.folder
        if not all(x.isfinite().all() for x in agent.state_dict().values() if torch.is_tensor(x)):
            raise Diverged
        if folder.path is not None:
            write_weights(folder, WEIGHTS, self._weights())  # never older than the checkpoint
            others = {name: callback.state_dict() for name, callback in self.callbacks.items()}
            state = {"loop": self.loop.state_dict() | others, "run": self._run}
            folder.write(CHECKPOINT, checkpoint.pack(state | {"landmarks": folder.landmarks}))
        self._saved, self.saved_steps = time.monotonic(), self.loop.steps


@contextlib.contextmanager
def deferred_signals() -> Iterator[list[int]]:
    """Note Ctrl-C and SIGTERM, so that the loop can save first. A second Ctrl-C does not wait."""
    received: list[int] = []

    def note(number: int, _frame: Any) -> None:
        if number == signal.SIGINT and number in received:
            raise KeyboardInterrupt
        received.append(number)

    is_main = threading.current_thread() is threading.main_thread()  # only it may set handlers
    numbers = (signal.SIGINT, signal.SIGTERM) if is_main else ()
    before = {number: signal.signal(number, note) for number in numbers}
    try:
        yield received
    finally:
        for number, handler in before.items():
            signal.signal(number, signal.SIG_DFL if handler is None else handler)
