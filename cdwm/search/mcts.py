"""The simulations of Algorithm 2, and the choice that follows them."""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from cdwm.errors import InputError
from cdwm.search.cpu_trees import CpuTrees
from cdwm.search.interface import MIN_PRIOR, Noise, Plan, Root, Rule, Step
from cdwm.search.tensor_trees import TensorTrees

_DIRICHLET_SHARE = 0.25
_TIE_NOISE = 1e-9


@dataclass(frozen=True)
class MCTS:
    """Search under the paper's `puct` rule, or the `gumbel` rule of Danihelka et al. (2022).

    Gumbel search samples `considered_actions` root actions and halves them round by round,
    which improves the policy even with fewer simulations than actions.

    With `together`, simulations that cannot affect each other share one call of `step`, which
    must then take any number of rows. The result is the same, from about half as many calls.
    """

    simulations: int = 16
    rule: str = "gumbel"
    considered_actions: int = 0  # 0 means 4, or 8 from 16 actions up
    min_value_range: float = 0.01
    together: bool = False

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
        gumbel = self.rule == "gumbel"
        if not isinstance(noise, Noise):
            noise = Noise.draw(noise, batch, actions, dirichlet=not gumbel)
        elif any(np.shape(part) != (batch, actions) for part in noise):
            raise InputError(f"Each part of the noise must have shape {(batch, actions)}.")
        ties = _TIE_NOISE * noise.ties
        sampling_noise = noise.gumbel if explore else ties

        prior = np.maximum(root.logits.softmax(-1, torch.float64).cpu().numpy(), MIN_PRIOR)
        if explore and not gumbel:
            prior += _DIRICHLET_SHARE * (noise.dirichlet - prior)
        logits = np.log(prior)
        noisy_logits = logits + sampling_noise
        rule = Rule(gumbel, float(self.min_value_range), prior, noisy_logits, ties)

        trees = _plant(root, rule, self.simulations)
        considered = min(self.considered_actions or (8 if actions >= 16 else 4), actions)
        schedule = _halving_schedule(considered, self.simulations, self.together and gumbel)
        for leaf, count, turn in schedule:
            state, action = trees.select(leaf, count, turn)  # lines 4 to 9
            trees.expand(leaf, count, step(state, action))  # lines 10 to 15
        visits, returns, advantages = trees.root_totals()

        if gumbel:
            finalists = visits == visits.max(-1, keepdims=True)
            scores = np.where(finalists, noisy_logits + advantages, -np.inf)
            policy = torch.from_numpy(logits + advantages).softmax(-1).numpy()
        else:  # line 17: the most visited action; when exploring, one drawn by its visits
            policy = visits / self.simulations
            scores = np.where(visits > 0, np.log(np.maximum(visits, 1)) + sampling_noise, -np.inf)
        mean_return = returns.sum(-1, keepdims=True) / self.simulations
        q = np.where(visits > 0, returns / np.maximum(visits, 1), mean_return)
        return Plan(scores.argmax(-1), policy, (policy * q).sum(-1), q, visits)


def _plant(root: Root, rule: Rule, simulations: int) -> CpuTrees | TensorTrees:
    return (CpuTrees if root.logits.is_cpu else TensorTrees)(root, rule, simulations)


@functools.cache
def _halving_schedule(
    considered: int, simulations: int, together: bool
) -> list[tuple[int, int, int]]:
    """Groups of simulations: the first one's number, how many, and their turn.

    In turn `n`, each root action that is still considered gets its visit number `n + 1`. Their
    subtrees are separate, so they can go together unless the turn also decides who drops out.
    """
    rounds = max(1, math.ceil(math.log2(considered)))
    schedule: list[tuple[int, int, int]] = []
    leaf, turn, before = 1, 0, considered
    while leaf <= simulations:
        for _ in range(max(1, simulations // (rounds * considered))):
            count = min(considered, simulations + 1 - leaf)
            if together and count == before:
                schedule.append((leaf, count, turn))
            else:
                schedule += [(leaf + index, 1, turn) for index in range(count)]
            leaf, turn, before = leaf + count, turn + 1, considered
        considered = max(min(2, considered), considered // 2)
    return schedule
