"""The world model: an encoder, a dynamics and the heads that read a latent state."""

from typing import Any

from torch import Tensor, nn

from cdwm.anchors import usable_anchor
from cdwm.config import Config
from cdwm.model.dynamics import DualPathDynamics, Dynamics, MonolithicDynamics
from cdwm.model.networks import ImageEncoder, VectorEncoder, mlp
from cdwm.model.parts import Encoder, Loss, build_own
from cdwm.model.scalars import Regression, TwoHot
from cdwm.task import Task

MOTION_CELL = 4  # pixels along the side of one cell of the motion map


class WorldModel(nn.Module):
    """The encoder (h_theta), dynamics (g_phi) and prediction heads (f_psi) of Algorithm 1."""

    def __init__(
        self,
        task: Task,
        config: Config,
        dynamics: Any = None,
        encoder: Any = None,
        loss: Any = None,
    ) -> None:
        super().__init__()
        latent, bins = config.latent_size, config.value_bins
        head = [config.head_size] * config.head_layers
        encoder = build_own(encoder, Encoder, task, config)
        self.encoder = _build_encoder(task, config) if encoder is None else encoder
        dynamics = build_own(dynamics, Dynamics, task, config)
        self.dynamics = _build_dynamics(task, config) if dynamics is None else dynamics
        for part in self.dynamics.modules():
            if isinstance(part, DualPathDynamics) and not part.names_anchor:
                part.anchor = config.own_anchor  # stored weights only fit the anchor they learned
        self.scalars = (
            TwoHot(bins, config.value_limit, config.unbiased_bins) if bins > 1 else Regression()
        )
        self.policy_head = mlp(latent, *head, task.num_actions, zero_output=True)
        self.value_head = mlp(latent, *head, bins, zero_output=True)
        # Reward and the episode's end belong to a transition, so both are read off its result.
        self.outcome_head = mlp(latent, *head, bins + 1, zero_output=True)
        self.motion_head = None
        if task.has_images and task.frames > 1 and config.motion_weight > 0:
            height, width, _ = task.observation_shape
            cells = (height // MOTION_CELL) * (width // MOTION_CELL)
            self.motion_head = mlp(latent, config.hidden_size, cells)
        self.loss = build_own(loss, Loss, task, config)
        self.bonus_value_head = None
        if config.bonus_in_returns:  # built last, so that a seed gives the same other weights
            self.bonus_value_head = mlp(latent, *head, bins, zero_output=True)

    def predict(self, state: Tensor) -> tuple[Tensor, Tensor]:
        """Policy logits `[batch, actions]` and value `[batch]` (Algorithm 2, line 10)."""
        return self.policy_head(state).float(), self.scalars.decode(self.value_head(state))

    def bonus_value(self, state: Tensor) -> Tensor:
        """The discounted sum of the bonuses to come, before their weight, `[batch]`."""
        assert self.bonus_value_head is not None
        return self.scalars.decode(self.bonus_value_head(state))

    def outcome(self, next_state: Tensor) -> tuple[Tensor, Tensor]:
        """The reward for arriving here and the probability that play goes on, both `[batch]`."""
        output = self.outcome_head(next_state)
        return self.scalars.decode(output[..., :-1]), output[..., -1].float().sigmoid()

    def forget_rewards(self) -> None:
        """Predict rewards and values of 0 again, as at the start."""
        for parameter in self.value_head[-1].parameters():
            parameter.data.zero_()
        for parameter in self.outcome_head[-1].parameters():
            parameter.data[:-1].zero_()  # the last output is the episode's end


def _build_encoder(task: Task, config: Config) -> nn.Module:
    if not task.has_images:
        sizes = task.observation_shape[0], config.hidden_size, config.latent_size
        return VectorEncoder(*sizes, task.rescaled)
    return ImageEncoder(task.observation_shape, task.frames, config)


def _build_dynamics(task: Task, config: Config) -> Dynamics:
    sizes = config.latent_size, task.num_actions, config.hidden_size
    shared: dict[str, Any] = dict(
        noop=task.noop,
        gru=config.env_gru,
        normalise=config.normalise_paths,
        action_spread=config.action_spread,
    )
    if config.dynamics == "monolithic":
        return MonolithicDynamics(*sizes, **shared)
    return DualPathDynamics(
        *sizes,
        **shared,
        anchor=usable_anchor(config.anchor, task.noop),
        use_env=config.dynamics != "no_env",
        use_agent=config.dynamics != "no_agent",
    )
