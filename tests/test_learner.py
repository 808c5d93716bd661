import copy

import numpy as np
import pytest
import torch

from cdwm import Agent, Config, describe, make_env
from cdwm.learning.collect import Collector
from cdwm.learning.learner import Learner
from cdwm.learning.losses import unrolled_losses
from cdwm.learning.replay import Replay
from tests.worlds import pool_of, quick


def agent_and_pool(rng, **settings):
    config = quick(**settings)
    env = make_env("toy_envs:Catch-v0", config)
    agent = Agent(describe(env), config)
    for parameter in agent.parameters():  # heads start at zero, which would hide their targets
        parameter.data += 0.05 * torch.randn_like(parameter)
    replay = Replay(agent.task, 300, 1)
    collector = Collector([env], replay, Config(), rng)
    for _ in range(300):
        collector.step(rng.integers(3, size=1))
    return agent, pool_of(replay, agent, rng)


def test_nothing_past_an_episodes_end_is_trained_on(rng):
    agent, pool = agent_and_pool(rng, anchor="ridge")
    batch = pool.sample(agent.config, rng)
    padding = ~batch.happened
    assert padding.any()
    assert torch.equal(padding[1:], batch.terminal[:-1].cummax(0).values | padding[1:])
    spoiled = copy.deepcopy(batch)
    spoiled.action[padding], spoiled.reward[padding], spoiled.terminal[padding] = 2, 9, True
    for targets in spoiled.latent, spoiled.policy, spoiled.value, spoiled.motion:
        targets[1:][padding] = 1
    clean = unrolled_losses(agent.model, batch, agent.config)
    torch.testing.assert_close(unrolled_losses(agent.model, spoiled, agent.config), clean)


def test_priority_weights_reach_every_loss(rng):
    agent, pool = agent_and_pool(rng, anchor="penalty")
    batch = pool.sample(agent.config, rng)
    once = unrolled_losses(agent.model, batch, agent.config)
    twice = unrolled_losses(agent.model, batch._replace(weight=2 * batch.weight), agent.config)
    assert set(once) == set(Learner(agent).lambdas) - {"blind", "one_step", "shrinkage", "trust"}
    for name, loss in once.items():
        assert loss > 0
        assert twice[name].item() == pytest.approx(2 * loss.item(), rel=1e-5)


def test_priorities_favour_large_errors_and_full_weights_undo_them(rng):
    _, pool = agent_and_pool(rng, priority_exponent=1.0, importance_exponent=1.0)
    assert pool.probability @ pool.value_error > 1.05 * pool.value_error.mean()
    np.testing.assert_allclose(pool.probability * pool.weight, 1 / len(pool.starts), rtol=1e-5)


def test_the_target_network_gets_batch_norm_statistics_with_the_weights(rng):
    agent, pool = agent_and_pool(rng, target_rate=1.0)
    before = agent.encode(pool.observation)
    learner = Learner(agent)
    for _ in range(3):
        learner.update(pool.sample(agent.config, rng))
    after = agent.encode(pool.observation)
    assert not torch.allclose(before, after, atol=1e-2)
    torch.testing.assert_close(after, learner.model.eval().encoder(pool.observation))


def test_bfloat16_losses_agree_with_float32(rng):
    agent, pool = agent_and_pool(rng)
    batch, losses = pool.sample(agent.config, rng), []
    for precision in "float32", "bfloat16":
        twin = copy.deepcopy(agent)
        twin.config = agent.config.replace(precision=precision)
        losses.append(Learner(twin).update(batch))
    torch.testing.assert_close(*losses, rtol=0.03, atol=1e-3)
    assert losses[0]["latent"] != losses[1]["latent"]
