import gymnasium as gym
import numpy as np
import pytest
from minigrid.envs import EmptyEnv

from cdwm import Config, describe, make_env
from cdwm.envs import standard_name
from cdwm.envs.atari import ATARI100K, Atari
from tests.worlds import Counter


@pytest.mark.parametrize("game", [*ATARI100K, "Venture"])
def test_every_game_takes_steps(game, rng):
    env = make_env(game, training=True)
    task, first = describe(env), env.reset(seed=0)[0]
    assert (task.observation_shape, task.noop) == ((64, 64, 4), 0)
    changed = False
    for action in rng.integers(task.num_actions, size=80):
        observation, reward, _, _, info = env.step(action)
        assert observation in env.observation_space
        assert info["learning_reward"] == np.sign(reward)
        changed |= (observation != first).any()
    assert changed
    assert env.unwrapped.ale.getEpisodeFrameNumber() - 4 * 80 in range(0, 120, 4)


@pytest.mark.parametrize(
    ("spelling", "game"),
    [
        ("pong", "Pong"),
        ("ms_pacman", "MsPacman"),
        ("Ms. Pac-Man", "MsPacman"),
        ("JamesBond", "Jamesbond"),
        ("Q*bert", "Qbert"),
        ("up n down", "UpNDown"),
        ("ALE/Pong-v5", "Pong"),
        ("BreakoutNoFrameskip-v4", "Breakout"),
    ],
)
def test_spellings(spelling, game):
    assert standard_name(spelling) == game


def test_a_game_is_scored_whole_and_lives_are_flagged():
    env = Atari("MsPacman", training=True, max_noop_frames=0)
    env.reset()
    score, steps, lives_lost, over = 0, 0, 0, False
    while not over:
        _, reward, over, _, info = env.step(0)
        score, steps, lives_lost = score + reward, steps + 1, lives_lost + info["life_lost"]
    assert (score, steps, lives_lost) == (60, 483, 2)


def test_screens_and_rewards_match_gymnasiums_emulator_without_sticky_actions(rng):
    ours = Atari("Boxing", max_noop_frames=0)
    peer = gym.make("ALE/Boxing-v5", frameskip=1, repeat_action_probability=0, obs_type="grayscale")
    ours.reset()
    peer.reset(seed=0)
    for action in rng.integers(18, size=200):
        frames = [peer.step(action) for _ in range(4)]
        screen, reward, *_ = ours.step(action)
        np.testing.assert_array_equal(screen, np.maximum(frames[2][0], frames[3][0]))
        assert reward == sum(frame[1] for frame in frames)


def test_the_seed_chooses_the_random_start():
    env = Atari("Pong")

    def start(seed):
        env.reset(seed=seed)
        return env.ale.getEpisodeFrameNumber()

    assert start(3) == start(3)
    assert len({start(seed) for seed in range(8)}) > 3


@pytest.mark.parametrize(
    ("gain", "settings", "learned"), [(1, {}, 1), (1, {"reward_scale": 1.0}, 0.955), (3, {}, 2.865)]
)
def test_minigrids_learner_sees_an_untimed_success_unless_the_user_sets_the_reward(
    gain, settings, learned
):
    def world():
        return gym.wrappers.TransformReward(EmptyEnv(5), lambda reward: gain * reward)

    env = make_env(world, Config(**settings), training=True)
    env.reset(seed=0)
    steps = [env.step(action) for action in (2, 2, 1, 2, 2)]
    assert steps[-1][1] == pytest.approx(gain * 0.955)
    seen = [info.get("learning_reward", reward) for _, reward, _, _, info in steps]
    assert seen == pytest.approx([0, 0, 0, 0, learned])


def test_minigrids_noop_changes_nothing_and_turning_does():
    env = make_env("MiniGrid-DoorKey-5x5-v0")
    before, _ = env.reset(seed=0)
    assert (env.step(describe(env).noop)[0] == before).all()
    assert (env.step(0)[0] != before).any()


@pytest.mark.parametrize(
    "name", ["CartPole-v1", "MiniGrid-Dynamic-Obstacles-5x5-v0", "MiniGrid-GoToDoor-5x5-v0"]
)
def test_no_noop_is_invented(name):
    assert describe(make_env(name)).noop is None
    assert describe(make_env(name), Config(noop=1)).noop == 1


def test_actions_count_from_zero():
    world = Counter()
    world.action_space = gym.spaces.Discrete(3, start=-1)
    env = make_env(lambda: world)
    env.reset()
    assert env.step(0)[1] == -1


@pytest.mark.parametrize(
    ("space", "shape"),
    [
        (gym.spaces.Box(0, 255, (40, 30, 3), np.uint8), (64, 64, 12)),
        (gym.spaces.Box(0, 255, (3, 40, 30), np.uint8), (64, 64, 12)),
        (gym.spaces.Box(0, 1, (40, 30)), (64, 64, 4)),
        (gym.spaces.Box(0, 1, (3, 3)), (9,)),
        (gym.spaces.Discrete(7), (7,)),
        (gym.spaces.Dict(a=gym.spaces.Discrete(2), b=gym.spaces.Box(0, 1, (3,))), (5,)),
    ],
)
def test_observation_kinds(space, shape):
    world = Counter()
    world.observation_space, world.observe = space, space.sample
    env = make_env(lambda: world)
    observation = env.reset()[0]
    assert observation.shape == describe(env).observation_shape == shape
    assert observation.max() > (100 if len(shape) == 3 else 0)


@pytest.mark.parametrize(
    ("noop_steps", "frames"), [(True, range(0, 120, 4)), (False, range(1, 31))]
)
def test_training_starts_as_evaluation_does_unless_told_otherwise(noop_steps, frames):
    env = make_env("Pong", Config(noop_steps=noop_steps), training=True)

    def frames_before_play(**start):
        env.reset(**start)
        return env.unwrapped.ale.getEpisodeFrameNumber()

    after_reset = frames_before_play(options={"noop_frames": 0})
    starts = {frames_before_play(seed=seed) - after_reset for seed in range(40)}
    assert starts <= set(frames) and len(starts) > 15
