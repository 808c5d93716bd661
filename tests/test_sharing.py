"""Working with a model: starting from its weights, a part's own settings, and tables for papers."""

import functools
import json
import shutil

import numpy as np
import pandas as pd
import pytest
import torch

import cdwm
from cdwm import Config, InputError, Sweep
from cdwm.cli import main
from cdwm.cli.running import _variant
from tests.worlds import QUICK, Counter, quick

ENV = "toy_envs:DelayedReward-v0"


@pytest.fixture(scope="module")
def origin(tmp_path_factory):
    """All that a colleague shares."""
    folder = tmp_path_factory.mktemp("shared")
    cdwm.train(ENV, quick(latent_size=16), out=folder / "whole", progress=False)
    (folder / "run").mkdir()
    for name in "run.json", "agent.safetensors":
        shutil.copy(folder / "whole" / name, folder / "run")
    return folder / "run"


def test_a_run_starts_from_the_weights_and_says_whose(origin, tmp_path):
    settings = QUICK | {"steps": 40, "bonus": "curiosity", "learning_rate": 1e-4}
    with pytest.warns(UserWarning, match="learn nothing"):
        run = cdwm.train(ENV, init=origin, out=tmp_path, progress=False, **settings)
    theirs = cdwm.load_run(origin).agent.model.state_dict()
    torch.testing.assert_close(run.agent.model.state_dict(), theirs, rtol=0, atol=0)
    result = json.loads((origin.parent / "whole/result.json").read_text())
    recorded = json.loads((tmp_path / "run.json").read_text())["origin"]
    assert recorded["weights_sha256"] == result["weights_sha256"]


def test_it_acts_with_them_from_the_first_step_and_resumes_without_them(origin, tmp_path):
    agent = cdwm.load_run(copy := shutil.copytree(origin, tmp_path / "keen")).agent
    agent.model.policy_head[-1].bias.data[2] = 100
    (copy / "agent.safetensors").write_bytes(cdwm.runs.files.checkpoint.pack_weights(agent))
    settings = QUICK | {"init": copy, "epsilon": 0.0, "noop_epsilon": 0.0, "progress": False}
    whole = cdwm.train(ENV, **settings)
    cdwm.train(ENV, out=tmp_path / "parts", **settings | {"steps": 96})
    shutil.rmtree(copy)
    assert np.mean(cdwm.load_run(tmp_path / "parts").transitions().action == 2) > 0.9
    resumed = cdwm.resume(tmp_path / "parts", steps=200, progress=False)
    assert resumed.result["weights_sha256"] == whole.result["weights_sha256"]


@pytest.mark.parametrize(
    "flags, cause",
    [
        ("CartPole-v1", "num_actions 4, not 2"),
        (f"{ENV} --preset tiny", "latent_size 16, not 32"),
        (f"{ENV} --no-unbiased-bins", "unbiased_bins True, not False"),
        (f"{ENV} --reward-scale 5", "reward_scale is 1"),
    ],
)
def test_a_mismatch_is_refused_with_its_cause(origin, tmp_path, capsys, flags, cause):
    assert main(["train", *flags.split(), "--init", str(origin), "--out", f"{tmp_path}/a"]) == 2
    assert cause in capsys.readouterr().err and not (tmp_path / "a").exists()


class Wide(cdwm.Encoder):
    def __init__(self, task, config, width=4, gain=1.0):
        super().__init__()
        self.first = torch.nn.Linear(task.observation_shape[0], width)
        self.second = torch.nn.Linear(width, config.latent_size)

    def forward(self, observation):
        return self.second(self.first(observation).tanh())


def test_a_parts_own_settings_are_recorded_and_can_be_swept(tmp_path):
    cdwm.train(
        ENV, quick(steps=96), encoder=functools.partial(Wide, width=7), out=tmp_path, progress=False
    )
    run = cdwm.load_run(tmp_path)
    assert run.config.encoder == f"{__name__}:Wide(width=7)"
    assert run.agent.model.encoder.first.out_features == 7
    variants = dict(
        _variant(f"w{n}:encoder={__name__}:Wide(width={n},gain=2),discount=0.5") for n in (3, 5)
    )
    jobs = Sweep([ENV], variants=variants, out=tmp_path / "sweep", preset="tiny").jobs
    built = [cdwm.Agent(job.task, job.config).model.encoder.first.out_features for job in jobs]
    assert built == [3, 5] and {job.config.discount for job in jobs} == {0.5}


@pytest.mark.parametrize(
    "settings", ["(7)", "(width=print(1))", "(width=1)(b=2)", "(**{})", "(a=)"]
)
def test_a_parts_settings_are_named_literals(settings):
    with pytest.raises(InputError, match="Cannot read the settings"):
        Config(encoder=f"mine:Wide{settings}")


def test_a_run_in_memory_remembers_its_environment():
    run = cdwm.train(Counter, quick(steps=96), progress=False)
    assert cdwm.evaluate(run).scores == run.result["scores"]
    assert cdwm.audit(run, states=3, controls=False).to_dict()["states"] == 3


def test_names_stay_text_in_latex():
    runs = pd.DataFrame({"method": r"[a_b] & \input{x} 50%", "game": "Pong", "score": [1.0, 2.0]})
    text = cdwm.report(runs.assign(seed=[0, 1])).format("latex")
    assert r"{[}a\_b{]} \& \textbackslash{}input\{x\} 50\%" in text and r"\input" not in text
    assert text.count(r"\begin{table}") == text.count(r"\end{table}") == 2


def test_a_part_with_its_settings_opens_the_run_and_other_settings_are_refused(tmp_path):
    seven, five = (functools.partial(Wide, width=width) for width in (7, 5))
    cdwm.train(ENV, quick(steps=96), encoder=seven, out=tmp_path, progress=False)
    assert cdwm.load_run(tmp_path, encoder=seven).agent.model.encoder.first.out_features == 7
    assert cdwm.resume(tmp_path, steps=104, encoder=seven, progress=False).result["steps"] == 104
    for opens in cdwm.load_run, cdwm.resume:
        with pytest.raises(InputError, match=r"Wide\(width=7\), not one with .*5"):
            opens(tmp_path, encoder=five)


def test_a_picture_of_whole_numbers_is_not_wrapped_round():
    agent = cdwm.Agent(cdwm.Task((32, 32, 1), 2), quick())
    with pytest.raises(InputError, match="0 to 255"):
        agent.encode(np.full((1, 32, 32, 1), 300))


class FromAction0(cdwm.Dynamics):
    def split(self, state, action):
        return 0 * state, action[:, None] + 0 * state


@pytest.mark.parametrize("noop", [0, 2])
def test_an_audit_says_if_the_noop_has_an_effect(noop):
    task = cdwm.describe(cdwm.make_env(ENV), config := quick(noop=noop))
    agent = cdwm.Agent(task, config, dynamics=FromAction0)
    found = cdwm.audit(agent, ENV, states=4, controls=False)
    assert found.to_dict()["noop_effect"] == pytest.approx(noop / (task.num_actions - 1))
    assert ("not zero for the no-op" in str(found)) == bool(noop)
