"""Steps that repeat exactly, as they do in a world with few states.

There play, and so the replay, is mostly copies of the policy's favourite steps. An action that was
tried ten times is badly known, and gets too little of the gradient for even that to be learned. So
it never looks better, and stays rare. The remedy is to try it more, and to replay it more.
"""

import zlib
from collections.abc import Callable

import numpy as np

from cdwm.devices.arrays import Array

_BACKUPS, _MANY_VISITS = 8, 32
_SLOTS = 2**16  # states whose tries are counted; a new state takes the place of an old one


def label_states(observations: Array) -> Array:
    """`[steps, features]` to a number for each, `[steps]`, which equal observations share."""
    labels: dict[bytes, int] = {}
    return np.array([labels.setdefault(row.tobytes(), len(labels)) for row in observations])


def count_repeats(states: Array, actions: Array) -> Array:
    """For each step, how many took its action in its state.

    Outcomes play no part, so replaying by this count leaves what follows an action unbiased.
    """
    pairs = states * (actions.max() + 1) + actions
    return np.bincount(pairs)[pairs]


def shared_values(states: Array, values: Array, back_up: Callable[[Array], Array]) -> Array:
    """One value target for all the steps from a state: the mean of their returns, `[steps]`.

    Otherwise, replaying rare actions more often would draw a state's value towards theirs.
    `back_up` gives the returns that bootstrap from `values`. The mean of many is sure enough to
    bootstrap from in turn, which carries rewards further back at no cost in noise.
    """
    visits, means = np.bincount(states)[states], values
    for _ in range(_BACKUPS):
        returns = back_up(np.where(visits >= _MANY_VISITS, means, values))
        means = np.bincount(states, returns)[states] / visits
    return means


class Tries:
    """Assumption (iii), where states repeat: every action is tried again and again in each.

    After `n` visits to a state, an action with fewer than `least * sqrt(n)` tries there goes next
    (forced exploration, as in Garivier and Kaufmann, 2016). So a few unlucky tries cannot condemn
    an action for ever, and the share of play that this takes falls to nothing.
    """

    def __init__(self, least: float, num_actions: int, rng: np.random.Generator) -> None:
        self.least, self.rng = least, rng
        self.checksums = np.zeros(_SLOTS, np.int64)  # of the observation that has each slot
        self.counts = np.zeros((_SLOTS, num_actions), np.int32)

    def apply(
        self, observations: Array, actions: list[int], masks: Array | None = None
    ) -> list[int]:
        """The actions, with each replaced by its state's least tried one if that is overdue."""
        actions = list(actions)
        for env, observation in enumerate(observations):
            counts = self._counts_at(observation)
            tries = counts if masks is None else np.where(masks[env], counts, np.inf)
            if tries.min() + 1 < self.least * np.sqrt(counts.sum()):
                actions[env] = int(self.rng.choice(np.flatnonzero(tries == tries.min())))
        return actions

    def count(self, observations: Array, actions: list[int]) -> None:
        for observation, action in zip(observations, actions, strict=True):
            self._counts_at(observation)[action] += 1

    def _counts_at(self, observation: Array) -> Array:
        checksum = zlib.crc32(observation.tobytes())
        slot = checksum % _SLOTS
        if self.checksums[slot] != checksum:
            self.checksums[slot], self.counts[slot] = checksum, 0
        return self.counts[slot]

    def state_dict(self) -> dict[str, Array]:
        used = np.flatnonzero(self.counts.any(1))
        return {"checksums": self.checksums[used], "counts": self.counts[used]}

    def load_state_dict(self, state: dict[str, Array]) -> None:
        used = state["checksums"] % _SLOTS
        self.checksums[used], self.counts[used] = state["checksums"], state["counts"]
