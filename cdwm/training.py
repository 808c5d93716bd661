"""Algorithm 1: play with search, store, replay, learn; then score the final weights."""

import contextlib
import warnings
from pathlib import Path
from typing import Any

import numpy as np

from cdwm import machine
from cdwm.agent import Agent
from cdwm.bonus import Bonus
from cdwm.collect import Collector
from cdwm.config import Config
from cdwm.dynamics import Dynamics
from cdwm.envs import Env, EnvSource, describe, make_env, standard_name
from cdwm.evaluation import evaluate
from cdwm.learner import Learner
from cdwm.monitor import Monitor
from cdwm.reanalyse import Pool
from cdwm.replay import Replay
from cdwm.runs import FORMAT_VERSION, Run, RunWriter


def train(
    env: EnvSource,
    config: Config | None = None,
    *,
    out: str | Path | None = None,
    dynamics: Dynamics | None = None,
    bonus: Bonus | None = None,
    progress: bool = True,
    **settings: Any,
) -> Run:
    """Train an agent, evaluate its final weights, and return both.

    `env` is a name, or a function that makes a new Gymnasium environment. Any field of the
    config can be given by name: `train("CartPole-v1", preset="tiny", seed=3)`. `out` is a new
    folder for the run; without it, nothing is written.
    """
    config = Config.from_preset(**settings) if config is None else config.replace(**settings)
    device = machine.find_device(config.device)
    name, path = standard_name(env), None if out is None else Path(out).expanduser()
    origin = {"env": name, "commit": machine.commit()}

    with machine.tuned(config.threads), contextlib.ExitStack() as cleanup:
        envs = [
            cleanup.enter_context(make_env(env, config, training=True))
            for _ in range(config.num_envs)
        ]
        agent = Agent(describe(envs[0], config), config, dynamics=dynamics, bonus=bonus).to(device)
        writer = RunWriter(path, origin, agent)
        if agent.task.noop is None and dynamics is None and config.anchor in ("hard", "penalty"):
            warnings.warn(
                f"{name} names no action that does nothing, so effects are measured from the mean "
                "over actions (the centred anchor). If it has one, give its index as noop.",
                stacklevel=2,
            )
        monitor = Monitor(name, agent, writer, progress)
        with monitor.bar:
            _learn(agent, envs, monitor)

    weights_sha256 = writer.save_agent(agent)
    evaluation = evaluate(agent, env, progress=progress)
    result = {
        "format_version": FORMAT_VERSION,
        **origin,
        "preset": config.preset,
        "seed": config.seed,
        "steps": config.steps,
        "scores": evaluation.scores,
        "mean_score": evaluation.mean_score,
        **monitor.seconds(),
        "peak_rss_mb": round(machine.peak_rss_mb()),
        "weights_sha256": weights_sha256,
        "hardware": machine.hardware(device, config.threads),
    }
    writer.save_result(result)
    return Run(agent, name, result, path)


def _learn(agent: Agent, envs: list[Env], monitor: Monitor) -> None:
    config = agent.config
    rng = np.random.default_rng([config.seed, 0])
    replay = Replay(agent.task, min(config.replay_capacity, config.steps), len(envs))
    collector, learner = Collector(envs, replay, rng), Learner(agent)
    pool, updates, next_log = None, 0, 0

    while collector.steps < config.steps:
        playing = min(len(envs), config.steps - collector.steps)
        if collector.steps < config.warmup_steps:
            actions = rng.integers(agent.task.num_actions, size=playing)
        else:
            actions = agent.act(collector.observations[:playing], explore=True, rng=rng)
        ended = collector.step(actions)
        steps = collector.steps

        while updates < int((steps - config.warmup_steps) * config.updates_per_step):
            if pool is None or updates % config.reanalyse_every == 0:
                pool = None  # free the old one first
                pool = Pool(replay, agent, rng)
            monitor.updated(learner.update(pool.sample(rng), steps / config.steps))
            updates += 1

        monitor.played(steps, ended)
        if pool is not None and monitor.has_news and steps >= min(next_log, config.steps):
            monitor.log(steps, updates, pool)
            monitor.writer.save_agent(agent)
            next_log = (steps // config.log_every + 1) * config.log_every
