"""The simulations of Algorithm 2, and the choice that follows them."""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from cdwm.devices.arrays import Array, to_device
from cdwm.devices.compiling import compiled
from cdwm.devices.graphs import Graphs
from cdwm.errors import InputError
from cdwm.search.cpu_trees import CpuTrees
from cdwm.search.interface import Noise, Plan, Root, RootTotals, Rule, Step
from cdwm.search.tensor_trees import TensorTrees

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
    min_value_range: float | Tensor = 0.01  # a CUDA graph sees it change only if it is a tensor
    together: bool = False

    def __post_init__(self) -> None:
        if self.rule not in ("gumbel", "puct"):
            raise InputError(f"The search rule must be gumbel or puct, not {self.rule!r}.")
        if self.simulations < 1:
            raise InputError(f"simulations must be at least 1, not {self.simulations}.")

    def __call__(
        self,
        root: Root,
        step: Callable[[Tensor, Tensor], Step],
        noise: Noise | np.random.Generator,
        explore: bool = True,
        graphs: Graphs | None = None,
    ) -> Plan:
        """Search from every root. Without `explore`, noise only breaks ties.

        On a GPU, `graphs` records the simulations, and replays them in later searches.
        """
        batch, actions = root.logits.shape
        gumbel = self.rule == "gumbel"
        if not isinstance(noise, Noise):
            noise = Noise.draw(noise, batch, actions, dirichlet=not gumbel)
        elif any(np.shape(part) != (batch, actions) for part in noise):
            raise InputError(f"Each part of the noise must have shape {(batch, actions)}.")
        ties = _TIE_NOISE * noise.ties
        sampling = noise.gumbel if explore else ties
        noises = sampling, ties, noise.dirichlet if explore and not gumbel else None

        if _uses_tensors(root):
            totals = self._simulate_on_device(step, root, noises, graphs)
        else:
            totals = self._simulate(CpuTrees, step, *root, *noises)
        action, value = np.zeros(batch, np.int64), np.zeros(batch)
        policy, q = np.empty((batch, actions)), np.empty((batch, actions))
        _choose(gumbel, sampling, *totals, action, policy, value, q)
        return Plan(action, policy, value, q, totals.visits)

    @torch.inference_mode()
    def _simulate(
        self,
        kind: type[CpuTrees | TensorTrees],
        step: Callable[[Tensor, Tensor], Step],
        state: Tensor,
        logits: Tensor,
        value: Tensor,
        *noises: Any,
    ) -> Any:
        """Algorithm 2's loop. Returns the totals at the roots."""
        gumbel, choices = self.rule == "gumbel", logits.shape[1]
        floor = self.min_value_range
        rule = Rule(gumbel, float(floor) if kind is CpuTrees else floor, *noises)
        trees = kind(Root(state, logits, value), rule, self.simulations)
        considered = min(self.considered_actions or (8 if choices >= 16 else 4), choices)
        schedule = _halving_schedule(considered, self.simulations, self.together and gumbel)
        for leaf, count, turn in schedule:
            states, actions = trees.select(leaf, count, turn)  # lines 4 to 9
            trees.expand(leaf, count, step(states, actions))  # lines 10 to 15
        return trees.root_totals()

    def _simulate_on_device(
        self,
        step: Callable[[Tensor, Tensor], Step],
        root: Root,
        noises: tuple[Array | None, ...],
        graphs: Graphs | None,
    ) -> RootTotals:
        """The same on a GPU. The host waits for it once, to read the totals."""
        device = root.logits.device
        moved = [None if part is None else to_device(part, device).double() for part in noises]
        simulate = functools.partial(self._simulate, TensorTrees, step)
        if graphs is not None:
            name = self, step, torch.is_autocast_enabled(device.type)
            simulate = functools.partial(graphs.run, name, simulate)
        logits, visits, returns, advantages = simulate(*root, *moved).numpy(force=True)
        return RootTotals(logits, visits.astype(np.int32), returns, advantages)


@compiled
def _choose(
    gumbel: bool,
    noise: Array,
    logits: Array,
    visits: Array,
    returns: Array,
    advantages: Array,
    action: Array,
    policy: Array,
    value: Array,
    q: Array,
) -> None:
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


def _uses_tensors(root: Root) -> bool:
    return not root.logits.is_cpu


@functools.cache
def _halving_schedule(
    considered: int, simulations: int, together: bool
) -> list[tuple[int, int, int]]:
    """Groups of simulations: the first one's number, how many, and their turn.

    In turn `n`, each root action that is still considered gets its visit number `n + 1`. Their
    subtrees are separate, so one call of the model can serve them all. The exception is the first
    turn after a halving, which picks the surviving actions one at a time.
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
