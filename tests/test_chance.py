"""Where chance acts in plain view, the default agent finds each world's exact answers."""

import functools

import numpy as np
import pytest
import torch

import cdwm
import toy_envs as toys
from benchmarks import chance

ODDS = [(0.5, 0.5), (0.25,) * 4, (0.8, 0.2)]


def mean_score(world, choose, episodes=2_000):
    total = 0.0
    world.reset(seed=0)
    for _ in range(episodes):
        seen, over = world.reset()[0], False
        while not over:
            seen, reward, over, *_ = world.step(choose(seen))
            total += reward
    return total / episodes


@pytest.mark.parametrize("odds", ODDS)
def test_a_call_is_worth_its_closed_form_blind_and_one_informed(odds):
    world = toys.CalledCoin(odds, delay=1)
    assert world.blind_reward(2) == pytest.approx(2 * odds[1] - 1)
    assert mean_score(world, lambda _: 2) == pytest.approx(world.blind_reward(2), abs=0.07)
    assert mean_score(world, lambda seen: 1 + seen[: len(odds)].argmax(), 50) == 1


@pytest.mark.parametrize("odds", ODDS)
def test_a_card_is_worth_one_to_whoever_looks_at_it(odds):
    world = toys.TurnedCard(odds, delay=1)
    assert mean_score(world, lambda _: 0, 50) == pytest.approx(0.7)
    assert mean_score(world, lambda _: 1) == pytest.approx(odds[1], abs=0.04)
    shown = slice(len(odds))
    assert mean_score(world, lambda seen: seen[shown].argmax() if seen[shown].any() else 1, 50) == 1


def test_drizzle_pays_at_its_rate():
    world = toys.Drizzle(rate=0.1, size=3)
    world.reset(seed=0)
    rewards = [world.step(step % 2)[1] for step in range(5_000)]
    assert set(rewards) == {0, 3}
    assert np.mean(rewards) == pytest.approx(world.value(0.9) * 0.1, rel=0.15)


def test_the_lakes_optimum_is_the_known_one():
    best = np.eye(4)[["LDRU".index(move) for move in "LUUULLLLUDLLLRDL"]]
    assert chance.lake_score() == pytest.approx(0.744, abs=5e-4)
    assert 0.735 < chance.lake_score(best) < chance.lake_score()  # it ignores the time that is left


def test_a_call_made_before_the_toss_is_imagined_at_its_worth():
    """Rounding alone can move one run's error past 0.25, so that bound is on the coins' mean."""
    errors = []
    for options in chance.DRAWS.values():
        make = functools.partial(toys.CalledCoin, **options)
        run = chance.trained(make, 2, preset="tiny", steps=8_000, decay_steps=8_000)
        assert run.result["mean_score"] == 1  # so in its replay, a call pays about 1
        errors.append(abs(chance.imagined_call(run.agent, make(), 2) - make().blind_reward(2)))
    assert np.mean(errors) < 0.25 and max(errors) < 0.5, errors


def test_a_plain_unroll_takes_the_news_in_a_call_for_its_effect():
    make = functools.partial(toys.CalledCoin, odds=(0.8, 0.2))
    run = chance.trained(make, 2, preset="tiny", steps=3_000, blind_weight=0.0)
    assert chance.imagined_call(run.agent, make(), 2) > make().blind_reward(2) + 0.5


@pytest.mark.parametrize("case", chance.DRAWS)
def test_search_values_a_draw_and_then_an_informed_choice(case):
    make = functools.partial(toys.TurnedCard, **chance.DRAWS[case])
    run = chance.trained(make, 2, preset="tiny", steps=3_000)
    assert chance.value_of_turning(run.agent, make()) == pytest.approx(1, abs=0.08)
    assert run.result["mean_score"] == 1


def test_rare_large_rewards_are_imagined_at_their_mean():
    make = functools.partial(toys.Drizzle, rate=0.05, size=10)
    run = cdwm.train(make, preset="tiny", steps=2_000, decay_steps=2_000, eval_episodes=1)
    states = run.agent.encode(np.eye(3, dtype=np.float32).repeat(2, 0))
    imagined = run.agent.imagine(states, torch.arange(6) % 2).reward.mean().item()
    assert imagined == pytest.approx(run.transitions().reward.mean(), rel=0.25)
