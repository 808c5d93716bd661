"""The ways in which a command can end early, and helpers for wording the message."""

from collections.abc import Iterable
from difflib import get_close_matches
from pathlib import Path


class InputError(ValueError):
    """A bad name, value or file. The message gives the cause and the remedy."""


def did_you_mean(name: str, valid: Iterable[str], cutoff: float = 0.4) -> str:
    """A sentence that offers the nearest valid name, or "" if none is near."""
    by_lower_case = {candidate.lower(): candidate for candidate in valid}
    nearest = get_close_matches(name.lower(), by_lower_case, n=1, cutoff=cutoff)
    return f" Did you mean {by_lower_case[nearest[0]]}?" if nearest else ""


def printable(text: str) -> str:
    """With control characters spelled out, so that they cannot steer a terminal."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


class Diverged(FloatingPointError):
    """Learning has produced NaN or infinity."""

    def __init__(self, *_: object) -> None:
        super().__init__(
            "The loss is no longer finite, so training stopped. Any earlier checkpoint is whole. "
            "Start a new run with a lower learning_rate, or with smaller rewards."
        )


def blame_environment(error: Exception, how_to_resume: str = "") -> Exception:
    """Mark an error as the environment's. It keeps its type, for a caller who catches that."""
    if not is_environments(error):
        error.add_note("The environment failed.")
    if how_to_resume:
        error.add_note(how_to_resume)
    vars(error)["how_to_resume"] = how_to_resume
    return error


def is_environments(error: BaseException) -> bool:
    return "how_to_resume" in vars(error)


def is_out_of_memory(error: BaseException) -> bool:
    """torch has a class for this on a GPU, but on a CPU only a message."""
    torch_says = "out of memory" in str(error) or "DefaultCPUAllocator" in str(error)
    return isinstance(error, MemoryError) or (isinstance(error, RuntimeError) and torch_says)


class Stopped(KeyboardInterrupt):
    """Ctrl-C or SIGTERM ended a run, after it had saved itself."""

    def __init__(self, signal: int, steps: int, path: Path | None) -> None:
        advice = f" `cdwm resume {path}` continues from there." if path else ""
        super().__init__(f"Stopped at step {steps}.{advice}")
        self.signal = signal
