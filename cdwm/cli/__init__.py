"""The command line."""

from collections.abc import Sequence


def main(arguments: Sequence[str] | None = None) -> int:
    """Run one command, and return its exit code."""
    from cdwm.cli.commands import run  # only now: `cdwm` imports `startup` before all else

    return run(arguments)
