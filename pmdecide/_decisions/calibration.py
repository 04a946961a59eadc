"""Whether probabilities mean what they say, and what they are worth at each threshold."""

import numpy as np
import pandas as pd
from scipy import special

from pmdecide._decisions.realised import Truth
from pmdecide._math.arrays import Floats
from pmdecide._math.risk import INTERVAL

_BINS = 10
_THRESHOLDS = np.arange(1, 100) / 100


def calibration_table(probabilities: Floats, truth: Truth, classes: pd.Index) -> pd.DataFrame:
    tables = [_calibration(own[truth.rows], k, truth) for k, own in enumerate(probabilities)]
    return pd.concat(tables, keys=classes.tolist(), names=["class", "bin"])


def _calibration(probability: Floats, k: int, truth: Truth) -> pd.DataFrame:
    bins = np.minimum((probability * _BINS).astype(np.intp), _BINS - 1)
    cells = bins + _BINS * (truth.labels == k)
    (misses, hits), (miss_mass, hit_mass) = (
        np.bincount(cells, weights, 2 * _BINS).reshape(2, _BINS) for weights in (truth.counts, truth.weights)
    )
    mass = miss_mass + hit_mass
    # Jeffreys' interval for the rows as they are, with its odds then moved to the population.
    usual = (1 - truth.shares[k]) / max(misses.sum(), 1e-300)
    miss_weight = np.divide(miss_mass, misses, out=np.full(_BINS, usual), where=misses > 0)
    ends = special.betaincinv(hits + 0.5, misses + 0.5, [[(1 - INTERVAL) / 2], [(1 + INTERVAL) / 2]])
    if truth.reweighted:
        ends *= truth.class_weights[k] / (ends * truth.class_weights[k] + (1 - ends) * miss_weight + 1e-300)
    filled = np.where(mass > 0, mass, np.nan)
    columns = {
        "rows": hits + misses,
        "share": mass,
        "predicted": np.bincount(bins, truth.weights * probability, _BINS) / filled,
        "observed": hit_mass / filled,
        "low": np.minimum(ends[0], hit_mass / filled),
        "high": np.maximum(ends[1], hit_mass / filled),
    }
    return pd.DataFrame(columns, np.arange(_BINS) / _BINS)[mass > 0]


def net_benefit_table(probabilities: Floats, masses: Floats, classes: pd.Index) -> pd.DataFrame:
    """For two classes; `masses` `(2, n)` share the population out over classes and rows."""
    tables, odds = [], _THRESHOLDS / (1 - _THRESHOLDS)
    for k, probability in enumerate(probabilities):
        passed = np.searchsorted(_THRESHOLDS, probability, side="right")
        hits, misses = (
            np.bincount(passed, masses[j], len(odds) + 1)[::-1].cumsum()[::-1] for j in (k, 1 - k)
        )
        columns = {"model": hits[1:] - odds * misses[1:], "all": hits[0] - odds * misses[0], "none": 0.0}
        tables.append(pd.DataFrame(columns, _THRESHOLDS))
    return pd.concat(tables, keys=classes.tolist(), names=["class", "threshold"])
