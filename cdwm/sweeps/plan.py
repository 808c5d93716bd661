"""What a sweep consists of, and which of its runs are still to do."""

import itertools
import tomllib
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Annotated, Any

import torch
from pydantic import Field
from typing_extensions import TypedDict

from cdwm.agent import Agent
from cdwm.config import Config, check_setting
from cdwm.envs import standard_name
from cdwm.envs.atari import ATARI100K
from cdwm.envs.probe import probe
from cdwm.errors import InputError, did_you_mean
from cdwm.runs import memory
from cdwm.runs.files.imports import note_own
from cdwm.runs.files.migrate import recipe_name
from cdwm.runs.origin import fitted_to_origin, with_origin
from cdwm.sweeps.cost import estimate
from cdwm.sweeps.job import Job, folder_name
from cdwm.sweeps.running import Outcome, run_all
from cdwm.tables import read_text
from cdwm.task import Task
from cdwm.validation import LARGEST_SEED, check_type

MAX_JOBS = 100_000


class _SweepFile(TypedDict, total=False):
    games: list[str]
    seeds: list[Annotated[int, Field(ge=0, le=LARGEST_SEED)]]
    out: str
    settings: dict[str, Any]
    variants: dict[str, dict[str, Any]]


_FILE_KEYS = tuple(_SweepFile.__annotations__)


class Sweep:
    """Every combination of a game, a seed and a variant, each in `out/<variant>/<game>/seed<N>`.

    `games` may include `atari100k`, for its 26. `variants` maps a method's name to its own
    settings, on top of `settings`. Everything is checked here, before anything is written.
    """

    def __init__(
        self,
        games: Iterable[str],
        seeds: Iterable[int] = (0,),
        variants: Mapping[str, Mapping[str, Any]] | None = None,
        *,
        out: str | Path = "runs/sweep",
        **settings: Any,
    ) -> None:
        self.out = Path(out).expanduser()
        games = [games] if isinstance(games, str) else games
        groups = (ATARI100K if str(game).lower() == "atari100k" else [game] for game in games)
        names = list(dict.fromkeys(map(standard_name, itertools.chain(*groups))))
        seeds = list(dict.fromkeys(itertools.islice(seeds, MAX_JOBS + 1)))
        variants = variants or {recipe_name(Config.from_preset(**with_origin(settings)), {}): {}}
        if not 0 < len(names) * len(seeds) * len(variants) <= MAX_JOBS:
            raise InputError(f"A sweep needs a game and a seed, and at most {MAX_JOBS:,} runs.")
        for group in names, variants:
            if len({folder_name(name).casefold() for name in group}) < len(group):
                raise InputError(f"Two of {', '.join(group)} would share a folder. Rename one.")

        cells = []
        for method, own in variants.items():
            if "seed" in own or "seed" in settings:
                raise InputError("A sweep takes `seeds`, not the setting `seed`.")
            config = Config.from_preset(**with_origin(settings | dict(own)))
            note_own([*names, *config.own_parts.values()])
            for name in names:
                cells.append((method, name, *fitted_to_origin(probe(name, config).task, config)))
            _check_own_parts(cells[-1][2], config)
        self.jobs = [  # seed by seed, so that a sweep cut short still covers every game
            Job(method, name, task, config.replace(seed=seed), self._path(method, name, seed))
            for seed in seeds
            for method, name, task, config in cells
        ]

    def _path(self, method: str, game: str, seed: int) -> Path:
        return self.out / folder_name(method) / folder_name(game) / f"seed{seed}"

    @classmethod
    def from_file(cls, path: str | Path, **overrides: Any) -> "Sweep":
        """From TOML. `overrides` replace its `games`, `seeds`, `variants`, `out` or any setting."""
        try:
            found = tomllib.loads(read_text(Path(path)))
        except tomllib.TOMLDecodeError as error:
            raise InputError(f"{path} is not valid TOML: {error}.") from error
        for key in found:
            if key not in _FILE_KEYS:
                raise InputError(
                    f"{path} has an unknown key {key!r}.{did_you_mean(key, _FILE_KEYS, 0.75)} "
                    f"The keys are {', '.join(_FILE_KEYS)}; config fields go under [settings]."
                )
        if isinstance(found.get("games"), str):
            found["games"] = [found["games"]]
        try:
            check_type("", found, _SweepFile)
        except InputError as error:
            raise InputError(f"In {path}, {error}") from None
        settings = _checked_settings(found.pop("settings", {}), path, "settings")
        for name, own in found.get("variants", {}).items():
            found["variants"][name] = _checked_settings(own, path, f"variants.{name}")
        defaults: dict[str, Any] = {"games": [], "out": Path("runs", Path(path).stem)}
        return cls(**defaults | settings | found | overrides)

    def estimate(self) -> dict[str, float]:
        """What is left to do and its cost, from timing a few steps here. Writes nothing."""
        return estimate(self.jobs)

    def run(
        self, *, workers: int | None = None, scheduler: str | None = None, progress: bool = True
    ) -> list[Outcome]:
        """Do what is left, in local processes or on the Dask scheduler at that address."""
        return run_all(self.jobs, workers, scheduler, progress)


def _checked_settings(table: dict[str, Any], path: str | Path, heading: str) -> dict[str, Any]:
    """Each setting is checked alone: whether they fit together depends on the flags too."""
    settings = {key.replace("-", "_"): value for key, value in table.items()}
    try:
        if "seed" in settings:
            raise InputError("A sweep takes `seeds`, not the setting `seed`.")
        for name, value in settings.items():
            check_setting(name, value)
    except InputError as error:
        raise InputError(f"In {path}, under [{heading}]: {error}") from error
    return settings


def _check_own_parts(task: Task, config: Config) -> None:
    """Each run is a new process, which must be able to import them."""
    own = config.own_parts.values()
    for part in own:
        if part.startswith("__main__:") or "<locals>" in part:
            raise InputError(
                f"A sweep's workers cannot import {part}. "
                "Define the class at the top level of a file that you import."
            )
    if own:
        memory.check_fits(task, config, torch.device("cpu"), training=False)
        Agent(task, config)
