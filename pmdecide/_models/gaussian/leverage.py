"""How much of its class's scatter a training row accounts for.

Under normality that share is beta-distributed (Wilks, 1963), which gives the chance of a larger one.
"""

import numpy as np
from scipy import special

from pmdecide._math.arrays import Floats, Ints
from pmdecide._math.conjugate import Conjugate, NormalGamma, NormalWishart
from pmdecide._math.missing import MissingPattern
from pmdecide._math.moments import rows_by_class
from pmdecide._models.feature_density import Influence

_DOF_NOT_FROM_ROWS = 4  # the default prior's three, and one for the mean


def leverage(posterior: Conjugate, x: Floats, labels: Ints) -> Influence:
    """Of the training rows `x` `(d, n)`."""
    residuals = np.ascontiguousarray(x.T - posterior.mean[labels])
    n_observed = np.maximum(np.count_nonzero(~np.isnan(residuals), axis=1), 1)
    # A row pulls its class's mean toward itself, which shortens its residual by this factor.
    shrinking = np.maximum(1 - 1 / np.maximum(posterior.strength[labels], 1), 1e-9)
    groups = labels % len(posterior.scale)
    if isinstance(posterior, NormalGamma):
        shares = np.nan_to_num(residuals**2 / shrinking / posterior.scale[groups]).clip(max=1)
        dof = np.maximum(posterior.dof[groups] - _DOF_NOT_FROM_ROWS - 1, 1)
        p_values = special.betaincc(0.5, dof / 2, shares)
        return Influence(shares.max(axis=1), p_values.min(axis=1) * n_observed)  # Bonferroni's correction
    shares = np.minimum(_squared_lengths(posterior, residuals, groups) / shrinking[:, 0], 1)
    dof = np.maximum(posterior.spare_dof[groups, 0] - _DOF_NOT_FROM_ROWS - n_observed, 1)
    return Influence(shares, special.betaincc(n_observed / 2, dof / 2, shares))


def _squared_lengths(posterior: NormalWishart, residuals: Floats, groups: Ints) -> Floats:
    """Of `residuals` `(n, d)`, each measured by the scatter of its group."""
    scatter = posterior.metric
    squared = np.empty(len(groups))
    for group, rows in rows_by_class(groups, len(posterior.scale)):
        white, _ = scatter.whiten(residuals[rows], group, MissingPattern.of(residuals[rows]))
        squared[rows] = np.vecdot(white, white)
    return squared
