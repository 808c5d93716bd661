"""What the `cdwm` command must see to before it imports torch: Ctrl-C, and the import path.

This is imported first of all. It does nothing in a program that uses cdwm as a library.
"""

import os
import signal
import sys


def _stop(*_: object) -> None:
    os.write(2, b"cdwm: Stopped.\n")
    os._exit(130)  # nothing is open yet, and an import could swallow an exception


def finish() -> None:
    """From here on, Ctrl-C raises KeyboardInterrupt as usual."""
    if signal.getsignal(signal.SIGINT) is _stop:
        signal.signal(signal.SIGINT, signal.default_int_handler)


def _is_the_command() -> bool:
    if sys.argv[:1] == ["-m"]:  # Python is still looking for the module to run
        return sys.orig_argv[-len(sys.argv)] in ("cdwm", "-mcdwm")
    return any(os.path.basename(name) in ("cdwm", "cdwm.exe") for name in sys.argv[:1])


if _is_the_command():
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, _stop)
    # `python -m` puts the current folder first, where a received file could pose as a library.
    if sys.path[0] == os.getcwd() != os.path.dirname(sys.modules["cdwm"].__path__[0]):
        del sys.path[0]
