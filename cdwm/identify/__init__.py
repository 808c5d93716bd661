"""Fitting Eq. 3 to transitions whose states are given, and asking whether the split came back."""

from cdwm.identify.fit import fit_dynamics
from cdwm.identify.result import DynamicsFit, Finding

__all__ = ["DynamicsFit", "Finding", "fit_dynamics"]
