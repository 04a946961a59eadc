"""A first pass over partitions, to learn the classes and the levels that no single one need hold."""

from dataclasses import dataclass
from functools import reduce
from operator import add
from typing import Self

import numpy as np
import pandas as pd
from pandas.api.extensions import ExtensionDtype

from pmdecide._data.columns import is_plain_number
from pmdecide._data.dask.fingerprints import Fingerprint
from pmdecide._data.growing import grown_classes, grown_schema
from pmdecide._data.identifiers import EXAMINED_ROWS, row_number_columns, serial_numbers
from pmdecide._data.labels import encode_labels, read_classes
from pmdecide._data.levels import BLANK, CountedColumn, count_codes, distinct, is_declared
from pmdecide._data.reading import UnlabelledRows, split_table
from pmdecide._data.schema import Schema
from pmdecide._limits import MOST_LEVELS
from pmdecide._math.arrays import Ints
from pmdecide._types import Label

_MOST_VALUES = 2 * MOST_LEVELS  # enough to refuse an identifier without holding it all


@dataclass(frozen=True, eq=False)
class _ValueCounts:
    """How often each value of a column occurs. Adding two gives the counts of their rows together.

    Attributes:
        counts: The count of each value, where None stands for a missing one.
        declared_dtype: The column's type, if it is declared categorical.
    """

    counts: dict[Label, int]
    declared_dtype: ExtensionDtype | None

    @classmethod
    def of(cls, column: pd.Series) -> Self:
        """The counts in one partition's column."""
        codes, values = distinct(column)
        code_counts = count_codes(codes, len(values)).tolist()
        counts: dict[Label, int] = {}
        for value, count in zip(values[:_MOST_VALUES], code_counts[:_MOST_VALUES], strict=True):
            counts[value] = counts.get(value, 0) + count  # tidied values may repeat
        n_missing = len(codes) - sum(code_counts)
        if n_missing:
            counts[None] = n_missing
        return cls(counts, column.dtype if is_declared(column) else None)

    def __add__(self, other: Self) -> Self:
        values = list(self.counts | other.counts)[:_MOST_VALUES]
        counts = {value: self.counts.get(value, 0) + other.counts.get(value, 0) for value in values}
        return type(self)(counts, self.declared_dtype or other.declared_dtype)

    def as_column(self, name: Label) -> CountedColumn:
        """Each value once, with its count, in the form that the readers of columns take."""
        column = pd.Series(list(self.counts), dtype=object, name=name)
        if self.declared_dtype is not None:
            ordered = getattr(self.declared_dtype, "ordered", False)  # Arrow's type has no such attribute
            column = column.astype(pd.CategoricalDtype(column.dropna().tolist(), ordered))
        return CountedColumn(column, repeats=np.array(list(self.counts.values()), int))


@dataclass(frozen=True, eq=False)
class Survey:
    """What some consecutive partitions hold. Adding two gives the survey of their partitions together.

    Attributes:
        target: The name of the target column.
        target_counts: The counts of the labels, in each partition by itself.
        feature_counts: The counts of each feature's values in the labelled rows; None for plain numbers.
        row_numbers: The `serial_numbers` of each feature.
        unlabelled: The rows that have no label.
        fingerprints: Of each partition, by which later passes know it again.
    """

    target: Label
    target_counts: tuple[_ValueCounts, ...]
    feature_counts: dict[Label, _ValueCounts | None]
    row_numbers: dict[Label, np.ndarray | None]
    unlabelled: UnlabelledRows
    fingerprints: tuple[Fingerprint, ...]

    @classmethod
    def of(
        cls, partition: pd.DataFrame, target: Label, weights: Label | None, categorical: tuple[Label, ...]
    ) -> Self:
        """The survey of one partition. The `categorical` columns are counted even if they hold numbers."""
        frame, target_column, _ = split_table(partition, target, weights)
        codes, values = distinct(target_column)
        is_label = [value != BLANK for value in values]
        labelled = np.array([*is_label, False])[codes]  # the last entry is for missing cells
        rows = frame if labelled.all() else frame[labelled]

        feature_counts: dict[Label, _ValueCounts | None] = {}
        row_numbers = {}
        for name, column in rows.items():
            is_numeric = is_plain_number(column) and name not in categorical
            feature_counts[name] = None if is_numeric else _ValueCounts.of(column)
            row_numbers[name] = serial_numbers(column)

        target_counts = (_ValueCounts.of(target_column),)
        unlabelled = UnlabelledRows.of(frame[~labelled])
        fingerprints = (Fingerprint.of(partition),)
        return cls(target, target_counts, feature_counts, row_numbers, unlabelled, fingerprints)

    def __add__(self, other: Self) -> Self:
        feature_counts = {}
        for name, counts in self.feature_counts.items():
            feature_counts[name] = _add_counts(counts, other.feature_counts[name])

        row_numbers = {}
        for name, first in self.row_numbers.items():
            second = other.row_numbers[name]
            are_serial = first is not None and second is not None
            row_numbers[name] = np.concatenate([first, second])[:EXAMINED_ROWS] if are_serial else None

        target_counts = self.target_counts + other.target_counts
        unlabelled = self.unlabelled + other.unlabelled
        fingerprints = self.fingerprints + other.fingerprints
        return type(self)(self.target, target_counts, feature_counts, row_numbers, unlabelled, fingerprints)

    def classes(self, known: pd.Index | None) -> pd.Index:
        """The classes of all partitions, with any that are `known` already."""
        target = reduce(add, self.target_counts).as_column(self.target)
        if known is not None:
            return grown_classes(known, target)
        classes, _ = read_classes(target.column, target.repeats)
        return classes

    def class_sizes(self, classes: pd.Index) -> Ints:
        """The number of rows of each class in each partition, `(partitions, K)`."""
        sizes = np.zeros((len(self.target_counts), len(classes)), int)
        for partition, counts in enumerate(self.target_counts):
            target = counts.as_column(self.target)
            labels = encode_labels(target.column, classes, "The target")
            sizes[partition] = count_codes(labels, len(classes), target.repeats)
        return sizes

    def schema(self, known: Schema | None) -> Schema:
        """The schema of all partitions; or else the `known` one, with the levels that are new to it."""
        columns: dict[Label, CountedColumn | None] = {}
        for name, counts in self.feature_counts.items():
            columns[name] = None if counts is None else counts.as_column(name)
        if known is not None:
            counted = {name: column for name, column in columns.items() if column is not None}
            return grown_schema(known, counted)

        row_numbers = row_number_columns(self.row_numbers)
        features = {name: column for name, column in columns.items() if name not in row_numbers}
        return Schema.of_columns(features)


def _add_counts(left: _ValueCounts | None, right: _ValueCounts | None) -> _ValueCounts | None:
    """A column may hold plain numbers in some partitions, and so have no counts there, and text in others."""
    if left is None:
        return right
    if right is None:
        return left
    return left + right
