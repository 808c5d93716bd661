"""A fit as text, as HTML and as a figure. Names from the user's data always stay plain text."""

from html import escape
from typing import Any, NamedTuple

import numpy as np
from tabulate import tabulate

from cdwm.devices.arrays import Array
from cdwm.errors import printable
from cdwm.style import DRIFT_COLOUR, EFFECT_COLOUR, aligned, new_figure, plotting_style

_PLOTTED_COLUMNS = 8


class Estimates(NamedTuple):
    title: str
    names: list[str]  # of the dimensions
    labels: list[str]  # of the estimates
    values: Array  # [value, low, high] x [estimates] x [dimensions]
    of_change: bool  # otherwise, of an outcome


def _cells(table: Estimates) -> list[list[str]]:
    rounding = 1e-13 * np.nanmax(np.abs(table.values), (0, 1))
    values = np.where(np.abs(table.values) < rounding, 0, table.values).transpose(1, 2, 0)
    rows = ([label, *map(_cell, row)] for label, row in zip(table.labels, values, strict=True))
    return [["", *table.names], *rows]


def _cell(numbers: Array) -> str:
    """Four significant digits, but no exponent for sums such as earnings."""
    value, low, high = (f"{x:.0f}" if 1e3 <= abs(x) < 1e7 else f"{x:.4g}" for x in numbers)
    return value if np.isnan(numbers).any() else f"{value} [{low}, {high}]"


def as_text(table: Estimates, remarks: list[str]) -> str:
    return "\n".join([table.title, "", aligned(_cells(table)), "", *map(printable, remarks)])


def as_html(table: Estimates, remarks: list[str]) -> str:
    header, *body = _cells(table)
    cells = tabulate(body, header, "html", disable_numparse=True)  # which escapes each cell
    notes = "".join(f"<p>{escape(note)}</p>" for note in remarks)
    # The classes keep a notebook's MathJax away from dollar signs in names.
    return (
        f'<div class="tex2jax_ignore mathjax_ignore"><p><b>{escape(table.title)}</b></p>'
        f"{cells}{notes}</div>"
    )


def plot(
    table: Estimates, dots: dict[str, tuple[Array, Array]], residuals: Array, has_truth: bool
) -> Any:
    """One row of panels for each of the first eight columns. `dots` has each path's x and y."""
    names, labels = table.names[:_PLOTTED_COLUMNS], table.labels
    colours = [DRIFT_COLOUR] + ["0.4" if x[0] == "-" else EFFECT_COLOUR for x in labels[1:]]
    with plotting_style():
        figure, grid = new_figure(len(names), 3, (12, len(names) * max(2.6, 0.25 * len(labels))))
        for column, (name, (means, paths, errors)) in enumerate(zip(names, grid, strict=True)):
            quantity = f"change in {name}" if table.of_change else name
            value, low, high = table.values[..., column]
            means.axvline(0, color="0.8")
            means.hlines(range(len(labels)), low, high, colours)
            means.scatter(value, range(len(labels)), 18, colours)
            means.set_yticks(range(len(labels)), labels)
            means.set(xlabel=f"mean {quantity}, 95% interval", ylim=(len(labels) - 0.5, -0.5))

            for path, colour in ("f_env", DRIFT_COLOUR), ("f_agent", EFFECT_COLOUR):
                x, y = (values[..., column] for values in dots[path])
                paths.scatter(x, y, 4, colour, alpha=0.4, label=path, linewidths=0)
            along = name if table.of_change else f"fitted baseline of {name}"
            if has_truth:
                paths.axline((0, 0), slope=1, color="0.5", linewidth=0.7)
                along = f"true change in {name}"
            paths.set(xlabel=along, ylabel=f"fitted {quantity}")
            paths.legend(markerscale=3, frameon=False)

            errors.hist(residuals[:, column], 50, color="0.6")
            errors.set(xlabel=f"residual of {name}", ylabel="rows")
    return figure
