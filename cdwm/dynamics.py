"""Eq. 3: `s' = s + f_env(s) + f_agent(s, a)`, its anchors, and the monolithic baseline.

States are `[batch, latent]` floats and actions `[batch]` integers throughout.
"""

import torch
from torch import Tensor, nn
from torch.nn.functional import gelu

from cdwm.config import ANCHORS, NOOP_ANCHORS
from cdwm.errors import InputError, did_you_mean
from cdwm.networks import mlp


def usable_anchor(anchor: str, noop: int | None) -> str:
    """The anchor asked for, or the centred one if that needs a no-op and there is none."""
    return "centred" if noop is None and anchor in NOOP_ANCHORS else anchor


class Dynamics(nn.Module):
    """What the agent needs of a dynamics. Subclass it and write `split` to use your own."""

    def split(self, state: Tensor, action: Tensor) -> tuple[Tensor, Tensor]:
        """The step as `(drift, effect)`: what happens anyway, and what the action adds."""
        raise NotImplementedError

    def forward(self, state: Tensor, action: Tensor) -> Tensor:
        """The next state (Eq. 3)."""
        drift, effect = self.split(state, action)
        return state + drift + effect

    def penalty(self, state: Tensor, action: Tensor) -> Tensor | None:
        """An extra loss `[batch]`, if this dynamics has one."""
        return None


class _MemorylessGRU(nn.GRUCell):
    """Table 3's GRU cell, with the state as both its input and its memory.

    A memory of its own would carry past actions into `f_env`, and make the model depend on
    more than `s`.
    """

    def forward(self, state: Tensor) -> Tensor:  # type: ignore[override]
        return super().forward(state, state)


class _GatedMLP(nn.Module):
    """Table 3's gated MLP on `[s, onehot(a)]`, in pieces that several actions can share."""

    def __init__(self, latent_size: int, num_actions: int, hidden_size: int) -> None:
        super().__init__()
        self.gate = nn.Linear(latent_size, hidden_size, bias=False)
        self.signal = nn.Linear(latent_size, hidden_size, bias=False)
        self.action_gate = nn.Parameter(0.5 * torch.randn(num_actions, hidden_size))
        self.action_signal = nn.Parameter(0.5 * torch.randn(num_actions, hidden_size))
        self.output = nn.Linear(hidden_size, latent_size, bias=False)

    def hidden(self, state: Tensor, *actions: Tensor | int | None) -> list[Tensor]:
        """The hidden layer under each of `actions`; None stands for the mean over all."""
        gate, signal = self.gate(state), self.signal(state)
        # Under mixed precision, a float32 term would pull the whole layer up to float32.
        action_gate, action_signal = self.action_gate.to(gate), self.action_signal.to(gate)
        layers = []
        for action in actions:
            if action is None:
                gates = gelu(gate[:, None] + action_gate)
                layers.append((gates * (signal[:, None] + action_signal)).mean(1))
            elif isinstance(action, int):
                layers.append(gelu(gate + action_gate[action]) * (signal + action_signal[action]))
            else:
                gates = gelu(gate + action_gate.index_select(0, action))
                layers.append(gates * (signal + action_signal.index_select(0, action)))
        return layers

    def forward(self, state: Tensor, action: Tensor) -> Tensor:
        return self.output(*self.hidden(state, action))


class DualPathDynamics(Dynamics):
    """The paper's two paths (Eq. 3, Table 3).

    Any function of `s` can move between the paths without changing their sum (Eq. 26).
    With `g` the gated MLP, `anchor` chooses the split:

    - `hard`: `f_agent = g(s, a) - g(s, noop)`, exactly zero at the no-op (assumption vi-a).
    - `penalty`: `|f_agent(s, noop)|^2` joins the loss (assumption vi-b).
    - `ridge`: `|f_agent(s, a)|^2` joins the loss, for the actions in the data.
    - `centred`: `f_agent = g(s, a) - mean over actions of g`, for worlds without a no-op.
    - `none`: the split is left to the optimiser.

    `gru` puts Table 3's GRU cell before the MLP of `f_env`.
    `use_env=False` or `use_agent=False` silences a path; both can be set after training too.
    """

    def __init__(
        self,
        latent_size: int,
        num_actions: int,
        hidden_size: int = 256,
        *,
        anchor: str = "hard",
        noop: int | None = 0,
        gru: bool = False,
        use_env: bool = True,
        use_agent: bool = True,
    ) -> None:
        super().__init__()
        if anchor not in ANCHORS:
            raise InputError(f"Unknown anchor {anchor!r}.{did_you_mean(anchor, ANCHORS)}")
        if anchor in NOOP_ANCHORS and noop not in range(num_actions):
            raise InputError(
                f"The {anchor} anchor needs a no-op between 0 and {num_actions - 1}, not {noop}. "
                "Without a no-op, use the centred anchor."
            )
        self.anchor, self.noop = anchor, noop or 0
        self.use_env, self.use_agent = use_env, use_agent
        self.env_path = mlp(latent_size, hidden_size, latent_size)
        if gru:
            self.env_path.insert(0, _MemorylessGRU(latent_size, latent_size))
        self.agent_path = _GatedMLP(latent_size, num_actions, hidden_size)

    def f_env(self, state: Tensor) -> Tensor:
        """What the world does anyway. It never sees the action (assumption v)."""
        return self.env_path(state) if self.use_env else torch.zeros_like(state)

    def f_agent(self, state: Tensor, action: Tensor) -> Tensor:
        """What the action adds."""
        if not self.use_agent:
            return torch.zeros_like(state)
        if self.anchor not in ("hard", "centred"):
            return self.agent_path(state, action)
        reference = self.noop if self.anchor == "hard" else None
        acting, idle = self.agent_path.hidden(state, action, reference)
        return self.agent_path.output(acting - idle)  # the layer is linear: one pass serves both

    def split(self, state: Tensor, action: Tensor) -> tuple[Tensor, Tensor]:
        return self.f_env(state), self.f_agent(state, action)

    def penalised_effect(self, state: Tensor, action: Tensor) -> Tensor | None:
        """The effect that this anchor pulls towards zero, if it is one that pulls."""
        if self.anchor == "penalty":
            return self.f_agent(state, torch.full_like(action, self.noop))
        return self.f_agent(state, action) if self.anchor == "ridge" else None

    def penalty(self, state: Tensor, action: Tensor) -> Tensor | None:
        effect = self.penalised_effect(state, action)
        return None if effect is None else effect.square().mean(-1)


class MonolithicDynamics(Dynamics):
    """One network `s' = s + g(s, a)` with as many weights as `DualPathDynamics`.

    Its effect is read by subtraction (Eq. 21), which makes it the fair baseline.
    """

    def __init__(
        self,
        latent_size: int,
        num_actions: int,
        hidden_size: int = 256,
        *,
        noop: int | None = 0,
        gru: bool = False,
    ) -> None:
        super().__init__()
        self.noop = noop
        with torch.device("meta"):
            dual = DualPathDynamics(latent_size, num_actions, hidden_size, gru=gru)
        weights_per_unit = 3 * latent_size + 2 * num_actions
        width = round(sum(p.numel() for p in dual.parameters()) / weights_per_unit)
        self.g = _GatedMLP(latent_size, num_actions, width)

    def forward(self, state: Tensor, action: Tensor) -> Tensor:
        return state + self.g(state, action)

    def split(self, state: Tensor, action: Tensor) -> tuple[Tensor, Tensor]:
        acting, idle = self.g.hidden(state, action, self.noop)
        return self.g.output(idle), self.g.output(acting - idle)
