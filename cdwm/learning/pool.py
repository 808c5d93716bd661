"""Fresh training targets for old experience.

Every so often a pool of segments is drawn from the replay, and each of its states is encoded
and searched once with the current agent. The next batches all come from that pool. Unrolls
overlap, so one encoding and one search serve up to `unroll_steps + 1` of them.
"""

import copy
import functools
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from cdwm.agent import Agent
from cdwm.devices.arrays import Array, to_device
from cdwm.devices.setup import mixed_precision, random_state, set_random_state
from cdwm.errors import Diverged
from cdwm.learning.blind import BlindSteps, blind_steps
from cdwm.learning.losses import Batch
from cdwm.learning.own_state import load_own_state, own_state
from cdwm.learning.pixels import motion_map, shift_segments
from cdwm.learning.repeats import count_repeats, label_states, shared_values
from cdwm.learning.replay import Replay, Segments
from cdwm.learning.targets import kept_trace, reanalyse, value_targets
from cdwm.model.bonus import Transitions

_ENCODE_BLOCK, _SEARCH_BLOCK = 64, 256  # on a CPU, sizes that stay in the cache
_MIN_PRIORITY = 0.01
_BLIND_ROLLOUTS = 2_048  # in a pool; with far fewer, their mean would be noisy


class Pool:
    """Reanalysed segments, flattened to `[states, ...]`, and prioritised batches of them."""

    bonus_value: Tensor | None = None  # the target of the bonus's value head, if there is one
    blind: list[Tensor] | None = None  # the fields of `BlindSteps`, with `blind_weight`

    @torch.no_grad()
    def __init__(self, replay: Replay, agent: Agent, rng: np.random.Generator) -> None:
        self.config, self.device = agent.config, agent.device
        segments = self._draw_segments(replay, rng)
        if agent.task.has_images and self.config.max_shift:
            shift_segments(segments.observation, self.config.max_shift, rng)
        self.observation, self.action, self.reward, self.terminal, self.acted = map(
            self._flatten, segments
        )
        self.latent, self.motion = self._encode(agent)
        self._train_bonus(agent, len(replay.stored_steps()[0]))
        labels = None
        if self.config.repeat_exponent and not agent.task.has_images:  # pictures seldom repeat
            labels = label_states(self.observation.numpy(force=True))
        self._make_targets(agent, segments, labels, rng)
        self._prioritise(agent, segments, labels)
        if self.config.blind_weight:
            self._imagine_blind_steps(agent, segments, rng)

    def _draw_segments(self, replay: Replay, rng: np.random.Generator) -> Segments:
        config = self.config
        count, length = config.pool_size // config.segment_length, config.segment_length
        starts = length - config.unroll_steps  # an unroll must end inside its segment
        segments = replay.sample(rng, count, length, starts, int(config.rewarded_share * count))
        while not segments.acted[:, :starts].any():  # a small pool can miss every step
            segments = replay.sample(rng, count, length, starts)
        return segments

    def _encode(self, agent: Agent) -> tuple[Tensor, Tensor | None]:
        """The targets of the latent loss and of the motion loss, for each state."""
        blocks = self.observation.split(_ENCODE_BLOCK if self.device.type == "cpu" else 1024)
        with mixed_precision(self.device, self.config.precision):
            latent = torch.cat([agent.encode(block) for block in blocks])
        if agent.model.motion_head is None:
            return latent, None
        return latent, torch.cat([motion_map(block, agent.task.frames) for block in blocks])

    def _train_bonus(self, agent: Agent, stored: int) -> None:
        """Show the bonus these real transitions. Eq. 4 takes its `mu` and `sigma` from them."""
        if (bonus := agent.bonus) is None:
            return
        rows = self.acted.nonzero()[:, 0]
        steps = replace(self.transitions(agent, rows), stands_for=stored / len(rows))
        if vars(bonus).get("_calls_backward"):
            with torch.enable_grad():
                return bonus.observe_transitions(steps)
        # Without gradients, a bonus can change its weights in place. If it turns out to call
        # `backward` instead, its first try is undone, and it gets gradients from then on.
        before = copy.deepcopy(bonus.state_dict()), own_state(bonus), random_state(self.device)
        try:
            bonus.observe_transitions(steps)
        except RuntimeError as error:
            if "does not require grad" not in str(error):
                raise
            bonus.load_state_dict(before[0])
            load_own_state(bonus, before[1], self.device)
            set_random_state(before[2], self.device)
            vars(bonus)["_calls_backward"] = True
            self._train_bonus(agent, stored)

    @torch.no_grad()
    def transitions(self, agent: Agent, rows: Tensor) -> Transitions:
        state, action, next_state = self.latent[rows], self.action[rows], self.latent[rows + 1]
        splits = map(agent.model.dynamics.split, self._blocks(state), self._blocks(action))
        drift, effect = map(torch.cat, zip(*splits, strict=True))
        error, outcome = (
            next_state - (state + drift + effect),
            (self.reward[rows], self.terminal[rows]),
        )
        return Transitions(
            state, action, *outcome, next_state, effect, error, self.observation, rows
        )

    def _make_targets(
        self, agent: Agent, segments: Segments, labels: Array | None, rng: np.random.Generator
    ) -> None:
        """The policy's target `[states, actions]` and each value's target `[states]`."""
        config, shape = self.config, segments.acted.shape

        def returns(reward: Array, blend: float | Array, values: Array) -> Array:
            paid = segments._replace(reward=reward.reshape(shape)), values.reshape(shape)
            return value_targets(*paid, config.discount, config.td_steps, blend).ravel()

        policy, *values = reanalyse(agent, self._blocks(self.latent), rng)
        policy += config.policy_smoothing * (1 / agent.task.num_actions - policy)
        self.policy = self._flatten(policy.reshape(*shape, -1).astype(np.float32))
        blend: float | Array = config.td_lambda
        if config.trace_cut:
            estimates = values[0].reshape(shape), self._recorded_q(agent).reshape(shape)
            blend *= kept_trace(segments, *estimates, config.discount, config.trace_cut)
        back_up = functools.partial(returns, segments.reward, blend)
        value = back_up(values[0]) if labels is None else shared_values(labels, values[0], back_up)
        self.value = to_device(value.astype(np.float32), self.device)
        if config.bonus_in_returns:  # old steps are paid today's bonus
            bonus = agent.imagine(self.latent, self.action, weight=1).bonus
            value = returns(bonus.numpy(force=True), config.td_lambda, values[1])
            self.bonus_value = to_device(value.astype(np.float32), self.device)

    def _recorded_q(self, agent: Agent) -> Array:
        """Each recorded action's value `[states]`, from one imagined step: search may skip it."""
        with mixed_precision(self.device, self.config.precision):
            steps = map(agent.imagine, self._blocks(self.latent), self._blocks(self.action))
            return torch.cat([s.reward + s.discount * s.value for s in steps]).numpy(force=True)

    def _prioritise(self, agent: Agent, segments: Segments, labels: Array | None) -> None:
        """Prioritised replay (Schaul et al., 2016): each start's probability and loss weight."""
        config, length = self.config, self.config.segment_length
        has_room = np.arange(length) < length - config.unroll_steps
        self.starts = np.flatnonzero(segments.acted & has_room)
        rarity = np.ones(len(self.starts))
        if labels is not None:
            repeats = count_repeats(labels[self.starts], segments.action.ravel()[self.starts])
            rarity = repeats**-config.repeat_exponent
        error = (agent.model.predict(self.latent)[1] - self.value).abs()
        self.value_error = error.cpu().numpy()[self.starts].astype(np.float64)
        if not np.isfinite(self.value_error).all():
            raise Diverged
        priority = (self.value_error + _MIN_PRIORITY) ** config.priority_exponent
        self.probability = rarity * priority / (rarity * priority).sum()
        weight = (self.probability / rarity) ** -config.importance_exponent
        self.weight = (weight / (self.probability @ weight)).astype(np.float32)  # mean 1 as drawn

    def _imagine_blind_steps(
        self, agent: Agent, segments: Segments, rng: np.random.Generator
    ) -> None:
        """Roll on at random from recorded steps, as deep as an unroll goes."""
        starts = np.flatnonzero(segments.acted & ~segments.terminal)
        if len(starts) == 0:  # every episode is one step long, so any step will do
            starts = self.starts
        shape = max(self.config.unroll_steps - 1, 1), _BLIND_ROLLOUTS
        rows = to_device(rng.choice(starts, _BLIND_ROLLOUTS), self.device)
        actions = to_device(rng.integers(agent.task.num_actions, size=shape), self.device)
        with mixed_precision(self.device, self.config.precision):
            imagined = agent.model.dynamics(self.latent[rows], self.action[rows])
            steps, lasts = blind_steps(agent.model, imagined, self.latent[rows + 1], actions)
        happened = to_device(rng.random(len(lasts)), self.device) < lasts
        self.blind = [part[happened] for part in steps]

    def _sample_blind(self, rng: np.random.Generator) -> BlindSteps | None:
        if self.blind is None:
            return None
        rows = to_device(rng.integers(len(self.blind[0]), size=self.config.batch_size), self.device)
        return BlindSteps(*(part[rows] for part in self.blind))

    def _blocks(self, rows: Tensor) -> tuple[Tensor, ...]:
        return rows.split(_SEARCH_BLOCK if self.device.type == "cpu" else self.config.pool_size)

    def _flatten(self, array: Array | Tensor) -> Tensor:
        return to_device(array, self.device).flatten(0, 1)

    def sample(self, rng: np.random.Generator) -> Batch:
        """Draw unrolls, more often where the value head is more wrong."""
        drawn = rng.choice(len(self.starts), self.config.batch_size, p=self.probability)
        offsets = np.arange(self.config.unroll_steps + 1)[:, None]
        states = to_device(self.starts[drawn] + offsets, self.device)
        steps = states[:-1]
        terminal, happened = self.terminal[steps], self.acted[steps]
        happened[1:] &= ~terminal[:-1]
        other = None
        if self.config.max_shrinkage:
            half = len(drawn) // 2  # the penalty makes four predictions for each
            other = to_device(rng.integers(self.policy.shape[1], size=half), self.device)
        return Batch(
            observation=self.observation.index_select(0, states[0]),
            weight=to_device(self.weight[drawn], self.device),
            action=self.action[steps],
            reward=self.reward[steps],
            terminal=terminal,
            happened=happened.cumprod(0).bool(),
            latent=self.latent[states],
            policy=self.policy[states],
            value=self.value[states],
            motion=None if self.motion is None else self.motion[states],
            row=states[0],
            bonus_value=None if self.bonus_value is None else self.bonus_value[states],
            other_action=other,
            blind=self._sample_blind(rng),
        )

    def state_dict(self) -> dict[str, Any]:
        return {name: part for name, part in vars(self).items() if name not in ("config", "device")}

    @classmethod
    def from_state_dict(cls, state: dict[str, Any], agent: Agent) -> "Pool":
        pool = cls.__new__(cls)
        pool.config, pool.device = agent.config, agent.device
        for name, part in state.items():
            setattr(pool, name, part.to(pool.device) if isinstance(part, Tensor) else part)
        if pool.blind is not None:
            pool.blind = [part.to(pool.device) for part in pool.blind]
        return pool
