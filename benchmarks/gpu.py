"""Check a GPU against the CPU, time it, and train a little on Pong. Meant to take ten minutes.

python -m benchmarks.gpu [--device cuda] [--preset gpu] [--steps 4000] [--out results/gpu.json]
"""

import argparse
import copy
import json
import sys
import time
import traceback
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch

import cdwm
from benchmarks import searches
from benchmarks.speed import pong
from benchmarks.timing import ROOT
from cdwm import machine
from cdwm.learner import unrolled_losses
from cdwm.pixels import shift_segments
from cdwm.reanalyse import Batch, Pool
from cdwm.replay import Replay

Found = dict[str, Any]


def agreement(config: cdwm.Config, device: torch.device) -> Found:
    """The same weights and data on both, in float32."""
    loop = pong(config.replace(precision="float32", pool_size=256, warmup_steps=400), device=device)
    for _ in range(4):  # until they learn, the heads' last layers are zero and hide any fault
        loop.advance()
    assert loop.pool is not None
    batch = loop.pool.sample(loop.rng)
    results = []
    with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
        for place in torch.device("cpu"), device:
            model = copy.deepcopy(loop.learner.model).to(place)
            model.zero_grad()
            moved = Batch._make(None if part is None else part.to(place) for part in batch)
            losses = torch.stack(list(unrolled_losses(model, moved, config).values()))
            losses.sum().backward()
            gradients = [p.grad.flatten().cpu() for p in model.parameters() if p.grad is not None]
            results.append((losses.detach().cpu(), torch.cat(gradients)))
    loss, gradient = (float((a - b).norm() / a.norm()) for a, b in zip(*results, strict=True))

    on_host = Replay(loop.agent.task, config.replay_capacity, config.num_envs)
    on_host.load_state_dict(loop.replay.state_dict())
    pictures = []
    for replay in on_host, loop.replay:
        rng = np.random.default_rng(0)
        observation = replay.sample(rng, 16, 8, 3).observation
        shift_segments(observation, 4, rng)
        pictures.append(torch.as_tensor(observation).cpu())
    same_pictures = torch.equal(*pictures)

    same_trees = []
    for rule, simulations in searches.SEARCHES:
        plan, mctx = searches.beside_mctx(cdwm.MCTS(simulations, rule, together=True), device)
        same_trees += (plan.visits == mctx["visits"]).all(-1).tolist()
    return {
        "passed": loss < 1e-3 and gradient < 1e-2 and same_pictures and all(same_trees),
        "relative_error_of_losses": loss,
        "relative_error_of_gradient": gradient,
        "same_replayed_pictures": same_pictures,
        "share_of_trees_as_in_mctx": float(np.mean(same_trees)),
    }


def speed(config: cdwm.Config, device: torch.device, seconds: float) -> Found:
    def per_second(work: Callable[[], object]) -> float:
        for calls_at_least, duration in (3, 0), (1, seconds):  # the first calls compile
            calls, started = 0, time.perf_counter()
            while calls < calls_at_least or time.perf_counter() - started < duration:
                work()
                calls += 1
            if device.type == "cuda":
                torch.cuda.synchronize(device)
        return calls / (time.perf_counter() - started)

    loop = pong(config, device=device)
    agent, collector, rng = loop.agent, loop.collector, loop.rng
    pool = Pool(loop.replay, agent, rng)
    updates = per_second(lambda: loop.learner.update(pool.sample(rng)))
    pools = per_second(lambda: Pool(loop.replay, agent, rng))
    rounds = per_second(lambda: collector.step(agent.act(collector.observations, explore=True)))
    few = pool.latent[: config.num_envs]
    learning = config.updates_per_step * (1 / updates + 1 / pools / config.reanalyse_every)
    return {
        "updates_per_second": updates,
        "searches_per_second_when_playing": len(few) * per_second(lambda: agent.plan(few)),
        "searches_per_second_when_reanalysing": config.pool_size * pools,
        "projected_minutes_for_100k_steps": 1e5 * (learning + 1 / rounds / config.num_envs) / 60,
    }


def training(config: cdwm.Config) -> Found:
    result = cdwm.train("Pong", config).result or {}
    return {key: result[key] for key in ("steps", "scores", "wall_seconds", "peak_rss_mb")}


def main(arguments: list[str]) -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--preset", default="gpu")
    parser.add_argument("--steps", type=int, default=4_000, help="of training on Pong")
    parser.add_argument("--seconds", type=float, default=5, help="for each timing")
    parser.add_argument("--no-compile", action="store_true", help="skip timing torch.compile")
    parser.add_argument("--out", type=Path, default=ROOT / "results" / "gpu.json")
    options = parser.parse_args(arguments)
    try:
        device = machine.find_device(options.device)
        config = cdwm.Config.from_preset(
            options.preset, device=options.device, steps=options.steps, eval_episodes=1
        )
    except cdwm.InputError as error:
        parser.exit(2, f"{error}\n")
    stages: dict[str, Callable[[], Found]] = {
        "agreement": partial(agreement, config, device),
        "speed": partial(speed, config, device, options.seconds),
        "training": partial(training, config),
    }
    if not options.no_compile:
        compiled = config.replace(compile=True)
        stages["speed_compiled"] = partial(speed, compiled, device, options.seconds)

    found: Found = {
        "hardware": machine.hardware(device, config.threads),
        "commit": machine.commit(),
        "preset": config.preset,
    }
    for name, stage in stages.items():
        try:
            found[name] = stage()
        except Exception as error:  # the stages after it may still have something to say
            traceback.print_exc()
            found[name] = {"passed": False, "error": repr(error)}
        options.out.write_text(json.dumps(found, indent=2) + "\n")
    print(json.dumps(found, indent=2))
    return 0 if all(found[name].get("passed", True) for name in stages) else 1


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
