"""The two maps from a sampler's free coordinates to covariances and means, each with its gradient.

As PyTensor graphs they would take several times as long to compile as to sample. A cotangent is the
gradient of the log posterior for one of a map's results; the map turns it into gradients for its inputs.
PyTensor's cache of compiled graphs is keyed by this file's text, so the maps' steps belong in it.
"""

from math import exp, log, sqrt

import numpy as np

from pmdecide._math.arrays import Floats
from pmdecide._math.kernels import inlined, invert_lower, kernel


@kernel
def _crossprod(left: Floats, right: Floats) -> Floats:
    """`left`ᵀ `right`, for stacks `(G, d, d)`. It skips the zeros of `left`, which is often triangular."""
    n_groups, n_features, _ = left.shape
    product = np.zeros(left.shape)
    for g in range(n_groups):
        for k in range(n_features):
            for i in range(n_features):
                entry = left[g, k, i]
                if entry != 0.0:
                    for j in range(n_features):
                        product[g, i, j] += entry * right[g, k, j]
    return product


@kernel
def bartlett_covariance(z: Floats, upper: Floats, pivots: Floats, cotangent: Floats) -> tuple[Floats, Floats]:
    """Covariances Σ = F Fᵀ with F = `upper`ᵀ B⁻¹, where B is the triangular factor of Bartlett (1933).

    Args:
        z: The free coordinates, `(G, d (d + 1) / 2)`: d for B's diagonal, then its lower triangle by rows.
        upper: The transposed Cholesky factors of the scale matrices, `(G, d, d)`.
        pivots: `(2, G, d)`. B's diagonal is exp(`pivots[0]` + `pivots[1]` z).
        cotangent: For Σ, `(G, d, d)`; or empty.

    Returns:
        Σ `(G, d, d)` and the gradient for `z`. Only one of them has a meaning: Σ if `cotangent` is empty,
        and otherwise the gradient.
    """
    n_groups, n_features, _ = upper.shape
    bartlett = _bartlett_factor(z, pivots)
    inverse = invert_lower(bartlett)
    z_gradient = np.zeros(z.shape)
    if not len(cotangent):
        factor_transposed = _crossprod(inverse, upper)
        return _crossprod(factor_transposed, factor_transposed), z_gradient

    # With C the cotangent, the gradient for B is −Fᵀ (C + Cᵀ) F B⁻ᵀ.
    factor = _crossprod(upper, inverse)
    symmetrised = np.zeros(upper.shape)
    for g, i, j in np.ndindex(upper.shape):
        symmetrised[g, i, j] = cotangent[g, i, j] + cotangent[g, j, i]
    sandwich = _crossprod(factor, _crossprod(symmetrised, factor))
    for g in range(n_groups):
        for i in range(n_features):
            for j in range(i + 1):
                entry_gradient = 0.0
                for k in range(j + 1):
                    entry_gradient -= sandwich[g, i, k] * inverse[g, j, k]
                if j == i:
                    z_gradient[g, i] = entry_gradient * bartlett[g, i, i] * pivots[1, g, i]
                else:
                    z_gradient[g, _position_in_z(i, j, n_features)] = entry_gradient
    return sandwich, z_gradient


@inlined
def _bartlett_factor(z: Floats, pivots: Floats) -> Floats:
    """The lower triangular B, `(G, d, d)`; see `bartlett_covariance`."""
    _, n_groups, n_features = pivots.shape
    bartlett = np.zeros((n_groups, n_features, n_features))
    for g in range(n_groups):
        for i in range(n_features):
            bartlett[g, i, i] = exp(pivots[0, g, i] + pivots[1, g, i] * z[g, i])
            for j in range(i):
                bartlett[g, i, j] = z[g, _position_in_z(i, j, n_features)]
    return bartlett


@inlined
def _position_in_z(i: int, j: int, n_features: int) -> int:
    """Where B[i, j] is kept, for j < i: after the diagonal, and after the rows above."""
    return n_features + i * (i - 1) // 2 + j


@kernel
def coloured(
    covariance: Floats, z: Floats, row_cotangent: Floats, log_det_cotangent: Floats
) -> tuple[Floats, Floats, Floats, Floats]:
    """Standard normal coordinates `z`, given a covariance by its Cholesky factor L.

    The gradient passes back through the factorisation as in Murray (2016).

    Args:
        covariance: `(K, d, d)`, or `(1, d, d)` if the classes share one.
        z: The free coordinates, `(K, d)`.
        row_cotangent: For L z, `(K, d)`; or empty.
        log_det_cotangent: For log det L, `(K,)`; or empty, like the other.

    Returns:
        L z `(K, d)`, log det L `(K,)`, and the gradients for `covariance` and for `z`, which are zero if
        the cotangents are empty.
    """
    n_groups, n_features, _ = covariance.shape
    n_classes = len(z)
    cholesky = _cholesky(covariance)
    rows = np.zeros(z.shape)
    log_dets = np.zeros(n_classes)
    for k in range(n_classes):
        g = k % n_groups
        for i in range(n_features):
            log_dets[k] += log(cholesky[g, i, i])
            for j in range(i + 1):
                rows[k, i] += cholesky[g, i, j] * z[k, j]

    z_gradient = np.zeros(z.shape)
    whitened_gradient = np.zeros(covariance.shape)  # Lᵀ (the gradient for the covariance) L
    if not len(row_cotangent):
        return rows, log_dets, whitened_gradient, z_gradient

    for k in range(n_classes):
        g = k % n_groups
        for i in range(n_features):
            for j in range(i, n_features):
                z_gradient[k, i] += cholesky[g, j, i] * row_cotangent[k, j]
            for j in range(i + 1):
                from_log_det = log_det_cotangent[k] if i == j else 0.0
                whitened_gradient[g, i, j] += 0.5 * (z_gradient[k, i] * z[k, j] + from_log_det)
                whitened_gradient[g, j, i] = whitened_gradient[g, i, j]
    inverse = invert_lower(cholesky)
    covariance_gradient = _crossprod(inverse, _crossprod(whitened_gradient, inverse))
    return rows, log_dets, covariance_gradient, z_gradient


@inlined
def _cholesky(covariance: Floats) -> Floats:
    """Lower Cholesky factors `(G, d, d)`. Where LAPACK would raise an error, a pivot here is zero."""
    n_groups, n_features, _ = covariance.shape
    cholesky = np.zeros(covariance.shape)
    for g in range(n_groups):
        for i in range(n_features):
            for j in range(i + 1):
                entry = covariance[g, i, j]
                for k in range(j):
                    entry -= cholesky[g, i, k] * cholesky[g, j, k]
                if j < i:
                    cholesky[g, i, j] = entry / cholesky[g, j, j]
                else:
                    cholesky[g, i, i] = sqrt(max(entry, 0.0))
    return cholesky
