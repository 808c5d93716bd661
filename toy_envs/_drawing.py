"""Pictures of the toy worlds, in numpy alone."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
_HEIGHT, _WIDTH = 128, 256
_COLOURS = [(0, 114, 178), (213, 94, 0), (0, 158, 115), (204, 121, 167)]  # Okabe and Ito's


def enlarge(grey: Array, factor: int) -> Array:
    """Grey cells `[rows, columns]` to an RGB picture."""
    return grey.astype(np.uint8).repeat(factor, 0).repeat(factor, 1)[..., None].repeat(3, 2)


def draw_history(states: Array, horizon: int) -> Array:
    """Each dimension of `[steps, dimensions]` as a line over time, with zero in grey."""
    picture = np.full((_HEIGHT, _WIDTH, 3), 255, np.uint8)
    picture[_HEIGHT // 2] = 200
    limit = max(2.0, np.abs(states).max())
    times = np.linspace(0, len(states) - 1, 8 * _WIDTH)
    columns = (times / max(horizon, len(states) - 1) * (_WIDTH - 2)).astype(int)
    for index, values in enumerate(states.T):
        line = np.interp(times, np.arange(len(states)), values)
        rows = ((1 - line / limit) / 2 * (_HEIGHT - 2)).astype(int)
        for down, right in np.ndindex(2, 2):
            picture[rows + down, columns + right] = _COLOURS[index % len(_COLOURS)]
    return picture
