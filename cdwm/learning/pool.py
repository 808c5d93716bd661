"""The pool: replayed steps with fresh training targets, from which batches are drawn.

Every so often some segments are drawn from the replay, and each of their states is encoded
and searched once with the current agent. The next batches all come from that pool. Unrolls
overlap, so one encoding and one search serve up to `unroll_steps + 1` of them.
`reanalysis` builds a pool.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from cdwm.config import Config
from cdwm.devices.arrays import Array, to_device
from cdwm.learning.blind import BlindSteps
from cdwm.learning.losses import Batch
from cdwm.model.bonus import Transitions
from cdwm.model.dynamics import Dynamics

_CPU_BLOCK = 256  # rows that stay in the cache


def blocks(rows: Tensor) -> tuple[Tensor, ...]:
    """`rows` in the pieces that suit their device."""
    return rows.split(_CPU_BLOCK) if rows.is_cpu else (rows,)


@dataclass(kw_only=True)
class Replayed:
    """Encoded `Segments`, with each field flattened to `[states, ...]`."""

    observation: Tensor
    action: Tensor
    reward: Tensor
    terminal: Tensor
    acted: Tensor
    mask: Array | None = None
    latent: Tensor
    motion: Tensor | None  # the target of the motion loss, if there is one

    @torch.no_grad()
    def transitions(self, dynamics: Dynamics, rows: Tensor) -> Transitions:
        """What a bonus learns from."""
        state, action, next_state = self.latent[rows], self.action[rows], self.latent[rows + 1]
        splits = map(dynamics.split, blocks(state), blocks(action))
        drift, effect = map(torch.cat, zip(*splits, strict=True))
        error = next_state - (state + drift + effect)
        outcome = self.reward[rows], self.terminal[rows], next_state
        return Transitions(state, action, *outcome, effect, error, self.observation, rows)


@dataclass(kw_only=True)
class Pool(Replayed):
    """Those steps with their targets, and the states at which an unroll can start."""

    policy: Tensor  # [states, actions]
    value: Tensor  # [states]
    bonus_value: Tensor | None = None  # [states], with `bonus_in_returns`
    blind: list[Tensor] | None = None  # the fields of `BlindSteps`, with `blind_weight`
    starts: Array
    value_error: Array  # [starts], and so are the next two
    probability: Array
    weight: Array

    def sample(self, config: Config, rng: np.random.Generator) -> Batch:
        """Draw unrolls, more often where the value head is more wrong."""
        device = self.latent.device
        drawn = rng.choice(len(self.starts), config.batch_size, p=self.probability)
        offsets = np.arange(config.unroll_steps + 1)[:, None]
        states = to_device(self.starts[drawn] + offsets, device)
        steps = states[:-1]
        terminal, happened = self.terminal[steps], self.acted[steps]
        happened[1:] &= ~terminal[:-1]
        other = blind = None
        if config.max_shrinkage:
            half = len(drawn) // 2  # the penalty makes four predictions for each
            other = to_device(rng.integers(self.policy.shape[1], size=half), device)
        if self.blind is not None:
            rows = to_device(rng.integers(len(self.blind[0]), size=len(drawn)), device)
            blind = BlindSteps(*(part[rows] for part in self.blind))
        return Batch(
            observation=self.observation.index_select(0, states[0]),
            weight=to_device(self.weight[drawn], device),
            action=self.action[steps],
            reward=self.reward[steps],
            terminal=terminal,
            happened=happened.cumprod(0).bool(),
            latent=self.latent[states],
            policy=self.policy[states],
            value=self.value[states],
            motion=None if self.motion is None else self.motion[states],
            row=states[0],
            bonus_value=None if self.bonus_value is None else self.bonus_value[states],
            other_action=other,
            blind=blind,
        )


def moved(state: Any, device: torch.device) -> Any:
    """A stored field of a pool, on the device where it is used."""
    if isinstance(state, list):
        return [part.to(device) for part in state]
    return state.to(device) if isinstance(state, Tensor) else state
