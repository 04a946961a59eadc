"""The two maps from a sampler's free coordinates to covariances and means, each with its gradient.

As PyTensor graphs they would take several times as long to compile as to sample.
"""

from math import exp, log, sqrt

import numpy as np

from pmdecide._math.arrays import Floats
from pmdecide._math.kernels import invert_lower, kernel


@kernel
def _crossed(a: Floats, b: Floats) -> Floats:
    """aᵀb for stacks of square matrices."""
    out = np.zeros(a.shape)
    for g in range(len(a)):
        for k in range(a.shape[1]):
            for i in range(a.shape[1]):
                entry = a[g, k, i]
                if entry != 0.0:
                    for j in range(a.shape[1]):
                        out[g, i, j] += entry * b[g, k, j]
    return out


@kernel
def bartlett_covariance(z: Floats, upper: Floats, pivots: Floats, cotangent: Floats) -> tuple[Floats, Floats]:
    """Σ = L Lᵀ `(G, d, d)` with L = `upper`ᵀ B⁻¹, and the gradient of Σ · `cotangent`, unless that is empty.

    `z` `(G, d (d + 1) / 2)` holds B's diagonal, as exp(`pivots[0]` + `pivots[1]` z), then the rest by rows.
    """
    n_groups, d, _ = upper.shape
    bartlett, gradient = np.zeros(upper.shape), np.zeros(z.shape)
    for g in range(n_groups):
        for i in range(d):
            bartlett[g, i, i] = exp(pivots[0, g, i] + pivots[1, g, i] * z[g, i])
            for j in range(i):
                bartlett[g, i, j] = z[g, d + i * (i - 1) // 2 + j]
    inverse = invert_lower(bartlett)
    if not len(cotangent):
        root = _crossed(inverse, upper)
        return _crossed(root, root), gradient
    factor, symmetric = _crossed(upper, inverse), np.zeros(upper.shape)
    for g, i, j in np.ndindex(upper.shape):
        symmetric[g, i, j] = cotangent[g, i, j] + cotangent[g, j, i]
    inner = _crossed(factor, _crossed(symmetric, factor))
    for g in range(n_groups):
        for i in range(d):
            for j in range(i + 1):
                slope = 0.0
                for k in range(j + 1):
                    slope -= inner[g, i, k] * inverse[g, j, k]
                if j == i:
                    gradient[g, i] = slope * bartlett[g, i, i] * pivots[1, g, i]
                else:
                    gradient[g, d + i * (i - 1) // 2 + j] = slope
    return inner, gradient


@kernel
def coloured(
    covariance: Floats, z: Floats, of_rows: Floats, of_logs: Floats
) -> tuple[Floats, Floats, Floats, Floats]:
    """With L the Cholesky factors of `covariance` `(K or 1, d, d)`: L z `(K, d)` and log det L `(K,)`.

    Then, unless the cotangents `of_rows` and `of_logs` are empty, the gradients for `covariance` and `z`.
    """
    n_groups, d, _ = covariance.shape
    lower, inner = np.zeros(covariance.shape), np.zeros(covariance.shape)
    rows, logs, by_z = np.zeros(z.shape), np.zeros(len(z)), np.zeros(z.shape)
    for g in range(n_groups):
        for i in range(d):
            for j in range(i + 1):
                entry = covariance[g, i, j]
                for k in range(j):
                    entry -= lower[g, i, k] * lower[g, j, k]
                lower[g, i, j] = entry / lower[g, j, j] if j < i else sqrt(max(entry, 0.0))
    for k in range(len(z)):
        g = k % n_groups
        for i in range(d):
            logs[k] += log(lower[g, i, i])
            for j in range(i + 1):
                rows[k, i] += lower[g, i, j] * z[k, j]
        for i in range(d if len(of_rows) else 0):
            for j in range(i, d):
                by_z[k, i] += lower[g, j, i] * of_rows[k, j]
            for j in range(i + 1):
                inner[g, i, j] += 0.5 * (by_z[k, i] * z[k, j] + (of_logs[k] if i == j else 0.0))
                inner[g, j, i] = inner[g, i, j]
    if len(of_rows):
        inverse = invert_lower(lower)
        inner = _crossed(inverse, _crossed(inner, inverse))
    return rows, logs, inner, by_z
