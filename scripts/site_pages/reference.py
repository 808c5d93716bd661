"""The reference pages, read off the source."""

import contextlib
import dataclasses
import functools
import inspect
import io
import math
import re
from typing import Any

import cdwm
import toy_envs
from cdwm import cli, experiments
from cdwm.config import PRESETS


def pages() -> dict[str, str]:
    return {"config": config_page(), "cli": cli_page(), "api": api_page()}


def config_page() -> str:
    lines = [
        "# Config\n",
        "Each field of `cdwm.Config` is also a flag: `batch_size` is `--batch-size`.\n",
        "| field | meaning | allowed | `laptop` | other presets |\n|---|---|---|---|---|",
    ]
    presets = {name: cdwm.Config.from_preset(name) for name in PRESETS}
    for field in dataclasses.fields(cdwm.Config):
        rules, values = field.metadata, {k: getattr(v, field.name) for k, v in presets.items()}
        allowed = ", ".join(rules.get("choices", ()))
        if type(field.default) in (int, float):
            allowed = f"from {rules['low']}" + (f" to {rules['high']}" * (rules["high"] < math.inf))
        others = [f"`{name}` {value}" for name, value in values.items() if value != field.default]
        cells = f"`{field.name}`", rules["doc"], allowed, field.default, "<br>".join(others)
        lines.append(f"| {' | '.join(map(str, cells))} |")
    return "\n".join(lines) + "\n"


def cli_page() -> str:
    sections = ["# Command line\n\n`train` and `sweep` also take every [config field](config.md)."]
    for command in cli.COMMANDS:
        with contextlib.redirect_stdout(io.StringIO()) as printed, contextlib.suppress(SystemExit):
            cli.main([command, "--help"])
        _, about, *groups = printed.getvalue().split("\n\n")  # the first part is the long usage
        flags = "\n\n".join(group for group in groups if not group.startswith("settings"))
        sections.append(f"## cdwm {command}\n\n{about}\n\n```text\n{flags.rstrip()}\n```")
    return "\n\n".join(sections) + "\n"


def api_page() -> str:
    sections = ["# Python\n\nThese names are the public interface."]
    for package in cdwm, experiments, toy_envs:
        sections.append(f"## {package.__name__}")
        for name in sorted(package.__all__, key=str.lower):
            thing = getattr(package, name)
            sections += [f"### {name}", _described(name, thing)]
            members = vars(thing).items() if inspect.isclass(thing) else ()
            for key, member in members:
                if not key.startswith("_") and _is_documented_method(member):
                    sections.append(_described(f"{name}.{key}", getattr(thing, key)))
    return "\n\n".join(sections) + "\n"


def _is_documented_method(member: Any) -> bool:
    kinds = property, classmethod, functools.cached_property
    return (inspect.isfunction(member) or isinstance(member, kinds)) and bool(member.__doc__)


def _described(name: str, thing: Any) -> str:
    arguments = ""
    if thing is cdwm.Config:
        arguments = "(**fields)"
    elif callable(thing):
        with contextlib.suppress(ValueError):  # an exception's class has no signature
            shown = [
                each.replace(annotation=each.empty)
                for each in inspect.signature(thing).parameters.values()
                if each.name != "self" and not each.name.startswith("_")
            ]
            arguments = re.sub(r"<function .*?>(?=[,)])", "...", str(inspect.Signature(shown)))
    doc = inspect.cleandoc(thing.__doc__ or "")
    return f"```python\n{name}{arguments}\n```\n\n{'' if doc.startswith(f'{name}(') else doc}"
