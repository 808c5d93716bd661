import json
import shutil
import subprocess
import sys

import pytest

from cdwm.cli import main
from tests.worlds import QUICK_FLAGS

DELAYED = "toy_envs:DelayedReward-v0"


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    folder = tmp_path_factory.mktemp("run")
    assert main(["train", DELAYED, *QUICK_FLAGS, "--out", str(folder)]) == 0
    return folder


def refusal(capsys, *arguments):
    capsys.readouterr()
    assert main([str(argument) for argument in arguments]) == 2
    out, err = capsys.readouterr()
    assert not out
    assert err.count("\n") == 1
    return err


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("train Pnog", "Did you mean Pong?"),
        ("train CartPol-v1", "Did you mean CartPole-v1?"),
        ("train MiniGrid-Emty-5x5-v0", "MiniGrid-Empty-5x5-v0?"),
        ("train nowhere:World-v0", "Cannot import 'nowhere'"),
        ("train Pendulum-v1", "continuous actions"),
        ("train Pong --stpes 5", "Did you mean --steps?"),
        ("train Pong --steps 0", "steps must be at least 1"),
        ("train Pong --steps many", "--steps"),
        ("train Pong --seed -1", "seed must be between"),
        ("train Pong --discount 1.5", "between 0 and 1"),
        ("train Pong --learning-rate nan", "learning_rate must be"),
        ("train Pong --preset labtop", "Did you mean laptop?"),
        ("train Pong --anchor centered", "Did you mean centred?"),
        ("train Pong --device cuda:99", "absent"),
        ("train Pong --device gpu", "Did you mean cuda?"),
        ("train Pong --noop 6", "0 to 5"),
        ("train Pong --unroll-steps 99", "segment_length must exceed"),
        ("train Pong --steps 1e12 --replay-capacity 1e12", "memory"),
        ("train Pong --hidden-size 1e9 --batch-size 2", "the model's size"),
        ("resume nowhere", "not a run's folder"),
        ("sweep Pong Boxng", "Did you mean Boxing?"),
        ("sweep Pong --variant a:bonus=of", "Did you mean off?"),
        ("report nowhere.csv", "Cannot read"),
        ("report --published Dreamer", "Did you mean DreamerV3?"),
        ("identify nowhere.csv", "Cannot read"),
        ("train", "env"),
        ("trian Pong", "Did you mean train?"),
        ("evaluate nowhere", "not a run's folder"),
        ("", "command"),
    ],
)
def test_bad_input_gets_one_line_and_writes_nothing(command, message, capsys, tmp_path):
    assert message in refusal(capsys, *command.split())
    assert not list(tmp_path.iterdir())


def test_train_then_evaluate_in_new_processes(tmp_path):
    def cdwm(*arguments):
        command = [sys.executable, "-m", "cdwm", *arguments, "--json"]
        done = subprocess.run(command, capture_output=True, text=True, check=True)
        return json.loads(done.stdout), done.stderr

    result, progress = cdwm("train", "CartPole-v1", *QUICK_FLAGS, "--seed", "4")
    assert all(part in progress for part in ("recent score", "step/s", "centred anchor"))
    assert result == json.loads((tmp_path / "runs/CartPole-v1-seed4/result.json").read_text())
    assert [result[key] for key in ("env", "preset", "seed", "steps")] == [
        "CartPole-v1",
        "tiny",
        4,
        200,
    ]
    assert min(result["cpu_seconds"], result["wall_seconds"], result["peak_rss_mb"]) > 0
    assert cdwm("evaluate", "runs/CartPole-v1-seed4")[0]["scores"] == result["scores"]


def test_a_second_run_never_overwrites_the_first(finished, capsys, tmp_path):
    before = {file: file.read_bytes() for file in finished.iterdir()}
    assert "already holds a run" in refusal(
        capsys, "train", DELAYED, *QUICK_FLAGS, "--out", finished
    )
    assert before == {file: file.read_bytes() for file in finished.iterdir()}
    for _ in range(2):
        assert main(["train", DELAYED, *QUICK_FLAGS]) == 0
    assert len(list(tmp_path.glob("runs/*/result.json"))) == 2


@pytest.mark.parametrize(
    ("name", "spoil", "message"),
    [
        ("agent.safetensors", lambda data: data[:-9], "damaged"),
        ("run.json", lambda data: data[:-9], "damaged"),
        ("run.json", lambda data: b"[]", "one JSON object"),
        ("run.json", lambda data: data.replace(b'version": ', b'version": 9'), "upgrade"),
        ("run.json", lambda data: data.replace(b'"task"', b'"tusk"'), "task is missing"),
        ("run.json", lambda data: data.replace(b'size": 32', b'size": 48'), "other settings"),
    ],
)
def test_a_spoiled_run_is_refused_by_name(name, spoil, message, finished, capsys, tmp_path):
    file = shutil.copytree(finished, tmp_path / "run") / name
    file.write_bytes(spoil(file.read_bytes()))
    said = refusal(capsys, "evaluate", "run")
    assert message in said
    assert name in said


def test_evaluate_checks_its_flags_before_playing(finished, capsys):
    assert "between 1 and" in refusal(capsys, "evaluate", finished, "--episodes", "0")
    assert "folder that exists" in refusal(capsys, "evaluate", finished, "--gif", "no/such.gif")


def test_a_reader_that_leaves_early_is_no_error():
    command = [sys.executable, "-m", "cdwm", "report", "--published", "DreamerV3"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 141)


def test_any_other_broken_pipe_is_one(monkeypatch, capsys):
    def broken(*_, **__):
        raise BrokenPipeError("the simulator left")

    monkeypatch.setattr("cdwm.report", broken)
    assert main(["report"]) == 1
    assert "the simulator left" in capsys.readouterr().err
