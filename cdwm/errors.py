"""The one error that means "your input is wrong", as opposed to "our code is"."""

from collections.abc import Iterable
from difflib import get_close_matches


class InputError(ValueError):
    """A bad name, value or file. The message gives the cause and the remedy."""


def did_you_mean(name: str, valid: Iterable[str], cutoff: float = 0.4) -> str:
    """A sentence that offers the nearest valid name, or "" if none is near."""
    by_lower_case = {candidate.lower(): candidate for candidate in valid}
    nearest = get_close_matches(name.lower(), by_lower_case, n=1, cutoff=cutoff)
    return f" Did you mean {by_lower_case[nearest[0]]}?" if nearest else ""
