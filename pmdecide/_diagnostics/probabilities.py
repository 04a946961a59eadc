"""The checks on the probabilities that training rows get when they are left out."""

import numpy as np
from scipy.special import chdtri, logsumexp

from pmdecide._diagnostics.verdict import FALSE_ALARM, Verdict, is_auto
from pmdecide._math.arrays import TINY, Floats
from pmdecide._math.mixing import reweighted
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
_LEAST_SKILL = 1e-6  # in Brier's score; less is rounding
_ROWS_FOR_HALF_A_SHARE = 1.0  # a class of a row or two cannot be learned, and must not outvote the rest
NO_SKILL_REMEDY = (
    "Find features that tell the classes apart, or more rows; until then, decide by prevalence and costs."
)


def some_rows(left_out: LeaveOneOut) -> LeaveOneOut:
    n_classes, n_rows = left_out.probabilities.shape
    most = _MOST_CELLS // n_classes
    if n_rows <= most:
        return left_out
    return left_out.take(np.random.default_rng(0).choice(n_rows, most, replace=False))


def _mean(left_out: LeaveOneOut, by_row: Floats) -> float:
    return float(np.average(by_row, weights=left_out.counts))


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
    is_clear = 2 * left_out.counts.sum() * gain >= chdtri(1, FALSE_ALARM)
    if not is_clear or gain < max(least_gain, _LEAST_RELATIVE_GAIN * present_loss):
        return Verdict(seen)
    fault = "overconfident" if overconfident else "underconfident"
    remedy = "Fit with `calibrate=True`, or use `Auto()`."
    if is_auto(fitted) or fitted.model.calibration.log_sd > 0:
        remedy = "Look for mislabelled or repeated rows, and test the decisions on new rows."
    saving = f"calibrating them would cut the log loss by {gain / present_loss:.0%}"
    return Verdict(f"The probabilities are {fault}: {saving}. {seen}", remedy)


def skill(left_out: LeaveOneOut) -> Verdict:
    """By Brier's (1950) score, which a few overconfident rows cannot swamp.

    All classes are made equally common first, or else a rare one would count for nothing.
    """
    class_counts = np.bincount(left_out.labels, left_out.counts, len(left_out.probabilities))
    shares = class_counts / (class_counts + _ROWS_FOR_HALF_A_SHARE)
    shares /= shares.sum()
    # A left-out row's own class is the rarer for it, which would make guessing too easy to beat.
    probabilities = reweighted(
        left_out.probabilities, shares[:, None] / np.maximum(left_out.prevalence, TINY)
    )
    guesses = np.broadcast_to(shares[:, None], probabilities.shape)
    gains = _brier_scores(left_out, guesses) - _brier_scores(left_out, probabilities)
    share_per_count = (shares / np.maximum(class_counts, TINY))[left_out.labels]
    row_shares = share_per_count * left_out.counts
    gain = row_shares @ gains
    standard_error = float(np.sqrt(row_shares @ (share_per_count * (gains - gain) ** 2)))
    accuracy = row_shares @ (probabilities.argmax(axis=0) == left_out.labels)
    seen = (
        f"On rows left out, with the classes made about equally common, the likeliest class is right {accuracy:.0%} "
        f"of the time, and a guess {shares.max():.0%}."
    )
    if gain > max(_STANDARD_ERRORS_OF_SKILL * standard_error, _LEAST_SKILL):
        return Verdict(seen)
    return Verdict(f"The model shows no clear skill over prevalence alone. {seen}", NO_SKILL_REMEDY)
