"""What a model predicts for each action, and how that compares with what really happens."""

from typing import Any, NamedTuple

import numpy as np
import scipy
import torch
from torch import Tensor

from cdwm.audits.evidence import Evidence, Truth
from cdwm.devices.arrays import Array
from cdwm.model.bonus import Bonus
from cdwm.model.dynamics import Dynamics
from cdwm.runs.diagnostics import effective_rank


class Predictions(NamedTuple):
    drift: Tensor  # [states, latent]
    effect: Tensor  # [states, actions, horizon, latent]; at the first step, `f_agent` itself
    bonus: Tensor  # [states, actions]


def reference(futures: Tensor, noop: int | None) -> Tensor:
    """What effects are measured from: `[states, actions, ...]` to `[states, 1, ...]`."""
    return futures.mean(1, keepdim=True) if noop is None else futures[:, noop, None]


@torch.no_grad()
def predict(
    dynamics: Dynamics, bonus: Bonus, truth: Truth, noop: int | None, rebase: bool
) -> Predictions:
    """Imagine each action and then no-ops. With `rebase`, effects are taken from the no-op's.

    With no no-op, they are taken from the mean over actions, and action 0 follows.
    """
    states, actions, horizon, _ = truth.future.shape
    state = truth.state.repeat_interleave(actions, 0)
    action = torch.arange(actions).repeat(states)
    drift, effect = dynamics.split(state, action)
    reward = bonus.of_action(state, action, effect)
    if rebase or noop is None:
        idle = reference(effect.view(states, actions, -1), noop).repeat_interleave(actions, 0)[:, 0]
        drift, effect = drift + idle, effect - idle
    acting, waiting, effects = state + drift + effect, state + drift, [effect]
    for _ in range(horizon - 1):
        acting, waiting = (
            dynamics(s, torch.full_like(action, noop or 0)) for s in (acting, waiting)
        )
        effects.append(acting - waiting)
    effect = torch.stack(effects, 1).view(truth.future.shape)
    if noop is None:
        effect = effect - reference(effect, noop)
    return Predictions(drift[::actions], effect, reward.view(states, actions))


def true_paths(truth: Truth, evidence: Evidence, noop: int | None) -> tuple[Tensor, Tensor]:
    """The real drift and effects, shaped as in `Predictions`."""
    # Encoding in a batch can round equal pictures apart, so "no change" is made exact.
    moved, idle = torch.from_numpy(evidence.changed)[..., None], reference(truth.future, noop)
    drift = (idle[:, 0, 0] - truth.state) * torch.from_numpy(evidence.drifted)[:, None]
    return drift, (truth.future - idle) * moved


def auroc(scores: Array, labels: Array) -> float | None:
    """The chance that a positive outscores a negative, a tie being half. None without both."""
    positives, negatives = scores[labels].astype(float), scores[~labels].astype(float)
    if not (len(positives) and len(negatives)):
        return None
    wins = scipy.stats.mannwhitneyu(positives, negatives, method="asymptotic").statistic
    return float(wins / len(positives) / len(negatives))


def explained(error: Array, size: Array) -> float | None:
    """R^2 from squared lengths: 1 is exact, and 0 is no better than predicting zero."""
    return float(1 - error.sum() / size.sum()) if size.sum() > 0 else None


def score(found: Predictions, truth: Truth, evidence: Evidence, noop: int | None) -> dict[str, Any]:
    """One row of the audit's table."""
    true_drift, true_effect = true_paths(truth, evidence, noop)
    error, size, predicted_size, drift_error, drift_size = (
        part.double().square().sum(-1).numpy()
        for part in (
            found.effect - true_effect,
            true_effect,
            found.effect,
            found.drift - true_drift,
            true_drift,
        )
    )
    bonus, changed = found.bonus.numpy(), evidence.changed
    counted = evidence.valid & (np.arange(bonus.shape[1]) != noop)[:, None]

    def at(step: int, rows: Array | slice = slice(None)) -> dict[str, float | None]:
        kept = counted[rows, :, step]
        labels = changed[rows, :, step][kept]
        return {
            "effect_r2": explained(error[rows, :, step][kept], size[rows, :, step][kept]),
            "agency_auroc": auroc(bonus[rows][kept], labels),
            "size_auroc": auroc(predicted_size[rows, :, step][kept], labels),
        }

    steps = [at(step) for step in range(changed.shape[2])]
    # States of one trajectory resemble each other, so only whole trajectories are independent.
    left_out = [at(0, evidence.env != each) for each in np.unique(evidence.env)]

    def interval(name: str) -> list[float] | None:
        bounds = jackknife_interval(steps[0][name], [each[name] for each in left_out])
        return bounds and np.clip(bounds, 0 if "auroc" in name else None, 1).tolist()

    # Where an action changes nothing, whatever `f_agent` holds along the drift has leaked.
    # The no-op is left out: its effect is zero by construction, which would dilute the share.
    idle = counted[..., 0] & ~changed[..., 0]
    along_drift = (found.effect[:, :, 0] * true_drift[:, None]).sum(-1).numpy()[idle].sum()
    idle_drift = idle.sum(1) @ drift_size
    return steps[0] | {
        "drift_r2": explained(drift_error, drift_size),
        "drift_leak": float(along_drift / idle_drift) if idle_drift > 0 else None,
        "latent_rank": effective_rank(truth.state),
        "by_step": {name: [step[name] for step in steps] for name in steps[0]},
        "intervals": {name: interval(name) for name in steps[0]},
    }


def jackknife_interval(whole: float | None, left_out: list[float | None]) -> list[float] | None:
    """A 95% interval for a statistic, from its values with each group of rows left out in turn."""
    if whole is None or (groups := len(left_out)) < 2 or None in left_out:
        return None
    error = np.sqrt((groups - 1) * np.var(np.array(left_out)))
    margin = scipy.stats.t.ppf(0.975, groups - 1) * error
    return [whole - margin, whole + margin]
