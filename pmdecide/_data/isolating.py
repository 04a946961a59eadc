"""Numeric features that set few rows of a class apart, as a 0/1 column does that only one of them has.

The class's covariances of such a feature with the others are those rows' other values.
"""

import numpy as np

from pmdecide._data.dataset import Dataset, DataSource, LabelledBlock
from pmdecide._math.arrays import Bools, Floats
from pmdecide._math.disclosure import FEWEST_ROWS, are_few
from pmdecide._math.moments import rows_by_class

_ROWS_THAT_SHOW_IT = 2 * FEWEST_ROWS - 1  # if all but a few rows have one value, most of any so many do


def isolating_features(source: DataSource, sample: Dataset) -> Bools:
    """For each class and numeric feature, `(K, d)`. `sample` is of `source`."""
    usual = _usual_values(sample)
    columns = np.flatnonzero(~np.isnan(usual).all(axis=0))
    is_isolating = np.zeros(usual.shape, bool)
    if not len(columns):
        return is_isolating
    usual = usual[:, columns]
    weights_are_counts = not (sample.given_weights % 1).any()

    def count_others(rows: LabelledBlock) -> Floats:
        differs = np.abs(rows.block.numbers[columns].T - usual[rows.labels]) > 0
        cases = rows.row_weights if weights_are_counts else np.ones(len(differs))
        counts = np.zeros(usual.shape)
        for k, own in rows_by_class(rows.labels, len(usual)):
            counts[k] = cases[own] @ differs[own]
        return counts

    is_isolating[:, columns] = are_few(source.total(count_others))
    return is_isolating


def _usual_values(sample: Dataset) -> Floats:
    """The value `(K, d)` that most of a class's first few rows share, or NaN if there is none."""
    usual = np.full((len(sample.classes), len(sample.schema.numeric)), np.nan)
    for k, own in rows_by_class(sample.labels, len(usual)):
        if len(own) > FEWEST_ROWS:
            values = np.sort(sample.labelled_block(own[:_ROWS_THAT_SHOW_IT]).block.numbers, axis=1)
            middle = values[:, FEWEST_ROWS - 1]
            is_shared = (values == middle[:, None]).sum(axis=1) >= FEWEST_ROWS
            usual[k, is_shared] = middle[is_shared]
    return usual
