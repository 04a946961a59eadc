"""Whether probabilities mean what they say, and what they are worth at each threshold."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from pmdecide._decisions.scoring.truth import Truth
from pmdecide._math.arrays import TINY, Floats, Ints
from pmdecide._math.intervals import jeffreys_ends, reweighted_share
from pmdecide._types import Label

# Tenths of probability, as reliability diagrams usually have.
_N_BINS = 10

# Every whole percentage. The odds of a threshold of 100% would be infinite.
_THRESHOLDS = np.arange(1, 100) / 100


def calibration_table(probabilities: Floats, truth: Truth, classes: pd.Index) -> pd.DataFrame:
    """The table that `Evaluation.calibration` describes, from all rows' `probabilities` `(K, n)`."""
    tables = [
        _calibration_of_class(probabilities[k][truth.cases.rows], k, truth) for k in range(len(classes))
    ]
    return _stacked(tables, classes, "bin")


def net_benefit_table(scores: Mapping[Label, Floats], masses: Floats, classes: pd.Index) -> pd.DataFrame:
    """The decision curves of Vickers and Elkin (2006), with each of two classes in turn as the positive one.

    There is a column for each of the `scores` `(2, n)`. A row is acted on at the thresholds that its score for
    the positive class reaches. `masses` `(2, n)` is the share of the population that each row stands for.
    """
    odds = _THRESHOLDS / (1 - _THRESHOLDS)

    def curve(score: Floats, positive: int) -> Floats:
        n_reached = np.searchsorted(_THRESHOLDS, score, side="right")
        true_positives = _mass_reaching_thresholds(n_reached, masses[positive])
        false_positives = _mass_reaching_thresholds(n_reached, masses[1 - positive])
        return true_positives - odds * false_positives

    names = pd.Index(list(scores), tupleize_cols=False)
    tables = [
        pd.DataFrame(
            np.transpose([curve(score[positive], positive) for score in scores.values()]), _THRESHOLDS, names
        )
        for positive in (0, 1)
    ]
    return _stacked(tables, classes, "threshold")


def _stacked(tables: list[pd.DataFrame], classes: pd.Index, inner: str) -> pd.DataFrame:
    """A table for each class, as one. As keys of `pd.concat`, tuples would be spread over several levels."""
    table = pd.concat(tables, keys=range(len(classes)), names=["class", inner])
    labels = pd.Index(classes.tolist(), tupleize_cols=False)
    return table.set_axis(table.index.set_levels([labels, table.index.levels[1]]))


def _calibration_of_class(probability: Floats, k: int, truth: Truth) -> pd.DataFrame:
    """A row for each bin that holds any of the labelled rows, by their `probability` `(m,)` of class k.

    Rows of that class are positives, and all others negatives. A bin's mass is its share of the population.
    """
    bins = np.minimum((probability * _N_BINS).astype(np.intp), _N_BINS - 1)
    cells = bins + _N_BINS * (truth.labels == k)  # the negatives' bins, then the positives'
    negatives, positives = _totals_by_cell(cells, truth.counts)
    negative_mass, positive_mass = _totals_by_cell(cells, truth.weights)

    ends = jeffreys_ends(positives / (positives + negatives + TINY), positives + negatives)
    if truth.reweighting is not None:
        # What one negative row stands for in each bin; in a bin with none, what one does on average.
        mean_weight = (1 - truth.shares[k]) / max(negatives.sum(), TINY)
        negative_weight = np.full(_N_BINS, mean_weight)
        np.divide(negative_mass, negatives, out=negative_weight, where=negatives > 0)
        ends = reweighted_share(ends, truth.class_weights[k], negative_weight)
    low, high = ends

    mass = negative_mass + positive_mass
    mass_or_nan = np.where(mass > 0, mass, np.nan)
    predicted_mass = np.bincount(bins, weights=truth.weights * probability, minlength=_N_BINS)
    observed = positive_mass / mass_or_nan
    columns = {
        "rows": positives + negatives,
        "share": mass,
        "predicted": predicted_mass / mass_or_nan,
        "observed": observed,
        "low": np.minimum(low, observed),
        "high": np.maximum(high, observed),
    }
    lower_edges = np.arange(_N_BINS) / _N_BINS
    return pd.DataFrame(columns, index=lower_edges)[mass > 0]


def _totals_by_cell(cells: Ints, weights: Floats) -> np.ndarray:
    """The total `(2, bins)` of `weights` `(m,)` in each bin, for the negatives and for the positives."""
    return np.bincount(cells, weights=weights, minlength=2 * _N_BINS).reshape(2, _N_BINS)


def _mass_reaching_thresholds(n_reached: Ints, masses: Floats) -> np.ndarray:
    """The part of `masses` `(n,)` at or above each threshold.

    `n_reached` `(n,)` is the number of thresholds that each row's probability reaches.
    """
    reaching_exactly = np.bincount(n_reached, weights=masses, minlength=len(_THRESHOLDS) + 1)
    reaching_at_least = reaching_exactly[::-1].cumsum()[::-1]
    return reaching_at_least[1:]
