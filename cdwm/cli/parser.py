"""Reading flags. One that is not given is left out, so the library's own default applies."""

import argparse
from collections.abc import Sequence
from dataclasses import Field
from typing import Any, NoReturn

from cdwm.cli.settings import read_settings
from cdwm.config import PARTS, kind_of, settings_by_topic
from cdwm.errors import InputError, did_you_mean
from cdwm.tables import read_count


def whole_number(text: str) -> int:
    """Accepts `100000`, `100_000`, `1e5` and `100k`."""
    if (count := read_count(text.removeprefix("-"))) is None:
        raise ValueError(text)
    return -count if text.startswith("-") else count


def whole_numbers(text: str) -> tuple[int, ...]:
    return tuple(whole_number(part) for part in text.split(","))


class Parser(argparse.ArgumentParser):
    """Fails with one line instead of a page of usage, and offers the nearest flag."""

    def __init__(self, command: str, description: str) -> None:
        super().__init__(
            f"cdwm {command}".strip(),
            description=description,
            allow_abbrev=False,
            argument_default=argparse.SUPPRESS,
        )

    def error(self, message: str) -> NoReturn:
        sentence = message[0].upper() + message[1:] + ("" if message[-1] in ".?" else ".")
        raise InputError(f"{sentence} See {self.prog} --help.")

    def add_number(self, flag: str, doc: str) -> None:
        self.add_argument(flag, type=whole_number, metavar="N", help=doc)

    def add_json(self, doc: str) -> None:
        self.add_argument("--json", action="store_true", default=False, help=doc)

    def add_trust(self) -> None:
        doc = "let a run import a module that you have not trained with, and so run its code"
        self.add_argument("--trust", action="store_true", help=doc)

    def add_settings(self, *left_out: str) -> None:
        """A flag for each field of the config."""
        doc = "settings, as TOML or a run.json; flags override it"
        self.add_argument("--config", metavar="FILE", help=doc)
        self.add_trust()
        for topic, settings in settings_by_topic().items():
            group = self.add_argument_group(f"settings: {topic.lower()}")
            for setting in settings:
                if setting.name not in left_out:
                    group.add_argument("--" + setting.name.replace("_", "-"), **_flag(setting))
        self.epilog = "The settings' defaults are those of the laptop preset."
        self.set_defaults(has_settings=True)

    def parse(self, arguments: Sequence[str]) -> dict[str, Any]:
        spelled = list(arguments)
        for index, argument in enumerate(arguments):
            if argument.startswith("--") and argument != "--":
                flag, equals, value = argument.partition("=")
                flag, known = flag.replace("_", "-"), self._option_string_actions
                if flag not in known:
                    self.error(f"unknown flag {flag}.{did_you_mean(flag, known, cutoff=0.6)}")
                spelled[index] = flag + equals + value
        options = vars(self.parse_args(spelled))
        if options.pop("has_settings", False):
            trust = options.pop("trust", False)
            if "config" in options:
                return read_settings(options.pop("config"), options.get("preset"), trust) | options
        return options


def _flag(setting: Field[Any]) -> dict[str, Any]:
    """The arguments of `add_argument`."""
    kind, doc, default = kind_of(setting), setting.metadata["doc"], setting.default
    if default is not None:
        shown = ",".join(map(str, default)) if isinstance(default, tuple) else default
        doc += f" (default: {shown})"
    if kind is bool:
        return {"action": argparse.BooleanOptionalAction, "help": doc}
    names = [*setting.metadata.get("choices", ()), *["module:Class"] * (setting.name in PARTS)]
    metavar = {int: "N", float: "X", tuple: "N,N", str: "|".join(names) or "NAME"}[kind]
    read = {int: whole_number, tuple: whole_numbers}.get(kind, kind)
    return {"type": read, "metavar": metavar, "help": doc}
