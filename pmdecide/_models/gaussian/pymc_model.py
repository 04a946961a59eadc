"""A Gaussian model as a `pm.Model`, under its conjugate prior or under priors written in PyMC."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from pmdecide._data.coordinates import coordinate, level_variable
from pmdecide._data.dataset import Dataset, LabelledBlock
from pmdecide._math.conjugate import NormalWishart
from pmdecide._models.design import Design
from pmdecide._models.gaussian.member_spec import MemberSpec
from pmdecide._models.gaussian.priors import is_shared, other_classes_rows
from pmdecide._models.gaussian.statistics import Statistics
from pmdecide._models.gaussian.wording import mean_prior_line, spread_prior_line
from pmdecide._models.proportions import Proportions
from pmdecide._pymc.conjugate import conjugate_mean, conjugate_spread, scatter_log_likelihood
from pmdecide._pymc.entries import Entries
from pmdecide._pymc.expressions import Tensor
from pmdecide._pymc.likelihood import (
    CategoricalOutcome,
    ClassConditionalLikelihood,
    observe_features,
    observe_labels,
)
from pmdecide._pymc.written import written_mean, written_nu, written_prevalence, written_spread


class BuiltModel(NamedTuple):
    """The model, and its priors on everything but categorical features, a line each."""

    model: pm.Model
    priors: list[str]


def build_model(
    spec: MemberSpec,
    statistics: Statistics,
    prevalence: Proportions,
    levels: tuple[Proportions, ...],
    dataset: Dataset,
    written: Mapping[str, object] | None = None,
) -> BuiltModel:
    """`written` are the priors that the user wrote in PyMC; the rest are conjugate."""
    design = spec.design
    rows = dataset.labelled_block()
    labels = rows.labels.astype(int)
    entries = Entries(written or {}, dataset.classes, dataset.schema.numeric, design.numeric)
    with pm.Model(coords=model_coords(design, dataset), model=None) as model:
        if "prevalence" in entries.prior:
            shares = written_prevalence(entries)
        else:
            shares = pm.Dirichlet(
                "prevalence", prevalence.prior_counts, shape=prevalence.mean.shape, dims="class"
            )
        counted = [CategoricalOutcome(shares, labels), *add_factors(design, levels, rows)]
        if not design.size:
            observe_labels("labels", counted, rows.row_weights, "row")
            return BuiltModel(model, entries.lines)
        nu = None
        if "nu" in entries.prior:
            nu = written_nu(entries)
        elif spec.nu is not None:
            nu = pm.Deterministic("nu", pt.constant(spec.nu, dtype="float64"))
        mean, spread = _mean_and_spread(entries, spec, statistics)
        if spec.pools_partly:
            _add_pooling(spec, statistics, spread)
        x = np.ascontiguousarray(design.matrix(rows.block).T)
        groups = np.zeros_like(labels) if is_shared(spec.covariance_type) else labels
        likelihood = ClassConditionalLikelihood(x, labels, groups, rows.row_weights)
        observe_features("features", likelihood, mean, spread, nu, counted, ("row", "feature"))
    return BuiltModel(model, entries.lines)


def model_coords(design: Design, dataset: Dataset) -> dict[str, np.ndarray]:
    features = coordinate(design.names)
    coords = {"class": coordinate(dataset.classes), "feature": features, "feature_bis": features}
    for column in design.factor_names:
        _, dim = level_variable(column)
        coords[dim] = coordinate(design.schema.categorical[column])
    return coords | {"row": coordinate(dataset.rows.index)}


def add_factors(
    design: Design, levels: tuple[Proportions, ...], rows: LabelledBlock
) -> list[CategoricalOutcome]:
    """Add the shares of each categorical feature's levels."""
    counted = []
    for column, codes, shares in zip(
        design.factor_names, rows.block.codes[design.factors], levels, strict=True
    ):
        name, dim = level_variable(column)
        variable = pm.Dirichlet(name, shares.prior_counts, shape=shares.mean.shape, dims=("class", dim))
        cells = rows.labels.astype(int) * shares.mean.shape[1] + codes
        counted.append(CategoricalOutcome(variable, np.where(codes >= 0, cells, -1)))
        if shares.own_shares is not None:
            _pool_rare_levels(variable, shares, cells[codes >= 0], rows.row_weights[codes >= 0])
    return counted


def _pool_rare_levels(variable: Tensor, shares: Proportions, cells: np.ndarray, weights: np.ndarray) -> None:
    """Move the likelihood from the rows' own counts by class and level to the pooled ones of `shares`."""
    assert shares.counts is not None and shares.prior_counts is not None
    own_counts = np.bincount(cells, weights, shares.mean.size).reshape(shares.mean.shape)
    moved = shares.counts - shares.prior_counts - own_counts
    pm.Potential(f"{variable.name}_pooling", pt.sum(moved * pt.log(variable)))


def _mean_and_spread(entries: Entries, spec: MemberSpec, statistics: Statistics) -> tuple[Tensor, Tensor]:
    """Each as written, or else conjugate."""
    prior = spec.resolved_prior(statistics.data_scale)
    guide = statistics.posterior(spec)
    if "sd" in entries.prior or "correlation" in entries.prior:
        spread = written_spread(entries, guide, spec.covariance_type, np.sqrt(statistics.data_scale.variance))
    else:
        spread = conjugate_spread(prior, guide, spec.covariance_type)
        entries.lines.append(spread_prior_line(prior))
    if "mean" in entries.prior:
        return written_mean(entries, spread, guide), spread
    entries.lines.append(mean_prior_line(prior))
    return conjugate_mean(spread, prior, guide), spread


def _add_pooling(spec: MemberSpec, statistics: Statistics, covariance: Tensor) -> None:
    """Add the likelihood, raised to the power `pooling`, of the other classes' residuals under each covariance."""
    prior = spec.resolved_prior(statistics.data_scale)
    assert isinstance(prior, NormalWishart)
    scatter, count = other_classes_rows(prior, statistics.completed)
    unit = np.sqrt(statistics.data_scale.variance)  # eigenvalues would lose features in small units
    values, vectors = np.linalg.eigh(scatter / np.outer(unit, unit))
    root = unit[:, None] * vectors * np.sqrt(values.clip(min=0))[:, None, :]
    pm.Potential("pooling", spec.pooling * scatter_log_likelihood(root, count[:, 0], covariance))
