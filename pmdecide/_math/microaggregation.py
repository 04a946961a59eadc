"""Means of small groups of neighbouring rows, which show where the rows lie but are none of them."""

import numpy as np

from pmdecide._math.arrays import Floats
from pmdecide._math.disclosure import FEWEST_ROWS

_POWER_STEPS = 3  # any long direction serves to halve a group, so the longest need not be found


def centres(x: Floats, most: int) -> Floats:
    """The means `(c, d)` of equal groups of the rows `x` `(d, n)`: at `most` so many, and none of few rows.

    Groups are halved across their longest direction (Boley, 1998). The order of the rows plays no part.
    """
    n_centres = min(most, x.shape[1] // FEWEST_ROWS)
    if not n_centres:
        return np.empty((0, len(x)))
    waiting = [(x.T[np.lexsort(x)], n_centres)]
    found = []
    while waiting:
        rows, n_groups = waiting.pop()
        mean = rows.sum(axis=0) / len(rows)
        if n_groups == 1:
            found.append(mean)
            continue
        rows = rows[np.argsort(_along_longest_direction(rows - mean), kind="stable")]
        n_first = n_groups // 2
        cut = len(rows) * n_first // n_groups
        waiting += [(rows[:cut], n_first), (rows[cut:], n_groups - n_first)]
    return np.array(found)


def _along_longest_direction(residuals: Floats) -> Floats:
    """By the power method, from the farthest row. Rounding keeps rows that tie in their order."""
    positions = residuals @ residuals[np.vecdot(residuals, residuals).astype(np.float32).argmax()]
    for _ in range(_POWER_STEPS):
        positions = residuals @ (positions @ residuals)
    return (positions / (np.abs(positions).max() or 1.0)).round(6)


def knots(values: Floats, n_pieces: int) -> Floats:
    """Ascending points that cut a feature's `values` into about `n_pieces` pieces of equally many rows.

    A value that a whole piece of rows shares, as zero often is, gets short pieces beside it. A broken
    line can then jump there.
    """
    n_groups = len(values) // FEWEST_ROWS
    if not n_groups:
        return np.empty(0)
    ordered = np.sort(values)
    starts = np.arange(n_groups) * len(values) // n_groups
    sizes = np.diff(starts, append=len(values))
    is_constant = ordered[starts] == ordered[starts + sizes - 1]
    means = np.where(is_constant, ordered[starts], np.add.reduceat(ordered, starts) / sizes)
    # A group that straddles two common values would only put a knot where no row lies.
    is_between = np.zeros(n_groups, bool)
    is_between[1:-1] = is_constant[:-2] & ~is_constant[1:-1] & is_constant[2:]
    distinct, counts = np.unique(means[~is_between], return_counts=True)
    even = np.linspace(0, len(distinct) - 1, n_pieces + 1).round().astype(int)
    common = np.flatnonzero(counts * n_pieces > n_groups)
    chosen = np.concatenate([even, common - 1, common, common + 1]).clip(0, len(distinct) - 1)
    return distinct[np.unique(chosen)]
