"""The leave-one-out log score of the labels, in the form that ArviZ compares."""

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
import xarray as xr

from pmdecide._data.dataset import Dataset
from pmdecide._math.arrays import TINY, Floats, Ints
from pmdecide._models.fitted import FittedModel
from pmdecide._models.leave_one_out import good_pareto_k
from pmdecide._models.predictions import ModelPredictions

if TYPE_CHECKING:
    from arviz_stats.utils import ELPDDataLOO

_MOST_SCORED_CASES = 50_000  # beyond, each row is scored once for all its cases, which bounds the time
_MOST_LISTED_CASES = 10_000_000  # 160 MB with their labels, of which `az.compare` makes several copies


def loo(fitted: FittedModel) -> "ELPDDataLOO":
    """ArviZ takes each pointwise value for one observation, so a row that counts several cases is repeated."""
    from arviz_stats.utils import ELPDDataLOO

    dataset = fitted.training_rows("`loo`")
    are_counts = _are_counts(dataset, at_their_word=fitted.spec is None or not fitted.spec._adapts)
    if are_counts and dataset.given_weights.sum() <= _MOST_SCORED_CASES:
        # A fold would take all of a row's cases out at once, and with them all that is known of such rows.
        cases = dataset.take(_row_of_each_case(dataset.given_weights))
        dataset = replace(cases, weights=None, units=None)
        fitted = replace(fitted, dataset=dataset)
    weights = dataset.given_weights
    left_out = fitted.left_out

    def log_scores(probabilities: Floats) -> Floats:
        return np.log(np.maximum(left_out.of_label(probabilities), TINY))

    scores = log_scores(left_out.probabilities)
    in_sample = log_scores(ModelPredictions(fitted, dataset.rows).probabilities(None))
    rows, pointwise = _observations(scores, weights, are_counts)
    index = dataset.rows.index.to_flat_index().rename(None)[rows]

    def by_row(values: Floats, name: str) -> xr.DataArray:
        return xr.DataArray(values, {"row": index}, "row", name)

    pareto_k = left_out.pareto_k
    good_k = good_pareto_k(fitted.sampling.size)
    return ELPDDataLOO(
        elpd=float(pointwise.sum()),
        se=float(np.sqrt(len(pointwise) * pointwise.var())),
        p=float(weights @ (in_sample - scores)),
        n_samples=fitted.sampling.size,
        n_data_points=int(weights.sum()) if are_counts else len(pointwise),
        scale="log",
        warning=pareto_k is not None and bool((pareto_k > good_k).any()),
        good_k=None if pareto_k is None else good_k,
        elpd_i=by_row(pointwise, "elpd_i"),
        pareto_k=None if pareto_k is None else by_row(pareto_k[rows], "pareto_k"),
    )


def _are_counts(dataset: Dataset, at_their_word: bool) -> bool:
    """Whether the weights count cases. Survey weights may be whole too, but each stands for many people."""
    weights = dataset.weights
    if weights is None or (weights % 1).any():
        return False
    if at_their_word or weights.min() == 1:
        return True
    units = dataset.with_units().units
    assert units is not None
    return bool((units.with_copies < weights).any())


def _observations(scores: Floats, weights: Floats, are_counts: bool) -> tuple[Ints, Floats]:
    """The row of each observation, and its part of the elpd."""
    rows = np.arange(len(scores))
    if not are_counts:
        return rows, weights * scores
    if weights.sum() > _MOST_LISTED_CASES:
        return rows, _condensed(scores, weights)
    cases = _row_of_each_case(weights)
    return cases, scores[cases]


def _row_of_each_case(counts: Floats) -> Ints:
    return np.arange(len(counts)).repeat(counts.astype(int))


def _condensed(scores: Floats, counts: Floats) -> Floats:
    """A value for each row, with the sum and the sum of squared deviations that all the cases have.

    The values are linear in the `scores`, so the same holds for the differences between two fits. The
    weighted deviations are orthogonal to √counts, and a reflection (Householder, 1958) makes them
    orthogonal to a constant instead, at the same length.
    """
    n_rows = len(scores)
    total = counts @ scores
    deviations = np.sqrt(counts) * (scores - total / counts.sum())
    normal = np.sqrt(counts / counts.sum()) + 1 / np.sqrt(n_rows)
    reflected = deviations - 2 * normal * (normal @ deviations) / (normal @ normal)
    return total / n_rows + reflected
