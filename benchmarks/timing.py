"""Timing two things side by side, so that whatever else the machine does falls on both."""

import contextlib
import json
import os
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

import ale_py
import torch

from cdwm import Agent, Config, describe, make_env
from cdwm.envs import Env
from cdwm.learning.loop import Loop
from cdwm.runs.callbacks.monitor import Monitor
from cdwm.runs.files.folder import Folder

ROOT = Path(__file__).parent.parent
CPU = torch.device("cpu")
Timed = Callable[[], float]  # does some work, and returns the seconds that a unit of it took


class Row(NamedTuple):
    benchmark: str
    peer: str
    ratio: float  # the median over rounds of the peer's time over ours
    low: float  # the worst round
    high: float  # the best round
    seconds: float  # ours
    peer_seconds: float
    note: str = ""


def pong(config: Config, make: Callable[[], Env] | None = None, device: torch.device = CPU) -> Loop:
    """Algorithm 1 on Pong, just after its warm-up."""
    config = config.replace(steps=10**9)
    envs = [
        make() if make else make_env("Pong", config, training=True) for _ in range(config.num_envs)
    ]
    agent = Agent(describe(make_env("Pong", config)), config).to(device)
    loop = Loop(agent, envs, Monitor(Folder(None)))
    while loop.steps < config.warmup_steps:
        loop.advance()
    return loop


def timed(work: Callable[[], object], calls: int = 1) -> Timed:
    def seconds() -> float:
        started = time.perf_counter()
        for _ in range(calls):
            work()
        return (time.perf_counter() - started) / calls

    return seconds


def compare(
    name: str, ours: Timed, peers: dict[str, Timed], rounds: int, turns: int = 1
) -> list[Row]:
    """After one turn each to warm up, `rounds` rounds in which each takes `turns` turns."""
    everyone = [ours, *peers.values()]
    for work in everyone:
        work()
    times = []
    for _ in range(rounds):
        taken = [[work() for work in everyone] for _ in range(turns)]
        times.append([sum(column) / turns for column in zip(*taken, strict=True)])
    mine, *others = zip(*times, strict=True)
    rows = []
    for peer, theirs in zip(peers, others, strict=True):
        ratios = [a / b for a, b in zip(theirs, mine, strict=True)]
        spread = median(ratios), min(ratios), max(ratios)
        rows.append(Row(name, peer, *spread, median(mine), median(theirs)))
    return rows


@contextlib.contextmanager
def peer(name: str, *arguments: str) -> Iterator[Callable[..., Any]]:
    """A function that puts a question to `peers/<name>_worker.py`, in that peer's environment."""
    python = ROOT / ".peers" / name / "bin" / "python"
    if not python.exists():
        raise SystemExit(f"{name} is not installed. Run benchmarks/peers/setup first.")
    command = [str(python), str(ROOT / "benchmarks" / "peers" / f"{name}_worker.py"), *arguments]
    roms = Path(ale_py.__file__).parent / "roms"  # LightZero's older emulator comes with none
    settings = os.environ | {"OMP_NUM_THREADS": "1", "ALE_PY_ROM_DIR": str(roms)}
    with (
        tempfile.TemporaryDirectory() as folder,
        Path(folder, "log").open("w+") as log,
        subprocess.Popen(
            command,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=log,
            text=True,
            cwd=folder,
            env=settings,
        ) as worker,
    ):

        def ask(**question: Any) -> Any:
            assert worker.stdin and worker.stdout
            with contextlib.suppress(BrokenPipeError):  # a dead worker is reported just below
                os.write(worker.stdin.fileno(), json.dumps(question).encode() + b"\n")
            if not (answer := worker.stdout.readline()):
                log.seek(0)
                raise SystemExit(f"{name} stopped:\n{log.read()[-2000:]}")
            return json.loads(answer)

        yield ask


@contextlib.contextmanager
def one_core() -> Iterator[None]:
    """Confine this process and its children, where the system can: JAX has no thread setting."""
    if not hasattr(os, "sched_setaffinity"):
        yield
        return
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {max(cores)})
    try:
        yield
    finally:
        os.sched_setaffinity(0, cores)
