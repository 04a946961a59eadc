"""How each step of an explanation moves the odds between two classes."""

import numpy as np

from pmdecide._math.arrays import TINY, Floats, Ints

# The exponential of a larger number is close to overflowing.
_LARGEST_LOG_FACTOR = 700


def weights_of_evidence(probabilities: Floats, pair: Ints) -> Floats:
    """What each step adds to the log odds of the first of a `pair` of classes against the second.

    This is the weight of evidence of Good (1950). `probabilities` `(steps + 1, K)` begins with those
    before any step, and the result is `(steps,)`.
    """
    log_probabilities = np.log(np.maximum(probabilities[:, pair], TINY))
    log_odds = log_probabilities[:, 0] - log_probabilities[:, 1]
    return np.diff(log_odds)


def odds_factors(weights: Floats) -> Floats:
    """The factor, one or more, by which each weight of evidence raises the odds of the class that it favours."""
    return np.exp(np.abs(weights).clip(max=_LARGEST_LOG_FACTOR))
