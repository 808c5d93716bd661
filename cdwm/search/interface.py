"""What goes into a search and what comes out."""

from typing import Any, NamedTuple

import numpy as np
from torch import Tensor

from cdwm.devices.arrays import Array

PUCT_C_INIT, PUCT_C_BASE = 1.25, 19_652  # Schrittwieser et al. (2020)
GUMBEL_C_VISIT, GUMBEL_C_SCALE = 50.0, 0.1  # Danihelka et al. (2022), for Atari
MIN_PRIOR = 1e-30  # keeps logarithms and prior-weighted means finite
DIRICHLET_SHARE, _DIRICHLET_ALPHA = 0.25, 0.3  # of the noise in PUCT's prior at the root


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
    def draw(
        cls, rng: np.random.Generator, batch: int, actions: int, dirichlet: bool = True
    ) -> "Noise":
        """The Dirichlet part is slow to draw, and only PUCT uses it."""
        gumbel, ties = rng.gumbel(size=(batch, actions)), rng.random((batch, actions))
        if not dirichlet:
            return cls(gumbel, np.zeros((batch, actions)), ties)
        return cls(gumbel, rng.dirichlet(np.full(actions, _DIRICHLET_ALPHA), batch), ties)


class Plan(NamedTuple):
    """A search's result. The bonus shapes the choice and the visits; `value` and `q` omit it."""

    action: Array  # [batch]
    policy: Array  # [batch, actions], the improved policy
    value: Array  # [batch], of following that policy
    q: Array  # [batch, actions]; an unvisited action has the mean of the visited
    visits: Array  # [batch, actions]


class Rule(NamedTuple):
    """How trees pick an action. Each noise is a `[batch, actions]` array; on a GPU, a tensor."""

    gumbel: bool  # otherwise PUCT
    min_range: Any  # the floor of the range that normalises Q
    sampling: Any  # added to the root's logits
    ties: Any  # a little noise, rotated from node to node
    dirichlet: Any  # mixed into the root's prior, unless it is None


class RootTotals(NamedTuple):
    """What the simulations left at the roots, each `[batch, actions]`."""

    logits: Array  # of the prior
    visits: Array
    returns: Array  # summed over visits, without the bonus
    advantages: Array  # what Gumbel search adds to each logit, with the bonus
