"""Weighted sums of the ramps and the bumps of a basis, without a matrix of all functions by all rows."""

import numpy as np

from pmdecide._math.arrays import Floats, Ints
from pmdecide._math.kernels.compiling import TILE, inlined, kernel

FEATURES_AT_ONCE = 4
CENTRES_AT_ONCE = 2


@kernel
def add_ramps(x: Floats, features: Ints, low: Floats, high: Floats, heights: Floats, sums: Floats) -> None:
    """Add the ramps at `x` `(d, n)`, times their `heights` `(J, ramps)`, to `sums` `(J, n)`."""
    n_rows = x.shape[1]
    ramp = np.empty(TILE)
    for start in range(0, n_rows, TILE):
        stop = min(start + TILE, n_rows)
        for r in range(len(features)):
            values = x[features[r], start:stop]
            foot = low[r]
            slope = 1 / (high[r] - foot)
            for i in range(len(values)):
                rise = (values[i] - foot) * slope
                rise = rise if rise > 0.0 else 0.0
                ramp[i] = rise if rise < 1.0 else 1.0
            for j in range(len(sums)):
                total = sums[j, start:stop]
                height = heights[j, r]
                for i in range(len(total)):
                    total[i] += height * ramp[i]


@kernel
def add_bumps(x: Floats, centres: Floats, heights: Floats, sums: Floats) -> None:
    """Add 1 / (1 + distance²) from `x` `(d, n)` to the `centres` `(c, d)`, times `heights` `(J, c)`, to `sums`.

    d must be a multiple of `FEATURES_AT_ONCE`, and c of `CENTRES_AT_ONCE`.
    """
    d, n_rows = x.shape
    centre_squares = 1 + (centres * centres).sum(axis=1)
    factors = -2 * centres
    tile = np.zeros((d, TILE))
    row_squares = np.empty(TILE)
    first = np.empty(TILE)
    second = np.empty(TILE)
    for start in range(0, n_rows, TILE):
        size = min(TILE, n_rows - start)
        row_squares[:] = 0.0
        for feature in range(d):
            for i in range(size):
                tile[feature, i] = x[feature, start + i]
                row_squares[i] += tile[feature, i] * tile[feature, i]
        for c in range(0, len(centres), CENTRES_AT_ONCE):
            for i in range(size):
                first[i] = row_squares[i] + centre_squares[c]
                second[i] = row_squares[i] + centre_squares[c + 1]
            for feature in range(0, d, FEATURES_AT_ONCE):
                _add_products(tile, size, factors, c, feature, first, second)
            for i in range(size):
                inverse = 1 / (first[i] * second[i])  # one division serves both
                first[i], second[i] = inverse * second[i], inverse * first[i]
            for j in range(len(sums)):
                total = sums[j, start : start + size]
                first_height = heights[j, c]
                second_height = heights[j, c + 1]
                for i in range(size):
                    total[i] += first_height * first[i] + second_height * second[i]


@inlined
def _add_products(
    tile: Floats, size: int, factors: Floats, c: int, f: int, first: Floats, second: Floats
) -> None:
    """For four features from `f` on, and the centres `c` and `c + 1`. The eight factors stay in registers."""
    a0, a1, a2, a3 = factors[c, f], factors[c, f + 1], factors[c, f + 2], factors[c, f + 3]
    b0, b1, b2, b3 = factors[c + 1, f], factors[c + 1, f + 1], factors[c + 1, f + 2], factors[c + 1, f + 3]
    for i in range(size):
        x0, x1, x2, x3 = tile[f, i], tile[f + 1, i], tile[f + 2, i], tile[f + 3, i]
        first[i] = first[i] + a0 * x0 + a1 * x1 + a2 * x2 + a3 * x3
        second[i] = second[i] + b0 * x0 + b1 * x1 + b2 * x2 + b3 * x3
