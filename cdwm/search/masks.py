"""Actions that an environment forbids. A mask is `[batch, actions]`, and true where allowed.

As in MuZero, it applies at the root only: the model cannot know the masks of imagined states.
"""

import numpy as np

from cdwm.devices.arrays import Array, to_device
from cdwm.search.interface import MIN_PRIOR, Plan, Root


def masked_root(root: Root, mask: Array) -> Root:
    forbidden = to_device(~mask, root.logits.device)
    return root._replace(logits=root.logits.masked_fill(forbidden, -1e9))


def restrict(plan: Plan, mask: Array) -> None:
    """Noise or a large Q can draw search to an action with no prior. Take those out, in place."""
    plan.policy[:] = (plan.policy + MIN_PRIOR) * mask
    plan.policy[:] /= plan.policy.sum(1, keepdims=True)
    plan.value[:] = (plan.policy * plan.q).sum(1)
    strayed = ~mask[np.arange(len(mask)), plan.action]
    plan.action[strayed] = plan.policy[strayed].argmax(1)


def obeying(actions: Array, mask: Array | None, rng: np.random.Generator) -> Array:
    """`actions` `[batch]`, with a random allowed one in place of each that is forbidden."""
    if mask is None:
        return actions
    pairs = zip(actions, mask, strict=True)
    return np.array([a if row[a] else rng.choice(np.flatnonzero(row)) for a, row in pairs])
