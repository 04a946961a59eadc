"""Default priors for Student-t classes, which outliers must not be able to act through."""

from dataclasses import replace

import numpy as np

from pmdecide._data.dataset import Dataset
from pmdecide._math.arrays import Floats
from pmdecide._math.conjugate import NormalWishart
from pmdecide._math.moments import rows_by_class
from pmdecide._math.outliers import fence_radius, quantiles
from pmdecide._models.gaussian.member_spec import MemberSpec
from pmdecide._models.gaussian.priors import PartialPrior
from pmdecide._models.gaussian.statistics import Statistics, gather_statistics

# Heavy tails leave no gap, so a class's ordinary values are taken to reach this many median absolute
# deviations. That puts the fences at about five standard deviations of a normal.
_ORDINARY_REACH = 1.875
_SAMPLE_ROWS = 20_000  # plenty for a prior that is worth a few rows


def statistics_without_outliers(spec: MemberSpec, dataset: Dataset) -> Statistics:
    """Of the rows that have no outlying cell, and of at least half the rows."""
    x = spec.design.matrix(dataset.rows.block())
    farthest = np.zeros(len(dataset))
    for _, rows in rows_by_class(dataset.labels, len(dataset.classes)):
        cells = x[:, rows]
        distances = np.abs(cells - quantiles(cells, 0.5).T)
        mads = quantiles(distances, 0.5).T
        radii = np.where(mads > 0, fence_radius(_ORDINARY_REACH * mads, mads), np.inf)
        farthest[rows] = np.fmax.reduce(distances / radii, axis=0, initial=0)
    kept = np.flatnonzero(farthest <= max(1.0, np.median(farthest)))
    statistics, _ = gather_statistics(spec, dataset.take(kept))
    return statistics


def with_robust_prior(spec: MemberSpec, dataset: Dataset) -> MemberSpec:
    """The spec, with what its prior leaves out filled in from the rows that are not outlying.

    Heavy tails say little of a covariance's overall size, so a prior that is too small there would
    be answered by ever heavier tails. The default scale therefore expects each feature's precision,
    given the other features, to be what the classes show together.
    """
    stated = spec.prior
    assert isinstance(stated, PartialPrior)
    statistics = statistics_without_outliers(spec, dataset.sample(_SAMPLE_ROWS))
    prior = spec.resolved_prior(statistics.data_scale)
    d = spec.design.size
    if stated.scale is not None:
        scale = stated.scale
    elif isinstance(prior, NormalWishart):
        scale = prior.dof[:, :, None] * np.diag(_conditional_variances(statistics))
    else:
        scale = (prior.scale * np.ones(d))[:, :, None] * np.eye(d)
    return replace(spec, prior=PartialPrior(prior.mean, prior.strength[:, :1], scale, stated.dof))


def _conditional_variances(statistics: Statistics) -> Floats:
    """Each feature's variance within classes given all the other features, `(d,)`."""
    moments = statistics.completed
    variance = statistics.data_scale.variance
    n_classes, d = moments.mean.shape
    standardised_scatter = moments.scatter.sum(axis=0) / np.sqrt(np.outer(variance, variance)) + np.eye(d)
    dof = max(moments.count.sum() - n_classes - d + 2, 1)
    unexplained_share = 1 / np.diagonal(np.linalg.inv(standardised_scatter)) / dof
    return np.minimum(unexplained_share, 1) * variance
