"""Plots, drawn with matplotlib. Each takes `ax=` and returns its axes."""

from pmdecide.plots._classifiers import (
    decision_regions,
    decision_surface,
    densities,
    fisher_plane,
    posteriors,
    risks,
)
from pmdecide.plots._decisions import calibration, capacity_curve, policy_costs, sensitivity

__all__ = [
    "calibration",
    "capacity_curve",
    "decision_regions",
    "decision_surface",
    "densities",
    "fisher_plane",
    "policy_costs",
    "posteriors",
    "risks",
    "sensitivity",
]
