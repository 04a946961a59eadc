"""From the table, the target and the weights that the user gives to training rows."""

import re
from collections.abc import Callable, Hashable
from typing import Any

import numpy as np
import pandas as pd

from pmdecide._data.columns import is_plain_number
from pmdecide._data.dataset import Dataset
from pmdecide._data.frames import as_frame, as_series, is_name, per_row, tidy
from pmdecide._data.labels import read_classes
from pmdecide._data.schema import Schema
from pmdecide._math.arrays import Floats, Ints
from pmdecide._messages import counted, listed, quoted, warn

_IDENTIFIER = re.compile(r"(?i:unnamed: 0|index|row[ _]?(names?|number)?|(.*[ _.])?id)|.*[a-z]I[dD]")


def split_table(data: Any, target: Any, weights: Any) -> tuple[pd.DataFrame, pd.Series, Floats | None]:
    """Features, labels and weights, row for row. The last two may be columns of `data`."""
    frame, by_index = as_frame(data), isinstance(data, pd.DataFrame | pd.Series)
    if not by_index and isinstance(target, pd.Series) and len(target) == len(frame):
        frame = frame.set_axis(target.index)

    def column(values: Any, what: str, is_column: Callable[[pd.Series, pd.Series], bool]) -> pd.Series:
        nonlocal frame
        if is_name(values) and not (isinstance(values, tuple) and len(values) == len(frame)):
            if tidy(values) not in frame.columns:
                hint = " Check the file's separator (`sep=`) and header row." * (frame.shape[1] <= 2)
                raise ValueError(
                    f"There is no column {quoted(values)} for {what}; there are {listed(frame.columns)}.{hint}"
                )
            found = frame[tidy(values)]
        else:
            found = per_row(values, frame.index, what, by_index)
            name = tidy(found.name)
            if name not in frame.columns or not hasattr(values, "name") or not is_column(frame[name], found):
                return found
        frame = frame.drop(columns=[tidy(found.name)])
        return found

    labels = column(target, "the target", _tells_the_label)
    row_weights = (
        None if weights is None else _read_weights(column(weights, "the weights", pd.Series.equals), labels)
    )
    if row_weights is not None and not row_weights.all():
        frame, labels, row_weights = (
            frame[row_weights > 0],
            labels[row_weights > 0],
            row_weights[row_weights > 0],
        )
    return frame, labels, row_weights


def _tells_the_label(column: pd.Series, values: pd.Series) -> bool:
    """Whether `values`, which has this column's name, was made from it; left among the features it would leak."""
    return np.array_equal(column.factorize()[0], values.factorize()[0]) or isinstance(column.name, str)


def _read_weights(column: pd.Series, labels: pd.Series) -> Floats:
    weights = pd.to_numeric(as_series(column), errors="coerce").to_numpy(float, na_value=np.nan, copy=True)
    weights[np.isnan(weights) & labels.isna().to_numpy()] = 1.0  # such rows are left out later
    bad = np.flatnonzero(~(np.isfinite(weights) & (weights >= 0)))
    if len(bad):
        raise ValueError(
            f"The weight of row {quoted(labels.index[bad[0]])} is {quoted(column.iloc[bad[0]])}. Weights "
            "count rows, so each must be a finite number that is not negative."
        )
    return weights


def labelled_only(
    frame: pd.DataFrame, labels: Ints, weights: Floats | None
) -> tuple[pd.DataFrame, Ints, Any]:
    keep = labels >= 0
    if keep.all():
        return frame, labels, weights
    left_out = informative_rows(frame[~keep])
    warn_of_unlabelled(len(left_out), left_out[:6].tolist())
    return frame[keep], labels[keep], None if weights is None else weights[keep]


def read_training(data: Any, target: Any, weights: Any = None) -> Dataset:
    frame, column, row_weights = split_table(data, target, weights)
    if row_weights is not None and not len(row_weights):
        raise ValueError("All weights are zero. Give some rows a positive weight.")
    classes, labels = read_classes(column)
    frame, labels, row_weights = labelled_only(frame, labels, row_weights)
    numbering = [name for name in frame.columns.tolist() if numbers_the_rows(name, frame)]
    warn_of_row_numbers(numbering)
    frame = frame.drop(columns=numbering) if numbering else frame
    schema = Schema.of(frame)
    whole_array = isinstance(data, np.ndarray) and data.shape == frame.shape
    return Dataset(schema, classes, schema.read(data if whole_array else frame).kept(), labels, row_weights)


def informative_rows(frame: pd.DataFrame) -> pd.Index:
    """The rows that are not wholly empty."""
    present = frame.notna().to_numpy(copy=True)
    for j, (_, column) in enumerate(frame.items() if len(frame) else ()):
        if not is_plain_number(column):
            present[:, j] &= (column.astype(str).str.strip() != "").to_numpy(bool)
    return frame.index[present.any(axis=1)]


def warn_of_unlabelled(count: int, first: list[object]) -> None:
    if count:
        warn(
            f"Left out {counted(count, 'row')} with no label: {listed(first)}{', …' * (count > len(first))}."
        )


def numbers_the_rows(name: Hashable, frame: pd.DataFrame) -> bool:
    """Whether a column is named like an identifier, and holds whole numbers that all differ."""
    if not (isinstance(name, str) and _IDENTIFIER.fullmatch(name) and is_plain_number(frame[name])):
        return False
    return frame[name].is_unique and not (frame[name] % 1).any()


def warn_of_row_numbers(names: list[Hashable]) -> None:
    """They tell the class of every row in a sorted file, and nothing about new ones."""
    if names:
        warn(
            f"Left out the column {listed(names)}, which numbers the rows. Make it the index (`index_col=0`), or "
            "rename it if it is a feature."
        )
