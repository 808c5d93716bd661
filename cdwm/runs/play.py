"""The loop by which a trained agent plays: to be scored, audited, decoded or filmed."""

import contextlib
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

from cdwm.agent import Agent
from cdwm.devices.arrays import Array
from cdwm.envs import Env, EnvSource, check_task, learning_reward, make_env

Start = dict[str, Any]  # the arguments of `reset`


class Game:
    """One episode, as far as it has got. `place` numbers its environment among the others."""

    def __init__(self, env: Env, start: Start, place: int = 0) -> None:
        self.env, self.start, self.place = env, start, place
        self.actions: list[int] = []
        self.score, self.reward = 0.0, 0.0  # of the episode, and of its latest step
        self.learning_reward = 0.0  # that reward as the model knows it
        self.ended = self.terminated = False
        self._see(*env.reset(**start))

    def _see(self, observation: Array, info: dict[str, Any]) -> None:
        self.observation, self.mask = observation, info.get("action_mask")

    def step(self, action: int) -> None:
        observation, reward, terminated, truncated, info = self.env.step(action)
        self._see(observation, info)
        self.actions.append(action)
        self.reward, self.terminated = float(reward), terminated
        self.learning_reward = learning_reward(reward, info)
        self.score += self.reward
        self.ended = terminated or truncated

    @property
    def view(self) -> int:
        """A hash of all that the agent is shown now."""
        return hash(
            (self.observation.tobytes(), None if self.mask is None else self.mask.tobytes())
        )


def play(
    envs: list[Env],
    start: Callable[[int], Start | None],
    choose: Callable[[list[Game]], Iterable[int]],
) -> Iterator[list[Game]]:
    """Play side by side. Yields the games after each round of steps, with those that just ended.

    `start(place)` says how that environment's next episode begins, or None if it has no more.
    `choose` gives an action for each game. A caller may cut a game short by setting `ended`.
    """

    def begin(place: int) -> Game | None:
        return None if (how := start(place)) is None else Game(envs[place], how, place)

    games = list(filter(None, map(begin, range(len(envs)))))
    while games:
        for game, action in zip(games, choose(games), strict=True):
            game.step(int(action))
        yield games
        games = list(filter(None, (begin(game.place) if game.ended else game for game in games)))


def observations(games: list[Game]) -> Array:
    return np.stack([game.observation for game in games])


def masks(games: list[Game]) -> Array | None:
    """The actions that each game allows, `[games, actions]`. None if that is all of them."""
    given = [game.mask for game in games if game.mask is not None]
    if not given:
        return None
    return np.stack([np.ones_like(given[0]) if x.mask is None else x.mask for x in games])


@contextlib.contextmanager
def opened(agent: Agent, source: EnvSource, count: int, drawn: int = 0) -> Iterator[list[Env]]:
    """`count` environments that fit the agent. The first `drawn` of them can draw pictures."""
    with contextlib.ExitStack() as stack:
        made = (make_env(source, agent.config, render=index < drawn) for index in range(count))
        envs = list(map(stack.enter_context, made))
        check_task(envs[0], agent.task, agent.config)
        yield envs
