"""Parting training rows into folds for cross-validation."""

import numpy as np

from pmdecide._data.dataset import Dataset
from pmdecide._math.arrays import Floats, Ints
from pmdecide._math.moments import rows_by_class


def fold_numbers(dataset: Dataset, n_folds: int) -> Ints:
    """Each row's fold. Folds are stratified by class, and keep the rows of a unit together."""
    numbers = np.arange(len(dataset)) if dataset.units is None else dataset.units.numbers
    _, unit_of_row = np.unique(numbers, return_inverse=True)
    n_classes = len(dataset.classes)
    sizes = np.bincount(unit_of_row)
    keys = np.bincount(unit_of_row, _row_keys(dataset, 1 / sizes[unit_of_row])) / sizes
    cells = np.bincount(unit_of_row * n_classes + dataset.labels, minlength=len(sizes) * n_classes)
    commonest_labels = cells.reshape(-1, n_classes).argmax(axis=1)
    folds = np.empty(len(sizes), int)
    for _, units in rows_by_class(commonest_labels, n_classes):
        in_order = units[np.argsort(keys[units].round(6), kind="stable")]
        folds[in_order] = (np.arange(len(units)) + len(units)) % n_folds
    if len(np.unique(folds)) == 1:  # each class has one unit, and no fold may hold all the rows
        folds = np.arange(len(sizes)) % n_folds
    return folds[unit_of_row]


def _row_keys(dataset: Dataset, shares_of_unit: Floats) -> Floats:
    """They follow the cells' ranks, so that no order of rows, columns or labels matters."""
    numbers, codes = dataset.rows.block()
    keys = np.zeros(len(dataset))
    for column in numbers:
        values, ranks = np.unique(np.nan_to_num(column, nan=np.inf), return_inverse=True)
        if len(values) > 1:
            keys += np.sqrt(ranks + 2.0)  # roots make it rare that different rows tie
    for column in codes:
        keys += np.cbrt(np.bincount(column + 2, shares_of_unit)[column + 2])
    return keys
