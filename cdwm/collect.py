"""Playing to learn (Algorithm 1's inner loop): environments side by side, feeding the replay."""

from typing import NamedTuple

import numpy as np

from cdwm._tree import Array
from cdwm.envs import Env
from cdwm.replay import Replay


class Episode(NamedTuple):
    step: int  # agent steps so far, over all environments
    score: float  # the environment's own rewards, unclipped
    length: int


class Collector:
    def __init__(self, envs: list[Env], replay: Replay, rng: np.random.Generator) -> None:
        self.envs, self.replay = envs, replay
        self.steps = 0
        self.observations = np.stack([env.reset(seed=int(rng.integers(2**31)))[0] for env in envs])
        self._scores, self._lengths = [0.0] * len(envs), [0] * len(envs)
        for index, observation in enumerate(self.observations):
            replay.start(index, observation)

    def step(self, actions: Array) -> list[Episode]:
        """Act in the first `len(actions)` environments. Returns the episodes that ended."""
        ended = []
        for index, action in enumerate(actions.tolist()):
            env = self.envs[index]
            observation, reward, terminated, truncated, info = env.step(action)
            # A time limit is no ending: the value of what would have followed still counts.
            terminal = terminated or info.get("life_lost", False)
            self.replay.add(
                index, action, info.get("learning_reward", reward), terminal, observation
            )
            self.steps += 1
            self._scores[index] += float(reward)
            self._lengths[index] += 1
            if terminated or truncated:
                ended.append(Episode(self.steps, self._scores[index], self._lengths[index]))
                self._scores[index], self._lengths[index] = 0.0, 0
                observation, _ = env.reset()
                self.replay.start(index, observation)
            self.observations[index] = observation
        return ended
