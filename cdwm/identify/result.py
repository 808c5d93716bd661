"""A fitted split, in the data's own units."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import torch

from cdwm.anchors import ANCHORS
from cdwm.devices.arrays import Array
from cdwm.errors import InputError, did_you_mean
from cdwm.identify import display
from cdwm.identify.data import Data
from cdwm.identify.readout import BLOCK
from cdwm.identify.units import Units
from cdwm.model.dynamics import Dynamics

CAVEAT = (
    "Hidden confounding cannot be ruled out from such data. If something unrecorded drove both "
    "the actions and the outcomes, these effects are biased, however narrow their intervals."
)
_PLOTTED_ROWS, _FEW_ACTIONS = 1_000, 5
_OTHERS = {
    "effects_on_treated": "on the treated",
    "unadjusted": "unadjusted",
    "linear": "linear regression",
}


class Finding(NamedTuple):
    """A reason, seen in the data alone, to doubt the split."""

    kind: str  # such as no_noop, untried or unused_column; docs/identify.md lists them all
    message: str


@dataclass(eq=False, repr=False)
class DynamicsFit:
    """What `fit_dynamics` found. Print it, or leave it at the end of a notebook's cell."""

    dynamics: Dynamics  # the network: in standardised units, and without the linear trend
    _data: Data
    model: str
    anchor: str
    _noop: int | None
    _units: Units
    _estimates: Array  # [value, low, high] x [drift, each action] x [dimensions]
    _others: dict[str, Array]  # further estimates of the effects: the same, without the drift
    warnings: list[Finding] = field(default_factory=list)

    @property
    def names(self) -> list[str]:
        return self._data.names

    @property
    def covariates(self) -> list[str]:
        """What the model adjusts for beside any state. A category is named `column=category`."""
        return [name for coding in self._data.covariates for name in coding.names]

    @property
    def notes(self) -> list[str]:
        """How the table was read."""
        return self._data.layout.notes

    @property
    def actions(self) -> list[str]:
        return self._data.labels

    @property
    def noop(self) -> str | None:
        return None if self._noop is None else self.actions[self._noop]

    @property
    def drift(self) -> dict[str, float]:
        """`f_env` averaged over the rows' states, by column."""
        return self._by_name(self._estimates[0, 0])

    @property
    def effects(self) -> dict[str, dict[str, float]]:
        """`f_agent` averaged over all rows' states, by action and column."""
        return self._by_action(self._estimates[0, 1:])

    @property
    def effects_on_treated(self) -> dict[str, dict[str, float]]:
        """`f_agent` averaged over only those rows that took the action."""
        return self._by_action(self._others["effects_on_treated"][0])

    @property
    def unadjusted(self) -> dict[str, dict[str, float]]:
        """The mean change under each action minus that under the no-op, confounding and all."""
        return self._by_action(self._others["unadjusted"][0])

    @property
    def linear(self) -> dict[str, dict[str, float]]:
        """Each action's coefficient in a linear regression on the state and the covariates."""
        return self._by_action(self._others["linear"][0])

    @property
    def intervals(self) -> dict[str, Any]:
        """95% intervals `[low, high]`, under the name of each estimate and laid out like it.

        One is None if its action, or the no-op, has only one row or one episode.
        """
        effects = {"effects": self._estimates[:, 1:]} | self._others
        return {"drift": self._by_name(self._estimates[1:, 0].T)} | {
            name: self._by_action(found[1:].transpose(1, 2, 0)) for name, found in effects.items()
        }

    def _by_action(self, values: Array) -> dict[str, Any]:
        return dict(zip(self.actions, map(self._by_name, values), strict=True))

    def _by_name(self, values: Array) -> dict[str, Any]:
        known = (None if np.isnan(value).any() else value.tolist() for value in values)
        return dict(zip(self.names, known, strict=True))

    def f_env(self, state: Any) -> Array:
        """The drift at some states: a data frame, or an array of the state and then `covariates`.

        Given the state alone, the covariates are held at their means.
        """
        return self._split(state, self._noop or 0)[0]

    def f_agent(self, state: Any, action: Any) -> Array:
        """The effect of one action, or of one per row, named as in the data."""
        return self._split(state, self._indices(action))[1]

    def predict(self, state: Any, action: Any) -> Array:
        """The mean next state (Eq. 3), or the mean outcome."""
        drift, effect = self._split(state, self._indices(action))
        start = self._data.as_inputs(state)[:, : len(self.names)] if self._data.state_codings else 0
        return start + drift + effect

    def _indices(self, action: Any) -> Array:
        distinct, index = np.unique(np.asarray(action, str), return_inverse=True)
        found = [self._data.find_action(each) for each in distinct.tolist()]
        if None in found:
            unknown = str(distinct[found.index(None)])
            raise InputError(
                f"No row had the action {unknown!r}.{did_you_mean(unknown, self.actions)}"
            )
        return np.array(found, int)[index]

    @torch.no_grad()
    def _split(self, state: Any, action: int | Array) -> tuple[Array, Array]:
        state = self._data.as_inputs(state)
        states = self._units.state(state)
        actions = torch.as_tensor(action).expand(len(states))
        blocks = map(self.dynamics.split, states.split(BLOCK), actions.split(BLOCK))
        drift, effect = (torch.cat(part).double().numpy() for part in zip(*blocks, strict=True))
        spread = self._units.change_spread
        return self._units.trend(state) + spread * drift, spread * effect

    @cached_property
    def residuals(self) -> Array:
        """What the fit leaves unexplained, `[rows, dimensions]`."""
        drift, effect = self._split(self._data.inputs, self._data.action)
        return self._data.next_state - self._data.state - drift - effect

    @property
    def loss(self) -> float:
        """Eq. 16 on the fitted rows."""
        return float(np.square(self.residuals).sum(-1).mean())

    def errors(self, truth: Any = None) -> dict[str, float]:
        """Root mean squared errors of both paths, plain and relative to the truth's size.

        `truth` is a toy world's sample: by default the fitted one. That of `f_agent` is over
        every state and every action in the data but the no-op, whichever was taken there.
        """
        errors = {}
        for path, (found, true) in self._beside(truth).items():
            error, size = (np.sqrt(np.square(x).sum(-1).mean()) for x in (found - true, true))
            errors[f"{path}_rmse"] = float(error)
            errors[f"{path}_relative_rmse"] = float(error / size) if size else np.nan
        return errors

    def _beside(self, truth: Any) -> dict[str, tuple[Array, Array]]:
        """For each path, its fitted and its true values."""
        truth = truth or self._data.source
        if truth is None:
            raise InputError("The truth is unknown for these data. Pass a toy world's sample.")
        acting = [int(label) for label in self.actions if label != self.noop] or [0]
        effects = np.stack([self.f_agent(truth.state, action) for action in acting], 1)
        return {
            "f_env": (self.f_env(truth.state), truth.true_drift),
            "f_agent": (effects, truth.true_effects[:, acting]),
        }

    def to_dict(self) -> dict[str, Any]:
        """What `cdwm identify --json` prints."""
        return {
            "drift": self.drift,
            "effects": self.effects,
            "effects_on_treated": self.effects_on_treated,
            "unadjusted": self.unadjusted,
            "linear": self.linear,
            "intervals": self.intervals,
            "covariates": self.covariates,
            "warnings": [finding.message for finding in self.warnings],
            "caveat": CAVEAT,
            "noop": self.noop,
            "rows": len(self._data.state),
            "model": self.model,
            "anchor": self.anchor,
        }

    def plot(self) -> Any:
        """A matplotlib figure: the means with their intervals, and each path over the state."""
        data = self._data
        rows = np.random.default_rng(0).permutation(len(data.state))[:_PLOTTED_ROWS]
        drift, effect = self._split(data.inputs[rows], data.action[rows])
        # An outcome has no earlier value to be drawn against, so the fitted drift stands in.
        across = data.inputs[rows] if data.state_codings else drift
        dots = {"f_env": (across, drift), "f_agent": (across, effect)}
        if data.source is not None:
            dots = {path: (y[rows], x[rows]) for path, (x, y) in self._beside(None).items()}
        table = self._table(with_others=len(self.actions) <= _FEW_ACTIONS)
        return display.plot(table, dots, self.residuals, has_truth=data.source is not None)

    def __repr__(self) -> str:
        return display.as_text(self._table(), self._remarks())

    def _repr_html_(self) -> str:
        return display.as_html(self._table(), self._remarks())

    def _table(self, with_others: bool = True) -> display.Estimates:
        of_change = bool(self._data.state_codings)
        rows = [("drift" if of_change else "baseline", self._estimates[:, 0])]
        for action, label in enumerate(self.actions):
            rows.append((f"effect of {label}", self._estimates[:, 1 + action]))
            # A toy world's fit is set beside the truth instead.
            if with_others and label != self.noop and self._data.source is None:
                rows += [(f"- {_OTHERS[name]}", x[:, action]) for name, x in self._others.items()]
        noop = "no no-op" if self.noop is None else f"no-op {self.noop!r}"
        title = (
            f"Mean {'change per step' if of_change else 'outcome'}, with 95% intervals "
            f"({len(self._data.state):,} rows; {self.model} model, anchor {self.anchor}, {noop})"
        )
        labels, values = zip(*rows, strict=True)
        return display.Estimates(title, self.names, list(labels), np.stack(values, 1), of_change)

    def _remarks(self) -> list[str]:
        notes = list(self.notes)
        if covariates := [coding.name for coding in self._data.covariates]:
            notes.insert(
                0, f"Adjusted for {', '.join(covariates)}, which the action must not have changed."
            )
        if self._data.source is not None:
            errors = self.errors()
            both = [f"{path} {errors[f'{path}_rmse']:.3g}" for path in ("f_env", "f_agent")]
            notes.append(
                f"RMSE against the truth: {', '.join(both)}. Prediction loss: {self.loss:.4g}."
            )
        if not ANCHORS[self.anchor].needs_noop:
            notes.append("This anchor does not hold the no-op's effect at 0 (assumption vi).")
        return [*notes, *(f"Warning: {finding.message}" for finding in self.warnings), CAVEAT]
