"""Effects no larger than fresh steps bear out.

Small effects drown in the model's error, and the heads' losses bend them further. So a penalty
draws the actions' predictions together. Steps that the model has not yet trained on set its
weight: it grows while predicted differences come out too large, and goes when they are right.
"""

import torch
from torch import Tensor, nn

from cdwm.model.dynamics import Dynamics

_RATE = 0.1  # of the weight's change, for each pool


class Shrinkage(nn.Module):
    """A ridge penalty on the difference between two actions' predictions."""

    weight: Tensor

    def __init__(self, most: float) -> None:
        super().__init__()
        self.most = most
        self.register_buffer("weight", torch.zeros(()))

    def forward(self, dynamics: Dynamics, state: Tensor, action: Tensor, other: Tensor) -> Tensor:
        """The penalty `[batch]`, for the action taken in each state and a random `other` one."""
        predicted = dynamics(state.repeat(2, 1), torch.cat([action, other]))
        taken, instead = predicted.chunk(2)
        return self.weight / 2 * (taken - instead).square().mean(-1)

    @torch.no_grad()
    def calibrate(
        self, dynamics: Dynamics, state: Tensor, action: Tensor, other: Tensor, next_state: Tensor
    ) -> None:
        """Adjust the weight from fresh steps `[steps, ...]`, and a random `other` action for each.

        If differences between actions are the right size, the error has no part along them.
        """
        predicted = dynamics(state, action)
        difference, error = predicted - dynamics(state, other), predicted - next_state
        excess = 2 * (error * difference).sum() / difference.square().sum().clamp(min=1e-12)
        self.weight += _RATE * (1 + self.weight) * excess.clamp(-1, 1)
        self.weight.clamp_(0, self.most)
