"""The dreams of an agent that sees vectors: each predicted feature beside the true one."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from torch import Tensor

from cdwm.agent import Agent
from cdwm.devices.arrays import Array
from cdwm.devices.setup import seeded
from cdwm.dreams import display
from cdwm.dreams.play import Play, record_play
from cdwm.envs import EnvSource
from cdwm.model.networks import mlp
from cdwm.style import EFFECT_COLOUR, new_figure, plotting_style

_FITTED_STEPS, _UPDATES, _BATCH_SIZE = 2_400, 600, 128
_HIDDEN_SIZE, _LEARNING_RATE, _BLUR = 128, 1e-2, 0.1
_DREAMS, _FEATURES = 6, 8  # the most that are drawn


class Readout:
    """A small network from latents `[..., latent]` to features, fitted to real states only.

    A linear map would not do: the encoder is free to fold the world, and often does.
    """

    @torch.enable_grad()
    def __init__(self, latent: Tensor, features: Tensor) -> None:
        self.centre, self.size = latent.mean(0), latent.std(0) + 1e-9
        self.mean, self.spread = features.double().mean(0), features.double().std(0)
        inputs = (latent - self.centre) / self.size
        targets = ((features - self.mean) / (self.spread + 1e-30)).float()
        with seeded(torch.device("cpu"), 0):
            self.network = mlp(latent.shape[1], _HIDDEN_SIZE, features.shape[1], zero_output=True)
            optimiser = torch.optim.Adam(self.network.parameters(), fused=True)
            for update in range(_UPDATES):
                optimiser.param_groups[0]["lr"] = _LEARNING_RATE * (1 - update / _UPDATES)
                rows = torch.randint(len(inputs), (_BATCH_SIZE,))
                # Imagined states lie near the real ones, and not on them.
                blurred = inputs[rows] + _BLUR * torch.randn(_BATCH_SIZE, latent.shape[1])
                optimiser.zero_grad()
                (self.network(blurred) - targets[rows]).square().mean().backward()
                optimiser.step()

    @torch.no_grad()
    def __call__(self, latent: Tensor) -> Array:
        return (self.mean + self.spread * self.network((latent - self.centre) / self.size)).numpy()


def liveliest(features: Array) -> list[int]:
    """The columns of `[steps, features]` that are drawn: those that vary most."""
    return sorted(np.argsort(-np.ptp(features, axis=0), kind="stable")[:_FEATURES])


def fit_readout(agent: Agent, source: EnvSource, rng: np.random.Generator) -> Readout:
    """Half of the play is random, since "what if?" leads where the agent's policy never goes."""
    play = record_play(agent, source, _FITTED_STEPS, rng, search=False, progress=False, wanderers=4)
    return Readout(play.latent, play.frame)


@dataclass(frozen=True, eq=False)
class VectorDream:
    """An agent with a readout of features, and fresh play that the readout was not fitted to."""

    agent: Agent = field(repr=False)
    readout: Readout = field(repr=False)
    play: Play = field(repr=False)
    steps: int

    def features(self, rows: Tensor) -> Array:
        """`[steps + 1, rows, features]`, from these rows of the play and under its actions."""
        return self.readout(self.play.rollout(self.agent.model.dynamics, rows, self.steps))

    def to_dict(self) -> dict[str, Any]:
        """As `Dream.to_dict`, with `feature_r2`: a mean over the features that vary."""
        true, follows = self.play.frame.numpy().astype(float), self.play.follows.numpy()
        dreamt, varies = self.features(torch.arange(len(true))), np.ptp(true, axis=0) > 0

        def explained(guess: Array, k: int) -> float | None:
            if not (len(rows := np.flatnonzero(follows >= k)) and varies.any()):
                return None
            error = np.square(true[rows + k] - guess[rows]).mean(0)
            return float(1 - np.mean(error[varies] / true.var(0)[varies]))

        ahead = range(1, self.steps + 1)
        return {
            "feature_r2": [explained(dreamt[k], k) for k in ahead],
            "still_r2": [explained(true, k) for k in ahead],
            "decoder_r2": explained(dreamt[0], 0),
        }

    def plot(self) -> Any:
        """Dream after dream through the first episode, for the features that vary most."""
        length = min(int(self.play.follows[0]), _DREAMS * self.steps)
        true, starts = self.play.frame[: length + 1].numpy(), range(0, length, self.steps)
        dreamt = self.features(torch.tensor(starts))
        shown = liveliest(true)
        with plotting_style():
            figure, grid = new_figure(len(shown), 1, (9, 0.8 + 1.4 * len(shown)), sharex=True)
            for axes, index in zip(grid[:, 0], shown, strict=True):
                axes.plot(true[:, index], color="black")
                for start, dream in zip(starts, dreamt[..., index].T, strict=True):
                    steps = np.arange(start, min(start + self.steps, length) + 1)
                    axes.plot(steps, dream[: len(steps)], "o-", color=EFFECT_COLOUR, markevery=[0])
                axes.set_ylabel(f"feature {index}")
            axes.set_xlabel("step")
            labels = "the truth", "a dream, from the real observation at its dot"
            figure.legend(axes.lines[:2], labels, loc="outside upper center", ncols=2)
        return figure

    def __str__(self) -> str:
        return display.summary(self.to_dict())
