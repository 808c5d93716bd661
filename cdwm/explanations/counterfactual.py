"""Eq. 3 as a structural causal model: abduction, action, prediction (Pearl, 2009).

A step's noise is what happened minus what the model expected. A counterfactual keeps that noise,
and changes the actions. Rewards and endings have noise of their own, which is kept too.

Part of that noise is luck, and part is the model's own error in that state. The error says nothing
of a state far away, and added there it drives a rollout astray. So noise may have a finite `reach`.
"""

import math
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from cdwm.agent import Agent
from cdwm.errors import InputError


class Episode(NamedTuple):
    """Steps that happened. Observations are as `make_env` gives them, and include the last."""

    observations: Any  # [steps + 1, ...]
    actions: Any  # [steps]
    rewards: Any  # [steps]
    terminated: bool = False  # whether it came to an end, and was not just cut short


class Future(NamedTuple):
    """What the model says would have followed. Each field is `[windows, steps, ...]`."""

    state: Tensor
    reward: Tensor  # expected, so it is 0 once the episode is surely over
    lasts: Tensor  # the chance that the episode lasts until this step
    goes_on: Tensor  # and that it then goes on, as the real ending plus the model's change to it


class Evidence:
    """An episode in the model's terms. `reward_scale` is the model's rewards over the episode's."""

    def __init__(self, agent: Agent, episode: Episode, reward_scale: float = 1.0) -> None:
        self.agent, self.reward_scale, self.terminated = agent, reward_scale, episode.terminated
        self.action = agent.as_actions(episode.actions)
        self.reward = torch.as_tensor(episode.rewards, dtype=torch.float32)
        steps = len(episode.observations) - 1
        if not (steps > 0 and self.action.shape == self.reward.shape == (steps,)):
            raise InputError(
                "An episode needs an action and a reward for each step, and one more observation. "
                f"This has {steps + 1} observations, {self.action.numel()} actions and "
                f"{self.reward.numel()} rewards."
            )
        pieces = (episode.observations[row : row + 256] for row in range(0, steps + 1, 256))
        self.state = torch.cat([agent.encode(piece) for piece in pieces])
        self.size = self.state.square().mean().clamp(min=1e-12)
        if not (self.state.isfinite().all() and self.reward.isfinite().all()):
            raise InputError("The episode has an observation or a reward that is not finite.")

    @torch.no_grad()
    def counterfactual(self, starts: Tensor, actions: Tensor, reach: float = math.inf) -> Future:
        """From the steps `starts` `[windows]`, take `actions` `[windows, steps]`, with the noise.

        At a relative squared distance `d` from the real state, it keeps `exp(-d / reach)` of it.
        Past the end of an episode that terminated, nothing is known of the noise, so it is 0.
        """
        model, last = self.agent.model, len(self.action) - 1
        state, lasts, steps = self.state[starts], torch.ones(len(starts)), []
        for step, action in enumerate(actions.T):
            row, seen = (starts + step).clamp(max=last), (starts + step <= last).float()
            real = self.state[row + 1]
            expected = model.dynamics(self.state[row], self.action[row])
            expected_reward, expected_on = model.outcome(expected)
            went_on = ((row < last) | (not self.terminated)).float()
            if not self.terminated:  # a time limit would have come all the same
                lasts = lasts * seen

            distance = (state - self.state[row]).square().mean(-1) / self.size
            kept = (seen * (-distance / reach).exp())[:, None]
            imagined = model.dynamics(state, action)
            reward, goes_on = model.outcome(imagined)  # these heads learned on steps with no noise

            # Differences come first, so that unchanged actions give the real step to the last bit.
            state = (imagined - kept * expected) + kept * real
            reward = (reward - seen * expected_reward) / self.reward_scale + seen * self.reward[row]
            goes_on = ((goes_on - seen * expected_on) + seen * went_on).clamp(min=0)
            steps.append((state, lasts * reward, lasts, goes_on))
            lasts = lasts * goes_on.clamp(max=1)
        return Future(*(torch.stack(part, 1) for part in zip(*steps, strict=True)))

    def real_rewards(self, starts: Tensor, steps: int) -> Tensor:
        """`[windows, steps]`, with zeros past the episode's end."""
        return torch.cat([self.reward, torch.zeros(steps)])[starts[:, None] + torch.arange(steps)]

    @torch.no_grad()
    def credit(self) -> Any:
        """Each action's effect on the discounted return, `[steps]`, beside the no-op's.

        Only that one action is replaced, and the agent then plays on as usual: hence the value.
        In a world with no no-op, it is beside the mean over all actions.
        """
        task, starts = self.agent.task, torch.arange(len(self.action))
        others = range(task.num_actions) if task.noop is None else [task.noop]

        def worth(action: Tensor) -> Tensor:
            state, reward, _, goes_on = (
                x[:, 0] for x in self.counterfactual(starts, action[:, None])
            )
            value = self.agent.model.predict(state)[1] / self.reward_scale
            return reward + self.agent.config.discount * goes_on * value

        instead = torch.stack([worth(torch.full_like(starts, other)) for other in others]).mean(0)
        return np.asarray(worth(self.action) - instead, float)
