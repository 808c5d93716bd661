"""From runs and score tables to aggregates with error bars, after Agarwal et al. (2021)."""

from cdwm.reports.result import Report, report

__all__ = ["Report", "report"]
