"""The stages of `benchmarks.gpu` that ask whether a device computes the right thing."""

import copy
import tempfile
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

import cdwm
from benchmarks import searches
from benchmarks.timing import CPU, pong
from cdwm.devices.setup import mixed_precision, seeded
from cdwm.learning.loop import Loop
from cdwm.learning.losses import Batch, unrolled_losses
from cdwm.learning.pixels import shift_segments
from cdwm.learning.replay import Replay

Found = dict[str, Any]


def _small(config: cdwm.Config) -> cdwm.Config:
    """The same model, with little data and a new pool every few updates."""
    return config.replace(
        pool_size=256, warmup_steps=400, replay_capacity=2_000, reanalyse_every=8, decay_steps=600
    )


def _briefly_trained(config: cdwm.Config, device: torch.device, rounds: int = 5) -> Loop:
    """Until they learn, the heads' last layers are zero and would hide any fault."""
    with seeded(device, config.seed):
        loop = pong(_small(config), device=device)
        with loop.agent.searching_in_graphs():
            for _ in range(rounds):
                loop.advance()
    return loop


def _distance(reference: Tensor, other: Tensor) -> float:
    return float((reference - other).norm() / reference.norm())


def _losses_and_gradient(
    loop: Loop, batch: Batch, device: torch.device, precision: str, losses: Any = unrolled_losses
) -> tuple[Tensor, Tensor]:
    model = copy.deepcopy(loop.learner.model).to(device)
    model.zero_grad()
    batch = Batch._make(part.to(device) if isinstance(part, Tensor) else None for part in batch)
    with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
        with mixed_precision(device, precision):
            terms = torch.stack(list(losses(model, batch, loop.agent.config).values()))
        terms.sum().backward()
    gradients = [p.grad.flatten().cpu() for p in model.parameters() if p.grad is not None]
    return terms.detach().cpu(), torch.cat(gradients)


def agreement(config: cdwm.Config, device: torch.device) -> Found:
    """The same weights and data: the device beside the CPU, and bfloat16 beside float32."""
    loop = _briefly_trained(config.replace(precision="float32", cuda_graphs=False), device)
    assert loop.pool is not None
    batch = loop.pool.sample(loop.agent.config, loop.rng)
    on_cpu, on_device, halved = (
        _losses_and_gradient(loop, batch, *where)
        for where in ((CPU, "float32"), (device, "float32"), (device, "bfloat16"))
    )
    loss, gradient = map(_distance, on_cpu, on_device)
    half_loss, half_gradient = map(_distance, on_device, halved)

    on_host = Replay(loop.agent.task, loop.agent.config.replay_capacity, config.num_envs)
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
    close = loss < 1e-3 and gradient < 1e-2 and half_loss < 0.03 and half_gradient < 0.2
    return {
        "passed": close and same_pictures and all(same_trees),
        "relative_error_of_losses": loss,
        "relative_error_of_gradient": gradient,
        "relative_error_of_bfloat16_losses": half_loss,
        "relative_error_of_bfloat16_gradient": half_gradient,
        "same_replayed_pictures": same_pictures,
        "share_of_trees_as_in_mctx": float(np.mean(same_trees)),
    }


def graphs(config: cdwm.Config, device: torch.device) -> Found:
    """Playing, reanalysing and learning with CUDA graphs must give the weights of plain calls."""
    with warnings.catch_warnings():
        warnings.filterwarnings("error", "A CUDA graph could not be recorded")
        loops = [
            _briefly_trained(config.replace(cuda_graphs=flag), device, 20) for flag in (False, True)
        ]
    plain, graphed = (
        torch.cat([weight.detach().flatten() for weight in loop.agent.parameters()])
        for loop in loops
    )
    return {
        "passed": torch.equal(plain, graphed),
        "used": loops[1].agent.uses_graphs,
        "updates": loops[1].updates,
        "relative_error_of_weights": _distance(plain, graphed),
    }


def resuming(config: cdwm.Config, device: torch.device) -> Found:
    """A run that stops halfway, beside one that does not; then the run moves between devices."""
    config, env = _small(config).replace(steps=560), "toy_envs:Catch-v0"
    straight = cdwm.train(env, config, progress=False)
    with tempfile.TemporaryDirectory() as folder:
        out = Path(folder, "run")
        cdwm.train(env, config, steps=484, out=out, progress=False)
        resumed = cdwm.resume(out, steps=560, progress=False)
        seen = cdwm.make_env(env, config).reset(seed=0)[0][None]
        on_cpu, on_device = (
            agent.encode(seen) for agent in (cdwm.load_run(out).agent, resumed.agent)
        )
        cdwm.resume(out, steps=568, device="cpu", progress=False)
        back = cdwm.resume(out, steps=600, device=str(device), progress=False)
    assert straight.result and resumed.result and back.result
    exact = straight.result["weights_sha256"] == resumed.result["weights_sha256"]
    error = _distance(on_cpu, on_device.cpu())
    return {
        "passed": exact and error < 1e-2,
        "same_weights": exact,
        "relative_error_of_latent_loaded_on_cpu": error,
        "steps_after_moving_to_the_cpu_and_back": back.result["steps"],
    }


def compiling(config: cdwm.Config, device: torch.device) -> Found:
    """The compiled loss beside the plain one, in the precision that a run would use."""
    loop = _briefly_trained(config, device)
    assert loop.pool is not None
    batch, compiled = (
        loop.pool.sample(loop.agent.config, loop.rng),
        torch.compile(unrolled_losses, dynamic=False),
    )
    plain, fused = (
        _losses_and_gradient(loop, batch, device, config.precision, losses)
        for losses in (unrolled_losses, compiled)
    )
    loss, gradient = map(_distance, plain, fused)
    return {
        "passed": loss < 0.03 and gradient < 0.2,
        "relative_error_of_losses": loss,
        "relative_error_of_gradient": gradient,
    }
