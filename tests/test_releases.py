"""Runs of earlier releases keep working. Their own code made `stored/`."""

import json
import shutil
from pathlib import Path

import pytest
import torch

import cdwm
from cdwm import Config, evaluate, load_run, make_env, resume
from cdwm.presets import PRESETS
from cdwm.runs.files.description import Description
from cdwm.runs.files.migrate import ADDED_SETTINGS, FORMAT_VERSION, VERSION_0_1
from tests import own  # noqa: F401  (one stored run names it)

STORED = Path(__file__).parent / "stored"
EXPECTED = json.loads((STORED / "expected.json").read_text())
DEFAULTS_THEN = *VERSION_0_1, "frame_stack", "greyscale", "reward_scale"


def prediction(run):
    """The next state, policy, value, reward, discount and bonus, for action 1 at the start."""
    seen = make_env(run.env, run.config).reset(seed=0)[0][None]
    step = run.agent.imagine(run.agent.encode(seen), torch.tensor([1]))
    return torch.cat([part.flatten() for part in step]).tolist()


@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
def test_a_run_stored_in_each_format_still_opens_plays_and_resumes(version, tmp_path):
    folder = shutil.copytree(STORED / f"v{version}", tmp_path / "run")
    run = load_run(folder)
    assert evaluate(run).scores == run.result["scores"]
    episodes = (folder / "episodes.csv").read_text()
    assert resume(folder, steps=run.config.steps + 80).result["steps"] == run.config.steps + 80
    assert (folder / "episodes.csv").read_text().startswith(episodes)


@pytest.mark.parametrize("name", EXPECTED)
def test_a_stored_run_predicts_and_resumes_as_it_did_whatever_the_defaults(
    name, tmp_path, monkeypatch
):
    new = dict(overlap=True, noop_epsilon=0.5, hold_until_rewards=999, normalise_paths=True)
    new |= dict(rewarded_share=0.5, anchor="shared", discount=0.5)
    monkeypatch.setitem(PRESETS, "tiny", PRESETS["tiny"] | new)
    folder, expected = shutil.copytree(STORED / name, tmp_path / "run"), EXPECTED[name]
    assert prediction(load_run(folder)) == pytest.approx(expected["prediction"], abs=1e-4)
    run = resume(folder, steps=expected["steps"], device="cpu", progress=False)
    assert prediction(run) == pytest.approx(expected["resumed_prediction"], abs=2e-3)
    if run.result["hardware"] == expected["hardware"]:  # another CPU rounds differently
        assert run.result["weights_sha256"] == expected["weights_sha256"]


def test_a_released_sweep_goes_on_although_a_default_has_changed(tmp_path, monkeypatch):
    stored = json.loads((STORED / "v1-halfway/run.json").read_text())["config"]
    del stored["seed"]
    monkeypatch.setitem(PRESETS, "tiny", PRESETS["tiny"] | {"overlap": True})
    (job,) = cdwm.Sweep("toy_envs:Catch-v0", variants={"a": {}}, out=tmp_path, **stored).jobs
    shutil.copytree(STORED / "v1-halfway", job.path)
    assert job.status() == "unfinished"


def test_a_sweep_of_version_0_1_goes_on_with_the_defaults_that_it_had(tmp_path):
    stored = json.loads((STORED / "v0.1-own-dynamics/run.json").read_text())["config"]
    asked = {name: x for name, x in stored.items() if name not in ("seed", *DEFAULTS_THEN)}
    sweep = dict(variants={"a": {}}, out=tmp_path, **asked)
    (job,) = cdwm.Sweep("toy_envs:DelayedReward-v0", **sweep).jobs
    shutil.copytree(STORED / "v0.1-own-dynamics", job.path)
    assert job.status() == "finished"
    (other,) = cdwm.Sweep("toy_envs:DelayedReward-v0", rewarded_share=0.1, **sweep).jobs
    with pytest.raises(cdwm.InputError, match="rewarded_share"):
        other.status()


def test_a_sweep_of_format_3_goes_on_with_the_defaults_that_it_had(tmp_path):
    described = json.loads((STORED / "v3/run.json").read_text())
    then = dict(preset="laptop", floor_share=0.0, max_shift=4)
    asked = {name: x for name, x in described["config"].items() if name not in ("seed", *then)}
    del asked["greedy_share"]
    sweep = dict(variants={"a": {}}, out=tmp_path, **asked)
    (job,) = cdwm.Sweep("toy_envs:Catch-v0", **sweep).jobs
    job.path.mkdir(parents=True)
    described["config"] |= then
    (job.path / "run.json").write_text(json.dumps(described))
    assert job.status() == "unfinished"
    (other,) = cdwm.Sweep("toy_envs:Catch-v0", max_shift=1, **sweep).jobs
    with pytest.raises(cdwm.InputError, match="max_shift"):
        other.status()


@pytest.mark.parametrize(("shape", "is_todays"), [([4], True), ([64, 64, 4], False)])
def test_format_4s_default_is_still_todays_with_vectors_but_not_with_pictures(shape, is_todays):
    described = json.loads((STORED / "v4/run.json").read_text())
    then = dict(greedy_share=0.0, blind_weight=0.5)
    described["config"] = vars(Config()) | then
    described["task"] = dict(observation_shape=shape, num_actions=2)
    assert (Description.from_json(described, STORED).recipe == "CDWM") == is_todays


def test_a_sweep_of_format_4_goes_on_with_the_defaults_that_it_had(tmp_path):
    described = json.loads((STORED / "v4/run.json").read_text())
    then = dict(greedy_share=0.0, blind_weight=0.5)
    described |= {"config": vars(Config()) | then, "inherited": ["greedy_share"]}
    (job,) = cdwm.Sweep("toy_envs:Catch-v0", variants={"a": {}}, out=tmp_path).jobs
    job.path.mkdir(parents=True)
    (job.path / "run.json").write_text(json.dumps(described))
    assert job.status() == "unfinished"


def test_every_setting_that_a_release_did_not_store_has_its_old_value_listed():
    stored = json.loads((STORED / "v1-halfway/run.json").read_text())["config"]
    # These change no weights, given the others.
    harmless = {"cuda_graphs", "eval_every", "tensorboard", "max_hold", "bonus_half_life", "init"}
    assert set(vars(Config())) - set(stored) - harmless == set(ADDED_SETTINGS)


def test_a_stored_run_of_vectors_is_not_stacked_and_keeps_its_reward_scale():
    run = load_run(STORED / "v0.1-own-dynamics")
    assert make_env(run.env, run.config).observation_space.shape == run.agent.task.observation_shape
    assert (run.config.frame_stack, run.config.reward_scale) == (None, 1)


def test_a_stored_run_is_still_of_its_sweep_once_it_has_been_resumed(tmp_path):
    stored = json.loads((STORED / "v0.1-own-dynamics/run.json").read_text())["config"]
    asked = {name: x for name, x in stored.items() if name not in ("seed", *DEFAULTS_THEN)}
    sweep = dict(variants={"a": {}}, out=tmp_path, **asked | {"steps": stored["steps"] + 8})
    (job,) = cdwm.Sweep("toy_envs:DelayedReward-v0", **sweep).jobs
    shutil.copytree(STORED / "v0.1-own-dynamics", job.path)
    resume(job.path, steps=job.config.steps)
    assert json.loads((job.path / "run.json").read_text())["format_version"] == FORMAT_VERSION
    assert job.status() == "finished"
