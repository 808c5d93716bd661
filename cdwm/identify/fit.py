"""Eq. 16: least squares on the change of state."""

import copy
import math
from collections.abc import Collection
from typing import Any

import numpy as np
import torch
from torch import Tensor

from cdwm.anchors import ANCHORS, usable_anchor
from cdwm.devices.arrays import Array
from cdwm.devices.setup import using_threads
from cdwm.errors import InputError
from cdwm.identify import checks, models
from cdwm.identify.baselines import linear_residuals, regress
from cdwm.identify.data import as_data
from cdwm.identify.groups import design_effect, t_factors
from cdwm.identify.readout import Readout
from cdwm.identify.result import DynamicsFit
from cdwm.identify.units import Units
from cdwm.model.dynamics import Dynamics
from cdwm.validation import LARGEST_SEED, check_between, check_choice

_BATCH, _LEARNING_RATE = 512, 0.015
_PRIOR_ROWS = 200  # weight decay is this over the number of rows: a prior fades as data grow
_HELD_OUT_SHARE, _MAX_HELD_OUT, _CHECK_EVERY = 0.15, 4_096, 25


def fit_dynamics(
    data: Any,
    action: Any = None,
    next_state: Any = None,
    *,
    outcome: str | Collection[str] | None = None,
    episode: str | None = None,
    noop: Any = None,
    model: str = "dual",
    anchor: str = "shared",
    anchor_weight: float = 1.0,
    hidden_size: int = 64,
    updates: int = 1_000,
    leak: float = 0.0,
    ignore: Collection[str] = (),
    covariate: str | Collection[str] = (),
    decimal: str | None = None,
    seed: int = 0,
) -> DynamicsFit:
    """Split observed changes of state into drift and each action's effect.

    Give the arrays `state, action, next_state`, a toy world's sample, or a table: a data frame
    or a file. A table has an action, and by default a column `next_X` for each state column `X`.
    Its other columns are covariates: the model adjusts for them, and does not predict them.

    - `action`: with a table, the name of the action's column. By default `action`.
    - `outcome`: the column, or columns, to explain instead of a change of state.
    - `episode`: the column that names each row's trajectory. Without `next_` columns or an
      outcome, a row's next state is the next row of its episode.
    - `noop`: the action that does nothing. By default 0, or a word such as `wait` or `control`.
    - `model`: `dual` (the agent's `DualPathDynamics`), `monolithic` or `film`.
    - `anchor`, `anchor_weight`: as in `DualPathDynamics`; assumption (vi).
    - `hidden_size`, `updates`: too few of either break assumption (iv).
    - `leak`: above 0, `f_env` sees the action, which breaks assumption (v).
    - `ignore`: columns to leave out, such as those that the action itself changed.
    - `covariate`: columns to adjust for, although they look like the rows' weights.
    - `decimal`: `point` or `comma`, for a file that leaves its decimal mark in doubt.
    """
    check_choice("model", model, models.MODELS)
    check_choice("anchor", anchor, ANCHORS)
    check_between("hidden_size", hidden_size, 1, 2_048)
    check_between("updates", updates, 0, 10**7)
    check_between("anchor_weight", anchor_weight, 0, 10**6)
    check_between("leak", leak, 0, 10**6)
    check_between("seed", seed, 0, LARGEST_SEED)
    if leak and model != "dual":
        raise InputError("leak applies to the dual model only.")

    data = as_data(data, action, next_state, ignore, outcome, episode, noop, covariate, decimal)
    noop_index, actions = data.find_noop(noop), len(data.labels)
    if model == "monolithic":  # it is read by subtraction, whatever was asked
        anchor = "hard"
    anchor = usable_anchor(anchor, noop_index)
    units = Units.of(data)
    state, trend = units.state(data.inputs), units.trend(data.inputs)
    change = torch.from_numpy((data.next_state - data.state - trend) / units.change_spread).float()
    tensors = state, torch.from_numpy(data.action), change
    group = data.episode
    shared = 1.0 if group is None else design_effect(linear_residuals(data, data.inputs)[2], group)
    is_shared = shared > 2

    with using_threads(threads=1), torch.random.fork_rng(devices=[]), torch.enable_grad():
        torch.default_generator.manual_seed(seed)
        dynamics = models.build(
            model, state.shape[1], actions, hidden_size, anchor, noop_index, leak
        )
        dynamics = models.with_outputs(dynamics, len(data.names))
        _descend(dynamics, *tensors, anchor_weight, updates, group if is_shared else None)
        readout = Readout(dynamics, *tensors, anchor_weight, shared)
        readout.solve()
        offsets = torch.from_numpy(trend / units.change_spread)
        means, errors = readout.means_and_errors(actions, noop_index or 0, offsets, group)

    factors = t_factors(data.action, group, noop_index)
    margins = np.r_[factors[noop_index or 0], factors, factors][:, None] * errors
    means, margins = means * units.change_spread, margins * units.change_spread
    linear = regress(data, data.inputs, noop_index, group)
    if is_shared:  # damping hides some of the network's doubt, so take in the line's interval too
        margins[1:] = np.maximum(margins[1:], abs(np.tile(linear[1:], (2, 1)) - means[1:]).max(0))
    estimates = np.stack([means, means - margins, means + margins])
    others = {
        "effects_on_treated": estimates[:, 1 + actions :],
        "unadjusted": regress(data, data.inputs[:, :0], noop_index, group),
        "linear": linear,
    }
    estimates = estimates[:, : 1 + actions]
    fit = DynamicsFit(dynamics, data, model, anchor, noop_index, units, estimates, others)
    fit.warnings += checks.find_all(fit, noop)
    return fit


def _descend(
    dynamics: Dynamics,
    state: Tensor,
    action: Tensor,
    change: Tensor,
    anchor_weight: float,
    updates: int,
    group: Array | None,
) -> None:
    """AdamW, keeping the weights that do best on held-out rows: small tables overfit quickly.

    With `group`, whole groups are held out, as far as the count allows.
    """

    def loss(rows: Tensor) -> Tensor:
        drift, effect = dynamics.split(state[rows], action[rows])
        error = (drift + effect - change[rows]).square().mean()
        penalty = dynamics.penalty(state[rows], action[rows])
        return error if penalty is None else error + anchor_weight * penalty.mean()

    held = min(int(_HELD_OUT_SHARE * len(state)), _MAX_HELD_OUT)
    order = torch.randperm(len(state))
    if group is not None:
        order = torch.randperm(group.max() + 1)[group].argsort(stable=True)
    held_out, training = order[:held] if held else order, order[held:]
    decay = _PRIOR_ROWS / max(len(state), 1_000)
    optimiser = torch.optim.AdamW(dynamics.parameters(), weight_decay=decay, fused=True)
    least, best = math.inf, dynamics.state_dict()
    for update in range(1, updates + 1):
        optimiser.param_groups[0]["lr"] = _LEARNING_RATE * (1 - (update - 1) / updates)
        optimiser.zero_grad()
        loss(training[torch.randint(len(training), (_BATCH,))]).backward()
        optimiser.step()
        if update % _CHECK_EVERY == 0 or update == updates:
            with torch.no_grad():
                if (found := float(loss(held_out))) < least:
                    least, best = found, copy.deepcopy(dynamics.state_dict())
    dynamics.load_state_dict(best)
