"""`explain`: an episode, the model's answers about it, and how far they can be trusted."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch

from cdwm.agent import Agent
from cdwm.devices.arrays import Array
from cdwm.devices.setup import using_threads
from cdwm.dreams import imagine
from cdwm.dreams.vectors import Readout, fit_readout
from cdwm.envs import EnvSource
from cdwm.envs.inspection import action_names
from cdwm.errors import InputError, did_you_mean
from cdwm.explanations import display
from cdwm.explanations.checks import changes, check
from cdwm.explanations.counterfactual import Episode, Evidence, Future
from cdwm.explanations.truth import Branch, Recorder, replayed
from cdwm.runs.films import check_place
from cdwm.runs.loading import Run, agent_and_env, load_run
from cdwm.runs.play import opened
from cdwm.validation import LARGEST_SEED, check_between

Actions = int | str | Sequence[int | str]  # by number or by name; one is held for the whole window
_STEPS, _MAX_STEPS, _MAX_WINDOWS = 20, 100, 20_000
_DECISIVE, _APART = 5, 5  # moments to list, and the fewest steps between two of them


class WhatIf(NamedTuple):
    """Three futures of step `at`. Item `k` of each is for the step that takes `actions[k]`."""

    at: int
    actions: list[int]
    happened: Branch  # under the actions played
    predicted: Future  # of one window
    true: Branch | None  # None if the episode cannot be played again

    def rewards(self) -> dict[str, list[float] | None]:
        predicted = self.predicted.reward[0].tolist()
        true = self.true and self.true.rewards
        return {"happened": self.happened.rewards, "predicted": predicted, "true": true}


@dataclass(repr=False, eq=False)
class Explanation:
    """What `explain` found. Print it, or leave it at the end of a notebook's cell."""

    episode: Episode
    credit: Array  # [steps], each action's effect on the return
    reward_r2: list[float | None]  # item k is for windows of k + 1 steps
    windows: int  # that were checked
    changed_windows: list[int]  # those whose reward truly changed: each `reward_r2` rests on them
    reach: float  # of the noise: see `Evidence.counterfactual`
    action_names: list[str]
    notes: list[str]
    _evidence: Evidence
    _source: EnvSource
    _seed: int | None  # of the episode; None if it is the user's
    _question: tuple[int | None, Actions | None, int | None]

    @property
    def decisive(self) -> list[int]:
        """The steps whose actions mattered most, for good or ill, the greatest first."""
        steps: list[int] = []
        for step in np.argsort(-np.abs(self.credit), kind="stable").tolist():
            if len(steps) == _DECISIVE or not self.credit[step]:
                break
            if all(abs(step - other) >= _APART for other in steps):
                steps.append(step)
        return steps

    @cached_property
    def answer(self) -> WhatIf:
        """To the question that `explain` was given."""
        return self.what_if(*self._question)

    def what_if(
        self, at: int | None = None, instead: Actions | None = None, steps: int | None = None
    ) -> WhatIf:
        """Replace the actions from step `at` on. The defaults are as in `explain`."""
        agent, episode = self._evidence.agent, self.episode
        at = next(iter(self.decisive), 0) if at is None else at
        check_between("at", at, 0, len(self.credit) - 1)
        if instead is None:
            another = (int(episode.actions[at]) + 1) % agent.task.num_actions
            instead = another if agent.task.noop is None else agent.task.noop
        actions = _read_actions(instead, steps, self.action_names)
        end = at + len(actions)
        seen, rewards = episode.observations[at + 1 : end + 1], episode.rewards[at:end].tolist()
        happened = Branch(list(seen), rewards, ended=end >= len(self.credit))
        window = torch.tensor([at]), torch.tensor([actions])
        predicted = self._evidence.counterfactual(*window, self.reach)
        if self._seed is None:
            return WhatIf(at, actions, happened, predicted, None)
        with opened(agent, self._source, 1) as (env,):
            true = replayed(env, self._seed, episode, at, actions)
        return WhatIf(at, actions, happened, predicted, true)

    def features(self, answer: WhatIf | None = None) -> Array:
        """For vectors: the observations that the model says would have followed, `[steps, ...]`."""
        answer, real = answer or self.answer, self._evidence.state
        rows = (answer.at + 1 + np.arange(len(answer.actions))).clip(max=len(real) - 1)
        # The readout's own error is noise too, and is kept like the rest.
        change = self._readout(answer.predicted.state[0]) - self._readout(real[rows])
        return self.episode.observations[rows, -change.shape[1] :] + change

    @cached_property
    def _readout(self) -> Readout:
        if self._evidence.agent.task.has_images:
            raise InputError("This agent sees pictures, which have no features. Use save_gif.")
        return fit_readout(self._evidence.agent, self._source, np.random.default_rng(0))

    def to_dict(self, answer: WhatIf | None = None) -> dict[str, Any]:
        """What `cdwm explain --json` prints."""
        answer = answer or self.answer
        return {
            "actions": self.episode.actions.tolist(),
            "rewards": self.episode.rewards.tolist(),
            "credit": self.credit.tolist(),
            "decisive": self.decisive,
            "what_if": {"at": answer.at, "instead": answer.actions, **answer.rewards()},
            "reward_r2": self.reward_r2,
            "windows": self.windows,
            "changed_windows": self.changed_windows,
            "reach": self.reach if np.isfinite(self.reach) else None,
            "action_names": self.action_names,
            "notes": self.notes,
        }

    def plot(self, answer: WhatIf | None = None) -> Any:
        """The credit along the episode, and the three futures' rewards and features."""
        answer, futures = answer or self.answer, {}
        if not self._evidence.agent.task.has_images:
            futures = {"happened": answer.happened.observations, "predicted": self.features(answer)}
            futures |= {"true": answer.true.observations} if answer.true else {}
        lasts = int((answer.predicted.lasts[0] > 0.5).sum())
        return display.plot(self.to_dict(answer), futures, lasts)

    def save_gif(
        self, path: str | Path, answer: WhatIf | None = None, decoder: str | Path | None = None
    ) -> None:
        """For pictures: the three futures side by side. `decoder` is as in `imagine`."""
        agent, answer = self._evidence.agent, answer or self.answer
        check_film(agent, path)
        dream: Any = imagine(agent, self._source, play_steps=16, decoder=decoder)
        start, colours = self.episode.observations[answer.at], dream.play.frame.shape[-1]

        def shown(branch: Branch) -> Array:
            frames = np.stack([start, *branch.observations])[..., -colours:]
            return dream.picture(torch.from_numpy(frames))

        states = torch.cat([self._evidence.state[answer.at, None], answer.predicted.state[0]])
        futures = {
            "happened": shown(answer.happened),
            "predicted": dream.picture(dream.draw(states)),
        }
        futures |= {"true": shown(answer.true)} if answer.true else {}
        display.film(futures, answer.at, [self.action_names[a] for a in answer.actions], path)

    def __repr__(self) -> str:
        return display.as_text(self.to_dict())


def explain(
    run: Run | Agent | str | Path,
    env: EnvSource | None = None,
    *,
    episode: Sequence[Any] | None = None,
    seed: int = 0,
    at: int | None = None,
    instead: Actions | None = None,
    steps: int | None = None,
    windows: int = 800,
    trust: bool = False,
) -> Explanation:
    """Play an episode from `seed`, or take your own `Episode`, and ask the model about it.

    The question is what would have followed from step `at` (the most decisive, by default), had
    the next `steps` (20) actions been `instead` (the no-op). `windows` such questions about fresh
    play are checked against the truth. `trust` is as in `load_run`.
    """
    run = load_run(run, trust=trust) if isinstance(run, str | Path) else run
    agent, source = agent_and_env(run, env, trust)
    scale = run.reward_scale if isinstance(run, Run) else agent.config.reward_scale or 1.0
    agent = copy.deepcopy(agent).cpu()
    check_between("seed", seed, 0, LARGEST_SEED)
    check_between("at", at or 0, 0)
    check_between("windows", windows, 0, _MAX_WINDOWS)
    with using_threads(agent.config.threads), opened(agent, source, 2) as (world, spare):
        names = action_names(world, agent.task.num_actions)
        _read_actions(0 if instead is None else instead, steps, names)  # before the work
        recorder = Recorder(agent, world, spare, np.random.default_rng([seed, 7]))
        if episode is None:
            played, found = recorder.play(seed, windows, whole=True)
        else:
            played, found = _as_episode(episode), []
        evidence = Evidence(agent, played, scale)
        found_changes = changes(evidence, found)
        for _ in range(8 * windows):  # a bound, since some episodes are too short for any
            if len(found_changes) >= windows or recorder.failure:
                break
            start = int(recorder.rng.integers(2**31))
            fresh, found = recorder.play(start, windows - len(found_changes), whole=False)
            found_changes += changes(Evidence(agent, fresh, scale), found)
        notes = []
        if recorder.failure:
            found_changes, notes = [], [f"{recorder.failure} So the answers cannot be checked."]
        own = seed if episode is None and not recorder.failure else None
        answers = played, evidence.credit(), *check(found_changes), names, notes
        result = Explanation(*answers, evidence, source, own, (at, instead, steps))
        result.answer  # noqa: B018  (a bad question fails here, and not when it is printed)
    return result


def check_film(agent: Agent, path: str | Path) -> None:
    check_place(path)
    if not agent.task.has_images:
        raise InputError("This agent sees vectors, so there is no film. The plot has each feature.")


def _as_episode(given: Sequence[Any]) -> Episode:
    try:
        seen, actions, rewards, terminated = Episode(*given)
        return Episode(
            np.asarray(seen), np.asarray(actions), np.asarray(rewards, float), terminated
        )
    except (TypeError, ValueError) as error:
        raise InputError(f"episode must be (observations, actions, rewards): {error}.") from error


def _read_actions(instead: Actions, steps: int | None, names: list[str]) -> list[int]:
    given: list[Any] = np.atleast_1d(np.array(instead, object)).tolist()
    steps = (_STEPS if len(given) == 1 else len(given)) if steps is None else steps
    check_between("steps", steps, 1, _MAX_STEPS)
    if len(given) not in (1, steps):
        raise InputError(f"instead has {len(given)} actions. Give one, or one for each of {steps}.")
    known = {str(n): n for n in range(len(names))} | {name: n for n, name in enumerate(names)}
    for action in map(str, given):
        if action not in known:
            raise InputError(
                f"There is no action {action!r}.{did_you_mean(action, names)} "
                f"Give a number from 0 to {len(names) - 1}, or one of {', '.join(names[:20])}."
            )
    return [known[str(action)] for action in given] * (steps // len(given))
