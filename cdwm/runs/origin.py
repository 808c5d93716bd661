"""Starting a run from another's weights (`init`). Only `run.json` and those weights are needed."""

import hashlib
from dataclasses import replace
from pathlib import Path
from typing import Any

from cdwm.agent import Agent
from cdwm.config import Config
from cdwm.errors import InputError
from cdwm.runs.files.description import Description
from cdwm.runs.loading import read_weights, reward_scale_of
from cdwm.task import Task

# The settings that give the weights their shapes or their meaning.
_MODEL = (
    "encoder",
    "dynamics",
    "latent_size",
    "hidden_size",
    "head_size",
    "head_layers",
    "env_gru",
    "value_bins",
    "value_limit",
    "unbiased_bins",
    "anchor",
    "own_anchor",
    "normalise_paths",
)
_CONVOLUTIONS = "channels", "first_stride", "kernel_size", "frame_differences", "even_changes"
_READING = "image_size", "greyscale", "frame_stack"  # these show in the observation's shape


def with_origin(settings: dict[str, Any]) -> dict[str, Any]:
    """Unless they name a preset, settings with an `init` start from that run's preset and model."""
    if not settings.get("init") or "preset" in settings:
        return settings
    config = Description.read(Path(Config(init=settings["init"]).init).expanduser()).config
    # A user's class is never taken from a file unasked, since that would run its code.
    names = {"preset", *_MODEL, *_CONVOLUTIONS, *_READING} - config.own_parts.keys()
    return {name: getattr(config, name) for name in names} | settings


def fitted_to_origin(task: Task, config: Config) -> tuple[Task, Config]:
    """With features and rewards scaled as the weights expect. Refuses what they cannot fit."""
    if not config.init:
        return task, config
    path = Path(config.init).expanduser()
    origin = Description.read(path)
    differences = [
        f"{name} {theirs}, not {getattr(config, name)}"
        for name in _MODEL + _CONVOLUTIONS * task.has_images
        if (theirs := getattr(origin.config, name)) != getattr(config, name)
    ]
    shapes = "observation_shape", "num_actions", "frames"
    differences += [
        f"{name} {theirs}, not {getattr(task, name)}"
        for name in (shapes if config.anchor == "shared" else (*shapes, "noop"))  # see `anchors`
        if (theirs := getattr(origin.task, name)) != getattr(task, name)
    ]
    if differences:
        raise InputError(f"Cannot start from {path}: its agent has {'; '.join(differences)}.")
    scale = reward_scale_of(path)
    if config.reward_scale not in (None, scale):
        raise InputError(f"Cannot start from {path}: its reward_scale is {scale}.")
    config = config if scale == 1 else config.replace(reward_scale=scale)
    return replace(task, rescaled=origin.task.rescaled), config


def start_from_origin(agent: Agent) -> dict[str, str]:
    """Load the weights, and say whose they are. A part that the origin lacks stays as it is."""
    path = Path(agent.config.init).expanduser()
    origin, ours = Description.read(path), agent.state_dict()
    file, weights, _ = read_weights(path)
    shapes = {name: getattr(x, "shape", None) for name, x in weights.items()}
    fitting = {k: x for k, x in weights.items() if shapes[k] == getattr(ours.get(k), "shape", None)}
    core = "model.encoder.", "model.dynamics."
    for name in sorted({*ours, *weights} - (fitting.keys() & ours.keys())):
        if name.startswith(core):
            raise InputError(f"Cannot start from {path}: its {name} does not fit this agent's.")
    if origin.config.bonus != agent.config.bonus:  # its weights mean nothing to this one
        fitting = {name: x for name, x in fitting.items() if not name.startswith("bonus.")}
    agent.load_state_dict(fitting, strict=False)
    sha256 = hashlib.sha256(file.read_bytes()).hexdigest()
    return {"env": origin.env, "method": origin.method, "weights_sha256": sha256}
