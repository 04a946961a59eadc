"""Principal axes and Fisher's discriminants. Directions are columns, and point alike in every draw."""

import numpy as np

from pmdecide._math.arrays import Floats
from pmdecide._math.densities import inverse_factors


def principal_axes(matrix: Floats) -> tuple[Floats, Floats]:
    """The falling eigenvalues `(S, d)` and the eigenvectors `(S, d, d)` of positive semidefinite matrices."""
    values, vectors = np.linalg.eigh(matrix)
    typical = np.linalg.eigh(matrix.mean(axis=0))[1]
    typical *= np.sign(typical[np.abs(typical).argmax(axis=0), np.arange(len(typical))])
    vectors *= np.where((vectors * typical).sum(axis=1, keepdims=True) < 0, -1, 1)
    return np.maximum(values[:, ::-1], 0), vectors[:, :, ::-1]


def fisher_directions(mean: Floats, covariance: Floats, prevalence: Floats) -> Floats:
    """All d directions `(S, d, d)`, most separating first, each with unit variance within the classes.

    `mean` is `(S, K, d)`, `covariance` `(S, G, d, d)` and `prevalence` `(S, K)`. The means span only
    K − 1 directions; the rest are ordered by how much the classes' spreads differ along them.
    """
    n_spanned = min(mean.shape[1] - 1, mean.shape[2])
    shares = prevalence[:, :, None, None] if covariance.shape[1] > 1 else np.ones((1, 1, 1, 1))
    whitener = inverse_factors(np.linalg.cholesky((shares * covariance).sum(axis=1)))
    offsets = (mean - np.vecmat(prevalence, mean)[:, None]) @ whitener.mT
    axes = principal_axes(offsets.mT @ (prevalence[:, :, None] * offsets))[1]
    directions = whitener.mT @ axes
    side = np.sign((offsets[:, :1] @ axes).mean(axis=0))
    directions *= np.where(side < 0, -1, 1)  # the first class lies on the positive side
    rest = directions[:, :, n_spanned:]
    if rest.size:
        excess = rest.mT[:, None] @ covariance @ rest[:, None] - np.eye(rest.shape[-1])
        rest[:] = rest @ principal_axes((shares * (excess @ excess)).sum(axis=1))[1]
    return directions
