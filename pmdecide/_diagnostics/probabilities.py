"""The checks on the probabilities that training rows get when they are left out."""

import numpy as np
from scipy.special import chdtri, logsumexp

from pmdecide._diagnostics.verdict import FALSE_ALARM, Verdict, is_auto
from pmdecide._math.arrays import TINY, Floats
from pmdecide._models.fitted import FittedModel
from pmdecide._models.leave_one_out import LeaveOneOut

_MOST_CELLS = 2**20  # rows times classes; more would only find trifles
# The gains in log loss that matter: in nats a row, and as a share of the loss. Where classes barely overlap,
# sharpening always gains a little.
_LEAST_GAIN_FROM_SOFTENING = 0.01
_LEAST_GAIN_FROM_SHARPENING = 0.04
_LEAST_RELATIVE_GAIN = 0.05
_LOG_FACTORS = (-4, 2)  # the range in which the best factor is sought
_STANDARD_ERRORS_OF_SKILL = 1.5


def some_rows(left_out: LeaveOneOut) -> LeaveOneOut:
    n_classes, n_rows = left_out.probabilities.shape
    most = _MOST_CELLS // n_classes
    if n_rows <= most:
        return left_out
    return left_out.take(np.random.default_rng(0).choice(n_rows, most, replace=False))


def _mean(left_out: LeaveOneOut, by_row: Floats) -> float:
    return float(np.average(by_row, weights=left_out.weights))


def _effective_size(left_out: LeaveOneOut) -> float:
    """How many equal rows the weighted rows are worth (Kish, 1965)."""
    return float(left_out.weights.sum() ** 2 / (left_out.weights @ left_out.weights))


def _accuracy(left_out: LeaveOneOut, probabilities: Floats) -> float:
    return _mean(left_out, probabilities.argmax(axis=0) == left_out.labels)


def _brier_scores(left_out: LeaveOneOut, probabilities: Floats) -> Floats:
    return (probabilities**2).sum(axis=0) - 2 * left_out.of_label(probabilities) + 1


def calibration(fitted: FittedModel, left_out: LeaveOneOut) -> Verdict:
    """A likelihood-ratio test of whether the log likelihood would do better softened or sharpened (Cox, 1958)."""
    from scipy.optimize import minimize_scalar

    log_prevalence = np.log(np.maximum(left_out.prevalence, TINY))
    log_likelihood = np.log(np.maximum(left_out.probabilities, 1e-12)) - log_prevalence

    def log_loss(log_factor: float) -> float:
        scores = np.exp(log_factor) * log_likelihood + log_prevalence
        return _mean(left_out, logsumexp(scores, axis=0) - left_out.of_label(scores))

    best = minimize_scalar(log_loss, bounds=_LOG_FACTORS, options={"xatol": 0.01})
    present_loss = log_loss(0.0)
    gain = present_loss - best.fun
    expected_error = 1 - _mean(left_out, left_out.probabilities.max(axis=0))
    seen = (
        f"On rows left out, the model expects its likeliest class to be wrong {expected_error:.1%} of the time, "
        f"and it is wrong {1 - _accuracy(left_out, left_out.probabilities):.1%} of the time."
    )
    overconfident = best.x < 0
    least_gain = _LEAST_GAIN_FROM_SOFTENING if overconfident else _LEAST_GAIN_FROM_SHARPENING
    is_clear = 2 * _effective_size(left_out) * gain >= chdtri(1, FALSE_ALARM)
    if not is_clear or gain < max(least_gain, _LEAST_RELATIVE_GAIN * present_loss):
        return Verdict(seen)
    fault = "overconfident" if overconfident else "underconfident"
    remedy = "Fit with `calibrate=True`, or use `Auto()`."
    if is_auto(fitted) or fitted.model.calibration.log_sd > 0:
        remedy = "Look for mislabelled or repeated rows, and test the decisions on new rows."
    saving = f"calibrating them would cut the log loss by {gain / present_loss:.0%}"
    return Verdict(f"The probabilities are {fault}: {saving}. {seen}", remedy)


def skill(left_out: LeaveOneOut) -> Verdict:
    """By Brier's (1950) score, which a few overconfident rows cannot swamp."""
    # A left-out row's own class is the rarer for it, which would make prevalence too easy to beat.
    mean_prevalence = np.average(left_out.prevalence, axis=1, weights=left_out.weights)
    prevalence = np.broadcast_to(mean_prevalence[:, None], left_out.prevalence.shape)
    gains = _brier_scores(left_out, prevalence) - _brier_scores(left_out, left_out.probabilities)
    gain = _mean(left_out, gains)
    standard_error = np.sqrt(_mean(left_out, (gains - gain) ** 2) / _effective_size(left_out))
    seen = (
        f"On rows left out, the likeliest class is right {_accuracy(left_out, left_out.probabilities):.0%} of the "
        f"time, and the commonest {_accuracy(left_out, prevalence):.0%}."
    )
    if gain > _STANDARD_ERRORS_OF_SKILL * standard_error:
        return Verdict(seen)
    return Verdict(
        f"The model shows no clear skill over prevalence alone. {seen}",
        "Find features that tell the classes apart, or more rows; until then, decide by prevalence and costs.",
    )
