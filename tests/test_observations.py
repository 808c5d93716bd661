"""Other people's observations are read as they were meant, or a message names the doubt."""

from functools import partial

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Text, Tuple
from minigrid import wrappers

import toy_envs  # noqa: F401
from cdwm import Agent, Config, InputError, describe, load_run, make_env, train
from cdwm.envs.inspection import action_names
from cdwm.envs.probe import probe
from tests.worlds import Counter, Showing, quick

pytestmark = pytest.mark.filterwarnings("error::UserWarning")  # so, no false alarms either
RAMP = np.tile(np.arange(0, 256, 8, dtype=np.uint8), (32, 1))
BYTES = Box(0, 255, (32, 32), np.uint8)
AS_IT_IS = dict(image_size=32, frame_stack=1, greyscale=False)
TOYS = [name for name, spec in gym.registry.items() if "toy_envs:" in str(spec.entry_point)]
DOOR_KEY = "MiniGrid-DoorKey-5x5-v0"


def first(space, value, **settings):
    return make_env(lambda: Showing(space, lambda _: value), Config(**settings)).reset(seed=0)[0]


def findings(space, draw, **settings):
    return probe(lambda: Showing(space, draw), Config(**settings))


def play(env, steps=12):
    actions = np.random.default_rng(0).integers(env.action_space.n, size=steps)
    seen, rewards = [env.reset(seed=0)[0]], []
    for action in actions.tolist():
        observation, reward, terminated, truncated, _ = env.step(action)
        seen.append(env.reset(seed=1)[0] if terminated or truncated else observation)
        rewards.append((reward, terminated, truncated))
    return seen, rewards


def random_space(rng, depth=0):
    """Any nesting of spaces that are too small to be pictures."""
    kind, size = rng.integers(7 if depth < 2 else 5), int(rng.integers(1, 5))
    shape = tuple(rng.integers(1, 5, rng.integers(4)).tolist())
    if kind > 4:
        inside = [random_space(rng, depth + 1) for _ in range(size)]
        return Tuple(inside) if kind == 5 else Dict(dict(zip("zbka", inside, strict=False)))
    return [
        Discrete(size, start=int(rng.integers(-3, 3))),
        MultiDiscrete(rng.integers(1, 5, (size, 2)), start=rng.integers(-3, 3, (size, 2))),
        MultiBinary(size),
        Box(0, 100, shape, [np.uint8, np.int64, np.float32][rng.integers(3)]),
        Box(-np.inf, np.inf, shape, np.float64),
    ][kind]


def test_any_nesting_of_small_spaces_is_flattened_as_gymnasium_does(rng):
    for seed in range(150):
        space = random_space(rng)
        space.seed(seed)
        value = space.sample()
        expected = gym.spaces.flatten(space, value).astype(np.float32)
        np.testing.assert_array_equal(first(space, value), expected, str(space), strict=True)


def test_any_layout_type_and_range_of_a_picture_gives_the_same_pixels(rng):
    encodings = [
        (0, 255, np.uint8),
        (0, 255, np.int64),
        (0, 255, np.float32),
        (0, 1, np.float32),
        (-1, 1, np.float64),
        (-128, 127, np.int8),
        (0, 65_535, np.uint16),
        (0, 1, np.float16),
    ]
    for _ in range(150):
        low, high, dtype = encodings[rng.integers(len(encodings))]
        pixels = rng.integers(256, size=(32, 32, rng.choice([1, 2, 3, 4, 6])), dtype=np.uint8)
        value = (low + pixels * ((high - low) / 255)).astype(dtype)
        value = np.moveaxis(value, -1, 0) if rng.random() < 0.5 else value
        value = value.squeeze() if rng.random() < 0.5 else value
        space, settings = Box(low, high, value.shape, dtype), AS_IT_IS
        if rng.random() < 0.3:  # wrongly declared, and put right by the user
            space = Box(*[(-np.inf, np.inf), (0, 1e6), (0, 1e-3)][rng.integers(3)], value.shape)
            settings = settings | dict(observation_low=low, observation_high=high)
        value = [np.asarray, np.ndarray.tolist, torch.tensor][rng.integers(3)](value)
        if rng.random() < 0.3:
            space, value = Dict(eye=Tuple([space])), {"eye": (value,)}
        np.testing.assert_array_equal(first(space, value, **settings), pixels, str(space))


def test_a_picture_with_any_declared_range_keeps_its_contrast_or_gets_a_message(rng):
    ranges = [(0, 1), (-1, 1), (0, 255), (-3, 3), (0, 1e-3), (0, 1e6), (-np.inf, np.inf)]
    quiet = 0
    for declared in ranges:
        for low, high in ranges[:-1]:
            space, value = Box(*declared, (32, 32, 1)), low + RAMP[..., None] / 255 * (high - low)
            try:
                findings(space, lambda _, value=value: value)
            except (InputError, UserWarning) as message:
                assert "--observation" in str(message)
                continue
            quiet += 1
            assert len(np.unique(first(space, value, **AS_IT_IS))) == 32, (declared, low, high)
    assert quiet >= 3


@pytest.mark.parametrize("side", [8, 40])
def test_a_table_whose_columns_have_their_own_bounds_is_no_picture(side, rng):
    high = np.ones((side, side), np.float32)
    high[:, -1] = 1e6
    table = rng.uniform(-1, high).astype(np.float32)
    np.testing.assert_array_equal(first(Box(-np.ones_like(high), high), table), table.ravel())


@pytest.mark.parametrize(
    ("bound", "message"), [(10, "unusual for a picture"), (np.inf, "no bounds")]
)
def test_an_array_that_could_be_either_is_settled_by_a_flag(bound, message):
    space, value = Box(-bound, bound, (32, 32)), np.float32(RAMP / 32)
    with pytest.warns(UserWarning, match=message):
        findings(space, lambda _: value)
    for settings, shape in (
        (dict(observations="vector"), (1024,)),
        (dict(observation_high=8), (64, 64, 4)),
    ):
        assert findings(space, lambda _: value, **settings).task.observation_shape == shape


def test_a_picture_beside_other_entries_needs_a_choice():
    space, value = Dict(eye=BYTES, speed=Box(0, 9, (2,))), dict(eye=RAMP, speed=[3, 4])
    with pytest.raises(InputError, match="--observation-keys eye"):
        first(space, value)
    with pytest.raises(InputError, match="entries are: eye, speed"):
        first(space, value, observation_keys="ear")
    assert (first(space, value, observation_keys="eye", **AS_IT_IS)[..., 0] == RAMP).all()
    assert first(space, value, observation_keys="speed").tolist() == [3, 4]
    assert "Left out: speed." in findings(space, lambda _: value, observation_keys="eye").reading


@pytest.mark.parametrize("shape", [(32, 32), (32, 32, 3)])
@pytest.mark.parametrize("frames", [3, 4])
def test_frames_that_gymnasium_stacked_are_not_stacked_twice(shape, frames):
    def world():
        return Showing(
            Box(0, 255, shape, np.uint8), lambda g: g.integers(256, size=shape, dtype=np.uint8)
        )

    stacked = make_env(lambda: gym.wrappers.FrameStackObservation(world(), frames))
    np.testing.assert_equal(play(stacked), play(make_env(world, Config(frame_stack=frames))))


def test_frames_stacked_by_hand_are_noticed():
    class Stack(Showing):
        def observe(self):
            return np.stack([np.roll(RAMP, self.time + age, 1) for age in range(3)])

    world = partial(Stack, Box(0, 255, (3, 32, 32), np.uint8), None)
    with pytest.warns(UserWarning, match="--frame-stack 1 --no-greyscale"):
        probe(world, Config())
    assert probe(world, Config(**AS_IT_IS)).task.observation_shape == (32, 32, 3)


def test_cell_codes_are_one_hot_and_never_colours(rng):
    codes = rng.integers(5, size=(9, 9, 3), dtype=np.uint8)
    loose, one_hot = Box(0, 255, codes.shape, np.uint8), np.eye(5)[codes].ravel()
    assert (first(Box(0, 4, codes.shape, np.uint8), codes) == one_hot).all()
    with pytest.raises(InputError, match="grid for cell codes"):
        findings(loose, lambda _: codes)
    assert (first(loose, codes, observations="grid", observation_high=4) == one_hot).all()
    with pytest.warns(UserWarning, match="grid if it holds cell codes"):  # too many for one-hot
        findings(Box(0, 4, (64, 64), np.uint8), lambda g: g.integers(5, size=(64, 64)))


@pytest.mark.parametrize(
    ("space", "value", "message"),
    [
        (Discrete(3), 3, "holds 3.*from 0 to 2"),
        (Discrete(3), -1, "holds -1"),
        (Discrete(3), 0.5, "holds 0.5"),
        (MultiDiscrete([2, 3]), [2, 0], "holds 2.*from 0 to 1"),
        (Box(0, 1, (3,)), [0, 1], r"shape \(2,\)"),
        (Box(0, 1, (3,)), None, "should hold numbers"),
        (Box(0, 255, (3, 32, 32), np.uint8), np.zeros((32, 32, 3), np.uint8), "has shape"),
        (Dict(a=Discrete(2)), {"b": 0}, "'a' is in the observation_space"),
        (Text(3), "too long", "not in its space"),
        (gym.spaces.Sequence(Discrete(2)), (), "images or vectors"),
        (Discrete(10**9), 0, "1,000,000"),
    ],
)
def test_an_observation_that_cannot_be_read_is_refused_before_a_folder_is_made(
    space, value, message, tmp_path
):
    with pytest.raises(InputError, match=message):
        train(lambda: Showing(space, lambda _: value), quick(), out=tmp_path / "run")
    assert not list(tmp_path.iterdir())


def test_numbers_outside_their_box_are_kept_and_named():
    space, value = Box(0, 1, (2,), np.uint8), [300, 0.5]
    assert first(space, value).tolist() == value
    with pytest.warns(UserWarning, match="outside its space"):
        findings(space, lambda _: value)


def test_a_setting_that_would_do_nothing_is_refused():
    with pytest.raises(InputError, match="Leave them out"):
        first(Discrete(2), 0, observation_high=5)
    with pytest.raises(InputError, match="Leave out the observation settings"):
        make_env("Pong", Config(observations="vector"))


def test_colours_are_kept_unless_greyscale_is_asked_for():
    space, green = Box(0, 255, (32, 32, 3), np.uint8), np.full((32, 32, 3), (0, 130, 0), np.uint8)
    assert first(space, green)[0, 0].tolist() == [0, 130, 0] * 4
    assert first(space, green, greyscale=True)[0, 0].tolist() == [76] * 4
    assert make_env("Pong").observation_space.shape == (64, 64, 4)


@pytest.mark.parametrize(("side", "planes"), [(10, 1), (10, 4), (10, 7), (64, 4)])
def test_boolean_planes_are_a_vector_or_if_large_a_picture(side, planes, rng):
    board = rng.random((side, side, planes)) < 0.3
    space = Box(0, 1, board.shape, bool)
    assert findings(space, lambda _: board).task
    expected = board.ravel() if side == 10 else 255 * board
    np.testing.assert_array_equal(first(space, board, frame_stack=1), expected)


def test_vectors_are_stacked_when_asked_and_replayed_so():
    assert play(make_env(Counter, Config(frame_stack=3)), 2)[0][-1].tolist() == [0, 0, 0, 1, 0, 2]
    steps = train(Counter, quick(steps=88, frame_stack=2)).transitions()
    assert (steps.state[:, 3] == steps.next_state[:, 1]).all() and steps.state[:, 3].max() == 4
    assert (steps.state[:, 1] == np.maximum(steps.state[:, 3] - 1, 0)).all()
    task = findings(Box(0, 2e5, (2,)), lambda g: [0, 1e5 + g.normal()], frame_stack=2).task
    assert [index for index, *_ in task.rescaled] == [1, 3]


@pytest.mark.parametrize(("offset", "spread"), [(101_325, 100), (-500, 1), (0, 1e-5), (0, 1e4)])
def test_the_encoder_sees_a_feature_alike_in_any_units(offset, spread):
    def latents(offset, spread):
        def draw(generator):
            return [offset + spread * generator.normal(), generator.integers(2)]

        task = findings(Box(-np.inf, np.inf, (2,)), draw).task
        assert [index for index, *_ in task.rescaled] == [0]
        seen = np.float32([[offset + spread * z, 1] for z in (-1, 0, 1)])
        return Agent(task, quick()).encode(seen)

    expected = latents(20, 1)
    assert (expected[0] - expected[2]).abs().max() > 0.5
    torch.testing.assert_close(latents(offset, spread), expected, atol=1e-3, rtol=0)


def test_a_run_keeps_its_standardisation(tmp_path):
    world = partial(Showing, Box(0, 2e5, (1,)), lambda g: [1e5 + g.normal()])
    run, seen = train(world, quick(steps=96), out=tmp_path), np.float32([[1e5], [1e5 + 1]])
    assert torch.equal(load_run(tmp_path).agent.encode(seen), run.agent.encode(seen))
    with pytest.raises(RuntimeError, match="deviation"):
        Agent(describe(make_env(world)), run.config).load_state_dict(run.agent.state_dict())


@pytest.mark.parametrize("name", TOYS)
def test_a_toy_world_reaches_the_agent_unchanged(name):
    assert not probe(name, Config()).task.rescaled
    world = gym.make(name, disable_env_checker=True)
    size = world.observation_space.shape[0] if len(world.observation_space.shape) == 3 else 64
    np.testing.assert_equal(
        play(make_env(name, Config(image_size=size, frame_stack=1))), play(world)
    )


def test_minigrids_view_is_its_own_one_hot_view_and_the_heading():
    ours, rewards = play(make_env(DOOR_KEY))
    theirs, their_rewards = play(wrappers.OneHotPartialObsWrapper(gym.make(DOOR_KEY)))
    assert rewards == their_rewards
    for vector, seen in zip(ours, theirs, strict=True):
        assert vector.tolist() == [*seen["image"].ravel(), *np.eye(4)[seen["direction"]]]
    assert not probe(DOOR_KEY, Config()).task.rescaled


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(
    ("names", "shape"),
    [
        ("ImgObs", (7 * 7 * 21,)),
        ("OneHotPartialObs", (7 * 7 * 20 + 4,)),
        ("RGBImgObs", (64, 64, 12)),
        ("RGBImgPartialObs ImgObs", (64, 64, 12)),
        ("FullyObs", (5 * 5 * 21 + 4,)),
        ("FullyObs MoveAction", (5 * 5 * 21 + 4,)),
        ("MoveAction", (7 * 7 * 20 + 4,)),
        ("SymbolicObs", (5 * 5 * 22 + 4,)),
        ("ViewSize", (7 * 7 * 20 + 4,)),
        ("DirectionObs", (7 * 7 * 21 + 4 + 1,)),
        ("FlatObs", (7 * 7 * 3 + 96 * 28,)),
    ],
)
def test_minigrids_own_wrappers_are_played(names, shape):
    def make():
        env = gym.make("MiniGrid-Empty-5x5-v0")
        for name in names.split():
            env = getattr(wrappers, f"{name}Wrapper")(env)
        return env

    env = make_env(make)
    task, before = describe(env), env.reset(seed=0)[0]
    assert before.shape == task.observation_shape == shape
    assert action_names(env, task.num_actions)[task.noop] == "done"
    assert (env.step(task.noop)[0] == before).all() and (env.step(1)[0] != before).any()
