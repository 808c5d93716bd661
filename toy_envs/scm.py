"""A structural causal model as a Gymnasium environment that also tells its truth.

Every function of a world takes and returns whole batches: states are `[rows, dimensions]`,
actions and hidden values `[rows]`. Action 0 is the no-op.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import gymnasium as gym
import numpy as np

from toy_envs._drawing import Array, draw_history
from toy_envs.policies import Behaviour, Policy, draw_actions

Draw = Callable[[np.random.Generator, int], Array]
_BOUND = 1e9  # of the observation space, which Gymnasium wants finite


@dataclass(frozen=True)
class Hidden:
    """A cause that the state leaves out. It takes each of `values` equally often."""

    values: Sequence[float]
    drift: Callable[[Array], Array]  # its part of f_env*
    switch: Callable[[Array, Array], Array] = lambda hidden, action: hidden
    persists: bool = False  # from step to step; otherwise it is drawn afresh


@dataclass(frozen=True, eq=False)
class Transitions:
    """Rows of `(s, a, s')`, with what no real data set has: the noise and the truth."""

    state: Array
    action: Array
    next_state: Array
    hidden: Array
    shock: Array
    world: "SCM"

    @property
    def names(self) -> list[str]:
        return self.world.names

    @cached_property
    def true_drift(self) -> Array:
        """`[rows, dimensions]`, under each row's own hidden value."""
        return self.world.drift(self.state, self.hidden)

    @cached_property
    def true_effects(self) -> Array:
        """`[rows, actions, dimensions]`: all that each action adds to that drift."""
        actions = range(self.world.num_actions)
        outcomes = np.stack([self.world.do(self.state, a, self.hidden) for a in actions], 1)
        return outcomes - (self.state + self.true_drift)[:, None]

    def counterfactual(self, action: int | Array) -> Array:
        """The next states, had `action` been taken under the same noise and hidden values."""
        return self.world.outcome(self.state, action, self.hidden, self.shock)

    def columns(self) -> dict[str, Array]:
        """The table that `cdwm identify` reads; `pandas.DataFrame` accepts it."""
        after = {f"next_{name}": x for name, x in zip(self.names, self.next_state.T, strict=True)}
        return {**dict(zip(self.names, self.state.T, strict=True)), "action": self.action, **after}


class SCM(gym.Env[Array, int]):
    """`s' = s + drift(s) + effect(s, a) + noise * shock`, Eq. 3 with known functions.

    - `noise`: a number, one per dimension, or a function of `(state, action)`.
    - `shocks(rng, rows)`: zero-mean draws; standard normal by default.
    - `states(rng, rows)`: where `sample` looks; uniform on [-1, 1] by default.
    - `start(rng, rows)`: where episodes begin; `states` by default.
    - `policy`: the behaviour that `sample` and `rollout` follow unless given another.
    - `reward(next_state)`: minus the squared distance from 0 by default.
    - `ends(next_state)`: whether an episode is over before `horizon` steps.
    """

    metadata = {"render_modes": ["rgb_array"], "render_fps": 8, "noop_action": 0}  # noqa: RUF012

    def __init__(
        self,
        drift: Callable[[Array], Any],
        effect: Callable[[Array, Array], Any],
        *,
        dimensions: int,
        num_actions: int,
        noise: float | Sequence[float] | Callable[[Array, Array], Any] = 0.1,
        shocks: Draw | None = None,
        states: Draw | None = None,
        start: Draw | None = None,
        hidden: Hidden | None = None,
        policy: Behaviour | None = None,
        reward: Callable[[Array], Array] | None = None,
        ends: Callable[[Array], Array] | None = None,
        horizon: int = 50,
        names: Sequence[str] | None = None,
        render_mode: str | None = None,
    ) -> None:
        if min(dimensions, num_actions, horizon) < 1:
            raise ValueError("dimensions, num_actions and horizon must each be at least 1.")
        self.names = [f"s{i}" for i in range(dimensions)] if names is None else list(names)
        if len(set(self.names)) != dimensions:
            raise ValueError(f"names must be {dimensions} different names, not {self.names}.")
        self.dimensions, self.num_actions, self.horizon = dimensions, num_actions, horizon
        self.hidden = hidden or Hidden((0.0,), lambda hidden: np.zeros(()))
        self.policy = policy or Policy()
        self._drift, self._effect, self._ends = drift, effect, ends
        self._noise = noise if callable(noise) else lambda state, action: noise
        self._shocks = shocks or (lambda rng, rows: rng.standard_normal((rows, dimensions)))
        self._states = states or (lambda rng, rows: rng.uniform(-1, 1, (rows, dimensions)))
        self._start = start or self._states
        self._reward = reward or (lambda state: -np.square(state).sum(-1))
        self.render_mode = render_mode
        self.action_space = gym.spaces.Discrete(num_actions)  # type: ignore[assignment]
        self.observation_space = gym.spaces.Box(-_BOUND, _BOUND, (dimensions,), np.float32)

    # The truth

    def drift(self, state: Array, hidden: Array | None = None) -> Array:
        """f_env*. Without `hidden`, its mean over the hidden values."""
        state = self._batch(state)
        if hidden is None:
            return np.mean([self.drift(state, u) for u in self._each_hidden(state)], 0)
        from_hidden = _shaped("hidden drift", self.hidden.drift(hidden), state)
        return _shaped("drift", self._drift(state), state) + from_hidden

    def effect(self, state: Array, action: int | Array) -> Array:
        """f_agent*: an action's direct effect, apart from any switch of the hidden value."""
        state = self._batch(state)
        return _shaped("effect", self._effect(state, self._actions(action, state)), state)

    def do(self, state: Array, action: int | Array, hidden: Array | None = None) -> Array:
        """The mean next state when `action` is imposed: `E[s' | s, do(a)]` (Eq. 2, 6 and 7)."""
        state = self._batch(state)
        if hidden is None:
            return np.mean([self.do(state, action, u) for u in self._each_hidden(state)], 0)
        switched = self.hidden.switch(hidden, self._actions(action, state))
        return state + self.drift(state, switched) + self.effect(state, action)

    def outcome(self, state: Array, action: int | Array, hidden: Array, shock: Array) -> Array:
        """The next state, given everything that decides it."""
        scale = _shaped("noise", self._noise(state, self._actions(action, state)), state)
        return self.do(state, action, hidden) + scale * shock

    # Data

    def sample(self, rows: int, policy: Behaviour | None = None, *, seed: int = 0) -> Transitions:
        """Independent transitions."""
        rng = np.random.default_rng(seed)
        state, hidden = self._batch(self._states(rng, rows)), rng.choice(self.hidden.values, rows)
        action = draw_actions(policy or self.policy, state, hidden, self.num_actions, rng)
        shock = self._shocks(rng, rows)
        next_state = self.outcome(state, action, hidden, shock)
        return Transitions(state, action, next_state, hidden, shock, self)

    def rollout(
        self, episodes: int, policy: Behaviour | None = None, *, seed: int = 0
    ) -> Transitions:
        """Whole episodes, one after another, each in the order that it happened."""
        rng = np.random.default_rng(seed)
        state = self._batch(self._start(rng, episodes))
        hidden, alive = rng.choice(self.hidden.values, episodes), np.ones(episodes, bool)
        steps = []
        for _ in range(self.horizon):
            action = draw_actions(policy or self.policy, state, hidden, self.num_actions, rng)
            next_state, next_hidden, shock = self._advance(state, action, hidden, rng)
            steps.append((alive, state, action, next_state, hidden, shock))
            alive = alive & ~self._ends(next_state) if self._ends else alive
            state, hidden = next_state, next_hidden
        happened, *fields = (np.stack(field, 1) for field in zip(*steps, strict=True))
        state, action, next_state, hidden, shock = (field[happened] for field in fields)
        return Transitions(state, action, next_state, hidden, shock, self)

    # Gymnasium

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Array, dict[str, Any]]:
        super().reset(seed=seed)
        self._history = [self._batch(self._start(self.np_random, 1))]
        self._hidden_now = self.np_random.choice(self.hidden.values, 1)
        return self.observe(self._history[-1])[0], {}

    def step(self, action: int) -> tuple[Array, float, bool, bool, dict[str, Any]]:
        state, self._hidden_now, _ = self._advance(
            self._history[-1], np.array([action]), self._hidden_now, self.np_random
        )
        self._history.append(state)
        terminated = self._ends is not None and bool(self._ends(state)[0])
        truncated = len(self._history) > self.horizon
        return self.observe(state)[0], float(self._reward(state)[0]), terminated, truncated, {}

    def observe(self, state: Array) -> Array:
        """What an agent sees of states."""
        return state.astype(np.float32)

    def render(self) -> Any:
        return draw_history(np.concatenate(self._history), self.horizon)

    def _advance(
        self, state: Array, action: Array, hidden: Array, rng: np.random.Generator
    ) -> tuple[Array, Array, Array]:
        shock = self._shocks(rng, len(state))
        if self.hidden.persists:
            next_hidden = self.hidden.switch(hidden, action)
        else:
            next_hidden = rng.choice(self.hidden.values, len(state))
        return self.outcome(state, action, hidden, shock), next_hidden, shock

    def _each_hidden(self, state: Array) -> list[Array]:
        return [np.full(len(state), value) for value in self.hidden.values]

    def _batch(self, state: Array) -> Array:
        state = np.asarray(state, float)
        if state.ndim != 2 or state.shape[1] != self.dimensions:
            raise ValueError(
                f"States must have shape (rows, {self.dimensions}), not {state.shape}."
            )
        return state

    def _actions(self, action: int | Array, state: Array) -> Array:
        actions = np.broadcast_to(action, len(state))
        if actions.dtype.kind not in "iu" or ((actions < 0) | (actions >= self.num_actions)).any():
            raise ValueError(f"Actions must be whole numbers from 0 to {self.num_actions - 1}.")
        return actions


def _shaped(name: str, result: Any, state: Array) -> Array:
    """A function's result as `[rows, dimensions]`."""
    result = np.asarray(result, float)
    if state.shape[1] == 1 and result.shape == (len(state),):
        result = result[:, None]
    try:
        return np.broadcast_to(result, state.shape)
    except ValueError:
        raise ValueError(
            f"{name} returned shape {result.shape} for states of shape {state.shape}. "
            "It must give one row per state; `action[:, None]` turns actions into a column."
        ) from None
