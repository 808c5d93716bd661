"""A dry run's estimate: time a little of each kind of run, and scale up."""

import contextlib
import time
from collections.abc import Callable

import torch

from cdwm.agent import Agent
from cdwm.devices.choice import find_device
from cdwm.devices.setup import using_threads
from cdwm.envs import make_env
from cdwm.envs.atari import ROMS
from cdwm.learning.loop import Loop
from cdwm.runs.files.folder import METRICS
from cdwm.runs.records import Record
from cdwm.sweeps.job import Job, check_memory, peak_memory

_TIMED_POOL = 512


def estimate(jobs: list[Job]) -> dict[str, float]:
    """`hours` is for one worker like this machine, without the final evaluations."""
    statuses = [job.status() for job in jobs]
    check_memory([job for job, status in zip(jobs, statuses, strict=True) if status != "finished"])
    seconds, rates = 0.0, {}
    for job, status in zip(jobs, statuses, strict=True):
        if status != "finished":
            kind = job.method, "Atari" if job.env in ROMS else job.env
            if kind not in rates:
                rates[kind] = _seconds_per_step(job)
            start = max(_steps_taken(job), job.config.warmup_steps)
            seconds += rates[kind] * max(0, job.config.steps - start)
    return {
        "runs": len(jobs),
        **{status: statuses.count(status) for status in ("finished", "unfinished", "new")},
        "hours": seconds / 3600,
        "memory_gb": peak_memory(jobs) / 1e9,
    }


def _steps_taken(job: Job) -> int:
    if job.status() == "new":
        return 0
    return int(Record.read(job.path).columns(METRICS, "step")["step"].max(initial=0))


def _seconds_per_step(job: Job) -> float:
    full = job.config
    pool_size = max(min(full.pool_size, _TIMED_POOL), full.segment_length)
    capacity = full.num_envs * full.segment_length
    config = full.replace(pool_size=pool_size, replay_capacity=capacity, warmup_steps=1)
    with using_threads(config.threads), contextlib.ExitStack() as stack:
        envs = [stack.enter_context(make_env(job.env, config)) for _ in range(config.num_envs)]
        # A sweep for a cluster's GPUs may be planned on a machine that has none.
        device = find_device(config.device if torch.cuda.is_available() else "cpu")
        agent = Agent(job.task, config).to(device)
        stack.enter_context(agent.searching_in_graphs())
        loop = Loop(agent, envs)
        play = _seconds(lambda: loop.collector.step(loop.choose_actions()))
        reanalyse = _seconds(loop.refresh_pool) * full.pool_size / pool_size
        pool, learner = loop.refresh_pool(), loop.learner
        update = _seconds(lambda: float(learner.update(pool.sample(config, loop.rng))["value"]))
    return play / full.num_envs + full.updates_per_step * (
        update + reanalyse / full.reanalyse_every
    )


def _seconds(work: Callable[[], object]) -> float:
    for _ in range(3 if torch.cuda.is_available() else 1):
        work()  # the first calls compile, allocate, and record CUDA graphs
    started, calls = time.perf_counter(), 0
    while (elapsed := time.perf_counter() - started) < 0.25 or not calls:
        work()
        calls += 1
    return elapsed / calls
