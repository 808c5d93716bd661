"""The course's style, and its diagrams."""

import warnings
from collections.abc import Collection
from typing import Any

import pandas
import seaborn
import torch

from cdwm.style import DRIFT_COLOUR, EFFECT_COLOUR, METHOD_COLOURS, new_figure

DRIFT = DRIFT_COLOUR
EFFECT = EFFECT_COLOUR
GREY = "0.55"


def setup() -> None:
    """Set the style. Blue and vermilion are kept for `f_env` and `f_agent`."""
    settings = {"figure.dpi": 90, "legend.frameon": False, "axes.titlesize": "medium"}
    seaborn.set_theme(style="whitegrid", palette=METHOD_COLOURS, font_scale=0.9, rc=settings)
    pandas.set_option("display.precision", 3)
    torch.set_num_threads(1)  # these models are too small to share out
    torch.manual_seed(0)
    warnings.formatwarning = lambda message, *_, **__: f"Warning: {message}\n"  # type: ignore[assignment]


def panels(count: int = 1, height: float = 3.0, **options: Any) -> tuple[Any, Any]:
    """A figure and its axes: one, or a row of `count`."""
    figure, (row,) = new_figure(1, count, (min(10, 2.6 + 3.2 * count), height), **options)
    return figure, row if count > 1 else row[0]


def diagram(
    places: dict[str, tuple[float, float]], arrows: str, hidden: Collection[str] = ()
) -> Any:
    """Boxes at `places`, joined by `arrows` such as `"a -> b; b -> c"`. Hidden ones are dashed."""
    xs, ys = zip(*places.values(), strict=True)
    size = 1.9 * (max(xs) - min(xs) + 1), 0.8 * (max(ys) - min(ys) + 1)
    figure, ((axes,),) = new_figure(1, 1, size)
    axes.set(xlim=(min(xs) - 0.5, max(xs) + 0.5), ylim=(min(ys) - 0.5, max(ys) + 0.5))
    axes.set_axis_off()
    boxes = {}
    for name, place in places.items():
        colour = DRIFT if "f_env" in name else EFFECT if "f_agent" in name else "0.2"
        line = "--" if name in hidden else "-"
        box = dict(boxstyle="round,pad=0.45", fc="white", ec=colour, lw=1.4, ls=line)
        boxes[name] = axes.text(*place, name, ha="center", va="center", color=colour, bbox=box)
    for arrow in arrows.split(";"):
        start, end = (name.strip() for name in arrow.split("->"))
        ends = {"patchA": boxes[start].get_bbox_patch(), "patchB": boxes[end].get_bbox_patch()}
        style = dict(arrowstyle="-|>", color="0.3", lw=1.2, shrinkA=3, shrinkB=3, **ends)
        axes.annotate("", places[end], places[start], arrowprops=style)
    return figure
