"""The commands that analyse runs and data: audit, figure, report and identify."""

import json
import sys
from argparse import BooleanOptionalAction
from collections.abc import Sequence
from pathlib import Path

import cdwm
from cdwm import experiments
from cdwm.anchors import ANCHORS
from cdwm.cli.exits import prints_to_stderr
from cdwm.cli.parser import Parser
from cdwm.errors import InputError, printable
from cdwm.experiments.figures import TABLE1_COLUMNS
from cdwm.identify.models import MODELS
from cdwm.reports.columns import ROLES
from cdwm.reports.formats import STYLES
from cdwm.runs.files.imports import import_trusted
from cdwm.runs.films import check_place
from cdwm.runs.records import find_runs
from cdwm.style import plotting_style


def audit(arguments: Sequence[str]) -> None:
    parser = Parser("audit", "Compare a run's model with what each action really does.")
    parser.add_argument("path", metavar="DIR", help="a run's folder")
    parser.add_number("--states", "how many to branch (default: 256)")
    parser.add_number("--horizon", "steps to follow each action for (default: 5)")
    parser.add_number("--seed", "default: 0")
    parser.add_number("--noop", "the action to compare with (default: the environment's no-op)")
    parser.add_number("--step", "audit the weights that --snapshot-every kept then")
    parser.add_argument("--monolithic", metavar="DIR", help="such a run, as a further control")
    parser.add_argument("--plot", type=Path, metavar="FILE", help="save a .png, .svg or .pdf")
    parser.add_argument("--gif", metavar="FILE", help="save some play, with the bonus beside it")
    parser.add_trust()
    parser.add_json("print one JSON object")
    options = parser.parse(arguments)
    as_json, plot, gif = options.pop("json"), options.pop("plot", None), options.pop("gif", None)
    check_plot(plot)
    if gif:
        check_place(gif)
    with prints_to_stderr():
        step, trust = options.pop("step", None), options.get("trust", False)
        run = cdwm.load_run(options.pop("path"), step=step, trust=trust)
        found = cdwm.audit(run, progress=True, **options)
    print(json.dumps(found.to_dict()) if as_json else found)
    if plot:
        found.plot().savefig(plot, dpi=130)
    if gif:
        with prints_to_stderr():
            cdwm.film(run, gif, seed=options.get("seed", 0))


def figure(arguments: Sequence[str]) -> None:
    parser = Parser("figure", "Draw one of the paper's experiments from its sweep's runs.")
    names = [name for name in experiments.__all__ if name not in ("differences", "findings")]
    parser.add_argument("name", choices=names)
    parser.add_argument("path", metavar="DIR", help="a folder that holds the runs")
    parser.add_argument("--out", type=Path, metavar="FILE", help="default: NAME.png")
    parser.add_argument(
        "--baseline", metavar="METHOD", help="for bonuses: show differences from it"
    )
    parser.add_argument("--format", choices=list(STYLES), help="of table1's table (default: text)")
    parser.add_trust()
    options = parser.parse(arguments)
    if "format" in options and options["name"] != "table1":
        raise InputError("Only the figure `table1` takes --format.")
    for _, run, _, _ in find_runs(options["path"]) if "trust" in options else ():
        import_trusted([run.env, *run.config.own_parts.values()])  # Figures 3 and 4 play the runs
    out = options.get("out", Path(f"{options['name']}.png"))
    check_plot(out)
    inputs = [options[name] for name in ("path", "baseline") if name in options]
    if options["name"] == "bonuses":
        table = experiments.findings(*inputs).rename(index=printable).round(3)
        print(table.to_string(na_rep=""))
    elif "baseline" in options:
        raise InputError("Only the figure `bonuses` takes --baseline.")
    getattr(experiments, options["name"])(*inputs).savefig(out, dpi=110)
    if options["name"] == "table1":
        table = cdwm.report(options["path"], published=TABLE1_COLUMNS)
        print(table.format(options.get("format", "text")))
    print(f"Saved {out}.", file=sys.stderr if "format" in options else sys.stdout)


def check_plot(plot: Path | None) -> None:
    """Before the work, not after it."""
    if plot is None:
        return
    if plot.suffix.lower() not in (".png", ".svg", ".pdf") or not plot.parent.is_dir():
        raise InputError(f"Cannot save {plot}: give a .png, .svg or .pdf in a folder that exists.")
    with plotting_style():
        pass


def report(arguments: Sequence[str]) -> None:
    parser = Parser("report", "Compare runs and score tables, with error bars.")
    parser.add_argument("paths", nargs="*", default=[], metavar="PATH", help="folders and tables")
    parser.add_argument("--published", nargs="+", metavar="METHOD", help="such as SPR or DreamerV3")
    parser.add_argument("--baseline", metavar="METHOD", help="default: CDWM, or else the first")
    doc = "games to leave out, such as those that a method was tuned on"
    parser.add_argument("--skip", nargs="+", action="extend", metavar="GAME", help=doc)
    doc = "whose random and human scores to use (default: standard)"
    parser.add_argument("--references", metavar="standard|table", help=doc)
    doc = f"say what a table's column is: {', '.join(ROLES)}; may be repeated"
    parser.add_argument("--column", action="append", metavar="NAME=ROLE", help=doc)
    doc = "the decimal mark, where a table leaves 13,260 or 13.260 in doubt"
    parser.add_argument("--decimal", metavar="point|comma", help=doc)
    doc = "a name that is no misspelt Atari game and no summary; may be repeated"
    parser.add_argument("--task", action="append", dest="tasks", metavar="NAME", help=doc)
    doc = "the game of a table that has no column for it"
    parser.add_argument("--game", metavar="NAME", help=doc)
    doc = "keep only the rows with that value in that column; may be repeated"
    parser.add_argument("--where", action="append", metavar="NAME=VALUE", help=doc)
    doc = "whether the tables' scores are human-normalised already"
    parser.add_argument("--normalised", action=BooleanOptionalAction, help=doc)
    parser.add_argument("--format", choices=list(STYLES), default="text")
    parser.add_argument("--figures", type=Path, metavar="DIR", help="save PNG figures there")
    parser.add_json("short for --format json")
    options = parser.parse(arguments)
    style, folder = options.pop("format"), options.pop("figures", None)
    style = "json" if options.pop("json") else style
    pairs = (text.rpartition("=") for text in options.pop("column", ()))
    columns = {name or role: role.strip() if name else "" for name, _, role in pairs}
    where = {name: value for name, _, value in (x.partition("=") for x in options.pop("where", ()))}
    found = cdwm.report(*options.pop("paths"), columns=columns, where=where, **options)
    if folder is not None:
        for name, figure in found.figures().items():
            folder.mkdir(parents=True, exist_ok=True)
            figure.savefig(folder / f"{name}.png", dpi=130)
    print(found.format(style))
    if style in ("csv", "json"):  # which have no place for remarks
        sys.stderr.writelines(f"cdwm: {printable(note)}\n" for note in found.notes)


def identify(arguments: Sequence[str]) -> None:
    parser = Parser("identify", "Estimate what each action in a table adds to the drift.")
    doc = "a table; without --outcome or --episode, it has a column next_X for each state column X"
    parser.add_argument("data", metavar="FILE", help=doc)
    parser.add_argument("--action", metavar="COLUMN", help="or treatment (default: action)")
    doc = "what to explain; every other column is then a covariate. May be repeated"
    parser.add_argument("--outcome", action="append", metavar="COLUMN", help=doc)
    doc = "names each row's trajectory, in a table with one row a step"
    parser.add_argument("--episode", metavar="COLUMN", help=doc)
    parser.add_argument(
        "--noop", metavar="ACTION", help="default: 0, or a word like wait or control"
    )
    doc = "leave out a column, such as one that the action changed. May be repeated"
    parser.add_argument("--ignore", action="append", metavar="COLUMN", help=doc)
    doc = "adjust for a column although it looks like the rows' weights. May be repeated"
    parser.add_argument("--covariate", action="append", metavar="COLUMN", help=doc)
    doc = "the decimal mark, where a table leaves 13,260 or 13.260 in doubt"
    parser.add_argument("--decimal", metavar="point|comma", help=doc)
    parser.add_argument("--model", metavar="|".join(MODELS), help="default: dual")
    parser.add_argument("--anchor", metavar="|".join(ANCHORS), help="default: shared")
    parser.add_argument("--anchor-weight", type=float, metavar="X", help="of penalty and ridge")
    parser.add_number("--hidden-size", "the network's width")
    parser.add_number("--updates", "steps of its training")
    parser.add_number("--seed", "default: 0")
    parser.add_argument("--plot", type=Path, metavar="FILE", help="save a .png, .svg or .pdf")
    parser.add_json("print one JSON object")
    options = parser.parse(arguments)
    as_json, plot = options.pop("json"), options.pop("plot", None)
    check_plot(plot)
    fit = cdwm.fit_dynamics(**options)
    print(json.dumps(fit.to_dict()) if as_json else fit)
    if as_json:
        sys.stderr.writelines(f"cdwm: {printable(note)}\n" for note in fit.notes)
    if plot:
        fit.plot().savefig(plot, dpi=150)
