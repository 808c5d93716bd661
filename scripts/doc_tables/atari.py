"""The tables and pictures of `results/atari100k.jsonl`, its audits and its ablations."""

import re
from functools import cache

import pandas as pd

import cdwm
from cdwm.experiments import atari100k
from cdwm.experiments.atari100k_figures import audit_figure, cost_figure
from cdwm.reports.formats import shown_intervals
from scripts.doc_tables.cells import RESULTS, Rows, listed, score, share

STUDY, ABLATIONS = RESULTS / "atari100k.jsonl", RESULTS / "ablations.jsonl"


@cache
def runs() -> pd.DataFrame:
    return atari100k.by_run(STUDY)


def games() -> pd.DataFrame:
    return atari100k.over_seeds(runs())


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


def scores() -> Rows:
    published = [atari100k.published_means(name) for name in ("SPR", "DreamerV3", "CDWM")]
    for game, own in runs().groupby("game"):
        yield [
            game + " †" * (game in atari100k.DEVELOPMENT_GAMES),
            "; ".join(map(score, own.score)),
            share(own.normalised.mean()),
            *(score(theirs[game]) for theirs in published),
            listed(own.cpu_seconds / 60, ".0f"),
            f"{own.peak_rss_mb.max():,.0f}",
        ]


def audits() -> Rows:
    for run in runs().itertuples():
        r2, auroc = (
            share(getattr(run, k), run.intervals.get(k)) for k in ("effect_r2", "agency_auroc")
        )
        yield [
            run.game,
            str(run.seed),
            r2,
            share(run.lookup_r2),
            share(run.drift_leak),
            auroc,
            share(run.action_only_auroc),
            share(run.shuffled_auroc),
        ]


def errors() -> Rows:
    for game in games().itertuples():
        yield [
            game.Index,
            f"{game.actions:.0f}",
            f"{game.changed_share:.0%}",
            f"{game.true_effect_rms:.1f}",
            f"{game.drift_error_rms:.1f}",
            f"{game.share_of_error_in_common:.0%}",
            f"{game.share_in_common_by_chance:.0%}",
            share(game.effect_r2_between_actions),
        ]


def verdicts() -> Rows:
    ranked, found = games().effect_r2.sort_values(ascending=False), atari100k.against_lookup(runs())
    for verdict in "better", "level", "worse":
        names = [game for game in ranked.index if found[game] == verdict]
        yield [verdict, str(len(names)), ", ".join(names)]


def correlations() -> Rows:
    for label, value, *interval in atari100k.correlations(games()).itertuples():
        yield [label.replace("f_env", "`f_env`"), share(value, interval)]


def silenced() -> Rows:
    for game, row in atari100k.paths_missed(STUDY).iterrows():
        paths = (re.sub(r"f_\w+", r"`\g<0>`", name) for name in (row.missed, row.paper))
        yield [game, *map(score, row[["full", "no f_env", "no f_agent"]]), *paths]


def ablations() -> Rows:
    for game, variants in atari100k.by_run(ABLATIONS).groupby("game"):
        for name, own in [("full", runs()[runs().game == game]), *variants.groupby("method")]:
            audited = ("; ".join(map(share, own[key])) for key in ("effect_r2", "lookup_r2"))
            yield [game, name, "; ".join(map(score, own.score)), *audited]


def save_pictures() -> None:
    curves = cdwm.report(STUDY).figures()["curves"]
    pictures = {"cost": cost_figure(STUDY), "audits": audit_figure(STUDY), "curves": curves}
    for name, figure in pictures.items():
        figure.savefig(STUDY.with_name(f"atari100k_{name}.png"), dpi=100)
