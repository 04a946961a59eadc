"""Second derivatives of the compiled kernels in `likelihood` and `whitening`, by the complex step.

The derivative of an analytic function f along v is Im f(x + i h v) / h. Nothing is subtracted, so h can be
tiny and the result is exact to rounding, whatever the units (Squire and Trapp, 1998). Each `_gradients`
function here is such an f: a kernel's gradients once more, in steps that hold for complex numbers. It takes
the kernel's arguments, and the derivative of its results along v is the Hessian times v.
"""

from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray

from pmdecide._math.arrays import Bools, Floats, Ints

type Complexes = NDArray[np.complex128]
type Gradients = Callable[..., list[Complexes]]

_STEP = 1e-40  # its square is lost in rounding beside any value, and it is far from underflow


def derivatives_along(
    gradients: Gradients, arguments: Sequence[np.ndarray], directions: Sequence[Floats]
) -> list[Floats]:
    """The derivative of each result of `gradients`, as its first `arguments` move along `directions`."""
    moved = [value + 1j * _STEP * direction for value, direction in zip(arguments, directions, strict=False)]
    results = gradients(*moved, *arguments[len(moved) :])
    return [np.array(np.imag(result) / _STEP, order="C") for result in results]


def log_kernels_gradients(
    mean: Complexes,
    covariance: Complexes,
    nu: Complexes,
    counts: Floats,
    weights: Floats,
    x: Floats,
    owner: Ints,
    starts: Ints,
    group: Ints,
    seen: Bools,
) -> list[Complexes]:
    """Of the sum of `likelihood.log_kernels`, for its first five arguments."""
    # A missing cell becomes an independent standard normal at zero, which adds nothing.
    both_seen = seen[:, :, None] & seen[:, None, :]
    cholesky = _cholesky(np.where(both_seen, covariance[group], np.eye(x.shape[1])))
    whitener = _invert_lower(cholesky)
    precision = both_seen * (whitener.mT @ whitener)

    run_of_term = np.repeat(np.arange(len(group)), np.diff(starts))
    runs = list(map(slice, starts[:-1], starts[1:]))
    has_mean = owner >= 0
    residuals = seen[run_of_term] * (x - has_mean[:, None] * mean[owner])
    scores = np.concatenate([residuals[rows] @ precision[run] for run, rows in enumerate(runs)])
    squared_distances = (residuals * scores).sum(axis=1)
    penalties, slopes, nu_slopes = _penalties(squared_distances, nu, seen.sum(axis=1)[run_of_term])
    weighted_scores = (weights * slopes)[:, None] * scores

    mean_gradient = np.zeros_like(mean)
    np.add.at(mean_gradient, owner[has_mean], weighted_scores[has_mean])
    covariance_gradient = np.zeros_like(covariance)
    for run, rows in enumerate(runs):
        scatter = weighted_scores[rows].T @ scores[rows]
        covariance_gradient[group[run]] += (scatter - counts[rows].sum() * precision[run]) / 2
    nu_gradient = np.asarray(-0.5 * (weights * nu_slopes).sum())
    counts_gradient = -_log_determinants(cholesky)[run_of_term]
    return [mean_gradient, covariance_gradient, nu_gradient, counts_gradient, -0.5 * penalties]


def _penalties(
    squared_distances: Complexes, nu: Complexes, n_observed: Ints
) -> tuple[Complexes, Complexes, Complexes]:
    """What each row's distance takes from twice its log density; and the slopes in that distance and in `nu`."""
    if nu.real <= 0:
        return squared_distances, np.ones_like(squared_distances), np.zeros_like(squared_distances)
    log_terms = np.log1p(squared_distances / nu)
    slopes = (nu + n_observed) / (nu + squared_distances)
    return (nu + n_observed) * log_terms, slopes, log_terms - slopes * squared_distances / nu


def bartlett_gradients(z: Complexes, upper: Floats, pivots: Floats, cotangent: Floats) -> list[Complexes]:
    """Of `cotangent` · `whitening.bartlett_covariance`, for `z` and for `cotangent`."""
    d = upper.shape[-1]
    rows, columns = np.tril_indices(d, -1)
    diagonal = np.exp(pivots[0] + pivots[1] * z[:, :d])
    bartlett = diagonal[:, :, None] * np.eye(d)
    bartlett[:, rows, columns] = z[:, d:]
    inverse = _invert_lower(bartlett)
    factor = upper.mT @ inverse

    entry_gradient = -factor.mT @ (cotangent + cotangent.mT) @ factor @ inverse.mT
    diagonal_gradient = np.linalg.diagonal(entry_gradient) * diagonal * pivots[1]
    z_gradient = np.hstack([diagonal_gradient, entry_gradient[:, rows, columns]])
    return [z_gradient, factor @ factor.mT]


def coloured_gradients(
    covariance: Complexes, z: Complexes, row_cotangent: Floats, log_det_cotangent: Floats
) -> list[Complexes]:
    """Of the cotangents · `whitening.coloured`, for all its arguments."""
    n_classes, d = z.shape
    group = np.arange(n_classes) % len(covariance)
    cholesky = _cholesky(covariance)
    inverse = _invert_lower(cholesky)
    z_gradient = (cholesky[group] * row_cotangent[:, :, None]).sum(axis=1)

    by_class = z_gradient[:, :, None] * z[:, None, :] + log_det_cotangent[:, None, None] * np.eye(d)
    whitened_gradient = np.zeros_like(covariance)
    np.add.at(whitened_gradient, group, (np.tril(by_class) + np.tril(by_class, -1).mT) / 2)
    covariance_gradient = inverse.mT @ whitened_gradient @ inverse
    rows = (cholesky[group] * z[:, None, :]).sum(axis=2)
    return [covariance_gradient, z_gradient, rows, _log_determinants(cholesky)[group]]


def _cholesky(matrices: Complexes) -> Complexes:
    """L with L Lᵀ equal to the symmetric part of `matrices`. LAPACK's would conjugate, which is not analytic."""
    rest = (matrices + matrices.mT) / 2
    factor = np.zeros_like(rest)
    for j in range(rest.shape[-1]):
        column = rest[:, j:, j] / np.sqrt(rest[:, j, j, None])
        factor[:, j:, j] = column
        rest[:, j:, j:] -= column[:, :, None] * column[:, None, :]
    return factor


def _invert_lower(lower: Complexes) -> Complexes:
    """By forward substitution, which unlike pivoting does not depend on the features' units."""
    identity = np.eye(lower.shape[-1])
    inverse = np.zeros_like(lower)
    for i, unit_row in enumerate(identity):
        earlier = (lower[:, i, :i, None] * inverse[:, :i]).sum(axis=1)
        inverse[:, i] = (unit_row - earlier) / lower[:, i, i, None]
    return inverse


def _log_determinants(triangular: Complexes) -> Complexes:
    return np.log(np.linalg.diagonal(triangular)).sum(axis=-1)
