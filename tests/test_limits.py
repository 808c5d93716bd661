"""Settings too large to run are refused at once, by every command that takes them."""

import math
import os
import re
import signal
import subprocess
import sys
from dataclasses import fields
from pathlib import Path

import pytest

from cdwm import Agent, Config, InputError, Task, evaluate, train
from cdwm.cli import main
from tests.worlds import Counter, quick

ROOT = Path(__file__).parent.parent
WORLD = "toy_envs:DelayedReward-v0"
LIMITS = {setting.name: setting.metadata.get("high") for setting in fields(Config)}


@pytest.fixture
def refusal(capsys, tmp_path, monkeypatch):
    def said(command):
        assert main(command.split()) == 2
        assert not list(tmp_path.iterdir())
        return capsys.readouterr().err

    monkeypatch.chdir(tmp_path)
    return said


@pytest.mark.parametrize("command", ["train", "sweep", "sweep --dry-run"])
@pytest.mark.parametrize(
    ("flag", "message"),
    [
        ("--eval-episodes 1e12", "eval_episodes must be between"),
        ("--head-layers 1e9", "head_layers must be between"),
        ("--value-limit 1e300", "value_limit must be between"),
        ("--priority-exponent 1e6", "priority_exponent must be between"),
        ("--max-gradient-norm 1e300", "at most 1e+30"),
        ("--considered-actions 1e300", "at most 9.2e+18"),
        ("--replay-capacity 1e14", "Lower replay_capacity"),
        ("--hidden-size 1e9 --batch-size 2", "Lower the model's size"),
    ],
)
def test_too_large_a_setting_is_refused(command, flag, message, refusal):
    assert message in refusal(f"{command} {WORLD} {flag}")


@pytest.mark.parametrize(
    ("seeds", "message"),
    [
        ("0 5-2", "Write 2-5"),
        ("0,5-2", "Write 2-5"),
        ("0-4294967296", "below"),
        ("1-2-3", "ranges"),
    ],
)
def test_no_seed_is_dropped(seeds, message, refusal):
    assert message in refusal(f"sweep {WORLD} --dry-run --seeds {seeds}")


def test_evaluation_has_the_same_limit():
    with pytest.raises(InputError, match="between 1 and 100000"):
        evaluate(Agent(Task((2,), 3, 0), quick()), Counter, episodes=10**12)


def test_the_documented_limits_are_the_real_ones():
    section = (ROOT / "docs/training.md").read_text().partition("## Limits")[2]
    rows = re.findall(r"(?m)^\| (`.*`) \| ([\d,e]+) \|", section)
    stated = {
        name: float(limit.replace(",", ""))
        for names, limit in rows
        for name in re.findall(r"`(\w+)`", names)
    }
    assert len(stated) > 10
    assert stated == {name: LIMITS[name] for name in stated}


@pytest.mark.filterwarnings("ignore:Values are being clipped")
def test_the_largest_values_that_are_allowed_still_train():
    names = ["value_limit", "priority_exponent", *(x for x in LIMITS if x.endswith("_weight"))]
    largest = {name: LIMITS[name] for name in names if LIMITS[name] < math.inf}
    run = train(Counter, quick(steps=120, importance_exponent=1.0, **largest))
    assert all(weight.isfinite().all() for weight in run.agent.parameters())


@pytest.mark.parametrize("start", [["-m", "cdwm"], ["cdwm"]])
def test_ctrl_c_while_the_command_is_loading_prints_no_traceback(start, tmp_path):
    (tmp_path / "cdwm").write_text("from cdwm.cli import main")  # as pip installs it
    (libraries := tmp_path / "libraries").mkdir()
    (libraries / "numpy.py").write_text("import signal; signal.raise_signal(signal.SIGINT)")
    done = subprocess.run(
        [sys.executable, *start, "train", "Pong"],
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": os.pathsep.join(map(str, (ROOT, libraries)))},
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # a runner may ignore it
        capture_output=True,
        text=True,
        timeout=60,
    )
    assert (done.returncode, done.stderr) == (130, "cdwm: Stopped.\n")
