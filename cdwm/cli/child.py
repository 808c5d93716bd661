"""The process that does one run of a sweep. It saves and stops when its parent goes away."""

import json
import os
import signal
import sys
import threading
from pathlib import Path

from cdwm.cli.exits import exit_code
from cdwm.config import Config
from cdwm.devices.setup import keep_freed_memory
from cdwm.runs.files.folder import DESCRIPTION, Folder
from cdwm.runs.files.imports import note_own
from cdwm.runs.training import resume, train

_LOCK_SECONDS = 300  # a dead worker's run may still be saving


def _stop_with_the_parent() -> None:
    os.read(0, 1)  # returns when the parent closes the pipe, which even `kill -9` does
    signal.raise_signal(signal.SIGTERM)


def _do(order: str) -> None:
    job = json.loads(order)
    sys.path += [folder for folder in job.get("imports", ()) if folder not in sys.path]
    path, config = Path(job["path"]), Config.from_preset(**job["config"])
    note_own([job["env"], *config.own_parts.values()])  # a worker may be another machine's user
    if (path / DESCRIPTION).exists():
        with Folder(path).locked(wait=_LOCK_SECONDS):
            pass
        resume(path, steps=config.steps, eval_episodes=config.eval_episodes, device=config.device)
    else:
        train(job["env"], config, out=path, method=job["method"])


if __name__ == "__main__":
    threading.Thread(target=_stop_with_the_parent, daemon=True).start()
    keep_freed_memory()
    sys.exit(exit_code(lambda: _do(sys.argv[1])))
