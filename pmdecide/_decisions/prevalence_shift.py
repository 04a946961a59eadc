"""The test of whether a batch of rows contradicts the prevalence that the model was trained with."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from pmdecide._decisions.prevalence import sample_size, some_rows
from pmdecide._math.arrays import Bools, Floats
from pmdecide._math.mixing import fitted_shares, reweighted
from pmdecide._messages import quoted

# The chance of a false alarm in one batch, over all classes. It is small because every batch is tested.
_FALSE_ALARM_RATE = 1e-4

# With fewer rows than this, the deviance is too far from its chi-squared distribution.
_LEAST_ROWS = 20

# A smaller change in a class's mean probability is not worth a warning, however certain it is.
_LEAST_SHIFT = 0.02

# A batch counts as at most this many rows. On more, the test would detect the small errors of any model.
_MOST_CREDITED_ROWS = 2000

# Another model's training rows are taken to be as many as the batch, but at most this many.
_MOST_ASSUMED_TRAINING_ROWS = _MOST_CREDITED_ROWS / 2

# So many rows that a mix of this size is as good as exact.
_EXACT_SIZE = 1e9

# Keeps the dispersion finite for a class whose mean probability is zero or one.
_LEAST_VARIANCE = 1e-12


class ClassMix(NamedTuple):
    """The mix of classes that a model sees in some rows.

    Attributes:
        mean: The rows' mean probability of each class, `(K,)`.
        dispersion: The variance of those probabilities, as a share of the variance of 0/1 labels with
            the same mean; `(K,)`, or one number for all classes.
        size: The number of independent rows.
    """

    mean: Floats
    dispersion: Floats | float
    size: float

    @classmethod
    def of(cls, probabilities: Floats, weights: Floats | None = None) -> "ClassMix":
        """The mix of rows with these `probabilities` `(K, n)` which are each worth `weights` independent rows."""
        if weights is None:
            weights = np.ones(probabilities.shape[1])
        total_weight = weights.sum()
        mean = probabilities @ weights / total_weight
        mean_square = np.einsum("kn,kn,n->k", probabilities, probabilities, weights) / total_weight
        binomial_variance = np.maximum(mean * (1 - mean), _LEAST_VARIANCE)
        dispersion = (mean_square - mean**2) / binomial_variance
        return cls(mean, dispersion, float(total_weight))

    def differs(self, other: "ClassMix") -> Bools:
        """For each class, `(K,)`, whether the two means differ both clearly and by enough to matter.

        The test is of the quasi-binomial likelihood ratio (Wedderburn, 1974), with Bonferroni's
        correction for the number of classes.
        """
        size = min(self.size, _MOST_CREDITED_ROWS)
        pooled = (size * self.mean + other.size * other.mean) / (size + other.size)
        deviance = _binomial_deviance(self.mean, pooled, size)
        deviance += _binomial_deviance(other.mean, pooled, other.size)
        critical_value = special.chdtri(1, _FALSE_ALARM_RATE / len(pooled))
        dispersion = np.maximum(self.dispersion, other.dispersion)
        is_significant = deviance > critical_value * dispersion
        is_large = np.abs(self.mean - other.mean) >= _LEAST_SHIFT
        return is_significant & is_large


def contradiction(
    probabilities: Floats,
    trained: Floats,
    classes: pd.Index,
    usual: Callable[[], ClassMix] | None = None,
) -> str | None:
    """What to say if rows with `probabilities` `(K, n)` clearly do not have the `trained` prevalence `(K,)`.

    A wrong model's probabilities miss the prevalence on any rows, so the rows must also differ from
    `usual()`, the mix that it sees in its own training rows. That is slow, and is asked for only in
    case of doubt.
    """
    n_rows = probabilities.shape[1]
    if n_rows < _LEAST_ROWS:
        return None
    largest_shift = np.abs(probabilities.mean(axis=1) - trained).max()
    if largest_shift < _LEAST_SHIFT:
        return None

    batch = ClassMix.of(probabilities)
    is_shifted = batch.differs(ClassMix(trained, dispersion=0.0, size=_EXACT_SIZE))
    if not is_shifted.any():
        return None

    assumed_training = ClassMix(trained, dispersion=1.0, size=min(n_rows, _MOST_ASSUMED_TRAINING_ROWS))
    reference = assumed_training if usual is None else usual()
    is_shifted &= batch.differs(reference)
    if not is_shifted.any():
        return None
    return _describe_shift(probabilities, trained, classes, is_shifted)


def _binomial_deviance(observed: Floats, expected: Floats, size: float) -> Floats:
    """Twice the log likelihood ratio of `observed` shares of `size` rows, against `expected` ones."""
    divergence = special.rel_entr(observed, expected) + special.rel_entr(1 - observed, 1 - expected)
    return 2 * size * divergence


def _describe_shift(probabilities: Floats, trained: Floats, classes: pd.Index, is_shifted: Bools) -> str:
    """The warning. It names the shifted class whose prevalence has changed by the largest factor."""
    sample = some_rows(probabilities.shape[1], sample_size(len(classes)))
    likelihoods = reweighted(probabilities[:, sample], 1 / trained[:, None])
    shares, _ = fitted_shares(likelihoods)
    log_factors = np.abs(np.log(shares / trained))
    shifted = np.flatnonzero(is_shifted)
    k = shifted[log_factors[shifted].argmax()]
    return (
        f"These rows contradict the training prevalence: about {shares[k]:.0%} of them look like "
        f"{quoted(classes[k])}, against {trained[k]:.0%} in training. State their prevalence with "
        "`prevalence={class: share}`, or pass `prevalence='estimate'`."
    )
