"""Covariances with a prior on their standard deviations, and an LKJ prior on their correlations.

The separation is that of Barnard, McCulloch and Meng (2000), and the density of the correlations that of
Lewandowski, Kurowicka and Joe (2009). PyMC's `LKJCholeskyCov` takes one matrix at a time.
"""

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from pmdecide._math.arrays import CovarianceType
from pmdecide._math.conjugate import NormalWishart
from pmdecide._math.likelihood import Terms
from pmdecide._pymc.expressions import Tensor
from pmdecide._pymc.ops import unnormalised_log_density
from pmdecide._pymc.random_variables import Rng, draw_bartlett_factor
from pmdecide._pymc.spread import (
    covariance_distribution,
    drop_shared_axes,
    restore_shared_axes,
    standard_deviations,
)


def lkj_covariance(
    sd_prior: Tensor, eta: Tensor, approximation: NormalWishart, covariance_type: CovarianceType
) -> Tensor:
    """Free-standing covariances whose standard deviations follow `sd_prior`, and correlations LKJ(`eta`)."""
    n_groups, d, _ = approximation.scale.shape
    shape = drop_shared_axes(approximation.scale, covariance_type).shape

    def draw(rng: Rng, sd: Tensor, eta: Tensor) -> tuple[Rng, Tensor]:
        # The correlations of a Wishart with 2 eta + d − 1 degrees of freedom are LKJ(eta).
        rng, factor = draw_bartlett_factor(rng, 2 * eta + d - 1 - np.arange(d), shape)
        wishart_sd = pt.sqrt((factor**2).sum(axis=-1))
        factor = factor * (sd / wishart_sd)[..., None]
        return rng, factor @ factor.mT

    def log_density(covariance: Tensor, sd_prior: Tensor, eta: Tensor) -> Tensor:
        spread = restore_shared_axes(covariance, covariance_type, d)
        log_determinant = _total_log_determinant(spread, n_groups, d)
        matrix_terms = (eta - 1) * log_determinant - n_groups * _log_normaliser(eta, d)
        # Of each sd's power, 2 (eta − 1) turns det Σ into the correlations' determinant. The other d, with
        # the factor of two, are the Jacobian from Σ to standard deviations and correlations.
        sd = standard_deviations(covariance)
        sd_terms = pm.logp(sd_prior, sd) - (2 * eta - 2 + d) * pt.log(sd) - np.log(2)
        return matrix_terms + sd_terms.sum()

    return covariance_distribution(
        "LKJCovariance", [sd_prior, eta], draw, log_density, approximation, covariance_type
    )


def _log_normaliser(eta: Tensor, d: int) -> Tensor:
    """The log of the integral of det(R)^(eta − 1) over the d × d correlation matrices R."""
    k = np.arange(1, d)
    terms = k / 2 * np.log(np.pi) + pt.gammaln(eta + (d - 1 - k) / 2) - pt.gammaln(eta + (d - 1) / 2)
    return terms.sum()


def _total_log_determinant(covariance: Tensor, n_groups: int, d: int) -> Tensor:
    """The sum of log det Σ over `covariance` `(G, d, d)`, from the kernel that is compiled already."""
    # A term of no weight is −count / 2 × log det Σ.
    terms, _ = Terms.of(
        x=np.zeros((n_groups, d)),
        owner=np.zeros(n_groups, int),
        group=np.arange(n_groups),
        count=np.full(n_groups, -2.0),
        weight=np.zeros(n_groups),
    )
    total, _ = unnormalised_log_density(terms, mean=np.zeros((1, d)), covariance=covariance)
    return total
