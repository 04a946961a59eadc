"""What an outlier is: a value beyond the fences that the other values of its column set.

Distances are measured from the column's median. As in Dixon's (1950) test, what marks an outlier is
the gap between it and the other values, though here the thresholds are fixed and very wide.
Fences are an array `(2, d)` of each column's least and greatest allowed value; None allows all.
"""

from typing import NamedTuple

import numpy as np

from pmdecide._math.arrays import Bools, Floats, Ints
from pmdecide._math.disclosure import FEWEST_ROWS, rounded_outward

# A gap's ratio is the distance of the value just beyond it over that of the value just before it.
_LEAST_GAP_RATIO = 4.0  # a misplaced decimal point goes past this, and a normal sample does not
_GREATEST_GAP_RATIO = 30.0  # enough however long the tail of the other values is
_SMALL_SAMPLE = 10  # among fewer values than this, wide gaps come by chance
_SMALL_SAMPLE_GAP_RATIO = 20.0  # so they must be this wide
_LEAST_MADS = 15.0  # ten standard deviations of a normal; a nearer value does little harm
LEAST_VALUES = 6  # fewer do not show what is usual

_VALUES_PER_OUTLIER = 20  # over 5% of a column are a part of its shape
_VALUES_PER_FURTHER_OUTLIER = 100  # and so, in a large table, are over 1%
_MOST_OUTLIERS = 100  # bounds what a pass over the data has to keep
USUAL_SLIPS = 3  # a table of any size may have this many
_LEAST_STEPS = 32  # of the grid between fences; a coarser one would let in what is plainly far
_PRIOR_OUTLIERS = 2.0  # so many are taken to have fallen among the classes as the rows do


def fence_radius(reach: Floats, mad: Floats | float) -> Floats:
    """How far out the fences stand, for ordinary values with this `reach` and median absolute deviation.

    The longer their tail, the wider the gap, so that skewed columns keep their extremes.
    """
    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
        tail_length = np.fmin(reach / mad, _GREATEST_GAP_RATIO)
    return reach * np.maximum(tail_length, _LEAST_GAP_RATIO)


def gap_radii(before: Floats, mad: float, n_values: int) -> Floats:
    """The fences' radius, were each of the distances `before` that of the farthest ordinary value."""
    radii = np.maximum(fence_radius(before, mad), _LEAST_MADS * mad)
    if n_values < _SMALL_SAMPLE:
        radii = np.maximum(radii, _SMALL_SAMPLE_GAP_RATIO * before)
    return np.where(before > 0, radii, np.inf)


def rounded_fences(fences: Floats) -> Floats:
    """Moved out a little, since exact ones would tell the median and the farthest value that set them."""
    return rounded_outward(fences, _LEAST_STEPS)


def most_outliers(n_values: int) -> int:
    """How many of a column's values can be outliers."""
    small_share = max(1, n_values // _VALUES_PER_OUTLIER)
    return min(small_share, USUAL_SLIPS + n_values // _VALUES_PER_FURTHER_OUTLIER, _MOST_OUTLIERS)


def usual_for_a_class(labels: Ints, class_sizes: Ints) -> bool:
    """Whether the far values, which have these `labels`, are at least half of some class."""
    return bool((2 * np.bincount(labels)[labels] >= class_sizes[labels]).any())


def likelihood_ratios(labels: Ints, class_sizes: Ints) -> Floats:
    """P(outlier | class) / P(outlier), `(K,)`, from outliers with these `labels`; ones unless they recur.

    Fewer may well be slips, and their ratios would tell each one's class.
    """
    if len(labels) < FEWEST_ROWS:
        return np.ones(len(class_sizes))
    counts = np.bincount(labels, minlength=len(class_sizes))
    shares = np.maximum(class_sizes, 1) / class_sizes.sum()
    return (counts / shares + _PRIOR_OUTLIERS) / (len(labels) + _PRIOR_OUTLIERS)


class OutlierEvidence(NamedTuple):
    """What a value beyond each side of the `fences` says of the class, as likelihood `ratios` `(2, d, K)`."""

    fences: Floats
    ratios: Floats

    def applied(self, probabilities: Floats, x: Floats) -> Floats:
        """Bayes' rule, in place, on the `probabilities` `(K, n, ...)` of the rows `x` `(d, n)`."""
        by_class = (-1,) + (1,) * (probabilities.ndim - 1)
        for side, column in np.argwhere((self.ratios != 1).any(axis=-1)):
            fence = self.fences[side, column]
            rows = np.flatnonzero(x[column] > fence if side else x[column] < fence)
            joint = probabilities[:, rows] * self.ratios[side, column].reshape(by_class)
            probabilities[:, rows] = joint / joint.sum(axis=0)
        return probabilities


def quantiles(x: Floats, *levels: float) -> Floats:
    """Of each feature of `x` `(d, n)` without its missing cells, `(levels, d)`. Quicker than `nanquantile`."""
    last_rank = np.maximum(np.count_nonzero(~np.isnan(x), axis=1) - 1, 0)
    ranks = (last_rank[:, None] * levels).round().astype(int)
    return np.take_along_axis(np.sort(x, axis=1), ranks, axis=1).T  # NaN comes last


def beyond(x: Floats, fences: Floats) -> Bools:
    """Which cells of `x` `(d, n)` lie outside the fences."""
    return (x < fences[0, :, None]) | (x > fences[1, :, None])


def open_fences(d: int) -> Floats:
    """Fences that shut out nothing."""
    return np.array([[-np.inf], [np.inf]]).repeat(d, axis=1)


def narrowest(first: Floats | None, second: Floats | None) -> Floats | None:
    """Fences that shut out all that either pair does."""
    if first is None or second is None:
        return second if first is None else first
    return np.array([np.maximum(first[0], second[0]), np.minimum(first[1], second[1])])
