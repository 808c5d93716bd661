"""The simulations of Algorithm 2, and the choice that follows them."""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from cdwm.arrays import Array
from cdwm.errors import InputError
from cdwm.search.compiling import compiled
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
        rule = Rule(gumbel, float(self.min_value_range), prior, logits + sampling_noise, ties)

        trees = _plant(root, rule, self.simulations)
        considered = min(self.considered_actions or (8 if actions >= 16 else 4), actions)
        schedule = _halving_schedule(considered, self.simulations, self.together and gumbel)
        for leaf, count, turn in schedule:
            questions = trees.select(leaf, count, turn)  # lines 4 to 9
            trees.expand(leaf, count, step(*questions))  # lines 10 to 15
        totals = trees.root_totals()
        action, value = np.zeros(batch, np.int64), np.zeros(batch)
        policy, q = np.empty((batch, actions)), np.empty((batch, actions))
        _choose(gumbel, logits, sampling_noise, *totals, action, policy, value, q)
        return Plan(action, policy, value, q, totals.visits)


@compiled
def _choose(
    gumbel: bool, logits: Array, noise: Array, visits: Array, returns: Array, advantages: Array,
    action: Array, policy: Array, value: Array, q: Array,
) -> None:  # fmt: skip
    """Line 17: fill in a `Plan`. Compiled, as numpy's many calls would slow a small search."""
    batch, actions = logits.shape
    for b in range(batch):
        most, total, total_return, top = 0.0, 0.0, 0.0, -np.inf
        for a in range(actions):
            most, top = max(most, visits[b, a]), max(top, logits[b, a] + advantages[b, a])
            total, total_return = total + visits[b, a], total_return + returns[b, a]
        best, mass = -np.inf, 0.0
        for a in range(actions):
            if gumbel:  # the best of the finalists
                improved = logits[b, a] + advantages[b, a]
                policy[b, a] = np.exp(improved - top)
                score = improved + noise[b, a] if visits[b, a] == most else -np.inf
            else:  # the most visited action; when exploring, one drawn by its visits
                policy[b, a] = visits[b, a]
                score = np.log(policy[b, a]) + noise[b, a]
            if score > best:
                action[b], best = a, score
            mass += policy[b, a]
        for a in range(actions):
            policy[b, a] /= mass
            q[b, a] = returns[b, a] / visits[b, a] if visits[b, a] else total_return / total
            value[b] += policy[b, a] * q[b, a]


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
