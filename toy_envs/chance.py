"""Worlds in which chance acts in plain view, and a model of the mean can still go wrong."""

from collections.abc import Sequence
from typing import Any

import gymnasium as gym
import numpy as np

from toy_envs._drawing import Array
from toy_envs.scm import SCM

_TIME, _PAID = -2, -1  # the state's last columns; those before them are the outcome, one-hot


class _DrawThenChoose(SCM):
    """The first step draws an outcome with these `odds`. After `delay` more, one choice is paid.

    `pay` is `[actions, outcomes]`. The agent sees the time, and until the end the outcome.
    """

    def __init__(self, odds: Sequence[float], delay: int, pay: Array, **options: Any) -> None:
        self.odds, self.delay, self.pay = np.array(odds, float), delay, pay
        sides = len(odds)
        if sides < 2 or self.odds.min() < 0 or not np.isclose(self.odds.sum(), 1):
            raise ValueError(f"odds must be two or more probabilities that sum to 1, not {odds}.")
        if delay < 0:
            raise ValueError(f"delay must be at least 0, not {delay}.")

        def shocks(rng: np.random.Generator, rows: int) -> Array:
            return np.pad(rng.multinomial(1, self.odds, rows) - self.odds, [(0, 0), (0, 2)])

        def states(rng: np.random.Generator, rows: int) -> Array:
            time = rng.integers(delay + 2, size=(rows, 1))
            return np.hstack([rng.multinomial(1, self.odds, rows) * (time > 0), time, 0 * time])

        def idle(state: Array) -> Array:
            return self._mean_after(state, np.zeros(len(state), int))

        defaults: dict[str, Any] = dict(
            dimensions=sides + 2,
            num_actions=len(pay),
            names=(*(f"outcome{side}" for side in range(sides)), "time", "paid"),
            noise=lambda state, action: state[:, [_TIME]] == 0,
            shocks=shocks,
            states=states,
            start=lambda rng, rows: np.zeros((rows, sides + 2)),
            reward=lambda state: state[:, _PAID].round(9),
            ends=lambda state: state[:, _TIME] > delay + 1,
            horizon=delay + 3,
        )
        super().__init__(
            lambda state: idle(state) - state,
            lambda state, action: self._mean_after(state, action) - idle(state),
            **defaults | options,
        )
        self.observation_space = gym.spaces.Box(0, 1, (sides + delay + 3,), np.float32)

    def blind_reward(self, action: int) -> float:
        """The mean reward of a choice that was fixed before the draw."""
        return float(self.pay[action] @ self.odds)

    def _mean_after(self, state: Array, action: Array) -> Array:
        outcome, time = state[:, :_TIME], state[:, [_TIME]]
        paid = (self.pay[action] * outcome).sum(1, keepdims=True) * (time > self.delay)
        return np.hstack([np.where(time == 0, self.odds, outcome), time + 1, paid])

    def observe(self, state: Array) -> Array:
        time = state[:, _TIME].astype(int).clip(max=self.delay + 2)
        shown = state[:, :_TIME].round() * (time <= self.delay + 1)[:, None]
        return np.hstack([shown, np.eye(self.delay + 3)[time]], dtype=np.float32)


class CalledCoin(_DrawThenChoose):
    """A coin is tossed and shown. Action `i + 1` calls side `i`, for 1 if right and -1 if wrong.

    The no-op passes, for 0. An agent that looks always wins, so in its replay a call pays 1.
    But a call of side `i` that is decided before the toss is worth `2 odds[i] - 1`.
    """

    def __init__(self, odds: Sequence[float] = (0.5, 0.5), delay: int = 0, **options: Any) -> None:
        pay = np.vstack([np.zeros(len(odds)), 2 * np.eye(len(odds)) - 1])
        super().__init__(odds, delay, pay, **options)


class TurnedCard(_DrawThenChoose):
    """The no-op takes `sure` at once. Any other action turns a card, whose suit is then named.

    Action `i` names suit `i`, for 1 if right. The card is in plain view, so turning it is worth 1.
    A plan that names the suit in advance gets at most `max(odds)`.
    """

    def __init__(
        self, odds: Sequence[float] = (0.5, 0.5), delay: int = 0, sure: float = 0.7, **options: Any
    ) -> None:
        self.sure = sure
        super().__init__(odds, delay, np.eye(len(odds)), **options)

    def _mean_after(self, state: Array, action: Array) -> Array:
        after = super()._mean_after(state, action)
        after[(state[:, _TIME] == 0) & (action == 0), _TIME:] = self.delay + 2, self.sure
        return after


class Drizzle(SCM):
    """Every step pays `size` with probability `rate`, whatever is done or seen.

    The agent sees only a clock that counts to three. Episodes are cut off, and never end.
    """

    def __init__(self, rate: float = 0.01, size: float = 1.0, **options: Any) -> None:
        if not 0 <= rate <= 1:
            raise ValueError(f"rate must be between 0 and 1, not {rate}.")
        self.mean_reward = rate * size

        def drift(state: Array) -> Array:
            clock = (state[:, 0] + 1) % 3
            return np.column_stack([clock, np.full(len(state), self.mean_reward)]) - state

        defaults: dict[str, Any] = dict(
            dimensions=2,
            num_actions=2,
            names=("clock", "paid"),
            noise=(0, size),
            shocks=lambda rng, rows: (rng.random((rows, 2)) < rate) - rate,
            states=lambda rng, rows: rng.integers([3, 1], size=(rows, 2)),
            reward=lambda state: state[:, _PAID].round(9),
            horizon=300,
        )
        super().__init__(drift, lambda state, action: 0, **defaults | options)
        self.observation_space = gym.spaces.Box(0, 1, (3,), np.float32)

    def value(self, discount: float) -> float:
        """The value of every state, under any policy."""
        return self.mean_reward / (1 - discount)

    def observe(self, state: Array) -> Array:
        return np.eye(3, dtype=np.float32)[state[:, 0].astype(int)]
