"""Every exercise accepts its solution, and refuses its likely mistakes."""

import re

import nbformat
import numpy as np
import pytest
import torch

from cdwm.course import check, expect
from tests.test_notebooks import NOTEBOOKS


def tagged(path, tag):
    return [cell for cell in nbformat.read(path, 4).cells if tag in cell.metadata.get("tags", [])]


def as_lists(x):
    if isinstance(x, tuple):
        return list(map(as_lists, x))
    return x.tolist() if isinstance(x, np.ndarray | np.generic) else x


def as_array(x):
    if not isinstance(x, tuple | list) or len({np.shape(part) for part in x}) > 1:
        return x
    return torch.stack(list(x)) if torch.is_tensor(x[0]) else np.array(x)


def as_tensors(x):
    if isinstance(x, tuple):
        return tuple(map(as_tensors, x))
    return torch.tensor(np.array(x)) if isinstance(x, np.ndarray | np.generic | int | float) else x


FORMS = {"lists": as_lists, "one array": as_array, "tensors": as_tensors}


def in_form(answer, form):
    return lambda *arguments: FORMS[form](answer(*arguments))


def test_the_course_has_forty_exercises():
    assert sum(len(tagged(path, "exercise")) for path in NOTEBOOKS) >= 40


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.name[:2])
def test_solutions_pass_and_wrong_answers_do_not(path, capsys, monkeypatch):
    monkeypatch.chdir(path.parent)
    monkeypatch.setattr("cdwm.course.setup", lambda: None)
    known = {"in_form": in_form}
    for cell in tagged(path, "given"):
        exec(cell.source, known)

    def verdict(answer, test):
        capsys.readouterr()
        exec(f"{answer}\n{test.source}", dict(known))
        return capsys.readouterr().out

    exercises = [tagged(path, tag) for tag in ("exercise", "check", "solution")]
    assert exercises[0]
    for stub, test, text in zip(*exercises, strict=True):
        assert "Hint" in text.source and len(test.metadata["wrong"]) >= 2
        solution = re.findall(r"(?s)```python\n(.*?)```", text.source)[-1]
        assert verdict(stub.source, test).startswith("Not answered yet")
        assert verdict(solution, test) == "Correct.\n", solution
        name = re.search(r"def (\w+)", stub.source)[1]
        for form in FORMS:
            retyped = f"{solution}\n{name} = in_form({name}, {form!r})"
            assert verdict(retyped, test) == "Correct.\n", (form, solution)
        for answer in test.metadata.get("right", []):
            assert verdict(answer, test) == "Correct.\n", answer
        no_return = stub.source.replace("raise NotImplementedError", "pass")
        for mistake in no_return, *test.metadata["wrong"]:
            said = verdict(mistake, test)
            assert said.startswith("Not yet") and "NameError" not in said, mistake


@pytest.mark.parametrize(
    ("got", "wanted", "said"),
    [
        ([1, 2.0], np.array([1, 2]), "Correct."),
        (np.array([1, 2]), (1, 2), "Correct."),
        (None, 1, "Is a `return` missing?"),
        (np.ones((2, 1)), np.ones(2), "has shape (2, 1). It should be (2,)"),
        (np.ones(2), torch.ones(2), "should be a torch tensor, not ndarray"),
        ((1, [2, 3]), (1, [2, 4]), "part 2, is 3 at [1], where 4 is expected"),
        (1, (1, 2), "Return 2 things"),
        (np.nan, 0.5, "is nan, where 0.5"),
        ("left", "right", "is 'left', where 'right'"),
        ("1", 1, "should be made of numbers"),
    ],
)
def test_a_verdict_says_what_differs(got, wanted, said, capsys):
    check(lambda rng: expect(got, wanted))
    assert said in capsys.readouterr().out


def test_an_error_in_an_answer_is_one_message_with_its_line(capsys):
    check(lambda rng: torch.ones(2) @ torch.ones(3))
    said = capsys.readouterr().out
    assert said.startswith("Not yet. The code raised RuntimeError") and "torch.ones(3)" in said


def in_place(values, scale):
    values *= scale
    if scale > 1:
        return values + 1
    return values


def through_the_library(values):
    return torch.nn.Linear(3, 1)(values)


def test_a_wrong_answer_is_shown_its_input_its_own_line_and_the_hint(capsys):
    check(lambda rng: [expect(in_place(np.array([1, 2]), k), [k, 2 * k]) for k in (1, 5)])
    said = capsys.readouterr().out
    assert "values = [1, 2]\n  scale = 5\nYour line was: return values + 1\n" in said
    assert "hint" in said
    check(lambda rng: through_the_library(torch.ones(2)))
    assert "Your line was: return torch.nn.Linear(3, 1)(values)" in capsys.readouterr().out


def test_an_action_that_passes_as_a_tensor_works_in_the_search(monkeypatch):
    monkeypatch.setattr("cdwm.course.setup", lambda: None)
    known = {}
    for cell in tagged(NOTEBOOKS[13], "given"):
        exec(cell.source, known)
    rower, state = known["Rower"](), known["anywhere"](3)
    wanted = known["plan"](rower, state)
    known["parts"].choose = in_form(known["parts"].choose, "tensors")
    assert torch.equal(known["plan"](rower, state), wanted)
