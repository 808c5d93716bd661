"""Recorded play: pictures beside the latent states that the agent gave them."""

import itertools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from tqdm.auto import tqdm

from cdwm.agent import Agent
from cdwm.devices.arrays import Array
from cdwm.envs import EnvSource
from cdwm.runs.play import Game, Start, masks, observations, opened, play
from cdwm.search.masks import obeying

_GAMES = 8  # played side by side
_LONGEST = 400  # steps of an episode; so short play and long play see the same part of a game
_RANDOM_SHARE = 0.1


class Play(NamedTuple):
    """One row a step. Each game's rows are together, in order of time."""

    frame: Tensor  # [rows, height, width, colours], uint8, or a vector: the stack's newest
    latent: Tensor  # [rows, latent]
    action: Tensor  # [rows], taken after seeing the frame
    follows: Tensor  # [rows], how many of the next rows belong to the same episode

    @torch.no_grad()
    def rollout(self, step: Callable[[Tensor, Tensor], Tensor], rows: Tensor, steps: int) -> Tensor:
        """Latents `[steps + 1, rows, latent]`, imagined from these rows under the actions taken."""
        states, last = [self.latent[rows]], len(self.action) - 1
        for k in range(steps):
            states.append(step(states[-1], self.action[(rows + k).clamp(max=last)]))
        return torch.stack(states)


@torch.no_grad()
def record_play(
    agent: Agent,
    source: EnvSource,
    steps: int,
    rng: np.random.Generator,
    search: bool,
    progress: bool,
    wanderers: int = 0,
) -> Play:
    """With `search`, the agent's own play. Without, quicker and more varied play by its policy.

    Of the eight games, that many `wanderers` then play wholly at random.
    """
    colours = agent.task.observation_shape[-1] // agent.task.frames
    rows: list[list[tuple[Array, Array, int, bool]]] = [[] for _ in range(_GAMES)]
    length = -(-steps // _GAMES)

    def record(games: list[Game]) -> Array:
        latent, mask = agent.encode(observations(games)), masks(games)
        if games[0].ended:  # its last picture gets a row too, beside an action that is never taken
            actions = np.zeros(len(games), int)
        elif search:
            actions = agent.plan(latent, rng=rng, action_mask=mask).action
        else:
            actions = obeying(_sample(agent, latent, wanderers, rng), mask, rng)
        for game, state, action in zip(games, latent.cpu().numpy(), actions, strict=True):
            frame = game.observation[..., -colours:].copy()
            rows[game.place].append((frame, state, action, game.ended))
        return actions

    def start(place: int) -> Start:
        return {} if rows[place] else {"seed": int(rng.integers(2**31))}

    with opened(agent, source, _GAMES) as envs:
        rounds = itertools.islice(play(envs, start, record), length)
        for games in tqdm(rounds, "playing", length, disable=not progress):
            for game in games:
                game.ended |= len(game.actions) == _LONGEST
            if ended := [game for game in games if game.ended]:
                record(ended)
    columns = zip(*(zip(*own[:length], strict=True) for own in rows), strict=True)
    frame, state, action, is_last = map(np.array, columns)  # each [games, length, ...]
    is_last[:, -1] = True
    row, last_rows = np.arange(is_last.size), np.flatnonzero(is_last)
    follows = torch.from_numpy(last_rows[np.searchsorted(last_rows, row)] - row)
    frames, states, taken = (torch.from_numpy(x).flatten(0, 1) for x in (frame, state, action))
    return Play(frames, states, taken, follows)


def _sample(agent: Agent, latent: Tensor, wanderers: int, rng: np.random.Generator) -> Array:
    logits = agent.model.predict(latent)[0].cpu().numpy()
    logits[rng.random(len(logits)) < _RANDOM_SHARE] = 0
    logits[:wanderers] = 0
    return (logits + rng.gumbel(size=logits.shape)).argmax(1)
