"""Principal axes and Fisher's discriminants. Directions are columns, and point alike in every draw."""

import numpy as np

from pmdecide._math.arrays import Floats
from pmdecide._math.densities import inverse_factors


def principal_axes(matrices: Floats) -> tuple[Floats, Floats]:
    """The falling eigenvalues `(S, d)` and the eigenvectors `(S, d, d)` of positive semidefinite matrices.

    An eigenvector's sign is arbitrary, so each follows that of the mean matrix, whose largest entry
    is made positive.
    """
    _, reference = np.linalg.eigh(matrices.mean(axis=0))
    largest_entries = reference[np.abs(reference).argmax(axis=0), np.arange(len(reference))]
    reference *= np.sign(largest_entries)

    values, vectors = np.linalg.eigh(matrices)
    vectors *= signs_toward(reference, vectors)
    return np.maximum(values[:, ::-1], 0), vectors[:, :, ::-1]


def signs_toward(reference: Floats, directions: Floats) -> Floats:
    """The signs `(S, 1, d)` that turn `directions` `(S, d, d)` toward the same columns of `reference`."""
    agreement = (directions * reference).sum(axis=1, keepdims=True)
    return np.where(agreement < 0, -1.0, 1.0)


def fisher_directions(mean: Floats, covariance: Floats, prevalence: Floats) -> Floats:
    """The canonical variates of Fisher (1936) and Rao (1948), completed to all d directions, `(S, d, d)`.

    The most separating comes first, and each has unit variance within the classes. The means span
    only K − 1 directions; the rest are ordered by how much the classes' spreads differ along them.

    Args:
        mean: `(S, K, d)`.
        covariance: `(S, K, d, d)`, or `(S, 1, d, d)` if the classes share it.
        prevalence: `(S, K)`.
    """
    _, n_classes, d = mean.shape
    shared = covariance.shape[1] == 1
    weights = np.ones((1, 1, 1, 1)) if shared else prevalence[:, :, None, None]
    within = (weights * covariance).sum(axis=1)
    whitener = inverse_factors(np.linalg.cholesky(within))

    grand_mean = np.vecmat(prevalence, mean)
    white_means = (mean - grand_mean[:, None]) @ whitener.mT
    between = white_means.mT @ (prevalence[:, :, None] * white_means)
    _, axes = principal_axes(between)
    directions = whitener.mT @ axes

    first_class = (white_means[:, :1] @ axes).mean(axis=0)
    directions *= np.where(first_class < 0, -1, 1)  # the first class lies on the positive side

    if n_classes - 1 < d:
        unspanned = directions[:, :, n_classes - 1 :]
        unspanned[:] = _by_unlike_spread(unspanned, covariance, weights)
    return directions


def _by_unlike_spread(directions: Floats, covariance: Floats, weights: Floats) -> Floats:
    """Rotate whitened `directions` so that the classes' variances differ most along the first.

    This is the sliced average variance estimate of Cook and Weisberg (1991), with classes as slices.
    """
    projected = directions.mT[:, None] @ covariance @ directions[:, None]
    excess = projected - np.eye(directions.shape[-1])
    _, rotation = principal_axes((weights * (excess @ excess)).sum(axis=1))
    return directions @ rotation
