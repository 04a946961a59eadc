"""The parts of a Gaussian model, to and from their stored groups. docs/saving.md lists the names."""

import numpy as np

from pmdecide._math.arrays import CovarianceType, Floats
from pmdecide._math.conjugate import Conjugate, NormalGamma, NormalWishart
from pmdecide._math.densities import MultivariateT
from pmdecide._math.imputations import Imputations
from pmdecide._math.moments import Moments
from pmdecide._math.parameters import Parameters
from pmdecide._models.gaussian.priors import COVARIANCE_TYPES, PartialPrior, PooledPrior
from pmdecide._models.gaussian.statistics import Statistics
from pmdecide._models.stored import Group, Variable

_VECTORS = ("class", "feature")
_MATRICES = ("class", "feature", "feature_bis")


def covariance_type_from_stored(group: Group) -> CovarianceType:
    return COVARIANCE_TYPES[COVARIANCE_TYPES.index(group.setting("covariance_type", str))]


def prior_to_stored(prior: PartialPrior | PooledPrior) -> Group:
    if isinstance(prior, PooledPrior):
        return Group({"kind": "pooled", "pooling": float(prior.pooling), "shrinkage": float(prior.shrinkage)})
    variables = {}
    if prior.mean is not None:
        variables["mean"] = Variable(_VECTORS, prior.mean)
    if prior.strength is not None:
        variables["strength"] = Variable(("class",), prior.strength[:, 0])
    if prior.scale is not None:
        variables["scale"] = Variable(_MATRICES, prior.scale).squeezed("class")
    if prior.dof is not None:
        variables["dof"] = Variable(("class",), prior.dof[:, 0]).squeezed("class")
    return Group({"kind": "partial"}, variables)


def prior_from_stored(group: Group) -> PartialPrior | PooledPrior:
    if group.setting("kind", str) == "pooled":
        return PooledPrior(group.setting("pooling", float), group.setting("shrinkage", float))
    return PartialPrior(
        group.optional_array("mean", *_VECTORS),
        group.optional_array("strength", *_VECTORS),
        group.optional_array("scale", *_MATRICES),
        group.optional_array("dof", *_VECTORS),
    )


def statistics_to_stored(statistics: Statistics) -> Group:
    children = {"observed": moments_to_stored(statistics.observed)}
    if not statistics.hides_something:
        return Group(children=children)
    children["completed"] = moments_to_stored(statistics.completed)
    if statistics.completing_density is not None:
        children["completion_density"] = density_to_stored(statistics.completing_density, "class")
    lost_rows = Variable(("class",), statistics.lost[:, 0])
    return Group({"scale_ratio": float(statistics.scale_factor)}, {"lost_rows": lost_rows}, children)


def statistics_from_stored(group: Group) -> Statistics:
    observed = moments_from_stored(group.children["observed"])
    if "completed" not in group.children:
        return Statistics.of_complete_rows(observed)
    density = group.children.get("completion_density")
    return Statistics(
        observed,
        moments_from_stored(group.children["completed"]),
        group.array("lost_rows", *_VECTORS),
        None if density is None else density_from_stored(density, "class"),
        group.setting("scale_ratio", float),
    )


def moments_to_stored(moments: Moments, class_dim: str = "class") -> Group:
    dims = (class_dim, "feature")
    variables = {
        "count": Variable(dims, moments.count).squeezed("feature"),
        "mean": Variable(dims, moments.mean),
        "scatter": Variable((*dims, "feature_bis") if moments.joint else dims, moments.scatter),
    }
    if not np.array_equal(moments.mass, moments.count):
        variables["mass"] = Variable(dims, moments.mass).squeezed("feature")
    return Group(variables=variables)


def moments_from_stored(group: Group, class_dim: str = "class") -> Moments:
    dims = (class_dim, "feature")
    count = group.array("count", *dims)
    mass = group.array("mass", *dims) if "mass" in group.variables else count
    return Moments(count, mass, group.array("mean", *dims), group.variables["scatter"].values)


def density_to_stored(density: MultivariateT, class_dim: str) -> Group:
    """Of correlated features. `class_dim` names the axis of classes."""
    variables = {
        "mean": Variable((class_dim, "feature"), density.mean),
        "cholesky": Variable((class_dim, "feature", "feature_bis"), density.factor).squeezed(class_dim),
    }
    if density.dof is not None:
        variables["dof"] = Variable((class_dim,), density.dof[:, 0])
    if density.inflation is not None:
        variables["inflation"] = Variable((class_dim,), density.inflation[:, 0])
    return Group(variables=variables)


def density_from_stored(group: Group, class_dim: str) -> MultivariateT:
    return MultivariateT(
        group.array("mean", class_dim, "feature"),
        group.array("cholesky", class_dim, "feature", "feature_bis"),
        group.optional_array("dof", class_dim, "feature"),
        group.optional_array("inflation", class_dim, "feature"),
    )


def distribution_to_stored(distribution: Conjugate) -> Group:
    if isinstance(distribution, NormalWishart):
        family = "normal_inverse_wishart"
        scale = Variable(_MATRICES, distribution.scale).squeezed("class")
    else:
        family = "normal_inverse_gamma"
        scale = Variable(_VECTORS, distribution.scale).squeezed("class", "feature")
    variables = {
        "mean": Variable(_VECTORS, distribution.mean),
        "strength": Variable(_VECTORS, distribution.strength).squeezed("feature"),
        "scale": scale,
        "dof": Variable(_VECTORS, distribution.dof).squeezed("class", "feature"),
    }
    return Group({"family": family}, variables)


def distribution_from_stored(group: Group) -> Conjugate:
    mean = group.array("mean", *_VECTORS)
    strength = group.array("strength", *_VECTORS)
    dof = group.array("dof", *_VECTORS)
    if group.setting("family", str) == "normal_inverse_wishart":
        return NormalWishart(mean, strength, group.array("scale", *_MATRICES), dof)
    return NormalGamma(mean, strength, group.array("scale", *_VECTORS), dof)


def imputations_to_stored(imputations: Imputations, quadrature: Floats | None) -> Group:
    variables = {
        "mean": Variable(("completion", *_VECTORS), imputations.mean),
        "strength": Variable(("completion", "class"), imputations.strength[..., 0]),
        "scale": Variable(("completion", *_MATRICES), imputations.scale).squeezed("class"),
        "dof": Variable(("class",), imputations.dof[:, 0]).squeezed("class"),
    }
    if quadrature is not None:
        variables["predictive_weight"] = Variable(("class", "completion"), quadrature)
    return Group(variables=variables)


def imputations_from_stored(group: Group) -> tuple[Imputations, Floats | None]:
    imputations = Imputations(
        group.array("mean", "completion", *_VECTORS),
        group.array("strength", "completion", *_VECTORS),
        group.array("scale", "completion", *_MATRICES),
        group.array("dof", *_VECTORS),
    )
    return imputations, group.optional_array("predictive_weight", "class", "completion")


def parameters_to_stored(parameters: Parameters) -> Group:
    variables = {"mean": Variable(("sample", *_VECTORS), parameters.mean)}
    if parameters.independent:
        variables["sd"] = Variable(("sample", *_VECTORS), parameters.factor).squeezed("class")
    else:
        variables["cholesky"] = Variable(("sample", *_MATRICES), parameters.factor).squeezed("class")
    if parameters.nu is not None:
        variables["nu"] = Variable(("sample",), parameters.nu)
    return Group(variables=variables)


def parameters_from_stored(group: Group) -> Parameters:
    if "sd" in group.variables:
        factor = group.array("sd", "sample", *_VECTORS)
    else:
        factor = group.array("cholesky", "sample", *_MATRICES)
    return Parameters(group.array("mean", "sample", *_VECTORS), factor, group.optional_array("nu", "sample"))
