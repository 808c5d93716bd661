"""The tree work of Algorithm 2, compiled by numba: one walk down and one walk up per root."""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar, cast

import numba
import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
F = TypeVar("F", bound=Callable[..., Any])

UNEXPANDED = -1
PUCT_C_INIT, PUCT_C_BASE = 1.25, 19_652  # Schrittwieser et al. (2020)
GUMBEL_C_VISIT, GUMBEL_C_SCALE = 50.0, 0.1  # Danihelka et al. (2022), for Atari


def _compiled(function: F) -> F:
    try:
        return cast(F, numba.njit(cache=True)(function))
    except RuntimeError:  # there is nowhere to write the cache
        return cast(F, numba.njit(function))


class Trees(NamedTuple):
    """One tree per root. Node 0 is the root and simulation `i` adds node `i + 1`."""

    parent: Array  # [batch, nodes]
    action: Array  # [batch, nodes], the action that leads here
    reward: Array  # [batch, nodes], for arriving here
    discount: Array  # [batch, nodes], on all that follows
    value: Array  # [batch, nodes], the value head's estimate
    prior: Array  # [batch, nodes, actions], probabilities
    child: Array  # [batch, nodes, actions]
    visits: Array  # [batch, nodes, actions]
    returns: Array  # [batch, nodes, actions], summed over visits, bonus included
    root_bonus: Array  # [batch, actions], the bonus's part of the root's `returns`


def empty_trees(batch: int, nodes: int, actions: int) -> Trees:
    return Trees(
        parent=np.zeros((batch, nodes), np.int64),
        action=np.zeros((batch, nodes), np.int64),
        reward=np.zeros((batch, nodes)),
        discount=np.zeros((batch, nodes)),
        value=np.zeros((batch, nodes)),
        prior=np.zeros((batch, nodes, actions)),
        child=np.full((batch, nodes, actions), UNEXPANDED, np.int32),
        visits=np.zeros((batch, nodes, actions), np.int32),
        returns=np.zeros((batch, nodes, actions)),
        root_bonus=np.zeros((batch, actions)),
    )


@_compiled
def _puct_scores(
    prior: Array, visits: Array, returns: Array, value: float, min_range: float, out: Array
) -> None:
    """`Q + U` (line 6), with Q scaled to [0, 1] among a node and its visited children."""
    total = visits.sum()
    low = high = (value + returns.sum()) / (1 + total)
    for a in range(len(out)):
        if visits[a]:
            low, high = min(low, returns[a] / visits[a]), max(high, returns[a] / visits[a])
    c = (PUCT_C_INIT + np.log((total + 2 + PUCT_C_BASE) / PUCT_C_BASE)) * np.sqrt(total + 1)
    for a in range(len(out)):
        q = (returns[a] / visits[a] - low) / max(high - low, min_range) if visits[a] else 0.0
        out[a] = q + c * prior[a] / (1 + visits[a])


@_compiled
def _gumbel_advantages(
    prior: Array, visits: Array, returns: Array, value: float, min_range: float, out: Array
) -> None:
    """What search adds to each action's logit: its completed Q, scaled (Danihelka et al.)."""
    total, seen_prior, seen_q = 0, 0.0, 0.0
    for a in range(len(out)):
        if visits[a]:
            out[a] = returns[a] / visits[a]
            total += visits[a]
            seen_prior += prior[a]
            seen_q += prior[a] * out[a]
    unseen_q = (value + total * seen_q / seen_prior) / (1 + total) if total else value
    for a in range(len(out)):
        if not visits[a]:
            out[a] = unseen_q
    low = out.min()
    scale = (GUMBEL_C_VISIT + visits.max()) * GUMBEL_C_SCALE / max(out.max() - low, min_range)
    for a in range(len(out)):
        out[a] = (out[a] - low) * scale


@_compiled
def select(
    trees: Trees,
    leaf: int,
    gumbel: bool,
    root_logits: Array,
    root_visits: int,
    tie_noise: Array,
    min_range: float,
) -> None:
    """Walk down to an unexpanded edge and attach node `leaf` to it (lines 4 to 9).

    Under Gumbel, the root takes the best of the actions that have `root_visits` visits.
    """
    batch, _, actions = trees.prior.shape
    scores = np.empty(actions)
    for b in range(batch):
        node = 0
        while node != leaf:
            prior, visits, returns = (
                trees.prior[b, node],
                trees.visits[b, node],
                trees.returns[b, node],
            )
            if not gumbel:
                _puct_scores(prior, visits, returns, trees.value[b, node], min_range, scores)
            else:
                _gumbel_advantages(prior, visits, returns, trees.value[b, node], min_range, scores)
                if node == 0:
                    for a in range(actions):
                        scores[a] += root_logits[b, a] if visits[a] == root_visits else -np.inf
                else:  # take the action whose share of visits lags the improved policy most
                    top = scores.max()
                    for a in range(actions):
                        scores[a] = prior[a] * np.exp(scores[a] - top)
                    mass, total = scores.sum(), visits.sum()
                    for a in range(actions):
                        scores[a] = scores[a] / mass - visits[a] / (1 + total)
            for a in range(actions):
                scores[a] += tie_noise[b, (a + node) % actions]
            best = scores.argmax()
            if trees.child[b, node, best] == UNEXPANDED:
                trees.child[b, node, best] = leaf
                trees.parent[b, leaf], trees.action[b, leaf] = node, best
            node = trees.child[b, node, best]


@_compiled
def back_up(trees: Trees, leaf: int, bonus: Array) -> None:
    """Carry `r + bonus + gamma v` from the new leaf to the root (lines 14 and 15).

    As printed, a simulation earns the bonus of its last edge only.
    """
    for b in range(len(bonus)):
        node, extra = leaf, bonus[b]
        total = trees.reward[b, leaf] + trees.discount[b, leaf] * trees.value[b, leaf]
        while True:
            action, node = trees.action[b, node], trees.parent[b, node]
            trees.visits[b, node, action] += 1
            trees.returns[b, node, action] += total + extra
            if node == 0:
                trees.root_bonus[b, action] += extra
                break
            total = trees.reward[b, node] + trees.discount[b, node] * total
            extra *= trees.discount[b, node]


@_compiled
def root_advantages(trees: Trees, min_range: float) -> Array:
    """`_gumbel_advantages` at every root, `[batch, actions]`."""
    out = np.empty_like(trees.root_bonus)
    for b in range(len(out)):
        prior, visits, returns = trees.prior[b, 0], trees.visits[b, 0], trees.returns[b, 0]
        _gumbel_advantages(prior, visits, returns, trees.value[b, 0], min_range, out[b])
    return out
