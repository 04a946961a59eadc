"""How the inverse temperature changes with the features that a row has, which are its pattern.

A model overstates its evidence mostly by counting related features twice, and so does it less when
most are missing. Some patterns are calibrated one by one, and a regression carries that to all.
"""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from pmdecide._math.arrays import Bools, Floats, Ints
from pmdecide._math.calibration import Calibration

_MOST_KNOTS = 5  # the curve bends gently, and each knot but the last costs a round of patterns
_PATTERNS_PER_KNOT = 8  # which together cost about as much as one fit of `Auto`
_MOST_SINGLE_FEATURES = 16  # quick to score, and the only sight of a feature by itself
_PATTERN_SEED = 0  # the patterns are part of the method, whatever the user's seed

_KNOT_SD = 10.0  # a vague prior, which only settles a knot that no pattern comes near
_EFFECT_SD = 0.3  # features by themselves differ in their log inverse temperatures by about this
_RESIDUAL_SD = 0.1  # what the regression misses of a pattern's, however many rows there are


class PatternFactors(NamedTuple):
    """The factor on the inverse temperature, for any pattern.

    Its logarithm is linear in the logarithm of the pattern's size, between the values `log_factors`
    at the knots `sizes`. To that is added the mean of the `effects` `(d,)` of the pattern's features,
    which fades toward the last knot. From there on the factor is one.
    """

    sizes: Floats
    log_factors: Floats
    effects: Floats

    @classmethod
    def fit(
        cls, observed: Floats, calibrations: Sequence[Calibration], usual: Calibration, usual_size: int
    ) -> Self:
        """By ridge regression, from the `calibrations` of P patterns and that of the `usual` rows.

        `observed` `(d, P)` is the share of each pattern's rows that have each feature.
        """
        sizes = knots(usual_size)
        log_ratios = np.log([one.inverse_temperature / usual.inverse_temperature for one in calibrations])
        variances = np.array([one.log_sd for one in calibrations]) ** 2 + _RESIDUAL_SD**2
        near_knots = _nearness(observed.sum(axis=0), sizes)
        predictors = np.vstack([near_knots, observed * _effect_weights(observed.sum(axis=0), usual_size)])
        prior_sd = np.repeat([_KNOT_SD, _EFFECT_SD], [len(near_knots), len(observed)])
        # Solved among the patterns, which are few however many features there are.
        covariances = prior_sd[:, None] ** 2 * predictors
        coefficients = covariances @ np.linalg.solve(
            predictors.T @ covariances + np.diag(variances), log_ratios
        )
        at_knots, effects = np.split(coefficients, [len(near_knots)])
        return cls(sizes, np.append(at_knots, 0.0), effects)

    def __call__(self, observed: Bools) -> Floats:
        """The factors `(n,)` of rows that have the features `observed` `(d, n)`."""
        size = observed.sum(axis=0)
        by_size = between_knots(size, self.sizes, self.log_factors)
        return np.exp(by_size + self.effects @ observed * _effect_weights(size, self.sizes[-1]))


def knots(usual_size: int) -> Floats:
    """Sizes of pattern, from one feature to the usual number."""
    return np.unique(np.geomspace(1, usual_size, _MOST_KNOTS).round())


def between_knots(size: Floats | Ints, sizes: Floats, values: Floats) -> Floats:
    """The `values` at the knots `sizes`, interpolated in the logarithm of `size`."""
    interpolated: Floats = np.interp(np.log(np.maximum(size, 1)), np.log(sizes), values)
    return interpolated


def _nearness(size: Floats, sizes: Floats) -> Floats:
    """The weight of each knot but the last in patterns of these sizes, `(knots - 1, P)`."""
    return np.array([between_knots(size, sizes, unit) for unit in np.eye(len(sizes))[:-1]])


def _effect_weights(size: Floats | Ints, usual_size: float) -> Floats:
    """The weight of each feature's effect in a pattern of this `size`."""
    size = np.clip(size, 1, usual_size)
    return (1 - np.log(size) / np.log(usual_size)) / size


def trial_patterns(order: Ints, usual_size: int) -> Bools:
    """The patterns `(P, d)` to calibrate: several for each knot, which share the features out evenly.

    They depend on the features only through `order`, which lists them all.
    """
    d = len(order)
    rng = np.random.default_rng(_PATTERN_SEED)
    patterns: list[tuple[int, ...]] = [(feature,) for feature in order[:_MOST_SINGLE_FEATURES].tolist()]
    for knot in knots(usual_size)[1:-1]:
        size = round(knot * d / usual_size)  # more, if the rows lack some cells of their own
        dealt: list[int] = []
        for _ in range(_PATTERNS_PER_KNOT):
            if len(dealt) < size:
                dealt += [feature for feature in rng.permutation(order).tolist() if feature not in dealt]
            patterns.append(tuple(sorted(dealt[:size])))
            del dealt[:size]
    return np.array([np.isin(np.arange(d), pattern) for pattern in dict.fromkeys(patterns)])
