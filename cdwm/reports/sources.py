"""Gathering scores and learning curves from run folders and tables."""

import csv
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

from cdwm.errors import InputError
from cdwm.folder import DESCRIPTION, EPISODES
from cdwm.reports.references import dreamer_curves
from cdwm.reports.score_tables import Score, read_scores
from cdwm.runs import Description, read_result

_CURVE_POINTS = 10


class Curve(NamedTuple):
    method: str
    game: str
    seed: int
    scores: dict[int, float]  # by step: the mean of the episodes that ended since the last point


@dataclass
class Sources:
    scores: list[Score] = field(default_factory=list)
    curves: list[Curve] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def gather(paths: Iterable[str | Path]) -> Sources:
    """A folder is searched for runs at any depth; a file is read as a score table."""
    found: dict[Path, Path] = {}
    for path in (Path(path).expanduser() for path in paths):
        runs = (
            [file.parent for file in sorted(path.rglob(DESCRIPTION))] if path.is_dir() else [path]
        )
        runs = [run for run in runs if run == path or not run.name.startswith(".")]
        if not runs:
            raise InputError(f"There are no runs in {path}. To read a table, name its file.")
        found |= {run.resolve(): run for run in runs}
    sources = Sources()
    for path in found.values():
        if path.is_dir():
            _add_run(path, sources)
            continue
        try:
            sources.scores += read_scores(path, sources.notes)
        except InputError as error:
            raise InputError(
                str(error) if str(path) in str(error) else f"{path}: {error}"
            ) from error
    return sources


def _add_run(path: Path, sources: Sources) -> None:
    run, result = Description.read(path), read_result(path)
    curve = _read_curve(path / EPISODES, -(-run.config.steps // _CURVE_POINTS))
    sources.curves.append(Curve(run.method, run.env, run.config.seed, curve))
    if result is not None:
        seed, value = str(run.config.seed), float(result["mean_score"])
        sources.scores.append(Score(run.method, run.env, seed, value, result["steps"], str(path)))
        return
    note = f"{path} has not finished, so it is in the learning curves only."
    if curve:
        step = max(curve)
        note += f" On the way to step {step:,}, its episodes average {curve[step]:.4g}."
        if theirs := [run[step] for run in dreamer_curves(run.env) if step in run]:
            note += (
                f" DreamerV3's published runs have {min(theirs):.4g} to {max(theirs):.4g} there."
            )
    sources.notes.append(note)


def _read_curve(path: Path, width: int) -> dict[int, float]:
    bins: dict[int, list[float]] = {}
    try:
        # The last line may still be being written.
        lines = path.read_text().split("\n")[:-1] if path.exists() else []
        for row in csv.DictReader(lines):
            bins.setdefault(-(-int(row["step"]) // width) * width, []).append(float(row["score"]))
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise InputError(f"{path} is damaged or unreadable: {error!r}.") from error
    return {step: fmean(scores) for step, scores in bins.items()}
