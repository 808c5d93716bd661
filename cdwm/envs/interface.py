"""Other people's `reset` and `step`, brought to the form that Gymnasium specifies."""

import inspect
from typing import Any

import gymnasium as gym
import numpy as np

from cdwm.errors import InputError, blame_environment

_ADDED_BY_MAKE = gym.wrappers.TimeLimit, gym.wrappers.OrderEnforcing, gym.wrappers.PassiveEnvChecker
LARGEST = float(np.finfo(np.float32).max)  # replay keeps float32


def conform(env: gym.Env[Any, Any], default_limit: int) -> gym.Env[Any, Any]:
    """`env` with today's interface and a time limit."""
    limits = [] if env.spec and env.spec.max_episode_steps else [default_limit]
    # These wrappers fail on the old interface, so they come off, and the limit goes on outside.
    outer: Any = env
    while type(outer) in _ADDED_BY_MAKE:
        limits += [outer._max_episode_steps] if type(outer) is gym.wrappers.TimeLimit else []
        outer = outer.env
    env = Conforming(outer)
    return gym.wrappers.TimeLimit(env, min(limits)) if limits else env


def layers(env: gym.Env[Any, Any]) -> list[Any]:
    """`env` and all that it wraps, the outermost first."""
    return [env, *layers(env.env)] if isinstance(env, gym.Wrapper) else [env]


def running_statistics_error(wrapper: gym.Env[Any, Any]) -> InputError:
    return InputError(
        f"The wrapper {type(wrapper).__name__} changes rewards or observations by what it saw in "
        "earlier episodes. Scores would not be the environment's, or the final agent would get "
        "other inputs than it learned from. Remove it: cdwm scales both by itself."
    )


class Conforming(gym.Wrapper[Any, Any, Any, Any]):
    """Accepts Gym's old interface, a reward of any type, and an action mask in any usual place."""

    def __init__(self, env: gym.Env[Any, Any]) -> None:
        super().__init__(env)
        parameters = inspect.signature(env.reset).parameters
        takes_any = any(each.kind is each.VAR_KEYWORD for each in parameters.values())
        self._takes = {name for name in ("seed", "options") if takes_any or name in parameters}
        self.metadata = env.metadata or {}
        has_masks = env.has_wrapper_attr("action_masks")  # as sb3-contrib asks for them
        self._has_masks = has_masks and callable(env.get_wrapper_attr("action_masks"))
        self.latest: Any = None  # the observation as the environment gave it

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        given: dict[str, Any] = {"seed": seed, "options": options}
        try:
            if seed is not None and "seed" not in self._takes:
                self.np_random = np.random.default_rng(seed)
                if callable(old_way := getattr(self.unwrapped, "seed", None)):
                    old_way(seed)
            result: Any = self.env.reset(**{name: given[name] for name in self._takes})
        except Exception as error:
            blame_environment(error)
            raise
        has_info = isinstance(result, tuple) and len(result) == 2
        has_info = has_info and isinstance(result[1], dict | None)
        self.latest, info = result if has_info else (result, {})
        return self.latest, self._with_mask(info or {}, ended=False)

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        try:
            result: Any = self.env.step(action)
            if not (isinstance(result, tuple | list) and len(result) in (4, 5)):
                raise InputError(
                    "The environment's step must return five values: "
                    "observation, reward, terminated, truncated and info."
                )
            self.latest, reward, *flags, info = result
            info = info if isinstance(info, dict) else {}
            if len(flags) == 1:  # the old `done`, which covers both
                cut_short = info.get("TimeLimit.truncated", False)
                flags = [_number(flags[0], "done") and not cut_short, cut_short]
            if not abs(reward := _number(reward, "reward")) <= LARGEST:
                raise FloatingPointError(f"The environment's reward is not finite: {reward}.")
            terminated, truncated = (x is not None and _number(x, "ending") != 0 for x in flags)
            info = self._with_mask(info, terminated or truncated)
        except Exception as error:
            blame_environment(error)
            raise
        return self.latest, reward, terminated, truncated, info

    def _with_mask(self, info: dict[str, Any], ended: bool) -> dict[str, Any]:
        """With any `action_mask` as booleans `[actions]`."""
        mask = info.get("action_mask")
        if mask is None and isinstance(self.latest, dict):
            mask = self.latest.get("action_mask")
        if mask is None and not ended and self._has_masks:
            mask = self.env.get_wrapper_attr("action_masks")()
        if mask is None:
            return info
        space: Any = self.action_space
        allowed = np.ravel(mask) != 0
        if allowed.shape == (space.n,) and allowed.any() and np.isin(mask, (0, 1)).all():
            return info | {"action_mask": allowed}
        if ended:  # no action follows
            return info | {"action_mask": None}
        problem = f"must hold a 0 or 1 for each of {space.n} actions, and a 1, not {mask!r:.60}."
        raise blame_environment(InputError(f"The environment's action_mask {problem}"))


def _number(value: Any, name: str) -> float:
    """From a Python or numpy number, or an array or tensor with one item."""
    if isinstance(value, int | float):
        return float(value)
    try:
        return float(value.item() if hasattr(value, "item") else np.asarray(value).item())
    except (TypeError, ValueError, RuntimeError):
        raise InputError(
            f"The environment's {name} must be one number, not {value!r:.60}."
        ) from None
