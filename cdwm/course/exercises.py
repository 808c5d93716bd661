"""Exercises that check themselves, and say kindly what is wrong."""

import contextlib
import inspect
import linecache
import sys
import textwrap
import traceback
from collections.abc import Callable, Iterator
from types import FrameType
from typing import Any

import numpy as np
import torch

_HINT = "There is a hint below this cell."


def check(test: Callable[[np.random.Generator], None]) -> None:
    """A decorator that runs `test` at once, on three seeded draws, and prints the verdict.

    Being a function, the test cannot overwrite the notebook's variables.
    """
    with _verdict(call := _LastCall(test)), torch.random.fork_rng(devices=[]), call.watched():
        for seed in range(3):
            torch.manual_seed(seed)
            test(np.random.default_rng(seed))


def self_check() -> contextlib.AbstractContextManager[None]:
    """Says how an exercise's assertions went, without stopping the notebook."""
    return _verdict(None)


class _LastCall:
    """The latest call of the answer: of the notebook's functions that `test` uses, the newest."""

    def __init__(self, test: Callable[..., None]) -> None:
        notebook, used, self.code = test.__globals__, _names(test.__code__), None
        for name, value in notebook.items():
            is_own = inspect.isfunction(value) and value.__globals__ is notebook
            if is_own and name in used:
                self.code = value.__code__
        self.arguments: dict[str, str] = {}
        self.line = ""

    @contextlib.contextmanager
    def watched(self) -> Iterator[None]:
        before = sys.getprofile()
        sys.setprofile(self._see)
        try:
            yield
        finally:
            sys.setprofile(before)

    def _see(self, frame: FrameType, event: str, _: Any) -> None:
        if frame.f_code is self.code and event == "call":  # now, before the answer changes them
            names = inspect.getargs(frame.f_code).args
            self.arguments = {name: _brief(frame.f_locals[name]) for name in names}
        elif frame.f_code is self.code and event == "return":
            self.line = linecache.getline(frame.f_code.co_filename, frame.f_lineno).strip()


def _names(code: Any) -> set[str]:
    """The globals that a function reads, in its comprehensions too."""
    return set(code.co_names).union(*(_names(x) for x in code.co_consts if inspect.iscode(x)))


def _brief(value: Any) -> str:
    if isinstance(value, torch.nn.Module) or inspect.isroutine(value):
        return f"<{getattr(value, '__name__', type(value).__name__)}>"
    if isinstance(value, torch.Tensor | np.ndarray):
        array = value.detach().numpy() if isinstance(value, torch.Tensor) else value
        shown = np.array2string(array, precision=3, threshold=24, edgeitems=2, separator=", ")
        return " ".join(shown.split()) + f", of shape {list(array.shape)}" * (array.size > 24)
    return textwrap.shorten(str(value), 600)


@contextlib.contextmanager
def _verdict(call: _LastCall | None) -> Iterator[None]:
    try:
        yield
    except NotImplementedError:
        print("Not answered yet: write the cell above, then run both again.")
    except Exception as error:
        is_verdict = isinstance(error, AssertionError)
        print(
            "Not yet.", error if is_verdict else f"The code raised {type(error).__name__}: {error}"
        )
        if call is not None and call.arguments:
            print("The input was:", *(f"  {k} = {x}" for k, x in call.arguments.items()), sep="\n")
        if line := call.line if call and call.line else _line_in_notebook(error):
            print(f"Your line was: {line}")
        print(_HINT)
    else:
        print("Correct.")


def _line_in_notebook(error: Exception) -> str:
    """The last line that ran before the library took over."""
    frames = [x for x in traceback.walk_tb(error.__traceback__) if x[0].f_globals is not globals()]
    own = [x for x in frames if x[0].f_globals is frames[0][0].f_globals]
    return linecache.getline(own[-1][0].f_code.co_filename, own[-1][1]).strip()


def expect(got: Any, wanted: Any, what: str = "The answer", tolerance: float = 1e-5) -> None:
    """Assert that `got` has the kind, the shape and all the values of `wanted`.

    A tuple is compared item by item, with any sequence. The message says what differs, not why.
    """
    assert got is not None, f"{what} is None. Is a `return` missing?"
    if isinstance(wanted, tuple):
        count = len(wanted)
        is_sequence = isinstance(got, tuple | list) or getattr(got, "ndim", 0) > 0
        assert is_sequence and len(got) == count, f"Return {count} things."
        for place, pair in enumerate(zip(got, wanted, strict=True), 1):
            expect(*pair, what=f"{what}, part {place},", tolerance=tolerance)
        return
    if torch.is_tensor(wanted):
        assert torch.is_tensor(got), f"{what} should be a torch tensor, not {type(got).__name__}."
    got, wanted = (np.asarray(x.detach() if torch.is_tensor(x) else x) for x in (got, wanted))
    assert got.shape == wanted.shape, f"{what} has shape {got.shape}. It should be {wanted.shape}."
    if wanted.dtype.kind in "biuf":
        assert got.dtype.kind in "biuf", f"{what} should be made of numbers."
        same = np.isclose(got, wanted, rtol=tolerance, atol=tolerance)
    else:
        same = got == wanted
    if not np.all(same):
        index = tuple(np.argwhere(~np.asarray(same))[0].tolist())
        yours, right = (np.array2string(np.asarray(x[index]), precision=6) for x in (got, wanted))
        where = f" at {list(index)}" if index else ""
        raise AssertionError(f"{what} is {yours}{where}, where {right} is expected.")
