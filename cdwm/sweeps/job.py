"""One run of a sweep."""

import json
import re
from dataclasses import dataclass
from pathlib import Path

import torch

from cdwm.config import VERSION_0_1, Config
from cdwm.errors import InputError
from cdwm.runs import memory
from cdwm.runs.description import Description, read_result
from cdwm.runs.folder import DESCRIPTION
from cdwm.task import Task


def folder_name(name: str) -> str:
    """`name` with only what every file system allows."""
    return re.sub(r"[^\w.=+-]+", "-", name).strip(".-")[:120] or "unnamed"


@dataclass(frozen=True)
class Job:
    method: str
    env: str
    task: Task
    config: Config
    path: Path

    def status(self) -> str:
        """`new`, `unfinished` or `finished`. A folder with some other run in it is an error."""
        if not (self.path / DESCRIPTION).exists():
            return "new"
        found = Description.read(self.path)
        if (found.env, found.config.seed) != (self.env, self.config.seed):
            raise InputError(f"{self.path} holds a run of {found.env}, seed {found.config.seed}.")
        # An older run goes on with the defaults of its day, unless another value is asked for.
        stored = json.loads((self.path / DESCRIPTION).read_bytes())["config"]
        if not stored.keys() >= VERSION_0_1.keys():
            stored = {name: x for name, x in stored.items() if (name, x) not in VERSION_0_1.items()}
        asked = self.config.changes_from(Config.from_preset(self.config.preset))
        changes = found.config.changes_from(self.config)
        if other := {name: x for name, x in changes.items() if name in stored or name in asked}:
            raise InputError(f"{self.path} holds a run with other settings: {other}.")
        result = read_result(self.path)
        return "finished" if result and result["steps"] == self.config.steps else "unfinished"


def check_memory(jobs: list[Job]) -> None:
    """Refuse a sweep if one of its runs would not fit this machine."""
    for job in {(job.method, job.task): job for job in jobs}.values():
        try:
            memory.check_fits(job.task, job.config, torch.device("cpu"))
        except InputError as error:
            raise InputError(f"{job.method} on {job.env}: {error}") from error


def peak_memory(jobs: list[Job], gpu: bool = False) -> float:
    """Bytes that the largest run needs. Seeds of one variant on one task all need the same."""
    configs = {(job.method, job.task): job.config for job in jobs}
    return max(memory.total(task, config, gpu) for (_, task), config in configs.items())
