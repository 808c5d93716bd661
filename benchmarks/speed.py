"""Each study replaces its rows of `results/benchmarks.csv` and `results/benchmark_times.csv`.

python -m benchmarks.speed [STUDY ...]
"""

import contextlib
import itertools
import sys
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import gymnasium as gym
import numpy as np
import pandas as pd
import psutil
import torch
from torch.utils.flop_counter import FlopCounterMode

from benchmarks import searches
from benchmarks.timing import CPU, ROOT, Row, Timed, compare, one_core, peer, pong, timed
from cdwm import Config, make_env
from cdwm.devices.choice import has_bfloat16
from cdwm.devices.setup import keep_freed_memory, using_threads
from cdwm.learning.loop import Loop
from cdwm.runs import machine
from cdwm.runs.files.migrate import VERSION_0_1

PRECISIONS = ["float32", "bfloat16"] if has_bfloat16(CPU) else ["float32"]
_DEFAULT = Config()
# One pool's life, in calls of `Loop.advance`: the shortest stretch that holds every kind of work.
CYCLE = round(_DEFAULT.reanalyse_every / _DEFAULT.updates_per_step / _DEFAULT.num_envs)


def per_step(loop: Loop, calls: int = 1) -> Timed:
    return lambda: timed(loop.advance, calls)() / loop.agent.config.num_envs


def weights(loop: Loop) -> int:
    return sum(weight.numel() for weight in loop.agent.parameters())


def end_to_end() -> Iterator[Row]:
    """Beside LightZero's MuZero as it comes, and narrowed to about our size."""
    config = Config(precision="float32")
    policy = dict(
        batch_size=config.batch_size,
        num_simulations=config.simulations,
        replay_ratio=config.updates_per_step,
    )
    models: dict[str, dict[str, Any]] = {
        "LightZero MuZero": {},
        "LightZero MuZero narrowed": dict(num_channels=16, self_supervised_learning_loss=False),
    }
    notes: dict[str, str] = {}

    def cycle(name: str, ask: Callable[..., Any]) -> float:
        consistency = {"ssl_loss_weight": 0} if models[name] else {}
        done = ask(episode=10, policy=policy | consistency, model=models[name])
        notes[name] = (
            f"{done['weights']:,} weights to our {weights(loop):,}; "
            f"it made {done['updates']} updates in {done['steps']} steps"
        )
        return done["seconds"] / done["steps"]

    with one_core(), contextlib.ExitStack() as stack:
        loop = pong(config)
        peers: dict[str, Timed] = {
            name: partial(cycle, name, stack.enter_context(peer("lightzero", "train")))
            for name in models
        }
        for row in compare("end_to_end_pong", per_step(loop, CYCLE), peers, rounds=3):
            yield row._replace(note=notes[row.peer])


def update() -> Iterator[Row]:
    """The peer's time is that of the update's arithmetic at the rate of one large product."""
    for preset, precision in itertools.product(("laptop", "gpu"), PRECISIONS):
        loop = pong(
            Config.from_preset(preset, precision=precision, pool_size=256, warmup_steps=400)
        )
        pool = loop.refresh_pool()
        learn = partial(loop.learner.update, pool.sample(loop.agent.config, loop.rng))
        with FlopCounterMode(display=False) as counter:
            learn()
        flops, side = counter.get_total_flops(), 1024
        square = torch.randn(side, side).to(getattr(torch, precision))
        product, products = timed(partial(torch.mm, square, square)), flops / (2 * side**3)
        peers: dict[str, Timed] = {"matrix product": lambda n=products, t=product: n * t()}  # type: ignore[misc]
        turns = 10 if preset == "laptop" else 1
        for row in compare(f"update_{preset}_{precision}", timed(learn), peers, 5, turns):
            yield row._replace(note=f"{flops / 1e9:.3g} GFLOP")


def env() -> Iterator[Row]:
    """The same game and actions, through our wrappers and with four bare frames a step."""
    for game in "Pong", "Boxing":
        yield from compare(
            f"env_{game.lower()}", _play(game, False), {"emulator": _play(game, True)}, 7, 4
        )


def _play(game: str, bare: bool) -> Timed:
    wrapped: Any = make_env(game, training=True)
    ale, moves = wrapped.unwrapped.ale, wrapped.unwrapped.ale.getMinimalActionSet()
    actions = np.random.default_rng(0).integers(len(moves), size=200).tolist()

    def play() -> None:
        for action in actions:
            if bare:
                for _ in range(4):
                    ale.act(moves[action])
            else:
                wrapped.step(action)

    def seconds() -> float:
        wrapped.reset(seed=0)
        return timed(play)() / len(actions)

    return seconds


def overhead() -> Iterator[Row]:
    plain = per_step(pong(Config(dynamics="monolithic", bonus="off")))
    peers = {"monolithic without bonus": plain}
    yield from compare("overhead_pong", per_step(pong(Config())), peers, 4, CYCLE)


def recipe() -> Iterator[Row]:
    peers = {"the settings of version 0.1": per_step(pong(Config(**VERSION_0_1)))}
    yield from compare("recipe_pong", per_step(pong(Config())), peers, 4, CYCLE)


def threads() -> Iterator[Row]:
    """Run this on an idle machine."""

    def with_threads(count: int) -> Timed:
        step = per_step(pong(Config()))

        def seconds() -> float:
            torch.set_num_threads(count)
            return step()

        return seconds

    yield from compare("threads_2", with_threads(2), {"one thread": with_threads(1)}, 3, CYCLE)


class _Recording(gym.Env[Any, Any]):
    """Pong's pictures over and over, so that a million steps take seconds."""

    def __init__(self, pictures: Any) -> None:
        self.pictures = pictures

    def reset(self, **options: Any) -> Any:
        self.time = 0
        return self.pictures[0], {}

    def step(self, action: Any) -> Any:
        self.time += 1
        return self.pictures[self.time], 0.0, self.time == len(self.pictures) - 1, False, {}


def flat() -> Iterator[Row]:
    """A loop that has collected ten times the usual steps, beside one that has just begun."""
    game, config = make_env("Pong"), Config()
    game.reset(seed=0)
    make = partial(_Recording, [game.step(step % 6)[0] for step in range(700)])
    old, memory = pong(config, make), []
    for steps in 120_000, 1_000_000:  # the replay is full by the first
        old.collector.step([0] * (steps - old.steps))
        old.updates = int((steps - config.warmup_steps) * config.updates_per_step)
        per_step(old, CYCLE)()
        memory.append(psutil.Process().memory_info().rss / 2**20)
    ratio, note = memory[0] / memory[1], f"{memory[0]:.0f} MiB, then {memory[1]:.0f}"
    yield Row("flat_memory_1m_steps", "120,000 steps", ratio, ratio, ratio, np.nan, np.nan, note)
    peers = {"2,000 steps": per_step(pong(config, make))}
    yield from compare("flat_time_1m_steps", per_step(old), peers, 3, CYCLE)


STUDIES = {"search": searches.speed} | {
    study.__name__: study for study in (end_to_end, update, env, overhead, recipe, threads, flat)
}


def record(study: str, rows: list[Row], commit: str) -> None:
    new = pd.DataFrame(rows).assign(commit=commit, hardware=machine.hardware(CPU, 1))
    print(new.iloc[:, :8].to_string(index=False), flush=True)
    files = {
        "benchmarks.csv": ["ratio", "low", "high", "commit"],
        "benchmark_times.csv": ["seconds", "peer_seconds", "note", "hardware"],
    }
    for name, columns in files.items():
        path, table = ROOT / "results" / name, new[["benchmark", "peer", *columns]]
        if path.exists():
            old = pd.read_csv(path, dtype={"commit": str})
            table = pd.concat([old[~old.benchmark.str.startswith(study)], table])
        table.sort_values("benchmark", kind="stable").to_csv(path, index=False, float_format="%.3g")


if __name__ == "__main__":
    if unknown := set(sys.argv[1:]) - set(STUDIES):
        raise SystemExit(f"Unknown study {unknown.pop()}. The studies are {', '.join(STUDIES)}.")
    keep_freed_memory()
    commit = machine.commit()
    for name in sys.argv[1:] or STUDIES:
        with using_threads(1):
            record(name, list(STUDIES[name]()), commit)
