"""What Figures 3 and 4 need beyond training. Each is measured once, and kept with its run."""

import json
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from cdwm.agent import Agent
from cdwm.audits import audit
from cdwm.errors import InputError
from cdwm.experiments.tables import labels, runs_in
from cdwm.runs.evaluation import LEFT_OUT, evaluate
from cdwm.runs.files.description import read_result
from cdwm.runs.files.folder import Folder
from cdwm.runs.loading import load_run, snapshots

WITHOUT, STAGES = "without.json", "stages.json"
_EPISODES = 10


def _kept(path: Path, name: str, measure: Callable[[], Any]) -> Any:
    """A kept measurement counts only for the weights that it was made with."""
    if (result := read_result(path)) is None:
        raise InputError(f"{path} has not finished.")
    stamp = {key: result.get(key) for key in ("format_version", "weights_sha256")}
    try:
        kept = json.loads((path / name).read_bytes())
        if stamp.items() <= kept.items():
            return kept["found"]
    except (OSError, ValueError, AttributeError, KeyError):
        pass
    found = measure()
    Folder(path).write(name, json.dumps(stamp | {"found": found}).encode() + b"\n")
    return found


def without_each_part(path: Path) -> dict[str, list[float]]:
    """Scores of the final weights without `f_env`, without `f_agent`, and without search."""

    def measure() -> dict[str, list[float]]:
        run = load_run(path, device="auto")
        return {name: evaluate(run, episodes=_EPISODES, without=name).scores for name in LEFT_OUT}

    return _kept(path, WITHOUT, measure)


def silenced(folder: str | Path) -> Any:
    """A row for each game that an agent played: whole, or without `f_env`, `f_agent` or search."""
    rows = []
    for row in runs_in(folder).itertuples():
        run = row.record
        if run.description.config.dynamics != "dual" or not run.result:
            continue
        if run.packed is None:
            without = without_each_part(run.path)
        elif kept := run.text(WITHOUT):
            without = json.loads(kept)["found"]
        else:
            continue  # a study file has no weights to measure
        played = {"full": run.result["scores"]} | {f"no {k}": v for k, v in without.items()}
        for model, scores in played.items():
            rows += [labels(row) | {"model": model, "score": score} for score in scores]
    if not rows:
        raise InputError(f"{folder} has no finished run with two paths and its weights.")
    return pd.DataFrame(rows)


def stages(path: Path) -> list[dict[str, Any]]:
    """Audits before training and at the first, middle and last snapshots, each with a t-SNE."""

    def measure() -> list[dict[str, Any]]:
        kept, run = snapshots(path), load_run(path)
        if not kept:
            raise InputError(f"{path} has no snapshots. Train with snapshot_every.")
        found = []
        for step in sorted({0, kept[0], kept[(len(kept) - 1) // 2], kept[-1]}):
            agent = load_run(path, step=step).agent if step else Agent(run.agent.task, run.config)
            result = audit(replace(run, agent=agent), controls=False)
            paths, rng = result.paths(), np.random.default_rng(0)
            acting = paths["f_agent"][:, result.acting]
            effects = acting[
                np.arange(len(acting)), rng.integers(acting.shape[1], size=len(acting))
            ]
            tsne = _tsne()
            places = tsne.fit_transform(np.concatenate([paths["f_env"], effects]).astype(float))
            points = dict(
                zip(("f_env", "f_agent"), np.split(places.astype(float).round(1), 2), strict=True)
            )
            points = {name: part.tolist() for name, part in points.items()}
            found.append({"step": step, "audit": result.to_dict(), "tsne": points})
        return found

    return _kept(path, STAGES, measure)


def _tsne() -> Any:
    try:
        from sklearn.manifold import TSNE
    except ImportError as error:
        raise InputError("This needs scikit-learn. Install cdwm's extra `experiments`.") from error
    return TSNE(random_state=0)
