"""An ensemble as one `pm.Model`, put together from its members' own."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.graph import graph_replace

from pmdecide._data.coordinates import coordinate
from pmdecide._data.dataset import Dataset
from pmdecide._math.arrays import Floats
from pmdecide._math.marginals import mixture_moments
from pmdecide._models.base import ClassModel
from pmdecide._models.ensemble.names import member_name
from pmdecide._models.tree import PosteriorVariable
from pmdecide._pymc.expressions import Tensor
from pmdecide._pymc.known_sum import with_sum
from pmdecide._pymc.likelihood import refuse_other_rows
from pmdecide._pymc.random_variables import random_variable
from pmdecide._pymc.transforms import in_data_units


class _Member(NamedTuple):
    """A member's `own` PyMC model, its distribution of the `rows`, and their log density there, `(n,)`."""

    number: int
    model: ClassModel
    own: pm.Model
    rows: Tensor
    log_density: Tensor


def build_model(
    ensemble: ClassModel,
    variables: Mapping[str, PosteriorVariable],
    weight_counts: Floats,
    value_range: Floats,
    dataset: Dataset,
) -> pm.Model:
    """The model of the tree that has these `variables`.

    The observed variable's draws come from the members' mixture, and its log density is the weighted mean
    of theirs, both in the data's units. But each member is fitted to all the rows by itself, so a
    potential gives it the rest of its likelihood. For a member without a density, that is the whole of it.
    """
    coords = {dim: labels for variable in variables.values() for dim, labels in variable.coords.items()}
    with pm.Model(coords=coords | {"row": coordinate(dataset.rows.index)}, model=None):
        members = [
            _add_member(number, model, variables, dataset) for number, model in enumerate(ensemble.members)
        ]
        weight = _add_weights(members, weight_counts)
        if "mean" in variables:
            _add_feature_moments(members, weight, value_range)
        for member in members:
            if member.model.density is None:
                pm.Potential(member_name(member.number, "likelihood"), member.log_density.sum())
        with_density = [member for member in members if member.model.density is not None]
        _observe(with_density, weight, ensemble.member_weights, value_range, dataset)
        return pm.modelcontext(None)


def _add_member(
    number: int, model: ClassModel, variables: Mapping[str, PosteriorVariable], dataset: Dataset
) -> _Member:
    """Bring a member's variables into the model in context, under the names that they have in the tree."""
    joint = pm.modelcontext(None)
    own = model.pymc_model(lambda: dataset)
    replacements = {}
    for variable in own.free_RVs:
        if variable.name == "prevalence" and model.density is None:
            continue  # the members with a density count the labels
        nested = member_name(number, variable.name)
        name = nested if nested in variables else variable.name
        if name in joint.named_vars:
            # The prevalence and the levels are common to all members, and only one may count the rows.
            replacements[variable] = pt.constant(variables[name].draw().mean(axis=0))
        else:
            dims = tuple(variables[name].coords) or None
            transform = own.rvs_to_transforms[variable]
            replacements[variable] = joint.register_rv(variable, name, dims=dims, default_transform=transform)
    for variable in own.deterministics:
        nested = member_name(number, variable.name)
        if nested in variables:
            pm.Deterministic(nested, variable, dims=tuple(variables[nested].coords) or None)
    for potential in own.potentials:
        pm.Potential(
            member_name(number, potential.name), graph_replace(potential, replacements, strict=False)
        )
    (observed,) = own.observed_RVs
    rows = graph_replace(observed, replacements, strict=False)
    return _Member(number, model, own, rows, pm.logp(rows, own.rvs_to_values[observed]))


def _add_weights(members: Sequence[_Member], counts: Floats) -> Tensor:
    """A uniform prior, and what stacking learned of the weights as a Dirichlet's likelihood."""
    if len(members) == 1:
        return pm.Deterministic("weight", pt.constant(np.ones(1)), dims="member")
    weight = pm.Dirichlet("weight", np.ones(len(members)), dims="member")
    pm.Potential("stacking", (counts - 1) @ pt.log(weight))
    return weight


def _add_feature_moments(members: Sequence[_Member], weight: Tensor, value_range: Floats) -> None:
    moments = {
        number: member.model.density.pymc_moments(member.own, value_range)
        for number, member in enumerate(members)
        if member.model.density is not None
    }
    means, variances = zip(*moments.values(), strict=True)
    mean, variance = mixture_moments([weight[number] for number in moments], means, variances)
    pm.Deterministic("mean", mean, dims=("class", "feature"))
    pm.Deterministic("sd", pt.sqrt(variance), dims=("class", "feature"))


def _observe(
    members: Sequence[_Member], weight: Tensor, shares: Floats, value_range: Floats, dataset: Dataset
) -> None:
    """Add `features`, or `labels` if no feature is numeric. `shares` are the means of all members' weights."""
    joint = pm.modelcontext(None)
    rows = dataset.labelled_block()
    columns = members[0].model.numeric_columns
    numbers = [member.number for member in members]
    weight = weight[numbers] / weight[numbers].sum()
    by_row = total = pt.constant(0.0)
    for number, member, share in zip(numbers, members, shares[numbers] / shares[numbers].sum(), strict=True):
        log_jacobian = rows.row_weights * member.model.design.log_jacobian(rows.block)
        by_row += share * (member.log_density + log_jacobian)
        total += share * (member.log_density.sum() + log_jacobian.sum())
        if share < 1:
            pm.Potential(member_name(number, "rest_of_likelihood"), (1 - share) * member.log_density.sum())

    name = "features" if len(columns) else "labels"
    observed = (
        np.ascontiguousarray(rows.block.numbers[columns].T) if len(columns) else rows.labels.astype(int)
    )

    def log_density(value: Tensor, by_row: Tensor, total: Tensor, *_: Tensor) -> Tensor:
        refuse_other_rows(name, value, observed)
        return with_sum(by_row, total)

    def draw_features(rng: Tensor, *parameters: Tensor) -> tuple[Tensor, Tensor]:
        _, _, _, weight, *each = parameters
        rng, chosen = pt.random.categorical(weight, size=len(dataset), rng=rng, return_next_rng=True)
        features = [
            in_data_units(own[:, : len(columns)], member.model.design.transform, value_range)
            for own, member in zip(each, members, strict=True)
        ]
        return rng, pt.stack(features)[chosen, np.arange(len(dataset))]

    def draw_labels(rng: Tensor, *parameters: Tensor) -> tuple[Tensor, Tensor]:
        _, _, prevalence, *_ = parameters
        return pt.random.categorical(prevalence, size=len(dataset), rng=rng, return_next_rng=True)

    parameters = [by_row, total, joint["prevalence"], weight, *(member.rows for member in members)]
    if len(columns):
        variable = random_variable("Ensemble", parameters, draw_features, log_density, observed, 1)
        joint.register_rv(variable, name, observed=pt.constant(observed), dims=("row", "feature"))
    else:
        variable = random_variable("Ensemble", parameters, draw_labels, log_density, observed, 0)
        joint.register_rv(variable, name, observed=observed, dims="row")
