"""Opening a run's folder."""

import zlib
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from safetensors import SafetensorError

from cdwm.agent import Agent
from cdwm.config import Config
from cdwm.devices.choice import find_device
from cdwm.envs import EnvSource
from cdwm.errors import InputError
from cdwm.runs.experience import Experience, read_experience
from cdwm.runs.files import migrate
from cdwm.runs.files.checkpoint import unpack, unpack_weights
from cdwm.runs.files.checksums import check_weights
from cdwm.runs.files.description import Description, read_result
from cdwm.runs.files.folder import CHECKPOINT, DESCRIPTION, METRICS, WEIGHTS, snapshot_name
from cdwm.runs.files.imports import check_trusted
from cdwm.runs.memory import check_fits
from cdwm.runs.records import Record


@dataclass(frozen=True)
class Run:
    """A trained agent, with its environment, its result and its folder."""

    agent: Agent
    env: str
    result: dict[str, Any] | None  # `result.json`; None until the run has finished
    path: Path | None  # None if the run was kept in memory
    _replay: dict[str, Any] | None = field(default=None, repr=False, compare=False)  # only then
    _recipe: str = field(default="", repr=False)  # as in `Description`
    _trusted: bool = field(default=True, repr=False)  # whether its `env` may name any module
    _source: EnvSource | None = field(default=None, repr=False, compare=False)  # as it was trained

    @property
    def config(self) -> Config:
        return self.agent.config

    @property
    def reward_scale(self) -> float:
        """The model's rewards and values, over the environment's."""
        if self.result is not None and "reward_scale" in self.result:
            return self.result["reward_scale"]
        assert self.path is not None  # a run in memory has finished
        return reward_scale_of(self.path)

    def transitions(self, latent: bool | None = None) -> Experience:
        """The steps in the replay buffer, as arrays. `fit_dynamics` takes the result as it is.

        With `latent`, states are the agent's latent states. That is the default for pictures.
        """
        stored = self._replay
        if stored is None:
            if self.path is None or not (self.path / CHECKPOINT).exists():
                raise InputError(f"This run's steps were in its {CHECKPOINT}, which is not there.")
            stored = read_checkpoint(self.path, Description.read(self.path))["loop"]["replay"]
        return read_experience(
            self.agent, stored, self.agent.task.has_images if latent is None else latent
        )


def load_run(
    path: str | Path,
    *,
    device: str = "cpu",
    step: int | None = None,
    trust: bool = False,
    **parts: Any,
) -> Run:
    """Open a run's folder.

    If its `dynamics`, `bonus`, `encoder` or `loss` was an object, or a class that cannot be
    imported, pass one again under that name.
    `step` opens the weights that `snapshot_every` kept then, which have no result.
    `trust` lets the run import a module that you have never trained with, and so run its code.
    """
    path = Path(path).expanduser()
    parts = {name: part for name, part in parts.items() if part is not None}
    description, place = Description.read(path, parts), find_device(device)
    file, weights, result = read_weights(path, step)
    check_fits(description.task, description.config, place, training=False)
    description.check_parts(parts, resuming=False)
    check_trusted((x for k, x in description.config.own_parts.items() if k not in parts), trust)
    agent = Agent(description.task, description.config, **parts)
    try:
        agent.load_state_dict(weights)
    except RuntimeError as error:
        raise wrong_agent_error(file) from error
    return Run(agent.to(place), description.env, result, path, None, description.recipe, trust)


def read_weights(path: Path, step: int | None = None) -> tuple[Path, dict[str, Any], Any]:
    """A run's latest weights, or those kept at `step`, unless they are damaged or another's.

    Returns their file, the weights, and their result if they have one.
    """
    file = path / (WEIGHTS if step is None else snapshot_name(step))
    if step is not None and not file.is_file():
        kept = ", ".join(map(str, snapshots(path))) or "none; train with snapshot_every"
        raise InputError(f"{path} has no weights from step {step}. It has: {kept}.")
    if not file.is_file():
        raise InputError(f"{path} has no {WEIGHTS}: the run has not saved its agent.")
    result = read_result(path) if step is None else None  # which checks the final weights
    try:
        data = file.read_bytes()
        if result is None:
            check_weights(file, data)
        return file, unpack_weights(data), result
    except (SafetensorError, zlib.error, OSError) as error:
        raise InputError(f"{file} is damaged or unreadable: {error}.") from error


def reward_scale_of(path: Path) -> float:
    """The model's rewards and values, over the environment's."""
    run = Record.read(path)
    if (given := run.description.config.reward_scale) is not None:
        return given
    if run.result is not None:
        return run.result["reward_scale"]
    scales = run.columns(METRICS, "reward_scale")["reward_scale"]
    return float(scales[-1]) if len(scales) else 1.0


def read_checkpoint(path: Path, run: Description) -> dict[str, Any]:
    """The checkpoint in a run's folder, unless another run wrote it."""
    state = migrate.checkpoint(unpack(file := path / CHECKPOINT), run.as_json(), file)
    theirs = Description.from_json(state["run"], file)
    found = {"env": theirs.env, "seed": theirs.config.seed} | theirs.config.changes_from(run.config)
    ours = vars(run.config) | {"env": run.env}
    differences = [f"{key} {x}, not {ours[key]}" for key, x in found.items() if x != ours[key]]
    if differences:
        raise InputError(
            f"{file} is not of the run that {DESCRIPTION} describes: it has "
            f"{'; '.join(differences)}. Put back this run's own files."
        )
    return state


def agent_and_env(
    run: Run | Agent | str | Path, env: EnvSource | None, trust: bool = False
) -> tuple[Agent, EnvSource]:
    """From a run, a run's folder, or an agent and its `env`."""
    run = load_run(run, trust=trust) if isinstance(run, str | Path) else run
    if isinstance(run, Run):
        if env is None:
            check_trusted([run.env], trust or run._trusted)
        return run.agent, env or run._source or run.env
    if env is None:
        raise InputError("An agent does not know its environment. Pass `env` too.")
    return run, env


def snapshots(path: Path) -> list[int]:
    """The steps whose weights a run has kept."""
    steps = (file.stem.partition("-")[2] for file in path.glob(snapshot_name("*")))
    return sorted(int(step) for step in steps if step.isdecimal())


def wrong_agent_error(path: Path) -> InputError:
    return InputError(
        f"{path} does not fit the agent that {DESCRIPTION} describes. If it was trained with "
        "your own dynamics or another part, pass one of that kind from Python."
    )
