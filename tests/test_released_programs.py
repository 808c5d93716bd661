"""What the manual, the reference and the notebooks of version 0.1 show still works.

`stored/released.json` holds their code, their commands, and the reference's names and flags.
"""

import ast
import inspect
import json
import os
import pkgutil
import re
import subprocess
import sys
from pathlib import Path

import pytest

from cdwm.cli import main
from tests.test_docs import PAGES, assert_parses, samples

ROOT = Path(__file__).parent.parent
RELEASED = json.loads((ROOT / "tests/stored/released.json").read_text())


class WithoutFigures(ast.NodeTransformer):
    """A notebook's assertions are of figures, which move with the defaults."""

    def __init__(self, keep_expressions):
        self.keep_expressions = keep_expressions

    def visit_Assert(self, node):
        outline = re.sub(r"-?[\d.]*\d", "", ast.unparse(node.test))
        # A course is laid out with its own recorded runs, and these name rows of an earlier study.
        is_kept = self.keep_expressions and "found.high[" not in outline
        return ast.Expr(node.test if is_kept else ast.Constant(outline))


def code(cells, to_run=False):
    return ast.unparse(WithoutFigures(to_run).visit(ast.parse("\n".join(cells))))


def todays(name):
    """The code that other tests run already."""
    if name.endswith(".md"):
        return [code(samples(page, "python")) for page in PAGES]
    cells = json.loads((ROOT / name).read_bytes())["cells"] if (ROOT / name).exists() else []
    return [code(["".join(c["source"]) for c in cells if c["cell_type"] == "code"][1:])]


@pytest.mark.parametrize("name", RELEASED["programs"])
def test_a_released_program_still_runs(name, tmp_path):
    cells = RELEASED["programs"][name]
    if any(code(cells) in each for each in todays(name)):
        pytest.skip("The same code is in today's docs, where other tests run it.")
    (tmp_path / "results").symlink_to(ROOT / "results")
    (folder := tmp_path / "notebooks").mkdir()
    for file in "data", "pong-decoder.safetensors":
        (folder / file).symlink_to(ROOT / "notebooks" / file)
    (tmp_path / "program.py").write_text(
        f"from IPython.display import display\n{code(cells, True)}", "utf-8"
    )
    done = subprocess.run(
        [sys.executable, tmp_path / "program.py"],
        cwd=tmp_path if name.endswith(".md") else folder,
        env=os.environ | {"MPLBACKEND": "agg"},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr[-2_000:]


def test_the_released_commands_still_parse(monkeypatch):
    assert_parses(RELEASED["commands"], monkeypatch)


def test_the_references_names_and_their_parameters_remain():
    for name, parameters in RELEASED["names"].items():
        found = pkgutil.resolve_name(name)
        if parameters:
            assert set(parameters.split()) <= inspect.signature(found).parameters.keys(), name


@pytest.mark.parametrize("command", RELEASED["flags"])
def test_the_references_flags_remain(command, capsys):
    with pytest.raises(SystemExit):
        main([command, "--help"])
    shown = set(re.findall(r"--[\w-]+", capsys.readouterr().out))
    assert set(RELEASED["flags"][command].split()) <= shown
