"""Each class's mean of some statistics of the columns. Any mix of the classes has a mix of these means."""

from dataclasses import dataclass, replace
from enum import IntEnum
from typing import Self

import numpy as np

from pmdecide._data.dataset import SCREENING_SAMPLE_ROWS, Dataset, DataSource, DataSummary
from pmdecide._data.features import Block, FeatureTable
from pmdecide._data.levels import MISSING
from pmdecide._math.arrays import TINY, Floats, Ints
from pmdecide._math.design_effect import design_effects
from pmdecide._math.disclosure import FEWEST_ROWS, are_few, power_of_two_below
from pmdecide._math.transforms import NormalScores

_MOST_SCORE = 2.5  # normal scores are cut here, so that no few rows can move a mean
_EXTREME_SCORE = 5.0  # only values well outside the training range have more
_LEAST_LEVEL_SHARE = 0.02  # rarer levels count together
_LEAST_UNLABELLED_ROWS = 20
_MOST_LEVELS = 20
_LEAST_CORRELATION = 0.2  # of a pair that is watched, beyond what chance could give
_CHANCE_CORRELATION = 4.0  # in standard errors, since the best of many pairs is chosen
_PARTNERS = 2  # with two, a broken column shows in more pairs than its partners do
_MOST_PAIRED_COLUMNS = 1000


class Kind(IntEnum):
    """What a statistic is the mean of. The numbers are stored in files."""

    BLANK = 0  # whether the cell is blank
    LOCATION = 1  # a number's normal score
    SPREAD = 2  # its absolute value
    LEVEL = 3  # whether a cell has one common level
    OTHER_LEVELS = 4  # whether it has any other, a new one included
    PAIR = 5  # the product of two numbers' normal scores
    EXTREME = 6  # whether a number is far out, which shows other units in a column that is mostly zero


@dataclass(frozen=True, eq=False)
class Profile:
    """S statistics, none of which gives a row away, in P parts of the training rows.

    The first parts are the classes. New rows may also come as the training rows were listed, without their
    weights, or as the unlabelled ones did; so those are further parts.

    Attributes:
        scores: The numeric features' normal scores.
        kinds: Of each statistic, `(S,)`.
        features: The position in the schema of the feature that each is of, `(S,)`.
        details: A level's code, or a pair's second feature; otherwise the feature again. `(S,)`.
        means: In each part, `(P, S)`, rounded to about half their standard error.
        variances: Over all rows, `(S,)`, roughly.
        sizes: The independent rows `(P,)` behind the means.
        worth_of_a_row: The independent rows that one row is worth, which is less than one for rows in groups.
    """

    scores: NormalScores
    kinds: Ints
    features: Ints
    details: Ints
    means: Floats
    variances: Floats
    sizes: Floats
    worth_of_a_row: float

    @classmethod
    def of(cls, source: DataSource, summary: DataSummary) -> Self:
        sample = source.sample(SCREENING_SAMPLE_ROWS)
        block = _as_given(sample)
        scores = NormalScores.fit(block.numbers, np.ones(len(sample)))
        n_columns = len(sample.schema.columns)
        statistics = [(Kind.BLANK, feature, feature) for feature in range(n_columns)]
        statistics += [
            (kind, j, j) for j in summary.varying for kind in (Kind.LOCATION, Kind.SPREAD, Kind.EXTREME)
        ]
        statistics += _level_statistics(summary, len(block.numbers), n_columns)
        statistics += _pairs(_cut(_normal_scores(scores, block.numbers))[:_MOST_PAIRED_COLUMNS])
        kinds, features, details = np.array(statistics, int).reshape(-1, 3).T
        has_groups = sample.groups is not None
        worth = min(float(summary.class_counts.sum()) / summary.n_rows, 1.0) if has_groups else 1.0
        nothing = np.empty(0)
        empty = cls(scores, kinds, features, details, nothing, nothing, nothing, worth)
        parts = [empty._measured(sample, summary)]
        if sample.weights is not None:
            parts.append(
                empty._measured(replace(sample, weights=None, class_scale=None, units=None), summary)
            )
        if sample.unlabelled is not None and len(sample.unlabelled) >= _LEAST_UNLABELLED_ROWS:
            parts.append(empty._of_unlabelled(sample.unlabelled))
        means = np.vstack([part.means for part in parts])
        variances = np.vstack([part.variances for part in parts]).max(axis=0)
        return replace(
            empty, means=means, variances=variances, sizes=np.concatenate([part.sizes for part in parts])
        )

    def merged(self, earlier: DataSummary, more: DataSource, summary: DataSummary) -> Self:
        """With `more` rows taken into the classes, where the `earlier` ones are gone. `summary` counts both."""
        added = self._measured(more.sample(SCREENING_SAMPLE_ROWS), summary)
        classes = slice(len(added.sizes))
        means = self.means.copy()
        sizes = self.sizes.copy()
        share = np.where(added.sizes > 0, 1 - earlier.class_counts / (summary.class_counts + TINY), 0.0)
        means[classes] += share[:, None] * (added.means - means[classes])
        errors = (1 - share) ** 2 / (sizes[classes] + TINY) + share**2 / (added.sizes + TINY)
        sizes[classes] = np.where(summary.class_counts > 0, 1 / (errors + TINY), 0.0)
        new_share = 1 - earlier.n_rows / summary.n_rows
        variances = self.variances + new_share * (added.variances - self.variances)
        return replace(self, means=means, variances=variances, sizes=sizes)

    def _measured(self, sample: Dataset, summary: DataSummary) -> Self:
        weights = (sample.labels == np.arange(len(sample.classes))[:, None]) * sample.given_weights
        totals = weights.sum(axis=1)
        units = sample.with_units().units
        assert units is not None
        effects = design_effects(sample.given_weights, units.with_copies, sample.labels, len(totals))
        sizes = np.minimum(totals / effects, summary.class_counts)
        return self._of_parts(
            self._concealed_values(_as_given(sample)), weights, np.maximum(sizes, np.sign(totals))
        )

    def _of_unlabelled(self, rows: FeatureTable) -> Self:
        values = self._concealed_values(
            replace(rows, fences=None).block(rows.evenly_spaced(SCREENING_SAMPLE_ROWS))
        )
        weights = np.ones((1, values.shape[1]))
        return self._of_parts(values, weights, weights.sum(axis=1))

    def _concealed_values(self, block: Block) -> Floats:
        values = self.values(block)
        values[(self.kinds == Kind.EXTREME) & are_few(np.count_nonzero(values, axis=1))] = 0.0
        return values

    def _of_parts(self, values: Floats, weights: Floats, sizes: Floats) -> Self:
        """From the statistics' `values` `(S, n)`, and the rows' `weights` `(P, n)` in each part."""
        variances = values.var(axis=1).astype(float)
        steps = power_of_two_below(
            np.sqrt(variances / np.maximum(sizes, 1)[:, None]) / 2 + np.finfo(float).eps
        )
        means = np.round(weights @ values.T / (weights.sum(axis=1, keepdims=True) + TINY) / steps) * steps
        rough_variances = np.exp2(np.round(4 * np.log2(variances + TINY)) / 4) * (variances > 0)
        return replace(self, means=means, variances=rough_variances, sizes=sizes)

    def values(self, block: Block) -> Floats:
        """Each statistic in each row, `(S, n)`. A blank cell has a normal score of zero, and no level."""
        n_numeric = len(block.numbers)
        uncut = _normal_scores(self.scores, block.numbers)
        scores = _cut(uncut)
        values = np.empty((len(self.kinds), block.numbers.shape[1]), np.float32)

        def of_kind(kind: Kind) -> tuple[Ints, Ints, Ints]:
            positions = np.flatnonzero(self.kinds == kind)
            return positions, self.features[positions], self.details[positions]

        positions, features, _ = of_kind(Kind.BLANK)
        values[positions] = np.vstack([np.isnan(block.numbers), block.codes == MISSING])[features]
        positions, features, _ = of_kind(Kind.LOCATION)
        values[positions] = scores[features]
        positions, features, _ = of_kind(Kind.SPREAD)
        values[positions] = np.abs(scores[features])
        positions, features, _ = of_kind(Kind.EXTREME)
        values[positions] = np.abs(uncut[features]) > _EXTREME_SCORE
        positions, features, partners = of_kind(Kind.PAIR)
        values[positions] = scores[features] * scores[partners]
        levels, level_features, codes = of_kind(Kind.LEVEL)
        values[levels] = block.codes[level_features - n_numeric] == codes[:, None]
        for position, feature, _ in zip(*of_kind(Kind.OTHER_LEVELS), strict=True):
            is_filled = block.codes[feature - n_numeric] != MISSING
            values[position] = is_filled - values[levels[level_features == feature]].sum(axis=0)
        return values


def _as_given(sample: Dataset) -> Block:
    """With any outliers, since new rows have theirs."""
    return replace(sample.rows, fences=None).block()


def _normal_scores(scores: NormalScores, numbers: Floats) -> Floats:
    return scores(numbers) if len(numbers) else numbers


def _cut(scores: Floats) -> Floats:
    return np.nan_to_num(scores.clip(-_MOST_SCORE, _MOST_SCORE).astype(np.float32), copy=False)


def _level_statistics(summary: DataSummary, n_numeric: int, n_columns: int) -> list[tuple[Kind, int, int]]:
    statistics = []
    for column, counts in enumerate(summary.level_counts[: n_columns - n_numeric]):
        shares = counts.sum(axis=0) / summary.class_counts.sum()
        is_common = (shares >= _LEAST_LEVEL_SHARE) & (shares * summary.n_rows >= FEWEST_ROWS)
        if summary.census is not None:
            is_common &= ~summary.census.pooled[column]
        commonest = np.argsort(-shares * is_common, kind="stable")[: min(is_common.sum(), _MOST_LEVELS)]
        feature = n_numeric + column
        statistics += [(Kind.LEVEL, feature, int(code)) for code in commonest]
        statistics.append((Kind.OTHER_LEVELS, feature, feature))
    return statistics


def _pairs(scores: Floats) -> list[tuple[Kind, int, int]]:
    """Each numeric feature with those that it goes with most, if it clearly does."""
    centred = scores - scores.mean(axis=1, keepdims=True)
    standardised = centred / (np.linalg.norm(centred, axis=1, keepdims=True) + np.finfo(np.float32).tiny)
    strength = np.abs(standardised @ standardised.T)
    np.fill_diagonal(strength, 0.0)
    least = _LEAST_CORRELATION + _CHANCE_CORRELATION / np.sqrt(scores.shape[1])
    partners = np.argsort(-strength, axis=1, kind="stable")[:, :_PARTNERS].tolist()
    pairs = {(min(j, k), max(j, k)) for j, own in enumerate(partners) for k in own if strength[j, k] > least}
    return [(Kind.PAIR, first, second) for first, second in sorted(pairs)]
