"""Whether a batch could be any mix of the training classes, and which columns say that it could not.

The batch's mean of each of the profile's statistics is set against the mix of the classes' means that fits them all
best, by non-negative least squares (Lawson and Hanson, 1974). If some still differ, the column that is most to blame
is set aside, and the mix is fitted again.
"""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np
from scipy import special

from pmdecide._data.features import Block, FeatureTable
from pmdecide._data.schema import Schema
from pmdecide._math.arrays import TINY, Bools, Floats, Ints
from pmdecide._messages import quoted, roughly
from pmdecide._models.watching.profile import Kind, Profile
from pmdecide._types import Label

LEAST_ROWS = 20  # fewer are often alike, and are not tested

_MOST_ROWS = 3000  # a sample of so many shows any change that matters
_MOST_CELLS = 2**19
_FALSE_ALARM = 0.002  # for one batch, over all statistics
_TRIFLE = 0.15  # in standard deviations; no smaller change is drift, however certain it is
_MOST_LEVERAGE = 0.9  # a statistic that sets the mix all by itself cannot be tested against it
_SUM_TO_ONE = 1e3  # the weight, in least squares, of the equation that the shares sum to one
_MOST_REFITS = 20  # after so many columns, the others are judged by the last mix
_NEARLY = 0.7  # a plainer statistic describes a column if it moves by this share of the greatest move
_MOST_EFFECT = 2.0
_ROUNDING = 1e-12
_WEIGHT_OF_FEWER_BLANKS = 0.5  # fuller rows do little harm, unless their blanks are evidence
_SEED = 0


class Move(NamedTuple):
    """The most that one `column` has moved: by this `size`, in standard deviations, and in `words`."""

    column: Label
    changed: bool
    size: float
    words: str


class _Residuals(NamedTuple):
    """For each statistic, `(S,)`: what the best mix expects, and the batch's `effect` beyond it in standard deviations.

    `excess` is above one where that is both clear and no trifle. `deviance` is what setting it aside would gain.
    """

    expected: Floats
    effect: Floats
    excess: Floats
    deviance: Floats


def examined_rows(rows: FeatureTable) -> Ints:
    """All rows, or a sample of them. Evenly spaced ones could follow a pattern in the table."""
    most = int(np.clip(_MOST_CELLS // (len(rows.names) + len(rows.codes) + 1), 10 * LEAST_ROWS, _MOST_ROWS))
    if len(rows) <= most:
        return np.arange(len(rows))
    edges = np.arange(most + 1) * len(rows) // most
    return np.random.default_rng(_SEED).integers(edges[:-1], edges[1:])


def _binomial_deviance(first: Floats, n_first: float, second: Floats, n_second: float) -> Floats:
    """The G statistic for two shares, of so many rows each (Sokal and Rohlf, 1981)."""
    second = second.clip(0, 1)
    pooled = (n_first * first + n_second * second) / (n_first + n_second)
    pooled = pooled.clip(_ROUNDING, 1 - _ROUNDING)
    divergences = [special.kl_div(p, pooled) + special.kl_div(1 - p, 1 - pooled) for p in (first, second)]
    return 2 * np.maximum(n_first * divergences[0] + n_second * divergences[1], 0.0)


class BatchTest:
    """The test of one batch.

    Attributes:
        changed: The positions in the schema of the columns that have changed, the worst first.
    """

    def __init__(self, profile: Profile, schema: Schema, block: Block, unmeasured: Collection[Label]) -> None:
        self._profile = profile
        self._schema = schema
        self._block = block
        values = profile.values(block)
        self._n_rows = max(values.shape[1] * profile.worth_of_a_row, 1.0)
        self._observed = values.mean(axis=1).astype(float)
        own_variances = np.einsum("sn,sn->s", values, values) / values.shape[1] - self._observed**2
        self._variances = np.maximum(profile.variances, own_variances)
        self._second = np.where(profile.kinds == Kind.PAIR, profile.details, profile.features)
        evidence = [schema.features.index(name) for panel in schema.blanks.values() for name in panel]
        self._is_plain_blank = (profile.kinds == Kind.BLANK) & ~self._involves(evidence)

        is_used = ~self._involves([schema.features.index(name) for name in unmeasured])
        self._critical = -special.ndtri(_FALSE_ALARM / (2 * max(int(is_used.sum()), 1)))
        found: list[int] = []
        self._residuals = self._fitted(is_used)
        while (self._residuals.excess[is_used] > 1).any():
            found.append(self._most_to_blame(is_used))
            is_used &= ~self._involves(found[-1:])
            if len(found) <= _MOST_REFITS:
                self._residuals = self._fitted(is_used)
        self._is_used = is_used
        self.changed = sorted(
            found, key=lambda feature: -abs(self._residuals.effect[self._worst(feature, True)])
        )

    def move(self, feature: int) -> Move:
        """Of the column at this position in the schema."""
        is_changed = feature in self.changed
        statistic = self._worst(feature, is_changed)
        size = abs(float(self._residuals.effect[statistic]))
        return Move(self._schema.features[feature], is_changed, size, self._in_words(statistic, feature))

    def _involves(self, features: list[int]) -> Bools:
        return np.isin(self._profile.features, features) | np.isin(self._second, features)

    def _fitted(self, is_used: Bools) -> _Residuals:
        from scipy.optimize import nnls  # slow to import

        profile = self._profile
        has_rows = profile.sizes > 0
        means = profile.means[has_rows].T
        scale = np.sqrt(self._variances + np.finfo(float).eps)
        # Where nothing varied in training or in the batch, no mix can explain a difference.
        is_fitted = is_used & (self._variances > np.finfo(np.float32).eps)
        design = np.vstack([(means / scale[:, None])[is_fitted], np.full(means.shape[1], _SUM_TO_ONE)])
        shares, _ = nnls(design, np.append((self._observed / scale)[is_fitted], _SUM_TO_ONE))
        shares /= shares.sum()
        leverage = np.zeros(len(means))
        basis, _ = np.linalg.qr(design[:, shares > 0])
        leverage[is_fitted] = np.minimum(np.square(basis[:-1]).sum(axis=1), _MOST_LEVERAGE)

        expected = means @ shares
        difference = self._observed - expected
        effect = difference / np.sqrt(self._variances + difference**2 / 4 + np.finfo(np.float32).eps)
        n_training = 1 / (shares**2 / profile.sizes[has_rows]).sum()
        error = np.sqrt(1 / self._n_rows + 1 / n_training)
        # A level that takes all rows, or none, is far clearer than its variance suggests.
        levels = profile.kinds == Kind.LEVEL
        deviance = _binomial_deviance(self._observed[levels], self._n_rows, expected[levels], n_training)
        effect[levels] = np.sign(difference[levels]) * np.minimum(np.sqrt(deviance) * error, _MOST_EFFECT)
        effect[self._is_plain_blank & (effect < 0)] *= _WEIGHT_OF_FEWER_BLANKS
        studentised = np.abs(effect) / np.sqrt(1 - leverage)
        return _Residuals(
            expected, effect, studentised / np.hypot(_TRIFLE, self._critical * error), studentised**2
        )

    def _most_to_blame(self, is_used: Bools) -> int:
        """Of the columns in a failing statistic, that with the most deviance. One that fails alone comes first."""
        profile = self._profile
        residuals = self._residuals
        is_failing = is_used & (residuals.excess > 1)
        is_pair = profile.kinds == Kind.PAIR
        if (is_failing & ~is_pair).any():
            is_failing &= ~is_pair
        suspects = np.union1d(profile.features[is_failing], self._second[is_failing])
        n_features = len(self._schema.features)
        deviance = is_used * residuals.deviance
        totals = np.bincount(profile.features, deviance, n_features) + np.bincount(
            self._second, deviance * is_pair, n_features
        )
        return int(suspects[totals[suspects].argmax()])

    def _worst(self, feature: int, is_changed: bool) -> int:
        """The statistic that best says how a column has moved: the plainest of those that fail, if any do."""
        kinds = self._profile.kinds
        own = np.flatnonzero(self._involves([feature]) & (is_changed | self._is_used | (kinds == Kind.BLANK)))
        excess = self._residuals.excess[own]
        is_failing = excess > min(1.0, _NEARLY * float(excess.max()))
        # Of two levels that trade rows, the one that gains says more.
        gains = np.isin(kinds[own], [Kind.LEVEL, Kind.OTHER_LEVELS]) & (self._residuals.effect[own] > 0)
        for is_plain in (kinds[own] == Kind.BLANK, gains, kinds[own] != Kind.PAIR):
            if is_changed and (is_failing & is_plain).any():
                return int(own[(excess * is_plain).argmax()])
        return int(own[excess.argmax()])

    def _in_words(self, statistic: int, feature: int) -> str:
        """What follows the column's name in a sentence."""
        profile = self._profile
        kind = profile.kinds[statistic]
        observed = self._observed[statistic]
        expected = self._residuals.expected[statistic]
        shares = f"in {observed:.0%} of rows, where {np.clip(expected, 0, 1):.0%} is expected"
        if kind == Kind.BLANK:
            return f"is blank {shares}"
        if kind == Kind.OTHER_LEVELS:
            return f"has a new or rare level {shares}"
        if kind == Kind.LEVEL:
            levels = self._schema.categorical[self._schema.features[feature]]
            return f"is {quoted(levels[profile.details[statistic]])} {shares}"
        if kind == Kind.PAIR:
            other = profile.features[statistic] + profile.details[statistic] - feature
            return f"does not go with {quoted(self._schema.features[other])} as it did"
        return self._numbers_in_words(statistic, feature)

    def _numbers_in_words(self, statistic: int, feature: int) -> str:
        profile = self._profile
        cells = self._block.numbers[feature]
        cells = cells[~np.isnan(cells)]
        if len(cells) > 1 and cells.min() == cells.max():
            return f"is always {cells[0]:,.10g}"
        is_more = self._residuals.effect[statistic] > 0
        if not self._location_fails(feature):
            if profile.kinds[statistic] == Kind.SPREAD:
                return f"varies {'more' if is_more else 'less'} than expected"
            if profile.kinds[statistic] == Kind.EXTREME:
                return f"is far outside its usual range in {self._observed[statistic]:.0%} of rows"
        location = self._location_of(feature)
        scores = np.zeros((len(self._block.numbers), 1))
        scores[feature] = self._residuals.expected[location]
        usual = profile.scores.inverse(scores)[feature, 0]
        direction = "higher" if self._residuals.effect[location] > 0 else "lower"
        typical = np.median(cells) if len(cells) else np.nan
        is_hidden = abs(typical - usual) < _TRIFLE * profile.scores.scale[feature] + TINY
        if is_hidden:  # as where most values are zero
            return f"is {direction} than expected"
        return f"is {direction}: typically {roughly(typical)}, where about {roughly(usual)} is expected"

    def _location_of(self, feature: int) -> int:
        profile = self._profile
        return int(np.flatnonzero((profile.kinds == Kind.LOCATION) & (profile.features == feature))[0])

    def _location_fails(self, feature: int) -> bool:
        return bool(self._residuals.excess[self._location_of(feature)] > 1)
