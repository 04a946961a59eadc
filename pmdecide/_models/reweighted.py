"""Leaving rows out of a sampled posterior, by Pareto-smoothed importance sampling."""

import numpy as np
from scipy.special import logsumexp

from pmdecide._math.arrays import Floats, Ints
from pmdecide._math.drawn_predictive import DrawnPredictive


def good_pareto_k(n_draws: int) -> float:
    return float(min(1 - 1 / np.log10(max(n_draws, 11)), 0.7))


def reweighted_log_density(
    drawn: DrawnPredictive, x: Floats, labels: Ints, taken: Floats
) -> tuple[Floats, Floats]:
    """log p(x | class, the other rows) `(K, n)`, and each row's Pareto k.

    A row's own class gets the usual estimate. The others keep their steadier predictive density,
    moved by as much as the weights move their average over the draws.
    """
    from arviz_stats.base import array_stats

    by_draw, each = drawn.by_draw(x), np.arange(len(labels))
    own, n_draws = taken[:, None] * by_draw[labels, each], by_draw.shape[-1]
    log_weights, pareto_k = np.full(own.shape, -np.log(n_draws)), np.zeros(len(own))
    informative = np.ptp(own, axis=1) > 1e-9  # a row with no numeric cell weighs all draws alike
    if n_draws < 50:  # too few to fit a tail to
        pareto_k[informative] = np.inf
    elif informative.any():
        log_weights[informative], pareto_k[informative] = array_stats.psislw(own[informative])
    without = logsumexp(by_draw + log_weights, axis=-1)
    scores = drawn.log_density(x) + without - logsumexp(by_draw, axis=-1) + np.log(n_draws)
    scores[labels, each] = without[labels, each]
    return scores, np.nan_to_num(pareto_k, nan=np.inf, posinf=np.inf)


def reweighted_log_prevalence(draws: Floats, labels: Ints, taken: Floats) -> Floats:
    """log P(class | the other rows) `(K, n)`, from `draws` `(K, S)` of the prevalence."""
    kinds, which = np.unique(np.array([labels, taken]), axis=1, return_inverse=True)
    shares = np.array([draws @ draws[int(label)] ** -power for label, power in kinds.T]).T
    return np.log(shares / shares.sum(axis=0))[:, which.ravel()]
