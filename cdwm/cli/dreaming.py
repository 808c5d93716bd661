"""The commands that ask a model what would happen: imagine and explain."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import cdwm
from cdwm.cli.analysis import check_plot
from cdwm.cli.exits import prints_to_stderr
from cdwm.cli.parser import Parser
from cdwm.errors import InputError
from cdwm.explanations.result import check_film
from cdwm.runs.films import check_place


def imagine(arguments: Sequence[str]) -> None:
    parser = Parser("imagine", "Draw what a run's model imagines, beside what really happens.")
    parser.add_argument("path", metavar="DIR", help="a run's folder")
    parser.add_number("--steps", "how far to imagine from each real picture (default: 10)")
    parser.add_number("--seed", "default: 0")
    parser.add_number("--updates", "of the decoder; fewer are quicker (default: 5000)")
    parser.add_number("--play-steps", "of fresh play to compare dreams with (default: 3200)")
    parser.add_argument("--gif", metavar="FILE", help="for pictures: save the film")
    parser.add_argument("--plot", type=Path, metavar="FILE", help="for vectors: draw each feature")
    parser.add_argument("--save-decoder", metavar="FILE", help="keep the fitted decoder")
    parser.add_argument("--decoder", metavar="FILE", help="use a kept decoder, and skip the fit")
    parser.add_trust()
    parser.add_json("print one JSON object")
    options = parser.parse(arguments)
    as_json, plot = options.pop("json"), options.pop("plot", None)
    gif, kept = options.pop("gif", None), options.pop("save_decoder", None)
    check_plot(plot)
    if gif is not None:
        check_place(gif)
    if kept is not None and (Path(kept).is_dir() or not Path(kept).parent.is_dir()):
        raise InputError(f"Cannot save a decoder as {kept}: give a file in a folder that exists.")
    with prints_to_stderr():
        run = cdwm.load_run(options.pop("path"), trust=options.get("trust", False))
        if run.agent.task.has_images and plot:
            raise InputError("This agent sees pictures. Give --gif in place of --plot.")
        if not run.agent.task.has_images and (gif or kept):
            raise InputError("This agent sees vectors, so it has no film or decoder. Give --plot.")
        dream: Any = cdwm.imagine(run, progress=True, **options)
    if plot is not None:
        dream.plot().savefig(plot, dpi=130)
    if kept is not None:
        dream.save_decoder(kept)
    if gif is not None:
        dream.save_gif(gif)
    print(json.dumps(dream.to_dict()) if as_json else dream)


def explain(arguments: Sequence[str]) -> None:
    parser = Parser("explain", "Play an episode. Ask which actions mattered, and what if.")
    parser.add_argument("path", metavar="DIR", help="a run's folder")
    parser.add_number("--seed", "of the episode (default: 0)")
    parser.add_number("--at", "the first step to change, from 0 (default: the most decisive)")
    doc = "a name or a number, or several with commas between (default: the no-op)"
    parser.add_argument("--instead", type=lambda x: x.split(","), metavar="ACTION", help=doc)
    parser.add_number("--steps", "how many actions to replace (default: 20)")
    parser.add_number("--windows", "questions to check against the truth (default: 800)")
    parser.add_argument("--plot", type=Path, metavar="FILE", help="save a .png, .svg or .pdf")
    parser.add_argument("--gif", metavar="FILE", help="for pictures: film the three futures")
    parser.add_argument("--decoder", metavar="FILE", help="for the film: one kept by cdwm imagine")
    parser.add_trust()
    parser.add_json("print one JSON object")
    options = parser.parse(arguments)
    as_json, plot, gif, decoder = (options.pop(x, None) for x in ("json", "plot", "gif", "decoder"))
    check_plot(plot)
    with prints_to_stderr():
        run = cdwm.load_run(options.pop("path"), trust=options.get("trust", False))
        if gif is not None:
            check_film(run.agent, gif)
        found = cdwm.explain(run, **options)
    print(json.dumps(found.to_dict()) if as_json else found, flush=True)
    with prints_to_stderr():
        if plot is not None:
            found.plot().savefig(plot, dpi=130)
        if gif is not None:
            found.save_gif(gif, decoder=decoder)
