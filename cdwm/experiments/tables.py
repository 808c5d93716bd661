"""Many runs' files as data frames, and the differences between their methods."""

import importlib
from pathlib import Path
from typing import Any

from cdwm.errors import InputError
from cdwm.folder import COVERAGE, DESCRIPTION, EPISODES, METRICS
from cdwm.runs import Description, read_result

RUN = ["game", "method", "seed"]
_COLUMNS = {
    COVERAGE: ["step", "world_states", "latent_states", "bonus"],
    EPISODES: ["step", "score"],
    METRICS: ["updates", "latent_rank", "latent_variance"],
}


def need(module: str) -> Any:
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise InputError(f"This needs {module}. Install cdwm's extra `experiments`.") from error


def find_runs(folder: str | Path) -> dict[Path, Description]:
    paths = sorted(file.parent for file in Path(folder).expanduser().rglob(DESCRIPTION))
    if not paths:
        raise InputError(f"There are no runs in {folder}.")
    return {path: Description.read(path) for path in paths}


def labels(run: Description) -> dict[str, Any]:
    game = run.env.removeprefix("toy_envs:").removesuffix("-v0")
    return {"game": game, "method": run.method, "seed": run.config.seed}


def _read(file: Path) -> Any:
    """One of a run's tables, or None if it has no rows yet."""
    if not (file.is_file() and file.stat().st_size):
        return None
    pandas = need("pandas")
    try:
        table = pandas.read_csv(file, usecols=_COLUMNS[file.name], dtype=float)
    except (ValueError, OSError) as error:
        raise InputError(f"{file} is not as its run wrote it: {error}") from error
    return table.dropna(how="all") if len(table) else None


def stacked(folder: str | Path, name: str) -> Any:
    """The table of that name from every run that has one, with the columns of `RUN`."""
    tables = [
        table.assign(**labels(run), steps=run.config.steps)
        for path, run in find_runs(folder).items()
        if (table := _read(path / name)) is not None
    ]
    if not tables:
        hint = " Train with coverage_every." if name == COVERAGE else ""
        raise InputError(f"No run in {folder} has a {name}.{hint}")
    return need("pandas").concat(tables, ignore_index=True)


def outcomes(folder: str | Path) -> Any:
    """One row per finished run: its final score, its training episodes' mean, and its coverage."""
    pandas, rows = need("pandas"), []
    for path, run in find_runs(folder).items():
        if (result := read_result(path)) is None:
            continue
        rows.append(labels(run) | {"score": result["mean_score"]})
        if (episodes := _read(path / EPISODES)) is not None:
            rows[-1]["training_score"] = episodes.score.mean()
        if (coverage := _read(path / COVERAGE)) is not None:
            rows[-1] |= coverage[["world_states", "latent_states"]].iloc[-1].to_dict()
    if not rows:
        raise InputError(f"No run in {folder} has finished.")
    return pandas.DataFrame(rows)


def differences(folder: str | Path, measure: str = "score", baseline: str = "CDWM") -> Any:
    """Each method's mean, and its difference from `baseline` with a 95% t interval.

    Runs are paired by seed, which gives them the same warm-up and the same first encoder.
    """
    pandas, student = need("pandas"), need("scipy.stats").t
    table, rows = outcomes(folder), []
    if measure not in table.columns[len(RUN) :]:
        raise InputError(f"These runs have {', '.join(table.columns[len(RUN) :])}, not {measure}.")
    for game, runs in table.groupby("game"):
        by_seed = runs.pivot_table(index="seed", columns="method", values=measure)
        if baseline not in by_seed:
            raise InputError(f"{game} has no finished run of {baseline} to compare with.")
        for method, values in by_seed.items():
            gaps = (values - by_seed[baseline]).dropna()
            margin = student.ppf(0.975, len(gaps) - 1) * gaps.sem()
            interval = {"low": gaps.mean() - margin, "high": gaps.mean() + margin}
            rows.append(
                {"game": game, "method": method, "seeds": values.count(), "mean": values.mean()}
                | ({} if method == baseline else {"difference": gaps.mean(), **interval})
            )
    return pandas.DataFrame(rows).set_index(["game", "method"])
