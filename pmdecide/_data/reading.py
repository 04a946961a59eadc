"""From the table, the target and the weights that the user gives to training rows."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from pmdecide._data.columns import is_plain_number
from pmdecide._data.dataset import Dataset
from pmdecide._data.frames import as_frame, is_foreign, is_name, per_row, tidy
from pmdecide._data.identifiers import without_identifiers
from pmdecide._data.labels import read_classes
from pmdecide._data.levels import BLANK, MISSING, as_read, distinct
from pmdecide._data.schema import Schema
from pmdecide._math.arrays import Bools, Floats, Ints
from pmdecide._messages import MOST_LISTED, counted, listed, quoted, warn
from pmdecide._types import Column, Label, Table

_MOST_COLUMNS_IF_MISREAD = 2  # a file that is read with the wrong separator comes out this narrow

_GROUPS = ("pmdecide", "groups")  # the column that takes the groups along while rows are dropped


def read_training(
    data: Table, target: Column, weights: Column | None = None, groups: Column | None = None
) -> Dataset:
    """The labelled rows of `data`, with the schema and the classes that they show."""
    frame, target_column, row_weights = split_table(data, target, weights, groups)
    if row_weights is not None and not len(row_weights):
        raise ValueError("All weights are zero. Give some rows a positive weight.")
    classes, labels = read_classes(target_column)
    frame, labels, row_weights = drop_unlabelled(frame, labels, row_weights)
    frame, row_groups = split_groups(frame)
    if row_groups is not None and (row_groups == row_groups[0]).all():
        raise ValueError(
            "All rows have the same value in `groups`. Give each subject its own, or leave it out."
        )

    frame = without_identifiers(frame, labels, has_groups=groups is not None)
    schema = Schema.of(frame)
    # An array that has lost no row and no column can be used as it is, without a copy.
    is_whole_array = isinstance(data, np.ndarray) and data.shape == frame.shape
    rows = schema.read(data if is_whole_array else frame)
    return Dataset(schema, classes, rows.kept(), labels, row_weights, row_groups)


def split_table(
    data: Table, target: Column, weights: Column | None, groups: Column | None = None
) -> tuple[pd.DataFrame, pd.Series, Floats | None]:
    """Features, labels and weights, row for row, without the rows of weight zero.

    The other arguments may be columns of `data`, and are then no features. Any `groups` stay with the
    features until `split_groups` takes them off.
    """
    frame = as_frame(data)
    has_index = isinstance(data, pd.DataFrame | pd.Series)
    if not has_index and isinstance(target, pd.Series) and len(target) == len(frame):
        frame = frame.set_axis(target.index)

    frame, labels = _split_column(frame, target, "the target", has_index, _reveals_target)
    if groups is not None:
        frame, group_column = _split_column(frame, groups, "the groups", has_index, pd.Series.equals)
        frame = frame.set_axis(frame.columns.to_flat_index().astype(object), axis=1)
        frame[_GROUPS] = group_column.array
    if weights is None:
        return frame, labels, None

    frame, weight_column = _split_column(frame, weights, "the weights", has_index, pd.Series.equals)
    row_weights = read_weights(weight_column.set_axis(labels.index), labels.isna().to_numpy())
    positive = row_weights > 0
    if positive.all():
        return frame, labels, row_weights
    return frame[positive], labels[positive], row_weights[positive]


def split_groups(frame: pd.DataFrame) -> tuple[pd.DataFrame, Ints | None]:
    """The features, and a number `(n,)` for each row's group. A group has the same number in every table."""
    if _GROUPS not in frame.columns.tolist():
        return frame, None
    return frame.iloc[:, :-1], group_numbers(frame[_GROUPS])


def group_numbers(groups: pd.Series) -> Ints:
    """A number `(n,)` for each row's group, which depends on its name alone."""
    codes, names = distinct(groups)
    has_name = np.array([*(name != BLANK for name in names), False])[codes]
    if not has_name.all():
        raise ValueError(
            f"Row {quoted(groups.index[has_name.argmin()])} has no value in `groups`. Give it its group, or a "
            "value of its own if it stands alone."
        )
    numbers = pd.util.hash_array(np.array([str(as_read(name)) for name in names], object)).view(np.int64)
    return numbers[codes]


def _split_column(
    frame: pd.DataFrame,
    values: Column,
    what: str,
    by_index: bool,
    is_same_column: Callable[[pd.Series, pd.Series], bool],
) -> tuple[pd.DataFrame, pd.Series]:
    """The rest of `frame`, and the column that `values` names or holds.

    Values may bear the name of a column of `frame`. That column is dropped if `is_same_column(it, values)`.
    """
    is_tuple_of_values = isinstance(values, tuple) and len(values) == len(frame)
    if is_name(values) and not is_tuple_of_values:
        column = _named_column(frame, values, what)
        return frame.drop(columns=[tidy(column.name)]), column

    column = per_row(values, frame.index, what, by_index)
    name = tidy(column.name)
    if name is None and is_foreign(values):  # a column of an Arrow table does not know its name
        unindexed = column.set_axis(frame.index)
        name = next((name for name, other in frame.items() if other.equals(unindexed)), None)
    if name is not None and name in frame.columns and is_same_column(frame[name], column):
        frame = frame.drop(columns=[name])
    return frame, column


def _named_column(frame: pd.DataFrame, name: Label, what: str) -> pd.Series:
    if tidy(name) in frame.columns:
        return frame[tidy(name)]
    message = f"There is no column {quoted(name)} for {what}; there are {listed(frame.columns)}."
    if frame.shape[1] <= _MOST_COLUMNS_IF_MISREAD:
        message += " Check the file's separator (`sep=`) and header row."
    raise ValueError(message)


def _reveals_target(column: pd.Series, target: pd.Series) -> bool:
    """Whether `target`, which has this column's name, was made from it; as a feature, it would leak.

    A name in words is proof enough. A number may be shared by chance, so the two must also group the
    rows alike.
    """
    column_codes, _ = column.factorize()
    target_codes, _ = target.factorize()
    return isinstance(column.name, str) or np.array_equal(column_codes, target_codes)


def read_weights(column: pd.Series, unlabelled: Bools | bool = False) -> Floats:
    """The weights `(n,)`, each finite and not negative."""
    weights = pd.to_numeric(column, errors="coerce").to_numpy(float, na_value=np.nan, copy=True)
    weights[np.isnan(weights) & unlabelled] = 1.0  # such rows are left out later
    valid = np.isfinite(weights) & (weights >= 0)
    if not valid.all():
        row = np.flatnonzero(~valid)[0]
        raise ValueError(
            f"The weight of row {quoted(column.index[row])} is {quoted(column.iloc[row])}. Each "
            "weight must be a finite number that is not negative."
        )
    return weights


@dataclass(frozen=True, eq=False)
class UnlabelledRows:
    """How many rows were left out for want of a label, and the names of the first few."""

    count: int
    first_names: list[Label]

    @classmethod
    def of(cls, frame: pd.DataFrame) -> Self:
        """From the rows that were left out. Wholly empty ones, as end many a spreadsheet, do not count."""
        if not len(frame):
            return cls(0, [])
        present = frame.notna().to_numpy(copy=True)
        for j, (_, column) in enumerate(frame.items()):
            if not is_plain_number(column):
                text = column.astype(str).str.strip()
                present[:, j] &= (text != BLANK).to_numpy(bool)
        names = frame.index[present.any(axis=1)]
        return cls(len(names), names[:MOST_LISTED].tolist())

    def __add__(self, other: Self) -> Self:
        names = self.first_names + other.first_names
        return type(self)(self.count + other.count, names[:MOST_LISTED])

    def warn(self) -> None:
        """Tell the user of these rows, if there are any."""
        if not self.count:
            return
        names = listed(self.first_names)
        if self.count > len(self.first_names):
            names += ", …"
        warn(
            f"Left out {counted(self.count, 'row')} with no label: {names}. To learn from such rows, pass them "
            "to `fit` as `unlabelled=`."
        )


def drop_unlabelled(
    frame: pd.DataFrame, labels: Ints, weights: Floats | None, *, quietly: bool = False
) -> tuple[pd.DataFrame, Ints, Floats | None]:
    """The features, labels and weights of the rows that have a label. A warning names the others."""
    labelled = labels != MISSING
    if labelled.all():
        return frame, labels, weights
    if not quietly:
        UnlabelledRows.of(frame[~labelled]).warn()
    if weights is not None:
        weights = weights[labelled]
    return frame[labelled], labels[labelled], weights
