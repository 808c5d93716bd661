"""Playing to learn (Algorithm 1's inner loop): environments side by side, feeding the replay."""

import warnings
from dataclasses import asdict, dataclass, field
from typing import Any, NamedTuple

import numpy as np

from cdwm.config import Config
from cdwm.devices.arrays import Array
from cdwm.envs import Env, learning_reward
from cdwm.learning.replay import Replay
from cdwm.learning.reward_scale import RewardSizes


class Episode(NamedTuple):
    step: int  # agent steps so far, over all environments
    score: float  # the environment's own rewards, unclipped
    length: int


@dataclass
class _Progress:
    """An episode under way. Its seed and actions are enough to play it again to this point."""

    seed: int
    actions: list[int] = field(default_factory=list)
    score: float = 0.0


class Collector:
    """Steps the environments in turn: step `n` of the run belongs to number `n % len(envs)`."""

    def __init__(
        self, envs: list[Env], replay: Replay, config: Config, rng: np.random.Generator
    ) -> None:
        self.envs, self.replay, self.rng = envs, replay, rng
        self.given_scale = config.reward_scale or 1.0
        self.reward_sizes = RewardSizes(config, len(envs))
        self.steps = 0
        self.ended: list[Episode] = []  # outlasts a call of `step` only if an environment fails
        self.observations = np.zeros(
            (len(envs), *replay.task.observation_shape), replay.frame.dtype
        )
        self._progress = [_Progress(0) for _ in envs]
        for index in range(len(envs)):
            self._begin_episode(index)

    def _begin_episode(self, index: int) -> None:
        self._progress[index] = _Progress(int(self.rng.integers(2**31)))
        self._reset(index)

    def _reset(self, index: int) -> None:
        self.observations[index], info = self.envs[index].reset(seed=self._progress[index].seed)
        self.replay.start(index, self.observations[index], info.get("action_mask"))

    def step(self, actions: Array | list[int]) -> list[Episode]:
        """Take each action in the environment whose turn it is. Returns the episodes that ended."""
        for action in map(int, actions):
            index = self.steps % len(self.envs)
            observation, reward, terminated, truncated, info = self.envs[index].step(action)
            # A time limit is no ending: the value of what would have followed still counts.
            terminal = terminated or info.get("life_lost", False)
            seen = learning_reward(reward, info)
            self.reward_sizes.add(index, seen, terminal)
            outcome = self.given_scale * seen, terminal, observation, info.get("action_mask")
            self.replay.add(index, action, *outcome)
            self.observations[index] = observation
            self.steps += 1
            progress = self._progress[index]
            progress.actions.append(action)
            progress.score += float(reward)
            if terminated or truncated:
                self.ended.append(Episode(self.steps, progress.score, len(progress.actions)))
                self._begin_episode(index)
        ended, self.ended = self.ended, []
        return ended

    def state_dict(self) -> dict[str, Any]:
        episodes = [asdict(progress) for progress in self._progress]
        state = {"steps": self.steps, "observations": self.observations, "episodes": episodes}
        return state | {"reward_sizes": self.reward_sizes.state_dict()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Restore the environments by playing their episodes again, which needs no pickling."""
        self.steps, self.observations[:] = state["steps"], state["observations"]
        self.reward_sizes.load_state_dict(state["reward_sizes"])
        self._progress = [_Progress(**episode) for episode in state["episodes"]]
        for index, progress in enumerate(self._progress):
            if not progress.actions and self.replay.newest_age(index):  # its reset had failed
                self._reset(index)
        strayed = [index for index in range(len(self.envs)) if not self._play_again(index)]
        for index in strayed:
            self._begin_episode(index)
        if strayed:
            warnings.warn(
                "This environment's state cannot be restored: the same seed and actions gave "
                f"another outcome. {len(strayed)} episode(s) start again; all else is kept.",
                stacklevel=2,
            )

    def _play_again(self, index: int) -> bool:
        env, progress = self.envs[index], self._progress[index]
        observation, score = env.reset(seed=progress.seed)[0], 0.0
        for action in progress.actions:
            observation, reward, terminated, truncated, _ = env.step(action)
            score += float(reward)
            if terminated or truncated:
                return False
        return score == progress.score and np.array_equal(observation, self.observations[index])
