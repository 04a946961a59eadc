"""Default priors for `StudentT`, which outliers must not be able to act through."""

from dataclasses import replace

import numpy as np

from pmdecide._data.dataset import Dataset, DataSource
from pmdecide._math.conjugate import NormalWishart
from pmdecide._math.moments import by_class
from pmdecide._models.learning import summarise
from pmdecide._models.member import MemberSpec, Statistics
from pmdecide._models.priors import PartialPrior

_OUTLYING = 7.5  # median absolute deviations: five standard deviations of a normal
_SAMPLE_ROWS = 20_000


def tame_statistics(recipe: MemberSpec, training: Dataset) -> Statistics:
    """Of the rows that have no outlying cell, and at least half of them."""
    x, farthest = recipe.design.matrix(training.rows.block()).T, np.zeros(len(training))
    for _, rows in by_class(training.labels, len(training.classes)):
        own = np.ma.masked_invalid(x[rows])
        deviations = np.abs(own - np.ma.median(own, axis=0))
        farthest[rows] = (deviations / np.ma.median(deviations, axis=0)).filled(0.0).max(axis=1, initial=0)
    return summarise(recipe, training.take(np.flatnonzero(farthest <= max(_OUTLYING, np.median(farthest)))))[
        0
    ]


def with_robust_prior(recipe: MemberSpec, source: DataSource) -> MemberSpec:
    """The recipe with what its prior leaves out filled in from the tame rows.

    Heavy tails say little of a covariance's overall size, so a prior that is too small there would
    be answered by ever heavier tails. The default scale therefore expects each feature's precision,
    given the other features, to be what the classes show together.
    """
    stated, statistics = recipe.prior, tame_statistics(recipe, source.sample(_SAMPLE_ROWS))
    assert isinstance(stated, PartialPrior)
    prior, scale, spread = statistics.prior(recipe), stated.scale, statistics.reference.spread
    if scale is None and isinstance(prior, NormalWishart):
        moments, (n_classes, d) = statistics.completed, prior.mean.shape
        scatter = moments.scatter.sum(axis=0) / np.sqrt(np.outer(spread, spread)) + np.eye(d)
        unexplained = (
            1 / np.diagonal(np.linalg.inv(scatter)) / max(moments.count.sum() - n_classes - d + 2, 1)
        )
        scale = prior.dof[:, :, None] * np.diag(np.minimum(unexplained, 1) * spread)
    elif scale is None:
        scale = (prior.scale * np.ones(len(spread)))[:, :, None] * np.eye(len(spread))
    return replace(recipe, prior=PartialPrior(prior.mean, prior.strength[:, :1], scale, stated.dof))
