"""The posterior under a shared covariance, for tables too wide to hold each class's own scatter matrix."""

from dataclasses import replace

import numpy as np

from pmdecide._data.dataset import Dataset
from pmdecide._math.arrays import Floats
from pmdecide._math.conjugate import Conjugate
from pmdecide._math.moments import Moments, Responsibilities, feature_moments
from pmdecide._models.design import Design
from pmdecide._models.gaussian.member_spec import MemberSpec
from pmdecide._models.gaussian.priors import DataScale
from pmdecide._models.gaussian.statistics import Effort, gather_statistics

_MOST_NUMBERS_BY_CLASS = 2**23  # 64 MB, of which EM holds several copies


def completed_posterior(spec: MemberSpec, dataset: Dataset, effort: Effort) -> tuple[Conjugate, Floats]:
    """`Statistics.completed_posterior` and `Statistics.lost`, for a design of numeric features alone.

    On a wide table with a shared covariance, the rows' residuals from their classes' means are taken as one
    class. That is exact for complete rows. With missing cells, a mean is that of the cells that are there.
    """
    n_classes = len(dataset.classes)
    if spec.covariance_type != "shared" or n_classes * spec.design.size**2 <= _MOST_NUMBERS_BY_CLASS:
        statistics, _ = gather_statistics(spec, dataset, effort=effort)
        return statistics.completed_posterior(spec), statistics.lost

    rows = dataset.labelled_block()
    x = spec.design.matrix(rows.block)
    observed = feature_moments(x, Responsibilities.of_labels(rows.labels, rows.weights, n_classes))
    data_scale = DataScale.of(observed)
    mean = np.where(observed.mass > 0, observed.mean, data_scale.centre)
    scatter = _scatter(x - mean[rows.labels].T, spec, dataset, effort)
    count = np.bincount(rows.labels, rows.row_weights, n_classes)[:, None]
    lost = np.maximum(count - observed.count.mean(axis=1, keepdims=True), 0.0)
    return spec.resolved_prior(data_scale).update(Moments(count, count, mean, scatter)), lost


def _scatter(residuals: Floats, spec: MemberSpec, dataset: Dataset, effort: Effort) -> Floats:
    """Of the `residuals` `(d, n)` of these rows, `(1, d, d)`, with missing cells completed."""
    columns = spec.design.numeric
    numbers = np.zeros((len(dataset.schema.numeric), len(dataset)))
    numbers[columns] = residuals
    one_class = Dataset(
        dataset.schema,
        dataset.classes[:1],
        replace(dataset.rows.take(slice(None)), numbers=numbers, fences=None),
        np.zeros_like(dataset.labels),
        dataset.labelled_block().weights,
    )
    as_they_are = replace(spec, design=Design(dataset.schema, columns, factors=columns[:0]))
    statistics, _ = gather_statistics(as_they_are, one_class, effort=effort)
    return statistics.completed.scatter
