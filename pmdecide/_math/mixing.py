"""The shares of the classes in unlabelled rows, from each row's likelihoods."""

import numpy as np
from scipy import special

from pmdecide._math.arrays import TINY, Floats
from pmdecide._math.blocks import in_parallel, rows_per_block, slices

_MOST_NEWTON_STEPS = 100  # a safeguard; the function is concave, and far fewer are needed
_GREATEST_FALL = 0.8  # the part of itself that a share may lose in one step, so that it stays positive
_STEP_TOLERANCE = 1e-7  # a relative change far below any share's uncertainty


def reweighted(probabilities: Floats, ratio: Floats) -> Floats:
    """Bayes' rule: class probabilities `(K, ...)` once the prevalence is multiplied by `ratio`."""
    # The floor leaves a row that was sure of a class now ruled out with the prevalence alone. It is a
    # NumPy double, so that it does not vanish beside single-precision probabilities.
    weights = np.maximum(probabilities, np.float64(TINY)) * ratio
    weights /= weights.sum(axis=0)
    return weights


def fitted_shares(likelihoods: Floats, counts: Floats | None = None) -> tuple[Floats, Floats]:
    """The shares `(K,)` behind `likelihoods` `(K, n)`, and the covariance `(K, K)` of their logarithms.

    They are the mode and the curvature of the posterior in log odds, under a flat prior on the shares.
    That mode is the posterior mean where the rows' classes are certain, and where they say nothing.

    The likelihood is the one that Saerens, Latinne and Decaestecker (2002) maximise by EM. Here the
    mode is found by Newton's method, with each step a relative change in the shares. Each row counts
    once, or as often as `counts` `(n,)` say.
    """
    n_classes = len(likelihoods)
    n_rows = likelihoods.shape[1] if counts is None else counts.sum()
    shares = np.full(n_classes, 1 / n_classes)
    for _ in range(_MOST_NEWTON_STEPS):
        information = _information(likelihoods, shares, counts)
        covariance = _constrained_inverse(information, shares)
        # Responsibilities sum to one, so these are each class's expected rows, and one more from the prior.
        expected_counts = information.sum(axis=1)
        gradient = expected_counts - (n_rows + n_classes) * shares
        step = covariance @ gradient
        damping = max(1.0, -step.min() / _GREATEST_FALL)
        shares = shares * (1 + step / damping)
        if np.abs(step).max() < _STEP_TOLERANCE:
            break
    return shares / shares.sum(), covariance


def _information(likelihoods: Floats, shares: Floats, counts: Floats | None) -> Floats:
    """Minus the Hessian `(K, K)` of the log posterior, for relative changes in the shares."""
    n_classes, n_rows = likelihoods.shape

    def from_rows(rows: slice) -> Floats:
        responsibilities = reweighted(likelihoods[:, rows], shares[:, None])
        counted = responsibilities if counts is None else responsibilities * counts[rows]
        return counted @ responsibilities.T

    from_prior = np.eye(n_classes)
    blocks = slices(n_rows, rows_per_block(n_classes))
    return sum(in_parallel(from_rows, blocks), start=from_prior)


def _constrained_inverse(information: Floats, shares: Floats) -> Floats:
    """The inverse of `information` among the relative changes that keep the sum of the `shares`."""
    inverse = np.linalg.inv(information)
    covariance_with_sum = inverse @ shares
    variance_of_sum = shares @ covariance_with_sum
    return inverse - np.outer(covariance_with_sum, covariance_with_sum) / variance_of_sum


def share_draws(shares: Floats, log_covariance: Floats, n_draws: int, rng: np.random.Generator) -> Floats:
    """Draws `(K, S)` around the results of `fitted_shares`.

    Each share has a beta distribution, no wider than the flat prior. A Gaussian copula joins them.
    """
    n_classes = len(shares)
    log_variances = np.diagonal(log_covariance)
    # The a + b at which a beta with this mean has about this variance in its logarithm.
    concentration = np.maximum((1 - shares) / (shares * log_variances), n_classes)
    alpha = concentration * shares
    beta = concentration * (1 - shares)

    correlation = log_covariance / np.sqrt(np.outer(log_variances, log_variances))
    # The shares sum to one, so the correlation is singular, and may be indefinite by rounding.
    normals = rng.multivariate_normal(np.zeros(n_classes), correlation, n_draws, check_valid="ignore").T
    uniforms = special.ndtr(normals)
    draws = special.betaincinv(alpha[:, None], beta[:, None], uniforms)
    draws = np.maximum(draws, TINY)
    return draws / draws.sum(axis=0)
