"""The command that shows what a model imagines."""

import json
from collections.abc import Sequence
from pathlib import Path

import cdwm
from cdwm.cli.parser import Parser
from cdwm.errors import InputError
from cdwm.runs.films import check_place


def imagine(arguments: Sequence[str]) -> None:
    parser = Parser("imagine", "Draw what a run's model imagines, beside what really happens.")
    parser.add_argument("path", metavar="DIR", help="a run's folder")
    parser.add_number("--steps", "how far to imagine from each real picture (default: 10)")
    parser.add_number("--seed", "default: 0")
    parser.add_number("--updates", "of the decoder; fewer are quicker (default: 5000)")
    parser.add_number("--play-steps", "of fresh play to compare dreams with (default: 3200)")
    parser.add_argument("--gif", metavar="FILE", help="save the film")
    parser.add_argument("--save-decoder", metavar="FILE", help="keep the fitted decoder")
    parser.add_argument("--decoder", metavar="FILE", help="use a kept decoder, and skip the fit")
    parser.add_trust()
    parser.add_json("print one JSON object")
    options = parser.parse(arguments)
    as_json, gif, kept = (options.pop(name, None) for name in ("json", "gif", "save_decoder"))
    if gif is not None:
        check_place(gif)
    if kept is not None and (Path(kept).is_dir() or not Path(kept).parent.is_dir()):
        raise InputError(f"Cannot save a decoder as {kept}: give a file in a folder that exists.")
    dream = cdwm.imagine(options.pop("path"), progress=True, **options)
    if kept is not None:
        dream.save_decoder(kept)
    if gif is not None:
        dream.save_gif(gif)
    print(json.dumps(dream.to_dict()) if as_json else dream)
