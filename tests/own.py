"""Parts as a user would write them, in a module that other processes can import."""

import random
from collections import Counter

import numpy as np
import torch
from torch import nn

import cdwm


class SelfTrained(cdwm.Bonus):
    """Has an optimiser, a schedule and a counter, and draws from every global generator."""

    def __init__(self, task, config):
        super().__init__()
        self.net, self.calls = nn.Linear(config.latent_size, 1), 0
        self.net.bias.data.fill_(np.random.random() + random.random())  # noqa: NPY002
        self.offset, self.draws = torch.zeros((), requires_grad=True), np.random.RandomState(0)
        self.optimiser = torch.optim.Adam([self.offset, *self.net.parameters()], 0.05)
        self.schedule = torch.optim.lr_scheduler.StepLR(self.optimiser, 1, 0.5)

    def forward(self, state, effect):
        return self.net(state)[:, 0]

    def update(self, state, effect):
        self.calls += 1
        self.total = getattr(self, "total", 0) + self.draws.rand()
        noise = torch.rand(()) + np.random.random() + random.random()  # noqa: NPY002
        self.optimiser.zero_grad()
        (
            self(state, effect) + self.offset - self.total - self.calls - noise
        ).square().mean().backward()
        self.optimiser.step()
        self.schedule.step()


class Counting(cdwm.Bonus):
    def __init__(self, task, config):
        super().__init__()
        self.counts = Counter()

    def forward(self, state, effect):
        return torch.tensor([(1 + self.counts[key]) ** -0.5 for key in self.keys(state)])

    def keys(self, state):
        return map(tuple, (state[:, :3] > 0).tolist())

    def update(self, state, effect):
        self.counts.update(self.keys(state))

    def get_extra_state(self):
        return {"counts": self.counts}

    def set_extra_state(self, state):
        self.counts = state["counts"]


class Distilled(cdwm.Bonus):
    """Learns to predict the constant 3, through the learner."""

    def __init__(self, task, config):
        super().__init__()
        self.net = nn.Linear(config.latent_size, 1)

    def forward(self, state, effect):
        return self.net(state)[:, 0]

    def learner_loss(self, steps):
        return (self.net(steps.next_state) - 3).square()


class Tied(cdwm.Dynamics):
    def __init__(self, task, config):
        super().__init__()
        self.first, self.second = (nn.Linear(config.latent_size, config.latent_size) for _ in "12")
        self.second.weight = self.first.weight
        self.pushes = nn.Embedding(task.num_actions, config.latent_size)

    def split(self, state, action):
        return self.second(self.first(state).tanh()), self.pushes(action) - self.pushes.weight[0]


class Flat(cdwm.Encoder):
    def __init__(self, task, config):
        super().__init__()
        self.layer = nn.Linear(int(np.prod(task.observation_shape)), config.latent_size)

    def forward(self, observation):
        return self.layer(observation.flatten(1).float()).tanh()


class FirstIsOne(cdwm.Loss):
    def forward(self, states, batch):
        return {"first": 100 * (states[0, :, 0] - 1).square().mean()}


class NotAPart:
    def __init__(self, *_):
        raise AssertionError("It must not be built.")


class Wrapped(cdwm.DualPathDynamics):
    """Leaves the anchor to the library."""

    def __init__(self, task, config):
        super().__init__(config.latent_size, task.num_actions, config.hidden_size)
