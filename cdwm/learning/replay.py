"""The replay buffer D of Algorithm 1: one ring of steps per environment, each frame kept once."""

from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from cdwm.devices.arrays import Array, to_device
from cdwm.task import Task

_RINGS = "frame", "age", "action", "reward", "terminal", "acted", "forbidden"


class Segments(NamedTuple):
    """Runs of consecutive slots, each field `[segments, length, ...]`."""

    observation: Array | Tensor  # a tensor if the replay is on a device
    action: Array  # taken after seeing the observation
    reward: Array  # received for that action
    terminal: Array  # nothing after that action counts: a real ending, not a time limit
    acted: Array  # false where the next slot is no successor, as at an episode's last observation
    mask: Array | None = None  # the actions that were allowed; None if all always were


class Replay:
    """A slot holds an observation and, once it is taken, the action that followed."""

    def __init__(self, task: Task, capacity: int, num_envs: int) -> None:
        self.task = task
        # An episode's last observation takes a slot of its own, hence the spare eighth.
        self.length = -(-capacity * 9 // (8 * num_envs)) + task.frames
        slots = num_envs, self.length
        *image, depth = task.observation_shape
        self.frame_depth = depth // task.frames
        dtype = np.uint8 if task.has_images else np.float32
        self.frame = np.zeros((*slots, *image, self.frame_depth), dtype)
        self.age = np.zeros(slots, np.int64)  # steps since the episode began
        self.action = np.zeros(slots, np.int64)
        self.reward = np.zeros(slots, np.float32)
        self.terminal = np.zeros(slots, bool)
        self.acted = np.zeros(slots, bool)
        self.forbidden = np.zeros((*slots, task.num_actions), bool)
        self.written = np.zeros(num_envs, np.int64)
        self.scale = 1.0  # what rewards are multiplied by as they are stored
        self.rewards_held = 0  # stored steps whose reward is not zero

    def start(self, env: int, observation: Array, mask: Array | None = None) -> None:
        """Begin an episode. `mask` `[actions]` is true for the actions that are allowed now."""
        self._write(env, observation, 0, mask)

    def add(
        self,
        env: int,
        action: int,
        reward: float,
        terminal: bool,
        observation: Array,
        mask: Array | None = None,
    ) -> None:
        """Record an action, and the reward, the observation and the mask that it led to."""
        slot = env, (self.written[env] - 1) % self.length
        self.action[slot], self.reward[slot] = action, self.scale * reward
        self.terminal[slot], self.acted[slot] = terminal, True
        self.rewards_held += bool(self.reward[slot])
        self._write(env, observation, self.age[slot] + 1, mask)

    def _write(self, env: int, observation: Array, age: int, mask: Array | None) -> None:
        slot = env, self.written[env] % self.length
        self.rewards_held -= bool(self.acted[slot] and self.reward[slot])
        self.frame[slot] = observation[..., -self.frame_depth :]
        self.age[slot], self.acted[slot] = age, False
        self.forbidden[slot] = False if mask is None else ~mask
        self.written[env] += 1

    def rescale(self, scale: float) -> None:
        self.reward[:] = self.reward * np.float64(scale / self.scale)
        self.scale = scale

    def _masks(self, slots: tuple[Array, Array]) -> Array | None:
        forbidden = self.forbidden[slots]
        return ~forbidden if forbidden.any() else None

    def newest_masks(self) -> Array | None:
        """The actions that each environment allows now, `[envs, actions]`. None if that is all."""
        return self._masks((np.arange(len(self.written)), (self.written - 1) % self.length))

    def newest_age(self, env: int) -> int:
        """How many steps into its episode the newest observation is."""
        return int(self.age[env, (self.written[env] - 1) % self.length])

    def sample(
        self, rng: np.random.Generator, count: int, length: int, starts: int, rewarded: int = 0
    ) -> Segments:
        """Draw `count` segments of `length` consecutive steps.

        An unroll can begin at any of a segment's first `starts` places, and every stored step is
        equally likely to land in one. For that, a segment may overhang either end of a ring;
        `acted` is false there.
        Up to `rewarded` of the segments are instead placed so that they lead up to a reward.
        """
        oldest = self._oldest()
        choices = self.written - oldest + starts - 2
        env = rng.choice(len(choices), count, p=choices / choices.sum())[:, None]
        wanted = oldest[env] - (starts - 1) + rng.integers(choices[env]) + np.arange(length)
        if rewarded:
            ring, time = self._draw_rewards(rng, rewarded)
            first = time - rng.integers(starts // 2, starts, len(time))
            env[: len(ring), 0], wanted[: len(ring)] = ring, first[:, None] + np.arange(length)
        time = wanted.clip(oldest[env], self.written[env] - 1)
        slots = env, time % self.length
        acted = self.acted[slots] & (time == wanted)
        acted[:, -1] = False
        played = self.action[slots], self.reward[slots], self.terminal[slots], acted
        return Segments(self.observations(env, time), *played, self._masks(slots))

    def _oldest(self) -> Array:
        """Each ring's oldest usable step. In a full ring, the very oldest have lost frames."""
        wrapped = self.written > self.length
        return np.where(wrapped, self.written - self.length + self.task.frames - 1, 0)

    def stored_steps(self) -> tuple[Array, Array]:
        """The ring and the time of every step that can be replayed."""
        time = self._oldest()[:, None] + np.arange(self.length)
        acted = np.take_along_axis(self.acted, time % self.length, 1)
        ring, place = np.nonzero(acted & (time < self.written[:, None]))
        return ring, time[ring, place]

    def draw_slots(self, rng: np.random.Generator, count: int) -> tuple[Array, Array]:
        """The rings and times of `count` random slots. Not all hold a step: see `acted`."""
        ring = rng.integers(len(self.written), size=count)
        return ring, rng.integers(self._oldest()[ring], self.written[ring])

    def newest(self, count: int, rng: np.random.Generator) -> tuple[Array | Tensor, Array]:
        """The last steps of each ring, `count` in all at most, in random order.

        Returns the observations before and after each `[steps, 2, ...]`, and the actions `[steps]`.
        """
        ring, time = self.stored_steps()
        new = time >= self.written[ring] - 1 - max(count // len(self.written), 1)
        rows = rng.permutation(np.flatnonzero(new))
        ring, time = ring[rows], time[rows]
        observations = self.observations(ring[:, None], time[:, None] + np.arange(2))
        return observations, self.action[ring, time % self.length]

    def observations(self, env: Array, time: Array) -> Array | Tensor:
        """Stacks are rebuilt from frames, repeating an episode's first frame as its env does."""
        age = self.age[env, time % self.length]
        steps_back = np.minimum(np.arange(self.task.frames)[::-1], age[..., None])
        return self._stack(env, (time[..., None] - steps_back) % self.length)

    def _draw_rewards(self, rng: np.random.Generator, most: int) -> tuple[Array, Array]:
        """The rings and times of up to `most` different rewards, at most half of them of each sign.

        Each sign has its own quota, so that common losses cannot crowd out the first points won.
        """
        kinds = (np.flatnonzero(self.acted & (sign * self.reward > 0)) for sign in (1, -1))
        drawn = [rng.choice(kind, min(most // 2, len(kind)), replace=False) for kind in kinds]
        ring, slot = np.divmod(np.concatenate(drawn), self.length)
        newest = self.written[ring] - 1
        return ring, newest - (newest - slot) % self.length

    def _stack(self, env: Array, slots: Array) -> Array | Tensor:
        """Rings `[segments, 1]` and slots `[segments, length, frames]` to observations."""
        stacks = np.empty((*slots.shape[:2], *self.task.observation_shape), self.frame.dtype)
        for stack, ring, its_slots in zip(stacks, env[:, 0], slots, strict=True):
            frames = list(self.frame[ring, its_slots.T])
            if self.frame.shape[-1] == 3:  # numpy copies a plane far quicker than triples of bytes
                frames = [plane for frame in frames for plane in np.split(frame, 3, axis=-1)]
            np.concatenate(frames, axis=-1, out=stack)
        return stacks

    def state_dict(self) -> dict[str, Any]:
        rings = {name: getattr(self, name)[:, : self.written.max()] for name in _RINGS}
        return rings | {"written": self.written, "scale": self.scale}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.written[:], self.scale = state["written"], state["scale"]
        for name in _RINGS:
            getattr(self, name)[:, : self.written.max()] = state[name]
        self.rewards_held = int(np.count_nonzero(self.reward[self.acted]))


class DeviceReplay(Replay):
    """Keeps its frames on a GPU too. Each is sent there once, and is stacked there."""

    def __init__(self, task: Task, capacity: int, num_envs: int, device: torch.device) -> None:
        super().__init__(task, capacity, num_envs)
        self.mirror = torch.zeros_like(torch.from_numpy(self.frame), device=device)

    def _write(self, env: int, observation: Array, age: int, mask: Array | None) -> None:
        slot = env, int(self.written[env] % self.length)
        super()._write(env, observation, age, mask)
        self.mirror[slot] = to_device(self.frame[slot], self.mirror.device)

    def _stack(self, env: Array, slots: Array) -> Tensor:
        index = to_device(env[..., None] * self.length + slots, self.mirror.device)
        return self.mirror.flatten(0, 1)[index].movedim(2, -2).flatten(-2).contiguous()

    def load_state_dict(self, state: dict[str, Any]) -> None:
        super().load_state_dict(state)
        self.mirror.copy_(torch.from_numpy(self.frame))
