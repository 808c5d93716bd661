"""How much memory a run will need, worked out before any of it is taken."""

import contextlib
import math
from pathlib import Path

import psutil
import torch

from cdwm.config import Config
from cdwm.errors import InputError
from cdwm.model import Task, WorldModel

_LIBRARIES = 400e6  # bytes for Python, torch and numba themselves
_CONTAINER_LIMITS = "/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"


def available() -> int:
    """Bytes on this machine, or in its container."""
    limits = [psutil.virtual_memory().total]
    for path in _CONTAINER_LIMITS:
        with contextlib.suppress(OSError, ValueError):
            limits.append(int(Path(path).read_text()))
    return min(limits)


def needs(task: Task, config: Config) -> dict[str, float]:
    """Rough bytes, by the setting to lower."""
    try:
        with torch.device("meta"):
            weights = float(sum(p.numel() for p in WorldModel(task, config).parameters()))
    except (RuntimeError, TypeError):  # too large even to count
        weights = math.inf
    values = math.prod(task.observation_shape)
    observation = values * (1 if task.has_images else 4)
    state = 4 * (config.latent_size + 4 * task.num_actions)
    layers = 12 * config.hidden_size + 6 * config.head_size * config.head_layers
    unroll = 8 * (config.unroll_steps + 1) * (layers + 4 * config.latent_size) + 40 * values
    searched = max(config.num_envs * config.simulations, 512 * config.reanalyse_simulations)
    return {
        "replay_capacity": 1.125 * config.replay_capacity * (observation / task.frames + 22),
        "the model's size": 20 * weights,  # two copies, the gradient and Adam's two moments
        "pool_size": config.pool_size * (observation + 2 * state),
        "batch_size": config.batch_size * (unroll + 8 * config.batch_size),
        "the number of simulations": searched * state,
    }


def total(task: Task, config: Config) -> float:
    return _LIBRARIES + sum(needs(task, config).values())


def check_fits(task: Task, config: Config, device: torch.device, training: bool = True) -> None:
    parts, room = needs(task, config), available()
    if not training:
        parts = {"the model's size": parts["the model's size"] / 5}
    if device.type == "cuda":
        room += torch.cuda.get_device_properties(device).total_memory
    if (wanted := _LIBRARIES + sum(parts.values())) > room:
        raise InputError(
            f"This needs about {wanted / 1e9:,.1f} GB of memory, and there are "
            f"{room / 1e9:,.1f} GB. Lower {max(parts, key=lambda name: parts[name])}."
        )
