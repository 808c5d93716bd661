"""Playing fresh episodes, and branching some of their states."""

import itertools
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from tqdm.auto import tqdm

from cdwm.agent import Agent
from cdwm.audits.branches import Brancher, Branches
from cdwm.devices.arrays import Array
from cdwm.envs import EnvSource, check_separate
from cdwm.envs.inspection import action_names, steps_before_copying
from cdwm.errors import InputError
from cdwm.runs.play import Game, masks, observations, opened, play

_ENVS = 8
_EXAMPLES = 12
_PATIENCE = 2_000  # rounds without a state that can be branched


class Truth(NamedTuple):
    """The branched states and their futures, as one agent's encoder sees them."""

    state: Tensor  # [states, latent]
    future: Tensor  # [states, actions, horizon, latent]
    played: tuple[Tensor, Tensor, Tensor]  # state, action and next state of the other steps


class Example(NamedTuple):
    row: int  # among the branched states
    pictures: Array  # [actions, height, width, 3], after each action


class Evidence(NamedTuple):
    truths: list[Truth]  # one for each agent
    valid: Array  # [states, actions, horizon]: neither this branch nor the no-op's had ended
    changed: Array  # [states, actions, horizon]: by then, it had looked unlike the no-op's
    env: Array  # [states]: which of the environments played side by side it came from
    examples: list[Example]
    names: list[str]  # of the actions
    drifted: Array  # [states]: whether the observation changed under the no-op


@torch.no_grad()
def gather(
    agents: list[Agent],
    source: EnvSource,
    noop: int | None,
    states: int,
    horizon: int,
    seed: int,
    progress: bool,
    spacing: int = 12,
) -> Evidence:
    """The first agent plays, with its exploration noise. All of them encode what happens.

    One state in `spacing` is branched, so that the branched states are unlike each other.
    With no no-op, each branch is compared with all the others, so every action must be allowed.
    """
    player, rng = agents[0], np.random.default_rng([seed, 3])  # a stream that training never uses
    task = player.task
    roots: list[Tensor] = []
    futures, transitions, valid, changed, origins, examples = [], [], [], [], [], []
    drifted, idle = [], slice(None) if noop is None else slice(noop, noop + 1)
    seen_before = np.empty(0)
    branched: dict[int, Branches] = {}  # in this round, by environment
    before, held_out, strayed = torch.empty(0), np.zeros(_ENVS, bool), 0

    def encode(seen: Array) -> Tensor:  # a latent may have another size in each agent
        return torch.cat([agent.encode(seen).cpu() for agent in agents], -1)

    def choose(games: list[Game]) -> Array:
        nonlocal before, held_out, seen_before
        seen = seen_before = observations(games)
        actions = player.act(seen, explore=True, rng=rng, action_mask=masks(games))
        before, held_out = encode(seen), rng.random(_ENVS) < 1 / spacing
        for game in itertools.compress(games, held_out):
            count, can_wait = len(roots) + len(branched), game.mask is None or game.mask[idle].all()
            if len(game.actions) >= steps_before_copying(game.env) and count < states and can_wait:
                draw = count % -(-states // _EXAMPLES) == 0
                branched[game.place] = branch(game.env, draw, game.mask)
        return actions

    bar = tqdm(total=states, desc="audit", unit="state", disable=not progress)
    with opened(player, source, _ENVS + 1, drawn=_ENVS + 1) as (*envs, spare), bar:
        check_separate(envs)
        branch = Brancher(spare, task.num_actions, noop or 0, horizon)
        for games in play(envs, lambda _: {"seed": int(rng.integers(2**31))}, choose):
            actions, after = [game.actions[-1] for game in games], observations(games)
            for index, (seen, happened, pictures) in branched.items():
                # The original has now taken one of the branches, so the copy can be checked.
                if not np.array_equal(seen[actions[index], 0], after[index]):
                    strayed += 1
                    continue
                if pictures is not None:
                    examples.append(Example(len(roots), pictures))
                unlike = [(seen != x).reshape(*happened.shape, -1).any(-1) for x in seen[idle]]
                differs = np.any(unlike, 0)
                valid.append(happened & happened[idle].all(0))
                drifted.append((seen[idle, 0] != seen_before[index]).any())
                changed.append(np.logical_or.accumulate(differs & happened[:, :1], axis=1))
                roots.append(before[index])
                origins.append(index)
                flat = seen.reshape(-1, *task.observation_shape)
                futures.append(encode(flat).unflatten(0, happened.shape))
                bar.update()
            branched.clear()
            kept = torch.from_numpy(~held_out)
            transitions.append((before[kept], torch.tensor(actions)[kept], encode(after)[kept]))
            if strayed > 3 + len(roots) // 10:
                raise InputError(
                    "A copy of this environment does not behave as the original does, so the "
                    "effects of its actions cannot be known. Draw all its randomness from its own "
                    "np_random, and keep its state in its attributes."
                )
            if not roots and len(transitions) > _PATIENCE:
                wanted = "all the actions at once" if noop is None else f"action {noop}"
                raise InputError(f"The action_mask never allows {wanted}. Give another noop.")
            if len(roots) == states:
                break
        names = action_names(envs[0], task.num_actions)

    state, action, next_state = map(torch.cat, zip(*transitions, strict=True))
    sizes = [agent.config.latent_size for agent in agents]
    parts = (
        part.split(sizes, -1)
        for part in (torch.stack(roots), torch.stack(futures), state, next_state)
    )
    truths = [
        Truth(root, future, (a, action, b)) for root, future, a, b in zip(*parts, strict=True)
    ]
    valid_changed = np.stack(valid), np.stack(changed)
    return Evidence(truths, *valid_changed, np.array(origins), examples, names, np.array(drifted))
