"""Models to compare with, made from the audit's own play: never from its branches."""

import torch

from cdwm.agent import Agent
from cdwm.audits.evidence import Truth
from cdwm.bonus import AgencyBonus
from cdwm.dynamics import DualPathDynamics, Dynamics, MonolithicDynamics

_UPDATES, _BATCH, _LEARNING_RATE = 400, 128, 3e-3


@torch.enable_grad()
def refitted(
    kind: type[DualPathDynamics | MonolithicDynamics], agent: Agent, truth: Truth, noop: int
) -> Dynamics:
    """A new dynamics for the agent's frozen latents, by Eq. 16."""
    state, action, next_state = truth.played
    config = agent.config
    dynamics = kind(config.latent_size, agent.task.num_actions, config.hidden_size, noop=noop)
    optimiser = torch.optim.AdamW(dynamics.parameters(), weight_decay=0.1, fused=True)
    for update in range(_UPDATES if len(state) else 0):
        optimiser.param_groups[0]["lr"] = _LEARNING_RATE * (1 - update / _UPDATES)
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
