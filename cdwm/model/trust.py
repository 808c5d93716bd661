"""How far search should plan on from an imagined state.

An imagined state is a mean over what chance might do. Search must pick one action for all those
outcomes, while the agent will pick after seeing which came. So below a chance event, search
undervalues the future. The value head does not, since it learned from informed play.
"""

from torch import Tensor, nn
from torch.nn.functional import kl_div, poisson_nll_loss

from cdwm.model.networks import mlp

_HIDDEN_SIZE = 64


class Trust(nn.Module):
    """`exp(-distrust * surprise)`: 1 where seeing the real state would not change the choice.

    The surprise is the divergence, in nats, of the policy at the real state from the policy at
    the imagined one. A small head predicts its mean.
    """

    def __init__(self, latent_size: int, distrust: float) -> None:
        super().__init__()
        self.distrust = distrust
        self.log_surprise = mlp(latent_size, _HIDDEN_SIZE, 1, zero_output=True)

    def forward(self, imagined: Tensor) -> Tensor:
        """States `[batch, latent]` to weights `[batch]`, between 0 and 1."""
        return (-self.distrust * self.log_surprise(imagined)[..., 0].float().exp()).exp()

    def loss(self, imagined: Tensor, log_policy: Tensor, real_log_policy: Tensor) -> Tensor:
        """`[..., latent]` and two `[..., actions]` to `[...]`. Only this head learns from it."""
        surprise = kl_div(log_policy, real_log_policy, reduction="none", log_target=True).sum(-1)
        predicted = self.log_surprise(imagined.detach())[..., 0].float()
        # Least at the mean, as a squared error is, but it also tells small surprises apart.
        return poisson_nll_loss(predicted, surprise.detach(), reduction="none")
