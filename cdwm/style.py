"""What every table and figure shares. Names from a user's data are shown, never interpreted."""

import contextlib
from collections.abc import Iterator
from typing import Any

from tabulate import tabulate

from cdwm.errors import InputError, printable

DRIFT_COLOUR, EFFECT_COLOUR = "#0072B2", "#D55E00"  # of Okabe and Ito's colour-blind-safe set
METHOD_COLOURS = "#000000", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#999999"  # its others


def aligned(rows: list[list[str]]) -> str:
    """Rows of text as a table for the terminal."""
    cells = [[printable(cell) for cell in row] for row in rows]
    return tabulate(cells, tablefmt="plain", disable_numparse=True)


@contextlib.contextmanager
def plotting_style() -> Iterator[Any]:
    """Yields seaborn, which is imported only now: training does not need it."""
    try:
        import matplotlib
        import seaborn
    except ImportError as error:
        raise InputError("Figures need seaborn. Install it, or cdwm's extra `plots`.") from error
    with seaborn.axes_style("whitegrid"), matplotlib.rc_context({"text.parse_math": False}):
        yield seaborn


def new_figure(
    rows: int, columns: int, size: tuple[float, float], **options: Any
) -> tuple[Any, Any]:
    """A figure and its `[rows, columns]` axes. A notebook shows it once, when it is returned."""
    from matplotlib import pyplot

    figure, grid = pyplot.subplots(
        rows, columns, figsize=size, squeeze=False, layout="constrained", **options
    )
    pyplot.close(figure)
    return figure, grid
