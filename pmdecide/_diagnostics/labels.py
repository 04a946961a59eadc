"""Checks on the probabilities that rows get when they are left out."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import chdtri, logsumexp

from pmdecide._data.dataset import Dataset
from pmdecide._diagnostics.verdict import FALSE_ALARM, Verdict, is_auto
from pmdecide._math.arrays import Floats, Ints
from pmdecide._models.fitted import FittedModel
from pmdecide._models.held_out import LeaveOneOut

_CELLS = 2**20
# Gains in log loss that matter, in nats a row. Where classes barely overlap, sharpening always gains a little.
_LEAST_GAIN, _LEAST_SHARE = {"overconfident": 0.01, "underconfident": 0.04}, 0.05
_STANDARD_ERRORS = 1.5


@dataclass(frozen=True, eq=False)
class Scored:
    """`shares` `(n,)` are the rows' weights, and sum to one; `size` is how many rows they are worth."""

    probabilities: Floats
    prevalence: Floats
    labels: Ints
    shares: Floats
    size: float

    @classmethod
    def of(cls, training: Dataset, predictions: LeaveOneOut) -> Self:
        n, most = len(training), _CELLS // len(training.classes)
        rows = np.arange(n) if n <= most else np.random.default_rng(0).choice(n, most, replace=False)
        weights = np.ones(len(rows)) if training.weights is None else training.weights[rows]
        shares = weights / weights.sum()
        probabilities, prevalence = predictions.probabilities[:, rows], predictions.prevalence[:, rows]
        return cls(probabilities, prevalence, training.labels[rows], shares, float(1 / (shares @ shares)))

    def of_label(self, values: Floats) -> Floats:
        return values[self.labels, np.arange(len(self.labels))]

    def brier(self, probabilities: Floats) -> Floats:
        return (probabilities**2).sum(axis=0) - 2 * self.of_label(probabilities) + 1

    def accuracy(self, probabilities: Floats) -> float:
        return float(self.shares @ (probabilities.argmax(axis=0) == self.labels))


def calibration(fitted: FittedModel, scored: Scored) -> Verdict:
    """A likelihood-ratio test of whether the evidence would do better softened or sharpened."""
    from scipy.optimize import minimize_scalar

    log_prevalence = np.log(np.maximum(scored.prevalence, 1e-300))
    evidence = np.log(np.maximum(scored.probabilities, 1e-12)) - log_prevalence

    def log_loss(log_factor: float) -> float:
        scores = np.exp(log_factor) * evidence + log_prevalence
        return float(scored.shares @ (logsumexp(scores, axis=0) - scored.of_label(scores)))

    best, stated = minimize_scalar(log_loss, bounds=(-4, 2), options={"xatol": 0.01}), log_loss(0.0)
    gain, expected = stated - best.fun, 1 - scored.shares @ scored.probabilities.max(axis=0)
    seen = (
        f"On rows left out, the model expects its likeliest class to be wrong {expected:.1%} of the time, and it "
        f"is wrong {1 - scored.accuracy(scored.probabilities):.1%} of the time."
    )
    fault = "overconfident" if best.x < 0 else "underconfident"
    if 2 * scored.size * gain < chdtri(1, FALSE_ALARM) or gain < max(
        _LEAST_GAIN[fault], _LEAST_SHARE * stated
    ):
        return Verdict(seen)
    calibrated = is_auto(fitted) or getattr(fitted.model, "calibrate", False)
    return Verdict(
        f"The probabilities are {fault}: calibrating them would cut the log loss by {gain / stated:.0%}. {seen}",
        "Look for mislabelled or repeated rows, and test the decisions on new rows."
        if calibrated
        else "Fit with `calibrate=True`, or use `Auto()`.",
    )


def skill(scored: Scored) -> Verdict:
    """By Brier score, which a few overconfident rows cannot swamp."""
    # A left-out row's own class is the rarer for it, which would make prevalence too easy to beat.
    prevalence = np.broadcast_to((scored.prevalence @ scored.shares)[:, None], scored.prevalence.shape)
    gains = scored.brier(prevalence) - scored.brier(scored.probabilities)
    gain = scored.shares @ gains
    error = np.sqrt(scored.shares @ (gains - gain) ** 2 / scored.size)
    seen = (
        f"On rows left out, the likeliest class is right {scored.accuracy(scored.probabilities):.0%} of the time, "
        f"and the commonest {scored.accuracy(prevalence):.0%}."
    )
    if gain > _STANDARD_ERRORS * error:
        return Verdict(seen)
    return Verdict(
        f"The model shows no clear skill over prevalence alone. {seen}",
        "Find features that tell the classes apart, or more rows; until then, decide by prevalence and costs.",
    )
