"""The recorded Atari100k runs in two pictures: what they cost, and how causal they are."""

import re
from pathlib import Path
from typing import Any

import numpy as np

from cdwm.experiments.atari100k import (
    DEVELOPMENT_GAMES,
    SUSPECTS,
    by_game,
    by_run,
    normalised,
    over_seeds,
    published_means,
)
from cdwm.reports.references import published_hours
from cdwm.style import EFFECT_COLOUR, new_figure, plotting_style


def cost_figure(study: str | Path) -> Any:
    """Score against the hours of one run: ours on a CPU, and the paper's Table 6 on a GPU."""
    runs, hours = by_run(study), published_hours()
    games = over_seeds(runs)
    for name in hours:
        theirs = published_means(name)
        games[name] = [normalised(game, theirs[game]) for game in games.index]
    held_out = games.drop(list(DEVELOPMENT_GAMES))
    parts = {
        f"{len(games)} games of Atari100k": games.mean(),
        f"the {len(held_out)} of them that ours was not tuned on": held_out.mean(),
    }
    cpus = sorted({re.sub(r"\(R\)| Processor|,.*", "", line) for line in runs.hardware})
    with plotting_style() as seaborn:
        colours = dict(zip(hours, seaborn.color_palette("dark", len(hours)), strict=True))
        figure, (panels,) = new_figure(1, 2, (10, 4))
        for axes, (title, means) in zip(panels, parts.items(), strict=True):
            ours = means.cpu_seconds / 3600, means.normalised
            star = axes.scatter(*ours, 220, EFFECT_COLOUR, marker="*")
            axes.annotate("ours", ours, (10, 0), textcoords="offset points", va="center")
            # The published agents crowd together, so their names stand in order in the margin.
            ranked = sorted(hours, key=means.get)
            for name, height in zip(ranked, np.linspace(0.1, 0.95, len(hours)), strict=True):
                point, colour = (hours[name], means[name]), colours[name]
                dot = axes.scatter(*point, 30, [colour])
                axes.annotate(
                    "the paper" if name == "CDWM" else name,
                    point,
                    (1.03, height),
                    textcoords="axes fraction",
                    va="center",
                    fontsize="small",
                    color=colour,
                    arrowprops=dict(arrowstyle="-", color=colour, alpha=0.3, relpos=(0, 0.5)),
                )
            axes.set(title=title, xscale="log", xlim=(0.3, 400), ylim=(0, None))
            axes.set_xticks([1, 10, 100], ["1", "10", "100"])
            axes.set(xlabel="hours to train on one game", ylabel="mean score (a human is 1)")
        labels = f"measured, on one CPU core ({' or '.join(cpus)})", "published, for one V100 GPU"
        figure.legend([star, dot], labels, loc="outside lower center", ncols=2, frameon=False)
    return figure


def audit_figure(study: str | Path) -> Any:
    """Each game's `effect_r2`: beside its control, against the model's error, against the score."""
    games = by_game(study).sort_values("effect_r2")
    with plotting_style():
        figure, _ = new_figure(1, 1, (10, max(5, 0.25 * len(games))))
        figure.clear()
        panels = figure.subplot_mosaic([["games", "effect_over_error"], ["games", "above_spr"]])
        axes = panels.pop("games")
        axes.hlines(games.index, games.lookup_r2, games.effect_r2, "0.7")
        axes.plot(games.lookup_r2, games.index, "o", color="0.45", label="a lookup by action")
        axes.plot(games.effect_r2, games.index, "o", color=EFFECT_COLOUR, label="f_agent")
        axes.axvline(0, color="black", linestyle=":", linewidth=0.8)
        axes.set_xlabel("effect_r2: the share of the true effect explained")
        axes.legend(loc="upper left")
        for name, axes in panels.items():
            axes.plot(games[name], games.effect_r2, "o", color=EFFECT_COLOUR)
            axes.set(xlabel=SUSPECTS[name], ylabel="effect_r2")
    return figure
