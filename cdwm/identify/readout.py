"""With its hidden layers held fixed, a dynamics is a linear regression in its output layers.

That gives two things cheaply: an exact finish to gradient descent, and standard errors without
training a network for each resample of the rows.
"""

import copy
from collections.abc import Iterable, Iterator
from typing import Any

import torch
from torch import Tensor, nn

from cdwm.devices.arrays import Array
from cdwm.identify.groups import MOST_GROUPS, held_out, rows_of
from cdwm.model.dynamics import DualPathDynamics, Dynamics

BLOCK = 4_096  # rows at a time, so that memory does not grow with the data
_DAMPING = 1.0  # in squared standardised units: about one row's worth of doubt
_INTERVAL_DAMPING = 1e-3  # less, because gradient descent has fitted some noise already
_SHARED_DAMPING = 0.1


def _output_layers(dynamics: Dynamics) -> list[nn.Linear]:
    if isinstance(dynamics, DualPathDynamics):
        return [dynamics.env_path[-1], dynamics.agent_path.output]  # type: ignore[list-item]
    return [dynamics.g.output]  # type: ignore[list-item, union-attr]


def _weights(dynamics: Dynamics) -> list[Tensor]:
    """Views of the output weights, each `[dimensions, features]`."""
    parameters = [p for layer in _output_layers(dynamics) for p in layer.parameters()]
    return [p.data.view(len(p), -1) for p in parameters]


class Readout:
    """The regression of `change` on a dynamics' hidden features, anchor's penalty included."""

    @torch.no_grad()
    def __init__(
        self,
        dynamics: Dynamics,
        state: Tensor,
        action: Tensor,
        change: Tensor,
        anchor_weight: float,
        design_effect: float = 1.0,
    ) -> None:
        self.dynamics, self.state, self.action, self.change = dynamics, state, action, change
        # Assumption (vi-b) holds for a penalty of any weight, so damping must yield to a faint one.
        is_penalty = getattr(dynamics, "anchor", None) == "penalty" and anchor_weight > 0
        self.damping = _DAMPING * (min(max(anchor_weight, 1e-6), 1) if is_penalty else 1)
        # Rows that share their noise would let the regression learn each group's by heart.
        self.damping *= design_effect
        self.interval_damping = _INTERVAL_DAMPING + _SHARED_DAMPING * (design_effect - 1)
        # A twin whose output weights are the identity returns the features themselves.
        self.widths = [weight.shape[1] for weight in _weights(dynamics)]
        self.twin, self.identity = copy.deepcopy(dynamics), torch.eye(sum(self.widths))
        parameters = [p for layer in _output_layers(self.twin) for p in layer.parameters()]
        for parameter, block in zip(parameters, self.identity.split(self.widths, 1), strict=True):
            parameter.data = block.contiguous().view(len(block), *parameter.shape[1:])

        self.gram = torch.zeros_like(self.identity, dtype=torch.float64)
        self.moment = self.gram.new_zeros(len(self.gram), change.shape[1])
        for rows, features in self._blocks():
            self.gram += features.T @ features
            self.moment += features.T @ change[rows].double()
            if isinstance(self.twin, DualPathDynamics):
                penalised = self.twin.penalised_effect(state[rows], action[rows])
                if penalised is not None:
                    self.gram += anchor_weight * penalised.double().T @ penalised.double()

    def _blocks(self, pieces: Iterable[Any] | None = None) -> Iterator[tuple[Any, Tensor]]:
        """Some rows at a time, and their features."""
        for rows in pieces or (slice(i, i + BLOCK) for i in range(0, len(self.state), BLOCK)):
            drift, effect = self.twin.split(self.state[rows], self.action[rows])
            yield rows, (drift + effect).double()

    @torch.no_grad()
    def solve(self) -> None:
        """Move the output weights to the optimum, by the shortest way where it is not unique."""
        weights = _weights(self.dynamics)
        gradient = self.moment - self.gram @ torch.cat(weights, 1).T.double()
        step = torch.linalg.solve(self.gram + self.damping * self.identity.double(), gradient)
        for weight, part in zip(weights, step.T.split(self.widths, 1), strict=True):
            weight += part

    @torch.no_grad()
    def means_and_errors(
        self,
        num_actions: int,
        reference: int,
        trend: Tensor,
        group: Array | None = None,
    ) -> tuple[Array, Array]:
        """The mean drift, each action's mean effect, and its mean effect where it was taken.

        That is `[1 + 2 * actions, dimensions]`. Also returns their standard errors, from how far
        each row moves them, to first order. Rows of one `group` move them together.
        `trend` is the part of each row's drift that the network leaves out.
        """
        count, weights = len(self.state), torch.cat(_weights(self.dynamics), 1).T.double()
        member = (torch.arange(count) if group is None else torch.from_numpy(group)) % MOST_GROUPS
        groups, taken = int(member.max()) + 1, torch.bincount(self.action).tolist()

        def parts(rows: slice) -> Iterator[tuple[int, Tensor, Tensor]]:
            """For each mean: its index, the rows' features, and the rows' shares in it."""
            state = self.state[rows]
            evenly = weights.new_full((len(state),), 1 / count)
            yield 0, self.twin.split(state, torch.full((len(state),), reference))[0], evenly
            for action in range(num_actions):
                effect = self.twin.split(state, torch.full((len(state),), action))[1]
                yield 1 + action, effect, evenly
                treated = (self.action[rows] == action).double() / taken[action]
                yield 1 + num_actions + action, effect, treated

        # A row moves a mean twice: as one of the states averaged over, and through the weights.
        sums = weights.new_zeros(groups, 1 + 2 * num_actions, weights.shape[1])
        shares = weights.new_zeros(groups, 1 + 2 * num_actions)
        mean_features = weights.new_zeros(1 + 2 * num_actions, len(weights))
        sums[:, 0].index_add_(0, member, trend / count)
        for start in range(0, count, BLOCK):
            rows = slice(start, start + BLOCK)
            for index, features, share in parts(rows):
                weighted = features.double() * share[:, None]
                mean_features[index] += weighted.sum(0)
                sums[:, index].index_add_(0, member[rows], weighted @ weights)
                shares[:, index].index_add_(0, member[rows], share)
        means = sums.sum(0)
        sums -= shares[:, :, None] * means

        inverse = torch.linalg.inv(self.gram + self.interval_damping * self.identity)
        for rows, features in self._blocks(None if group is None else rows_of(group)):
            pull, residual = features @ inverse, self.change[rows] - features @ weights
            reach = pull @ mean_features.T  # how far each row's residual moves each mean
            if group is None:
                residual /= 1 - (pull * features).sum(-1, keepdim=True).clamp(max=0.9)  # held out
                sums.index_add_(0, member[rows], reach[:, :, None] * residual[:, None])
            else:
                arrays = residual.numpy(), features.numpy(), pull.numpy()
                sums[member[rows[0]]] += reach.T @ torch.from_numpy(held_out(*arrays))
        variances = (sums - sums.mean(0)).square().sum(0) * groups / max(groups - 1, 1)
        return means.numpy(), variances.sqrt().numpy()
