"""A smooth test of whether rows come from a given mixture of normals (Neyman, 1937)."""

import numpy as np

from pmdecide._math.arrays import TINY, Floats

_FARTHEST = 4.0  # in standard deviations; one row further out would decide a fourth moment by itself


def misfit(residuals: Floats, correlation: Floats, shares: Floats, n_normal: int) -> Floats:
    """For one component: how far its rows' second, third and fourth moments are from the model's.

    Args:
        residuals: Of all rows, standardised by the component, `(d, n)`; NaN where missing.
        correlation: The component's, `(d, d)`.
        shares: How much of each row falls to the component, `(n,)`.
        n_normal: How many of the first features are normal. Only second moments are known of the others.

    Returns:
        For each kind of moment, the sum of squared z-scores less its expectation, and that sum's variance;
        `(2, 3)`. Those of several components add.
    """
    observed = (~np.isnan(residuals)).astype(float)
    u = np.nan_to_num(residuals).clip(-_FARTHEST, _FARTHEST)
    n_pairs = (observed * shares) @ observed.T
    errors = (u * shares) @ u.T - n_pairs * correlation
    squared = errors**2 / ((n_pairs + TINY) * (1 + correlation**2))
    pairs = np.triu_indices(len(u))
    sums = [(squared[pairs] - 1).sum()]
    variances = [(correlation**2).sum() ** 2 + (correlation**4).sum()]

    u = u[:n_normal]
    weights = observed[:n_normal] * shares
    squares = u * u
    hermite = {3: u * (squares - 3) / np.sqrt(6), 4: (squares * (squares - 6) + 3) / np.sqrt(24)}
    for degree, values in hermite.items():
        sums.append((np.vecdot(values, weights) ** 2 / (weights.sum(axis=1) + TINY) - 1).sum())
        variances.append(2 * (correlation[:n_normal, :n_normal] ** (2 * degree)).sum())
    return np.array([sums, variances])
