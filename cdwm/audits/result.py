"""`audit`: a run and its controls, scored on the same branches."""

import copy
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch

from cdwm.agent import Agent
from cdwm.audits import display
from cdwm.audits.controls import (
    REFITTED,
    action_only,
    calibrated_bonus,
    refitted,
    shuffled,
    untrained_like,
)
from cdwm.audits.evidence import Evidence, gather
from cdwm.audits.scores import Predictions, predict, reference, score
from cdwm.devices.arrays import Array
from cdwm.devices.setup import using_threads
from cdwm.envs import EnvSource, standard_name
from cdwm.errors import InputError
from cdwm.model.dynamics import MonolithicDynamics
from cdwm.runs.loading import Run, agent_and_env, load_run
from cdwm.validation import LARGEST_SEED, check_between

_MAX_STATES, _MAX_HORIZON = 20_000, 50


@dataclass(frozen=True, repr=False, eq=False)
class Audit:
    """What `audit` found. Print it, or leave it at the end of a notebook's cell."""

    models: dict[str, dict[str, Any]]  # the table: `agent`, then the controls
    noop: int | None  # None if effects are measured from the mean over actions
    _evidence: Evidence
    _predictions: Predictions
    action_only_auroc: float | None = None  # what `agency_auroc` must beat: see `action_only`

    @property
    def effect_r2(self) -> float | None:
        """How much of the true latent effects `f_agent` explains. None if there were none."""
        return self.models["agent"]["effect_r2"]

    @property
    def agency_auroc(self) -> float | None:
        """How well the bonus tells actions that changed the next observation from the rest."""
        return self.models["agent"]["agency_auroc"]

    @property
    def actions(self) -> list[str]:
        return self._evidence.names

    @property
    def acting(self) -> Array:
        """True for each action but the no-op, whose effect is zero by definition."""
        return np.arange(len(self.actions)) != self.noop

    @property
    def bonus(self) -> Array:
        """Eq. 4 for each state and action, `[states, actions]`."""
        return self._predictions.bonus.numpy()

    @property
    def changed(self) -> Array:
        """Whether the action had made a visible difference, `[states, actions, steps]`."""
        return self._evidence.changed

    def paths(self) -> dict[str, Array]:
        """`f_env` and `true_drift` `[states, latent]`; `f_agent` `[states, actions, latent]`.

        `true_effect` is `[states, actions, steps, latent]`, and holds nothing of use once a
        branch's episode has ended.
        """
        state, future, _ = self._evidence.truths[0]
        idle = reference(future, self.noop)
        return {
            "f_env": self._predictions.drift.numpy(),
            "f_agent": self._predictions.effect[:, :, 0].numpy(),
            "true_drift": (idle[:, 0, 0] - state).numpy(),
            "true_effect": (future - idle).numpy(),
        }

    def to_dict(self) -> dict[str, Any]:
        """What `cdwm audit --json` prints."""
        valid, changed = self._evidence.valid[:, self.acting], self.changed[:, self.acting]
        counts = zip(
            (changed & valid).sum((0, 1)).tolist(), valid.sum((0, 1)).tolist(), strict=True
        )
        return {
            "states": len(changed),
            **self.models["agent"],
            "action_only_auroc": self.action_only_auroc,
            "changed_share": [part / whole if whole else None for part, whole in counts],
            "controls": {name: row for name, row in self.models.items() if name != "agent"},
            "noop": self.noop,
            "noop_effect": self._noop_effect(),
        }

    def _noop_effect(self) -> float | None:
        """The mean length of the no-op's `f_agent`, over the longest action's. It should be 0."""
        lengths = self._predictions.effect[:, :, 0].norm(dim=-1).mean(0)
        if self.noop is None or not lengths.max() > 0:
            return None
        return float(lengths[self.noop] / lengths.max())

    def plot(self, examples: int = 3) -> Any:
        """A figure: frames, the pixels that an action truly changed, and each action's bonus."""
        shown = self._evidence.examples, self.changed[..., 0], self.bonus, self.actions, self.noop
        return display.plot(*shown, examples)

    def __repr__(self) -> str:
        return display.as_text(self.to_dict())


def audit(
    run: Run | Agent | str | Path,
    env: EnvSource | None = None,
    *,
    states: int = 256,
    horizon: int = 5,
    seed: int = 0,
    noop: int | None = None,
    monolithic: Run | str | Path | None = None,
    controls: bool = True,
    progress: bool = False,
    trust: bool = False,
) -> Audit:
    """Branch the real environment on every action in `states` fresh states, and score the model.

    Each branch is the action and then no-ops, `horizon` steps in all. `noop` names the action to
    compare with; in an environment that has none, the default is the mean over all.
    `monolithic` is a run trained with that dynamics, as a further control.
    `trust` is as in `load_run`.
    """
    agent, env = agent_and_env(run, env, trust)
    check_between("states", states, 1, _MAX_STATES)
    check_between("horizon", horizon, 1, _MAX_HORIZON)
    check_between("seed", seed, 0, LARGEST_SEED)
    noop = agent.task.noop if noop is None else noop
    if noop is not None and noop not in range(agent.task.num_actions):
        raise InputError(
            "An audit compares each action with one that does nothing. Give noop, one of the "
            f"actions 0 to {agent.task.num_actions - 1}, to say which."
        )
    agents = {"agent": copy.deepcopy(agent).cpu()}
    if controls:
        agents["untrained"] = untrained_like(agent)
    if monolithic is not None:
        agents["monolithic"] = _monolithic_agent(monolithic, agent, env, trust)

    with using_threads(agent.config.threads), torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        evidence = gather(list(agents.values()), env, noop, states, horizon, seed, progress)
        truths = dict(zip(agents, evidence.truths, strict=True))
        dynamics = {name: each.model.dynamics for name, each in agents.items()}
        if controls:
            for kind in REFITTED:
                dynamics[f"refitted {kind}"] = refitted(kind, agent, truths["agent"], noop)
        rebase, predictions = noop != agent.task.noop, {}
        for name, model in dynamics.items():
            truth = truths.setdefault(name, truths["agent"])
            bonus = agents[name].bonus if name in ("agent", "monolithic") else None
            if bonus is None:
                bonus = calibrated_bonus(model, truth, agent.config.bonus_hash_bits)
            predictions[name] = predict(model, bonus, truth, noop, rebase)
        if controls and agent.task.num_actions - (noop is not None) > 1:  # or none can be swapped
            rng = np.random.default_rng(seed)
            predictions["shuffled actions"] = shuffled(predictions["agent"], noop, rng)
        predictions["action only"] = action_only(truths["agent"], evidence, noop)
        models = {
            name: score(found, truths.get(name, truths["agent"]), evidence, noop)
            | {"own_encoder": name in ("untrained", "monolithic")}
            for name, found in predictions.items()
        }
    lookup = models["action only"] if controls else models.pop("action only")
    return Audit(models, noop, evidence, predictions["agent"], lookup["agency_auroc"])


def _monolithic_agent(run: Run | str | Path, agent: Agent, env: EnvSource, trust: bool) -> Agent:
    run = run if isinstance(run, Run) else load_run(run, trust=trust)
    if not isinstance(run.agent.model.dynamics, MonolithicDynamics):
        raise InputError("The run given as monolithic was not trained with dynamics monolithic.")
    if run.agent.task != agent.task or (isinstance(env, str) and run.env != standard_name(env)):
        raise InputError(f"The monolithic run saw {run.env} as {run.agent.task}, unlike this one.")
    return copy.deepcopy(run.agent).cpu()
