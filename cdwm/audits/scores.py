"""A model's beliefs about each action, and how they compare with what really happens."""

from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from cdwm.arrays import Array
from cdwm.audits.evidence import Evidence, Truth
from cdwm.bonus import Bonus
from cdwm.diagnostics import effective_rank
from cdwm.dynamics import Dynamics

_RESAMPLES = 200


class Beliefs(NamedTuple):
    drift: Tensor  # [states, latent]
    effect: Tensor  # [states, actions, horizon, latent]; at the first step, `f_agent` itself
    bonus: Tensor  # [states, actions]


@torch.no_grad()
def ask(dynamics: Dynamics, bonus: Bonus, truth: Truth, noop: int, rebase: bool) -> Beliefs:
    """Imagine each action and then no-ops. With `rebase`, effects are taken from the no-op's."""
    states, actions, horizon, _ = truth.future.shape
    state = truth.state.repeat_interleave(actions, 0)
    action = torch.arange(actions).repeat(states)
    drift, effect = dynamics.split(state, action)
    reward = bonus.of_action(state, action, effect)
    if rebase:
        idle = dynamics.split(state, torch.full_like(action, noop))[1]
        drift, effect = drift + idle, effect - idle
    acting, waiting, effects = state + drift + effect, state + drift, [effect]
    for _ in range(horizon - 1):
        acting, waiting = (dynamics(s, torch.full_like(action, noop)) for s in (acting, waiting))
        effects.append(acting - waiting)
    effect = torch.stack(effects, 1).view(truth.future.shape)
    return Beliefs(drift[::actions], effect, reward.view(states, actions))


def shuffled(beliefs: Beliefs, noop: int, rng: np.random.Generator) -> Beliefs:
    """Within each state, give every action but the no-op another one's beliefs, at random."""
    states, actions = beliefs.bonus.shape
    order = np.tile(np.arange(actions), (states, 1))
    acting = np.arange(actions) != noop
    order[:, acting] = rng.permuted(order[:, acting], axis=1)
    index = torch.arange(states)[:, None], torch.from_numpy(order)
    return Beliefs(beliefs.drift, beliefs.effect[index], beliefs.bonus[index])


def auroc(scores: Array, labels: Array) -> float | None:
    """The chance that a positive outscores a negative, a tie being half. None without both."""
    positives, negatives = scores[labels], np.sort(scores[~labels])
    if not (len(positives) and len(negatives)):
        return None
    beaten = np.searchsorted(negatives, positives) + np.searchsorted(negatives, positives, "right")
    return float(beaten.mean() / 2 / len(negatives))


def _explained(error: Array, size: Array) -> float | None:
    """From squared lengths: 1 is exact, and 0 is no better than predicting zero."""
    return float(1 - error.sum() / size.sum()) if size.sum() > 0 else None


def score(beliefs: Beliefs, truth: Truth, evidence: Evidence, noop: int) -> dict[str, Any]:
    """One row of the audit's table."""
    # Encoding in a batch can round equal pictures apart, so "no change" is made exact.
    moved = torch.from_numpy(evidence.changed)[..., None]
    true_effect = (truth.future - truth.future[:, noop, None]) * moved
    true_drift = truth.future[:, noop, 0] - truth.state
    error, size, believed_size, drift_error, drift_size = (
        part.double().square().sum(-1).numpy()
        for part in (
            beliefs.effect - true_effect, true_effect, beliefs.effect,
            beliefs.drift - true_drift, true_drift,
        )
    )  # fmt: skip
    bonus, changed = beliefs.bonus.numpy(), evidence.changed
    counted = evidence.valid & (np.arange(bonus.shape[1]) != noop)[:, None]

    def at(step: int, rows: Array | slice = slice(None)) -> dict[str, float | None]:
        kept = counted[rows, :, step]
        labels = changed[rows, :, step][kept]
        return {
            "effect_r2": _explained(error[rows, :, step][kept], size[rows, :, step][kept]),
            "agency_auroc": auroc(bonus[rows][kept], labels),
            "size_auroc": auroc(believed_size[rows, :, step][kept], labels),
        }

    steps = [at(step) for step in range(changed.shape[2])]
    draws = np.random.default_rng(0).integers(len(bonus), size=(_RESAMPLES, len(bonus)))
    resampled = [at(0, rows) for rows in draws]
    # Where an action changes nothing, whatever `f_agent` holds along the drift has leaked.
    idle = ~changed[..., 0]
    along_drift = (beliefs.effect[:, :, 0] * true_drift[:, None]).sum(-1).numpy()[idle].sum()
    idle_drift = idle.sum(1) @ drift_size
    return steps[0] | {
        "drift_r2": _explained(drift_error, drift_size),
        "drift_leak": float(along_drift / idle_drift) if idle_drift > 0 else None,
        "latent_rank": effective_rank(truth.state),
        "by_step": {name: [step[name] for step in steps] for name in steps[0]},
        "intervals": {name: _interval([draw[name] for draw in resampled]) for name in steps[0]},
    }


def _interval(draws: list[float | None]) -> list[float] | None:
    defined = [draw for draw in draws if draw is not None]
    return np.quantile(defined, [0.025, 0.975]).tolist() if defined else None
