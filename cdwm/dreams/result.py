"""`imagine`: roll a model forward with no new pictures, and compare its dream with the game."""

import copy
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from cdwm.agent import Agent
from cdwm.devices.arrays import Array
from cdwm.devices.setup import seeded, using_threads
from cdwm.dreams import display
from cdwm.dreams.decoder import Decoder, fit_decoder, read_decoder, write_decoder
from cdwm.dreams.play import Play, record_play
from cdwm.dreams.vectors import VectorDream, fit_readout
from cdwm.envs import EnvSource, make_env
from cdwm.envs.inspection import action_names
from cdwm.errors import InputError
from cdwm.runs.films import check_place
from cdwm.runs.loading import Run, agent_and_env
from cdwm.validation import LARGEST_SEED, check_between

_MAX_STEPS, _MAX_UPDATES, _MAX_PLAY = 100, 100_000, 20_000
_MAX_PIXELS = 2**28  # kept for training the decoder
_STARTS, _SCORED_PIXELS = 1_024, 2**25  # the most states that a score is measured from
_FILMED = 130  # frames
_CONTRAST, _BRIGHTEST = 2.2, 228  # short of white, so that a bright edge shows on a white page


@dataclass(frozen=True, eq=False)
class Dream:
    """An agent with a decoder, and fresh play that the decoder was not fitted to."""

    agent: Agent = field(repr=False)
    decoder: Decoder = field(repr=False)
    play: Play = field(repr=False)
    action_names: list[str]
    steps: int

    @torch.no_grad()
    def step(
        self, state: Tensor, action: Tensor, f_env: bool = True, f_agent: bool = True
    ) -> Tensor:
        """Eq. 3 on `[batch, latent]`, with either path silenced."""
        drift, effect = self.agent.model.dynamics.split(state, action)
        return state + f_env * drift + f_agent * effect

    def rollout(self, rows: Tensor, steps: int, f_env: bool = True, f_agent: bool = True) -> Tensor:
        """Latents `[steps + 1, rows, latent]` from these rows of the play, under its actions."""
        return self.play.rollout(lambda s, a: self.step(s, a, f_env, f_agent), rows, steps)

    def draw(self, state: Tensor) -> Tensor:
        """Pictures `[batch, height, width, colours]`, from 0 to 255."""
        return self.decoder(state).nan_to_num().clamp(0, 255)

    def picture(self, frame: Tensor) -> Array:
        """Real or drawn frames `[..., colours]` as RGB uint8, with the contrast of the film.

        Every frame gets the same stretch, about the background's usual level. It is for the eye
        only, and no score uses it. Without three colours, their mean is shown as grey.
        """
        level = self.decoder.background.median()
        frame = frame if frame.shape[-1] == 3 else frame.float().mean(-1, keepdim=True)
        stretched = (level / 2 + _CONTRAST * (frame - level)).clamp(0, _BRIGHTEST)
        return stretched.to(torch.uint8).expand(*frame.shape[:-1], 3).contiguous().numpy()

    def to_dict(self) -> dict[str, Any]:
        """Item `k` of each list is for `k + 1` imagined steps; None if no episode is so long.

        Each is the share of the true frame's squared difference from the median frame that is
        explained: by the dream (`pixel_r2`), or by repeating the starting frame (`still_r2`).
        `decoder_r2` is the same for real states, which is about the best that a dream can do.
        """
        play = self.play
        starts = min(_STARTS, _SCORED_PIXELS // play.frame[0].numel())
        rows = torch.from_numpy(np.random.default_rng(0).permutation(len(play.frame))[:starts])
        states, median = self.rollout(rows, self.steps), play.frame[rows].median(0).values

        def explained(guess: Tensor, k: int) -> float | None:
            lasts = play.follows[rows] >= k
            true = play.frame[rows[lasts] + k].float()
            total = (true - median).square().sum()
            return float(1 - (true - guess[lasts]).square().sum() / total) if total else None

        ahead = range(1, self.steps + 1)
        return {
            "pixel_r2": [explained(self.draw(states[k]), k) for k in ahead],
            "still_r2": [explained(play.frame[rows], k) for k in ahead],
            "decoder_r2": explained(self.draw(states[0]), 0),
        }

    def __str__(self) -> str:
        return display.summary(self.to_dict())

    def save_gif(self, path: str | Path) -> None:
        """Four panels: the game, the dream, the dream with `f_env` alone, and their difference."""
        check_place(path)
        display.save_film(self._scenes(), path)

    def _scenes(self) -> list[tuple[list[Array], str]]:
        """Dream after dream through one game, each starting afresh from the real picture."""
        play, background = self.play, self.decoder.background
        # A difference gets full colour at 40% of the contrast of a typical frame's boldest pixel.
        boldest = (play.frame[::8] - background).abs().amax((1, 2, 3))
        scale = 0.4 * float(np.quantile(boldest, 0.5)) + 1
        scenes: list[tuple[list[Array], str]] = []
        row = int(play.follows[0]) // 2  # past the opening, where little moves
        while len(scenes) < _FILMED and row < len(play.frame):
            steps, start = min(self.steps, int(play.follows[row])), torch.tensor([row])
            dreams = (self.rollout(start, steps, f_agent=on)[:, 0] for on in (True, False))
            full, alone = map(self.draw, dreams)
            for k in range(steps + 1):
                adds = display.difference(full[k], alone[k], background, scale)
                action = self.action_names[play.action[row + k - 1]]
                caption = f"imagined step {k}: {action}" if k else "the model sees the real picture"
                shown = map(self.picture, (play.frame[row + k], full[k], alone[k]))
                scenes.append(([*shown, adds], caption))
            row += steps + 1
        return scenes

    def save_decoder(self, path: str | Path) -> None:
        """Keep the decoder, to pass to `imagine` with this same agent."""
        write_decoder(self.decoder, self.agent, path)


def imagine(
    run: Run | Agent | str | Path,
    env: EnvSource | None = None,
    *,
    steps: int = 10,
    seed: int = 0,
    updates: int = 5_000,
    play_steps: int = 3_200,
    decoder: str | Path | None = None,
    progress: bool = False,
    trust: bool = False,
) -> Dream | VectorDream:
    """Fit a decoder to the agent's frozen latents, to show dreams of `steps` steps.

    The fit takes `updates` updates, and is skipped if `decoder` names a file from
    `Dream.save_decoder`. Dreams are then compared with `play_steps` steps of fresh play.
    `trust` is as in `load_run`. An agent that sees vectors gives a `VectorDream`.
    """
    agent, source = agent_and_env(run, env, trust)
    if decoder is not None and not agent.task.has_images:
        raise InputError("This agent sees vectors, so it needs no decoder. Leave that out.")
    check_between("steps", steps, 1, _MAX_STEPS)
    check_between("seed", seed, 0, LARGEST_SEED)
    check_between("updates", updates, 1, _MAX_UPDATES)
    check_between("play_steps", play_steps, 16, _MAX_PLAY)
    agent = copy.deepcopy(agent).cpu()
    # Two streams, so that the fresh play is the same whether the decoder is fitted or read.
    fitting, playing = np.random.default_rng([seed, 5]).spawn(2)
    with using_threads(agent.config.threads), seeded(agent.device, seed):
        network = None if decoder is None else read_decoder(agent, decoder)
        fresh = record_play(agent, source, play_steps, playing, search=True, progress=progress)
        if not agent.task.has_images:
            return VectorDream(agent, fit_readout(agent, source, fitting), fresh, steps)
        if network is None:
            pixels = int(np.prod(agent.task.observation_shape)) // agent.task.frames
            needed = min(3 * updates + 64, _MAX_PIXELS // pixels)
            varied = record_play(agent, source, needed, fitting, search=False, progress=progress)
            network = fit_decoder(varied, updates, fitting, progress)
    with make_env(source, agent.config) as world:
        names = action_names(world, agent.task.num_actions)
    return Dream(agent, network, fresh, names, steps)
