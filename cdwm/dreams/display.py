"""A dream's film and its table."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import torch
from PIL import Image, ImageColor, ImageDraw
from tabulate import tabulate
from torch import Tensor

from cdwm.devices.arrays import Array
from cdwm.runs.films import save_gif
from cdwm.style import DRIFT_COLOUR, EFFECT_COLOUR

_SIDE, _GAP, _LINE = 192, 8, 24  # pixels
_MILLISECONDS = 160
_TITLES = {
    "the real game": "black",
    "the dream, same actions": "black",
    "the dream, f_env alone": DRIFT_COLOUR,
    "what f_agent adds": EFFECT_COLOUR,
}


def summary(found: dict[str, Any]) -> str:
    is_picture = "pixel_r2" in found
    rows = [(0, found["decoder_r2"], None)]
    pairs = zip(found["pixel_r2" if is_picture else "feature_r2"], found["still_r2"], strict=True)
    rows += [(k, *pair) for k, pair in enumerate(pairs, 1)]
    what, usual = ("picture", "median frame") if is_picture else ("features", "mean observation")
    table = tabulate(rows, ["imagined steps", "the dream", "a still frame"], floatfmt=".2f")
    title = f"Share of the {what} explained: 1 is all, 0 is as good as the {usual}."
    return f"{title}\nBelow 0 is worse than that.\n\n{table}"


def difference(full: Tensor, alone: Tensor, background: Tensor, scale: float) -> Array:
    """Orange where the full dream has something that the other lacks, and blue for the reverse."""
    more = ((full - background).abs() - (alone - background).abs()).mean(-1, keepdim=True)
    orange, blue = (torch.tensor(ImageColor.getrgb(x)) for x in (EFFECT_COLOUR, DRIFT_COLOUR))
    strength = (6 * more.abs() / scale).clamp(max=6).floor() / 6
    return (240 + strength * (torch.where(more > 0, orange, blue) - 240)).byte().numpy()


def save_film(
    scenes: Iterable[tuple[list[Array], str]], path: str | Path, titles: dict[str, str] = _TITLES
) -> None:
    """Each scene is its panels and its caption. `titles` has each panel's, with its colour."""
    save_gif([_compose(*scene, titles) for scene in scenes], path, _MILLISECONDS)


def _compose(panels: list[Array], caption: str, titles: dict[str, str]) -> Image.Image:
    page = Image.new("RGB", (len(panels) * (_SIDE + _GAP) + _GAP, _SIDE + 2 * _LINE), "white")
    draw = ImageDraw.Draw(page)
    for index, (panel, (title, colour)) in enumerate(zip(panels, titles.items(), strict=True)):
        left = _GAP + index * (_SIDE + _GAP)
        image = Image.fromarray(panel // 12 * 12)  # fewer shades make a smaller file
        page.paste(image.resize((_SIDE, _SIDE), Image.Resampling.NEAREST), (left, _LINE))
        draw.text((left, _LINE / 2), title, colour, anchor="lm", font_size=14)
    draw.text((_SIDE + 2 * _GAP, _SIDE + 1.5 * _LINE), caption, "#555", anchor="lm", font_size=14)
    return page.quantize(64, Image.Quantize.MAXCOVERAGE, dither=Image.Dither.NONE)
