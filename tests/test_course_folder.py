"""Laying the course out: on a student's disk, and in Colab."""

import runpy
import subprocess
import sys
import types
from pathlib import Path

import pytest

from cdwm.cli import main

COLAB_CELL = str(Path(__file__).parent.parent / "scripts/colab_cell.py")


def test_inside_the_course_it_is_the_students_own_and_keeps_their_work(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert main(["course", "mine", "--no-open"]) == 0
    first, second, *_ = sorted(tmp_path.glob("mine/notebooks/*.ipynb"))
    first.write_text("my answers")
    for inside in "mine", "mine/notebooks":
        second.unlink()
        monkeypatch.chdir(tmp_path / inside)
        assert main(["course", "--no-open"]) == 0
        assert first.read_text() == "my answers" and second.exists()
    assert not list(tmp_path.rglob("cdwm-course"))


@pytest.fixture
def colab(tmp_path, monkeypatch):
    """A stand-in whose pip only notes its requests, and whose reader uploads `offered`."""
    state, run = types.SimpleNamespace(offered=[], installed=[]), subprocess.run

    def without_pip(command, **options):
        if command[2] != "pip":
            return run(command, **options)
        state.installed.append(command[-1])
        return subprocess.CompletedProcess(command, 0)

    files = types.SimpleNamespace(upload=lambda: [Path(name).touch() for name in state.offered])
    monkeypatch.setitem(sys.modules, "google.colab", types.SimpleNamespace())
    monkeypatch.setitem(sys.modules, "google.colab.files", files)
    monkeypatch.setattr(subprocess, "run", without_pip)
    (tmp_path / "content").mkdir()
    monkeypatch.chdir(tmp_path / "content")
    return state


def test_colabs_cell_installs_the_wheel_and_moves_to_the_notebooks_once(colab):
    colab.offered, home = ["cdwm-0.2.0-py3-none-any.whl"], Path.cwd()
    for _ in range(2):
        runpy.run_path(COLAB_CELL)
    assert colab.installed == [f"{home / colab.offered[0]}[experiments]"]
    assert Path.cwd() == home / "cdwm-course/notebooks"
    assert Path("../results/agents/Pong/agent.safetensors").exists()


def test_colabs_cell_says_so_if_no_wheel_is_uploaded(colab):
    with pytest.raises(RuntimeError, match="No file named"):
        runpy.run_path(COLAB_CELL)
    assert not colab.installed
