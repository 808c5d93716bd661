"""The settings that apply to pictures alone: flashes, the floor on Q, and rare rewards."""

import itertools

import numpy as np
import pytest
import torch

import cdwm
from cdwm import Agent, Config, Task
from cdwm.learning.losses import _evenness
from cdwm.learning.targets import reward_scarcity
from cdwm.model.networks import ImageEncoder
from cdwm.search import MCTS, Root, Step, mcts
from tests.test_recipe import advanced, loop_on
from tests.worlds import Counter, PictureCounter, quick

PICTURES = Task((32, 32, 4), 3, noop=0, frames=4)
ALL_ON = {"even_changes": True, "floor_share": 1.0, "max_scarcity": 10.0}


@pytest.mark.parametrize("colours", [1, 3])
def test_each_change_is_divided_by_its_own_size_and_the_last_frame_is_kept(colours, rng):
    shape = 32, 24, 3 * colours
    frames = rng.integers(256, size=(5, *shape)).astype(np.float32)
    frames[0] = 7  # nothing moves
    frames[1, 1:] = 7  # little does
    change = frames[..., :-colours] - frames[..., colours:]
    size = np.sqrt(np.mean(change**2, axis=(1, 2), keepdims=True))
    expected = np.concatenate([8 * change / (size + 1), frames[..., -colours:]], -1)
    pixels = torch.tensor(frames)
    ImageEncoder(shape, 3, Config())._keep_changes(pixels)
    np.testing.assert_allclose(pixels, expected, rtol=1e-4)


def test_flashes_in_a_batch_do_not_drown_a_sprite():
    def visibility(even_changes):
        """How far a sprite's move shifts the first layer's output, after batch norm."""
        frames = torch.zeros(8, 64, 64, 4, dtype=torch.uint8)
        frames[1, 20:23, 20:23, 1] = 60
        frames[6:, ..., 1] = 200
        torch.manual_seed(0)
        encoder, seen = ImageEncoder((64, 64, 4), 4, Config(even_changes=even_changes)), []
        encoder.rest[0].register_forward_hook(lambda _, __, output: seen.append(output.clone()))
        encoder(frames)
        return (seen[0][1] - seen[0][0]).norm()

    assert visibility(True) > 10 * visibility(False)


def test_the_motion_loss_ignores_a_flash_and_weighs_small_sprites_up():
    still, ball, boxers, flash = _evenness(torch.tensor([0, 0.02, 0.1, 1])).tolist()
    assert (still, flash) == (pytest.approx(10), 0)
    assert ball * 0.02 == pytest.approx(boxers * 0.1, rel=0.25)


def bandit(rewards):
    """One step of search, in a world whose actions pay `rewards` and end it."""

    def step(state, action):
        zeros = torch.zeros(len(state))
        return Step(state, torch.zeros(len(state), 3), zeros, rewards[action], zeros, zeros)

    return step


@pytest.mark.parametrize("scale", [0.003, 0.01, 0.025])
def test_searchs_policy_is_the_same_at_any_small_scale_of_value(scale, monkeypatch):
    def policy(scale):
        agent = Agent(PICTURES, Config(floor_share=1.0))
        monkeypatch.setattr(agent, "search_step", bandit(scale * torch.tensor([0.0, 0.5, 1])))
        agent.suit_the_floor(scale * np.array([[0, 0, 3.0], [1, 2, 1]]))
        assert agent.q_floor == pytest.approx(2 * scale)
        return agent.plan(torch.zeros(1, 128), rng=np.random.default_rng(0)).policy

    np.testing.assert_allclose(policy(scale), policy(0.02), atol=1e-5)


@pytest.mark.parametrize(("q_range", "floor"), [(0, 0.02), (0.1, 0.1), (30, 0.2)])
def test_the_floor_stays_between_min_value_range_and_a_tenth_of_it(q_range, floor):
    agent = Agent(PICTURES, Config(min_value_range=0.2))
    agent.suit_the_floor(np.array([[0, 0, q_range]]))
    assert agent.q_floor == pytest.approx(floor)


def test_a_gpus_trees_read_the_floor_from_a_tensor(monkeypatch):
    root = Root(torch.zeros(1, 2), torch.zeros(1, 3), torch.zeros(1))
    step, floor = bandit(torch.tensor([0.0, 0.5, 1])), torch.tensor(1.0)
    expected = MCTS(min_value_range=4.0)(root, step, np.random.default_rng(0))
    search = MCTS(min_value_range=floor)
    floor.fill_(4)
    monkeypatch.setattr(mcts, "_uses_tensors", lambda root: True)
    np.testing.assert_allclose(search(root, step, np.random.default_rng(0)).policy, expected.policy)


@pytest.mark.parametrize(("rewards", "scarcity"), [(1000, 1), (40, 1), (10, 4), (1, 10), (0, 10)])
def test_scarcity_is_the_gap_between_rewards_over_a_dense_games(rewards, scarcity):
    assert reward_scarcity(1000, rewards, most=10) == scarcity


def paying_rarely(world):
    steps = itertools.count()  # over all copies

    class Rare(world):
        def pay(self, action):
            return float(next(steps) % 100 == 30)

    return Rare


def trained(world, **settings):
    loop = advanced(loop_on(world, **settings))
    assert loop.replay.rewards_held
    return loop.agent.state_dict()


def test_rare_rewards_train_as_heavier_losses_and_longer_returns_would():
    usual = quick()
    heavier = dict(value_weight=2 * usual.value_weight, reward_weight=2 * usual.reward_weight)
    found = trained(paying_rarely(PictureCounter), td_lambda=0.5, max_scarcity=2.0)
    longer = trained(paying_rarely(PictureCounter), td_lambda=0.75, **heavier)
    as_long = trained(paying_rarely(PictureCounter), td_lambda=0.5, **heavier)
    torch.testing.assert_close(found, longer)
    with pytest.raises(AssertionError):
        torch.testing.assert_close(found, as_long)


def test_common_rewards_train_as_they_would_without_scarcity():
    plain, changed = (trained(PictureCounter, max_scarcity=most) for most in (1.0, 10.0))
    torch.testing.assert_close(changed, plain, rtol=0, atol=0)


def test_they_change_nothing_for_vectors():
    plain, changed = (trained(paying_rarely(Counter), **on) for on in ({}, ALL_ON))
    torch.testing.assert_close(changed, plain, rtol=0, atol=0)


def test_a_run_on_vectors_is_of_the_same_recipe_whatever_they_are():
    plain, changed = (
        cdwm.train(Counter, quick(**on), progress=False)._recipe for on in ({}, ALL_ON)
    )
    assert changed == plain


def test_a_run_keeps_its_floor_and_resumes_exactly(tmp_path):
    config, game = quick(**ALL_ON), "toy_envs:Catch-v0"
    whole = cdwm.train(game, config, progress=False)
    cdwm.train(game, config, steps=config.steps - 40, out=tmp_path / "run", progress=False)
    resumed = cdwm.resume(tmp_path / "run", steps=config.steps, progress=False)
    assert resumed.result["weights_sha256"] == whole.result["weights_sha256"]
    assert cdwm.load_run(tmp_path / "run").agent.q_floor == whole.agent.q_floor
    assert whole.agent.q_floor != config.min_value_range
