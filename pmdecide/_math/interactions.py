"""Screening for the curves and the interactions of two features that a fit has missed."""

import numpy as np
from numpy.polynomial.legendre import legvander
from scipy.special import ndtr

from pmdecide._math.arrays import TINY, Floats

_DEGREE = 4  # enough for two waves across a feature's range
_MOST_PARTNERS = 32  # with which all features are paired; shared out among the predictors, to bound the time
_LEAST_PARTNERS = 4


def missed_squared_effects(x: Floats, residuals: Floats, weights: Floats, squared_effects: Floats) -> Floats:
    """How far each standardised feature of `x` `(d, n)` would move a linear predictor that lacks something, `(d,)`.

    Each Legendre polynomial of a feature's quantile, and each product of two, gets a score test against the
    working `residuals` `(J, n)`, which have the precisions `weights`. These are smooth tests (Neyman, 1937).
    Only what exceeds the largest of as many tests of noise counts. A product has one of the features with
    the greatest `squared_effects` `(d,)` so far.
    """
    d, n = x.shape
    terms = legvander(2 * ndtr(x) - 1, _DEGREE)[..., 1:].transpose(0, 2, 1).reshape(d * _DEGREE, n)
    terms -= np.average(terms, axis=1, weights=weights)[:, None]
    n_partners = max(_MOST_PARTNERS // len(residuals), _LEAST_PARTNERS)
    partners = np.argsort(-squared_effects.astype(np.float32), kind="stable")[:n_partners]
    partner_terms = np.vstack([np.ones(n), *terms.reshape(d, _DEGREE, n)[partners]])

    weighted = weights * residuals
    squared_terms = terms.T**2
    information = (partner_terms**2 * weights) @ squared_terms + TINY
    # The sandwich's variance, but no less than the model's: a rare term may chance to meet only small residuals.
    dispersion = (weighted * residuals).mean()
    variances = np.maximum(
        (partner_terms**2 * (weighted**2).mean(axis=0)) @ squared_terms, dispersion * information
    )
    threshold = 2 * np.log(information.size * len(residuals))
    excess = sum(
        np.maximum(((partner_terms * one) @ terms.T) ** 2 - threshold * variances, 0) for one in weighted
    )
    squares = (excess / (information * weights.sum())).reshape(-1, d, _DEGREE).max(axis=-1)

    by_pair = squares[1:].reshape(len(partners), _DEGREE, d).max(axis=1)
    missed = squares[0] + by_pair.sum(axis=0)
    missed[partners] += by_pair.sum(axis=1)
    return missed
