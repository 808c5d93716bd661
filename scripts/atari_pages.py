"""Rewrite the tables and pictures that show `results/atari100k.jsonl`, its audits and ablations.

python scripts/atari_pages.py

The sentences around them are not rewritten: read them again.
"""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

import cdwm
from cdwm.experiments import atari100k
from cdwm.experiments.atari100k_figures import audit_figure, cost_figure
from cdwm.viz.report_tables import shown_intervals

ROOT = Path(__file__).parent.parent
STUDY = ROOT / "results" / "atari100k.jsonl"
ABLATIONS = STUDY.with_name("ablations.jsonl")
Rows = Iterator[list[str]]


def replace_table(page: str, header: str, rows: Rows) -> None:
    """Keep the header of the table that starts like that, and replace its rows."""
    body = "".join(f"| {' | '.join(row)} |\n" for row in rows)
    pattern = rf"(?m)^(\| {re.escape(header)}.*\n.*\n)(?:\|.*\n)*"
    text, found = re.subn(pattern, lambda old: old[1] + body, (ROOT / page).read_text("utf-8"))
    if found != 1:
        raise SystemExit(f"{page} has {found} tables that start with {header!r}.")
    (ROOT / page).write_text(text, "utf-8")


def share(value: float | None, interval: Iterable[float] | None = None) -> str:
    """To two decimals, with its interval if it has one."""
    if value is None or np.isnan(value):
        return "none"
    ends = "" if interval is None else f" [{', '.join(map(share, interval))}]"
    return f"{value:z.2f}{ends}"


def score(value: float) -> str:
    return f"{value:z,.{0 if abs(value) >= 100 else 1}f}"


def aggregates() -> Rows:
    published = "SPR", "DreamerV3", "BBF", "CDWM"
    reports = [
        cdwm.report(STUDY, published=published, skip=skip).methods
        for skip in ((), atari100k.DEVELOPMENT_GAMES)
    ]
    ours = [(each["CDWM"], shown_intervals(each["CDWM"])[0]) for each in reports]
    yield ["**ours**", *(share(x[key], ends[key]) for x, ends in ours for key in ("mean", "iqm"))]
    for name in published:
        theirs = (each[f"{name} (published)"][key] for each in reports for key in ("mean", "iqm"))
        yield [f"{'the paper' if name == 'CDWM' else name} (published)", *map(share, theirs)]


def scores(runs: Any) -> Rows:
    published = [atari100k.published_means(name) for name in ("SPR", "DreamerV3", "CDWM")]
    for game, own in runs.groupby("game"):
        marks = np.where(own.hardware.str.contains("with bfloat16"), "", " ‡")
        yield [
            game + " †" * (game in atari100k.DEVELOPMENT_GAMES),
            "; ".join(map(score, own.score)),
            share(own.normalised.mean()),
            *(score(theirs[game]) for theirs in published),
            "; ".join((own.cpu_seconds / 60).map("{:.0f}".format) + marks),
            f"{own.peak_rss_mb.max():,.0f}",
        ]


def audits(runs: Any) -> Rows:
    for run in runs.itertuples():
        r2, auroc = (
            share(getattr(run, k), run.intervals.get(k)) for k in ("effect_r2", "agency_auroc")
        )
        yield [
            run.game, str(run.seed), r2, share(run.lookup_r2), share(run.drift_leak),
            auroc, share(run.action_only_auroc), share(run.shuffled_auroc),
        ]  # fmt: skip


def errors(games: Any) -> Rows:
    for game in games.itertuples():
        yield [
            game.Index, f"{game.actions:.0f}", f"{game.changed_share:.0%}",
            f"{game.true_effect_rms:.1f}", f"{game.drift_error_rms:.1f}",
            f"{game.share_of_error_in_common:.0%}", f"{game.share_in_common_by_chance:.0%}",
            share(game.effect_r2_between_actions),
        ]  # fmt: skip


def verdicts(runs: Any, games: Any) -> Rows:
    ranked, found = games.effect_r2.sort_values(ascending=False), atari100k.against_lookup(runs)
    for verdict in "better", "level", "worse":
        names = [game for game in ranked.index if found[game] == verdict]
        yield [verdict, str(len(names)), ", ".join(names)]


def correlations(games: Any) -> Rows:
    for label, value, *interval in atari100k.correlations(games).itertuples():
        yield [label.replace("f_env", "`f_env`"), share(value, interval)]


def silenced() -> Rows:
    for game, row in atari100k.paths_missed(STUDY).iterrows():
        paths = (re.sub(r"f_\w+", r"`\g<0>`", name) for name in (row.missed, row.paper))
        yield [game, *map(score, row[["full", "no f_env", "no f_agent"]]), *paths]


def ablations(runs: Any) -> Rows:
    for game, variants in atari100k.by_run(ABLATIONS).groupby("game"):
        for name, own in [("full", runs[runs.game == game]), *variants.groupby("method")]:
            audited = ("; ".join(map(share, own[key])) for key in ("effect_r2", "lookup_r2"))
            yield [game, name, "; ".join(map(score, own.score)), *audited]


if __name__ == "__main__":
    runs = atari100k.by_run(STUDY)
    games = atari100k.over_seeds(runs)
    replace_table("README.md", "human-normalised", aggregates())
    replace_table("docs/results.md", "game | our scores", scores(runs))
    replace_table("docs/by-game.md", "game | seed", audits(runs))
    replace_table("docs/by-game.md", "game | actions", errors(games))
    replace_table("docs/by-game.md", "game | full", silenced())
    replace_table("docs/what-holds.md", "beside the lookup", verdicts(runs, games))
    replace_table("docs/what-holds.md", "across games", correlations(games))
    replace_table("docs/what-holds.md", "game | agent", ablations(runs))
    curves = cdwm.report(STUDY).figures()["curves"]
    pictures = {"cost": cost_figure(STUDY), "audits": audit_figure(STUDY), "curves": curves}
    for name, figure in pictures.items():
        figure.savefig(STUDY.with_name(f"atari100k_{name}.png"), dpi=100)
