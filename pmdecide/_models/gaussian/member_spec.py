"""All that is settled about a Gaussian model before it meets the rows."""

from dataclasses import dataclass

from pmdecide._data.dataset import DataSummary
from pmdecide._math.arrays import CovarianceType
from pmdecide._math.conjugate import Conjugate, NormalWishart
from pmdecide._math.moments import Moments
from pmdecide._models.design import Design
from pmdecide._models.gaussian.priors import (
    DataScale,
    PartialPrior,
    PooledPrior,
    is_correlated,
    other_classes_rows,
)
from pmdecide._models.proportions import Proportions, level_proportions


@dataclass(frozen=True, eq=False)
class MemberSpec:
    """`nu` makes the classes Student-t, with these fixed degrees of freedom."""

    covariance_type: CovarianceType
    design: Design
    prior: PartialPrior | PooledPrior
    nu: float | None = None

    @property
    def correlated(self) -> bool:
        return is_correlated(self.covariance_type) and self.design.size > 0

    @property
    def pooling(self) -> float:
        """The weight that a row has in the covariance of a class other than its own."""
        if self.covariance_type == "shared":
            return 1.0
        return self.prior.pooling if isinstance(self.prior, PooledPrior) else 0.0

    @property
    def pools_partly(self) -> bool:
        """Whether each class has a covariance of its own, which other classes' rows count toward."""
        return self.correlated and self.covariance_type == "full" and self.pooling > 0

    def n_parameters(self, n_classes: int) -> int:
        """How many numbers one draw of the means and the covariances holds."""
        d = self.design.size
        n_matrices = 1 if self.covariance_type == "shared" else n_classes
        return n_classes * d + (n_matrices * d * d if self.correlated else n_classes * d)

    def levels(self, summary: DataSummary) -> tuple[Proportions, ...]:
        """The posterior of each factor's levels. A prior that pools covariances pools these too."""
        return level_proportions(summary, self.design.factors, pooled=isinstance(self.prior, PooledPrior))

    def resolved_prior(self, data_scale: DataScale) -> Conjugate:
        return self.prior.resolve(self.covariance_type if self.design.size else "diagonal", data_scale)

    def before_own_rows(self, data_scale: DataScale, moments: Moments) -> Conjugate:
        """What each class knows without its own rows: the prior, and any pooled rows of other classes."""
        prior = self.resolved_prior(data_scale)
        if not self.pools_partly:
            return prior
        assert isinstance(prior, NormalWishart)
        scatter, count = other_classes_rows(prior, moments)
        scale = prior.scale + self.pooling * scatter
        return NormalWishart(prior.mean, prior.strength, scale, prior.dof + self.pooling * count)
