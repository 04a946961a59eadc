"""Piecewise linear transformations of the features."""

import numpy as np

from pmdecide._math.arrays import Floats
from pmdecide._math.kernels.compiling import inlined, kernel


@kernel
def broken_lines(x: Floats, knots: Floats, first: Floats, slopes: Floats, outer_slope: Floats) -> Floats:
    """Each feature of `x` through its own continuous, piecewise linear function. NaN stays NaN.

    Every piece adds its part to every value, since that is quicker than a search for each value's piece.

    Args:
        x: The rows, `(d, n)`.
        knots: Where the pieces meet, `(d, pieces + 1)`, ascending.
        first: Each function's value at its first knot, `(d,)`.
        slopes: The slopes between the knots, `(d, pieces)`.
        outer_slope: The slope before the first knot and after the last, `(d,)`.
    """
    n_features, n_rows = x.shape
    transformed = np.empty_like(x)
    for j in range(n_features):
        source = x[j]
        target = transformed[j]

        low = knots[j, 0]
        high = knots[j, -1]
        first_value = first[j]
        slope = outer_slope[j]
        for i in range(n_rows):
            beyond_knots = source[i] - _clip(source[i], low, high)
            target[i] = first_value + slope * beyond_knots

        for piece in range(slopes.shape[1]):
            low = knots[j, piece]
            high = knots[j, piece + 1]
            slope = slopes[j, piece]
            for i in range(n_rows):
                within_piece = _clip(source[i], low, high) - low
                target[i] += slope * within_piece
    return transformed


@inlined
def _clip(value: float, low: float, high: float) -> float:
    """`np.clip` for one number."""
    if value < low:
        return low
    if value > high:
        return high
    return value
