"""Conjugate priors as arrays: what the user stated with defaults for the rest, or pooling of the classes."""

from dataclasses import dataclass
from typing import Self, get_args

import numpy as np

from pmdecide._math.arrays import CovarianceType, Floats
from pmdecide._math.conjugate import Conjugate, NormalGamma, NormalWishart
from pmdecide._math.moments import Moments, centre_and_variance

COVARIANCE_TYPES: tuple[CovarianceType, ...] = get_args(CovarianceType.__value__)
WEAK_STRENGTH = 0.01  # how many rows the default prior on a mean is worth
# Past this many standard deviations from the prior's mean, a class would have its variance inflated
# by the distance, so the prior weakens further.
_FAR_CLASS = 5.0


def is_correlated(covariance_type: CovarianceType) -> bool:
    return covariance_type in ("full", "shared")


def is_shared(covariance_type: CovarianceType) -> bool:
    """Whether all classes have one covariance."""
    return covariance_type in ("shared", "spherical")


@dataclass(frozen=True, eq=False)
class DataScale:
    """What default priors follow: the data's `centre` and its `variance` within classes, both `(d,)`."""

    centre: Floats
    variance: Floats
    class_means: Floats  # (K, d); the centre where a class has no value
    shows_spread: bool  # whether any class has a second row

    @classmethod
    def of(cls, moments: Moments) -> Self:
        centre, variance = centre_and_variance(moments)
        class_means = np.where(moments.mass > 0, moments.mean, centre)
        return cls(centre, variance, class_means, shows_spread=not moments.are_single_rows.all())

    def weak_strength(self, mean: Floats) -> float:
        if not self.shows_spread:
            # Nothing says that the rows differ by more than noise. At this strength the prior puts each class
            # about one standard deviation from the centre, however many features there are.
            return float(max(len(self.centre), 1))
        farthest = ((self.class_means - mean) ** 2 / self.variance).max(initial=0)
        return WEAK_STRENGTH / max(1.0, farthest / _FAR_CLASS**2)


@dataclass(frozen=True, eq=False)
class PartialPrior:
    """A `ConjugatePrior` matched to the classes and the features. None stands for the default."""

    mean: Floats | None = None  # (K, d)
    strength: Floats | None = None  # (K, 1)
    scale: Floats | None = None  # (K, d, d), or (1, d, d) if all classes agree
    dof: Floats | None = None  # (K, 1), or (1, 1) if all classes agree

    def resolve(self, covariance_type: CovarianceType, data_scale: DataScale) -> Conjugate:
        """The whole prior. By default, the prior mean of Σ is the diagonal of the data's variances."""
        n_classes, d = data_scale.class_means.shape
        mean = np.tile(data_scale.centre, (n_classes, 1)) if self.mean is None else self.mean
        strength = self.strength
        if strength is None:
            strength = np.full((n_classes, 1), data_scale.weak_strength(mean))
        n_groups = 1 if is_shared(covariance_type) else n_classes
        dimension = d if is_correlated(covariance_type) else 1
        dof = np.broadcast_to(dimension + 2.0 if self.dof is None else self.dof, (n_groups, 1))
        diagonal = np.maximum(dof - dimension - 1, 1.0) * data_scale.variance
        if is_correlated(covariance_type):
            scale = diagonal[:, :, None] * np.eye(d) if self.scale is None else self.scale
            return NormalWishart(mean, strength, np.broadcast_to(scale, (n_groups, d, d)), dof)
        if self.scale is not None:
            diagonal = np.broadcast_to(np.diagonal(self.scale, axis1=1, axis2=2), (n_groups, d))
        if covariance_type == "spherical":
            diagonal = diagonal.mean(keepdims=True) if d else np.ones((1, 1))
        return NormalGamma(mean, strength * np.ones(d), diagonal, dof * np.ones_like(diagonal))


@dataclass(frozen=True)
class PooledPrior:
    """The two regularisations of regularised discriminant analysis (Friedman, 1989).

    `shrinkage` is a prior: it draws each covariance toward independent features, by so many rows'
    worth. `pooling`, from 0 to 1, is a power likelihood: it is the weight that a row has in the
    covariance of a class other than its own.
    """

    pooling: float
    shrinkage: float

    def resolve(self, covariance_type: CovarianceType, data_scale: DataScale) -> Conjugate:
        """The prior proper, without the pooling."""
        dimension = len(data_scale.centre) if is_correlated(covariance_type) else 1
        dof = np.full((1, 1), dimension + 1 + self.shrinkage)
        return PartialPrior(dof=dof).resolve(covariance_type, data_scale)


def other_classes_rows(prior: NormalWishart, moments: Moments) -> tuple[Floats, Floats]:
    """For each class, the scatter `(K, d, d)` and the count `(K, 1)` of all the other classes together."""
    scatter = prior.update(moments).scale - prior.scale
    return scatter.sum(axis=0) - scatter, moments.count.sum() - moments.count
