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
from pmdecide.plots._questions import decision_curves, importance, rates, routes

__all__ = [
    "calibration",
    "capacity_curve",
    "decision_curves",
    "decision_regions",
    "decision_surface",
    "densities",
    "fisher_plane",
    "importance",
    "policy_costs",
    "posteriors",
    "rates",
    "risks",
    "routes",
    "sensitivity",
]
