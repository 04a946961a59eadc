"""Each kind of model, and each of its parts, to and from its group. docs/saving.md lists the names."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import xarray as xr

from pmdecide._data.schema import Schema
from pmdecide._math.arrays import CovarianceType, Floats, Ints
from pmdecide._math.conjugate import Conjugate, NormalGamma, NormalWishart
from pmdecide._math.densities import MultivariateT
from pmdecide._math.moments import Moments
from pmdecide._math.parameters import Parameters
from pmdecide._math.transforms import NormalScores, Transform
from pmdecide._models.design import Design
from pmdecide._models.member import Member, MemberSpec, Statistics
from pmdecide._models.posteriors import AugmentedPosterior, ExactPosterior
from pmdecide._models.priors import PartialPrior, PooledPrior
from pmdecide._models.proportions import Proportions
from pmdecide._models.sampled import SampledPosterior
from pmdecide._models.specs import STRUCTURES
from pmdecide._models.stored import Group, Json, Variable, coordinates

WEIGHT_CONCENTRATION = 10.0  # of the Dirichlet distribution around an ensemble's weights

_VECTORS = ("class", "feature")
_MATRICES = ("class", "feature", "feature_bis")


class StoredCompletions(tuple[NormalWishart, ...]):
    """Completions that came from a file, and so go back into one."""


# Kinds of model


def ensemble_to_stored(members: Sequence[Member], weights: Floats, prevalence: Proportions) -> Group:
    names = [f"member_{position}" for position in range(len(members))]
    children = {"prevalence": prevalence_to_stored(prevalence)}
    for name, member in zip(names, members, strict=True):
        children[name] = member_to_stored(member, prevalence)
    variables = {**coordinates(range(len(members)), "member"), "weight": Variable(("member",), weights)}
    return Group({"kind": "ensemble", "weight_concentration": WEIGHT_CONCENTRATION}, variables, children)


def ensemble_from_stored(group: Group, schema: Schema) -> tuple[tuple[Member, ...], Floats]:
    weights = group.array("weight", "member")
    members = [member_from_stored(group.children[f"member_{j}"], schema) for j in range(len(weights))]
    return _sharing_designs(members), weights


def _sharing_designs(members: list[Member]) -> tuple[Member, ...]:
    """Members with equal designs get the same one, so that new rows are transformed once for them all."""
    designs: dict[tuple[object, ...], Design] = {}
    shared = []
    for member in members:
        stored = design_to_stored(member.design)
        key = (repr(stored.settings), *(variable.values.tobytes() for variable in stored.variables.values()))
        design = designs.setdefault(key, member.design)
        shared.append(replace(member, recipe=replace(member.recipe, design=design)))
    return tuple(shared)


def member_to_stored(member: Member, prevalence: Proportions) -> Group:
    """A model of the kind "conjugate" or "sampled"."""
    assert member.statistics is not None
    children = {
        "prevalence": prevalence_to_stored(prevalence),
        "statistics": statistics_to_stored(member.statistics),
    }
    if member.levels:
        children["levels"] = levels_to_stored(member.levels, member.design)
    shared = spec_to_stored(member.recipe) | Group(children=children)
    if isinstance(member.posterior, SampledPosterior):
        return sampled_to_stored(member.posterior) | shared
    assert isinstance(member.posterior, ExactPosterior | AugmentedPosterior)
    return conjugate_to_stored(member.posterior) | shared


def member_from_stored(group: Group, schema: Schema) -> Member:
    spec = spec_from_stored(group, schema)
    statistics = statistics_from_stored(group.children["statistics"])
    levels = levels_from_stored(group.children["levels"], spec.design) if len(spec.design.factors) else ()
    match group.setting("kind", str):
        case "conjugate":
            return Member(spec, conjugate_from_stored(group, spec.tails, statistics), levels, statistics)
        case "sampled":
            return Member(spec, sampled_from_stored(group, spec.structure), levels, statistics)
        case kind:
            raise ValueError(f"There is no model of the kind {kind!r}.")


def conjugate_to_stored(posterior: ExactPosterior | AugmentedPosterior) -> Group:
    children = {"posterior": distribution_to_stored(posterior.conjugate)}
    if isinstance(posterior, AugmentedPosterior) and posterior.completed().completions:
        children["completions"] = completions_to_stored(posterior.completions)
    return Group({"kind": "conjugate"}, children=children)


def conjugate_from_stored(
    group: Group, nu: float | None, statistics: Statistics
) -> ExactPosterior | AugmentedPosterior:
    distribution = distribution_from_stored(group.children["posterior"])
    if not statistics.augmented:
        return ExactPosterior(distribution)
    assert isinstance(distribution, NormalWishart)
    if "completions" not in group.children:
        return AugmentedPosterior(distribution, nu)
    return AugmentedPosterior(distribution, nu, completions_from_stored(group.children["completions"]))


def sampled_to_stored(posterior: SampledPosterior) -> Group:
    """The child "trace" holds the sampler's own groups, which the file has at its root."""
    trace = {"posterior": Group.from_xarray(posterior.variables)}
    if posterior.sample_stats:
        trace["sample_stats"] = Group.from_xarray(posterior.sample_stats)
    children = {"draws": parameters_to_stored(posterior.parameters), "trace": Group(children=trace)}
    if posterior.closed_form is not None:
        children["closed_form"] = distribution_to_stored(posterior.closed_form)
    settings = {"kind": "sampled", "priors": list(posterior.priors), "troubles": list(posterior.troubles)}
    return Group(settings, children=children)


def sampled_from_stored(group: Group, covariance_type: CovarianceType) -> SampledPosterior:
    trace = group.children["trace"].children
    closed_form = group.children.get("closed_form")
    return SampledPosterior(
        parameters_from_stored(group.children["draws"]),
        covariance_type,
        trace["posterior"].to_xarray(),
        trace["sample_stats"].to_xarray() if "sample_stats" in trace else xr.Dataset(),
        tuple(group.setting("priors", list)),
        tuple(group.setting("troubles", list)),
        None if closed_form is None else distribution_from_stored(closed_form),
    )


# What is settled before a model meets all the rows


def spec_to_stored(spec: MemberSpec) -> Group:
    """The settings, the features' labels and two children of the model's own group."""
    settings: dict[str, Json] = {
        "covariance_type": spec.structure,
        "nu": None if spec.tails is None else float(spec.tails),
        "inverse_temperature": float(spec.temper),
        "inverse_temperature_log_sd": float(spec.temper_sd),
    }
    children = {"design": design_to_stored(spec.design), "prior": prior_to_stored(spec.prior)}
    return Group(settings, coordinates(spec.design.names, "feature", "feature_bis"), children)


def spec_from_stored(group: Group, schema: Schema) -> MemberSpec:
    return MemberSpec(
        covariance_type_from_stored(group),
        design_from_stored(group.children["design"], schema),
        prior_from_stored(group.children["prior"]),
        group.optional_setting("nu", float),
        group.setting("inverse_temperature", float),
        group.setting("inverse_temperature_log_sd", float),
    )


def covariance_type_from_stored(group: Group) -> CovarianceType:
    return STRUCTURES[STRUCTURES.index(group.setting("covariance_type", str))]


def design_to_stored(design: Design) -> Group:
    settings = {
        "numeric": design.numeric.tolist(),
        "factors": design.factors.tolist(),
        "indicators": design.indicators.tolist(),
    }
    names = [design.schema.numeric[column] for column in design.numeric]
    return Group(settings) | transform_to_stored(design.transform, names)


def design_from_stored(group: Group, schema: Schema) -> Design:
    return Design(
        schema,
        group.positions("numeric"),
        group.positions("factors"),
        group.positions("indicators").reshape(-1, 2),
        transform_from_stored(group),
    )


def transform_to_stored(transform: Transform | NormalScores | None, names: Sequence[object]) -> Group:
    """`names` are those of the design's numeric columns."""
    if transform is None:
        return Group({"transform": None})
    if isinstance(transform, NormalScores):
        variables = {
            **coordinates(names, "transformed"),
            "knots": Variable(("transformed", "knot"), transform.knots),
            "scores": Variable(("transformed", "knot"), transform.scores),
            "scale": Variable(("transformed",), transform.scale),
        }
        return Group({"transform": "normal_scores"}, variables)
    settings = {
        "transform": "power",
        "logged": transform.logged.tolist(),
        "powered": transform.powered.tolist(),
    }
    variables = {
        **coordinates([names[column] for column in transform.powered], "transformed"),
        "centre": Variable(("transformed",), transform.centre),
        "scale": Variable(("transformed",), transform.scale),
        "power": Variable(("transformed",), transform.power),
    }
    return Group(settings, variables)


def transform_from_stored(group: Group) -> Transform | NormalScores | None:
    kind = group.optional_setting("transform", str)
    if kind is None:
        return None
    scale = group.array("scale", "transformed")
    if kind == "normal_scores":
        knots = group.array("knots", "transformed", "knot")
        return NormalScores(knots, group.array("scores", "transformed", "knot"), scale)
    centre = group.array("centre", "transformed")
    power = group.array("power", "transformed")
    return Transform(group.positions("logged"), group.positions("powered"), centre, scale, power)


def prior_to_stored(prior: PartialPrior | PooledPrior) -> Group:
    if isinstance(prior, PooledPrior):
        return Group({"kind": "pooled", "borrow": float(prior.borrow), "shrink": float(prior.shrink)})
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
        return PooledPrior(group.setting("borrow", float), group.setting("shrink", float))
    return PartialPrior(
        group.optional_array("mean", *_VECTORS),
        group.optional_array("strength", *_VECTORS),
        group.optional_array("scale", *_MATRICES),
        group.optional_array("dof", *_VECTORS),
    )


# Shares that sum to one


def prevalence_to_stored(prevalence: Proportions) -> Group:
    return _proportions_to_stored(prevalence, "class")


def prevalence_from_stored(group: Group) -> Proportions:
    return _proportions_from_stored(group, "class")


def levels_to_stored(levels: Sequence[Proportions], design: Design) -> Group:
    """The levels of all the design's factors stand one after another along one dimension."""
    factors = [_proportions_to_stored(proportions, "class", "level") for proportions in levels]
    variables = coordinates(level_labels(design.schema, design.factors), "level")
    for name, variable in factors[0].variables.items():
        values = np.concatenate([factor.variables[name].values for factor in factors], axis=-1)
        variables[name] = Variable(variable.dims, values)
    return Group(variables=variables)


def levels_from_stored(group: Group, design: Design) -> tuple[Proportions, ...]:
    factors: list[dict[str, Variable]] = [{} for _ in design.factors]
    for name, (dims, values) in group.variables.items():
        for factor, part in zip(factors, split_levels(values, design.schema, design.factors), strict=True):
            factor[name] = Variable(dims, part)
    return tuple(_proportions_from_stored(Group(variables=factor), "class", "level") for factor in factors)


def level_labels(schema: Schema, columns: Ints) -> list[str]:
    """The labels along the dimension "level", for these positions among the categorical columns."""
    categorical = list(schema.categorical.items())
    labels = []
    for column in columns:
        name, levels = categorical[column]
        labels += [f"{name}={level}" for level in levels]
    return labels


def split_levels(values: Floats, schema: Schema, columns: Ints) -> list[Floats]:
    """`values` `(..., L)` over the levels of all `columns`, as an array for each column."""
    sizes = np.array([len(levels) for levels in schema.categorical.values()])
    return [part.copy() for part in np.split(values, np.cumsum(sizes[columns])[:-1], axis=-1)]


def _proportions_to_stored(proportions: Proportions, *dims: str) -> Group:
    variables = {}
    if proportions.counts is not None:
        variables["concentration"] = Variable(dims, proportions.counts)
    if proportions.prior_counts is not None:
        variables["prior_concentration"] = Variable(dims, proportions.prior_counts)
    if proportions.draws is not None:
        variables["draws"] = Variable(("sample", *dims), np.moveaxis(proportions.draws, -1, 0))
    return Group(variables=variables)


def _proportions_from_stored(group: Group, *dims: str) -> Proportions:
    counts = group.optional_array("concentration", *dims)
    if counts is None:
        return Proportions.drawn(np.moveaxis(group.array("draws", "sample", *dims), 0, -1))
    draws = group.optional_array("draws", "sample", *dims)
    return Proportions(
        counts / counts.sum(axis=-1, keepdims=True),
        counts,
        group.array("prior_concentration", *dims),
        None if draws is None else np.moveaxis(draws, 0, -1),
    )


# What the rows say


def statistics_to_stored(statistics: Statistics) -> Group:
    children = {"observed": moments_to_stored(statistics.observed)}
    if not statistics.augmented:
        return Group(children=children)
    assert statistics.last_shape is not None
    children["completed"] = moments_to_stored(statistics.completed)
    children["completion_density"] = density_to_stored(statistics.last_shape, "class")
    lost_rows = Variable(("class",), statistics.lost[:, 0])
    return Group({"scale_ratio": float(statistics.scale_ratio)}, {"lost_rows": lost_rows}, children)


def statistics_from_stored(group: Group) -> Statistics:
    observed = moments_from_stored(group.children["observed"])
    if "completed" not in group.children:
        return Statistics(observed, observed, np.zeros((len(observed.mean), 1)))
    return Statistics(
        observed,
        moments_from_stored(group.children["completed"]),
        group.array("lost_rows", *_VECTORS),
        density_from_stored(group.children["completion_density"], "class"),
        group.setting("scale_ratio", float),
    )


def moments_to_stored(moments: Moments) -> Group:
    variables = {
        "count": Variable(_VECTORS, moments.count).squeezed("feature"),
        "mean": Variable(_VECTORS, moments.mean),
        "scatter": Variable(_MATRICES[: moments.scatter.ndim], moments.scatter),
    }
    if not np.array_equal(moments.mass, moments.count):
        variables["mass"] = Variable(_VECTORS, moments.mass).squeezed("feature")
    return Group(variables=variables)


def moments_from_stored(group: Group) -> Moments:
    count = group.array("count", *_VECTORS)
    mass = group.array("mass", *_VECTORS) if "mass" in group.variables else count
    return Moments(count, mass, group.array("mean", *_VECTORS), group.variables["scatter"].values)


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


# Posteriors over means and covariances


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


def completions_to_stored(completions: Sequence[NormalWishart]) -> Group:
    means = np.array([completion.mean for completion in completions])
    strengths = np.array([completion.strength[:, 0] for completion in completions])
    scales = np.array([completion.scale for completion in completions])
    dofs = np.array([completion.dof[:, 0] for completion in completions])
    variables = {
        "mean": Variable(("completion", *_VECTORS), means),
        "strength": Variable(("completion", "class"), strengths),
        "scale": Variable(("completion", *_MATRICES), scales).squeezed("class"),
        "dof": Variable(("completion", "class"), dofs).squeezed("class"),
    }
    return Group(variables=variables)


def completions_from_stored(group: Group) -> StoredCompletions:
    means = group.array("mean", "completion", *_VECTORS)
    strengths = group.array("strength", "completion", *_VECTORS)
    scales = group.array("scale", "completion", *_MATRICES)
    dofs = group.array("dof", "completion", *_VECTORS)
    return StoredCompletions(map(NormalWishart, means, strengths, scales, dofs))


def parameters_to_stored(parameters: Parameters) -> Group:
    variables = {"mean": Variable(("sample", *_VECTORS), parameters.mean)}
    if parameters.independent:
        variables["sd"] = Variable(("sample", *_VECTORS), parameters.factor).squeezed("class")
    else:
        variables["cholesky"] = Variable(("sample", *_MATRICES), parameters.factor).squeezed("class")
    if parameters.tails is not None:
        variables["nu"] = Variable(("sample",), parameters.tails)
    return Group(variables=variables)


def parameters_from_stored(group: Group) -> Parameters:
    if "sd" in group.variables:
        factor = group.array("sd", "sample", *_VECTORS)
    else:
        factor = group.array("cholesky", "sample", *_MATRICES)
    return Parameters(group.array("mean", "sample", *_VECTORS), factor, group.optional_array("nu", "sample"))
