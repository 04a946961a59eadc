"""From log likelihoods and prevalences to class probabilities."""

import numpy as np

from pmdecide._math.arrays import Floats
from pmdecide._math.kernels import normalise, shift_to_peak


def safe_log(values: Floats) -> Floats:
    """The logarithm, with −∞ for zero and no warning."""
    with np.errstate(divide="ignore"):
        return np.log(values)


def class_probabilities(log_likelihood: Floats, prevalence: Floats, temper: float | Floats = 1.0) -> Floats:
    """P(class | x) ∝ prevalence × likelihood ** temper. Overwrites `log_likelihood`.

    `log_likelihood` is `(K, n)` or `(K, n, S)`; `prevalence` is `(K,)`, or `(K, S)` for draws,
    which may have a `temper` each.
    """
    scores = np.ascontiguousarray(log_likelihood)
    stacked = scores if scores.ndim == 3 else scores[:, None, :]
    number = scores.dtype.type
    offsets = safe_log(prevalence).reshape(len(scores), -1)
    size = max(offsets.shape[1], np.size(temper))
    offsets, tempers = np.full((len(scores), size), offsets, number), np.full(size, temper, number)
    floor = -60.0 if number is np.float32 else -700.0  # subnormal numbers are very slow
    shift_to_peak(stacked, tempers, offsets, number(floor))
    np.exp(stacked, out=stacked)
    normalise(stacked, number(2 * np.exp(floor)))
    return scores


def dirichlet_draws(counts: Floats, n_draws: int, rng: np.random.Generator) -> Floats:
    """Draws `(..., L, S)` from Dirichlet(`counts` `(..., L)`); never exactly zero."""
    gammas = np.maximum(rng.standard_gamma(counts[..., None], (*counts.shape, n_draws)), 1e-300)
    return gammas / gammas.sum(axis=-2, keepdims=True)
