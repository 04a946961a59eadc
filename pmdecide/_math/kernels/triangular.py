"""Inverses of lower triangular matrices, and the Mahalanobis distances that they give."""

import numpy as np

from pmdecide._math.arrays import Floats
from pmdecide._math.kernels.compiling import TILE, inlined, kernel

_STEP = 4  # features multiplied at a time: a 4 × 4 block stays in registers. The steps below spell it out.


@kernel
def invert_lower(factors: Floats) -> Floats:
    """The inverses of a stack `(J, d, d)` of lower triangular matrices, by forward substitution."""
    n_matrices, n_features, _ = factors.shape
    inverses = np.zeros((n_matrices, n_features, n_features))
    for matrix in range(n_matrices):
        factor = factors[matrix]
        inverse = inverses[matrix]
        for i in range(n_features):
            for k in range(i):
                entry = factor[i, k]
                for j in range(k + 1):
                    inverse[i, j] -= entry * inverse[k, j]
            inverse[i, i] = 1.0
            reciprocal = 1.0 / factor[i, i]
            for j in range(i + 1):
                inverse[i, j] *= reciprocal
    return inverses


@kernel
def squared_distances(x: Floats, centre: Floats, whiteners: Floats, offsets: Floats) -> Floats:
    """`|W (x - centre) - offset|²`, `(K, n)`, for each class's offset and lower triangular W.

    The product goes a tile of rows at a time, in 4 × 4 blocks of W. It skips the upper triangle, which
    BLAS would not.

    Args:
        x: The rows, `(d, n)`.
        centre: A point `(d,)` among the classes.
        whiteners: `(K, p, p)`, or `(1, p, p)` if the classes share one. Here p is d rounded up to a multiple
            of four, and the padding is zeros.
        offsets: `(K, p)`, padded likewise.
    """
    n_rows = x.shape[1]
    n_classes = len(offsets)
    n_groups, n_padded, _ = whiteners.shape
    classes_per_group = n_classes // n_groups
    # These two are flat, with feature j of row i at j * TILE + i, so that the compiler knows the stride.
    centred = np.zeros(n_padded * TILE)
    whitened = np.empty(_STEP * TILE)
    distances = np.zeros((n_classes, n_rows))
    for start in range(0, n_rows, TILE):
        size = min(TILE, n_rows - start)
        _centre_tile(x, centre, start, size, centred)
        for g in range(n_groups):
            for a in range(0, n_padded, _STEP):
                # Whitened features a to a + 3 depend only on the features up to them.
                whitened[:] = 0.0
                for b in range(0, a + _STEP, _STEP):
                    block = whiteners[g, a : a + _STEP, b : b + _STEP]
                    _add_block_product(block, centred[b * TILE :], size, whitened)
                for k in range(g * classes_per_group, (g + 1) * classes_per_group):
                    totals = distances[k, start : start + size]
                    _add_squared_differences(whitened, offsets[k, a : a + _STEP], size, totals)
    return distances


@inlined
def _centre_tile(x: Floats, centre: Floats, start: int, size: int, centred: Floats) -> None:
    """Put `size` rows of `x`, from `start` on and less the `centre`, into the tile `centred`."""
    for j in range(len(x)):
        source = x[j, start : start + size]
        target = centred[j * TILE :]
        shift = centre[j]
        for i in range(size):
            target[i] = source[i] - shift


@inlined
def _add_block_product(w: Floats, tile: Floats, size: int, whitened: Floats) -> None:
    """Add `w` `(4, 4)` times the first four features of `tile` to `whitened`, for `size` rows."""
    w00, w01, w02, w03 = w[0, 0], w[0, 1], w[0, 2], w[0, 3]
    w10, w11, w12, w13 = w[1, 0], w[1, 1], w[1, 2], w[1, 3]
    w20, w21, w22, w23 = w[2, 0], w[2, 1], w[2, 2], w[2, 3]
    w30, w31, w32, w33 = w[3, 0], w[3, 1], w[3, 2], w[3, 3]
    for i in range(size):
        x0, x1, x2, x3 = tile[i], tile[TILE + i], tile[2 * TILE + i], tile[3 * TILE + i]
        whitened[i] += w00 * x0 + w01 * x1 + w02 * x2 + w03 * x3
        whitened[TILE + i] += w10 * x0 + w11 * x1 + w12 * x2 + w13 * x3
        whitened[2 * TILE + i] += w20 * x0 + w21 * x1 + w22 * x2 + w23 * x3
        whitened[3 * TILE + i] += w30 * x0 + w31 * x1 + w32 * x2 + w33 * x3


@inlined
def _add_squared_differences(whitened: Floats, offset: Floats, size: int, totals: Floats) -> None:
    """Add to `totals` `(size,)` the squared distance of four `whitened` features from `offset` `(4,)`."""
    offset0, offset1, offset2, offset3 = offset[0], offset[1], offset[2], offset[3]
    for i in range(size):
        totals[i] += (
            (whitened[i] - offset0) ** 2
            + (whitened[TILE + i] - offset1) ** 2
            + (whitened[2 * TILE + i] - offset2) ** 2
            + (whitened[3 * TILE + i] - offset3) ** 2
        )
