"""The class-conditional likelihood and the class probabilities, inside a PyMC model of the user's own.

Rows may fall into L groups, such as sites, each with parameters for all K classes. A component is one
class in one group, and has the position group × K + class. Groups, classes and features all stand in the
order of the model's coordinates, which need not be the table's.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from pmdecide._data.coordinates import coordinate
from pmdecide._data.grouped import Grouped
from pmdecide._data.levels import positions
from pmdecide._data.schema import Schema
from pmdecide._math.arrays import CovarianceType, Ints
from pmdecide._messages import listed, quoted
from pmdecide._pymc.expressions import Tensor, shape_of
from pmdecide._pymc.labelled import Parameter, read_parameter
from pmdecide._pymc.likelihood import (
    CategoricalOutcome,
    ClassConditionalLikelihood,
    observe_features,
    refuse_other_rows,
)
from pmdecide._pymc.parameter_checks import check_covariances, check_finite, checked_shares
from pmdecide._types import Label, Table


@dataclass(frozen=True, eq=False)
class Components:
    """The components' `mean` `(L K, d)`, and their `spread`: `(L K, d)` as sds, or `(L K, d, d)`."""

    mean: Tensor
    spread: Tensor
    covariance_type: CovarianceType

    @classmethod
    def read(
        cls,
        by: Label | None,
        mean: Parameter,
        sd: Parameter | None,
        covariance: Parameter | None,
        chol: Parameter | None,
    ) -> Self:
        """From the user's parameters. The axes that they lack tell the covariance type."""
        spreads = [spread for spread in (sd, covariance, chol) if spread is not None]
        if len(spreads) != 1:
            raise ValueError("Give exactly one of `sd` (independent features), `covariance` and `chol`.")
        dims = (*_component_dims(by), "feature")
        means = _by_component(read_parameter(mean, dims, "`mean`"), by, ("feature",))
        check_finite(means, "`mean`")

        if sd is not None:
            sds = read_parameter(sd, dims, "`sd`")
            check_finite(sds, "`sd`", positive=True)
            is_spherical = sds.type.shape[-2:] == (1, 1)
            return cls(
                means, _by_component(sds, by, ("feature",)), "spherical" if is_spherical else "diagonal"
            )

        matrices = _square_matrices(spreads[0], dims, "`covariance`" if chol is None else "`chol`")
        is_shared = matrices.type.shape[-3] == 1
        covariances = matrices if chol is None else matrices @ matrices.mT
        covariances = _by_component(covariances, by, ("feature", "feature"))
        check_covariances(covariances, "covariance" if chol is None else "chol @ chol.T")
        return cls(means, covariances, "shared" if is_shared else "full")


@dataclass(frozen=True, eq=False)
class Observation:
    """What the observed variable remembers, so that the model's draws can be turned into a fit.

    Attributes:
        table: The training rows.
        classes: The position in the model of each of the table's classes, `(K,)`.
        features: The same for its numeric features, `(d,)`.
        groups: The same for each row's group, `(n,)`.
        components: The means and spreads.
        prevalence: `(L, K)`, or None if the labels are not observed.
        nu: The Student-t's degrees of freedom, or None for a normal.
    """

    table: Grouped
    classes: Ints
    features: Ints
    groups: Ints
    components: Components
    prevalence: Tensor | None
    nu: Tensor | None


def table_coords(table: Grouped) -> dict[str, np.ndarray]:
    """The coordinates that a model of `table` needs."""
    features = coordinate(table.training.schema.numeric)
    if not len(features):
        raise ValueError("The table has no numeric feature. Use `fit`, which takes text columns alone.")
    coords = {"class": coordinate(table.training.classes), "feature": features, "feature_bis": features}
    if table.by is not None:
        coords[str(table.by)] = coordinate(table.levels)
    return coords


def check_coords(table: Grouped) -> None:
    """Refuse a model whose coordinates are not the table's, in any order. It may have more groups."""
    for dim, labels in table_coords(table).items():
        _positions_in_model(dim, labels, allow_others=dim == str(table.by))


def observe(
    name: str,
    table: Grouped,
    components: Components,
    prevalence: Parameter | None,
    nu: Parameter | None,
) -> Tensor:
    """Add the rows as the observed variable `name`. Given a `prevalence`, their labels are observed too."""
    training = table.training
    rows = training.labelled_block()
    classes = _positions_in_model("class", coordinate(training.classes))
    features = _positions_in_model("feature", coordinate(training.schema.numeric))
    if table.by is None:
        groups = np.zeros(len(training), int)
    else:
        groups = _positions_in_model(str(table.by), coordinate(table.levels), allow_others=True)[table.codes]

    component_of_row = groups * len(classes) + classes[rows.labels]
    x = np.ascontiguousarray(rows.block.numbers[np.argsort(features)].T)
    likelihood = ClassConditionalLikelihood(x, component_of_row, component_of_row, rows.row_weights)
    shares = None if prevalence is None else _read_prevalence(prevalence, table.by)
    outcomes = [] if shares is None else [CategoricalOutcome(shares, component_of_row)]
    nu = _read_nu(nu)

    row_dim = pm.modelcontext(None).name_for(f"{name}_row")
    pm.modelcontext(None).add_coord(row_dim, coordinate(training.rows.index))
    variable = observe_features(
        name, likelihood, components.mean, components.spread, nu, outcomes, dims=(row_dim, "feature")
    )
    # Copies of a model keep a variable's operation, where some lose its tag.
    variable.owner.op.origin = Observation(table, classes, features, groups, components, shares, nu)
    return variable


def observation_in(model: pm.Model) -> Observation:
    """What `observe` left in the model, where it must have been called once."""
    found = [variable for variable in model.observed_RVs if _is_class_conditional(variable)]
    if len(found) != 1:
        raise ValueError(f"The model must hold one `class_conditional(...)`, but it holds {len(found)}.")
    (variable,) = found
    original: Observation = variable.owner.op.origin
    refuse_other_rows(variable.name, model.rvs_to_values[variable], variable.owner.op.start)

    # In a copy of a model, as from `pm.do`, only the variable's inputs are the copy's own expressions.
    _rng, mean, spread, *optional = variable.owner.inputs
    return replace(
        original,
        components=replace(original.components, mean=mean, spread=spread),
        nu=None if original.nu is None else optional[0],
        prevalence=None if original.prevalence is None else optional[-1],
    )


def _is_class_conditional(variable: Tensor) -> bool:
    return isinstance(getattr(variable.owner.op, "origin", None), Observation)


def probabilities(
    new: Table,
    by: Label | None,
    components: Components,
    prevalence: Parameter,
    nu: Parameter | None,
) -> Tensor:
    """P(class | row, parameters) by Bayes' rule, `(n, K)`."""
    coords = pm.modelcontext(None).coords
    n_classes = len(coords["class"])
    rows = Schema(tuple(coords["feature"]), {}).read(new)
    if by is None:
        groups = np.zeros(len(rows), int)
    elif rows.frame is not None and by in rows.frame:
        groups = _positions_in_model(str(by), rows.frame[by].tolist(), allow_others=True)
    else:
        raise ValueError(f"The data lacks the column {quoted(by)}.")

    # Each row is repeated, once for each class in its group.
    x = np.repeat(rows.block().numbers.T, n_classes, axis=0)
    component_of_row = (groups[:, None] * n_classes + np.arange(n_classes)).ravel()
    likelihood = ClassConditionalLikelihood(x, component_of_row, component_of_row, np.ones(len(x)))
    log_densities = likelihood.row_log_densities(components.mean, components.spread, _read_nu(nu))
    log_prevalence = pt.log(_read_prevalence(prevalence, by))[groups]
    return pt.special.softmax(log_densities.reshape((len(rows), n_classes)) + log_prevalence, axis=1)


def _component_dims(by: Label | None) -> tuple[str, ...]:
    return ("class",) if by is None else (str(by), "class")


def _by_component(parameter: Tensor, by: Label | None, last_dims: tuple[str, ...]) -> Tensor:
    """An aligned `parameter` in full, with one axis over the components and then those of `last_dims`."""
    component_shape = shape_of(_component_dims(by))
    last_shape = shape_of(last_dims)
    in_full = pt.broadcast_to(parameter, (*component_shape, *last_shape))
    return in_full.reshape((np.prod(component_shape), *last_shape))


def _square_matrices(value: Parameter, dims: tuple[str, ...], what: str) -> Tensor:
    """`value` aligned with `dims` and "feature_bis". It may not be broadcast over the features."""
    matrices = read_parameter(value, (*dims, "feature_bis"), what)
    (d,) = shape_of(["feature"])
    if matrices.type.shape[-2:] != (d, d):
        raise ValueError(f"{what} must hold {d} × {d} matrices; for independent features, give `sd`.")
    return matrices


def _read_prevalence(prevalence: Parameter, by: Label | None) -> Tensor:
    """The classes' shares in each group, `(L, K)`."""
    dims = _component_dims(by)
    shares = read_parameter(prevalence, dims, "`prevalence`")
    return checked_shares(pt.atleast_2d(pt.broadcast_to(shares, shape_of(dims))))


def _read_nu(nu: Parameter | None) -> Tensor | None:
    if nu is None:
        return None
    scalar = read_parameter(nu, (), "`nu`")
    check_finite(scalar, "`nu`", positive=True)
    return scalar


def _positions_in_model(dim: str, labels: Iterable[Label], allow_others: bool = False) -> Ints:
    """Where the model's coordinate `dim` has each of `labels`. Only with `allow_others` may it have more."""
    model_labels = pm.modelcontext(None).coords.get(dim) or ()
    found = positions(labels, model_labels)
    lacks_some = (found < 0).any()
    has_others = len(model_labels) > len(found)
    if lacks_some or (has_others and not allow_others):
        raise ValueError(
            f"The model's coordinate {dim!r} has {listed(model_labels) or 'no labels'}, but the data has "
            f"{listed(labels)}. Start from `pm.Model(coords=pmd.coords(data, target))`."
        )
    return found.astype(int)
