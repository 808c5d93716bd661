"""A score is the environment's own, and the agent plays by that environment's rules."""

from functools import partial

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Tuple

import cdwm
from cdwm import Agent, Config, InputError, Task, describe, evaluate, make_env, resume, train
from cdwm.envs.probe import probe
from cdwm.runs.evaluation import _Player
from cdwm.runs.play import Game
from tests.worlds import Counter, PictureCounter, Wage, quick

AGENT = Agent(Task((2,), 3, 0), quick(simulations=1))


class Days(Counter):
    """Every episode starts alike, and pays the next of four recorded prices five times."""

    def __init__(self, rewinds=False):
        super().__init__()
        self.day, self.rewinds = -1, rewinds

    def reset(self, *, seed=None, options=None):
        self.day = 0 if self.rewinds and seed is not None else self.day + 1
        return super().reset(seed=seed)

    def pay(self, action):
        return (4, 2, 1, 1)[self.day % 4]


@pytest.mark.parametrize("rewinds", [False, True])
def test_an_environment_that_ignores_its_seed_plays_its_episodes_in_turn(rewinds):
    assert evaluate(AGENT, partial(Days, rewinds), episodes=24).scores == [20, 10, 5, 5] * 6


def test_an_environment_that_seeds_itself_is_scored_on_its_own_draws():
    class OwnSeed(Counter):
        def __init__(self):
            super().__init__(length=1)
            self.draws = np.random.default_rng(7)

        def pay(self, action):
            return self.draws.random()

    assert evaluate(AGENT, OwnSeed, episodes=5).scores == list(np.random.default_rng(7).random(5))


def test_an_environment_that_obeys_its_seed_is_searched_side_by_side_once(monkeypatch):
    class Seeded(Counter):
        def pay(self, action):
            return self.np_random.random()

    batches, search = [], _Player._choose
    monkeypatch.setattr(_Player, "_choose", lambda *x: batches.append(len(x[1])) or search(*x))
    assert len(set(evaluate(AGENT, Seeded, episodes=6).scores)) == 6 and batches == [6] * 5


class RunningPeak(gym.RewardWrapper):
    peak = 1.0

    def reward(self, reward):
        self.peak += 0.01 * (reward - self.peak)
        return reward / self.peak


@pytest.mark.parametrize(
    "wrapper", [gym.wrappers.NormalizeReward, gym.wrappers.NormalizeObservation, RunningPeak]
)
def test_a_wrapper_with_running_statistics_is_refused_by_name(wrapper):
    with pytest.raises(InputError, match=wrapper.__name__):
        train(lambda: gym.wrappers.RecordEpisodeStatistics(wrapper(Counter())), quick())


def test_wrappers_that_add_noise_or_only_count_are_played():
    class Noisy(gym.RewardWrapper):
        def __init__(self, env):
            super().__init__(env)
            self.draws = np.random.default_rng()

        def reward(self, reward):
            return reward + self.draws.normal()

    for world in Counter, Days:
        for wrapper in Noisy, gym.wrappers.RecordEpisodeStatistics:
            assert probe(lambda w=wrapper, e=world: w(e()), Config()).task.num_actions == 3


def test_a_run_is_resumed_only_in_its_own_environment(tmp_path):
    train(lambda: Counter(), quick(steps=88), out=tmp_path / "function")
    train("CartPole-v1", quick(steps=88, noop=0), out=tmp_path / "named")
    for run, other in (
        ("function", lambda: Wage()),
        ("function", lambda: Counter(identity=1)),
        ("named", "CartPole-v0"),
    ):
        with pytest.raises(InputError, match="is not that environment"):
            resume(tmp_path / run, steps=96, env=other)
    for run, same in ("function", Counter), ("named", lambda: gym.make("CartPole-v1")):
        assert resume(tmp_path / run, steps=96, env=same).result["steps"] == 96


class Masked(PictureCounter):
    """Higher actions pay more. The mask changes at each step, and breaking it is an error."""

    def __init__(self, place="info"):
        super().__init__()
        self.place, self.render_mode = place, "rgb_array"
        if place == "method":
            self.action_masks = self.mask

    def mask(self):
        return [[1, 1, 0], [0, 0, 1], [1, 0, 0]][self.time % 3]

    def pay(self, action):
        assert self.mask()[action]
        return action

    def render(self):
        return self.observe()

    def with_mask(self, *results):
        return *results[:-1], {"action_mask": self.mask()} if self.place == "info" else {}

    def reset(self, **options):
        return self.with_mask(*super().reset(**options))

    def step(self, action):
        return self.with_mask(*super().step(action))


@pytest.mark.filterwarnings("ignore:The picture uses only")
@pytest.mark.parametrize(
    ("place", "settings"),
    [
        ("info", dict(search="puct", hold_until_rewards=999, epsilon=0.5, noop_epsilon=0.3)),
        ("method", dict(observations="vector", least_tries=2.0)),
    ],
)
def test_an_action_mask_is_obeyed_whenever_the_agent_acts(place, settings, tmp_path):
    world = partial(Masked, place)
    train(world, quick(steps=124, **settings), out=tmp_path / "run")
    run = resume(tmp_path / "run", steps=200, env=world)
    assert cdwm.audit(run, world, states=8, controls=False).to_dict()["states"] == 8
    cdwm.film(run, tmp_path / "a.gif", world, steps=7)
    if run.agent.task.has_images:
        cdwm.imagine(run, world, updates=2, play_steps=64, steps=2)


def test_the_agent_learns_the_best_that_the_masks_allow():
    run = train(Masked, quick(steps=1_000, observations="vector"))
    assert run.result["mean_score"] == 1 + 2 + 0 + 1 + 2


@pytest.mark.parametrize("mask", [[0, 0, 0], [1, 1], [0, 2, 1]])
def test_a_mask_that_is_none_is_refused(mask, monkeypatch):
    monkeypatch.setattr(Masked, "mask", lambda _: mask)
    with pytest.raises(InputError, match="action_mask must hold a 0 or 1 for each of 3"):
        make_env(Masked).reset()


@pytest.mark.parametrize(
    ("space", "count"),
    [
        (Box(-2, 2, (2,)), 9),
        (MultiDiscrete([2, 3], start=[1, -1]), 6),
        (MultiBinary(3), 8),
        (Dict(a=Discrete(2, start=5), b=Tuple([Box(0, 1, ()), Discrete(2)])), 12),
    ],
)
def test_the_wrapper_that_a_refusal_names_makes_any_actions_playable(space, count):
    def world():
        env = Wage()
        env.action_space = space
        return env

    with pytest.raises(InputError, match=r"cdwm\.DiscreteActions"):
        make_env(world)
    env = make_env(lambda: cdwm.DiscreteActions(world()))
    actions = env.get_wrapper_attr("actions")
    assert env.action_space.n == len(set(map(repr, actions))) == count
    assert all(action in space for action in actions)


@pytest.mark.parametrize(
    "name", ["MinAtar/Breakout-v1", "SpaceInvaders-MinAtar", "PixelPong-v0", "toy_envs:Freewa-v0"]
)
def test_a_hint_never_offers_another_benchmarks_game(name):
    with pytest.raises(InputError, match="Unknown environment") as refusal:
        make_env(name)
    assert "Did you mean" not in str(refusal.value)


def test_only_atari_is_scored_with_some_random_actions(monkeypatch):
    monkeypatch.setattr("cdwm.runs.evaluation.EVALUATION_EPSILON", 0.25)
    monkeypatch.setattr("cdwm.envs.atari.MAX_EVALUATION_STEPS", 400)
    monkeypatch.setattr(Agent, "act", lambda _, seen, **__: np.zeros(len(seen), int))
    taken, step = [], Game.step
    monkeypatch.setattr(Game, "step", lambda game, a: taken.append(a) or step(game, a))
    for env, share in ("Pong", 0.25 * 5 / 6), ("toy_envs:Linear-v0", 0):
        taken.clear()
        evaluate(Agent(describe(make_env(env))), env, episodes=2)
        assert np.mean(np.array(taken) != 0) == pytest.approx(share, rel=0.25)
