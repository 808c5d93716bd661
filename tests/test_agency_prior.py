"""The default bonus, in worlds where what the agent controls is known."""

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest

import cdwm
from cdwm import Agent, Config, Task
from cdwm.agent import draw_weighted
from cdwm.envs import describe, make_env
from cdwm.learning.agency_prior import Counts
from cdwm.learning.exploration import Holds
from cdwm.learning.loop import Loop
from cdwm.learning.replay import Replay
from tests.worlds import Wage, quick

LEVER, SCREEN = "toy_envs:LongerLever-v0", "toy_envs:LongScreen-v0"


def walked(source, steps, **settings):
    """Play with no learner, so that only the bonus guides it."""
    config = quick(steps=steps, warmup_steps=10**6, **settings)
    envs = [make_env(source, config, training=True) for _ in range(config.num_envs)]
    loop = Loop(Agent(describe(envs[0], config), config), envs)
    while not loop.finished:
        loop.advance()
    return loop


class Painted(gym.Env):
    """A block that walks along the bottom of a picture, whose top rows may show noise."""

    metadata = {"noop_action": 0}  # noqa: RUF012
    observation_space = gym.spaces.Box(0, 255, (32, 32, 1), np.uint8)
    action_space = gym.spaces.Discrete(3)

    def __init__(self, noisy_rows):
        self.noisy_rows = noisy_rows

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place = 0
        return self.step(0)[0], {}

    def step(self, action):
        self.place = (self.place + (0, 4, -4)[action]) % 32
        picture = np.zeros((32, 32, 1), np.uint8)
        picture[: self.noisy_rows] = self.np_random.integers(256, size=(self.noisy_rows, 32, 1))
        picture[28:, self.place : self.place + 4] = 255
        return picture, 0.0, False, False, {}


def test_the_agent_controls_its_place_and_not_the_screen():
    controlled = walked(SCREEN, 800).prior.controlled
    assert controlled[:3].all() and controlled[14:17].all() and not controlled[21:].any()


def test_it_leaves_a_busy_picture_to_the_policy():
    prior = walked("BattleZone", 1_200, image_size=64).prior
    assert prior.strength > 0.5 and prior.control.features().any()  # some pixels are still by luck
    assert prior.weigh() is None


@pytest.mark.parametrize("noisy_rows", [0, 8])
def test_it_finds_the_pixels_that_only_the_agent_changes(noisy_rows):
    prior = walked(lambda: Painted(noisy_rows), 600).prior
    controlled = prior.controlled.reshape(32, 32)
    assert controlled[28:].all() and not controlled[:28].any()
    assert prior.weigh() is not None


def test_a_switch_has_agency_beside_a_lever_forty_times_its_size():
    prior = walked(LEVER, 2_400, bonus="agency_only", bonus_half_life=1e9).prior
    shut, opened = prior.agency(np.array([[0, 0, 0], [0.2, 0, 0.05]], np.float32))
    assert shut[0] == opened[0] == 0 and min(shut[1], shut[3]) > 0.8
    assert shut[2] > max(0.3, opened[2])  # the switch does something only once


def test_it_finds_what_wandering_and_counting_everything_do_not():
    bonuses = "agency_prior", "counts_only", "off"
    ours, *others = (walked(SCREEN, 4_000, bonus=bonus).replay.rewards_held for bonus in bonuses)
    assert ours >= 5 and ours > 3 * max(others)


def test_counts_are_of_tries_and_of_outcomes_in_this_episode():
    counts = Counts(num_envs=2, num_actions=3)
    for state, action, after in (7, 1, 8), (8, 2, 7), (7, 0, 7):
        counts.add(0, state, action, after)
    # Now at 7 for the third time: 0 stays here, 1 leads to 8, and 2 is untried.
    np.testing.assert_allclose(counts.novelty(0, 7), [1 / (2 * 4) ** 2, 1 / (2 * 2) ** 2, 1])
    np.testing.assert_allclose(counts.novelty(1, 7), [1 / 2**2, 1, 1])


@pytest.mark.parametrize("q_range, power", [(0.0, 1), (0.05, 1), (0.1, 0.5), (50.0, 0)])
def test_the_weights_yield_to_differences_in_q(q_range, power, rng):
    policy, weights = np.array([0.5, 0.3, 0.2]), np.array([0.1, 1, 0.5])
    rows = (np.tile(x, (20_000, 1)) for x in (policy, [0, 0, q_range], np.log(weights)))
    drawn = np.bincount(draw_weighted(*rows, Config(), rng)) / 20_000
    wanted = policy * weights**power
    np.testing.assert_allclose(drawn, wanted / wanted.sum(), atol=0.015)


def test_it_fades_with_rewards_but_not_with_a_wage():
    loop = walked(LEVER, 1_600, bonus_half_life=10.0)
    assert loop.replay.rewards_held > 10
    assert loop.prior.strength == pytest.approx(0.5 ** (loop.replay.rewards_held / 10), rel=0.2)
    assert walked(Wage, 800).prior.strength > 0.9


def test_search_and_its_targets_are_those_of_an_agent_with_no_bonus():
    agent, plain = (Agent(Task((2,), 3, 0), quick(bonus=x)) for x in ("agency_prior", "off"))
    plain.load_state_dict(agent.state_dict(), strict=False)
    state = agent.encode(np.eye(2, dtype=np.float32))
    ours, theirs = (x.plan(state, rng=np.random.default_rng(0)) for x in (agent, plain))
    np.testing.assert_array_equal(ours.policy, theirs.policy)


@pytest.mark.parametrize("settings", [{"bonus": "agency"}, {"bonus_in_returns": True}])
def test_another_bonus_takes_its_place(settings):
    assert walked(LEVER, 8, **settings).prior is None
    assert not Agent(Task((2,), 3, 0), bonus=cdwm.AgencyBonus(128)).uses_prior


def test_a_run_that_stops_within_a_round_resumes_exactly(tmp_path):
    config = quick(coverage_every=40, hold_until_rewards=5)
    cdwm.train(SCREEN, config, out=tmp_path / "whole", progress=False)
    cdwm.train(SCREEN, config, out=tmp_path / "parts", steps=123, progress=False)
    cdwm.resume(tmp_path / "parts", steps=200, progress=False)
    for name in "coverage.csv", "agent.safetensors":
        assert (tmp_path / "whole" / name).read_bytes() == (tmp_path / "parts" / name).read_bytes()
    assert pd.read_csv(tmp_path / "whole/coverage.csv").bonus.between(0, 1).all()


@pytest.mark.parametrize("period, held", [(1, 1), (4, 4), (99, 10)])
def test_a_hold_ends_when_it_comes_full_circle(period, held, rng):
    holds = Holds(Config(num_envs=2), Replay(Task((1,), 3), 100, 2), rng)
    holds.action[1], holds.steps_left[1] = 2, 10
    played = [holds.apply([0, 0], np.full((2, 1), step % period))[1] for step in range(10)]
    assert played == [2] * held + [0] * (10 - held)


def test_the_restless_room_is_doorkey_with_a_view_that_changes(rng):
    restless, still = gym.make("toy_envs:RestlessDoorKey-v0"), gym.make("MiniGrid-DoorKey-6x6-v0")
    restless.reset(seed=3), still.reset(seed=3)
    views = set()
    for action in rng.integers(7, size=200):
        ours, theirs = restless.step(action), still.step(action)
        solid = ~np.isin(theirs[0]["image"][..., 0], [1])  # all but the empty cells
        assert (ours[0]["image"] == theirs[0]["image"])[solid].all() and ours[1:3] == theirs[1:3]
        views.add(ours[0]["image"].tobytes())
    assert len(views) > 100
