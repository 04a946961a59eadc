"""Hiding the rows that a Gibbs sampler completes among simulated ones.

Two completions differ only in the rows that have missing cells, so their difference tells of those rows'
other cells. But a posterior is the average of the posteriors given further rows from its own predictive.
Adding such rows to each completion therefore leaves the mixture of them all exact.
"""

from collections.abc import Sequence

import numpy as np

from pmdecide._math.conjugate import NormalWishart
from pmdecide._math.disclosure import FEWEST_ROWS
from pmdecide._math.imputations import Imputations
from pmdecide._math.moments import Moments
from pmdecide._math.noise import Noise

_SHARE_OF_DECOYS = 0.1  # of a class; completions then differ by about this share of the posterior's variance
_MOST_DECOYS = 100  # far more than it takes to drown one row


def with_decoys(posteriors: Sequence[NormalWishart], noise: Noise) -> list[NormalWishart]:
    """Each of the `posteriors`, given some further rows of every class that are drawn from it."""
    n_classes, d = posteriors[0].mean.shape
    class_sizes = posteriors[0].strength
    counts = np.round(_SHARE_OF_DECOYS * class_sizes).clip(FEWEST_ROWS, _MOST_DECOYS)
    is_decoy = (np.arange(counts.max()) < counts)[:, None]  # (K, 1, the most of any class)
    parameters = Imputations.of(posteriors).sample(len(posteriors), noise)
    updated = []
    for posterior, mean, factor in zip(posteriors, parameters.mean, parameters.factor, strict=True):
        errors = factor @ noise.rng.standard_normal((n_classes, d, is_decoy.shape[-1])) * is_decoy
        shift = errors.sum(axis=-1) / counts
        residuals = (errors - shift[..., None]) * is_decoy
        updated.append(posterior.update(Moments(counts, counts, mean + shift, residuals @ residuals.mT)))
    return updated
