"""The decorator that turns plain loops over arrays into machine code."""

import zlib
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

F = TypeVar("F", bound=Callable[..., Any])


def compiled(function: F) -> F:
    # numba builds constants into its code, and renews its cache only when the function's own file
    # changes. The cache is filed under this name, so editing an imported constant renews it too.
    constants = [item for item in function.__globals__.items() if type(item[1]) in (int, float)]
    function.__qualname__ += f"_{zlib.crc32(repr(constants).encode()):08x}"
    # Nothing compiled here allocates, so numba's reference counting (`_nrt`) is pure cost.
    # numpy's error model divides without checking: a NaN is reported by the learner.
    options: dict[str, Any] = {"_nrt": False, "error_model": "numpy"}
    try:
        return cast(F, numba.njit(cache=True, **options)(function))
    except RuntimeError:  # there is nowhere to write the cache
        return cast(F, numba.njit(**options)(function))
