"""The mean and the variance of a feature that is normal or Student-t once it is transformed."""

from collections.abc import Sequence
from functools import reduce
from operator import add

import numpy as np
from scipy import special

from pmdecide._math.arrays import Floats
from pmdecide._math.blocks import for_blocks, rows_per_block
from pmdecide._math.transforms import Transform

_N_NODES = 12  # puts means within about a hundredth of a standard deviation


def standard_nodes(nu: float | None) -> tuple[Floats, Floats]:
    """Gauss-Hermite nodes and weights for a standard normal, or moved to the quantiles of a Student-t."""
    nodes, weights = np.polynomial.hermite_e.hermegauss(_N_NODES)
    if nu is not None:
        nodes = special.stdtrit(nu, special.ndtr(nodes))
    return nodes, weights / weights.sum()


def variance_factor(nu: float | None) -> float:
    """The variance of a standard normal or Student-t."""
    if nu is None:
        return 1.0
    return nu / (nu - 2) if nu > 2 else np.inf


def quadrature_moments(values: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """The mean and the variance over the last axis of `values`, which may be a tensor of PyTensor."""
    mean = values @ weights
    return mean, (values - mean[..., None]) ** 2 @ weights


def mixture_moments(
    weights: Sequence[Floats], means: Sequence[Floats], variances: Sequence[Floats]
) -> tuple[Floats, Floats]:
    """The mean and the variance of a mixture, from those of its parts. They may be tensors of PyTensor."""
    total = reduce(add, weights)
    parts = list(zip(weights, means, variances, strict=True))
    mean = reduce(add, [weight * own for weight, own, _ in parts]) / total
    variance = reduce(add, [weight * (within + (own - mean) ** 2) for weight, own, within in parts]) / total
    return mean, variance


def marginal_moments(
    mean: Floats, sd: Floats, nu: float | None, transform: Transform | None, value_range: Floats
) -> tuple[Floats, Floats]:
    """The features' means and variances `(S, K, d)`, from the transformed features' `mean` and `sd`.

    The inverse of a power can run off to infinity, so values are held to `value_range` `(2, d)`.
    """
    if transform is None:
        return mean, variance_factor(nu) * sd**2
    nodes, weights = standard_nodes(nu)
    low, high = value_range[..., None]
    means, variances = np.empty((2, *mean.shape))

    def integrate(draws: slice) -> None:
        y = mean[draws].T[..., None] + sd[draws].T[..., None] * nodes
        x = transform.inverse(y.reshape(len(y), -1)).clip(low, high).reshape(y.shape)
        centre, spread = quadrature_moments(x, weights)
        means[draws] = centre.T
        variances[draws] = spread.T

    for_blocks(integrate, len(mean), rows_per_block(mean[0].size * _N_NODES, least=1))
    return means, variances
