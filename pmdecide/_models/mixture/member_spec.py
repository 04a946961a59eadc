"""All that is settled about a mixture before it meets the rows."""

from dataclasses import dataclass

import numpy as np

from pmdecide._data.dataset import DataSummary, LabelledBlock
from pmdecide._math.arrays import Ints
from pmdecide._math.partition import MixtureRows
from pmdecide._models.design import Design
from pmdecide._models.gaussian.priors import is_correlated
from pmdecide._models.gaussian.statistics import Effort
from pmdecide._models.mixture.prior import ComponentPrior
from pmdecide._models.proportions import Proportions, level_proportions

STARTS = 4  # each further mode slows predicting, and gains little
EFFORT = Effort(30, 3e-3)


@dataclass(frozen=True, eq=False)
class MixtureSpec:
    """`n_components` `(K,)` are the most that each class gets. The design matrix must have a feature.

    EM climbs from `n_starts` starts, each with this `effort`.
    """

    design: Design
    n_components: Ints
    prior: ComponentPrior
    n_starts: int = STARTS
    effort: Effort = EFFORT

    def rows(self, labelled: LabelledBlock) -> MixtureRows:
        x = np.ascontiguousarray(self.design.matrix(labelled.block))
        labels = labelled.labels.astype(np.intp)
        return MixtureRows(x, labels, labelled.row_weights, is_correlated(self.prior.covariance_type))

    def levels(self, summary: DataSummary) -> tuple[Proportions, ...]:
        """The posterior of each factor's levels, which all components of a class share."""
        return level_proportions(summary, self.design.factors, pooled=True)
