"""Checks of a value that comes from a user or a file. Each message names the value."""

import functools
import math
from collections.abc import Collection
from typing import Any

from pydantic import TypeAdapter, ValidationError

from cdwm.errors import InputError, did_you_mean

LARGEST_SEED = 2**32 - 1
_validator = functools.cache(TypeAdapter)


def check_type(name: str, value: Any, kind: Any) -> None:
    """`kind` is a type annotation. A `TypedDict` describes a whole file, and needs no `name`."""
    try:
        _validator(kind).validate_python(value, strict=True)
    except ValidationError as error:
        fault = error.errors()[0]
        place = ".".join(map(str, (name, *fault["loc"]))).strip(".") or "It"
        if fault["type"] == "missing":
            raise InputError(f"{place} is missing.") from None
        wanted = fault["msg"].removeprefix("Input should ").replace("a valid", "of type")
        raise InputError(f"{place} must {wanted}, not {fault['input']!r:.60}.") from None


def check_between(name: str, value: float, low: float, high: float = math.inf) -> None:
    if not low <= value <= high:
        span = f"at least {low}" if high == math.inf else f"between {low} and {high}"
        raise InputError(f"{name} must be {span}, not {value}.")


def check_choice(name: str, value: Any, choices: Collection[str]) -> None:
    if value not in tuple(choices):
        hint = did_you_mean(str(value), choices)
        raise InputError(f"{name} must be one of {', '.join(choices)}, not {value!r}.{hint}")
