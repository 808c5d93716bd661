"""Algorithm 1: play by search, store the steps, and learn from replayed ones."""

from dataclasses import replace
from typing import Any

import numpy as np
from torch import Tensor

from cdwm.agent import Agent, draw_weighted
from cdwm.devices.arrays import to_device
from cdwm.devices.setup import mixed_precision, random_state, set_random_state
from cdwm.envs import Env
from cdwm.learning.agency_prior import AgencyPrior
from cdwm.learning.collect import Collector, Episode
from cdwm.learning.exploration import Holds
from cdwm.learning.learner import Learner
from cdwm.learning.own_state import load_own_state, own_state
from cdwm.learning.pool import Pool, moved
from cdwm.learning.reanalysis import build_pool, draw_steps
from cdwm.learning.repeats import Tries
from cdwm.learning.replay import DeviceReplay, Replay
from cdwm.learning.shrinkage import Shrinkage
from cdwm.search.masks import obeying

_MOST_FRESH_STEPS = 512


class Callback:
    """What the loop tells the world outside. Override the events that you need."""

    def before_steps(self, loop: "Loop", actions: list[int]) -> None:
        """Each environment is about to take its action."""

    def after_update(self, losses: dict[str, Tensor]) -> None:
        """The learner has taken a gradient step."""

    def after_steps(self, loop: "Loop", ended: list[Episode]) -> None:
        """The environments have stepped, and these episodes have ended."""


class Loop:
    """One run's agent, environments, replay buffer and learner.

    Nothing here reads the clock, and `config.steps` only says where to stop. So a run that was
    stopped, or extended, ends exactly like one that went straight through.
    """

    def __init__(self, agent: Agent, envs: list[Env], *callbacks: Callback) -> None:
        self.agent, self.callbacks = agent, list(callbacks)
        self.rng = np.random.default_rng([agent.config.seed, 0])
        sizes, device = (agent.task, agent.config.replay_capacity, len(envs)), agent.device
        self.replay = Replay(*sizes) if device.type == "cpu" else DeviceReplay(*sizes, device)
        self.collector = Collector(envs, self.replay, agent.config, self.rng)
        holding = agent.config.hold_until_rewards > 0 and not agent.config.init
        self.holds = Holds(agent.config, self.replay, self.rng) if holding else None
        least = 0 if agent.task.has_images else agent.config.least_tries  # pictures seldom repeat
        self.tries = Tries(least, agent.task.num_actions, self.rng) if least else None
        has_prior = agent.uses_prior and agent.task.noop is not None
        self.prior = AgencyPrior(agent.config, self.replay, self.rng) if has_prior else None
        self.learner = Learner(agent)
        self.pool: Pool | None = None
        self.updates, self.stopped = 0, False  # a callback may stop the run early
        self._chosen: list[int] = []  # actions not yet taken, if the run stopped within a round

    @property
    def finished(self) -> bool:
        return self.stopped or self.steps >= self.agent.config.steps

    @property
    def steps(self) -> int:
        return self.collector.steps

    @property
    def reward_scale(self) -> float:
        """The learner's rewards, over the environment's."""
        return self.collector.given_scale * self.replay.scale

    def advance(self) -> None:
        """One step in each environment, and the updates that the steps have earned."""
        config = self.agent.config
        actions, left = self._chosen or self.choose_actions(), config.steps - self.steps
        if not self._chosen:
            for callback in self.callbacks:
                callback.before_steps(self, actions)
            if config.overlap:
                self._learn()  # a GPU only queues these updates, and does them while games step
        before = self.steps
        try:
            ended = self.collector.step(actions[:left])
        finally:  # if an environment fails, the run can be saved and go on from this very action
            self._chosen = actions[self.steps - before :]
        if not config.overlap and not self._chosen:
            self._learn()
        for callback in self.callbacks:
            callback.after_steps(self, ended)

    def _learn(self) -> None:
        config, bonus = self.agent.config, self.agent.bonus
        earned = int((self.steps - config.warmup_steps) * config.updates_per_step)
        if config.reward_scale is None:
            self._suit_the_scale()
        while self.updates < earned:
            if self.pool is None or self.updates % config.reanalyse_every == 0:
                self.refresh_pool()
            assert self.pool is not None
            progress = min(1, self.steps / config.decay_steps)
            losses = self.learner.update(batch := self.pool.sample(config, self.rng), progress)
            if self.learner.bonus_optimiser and bonus is not None and batch.row is not None:
                steps = self.pool.transitions(self.agent.model.dynamics, batch.row)
                losses["bonus"] = self.learner.update_bonus(bonus.learner_loss(steps))
            self.updates += 1
            for callback in self.callbacks:
                callback.after_update(losses)

    def refresh_pool(self) -> Pool:
        """Draw stored steps, show them to the bonus, and then search them for new targets."""
        agent, self.pool = self.agent, None  # free the old one first
        steps = draw_steps(self.replay, agent, self.rng)
        if agent.bonus is not None:  # Eq. 4 takes its `mu` and `sigma` from them
            rows = steps.acted.nonzero()[:, 0]
            rows = rows[:: 8 if agent.uses_prior else 1]  # fewer do, if it is only measured
            share = len(self.replay.stored_steps()[0]) / len(rows)
            transitions = steps.transitions(agent.model.dynamics, rows)
            agent.bonus.observe_transitions(replace(transitions, stands_for=share))
        self.pool = build_pool(steps, agent, self.rng)
        if self.learner.shrinkage is not None:
            self._calibrate(self.learner.shrinkage)
        return self.pool

    def _suit_the_scale(self) -> None:
        if (scale := self.collector.reward_sizes.suitable_scale) != self.replay.scale:
            self.replay.rescale(scale)
            # Values in the old units would live on in the targets that bootstrap from them.
            self.agent.model.forget_rewards()
            self.learner.model.forget_rewards()
            self.pool = None

    def _calibrate(self, shrinkage: Shrinkage) -> None:
        """The steps played since the last pool are the only ones that no update has seen."""
        agent, config = self.agent, self.agent.config
        fresh = min(int(config.reanalyse_every / config.updates_per_step), _MOST_FRESH_STEPS)
        observations, actions = self.replay.newest(fresh, self.rng)
        if len(actions) < 2:  # an interaction needs two states
            return
        others = self.rng.integers(agent.task.num_actions, size=len(actions))
        action, other = (to_device(part, agent.device) for part in (actions, others))
        with mixed_precision(agent.device, config.precision):
            state, next_state = (agent.encode(observations[:, time]) for time in (0, 1))
        shrinkage.calibrate(agent.model.dynamics, state, action, other, next_state)

    def choose_actions(self) -> list[int]:
        observations, masks = self.collector.observations, self.replay.newest_masks()
        agent, log_weights = self.agent, None if self.prior is None else self.prior.weigh()
        if self.steps >= agent.config.warmup_steps or agent.config.init:
            actions = agent.act(
                observations, explore=True, rng=self.rng, action_mask=masks, log_weights=log_weights
            )
        elif log_weights is None:
            actions = self.rng.integers(agent.task.num_actions, size=len(observations))
        else:
            alike = np.ones_like(log_weights)
            actions = draw_weighted(alike, alike, log_weights, agent.config, self.rng)
        chosen = actions.tolist()
        # Where the agent is in control, the prior has seen to it that each action is tried.
        if self.tries is not None and not (self.prior and self.prior.controlled.any()):
            chosen = self.tries.apply(observations, chosen, masks)
        if self.holds is not None:
            chosen = self.holds.apply(chosen, observations)
        chosen = obeying(np.array(chosen), masks, self.rng).tolist()
        if self.tries is not None:
            self.tries.count(observations, chosen)
        return chosen

    def _parts(self) -> dict[str, Any]:
        names = "agent", "learner", "replay", "collector", "holds", "tries", "prior"
        return {name: part for name in names if (part := getattr(self, name)) is not None}

    def state_dict(self) -> dict[str, Any]:
        return {name: part.state_dict() for name, part in self._parts().items()} | {
            "pool": self.pool and vars(self.pool),
            "updates": self.updates,
            "chosen": self._chosen,
            "rng": self.rng.bit_generator.state,
            "own": own_state(self.agent),
            **random_state(self.agent.device),
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.rng.bit_generator.state = state["rng"]
        for name, part in self._parts().items():
            part.load_state_dict(state[name])
        if pool := state["pool"]:
            self.pool = Pool(**{name: moved(x, self.agent.device) for name, x in pool.items()})
        self.updates, self._chosen = state["updates"], state["chosen"]
        load_own_state(self.agent, state["own"], self.agent.device)
        set_random_state(state, self.agent.device)
