"""Calibration by one factor on the log likelihood, fitted to rows that were left out.

This is temperature scaling (Guo and others, 2017), except that the prevalence is not scaled.
"""

from typing import NamedTuple

import numpy as np

from pmdecide._math.arrays import Floats, Ints

# The normal prior on the factor's logarithm. A wrong model overstates its evidence far more often
# than it understates it.
_PRIOR_MEAN = -0.3
_PRIOR_SD = 0.7
# One factor cannot suit every row of a model that is wrong in its details, however many rows set it.
_LASTING_LOG_SD = 0.035

_SEARCH_RANGE = (-30.0, 5.0)  # of the factor's logarithm
_LONGEST_STEP = 2.0
_SHORTEST_STEP = 5e-3
_MOST_STEPS = 50
_LARGEST_LOG_RATIO = 1e12  # keeps squares within single precision
_LOG_FLOOR = -30.0  # a class this far behind the best adds nothing to any sum


class Calibration(NamedTuple):
    """The factor on a log likelihood, and the posterior standard deviation of its logarithm."""

    inverse_temperature: float = 1.0
    log_sd: float = 0.0

    def times(self, factor: float) -> "Calibration":
        return Calibration(factor * self.inverse_temperature, self.log_sd)

    def sample(self, n_draws: int, rng: np.random.Generator) -> Floats:
        """Draws `(S,)` of the factor, by Laplace's approximation."""
        return self.inverse_temperature * np.exp(self.log_sd * rng.standard_normal(n_draws))


class CalibratedScore(NamedTuple):
    """How well a model predicts rows left out, once it is calibrated on them."""

    calibration: Calibration
    score: float  # the log probability of the labels, plus the log prior of the factor
    density: float  # the log density of the features, given their own class
    probabilities: Floats  # (K, n), in single precision


def _softmax(scores: Floats) -> tuple[Floats, Floats]:
    """The probabilities `(K, n)`, in place of `scores`, and the logarithms of their normalisers `(n,)`."""
    peak = scores.max(axis=0)
    scores -= peak
    np.exp(np.maximum(scores, _LOG_FLOOR, out=scores), out=scores)
    total = scores.sum(axis=0)
    scores /= total
    return scores, peak + np.log(total)


def calibrate(
    log_likelihood: Floats, log_prevalence: Floats, labels: Ints, weights: Floats, start: float = 1.0
) -> CalibratedScore:
    """The most probable factor on `log_likelihood` `(K, n)`, given the labels.

    It is found by Newton's method on its logarithm, from `start`, with bisection as a safeguard.
    """
    own_class = labels, np.arange(len(labels))
    log_ratios = log_likelihood - log_likelihood[own_class]
    log_ratios = log_ratios.clip(-_LARGEST_LOG_RATIO, _LARGEST_LOG_RATIO).astype(np.float32)
    log_odds = (log_prevalence - log_prevalence[own_class]).astype(np.float32)
    log_factor = float(np.log(start))
    low, high = _SEARCH_RANGE
    for _ in range(_MOST_STEPS):
        factor = float(np.exp(log_factor))
        probabilities, log_losses = _softmax(log_ratios * factor + log_odds)
        weighted = probabilities * log_ratios
        mean = weighted.sum(axis=0)
        variance = np.maximum(np.einsum("kn,kn->n", weighted, log_ratios) - mean**2, 0)
        loss_slope = factor * float(weights @ mean)
        slope = -loss_slope - (log_factor - _PRIOR_MEAN) / _PRIOR_SD**2
        curvature = factor**2 * float(weights @ variance) + max(loss_slope, 0) + 1 / _PRIOR_SD**2
        step = slope / curvature
        if abs(step) < _SHORTEST_STEP:
            break
        if slope > 0:
            low = log_factor
        else:
            high = log_factor
        log_factor += float(np.clip(step, -_LONGEST_STEP, _LONGEST_STEP))
        if not low < log_factor < high:
            log_factor = (low + high) / 2
    score = -float(weights @ log_losses) - 0.5 * ((log_factor - _PRIOR_MEAN) / _PRIOR_SD) ** 2
    density = float(weights @ log_likelihood[own_class])
    return CalibratedScore(
        Calibration(factor, float(np.hypot(curvature**-0.5, _LASTING_LOG_SD))), score, density, probabilities
    )
