"""Leaving rows out of a sampled posterior, by Pareto-smoothed importance sampling.

The method and its diagnostic k are those of Vehtari, Gelman and Gabry (2017).
"""

import numpy as np
from scipy.special import logsumexp

from pmdecide._math.arrays import Floats, Ints
from pmdecide._math.drawn_predictive import DrawnPredictive

_LEAST_DRAWS = 50  # to fit a tail to


def reweighted_log_density(
    predictive: DrawnPredictive, x: Floats, labels: Ints, taken: Floats
) -> tuple[Floats, Floats]:
    """log p(x | class, the other rows), `(K, n)`, and each row's Pareto k.

    A row's own class gets the usual estimate. The others keep their steadier predictive density,
    moved by as much as the weights move their average over the draws.
    """
    from arviz_stats.base import array_stats

    by_draw = predictive.by_draw(x)
    n_draws = by_draw.shape[-1]
    own_class = labels, np.arange(len(labels))
    log_likelihood = taken[:, None] * by_draw[own_class]
    log_weights = np.full(log_likelihood.shape, -np.log(n_draws))
    pareto_k = np.zeros(len(labels))
    informative = np.ptp(log_likelihood, axis=1) > 1e-9  # a row with no numeric cell weighs all draws alike
    if n_draws < _LEAST_DRAWS:
        pareto_k[informative] = np.inf
    elif informative.any():
        log_weights[informative], pareto_k[informative] = array_stats.psislw(log_likelihood[informative])
    reweighted = logsumexp(by_draw + log_weights, axis=-1)
    unweighted = logsumexp(by_draw, axis=-1) - np.log(n_draws)
    log_density = predictive.log_density(x) + reweighted - unweighted
    log_density[own_class] = reweighted[own_class]
    return log_density, np.nan_to_num(pareto_k, nan=np.inf, posinf=np.inf)
