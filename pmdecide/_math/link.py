"""From the linear predictor of a regression of the labels to the classes' log scores."""

from typing import NamedTuple, Self

import numpy as np

from pmdecide._math.arrays import TINY, Floats, Ints


class Link(NamedTuple):
    """The classes' log scores are `slopes` × predictor + `offsets`, both `(K,)`."""

    slopes: Floats
    offsets: Floats

    @classmethod
    def of_logit(cls, shares: Floats) -> Self:
        """For a logit that was fitted to two classes with these `shares`."""
        return cls(np.array([-0.5, 0.5]), -np.log(shares))

    @classmethod
    def of_indicators(cls, predictor: Floats, labels: Ints, weights: Floats) -> Self:
        """From the `predictor` `(K, n)` of rows left out, by linear discriminant analysis.

        Each class's predictor is taken as normal, with one mean in that class and another elsewhere.
        """
        is_own = labels == np.arange(len(predictor))[:, None]
        own_means = np.vecdot(predictor, weights * is_own) / (is_own @ weights + TINY)
        other_means = np.vecdot(predictor, weights * ~is_own) / (~is_own @ weights + TINY)
        squares = ((predictor - is_own) ** 2).sum(axis=0) / (len(predictor) - 1)
        slope = 1 / max(np.average(squares, weights=weights), 1 / weights.sum() ** 2)
        thresholds = (own_means + other_means) / 2
        return cls(np.full(len(predictor), slope), -slope * thresholds)

    def __call__(self, predictor: Floats) -> Floats:
        return self.slopes[:, None] * predictor + self.offsets[:, None]
