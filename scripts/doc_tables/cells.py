"""How the manual's tables write their numbers."""

from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

ROOT = Path(__file__).parent.parent.parent
RESULTS = ROOT / "results"
Rows = Iterator[list[str]]


def share(value: float | None, interval: Iterable[float] | None = None, form: str = "z.2f") -> str:
    """To two decimals, with its interval if it has one."""
    if value is None or np.isnan(value):
        return "none"
    ends = [] if interval is None else [format(end, form) for end in interval if not np.isnan(end)]
    return format(value, form) + f" [{', '.join(ends)}]" * bool(ends)


def score(value: float) -> str:
    return f"{value:z,.{0 if abs(value) >= 100 else 1}f}"


def listed(values: Iterable[float], form: str = "z.2f") -> str:
    return "; ".join(format(value, form) for value in values)
