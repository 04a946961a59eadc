"""The model's variables `sd` and `covariance`, under any prior.

Computations have an axis over the classes and one over the features, whatever the covariance type. The
variables that users see lack the axes along which their values are shared.
"""

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from pmdecide._data.coordinates import sd_dims
from pmdecide._math.arrays import CovarianceType, Floats
from pmdecide._math.conjugate import NormalGamma, NormalWishart
from pmdecide._pymc.expressions import Tensor
from pmdecide._pymc.geometry import Bartlett, ScaledLog, diagonal, log_chi_sd


def drop_shared_axes(values: Floats, covariance_type: CovarianceType) -> Floats:
    """`values` `(G, ...)` in the shape of the model's variables."""
    if covariance_type == "spherical":
        return values[0, 0]
    return values[0] if covariance_type == "shared" else values


def restore_shared_axes(variable: Tensor, covariance_type: CovarianceType, n_features: int) -> Tensor:
    """The variable `covariance` or `sd` as a spread, `(G, d, d)` or `(G, d)`."""
    if covariance_type == "spherical":
        return variable * np.ones((1, n_features))
    return variable[None] if covariance_type == "shared" else variable


def covariance_dims(covariance_type: CovarianceType) -> tuple[str, ...]:
    """The dimensions of `covariance`."""
    return (*sd_dims(covariance_type), "feature_bis")


def standard_deviations(covariance: Tensor) -> Tensor:
    """`(..., d)`, from covariances `(..., d, d)`."""
    return pt.sqrt(diagonal(covariance))


def typical_covariance(approximation: NormalWishart, covariance_type: CovarianceType) -> Floats:
    """A value of `covariance` in the bulk of the posterior, for samplers to start from."""
    return drop_shared_axes(approximation.typical().covariance[0], covariance_type)


def sd_transform(approximation: NormalGamma, covariance_type: CovarianceType) -> ScaledLog:
    """The coordinates in which `sd` is about standard normal under the approximation."""
    centre = np.sqrt(approximation.scale / approximation.dof)
    width = log_chi_sd(approximation.dof)
    return ScaledLog(drop_shared_axes(centre, covariance_type), drop_shared_axes(width, covariance_type))


def add_covariance(
    name: str, prior: Tensor, approximation: NormalWishart, covariance_type: CovarianceType
) -> Tensor:
    """Add covariances with a free-standing `prior` to the model, in the approximation's coordinates."""
    transform = Bartlett(
        drop_shared_axes(approximation.factor, covariance_type),
        drop_shared_axes(approximation.spare_dof, covariance_type),
    )
    dims = covariance_dims(covariance_type)
    return pm.modelcontext(None).register_rv(prior, name, dims=dims, default_transform=transform)


def add_covariance_and_sd(
    prior: Tensor, approximation: NormalWishart, covariance_type: CovarianceType
) -> Tensor:
    """Add `covariance` with a free-standing `prior`, and the `sd` that follows from it. Returns the former."""
    covariance = add_covariance("covariance", prior, approximation, covariance_type)
    pm.Deterministic("sd", standard_deviations(covariance), dims=sd_dims(covariance_type))
    return covariance
