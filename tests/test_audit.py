import dataclasses
import json
import threading
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image

import cdwm
import toy_envs as toys
from benchmarks.audits import diagnose
from cdwm import Agent, InputError, audit, describe, make_env
from cdwm.audits.branches import Brancher
from cdwm.audits.scores import auroc, jackknife_interval
from cdwm.cli import main
from tests.worlds import Counter, quick


class Truth(cdwm.Dynamics):
    """A toy world's own functions. `leak` moves drift into `f_agent`; `gain` scales effects.

    As under the hard anchor, the no-op's effect stays zero whatever leaks.
    """

    def __init__(self, world, leak=0.0, gain=1.0):
        super().__init__()
        self.world, self.leak, self.gain = world, leak, gain

    def split(self, state, action):
        drift = torch.tensor(self.world.drift(state.numpy())).float()
        effect = torch.tensor(self.world.effect(state.numpy(), action.numpy())).float()
        return (1 - self.leak) * drift, self.gain * effect + self.leak * drift * (action != 0)[
            :, None
        ]


class SpritePlaces(torch.nn.Module):
    def forward(self, pictures):
        cells = pictures[:, ::4, ::4, -1].flatten(1)
        bright, dim = (cells >= 155).byte().argmax(1), (cells % 155 == 100).byte().argmax(1)
        return torch.stack([bright // 8, bright % 8, dim // 8, dim % 8], -1).float()


def oracle(name, **faults):
    """An agent whose latent is the true state, and whose dynamics is the truth."""
    world, env = getattr(toys, name)(), f"toy_envs:{name}-v0"
    config = quick(latent_size=world.dimensions, bonus="off", simulations=1)
    agent = Agent(describe(make_env(env, config)), config, dynamics=Truth(world, **faults))
    agent.model.encoder = SpritePlaces() if name == "Sprites" else torch.nn.Identity()
    return agent, env


@pytest.mark.parametrize("name", ["Sprites", "Linear", "MisleadingLever"])
def test_a_perfect_model_scores_one_at_every_step(name):
    found = audit(*oracle(name), states=60, controls=False).to_dict()
    assert found["states"] == 60
    assert found["by_step"]["effect_r2"] == pytest.approx([1] * 5, abs=1e-4)
    assert found["drift_leak"] in (0, None)
    if name == "Linear":  # every action does something, so there is nothing to separate
        assert found["agency_auroc"] is None
    else:
        assert found["by_step"]["size_auroc"] == [1] * 5
    if name == "Sprites":
        assert found["agency_auroc"] == found["drift_r2"] == 1


def test_known_faults_get_their_closed_forms():
    for gain, wanted in (0, 0), (0.5, 0.75), (3, -3):
        found = audit(*oracle("Sprites", gain=gain), states=30, controls=False)
        assert found.effect_r2 == pytest.approx(wanted)
    leaky = audit(*oracle("Sprites", leak=0.3), states=30, horizon=1, controls=False).to_dict()
    assert leaky["drift_leak"] == pytest.approx(0.3) and leaky["drift_r2"] == pytest.approx(0.91)


def test_the_controls_fail_where_the_perfect_model_passes():
    found = audit(*oracle("Sprites"), states=150, horizon=1)
    for control in "untrained", "shuffled actions":
        assert found.models[control]["effect_r2"] < 0
        assert found.models[control]["agency_auroc"] == pytest.approx(0.5, abs=0.2)
    assert found.models["refitted monolithic"]["effect_r2"] > 0.6
    low, high = found.models["shuffled actions"]["intervals"]["effect_r2"]
    assert low < found.models["shuffled actions"]["effect_r2"] < high


def test_the_lookup_by_action_matches_a_perfect_model_only_where_the_state_is_irrelevant():
    lever = audit(*oracle("MisleadingLever"), states=40, horizon=1, controls=False)
    sprites = audit(*oracle("Sprites"), states=150, horizon=1, controls=False)
    for found in lever, sprites:
        changed = found.changed[:, 1:, 0]
        rates = np.broadcast_to(changed.mean(0), changed.shape)
        pairs = np.sign(rates[changed][:, None] - rates[~changed])
        assert found.action_only_auroc == pytest.approx((pairs.mean() + 1) / 2)
        assert f"{found.action_only_auroc:.2f}" in str(found)
    assert sprites.action_only_auroc < 0.9 < sprites.agency_auroc  # walls stop some moves


def test_intervals_cover_the_truth_when_a_trajectorys_states_are_alike(rng):
    trajectory, covered = np.repeat(np.arange(8), 32), []
    for _ in range(400):
        values = rng.normal(size=8)[trajectory] + 0.3 * rng.normal(size=len(trajectory))
        left_out = [values[trajectory != each].mean() for each in np.unique(trajectory)]
        low, high = jackknife_interval(values.mean(), left_out)
        covered.append(low < 0 < high)
    assert np.mean(covered) == pytest.approx(0.95, abs=0.03)


def test_independent_errors_share_what_the_diagnosis_calls_chance():
    class Noisy(Truth):
        def split(self, state, action):
            drift, effect = super().split(state, action)
            errors = torch.randn(len(state) // 5, 5, 4)  # an audit asks for each state's 5 actions
            if len(state) == 5 * 200:
                effect = effect + (errors - errors[:, :1]).flatten(0, 1)
            return drift, effect

    agent, env = oracle("Sprites")
    agent.model.dynamics = Noisy(toys.Sprites())
    found = diagnose(audit(agent, env, states=200, horizon=1, controls=False))
    assert found["share_in_common_by_chance"] == 5 / 8
    assert found["share_of_error_in_common"] == pytest.approx(5 / 8, abs=0.03)


def test_auroc_is_the_share_of_pairs_in_order(rng):
    for _ in range(20):
        scores, labels = rng.integers(5, size=30), rng.random(30) < 0.4
        pairs = np.sign(scores[labels][:, None] - scores[~labels])
        assert auroc(scores, labels) == pytest.approx((pairs.mean() + 1) / 2)


@pytest.mark.parametrize("name", ["Pong", "Qbert", "MiniGrid-DoorKey-5x5-v0", "toy_envs:Linear-v0"])
def test_a_branch_is_what_playing_again_from_the_start_gives(name, rng):
    env = make_env(name)
    task, history = describe(env), rng.integers(3, size=45).tolist()

    def play(actions):
        env.reset(seed=7)
        return [env.step(action)[0] for action in actions]

    play(history)
    branches = Brancher(make_env(name), task.num_actions, task.noop, 3)(env)
    for action in range(task.num_actions):
        again = play([*history, action, task.noop, task.noop])[-3:]
        np.testing.assert_array_equal(branches.observations[action], again)


def test_an_audit_repeats_exactly_and_leaves_the_agent_alone():
    run = cdwm.train("toy_envs:Catch-v0", quick(), progress=False)
    before = {name: tensor.clone() for name, tensor in run.agent.state_dict().items()}
    first, second = (audit(run, states=10, controls=False).to_dict() for _ in range(2))
    assert first == second
    assert all(torch.equal(before[name], now) for name, now in run.agent.state_dict().items())


def test_an_environment_that_cannot_be_copied_truly_is_refused():
    class Unseeded(Counter):
        def observe(self):
            return torch.rand(2).numpy()

    class Locked(Counter):
        def __init__(self):
            super().__init__()
            self.lock = threading.Lock()

    for kind, message in (
        (Unseeded, "does not behave as the original"),
        (Locked, "cannot be copied"),
    ):
        with pytest.raises(InputError, match=message):
            audit(Agent(describe(make_env(kind)), quick()), kind, states=5)


def test_the_command_prints_json_and_saves_its_pictures(tmp_path, capsys):
    for name, dynamics in ("run", "dual"), ("plain", "monolithic"):
        config = quick(dynamics=dynamics, snapshot_every=100)
        cdwm.train("MiniGrid-Empty-5x5-v0", config, out=tmp_path / name, progress=False)
    command = (
        f"audit {tmp_path}/run --states 12 --step 100 --json --monolithic {tmp_path}/plain "
        f"--plot {tmp_path}/a.png --gif {tmp_path}/a.gif"
    )
    assert main(command.split()) == 0
    found = json.loads(capsys.readouterr().out)
    alone = audit(cdwm.load_run(tmp_path / "run", step=100), states=12, controls=False)
    assert found["states"] == 12 and found["effect_r2"] == pytest.approx(alone.effect_r2)
    control = found["controls"]["monolithic"]
    assert control["own_encoder"] and control["effect_r2"] != found["effect_r2"]
    assert all(Image.open(tmp_path / name).width > 500 for name in ("a.png", "a.gif"))

    for flags, message in {
        "--states 0": "states must be",
        "--horizon 0": "horizon must be",
        "--noop 7": "actions 0 to 6",
        "--step 150": "It has: 100, 200",
        f"--monolithic {tmp_path}/run": "not trained with dynamics monolithic",
        f"--gif {tmp_path}/absent/a.gif": "folder that exists",
    }.items():
        assert main(f"audit {tmp_path}/run {flags}".split()) == 2
        assert message in capsys.readouterr().err


def test_without_a_noop_effects_are_measured_from_the_mean_action():
    agent, env = oracle("Linear")
    agent.task = dataclasses.replace(agent.task, noop=None)
    found = audit(agent, env, states=20, horizon=2, controls=False)
    assert found.to_dict()["by_step"]["effect_r2"] == pytest.approx([1, 1], abs=1e-4)
    assert np.abs(found.paths()["f_agent"].mean(1)).max() < 1e-6 < found.paths()["f_agent"].std()
    assert "mean over actions" in str(found) and "drift_leak is left out" in str(found)


def test_a_share_of_no_drift_is_left_out():
    agent = Agent(describe(make_env("FrozenLake-v1")), quick())
    for noop in None, 0:
        leak = audit(agent, "FrozenLake-v1", noop=noop, states=30, controls=False).models["agent"]
        assert leak["drift_leak"] is None or abs(leak["drift_leak"]) < 1


def test_acrobots_idle_action_is_its_noop():
    assert describe(make_env("Acrobot-v1")).noop == 1


def test_any_action_can_be_the_one_to_compare_with():
    agent = Agent(describe(make_env("CartPole-v1")), quick())
    found = audit(agent, "CartPole-v1", noop=1, states=5, controls=False)
    assert not found.paths()["f_agent"][:, 1].any() and found.paths()["f_agent"][:, 0].any()


def test_a_film_has_a_frame_for_each_step(tmp_path):
    cdwm.film(
        Path(__file__).parent.parent / "results/agents/Pong", tmp_path / "a.gif", steps=5, skip=30
    )
    assert Image.open(tmp_path / "a.gif").n_frames == 5
