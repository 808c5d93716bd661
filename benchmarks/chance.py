"""The agent in worlds with chance, beside their exact answers, into `results/chance.csv`.

python -m benchmarks.chance [CHECK ...]    # coin, card, drizzle, lake; by default, all

Both recipes have Eq. 4 in search, so that only the causal settings differ. `lake` scores:
cdwm sweep FrozenLake-v1 --seeds 0-4 --steps 30000 --bonus agency --no-end-idle-holds \\
    --out runs/lake
"""

import functools
import itertools
import sys
from collections.abc import Iterator
from typing import Any

import gymnasium as gym
import numpy as np
import pandas as pd
import torch

import cdwm
import toy_envs as toys
from benchmarks.timing import ROOT
from cdwm.runs import machine
from cdwm.runs.files.migrate import TINY_IN_0_1, VERSION_0_1
from cdwm.runs.records import find_runs

TABLE = ROOT / "results" / "chance.csv"
DRAWS: dict[str, dict[str, Any]] = {
    "even odds": {},
    "four outcomes": {"odds": (0.25,) * 4},
    "two steps' delay": {"delay": 2},
    "odds of 4 to 1": {"odds": (0.8, 0.2)},
}
LAKE, LAKE_RUNS = "FrozenLake-v1", ROOT / "runs" / "lake"
RECIPES: dict[str, dict[str, Any]] = {
    "version 0.1": VERSION_0_1,
    "causal": {"bonus": "agency", "end_idle_holds": False},
}
TINY = {"preset": "tiny", **TINY_IN_0_1}  # as that preset has always had them
Row = tuple[str, str, int, float, float]
COLUMNS = ["case", "recipe", "seed", "truth", "found"]


def start_of(agent: cdwm.Agent, world: gym.Env) -> torch.Tensor:
    return agent.encode(world.reset(seed=0)[0][None])


def imagined_call(agent: cdwm.Agent, world: toys.CalledCoin, call: int) -> float:
    """The reward that the model expects of waiting, and then making this call whatever is seen."""
    state = start_of(agent, world)
    for action in [0] * (world.delay + 1) + [call]:
        step = agent.imagine(state, torch.tensor([action]))
        state = step.state
    return step.reward.item()


def value_of_turning(agent: cdwm.Agent, world: toys.TurnedCard) -> float:
    """Search's Q of the best way to turn the card, with the discount taken out."""
    q = agent.plan(start_of(agent, world), rng=np.random.default_rng(0)).q[0, 1:].max()
    return float(q) / agent.config.discount ** (world.delay + 1)


def lake_score(policy: np.ndarray | None = None) -> float:
    """The exact chance of crossing in time under `policy` `[states, actions]`, or at best."""
    env: Any = gym.make(LAKE)
    moves, values = env.unwrapped.P, np.zeros(16)
    for _ in range(env.spec.max_episode_steps):
        q = np.zeros((16, 4))
        for state, action in np.ndindex(q.shape):
            for chance, after, reward, ended in moves[state][action]:
                q[state, action] += chance * (reward + (0 if ended else values[after]))
        values = q.max(1) if policy is None else (policy * q).sum(1)
    return float(values[0])


def trained(world: Any, seed: int, **settings: Any) -> cdwm.Run:
    return cdwm.train(world, seed=seed, eval_episodes=1, progress=False, **settings)


def coin() -> Iterator[Row]:
    for (case, options), recipe, seed in itertools.product(DRAWS.items(), RECIPES, range(2)):
        make = functools.partial(toys.CalledCoin, **options)
        agent = trained(make, seed, **RECIPES[recipe] | TINY).agent
        yield case, recipe, seed, make().blind_reward(2), imagined_call(agent, make(), call=2)


def card() -> Iterator[Row]:
    for (case, options), recipe, seed in itertools.product(DRAWS.items(), RECIPES, range(2)):
        make = functools.partial(toys.TurnedCard, **options)
        agent = trained(make, seed, **RECIPES[recipe] | TINY).agent
        yield case, recipe, seed, 1, value_of_turning(agent, make())


def drizzle() -> Iterator[Row]:
    """The imagined reward, over the mean reward of the steps that the run has seen."""
    for recipe, seed in itertools.product(RECIPES, range(2)):
        run = trained(toys.Drizzle, seed, steps=5_000, **RECIPES[recipe])
        states = run.agent.encode(np.eye(3, dtype=np.float32).repeat(2, 0))
        imagined = run.agent.imagine(states, torch.arange(6) % 2).reward.mean().item()
        yield "a rate of 0.01", recipe, seed, 1, imagined / run.transitions().reward.mean()


def lake() -> Iterator[Row]:
    """The exact score of each final policy. Ties are broken at random, hence twenty choices."""
    for run in find_runs(LAKE_RUNS):
        agent, steps = cdwm.load_run(run.path).agent, run.description.config.steps
        actions = agent.act(np.eye(16, dtype=np.float32).repeat(20, 0)).reshape(16, 20)
        found = lake_score(np.eye(4)[actions].mean(1))
        yield f"{steps:,} steps", "causal", agent.config.seed, lake_score(), found


CHECKS = {"coin": coin, "card": card, "drizzle": drizzle, "lake": lake}

if __name__ == "__main__":
    for check in sys.argv[1:] or CHECKS:
        rows = pd.DataFrame(CHECKS[check](), columns=COLUMNS)
        rows = rows.assign(check=check, commit=machine.commit())
        print(rows)
        others = [pd.read_csv(TABLE).query("check != @check")] if TABLE.exists() else []
        pd.concat([*others, rows]).round(4).to_csv(TABLE, index=False)
