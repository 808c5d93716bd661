"""What the policy and value heads are trained towards: the results of a fresh search."""

from functools import partial
from typing import Any

import numpy as np
from torch import Tensor

from cdwm.agent import Agent
from cdwm.devices.arrays import Array
from cdwm.devices.setup import mixed_precision
from cdwm.learning.replay import Segments


def reanalyse(
    agent: Agent, blocks: tuple[Tensor, ...], rng: np.random.Generator, mask: Array | None = None
) -> tuple[Array, ...]:
    """Search from blocks of latent states, with today's weights.

    Returns the improved policy and Q, each `[states, actions]`, and the search's value `[states]`.
    With `bonus_in_returns`, the bonus's value `[states]` follows.
    """
    config, ends = agent.config, np.cumsum([len(block) for block in blocks])
    masks: Any = [None] * len(blocks) if mask is None else np.split(mask, ends[:-1])
    search = partial(agent.plan, explore=True, simulations=config.reanalyse_simulations, rng=rng)
    with mixed_precision(agent.device, config.precision):
        plans = [search(block, action_mask=own) for block, own in zip(blocks, masks, strict=True)]
    names = ["policy", "q", "value"] + ["bonus_value"] * config.bonus_in_returns
    return tuple(np.concatenate([getattr(plan, name) for plan in plans]) for name in names)


def kept_trace(segments: Segments, values: Array, q: Array, discount: float, cut: float) -> Array:
    """How much of each step's recorded future still counts, from 0 to 1: `[segments, length]`.

    What followed an action that today's agent would not take says little of a state's value. So
    the return is cut where the recorded action's `q` falls short of `values`, as in Watkins's
    Q(lambda). The shortfall is measured against the error of `q`, or noise would cut every return.
    """
    future = np.where(segments.terminal, 0, np.roll(values, -1, axis=1))
    error = (segments.reward + discount * future - q)[segments.acted]
    regret = np.maximum(values - q, 0)
    return np.exp(-cut * regret**2 / (np.mean(error**2) + 1e-30))


def value_targets(
    segments: Segments,
    values: Array,
    discount: float,
    steps: int,
    blend: float | Array = 1.0,
) -> Array:
    """n-step returns `[segments, length]` that bootstrap from `values`.

    With `blend` below 1, it is a weighted mean of the returns of 0 to `steps` steps, in which
    each further step of the recorded future counts that much less: a lambda-return.
    It may also be an array `[segments, length]`, with a lambda for each step.
    """
    targets = values
    for _ in range(steps):
        future = np.where(segments.terminal, 0, np.roll(targets, -1, axis=1))
        longer = segments.reward + discount * future
        targets = np.where(segments.acted, values + blend * (longer - values), values)
    return targets
