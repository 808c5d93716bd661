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
from benchmarks.timing import ROOT

SEEDS, STEPS = range(3), 10


class AsItIs(cdwm.Encoder):
    def forward(self, observation: Tensor) -> Tensor:
        return observation


LATENTS: dict[str, dict[str, Any]] = {
    "the true state": dict(encoder=AsItIs, latent_size=2, normalise_paths=False),
    "a learned latent": {},
}


def error_ratio(world: str, seed: int, settings: dict[str, Any]) -> float:
    """The RMS error of the features after 10 other actions, over that of a plain rollout."""
    run = cdwm.train(f"toy_envs:{world}-v0", preset="tiny", seed=seed, progress=False, **settings)
    found, rng = cdwm.explain(run, seed=seed, windows=200), np.random.default_rng(seed)
    errors = []
    for at in range(len(found.credit) - STEPS):
        answer = found.what_if(at, rng.integers(run.agent.task.num_actions, size=STEPS).tolist())
        plain = run.agent.rollout(found.episode.observations[at, None], [answer.actions])
        assert answer.true is not None
        guesses = found.features(answer)[-1], found._readout(plain.state[0, -1])
        errors.append(np.square(np.array(guesses) - answer.true.observations[-1]).sum(1))
    kept, plain = np.sqrt(np.mean(errors, 0))
    return float(kept / plain)


def rows(seed: int) -> Iterator[tuple[str, str, Any]]:
    for latent, settings in LATENTS.items():
        ratio = error_ratio("Nonlinear", seed, settings)
        yield f"Nonlinear, with {latent}", "error after 10 steps, over a plain rollout's", ratio
    started = time.process_time()
    found = cdwm.explain(ROOT / "results/agents/Pong", seed=seed)
    yield "Pong", "CPU seconds for an answer", time.process_time() - started
    for steps in 5, 10, 15, 20:
        yield "Pong", f"`reward_r2` at {steps} steps", found.reward_r2[steps - 1]


if __name__ == "__main__":
    found = [(*row, seed) for seed in SEEDS for row in rows(seed)]
    table = pd.DataFrame(found, columns=["world", "measure", "value", "seed"]).round(4)
    table.to_csv(ROOT / "results/counterfactuals.csv", index=False)
    print(table)
