"""How good are `explain`'s answers? Writes `results/counterfactuals.csv`.

python -m benchmarks.counterfactuals
"""

import time
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from torch import Tensor

import cdwm
import toy_envs as toys
from benchmarks.timing import ROOT

SEEDS, EPISODES, STEPS = range(3), 4, 10


class AsItIs(cdwm.Encoder):
    def forward(self, observation: Tensor) -> Tensor:
        return observation


class Fitted(cdwm.Dynamics):
    """The two paths as the theorem has them: least squares, on random play."""

    def __init__(self, world: toys.SCM, seed: int) -> None:
        super().__init__()
        self.fit = cdwm.fit_dynamics(world.rollout(200, seed=seed), seed=seed)

    def split(self, state: Tensor, action: Tensor) -> tuple[Tensor, Tensor]:
        paths = self.fit.f_env(state.numpy()), self.fit.f_agent(state.numpy(), action.numpy())
        return state.new_tensor(paths[0]), state.new_tensor(paths[1])


def agents(world: str, seed: int) -> Iterator[tuple[str, cdwm.Agent]]:
    name = f"toy_envs:{world}-v0"
    config = cdwm.Config.from_preset("tiny", seed=seed, latent_size=2)
    task, dynamics = cdwm.describe(cdwm.make_env(name)), Fitted(getattr(toys, world)(), seed)
    yield "fitted to random play", cdwm.Agent(task, config, encoder=AsItIs, dynamics=dynamics)
    yield "a trained agent", cdwm.train(name, preset="tiny", seed=seed, progress=False).agent


def squared_errors(agent: cdwm.Agent, world: str, seed: int) -> Iterator[Any]:
    """Of the features after 10 other actions: in the counterfactual, and in a plain rollout."""
    found = cdwm.explain(agent, f"toy_envs:{world}-v0", seed=seed, windows=100)
    rng = np.random.default_rng(seed)
    for at in range(len(found.credit) - STEPS):
        answer = found.what_if(at, rng.integers(agent.task.num_actions, size=STEPS).tolist())
        plain = agent.rollout(found.episode.observations[at, None], [answer.actions])
        assert answer.true is not None
        guesses = found.features(answer)[-1], found._readout(plain.state[0, -1])
        yield np.square(np.array(guesses) - answer.true.observations[-1]).sum(1)


def rows(seed: int) -> Iterator[tuple[str, str, Any]]:
    for world in "Linear", "Nonlinear":
        for kind, agent in agents(world, seed):
            episodes = range(EPISODES * seed, EPISODES * (seed + 1))
            errors = [x for episode in episodes for x in squared_errors(agent, world, episode)]
            kept, plain = np.sqrt(np.mean(errors, 0))
            yield f"{world}, {kind}", "error after 10 steps, over a plain rollout's", kept / plain
    started = time.process_time()
    found = cdwm.explain(ROOT / "results/agents/Pong", seed=seed)
    yield "Pong", "CPU seconds for an answer", time.process_time() - started
    for steps in 5, 10, 15, 20:
        yield "Pong", f"`reward_r2` at {steps} steps", found.reward_r2[steps - 1]


if __name__ == "__main__":
    found = [(*row, seed) for seed in SEEDS for row in rows(seed)]
    table = pd.DataFrame(found, columns=["world", "measure", "value", "seed"]).round(4)
    table.to_csv(ROOT / "results/counterfactuals.csv", index=False)
    print(table.to_string())
