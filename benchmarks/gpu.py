"""Check a GPU against the CPU, time it, and train a little on Pong.

python -m benchmarks.gpu [--device cuda] [--preset gpu] [--steps 4000] [--out results/gpu.json]

The most valuable stages come first, and the file is written after each.
"""

import argparse
import json
import sys
import time
import traceback
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import torch

import cdwm
from benchmarks.gpu_agreement import Found, agreement, compiling, graphs, resuming
from benchmarks.timing import ROOT, pong
from cdwm.devices.choice import find_device
from cdwm.devices.setup import seeded, using_threads
from cdwm.runs import machine, memory
from cdwm.runs.files import checkpoint

_STEPS, _GAMES, _GAME_LENGTH = 100_000, 20, 2_000  # of the projected run and its evaluation


def _seconds(work: Callable[[], object], device: torch.device, duration: float) -> float:
    """Of one call. The first four are not timed: they compile, and record the graphs."""
    for least_calls, least_seconds in (4, 0), (1, duration):
        calls, started = 0, time.perf_counter()
        while calls < least_calls or time.perf_counter() - started < least_seconds:
            work()
            calls += 1
        if device.type == "cuda":
            torch.cuda.synchronize(device)
    return (time.perf_counter() - started) / calls


def _waits(work: Callable[[], object]) -> int:
    """How often one call makes the host wait for the GPU."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        torch.cuda.set_sync_debug_mode("warn")
        try:
            work()
        finally:
            torch.cuda.set_sync_debug_mode("default")
    return sum("called a synchronizing" in str(warning.message) for warning in caught)


def speed(config: cdwm.Config, device: torch.device, duration: float) -> Found:
    """Each kind of work alone. The projection adds them up, as if none overlapped."""
    if device.type == "cuda":
        torch.cuda.empty_cache()
        torch.cuda.reset_peak_memory_stats(device)
    loop = pong(config, device=device)
    agent, collector, rng = loop.agent, loop.collector, loop.rng
    pool = loop.refresh_pool()
    games = np.repeat(collector.observations[:1], _GAMES, 0)
    works: dict[str, Callable[[], object]] = {
        "update": lambda: loop.learner.update(pool.sample(config, rng)),
        "pool": loop.refresh_pool,
        "choice": lambda: agent.act(collector.observations, explore=True),
        "choice_in_evaluation": lambda: agent.act(games),
        "emulators": lambda: collector.step([0] * config.num_envs),
    }
    with seeded(device, config.seed), agent.searching_in_graphs():
        seconds = {name: _seconds(work, device, duration) for name, work in works.items()}
        waits = {name: _waits(work) for name, work in works.items() if device.type == "cuda"}

    def packing(state: Found) -> float:
        started = time.perf_counter()
        checkpoint.pack(state)
        return time.perf_counter() - started

    state = loop.state_dict()
    seconds["checkpoint"] = packing({"replay": state.pop("replay")}) * _STEPS / loop.steps
    seconds["checkpoint"] += packing(state)
    learning = seconds["update"] + seconds["pool"] / config.reanalyse_every
    playing = (seconds["choice"] + seconds["emulators"]) / config.num_envs
    run = _STEPS * (config.updates_per_step * learning + playing)
    run += seconds["checkpoint"] * (1 + run // max(config.checkpoint_seconds, 1))
    emulators = seconds["emulators"] * _GAMES / config.num_envs
    run += _GAME_LENGTH * (seconds["choice_in_evaluation"] + emulators)
    found = {
        "updates_per_second": 1 / seconds["update"],
        "searches_per_second_when_playing": config.num_envs / seconds["choice"],
        "searches_per_second_when_reanalysing": config.pool_size / seconds["pool"],
        "projected_minutes_for_100k_steps": run / 60,
        "seconds": seconds,
    }
    if device.type != "cuda":
        return found
    return found | {
        "passed": waits["update"] == 0 and waits["choice"] == 1,
        "host_waits": waits,
        "peak_gpu_gb": torch.cuda.max_memory_allocated(device) / 1e9,
        "estimated_gpu_gb": memory.total(agent.task, config, gpu=True) / 1e9,
    }


def training(config: cdwm.Config) -> Found:
    result = cdwm.train("Pong", config).result or {}
    return {key: result[key] for key in ("steps", "scores", "wall_seconds", "peak_rss_mb")}


def main(arguments: list[str]) -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--preset", default="gpu")
    parser.add_argument("--steps", type=int, default=4_000, help="of training on Pong")
    parser.add_argument("--seconds", type=float, default=1, help="for each timing")
    parser.add_argument("--no-compile", action="store_true", help="skip torch.compile's stages")
    parser.add_argument("--stages", nargs="+", metavar="NAME", help="run only these")
    parser.add_argument("--out", type=Path, default=ROOT / "results" / "gpu.json")
    options = parser.parse_args(arguments)
    try:
        device = find_device(options.device)
        config = cdwm.Config.from_preset(
            options.preset, device=options.device, steps=options.steps, eval_episodes=1
        )
    except cdwm.InputError as error:
        parser.exit(2, f"{error}\n")
    timed = partial(speed, device=device, duration=options.seconds)
    stages: dict[str, Callable[[], Found]] = {
        "agreement": partial(agreement, config, device),
        "graphs": partial(graphs, config, device),
        "speed": partial(timed, config),
        "resuming": partial(resuming, config, device),
        "training": partial(training, config),
        "speed_without_graphs": partial(timed, config.replace(cuda_graphs=False)),
    }
    if not options.no_compile:
        stages["speed_compiled"] = partial(timed, config.replace(compile=True))
        stages["compiling"] = partial(compiling, config, device)
    chosen = options.stages or list(stages)
    if unknown := set(chosen) - set(stages):
        parser.exit(2, f"Unknown stage {min(unknown)!r}. The stages are {', '.join(stages)}.\n")

    found: Found = {
        "hardware": machine.hardware(device, config.threads),
        "commit": machine.commit(),
        "preset": config.preset,
    }
    for name in chosen:
        started = time.perf_counter()
        try:
            with using_threads(config.threads):
                found[name] = stages[name]()
        except Exception as error:  # the stages after it may still have something to say
            traceback.print_exc()
            found[name] = {"passed": False, "error": repr(error)}
        found[name]["stage_seconds"] = round(time.perf_counter() - started, 1)
        options.out.write_text(json.dumps(found, indent=2) + "\n")
    print(json.dumps(found, indent=2))
    return 0 if all(found[name].get("passed", True) for name in chosen) else 1


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
