"""A little random play before a run, to check that an environment is what it declares."""

import contextlib
import warnings
from dataclasses import replace
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np

from cdwm.config import Config
from cdwm.devices.arrays import Array
from cdwm.envs import Env, EnvSource, atari, check_separate, describe, make_env
from cdwm.envs.entries import Entry, entries
from cdwm.envs.interface import Conforming, layers
from cdwm.envs.pictures import GIVE_RANGE, Pictures
from cdwm.envs.reading import has_a_pictures_shape
from cdwm.envs.repeating import check_wrappers
from cdwm.envs.wrappers import Vectors
from cdwm.task import Task

_EPISODES, _STEPS = 8, 16
_LONG_VECTOR = 100_000  # beyond this, one episode is all that is kept in memory
_USUAL_RANGES = (0, 1), (-1, 1), (-0.5, 0.5), (0, 255)  # of a picture's values
_SAMPLED_SIDE = 128  # of the pixels kept from each picture


class Fingerprint(NamedTuple):
    """Enough to tell one environment from another."""

    kind: str  # its class and its time limit
    play: list[list[float]]  # for each probing episode: its length, its score and what it showed

    def matches(self, other: "Fingerprint") -> bool:
        is_same_kind = (self.kind, len(self.play)) == (other.kind, len(other.play))
        return is_same_kind and np.allclose(self.play, other.play, rtol=1e-4)


class Probed(NamedTuple):
    task: Task
    reading: str  # one line on how the observation is read
    fingerprint: Fingerprint


def probe(source: EnvSource, config: Config) -> Probed:
    """Refuses what would be misread, and warns of what may be. It uses no seed of the run's."""
    with contextlib.ExitStack() as stack:
        env = stack.enter_context(make_env(source, config))
        task = describe(env, config)
        if isinstance(env.unwrapped, atari.Atari):
            return Probed(task, _reading(env, task, config), _play(env, task)[1])
        if config.num_envs > 1 or config.eval_every:
            check_separate([env, stack.enter_context(make_env(source, config))])
        episodes, fingerprint = _play(env, task)
        check_wrappers(_find(env, Conforming))
        if pictures := _find(env, Pictures):
            _check_pictures(pictures, episodes, task.frames, config)
        elif _find(env, Vectors):
            seen = np.tile(np.concatenate(episodes), task.frames)
            task = replace(task, rescaled=_rescaling(seen))
        if config.observations == "auto" and not config.has_range:
            _warn_if_unclear(env, pictures)
        return Probed(task, _reading(env, task, config), fingerprint)


def fingerprint_of(source: EnvSource, config: Config) -> Fingerprint:
    with make_env(source, config) as env, warnings.catch_warnings(action="ignore"):
        _, fingerprint = _play(env, describe(env, config))
    return fingerprint


def _find(env: Env, kind: type) -> Any:
    return next((layer for layer in layers(env) if isinstance(layer, kind)), None)


def _play(env: Env, task: Task) -> tuple[list[Array], Fingerprint]:
    """Each episode's observations, before stacking, resizing or rounding to float32."""
    if isinstance(env.unwrapped, atari.Atari):  # its name says all
        return [], Fingerprint(env.unwrapped.game, [])
    own, pictures, vectors = (_find(env, kind) for kind in (Conforming, Pictures, Vectors))
    rng, said = np.random.default_rng(0), set[str]()

    def look(observation: Array) -> Array:
        for doubt in _doubts(own, vectors):
            if doubt not in said:
                said.add(doubt)
                warnings.warn(doubt, stacklevel=1)
        if pictures:
            picture = pictures.observation(own.latest)
            every = -(-max(picture.shape[:2]) // _SAMPLED_SIDE)
            return picture[::every, ::every].copy()
        return vectors.numbers(own.latest) if vectors else observation

    episodes, play = [], []
    for seed in range(1 if task.observation_shape[0] > _LONG_VECTOR else _EPISODES):
        observation, info = env.reset(seed=seed)
        seen, score = [look(observation)], 0.0
        for action in rng.integers(task.num_actions, size=_STEPS):
            if (mask := info.get("action_mask")) is not None and not mask[action]:
                action = rng.choice(np.flatnonzero(mask))
            observation, reward, terminated, truncated, info = env.step(action)
            seen.append(look(observation))
            score += float(reward)
            if terminated or truncated:
                break
        episodes.append(shown := np.stack(seen))
        by_place = np.abs(shown.ravel()) * np.linspace(1, 2, shown.size)  # so that order counts
        play.append([float(len(seen)), score, float(by_place.mean())])
    limit = getattr(_find(env, gym.wrappers.TimeLimit), "_max_episode_steps", None)
    return episodes, Fingerprint(f"{type(env.unwrapped).__name__}, for {limit} steps", play)


def _doubts(own: Conforming, vectors: Vectors | None) -> list[str]:
    doubts, space = [], own.observation_space
    keys = list(own.latest) if isinstance(own.latest, dict) else []
    if isinstance(space, gym.spaces.Dict):
        doubts += [
            f"The observation's {key!r} is not in the observation_space, so it is left out."
            for key in keys
            if key not in space.spaces
        ]
    for entry in vectors.entries if vectors else ():
        if isinstance(box := entry.space, gym.spaces.Box):
            value = entry.array(own.latest).reshape(box.shape)
            slack = 1e-6 * np.abs(value.astype(float))  # for bounds rounded to float32
            if (value + slack < box.low).any() or (value - slack > box.high).any():
                doubts.append(
                    f"Values of {entry.name} lie outside its space. They are read as they are."
                )
    return doubts


def _warn_if_unclear(env: Env, pictures: Pictures | None) -> None:
    """Its space alone cannot tell a large table from a picture."""
    if pictures:
        if (pictures.low.min(), pictures.high.max()) not in _USUAL_RANGES:
            warnings.warn(
                f"The range {pictures.declared} is unusual for a picture. Give --observations "
                "vector if it is a table, grid if it holds cell codes, or else picture.",
                stacklevel=1,
            )
    elif vectors := _find(env, Vectors):
        for entry in vectors.entries:
            if has_a_pictures_shape(entry) and not entry.space.is_bounded():
                warnings.warn(
                    f"With no bounds, {entry.name} is read as a table. If it is a picture, give "
                    "--observation-low and --observation-high; if not, --observations vector.",
                    stacklevel=1,
                )


def _check_pictures(pictures: Pictures, episodes: list[Array], frames: int, config: Config) -> None:
    seen = np.concatenate(episodes)
    darkest, brightest = int(seen.min()), int(seen.max())
    if 0 < brightest - darkest < 16 and not pictures.trusted:
        problem = (
            f"uses only {brightest - darkest + 1} of the 256 levels that its declared range, "
            f"{pictures.declared}, is spread over. {GIVE_RANGE}"
        )
        may_be_codes = seen.shape[-1] == 3 and config.greyscale is not False
        if may_be_codes or not pictures.is_bytes:
            raise pictures.entry.refusal(f"of shape {pictures.entry.space.shape} {problem}")
        warnings.warn(f"The picture {problem}", stacklevel=1)
    if (frames > 1 or config.greyscale) and _is_a_stack(episodes):
        warnings.warn(
            "The observation is a stack of frames already. "
            "Give --frame-stack 1 --no-greyscale to read it as it is.",
            stacklevel=1,
        )


def _is_a_stack(episodes: list[Array]) -> bool:
    """Whether each step moves the planes along by one frame, grey or coloured."""
    before = np.concatenate([episode[:-1] for episode in episodes])
    after = np.concatenate([episode[1:] for episode in episodes])
    return not np.array_equal(before, after) and any(
        np.array_equal(older[..., shift:], newer[..., :-shift])
        for shift in (1, 3)
        for older, newer in ((before, after), (after, before))
        if shift < before.shape[-1]
    )


def _rescaling(seen: Array) -> tuple[tuple[int, float, float], ...]:
    """The features that are far from a network's scale of 1, each with its mean and scale.

    The scale is two standard deviations (Gelman, 2008). Such a feature then varies as much as a
    flag that is on half of the time, and does not drown one.
    """
    mean, spread = seen.mean(0), seen.std(0)
    varies = spread > 1e-12 * np.maximum(np.abs(mean), 1)  # by more than rounding errors do
    if (lost := varies & (spread < 1e-7 * np.abs(mean))).any():
        warnings.warn(
            f"Feature {lost.argmax()} is near {mean[lost.argmax()]:.3g}, where float32 cannot "
            "hold its changes. Subtract that offset in the environment.",
            stacklevel=1,
        )
    is_faint = varies & (spread < 1e-2 * np.maximum(np.abs(mean), 0.1))
    is_offset = np.abs(mean) > 10 * np.maximum(spread, 1)
    odd = np.flatnonzero(is_faint | is_offset | (np.hypot(mean, spread) > 30))
    return tuple((int(i), float(mean[i]), float(2 * spread[i] if varies[i] else 1)) for i in odd)


def _reading(env: Any, task: Task, config: Config) -> str:
    own, pictures = _find(env, Conforming), _find(env, Pictures)
    declared = entries(own.observation_space) if own else []
    used: list[Entry] = declared
    if task.has_images:
        side, _, depth = task.observation_shape
        planes = depth // task.frames
        text = f"pictures: {task.frames} frame(s) of {side} x {side}, "
        text += "grey" if planes == 1 else f"with {planes} planes"
        if pictures:
            text, used = f"{text}, from values {pictures.declared}", [pictures.entry]
    else:
        text = f"a vector of {task.observation_shape[0] // task.frames} number(s)"
        text += f", in stacks of {task.frames}" * (task.frames > 1)
        used = vectors.entries if (vectors := _find(env, Vectors)) else []
        kinds = gym.spaces.Discrete, gym.spaces.MultiDiscrete
        if not used or any(isinstance(entry.space, kinds) for entry in used):
            text += ", with categories one-hot"
        used = used or [entry for entry in declared if entry.key in ("image", "direction")]
        if task.rescaled and config.encoder == "default":
            text += f"; {len(task.rescaled)} of unusual size are standardised"
    left = [e.key for e in declared if not any(u.path[: len(e.path)] == e.path for u in used)]
    return f"Observations are read as {text}." + f" Left out: {', '.join(left)}." * bool(left)
