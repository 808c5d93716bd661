"""Eq. 2 inside the unroll, and its remedy: imagined futures that answer `do(a1), do(a2), ...`.

From its second step on, Eq. 5 pairs an imagined state with an action that was chosen from the real
one. The action gives away what chance did, and a plain unroll learns that news as if it were the
action's effect (Rezende et al., 2020). Two parts keep them apart: `Reveals` takes up the news, and
`blind_loss` teaches the dynamics what follows actions that carry none.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits as binary_loss
from torch.nn.functional import layer_norm

from cdwm.config import Config
from cdwm.model.dynamics import GatedMLP
from cdwm.model.world_model import WorldModel

_HIDDEN_SIZE = 64


class Reveals(nn.Module):
    """What the agent's having chosen an action says about the next state, beyond its effect.

    Only the training unroll adds this. An action that a plan imposes reveals nothing.
    """

    def __init__(self, latent_size: int, num_actions: int) -> None:
        super().__init__()
        self.news = GatedMLP(latent_size, num_actions, _HIDDEN_SIZE)
        nn.init.zeros_(self.news.output.weight)

    def forward(self, imagined: Tensor, action: Tensor) -> Tensor:
        return self.news(layer_norm(imagined, imagined.shape[-1:]), action)


class BlindSteps(NamedTuple):
    """Imagined steps under actions that were drawn without looking, each field `[steps, ...]`."""

    state: Tensor
    action: Tensor
    wanted: Tensor  # the next state, in a rollout that began one real step later


@torch.no_grad()
def blind_steps(
    target: WorldModel, imagined: Tensor, real: Tensor, actions: Tensor
) -> tuple[BlindSteps, Tensor]:
    """Take `actions` `[steps, batch]` from both results of a recorded step, each `[batch, latent]`.

    The rollout from the real result has seen what chance did, so on average it is what the rollout
    from the imagined one should be. That is the g-formula (Robins, 1986), applied to one step of
    chance at a time. Also returns the chance that the episode lasts until each step.
    """
    steps, lasts = [], [real.new_ones(len(real))]
    for action in actions:
        real = target.dynamics(real, action)
        steps.append((imagined, action, real))
        if len(steps) < len(actions):
            imagined = target.dynamics(imagined, action)
            lasts.append(lasts[-1] * target.outcome(real)[1])
    return BlindSteps(*map(torch.cat, zip(*steps, strict=True))), torch.cat(lasts)


def blind_loss(
    model: WorldModel,
    target: WorldModel,
    steps: BlindSteps,
    config: Config,
    lambdas: dict[str, float],
) -> Tensor:
    """Eq. 5, averaged over blind steps. The target network's heads stand in for the data."""
    with torch.no_grad():
        outcome = target.outcome_head(steps.wanted).float()
        value = target.value_head(steps.wanted).float()
        policy = target.policy_head(steps.wanted).softmax(-1, torch.float32)
        goes_on = outcome[:, -1].sigmoid()
    state = model.dynamics(steps.state, steps.action)
    predicted = model.outcome_head(state).float()
    log_policy = model.policy_head(state).log_softmax(-1, torch.float32)
    return (
        lambdas["latent"] * latent_error(state, steps.wanted, config)
        + lambdas["reward"] * model.scalars.match(predicted[:, :-1], outcome[:, :-1])
        + lambdas["ending"] * binary_loss(predicted[:, -1], goes_on, reduction="none")
        + lambdas["value"] * goes_on * model.scalars.match(model.value_head(state), value)
        - lambdas["policy"] * goes_on * (policy * log_policy).sum(-1)
    ).mean()


def latent_error(states: Tensor, wanted: Tensor, config: Config) -> Tensor:
    """Eq. 5's dynamics loss, `[..., latent]` to `[...]`."""
    error = (states - wanted).square().sum(-1)
    # An encoded state's squared length is its size.
    return error / states.shape[-1] if config.latent_loss == "relative" else error
