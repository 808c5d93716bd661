"""The commands that play: train, resume, evaluate and sweep."""

import itertools
import json
import re
import warnings
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean
from typing import Any

import cdwm
from cdwm.cli.exits import prints_to_stderr
from cdwm.cli.parser import Parser
from cdwm.devices.setup import keep_freed_memory
from cdwm.envs import standard_name
from cdwm.errors import InputError
from cdwm.sweeps.job import folder_name
from cdwm.sweeps.plan import MAX_JOBS


def train(arguments: Sequence[str]) -> None:
    parser = Parser("train", "Train an agent and score its final weights.")
    parser.add_argument("env", help="an Atari game, a Gymnasium id, or module:Id")
    parser.add_argument("--out", metavar="DIR", help="a new folder (default: runs/ENV-seedS)")
    parser.add_argument("--method", metavar="NAME", help="what reports will call this agent")
    parser.add_json("print result.json")
    parser.add_settings()
    options = parser.parse(arguments)
    as_json = options.pop("json")
    if "out" not in options:
        stem = f"{folder_name(standard_name(options['env']))}-seed{options.get('seed', 0)}"
        names = itertools.chain([stem], (f"{stem}-{again}" for again in itertools.count(2)))
        options["out"] = next(path for name in names if not (path := Path("runs", name)).exists())
    keep_freed_memory()
    with prints_to_stderr():
        run = cdwm.train(**options)
    _print_run(run, as_json)


def resume(arguments: Sequence[str]) -> None:
    parser = Parser("resume", "Continue a run from its last checkpoint.")
    parser.add_argument("path", metavar="DIR", help="a run's folder")
    parser.add_number("--steps", "a new total, to extend the run")
    parser.add_number("--eval-episodes", "default: the run's; a finished run is scored again")
    parser.add_argument("--device", help="default: the run's")
    parser.add_trust()
    parser.add_json("print result.json")
    options = parser.parse(arguments)
    as_json = options.pop("json")
    keep_freed_memory()
    with prints_to_stderr():
        run = cdwm.resume(**options)
    _print_run(run, as_json)


def _print_run(run: cdwm.Run, as_json: bool) -> None:
    assert run.result is not None
    summary = f"{_summary(run.env, run.result['scores'])} The run is in {run.path}."
    print(json.dumps(run.result) if as_json else summary)


def _summary(env: str, scores: list[float]) -> str:
    return (
        f"{env}: mean score {fmean(scores):.6g} over {len(scores)} episode(s), "
        f"from {min(scores):.6g} to {max(scores):.6g}."
    )


def evaluate(arguments: Sequence[str]) -> None:
    parser = Parser("evaluate", "Play whole episodes with a trained agent.")
    parser.add_argument("path", metavar="DIR", help="a run's folder")
    parser.add_number("--episodes", "default: the run's")
    parser.add_number("--seed", "default: the run's")
    parser.add_argument("--device", default="auto", help="auto (the default), cpu, cuda or cuda:N")
    parser.add_argument("--gif", metavar="FILE", help="save the first episode")
    parser.add_argument(
        "--without",
        metavar="f_env|f_agent|search",
        help="silence a path (Figure 3), or let the policy head play alone",
    )
    parser.add_trust()
    parser.add_json("print the scores as one JSON object")
    options = parser.parse(arguments)
    as_json = options.pop("json")
    with prints_to_stderr():
        opening = {key: options.pop(key) for key in ("path", "device", "trust") if key in options}
        run = cdwm.load_run(**opening)
        if run.result is None:
            warnings.warn("This run has not finished; these are its latest weights.", stacklevel=1)
        played = cdwm.evaluate(run, progress=True, **options)
    report = {"env": run.env, "mean_score": played.mean_score, **vars(played)}
    print(json.dumps(report) if as_json else _summary(run.env, played.scores))


def sweep(arguments: Sequence[str]) -> None:
    parser = Parser("sweep", "Train games x seeds x variants. Run it again to finish what is left.")
    parser.add_argument(
        "what", nargs="*", default=[], metavar="GAME", help="games, or one TOML file"
    )
    parser.add_argument("--games", nargs="+", metavar="GAME", help="atari100k names its 26")
    parser.add_argument(
        "--seeds", nargs="+", metavar="S", help="such as 0 1 2, or 0-4 (default: 0)"
    )
    example = "such as CDWM, or plain:bonus=off,dynamics=monolithic; may be repeated"
    parser.add_argument("--variant", action="append", metavar="NAME:SETTINGS", help=example)
    parser.add_argument("--out", metavar="DIR", help="default: runs/sweep, or runs/FILE")
    parser.add_number("--workers", "local processes (default: one per GPU, or per core)")
    parser.add_argument("--scheduler", metavar="ADDRESS", help="of a Dask cluster")
    parser.add_argument("--dry-run", action="store_true", help="only estimate the cost")
    parser.add_json("print one JSON object")
    parser.add_settings("seed")
    options = parser.parse(arguments)
    as_json, dry_run = options.pop("json"), options.pop("dry_run", False)
    where = {key: options.pop(key) for key in ("workers", "scheduler") if key in options}
    options.pop("seed", None)  # from --config; a sweep has its own seeds
    with prints_to_stderr():
        plan = _read_sweep(options)
        cost = plan.estimate() if dry_run else None
    if cost is not None:
        text = (
            "{runs} run(s): {finished} finished, {unfinished} unfinished and {new} new. What is "
            "left takes about {hours:.3g} hours of one worker like this machine, and up to "
            "{memory_gb:.1f} GB of memory for each worker."
        )
        print(json.dumps(cost) if as_json else text.format(**cost))
        return

    outcomes = plan.run(**where)
    failed = [f"{outcome.job.path}: {outcome.error}" for outcome in outcomes if outcome.error]
    runs = {str(job.path): dict(status=s, score=x, error=e) for job, s, x, e in outcomes}
    text = f"{len(runs) - len(failed)} of {len(runs)} run(s) are finished, in {plan.out}."
    print(json.dumps(runs) if as_json else text)
    if failed:
        raise ChildProcessError(f"{len(failed)} run(s) failed. {' '.join(failed[:5])}")


def _read_sweep(options: dict[str, Any]) -> cdwm.Sweep:
    what = options.pop("what")
    file = what.pop(0) if what and what[0].lower().endswith(".toml") else None
    games = [game for text in what + options.pop("games", []) for game in text.split(",") if game]
    if games or not file:
        options["games"] = games
    if "seeds" in options:
        parts = ",".join(options["seeds"]).replace(",", " ").split()
        options["seeds"] = itertools.chain(*[_seeds(part) for part in parts])
    if texts := options.pop("variant", None):
        options["variants"] = dict(map(_variant, texts))
        if len(options["variants"]) < len(texts):
            raise InputError("Two variants have the same name.")
    return cdwm.Sweep.from_file(file, **options) if file else cdwm.Sweep(**options)


def _seeds(text: str) -> range:
    if not re.fullmatch(r"\d+(-\d+)?", text):
        raise InputError(f"Seeds are whole numbers or ranges like 0-4, not {text!r}.")
    ends = [float(end) for end in text.split("-")]
    if max(ends) >= 2**32:
        raise InputError(f"A seed must be below {2**32}, unlike {text:.40}.")
    if ends[0] > ends[-1]:
        raise InputError(f"The seeds {text} run backwards. Write {ends[-1]:.0f}-{ends[0]:.0f}.")
    return range(int(ends[0]), int(ends[-1]) + 1)[: MAX_JOBS + 1]


def _variant(text: str) -> tuple[str, dict[str, Any]]:
    """`NAME`, `NAME:a=1,b=2`, or just the settings, which then name it too."""
    name, _, settings = text.partition(":")
    if "=" in name and not re.match(r"[\w-]+=", settings):
        name, settings = f"CDWM {text.replace(',', ' ')}", text
    flags = []
    between_settings = r",(?=[a-z])(?![^(]*\))"  # and not within a part's own, in brackets
    for setting in filter(None, re.split(between_settings, settings)):
        key, _, value = setting.partition("=")
        flags.append(
            {"true": f"--{key}", "false": f"--no-{key}"}.get(value.lower(), f"--{setting}")
        )
    parser = Parser("sweep", "")
    parser.add_settings("seed")
    return name, parser.parse(flags)
