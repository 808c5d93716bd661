"""`train` and `resume`: a run from its start to its score. Algorithm 1 is in `learning.loop`."""

import contextlib
import copy
import hashlib
import sys
import warnings
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import torch

from cdwm.agent import Agent
from cdwm.anchors import usable_anchor
from cdwm.config import PARTS, Config
from cdwm.devices.choice import check_compiler, check_precision, find_device
from cdwm.devices.setup import seeded, using_threads
from cdwm.envs import EnvSource, check_separate, check_task, make_env, standard_name
from cdwm.envs.probe import fingerprint_of, probe
from cdwm.errors import (
    InputError,
    Stopped,
    blame_environment,
    is_environments,
    is_out_of_memory,
    printable,
)
from cdwm.learning.loop import Callback, Loop
from cdwm.part_names import class_of
from cdwm.runs import machine, memory
from cdwm.runs.callbacks.coverage import Coverage
from cdwm.runs.callbacks.monitor import Monitor
from cdwm.runs.callbacks.optional import (
    Evaluations,
    Status,
    UserFunctions,
    mirror_in_tensorboard,
    tensorboard_writer,
)
from cdwm.runs.callbacks.progress import Progress
from cdwm.runs.evaluation import evaluate
from cdwm.runs.files.checkpoint import pack_weights
from cdwm.runs.files.description import Description, class_names, is_complete, read_result
from cdwm.runs.files.folder import CHECKPOINT, RESULT, Folder
from cdwm.runs.files.imports import check_trusted, note_own
from cdwm.runs.files.migrate import FORMAT_VERSION, recipe_name
from cdwm.runs.loading import Run, load_run
from cdwm.runs.origin import fitted_to_origin, start_from_origin, with_origin
from cdwm.runs.saving import Saver, deferred_signals
from cdwm.task import Task

Callbacks = Iterable[Callable[[Status], Any]] | Callable[[Status], Any]


def train(
    env: EnvSource,
    config: Config | None = None,
    *,
    out: str | Path | None = None,
    method: str | None = None,
    callbacks: Callbacks = (),
    progress: bool = True,
    **settings: Any,
) -> Run:
    """Train an agent, evaluate its final weights, and return both.

    `env` is a name, or a function that makes a new Gymnasium environment. Any field of the
    config can be given by name: `train("CartPole-v1", preset="tiny", seed=3)`. `out` is a new
    folder for the run; without it, nothing is written. `method` is what reports will call it.

    `dynamics`, `bonus`, `encoder` and `loss` may be your own: a class, its `module:Class`, or an
    object, of which a copy is trained. A class gets settings of its own from `functools.partial`.
    Each of `callbacks` is called with a `Status` as it goes.
    """
    given = {k: settings[k] for k in PARTS if not isinstance(settings.get(k, ""), str)}
    parts = _own_parts(given)
    objects = class_names({k: x for k, x in parts.items() if isinstance(x, torch.nn.Module)})
    # A class is a setting too, so that the run can find it again. An object is not.
    settings = {k: x for k, x in settings.items() if k not in given or k in parts.keys() - objects}
    settings = with_origin(settings) if config is None else settings
    config = Config.from_preset(**settings) if config is None else config.replace(**settings)
    device = find_device(config.device)
    name = standard_name(env)
    note_own([name, *config.own_parts.values()])
    task, reading, fingerprint = probe(env, config)
    task, config = fitted_to_origin(task, config)
    _check_machine(task, config, device)
    agent = Agent(task, config, **parts).to(device)
    origin = start_from_origin(agent) if config.init else None

    method = method or recipe_name(config, objects)
    description = Description(name, method, machine.commit(), task, config, objects, fingerprint)
    description = description._replace(origin=origin)
    if config.tensorboard and out is None:
        raise InputError("tensorboard needs a folder to write in. Give out.")
    folder = Folder(None if out is None else Path(out).expanduser())
    folder.create(description.as_json())
    if progress:
        print(printable(f"{name}: {reading}"), file=sys.stderr)
    is_ours = "dynamics" not in parts | config.own_parts
    if is_ours and usable_anchor(config.anchor, task.noop) != config.anchor:
        warnings.warn(
            f"{name} names no action that does nothing, so effects are measured from the mean "
            "over actions (a centred anchor). If it has one, give its index as noop.",
            stacklevel=2,
        )
    if config.steps <= config.warmup_steps:
        warnings.warn(
            f"Learning starts after {config.warmup_steps} steps (warmup_steps), so this run of "
            f"{config.steps} will learn nothing.",
            stacklevel=2,
        )
    with folder.locked():
        return _train_and_score(agent, env, description, folder, callbacks, progress, is_new=True)


def resume(
    path: str | Path,
    *,
    steps: int | None = None,
    eval_episodes: int | None = None,
    env: EnvSource | None = None,
    device: str | None = None,
    callbacks: Callbacks = (),
    progress: bool = True,
    trust: bool = False,
    **parts: Any,
) -> Run:
    """Continue a run from its last checkpoint; with `steps`, to that new total.

    With other `eval_episodes`, even a finished run is scored again. Pass `env` again if it was a
    function. `trust` and any parts are as in `load_run`.
    """
    path = Path(path).expanduser()
    Description.read(path)  # or the lock would be left in a folder that is not ours
    folder, parts = Folder(path), _own_parts(parts)
    with folder.locked():
        description, result = Description.read(path, parts), read_result(path)
        changes = {"steps": steps, "eval_episodes": eval_episodes}
        config = description.config.replace(**{k: x for k, x in changes.items() if x is not None})
        place = find_device(device or config.device)
        description.check_parts(parts, resuming=True)
        if env is not None:
            _check_same_environment(env, description, trust)
        if is_complete(result, config):
            return load_run(path, device=str(place), trust=trust, **parts)
        if result is not None and not (path / CHECKPOINT).exists():
            raise InputError(f"{path} has no {CHECKPOINT}, so it cannot be trained further.")
        named = [name for part, name in config.own_parts.items() if part not in parts]
        check_trusted(named if env else [description.env, *named], trust)
        _check_machine(description.task, config, place)
        agent = Agent(description.task, config, **parts).to(place)
        description = description._replace(config=config)
        if config.init and not (path / CHECKPOINT).exists():  # it stopped before its first step
            description = description._replace(origin=start_from_origin(agent))
        env = env or description.env
        return _train_and_score(agent, env, description, folder, callbacks, progress)


def _check_same_environment(env: EnvSource, run: Description, trust: bool) -> None:
    """Another's score would be recorded under this one's name."""
    name, is_named = standard_name(env), not run.env.startswith("<")
    if is_named and name == run.env:
        return
    if (expected := run.fingerprint) is None and is_named:
        check_trusted([run.env], trust)
        expected = fingerprint_of(run.env, run.config)
    if expected is None:
        is_same = name == run.env
    else:
        found, again = (fingerprint_of(env, run.config) for _ in range(2))
        # If two copies play differently, only the class can tell.
        is_same = found.matches(expected) if found.matches(again) else found.kind == expected.kind
    if not is_same:
        raise InputError(
            f"This run was trained on {run.env}, and the `env` given, {name}, is not that "
            "environment. Pass the same one, or start a new run."
        )


def _own_parts(given: dict[str, Any]) -> dict[str, Any]:
    """Classes as they are, and copies of objects, so that the caller's are not trained."""
    for name, part in given.items():
        if name not in PARTS or not isinstance(class_of(part), torch.nn.Module | type | None):
            raise InputError(
                f"{name}={part!r} is not a part. Give a class or an object as {', '.join(PARTS)}."
            )
    # In one call, so that parts which refer to each other still do.
    return copy.deepcopy({name: part for name, part in given.items() if part is not None})


def _check_machine(task: Task, config: Config, device: torch.device) -> None:
    memory.check_fits(task, config, device)
    check_precision(device, config.precision)
    if config.compile:
        check_compiler(device)
    if config.tensorboard:
        tensorboard_writer()


def _train_and_score(
    agent: Agent,
    env: EnvSource,
    description: Description,
    folder: Folder,
    functions: Callbacks,
    progress: bool,
    is_new: bool = False,
) -> Run:
    config = agent.config
    monitor = Monitor(folder)
    callbacks: dict[str, Callback] = {"monitor": monitor}
    if config.coverage_every:
        callbacks["coverage"] = Coverage(agent, folder)
    with contextlib.ExitStack() as stack:
        stack.enter_context(using_threads(config.threads))
        stack.enter_context(seeded(agent.device, config.seed))
        stack.enter_context(agent.searching_in_graphs())
        envs = [
            stack.enter_context(make_env(env, config, training=True))
            for _ in range(config.num_envs)
        ]
        check_separate(envs)
        check_task(envs[0], agent.task, config)
        loop = Loop(agent, envs, *callbacks.values())
        saver = Saver(loop, folder, callbacks)
        saver.restore(description)
        if functions:  # first, so that their columns reach this round's row
            listed = [functions] if callable(functions) else list(functions)
            loop.callbacks.insert(0, UserFunctions(listed, monitor))
        if config.eval_every:
            loop.callbacks.append(Evaluations(env, folder, loop.steps))
        if config.tensorboard and folder.path is not None:
            stack.enter_context(mirror_in_tensorboard(folder, folder.path, loop.steps))
        if progress:
            loop.callbacks.append(shown := Progress(description.env, loop, monitor))
            stack.enter_context(shown.bar)
        try:
            _run_to_the_end(loop, saver, monitor)
        except Exception as error:
            can_go_on = isinstance(error, OSError) or is_out_of_memory(error)
            if is_new and loop.updates == saver.saved_steps == 0 and not can_go_on:
                folder.discard()
            raise
    # A run with a folder has its replay in the checkpoint, so evaluation can have the memory.
    replay = loop.replay.state_dict() if folder.path is None else None
    steps, reward_scale = loop.steps, loop.reward_scale
    del loop, saver

    weights_sha256 = hashlib.sha256(pack_weights(agent)).hexdigest()  # playing may change a part
    try:
        evaluation = evaluate(agent, env, progress=progress)
    except Exception as error:
        if is_environments(error):
            _say_how_to_resume(error, steps, folder.path)
        raise
    result = {
        "format_version": FORMAT_VERSION,
        "env": description.env,
        "method": description.method,
        "preset": config.preset,
        "seed": config.seed,
        "steps": steps,
        "scores": evaluation.scores,
        "mean_score": evaluation.mean_score,
        "lengths": evaluation.lengths,
        "reward_scale": reward_scale,
        **monitor.costs(),
        "weights_sha256": weights_sha256,
        "recipe_sha256": description.recipe_sha256,
        "commit": description.commit,
        "hardware": machine.hardware(agent.device, config.threads),
    }
    folder.write_json(RESULT, result)
    return Run(agent, description.env, result, folder.path, replay, description.recipe, _source=env)


def _run_to_the_end(loop: Loop, saver: Saver, monitor: Monitor) -> None:
    with deferred_signals() as received:
        if loop.steps == 0:  # from now on, resuming with other parts than these is noticed
            saver.save()
        while not loop.finished:
            before = loop.steps
            try:
                loop.advance()
            except Exception as error:
                if is_environments(error) and loop.steps:  # the failed step itself was not stored
                    monitor.after_steps(loop, loop.collector.ended)
                    saver.save_what_is_due(before, stopping=True)
                    _say_how_to_resume(error, loop.steps, saver.folder.path)
                raise
            signals = list(received)  # one that comes after this line waits for the next round
            saver.save_what_is_due(before, stopping=bool(signals))
            if signals:
                raise Stopped(signals[0], loop.steps, saver.folder.path)


def _say_how_to_resume(error: Exception, steps: int, path: Path | None) -> None:
    if path is not None:
        blame_environment(
            error,
            f"The run is saved at step {steps}. Once the environment is mended, "
            f"`cdwm resume {path}` continues from there.",
        )
