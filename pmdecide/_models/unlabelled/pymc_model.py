"""A model with unlabelled rows as a `pm.Model`, in which their classes are summed out."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from pmdecide._data.coordinates import level_variable
from pmdecide._data.dataset import Dataset
from pmdecide._math.completion import COMPONENT_COUNT
from pmdecide._models.gaussian import pymc_model as labelled
from pmdecide._models.gaussian.member_spec import MemberSpec
from pmdecide._models.gaussian.priors import is_shared
from pmdecide._models.gaussian.statistics import Statistics
from pmdecide._models.proportions import Proportions
from pmdecide._models.unlabelled.folds import labelled_levels
from pmdecide._models.unlabelled.rows import EncodedRows
from pmdecide._pymc.expressions import Tensor
from pmdecide._pymc.likelihood import ClassConditionalLikelihood
from pmdecide._pymc.spread import restore_shared_axes


def build_model(
    spec: MemberSpec,
    statistics: Statistics,
    prevalence: Proportions,
    levels: tuple[Proportions, ...],
    dataset: Dataset,
    power: float,
) -> pm.Model:
    """The labelled rows' model, with a potential for the unlabelled ones."""
    rows = EncodedRows.of(dataset, spec.design)
    levels = labelled_levels(levels, spec, dataset)
    model = labelled.build_model(spec, statistics, prevalence, levels, dataset).model
    with model:
        mix = pm.Dirichlet("unlabelled_prevalence", np.full(rows.n_classes, COMPONENT_COUNT), dims="class")
        scores = pt.log(mix)[:, None] + _log_densities(model, spec, rows)
        for column, codes in zip(spec.design.factor_names, rows.codes, strict=True):
            name, _ = level_variable(column)
            scores += (codes >= 0) * pt.log(model[name])[:, np.maximum(codes, 0)]
        pm.Potential("unlabelled", power * pt.logsumexp(scores, axis=0).sum())
    return model


def _log_densities(model: pm.Model, spec: MemberSpec, rows: EncodedRows) -> Tensor:
    """Of each row's design matrix in each class, `(K, n)`."""
    shape = (rows.n_classes, len(rows))
    if not spec.design.size:
        return pt.zeros(shape)
    spread = model["covariance" if spec.correlated else "sd"]
    if spec.covariance_type == "shared":  # the model repeats it for each class
        spread = spread[0]
    classes = np.arange(rows.n_classes).repeat(len(rows))
    groups = np.zeros_like(classes) if is_shared(spec.covariance_type) else classes
    x = np.tile(rows.x.T, (rows.n_classes, 1))
    likelihood = ClassConditionalLikelihood(x, classes, groups, np.ones(len(x)))
    spread = restore_shared_axes(spread, spec.covariance_type, spec.design.size)
    return likelihood.row_log_densities(model["mean"], spread, None).reshape(shape)
