"""The model's variables `sd` and `covariance`, under any prior.

Computations have an axis over the classes and one over the features, whatever the covariance type. Priors
lack the axes along which their values are shared. In the model, a shared covariance and its `sd` are
repeated for each class, as they are in the tree of draws.
"""

from collections.abc import Callable, Sequence

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from pmdecide._math.arrays import CovarianceType, Floats
from pmdecide._math.conjugate import NormalGamma, NormalWishart
from pmdecide._pymc.expressions import Tensor, shape_of
from pmdecide._pymc.geometry import Bartlett, Repeated, ScaledLog, diagonal, log_chi_sd
from pmdecide._pymc.random_variables import Rng, random_variable

SD_DIMS = ("class", "feature")
COVARIANCE_DIMS = (*SD_DIMS, "feature_bis")


def drop_shared_axes(values: Floats, covariance_type: CovarianceType) -> Floats:
    """`values` `(G, ...)` in the shape of their prior."""
    if covariance_type == "spherical":
        return values[0, 0]
    return values[0] if covariance_type == "shared" else values


def restore_shared_axes(variable: Tensor, covariance_type: CovarianceType, n_features: int) -> Tensor:
    """A `covariance` or an `sd` of that shape as a spread, `(G, d, d)` or `(G, d)`."""
    if covariance_type == "spherical":
        return variable * np.ones((1, n_features))
    return variable[None] if covariance_type == "shared" else variable


def add_by_class(name: str, value: Tensor, dims: tuple[str, ...]) -> Tensor:
    """Add `value` as a deterministic over `dims`, repeated if the classes share it."""
    return pm.Deterministic(name, pt.broadcast_to(value, shape_of(dims)), dims=dims)


def standard_deviations(covariance: Tensor) -> Tensor:
    """`(..., d)`, from covariances `(..., d, d)`."""
    return pt.sqrt(diagonal(covariance))


def covariance_distribution(
    title: str,
    parameters: Sequence[Tensor],
    draw: Callable[..., tuple[Rng, Tensor]],
    log_density: Callable[..., Tensor],
    approximation: NormalWishart,
    covariance_type: CovarianceType,
) -> Tensor:
    """As `random_variable`, over `(K, d, d)`. The two functions see a shared covariance once, as `(d, d)`."""
    n_classes, d = approximation.mean.shape
    shape = (n_classes, d, d)
    start = np.broadcast_to(approximation.typical().covariance[0], shape).copy()
    if covariance_type != "shared":
        return random_variable(title, parameters, draw, log_density, start, ndim_supp=3)

    def draw_repeated(rng: Rng, *parameters: Tensor) -> tuple[Rng, Tensor]:
        rng, covariance = draw(rng, *parameters)
        return rng, pt.broadcast_to(covariance, shape)

    def log_density_of_first(covariances: Tensor, *parameters: Tensor) -> Tensor:
        return log_density(covariances[0], *parameters)

    return random_variable(title, parameters, draw_repeated, log_density_of_first, start, ndim_supp=3)


def sd_transform(approximation: NormalGamma, covariance_type: CovarianceType) -> ScaledLog:
    """The coordinates in which `sd` is about standard normal under the approximation."""
    centre = np.sqrt(approximation.scale / approximation.dof)
    width = log_chi_sd(approximation.dof)
    return ScaledLog(drop_shared_axes(centre, covariance_type), drop_shared_axes(width, covariance_type))


def add_covariance(
    name: str, prior: Tensor, approximation: NormalWishart, covariance_type: CovarianceType
) -> Tensor:
    """Add covariances with a free-standing `prior` to the model, in the approximation's coordinates.

    Returns them `(K, d, d)`, or the shared one `(d, d)`.
    """
    transform = Bartlett(
        drop_shared_axes(approximation.factor, covariance_type),
        drop_shared_axes(approximation.spare_dof, covariance_type),
    )
    model = pm.modelcontext(None)
    if covariance_type != "shared":
        return model.register_rv(prior, name, dims=COVARIANCE_DIMS, default_transform=transform)
    repeated = Repeated(transform, n_copies=len(approximation.mean))
    return model.register_rv(prior, name, dims=COVARIANCE_DIMS, default_transform=repeated)[0]


def add_covariance_and_sd(
    prior: Tensor, approximation: NormalWishart, covariance_type: CovarianceType
) -> Tensor:
    """Add `covariance` with a free-standing `prior`, and the `sd` that follows from it. Returns the former."""
    covariance = add_covariance("covariance", prior, approximation, covariance_type)
    add_by_class("sd", standard_deviations(covariance), SD_DIMS)
    return covariance
