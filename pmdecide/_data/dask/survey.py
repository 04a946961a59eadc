"""A first pass over partitions, to learn the classes and the levels that no single one need hold."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from pmdecide._data.columns import MOST_LEVELS, is_plain_number
from pmdecide._data.growing import grown_classes, grown_schema
from pmdecide._data.labels import encode_labels, read_classes
from pmdecide._data.levels import distinct, is_declared, tally
from pmdecide._data.reading import (
    informative_rows,
    numbers_the_rows,
    split_table,
    warn_of_row_numbers,
    warn_of_unlabelled,
)
from pmdecide._data.schema import Schema
from pmdecide._math.arrays import Ints

_MOST_VALUES = 2 * MOST_LEVELS  # enough to refuse an identifier without holding it all


@dataclass(frozen=True, eq=False)
class _Tally:
    """How often each value of a column occurs; None stands for a missing one."""

    counts: dict[object, int]
    dtype: object  # if the column is a declared categorical

    @classmethod
    def of(cls, column: pd.Series) -> Self:
        codes, values = distinct(column)
        counts: dict[object, int] = {}
        found = tally(codes, len(values)).tolist()
        missing = len(codes) - sum(found)
        for value, count in zip(values[:_MOST_VALUES], found, strict=False):
            counts[value] = counts.get(value, 0) + count
        return cls(
            counts | ({None: missing} if missing else {}), column.dtype if is_declared(column) else None
        )

    def __add__(self, other: Self) -> Self:
        values = list(self.counts | other.counts)[:_MOST_VALUES]
        return type(self)(
            {v: self.counts.get(v, 0) + other.counts.get(v, 0) for v in values}, self.dtype or other.dtype
        )

    def column(self, name: Hashable) -> tuple[pd.Series, Ints]:
        """Each value once, and its count."""
        values = pd.Series(list(self.counts), dtype=object, name=name)
        if self.dtype is not None:
            values = values.astype(
                pd.CategoricalDtype(values.dropna().tolist(), getattr(self.dtype, "ordered", False))
            )
        return values, np.array(list(self.counts.values()), int)


@dataclass(frozen=True, eq=False)
class Survey:
    """`targets` has a tally for each partition; `columns` one for each feature that is not plain numbers.

    `numbering` has the least values of each column that may number the rows, to find repeats across partitions.
    """

    target: Hashable
    targets: tuple[_Tally, ...]
    columns: dict[Hashable, _Tally | None]
    numbering: dict[Hashable, np.ndarray]
    unlabelled: tuple[int, list[object]]

    @classmethod
    def of(
        cls,
        partition: pd.DataFrame,
        target: Hashable,
        weights: Hashable | None,
        categorical: tuple[Hashable, ...],
    ) -> Self:
        """`categorical` columns are tallied even where they hold numbers."""
        frame, labels, _ = split_table(partition, target, weights)
        codes, values = distinct(labels)
        labelled = np.array([value != "" for value in values] + [False])[codes]
        rows = frame if labelled.all() else frame[labelled]
        columns = {
            name: None if is_plain_number(column) and name not in categorical else _Tally.of(column)
            for name, column in rows.items()
        }
        left_out = informative_rows(frame[~labelled])
        return cls(
            target,
            (_Tally.of(labels),),
            columns,
            {
                name: np.sort(rows[name].dropna())[:_MOST_VALUES]
                for name in columns
                if numbers_the_rows(name, rows)
            },
            (len(left_out), left_out[:6].tolist()),
        )

    def __add__(self, other: Self) -> Self:
        pairs = {name: (own, other.columns[name]) for name, own in self.columns.items()}
        columns = {name: one + two if one and two else one or two for name, (one, two) in pairs.items()}
        unlabelled = self.unlabelled[0] + other.unlabelled[0], (self.unlabelled[1] + other.unlabelled[1])[:6]
        numbering = {}
        for name in self.numbering.keys() & other.numbering.keys():
            values = np.sort(np.concatenate([self.numbering[name], other.numbering[name]]))
            if np.diff(values).all():
                numbering[name] = values[:_MOST_VALUES]
        return type(self)(self.target, self.targets + other.targets, columns, numbering, unlabelled)

    def conclusions(self, known: tuple[Schema, pd.Index] | None) -> tuple[Schema, pd.Index, Ints]:
        """The schema and the classes, grown from any `known` ones, and each partition's rows of each class."""
        labels = sum(self.targets[1:], self.targets[0]).column(self.target)
        classes = grown_classes(known[1], *labels) if known else read_classes(*labels)[0]
        counts = np.zeros((len(self.targets), len(classes) + 1), int)
        for own, partition in zip(counts, self.targets, strict=True):
            values, repeats = partition.column(self.target)
            np.add.at(own, encode_labels(values, classes, "The target"), repeats)
        warn_of_unlabelled(*self.unlabelled)
        if known:
            found = {name: own.column(name) for name, own in self.columns.items() if own}
            return grown_schema(known[0], found), classes, counts[:, :-1]
        warn_of_row_numbers([name for name in self.columns if name in self.numbering])
        tallies = {
            name: own.column(name) if own else None
            for name, own in self.columns.items()
            if name not in self.numbering
        }
        return Schema.of_columns(tallies), classes, counts[:, :-1]
