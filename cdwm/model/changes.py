"""What the image encoder sees of a stack of frames: the last one, and the changes between them."""

import numpy as np
import torch
from torch import Tensor

from cdwm.devices.arrays import Array
from cdwm.devices.compiling import compiled

_EVEN_CHANGE = 8  # grey levels, as a root mean square over the picture


def frame_changes(stacks: Tensor, colours: int, even: bool) -> Tensor:
    """From each frame but the last, subtract the next: `[batch, height, width, frames * colours]`.

    With `even`, each change is divided by its own size. Otherwise a flash of the whole screen
    would drown every sprite, in batch norm.
    """
    recorded = torch.compiler.is_compiling() or torch.jit.is_tracing()  # neither can see into numba
    if stacks.is_cpu and stacks.dtype == torch.uint8 and not recorded:
        return _on_cpu(stacks, colours, even)
    frames = stacks.float()
    change = frames[..., :-colours] - frames[..., colours:]
    if even:
        change = change * (_EVEN_CHANGE / (change.square().mean((1, 2), True).sqrt() + 1))
    return torch.cat([change, frames[..., -colours:]], -1)


def _on_cpu(stacks: Tensor, colours: int, even: bool) -> Tensor:
    """The same, a picture at a time, while it is in the cache."""
    result = stacks.new_empty(stacks.shape, dtype=torch.float32)
    rows = stacks.contiguous().flatten(2).numpy()  # whole rows vectorise
    width, depth = stacks.shape[2:]
    is_change = np.tile(np.arange(depth) < depth - colours, width).astype(np.float32)
    out, scratch = result.flatten(2).numpy(), np.empty_like(is_change)
    _fill(rows, is_change, depth, colours, even, scratch, out)
    return result


@compiled
def _fill(
    stacks: Array, is_change: Array, depth: int, colours: int, even: bool, column: Array, out: Array
) -> None:
    """`stacks` and `out` are `[batch, height, length]`; `is_change` and `column` are `[length]`."""
    batch, height, length = stacks.shape
    for picture in range(batch):
        column[:] = 0  # first each column's sum of squares, and then its gain
        for y in range(height):
            row, ahead, change = stacks[picture, y], stacks[picture, y, colours:], out[picture, y]
            for x in range(length - colours):
                change[x] = np.float32(row[x]) - is_change[x] * np.float32(ahead[x])
                column[x] += change[x] * change[x]
            for x in range(length - colours, length):
                change[x] = row[x]
        if not even:
            continue
        for channel in range(depth):
            size = np.sqrt(column[channel::depth].mean() / height)
            column[channel::depth] = _EVEN_CHANGE / (size + 1) if is_change[channel] else 1
        for y in range(height):
            change = out[picture, y]
            for x in range(length):
                change[x] *= column[x]
