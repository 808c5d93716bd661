"""What nbval does not check: that the committed notebooks are whole and safe to rerun."""

import ast
import json
import re
import symtable
from collections import Counter
from pathlib import Path

import ipywidgets
import nbformat
import pytest

from cdwm.course import dial, panels

NOTEBOOKS = sorted((Path(__file__).parent.parent / "notebooks").glob("*.ipynb"))
each_notebook = pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.name[:2])
MACHINE_PATH = re.compile(
    r"(?<![\w.<])/(?:home|Users|root|tmp|var|work|opt|usr)/|[A-Z]:\\\\|site-packages"
)


def faults(cells):
    code = [cell for cell in cells if cell.cell_type == "code"]
    outputs = [output for cell in code for output in cell.outputs]
    words = [
        [output.get("text"), *(v for k, v in output.get("data", {}).items() if "text" in k)]
        for output in outputs
    ]
    checks = {
        "unexecuted": [cell.execution_count for cell in code] != list(range(1, len(code) + 1)),
        "error": any(o.output_type == "error" or o.get("name") == "stderr" for o in outputs),
        "path": MACHINE_PATH.search(json.dumps(words)),
    }
    return [name for name, found in checks.items() if found]


def test_the_course_has_its_fifteen_notebooks():
    assert [int(path.name[:2]) for path in NOTEBOOKS] == list(range(1, 16))


@each_notebook
def test_a_notebook_was_run_from_top_to_bottom_and_shows_no_error_or_path(path):
    assert faults(nbformat.read(path, 4).cells) == []


def test_each_of_those_faults_is_noticed():
    cell, output = nbformat.v4.new_code_cell, nbformat.v4.new_output
    assert faults([cell("1")]) == ["unexecuted"]
    error = output("error", ename="E", evalue="", traceback=[])
    assert faults([cell(execution_count=1, outputs=[error])]) == ["error"]
    path = output("stream", text="Saved in /home/someone/runs")
    assert faults([cell(execution_count=1, outputs=[path])]) == ["path"]


@each_notebook
def test_every_dial_has_a_picture_for_readers_without_a_kernel(path):
    dials = [
        cell for cell in nbformat.read(path, 4).cells if re.search(r"(?m)^dial\(", cell.source)
    ]
    assert dials
    assert all(set(cell.outputs[-1].data) == {"image/png", "text/plain"} for cell in dials)


def unsafe_names(sources):
    """Names that a cell takes from outside itself, and that more than one cell assigns."""
    assigned, taken = Counter(), set()
    for source in sources:
        own = set()
        for statement in ast.parse(source).body:
            table = symtable.symtable(ast.unparse(statement), "cell", "exec")
            stores = {s.get_name() for s in table.get_symbols() if s.is_assigned()}
            reads = global_reads(table)
            if isinstance(statement, ast.AugAssign):
                reads |= stores
            elif not isinstance(statement, ast.Assign):  # a loop reads what it has just assigned
                reads -= stores
            taken |= reads - own
            own |= stores
        assigned.update(own)
    return sorted(name for name in taken if assigned[name] > 1)


def global_reads(table):
    names = {s.get_name() for s in table.get_symbols() if s.is_referenced() and s.is_global()}
    return names.union(*map(global_reads, table.get_children()))


@each_notebook
def test_no_cell_overwrites_what_another_needs_when_it_is_run_again(path):
    cells = nbformat.read(path, 4).cells
    assert unsafe_names(cell.source for cell in cells if cell.cell_type == "code") == []


def test_an_overwritten_name_is_noticed():
    assert unsafe_names(["x = [1]", "x[0]", "x = 2"]) == ["x"]
    assert unsafe_names(["x = 1", "x += 1"]) == unsafe_names(["x = 1", "x = x + 1"]) == ["x"]
    assert unsafe_names(["x = 1", "def f(): return x", "for x in 1, 2: pass"]) == ["x"]
    assert unsafe_names(["x = 1\nprint(x)", "x = 2\nprint(x)"]) == []


def test_moving_a_dial_redraws_its_figure(monkeypatch):
    boxes, drawn, shown, make = [], [], {}, ipywidgets.VBox
    monkeypatch.setattr("cdwm.course.interaction.display", lambda data, **_: shown.update(data))
    monkeypatch.setattr("ipywidgets.VBox", lambda parts: boxes.append(make(parts)) or boxes[0])

    def draw(height=2, colour="red"):
        drawn.append((height, colour))
        figure, axes = panels()
        axes.bar(0, height, color=colour)
        return figure

    dial(draw, colour=["red", "blue"], height=[1, 2, 3])
    assert shown["application/vnd.jupyter.widget-view+json"] == boxes[0].get_view_spec()
    *controls, picture = boxes[0].children
    before = bytes(picture.value)
    controls[1].value = 3
    assert drawn == [(2, "red"), (3, "red")] and bytes(picture.value) != before
