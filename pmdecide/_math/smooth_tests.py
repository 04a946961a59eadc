"""Smooth tests (Neyman, 1937): quick looks for what a fit misses, through polynomials of quantiles."""

import numpy as np
from numpy.polynomial.legendre import legvander
from scipy.special import ndtr

from pmdecide._math.arrays import TINY, Floats, Ints
from pmdecide._math.moments import rows_by_class

_DEGREE = 4  # enough for two waves across a feature's range
_MOST_PARTNERS = 32  # with which all features are paired; shared out among the predictors, to bound the time
_LEAST_PARTNERS = 4
_FALSE_ALARMS = 0.1  # among all the tests of normality; fewer in truth, as means and spreads are fitted


def _polynomials(x: Floats) -> Floats:
    """Legendre's, of the quantile of each standardised feature, `(d × degree, n)`; standard too for normal ones."""
    values = legvander(2 * ndtr(x) - 1, _DEGREE)[..., 1:] * np.sqrt(2 * np.arange(1, _DEGREE + 1) + 1)
    return values.transpose(0, 2, 1).reshape(-1, x.shape[1])


def look_normal(x: Floats, labels: Ints, weights: Floats, n_classes: int) -> bool:
    """Whether each class of the complete rows `x` `(d, n)` does, along each feature and each principal axis."""
    statistics = [np.zeros(1)]
    for _, rows in rows_by_class(labels, n_classes):
        shares = weights[rows] / weights[rows].sum()
        features = _standardised(x[:, rows], shares)
        _, axes = np.linalg.eigh((features * shares) @ features.T)
        along_axes = _standardised(axes.T[-len(rows) // 2 :] @ features, shares)
        statistics.append(
            _polynomials(np.vstack([features, along_axes])) @ shares * np.sqrt(weights[rows].sum())
        )
    z = np.abs(np.concatenate(statistics))
    return bool(2 * len(z) * ndtr(-z.max()) > _FALSE_ALARMS)


def _standardised(x: Floats, shares: Floats) -> Floats:
    residuals = x - (x @ shares)[:, None]
    return residuals / (np.sqrt(residuals**2 @ shares)[:, None] + TINY)


def missed_squared_effects(x: Floats, residuals: Floats, weights: Floats, squared_effects: Floats) -> Floats:
    """How far each standardised feature of `x` `(d, n)` would move a linear predictor that lacks something, `(d,)`.

    Each Legendre polynomial of a feature's quantile, and each product of two, gets a score test against the
    working `residuals` `(J, n)`, which have the precisions `weights`.
    Only what exceeds the largest of as many tests of noise counts. A product has one of the features with
    the greatest `squared_effects` `(d,)` so far.
    """
    d, n = x.shape
    terms = _polynomials(x)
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
