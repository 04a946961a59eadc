"""Conjugate priors as PyMC variables, named as in the tree of exact draws."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from scipy.special import gammaln, multigammaln

from pmdecide._data.coordinates import sd_dims
from pmdecide._math.arrays import CovarianceType, Floats
from pmdecide._math.conjugate import Conjugate, NormalGamma, NormalWishart
from pmdecide._math.densities import LOG_2PI, log_determinants
from pmdecide._math.likelihood import Terms
from pmdecide._pymc.geometry import Bartlett, ScaledLog, Whitened
from pmdecide._pymc.ops import Tensor, chi_squares, kernels, normals, random_variable


def squeezed(values: Floats, structure: CovarianceType) -> Floats:
    """`values` `(G, ...)` without the axes that the structure's variables lack."""
    return {"spherical": values.flat[0], "shared": values[0]}.get(structure, values)


def stacked(spread: Tensor, structure: CovarianceType, d: int) -> Tensor:
    """A variable for the spread as `(G, d, d)` or `(G, d)`."""
    if structure == "spherical":
        return spread * np.ones((1, d))
    return spread[None] if structure == "shared" else spread


def diagonal_sd(covariance: Tensor) -> Tensor:
    return pt.sqrt((covariance * np.eye(covariance.type.shape[-1])).sum(axis=-1))


def register_covariance(
    name: str, variable: Tensor, guide: NormalWishart, structure: CovarianceType
) -> Tensor:
    transform = Bartlett(squeezed(guide.factor, structure), squeezed(guide.spare_dof, structure))
    dims = (*sd_dims(structure), "feature_bis")
    return pm.modelcontext(None).register_rv(variable, name, dims=dims, default_transform=transform)


def sd_transform(guide: NormalGamma, structure: CovarianceType) -> ScaledLog:
    centre, width = np.sqrt(guide.scale / guide.dof), 1 / np.sqrt(2 * np.maximum(guide.dof, 1.0))
    return ScaledLog(squeezed(centre, structure), squeezed(width, structure))


def conjugate_spread(prior: Conjugate, guide: Conjugate, structure: CovarianceType) -> Tensor:
    """Add `sd` and any `covariance`, and give the stacked spread. `guide` is near the posterior."""
    d = prior.mean.shape[1]
    if isinstance(prior, NormalGamma):
        assert isinstance(guide, NormalGamma)
        return stacked(_root_inverse_gamma(prior, guide, structure), structure, d)
    assert isinstance(guide, NormalWishart)
    covariance = register_covariance(
        "covariance", _inverse_wishart(prior, guide, structure), guide, structure
    )
    pm.Deterministic("sd", diagonal_sd(covariance), dims=sd_dims(structure))
    return stacked(covariance, structure, d)


def conjugate_mean(spread: Tensor, prior: Conjugate, guide: Conjugate) -> Tensor:
    """Add `mean`, given the stacked spread."""
    if spread.ndim == 2:
        variable = pm.Normal.dist(prior.mean, spread / np.sqrt(prior.strength), size=prior.mean.shape)
        narrowing = np.sqrt(prior.strength / guide.strength)
    else:
        variable, narrowing = _normal_given(spread, prior, guide), guide.strength**-0.5
    transform = Whitened(guide.mean, narrowing, lambda *inputs: inputs[-1])
    return pm.modelcontext(None).register_rv(
        variable, "mean", dims=("class", "feature"), default_transform=transform
    )


def _root_inverse_gamma(prior: NormalGamma, guide: NormalGamma, structure: CovarianceType) -> Tensor:
    dof, scale = squeezed(prior.dof, structure), squeezed(prior.scale, structure)
    constant = np.log(2) + dof / 2 * np.log(scale / 2) - gammaln(dof / 2)

    def draw(rng: Tensor) -> tuple[Tensor, Tensor]:
        rng, squares = chi_squares(rng, dof, np.shape(scale))
        return rng, pt.sqrt(scale / squares)

    def log_density(sd: Tensor) -> Tensor:
        return constant - (dof + 1) * pt.log(sd) - scale / (2 * sd**2)

    transform = sd_transform(guide, structure)
    variable = random_variable("RootInverseGamma", [], draw, log_density, transform.centre, 0)
    dims = sd_dims(structure) or None
    return pm.modelcontext(None).register_rv(variable, "sd", dims=dims, default_transform=transform)


def bartlett_draw(rng: Tensor, dof: Tensor, shape: tuple[int, ...]) -> tuple[Tensor, Tensor]:
    """Lower triangular `shape`, with normals below a diagonal whose squares are χ²(`dof`)."""
    rng, below = normals(rng, shape)
    rng, squares = chi_squares(rng, dof, shape[:-1])
    return rng, below * np.tri(shape[-1], k=-1) + pt.sqrt(squares)[..., None] * np.eye(shape[-1])


def scatter_log_likelihood(root: Floats, count: Floats, covariance: Tensor) -> Tensor:
    """Up to a constant, that of `count` `(G,)` normal residuals whose scatter is `root` rootᵀ `(G, d, d)`."""
    n_groups, d, _ = root.shape
    n_terms = n_groups * d
    groups = np.repeat(np.arange(n_groups), d)
    from_zero = np.full(n_terms, -1)
    terms, _ = Terms.of(
        root.mT.reshape(n_terms, d), from_zero, groups, np.repeat(count / d, d), np.ones(n_terms)
    )
    return kernels(terms, np.zeros((1, d)), covariance)[0]


def _inverse_wishart(prior: NormalWishart, guide: NormalWishart, structure: CovarianceType) -> Tensor:
    """PyMC has none, and its Wishart rounds the degrees of freedom."""
    d = prior.scale.shape[-1]
    dof, factor = prior.dof[:, 0], squeezed(prior.factor, structure)
    constant = (dof / 2 * (log_determinants(prior.factor) - d * np.log(2)) - multigammaln(dof / 2, d)).sum()

    def draw(rng: Tensor) -> tuple[Tensor, Tensor]:
        rng, bartlett = bartlett_draw(rng, squeezed(prior.spare_dof, structure) + np.arange(d), factor.shape)
        upper = pt.linalg.solve_triangular(bartlett.mT, factor.mT, lower=False, b_ndim=2)
        return rng, upper.mT @ upper

    def log_density(covariance: Tensor) -> Tensor:
        return constant + scatter_log_likelihood(prior.factor, dof + d + 1, stacked(covariance, structure, d))

    start = squeezed(guide.typical().covariance[0], structure)
    return random_variable("InverseWishart", [], draw, log_density, start, start.ndim)


def _normal_given(covariance: Tensor, prior: Conjugate, guide: Conjugate) -> Tensor:
    n_classes, d = prior.mean.shape
    each, strength = np.arange(n_classes), prior.strength[:, 0]
    terms, _ = Terms.of(prior.mean, each, each * (not prior.shared), np.ones(n_classes), strength)
    constant = d / 2 * (np.log(strength) - LOG_2PI).sum()

    def draw(rng: Tensor, covariance: Tensor) -> tuple[Tensor, Tensor]:
        rng, noise = normals(rng, (n_classes, 1, d))
        return rng, prior.mean + (pt.linalg.cholesky(covariance) * noise).sum(axis=-1) / np.sqrt(
            prior.strength
        )

    def log_density(mean: Tensor, covariance: Tensor) -> Tensor:
        return constant + kernels(terms, mean, covariance)[0]

    return random_variable("MvNormal", [covariance], draw, log_density, guide.mean, 2)
