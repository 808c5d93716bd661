"""Behaviour policies: how the actions in a data set came to be chosen."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from toy_envs._drawing import Array

# (states [rows, dimensions], hidden values [rows], number of actions) -> probabilities
Behaviour = Callable[[Array, Array, int], Array]


@dataclass(frozen=True)
class Policy:
    """Uniformly random by default.

    - `confounding`: how strongly the state decides the action. Each action prefers its own
      direction in the first two dimensions; at 5 the state all but dictates it.
    - `epsilon`: the share of uniformly random actions, which gives assumption (iii).
    - `coverage`: scales the no-op's odds. At 0 it is never taken.
    """

    confounding: float = 0.0
    epsilon: float = 0.15
    coverage: float = 1.0

    def __post_init__(self) -> None:
        for name in "epsilon", "coverage":
            if not 0 <= getattr(self, name) <= 1:
                raise ValueError(f"{name} must be between 0 and 1, not {getattr(self, name)}.")

    def __call__(self, state: Array, hidden: Array, num_actions: int) -> Array:
        angles = 2 * np.pi * np.arange(num_actions) / num_actions
        directions = np.stack([np.cos(angles), np.sin(angles)])[: state.shape[1]]
        logits = self.confounding * state[:, :2] @ directions
        odds = np.exp(np.maximum(logits - logits.max(-1, keepdims=True), -700))
        odds = (1 - self.epsilon) * odds / odds.sum(-1, keepdims=True) + self.epsilon / num_actions
        odds[:, 0] *= self.coverage
        return odds / odds.sum(-1, keepdims=True)


def fixed(*probabilities: float) -> Behaviour:
    """The same probabilities in every state."""
    return lambda state, hidden, num_actions: np.array(probabilities)


def draw_actions(
    policy: Behaviour, state: Array, hidden: Array, num_actions: int, rng: np.random.Generator
) -> Array:
    probabilities = np.asarray(policy(state, hidden, num_actions), float)
    if probabilities.shape not in ((num_actions,), (len(state), num_actions)):
        raise ValueError(
            f"A policy must give {num_actions} probabilities per state, not {probabilities.shape}."
        )
    cumulative = probabilities.cumsum(-1)
    if (probabilities < 0).any() or not np.allclose(cumulative[..., -1], 1):
        raise ValueError("A policy's probabilities must be at least 0 and sum to 1.")
    return (rng.random((len(state), 1)) >= cumulative[..., :-1]).sum(-1)
