"""How much memory a run will need, worked out before any of it is taken."""

import contextlib
import math
from pathlib import Path

import psutil
import torch

from cdwm.config import Config
from cdwm.errors import InputError
from cdwm.model.world_model import WorldModel
from cdwm.task import Task

_LIBRARIES = 400e6  # bytes for Python, torch and numba themselves
_CUDA_LIBRARIES = 1e9  # on the card, for its kernels and their workspaces
_CONTAINER_LIMITS = "/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"


def available() -> int:
    """Bytes on this machine, in its container, or under this process's `ulimit -v`."""
    limits = [psutil.virtual_memory().total]
    if hasattr(psutil, "RLIMIT_AS") and (cap := psutil.Process().rlimit(psutil.RLIMIT_AS)[0]) > 0:
        limits.append(cap)
    for path in _CONTAINER_LIMITS:
        with contextlib.suppress(OSError, ValueError):
            limits.append(int(Path(path).read_text()))
    return min(limits)


def on_card(device: torch.device) -> int:
    """Bytes on that GPU."""
    return torch.cuda.get_device_properties(device).total_memory


def needs(task: Task, config: Config, gpu: bool = False) -> dict[str, float]:
    """Rough bytes on the device that learns, by the setting to lower."""
    try:
        with torch.device("meta"):
            ours = {name: getattr(Config, name) for name in config.own_parts}
            model = WorldModel(task, config.replace(**ours))  # a user's own parts are not counted
            weights = float(sum(p.numel() for p in model.parameters()))
    except (RuntimeError, TypeError):  # too large even to count
        weights = math.inf
    values = math.prod(task.observation_shape)
    observation = values * (1 if task.has_images else 4)
    slot = observation / task.frames + 22 + task.num_actions
    state = 4 * (config.latent_size + 4 * task.num_actions)
    layers = 12 * config.hidden_size + 6 * config.head_size * config.head_layers
    unroll = 8 * (config.unroll_steps + 1) * (layers + 4 * config.latent_size) + 40 * values
    searched = max(config.num_envs * config.simulations, 512 * config.reanalyse_simulations)
    pool = config.pool_size * (observation + 2 * state)
    trees = searched * state
    if gpu:  # it searches a whole pool at once, and stacking or shifting a pool copies it
        nodes = config.reanalyse_simulations + 1
        trees += config.pool_size * (nodes * (2 * state + 24 * nodes) + 16 * layers)
        pool *= 3
    return {
        "replay_capacity": 1.125 * config.replay_capacity * slot,
        "the model's size": 20 * weights,  # two copies, the gradient and Adam's two moments
        "pool_size": pool,
        "batch_size": config.batch_size * (unroll + 8 * config.batch_size),
        "the number of simulations": trees,
    }


def total(task: Task, config: Config, gpu: bool = False) -> float:
    """Bytes to set aside for a run: on the card, or on the host while it writes a checkpoint."""
    parts = needs(task, config, gpu)
    if gpu:
        return _CUDA_LIBRARIES + sum(parts.values())
    # A checkpoint passes through three copies of the replay, and some games compress badly.
    filled = parts["replay_capacity"] * min(1, config.steps / config.replay_capacity)
    return _LIBRARIES + sum(parts.values()) + 3 * filled


def check_fits(task: Task, config: Config, device: torch.device, training: bool = True) -> None:
    """The host must fit a run on a GPU too: it keeps the replay, and writes the checkpoints."""
    rooms = [("memory", needs(task, config), _LIBRARIES, available())]
    if device.type == "cuda":
        rooms.append(("GPU memory", needs(task, config, True), _CUDA_LIBRARIES, on_card(device)))
    for kind, parts, libraries, room in rooms:
        if not training:
            parts = {"the model's size": parts["the model's size"] / 5}
        if (wanted := libraries + sum(parts.values())) > room:
            raise InputError(
                f"This needs about {wanted / 1e9:,.1f} GB of {kind}, and there are "
                f"{room / 1e9:,.1f} GB. Lower {max(parts, key=lambda name: parts[name])}."
            )
