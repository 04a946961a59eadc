"""One class-conditional model, fitted: a named model is one member, and `Auto` averages several."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pmdecide._data.features import Block
from pmdecide._math.arrays import CovarianceType, Floats
from pmdecide._math.conjugate import Conjugate
from pmdecide._math.densities import MultivariateT
from pmdecide._math.moments import Moments
from pmdecide._models.design import Design
from pmdecide._models.posteriors import Posterior
from pmdecide._models.priors import PartialPrior, PooledPrior, Reference
from pmdecide._models.proportions import Proportions


@dataclass(frozen=True, eq=False)
class MemberSpec:
    """Everything about a member that is settled before it meets all the rows.

    `tails` is a Student-t's fixed degrees of freedom. `temper` multiplies the log likelihood, and
    its logarithm is known to within `temper_sd`.
    """

    structure: CovarianceType
    design: Design
    prior: PartialPrior | PooledPrior
    tails: float | None = None
    temper: float = 1.0
    temper_sd: float = 0.0

    @property
    def correlated(self) -> bool:
        return self.structure in ("full", "shared") and self.design.size > 0

    @property
    def borrow(self) -> float:
        """The weight that a row has in the covariance of a class other than its own."""
        if self.structure == "shared":
            return 1.0
        return self.prior.borrow if isinstance(self.prior, PooledPrior) else 0.0


@dataclass(frozen=True, eq=False)
class Statistics:
    """What the rows tell a member.

    `observed` are moments of the cells as they are. `completed` also take in missing cells and hidden
    scales by their expectations; they are `observed` itself where nothing is hidden. `lost` `(K, 1)`
    counts the missing cells in rows' worth. Hidden scales were taken under `last_shape`, and
    multiplied by `scale_ratio`.
    """

    observed: Moments
    completed: Moments
    lost: Floats
    last_shape: MultivariateT | None = None
    scale_ratio: float = 1.0

    @cached_property
    def reference(self) -> Reference:
        return Reference.of(self.observed)

    @property
    def augmented(self) -> bool:
        return self.completed is not self.observed

    def prior(self, recipe: MemberSpec) -> Conjugate:
        structure = recipe.structure if recipe.design.size else "diagonal"
        return recipe.prior.resolve(structure, self.reference, self.completed)

    def posterior(self, recipe: MemberSpec) -> Conjugate:
        return self.prior(recipe).update(self.completed)


@dataclass(frozen=True, eq=False)
class Member:
    """`levels` go with `recipe.design.factors`. Known parameters have no `statistics`."""

    recipe: MemberSpec
    posterior: Posterior
    levels: tuple[Proportions, ...] = ()
    statistics: Statistics | None = None

    @property
    def design(self) -> Design:
        return self.recipe.design

    def log_likelihood(self, block: Block, x: Floats | None = None) -> Floats:
        """log p(row | class, data), untempered, `(K, n)`; `x` is the design's matrix if at hand."""
        scores = self.posterior.predictive.log_density(self.design.matrix(block) if x is None else x)
        for column, levels in zip(self.design.factors, self.levels, strict=True):
            scores += np.take(levels.log_table, block.codes[column], axis=1)
        return scores
