"""Causally Disentangled World Models. The names below are the public interface."""

from cdwm.cli import startup  # noqa: F401  (before the slow imports, for an early Ctrl-C)

# isort: split
from importlib.metadata import PackageNotFoundError, version

from cdwm.agent import Agent
from cdwm.audits import Audit, audit
from cdwm.config import Config
from cdwm.dreams import Dream, VectorDream, imagine
from cdwm.envs import describe, make_env
from cdwm.envs.actions import DiscreteActions
from cdwm.errors import InputError
from cdwm.explanations import Episode, Explanation, WhatIf, explain
from cdwm.identify import DynamicsFit, fit_dynamics
from cdwm.model.bonus import AgencyBonus, Bonus, Transitions
from cdwm.model.dynamics import DualPathDynamics, Dynamics, MonolithicDynamics
from cdwm.model.parts import Encoder, Loss
from cdwm.reports import Report, report
from cdwm.runs.callbacks.optional import Status
from cdwm.runs.evaluation import Evaluation, evaluate
from cdwm.runs.films import film
from cdwm.runs.loading import Run, load_run
from cdwm.runs.training import resume, train
from cdwm.search import MCTS, Plan, Root, Step
from cdwm.sweeps import Sweep
from cdwm.task import Task

try:
    __version__ = version("cdwm")
except PackageNotFoundError:  # imported from a checkout that was never installed
    __version__ = "unknown"

__all__ = [
    "MCTS",
    "AgencyBonus",
    "Agent",
    "Audit",
    "Bonus",
    "Config",
    "DiscreteActions",
    "Dream",
    "DualPathDynamics",
    "Dynamics",
    "DynamicsFit",
    "Encoder",
    "Episode",
    "Evaluation",
    "Explanation",
    "InputError",
    "Loss",
    "MonolithicDynamics",
    "Plan",
    "Report",
    "Root",
    "Run",
    "Status",
    "Step",
    "Sweep",
    "Task",
    "Transitions",
    "VectorDream",
    "WhatIf",
    "audit",
    "describe",
    "evaluate",
    "explain",
    "film",
    "fit_dynamics",
    "imagine",
    "load_run",
    "make_env",
    "report",
    "resume",
    "train",
]
