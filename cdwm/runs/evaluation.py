"""Scoring an agent: whole episodes, the environment's own rewards, no exploration."""

import copy
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

import numpy as np
import torch
from tqdm.auto import tqdm

from cdwm.agent import Agent
from cdwm.config import MAX_EPISODES
from cdwm.devices.setup import using_threads
from cdwm.envs import Env, EnvSource, are_separate
from cdwm.envs.atari import EVALUATION_EPSILON, Atari, evaluation_starts
from cdwm.errors import InputError
from cdwm.model.dynamics import DualPathDynamics
from cdwm.runs.films import Reel, check_place
from cdwm.runs.loading import Run, agent_and_env
from cdwm.runs.play import Game, Start, masks, observations, opened, play
from cdwm.validation import check_between, check_choice

LEFT_OUT = "f_env", "f_agent", "search"  # what an evaluation can do without
_SIDE_BY_SIDE = 30  # episodes that share each batched search
_LONG_PLAY = 3_000  # steps, after which episodes may be going round in circles


@dataclass(frozen=True)
class Evaluation:
    scores: list[float]  # one per episode
    lengths: list[int]  # in agent steps

    @property
    def mean_score(self) -> float:
        return fmean(self.scores)


class _Episode(NamedTuple):
    game: Game
    states: list[int]  # a hash of how the game stood, before each step and after the last


def evaluate(
    run: Run | Agent | str | Path,
    env: EnvSource | None = None,
    *,
    episodes: int | None = None,
    seed: int | None = None,
    gif: str | Path | None = None,
    progress: bool = False,
    without: str | None = None,
    trust: bool = False,
) -> Evaluation:
    """Play `episodes` whole episodes with a run, a run's folder, or an agent and its `env`.

    `episodes` and `seed` default to the run's own. `gif` is a file for the first episode.
    `without` silences the path `f_env` or `f_agent`, as in Figure 3; with `search`, the policy head
    plays alone. `trust` is as in `load_run`.
    """
    agent, env = agent_and_env(run, env, trust)
    if without is not None:
        check_choice("without", without, LEFT_OUT)
        agent = agent if without == "search" else _without(agent, without)
    episodes = agent.config.eval_episodes if episodes is None else episodes
    seed = agent.config.seed if seed is None else seed
    check_between("episodes", episodes, 1, MAX_EPISODES)
    check_between("seed", seed, 0)
    if gif is not None:
        check_place(gif)

    def attempt(count: int, seeded_once: bool) -> tuple[list[_Episode], bool]:
        """The episodes, and whether they are a fair sample of the environment's."""
        rng = np.random.default_rng([seed, 2])  # a stream that training never draws from
        seeds = rng.integers(2**31, size=episodes).tolist()
        with opened(agent, env, count, drawn=int(gif is not None)) as envs:
            options = evaluation_starts(envs[0], episodes, rng)
            starts = [dict(seed=x, options=y) for x, y in zip(seeds, options, strict=True)]
            starts = _seeded_once(starts) if seeded_once else starts
            envs = envs if are_separate(envs) else envs[:1]
            reel = None if gif is None else Reel(envs[0])
            is_atari = isinstance(envs[0].unwrapped, Atari)
            player = _Player(
                agent, rng, EVALUATION_EPSILON if is_atari else 0.0, without != "search"
            )
            played = _play(player, envs, starts, reel, progress)
            if reel is not None and gif is not None:
                reel.save(Path(gif))
            is_sure = seeded_once or episodes == 1 or is_atari
            return played, is_sure or _happens_in_turn(played, agent, env) or _obey_seeds(played)

    with using_threads(agent.config.threads), agent.searching_in_graphs():
        played, is_sure = attempt(min(episodes, _SIDE_BY_SIDE), seeded_once=False)
        if not is_sure:
            played, _ = attempt(1, seeded_once=True)
    return Evaluation([game.score for game, _ in played], [len(game.actions) for game, _ in played])


def _without(agent: Agent, path: str) -> Agent:
    if not isinstance(agent.model.dynamics, DualPathDynamics):
        raise InputError(f"This agent's dynamics has no separate {path} to remove.")
    agent = copy.deepcopy(agent)
    setattr(agent.model.dynamics, "use_env" if path == "f_env" else "use_agent", False)
    return agent


class _Player:
    """Chooses evaluation actions. In long episodes, it remembers the action for each observation.

    Search's choice never changes, so a looping game need not repeat its searches.
    A share `epsilon` of the actions is random.
    """

    def __init__(
        self, agent: Agent, rng: np.random.Generator, epsilon: float = 0.0, searches: bool = True
    ) -> None:
        self.agent, self.rng, self.epsilon, self.searches = agent, rng, epsilon, searches
        self.chosen: dict[int, int] = {}

    def act(self, games: list[Game]) -> list[int]:
        actions = np.array(self._best(games))
        if self.epsilon:
            at_random = self.rng.random(len(games)) < self.epsilon
            actions[at_random] = self.rng.integers(self.agent.task.num_actions, size=sum(at_random))
        return actions.tolist()

    def _best(self, games: list[Game]) -> list[int]:
        if min(len(game.actions) for game in games) < _LONG_PLAY:
            return self._choose(games)
        if new := {game.view: game for game in games if game.view not in self.chosen}:
            self.chosen.update(zip(new, self._choose(list(new.values())), strict=True))
        return [self.chosen[game.view] for game in games]

    @torch.no_grad()
    def _choose(self, games: list[Game]) -> list[int]:
        agent, seen, allowed = self.agent, observations(games), masks(games)
        if self.searches:
            return agent.act(seen, rng=self.rng, action_mask=allowed).tolist()
        logits = agent.model.policy_head(agent.encode(seen)).numpy(force=True)
        return np.where(True if allowed is None else allowed, logits, -np.inf).argmax(1).tolist()


def _play(
    player: _Player, envs: list[Env], starts: list[Start], reel: Reel | None, progress: bool
) -> list[_Episode]:
    """Every episode that starts is played out: keeping the first to end would favour short ones."""
    queues = [iter(starts[place :: len(envs)]) for place in range(len(envs))]
    episodes: dict[int, _Episode] = {}  # by the identity of their start

    def note(games: list[Game]) -> list[Game]:
        for game in games:
            episodes.setdefault(id(game.start), _Episode(game, [])).states.append(_state(game))
            if reel is not None and game.start is starts[0]:
                reel.add()
        return games

    with tqdm(total=len(starts), desc="evaluating", unit="episode", disable=not progress) as bar:
        rounds = play(envs, lambda place: next(queues[place], None), lambda x: player.act(note(x)))
        for games in rounds:
            bar.update(len(note([game for game in games if game.ended])))
            if (steps := min(len(game.actions) for game in games)) % 1_000 == 0:
                bar.set_postfix_str(f"{len(games)} still playing after {steps:,} steps")
    return [episodes[id(start)] for start in starts]


def _state(game: Game) -> int:
    return hash((game.view, repr(game.score), game.ended))


def _seeded_once(starts: list[Start]) -> list[Start]:
    """As Gymnasium advises for one environment."""
    return [starts[0], *({} for _ in starts[1:])]


def _happens_in_turn(played: list[_Episode], agent: Agent, source: EnvSource) -> bool:
    """Whether one environment, given the same actions, plays these episodes one after another.

    Side by side is quicker, but copies of an environment that ignores its seed all play its first
    episode. This check needs no search.
    """
    starts = [game.start for game, _ in played]
    if _are_alike(played):
        starts = _seeded_once(starts)  # any seed may rewind it
    with opened(agent, source, 1) as (env,):
        return all(_repeats(x, Game(env, start)) for x, start in zip(played, starts, strict=True))


def _obey_seeds(played: list[_Episode]) -> bool:
    """A function may make another world each time. Then each must repeat its own episodes."""
    again = (_repeats(x, Game(x.game.env, x.game.start)) for x in played)
    return not _are_alike(played) and all(again)


def _are_alike(played: list[_Episode]) -> bool:
    return len({(states[0], states[-1]) for _, states in played}) == 1


def _repeats(episode: _Episode, again: Game) -> bool:
    for action, state in zip(episode.game.actions, episode.states, strict=False):
        if _state(again) != state:
            return False
        again.step(action)
    return _state(again) == episode.states[-1]
