"""The decorator that turns plain loops over arrays into machine code."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

F = TypeVar("F", bound=Callable[..., Any])


def compiled(function: F) -> F:
    # Nothing compiled here allocates, so numba's reference counting (`_nrt`) is pure cost.
    # numpy's error model divides without checking: a NaN is reported by the learner.
    options: dict[str, Any] = {"_nrt": False, "error_model": "numpy"}
    try:
        return cast(F, numba.njit(cache=True, **options)(function))
    except RuntimeError:  # there is nowhere to write the cache
        return cast(F, numba.njit(**options)(function))
