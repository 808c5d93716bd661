import subprocess
import sys

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

import toy_envs
from cdwm import describe, make_env
from toy_envs import SCM, ModeSwitch, Policy

IDS = [key for key, spec in gym.registry.items() if str(spec.entry_point).startswith("toy_envs:")]
every_world = pytest.mark.parametrize("name", IDS)


@every_world
@pytest.mark.filterwarnings("error")
def test_it_is_a_gymnasium_environment_that_cdwm_accepts(name):
    env = gym.make(name, render_mode="rgb_array").unwrapped
    check_env(env)
    env.reset(seed=0)
    env.step(1)
    assert len(np.unique(env.render())) > 1
    assert describe(make_env(f"toy_envs:{name}")).noop == 0


@every_world
def test_counterfactuals_keep_the_noise_and_change_only_the_action(name):
    world = gym.make(name).unwrapped
    data = world.sample(300, seed=1)
    np.testing.assert_array_equal(data.counterfactual(data.action), data.next_state)
    np.testing.assert_array_equal(world.sample(300, seed=1).next_state, data.next_state)
    difference = data.counterfactual(1) - data.counterfactual(0)
    np.testing.assert_allclose(
        difference, data.true_effects[:, 1] - data.true_effects[:, 0], atol=1e-12
    )


@every_world
def test_do_is_the_mean_of_real_steps(name):
    world = gym.make(name).unwrapped
    gaps = []
    for seed in range(300):
        world.reset(seed=seed)
        world.step(1)
        before, after = world._history
        gaps.append((after - world.do(before, 1))[0])
    assert (np.abs(np.mean(gaps, 0)) <= 4 * np.std(gaps, 0) / 300**0.5 + 1e-12).all()


def test_a_world_from_your_own_functions():
    world = SCM(lambda s: -s / 2, lambda s, a: a, dimensions=1, num_actions=3, noise=0)
    data = world.sample(50)
    np.testing.assert_allclose(data.next_state, data.state / 2 + data.action[:, None])
    with pytest.raises(ValueError, match="effect returned shape"):
        SCM(lambda s: s, lambda s, a: a, dimensions=2, num_actions=3).sample(50)
    with pytest.raises(ValueError, match="sum to 1"):
        world.sample(50, toy_envs.fixed(1, 1, 1))


def test_the_policys_dials():
    def noop_shares(policy):
        data = toy_envs.Linear().sample(20_000, policy)
        return [(data.action[side * data.state[:, 0] > 0.5] == 0).mean() for side in (-1, 1)]

    assert noop_shares(Policy()) == pytest.approx([1 / 3, 1 / 3], abs=0.02)
    assert noop_shares(Policy(50, epsilon=0.3)) == pytest.approx([0.1, 0.8], abs=0.03)
    assert noop_shares(Policy(coverage=0.2)) == pytest.approx([1 / 11, 1 / 11], abs=0.02)
    assert noop_shares(Policy(coverage=0)) == [0, 0]


def test_the_appendixs_mode_persists_until_a_switch():
    world = ModeSwitch(noise=0)
    position = world.reset(seed=0)[0]
    changes = np.diff([position, *(world.step(action)[0] for action in (1, 0, 0, 2, 0))], axis=0)
    assert changes.ravel() == pytest.approx([1.5, 1, 1, -1.5, -1])


@pytest.mark.parametrize(("opening", "score"), [([], 0), ([1], 0), ([2], 1)])
def test_only_the_switch_opens_the_door(opening, score):
    world = toy_envs.MisleadingLever()
    world.reset()
    assert sum(world.step(action)[1] for action in [*opening, 3, 3, 3, 3]) == score


def test_the_delayed_reward_comes_five_steps_after_its_action():
    world = toy_envs.DelayedReward()
    for mistake in 0, 1:
        cue = world.reset(seed=3)[0][:4].argmax()
        steps = [world.step(action) for action in [(cue + mistake) % 4, 0, 1, 2, 3, 0]]
        assert [step[1] for step in steps] == [0, 0, 0, 0, 0, 1 - mistake]
        assert [step[2] for step in steps] == [False] * 5 + [True]


def test_sprites_are_drawn_where_the_state_says():
    picture = toy_envs.Sprites().observe(np.array([[1, 2, 7, 0]]))[0, ..., 0]
    assert picture[4:8, 8:12].min() > picture[28:, :4].max() > 0
    assert np.count_nonzero(picture) == 32


@pytest.mark.parametrize(
    ("package", "strangers"), [("toy_envs", "cdwm torch"), ("cdwm", "toy_envs matplotlib")]
)
def test_imports_stay_apart(package, strangers):
    code = f"import sys, {package}; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert package in loaded
    assert not set(loaded) & set(strangers.split())
