"""Probe environments, each simple enough that its right answer is plain."""

import gymnasium as gym
import numpy as np

from cdwm import Config
from cdwm.learning.reanalysis import build_pool, draw_steps

QUICK = dict(steps=200, warmup_steps=80, pool_size=128, log_every=40, eval_episodes=2, device="cpu")
QUICK_FLAGS = ["--preset", "tiny", *(f"--{name}={value}" for name, value in QUICK.items())]


def quick(**settings):
    return Config.from_preset("tiny", **QUICK | settings)


def pool_of(replay, agent, rng):
    return build_pool(draw_steps(replay, agent, rng), agent, rng)


class Counter(gym.Env):
    """Shows `[identity, step]` and pays `10 step + action`, so a record proves its own origin."""

    metadata = {"noop_action": 0}  # noqa: RUF012

    def __init__(self, length=5, identity=0, ending="terminated"):
        self.length, self.identity, self.ending = length, identity, ending
        self.action_space = gym.spaces.Discrete(3)
        self.observation_space = gym.spaces.Box(-np.inf, np.inf, (2,), np.float32)

    def observe(self):
        return np.array([self.identity, self.time], np.float32)

    def pay(self, action):
        return 10.0 * self.time + action

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time = 0
        return self.observe(), {}

    def step(self, action):
        reward = self.pay(action)
        self.time += 1
        over = self.time == self.length
        terminated = over and self.ending == "terminated"
        return self.observe(), reward, terminated, over and not terminated, {}


class PictureCounter(Counter):
    """The same, with the two numbers as the top and bottom halves of a picture."""

    def __init__(self, *args):
        super().__init__(*args)
        self.observation_space = gym.spaces.Box(0, 255, (16, 16), np.uint8)

    def observe(self):
        return np.repeat([self.identity, self.time], 128).reshape(16, 16).astype(np.uint8)


class Wage(Counter):
    """Pays 1 a step."""

    def pay(self, action):
        return 1.0


class Standstill(Wage):
    """Pays 1 a step and always looks the same."""

    def observe(self):
        return np.zeros(2, np.float32)


class Static(Counter):
    """Shows noise and pays nothing: only a collapsed latent can be predicted."""

    def __init__(self):
        super().__init__(length=50)
        self.observation_space = gym.spaces.Box(-np.inf, np.inf, (16,), np.float32)

    def observe(self):
        return self.np_random.normal(size=16).astype(np.float32)

    def pay(self, action):
        return 0.0


class Showing(Wage):
    """Declares `space`, and shows whatever `draw` makes from its random generator."""

    def __init__(self, space, draw, length=5):
        super().__init__(length)
        self.observation_space, self.draw = space, draw

    def observe(self):
        return self.draw(self.np_random)
