"""The conjugate prior of a mixture's components."""

from dataclasses import dataclass, replace

import numpy as np

from pmdecide._math.arrays import TINY, CovarianceType
from pmdecide._math.completion import Guess
from pmdecide._math.components import ComponentMixture
from pmdecide._math.conjugate import Conjugate
from pmdecide._math.partition import Partition
from pmdecide._models.gaussian.priors import DataScale, PartialPrior, is_correlated, is_shared

# Components may agree so well on a feature, such as a count, that it has no variance within them. So this
# much of its variance within classes always remains in the prior.
_SHARE_OF_CLASS_VARIANCE = 0.5


@dataclass(frozen=True)
class ComponentPrior:
    """Draws each covariance toward that within all components together, and toward independent features.

    The first pull is worth `pooled_rows` rows, and the second `shrinkage` rows. Each mean is drawn weakly
    toward its class's. The pooled covariance is estimated from the
    same rows, which makes this an empirical Bayes prior.
    """

    covariance_type: CovarianceType
    pooled_rows: float = 8.0
    shrinkage: float = 2.0

    def resolve(self, partition: Partition) -> Conjugate:
        moments = partition.moments
        classes = DataScale.of(partition.class_moments)
        within = DataScale.of(moments)
        variance = within.variance + _SHARE_OF_CLASS_VARIANCE * (classes.variance - within.variance)
        mean = classes.class_means[partition.classes]
        dimension = len(variance) if is_correlated(self.covariance_type) else 1
        toward_independence = PartialPrior(mean=mean, dof=np.full((1, 1), dimension + 2.0))
        one_row = toward_independence.resolve(self.covariance_type, replace(within, variance=variance))
        scale = self.shrinkage * one_row.scale
        dof = one_row.dof - 1 + self.shrinkage
        if is_shared(self.covariance_type):
            return replace(one_row, scale=scale, dof=dof)
        pooled = moments.scatter.sum(axis=0) / np.maximum(moments.count.sum(axis=0), TINY)
        pooled_rows = min(self.pooled_rows, float(partition.counts.sum()))
        return replace(one_row, scale=scale + pooled_rows * pooled, dof=dof + pooled_rows)

    def posterior(self, partition: Partition) -> Conjugate:
        return self.resolve(partition).update(partition.moments)

    def predictive(self, partition: Partition) -> ComponentMixture:
        return ComponentMixture(self.posterior(partition).predictive(), partition.classes, partition.weights)

    def guess(self, partition: Partition) -> Guess:
        """The central parameters, under which EM shares the rows out."""
        return Guess(self.posterior(partition).typical().density(), np.log(partition.weights), None)
