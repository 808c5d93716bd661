"""A report as text, Markdown, LaTeX, CSV or JSON. Names from a user's data stay plain text."""

import csv
import io
import itertools
import json
import re
from statistics import fmean
from typing import Any

from tabulate import tabulate

from cdwm.errors import printable
from cdwm.reports.statistics import AGGREGATES
from cdwm.style import aligned

Methods = dict[str, dict[str, Any]]  # as in `Report`
_LATEX = str.maketrans(
    {sign: f"\\{sign}" for sign in "&%$#_{}"}
    | {sign: f"{{{sign}}}" for sign in "[]*"}  # or the line break before one would read it
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}"}
)


def _with_interval(value: float, interval: list[float] | None) -> str:
    return f"{value:.3f}" + (f" [{interval[0]:.3f}, {interval[1]:.3f}]" if interval else "")


def shown_intervals(summary: dict[str, Any]) -> tuple[dict[str, Any], str]:
    """The aggregates' intervals, and what they are over: games, if some game has only one run."""
    if summary["intervals_over_games"]:
        return summary["intervals_over_games"], "over games"
    return summary["intervals"], "over runs" if any(summary["intervals"].values()) else ""


def shown_interval(chance: dict[str, Any]) -> tuple[list[float] | None, str]:
    """The same for a probability of improvement."""
    if chance["interval_over_games"]:
        return chance["interval_over_games"], "over games"
    return chance["interval"], "over runs" if chance["interval"] else ""


def _score(value: float, interval: list[float] | None) -> str:
    def number(x: float) -> str:
        return f"{round(x, 2):,.8g}" if abs(x) >= 1 else f"{x:.3g}"

    return number(value) + (f" [{', '.join(map(number, interval))}]" if interval else "")


def _mean_score(summary: dict[str, Any], game: str) -> str:
    runs = summary["scores"].get(game)
    return f"{_score(fmean(runs), summary['score_intervals'][game])} ({len(runs)})" if runs else ""


def _verdict(gap: dict[str, Any]) -> str:
    if gap["interval"] is None:
        return "too few runs, or too alike, to tell"
    low, high = gap["interval"]
    verdict = "higher" if low > 0 else "lower" if high < 0 else "inside the noise"
    return verdict + (f"; paired on {gap['pairs']} seeds" if gap["pairs"] else "; not paired")


def pairs(methods: Methods) -> list[tuple[str, dict[str, Any]]]:
    """Probabilities of improvement: every pair, or among many, the first against the rest."""
    return [
        (f"{first} over {second}", methods[first]["probability_of_improvement"][second])
        for first, second in itertools.combinations(methods, 2)
        if len(methods) <= 4 or first == next(iter(methods))
        if second in methods[first]["probability_of_improvement"]
    ]


def _tables(methods: Methods, title: str) -> list[tuple[str, list[list[str]]]]:
    tables = []
    if games := sorted({game for summary in methods.values() for game in summary["scores"]}):
        rows = [["game", *methods]]
        for game in games:
            rows.append([game, *(_mean_score(summary, game) for summary in methods.values())])
        tables.append(("Mean score, with its 95% t interval (and number of runs)", rows))
    if rows := [
        [
            game,
            f"{method} minus {gap['baseline']}",
            _score(gap["value"], gap["interval"]),
            _verdict(gap),
        ]
        for method, summary in methods.items()
        for game, gap in summary["differences"].items()
    ]:
        header = ["game", "methods", "difference", "reading"]
        tables.append(("Difference in mean score, with its 95% t interval", [header, *rows]))
    if any(summary["games"] for summary in methods.values()):
        rows = [["method", *AGGREGATES.values(), "runs", "interval"]]
        for method, summary in methods.items():
            intervals, over = shown_intervals(summary)
            cells = (_with_interval(summary[key], intervals[key]) for key in AGGREGATES)
            rows.append([method, *cells, str(summary["runs"]), over])
        tables.append((title, rows))
    rows = [["methods", "probability", "interval"]]
    for name, chance in pairs(methods):
        interval, over = shown_interval(chance)
        rows.append([name, _with_interval(chance["value"], interval), over])
    if len(rows) > 1:
        tables.append(("Probability of improvement", rows))
    return tables


def as_text(methods: Methods, title: str, notes: list[str]) -> str:
    blocks = [
        f"{printable(heading)}\n\n{aligned(rows)}" for heading, rows in _tables(methods, title)
    ]
    return "\n\n".join([*blocks, "\n".join(map(printable, notes))]).rstrip()


def as_markdown(methods: Methods, title: str, notes: list[str]) -> str:
    def plain(text: str) -> str:
        text = printable(text).replace("&", "&amp;").replace("<", "&lt;")
        return re.sub(r"([\\`*_\[\]|$~#])", r"\\\1", text)

    blocks = []
    for heading, (header, *body) in _tables(methods, title):
        cells = [list(map(plain, row)) for row in body]
        table = tabulate(cells, list(map(plain, header)), "github", disable_numparse=True)
        blocks += [f"**{plain(heading)}**", table]
    return "\n\n".join([*blocks, *map(plain, notes)])


def as_latex(methods: Methods, title: str, notes: list[str]) -> str:
    """Tables that need only the package booktabs. The notes follow as comments."""

    def plain(text: str) -> str:
        return printable(text).translate(_LATEX)

    blocks = []
    for heading, rows in _tables(methods, title):
        header, *body = (" & ".join(map(plain, row)) + r" \\" for row in rows)
        lines = [r"\begin{table}", r"\centering", rf"\caption{{{plain(heading)}}}"]
        lines += [rf"\begin{{tabular}}{{l{'r' * (len(rows[0]) - 1)}}}", r"\toprule", header]
        lines += [r"\midrule", *body, r"\bottomrule", r"\end{tabular}", r"\end{table}"]
        blocks.append("\n".join(lines))
    return "\n\n".join([*blocks, "\n".join(f"% {plain(note)}" for note in notes)]).rstrip()


def as_csv(methods: Methods, title: str, notes: list[str]) -> str:
    """One figure to a row. `of` is the game, the games, or the other method that it is about."""
    rows: list[list[Any]] = [["method", "statistic", "of", "value", "low", "high"]]
    for method, summary in methods.items():
        games = " ".join(summary["game_names"])
        for key in AGGREGATES if games else ():
            rows.append(
                [method, key, games, summary[key], *(summary["intervals"][key] or ["", ""])]
            )
        for key, bounds in (summary["intervals_over_games"] or {}).items():
            rows.append([method, f"{key}, over games", games, summary[key], *(bounds or ["", ""])])
        for other, chance in summary["probability_of_improvement"].items():
            bounds = chance["interval"] or ["", ""]
            rows.append([method, "probability_of_improvement", other, chance["value"], *bounds])
            if bounds := chance["interval_over_games"]:
                statistic = "probability_of_improvement, over games"
                rows.append([method, statistic, other, chance["value"], *bounds])
        for game, runs in summary["scores"].items():
            rows.append(
                [
                    method,
                    "score",
                    game,
                    fmean(runs),
                    *(summary["score_intervals"][game] or ["", ""]),
                ]
            )
        for game, gap in summary["differences"].items():
            statistic = f"difference from {gap['baseline']}"
            rows.append([method, statistic, game, gap["value"], *(gap["interval"] or ["", ""])])

    def plain(cell: Any) -> Any:  # a spreadsheet would run text that starts like a formula
        return re.sub(r"^(?=[=+\-@])", "'", printable(cell)) if isinstance(cell, str) else cell

    output = io.StringIO()
    csv.writer(output, lineterminator="\n").writerows(map(plain, row) for row in rows)
    return output.getvalue().rstrip()


def as_json(methods: Methods, title: str, notes: list[str]) -> str:
    return json.dumps(methods)


STYLES = {
    "text": as_text,
    "markdown": as_markdown,
    "latex": as_latex,
    "csv": as_csv,
    "json": as_json,
}
