"""The GPU's code paths, without a GPU. Fake tensors have a device and a shape but no data."""

import json

import numpy as np
import pytest
import torch
from torch._subclasses.fake_tensor import FakeTensorMode

import cdwm
from benchmarks import gpu
from cdwm import Agent, Config, Root, Task
from cdwm.learning.collect import Collector
from cdwm.learning.learner import Learner
from cdwm.learning.losses import Batch, unrolled_losses
from cdwm.learning.pixels import motion_map, shift_segments
from cdwm.learning.replay import DeviceReplay, Replay
from cdwm.search.interface import Rule
from cdwm.search.tensor_trees import TensorTrees
from tests.worlds import PictureCounter

TASK = Task((64, 64, 12), 6, noop=0, frames=4)
ELSEWHERE = torch.device("meta")


@pytest.fixture
def autocast_knows_the_other_device(monkeypatch):
    enabled = torch.is_autocast_enabled
    monkeypatch.setattr(torch, "is_autocast_enabled", lambda *d: d != ("meta",) and enabled(*d))


def agent_elsewhere(preset, **settings):
    agent = Agent(TASK, Config.from_preset(preset, precision="float32", **settings))
    return agent.to(ELSEWHERE)


def test_fake_tensors_notice_mixed_devices_and_any_wait_for_a_value():
    with FakeTensorMode(allow_non_fake_inputs=True):
        there = torch.ones(2, device=ELSEWHERE)
        with pytest.raises(RuntimeError, match="device"):
            there + torch.ones(2)
        with pytest.raises(RuntimeError):
            bool(there.sum() > 0)


@pytest.mark.parametrize(
    ("preset", "bonus"), [("gpu", "agency"), ("gpu", "curiosity"), ("paper", "constant")]
)
@pytest.mark.usefixtures("autocast_knows_the_other_device")
def test_simulations_stay_on_the_device_and_never_wait_for_it(preset, bonus):
    agent = agent_elsewhere(preset, bonus=bonus)
    with FakeTensorMode(allow_non_fake_inputs=True), torch.no_grad():
        state = agent.encode(np.zeros((3, *TASK.observation_shape), np.uint8))
        numbers = torch.ones(3, 6, dtype=torch.float64, device=ELSEWHERE)
        rule = Rule(preset == "gpu", 0.01, numbers, numbers, numbers)
        trees = TensorTrees(Root(state, *agent.model.predict(state)), rule, simulations=5)
        for leaf, count in (1, 4), (5, 1):
            trees.expand(leaf, count, agent.imagine(*trees.select(leaf, count, turn=0)))
        assert trees.root_totals().device == ELSEWHERE


@pytest.mark.parametrize("preset", ["gpu", "paper"])
@pytest.mark.usefixtures("autocast_knows_the_other_device")
def test_the_loss_and_its_gradient_stay_on_the_device(preset):
    learner = Learner(agent_elsewhere(preset))
    with FakeTensorMode(allow_non_fake_inputs=True), ELSEWHERE:
        pictures = torch.zeros(24, *TASK.observation_shape, dtype=torch.uint8)
        flags = torch.ones(5, 4, dtype=torch.bool)
        batch = Batch(
            pictures[:4],
            torch.ones(4),
            flags.long(),
            flags.float(),
            flags,
            flags,
            torch.ones(6, 4, 512),
            torch.ones(6, 4, 6),
            torch.ones(6, 4),
            motion_map(pictures, 4).view(6, 4, -1),
        )
    with FakeTensorMode(allow_non_fake_inputs=True):
        losses = unrolled_losses(
            learner.model, batch, learner.config, learner.reveals, learner.trust
        )
        gradients = torch.autograd.grad(sum(losses.values()), learner.parameters)
    assert {part.device for part in (*losses.values(), *gradients)} == {ELSEWHERE}


@pytest.mark.parametrize("greyscale", [True, False])
def test_the_devices_replay_gives_the_hosts_pictures_even_after_a_checkpoint(greyscale, rng):
    config = Config(greyscale=greyscale, image_size=24)
    envs = [cdwm.make_env("Breakout", config), cdwm.make_env("Breakout", config)]
    sizes, cpu = (cdwm.describe(envs[0]), 64, 2), torch.device("cpu")
    written, restored, host = DeviceReplay(*sizes, cpu), DeviceReplay(*sizes, cpu), Replay(*sizes)
    Collector(envs, written, Config(), rng).step(rng.integers(4, size=200))
    pictures = []
    for replay in host, restored, written:
        if replay is not written:
            replay.load_state_dict(written.state_dict())
        same_draws = np.random.default_rng(1)
        pictures.append(replay.sample(same_draws, 9, 8, 3).observation)
        shift_segments(pictures[-1], 4, same_draws)
    assert isinstance(pictures[1], torch.Tensor)
    np.testing.assert_array_equal(pictures[1], pictures[0])
    np.testing.assert_array_equal(pictures[2], pictures[0])


def test_the_gpus_replay_and_trees_learn_a_task_on_the_cpu(monkeypatch):
    monkeypatch.setattr("cdwm.search.mcts._uses_tensors", lambda _: True)
    monkeypatch.setattr(
        "cdwm.learning.loop.Replay", lambda *sizes: DeviceReplay(*sizes, torch.device("cpu"))
    )
    run = cdwm.train(
        "toy_envs:DelayedReward-v0", preset="tiny", steps=2400, device="cpu", progress=False
    )
    assert run.result["mean_score"] == 1


def test_the_gpu_check_runs_and_writes_its_file(tmp_path):
    flags = f"--device cpu --preset tiny --steps 416 --seconds 0 --no-compile --out {tmp_path}/f"
    assert gpu.main([*flags.split(), "--stages", "agreement", "speed", "resuming", "training"]) == 0
    found = json.loads((tmp_path / "f").read_text())
    assert found["agreement"]["share_of_trees_as_in_mctx"] == 1
    assert found["resuming"]["same_weights"]
    assert found["speed"]["updates_per_second"] > 0 and found["training"]["steps"] == 416


def test_compiling_without_a_compiler_is_refused_before_anything_is_written(tmp_path, monkeypatch):
    def no_compiler(*_):
        raise RuntimeError("No working C++ compiler found")

    monkeypatch.setattr(torch, "compile", no_compiler)
    with pytest.raises(cdwm.InputError, match=r"C\+\+ compiler.*Leave compile off"):
        cdwm.train("CartPole-v1", preset="tiny", compile=True, out=tmp_path / "run")
    assert not (tmp_path / "run").exists()


@pytest.mark.filterwarnings("ignore:The latent has collapsed")
def test_the_gpu_presets_loss_compiles_as_one_graph(monkeypatch, rng):
    compile = torch.compile
    monkeypatch.setattr(
        torch, "compile", lambda f, **_: compile(f, backend="eager", fullgraph=True)
    )
    options = dict(preset="gpu", device="cpu", steps=6, warmup_steps=2, num_envs=2, batch_size=4)
    options |= dict(pool_size=32, value_limit=1e4, eval_episodes=1, progress=False)
    plain, traced = (
        cdwm.train(lambda: PictureCounter(9), compile=flag, **options) for flag in (False, True)
    )
    assert traced.result["weights_sha256"] == plain.result["weights_sha256"]
