"""Films of an agent's play, as GIFs."""

import itertools
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image, ImageDraw

from cdwm.agent import Agent
from cdwm.devices.arrays import Array
from cdwm.devices.setup import using_threads
from cdwm.envs import Env, EnvSource
from cdwm.envs.inspection import action_names, screen
from cdwm.errors import InputError
from cdwm.runs.loading import Run, agent_and_env
from cdwm.runs.play import Game, masks, observations, opened, play
from cdwm.style import EFFECT_COLOUR
from cdwm.validation import check_between

_MAX_FRAMES = 3_000
_HEIGHT, _NAMES, _BAR, _GAP, _HEADER = 315, 85, 90, 12, 22  # pixels


def save_gif(frames: list[Image.Image], path: str | Path, milliseconds: float) -> None:
    try:
        frames[0].save(
            path, "GIF", save_all=True, append_images=frames[1:], duration=milliseconds, loop=0
        )
    except OSError as error:
        raise InputError(f"Cannot save a GIF as {path}: {error.strerror}.") from error


def check_place(path: str | Path) -> None:
    if Path(path).is_dir() or not Path(path).parent.is_dir():
        raise InputError(f"Cannot save a GIF as {path}: give a file in a folder that exists.")


class Reel:
    def __init__(self, env: Env) -> None:
        if env.render_mode is None and "rgb_array" in (env.metadata.get("render_modes") or ()):
            env.unwrapped.render_mode = "rgb_array"  # its constructor could not be told
        self.env = env
        self.frames: list[Image.Image] = []

    def screen(self) -> Image.Image:
        if (picture := screen(self.env)) is None:
            raise InputError(
                "This environment draws no pictures, so it cannot make a GIF. It needs the "
                "render_mode 'rgb_array', and any package that it draws with."
            )
        return Image.fromarray(picture)

    def add(self, picture: Image.Image | None = None) -> None:
        """Keep a picture; by default, what the environment shows now."""
        if len(self.frames) < _MAX_FRAMES:
            picture = picture or self.screen()
            if self.frames:  # a GIF has one size
                picture = picture.resize(self.frames[0].size, Image.Resampling.NEAREST)
            self.frames.append(picture.quantize(method=Image.Quantize.FASTOCTREE))

    def save(self, path: Path) -> None:
        rate: Any = self.env.metadata.get("render_fps")
        rate = float(rate) if isinstance(rate, Real) and float(rate) > 0 else 15
        save_gif(self.frames, path, min(max(20, 1000 / rate), 1000))


def film(
    run: Run | Agent | str | Path,
    gif: str | Path,
    env: EnvSource | None = None,
    *,
    steps: int = 300,
    skip: int = 0,
    seed: int = 0,
    trust: bool = False,
) -> None:
    """Save `steps` steps of an episode, after its first `skip`, with the bonus and the visits."""
    agent, source = agent_and_env(run, env, trust)
    check_between("steps", steps, 1, _MAX_FRAMES)
    check_place(gif)
    rng, actions = np.random.default_rng([seed, 4]), torch.arange(agent.task.num_actions)
    starts, taken = iter([{"seed": seed}]), itertools.count()

    def choose(games: list[Game]) -> Array:
        state = agent.encode(observations(games))
        plan = agent.plan(state, rng=rng, action_mask=masks(games))
        if next(taken) >= skip:
            bonus = agent.bonus_of(state.expand(len(actions), -1), actions.to(agent.device))
            visits = plan.visits[0] / plan.visits.max()
            bars = {"agency bonus": bonus.nan_to_num().cpu().numpy(), "search visits": visits}
            reel.add(_with_bars(reel.screen(), names, int(plan.action[0]), bars))
        return plan.action

    with opened(agent, source, 1, drawn=1) as envs, using_threads(agent.config.threads):
        reel, names = Reel(envs[0]), action_names(envs[0], len(actions))
        for _ in play(envs, lambda _: next(starts, {}), choose):
            if len(reel.frames) == steps:
                break
        reel.save(Path(gif))


def _with_bars(
    screen: Image.Image, names: list[str], chosen: int, bars: dict[str, Array]
) -> Image.Image:
    width = round(screen.width * _HEIGHT / screen.height)
    frame = Image.new("RGB", (width + _GAP + _NAMES + len(bars) * (_BAR + _GAP), _HEIGHT), "white")
    frame.paste(screen.resize((width, _HEIGHT), Image.Resampling.NEAREST))
    draw, row = ImageDraw.Draw(frame), min(30, (_HEIGHT - _HEADER) / len(names))
    middles = _HEADER + row * (np.arange(len(names)) + 0.5)
    top = middles[chosen] - row / 2
    draw.rectangle((width + _GAP / 2, top, frame.width, top + row), "#FFF2B3")
    for name, middle in zip(names, middles, strict=True):
        draw.text((width + _GAP, middle), name, "black", anchor="lm", font_size=12)
    for column, ((title, values), colour) in enumerate(
        zip(bars.items(), (EFFECT_COLOUR, "#555555"), strict=True)
    ):
        left = width + _GAP + _NAMES + column * (_BAR + _GAP)
        draw.text((left, 4), title, colour, font_size=12)
        for length, middle in zip(values.clip(0, 1) * _BAR, middles, strict=True):
            draw.rectangle((left, middle - row / 3, left + length, middle + row / 3), colour)
    return frame
