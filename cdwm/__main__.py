"""The command line: `cdwm train`, `cdwm evaluate` and `cdwm identify`."""

import argparse
import itertools
import json
import re
import sys
import warnings
from collections.abc import Sequence
from dataclasses import fields
from pathlib import Path
from typing import Any, NoReturn

from tqdm.auto import tqdm

from cdwm import Config, InputError, __version__, evaluate, fit_dynamics, load_run, train
from cdwm.config import ANCHORS
from cdwm.envs import standard_name
from cdwm.errors import did_you_mean
from cdwm.identify.models import MODELS
from cdwm.machine import keep_freed_memory


class _Parser(argparse.ArgumentParser):
    """Fails with one line instead of a page of usage, and offers the nearest flag."""

    def __init__(self, **options: Any) -> None:
        super().__init__(allow_abbrev=False, **options)

    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message[0].upper()}{message[1:]}. See {self.prog} --help.")

    def parse(self, arguments: Sequence[str]) -> dict[str, Any]:
        spelled = list(arguments)
        for index, argument in enumerate(arguments):
            if argument.startswith("--"):
                flag, equals, value = argument.partition("=")
                flag, known = flag.replace("_", "-"), self._option_string_actions
                if flag not in known:
                    hint = did_you_mean(flag, known, cutoff=0.6)
                    self.error(f"unknown flag {flag}.{hint}".removesuffix("."))
                spelled[index] = flag + equals + value
        return vars(self.parse_args(spelled))


def whole_number(text: str) -> int:
    """Accepts `100000`, `100_000`, `1e5` and `100k`."""
    number = float(re.sub(r"(?<=\d)k$", "e3", text))
    if not number.is_integer():
        raise ValueError(text)
    return int(number)


def whole_numbers(text: str) -> tuple[int, ...]:
    return tuple(whole_number(part) for part in text.split(","))


def _train(arguments: Sequence[str]) -> None:
    parser = _Parser(prog="cdwm train", description="Train an agent and score its final weights.")
    parser.add_argument("env", help="an Atari game, a Gymnasium id, or module:Id")
    parser.add_argument("--out", type=Path, help="a new folder (default: runs/ENV-seedS)")
    parser.add_argument("--json", action="store_true", help="print result.json on stdout")
    group = parser.add_argument_group("settings (the defaults shown are the laptop preset's)")
    for setting in fields(Config):
        kind, shown = type(setting.default), setting.default
        options: dict[str, Any] = {"action": argparse.BooleanOptionalAction}
        if kind is not bool:
            names = "|".join(setting.metadata.get("choices", ()))
            metavar = {int: "N", float: "X", tuple: "N,N", str: names or "NAME"}[kind]
            options = {"type": {int: whole_number, tuple: whole_numbers}.get(kind, kind)}
            options["metavar"] = metavar
        if isinstance(shown, tuple):
            shown = ",".join(map(str, shown))
        flag = "--" + setting.name.replace("_", "-")
        doc = f"{setting.metadata['doc']} (default: {shown})"
        group.add_argument(flag, default=argparse.SUPPRESS, help=doc, **options)

    settings = parser.parse(arguments)
    env, out, as_json = settings.pop("env"), settings.pop("out"), settings.pop("json")
    config = Config.from_preset(**settings)
    keep_freed_memory()
    run = train(env, config, out=out or _unused_folder(env, config.seed))
    assert run.result is not None
    summary = f"{_summary(run.env, run.result['scores'])} The run is in {run.path}."
    print(json.dumps(run.result) if as_json else summary)


def _unused_folder(env: str, seed: int) -> Path:
    stem = re.sub(r"[^\w.-]+", "-", standard_name(env)) + f"-seed{seed}"
    names = itertools.chain([stem], (f"{stem}-{again}" for again in itertools.count(2)))
    return next(path for name in names if not (path := Path("runs", name)).exists())


def _evaluate(arguments: Sequence[str]) -> None:
    parser = _Parser(prog="cdwm evaluate", description="Play whole episodes with a trained agent.")
    parser.add_argument("folder", help="a run's folder")
    parser.add_argument("--episodes", type=whole_number, metavar="N", help="default: the run's")
    parser.add_argument("--seed", type=whole_number, metavar="N", help="default: the run's")
    parser.add_argument("--device", default="auto", help="auto (the default), cpu, cuda or cuda:N")
    parser.add_argument("--gif", type=Path, metavar="FILE", help="save the first episode")
    parser.add_argument("--json", action="store_true", help="print the scores as one JSON object")
    options = parser.parse(arguments)
    run, as_json = (
        load_run(options.pop("folder"), device=options.pop("device")),
        options.pop("json"),
    )
    if run.result is None:
        warnings.warn("This run has not finished; these are its latest weights.", stacklevel=1)
    played = evaluate(run, progress=True, **options)
    report = {"env": run.env, "mean_score": played.mean_score, **vars(played)}
    print(json.dumps(report) if as_json else _summary(run.env, played.scores))


def _summary(env: str, scores: list[float]) -> str:
    return (
        f"{env}: mean score {sum(scores) / len(scores):.6g} over {len(scores)} episode(s), "
        f"from {min(scores):.6g} to {max(scores):.6g}."
    )


def _identify(arguments: Sequence[str]) -> None:
    parser = _Parser(
        prog="cdwm identify",
        description="Split a table's changes of state into drift and each action's effect.",
        argument_default=argparse.SUPPRESS,
    )
    parser.add_argument("data", metavar="FILE", help="a table with columns action, X and next_X")
    parser.add_argument("--noop", metavar="ACTION", help="default: 0, or a word like noop or wait")
    parser.add_argument("--ignore", action="append", metavar="COLUMN", help="may be repeated")
    parser.add_argument("--model", metavar="|".join(MODELS), help="default: dual")
    parser.add_argument("--anchor", metavar="|".join(ANCHORS), help="default: hard")
    parser.add_argument("--anchor-weight", type=float, metavar="X", help="of penalty and ridge")
    parser.add_argument("--hidden-size", type=whole_number, metavar="N", help="the network's width")
    parser.add_argument("--updates", type=whole_number, metavar="N", help="steps of its training")
    parser.add_argument("--seed", type=whole_number, metavar="N", help="default: 0")
    parser.add_argument("--plot", type=Path, metavar="FILE", help="save a .png, .svg or .pdf")
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    options = parser.parse(arguments)
    as_json, plot = options.pop("json", False), options.pop("plot", None)
    if plot and (plot.suffix.lower() not in (".png", ".svg", ".pdf") or not plot.parent.is_dir()):
        raise InputError(f"Cannot save {plot}: give a .png, .svg or .pdf in a folder that exists.")
    fit = fit_dynamics(**options)
    print(json.dumps(fit.to_dict()) if as_json else fit)
    if plot:
        fit.plot().savefig(plot, dpi=150)


_COMMANDS = {"train": _train, "evaluate": _evaluate, "identify": _identify}


def _dispatch(arguments: Sequence[str]) -> None:
    if arguments and arguments[0] in _COMMANDS:
        return _COMMANDS[arguments[0]](arguments[1:])
    parser = _Parser(prog="cdwm", description="Causally Disentangled World Models.")
    parser.add_argument("command", help=f"{', '.join(_COMMANDS)}; each has its own --help")
    parser.add_argument("--version", action="version", version=f"cdwm {__version__}")
    command = parser.parse(arguments[:1])["command"]
    raise InputError(
        f"Unknown command {command!r}.{did_you_mean(command, _COMMANDS)} "
        f"The commands are {', '.join(_COMMANDS)}."
    )


def _show_warning(message: Warning | str, *_: Any, **__: Any) -> None:
    tqdm.write(f"cdwm: warning: {message}", file=sys.stderr)


def main(arguments: Sequence[str] | None = None) -> int:
    """Run one command. Exits with 2 for bad input, 1 for a failed run and 130 on Ctrl-C."""
    try:
        with warnings.catch_warnings():
            warnings.showwarning = _show_warning  # type: ignore[assignment]
            _dispatch(sys.argv[1:] if arguments is None else arguments)
    except (InputError, FloatingPointError, OSError) as error:
        print(f"cdwm: error: {error}", file=sys.stderr)
        return 2 if isinstance(error, InputError) else 1
    except KeyboardInterrupt:
        print("cdwm: stopped.", file=sys.stderr)
        return 130
    return 0


if __name__ == "__main__":
    sys.exit(main())
