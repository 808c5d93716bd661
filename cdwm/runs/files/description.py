"""What a run says of itself: its settings in `run.json`, and its score in `result.json`."""

import hashlib
import json
import math
import re
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple, NotRequired

from typing_extensions import TypedDict

from cdwm.config import PARTS, Config, recipe_of, settings_for
from cdwm.envs.atari import ROMS
from cdwm.envs.probe import Fingerprint
from cdwm.errors import InputError
from cdwm.part_names import class_of, part_settings
from cdwm.runs.files import migrate
from cdwm.runs.files.checksums import is_own
from cdwm.runs.files.folder import CHECKSUMS, DESCRIPTION, RESULT, WEIGHTS
from cdwm.task import Task
from cdwm.validation import check_type


class _TaskFile(TypedDict):
    observation_shape: list[int]
    num_actions: int
    noop: NotRequired[int | None]
    frames: NotRequired[int]
    rescaled: NotRequired[list[list[float]]]


class _FingerprintFile(TypedDict):
    kind: str
    play: list[list[float]]


class _RunFile(TypedDict):
    env: str
    method: str
    commit: str
    task: _TaskFile
    config: dict[str, Any]
    objects: NotRequired[dict[str, str] | None]
    inherited: NotRequired[list[str]]
    origin: NotRequired[dict[str, str] | None]
    fingerprint: NotRequired[_FingerprintFile | None]


class _Provenance(TypedDict, total=False):
    preset: str
    lengths: list[int]
    reward_scale: float
    wall_seconds: float
    cpu_seconds: float
    peak_rss_mb: float
    weights_sha256: str
    recipe_sha256: str
    commit: str
    hardware: str


class _ResultFile(_Provenance):
    env: str
    method: str
    seed: int
    steps: int
    scores: list[float]
    mean_score: float


class Description(NamedTuple):
    """`run.json`: all that is needed to train the run from its start."""

    env: str
    method: str  # what reports call it
    commit: str
    task: Task
    config: Config
    objects: dict[str, str]  # the classes of the parts that were given as objects
    fingerprint: Fingerprint | None = None  # of the environment
    inherited: tuple[str, ...] = ()  # settings that it has from the defaults of its day
    origin: dict[str, str] | None = None  # with `init`, that run's env, method and weights_sha256

    @property
    def recipe(self) -> str:
        """A name for all that sets this agent apart from the default one."""
        applies = {"pictures": self.task.has_images, "Atari": self.env in ROMS}
        unused = [name for kind in applies if not applies[kind] for name in settings_for(kind)]
        return migrate.recipe_name(
            self.config, self.objects, self.inherited, unused, self.task.has_images
        )

    @property
    def recipe_sha256(self) -> str:
        """By which a result says whose it is."""
        text = json.dumps([recipe_of(self.config), self.objects], sort_keys=True)
        return hashlib.sha256(text.encode()).hexdigest()

    def check_parts(self, parts: dict[str, Any], resuming: bool) -> None:
        """Refuse a part of another class than was trained. Loading may replace a built-in one."""
        for name in PARTS:
            as_object, offered = self.objects.get(name), class_names(parts).get(name)
            trained = as_object or re.split("[:.]", self.config.own_parts.get(name, ""))[-1]
            if offered is None and as_object:
                raise InputError(
                    f"This run was trained with your own {name}, a {as_object}. "
                    "Pass one from Python."
                )
            if offered not in (None, trained) and (trained or resuming):
                trained = trained or getattr(self.config, name)
                raise InputError(f"This run's {name} is {trained}, not {offered}.")
            asked, recorded = getattr(parts.get(name), "keywords", {}), getattr(self.config, name)
            if trained and not as_object and asked and asked != part_settings(recorded):
                raise InputError(f"This run's {name} is {recorded}, not one with {asked}.")

    def as_json(self) -> dict[str, Any]:
        plain = {"task": vars(self.task), "config": vars(self.config)}
        known = {"fingerprint": self.fingerprint and self.fingerprint._asdict()}
        content = {"format_version": migrate.FORMAT_VERSION} | self._asdict() | plain | known
        return json.loads(json.dumps(content))  # with lists for its tuples

    @classmethod
    def read(cls, folder: Path, parts: dict[str, Any] | None = None) -> "Description":
        """`parts` are those that the user passes with it."""
        path = folder / DESCRIPTION
        if not path.is_file():
            raise InputError(f"{folder} is not a run's folder: it has no {DESCRIPTION}.")
        return cls.from_json(_read_json(path), path, parts)

    @classmethod
    def from_json(
        cls, found: Any, path: Path, parts: dict[str, Any] | None = None
    ) -> "Description":
        found = json.loads(json.dumps(found))  # a checkpoint keeps tuples
        _check_file(found, _RunFile, path)
        found = migrate.description(found, class_names(parts or {}))
        try:
            shape = tuple(found["task"]["observation_shape"])
            task = Task(**found["task"] | {"observation_shape": shape})
            if min(*shape, task.num_actions, task.frames) < 1 or len(shape) not in (1, 3):
                raise ValueError("its task's observation_shape, num_actions or frames is not valid")
            if task.noop is not None and not 0 <= task.noop < task.num_actions:
                raise ValueError("its task's noop is not one of its actions")
            config = Config.from_preset(**found["config"])
            known = Fingerprint(**found["fingerprint"]) if found.get("fingerprint") else None
        except (TypeError, ValueError) as error:
            cause = str(error).rstrip(".")
            raise InputError(f"{path} does not describe a run: {cause}.") from error
        env, method, commit = (found[key] for key in ("env", "method", "commit"))
        objects, inherited = found.get("objects") or {}, tuple(found.get("inherited", ()))
        return cls(
            env, method, commit, task, config, objects, known, inherited, found.get("origin")
        )


def class_names(parts: dict[str, Any]) -> dict[str, str]:
    """Of parts that are given as objects or as classes."""
    given = {name: class_of(part) for name, part in parts.items() if part is not None}
    return {name: (x if isinstance(x, type) else type(x)).__name__ for name, x in given.items()}


def read_result(folder: Path) -> dict[str, Any] | None:
    """`result.json`, or None if the run has not finished. It must be of the weights beside it."""
    path, weights = folder / RESULT, folder / WEIGHTS
    if not path.exists():
        return None
    run, result = Description.read(folder), _read_json(path)
    # Where a hash can vouch for a result, a run may be renamed in `run.json` alone.
    checked_result(result, run, path, not (weights.is_file() or (folder / CHECKSUMS).is_file()))
    result = migrate.result(result, folder, run.config, run.objects)
    if "weights_sha256" in result and not _is_of(weights, result["weights_sha256"]):
        raise InputError(
            f"The weights_sha256 in {path} is not that of this run's {WEIGHTS}: one of the two is "
            f"damaged, or is another run's. Restore it from a copy. Or move {RESULT} away, and "
            "`cdwm resume` writes both again from the checkpoint."
        )
    return result


def is_complete(result: dict[str, Any] | None, config: Config) -> bool:
    """Whether there is a result, of as many steps and episodes as the config asks for."""
    wanted = config.steps, config.eval_episodes
    return result is not None and (result["steps"], len(result["scores"])) == wanted


def _is_of(weights: Path, sha256: str) -> bool:
    matches = not weights.is_file() or hashlib.sha256(weights.read_bytes()).hexdigest() == sha256
    return matches and is_own(weights, sha256)


def checked_result(
    result: dict[str, Any], run: Description, path: Path, same_name: bool = False
) -> dict[str, Any]:
    """Refuse a result that is damaged, or that is not of this run."""
    _check_file(result, _ResultFile, path)
    mean, scores = result["mean_score"], result["scores"]
    if not (scores and math.isclose(mean, fmean(scores), rel_tol=1e-6, abs_tol=1e-9)):
        raise InputError(f"{path} is damaged: its mean_score, {mean}, is not that of its scores.")
    ours = dict(env=run.env, seed=run.config.seed, preset=run.config.preset, commit=run.commit)
    ours["steps"] = min(result["steps"], run.config.steps)  # a callback may stop a run early
    if migrate.recipe_sha256(result) not in (None, run.recipe_sha256):
        raise InputError(
            f"{path} is another run's result: by its recipe_sha256, it had other settings than "
            f"{DESCRIPTION} gives. Put back this run's own files."
        )
    names = run.method, result["method"]  # our own names list the settings, so they must agree
    if same_name or (all(name.startswith("CDWM") for name in names) and "=" in "".join(names)):
        ours["method"] = run.method
    for key, value in ours.items():
        if result.get(key, value) != value:
            raise InputError(
                f"{path} has another run's result: its {key} is {result[key]!r}, and {DESCRIPTION} "
                f"has {value!r}. Put back this run's own, or move it away and use `cdwm resume`."
            )
    return result


def _check_file(content: Any, kind: type, path: Path) -> None:
    migrate.check_version(content.get("format_version"), path)
    try:
        check_type("", content, kind)
    except InputError as error:
        raise InputError(f"{path} is damaged: {error}") from None


def _read_json(path: Path) -> dict[str, Any]:
    try:
        content = json.loads(path.read_bytes())  # from bytes, json detects the encoding
    except (ValueError, OSError, RecursionError) as error:
        raise InputError(f"{path} is damaged or unreadable: {error}.") from error
    if not isinstance(content, dict):
        raise InputError(f"{path} is damaged: it should hold one JSON object.")
    return content
