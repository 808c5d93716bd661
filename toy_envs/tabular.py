"""The theorem's own estimator: plain means, with no network in the way."""

import numpy as np

from toy_envs._drawing import Array
from toy_envs.scm import Transitions


def tabular_split(data: Transitions, cell: Array | None = None) -> tuple[Array, Array]:
    """Eq. 19 and 21 by counting: drift `[cells, dimensions]`, effects `[cells, actions, ...]`.

    Rows with the same `cell` count as one state; by default, rows with equal states do. Cells
    come in sorted order. What was never tried is NaN: it is not identified.
    """
    cells, index = np.unique(data.state if cell is None else cell, axis=0, return_inverse=True)
    shape = len(cells), data.world.num_actions
    totals, counts = np.zeros((*shape, data.world.dimensions)), np.zeros((*shape, 1))
    np.add.at(totals, (index.ravel(), data.action), data.next_state - data.state)
    np.add.at(counts, (index.ravel(), data.action), 1)
    means = totals / np.where(counts > 0, counts, np.nan)
    return means[:, 0], means - means[:, :1]
