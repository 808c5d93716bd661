"""The settings that apply to pictures alone: flashes, the floor on Q and emphasis."""

import numpy as np
import pytest
import torch

import cdwm
from cdwm import Agent, Config, Task
from cdwm.config import settings_for
from cdwm.learning.losses import _evenness
from cdwm.model.changes import frame_changes
from cdwm.model.networks import ImageEncoder
from cdwm.search import MCTS, Root, Step, mcts
from tests.test_recipe import advanced, loop_on
from tests.worlds import Counter, PictureCounter, quick

PICTURES = Task((32, 32, 4), 3, noop=0, frames=4)
ALL_ON = {"even_changes": True, "floor_share": 1.0, "reward_emphasis": 3.0}


@pytest.mark.parametrize("dtype", [torch.uint8, torch.float32])  # numba's path, and a GPU's
@pytest.mark.parametrize("even", [True, False])
@pytest.mark.parametrize("colours", [1, 3])
def test_the_encoder_sees_the_changes_and_the_last_frame(colours, even, dtype, rng):
    shape = 32, 24, 3 * colours
    frames = rng.integers(256, size=(5, *shape)).astype(np.float32)
    frames[0] = 7  # nothing moves
    frames[1, 1:] = 7  # little does
    change = frames[..., :-colours] - frames[..., colours:]
    size = np.sqrt(np.mean(change**2, axis=(1, 2), keepdims=True))
    change *= 8 / (size + 1) if even else 1
    expected = np.concatenate([change, frames[..., -colours:]], -1)
    stacks = torch.tensor(frames).to(dtype)
    np.testing.assert_allclose(frame_changes(stacks, colours, even), expected, rtol=1e-4)
    strided = frame_changes(stacks.transpose(1, 2), colours, even).transpose(1, 2)
    np.testing.assert_allclose(strided, expected, rtol=1e-4)


@pytest.mark.filterwarnings("ignore:.*torch.jit.trace")
def test_a_traced_encoder_still_reads_its_input():
    encoder = ImageEncoder((16, 16, 4), 4, Config(image_size=16)).eval()
    example, other = torch.randint(256, (2, 3, 16, 16, 4), dtype=torch.uint8)
    traced = torch.jit.trace(encoder, example)
    torch.testing.assert_close(traced(other), encoder(other), atol=1e-4, rtol=0)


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


@pytest.mark.parametrize("scale", [0.01, 1, 100])
def test_searchs_policy_is_the_same_at_any_scale_of_value(scale, monkeypatch):
    def policy(scale):
        agent = Agent(PICTURES, Config(floor_share=1.0))
        monkeypatch.setattr(agent, "search_step", bandit(scale * torch.tensor([0.0, 0.5, 1])))
        agent.suit_the_floor(scale * np.array([[0, 0, 3.0], [1, 2, 1]]))
        assert agent.q_floor == pytest.approx(2 * scale)
        return agent.plan(torch.zeros(1, 128), rng=np.random.default_rng(0)).policy

    np.testing.assert_allclose(policy(scale), policy(5), atol=1e-5)


def test_the_floor_does_not_vanish_while_all_actions_look_alike():
    agent = Agent(PICTURES, Config(min_value_range=0.2, floor_share=1.0))
    agent.suit_the_floor(np.zeros((4, 3)))
    assert agent.q_floor == pytest.approx(0.02)


def test_a_gpus_trees_read_the_floor_from_a_tensor(monkeypatch):
    root = Root(torch.zeros(1, 2), torch.zeros(1, 3), torch.zeros(1))
    step, floor = bandit(torch.tensor([0.0, 0.5, 1])), torch.tensor(1.0)
    expected = MCTS(min_value_range=4.0)(root, step, np.random.default_rng(0))
    search = MCTS(min_value_range=floor)
    floor.fill_(4)
    monkeypatch.setattr(mcts, "_uses_tensors", lambda root: True)
    np.testing.assert_allclose(search(root, step, np.random.default_rng(0)).policy, expected.policy)


def test_emphasis_learns_as_heavier_value_and_reward_losses_do():
    def learned(**settings):
        return advanced(loop_on(PictureCounter, **settings)).agent.state_dict()

    heavier = learned(value_weight=3.0, reward_weight=6.0)
    emphasised = learned(value_weight=1.0, reward_weight=2.0, reward_emphasis=3.0)
    torch.testing.assert_close(emphasised, heavier, rtol=0, atol=0)
    with pytest.raises(AssertionError):
        torch.testing.assert_close(learned(value_weight=1.0, reward_weight=2.0), heavier)


@pytest.mark.parametrize(
    ("world", "usual", "other"), [(Counter, 0.5, 0.15), (PictureCounter, 0.15, 0.5)]
)
def test_the_blind_loss_is_lighter_with_pictures_unless_it_is_set(world, usual, other):
    def learned(weight):
        return advanced(loop_on(world, blind_weight=weight)).agent.state_dict()

    unset = learned(None)
    torch.testing.assert_close(learned(usual), unset, rtol=0, atol=0)
    with pytest.raises(AssertionError):
        torch.testing.assert_close(learned(other), unset, rtol=0, atol=0)


def test_they_change_nothing_for_vectors():
    usual = {name: getattr(quick(), name) for name in settings_for("pictures")}
    other = {name: type(x)(not x) for name, x in usual.items()}  # on for off, and off for on
    del other["max_shrinkage"]  # it draws actions that go unused, and so changes later draws
    assert other.keys() > ALL_ON.keys()
    plain, changed = (advanced(loop_on(Counter, **on)).agent.state_dict() for on in ({}, other))
    torch.testing.assert_close(changed, plain, rtol=0, atol=0)


@pytest.mark.parametrize(("world", "recipes"), [(Counter, 1), ("toy_envs:Catch-v0", 2)])
def test_they_make_another_recipe_only_with_pictures(world, recipes):
    runs = (cdwm.train(world, quick(steps=88, **on), progress=False) for on in ({}, ALL_ON))
    assert len({run._recipe for run in runs}) == recipes


def test_a_run_keeps_its_floor_and_resumes_exactly(tmp_path):
    config, game = quick(**ALL_ON), "toy_envs:Catch-v0"
    whole = cdwm.train(game, config, progress=False)
    cdwm.train(game, config, steps=config.steps - 40, out=tmp_path / "run", progress=False)
    resumed = cdwm.resume(tmp_path / "run", steps=config.steps, progress=False)
    assert resumed.result["weights_sha256"] == whole.result["weights_sha256"]
    assert cdwm.load_run(tmp_path / "run").agent.q_floor == whole.agent.q_floor
    assert whole.agent.q_floor != config.min_value_range
