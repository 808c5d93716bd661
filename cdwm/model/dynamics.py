"""Eq. 3: `s' = s + f_env(s) + f_agent(s, a)`, its anchors, and the monolithic baseline.

States are `[batch, latent]` floats and actions `[batch]` integers throughout.
"""

import torch
from torch import Tensor, nn
from torch.nn.functional import embedding, gelu, layer_norm, linear

from cdwm.anchors import ANCHORS
from cdwm.errors import InputError
from cdwm.model.networks import mlp
from cdwm.model.parts import Part
from cdwm.validation import check_choice


def _read(state: Tensor, normalise: bool) -> Tensor:
    """What a path sees of the state.

    The gated MLP multiplies two functions of its input, so repeated steps can blow up.
    Normalising the input prevents that. The state itself is left as it is, which keeps Eq. 3.
    """
    return layer_norm(state, state.shape[-1:]) if normalise else state


class Dynamics(Part):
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
        if state.is_cpu and not torch.compiler.is_compiling():
            return super().forward(state, state)
        # Written out, because torch's fused cell may split a compiled graph.
        reset, keep, new = linear(state, self.weight_ih, self.bias_ih).chunk(3, -1)
        reset_h, keep_h, new_h = linear(state, self.weight_hh, self.bias_hh).chunk(3, -1)
        new = (new + new_h * (reset + reset_h).sigmoid()).tanh()
        return (state - new) * (keep + keep_h).sigmoid() + new


def _rows(table: Tensor, index: Tensor) -> Tensor:
    """`table[index]`. On a GPU, only `embedding` sums its gradient in the same order each time."""
    return table.index_select(0, index) if table.is_cpu else embedding(index, table)


class GatedMLP(nn.Module):
    """Table 3's gated MLP on `[s, onehot(a)]`, in pieces that several actions can share."""

    def __init__(
        self, latent_size: int, num_actions: int, hidden_size: int, spread: float = 0.5
    ) -> None:
        super().__init__()
        self.gate = nn.Linear(latent_size, hidden_size, bias=False)
        self.signal = nn.Linear(latent_size, hidden_size, bias=False)
        self.action_gate = nn.Parameter(spread * torch.randn(num_actions, hidden_size))
        self.action_signal = nn.Parameter(spread * torch.randn(num_actions, hidden_size))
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
                gates = gelu(gate + _rows(action_gate, action))
                layers.append(gates * (signal + _rows(action_signal, action)))
        return layers

    def forward(self, state: Tensor, action: Tensor) -> Tensor:
        return self.output(*self.hidden(state, action))


class DualPathDynamics(Dynamics):
    """The paper's two paths (Eq. 3, Table 3).

    Any function of `s` can move between the paths without changing their sum (Eq. 26).
    `anchor` chooses the split: `shared` (the default), `hard`, `penalty`, `ridge`,
    `shared_centred`, `centred` or `none`. `cdwm/anchors.py` defines them.

    `gru` puts Table 3's GRU cell before the MLP of `f_env`. `normalise` layer-normalises the
    state on its way into each path. `action_spread` is the size of the actions' first weights:
    effects that no data contradict keep whatever size it gives them.
    `use_env=False` or `use_agent=False` silences a path; both can be set after training too.
    """

    def __init__(
        self,
        latent_size: int,
        num_actions: int,
        hidden_size: int = 256,
        *,
        anchor: str | None = None,
        noop: int | None = 0,
        gru: bool = False,
        normalise: bool = False,
        action_spread: float = 0.5,
        use_env: bool = True,
        use_agent: bool = True,
    ) -> None:
        super().__init__()
        self.names_anchor, anchor = anchor is not None, "shared" if anchor is None else anchor
        check_choice("anchor", anchor, ANCHORS)
        if ANCHORS[anchor].needs_noop and noop not in range(num_actions):
            raise InputError(
                f"The {anchor} anchor needs a no-op between 0 and {num_actions - 1}, not {noop}. "
                f"Without a no-op, use the {ANCHORS[anchor].without_noop} anchor."
            )
        self.anchor, self.noop, self.normalise = anchor, noop or 0, normalise
        self.use_env, self.use_agent = use_env, use_agent
        self.env_path = mlp(latent_size, hidden_size, latent_size)
        if gru:
            self.env_path.insert(0, _MemorylessGRU(latent_size, latent_size))
        self.agent_path = GatedMLP(latent_size, num_actions, hidden_size, action_spread)

    def f_env(self, state: Tensor) -> Tensor:
        """What the world does anyway. It never sees the action (assumption v)."""
        if not self.use_env:
            return torch.zeros_like(state)
        state, g = _read(state, self.normalise), self.agent_path
        if not ANCHORS[self.anchor].shared:
            return self.env_path(state)
        return self.env_path(state) + g.output(*g.hidden(state, self._reference))

    def f_agent(self, state: Tensor, action: Tensor) -> Tensor:
        """What the action adds."""
        if not self.use_agent:
            return torch.zeros_like(state)
        state, g = _read(state, self.normalise), self.agent_path
        if ANCHORS[self.anchor].reference is None:
            return g(state, action)
        acting, idle = g.hidden(state, action, self._reference)
        return g.output(acting - idle)  # the layer is linear: one pass serves both

    def split(self, state: Tensor, action: Tensor) -> tuple[Tensor, Tensor]:
        if not self._is_one_network:
            return self.f_env(state), self.f_agent(state, action)
        state, g = _read(state, self.normalise), self.agent_path
        acting, idle = g.hidden(state, action, self._reference)  # once, for both paths
        return self.env_path(state) + g.output(idle), g.output(acting - idle)

    def forward(self, state: Tensor, action: Tensor) -> Tensor:
        if not self._is_one_network:
            return super().forward(state, action)
        seen = _read(state, self.normalise)
        return state + self.env_path(seen) + self.agent_path(seen, action)  # g(s, noop) cancels

    @property
    def _reference(self) -> int | None:
        """The action that effects are measured from; None for the mean over all."""
        return self.noop if ANCHORS[self.anchor].reference == "noop" else None

    @property
    def _is_one_network(self) -> bool:
        """Whether the step is `h(s) + g(s, a)`. A subclass may have redefined either path."""
        both_paths = self.use_env and self.use_agent
        return ANCHORS[self.anchor].shared and both_paths and type(self) is DualPathDynamics

    def penalised_effect(self, state: Tensor, action: Tensor) -> Tensor | None:
        """The effect to penalise: the no-op's under `penalty`, the action's under `ridge`."""
        if (penalised := ANCHORS[self.anchor].penalised) == "noop":
            return self.f_agent(state, torch.full_like(action, self.noop))
        return self.f_agent(state, action) if penalised else None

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
        normalise: bool = False,
        action_spread: float = 0.5,
    ) -> None:
        super().__init__()
        self.noop, self.normalise = noop, normalise
        with torch.device("meta"):
            dual = DualPathDynamics(latent_size, num_actions, hidden_size, gru=gru)
        weights_per_unit = 3 * latent_size + 2 * num_actions
        width = round(sum(p.numel() for p in dual.parameters()) / weights_per_unit)
        self.g = GatedMLP(latent_size, num_actions, width, action_spread)

    def forward(self, state: Tensor, action: Tensor) -> Tensor:
        return state + self.g(_read(state, self.normalise), action)

    def split(self, state: Tensor, action: Tensor) -> tuple[Tensor, Tensor]:
        acting, idle = self.g.hidden(_read(state, self.normalise), action, self.noop)
        return self.g.output(idle), self.g.output(acting - idle)
