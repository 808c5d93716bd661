"""The study of exploration: what each bonus found, and where its agents went."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from cdwm.errors import InputError
from cdwm.experiments.tables import compared, outcomes, stacked
from cdwm.reports.intervals import mean_interval
from cdwm.runs.files.folder import VISITS
from cdwm.style import EFFECT_COLOUR, new_figure, plotting_style

_PAIRED = ["seeds", "mean", "difference", "low", "high"]
_MEASURES = {
    "score": "final score",
    "rewards_found": "rewards found in training",
    "world_states": "true states visited",
}


def findings(folder: str | Path, baseline: str | None = None) -> Any:
    """Each measure's mean by world and method, with a 95% t interval from `low` to `high`.

    With a `baseline`, the interval is of the difference from that method, paired by seed.
    `rewarded` runs found a reward. Only they have a `first_reward`, so it is not compared.
    """
    runs, tables = outcomes(folder), {}
    for name in (name for name in (*_MEASURES, "first_reward") if name in runs):
        values = runs.groupby(["game", "method"])[name]
        table = values.agg(seeds="count", mean="mean")
        if baseline is None:
            table[["low", "high"]] = [mean_interval(x.dropna()) or [np.nan] * 2 for _, x in values]
        elif name != "first_reward":
            table = compared(runs, name, baseline).reindex(columns=_PAIRED)
        tables[name] = table
    rewarded = runs.groupby(["game", "method"]).rewarded.sum()
    return pd.concat(tables, names=["measure"]).join(rewarded, on=["game", "method"])


def bonuses(folder: str | Path, baseline: str | None = None) -> Any:
    """`findings`, drawn: a row for each world, and a column for each measure."""
    table = findings(folder, baseline).reset_index().query("measure != 'first_reward'")
    games, names, methods = (list(table[name].unique()) for name in ("game", "measure", "method"))
    shown = "difference" if "difference" in table else "mean"
    with plotting_style():
        size = 10, 0.5 + len(games) * (0.9 + 0.22 * len(methods))
        figure, grid = new_figure(len(games), len(names), size, sharey=True)
        for (game, name), rows in table.groupby(["game", "measure"]):
            axes = grid[games.index(game), names.index(name)]
            places = rows.method.map(methods.index)
            axes.plot(rows[shown], places, "o", color=EFFECT_COLOUR)
            axes.hlines(places, rows.low, rows.high, EFFECT_COLOUR)
            axes.set_yticks(range(len(methods)), methods)
            axes.set(title=game, xlabel=_MEASURES[name], ylim=(len(methods) - 0.5, -0.5))
            if shown == "difference":
                axes.axvline(0, color="black", linestyle=":", linewidth=0.8)
        what = f"Differences from {baseline}, paired by seed" if shown == "difference" else "Means"
        figure.suptitle(f"{what}, with 95% intervals", fontsize="medium")
    return figure


def visits(folder: str | Path) -> Any:
    """Maps of the steps taken in each place, as a mean over seeds. White was never visited."""
    table = stacked(folder, VISITS).astype({"x": int, "y": int})
    games, methods = sorted(set(table.game)), sorted(set(table.method))
    with plotting_style():
        from matplotlib.colors import LogNorm

        size = 1.5 + 2.8 * len(games), 1.2 + 1.1 * len(methods)
        figure, grid = new_figure(len(methods), len(games), size)
        for axes in grid.flat:
            axes.set(xticks=[], yticks=[])
        seeds = table.groupby(["game", "method"]).seed.transform("nunique")
        table["visits"] /= seeds
        shades = LogNorm(1 / seeds.max(), table.steps.max())
        for game, panels in zip(games, grid.T, strict=True):
            own = table[table.game == game]
            x, y = own.x - own.x.min(), own.y - own.y.min()
            if (x.max() + 1) * (y.max() + 1) > 10**6:
                raise InputError(f"The places of {game} are too far apart for a map.")
            panels[0].set_title(game, fontsize="medium")
            for method, axes in zip(methods, panels, strict=True):
                counts, rows = np.zeros((y.max() + 1, x.max() + 1)), own.method == method
                np.add.at(counts, (y[rows], x[rows]), own.visits[rows])
                image = axes.imshow(counts, cmap="viridis", norm=shades)
        for method, axes in zip(methods, grid[:, 0], strict=True):
            axes.set_ylabel(method, rotation=0, ha="right", va="center")
        label = "steps taken there, as a mean over seeds (white: none)"
        figure.colorbar(image, ax=grid, location="bottom", aspect=50, format="%g", label=label)
    return figure
