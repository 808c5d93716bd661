import numpy as np
import pytest
import torch

from cdwm import Config, Task, describe, make_env
from cdwm.learning.collect import Collector
from cdwm.learning.pixels import motion_map, shift_segments
from cdwm.learning.replay import Replay, Segments
from cdwm.learning.targets import value_targets
from tests.worlds import Counter, PictureCounter


def filled(worlds, steps, capacity, rng):
    envs = [make_env(lambda w=world: w, Config(image_size=16)) for world in worlds]
    replay = Replay(describe(envs[0]), capacity, len(envs))
    collector = Collector(envs, replay, Config(), rng)
    for _ in range(steps):
        collector.step(rng.integers(3, size=len(envs)))
    return replay


def segment(rewards, terminal=False):
    acted = np.array([[True] * len(rewards) + [False]])
    ends = np.zeros_like(acted)
    ends[0, -2] = terminal
    return Segments(None, None, np.array([[*rewards, 99.0]]), ends, acted)


def test_the_n_step_return():
    values = np.array([[-7.0, -7, 8]])
    assert value_targets(segment([1, 2]), values, 0.5, steps=2)[0, 0] == 4
    assert value_targets(segment([1, 2]), values, 0.5, steps=9)[0, 0] == 4
    assert value_targets(segment([1, 2]), values, 0.5, steps=1)[0, 0] == -2.5
    assert value_targets(segment([1, 2], terminal=True), values, 0.5, steps=2)[0, 0] == 2


def test_the_lambda_return_is_the_weighted_mean_of_n_step_returns(rng):
    rewards, values, blend = rng.normal(size=6), rng.normal(size=(1, 7)), 0.7
    returns = [rewards[:n] @ 0.9 ** np.arange(n) + 0.9**n * values[0, n] for n in range(5)]
    shares = [(1 - blend) * blend**n for n in range(4)] + [blend**4]
    found = value_targets(segment(rewards), values, 0.9, 4, blend)[0, 0]
    assert found == pytest.approx(np.dot(shares, returns))


@pytest.mark.parametrize(("ending", "target"), [("truncated", 10), ("terminated", 1)])
def test_a_time_limit_is_not_an_ending(ending, target, rng):
    world = Counter(length=1, ending=ending)
    world.pay = lambda action: 1.0
    segments = filled([world], 20, 100, rng).sample(rng, 10, 8, 4)
    values = np.where(segments.observation[..., 1] == 1, 10.0, -50)  # 10 at a last observation
    assert value_targets(segments, values, 0.9, 5)[segments.acted] == pytest.approx(target)


@pytest.mark.parametrize("steps", [3, 30, 47, 400])
@pytest.mark.parametrize("kind", [Counter, PictureCounter])
def test_records_line_up_across_episodes_wraps_and_environments(kind, steps, rng):
    lengths = np.array([1, 7, 60])
    replay = filled([kind(n, i) for i, n in enumerate(lengths)], steps, 120, rng)
    seen, action, reward, terminal, acted, _ = replay.sample(rng, 500, 12, 6)
    if kind is PictureCounter:
        times = seen[..., -1, 0, :].astype(int)
        assert (times == np.maximum(times[..., -1:] - [3, 2, 1, 0], 0)).all()
        seen = seen[..., [0, -1], 0, -1].astype(int)
    identity, time = seen[..., 0].astype(int), seen[..., 1]
    assert set(identity[acted]) == {0, 1, 2}
    assert (identity == identity[:, :1]).all()
    assert (reward == 10 * time + action)[acted].all()
    assert (np.roll(time, -1, 1) == time + 1)[acted].all()
    assert (terminal == (time + 1 == lengths[identity]))[acted].all()


@pytest.mark.parametrize("colours", [1, 3, 5])
def test_a_replayed_picture_has_its_frames_and_colours_in_order(colours, rng):
    replay = Replay(Task((16, 16, 2 * colours), 2, noop=0, frames=2), 32, 1)
    first, second = rng.integers(256, size=(2, 16, 16, colours), dtype=np.uint8)
    seen = np.dstack([first, first]), np.dstack([first, second])
    replay.start(0, seen[0], None)
    replay.add(0, 1, 0.0, False, seen[1], None)
    np.testing.assert_array_equal(replay.observations(np.array([[0]]), np.array([[0, 1]])), [seen])


def test_every_step_is_drawn_equally_often(rng):
    segments = filled([Counter(length=999)], 20, 100, rng).sample(rng, 40_000, 8, 5)
    counts = np.bincount(segments.observation[:, :5, 1][segments.acted[:, :5]].astype(int))
    assert counts / counts.mean() == pytest.approx(np.ones(20), abs=0.05)


def test_a_segment_is_shifted_as_one(rng):
    images = np.zeros((400, 3, 16, 16, 2), np.uint8)
    images[:, :, 8, 8] = 255
    shift_segments(images, 2, rng)
    assert (images == images[:, :1]).all()
    _, rows, columns = images[:, 0, ..., 0].nonzero()
    assert len(rows) == 400
    assert set(zip(rows, columns, strict=True)) == {
        (r, c) for r in range(6, 11) for c in range(6, 11)
    }


def test_the_motion_map_marks_the_cells_that_just_changed():
    images = torch.full((1, 16, 16, 3), 100, dtype=torch.uint8)
    images[0, 0, 0, 0] = 0  # too long ago
    images[0, 5, 9, 1], images[0, 15, 0, 2] = 200, 0
    assert motion_map(images, 3).view(4, 4).nonzero().tolist() == [[1, 2], [3, 0]]
