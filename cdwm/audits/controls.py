"""Models to compare an agent with. A figure means little until the controls have failed it."""

from typing import Any

import numpy as np
import torch

from cdwm.agent import Agent
from cdwm.anchors import usable_anchor
from cdwm.audits.evidence import Evidence, Truth
from cdwm.audits.scores import Predictions, true_paths
from cdwm.model.bonus import AgencyBonus
from cdwm.model.dynamics import DualPathDynamics, Dynamics, MonolithicDynamics

REFITTED = "monolithic", "two paths", "shared anchor"
_BATCH, _LEARNING_RATE = 128, 3e-3


def untrained_like(agent: Agent) -> Agent:
    """A new agent with the same settings. A user's classes need not be importable."""
    own: Any = {name: type(agent.parts[name]) for name in agent.config.own_parts}
    return Agent(agent.task, agent.config, **own)


@torch.enable_grad()
def refitted(
    kind: str, agent: Agent, truth: Truth, noop: int | None, updates: int = 400
) -> Dynamics:
    """A new dynamics for the agent's frozen latents, fitted by Eq. 16 to the unbranched steps."""
    state, action, next_state = truth.played
    sizes = agent.config.latent_size, agent.task.num_actions, agent.config.hidden_size
    anchor = usable_anchor("shared" if kind == "shared anchor" else "hard", noop)
    dynamics = (
        MonolithicDynamics(*sizes, noop=noop)
        if kind == "monolithic"
        else DualPathDynamics(*sizes, noop=noop, anchor=anchor)
    )
    optimiser = torch.optim.AdamW(dynamics.parameters(), weight_decay=0.1, fused=True)
    for update in range(updates if len(state) else 0):
        optimiser.param_groups[0]["lr"] = _LEARNING_RATE * (1 - update / updates)
        rows = torch.randint(len(state), (_BATCH,))
        optimiser.zero_grad()
        (dynamics(state[rows], action[rows]) - next_state[rows]).square().mean().backward()
        optimiser.step()
    return dynamics


@torch.no_grad()
def calibrated_bonus(dynamics: Dynamics, truth: Truth, hash_bits: int) -> AgencyBonus:
    """Eq. 4 for a model that was not trained with it."""
    state, action, _ = truth.played
    bonus = AgencyBonus(state.shape[1], hash_bits)
    if len(state):
        bonus.update(state, dynamics.split(state, action)[1])
    return bonus


def shuffled(found: Predictions, noop: int | None, rng: np.random.Generator) -> Predictions:
    """Knows the state and not the action: each action but the no-op gets another's predictions."""
    states, actions = found.bonus.shape
    order = np.tile(np.arange(actions), (states, 1))
    acting = np.arange(actions) != noop
    order[:, acting] = rng.permuted(order[:, acting], axis=1)
    index = torch.arange(states)[:, None], torch.from_numpy(order)
    return Predictions(found.drift, found.effect[index], found.bonus[index])


def action_only(truth: Truth, evidence: Evidence, noop: int | None) -> Predictions:
    """Knows the action and not the state: a lookup of each action's mean true effect.

    Its bonus is how often the action changed the observation. It is made from the very branches
    that it is scored on, so no model that ignores the state can do better.
    """
    drift, effect = true_paths(truth, evidence, noop)
    valid = torch.from_numpy(evidence.valid)[..., None]
    mean_effect = (effect * valid).sum(0) / valid.sum(0).clamp(min=1)
    changed = torch.from_numpy(evidence.changed[..., 0]).float()
    return Predictions(
        drift.mean(0).expand_as(drift),
        mean_effect.expand_as(effect),
        changed.mean(0).expand_as(changed),
    )
