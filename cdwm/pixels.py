"""What training does to replayed images `[..., height, width, frames * colours]`."""

import numpy as np
import torch
from torch import Tensor

from cdwm._tree import Array
from cdwm.model import MOTION_CELL

_VISIBLE_CHANGE = 8  # grey levels


def shift_segments(images: Array, max_shift: int, rng: np.random.Generator) -> None:
    """Move each segment of `[segments, length, ...]` by its own offset, in place.

    One offset serves a whole segment: one per image would add a jump to every latent step,
    as large as the effect of an action.
    """
    height, width = images.shape[2:4]
    for segment in images:
        down, right = rng.integers(-max_shift, max_shift + 1, size=2)
        rows = (np.arange(height) - down).clip(0, height - 1)
        columns = (np.arange(width) - right).clip(0, width - 1)
        segment[:] = segment.take(rows, axis=1).take(columns, axis=2)


def motion_map(images: Tensor, frames: int) -> Tensor:
    """Which cells changed between the last two frames: `[batch, ...]` to bool `[batch, cells]`."""
    batch, height, width, depth = images.shape
    rows, columns, colours = height // MOTION_CELL, width // MOTION_CELL, depth // frames
    images = images[:, : rows * MOTION_CELL, : columns * MOTION_CELL]
    before = images[..., -2 * colours : -colours].contiguous()
    after = images[..., -colours:].contiguous()
    change = torch.maximum(before, after) - torch.minimum(before, after)  # uint8 has no sign
    by_row = change.view(batch * rows, MOTION_CELL, -1).amax(1)
    return by_row.view(batch, rows * columns, -1).amax(-1) > _VISIBLE_CHANGE
