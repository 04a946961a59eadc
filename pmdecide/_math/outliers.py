"""Values so far beyond the rest of their column that they can only be slips.

Distances are measured from the column's median. As in Dixon's (1950) test, what marks an outlier is
the gap between it and the other values, though here the thresholds are fixed and very wide.
"""

import numpy as np

from pmdecide._math.arrays import Floats, Ints

# A gap's ratio is the distance of the value just beyond it over that of the value just before it.
_LEAST_GAP_RATIO = 4.0  # a misplaced decimal point goes past this, and a normal sample does not
_GREATEST_GAP_RATIO = 30.0  # enough however long the tail of the other values is
_SMALL_SAMPLE = 10  # among fewer values than this, wide gaps come by chance
_SMALL_SAMPLE_GAP_RATIO = 20.0  # so they must be this wide
_LEAST_VALUES = 6  # fewer do not show what is usual
_LEAST_DEVIATIONS = 10.0  # in root mean square distances of the other values; a nearer value does little harm
_FENCE_MARGIN = 1.001  # rounding must not put the farthest ordinary value outside the fence

_VALUES_PER_OUTLIER = 20  # over 5% of a column are no slips
_USUAL_SLIPS = 3  # a table of any size may have this many
_VALUES_PER_FURTHER_SLIP = 200  # and a large one 0.5% more
_MOST_OUTLIERS = 100  # bounds what a pass over the data has to keep

_BULK_QUANTILES = (0.15, 0.5, 0.85)  # the ends and the middle of the bulk, which a few outliers cannot move
_REACH_OF_BULK = 1.5  # ordinary values are taken to reach at least this many times as far as the bulk


def most_outliers(n_values: int) -> int:
    """How many of a column's values can be outliers. More far values are a tail or a code, and no slips."""
    small_share = max(1, n_values // _VALUES_PER_OUTLIER)
    likely_slips = _USUAL_SLIPS + n_values // _VALUES_PER_FURTHER_SLIP
    return min(small_share, likely_slips, _MOST_OUTLIERS)


def suspect_columns(sample: Floats, low: Floats, high: Floats) -> Ints:
    """The positions of the columns that are worth a close look for outliers.

    These are the ones whose extremes, `low` and `high` `(d,)`, lie far beyond the bulk of a `sample` `(d, n)`.
    """
    ordered = np.sort(sample, axis=1)  # NaN comes last
    n_values = np.count_nonzero(~np.isnan(sample), axis=1)
    last_rank = np.maximum(n_values - 1, 0)
    ranks = (last_rank[:, None] * _BULK_QUANTILES).round().astype(int)
    lower, median, upper = np.take_along_axis(ordered, ranks, axis=1).T

    bulk_distance = np.maximum(upper - median, median - lower)
    extreme_distance = np.maximum(high - median, median - low)
    is_far = extreme_distance > _REACH_OF_BULK * _LEAST_GAP_RATIO * bulk_distance
    return np.flatnonzero(is_far & (n_values >= _LEAST_VALUES))


def outlier_radius(
    sample_distances: Floats, sample_labels: Ints, farthest_distances: Floats, farthest_labels: Ints
) -> float:
    """The distance from a column's median beyond which values are outliers; infinite if none is.

    A wide gap must part outliers from the other values. Values that are usual for their own class are
    never outliers.

    Args:
        sample_distances: The distances of a sample of the column's values.
        sample_labels: The classes of those values.
        farthest_distances: The greatest distances in the whole column, ascending. There is one more of
            them than may be outliers.
        farthest_labels: The classes of those values.
    """
    # Gap i lies between before[i] and after[i].
    before = farthest_distances[:-1]
    after = farthest_distances[1:]
    is_wide = (before > 0) & (after > _required_gap_ratio(before, sample_distances) * before)
    for gap in np.flatnonzero(is_wide):
        ordinary = sample_distances[sample_distances <= before[gap]]
        deviation = np.sqrt(np.mean(ordinary**2))
        if after[gap] >= _LEAST_DEVIATIONS * deviation:
            labels = farthest_labels[gap + 1 :]
            n_beyond_gap = np.bincount(labels)[labels]
            n_in_sample = (sample_labels == labels[:, None]).sum(axis=1)
            usual_for_class = 2 * n_beyond_gap >= n_in_sample  # at least half of the class lies out there
            farthest_ordinary = after[gap:][usual_for_class].max(initial=before[gap])
            return _FENCE_MARGIN * float(farthest_ordinary)
    return np.inf


def _required_gap_ratio(before: Floats, sample_distances: Floats) -> Floats | float:
    """How wide a gap must be that opens at each of the distances `before`.

    The longer the tail that leads up to it, the wider, so that skewed columns keep their extremes.
    """
    median_distance = np.median(sample_distances)
    if median_distance > 0:
        is_small_sample = len(sample_distances) < _SMALL_SAMPLE
        least = _SMALL_SAMPLE_GAP_RATIO if is_small_sample else _LEAST_GAP_RATIO
        return np.clip(before / median_distance, least, _GREATEST_GAP_RATIO)
    return _GREATEST_GAP_RATIO
