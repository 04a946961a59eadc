"""The scale on which each column is watched, and the values past which one cell makes a new row far.

These fences stand much nearer than an outlier's, since a flag costs less than a lost value.
"""

from dataclasses import replace

import numpy as np
from scipy import special

from pmdecide._data.dataset import LabelledBlock
from pmdecide._math.arrays import TINY, Bools, Floats, Ints
from pmdecide._math.disclosure import power_of_two_below
from pmdecide._math.moments import Responsibilities, feature_moments
from pmdecide._math.outliers import LEAST_VALUES, USUAL_SLIPS, open_fences, quantiles, rounded_fences
from pmdecide._math.transforms import PowerTransform
from pmdecide._models.design import Design

# Real tails are heavier than any model's, so fences are stretched until they leave room for twice the
# squared distance that all but this share of the training rows stay within.
_FARTHEST_CELLS_SHARE = 0.002
_ROOM = 2.0
_TAIL = 1e-4  # the probability that some cell of a row is far, were all columns truly normal
_MOST_SHARE_OF_SLIPS = 0.02
_STEPS_FROM_ZERO = 1.5  # a column that comes within one step of zero, as counts do, may well reach it
_LEAST_VALUES_FOR_LOGS = 20  # fewer do not show how near to zero a column comes
_LEAST_LOG_GAIN = 2.0  # in log likelihood; without this much, a column keeps its own units
_LARGEST_LOG = 700.0  # its exponential is finite, and that of its negative is positive


def watching(design: Design, rows: LabelledBlock) -> Design:
    """A plain `design`, with logarithms where `rows` are more nearly normal so, and with fences around them."""
    x = design.matrix(rows.block).copy()
    n_values = np.count_nonzero(~np.isnan(x), axis=1)
    positive = np.flatnonzero(_clear_of_zero(x) & (n_values >= _LEAST_VALUES_FOR_LOGS))
    logged = positive[_log_gain(x[positive], rows.labels) > _LEAST_LOG_GAIN]
    x[logged] = np.log(x[logged])

    limits = open_fences(len(x))
    enough = n_values >= LEAST_VALUES
    limits[:, enough] = rounded_fences(_limits(x[enough]))
    limits[:, logged] = np.exp(limits[:, logged].clip(-_LARGEST_LOG, _LARGEST_LOG))
    fences = open_fences(len(design.schema.numeric))
    fences[:, design.numeric] = limits
    return replace(design.fenced(fences), transform=PowerTransform.of_logs(logged))


def widened(design: Design, numbers: Floats) -> Design:
    """With fences that leave room for these further values. Where all were positive, zero stays far."""
    if design.fences is None:
        return design
    low, high = design.fences
    least, median, greatest = quantiles(numbers, 0, 0.5, 1)
    least_positive = np.fmin.reduce(np.where(numbers > 0, numbers, np.nan), axis=1)
    margin = np.sqrt(_ROOM)
    wanted_low = np.where(low > 0, least_positive / margin, median - margin * (median - least))
    wanted_high = median + margin * (greatest - median)
    wanted = np.array([np.fmin(low, wanted_low), np.fmax(high, wanted_high)])
    rounded = rounded_fences(wanted)
    rounded[0, low > 0] = power_of_two_below(wanted[0, low > 0])
    return replace(design, fences=np.where(wanted == design.fences, wanted, rounded))


def _clear_of_zero(x: Floats) -> Bools:
    """Which features are positive, and further from zero than their values are from each other."""
    ordered = np.sort(x, axis=1)
    steps = np.diff(ordered, axis=1)
    least_step = np.min(steps, axis=1, where=steps > 0, initial=np.inf)
    return ordered[:, 0] > _STEPS_FROM_ZERO * least_step


def _without_slips(x: Floats) -> Floats:
    """Each feature winsorised, so that a few slips at either end count as its ordinary extremes."""
    share = min(USUAL_SLIPS / x.shape[1], _MOST_SHARE_OF_SLIPS)
    low, high = quantiles(x, share, 1 - share)
    return x.clip(low[:, None], high[:, None])


def _log_gain(x: Floats, labels: Ints) -> Floats:
    """How much likelier each positive feature is as lognormal than as normal in classes (Box and Cox, 1964)."""
    x = _without_slips(x)
    logs = np.log(x)
    in_classes = Responsibilities.of_labels(labels, None, int(labels.max()) + 1)

    def log_scatter(values: Floats) -> Floats:
        return np.log(feature_moments(values, in_classes).scatter.sum(axis=0) + TINY)

    n_values = np.count_nonzero(~np.isnan(x), axis=1)
    return n_values * (log_scatter(x) - log_scatter(logs)) / 2 - np.nansum(logs, axis=1)


def _limits(x: Floats) -> Floats:
    """Fences for `x` `(d, n)`: past a normal's tail, past each side's own tail, and around nearly all rows."""
    if not len(x):
        return open_fences(0)
    least, median, greatest = quantiles(_without_slips(x), 0, 0.5, 1)
    n_values = np.count_nonzero(~np.isnan(x), axis=1)
    normal_reach = -special.stdtrit(n_values - 1, _TAIL / (2 * len(x))) * np.nanstd(x, axis=1, ddof=1)
    reach = np.maximum(np.sqrt(_ROOM) * np.array([median - least, greatest - median]), normal_reach)
    reach[reach == 0] = np.inf  # constant in this sample, which says nothing of its other values
    offsets = np.nan_to_num(x - median[:, None])
    remoteness = np.maximum(-offsets / reach[0, :, None], offsets / reach[1, :, None]).max(axis=0) ** 2
    room = _ROOM * np.quantile(remoteness, 1 - _FARTHEST_CELLS_SHARE, method="lower")
    below, above = reach * np.sqrt(max(room, 1.0))
    return np.array([median - below, median + above])
