"""Eq. 5: the loss of a model that is unrolled for K steps along recorded actions."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits as binary_loss

from cdwm.config import Config
from cdwm.errors import InputError
from cdwm.learning.blind import BlindSteps, Reveals, latent_error
from cdwm.learning.shrinkage import Shrinkage, predict_with_interaction
from cdwm.model.trust import Trust
from cdwm.model.world_model import WorldModel

_USUAL_MOTION = 0.15  # the share of cells that change in a busy frame


class Batch(NamedTuple):
    """Unrolls of K steps. Time comes first: `[K + 1, batch, ...]` or `[K, batch, ...]`."""

    observation: Tensor  # [batch, ...], where each unroll starts
    weight: Tensor  # [batch], undoes prioritised sampling
    action: Tensor  # [K, batch]
    reward: Tensor  # [K, batch]
    terminal: Tensor  # [K, batch]
    happened: Tensor  # [K, batch], false after the episode's end; the loss ignores those steps
    latent: Tensor  # [K + 1, batch, latent]
    policy: Tensor  # [K + 1, batch, actions]
    value: Tensor  # [K + 1, batch]
    motion: Tensor | None  # [K + 1, batch, cells]
    row: Tensor | None = None  # [batch], where in its pool each unroll starts
    bonus_value: Tensor | None = None  # [K + 1, batch], with `bonus_in_returns`
    other_action: Tensor | None = None  # [batch / 2], drawn at random, with `max_shrinkage`
    blind: BlindSteps | None = None  # [batch, ...], with `blind_weight`


def lambdas(config: Config, has_images: bool) -> dict[str, float]:
    """Each term's weight, by name. The learner and `metrics.csv` take their names from here."""
    # Pictures bring further losses, which would crowd out what the latent must say of the score.
    emphasis = config.reward_emphasis if has_images else 1.0
    weights = {
        "policy": config.policy_weight,
        "value": emphasis * config.value_weight,
        "reward": emphasis * config.reward_weight,
        "ending": emphasis * config.reward_weight,
        "latent": config.latent_weight,
        "entropy": -config.entropy_weight,  # it is a reward
        "spread": config.spread_weight,
        "motion": config.motion_weight,
        "anchor": config.anchor_weight,
    }
    if config.bonus_in_returns:
        weights["bonus_value"] = weights["value"]
    if blind := config.blind_weight_for(has_images):
        weights["blind"] = blind
    if config.one_step_weight:
        weights["one_step"] = config.one_step_weight
    if config.max_shrinkage:
        weights["shrinkage"] = config.latent_weight
    if config.distrust:
        weights["trust"] = 1.0
    return weights


def unrolled_losses(
    model: WorldModel,
    batch: Batch,
    config: Config,
    reveals: Reveals | None = None,
    trust: Trust | None = None,
) -> dict[str, Tensor]:
    """The terms of Eq. 5 and our additions to it, by name and before their lambdas."""
    state = model.encoder(batch.observation)
    unrolled = [state]
    for step, action in enumerate(batch.action):
        after = model.dynamics(state, action)
        if step and reveals is not None:  # the first action was chosen from this very state
            after = after + reveals(state, action)
        unrolled.append(after)
        state = torch.lerp(after.detach(), after, config.unroll_gradient)  # scales the gradient
    states = torch.stack(unrolled)  # [K + 1, batch, latent]

    # Each weight folds in priorities, padding, and the mean over steps and batch.
    start_weight = batch.weight[None] / batch.action.numel()
    step_weight = batch.happened * start_weight  # [K, batch]
    seen_weight = torch.cat([start_weight, step_weight])  # [K + 1, batch]
    live_weight = torch.cat([start_weight, step_weight * ~batch.terminal])

    log_policy = model.policy_head(states).log_softmax(-1, torch.float32)
    outcome = model.outcome_head(states[1:])
    going_on = (~batch.terminal).float()

    terms = {
        "policy": -(batch.policy * log_policy).sum(-1) * live_weight,
        "value": model.scalars.loss(model.value_head(states), batch.value) * live_weight,
        "reward": model.scalars.loss(outcome[..., :-1], batch.reward) * step_weight,
        "ending": binary_loss(outcome[..., -1], going_on, reduction="none") * step_weight,
        "latent": latent_error(states[1:], batch.latent[1:], config) * step_weight,
        "entropy": -(log_policy.exp() * log_policy).sum(-1) * live_weight,
        "spread": _squared_cosines(unrolled[0]) * batch.weight / len(batch.weight),
    }
    if model.motion_head is not None and batch.motion is not None:
        moved = batch.motion.float()
        motion = binary_loss(model.motion_head(states), moved, reduction="none").mean(-1)
        if config.even_changes:
            motion = motion * _evenness(moved.mean(-1))
        terms["motion"] = motion * seen_weight
    if model.bonus_value_head is not None and batch.bonus_value is not None:
        error = model.scalars.loss(model.bonus_value_head(states), batch.bonus_value)
        terms["bonus_value"] = error * live_weight
    if trust is not None:
        with torch.no_grad():
            real_log_policy = model.policy_head(batch.latent[1:]).log_softmax(-1, torch.float32)
        terms["trust"] = trust.loss(states[1:], log_policy[1:], real_log_policy) * live_weight[1:]
    penalty = model.dynamics.penalty(states[:-1].detach().flatten(0, 1), batch.action.flatten())
    if penalty is not None:
        terms["anchor"] = penalty * step_weight.flatten()
    own = {} if model.loss is None else model.loss(states, batch)
    if taken := [name for name in own if name in (*lambdas(config, has_images=True), "bonus")]:
        raise InputError(f"A loss named {taken[0]!r} exists already. Give yours another name.")
    return {name: term.sum() for name, term in (terms | own).items()}


def one_step_losses(
    model: WorldModel, batch: Batch, config: Config, shrinkage: Shrinkage | None
) -> dict[str, Tensor]:
    """Eq. 16 on the target network's latents: the least squares that the theorem is about.

    In Eq. 5 only one step starts from a real state, and the heads' losses outweigh it.
    """
    steps, losses = (batch.latent[0], batch.action[0]), {}
    if shrinkage is None or batch.other_action is None:
        predicted = model.dynamics(*steps)
    else:
        predicted, interaction = predict_with_interaction(
            model.dynamics, *steps, batch.other_action
        )
        losses["shrinkage"] = shrinkage(interaction)
    if config.one_step_weight:
        error = latent_error(predicted, batch.latent[1], config)
        losses["one_step"] = (error * batch.weight).mean()
    return losses


def _evenness(share: Tensor) -> Tensor:
    """A frame's weight in the motion loss, by the share of its cells that changed.

    Each frame then teaches about as much, except that a flash of the whole screen teaches nothing.
    """
    return _USUAL_MOTION * (1 - share) ** 2 / share.clamp(min=_USUAL_MOTION / 10)


def _squared_cosines(states: Tensor) -> Tensor:
    """Each state's mean squared cosine with the others, `[batch]`: 1 when all have collapsed."""
    directions = nn.functional.normalize(states, dim=-1)
    return ((directions @ directions.T).float().square().sum(-1) - 1) / (len(states) - 1)
