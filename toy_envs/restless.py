"""MiniGrid's DoorKey, in a room where things also happen by themselves."""

import contextlib
from collections.abc import Iterator
from typing import Any

import numpy as np
from minigrid.core.constants import COLOR_NAMES, DIR_TO_VEC
from minigrid.core.world_object import Ball, Floor
from minigrid.envs import DoorKeyEnv


class RestlessDoorKey(DoorKeyEnv):
    """At every step, `ghosts` blue balls wander and `lamps` floor tiles take a random colour.

    They are only seen: they block nothing, and hide nothing. So the task is exactly DoorKey's,
    but a view seldom repeats, and it changes whatever the agent does.
    """

    def __init__(self, size: int = 6, ghosts: int = 3, lamps: int = 6, **options: Any) -> None:
        super().__init__(size=size, **options)
        self.ghosts, self.lamps = np.ones((ghosts, 2), int), np.ones((lamps, 2), int)
        self.colours: list[str] = []

    def _gen_grid(self, width: int, height: int) -> None:
        super()._gen_grid(width, height)
        self.ghosts = self.np_random.integers(1, width - 1, self.ghosts.shape)
        self.lamps = self.np_random.integers(1, width - 1, self.lamps.shape)
        self._stir()

    def step(self, action: Any) -> Any:
        self._stir()
        return super().step(action)

    def _stir(self) -> None:
        moves = self.np_random.choice(DIR_TO_VEC, len(self.ghosts))
        self.ghosts = (self.ghosts + moves).clip(1, self.width - 2)
        self.colours = self.np_random.choice(COLOR_NAMES, len(self.lamps)).tolist()

    @contextlib.contextmanager
    def _shown(self) -> Iterator[None]:
        """In this block the ghosts and lamps are on the grid, wherever a cell is empty."""
        cells = list(self.grid.grid)
        things = [Ball("blue") for _ in self.ghosts] + [Floor(colour) for colour in self.colours]
        for (x, y), thing in zip([*self.ghosts, *self.lamps], things, strict=True):
            if self.grid.get(x, y) is None:
                self.grid.set(x, y, thing)
        yield
        self.grid.grid = cells

    def gen_obs(self) -> Any:
        with self._shown():
            return super().gen_obs()

    def get_frame(self, *arguments: Any, **options: Any) -> Any:
        with self._shown():
            return super().get_frame(*arguments, **options)
