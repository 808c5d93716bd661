"""Worlds for Appendix F: some meet its assumptions, and the others each break one on a dial.

Further arguments go to `SCM`, so `Nonlinear(noise=0.3, policy=Policy(5))` works.
"""

from typing import Any

import numpy as np

from toy_envs._drawing import Array
from toy_envs.policies import Policy, fixed
from toy_envs.scm import SCM, Hidden


class Linear(SCM):
    """A point that spirals inwards. Action 1 pushes it right and action 2 pushes it down."""

    def __init__(self, **options: Any) -> None:
        spiral = np.array([[-0.2, 0.3], [-0.3, -0.2]])
        pushes = np.array([[0, 0], [0.5, 0], [0, -0.5]])
        defaults: dict[str, Any] = dict(dimensions=2, num_actions=3, names=("x", "y"))
        super().__init__(
            lambda state: state @ spiral,
            lambda state, action: pushes[action],
            **defaults | options,
        )


class Nonlinear(SCM):
    """A point in a winding current, with two pushes whose strength depends on the place.

    `noop_effect` breaks assumption (ii): the no-op then pushes right by that much.
    """

    def __init__(self, noop_effect: float = 0.0, **options: Any) -> None:
        def drift(state: Array) -> Array:
            x, y = state.T
            return 0.5 * np.stack([np.sin(2 * y), np.cos(2 * x)], -1) - 0.4 * state

        def effect(state: Array, action: Array) -> Array:
            x, y = state.T
            along_x = [np.full_like(x, noop_effect), 0.6 + 0.3 * np.tanh(2 * y), -0.4 * x * y]
            along_y = [np.zeros_like(x), 0.3 * np.sin(2 * x), -0.4 - 0.4 * np.cos(x + y)]
            return np.stack([np.choose(action, along_x), np.choose(action, along_y)], -1)

        defaults: dict[str, Any] = dict(dimensions=2, num_actions=3, names=("x", "y"))
        super().__init__(drift, effect, **defaults | options)


class ActingNoop(Nonlinear):
    """Breaks assumption (ii). The model books the no-op's push of `size` as drift."""

    def __init__(self, size: float = 0.3, **options: Any) -> None:
        super().__init__(size, **options)


class RareNoop(Nonlinear):
    """Breaks assumption (iii). The behaviour policy's odds of a no-op are scaled by `coverage`."""

    def __init__(self, coverage: float = 0.0, **options: Any) -> None:
        options.setdefault("policy", Policy(coverage=coverage))
        super().__init__(**options)


class HiddenConfounder(SCM):
    """Breaks assumption (i): `D = a + 2 U`, and the policy sees the fair coin `U`.

    It acts with probability `(1 + strength) / 2` if `U` is 1, and `(1 - strength) / 2` if not.
    The true effect is 1 and the data say `1 + 2 strength`, unless `U` is `observed`.
    """

    def __init__(self, strength: float = 0.8, observed: bool = False, **options: Any) -> None:
        if not -1 <= strength <= 1:
            raise ValueError(f"strength must be between -1 and 1, not {strength}.")

        def policy(state: Array, hidden: Array, num_actions: int) -> Array:
            acts = 0.5 + strength * ((state[:, 1] if observed else hidden) - 0.5)
            return np.stack([1 - acts, acts], -1)

        options = {"num_actions": 2, "policy": policy, **options}
        if observed:
            super().__init__(
                lambda state: np.stack([2 * state[:, 1], 0.5 - state[:, 1]], -1),
                lambda state, action: action[:, None] * [1, 0],
                **coin_in_state("u", (0, 1), options),
            )
        else:
            hidden = Hidden((0, 1), lambda coin: 2 * coin)
            defaults: dict[str, Any] = dict(dimensions=1, names=["x"], hidden=hidden)
            super().__init__(lambda state: 0, lambda state, action: action, **defaults | options)


def coin_in_state(name: str, sides: tuple[int, int], options: dict[str, Any]) -> dict[str, Any]:
    """`SCM` arguments for the state `(x, coin)`. The drift must take the coin to its mean."""
    options = dict(options)

    def states(rng: np.random.Generator, rows: int) -> Array:
        return np.stack([rng.uniform(-1, 1, rows), rng.choice(sides, rows)], -1)

    def shocks(rng: np.random.Generator, rows: int) -> Array:
        return np.stack([rng.standard_normal(rows), rng.choice(sides, rows) - np.mean(sides)], -1)

    noise = options.pop("noise", 0.1), 1.0
    return (
        dict(dimensions=2, names=("x", name), states=states, shocks=shocks, noise=noise) | options
    )


class OneState(SCM):
    """`D = 1, 3, 5` for three actions taken with probability 0.1, 0.1, 0.8, always from 0."""

    def __init__(self, **options: Any) -> None:
        defaults: dict[str, Any] = dict(
            dimensions=1,
            num_actions=3,
            noise=0.0,
            states=lambda rng, rows: np.zeros((rows, 1)),
            policy=fixed(0.1, 0.1, 0.8),
            ends=_at_once,
        )
        super().__init__(lambda state: 1, lambda state, action: 2 * action, **defaults | options)


class Tabular(SCM):
    """`size` equally likely states, to show how the no-op's probability sets the error."""

    def __init__(self, size: int = 20, noop_probability: float = 0.5, **options: Any) -> None:
        defaults: dict[str, Any] = dict(
            dimensions=1,
            num_actions=2,
            noise=1.0,
            states=lambda rng, rows: rng.integers(size, size=(rows, 1)),
            policy=fixed(noop_probability, 1 - noop_probability),
            ends=_at_once,
        )
        super().__init__(np.sin, lambda state, action: action, **defaults | options)


class Product(SCM):
    """`D = s a` with `s` -1 or 1: it looks multiplicative, and is additive all the same."""

    def __init__(self, **options: Any) -> None:
        defaults: dict[str, Any] = dict(
            dimensions=1,
            num_actions=2,
            noise=0.0,
            states=lambda rng, rows: rng.choice([-1, 1], (rows, 1)),
            ends=_at_once,
        )
        super().__init__(
            lambda state: 0, lambda state, action: state * action[:, None], **defaults | options
        )


def _at_once(next_state: Array) -> Array:
    """Ends an episode after its first step, for worlds that are defined for one step only."""
    return np.ones(len(next_state), bool)
