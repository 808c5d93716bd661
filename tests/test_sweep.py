import json
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import distributed
import psutil
import pytest

from cdwm import InputError, Sweep, report, train
from cdwm.cli import main
from cdwm.sweeps import running
from tests.worlds import QUICK, QUICK_FLAGS, quick

DELAYED = "toy_envs:DelayedReward-v0"


def test_a_sweep_skips_resumes_and_outlives_a_failure(tmp_path, capsys):
    def path(variant, seed):
        return tmp_path / variant / "toy_envs-DelayedReward-v0" / f"seed{seed}"

    train(DELAYED, quick(), out=path("full", 0), method="full")
    train(DELAYED, quick(seed=1, steps=100), out=path("full", 1), method="full")
    train(DELAYED, quick(bonus="off", steps=100), out=path("plain", 0), method="plain")
    (path("plain", 0) / "checkpoint.safetensors").write_bytes(b"spoiled")

    variants = ["--variant", "full", "--variant", "plain:bonus=off"]
    command = ["sweep", DELAYED, "--seeds", "0-1", *variants, *QUICK_FLAGS, f"--out={tmp_path}"]
    capsys.readouterr()
    assert main([*command, "--json"]) == 1
    runs = list(json.loads(capsys.readouterr().out).values())
    assert [run["status"] for run in runs] == ["skipped", "failed", "finished", "finished"]
    assert "damaged" in runs[1]["error"]
    for variant, settings in ("full", {}), ("plain", {"bonus": "off"}):
        swept = json.loads((path(variant, 1) / "result.json").read_text())
        assert (
            swept["weights_sha256"]
            == train(DELAYED, quick(seed=1, **settings)).result["weights_sha256"]
        )
    assert list(report(tmp_path).methods) == ["full", "plain (100 steps)", "plain"]

    (other,) = Sweep(
        DELAYED, [0], {"full": {"discount": 0.5}}, out=tmp_path, preset="tiny", **QUICK
    ).run()
    assert "other settings" in other.error


def test_a_file_and_its_dry_run(tmp_path, capsys):
    file = tmp_path / "plan.toml"
    file.write_text(
        f'games = ["atari100k", "pong"]\nseeds = [0, 1]\nout = "{tmp_path.as_posix()}/out"\n'
        '[settings]\npreset = "tiny"\n[variants."no bonus"]\nbonus = "off"\n'
    )
    jobs = Sweep.from_file(file, steps=9).jobs
    assert len({job.path for job in jobs}) == len(jobs) == 52
    assert {(j.method, j.config.bonus, j.config.steps) for j in jobs} == {("no bonus", "off", 9)}
    assert main(["sweep", str(file), "--games", DELAYED, "--dry-run", "--json"]) == 0
    cost = json.loads(capsys.readouterr().out)
    assert (cost["runs"], cost["new"]) == (2, 2)
    assert cost["hours"] > 0
    assert list(tmp_path.iterdir()) == [file]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("games = [", "not valid TOML"),
        ("game = ['Pong']", "Did you mean games?"),
        ("games = ['Pnog']", "Did you mean Pong?"),
        ("games = ['Pong']\nseeds = 3", "seeds must be of type list"),
        ("games = ['Pong']\n[variants.a]\nbonsu = 'off'", "Did you mean bonus?"),
        ("games = ['Pong']\n[variants.'a b']\n[variants.'a/b']", "share a folder"),
        ("", "needs a game"),
    ],
)
def test_a_bad_file_is_refused(text, message, tmp_path):
    (tmp_path / "plan.toml").write_text(text)
    with pytest.raises(InputError, match=message):
        Sweep.from_file(tmp_path / "plan.toml")


def test_each_local_worker_has_a_gpu_to_itself(tmp_path, monkeypatch):
    busy, used = set(), set()

    def run_child(order, gpu, stop):
        assert gpu not in busy
        busy.add(gpu), used.add(gpu)
        time.sleep(0.05)
        busy.remove(gpu)

    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "5,7")
    monkeypatch.setattr("torch.cuda.device_count", lambda: 2)
    monkeypatch.setattr(running, "run_child", run_child)
    Sweep(DELAYED, range(6), out=tmp_path, preset="tiny").run()
    assert used == {"5", "7"}


def test_on_dask_a_killed_workers_run_is_finished_by_the_other(tmp_path):
    # Long enough that on a busy machine, neither run ends before the other has begun.
    settings = QUICK | dict(preset="tiny", steps=4000, device="auto")
    sweep = Sweep(DELAYED, [0, 1], out=tmp_path, **settings)
    with distributed.LocalCluster(
        n_workers=0, host="127.0.0.1", dashboard_address="127.0.0.1:0"
    ) as cluster:
        command = [sys.executable, "-m", "distributed.cli.dask_worker", cluster.scheduler_address]
        command += [
            "--host=127.0.0.1",
            "--nthreads=2",
            "--resources=GPU=1",
            "--no-nanny",
            "--no-dashboard",
        ]
        workers = [subprocess.Popen(command) for _ in range(2)]
        try:
            cluster.wait_for_workers(2, timeout=120)
            with ThreadPoolExecutor(1) as thread:
                outcomes = thread.submit(sweep.run, scheduler=cluster.scheduler_address)
                while not all((job.path / "metrics.csv").exists() for job in sweep.jobs):
                    assert not outcomes.done(), outcomes.result()
                    time.sleep(0.01)
                workers[0].kill()
                assert [outcome.status for outcome in outcomes.result()] == ["finished"] * 2
        finally:
            for worker in workers:
                worker.kill()
                worker.wait()

    stopped = [
        job for job in sweep.jobs if "Stopped at" in job.path.with_suffix(".log").read_text()
    ]
    assert len(stopped) == 1
    result = json.loads((stopped[0].path / "result.json").read_text())
    assert result["weights_sha256"] == train(DELAYED, stopped[0].config).result["weights_sha256"]


def test_other_eval_episodes_score_a_finished_run_again_and_other_records_are_refused(tmp_path):
    def sweep(**settings):
        return Sweep(DELAYED, variants={"a": {}}, out=tmp_path, preset="tiny", **QUICK | settings)

    (job,) = sweep().jobs
    before = train(DELAYED, job.config, out=job.path, method="a").result
    assert [outcome.status for outcome in sweep(eval_episodes=5).run()] == ["finished"]
    after = json.loads((job.path / "result.json").read_text())
    assert (len(after["scores"]), after["weights_sha256"]) == (5, before["weights_sha256"])
    assert "'coverage_every': 0" in sweep(coverage_every=8).run()[0].error


def test_an_adaptive_cluster_with_no_worker_runs_a_sweep_and_replaces_one_that_dies(tmp_path):
    sweep = Sweep(DELAYED, out=tmp_path, **QUICK | dict(preset="tiny", steps=1200))
    options = dict(host="127.0.0.1", dashboard_address="127.0.0.1:0", threads_per_worker=1)
    with distributed.LocalCluster(n_workers=0, **options) as cluster:
        cluster.adapt(minimum=0, maximum=1, interval="100ms", wait_count=100)
        with ThreadPoolExecutor(1) as thread:
            outcomes = thread.submit(sweep.run, scheduler=cluster.scheduler_address)
            while not (sweep.jobs[0].path / "metrics.csv").exists():
                assert not outcomes.done(), outcomes.result()
                time.sleep(0.01)
            (worker,) = cluster.workers.values()
            psutil.Process(worker.pid).kill()
            assert [outcome.status for outcome in outcomes.result(300)] == ["finished"]
    assert "Stopped at" in sweep.jobs[0].path.with_suffix(".log").read_text()
