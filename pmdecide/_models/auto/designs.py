"""The ways in which `Auto`'s candidates may see the columns."""

from dataclasses import replace

import numpy as np

from pmdecide._data.dataset import DataSummary
from pmdecide._math.arrays import Ints
from pmdecide._math.transforms import NormalScores
from pmdecide._models.design import Design
from pmdecide._models.gaussian.validation import ValidationSample

_MOST_INDICATORS = 150  # each adds a row and a column to every covariance
# Rows that chance would give a level outside the largest class. With fewer, a single one would pass for
# strong evidence, as an indicator's mean is not pooled.
_LEAST_EXPECTED = 1.0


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
        scores = NormalScores.fit(rows.block.numbers[plain.numeric], rows.row_weights)
        designs.append(replace(plain, transform=scores))
    indicators = _indicators(plain.factors, validation.summary)
    if not len(indicators):
        return designs
    factors = np.setdiff1d(plain.factors, indicators[:, 0])
    return designs + [replace(design, factors=factors, indicators=indicators) for design in designs]


def _indicators(columns: Ints, summary: DataSummary) -> Ints:
    """Pairs of a column and a level, for as many whole columns as there is room for, the smallest first."""
    counts = {column: summary.level_counts[column].sum(axis=0) for column in columns.tolist()}
    minority_share = 1 - summary.class_counts.max() / summary.class_counts.sum()
    n_levels = {
        column: np.count_nonzero(minority_share * counts[column] >= _LEAST_EXPECTED) for column in counts
    }
    pairs: list[tuple[int, int]] = []
    for column in sorted(counts, key=n_levels.__getitem__):
        commonest_first = np.argsort(-counts[column], kind="stable")
        levels = commonest_first[1 : n_levels[column]].tolist()  # the commonest level needs no indicator
        if len(pairs) + len(levels) <= _MOST_INDICATORS:
            pairs += [(column, level) for level in levels]
    return np.array(sorted(pairs), int).reshape(-1, 2)
