"""Audit trained agents and why they miss, into `results/audits/[METHOD/]GAME[-SEED].json`.

python -m benchmarks.audits [FOLDER ...]    # every run under them; by default, results/agents
"""

import json
import sys

import numpy as np

import cdwm
from benchmarks.timing import ROOT
from cdwm.audits.scores import auroc, explained
from cdwm.experiments.atari100k import audit_name
from cdwm.runs import machine
from cdwm.runs.records import find_runs

AGENTS, AUDITS = ROOT / "results" / "agents", ROOT / "results" / "audits"


def diagnose(audit: cdwm.Audit) -> dict[str, float | None]:
    paths = audit.paths()
    predicted, true, changed, bonus = (
        part[:, audit.acting]
        for part in (paths["f_agent"], paths["true_effect"], audit.changed, audit.bonus)
    )
    true, changed = true[:, :, 0], changed[..., 0]
    sizes = {
        "f_agent_rms": predicted,
        "true_effect_rms": true,
        "drift_error_rms": paths["f_env"] - paths["true_drift"],
    }
    scale = (predicted * true).sum() / np.square(predicted).sum()
    # Take out what all actions but the no-op share: what is left is how they differ.
    error = predicted - true
    own_error, own_effect = (x - x.mean(1, keepdims=True) for x in (error, true))
    powerless = changed.sum(1) == 0  # states in which no action shows
    unchanged, in_powerless = (~changed).sum(), (~changed[powerless]).sum()
    within = [x for x in map(auroc, bonus, changed) if x is not None]
    return {name: float(np.sqrt(np.square(x).sum(-1).mean())) for name, x in sizes.items()} | {
        "best_scale": float(scale),
        "effect_r2_at_best_scale": float(scale * (predicted * true).sum() / np.square(true).sum()),
        "share_of_error_in_common": explained(np.square(own_error), np.square(error)),
        # Each error is measured from the no-op's, so even independent ones share this much.
        "share_in_common_by_chance": (error.shape[1] + 1) / (2 * error.shape[1]),
        "effect_r2_between_actions": explained(np.square(own_error), np.square(own_effect)),
        "share_of_states_powerless": float(powerless.mean()),
        "share_of_unchanged_in_those": float(in_powerless / unchanged) if unchanged else None,
        "auroc_between_states": auroc(bonus.mean(1), ~powerless),
        "auroc_within_states": float(np.mean(within)) if within else None,
    }


if __name__ == "__main__":
    for run in (run for folder in sys.argv[1:] or [str(AGENTS)] for run in find_runs(folder)):
        name = audit_name(run)
        audit = cdwm.audit(run.path)
        diagnosis = diagnose(audit)
        found = audit.to_dict() | {"diagnosis": diagnosis, "commit": machine.commit()}
        (AUDITS / name).parent.mkdir(parents=True, exist_ok=True)
        (AUDITS / name).write_text(json.dumps(found, indent=1) + "\n")
        print(name, audit, json.dumps(diagnosis, indent=1), sep="\n")
