"""Building a pool: draw old steps, encode them, and search them with today's weights."""

import functools

import numpy as np
import torch
from torch import Tensor

from cdwm.agent import Agent
from cdwm.devices.arrays import Array, to_device
from cdwm.devices.setup import mixed_precision
from cdwm.errors import Diverged
from cdwm.learning.blind import blind_steps
from cdwm.learning.pixels import motion_map, shift_segments
from cdwm.learning.pool import Pool, Replayed, blocks
from cdwm.learning.repeats import count_repeats, label_states, shared_values
from cdwm.learning.replay import Replay, Segments
from cdwm.learning.targets import kept_trace, reanalyse, value_targets

_MIN_PRIORITY = 0.01
_BLIND_ROLLOUTS = 2_048  # in a pool; with far fewer, their mean would be noisy


@torch.no_grad()
def draw_steps(replay: Replay, agent: Agent, rng: np.random.Generator) -> Replayed:
    """`pool_size` stored states, with the targets of the latent loss and of the motion loss."""
    config, device = agent.config, agent.device
    count, length = config.pool_size // config.segment_length, config.segment_length
    starts = length - config.unroll_steps  # an unroll must end inside its segment
    segments = replay.sample(rng, count, length, starts, int(config.rewarded_share * count))
    while not segments.acted[:, :starts].any():  # a small pool can miss every step
        segments = replay.sample(rng, count, length, starts)
    if agent.task.has_images and config.max_shift:
        shift_segments(segments.observation, config.max_shift, rng)
    fields = {name: part for name, part in segments._asdict().items() if name != "mask"}
    flat = {name: to_device(part, device).flatten(0, 1) for name, part in fields.items()}

    pieces = flat["observation"].split(64 if device.type == "cpu" else 1024)
    with mixed_precision(device, config.precision):
        latent = torch.cat([agent.encode(piece) for piece in pieces])
    motion = None
    if agent.model.motion_head is not None:
        motion = torch.cat([motion_map(piece, agent.task.frames) for piece in pieces])
    masks = None if segments.mask is None else segments.mask.reshape(len(latent), -1)
    return Replayed(**flat, mask=masks, latent=latent, motion=motion)


@torch.no_grad()
def build_pool(steps: Replayed, agent: Agent, rng: np.random.Generator) -> Pool:
    """Those steps, with the targets of the policy and the values, and their priorities."""
    config, device = agent.config, agent.device
    played = steps.action, steps.reward, steps.terminal, steps.acted
    shape = -1, config.segment_length
    segments = Segments(steps.observation, *(x.numpy(force=True).reshape(shape) for x in played))
    labels = None
    if config.repeat_exponent and not agent.task.has_images:  # pictures seldom repeat
        labels = label_states(steps.observation.numpy(force=True))

    def returns(reward: Array, blend: float | Array, values: Array) -> Array:
        paid = segments._replace(reward=reward.reshape(shape)), values.reshape(shape)
        return value_targets(*paid, config.discount, config.td_steps, blend).ravel()

    def as_tensor(target: Array) -> Tensor:
        return to_device(target.astype(np.float32), device)

    policy, q, searched, *of_bonus = reanalyse(agent, blocks(steps.latent), rng, steps.mask)
    agent.suit_the_floor(q)
    policy += config.policy_smoothing * (1 / agent.task.num_actions - policy)
    blend: float | Array = config.td_lambda
    if config.trace_cut:
        estimates = searched.reshape(shape), _recorded_q(steps, agent).reshape(shape)
        blend *= kept_trace(segments, *estimates, config.discount, config.trace_cut)
    back_up = functools.partial(returns, segments.reward, blend)
    shared = back_up(searched) if labels is None else shared_values(labels, searched, back_up)
    value, bonus_value = as_tensor(shared), None
    if config.bonus_in_returns:  # old steps are paid today's bonus
        bonus = agent.imagine(steps.latent, steps.action, weight=1).bonus
        bonus_value = as_tensor(returns(bonus.numpy(force=True), config.td_lambda, *of_bonus))

    has_room = np.arange(config.segment_length) < config.segment_length - config.unroll_steps
    starts = np.flatnonzero(segments.acted & has_room)
    errors = (agent.model.predict(steps.latent)[1] - value).abs().numpy(force=True)
    error, rarity = errors[starts].astype(np.float64), np.ones(len(starts))
    if not np.isfinite(error).all():
        raise Diverged
    if labels is not None:
        repeats = count_repeats(labels[starts], segments.action.ravel()[starts])
        rarity = repeats**-config.repeat_exponent
    # Prioritised replay (Schaul et al., 2016): each start's probability and loss weight.
    priority = rarity * (error + _MIN_PRIORITY) ** config.priority_exponent
    probability = priority / priority.sum()
    weight = (probability / rarity) ** -config.importance_exponent
    return Pool(
        **vars(steps),
        policy=as_tensor(policy),
        value=value,
        bonus_value=bonus_value,
        blind=_blind_rollouts(steps, starts, agent, rng) if config.blind_weight != 0 else None,
        starts=starts,
        value_error=error,
        probability=probability,
        weight=(weight / (probability @ weight)).astype(np.float32),  # mean 1 as drawn
    )


def _recorded_q(steps: Replayed, agent: Agent) -> Array:
    """Each recorded action's value `[states]`, from one imagined step: search may skip it."""
    with mixed_precision(agent.device, agent.config.precision):
        imagine = functools.partial(agent.imagine, weight=0)
        imagined = map(imagine, blocks(steps.latent), blocks(steps.action))
        return torch.cat([s.reward + s.discount * s.value for s in imagined]).numpy(force=True)


def _blind_rollouts(
    steps: Replayed, starts: Array, agent: Agent, rng: np.random.Generator
) -> list[Tensor]:
    """Roll on at random from recorded steps, as deep as an unroll goes."""
    config, device = agent.config, agent.device
    going_on = np.flatnonzero((steps.acted & ~steps.terminal).numpy(force=True))
    # If every episode is one step long, any step will do.
    rows = to_device(rng.choice(going_on if len(going_on) else starts, _BLIND_ROLLOUTS), device)
    shape = max(config.unroll_steps - 1, 1), _BLIND_ROLLOUTS
    actions = to_device(rng.integers(agent.task.num_actions, size=shape), device)
    with mixed_precision(device, config.precision):
        imagined = agent.model.dynamics(steps.latent[rows], steps.action[rows])
        rollouts, lasts = blind_steps(agent.model, imagined, steps.latent[rows + 1], actions)
    happened = to_device(rng.random(len(lasts)), device) < lasts
    return [part[happened] for part in rollouts]
