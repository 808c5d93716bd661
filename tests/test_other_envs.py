"""Environments as other people write them: their interfaces, rewards, pictures and failures."""

import ctypes
import json
import os
from functools import partial

import gymnasium as gym
import numpy as np
import pytest
import torch
from PIL import Image

from cdwm import Agent, InputError, Task, audit, evaluate, make_env, resume, train
from cdwm.cli import main
from cdwm.runs.records import find_runs
from tests.worlds import QUICK_FLAGS, Counter, Wage, quick

pytestmark = pytest.mark.filterwarnings("ignore:.*creator metadata")


@pytest.fixture
def register(monkeypatch):
    def under_a_name(world, **options):
        spec = gym.envs.registration.EnvSpec("Theirs-v0", world, **options)
        monkeypatch.setitem(gym.registry, spec.id, spec)
        return spec.id

    return under_a_name


@pytest.fixture(scope="module")
def agent():
    return Agent(Task((2,), 3, 0), quick(simulations=1))


class Paying(Counter):
    def __init__(self, reward):
        super().__init__()
        self.pay = lambda action: reward


@pytest.mark.parametrize(
    "reward",
    [
        2,
        np.float16(2),
        np.array(2),
        np.array([[2.0]]),
        [2],
        torch.tensor([2.0], requires_grad=True),
    ],
    ids=repr,
)
def test_a_reward_of_any_type_counts_as_its_number(reward, agent):
    assert json.dumps(evaluate(agent, partial(Paying, reward), episodes=1).scores) == "[10.0]"


@pytest.mark.parametrize("reward", [None, np.ones(2), {"a": 1}], ids=repr)
def test_a_reward_that_is_not_one_number_is_refused(reward):
    with pytest.raises(InputError, match="reward must be one number"):
        train(partial(Paying, reward), quick())


@pytest.mark.parametrize("reward", [np.nan, np.inf, 1e300])
def test_evaluation_stops_at_a_reward_that_is_not_finite(reward, agent):
    with pytest.raises(FloatingPointError, match="reward is not finite"):
        evaluate(agent, partial(Paying, reward))


@pytest.mark.parametrize(("size", "scale"), [(1e-4, "10000"), (1e3, "0.01")])
def test_a_scale_of_the_users_that_does_not_suit_is_named(size, scale):
    with pytest.warns(RuntimeWarning, match=f"where {scale} would suit"):
        train(partial(Paying, size), quick(steps=88, discount=0.0, reward_scale=1.0))


class Offers(Counter):
    """One choice of three, which pay 0, a fifth of `size`, and all of it."""

    def __init__(self, size):
        super().__init__(length=1)
        self.pay = lambda action: size * (0, 0.2, 1)[action]


@pytest.mark.parametrize(("size", "scale"), [(1e-4, 1e4), (1.0, 1), (1e3, 0.01)])
def test_rewards_of_any_size_are_learned_and_the_scale_is_recorded(size, scale):
    run = train(partial(Offers, size), quick(steps=600))
    assert (run.result["mean_score"], run.result["reward_scale"]) == (size, pytest.approx(scale))
    assert run.transitions().reward.max() == pytest.approx(size)


def test_a_late_large_reward_changes_the_scale_and_the_run_still_resumes_exactly(tmp_path):
    class Late(Counter):
        def __init__(self):
            super().__init__(length=18)

        def pay(self, action):
            return 1.0 if self.time == 17 else -0.001

    straight = train(Late, quick(steps=160), out=tmp_path / "a")
    metrics = find_runs(straight.path)[0].columns("metrics.csv", "reward_scale", "value_mean")
    assert metrics["reward_scale"].tolist() == [1000, 1000, 1000, 1]
    assert abs(metrics["value_mean"][-1]) < 1  # no value in the old units has lived on
    train(Late, quick(steps=120), out=tmp_path / "b")
    resumed = resume(tmp_path / "b", steps=160, env=Late)
    assert resumed.result["weights_sha256"] == straight.result["weights_sha256"]


def test_scaled_rewards_train_the_same_agent_and_keep_their_scores():
    plain = train(partial(Paying, 1), quick(steps=96)).result
    scaled = train(partial(Paying, 1024), quick(steps=96, reward_scale=1 / 1024)).result
    assert scaled["weights_sha256"] == plain["weights_sha256"]
    assert scaled["mean_score"] == 5 * 1024


class Old(Counter):
    """Gym's interface before 0.26."""

    def seed(self, seed):
        self.identity = seed

    def reset(self):
        return super().reset()[0]

    def step(self, action):
        observation, reward, terminated, truncated, _ = super().step(action)
        return observation, reward, terminated or truncated, {"TimeLimit.truncated": truncated}


@pytest.mark.parametrize(
    ("ending", "limit", "last"),
    [("terminated", 9, (5, True, False)), ("cut", 9, (5, False, True)), ("", 3, (3, False, True))],
)
def test_the_old_interface_keeps_its_seed_and_its_kind_of_ending(ending, limit, last, register):
    name = register(Old, kwargs={"ending": ending}, max_episode_steps=limit)
    for source in name, lambda: gym.make(name):
        env = make_env(source)
        assert env.reset(seed=7)[0].tolist() == [7, 0]
        steps = [env.step(0) for _ in range(last[0])]
        assert (steps[-1][0][1], *steps[-1][2:4]) == last
        assert not any(any(step[2:4]) for step in steps[:-1])


def test_a_reset_may_need_both_its_arguments_or_take_no_seed():
    class Demanding(Counter):
        metadata = None

        def reset(self, seed, options):
            return super().reset(seed=seed)

    class Seedless(Counter):
        def reset(self):
            return np.float32([self.np_random.random(), 0]), {}

    assert make_env(Demanding).reset()[0].tolist() == [0, 0]
    starts = [make_env(Seedless).reset(seed=seed)[0][0] for seed in (1, 1, 2)]
    assert starts[0] == starts[1] != starts[2]


def test_one_shared_environment_is_never_played_side_by_side(agent, tmp_path):
    only = Wage()
    for source in lambda: only, lambda: gym.Wrapper(only):
        with pytest.raises(InputError, match="same one twice"):
            train(source, quick(), out=tmp_path / "run")
        assert evaluate(agent, source, episodes=3).scores == [5, 5, 5]
    assert not list(tmp_path.iterdir())


class Drawing(Counter):
    """Its constructor takes no `render_mode`."""

    def __init__(self, picture=None, **metadata):
        super().__init__()
        self.render, self.metadata = lambda: picture, Counter.metadata | metadata


def test_an_environment_that_cannot_draw_is_audited_but_not_filmed(agent, register, tmp_path):
    name = register(lambda: Drawing())
    assert audit(agent, name, states=8, horizon=1, controls=False).to_dict()["states"] == 8
    with pytest.raises(InputError, match="draws no pictures"):
        evaluate(agent, name, gif=tmp_path / "a.gif")


ORANGE = np.full((6, 9, 3), (255, 102, 0), np.uint8)


@pytest.mark.parametrize(
    ("picture", "rate"),
    [
        (ORANGE / 255, None),
        (ORANGE / 127.5 - 1, 0),
        (np.float32(ORANGE), "fast"),
        (np.moveaxis(ORANGE, -1, 0), np.nan),
        (np.dstack([ORANGE, np.full((6, 9), 255)]), 1e-9),
        (torch.tensor(ORANGE), np.int64(30)),
    ],
)
def test_any_frames_and_frame_rate_give_the_same_gif(picture, rate, agent, tmp_path):
    world = partial(Drawing, picture, render_modes=["rgb_array"], render_fps=rate)
    evaluate(agent, world, episodes=1, gif=tmp_path / "a.gif")
    with Image.open(tmp_path / "a.gif") as gif:
        np.testing.assert_array_equal(gif.convert("RGB"), ORANGE)


class Fragile(Counter):
    """Fails in the method `where`, once all copies together have taken `left` steps."""

    left, where = np.inf, "step"

    def reset(self, **options):
        self.check("reset")
        return super().reset(**options)

    def step(self, action):
        self.check("step")
        Fragile.left -= 1
        return super().step(action)

    def check(self, where):
        if Fragile.left <= 0 and where == Fragile.where:
            raise KeyError("valve")


@pytest.fixture(scope="module")
def straight(tmp_path_factory):
    return train(Counter, quick(steps=128), out=tmp_path_factory.mktemp("straight"))


@pytest.mark.filterwarnings("error:.*cannot be restored")
@pytest.mark.parametrize(
    ("where", "step"), [("step", 35), ("step", 96), ("step", 115), ("reset", 115), ("reset", 120)]
)
def test_a_run_whose_environment_fails_is_saved_and_goes_on(
    where, step, straight, register, tmp_path, monkeypatch, capsys
):
    name, broken = register(Fragile), tmp_path
    monkeypatch.setattr(Fragile, "left", 8 * 5 + step)  # the check before a run plays 8 episodes
    monkeypatch.setattr(Fragile, "where", where)
    assert main(["train", name, *QUICK_FLAGS, "--steps=128", "--out", str(broken)]) == 1
    said = capsys.readouterr().err.splitlines()[-1]
    for part in "KeyError('valve')", __file__, f"step {step}.", f"`cdwm resume {broken}`":
        assert part in said
    with pytest.raises(KeyError, match="valve"):  # not yet mended, and not blamed on the files
        resume(broken)
    Fragile.left = np.inf
    resumed = resume(broken)
    assert (broken / "episodes.csv").read_text() == (straight.path / "episodes.csv").read_text()
    if (where, step) != ("reset", 120):  # that round's updates come one round late
        assert resumed.result["weights_sha256"] == straight.result["weights_sha256"]


def test_an_environments_prints_stay_out_of_the_json(register, tmp_path, capfd):
    class Chatty(Wage):
        def close(self):
            print("from Python")
            os.write(1, b"from a library\n")
            ctypes.CDLL(None).puts(b"from C")

    name, run = register(Chatty), str(tmp_path / "run")
    for command in (
        ["train", name, *QUICK_FLAGS, "--steps=88", "--out", run],
        ["resume", run, "--steps=96"],
        ["evaluate", run],
        ["audit", run, "--states=8", "--horizon=1"],
    ):
        assert main([*command, "--json"]) == 0
        ctypes.CDLL(None).fflush(None)
        out, err = capfd.readouterr()
        assert json.loads(out)
        assert all(f"from {place}" in err for place in ("Python", "a library", "C"))
        assert ("read as a vector of 2 number(s)" in err) == (command[0] == "train")
