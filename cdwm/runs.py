"""A run's folder: what is in it, how it is written, and how it is opened again."""

import csv
import hashlib
import json
import os
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import safetensors.torch
from safetensors import SafetensorError

from cdwm.agent import Agent
from cdwm.bonus import Bonus
from cdwm.config import Config
from cdwm.dynamics import Dynamics
from cdwm.errors import InputError
from cdwm.machine import find_device
from cdwm.model import Task

FORMAT_VERSION = 1
DESCRIPTION, WEIGHTS, RESULT = "run.json", "agent.safetensors", "result.json"
METRICS, EPISODES = "metrics.csv", "episodes.csv"


@dataclass(frozen=True)
class Run:
    """An agent, with where it came from."""

    agent: Agent
    env: str
    result: dict[str, Any] | None  # `result.json`; None until the run has finished
    path: Path | None  # None if the run was kept in memory

    @property
    def config(self) -> Config:
        return self.agent.config


class RunWriter:
    """Fills a new folder. Without a path it writes nothing."""

    def __init__(self, path: Path | None, description: dict[str, Any], agent: Agent) -> None:
        self.path = path
        if path is None:
            return
        description = {
            "format_version": FORMAT_VERSION,
            **description,
            "task": asdict(agent.task),
            "config": asdict(agent.config),
        }
        try:
            path.mkdir(parents=True, exist_ok=True)
            if any(path.iterdir()):
                raise FileExistsError
            with (path / DESCRIPTION).open("xb") as file:  # of two racing runs, one gets it
                file.write(_json(description))
        except FileExistsError:
            raise InputError(
                f"{path} is in use, and nothing in it was touched. Choose a new or empty folder."
            ) from None
        except OSError as error:
            raise InputError(f"Cannot write to {path}: {error.strerror}.") from error

    def append(self, table: str, row: dict[str, Any]) -> None:
        """Add a row to a CSV file; the first row gives the header."""
        if self.path is not None:
            with (self.path / table).open("a", newline="", encoding="utf-8") as file:
                writer = csv.writer(file, lineterminator="\n")
                if file.tell() == 0:
                    writer.writerow(row)
                writer.writerow(f"{v:.6g}" if isinstance(v, float) else v for v in row.values())

    def save_agent(self, agent: Agent) -> str:
        """Store the weights, and return the SHA-256 of their file."""
        tensors = {name: value.cpu().contiguous() for name, value in agent.state_dict().items()}
        data = safetensors.torch.save(tensors, {"format_version": str(FORMAT_VERSION)})
        self._replace(WEIGHTS, data)
        return hashlib.sha256(data).hexdigest()

    def save_result(self, result: dict[str, Any]) -> None:
        self._replace(RESULT, _json(result))

    def _replace(self, name: str, data: bytes) -> None:
        """Write a whole file or none of it, so that a crash leaves the previous one."""
        if self.path is not None:
            partial = self.path / f"{name}.partial"
            with partial.open("wb") as file:
                file.write(data)
                file.flush()
                os.fsync(file.fileno())
            partial.replace(self.path / name)


def load_run(
    path: str | Path,
    *,
    device: str = "cpu",
    dynamics: Dynamics | None = None,
    bonus: Bonus | None = None,
) -> Run:
    """Open a run's folder. If it was trained with your own `dynamics` or `bonus`, pass one."""
    path = Path(path).expanduser()
    if not (path / DESCRIPTION).is_file():
        raise InputError(f"{path} is not a run's folder: it has no {DESCRIPTION}.")
    description = _read_json(path / DESCRIPTION)
    if (found := description.get("format_version")) != FORMAT_VERSION:
        raise InputError(
            f"{path / DESCRIPTION} has format version {found}, and this cdwm reads version "
            f"{FORMAT_VERSION}. If a newer cdwm wrote it, upgrade."
        )
    try:
        shape = tuple(description["task"]["observation_shape"])
        task = Task(**description["task"] | {"observation_shape": shape})
        config, env = Config(**description["config"]), str(description["env"])
        agent = Agent(task, config, dynamics=dynamics, bonus=bonus)
    except (KeyError, TypeError, ValueError, RuntimeError) as error:
        raise InputError(f"{path / DESCRIPTION} does not describe a run: {error!r}.") from error

    if not (path / WEIGHTS).is_file():
        raise InputError(f"{path} has no {WEIGHTS}: the run has not saved its agent yet.")
    try:
        agent.load_state_dict(safetensors.torch.load((path / WEIGHTS).read_bytes()))
    except (SafetensorError, OSError) as error:
        raise InputError(f"{path / WEIGHTS} is damaged or unreadable: {error}.") from error
    except RuntimeError as error:
        raise InputError(
            f"{path / WEIGHTS} does not fit the agent that {DESCRIPTION} describes. If it was "
            "trained with your own dynamics or bonus, pass one of that kind to load_run."
        ) from error
    result = _read_json(path / RESULT) if (path / RESULT).exists() else None
    return Run(agent.to(find_device(device)), env, result, path)


def _json(content: dict[str, Any]) -> bytes:
    return (json.dumps(content, indent=2) + "\n").encode()


def _read_json(path: Path) -> dict[str, Any]:
    try:
        content = json.loads(path.read_bytes())  # from bytes, json detects the encoding
    except (ValueError, OSError, RecursionError) as error:
        raise InputError(f"{path} is damaged or unreadable: {error}.") from error
    if not isinstance(content, dict):
        raise InputError(f"{path} is damaged: it should hold one JSON object.")
    return content
