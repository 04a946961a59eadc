"""From log likelihoods and prevalences to class probabilities."""

import math

import numpy as np

from pmdecide._math.arrays import TINY, Floats
from pmdecide._math.kernels import normalise, shift_to_peak

# Log probabilities below these become zero, since arithmetic on subnormal numbers is very slow.
_LOG_FLOOR_SINGLE = -60.0
_LOG_FLOOR_DOUBLE = -700.0


def safe_log(values: Floats) -> Floats:
    """The logarithm, with −∞ for zero and no warning."""
    with np.errstate(divide="ignore"):
        return np.log(values)


def least_probability(values: Floats) -> float:
    """The smallest positive probability that `class_probabilities` gives in the precision of `values`."""
    return math.exp(_LOG_FLOOR_SINGLE if values.dtype == np.float32 else _LOG_FLOOR_DOUBLE)


def class_probabilities(
    log_likelihood: Floats, prevalence: Floats, inverse_temperature: float | Floats = 1.0
) -> Floats:
    """P(class | x) ∝ prevalence × likelihood ** inverse_temperature. Overwrites `log_likelihood`.

    `log_likelihood` is `(K, n)`, or `(K, n, S)` for draws. `prevalence` is `(K,)` or `(K, S)`, and
    `inverse_temperature` is a number or `(S,)`.
    """
    scores = np.ascontiguousarray(log_likelihood)
    stacked = scores if scores.ndim == 3 else scores[:, None, :]
    dtype = scores.dtype.type
    log_prevalence = safe_log(prevalence).reshape(len(scores), -1)
    factors = np.array(inverse_temperature, dtype, ndmin=1)
    n_draws = max(log_prevalence.shape[1], len(factors))
    offsets = log_prevalence.astype(dtype).repeat(n_draws // log_prevalence.shape[1], axis=1)
    factors = factors.repeat(n_draws // len(factors))
    floor = least_probability(scores)
    shift_to_peak(stacked, factors, offsets, dtype(math.log(floor)))
    np.exp(stacked, out=stacked)
    normalise(stacked, dtype(2 * floor))
    return scores


def log_scores_of(probabilities: Floats, prevalence: Floats) -> Floats:
    """The scores from which Bayes' rule, under `prevalence`, gives these probabilities back."""
    scores = np.log(np.maximum(probabilities, least_probability(probabilities)))
    scores -= np.log(prevalence)
    return scores


def with_prevalence(probabilities: Floats, old: Floats, new: Floats) -> Floats:
    """`probabilities` `(K, n)` or `(K, n, S)`, moved in place from prevalence `old` `(K,)` to `new`.

    `new` is `(K,)` or `(K, S)`. A row that was sure of a class which `new` rules out is left with `new`.
    """
    ratio = new.reshape(len(new), -1) / old[:, None]
    ratio /= ratio.max(axis=0)
    stacked = probabilities if probabilities.ndim == 3 else probabilities[:, None, :]
    np.maximum(stacked, least_probability(stacked), out=stacked)
    stacked *= ratio[:, None].astype(stacked.dtype)
    normalise(stacked, stacked.dtype.type(0))
    return probabilities


def dirichlet_draws(counts: Floats, n_draws: int, rng: np.random.Generator) -> Floats:
    """Draws `(..., L, S)` from Dirichlet(`counts` `(..., L)`). None is exactly zero."""
    gammas = np.maximum(rng.standard_gamma(counts[..., None], (*counts.shape, n_draws)), TINY)
    return gammas / gammas.sum(axis=-2, keepdims=True)
