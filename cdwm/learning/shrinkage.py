"""Effects no larger than fresh steps bear out.

An action's average effect is easy to learn. How it varies from state to state drowns in the
model's error, and the heads' losses bend it further. So a penalty draws each effect towards its
average. Steps that the model has not yet trained on set the penalty's weight: it grows while the
variation comes out too large, and goes when that is right.

The penalty also slows the learning of a reward that the next observation does not show, since the
reward is read off the next latent. That price is worth paying only with pictures.
"""

import torch
from torch import Tensor, nn

from cdwm.model.dynamics import Dynamics

_RATE = 0.1  # of the weight's change, for each pool


def predict_with_interaction(
    dynamics: Dynamics, state: Tensor, action: Tensor, other: Tensor
) -> tuple[Tensor, Tensor]:
    """The next states `[batch, latent]`, and from the same pass the first rows' interactions.

    That is what `action` does in place of `other` `[rows]`, minus what it does so in some other
    state. Drift cancels, and so does each action's average effect.
    """
    rows = len(other)
    first, elsewhere = state[:rows], state[:rows].roll(1, 0)
    states = torch.cat([state, elsewhere, first, elsewhere])
    actions = torch.cat([action, action[:rows], other, other])
    here, there, other_here, other_there = dynamics(states, actions).split(
        [len(state), *[rows] * 3]
    )
    return here, (here[:rows] - other_here) - (there - other_there)


class Shrinkage(nn.Module):
    """A ridge penalty on the interaction of states and actions."""

    weight: Tensor

    def __init__(self, most: float) -> None:
        super().__init__()
        self.most = most
        self.register_buffer("weight", torch.zeros(()))

    def forward(self, interaction: Tensor) -> Tensor:
        return self.weight * interaction.square().mean() / 4

    @torch.no_grad()
    def calibrate(
        self, dynamics: Dynamics, state: Tensor, action: Tensor, other: Tensor, next_state: Tensor
    ) -> None:
        """Adjust the weight from fresh steps `[steps, ...]`, in random order.

        If interactions are the right size, the model's error has no part along them. Each is made
        of four predictions, and the step that happened is one of them: hence the 4.
        """
        predicted, contrast = predict_with_interaction(dynamics, state, action, other)
        error = predicted - next_state
        excess = 4 * (error * contrast).sum() / contrast.square().sum().clamp(min=1e-12)
        self.weight += _RATE * (1 + self.weight) * excess.clamp(-1, 1)
        self.weight.clamp_(0, self.most)
