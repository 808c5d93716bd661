"""The tables of the README and the manual, generated from `results/`.

python -m scripts.doc_tables

The sentences around them are not rewritten: read them again.
"""

import re

from scripts.doc_tables import atari, studies
from scripts.doc_tables.cells import ROOT

TABLES = {  # by page, and by how the table's header starts
    "README.md": {"human-normalised": atari.aggregates},
    "docs/results.md": {
        "game | our scores": atari.scores,
        "game | seed": atari.audits,
        "game | actions": atari.errors,
        "game | full": atari.silenced,
        "task | steps": studies.small_tasks,
    },
    "docs/what-holds.md": {
        "world | case": studies.chance,
        "the lake": studies.lake,
        "game | default": studies.recipes,
        "beside the lookup": atari.verdicts,
        "across games": atari.correlations,
        "game | dynamics": studies.anchors,
        "variant | final": studies.ablations,
        "game | agent": atari.ablations,
        "world | bonus": studies.exploration,
    },
    "docs/departures.md": {"round | change": studies.tuning},
    "docs/audit.md": {"world | measure": studies.counterfactuals},
    "docs/identify.md": {
        "anchor | relative": studies.toy_anchors,
        "rows | 1,000": studies.rate,
        "model | RMSE": studies.policy_change,
    },
    "docs/speed.md": {
        "rule | simulations": studies.searches,
        "our work": studies.training,
        "work | with CUDA": studies.gpu_speeds,
        "game | seed": studies.gpu_run,
    },
}


def generated(page: str) -> str:
    """The page's text, with new rows under each table's header."""
    text = (ROOT / page).read_text("utf-8")
    for header, rows in TABLES[page].items():
        (table,) = re.finditer(rf"(?m)^\| {re.escape(header)}.*\n.*\n((?:\|.*\n)*)", text)
        body = "".join(f"| {' | '.join(row)} |\n" for row in rows())
        text = text[: table.start(1)] + body + text[table.end(1) :]
    return text
