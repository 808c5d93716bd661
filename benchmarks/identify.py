"""How well and how fast `fit_dynamics` works. Each study writes `results/identify/<name>.csv`.

python benchmarks/identify.py [STUDY ...]
"""

import sys
import tempfile
import time
import tracemalloc
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np
import pandas as pd
import torch

import toy_envs as toys
from cdwm import fit_dynamics
from cdwm.runs import machine

Rows = Iterator[dict[str, Any]]
RESULTS = Path(__file__).parent.parent / "results" / "identify"
CONFOUNDED = toys.Policy(confounding=5)


def anchors() -> Rows:
    """The same data and prediction loss, with and without the anchor."""
    for seed in range(3):
        data = toys.Nonlinear().sample(20_000, CONFOUNDED, seed=seed)
        for anchor in "shared", "hard", "none":
            started = time.process_time()
            fit = fit_dynamics(data, anchor=anchor, seed=seed)
            seconds = time.process_time() - started
            yield dict(anchor=anchor, seed=seed, loss=fit.loss, **fit.errors(), cpu_seconds=seconds)


def rare_noop() -> Rows:
    """The two anchors that hold the no-op at zero, where few rows took it."""
    world = toys.Nonlinear()
    for seed in range(5):
        data = world.sample(4_000, toys.Policy(confounding=5, coverage=0.02), seed=seed)
        for anchor in "shared", "hard":
            errors = fit_dynamics(data, anchor=anchor, seed=seed).errors()
            yield dict(anchor=anchor, seed=seed, noop_share=(data.action == 0).mean(), **errors)


def rate() -> Rows:
    """Error against the number of rows."""
    world = toys.Nonlinear(noise=0.3)
    fresh = world.sample(5_000, seed=999)
    for rows in 1_000, 4_000, 16_000, 64_000:
        for seed in range(4):
            fit = fit_dynamics(world.sample(rows, CONFOUNDED, seed=seed), seed=seed)
            yield dict(rows=rows, seed=seed, **fit.errors(fresh))


def coverage() -> Rows:
    """Whether each 95% interval holds the population's mean, in each of 100 data sets."""
    world = toys.Nonlinear(noise=0.3)
    population = world.sample(1_000_000, seed=999)
    truth = {"drift": population.true_drift.mean(0)}
    truth |= {f"effect{a}": population.true_effects[:, a].mean(0) for a in (1, 2)}
    for seed in range(100):
        intervals = fit_dynamics(world.sample(2_000, CONFOUNDED, seed=seed), seed=seed).intervals
        found = {"drift": intervals["drift"]}
        found |= {f"effect{a}": intervals["effects"][str(a)] for a in (1, 2)}
        yield {"seed": seed} | {
            f"{part}_{name}": int(low <= true <= high)
            for part in truth
            for true, (name, (low, high)) in zip(truth[part], found[part].items(), strict=True)
        }


def policy_change() -> Rows:
    """Fit under one policy; predict under its opposite, which takes the actions it seldom did."""
    world = toys.Nonlinear()
    for seed in range(10):
        seen = world.sample(4_000, toys.Policy(5, epsilon=0.03), seed=seed)
        changed = world.sample(10_000, toys.Policy(-5, epsilon=0.03), seed=100 + seed)
        same = world.sample(10_000, toys.Policy(5, epsilon=0.03), seed=200 + seed)
        for model in "dual", "monolithic", "film":
            fit = fit_dynamics(seen, model=model, seed=seed)
            row: dict[str, Any] = dict(model=model, seed=seed)
            for name, data in ("same_policy_rmse", same), ("changed_policy_rmse", changed):
                error = fit.predict(data.state, data.action) - world.do(data.state, data.action)
                row[name] = float(np.sqrt(np.square(error).sum(-1).mean()))
            yield row


def scaling() -> Rows:
    """Time and memory (Python's and numpy's) of reading and fitting a file."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "table.csv")
        for rows in 2_000, 20_000, 200_000:
            pd.DataFrame(toys.Nonlinear().sample(rows).columns()).to_csv(path)
            started = time.process_time()
            fit_dynamics(path)
            seconds = time.process_time() - started
            tracemalloc.start()
            fit_dynamics(path, updates=25)
            peak = tracemalloc.get_traced_memory()[1]
            tracemalloc.stop()
            yield dict(rows=rows, cpu_seconds=seconds, peak_mb=peak / 2**20)


def sampling() -> Rows:
    """The time that each toy world takes for 100,000 transitions."""
    for name, spec in gym.registry.items():
        if str(spec.entry_point).startswith("toy_envs"):
            world: Any = gym.make(name).unwrapped
            started = time.process_time()
            world.sample(100_000)
            yield dict(world=name, cpu_seconds=time.process_time() - started)


STUDIES = {
    study.__name__: study
    for study in (anchors, rare_noop, rate, coverage, policy_change, scaling, sampling)
}

if __name__ == "__main__":
    if unknown := set(sys.argv[1:]) - set(STUDIES):
        sys.exit(f"Unknown study {unknown.pop()!r}. The studies are {', '.join(STUDIES)}.")
    RESULTS.mkdir(parents=True, exist_ok=True)
    stamp = dict(commit=machine.commit(), hardware=machine.hardware(torch.device("cpu"), 1))
    fit_dynamics(toys.Linear().sample(100), updates=1)  # the first fit pays for torch's imports
    for study in sys.argv[1:] or STUDIES:
        table = pd.DataFrame(STUDIES[study]())
        table.assign(**stamp).to_csv(RESULTS / f"{study}.csv", index=False, float_format="%.5g")
        first = table.columns[0]
        means = table.mean() if first == "seed" else table.groupby(first, sort=False).mean()
        print(study, means.drop(labels="seed", errors="ignore", axis=means.ndim - 1), sep="\n")
