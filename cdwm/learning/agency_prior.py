"""The default bonus: spread play over the actions that do something, and that are new.

Eq. 4 makes search greedy about the largest action. This asks the same question, what the action
changes relative to the no-op, but uses the answer as a prior over the actions played in training:

    weight(s, a) = (0.1 + agency(s, a)) / ((1 + tries of a at s) * (1 + visits to its outcome))^2

Tries and visits are counted within the episode. Both halves read only the features that the agent
controls, so a world that moves or flickers by itself earns nothing. Targets never see the weights,
so they cannot be learned for good.
"""

import zlib
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits as binary_loss

from cdwm.config import Config
from cdwm.devices.arrays import Array
from cdwm.devices.setup import seeded
from cdwm.learning.replay import Replay
from cdwm.model.networks import mlp

_IDLE_WEIGHT = 0.1  # an action that is predicted to do nothing is still tried
_SLOTS = 2**16  # states whose outcomes are remembered; a new state takes the place of an old one
_MOST_DRIFT = 0.01  # the share of no-ops that may change any controlled feature
_LEAST_SHARE = 0.5  # of what actions do to a picture, that its controlled pixels must show
_HIDDEN_SIZE, _BATCH_SIZE, _LEARNING_RATE = 64, 64, 3e-3
_SPENT = 0.01  # of its strength, below which the prior stops working altogether


class Control:
    """Eq. 3's split in the observation's own units: which features change only by the action."""

    def __init__(self, features: int, num_actions: int, noop: int) -> None:
        self.noop = noop
        self.changes = np.zeros((num_actions, features), np.float32)
        self.tries = np.zeros((num_actions, 1), np.float32)

    def add(self, action: int, changed: Array) -> None:
        self.changes[action] += changed
        self.tries[action] += 1

    def features(self, least_share: float = 0.0) -> Array:
        """True for each feature that some action changes, and that the no-op all but never does.

        All are false unless such features show `least_share` of the changes that actions add.
        """
        rates = self.changes / self.tries.clip(1)
        drift, most = rates[self.noop], rates.max(0)
        order = np.argsort(drift / most.clip(1e-9), kind="stable")  # the least restless first
        still = np.empty(len(order), bool)
        still[order] = drift[order].cumsum() <= _MOST_DRIFT
        controlled, added = still & (most > 2 * drift), most - drift
        return controlled & (added[controlled].sum() >= least_share * added.sum())


class Counts:
    """What each environment has done in its current episode. A state is a checksum."""

    def __init__(self, num_envs: int, num_actions: int) -> None:
        self.tries: list[dict[int, list[int]]] = [{} for _ in range(num_envs)]  # by state
        self.outcomes = np.zeros((_SLOTS, num_actions), np.uint32)  # the latest, in any episode

    def add(self, env: int, state: int, action: int, next_state: int) -> None:
        self.tries[env].setdefault(state, [0] * self.outcomes.shape[1])[action] += 1
        self.outcomes[state % _SLOTS, action] = next_state

    def novelty(self, env: int, state: int) -> Array:
        """For each action, `[actions]`: 1 if it is untried here and leads to no state seen."""
        tries, outcomes = self.tries[env], self.outcomes[state % _SLOTS].tolist()
        visits = np.array([sum(tries.get(after, ())) + (after == state) for after in outcomes])
        return ((1.0 + np.array(tries.get(state, 0))) * (1 + visits)) ** -2


class AgencyPrior:
    """Weighs the actions of each environment in training, from the steps in `replay`."""

    def __init__(self, config: Config, replay: Replay, rng: np.random.Generator) -> None:
        self.config, self.replay, self.rng, task = config, replay, rng, replay.task
        assert task.noop is not None
        features, envs = replay.frame[0, 0].size, len(replay.written)
        self.control = Control(features, task.num_actions, task.noop)
        self.controlled = self.control.features()
        with seeded(torch.device("cpu"), config.seed):
            self.head = mlp(features, _HIDDEN_SIZE, task.num_actions, zero_output=True)
        self.optimiser = torch.optim.Adam(self.head.parameters(), _LEARNING_RATE, fused=True)
        self.counts = Counts(envs, task.num_actions)
        self.rewards, self.news = [0.0] * envs, 0
        self.weights = np.ones((envs, task.num_actions))

    @property
    def strength(self) -> float:
        """From 1 to 0, as rewards come. One that never varies tells no actions apart."""
        left = 0.5 ** (self.news / 2 / self.config.bonus_half_life)  # a reward comes, and goes
        return left if left > _SPENT else 0.0

    def weigh(self) -> Array | None:
        """Learn from the last round of steps. Returns the log weights `[envs, actions]`, faded.

        None if the prior has nothing to say: it is spent, or the agent controls no feature.
        """
        if not self.strength:
            return None
        envs, now = np.arange(len(self.weights)), self.replay.written - 1
        for env, time in enumerate(now.tolist()):
            self._count(env, time)
        counts_all = self.config.bonus == "counts_only"
        # In a busy picture, a few pixels are still by luck. Counts of those would take all
        # states for one, and so play every action equally often, whatever the policy has learned.
        least_share = _LEAST_SHARE if self.replay.task.has_images else 0.0
        self.controlled = self.control.features(least_share) | counts_all
        self.weights = np.ones_like(self.weights)
        if not self.controlled.any():
            return None
        seen = self._frames(envs, now)
        if not counts_all:
            self._learn()
            self.weights *= (_IDLE_WEIGHT + self.agency(seen)) / (_IDLE_WEIGHT + 1)
        if self.config.bonus != "agency_only":
            self.weights *= [self.counts.novelty(env, self._state(x)) for env, x in enumerate(seen)]
        return self.strength * np.log(self.weights)

    def bonus_of(self, actions: list[int]) -> Array:
        """Each environment's action's weight, faded: from 0 to 1. Figure 5 plots its mean."""
        return self.strength * self.weights[np.arange(len(actions)), actions]

    @torch.no_grad()
    def agency(self, frames: Array) -> Array:
        """How much likelier than the no-op each action is to change a controlled feature.

        `[batch, features]` to `[batch, actions]`. Picking up a key counts as much as a turn.
        """
        chance = self._logits(frames).sigmoid().numpy()
        return (chance - chance[:, [self.control.noop]]).clip(0)

    def _logits(self, frames: Array) -> Tensor:
        seen = torch.from_numpy(frames * self.controlled).float()
        return self.head(seen / 255 if self.replay.task.has_images else seen.asinh())

    def _learn(self) -> None:
        """One gradient step on stored steps, which are labelled by what is now known of control."""
        env, time = self.replay.draw_slots(self.rng, _BATCH_SIZE)
        before, after = self._frames(env, time), self._frames(env, time + 1)
        changed = torch.from_numpy(((before != after) & self.controlled).any(1)).float()
        slots = env, time % self.replay.length
        action = torch.from_numpy(self.replay.action[slots])
        acted = torch.from_numpy(self.replay.acted[slots])
        with torch.enable_grad():
            logits = self._logits(before).gather(1, action[:, None])[:, 0]
            loss = binary_loss(logits, changed, acted.float())
        self.optimiser.zero_grad()
        loss.backward()
        self.optimiser.step()

    def _count(self, env: int, now: int) -> None:
        """Take in an environment's last step, which lies one slot further back if it ended."""
        replay, is_new_episode = self.replay, self.replay.newest_age(env) == 0
        time = now - 1 - is_new_episode
        if time >= 0 and replay.acted[slot := (env, time % replay.length)]:
            before, after = self._frames(np.array([env, env]), np.array([time, time + 1]))
            action, reward = replay.action[slot], float(replay.reward[slot] / replay.scale)
            self.control.add(action, before != after)
            self.counts.add(env, self._state(before), action, self._state(after))
            self.news += not np.isclose(reward, self.rewards[env], atol=0)
            self.rewards[env] = reward
        if is_new_episode:
            self.counts.tries[env] = {}

    def _state(self, frame: Array) -> int:
        return zlib.crc32(np.where(self.controlled, frame, 0).tobytes())

    def _frames(self, env: Array, time: Array) -> Array:
        return self.replay.frame[env, time % self.replay.length].reshape(len(env), -1)

    def state_dict(self) -> dict[str, Any]:
        learned = {"head": self.head.state_dict(), "optimiser": self.optimiser.state_dict()}
        kept = {name: getattr(self, name) for name in ("controlled", "weights", "rewards", "news")}
        return learned | {"control": vars(self.control), "counts": vars(self.counts), "kept": kept}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.head.load_state_dict(state["head"])
        self.optimiser.load_state_dict(state["optimiser"])
        vars(self.control).update(state["control"])
        vars(self.counts).update(state["counts"])
        vars(self).update(state["kept"])
