import errno
import json
import os
import signal
import subprocess
import sys
import time

import numpy as np
import pandas as pd
import pytest
import torch

from cdwm import InputError, resume, train
from cdwm.errors import Stopped
from cdwm.learning.learner import Learner
from cdwm.runs.files import checkpoint
from cdwm.runs.files.folder import CHECKPOINT, Folder
from cdwm.runs.records import Record
from tests.worlds import Wage, quick

CATCH = "toy_envs:Catch-v0"


def contents(folder):
    return {file.name: file.read_bytes() for file in folder.iterdir() if file.name != ".lock"}


@pytest.fixture
def half(tmp_path):
    """A finished run of 100 steps, which is no multiple of the 8 environments."""
    train(CATCH, quick(steps=100), out=tmp_path / "half")
    return tmp_path / "half"


@pytest.mark.filterwarnings("ignore:.*(names no action|collapsed)", "error:.*cannot be restored")
@pytest.mark.parametrize(
    ("env", "settings"),
    [
        (CATCH, {"precision": "bfloat16", "max_shift": 2}),
        (CATCH, {"replay_capacity": 48, "num_envs": 3}),
        ("toy_envs:ModeSwitch-v0", {"search": "puct", "anchor": "ridge"}),
        ("MiniGrid-Dynamic-Obstacles-5x5-v0", {}),
        (CATCH, {"overlap": True, "anchor": "shared", "normalise_paths": True}),
        (CATCH, {"hold_until_rewards": 15, "noop_epsilon": 0.2, "rewarded_share": 0.5}),
        ("Breakout", {"num_envs": 1}),
        ("Qbert", {"num_envs": 2}),
    ],
)
def test_100_steps_and_100_more_are_200_steps(env, settings, tmp_path, monkeypatch):
    monkeypatch.setattr("cdwm.envs.atari.MAX_EVALUATION_STEPS", 5)
    monkeypatch.setattr("cdwm.envs.atari.MAX_TRAINING_STEPS", 45)
    straight = train(env, quick(steps=200, **settings), out=tmp_path / "a")
    train(env, quick(steps=100, **settings), out=tmp_path / "b")
    extended = resume(tmp_path / "b", steps=200)
    assert extended.result["weights_sha256"] == straight.result["weights_sha256"]
    assert contents(extended.path).get("episodes.csv") == contents(straight.path).get(
        "episodes.csv"
    )
    assert json.loads((extended.path / "result-100.json").read_text())["steps"] == 100


@pytest.mark.skipif(sys.platform == "win32", reason="sends POSIX signals")
def test_a_run_stopped_in_every_way_ends_like_one_never_stopped(tmp_path):
    config, folder = quick(steps=1600, log_every=80, checkpoint_seconds=0.1), tmp_path / "b"
    straight = train(CATCH, config, out=tmp_path / "a")

    def rows():
        return (
            (folder / "metrics.csv").read_text().count("\n")
            if (folder / "metrics.csv").exists()
            else 0
        )

    flags = [
        f"--{k}={v}" for k, v in vars(config).items() if not isinstance(v, bool | tuple | None)
    ]
    command = ["train", CATCH, *flags, "--out", folder]
    for number, ready, code in [
        (signal.SIGKILL, folder.exists, -9),
        (signal.SIGINT, lambda: rows() >= 4, 130),
        (signal.SIGKILL, lambda: rows() >= 8, -9),
        (signal.SIGTERM, lambda: rows() >= 12, 143),
    ]:
        process = subprocess.Popen([sys.executable, "-m", "cdwm", *command], stderr=subprocess.PIPE)
        while not ready():
            assert process.poll() is None, process.stderr.read()
            time.sleep(0.002)
        process.send_signal(number)
        said = process.communicate()[1]
        assert process.returncode == code
        assert (b"cdwm resume" in said) == (number != signal.SIGKILL)
        command = ["resume", folder]

    assert resume(folder).result["weights_sha256"] == straight.result["weights_sha256"]
    ours, theirs = (pd.read_csv(path / "metrics.csv") for path in (folder, straight.path))
    assert ours.cpu_seconds.is_monotonic_increasing
    learned = ours.filter(regex="^(?!.*(seconds|rss))").columns
    pd.testing.assert_frame_equal(ours[learned], theirs[learned])


def test_an_environment_that_cannot_be_restored_loses_only_its_episode(tmp_path):
    class Unseeded(Wage):
        def observe(self):
            return np.random.default_rng().random(2, np.float32)

    train(Unseeded, quick(steps=100), out=tmp_path)
    with pytest.raises(InputError, match="pass it as `env`"):
        resume(tmp_path, steps=200)
    with pytest.warns(UserWarning, match="cannot be restored"):
        assert resume(tmp_path, steps=200, env=Unseeded).result["steps"] == 200


def test_resuming_a_finished_run_or_shortening_it_changes_nothing(half):
    before = contents(half)
    assert resume(half).result["steps"] == 100
    with pytest.raises(InputError, match="100 steps already"):
        resume(half, steps=50)
    assert contents(half) == before


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda data: data[: len(data) // 2], "cut short"),
        (lambda data: data[:-50] + bytes([data[-50] ^ 1]) + data[-49:], "damaged"),
        (lambda data: data.replace(b'"format_version":"1"', b'"format_version":"9"'), "upgrade"),
    ],
)
def test_a_bad_checkpoint_is_refused_and_left_alone(spoil, message, half):
    (half / CHECKPOINT).write_bytes(spoil((half / CHECKPOINT).read_bytes()))
    before = contents(half)
    with pytest.raises(InputError, match=message):
        resume(half, steps=200)
    assert contents(half) == before


@pytest.mark.parametrize("trouble", ["No space left", "no longer finite"])
def test_the_last_checkpoint_survives_a_full_disk_and_a_nan(trouble, half, monkeypatch):
    fsync, update = os.fsync, Learner.update

    def fill_up(descriptor):
        if os.fstat(descriptor).st_size > 300_000:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        fsync(descriptor)

    def poison(self, batch, progress):
        return update(self, batch._replace(weight=batch.weight * torch.nan), progress)

    good = (half / CHECKPOINT).read_bytes()
    with monkeypatch.context() as patch:
        patch.setattr(
            *((os, "fsync", fill_up) if "space" in trouble else (Learner, "update", poison))
        )
        with pytest.raises((OSError, FloatingPointError), match=trouble):
            resume(half, steps=200)
    assert (half / CHECKPOINT).read_bytes() == good
    assert ".partial" not in contents(half)
    assert resume(half).result["weights_sha256"] == train(CATCH, quick()).result["weights_sha256"]


def test_a_second_process_is_kept_out(half):
    with Folder(half).locked():
        command = [sys.executable, "-m", "cdwm", "resume", half, "--steps=200"]
        done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 2
    assert "Another process" in done.stderr


def test_checkpoints_round_trip(tmp_path, rng):
    arrays = [rng.random((3, 4, 5))[:, :2], np.zeros((0, 2), bool), np.array(7)]
    tensor = torch.randn(2, 3, 4, 5).to(memory_format=torch.channels_last)
    (tmp_path / "c").write_bytes(checkpoint.pack({"a": arrays, "t": tensor, "n": [2**100, None]}))
    found = checkpoint.unpack(tmp_path / "c")
    for theirs, ours in zip(found["a"], arrays, strict=True):
        np.testing.assert_array_equal(theirs, ours, strict=True)
    assert torch.equal(found["t"], tensor)
    assert found["n"] == [2**100, None]


def test_a_stopped_run_knows_its_steps_between_rows_of_metrics(tmp_path):
    def interrupt(status):
        if status.step == 104:
            signal.raise_signal(signal.SIGINT)

    with pytest.raises(Stopped):
        train(CATCH, quick(steps=400, log_every=80), out=tmp_path, callbacks=interrupt)
    assert Record.read(tmp_path).steps_done == 104
