"""One run of a sweep."""

import re
from dataclasses import dataclass
from pathlib import Path

import torch

from cdwm.config import Config
from cdwm.errors import InputError
from cdwm.runs import memory
from cdwm.runs.files.description import Description, is_complete, read_result
from cdwm.runs.files.folder import DESCRIPTION
from cdwm.task import Task

# These leave the agent as it is, but a run that has begun cannot make up for them.
_RECORDING = {"precision", "snapshot_every", "coverage_every", "eval_every"}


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
        usual = Config.from_preset(self.config.preset)
        asked = {name for name, x in vars(self.config).items() if x != getattr(usual, name)}
        # A run goes on with the defaults of its day, unless another value is asked for.
        kept = {name: getattr(found.config, name) for name in set(found.inherited) - asked}
        config = self.config.replace(**kept)
        changes = set(found.config.changes_from(config))
        changes |= {x for x in asked & _RECORDING if vars(found.config)[x] != vars(self.config)[x]}
        if other := {name: getattr(found.config, name) for name in sorted(changes)}:
            raise InputError(f"{self.path} holds a run with other settings: {other}.")
        return "finished" if is_complete(read_result(self.path), config) else "unfinished"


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
