"""What really would have happened, from the environment itself. The model sees none of it."""

import warnings
from typing import NamedTuple

import numpy as np

from cdwm.agent import Agent
from cdwm.devices.arrays import Array
from cdwm.envs import Env, learning_reward
from cdwm.envs.inspection import copy_of, steps_before_copying
from cdwm.errors import InputError
from cdwm.explanations.counterfactual import Episode
from cdwm.runs.play import Game, masks, observations

LONGEST_WINDOW = 20
_SPACING = 2  # steps from one window's start to the next, on average


class Window(NamedTuple):
    """One action, held from a step of an episode on, in a copy of the environment."""

    start: int
    action: int
    rewards: Array  # [LONGEST_WINDOW]: 0 after an ending, and NaN once a mask forbids the action


class Branch(NamedTuple):
    observations: list[Array]  # after each step
    rewards: list[float]
    ended: bool
    mask: Array | None = None  # of the actions allowed next


def _take(env: Env, mask: Array | None, actions: list[int]) -> Branch:
    """Play the actions until the episode ends, or one of them is forbidden."""
    seen, rewards = [], []
    for action in actions:
        if mask is not None and not mask[action]:
            break
        observation, reward, terminated, truncated, info = env.step(action)
        seen.append(observation)
        rewards.append(learning_reward(reward, info))
        mask = info.get("action_mask")
        if terminated or truncated:
            return Branch(seen, rewards, ended=True)
    return Branch(seen, rewards, ended=False, mask=mask)


class Recorder:
    """Plays episodes as evaluation does, and tries other actions in copies on the way."""

    def __init__(self, agent: Agent, env: Env, spare: Env, rng: np.random.Generator) -> None:
        self.agent, self.env, self.spare, self.rng = agent, env, spare, rng
        self.failure: str | None = None  # why copies cannot be believed
        spare.reset(seed=0)

    def play(self, seed: int, windows: int, whole: bool) -> tuple[Episode, list[Window]]:
        """One episode with up to that many windows. Unless `whole`, it stops after the last."""
        game, found = Game(self.env, {"seed": seed}), list[Window]()
        seen, rewards = [game.observation], list[float]()
        rng = np.random.default_rng([seed, 6])  # its own, so that the windows do not change play
        while not game.ended:
            step, is_full = len(rewards), len(found) == windows or self.failure is not None
            if is_full and not whole and step >= (found[-1].start + LONGEST_WINDOW if found else 1):
                break
            (action,) = self.agent.act(observations([game]), rng=rng, action_mask=masks([game]))
            is_due = self.rng.random() < 1 / _SPACING and step >= steps_before_copying(self.env)
            echo = self._in_a_copy(game, [action]) if is_due and not is_full else None
            if echo is not None:
                found.append(self._window(game))
            game.step(int(action))
            if echo is not None and not np.array_equal(echo.observations[0], game.observation):
                self.failure = "A copy of this environment does not behave as the original does."
            seen.append(game.observation)
            rewards.append(game.learning_reward)
        steps = np.stack(seen), np.array(game.actions), np.array(rewards)
        return Episode(*steps, game.terminated), found

    def _in_a_copy(self, game: Game, actions: list[int]) -> Branch | None:
        try:
            copy = copy_of(game.env, self.spare)
        except InputError as error:
            self.failure = str(error)
            return None
        return _take(copy, game.mask, actions)

    def _window(self, game: Game) -> Window:
        action = int(self.rng.integers(self.agent.task.num_actions))
        branch = _take(copy_of(game.env, self.spare), game.mask, [action] * LONGEST_WINDOW)
        rest = [0 if branch.ended else np.nan] * (LONGEST_WINDOW - len(branch.rewards))
        return Window(len(game.actions), action, np.array(branch.rewards + rest))


def replayed(env: Env, seed: int, episode: Episode, at: int, actions: list[int]) -> Branch | None:
    """Play the episode again up to step `at`, and then `actions`.

    None if the seed does not repeat the episode that far, or a mask forbids one of the actions.
    """
    for end in min(at + len(actions), len(episode.actions)), at:  # to check, and then in earnest
        game = Game(env, {"seed": seed})
        again = _take(env, game.mask, episode.actions[:end].tolist())
        if not np.array_equal(
            [game.observation, *again.observations], episode.observations[: end + 1]
        ):
            return None
    branch = _take(env, again.mask, actions)
    if not branch.ended and (taken := len(branch.rewards)) < len(actions):
        message = f"The action_mask forbids action {actions[taken]} at step {at + taken}"
        warnings.warn(f"{message}, so there is no true answer.", stacklevel=2)
        return None
    return branch
