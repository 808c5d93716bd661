"""The reference pages, read off the source."""

import contextlib
import importlib
import io
import math

import cdwm
from cdwm import cli
from cdwm.cli.commands import COMMANDS
from cdwm.config import kind_of, settings_by_topic
from cdwm.presets import PRESETS


def pages() -> dict[str, str]:
    return {"config": config_page(), "cli": cli_page(), "api": api_page()}


def config_page() -> str:
    lines = [
        "# Config\n",
        "Each field of `cdwm.Config` is also a flag: `batch_size` is `--batch-size`.",
    ]
    presets = {name: cdwm.Config.from_preset(name) for name in PRESETS}
    for topic, settings in settings_by_topic().items():
        lines += [f"\n## {topic}\n", "| field | meaning | allowed | `laptop` | other presets |"]
        lines.append("|---|---|---|---|---|")
        for field in settings:
            rules, usual = field.metadata, "unset" if field.default is None else field.default
            allowed = ", ".join(rules.get("choices", ()))
            if kind_of(field) in (int, float):
                allowed = f"from {rules['low']}" + f" to {rules['high']}" * (
                    rules["high"] < math.inf
                )
            values = {name: getattr(config, field.name) for name, config in presets.items()}
            others = [f"`{name}` {x}" for name, x in values.items() if x != field.default]
            cells = f"`{field.name}`", rules["doc"], allowed, usual, "<br>".join(others)
            lines.append(f"| {' | '.join(map(str, cells))} |")
    return "\n".join(lines) + "\n"


def cli_page() -> str:
    sections = ["# Command line\n\n`train` and `sweep` also take every [config field](config.md)."]
    for command in COMMANDS:
        with contextlib.redirect_stdout(io.StringIO()) as printed, contextlib.suppress(SystemExit):
            cli.main([command, "--help"])
        _, about, *groups = printed.getvalue().split("\n\n")  # the first part is the long usage
        flags = "\n\n".join(group for group in groups if "settings" not in group[:12])
        sections.append(f"## cdwm {command}\n\n{about}\n\n```text\n{flags.rstrip()}\n```")
    return "\n\n".join(sections) + "\n"


def api_page() -> str:
    """mkdocstrings expands each `:::` line from the source."""
    sections = ["# Python\n\nThese names are the public interface."]
    for package in "cdwm", "cdwm.experiments", "cdwm.course", "toy_envs":
        names = importlib.import_module(package).__all__
        sections += [
            f"## {package}",
            *(f"::: {package}.{name}" for name in sorted(names)),
        ]
    return "\n\n".join(sections) + "\n"
