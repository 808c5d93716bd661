"""Search trees on a CPU, compiled by numba: one walk down and one walk up per root.

This is `reference.search` for a batch of roots, written for speed. Read that first.

Node 0 is the root, and simulation `i` adds node `i`. Calling compiled code costs more than a
small tree's walk, and each array passed adds to that. So a node's numbers share one array.
"""

import numpy as np
import torch
from torch import Tensor

from cdwm.devices.arrays import Array
from cdwm.devices.compiling import compiled
from cdwm.search.interface import (
    DIRICHLET_SHARE,
    GUMBEL_C_SCALE,
    GUMBEL_C_VISIT,
    MIN_PRIOR,
    PUCT_C_BASE,
    PUCT_C_INIT,
    Root,
    RootTotals,
    Rule,
    Step,
)

# A node's links. Its children form a chain, from the youngest through each one's sibling.
PARENT, ACTION, CHILD, SIBLING = range(4)
# A node's numbers. All but VALUE belong to the edge that leads to it. RETURNS is summed over
# visits, and BONUS is the bonus's part of it.
VALUE, REWARD, DISCOUNT, VISITS, RETURNS, BONUS = range(6)
_HALVES = {torch.bfloat16, torch.float16}  # numba has neither


class CpuTrees:
    def __init__(self, root: Root, rule: Rule, simulations: int) -> None:
        (batch, actions), nodes = root.logits.shape, simulations + 1
        self.rule = rule
        self.links = np.zeros((batch, nodes, 4), np.int32)
        self.numbers = np.zeros((batch, nodes, 6))
        self.prior = np.empty((batch, nodes, actions))
        prior = np.maximum(root.logits.softmax(-1, torch.float64).numpy(), MIN_PRIOR)
        if rule.dirichlet is not None:
            prior += DIRICHLET_SHARE * (rule.dirichlet - prior)
        self.numbers[:, 0, VALUE], self.prior[:, 0] = _as_array(root.value), prior
        self.logits = np.log(prior)
        self.noisy_logits = self.logits + rule.sampling

        self.scores = np.empty(actions), np.empty(actions)  # room for the walks to work in
        self.batch = batch  # node `n` of tree `b` has its state in row `n * batch + b`
        self.dtype, state = root.state.dtype, _as_array(root.state)  # numpy indexes sooner
        self.states = np.empty((nodes * batch, *state.shape[1:]), state.dtype)
        self.states[:batch] = state

    def select(self, leaf: int, count: int, turn: int) -> tuple[Tensor, Tensor]:
        """Attach `count` nodes to each tree, from `leaf` on.

        Returns the parents' states and the actions to imagine, `count * batch` of each. Under
        Gumbel, the root takes the best of the actions that have had `turn` visits.
        """
        rule, rows = self.rule, np.empty(count * self.batch, np.int64)
        actions = np.empty(count * self.batch, np.int64)
        _walk_down(
            self.links,
            self.numbers,
            self.prior,
            leaf,
            count,
            turn,
            rows,
            actions,
            *self.scores,
            rule.gumbel,
            rule.min_range,
            self.noisy_logits,
            rule.ties,
        )
        state = torch.from_numpy(self.states.take(rows, 0))
        return state.to(self.dtype) if self.dtype in _HALVES else state, torch.from_numpy(actions)

    def expand(self, leaf: int, count: int, step: Step) -> None:
        state, *predictions = map(_as_array, step)
        self.states[leaf * self.batch : (leaf + count) * self.batch] = state
        _walk_up(self.links, self.numbers, self.prior, leaf, count, *predictions)

    def root_totals(self) -> RootTotals:
        shape = self.logits.shape
        totals = np.zeros(shape, np.int32), np.zeros(shape), np.empty(shape)
        _root_totals(self.links, self.numbers, self.prior, self.rule.min_range, *totals)
        return RootTotals(self.logits, *totals)


def _as_array(tensor: Tensor) -> Array:
    return (tensor.float() if tensor.dtype in _HALVES else tensor).numpy()


@compiled
def _puct_scores(
    links: Array, numbers: Array, prior: Array, b: int, node: int, min_range: float, out: Array
) -> None:
    """`Q + U` (line 6), with Q scaled to [0, 1] among a node and its visited children."""
    total, returns, low, high = 0.0, numbers[b, node, VALUE], np.inf, -np.inf
    child = links[b, node, CHILD]
    while child:
        total, returns = total + numbers[b, child, VISITS], returns + numbers[b, child, RETURNS]
        q = numbers[b, child, RETURNS] / numbers[b, child, VISITS]
        low, high = min(low, q), max(high, q)
        child = links[b, child, SIBLING]
    low, high = min(low, returns / (1 + total)), max(high, returns / (1 + total))
    c = (PUCT_C_INIT + np.log((total + 2 + PUCT_C_BASE) / PUCT_C_BASE)) * np.sqrt(total + 1)
    for a in range(len(out)):
        out[a] = c * prior[b, node, a]
    child = links[b, node, CHILD]
    while child:
        a, visits = links[b, child, ACTION], numbers[b, child, VISITS]
        q = (numbers[b, child, RETURNS] / visits - low) / max(high - low, min_range)
        out[a] = q + out[a] / (1 + visits)
        child = links[b, child, SIBLING]


@compiled
def _completed_q(
    links: Array, numbers: Array, prior: Array, b: int, node: int, min_range: float
) -> tuple[float, float, float, float, float]:
    """Gumbel search adds `scale * (Q - low)` to each logit (Danihelka et al., Eq. 8 and 33).

    Returns `scale`, `low`, `high`, the Q of unvisited actions, and the total of visits.
    """
    total = most = seen_prior = seen_q = 0.0
    low, high, children = np.inf, -np.inf, 0
    child = links[b, node, CHILD]
    while child:
        visits, p = numbers[b, child, VISITS], prior[b, node, links[b, child, ACTION]]
        q = numbers[b, child, RETURNS] / visits
        total, most, children = total + visits, max(most, visits), children + 1
        seen_prior, seen_q, low, high = seen_prior + p, seen_q + p * q, min(low, q), max(high, q)
        child = links[b, child, SIBLING]
    unseen_q = (numbers[b, node, VALUE] + total * seen_q / max(seen_prior, MIN_PRIOR)) / (1 + total)
    if children < prior.shape[2]:
        low, high = min(low, unseen_q), max(high, unseen_q)
    scale = (GUMBEL_C_VISIT + most) * GUMBEL_C_SCALE / max(high - low, min_range)
    return scale, low, high, unseen_q, total


@compiled
def _gumbel_root_scores(
    links: Array,
    numbers: Array,
    prior: Array,
    b: int,
    min_range: float,
    logits: Array,
    turn: int,
    out: Array,
) -> None:
    """Sequential halving: only the actions with `turn` visits compete."""
    scale, low, _, unseen_q, _ = _completed_q(links, numbers, prior, b, 0, min_range)
    for a in range(len(out)):
        out[a] = -np.inf if turn else logits[b, a] + scale * (unseen_q - low)
    child = links[b, 0, CHILD]
    while child:
        a, visits = links[b, child, ACTION], numbers[b, child, VISITS]
        advantage = scale * (numbers[b, child, RETURNS] / visits - low)
        out[a] = logits[b, a] + advantage if visits == turn else -np.inf
        child = links[b, child, SIBLING]


@compiled
def _gumbel_scores(
    links: Array, numbers: Array, prior: Array, b: int, node: int, min_range: float, out: Array
) -> None:
    """Below the root: how far each action's share of visits lags the improved policy."""
    scale, _, high, unseen_q, total = _completed_q(links, numbers, prior, b, node, min_range)
    unseen_odds = np.exp(scale * min(unseen_q - high, 0))  # one exponential serves them all
    for a in range(len(out)):
        out[a] = prior[b, node, a] * unseen_odds
    child = links[b, node, CHILD]
    while child:
        a, q = links[b, child, ACTION], numbers[b, child, RETURNS] / numbers[b, child, VISITS]
        out[a] = prior[b, node, a] * np.exp(scale * (q - high))
        child = links[b, child, SIBLING]
    share = 1 / out.sum()
    for a in range(len(out)):
        out[a] *= share
    child = links[b, node, CHILD]
    while child:
        out[links[b, child, ACTION]] -= numbers[b, child, VISITS] / (1 + total)
        child = links[b, child, SIBLING]


@compiled
def _child(links: Array, b: int, node: int, action: int) -> int:
    """The node that `action` leads to, or 0 if there is none yet."""
    child = links[b, node, CHILD]
    while child and links[b, child, ACTION] != action:
        child = links[b, child, SIBLING]
    return child


@compiled
def _best(scores: Array, ties: Array, b: int, node: int) -> int:
    best, top, tie = 0, -np.inf, node % len(scores)
    for a in range(len(scores)):
        if scores[a] + ties[b, tie] > top:
            best, top = a, scores[a] + ties[b, tie]
        tie = tie + 1 if tie + 1 < len(scores) else 0
    return best


@compiled
def _walk_down(
    links: Array,
    numbers: Array,
    prior: Array,
    first: int,
    count: int,
    turn: int,
    rows: Array,
    chosen: Array,
    at_root: Array,
    scores: Array,
    gumbel: bool,
    min_range: float,
    root_logits: Array,
    ties: Array,
) -> None:
    """Follow the best scores to an edge that has no node, and put a leaf there (lines 4 to 9)."""
    batch = len(prior)
    for b in range(batch):
        if gumbel:
            _gumbel_root_scores(links, numbers, prior, b, min_range, root_logits, turn, at_root)
        else:
            _puct_scores(links, numbers, prior, b, 0, min_range, at_root)
        for leaf in range(first, first + count):
            node, action = 0, _best(at_root, ties, b, 0)
            at_root[action] = -np.inf  # it has had its turn
            child = _child(links, b, node, action)
            while child:
                node = child
                if gumbel:
                    _gumbel_scores(links, numbers, prior, b, node, min_range, scores)
                else:
                    _puct_scores(links, numbers, prior, b, node, min_range, scores)
                action = _best(scores, ties, b, node)
                child = _child(links, b, node, action)
            links[b, leaf, PARENT], links[b, leaf, ACTION] = node, action
            links[b, leaf, SIBLING], links[b, node, CHILD] = links[b, node, CHILD], leaf
            row = (leaf - first) * batch + b
            rows[row], chosen[row] = node * batch + b, action


@compiled
def _walk_up(
    links: Array,
    numbers: Array,
    prior: Array,
    first: int,
    count: int,
    logits: Array,
    value: Array,
    reward: Array,
    discount: Array,
    bonus: Array,
) -> None:
    """Fill in each leaf, and carry `r + bonus + gamma v` to the root (lines 10 to 15).

    As in Algorithm 2, only the action that creates the new leaf earns a bonus.
    """
    batch, _, actions = prior.shape
    one_each = len(value) == len(reward) == len(discount) == len(bonus) == count * batch
    if logits.shape != (count * batch, actions) or not one_each:
        raise ValueError("A Step needs logits [batch, actions] and the other numbers [batch].")
    for row in range(count * batch):
        b, leaf = row // count, first + row % count  # tree by tree, while it is in the cache
        answer = (leaf - first) * batch + b
        top, mass = logits[answer, 0], 0.0
        for a in range(actions):
            top = max(top, logits[answer, a])
        for a in range(actions):
            prior[b, leaf, a] = np.exp(logits[answer, a] - top)
            mass += prior[b, leaf, a]
        for a in range(actions):
            prior[b, leaf, a] = max(prior[b, leaf, a] * (1 / mass), MIN_PRIOR)
        numbers[b, leaf, VALUE], numbers[b, leaf, REWARD] = value[answer], reward[answer]
        numbers[b, leaf, DISCOUNT] = discount[answer]

        node, total, extra = leaf, np.float64(value[answer]), np.float64(bonus[answer])
        while node:
            total = numbers[b, node, REWARD] + numbers[b, node, DISCOUNT] * total
            numbers[b, node, VISITS] += 1
            numbers[b, node, RETURNS] += total + extra
            numbers[b, node, BONUS] += extra
            node = links[b, node, PARENT]
            extra *= numbers[b, node, DISCOUNT]


@compiled
def _root_totals(
    links: Array,
    numbers: Array,
    prior: Array,
    min_range: float,
    visits: Array,
    returns: Array,
    advantages: Array,
) -> None:
    for b in range(len(prior)):
        scale, low, _, unseen_q, _ = _completed_q(links, numbers, prior, b, 0, min_range)
        for a in range(prior.shape[2]):
            advantages[b, a] = scale * (unseen_q - low)
        child = links[b, 0, CHILD]
        while child:
            a, total = links[b, child, ACTION], numbers[b, child, RETURNS]
            visits[b, a], returns[b, a] = (
                numbers[b, child, VISITS],
                total - numbers[b, child, BONUS],
            )
            advantages[b, a] = scale * (total / visits[b, a] - low)
            child = links[b, child, SIBLING]
