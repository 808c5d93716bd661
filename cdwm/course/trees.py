"""Watching a search from outside, through its calls to the model."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from cdwm.course.drawing import EFFECT
from cdwm.search import MCTS, Plan, Root, Step
from cdwm.style import METHOD_COLOURS


class Node(NamedTuple):
    parent: int  # 0 is the root, and simulation `i` adds node `i`
    action: int
    reward: float


class Ending(Node):
    """A node where the episode ends. Search may go on below it, but discounts all that to zero."""


def trace_search(
    search: MCTS, root: Root, step: Callable[[Tensor, Tensor], Step], seed: int = 0
) -> tuple[Plan, list[Node]]:
    """Search from one root. The search is given nodes' numbers in place of their states."""
    nodes: list[Node] = []
    states = [root.state]

    def numbered_step(parents: Tensor, actions: Tensor) -> Step:
        result = step(torch.cat([states[parent] for parent in parents.tolist()]), actions)
        columns = parents, actions, result.reward, result.discount
        for *edge, discount in zip(*(column.tolist() for column in columns), strict=True):
            nodes.append(Node(*edge) if discount else Ending(*edge))
        states.extend(result.state.split(1))
        return result._replace(state=torch.arange(len(states) - len(parents), len(states)))

    numbered_root = root._replace(state=torch.zeros(1, dtype=torch.long))
    return search(numbered_root, numbered_step, np.random.default_rng(seed), False), nodes


def draw_tree(axes: Any, nodes: Sequence[Node], names: Sequence[str], bold: int) -> None:
    """An edge's width shows its visits and its colour the action; `bold` gets `f_agent`'s.

    Nodes after an episode's end are left out, though their visits widen the edges above them.
    """
    from matplotlib.collections import LineCollection
    from matplotlib.ticker import MaxNLocator

    children: list[list[int]] = [[] for _ in range(len(nodes) + 1)]
    visits, depth = np.ones(len(nodes) + 1), np.zeros(len(nodes) + 1)
    shown: dict[int, Node] = {}
    for index, node in enumerate(nodes, start=1):
        if node.parent == 0 or (node.parent in shown and type(shown[node.parent]) is not Ending):
            shown[index] = node
            children[node.parent].append(index)
            depth[index] = depth[node.parent] + 1
    for index in range(len(nodes), 0, -1):
        visits[nodes[index - 1].parent] += visits[index]
    across, leaves = np.zeros(len(nodes) + 1), iter(range(len(nodes) + 1))

    def place(index: int) -> float:
        below = [
            place(child) for child in sorted(children[index], key=lambda c: nodes[c - 1].action)
        ]
        across[index] = np.mean(below) if below else next(leaves)
        return across[index]

    place(0)
    places, others = np.stack([across, depth], -1), iter(METHOD_COLOURS[::-1])
    for action, name in enumerate(names):
        own = [index for index, node in shown.items() if node.action == action]
        colour = EFFECT if action == bold else next(others)
        edges = [places[[nodes[index - 1].parent, index]] for index in own]
        axes.add_collection(LineCollection(edges, colors=colour, linewidths=np.sqrt(visits[own])))
        axes.plot([], [], color=colour, linewidth=3, label=name)
    paid = [index for index, node in shown.items() if node.reward > 0]
    axes.scatter(*places[[0, *shown]].T, 8, "0.2", zorder=2)
    axes.scatter(*places[paid].T, 150, "black", marker="*", zorder=3, label="reward")
    axes.set(xticks=[], ylabel="steps imagined")
    # Nothing here fixes the limits, so trees that share an axis get room for the deepest.
    axes.margins(0.07)
    axes.yaxis.set(major_locator=MaxNLocator(integer=True), inverted=True)
