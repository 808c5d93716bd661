"""Two textbook estimates to set beside the network's: a difference of means, and a regression."""

import numpy as np

from cdwm.devices.arrays import Array
from cdwm.identify.data import Data
from cdwm.identify.groups import held_out, rows_of, t_factors
from cdwm.identify.units import column_spread


def linear_residuals(data: Data, inputs: Array) -> tuple[Array, Array, Array]:
    """The design `[rows, actions + inputs]`, its pseudo-inverse transposed, and the residuals."""
    actions = np.eye(len(data.labels))[data.action]
    design = np.hstack([actions, (inputs - inputs.mean(0)) / column_spread(inputs)])
    pull = design @ np.linalg.pinv(design.T @ design, 1e-10, hermitian=True)
    change = _standardised_change(data)
    return design, pull, change - design @ (pull.T @ change)


def _standardised_change(data: Data) -> Array:
    change = data.next_state - data.state
    return (change - change.mean(0)) / column_spread(change)


def regress(data: Data, inputs: Array, noop: int | None, group: Array | None) -> Array:
    """Each action's effect by least squares, as `[value, low, high] x [actions] x [dimensions]`.

    The change is regressed on the action and `inputs`; with no inputs, that is a difference of
    means. The 95% intervals let the noise vary between rows (HC2), and be shared in a `group`.
    """
    actions, change = np.eye(len(data.labels)), _standardised_change(data)
    design, pull, residual = linear_residuals(data, inputs)
    if group is None:
        residual /= np.sqrt(1 - (pull * design).sum(1, keepdims=True).clip(max=0.99))
    else:
        for rows in rows_of(group):
            residual[rows] = held_out(residual[rows], design[rows], pull[rows])

    # Each effect is a weighted sum of the rows' changes.
    contrasts = actions - (actions.mean(0) if noop is None else actions[noop])
    weights = contrasts @ pull[:, : len(actions)].T
    member = np.arange(len(change)) if group is None else group
    errors = [
        [np.linalg.norm(np.bincount(member, weight * column)) for column in residual.T]
        for weight in weights
    ]
    value, margin = weights @ change, t_factors(data.action, group, noop)[:, None] * errors
    return np.stack([value, value - margin, value + margin]) * column_spread(
        data.next_state - data.state
    )
