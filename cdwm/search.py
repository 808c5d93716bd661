"""Algorithm 2: batched tree search. It sees a root and a step function, never the model."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from cdwm import _tree
from cdwm._tree import Array
from cdwm.errors import InputError

_DIRICHLET_ALPHA, _DIRICHLET_SHARE = 0.3, 0.25
_TIE_NOISE = 1e-9


class Root(NamedTuple):
    state: Tensor  # [batch, ...]
    logits: Tensor  # [batch, actions]
    value: Tensor  # [batch]


class Step(NamedTuple):
    """What the model predicts for one action in each state."""

    state: Tensor  # [batch, ...], the next state
    logits: Tensor  # [batch, actions], the policy there
    value: Tensor  # [batch], the value there
    reward: Tensor  # [batch]
    discount: Tensor  # [batch], zero where the episode ends
    bonus: Tensor  # [batch], already weighted by lambda_agency


class Noise(NamedTuple):
    """All of a search's randomness, each `[batch, actions]`."""

    gumbel: Array
    dirichlet: Array
    ties: Array

    @classmethod
    def draw(cls, rng: np.random.Generator, batch: int, actions: int) -> "Noise":
        return cls(
            rng.gumbel(size=(batch, actions)),
            rng.dirichlet(np.full(actions, _DIRICHLET_ALPHA), batch),
            rng.random((batch, actions)),
        )


class Plan(NamedTuple):
    """A search's result. The bonus steers `action`, `policy` and `visits`, but is in no value."""

    action: Array  # [batch]
    policy: Array  # [batch, actions], the improved policy
    value: Array  # [batch], of following that policy
    q: Array  # [batch, actions]; an unvisited action has the mean of the visited
    visits: Array  # [batch, actions]


@dataclass(frozen=True)
class MCTS:
    """Search under the paper's `puct` rule, or the `gumbel` rule of Danihelka et al. (2022).

    Gumbel search samples `considered_actions` root actions and halves them round by round,
    which improves the policy even with fewer simulations than actions.
    """

    simulations: int = 16
    rule: str = "gumbel"
    considered_actions: int = 0  # 0 means 4, or 8 from 16 actions up
    min_value_range: float = 0.01

    def __post_init__(self) -> None:
        if self.rule not in ("gumbel", "puct"):
            raise InputError(f"The search rule must be gumbel or puct, not {self.rule!r}.")
        if self.simulations < 1:
            raise InputError(f"simulations must be at least 1, not {self.simulations}.")

    @torch.inference_mode()
    def __call__(
        self,
        root: Root,
        step: Callable[[Tensor, Tensor], Step],
        noise: Noise | np.random.Generator,
        explore: bool = True,
    ) -> Plan:
        """Search from every root. Without `explore`, noise only breaks ties."""
        batch, actions = root.logits.shape
        if not isinstance(noise, Noise):
            noise = Noise.draw(noise, batch, actions)
        gumbel = self.rule == "gumbel"
        ties = _TIE_NOISE * noise.ties
        sampling_noise = noise.gumbel if explore else ties

        trees = _tree.empty_trees(batch, self.simulations + 1, actions)
        trees.prior[:, 0], trees.value[:, 0] = _prior(root.logits), root.value.cpu().numpy()
        if explore and not gumbel:
            trees.prior[:, 0] += _DIRICHLET_SHARE * (noise.dirichlet - trees.prior[:, 0])
        logits = np.log(trees.prior[:, 0])
        noisy_logits = logits + sampling_noise

        states = root.state.new_empty((self.simulations + 1, *root.state.shape))
        states[0] = root.state
        flat_states, rows = states.flatten(0, 1), np.arange(batch)
        considered = min(self.considered_actions or (8 if actions >= 16 else 4), actions)
        for leaf, turn in enumerate(_halving_schedule(considered, self.simulations), start=1):
            _tree.select(trees, leaf, gumbel, noisy_logits, turn, ties, self.min_value_range)
            parents = torch.from_numpy(trees.parent[:, leaf] * batch + rows).to(states.device)
            action = torch.from_numpy(trees.action[:, leaf].copy()).to(states.device)
            result = step(flat_states.index_select(0, parents), action)
            states[leaf] = result.state
            scalars = torch.stack([result.value, result.reward, result.discount, result.bonus])
            value, reward, discount, bonus = scalars.cpu().numpy().astype(np.float64)
            trees.prior[:, leaf], trees.value[:, leaf] = _prior(result.logits), value
            trees.reward[:, leaf], trees.discount[:, leaf] = reward, discount
            _tree.back_up(trees, leaf, bonus)

        visits = trees.visits[:, 0]
        if gumbel:
            advantages = _tree.root_advantages(trees, self.min_value_range)
            finalists = visits == visits.max(-1, keepdims=True)
            scores = np.where(finalists, noisy_logits + advantages, -np.inf)
            policy = torch.from_numpy(logits + advantages).softmax(-1).numpy()
        else:  # line 17: the most visited action; when exploring, one drawn by its visits
            policy = visits / self.simulations
            scores = np.where(visits > 0, np.log(np.maximum(visits, 1)) + sampling_noise, -np.inf)
        returns = trees.returns[:, 0] - trees.root_bonus
        mean_return = returns.sum(-1, keepdims=True) / self.simulations
        q = np.where(visits > 0, returns / np.maximum(visits, 1), mean_return)
        return Plan(scores.argmax(-1), policy, (policy * q).sum(-1), q, visits)


def _prior(logits: Tensor) -> Array:
    # The floor keeps logarithms and prior-weighted means finite.
    return logits.softmax(-1).clamp_(min=1e-30).cpu().numpy()


def _halving_schedule(considered: int, simulations: int) -> list[int]:
    """For each simulation, how many visits the root action whose turn it is has had so far."""
    if considered == 1:
        return list(range(simulations))
    rounds = math.ceil(math.log2(considered))
    schedule: list[int] = []
    visits = 0
    while len(schedule) < simulations:
        for _ in range(max(1, simulations // (rounds * considered))):
            schedule += [visits] * considered
            visits += 1
        considered = max(2, considered // 2)
    return schedule[:simulations]
