"""From a name to an environment that the agent can play: Atari, MiniGrid or any Gymnasium id."""

import contextlib
import importlib
import warnings
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import gymnasium as gym

from cdwm.config import Config
from cdwm.envs import atari, grid, wrappers
from cdwm.envs.interface import conform, layers, running_statistics_error
from cdwm.envs.reading import read_observations
from cdwm.errors import InputError, did_you_mean
from cdwm.task import Task

Env = gym.Env[Any, Any]
EnvSource = str | Callable[[], Env]  # a name, or a function that makes a new environment
_DEFAULT_TIME_LIMIT = atari.MAX_EVALUATION_STEPS  # so that an evaluation always ends


def standard_name(name: EnvSource) -> str:
    """`Pong` for `pong` or `ALE/Pong-v5`. Other Gymnasium ids stay as they are."""
    if callable(name):
        return f"<{getattr(name, '__name__', 'function')}>"
    if not isinstance(name, str):
        raise InputError(
            "Several copies of an environment are played side by side, so give its name, "
            f"or a function that makes a new one, not {name!r}."
        )
    if name in gym.registry and "ale_py" not in str(gym.registry[name].entry_point):
        return name
    return atari.find_game(name) or name


def make_env(
    source: EnvSource, config: Config | None = None, *, training: bool = False, render: bool = False
) -> Env:
    """A Gymnasium environment with actions from 0 and image stacks or vectors as observations.

    `training` applies Atari100k's training rules. `render` makes `env.render()` give pictures.
    """
    config = config or Config()
    name = standard_name(source)
    if name in atari.ROMS:
        return _make_atari(name, config, training)
    return read_observations(_make_other(source, config, render), config)


def _make_atari(game: str, config: Config, training: bool) -> Env:
    if config.observations in ("vector", "grid") or config.observation_keys or config.has_range:
        raise InputError(f"{game} is read as pictures. Leave out the observation settings.")
    grey, sticky = config.greyscale is not False, config.sticky_actions
    in_steps = training and config.noop_steps
    env = atari.Atari(
        game, training=training, greyscale=grey, noop_steps=in_steps, sticky_actions=sticky
    )
    frames = wrappers.Resized(env, config.image_size, greyscale=False)  # the emulator has done that
    return wrappers.Stacked(frames, config.frame_stack or wrappers.PICTURE_FRAMES)


def _make_other(source: EnvSource, config: Config, render: bool) -> Env:
    name = standard_name(source)
    if config.sticky_actions:
        raise InputError(f"sticky_actions is for Atari games, and {name} is not one.")
    env = source() if callable(source) else _make_gymnasium(name, render)
    if not isinstance(env, gym.Env):
        raise InputError(f"{name} must make one gymnasium.Env, not a {type(env).__name__}.")
    for space in "observation_space", "action_space":
        if not isinstance(getattr(env, space, None), gym.Space):
            raise InputError(f"{name} must declare its {space}, as one of gymnasium.spaces.")
    if not isinstance(env.action_space, gym.spaces.Discrete):
        kind = "continuous" if isinstance(env.action_space, gym.spaces.Box) else "composite"
        raise InputError(
            f"{name} has {kind} actions, {env.action_space}. Tree search needs one Discrete "
            "action space. In Python, train on `lambda: cdwm.DiscreteActions(gymnasium.make(...))`."
        )
    for layer in layers(env):
        if getattr(layer, "update_running_mean", False):  # Gymnasium's two normalising wrappers
            raise running_statistics_error(layer)
    env = wrappers.ActionsFromZero(conform(env, _DEFAULT_TIME_LIMIT))
    is_untimed = grid.is_minigrid(env) and config.reward_scale is None
    return grid.UntimedSuccess(env) if is_untimed else env


def learning_reward(reward: Any, info: dict[str, Any]) -> float:
    """A step's reward as the model knows it: on Atari its sign, and in MiniGrid untimed."""
    return float(info.get("learning_reward", reward))


def are_separate(envs: list[Env]) -> bool:
    return len({id(env.unwrapped) for env in envs}) == len(envs)


def check_separate(envs: list[Env]) -> None:
    if not are_separate(envs):
        raise InputError(
            "Several copies of the environment are played side by side, but the function returned "
            "the same one twice. Create the environment inside the function."
        )


def describe(env: Env, config: Config | None = None) -> Task:
    """The `Task` of an environment from `make_env`.

    An environment names its no-op in `metadata["noop_action"]`; `config.noop` overrides that.
    """
    assert isinstance(env.action_space, gym.spaces.Discrete) and env.observation_space.shape
    actions = int(env.action_space.n)
    noop = config.noop if config and config.noop >= 0 else env.metadata.get("noop_action")
    if noop is None and type(env.unwrapped).__name__ == "AcrobotEnv" and actions == 3:
        noop = 1  # no torque
    if noop is not None and noop not in range(actions):
        raise InputError(f"noop must be one of the actions 0 to {actions - 1}, not {noop}.")
    frames = env.frames if isinstance(env, wrappers.Stacked) else 1
    return Task(env.observation_space.shape, actions, None if noop is None else int(noop), frames)


def check_task(env: Env, task: Task, config: Config) -> None:
    found = describe(env, config)
    if task not in (found, replace(found, noop=None)):  # an agent need not use the no-op
        raise InputError(f"The agent was built for {task}, but the environment is {found}.")


def _make_gymnasium(name: str, render: bool) -> Env:
    if name.startswith("<"):
        raise InputError(
            f"This run's environment came from the function {name}. In Python, pass it as `env`."
        )
    module, _, env_id = name.rpartition(":")
    if module:
        try:
            importlib.import_module(module)
        except (ImportError, TypeError) as error:
            raise InputError(f"Cannot import {module!r} for {name}: {error}.") from error
    if env_id not in gym.registry:
        importlib.import_module("minigrid")  # registers its ids; slow, so only when needed
    if env_id not in gym.registry:
        hint = _nearest(env_id, has_module=bool(module))
        raise InputError(
            f"Unknown environment {name!r}.{hint} "
            "Give an Atari game, a Gymnasium id with its version, or module:Id."
        )
    if render:  # one that cannot draw can still be played; any other fault shows again below
        with contextlib.suppress(Exception), warnings.catch_warnings(action="ignore"):
            return gym.make(env_id, disable_env_checker=True, render_mode="rgb_array")
    try:
        return gym.make(env_id, disable_env_checker=True)
    except (gym.error.Error, ImportError, TypeError) as error:
        raise InputError(f"Cannot create {name}: {error}") from error


def _nearest(env_id: str, has_module: bool) -> str:
    """Offers to mend a spelling, but never another benchmark's game of the same name."""
    namespace = env_id.rpartition("/")[0].lower()
    if not has_module and (hint := atari.misspelt_game(env_id, cutoff=0.75)):
        return hint
    others = [
        key
        for key, spec in gym.registry.items()
        if "ale_py" not in str(spec.entry_point)
        and namespace in ("", (spec.namespace or "").lower())
        and (not has_module or not str(spec.entry_point).startswith(("gymnasium.", "minigrid.")))
    ]
    return did_you_mean(env_id, others, cutoff=0.7)
