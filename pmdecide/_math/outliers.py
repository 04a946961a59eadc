"""Values so far beyond the rest of their column that they can only be slips."""

import numpy as np

from pmdecide._math.arrays import Floats, Ints

LEAST_ROWS = 6
FEW_ROWS, FEW_ROWS_FACTOR = 10, 20.0  # among so few values, wide gaps come by chance
LEAST_FACTOR, MOST_FACTOR = 4.0, 30.0
LEAST_DEVIATIONS = 10.0


def most_wild(n_rows: int) -> int:
    """More far values than this are a tail or a code, and no slip."""
    return min(max(1, n_rows // 20), 3 + n_rows // 200, 100)


def suspects(sample: Floats, low: Floats, high: Floats) -> Ints:
    """The columns whose extremes lie far enough beyond a `sample` `(d, n)` to be worth a close look."""
    ordered, counts = np.sort(sample, axis=1), np.count_nonzero(~np.isnan(sample), axis=1)
    positions = (np.maximum(counts - 1, 0)[:, None] * [0.15, 0.5, 0.85]).round().astype(int)
    below, middle, above = np.take_along_axis(ordered, positions, axis=1).T
    reach = 1.5 * LEAST_FACTOR * np.maximum(above - middle, middle - below)
    return np.flatnonzero((counts >= LEAST_ROWS) & (np.maximum(high - middle, middle - low) > reach))


def tame_radius(sample: Floats, sample_labels: Ints, farthest: Floats, farthest_labels: Ints) -> float:
    """The distance from a column's median beyond which values are wild; infinite if none is.

    `sample` holds the distances of a sample of the column, and `farthest`, ascending, the greatest
    of all, one more than may be wild. A wide gap must part wild values from the others, and a wider
    one the longer their tail, so that skewed columns keep their extremes. Values that are usual for
    their own class are never wild.
    """
    reach, beyond, usual = farthest[:-1], farthest[1:], np.median(sample)
    least = LEAST_FACTOR if len(sample) >= FEW_ROWS else FEW_ROWS_FACTOR
    factor = np.clip(reach / usual, least, MOST_FACTOR) if usual > 0 else MOST_FACTOR
    for gap in np.flatnonzero((reach > 0) & (beyond > factor * reach)):
        if beyond[gap] >= LEAST_DEVIATIONS * np.sqrt(np.mean(sample[sample <= reach[gap]] ** 2)):
            labels = farthest_labels[gap + 1 :]
            usual_for_class = 2 * np.bincount(labels)[labels] >= (sample_labels == labels[:, None]).sum(
                axis=1
            )
            return 1.001 * float(beyond[gap:][usual_for_class].max(initial=reach[gap]))
    return np.inf
