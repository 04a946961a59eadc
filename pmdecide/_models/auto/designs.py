"""The ways in which `Auto`'s candidates may see the columns."""

from dataclasses import replace

import numpy as np

from pmdecide._data.census import Census
from pmdecide._data.dataset import DataSummary
from pmdecide._math.arrays import Ints
from pmdecide._math.disclosure import FEWEST_ROWS, are_few, isolating_weights
from pmdecide._math.moments import rows_by_class
from pmdecide._math.transforms import NormalScores
from pmdecide._models.design import Design
from pmdecide._models.gaussian.validation import ValidationSample

_MOST_INDICATORS = 150  # each adds a row and a column to every covariance
_MOST_KERNEL_INDICATORS = 250  # a kernel has one covariance, and not one for each class
# Rows that chance would give a level outside the largest class. With fewer, a single one would pass for
# strong evidence, as an indicator's mean is not pooled.
_LEAST_EXPECTED = 1.0
# A covariance for each class is worth the indicators of at most this share of the rows.
_MOST_SHARE_LOST = 0.05
_DIGITS_COMPARED = 6  # so that the first of equals wins on every machine


def candidate_designs(plain: Design, validation: ValidationSample) -> list[Design]:
    """Numbers as they are, as powers or as normal scores; and text as independent factors or as indicators.

    `plain` comes first.
    """
    rows = validation.rows
    designs = [plain]
    powered = plain.with_powers("power", rows)
    if powered.transform is not None:
        designs.append(powered)
    if len(plain.numeric):
        repeats = validation.dataset.repeats[validation.scored]
        scores = NormalScores.fit(rows.block.numbers[plain.numeric], rows.row_weights, repeats)
        designs.append(replace(plain, transform=scores))
    indicators, needs_shared_covariance = _discreet_indicators(plain, validation)
    if not len(indicators):
        return designs
    factors = np.setdiff1d(plain.factors, indicators[:, 0])
    return designs + [
        replace(
            design, factors=factors, indicators=indicators, needs_shared_covariance=needs_shared_covariance
        )
        for design in designs
    ]


def kernel_designs(designs: list[Design], validation: ValidationSample) -> tuple[Design, Design]:
    """The first of the candidates' `designs` and the one of normal scores, with all text as indicators.

    The commonest level has one too, so that all of a column's levels lie equally far apart.
    """
    plain = designs[0]
    summary = validation.summary
    counted = []
    for column in plain.factors.tolist():
        counts = summary.level_counts[column].sum(axis=0)
        is_common = counts >= FEWEST_ROWS
        if summary.census is not None:
            is_common &= ~summary.census.pooled[column]
        counted += [(-counts[level], column, level) for level in np.flatnonzero(is_common).tolist()]
    commonest = sorted(counted)[:_MOST_KERNEL_INDICATORS]
    indicators = np.array(sorted((column, level) for _, column, level in commonest), int).reshape(-1, 2)
    if len(plain.numeric):
        indicators = _isolating_no_rows(indicators, validation.dataset.rows.codes, validation.dataset.labels)
    plain = replace(plain, factors=plain.factors[:0], indicators=indicators)
    scores = next(
        (design.transform for design in designs if isinstance(design.transform, NormalScores)), None
    )
    return plain, plain if scores is None else replace(plain, transform=scores)


def _discreet_indicators(plain: Design, validation: ValidationSample) -> tuple[Ints, bool]:
    """Indicators that set no few rows apart; and whether that holds only for all classes together.

    A scatter matrix holds the mean of the rows at each indicator's level. One for each class therefore
    needs enough rows of that class there, while a shared one needs only enough rows.
    """
    summary = validation.summary
    indicators = _indicators(_may_correlate(plain), summary)
    if summary.census is None or not len(indicators):
        return indicators, False
    dataset = validation.dataset
    rows = np.flatnonzero(~are_few(summary.census.classes)[dataset.labels])
    codes = dataset.rows.codes[:, rows]
    labels = dataset.labels[rows]
    together = _isolating_no_rows(indicators, codes, labels) if len(plain.numeric) else indicators
    by_class = _enough_in_each_class(together, summary.census)
    if len(plain.numeric):
        for _, own in rows_by_class(labels, len(dataset.classes)):
            by_class = _isolating_no_rows(by_class, codes[:, own], labels[own])
    lost = _weight_at(together, summary) - _weight_at(by_class, summary)
    if lost <= _MOST_SHARE_LOST * summary.class_counts.sum():
        return by_class, False
    return together, True


def _may_correlate(plain: Design) -> Ints:
    """The factors, but for those that say whether other features in use are blank.

    No row shows how a feature goes with its own blankness, so that correlation could never be learned.
    """
    schema = plain.schema
    in_use = {*plain.numeric_names, *plain.factor_names}
    unlearnable = [
        schema.code_row(name) for name, panel in schema.blanks.items() if in_use.intersection(panel)
    ]
    return np.setdiff1d(plain.factors, np.array(unlearnable, int))


def _indicators(columns: Ints, summary: DataSummary) -> Ints:
    """Pairs of a column and a level, for as many whole columns as there is room for, the smallest first."""
    levels_of = {column: _levels_to_indicate(column, summary) for column in columns.tolist()}
    pairs: list[tuple[int, int]] = []
    for column, levels in sorted(levels_of.items(), key=lambda item: len(item[1])):
        if len(pairs) + len(levels) <= _MOST_INDICATORS:
            pairs += [(column, level) for level in levels.tolist()]
    return np.array(sorted(pairs), int).reshape(-1, 2)


def _levels_to_indicate(column: int, summary: DataSummary) -> Ints:
    counts = summary.level_counts[column].sum(axis=0)
    minority_share = 1 - summary.class_counts.max() / summary.class_counts.sum()
    is_wanted = minority_share * counts >= _LEAST_EXPECTED
    if summary.census is not None:
        is_wanted &= ~summary.census.pooled[column]
    is_wanted[counts.argmax()] = False  # the commonest level needs no indicator
    return np.flatnonzero(is_wanted)


def _enough_in_each_class(indicators: Ints, census: Census) -> Ints:
    """Without the levels that few rows of some class have, nor the columns in which few have the others."""
    pairs = []
    for column in np.unique(indicators[:, 0]).tolist():
        levels = indicators[indicators[:, 0] == column, 1]
        levels = levels[~are_few(census.levels_by_class[column][:, levels]).any(axis=0)]
        if not census.sets_few_apart(column, levels):
            pairs += [(column, level) for level in levels.tolist()]
    return np.array(pairs, int).reshape(-1, 2)


def _isolating_no_rows(indicators: Ints, codes: Ints, labels: Ints) -> Ints:
    """Without the columns that set few of these rows apart, as two do that nearly always agree."""
    while len(indicators) and len(labels):
        weights = isolating_weights(codes[indicators[:, 0]] == indicators[:, 1:], labels)
        if weights is None:
            break
        culprit = np.abs(weights).round(_DIGITS_COMPARED).argmax()
        indicators = indicators[indicators[:, 0] != indicators[culprit, 0]]
    return indicators


def _weight_at(indicators: Ints, summary: DataSummary) -> float:
    return sum(float(summary.level_counts[column][:, level].sum()) for column, level in indicators)
