"""The independent units among training rows: single rows, rows with their copies, or groups of rows."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from pmdecide._data.features import Block
from pmdecide._math.arrays import Floats, Ints
from pmdecide._math.design_effect import intraclass_correlation, unit_weights


@dataclass(frozen=True, eq=False)
class Units:
    """For each of n rows, the weight of the unit that it belongs to, on the scale of the user's weights.

    Attributes:
        with_copies: Of the row and its copies.
        for_features: That, and as much of the rest of its group as their features resemble each other.
        for_labels: That, and all the rest of its group that has its label.
        numbers: Rows that share a number must be left out together.
    """

    with_copies: Floats
    for_features: Floats
    for_labels: Floats
    numbers: Ints

    @classmethod
    def of(cls, block: Block, labels: Ints, weights: Floats, groups: Ints | None, n_classes: int) -> Self:
        labels = labels.astype(np.intp)
        cells = np.vstack([block.numbers, np.where(block.codes >= 0, block.codes, np.nan)])
        with_copies, numbers = unit_weights(cells, labels, weights, n_classes)
        if groups is None:
            return cls(with_copies, with_copies, with_copies, numbers)
        groups = np.unique(groups, return_inverse=True)[1]
        cell = np.unique(groups * n_classes + labels, return_inverse=True)[1]
        whole_group = np.maximum(np.bincount(cell, weights)[cell], with_copies)
        correlation = intraclass_correlation(cells, labels, groups, n_classes)
        for_features = with_copies + correlation * (whole_group - with_copies)
        return cls(with_copies, for_features, whole_group, _linked(groups, numbers))

    def take(self, rows: Ints) -> Self:
        return type(self)(
            self.with_copies[rows], self.for_features[rows], self.for_labels[rows], self.numbers[rows]
        )


def _linked(groups: Ints, copies: Ints) -> Ints:
    """The groups' numbers, where groups that hold copies of one row count as one."""
    from scipy.sparse import coo_array, csgraph

    n_nodes = groups.max() + copies.max() + 2
    links = coo_array((np.ones(len(groups)), (groups, groups.max() + 1 + copies)), (n_nodes, n_nodes))
    return csgraph.connected_components(links, directed=False)[1][groups]
