"""A report's figures, drawn with seaborn."""

from typing import Any

from cdwm.reports.curves import Curve
from cdwm.reports.formats import Methods, pairs, shown_interval, shown_intervals
from cdwm.reports.references import dreamer_curves
from cdwm.reports.statistics import AGGREGATES
from cdwm.style import new_figure, plotting_style

_DREAMER, _GREY = "DreamerV3 (published)", "0.45"


def draw_all(methods: Methods, title: str, curves: list[Curve]) -> dict[str, Any]:
    with plotting_style() as seaborn:
        names = list(dict.fromkeys([*methods, *(curve.method for curve in curves)]))
        palette = seaborn.color_palette("colorblind", len(names))
        colours = dict(zip(names, palette, strict=True))
        figures = {}
        if any(summary["games"] for summary in methods.values()):
            figures["aggregates"] = _aggregates(methods, title, colours)
            figures["profiles"] = _profiles(methods, title, colours)
        if pairs(methods):
            figures["improvement"] = _improvement(methods)
        if any(curve.scores for curve in curves):
            figures["curves"] = _curves(curves, colours, seaborn)
    return figures


def _dots(axes: Any, rows: list[tuple[str, float, list[float] | None, Any]]) -> None:
    for place, (_, value, interval, colour) in enumerate(rows):
        if interval:
            axes.hlines(place, *interval, color=colour, linewidth=6, alpha=0.5)
        axes.plot(value, place, "o", color=colour)
    axes.set_yticks(range(len(rows)), [row[0] for row in rows])
    axes.set_ylim(len(rows) - 0.5, -0.5)


def _label(name: str, over: str) -> str:
    return f"{name}, interval {over}" if over == "over games" else name


def _aggregates(methods: Methods, title: str, colours: dict[str, Any]) -> Any:
    figure, (panels,) = new_figure(1, 4, (12, 1.5 + 0.35 * len(methods)), sharey=True)
    for axes, (key, label) in zip(panels, AGGREGATES.items(), strict=True):
        rows = []
        for method, summary in methods.items():
            intervals, over = shown_intervals(summary)
            rows.append((_label(method, over), summary[key], intervals[key], colours[method]))
        _dots(axes, rows)
        axes.set_xlabel(label)
    figure.suptitle(title, wrap=True, fontsize="medium")
    return figure


def _profiles(methods: Methods, title: str, colours: dict[str, Any]) -> Any:
    figure, ((axes,),) = new_figure(1, 1, (7, 4.2))
    lines = []
    for method, summary in methods.items():
        thresholds, shares, interval = summary["profile"].values()
        lines += axes.plot(thresholds, shares, color=colours[method])
        if interval:
            axes.fill_between(thresholds, *interval, color=colours[method], alpha=0.2, linewidth=0)
    axes.set(xlabel="human-normalised score", ylabel="share of runs above it", ylim=(0, 1.02))
    axes.legend(lines, list(methods))
    figure.suptitle(title, wrap=True, fontsize="medium")
    return figure


def _improvement(methods: Methods) -> Any:
    rows = []
    for name, chance in pairs(methods):
        interval, over = shown_interval(chance)
        rows.append((_label(name, over), chance["value"], interval, _GREY))
    figure, ((axes,),) = new_figure(1, 1, (8, 1.2 + 0.35 * len(rows)))
    _dots(axes, rows)
    axes.axvline(0.5, color="black", linewidth=0.8)
    axes.set(xlabel="probability of improvement, with its 95% interval", xlim=(-0.02, 1.02))
    return figure


def _curves(ours: list[Curve], colours: dict[str, Any], seaborn: Any) -> Any:
    games = sorted({curve.game for curve in ours if curve.scores})
    columns = min(len(games), 4)
    rows = -(-len(games) // columns)
    figure, grid = new_figure(rows, columns, (max(7, 4.2 * columns), 3 * rows + 0.8))
    lines = {}
    for axes, game in zip(grid.flat, games, strict=False):
        runs = {_DREAMER: dreamer_curves(game)}
        for curve in ours:
            if curve.game == game and curve.scores:
                runs.setdefault(curve.method, []).append(curve.scores)
        for method, curves in runs.items():
            if curves:
                steps, scores = zip(
                    *(point for curve in curves for point in curve.items()), strict=True
                )
                colour = colours.get(method, _GREY)
                seaborn.lineplot(
                    x=steps, y=scores, errorbar=("pi", 100), color=colour, marker="o", ax=axes
                )
                lines[method] = axes.lines[-1]
        axes.set(title=game, xlabel="agent steps", ylabel="score in training")
        axes.xaxis.set_major_formatter(lambda step, _: f"{step / 1000:g}k")
    for axes in grid.flat[len(games) :]:
        axes.remove()
    title = "mean of the runs, and their range"
    figure.legend(
        lines.values(), lines, loc="outside lower center", ncols=3, title=title, frameon=False
    )
    return figure
