"""From the first argument to its command."""

import sys
from collections.abc import Sequence

from cdwm import __version__
from cdwm.cli import analysis, course, dreaming, running, startup
from cdwm.cli.exits import exit_code
from cdwm.cli.parser import Parser
from cdwm.errors import InputError, did_you_mean

COMMANDS = {
    "course": course.course,
    "train": running.train,
    "resume": running.resume,
    "evaluate": running.evaluate,
    "audit": analysis.audit,
    "imagine": dreaming.imagine,
    "explain": dreaming.explain,
    "sweep": running.sweep,
    "report": analysis.report,
    "figure": analysis.figure,
    "identify": analysis.identify,
}


def run(arguments: Sequence[str] | None) -> int:
    return exit_code(lambda: _dispatch(sys.argv[1:] if arguments is None else arguments))


def _dispatch(arguments: Sequence[str]) -> None:
    startup.finish()
    if arguments and arguments[0] in COMMANDS:
        return COMMANDS[arguments[0]](arguments[1:])
    parser = Parser("", "Causally Disentangled World Models.")
    parser.add_argument("command", help=f"{', '.join(COMMANDS)}; each has its own --help")
    parser.add_argument("--version", action="version", version=f"cdwm {__version__}")
    command = parser.parse(arguments[:1])["command"]
    raise InputError(
        f"Unknown command {command!r}.{did_you_mean(command, COMMANDS)} "
        f"The commands are {', '.join(COMMANDS)}."
    )
