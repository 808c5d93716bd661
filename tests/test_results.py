"""What `results/` says must be true of the runs that it holds."""

import hashlib
import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from cdwm import Config, InputError, Sweep, experiments, load_run, make_env, report
from cdwm.cli.settings import read_settings
from cdwm.experiments.atari100k import audit_name, is_benchmark_run
from cdwm.runs import memory
from cdwm.runs.files.description import Description
from cdwm.runs.files.migrate import VERSION_0_1
from cdwm.runs.records import find_runs, pack
from scripts import record

RESULTS = Path(__file__).parent.parent / "results"


@pytest.mark.parametrize("study", sorted(RESULTS.glob("*.jsonl")), ids=lambda study: study.stem)
def test_a_studys_table_is_that_of_its_runs(study):
    table, runs = pd.read_csv(study.with_suffix(".csv")), find_runs(study)
    for row, (_, run, result, _) in zip(table.itertuples(), runs, strict=True):
        assert (row.method, row.game, row.seed) == (run.method, run.env, run.config.seed)
        assert np.mean(result["scores"]) == pytest.approx(row.score, abs=1e-4)


def test_the_atari_runs_have_the_default_config_of_version_0_1():
    for run in find_runs(RESULTS / "atari100k"):
        assert run.description.recipe == "CDWM 0.1"
        assert is_benchmark_run(run)


def test_the_file_of_settings_gives_that_config():
    assert read_settings(RESULTS / "version-0.1.toml") == VERSION_0_1


def test_each_atari_ablation_changes_one_setting_of_a_full_run():
    planned = {"monolithic": "dynamics=monolithic", "no bonus": "bonus=off"}
    for _, run, result, _ in find_runs(RESULTS / "ablations"):
        assert run.recipe == f"CDWM 0.1 {planned[run.method]}"
        assert (result["steps"], len(result["scores"])) == (100_000, 20)


def test_a_sweep_sets_aside_the_memory_that_the_atari_runs_took():
    runs = find_runs(RESULTS / "atari100k")
    taken = np.array([run.result["peak_rss_mb"] * 2**20 for run in runs])
    planned = np.array([memory.total(run.description.task, run.description.config) for run in runs])
    assert (taken < planned).all() and (planned < 2 * taken).all()


@pytest.mark.parametrize(
    ("method", "change"),
    [("no bonus", {"bonus": "off"}), ("CDWM", {"steps": 3_000}), ("CDWM", {"eval_episodes": 1})],
)
def test_another_run_of_a_game_replaces_nothing_of_the_benchmarks(
    tmp_path, monkeypatch, capsys, method, change
):
    (default,) = find_runs(RESULTS / "agents/Pong")
    folder = shutil.copytree(default.path, tmp_path / "other")
    described = json.loads((folder / "run.json").read_text())
    described |= {"method": method, "config": described["config"] | change}
    (folder / "run.json").write_text(json.dumps(described))
    other = default._replace(path=folder, description=Description.read(folder))
    assert audit_name(default) == "Pong.json" != audit_name(other)

    monkeypatch.setattr(record, "RESULTS", tmp_path)
    record.record_benchmark("atari100k", [default, other])
    (recorded,), (kept,) = find_runs(tmp_path / "atari100k"), find_runs(tmp_path / "agents")
    assert recorded.description == kept.description == default.description
    assert str(folder) in capsys.readouterr().out


def test_todays_benchmark_takes_only_todays_default_on_seeds_that_tuning_left(
    tmp_path, monkeypatch
):
    (old,) = find_runs(RESULTS / "agents/Pong")
    changes = [dict(seed=3), dict(seed=4), dict(seed=2), dict(seed=5, bonus="off")]
    for change in changes:
        folder = tmp_path / "runs" / str(change["seed"])
        folder.mkdir(parents=True)
        run = Description("Pong", "CDWM", "abc", old.description.task, Config(**change), {})
        result = dict(seed=run.config.seed, steps=100_000, scores=[1] * 30, mean_score=1)
        (folder / "run.json").write_text(json.dumps(run.as_json()))
        (folder / "result.json").write_text(json.dumps(run.as_json() | result | {"cpu_seconds": 1}))
        (folder / "agent.safetensors").touch()
    silenced = []
    monkeypatch.setattr(record, "without_each_part", silenced.append)
    monkeypatch.setattr(record, "RESULTS", tmp_path)
    record.record_benchmark("atari100k_today", [old, *find_runs(tmp_path / "runs")])
    assert pd.read_csv(tmp_path / "atari100k_today.csv").seed.tolist() == [3, 4]
    (kept,) = find_runs(tmp_path / "agents_today")
    assert (kept.description.config.seed, silenced) == (3, [tmp_path / "runs/3"])
    assert not (tmp_path / "agents").exists()


@pytest.mark.parametrize("study", ["as_printed", "exploration"])
def test_recorded_experiments_ran_as_their_sweep_files_say(study):
    jobs = Sweep.from_file(RESULTS.parent / f"experiments/{study}.toml").jobs
    planned = {(job.method, job.env): job.config for job in jobs}
    runs = [run.description for run in find_runs(RESULTS / study)]
    changes = [
        run.config.changes_from(planned[run.method, run.env]).keys() - run.inherited
        for run in runs
        if run.env == jobs[0].env
    ]
    assert changes and not any(changes)


def test_a_packed_run_reads_as_its_folder_does(tmp_path):
    folder = find_runs(RESULTS.parent / "tests/stored/v1")[0]
    (tmp_path / "study.jsonl").write_text(pack(folder, ["episodes.csv"]))
    (packed,) = find_runs(tmp_path / "study")
    assert (packed.description, packed.result) == (folder.description, folder.result)
    assert report(packed.path).curves == report(folder.path).curves
    with packed.path.open("a") as file:
        file.write('{"run.json": 3}\n')
    with pytest.raises(InputError, match=r"Line 2 of .* is not a packed run"):
        find_runs(packed.path)


def test_a_packed_run_keeps_the_scores_of_its_silenced_paths(tmp_path):
    (folder,) = find_runs(RESULTS / "agents/Pong")
    (tmp_path / "study.jsonl").write_text(pack(folder, ["without.json"]))
    scores = experiments.silenced(tmp_path / "study").groupby("model").score.agg(list)
    kept = json.loads((folder.path / "without.json").read_text())["found"]
    assert [scores["no f_env"], scores["no f_agent"]] == [kept["f_env"], kept["f_agent"]]


@pytest.mark.parametrize("game", record.AGENTS)
def test_a_stored_agent_has_its_runs_final_weights_and_beats_random_play(game, rng):
    run = load_run(RESULTS / "agents" / game)
    weights = (run.path / "agent.safetensors").read_bytes()
    assert hashlib.sha256(weights).hexdigest() == run.result["weights_sha256"]

    def score(choose):
        envs = [make_env(game) for _ in range(4)]
        seen, total = [env.reset(seed=seed)[0] for seed, env in enumerate(envs)], 0
        for _ in range(400):
            steps = [env.step(a) for env, a in zip(envs, choose(np.stack(seen)), strict=True)]
            seen, total = [step[0] for step in steps], total + sum(step[1] for step in steps)
        return total / len(envs)

    assert score(run.agent.act) > 5 + score(
        lambda _: rng.integers(run.agent.task.num_actions, size=4)
    )
