"""Calibration by one factor on the log likelihood, fitted to rows left out."""

from typing import NamedTuple

import numpy as np

from pmdecide._math.arrays import Floats, Ints

# A wrong model overstates its evidence far more often than it understates it.
LOG_TEMPER_MEAN, LOG_TEMPER_SD = -0.3, 0.7


class Calibrated(NamedTuple):
    temper: float
    temper_sd: float  # of its logarithm
    score: float  # the labels' log probability, and the log prior of `temper`
    density: float  # the features' log density, given their own class
    probabilities: Floats  # (K, n), single precision


def calibrate(
    log_likelihood: Floats, log_prevalence: Floats, labels: Ints, weights: Floats, start: float = 1.0
) -> Calibrated:
    """The most probable factor β on `log_likelihood` `(K, n)`, given the labels, by Newton's method."""
    each = np.arange(len(labels))
    evidence = (log_likelihood - log_likelihood[labels, each]).clip(-1e12, 1e12).astype(np.float32)
    odds = (log_prevalence - log_prevalence[labels, each]).astype(np.float32)
    log_temper, low, high = float(np.log(start)), -30.0, 5.0
    for _ in range(50):
        temper = float(np.exp(log_temper))
        shares = evidence * temper + odds
        peak = shares.max(axis=0)
        shares -= peak
        np.exp(np.maximum(shares, -30, out=shares), out=shares)
        total = shares.sum(axis=0)
        shares /= total
        pulled = shares * evidence
        mean = pulled.sum(axis=0)
        variance = np.maximum(np.einsum("kn,kn->n", pulled, evidence) - mean**2, 0)
        pull = temper * float(weights @ mean)
        slope = -pull - (log_temper - LOG_TEMPER_MEAN) / LOG_TEMPER_SD**2
        curvature = temper**2 * float(weights @ variance) + max(pull, 0) + 1 / LOG_TEMPER_SD**2
        step = slope / curvature
        if abs(step) < 5e-3:
            break
        low, high = (log_temper, high) if slope > 0 else (low, log_temper)
        log_temper += float(np.clip(step, -2, 2))
        if not low < log_temper < high:
            log_temper = (low + high) / 2
    score = (
        -float(weights @ (peak + np.log(total))) - 0.5 * ((log_temper - LOG_TEMPER_MEAN) / LOG_TEMPER_SD) ** 2
    )
    return Calibrated(temper, curvature**-0.5, score, float(weights @ log_likelihood[labels, each]), shares)
