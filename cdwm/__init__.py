"""Causally Disentangled World Models. The names below are the public interface."""

from importlib.metadata import PackageNotFoundError, version

from cdwm.agent import Agent
from cdwm.audits import Audit, audit, film
from cdwm.bonus import AgencyBonus, Bonus
from cdwm.config import Config
from cdwm.dynamics import DualPathDynamics, Dynamics, MonolithicDynamics
from cdwm.envs import describe, make_env
from cdwm.errors import InputError
from cdwm.evaluation import Evaluation, evaluate
from cdwm.identify import DynamicsFit, fit_dynamics
from cdwm.model import Task
from cdwm.reports import Report, report
from cdwm.runs import Run, load_run
from cdwm.search import MCTS, Plan, Root, Step
from cdwm.sweeps import Sweep
from cdwm.training import resume, train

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
    "DualPathDynamics",
    "Dynamics",
    "DynamicsFit",
    "Evaluation",
    "InputError",
    "MonolithicDynamics",
    "Plan",
    "Report",
    "Root",
    "Run",
    "Step",
    "Sweep",
    "Task",
    "audit",
    "describe",
    "evaluate",
    "film",
    "fit_dynamics",
    "load_run",
    "make_env",
    "report",
    "resume",
    "train",
]
