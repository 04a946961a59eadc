"""The shares of the classes in unlabelled rows, from each row's likelihoods."""

import numpy as np
from scipy import special

from pmdecide._math.arrays import Floats
from pmdecide._math.blocks import in_parallel, rows_per_block, slices


def reweighted(probabilities: Floats, ratio: Floats) -> Floats:
    """Bayes' rule: class probabilities `(K, ...)` once the prevalence is multiplied by `ratio`."""
    # The floor leaves a row that was sure of a class now ruled out with the prevalence alone.
    weights = np.maximum(probabilities, np.float64(1e-300)) * ratio
    weights /= weights.sum(axis=0)
    return weights


def fitted_shares(likelihoods: Floats) -> tuple[Floats, Floats]:
    """The shares `(K,)` behind `likelihoods` `(K, n)`, and the covariance of their logarithms.

    They are the mode and the curvature of the posterior in log odds, under a flat prior on the shares.
    That mode is the posterior mean where the rows' classes are certain, and where they say nothing.
    """
    n_classes, n = likelihoods.shape
    shares = np.full(n_classes, 1 / n_classes)

    def products(rows: slice) -> Floats:
        memberships = reweighted(likelihoods[:, rows], shares[:, None])
        return memberships @ memberships.T

    for _ in range(100):  # Newton's method, on a concave function
        curvature = sum(in_parallel(products, slices(n, rows_per_block(n_classes))), np.eye(n_classes))
        inverse = np.linalg.inv(curvature)
        across = inverse @ shares
        covariance = inverse - np.outer(across, across) / (shares @ across)
        step = covariance @ (curvature.sum(axis=1) - (n + n_classes) * shares)
        shares = shares * (1 + step / max(1.0, -step.min() / 0.8))
        if np.abs(step).max() < 1e-7:
            break
    return shares / shares.sum(), covariance


def share_draws(shares: Floats, log_covariance: Floats, n_draws: int, rng: np.random.Generator) -> Floats:
    """`(K, S)`: a beta for each share, no wider than the flat prior, joined by a Gaussian copula."""
    variances = np.diagonal(log_covariance)
    total = np.maximum((1 - shares) / (shares * variances), len(shares))[:, None]
    correlation = log_covariance / np.sqrt(np.outer(variances, variances))
    normal = rng.multivariate_normal(np.zeros(len(shares)), correlation, n_draws, check_valid="ignore").T
    draws = special.betaincinv(total * shares[:, None], total * (1 - shares[:, None]), special.ndtr(normal))
    draws = np.maximum(draws, 1e-300)
    return draws / draws.sum(axis=0)
