"""How a process ends: its last message and its exit code."""

import contextlib
import ctypes
import io
import os
import sys
import traceback
import warnings
from collections.abc import Callable, Iterator
from typing import Any

from tqdm.auto import tqdm

from cdwm.errors import InputError, Stopped, is_environments, is_out_of_memory, printable


def exit_code(command: Callable[[], None]) -> int:
    """0 if it works, 2 for bad input, 1 for a run that fails, 128 + the signal that stops it."""
    if isinstance(sys.stdout, io.TextIOWrapper):  # a name may not fit the terminal's encoding
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        with warnings.catch_warnings():
            warnings.showwarning = _show_warning  # type: ignore[assignment]
            command()
            sys.stdout.flush()
    except Exception as error:
        if isinstance(error, BrokenPipeError) and _stdout_is_closed():
            os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # or Python's last flush fails too
            return 141  # as SIGPIPE ends other programs
        if (message := _explain(error)) is None:
            raise
        print(f"cdwm: error: {printable(message)}", file=sys.stderr)
        has_trained = vars(error).get("how_to_resume")
        return 2 if isinstance(error, InputError) and not has_trained else 1
    except KeyboardInterrupt as stop:
        print(f"cdwm: {str(stop) or 'Stopped.'}", file=sys.stderr)
        return 128 + stop.signal if isinstance(stop, Stopped) else 130
    return 0


def _stdout_is_closed() -> bool:
    """As `| head` leaves it. Any other broken pipe, such as an environment's, is an error."""
    try:
        print(flush=True)
    except BrokenPipeError:
        return True
    return False


def _explain(error: Exception) -> str | None:
    """None for a fault in cdwm or in a user's part, which needs its traceback."""
    if is_environments(error):
        frames = traceback.extract_tb(error.__traceback__)
        own = [frame for frame in frames if frame.name in ("step", "reset")] or frames
        place = [frame for frame in frames if frame.filename == own[-1].filename][-1]
        raised = f"The environment raised {error!r} ({place.filename}, line {place.lineno})."
        is_ours = isinstance(error, InputError | FloatingPointError)
        return f"{error if is_ours else raised} {vars(error)['how_to_resume']}".rstrip()
    if isinstance(error, InputError | FloatingPointError | OSError):
        return str(error)
    if is_out_of_memory(error):
        cause = str(error).partition("\n")[0][:200]
        return (
            f"Memory ran out ({cause}). What was saved is whole. Free some memory "
            "and use `cdwm resume`, or start again with a smaller pool_size or replay_capacity."
        )
    return None


@contextlib.contextmanager
def prints_to_stderr() -> Iterator[None]:
    """Keep stdout for a command's result. An environment may print from Python or from C."""
    sys.stdout.flush()
    stdout = os.dup(1)
    os.dup2(2, 1)
    try:
        with contextlib.redirect_stdout(sys.stderr):
            yield
    finally:
        sys.stdout.flush()
        if os.name == "posix":
            ctypes.CDLL(None).fflush(None)  # C has a buffer of its own
        os.dup2(stdout, 1)
        os.close(stdout)


def _show_warning(message: Warning | str, *_: Any, **__: Any) -> None:
    tqdm.write(f"cdwm: warning: {message}", file=sys.stderr)
