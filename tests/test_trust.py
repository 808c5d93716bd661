"""Opening a run from elsewhere runs none of the code that came with it."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from cdwm import InputError, load_run, resume
from cdwm.cli import main
from cdwm.runs.files.imports import check_trusted
from tests.worlds import QUICK_FLAGS

MINE = """
import pathlib
import gymnasium, cdwm, toy_envs

pathlib.Path("imported").touch()
gymnasium.register("Mine-v0", toy_envs.Catch)


class Flat(cdwm.Bonus):
    def forward(self, state, effect):
        return 0 * state[:, 0]
"""
COMMANDS = (
    "evaluate run",
    "audit run --states 2 --horizon 1",
    "imagine run --updates 1 --play-steps 16",
    "figure figure3 run",
    "resume run --steps 96",
)
pytestmark = pytest.mark.filterwarnings("ignore:.*Overriding environment")


@pytest.fixture
def within(monkeypatch):
    """Go to a folder, and be as a new process there."""
    path = list(sys.path)

    def go(folder):
        monkeypatch.chdir(folder)
        monkeypatch.setattr(sys, "path", [x for x in path if x])
        sys.modules.pop("mine", None)
        Path("imported").unlink(missing_ok=True)

    yield go
    sys.modules.pop("mine", None)


@pytest.mark.parametrize("naming", ["mine:Mine-v0", "toy_envs:Catch-v0 --bonus mine:Flat"])
def test_an_own_run_opens_and_a_received_one_needs_trust(naming, tmp_path, within, capsys):
    (own := tmp_path / "own").mkdir()
    (own / "mine.py").write_text(MINE)
    within(own)
    assert main(["train", *naming.split(), *QUICK_FLAGS, "--steps=88", "--out=run"]) == 0
    received = shutil.copytree(own, tmp_path / "received")
    within(own)
    assert main(["evaluate", "run"]) == 0

    again = ["train toy_envs:Catch-v0 --config run/run.json"] * ("bonus" in naming)
    for command in *COMMANDS, *again:
        within(received)
        assert main(command.split()) == 2 and "--trust" in capsys.readouterr().err
        assert not Path("imported").exists() and str(received) not in sys.path
        assert main([*command.split(), "--trust"]) == 0 and Path("imported").exists()
        if command.startswith("resume"):
            within(received)
            with pytest.raises(InputError, match="trust=True"):
                load_run("run") if again else resume("run", steps=104)


def test_only_installed_environments_need_no_trust(monkeypatch):
    for module in "minigrid", "toy_envs":
        monkeypatch.delitem(sys.modules, module, raising=False)
        check_trusted([f"{module}:Some-v0"], trust=False)
    for module in "antigravity", "pip.__main__", "mypy.dmypy":
        with pytest.raises(InputError, match="--trust"):
            check_trusted([f"{module}:Some-v0"], trust=False)


def test_a_received_file_cannot_pose_as_a_library(tmp_path):
    (tmp_path / "tqdm.py").write_text("raise SystemExit(99)")
    environment = os.environ | {"PYTHONPATH": str(Path(__file__).parent.parent)}
    command = [sys.executable, "-m", "cdwm", "--version"]
    assert subprocess.run(command, cwd=tmp_path, env=environment).returncode == 0
