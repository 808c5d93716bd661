"""One function for each experiment. Each returns a matplotlib figure."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from cdwm.errors import InputError
from cdwm.experiments import measure
from cdwm.experiments.atari100k import PAPERS_PATH
from cdwm.experiments.tables import RUN, outcomes, stacked
from cdwm.reports.intervals import mean_interval
from cdwm.reports.references import published_runs, random_and_human
from cdwm.runs.files.folder import COVERAGE, EPISODES, METRICS
from cdwm.runs.loading import snapshots
from cdwm.runs.records import find_runs
from cdwm.style import DRIFT_COLOUR, EFFECT_COLOUR, METHOD_COLOURS, new_figure, plotting_style

TABLE1_COLUMNS = "spr-table1", "dreamerv3", "cdwm"  # the published ones that are shown
_INTERVAL: dict[str, Any] = {"errorbar": lambda values: mean_interval(values) or (np.nan, np.nan)}
_GROUPS = {"f_agent": "control-dominant", "f_env": "environment-dominant"}  # the paper's names
_LABELS = {
    "bonus": "bonus of the actions taken",
    "world_states": "distinct states of the world",
    "latent_states": "distinct latent hashes",
    "score": "score in training",
    "total": "total score so far",
}


def table1(folder: str | Path) -> Any:
    """Every run's score, beside three of Table 1's published columns."""
    runs, scale = outcomes(folder), random_and_human()
    runs = runs[runs.game.isin(scale)]
    games = sorted(set(runs.game))
    if not games:
        raise InputError(f"{folder} has no finished run of an Atari100k game.")
    published = pd.concat(map(published_runs, TABLE1_COLUMNS))
    published = published.assign(method=published.method.str.replace("-Table1", ""))
    table = pd.concat([runs, published.rename(columns={"value": "score"})], ignore_index=True)
    columns = min(len(games), 3)
    with plotting_style() as seaborn:
        rows = -(-len(games) // columns)
        figure, grid = new_figure(rows, columns, (10, 0.4 + 2 * rows), sharey=True)
        order = list(dict.fromkeys(table.method))
        for axes, game in zip(grid.flat, games, strict=False):
            own = table[table.game == game]
            colours = {m: "0.45" if "published" in m else METHOD_COLOURS[2] for m in order}
            seaborn.stripplot(
                own,
                x="score",
                y="method",
                hue="method",
                order=order,
                palette=colours,
                jitter=False,
                size=7,
                legend=False,
                ax=axes,
            )
            for score, line in zip(scale[game], (":", "--"), strict=True):
                axes.axvline(score, color="black", linestyle=line, linewidth=0.8)
            axes.set(title=game, ylabel="")
        for axes in grid.flat[len(games) :]:
            axes.remove()
        figure.suptitle(
            "One dot per seed. Dotted: random play. Dashed: a human.", fontsize="medium"
        )
    return figure


def figure3(folder: str | Path) -> Any:
    """Trained agents' scores with each path silenced, and with the policy head alone.

    The paper's twelve games come first, in its two groups.
    """
    played = measure.silenced(folder)
    panels = [
        (game, method, table)
        for game in dict.fromkeys([*PAPERS_PATH, *played.game])
        for method, table in played[played.game == game].groupby("method")
    ]
    # A bar takes the colour of the path that is left.
    colours = {"full": "0.5", "no f_env": EFFECT_COLOUR, "no f_agent": DRIFT_COLOUR}
    colours["no search"] = "0.8"
    names_methods = played.method.nunique() > 1
    with plotting_style() as seaborn:
        columns = min(len(panels), 6)
        lines = -(-len(panels) // columns)
        figure, grid = new_figure(lines, columns, (max(5, 2.6 * columns), 3.1 * lines))
        for axes, (game, method, table) in zip(grid.flat, panels, strict=False):
            seaborn.barplot(
                table, x="model", y="score", hue="model", palette=colours, ax=axes, **_INTERVAL
            )
            title = [game, method] if names_methods else [game]
            title += [f"({_GROUPS[PAPERS_PATH[game]]})"] if game in PAPERS_PATH else []
            axes.set(title="\n".join(title), xlabel="")
            names = [name.replace(" ", "\n") for name in table.model.unique()]
            axes.set_xticks(range(len(names)), names)
        for axes in grid.flat[len(panels) :]:
            axes.remove()
        figure.suptitle("Mean score, with a 95% interval over games played", fontsize="medium")
    return figure


def figure4(folder: str | Path) -> Any:
    """The paper's t-SNE of both paths during training, over the audit's figures at each stage."""
    paths = [p for p, *_ in find_runs(folder) if snapshots(p) or (p / measure.STAGES).exists()]
    if not paths:
        raise InputError(f"No run in {folder} has snapshots. Train with snapshot_every.")
    runs = [measure.stages(path) for path in paths]
    with plotting_style():
        figure, _ = new_figure(1, 1, (10, 5.6))
        figure.clear()
        above, below = figure.subfigures(2)
        for axes, stage in zip(above.subplots(1, len(runs[0])), runs[0], strict=True):
            for name, colour in ("f_env", DRIFT_COLOUR), ("f_agent", EFFECT_COLOUR):
                axes.scatter(*np.transpose(stage["tsne"][name]), 5, colour, label=name)
            title = f"{stage['step']:,} steps" if stage["step"] else "untrained"
            axes.set(title=title, xticks=[], yticks=[], xlabel="t-SNE 1", ylabel="t-SNE 2")
        axes.legend(markerscale=2.5, loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
        panels = zip(below.subplots(1, 2), ("effect_r2", "agency_auroc"), (0, 0.5), strict=True)
        for axes, name, chance in panels:
            for run in runs:
                # An untrained model's R2 is far below zero, and would flatten the rest.
                shown = [s for s in run[name == "effect_r2" :] if s["audit"]["intervals"][name]]
                steps, intervals = (
                    [s["step"] for s in shown],
                    [s["audit"]["intervals"][name] for s in shown],
                )
                axes.plot(steps, [s["audit"][name] for s in shown], "o-", color=EFFECT_COLOUR)
                axes.vlines(steps, *np.reshape(intervals, (-1, 2)).T, EFFECT_COLOUR)
                lookup = [s["audit"].get("action_only_auroc") for s in shown]
                if name == "agency_auroc" and None not in lookup:
                    axes.plot(steps, lookup, "--", color="0.45")
                    axes.set_title("dashed: a lookup by action alone", fontsize="medium")
            axes.axhline(chance, color="black", linestyle=":", linewidth=0.8)
            axes.set(xlabel="agent steps", ylabel=f"{name}, 95% interval")
    return figure


def figure5(folder: str | Path) -> Any:
    """The bonus, and coverage counted in the world and in the model's latents."""
    return _curves(folder, "bonus", "world_states", "latent_states")


def figure6(folder: str | Path) -> Any:
    """The bonus, coverage and return of agents that were trained without some part."""
    return _curves(folder, "bonus", "world_states", "score")


def exploration(folder: str | Path) -> Any:
    """Coverage and reward under each kind of bonus.

    The reward is a running total. A mean of recent episodes would mislead, as failures end late.
    """
    return _curves(folder, "world_states", "total")


def as_printed(folder: str | Path) -> Any:
    """Whether the latent collapses: its rank and variance as learning goes on."""
    table = stacked(folder, METRICS).dropna(subset="latent_rank")
    with plotting_style() as seaborn:
        figure, (panels,) = new_figure(1, 2, (9, 3.2))
        for axes, name in zip(panels, ("latent_rank", "latent_variance"), strict=True):
            seaborn.lineplot(
                table,
                x="updates",
                y=name,
                hue="method",
                palette=_palette(table),
                ax=axes,
                marker="o",
                legend=axes is panels[0],
                **_INTERVAL,
            )
        from matplotlib.ticker import LogFormatter

        panels[1].set_yscale("log")
        # The usual labels are formulas, which our style prints as they are.
        panels[1].yaxis.set(major_formatter=LogFormatter(), minor_formatter=LogFormatter())
    return figure


def _palette(table: Any) -> dict[str, str]:
    methods = sorted(set(table.method), key=lambda name: (name != "CDWM", name))
    return {m: METHOD_COLOURS[i % len(METHOD_COLOURS)] for i, m in enumerate(methods)}


def _by_tenths(episodes: Any, name: str) -> Any:
    """Episodes end at odd steps, so they are gathered by the tenth of the run that they end in."""
    rows = []
    for (*run, steps), own in episodes.groupby([*RUN, "steps"]):
        for step in steps * np.arange(1, 11) / 10:
            so_far = own[own.step <= step]
            recent = so_far[so_far.step > step - steps / 10]
            rows.append(
                [*run, step, so_far.score.sum() if name == "total" else recent.score.mean()]
            )
    return pd.DataFrame(rows, columns=[*RUN, "step", name])


def _curves(folder: str | Path, *names: str) -> Any:
    """A row of panels for each game, with a line for each method."""
    coverage = stacked(folder, COVERAGE)
    tables = dict.fromkeys(names, coverage)
    for name in {"score", "total"} & set(names):
        tables[name] = _by_tenths(stacked(folder, EPISODES), name)
    games, palette = sorted(set(coverage.game)), _palette(coverage)
    with plotting_style() as seaborn:
        from matplotlib.lines import Line2D

        figure, grid = new_figure(len(games), len(names), (10, 0.8 + 2.8 * len(games)))
        for game, panels in zip(games, grid, strict=True):
            for axes, (name, table) in zip(panels, tables.items(), strict=True):
                seaborn.lineplot(
                    table[table.game == game],
                    x="step",
                    y=name,
                    hue="method",
                    palette=palette,
                    legend=False,
                    ax=axes,
                    **_INTERVAL,
                )
                axes.set(title=game, xlabel="agent steps", ylabel=_LABELS[name])
        figure.legend(
            [Line2D([], [], color=colour) for colour in palette.values()],
            palette,
            title=f"mean of {coverage.seed.nunique()} seed(s), with a 95% t interval",
            loc="outside lower center",
            ncols=len(palette),
            frameon=False,
        )
    return figure
