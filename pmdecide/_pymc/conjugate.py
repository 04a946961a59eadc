"""Conjugate priors as variables of the model in context, named as in the tree of exact draws."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from scipy.special import gammaln, multigammaln

from pmdecide._data.coordinates import sd_dims
from pmdecide._math.arrays import CovarianceType, Floats
from pmdecide._math.conjugate import Conjugate, NormalGamma, NormalWishart
from pmdecide._math.densities import LOG_2PI, log_determinants
from pmdecide._math.likelihood import Terms
from pmdecide._pymc.expressions import Tensor
from pmdecide._pymc.geometry import Whitened, is_correlated
from pmdecide._pymc.ops import unnormalised_log_density
from pmdecide._pymc.random_variables import (
    Rng,
    draw_bartlett_factor,
    draw_chi_square,
    draw_normal,
    random_variable,
)
from pmdecide._pymc.spread import (
    add_covariance_and_sd,
    covariance_distribution,
    drop_shared_axes,
    restore_shared_axes,
    sd_transform,
)


def conjugate_spread(prior: Conjugate, approximation: Conjugate, covariance_type: CovarianceType) -> Tensor:
    """Add `sd`, and `covariance` if features are correlated. Returns the spread."""
    if isinstance(prior, NormalGamma):
        assert isinstance(approximation, NormalGamma)
        transform = sd_transform(approximation, covariance_type)
        sd_prior = _root_inverse_gamma(prior, covariance_type, start=transform.centre)
        dims = sd_dims(covariance_type) or None
        variable = pm.modelcontext(None).register_rv(sd_prior, "sd", dims=dims, default_transform=transform)
    else:
        assert isinstance(approximation, NormalWishart)
        covariance_prior = _inverse_wishart(prior, approximation, covariance_type)
        variable = add_covariance_and_sd(covariance_prior, approximation, covariance_type)
    return restore_shared_axes(variable, covariance_type, n_features=prior.mean.shape[1])


def conjugate_mean(spread: Tensor, prior: Conjugate, approximation: Conjugate) -> Tensor:
    """Add `mean` `(K, d)`, which is normal given the `spread`."""
    # The transform scales the distribution's last input: the covariance, or else the prior's own sd.
    if is_correlated(spread):
        mean_prior = _normal_given_covariance(spread, prior, start=approximation.mean)
        scale = approximation.strength**-0.5
    else:
        mean_prior = pm.Normal.dist(prior.mean, spread / np.sqrt(prior.strength), size=prior.mean.shape)
        scale = np.sqrt(prior.strength / approximation.strength)
    return pm.modelcontext(None).register_rv(
        mean_prior, "mean", dims=("class", "feature"), default_transform=Whitened(approximation.mean, scale)
    )


def scatter_log_likelihood(root: Floats, count: Floats, covariance: Tensor) -> Tensor:
    """Up to a constant, that of `count` `(G,)` normal residuals whose scatter is `root` rootᵀ `(G, d, d)`.

    It is the sum over the G covariances of −(count log det Σ + tr(Σ⁻¹ scatter)) / 2.
    """
    n_groups, d, _ = root.shape
    n_terms = n_groups * d
    # Each of a root's d columns stands for a residual, and carries an equal part of the count.
    terms, _ = Terms.of(
        x=root.mT.reshape(n_terms, d),
        owner=np.zeros(n_terms, int),
        group=np.repeat(np.arange(n_groups), d),
        count=np.repeat(count / d, d),
        weight=np.ones(n_terms),
    )
    total, _ = unnormalised_log_density(terms, mean=np.zeros((1, d)), covariance=covariance)
    return total


def _root_inverse_gamma(prior: NormalGamma, covariance_type: CovarianceType, start: Floats) -> Tensor:
    """The distribution of σ, where σ² ~ InvGamma(dof / 2, scale / 2)."""
    dof = drop_shared_axes(prior.dof, covariance_type)
    scale = drop_shared_axes(prior.scale, covariance_type)
    log_constant = np.log(2) + dof / 2 * np.log(scale / 2) - gammaln(dof / 2)

    def draw(rng: Rng) -> tuple[Rng, Tensor]:
        rng, chi_squares = draw_chi_square(rng, dof, np.shape(scale))
        return rng, pt.sqrt(scale / chi_squares)

    def log_density(sd: Tensor) -> Tensor:
        return log_constant - (dof + 1) * pt.log(sd) - scale / (2 * sd**2)

    return random_variable("RootInverseGamma", [], draw, log_density, start, ndim_supp=0)


def _inverse_wishart(
    prior: NormalWishart, approximation: NormalWishart, covariance_type: CovarianceType
) -> Tensor:
    """Σ ~ InvWishart(dof, scale). PyMC has none, and its Wishart rounds the degrees of freedom."""
    d = prior.scale.shape[-1]
    dof = prior.dof[:, 0]
    factor = drop_shared_axes(prior.factor, covariance_type)
    diagonal_dof = drop_shared_axes(prior.spare_dof, covariance_type) + np.arange(d)
    log_constants = dof / 2 * (log_determinants(prior.factor) - d * np.log(2)) - multigammaln(dof / 2, d)

    def draw(rng: Rng) -> tuple[Rng, Tensor]:
        rng, bartlett = draw_bartlett_factor(rng, diagonal_dof, factor.shape)
        upper = pt.linalg.solve_triangular(bartlett.mT, factor.mT, lower=False, b_ndim=2)
        return rng, upper.mT @ upper

    def log_density(covariance: Tensor) -> Tensor:
        spread = restore_shared_axes(covariance, covariance_type, d)
        return log_constants.sum() + scatter_log_likelihood(prior.factor, dof + d + 1, spread)

    return covariance_distribution("InverseWishart", [], draw, log_density, approximation, covariance_type)


def _normal_given_covariance(covariance: Tensor, prior: Conjugate, start: Floats) -> Tensor:
    """The means `(K, d)`, where μ ~ N(mean, Σ / strength) and `covariance` is `(G, d, d)`."""
    n_classes, d = prior.mean.shape
    classes = np.arange(n_classes)
    strength = prior.strength[:, 0]
    # The density is symmetric in μ and its prior mean, so the latter can play the part of a row.
    terms, _ = Terms.of(
        x=prior.mean,
        owner=classes,
        group=np.zeros_like(classes) if prior.shared else classes,
        count=np.ones(n_classes),
        weight=strength,
    )
    log_constant = d / 2 * (np.log(strength) - LOG_2PI).sum()

    def draw(rng: Rng, covariance: Tensor) -> tuple[Rng, Tensor]:
        rng, noise = draw_normal(rng, (n_classes, 1, d))
        residuals = (pt.linalg.cholesky(covariance) * noise).sum(axis=-1)
        return rng, prior.mean + residuals / np.sqrt(prior.strength)

    def log_density(mean: Tensor, covariance: Tensor) -> Tensor:
        total, _ = unnormalised_log_density(terms, mean, covariance)
        return log_constant + total

    return random_variable("MvNormal", [covariance], draw, log_density, start, ndim_supp=2)
