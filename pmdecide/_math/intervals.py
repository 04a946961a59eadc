"""89% intervals for proportions, and for differences between groups."""

from typing import NamedTuple

import numpy as np
from scipy import special

from pmdecide._math.arrays import TINY, Floats
from pmdecide._math.risk import INTERVAL

UPPER_LEVEL = (1 + INTERVAL) / 2
NORMAL_QUANTILE = float(special.ndtri(UPPER_LEVEL))

_JEFFREYS_COUNT = 0.5  # his prior for a proportion is Beta(½, ½)
_ROWS_FOR_CERTAINTY = 1e10  # a proportion of so many is taken as exact


class Interval(NamedTuple):
    """Estimates, and the ends of their intervals, which hold them."""

    estimate: Floats
    low: Floats
    high: Floats

    @classmethod
    def around(cls, estimate: Floats, ends: Floats) -> "Interval":
        low, high = ends
        return cls(estimate, np.minimum(low, estimate), np.maximum(high, estimate))


def jeffreys_ends(share: Floats, n_rows: Floats) -> Floats:
    """The ends `(2, ...)` of Jeffreys' interval for a `share` of `n_rows` (Brown, Cai and DasGupta, 2001)."""
    is_exact = n_rows >= _ROWS_FOR_CERTAINTY
    n_rows = np.where(is_exact, 0.0, n_rows)
    positives = share * n_rows + _JEFFREYS_COUNT
    negatives = (1 - share) * n_rows + _JEFFREYS_COUNT
    ends = [special.betaincinv(positives, negatives, level) for level in (1 - UPPER_LEVEL, UPPER_LEVEL)]
    return np.where(is_exact, share, ends)


def reweighted_share(share: Floats, positive_weight: Floats | float, negative_weight: Floats) -> Floats:
    """The share of positives, once each positive and each negative row has these weights."""
    total_weight = share * positive_weight + (1 - share) * negative_weight
    return share * (positive_weight / (total_weight + TINY))


def widened_in_log_odds(ends: Floats, sd: Floats) -> Floats:
    """The `ends` `(2, ...)` of shares whose log odds have a further, independent error with this `sd`."""
    low, high = special.logit(ends.clip(TINY, 1 - np.finfo(float).eps))
    half_width = np.hypot((high - low) / 2, NORMAL_QUANTILE * sd)
    return special.expit([(low + high) / 2 - half_width, (low + high) / 2 + half_width])


def less_the_others(groups: Interval, sizes: Floats) -> Interval:
    """Each group's estimate `(G, ...)` less the mean of the others', which count by their `sizes`.

    The errors on each side add in squares (Newcombe, 1998; Zou and Donner, 2008), so skewed intervals stay so.
    """
    estimate, low, high = groups

    def of_others(values: Floats) -> Floats:
        values = np.nan_to_num(values)
        return values.sum(axis=0) - values

    with np.errstate(divide="ignore", invalid="ignore"):
        others_size = np.where(of_others(np.sign(sizes)) > 0, of_others(sizes), np.nan)
        difference = estimate - of_others(sizes * estimate) / others_size
        below, above = estimate - low, high - estimate
        others_below = np.sqrt(of_others((sizes * below) ** 2)) / others_size
        others_above = np.sqrt(of_others((sizes * above) ** 2)) / others_size
    return Interval(
        difference, difference - np.hypot(below, others_above), difference + np.hypot(above, others_below)
    )


def few_units_factor(n_units: Floats | float) -> Floats:
    """What a variance that was estimated from few independent units is multiplied by, for a normal interval.

    It gives the interval of Student's t, as in Korn and Graubard (1998).
    """
    dof = np.maximum(np.asarray(n_units) - 1, 1)
    return (dof + 1) / dof * (special.stdtrit(dof, UPPER_LEVEL) / NORMAL_QUANTILE) ** 2
