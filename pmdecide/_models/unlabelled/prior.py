"""The default prior on a covariance, narrowed by what the unlabelled rows show without any class."""

from dataclasses import replace

import numpy as np

from pmdecide._models.gaussian.priors import PartialPrior
from pmdecide._models.unlabelled.em import Evidence

_LEAST_ROWS_PER_FEATURE = 5  # with fewer, a direction could seem narrow by chance
_LEAST_RELATIVE_VARIANCE = 1e-6  # for features that are exactly collinear


def with_narrowed_prior(evidence: Evidence) -> Evidence:
    """With the default scale no wider, in any direction, than all classes together are.

    The default is diagonal. Where features are nearly collinear, every class that fits them pays dearly for
    that, and so the posterior would rather give all unlabelled rows to one class.
    """
    spec = evidence.spec
    prior = spec.prior
    assert isinstance(prior, PartialPrior)
    x = evidence.unlabelled.x
    # Of all rows, the covariance could be taken from the classes' own, to leave a few rows' values.
    x = x[:, ~np.isnan(x).any(axis=0)][:, ::2]
    is_default = prior.scale is None and prior.dof is None
    if not (spec.correlated and is_default) or x.shape[1] < _LEAST_ROWS_PER_FEATURE * len(x):
        return evidence
    sd = np.sqrt(evidence.statistics.data_scale.variance)
    variances, directions = np.linalg.eigh(np.atleast_2d(np.cov(x / sd[:, None])))
    root = sd[:, None] * directions * np.sqrt(variances.clip(_LEAST_RELATIVE_VARIANCE, 1.0))
    return evidence.under(replace(spec, prior=replace(prior, scale=(root @ root.T)[None])))
