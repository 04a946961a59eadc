"""Samples of the training rows that do not depend on their order."""

from dataclasses import replace

import numpy as np

from pmdecide._data.dataset import Dataset, DataSource, DataSummary, LabelledBlock
from pmdecide._math.arrays import Floats

_MOST_SORTED_CELLS = 2**22  # a larger table is first sampled by position


def sorted_sample(source: DataSource, summary: DataSummary, most: int) -> Dataset:
    """About `most` rows, sorted by what they hold. Any further sample of them ignores the order too."""
    n_features = max(len(source.schema.features), 1)
    pool = source.sample(max(most, _MOST_SORTED_CELLS // n_features))
    order = np.argsort(_sort_keys(pool.labelled_block(), summary), kind="stable")
    return pool.take(order[replace(pool, labels=pool.labels[order]).sample_positions(most)])


def _sort_keys(rows: LabelledBlock, summary: DataSummary) -> Floats:
    """A number for each row, whatever the features' units, that different rows seldom share."""
    numbers, codes = rows.block
    keys = np.zeros(len(rows.labels))
    for column, column_codes in enumerate(codes):
        keys += np.cbrt(column_codes + 2 + np.pi * column)
    for column in summary.varying:
        position = (numbers[column] - summary.low[column]) / (summary.high[column] - summary.low[column])
        keys += np.sqrt(np.nan_to_num(position, nan=2.0) + column)
    return keys
