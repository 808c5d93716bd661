"""The paper's tables and figures, each from the runs of one sweep file in `experiments/`.

Each function takes a folder that holds runs, at any depth, or a study file from `results/`.
"""

from cdwm.experiments.exploring import bonuses, findings, visits
from cdwm.experiments.figures import (
    as_printed,
    exploration,
    figure3,
    figure4,
    figure5,
    figure6,
    table1,
)
from cdwm.experiments.measure import silenced
from cdwm.experiments.tables import differences

__all__ = [
    "as_printed",
    "bonuses",
    "differences",
    "exploration",
    "figure3",
    "figure4",
    "figure5",
    "figure6",
    "findings",
    "silenced",
    "table1",
    "visits",
]
