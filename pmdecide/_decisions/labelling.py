"""Labels in results, in a form that Parquet can hold.

A column of Parquet has one type, so it cannot hold the actions 0, 1 and "reject". Nor can pyarrow restore
columns that are named by categories, intervals or booleans. Such labels stay as they are in Python, and are
written as text. They are held as plain objects, because an extension type would change how pandas matches them.
"""

from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype

from pmdecide._math.arrays import Ints

# What `infer_dtype` calls the labels that pyarrow restores as names of columns, and those that it does as cells.
_FIT_FOR_NAMES = {"string", "integer", "floating", "datetime64", "empty"}
_FIT_FOR_CELLS = _FIT_FOR_NAMES | {"mixed-integer-float", "boolean", "date", "datetime"}


class _Cells(np.ndarray):
    """An array of objects that hands itself to Arrow as text, unless they are all of one type."""

    __array_priority__ = 1.0  # so that it lasts when pandas joins arrays

    def __array_wrap__(self, array: np.ndarray, context: object = None, return_scalar: bool = False) -> Any:
        """What is computed from the labels is a plain array or number."""
        return np.asarray(array)[()]

    def __arrow_array__(self, type: object = None) -> object:
        import pyarrow

        cells = np.asarray(self)
        is_mixed = cells.dtype == object and infer_dtype(cells) not in _FIT_FOR_CELLS
        if is_mixed or type in (pyarrow.string(), pyarrow.large_string()):
            return pyarrow.array(np.frompyfunc(str, 1, 1)(cells), type or pyarrow.string(), pd.isna(cells))
        return pyarrow.array(cells, type, from_pandas=True)


class Labels(pd.Index):
    """An index of objects that pyarrow takes for text. It would read the names False and True as True and True."""

    inferred_type = "unicode"

    @property
    def values(self) -> np.ndarray:
        return super().values.view(_Cells)


def _as_text_in_parquet(labels: pd.Index) -> Labels:
    index = pd.Index(labels.tolist(), object, name=labels.name, tupleize_cols=False)
    index.__class__ = Labels  # pandas' constructor makes only its own classes
    return index


def as_rows(labels: pd.Index) -> pd.Index:
    """`labels`, for the index of a result."""
    values = labels.categories if isinstance(labels, pd.CategoricalIndex) else labels
    is_fit = values.dtype.kind in "iufbM" or infer_dtype(values) in _FIT_FOR_CELLS
    return labels if is_fit else _as_text_in_parquet(labels)


def as_columns(labels: pd.Index) -> pd.Index:
    """`labels`, for the names of a result's columns."""
    if isinstance(labels, pd.CategoricalIndex):
        labels = labels.astype(labels.categories.dtype)
    return labels if labels.inferred_type in _FIT_FOR_NAMES else _as_text_in_parquet(labels)


def as_cells(labels: pd.Index, positions: Ints, index: pd.Index) -> pd.Series:
    """The labels at these positions, as a column of a result."""
    labels = as_rows(labels)
    if isinstance(labels, Labels):
        return pd.Series(labels.values.take(positions), index, object, copy=False)
    return pd.Series(labels.take(positions), index, copy=False)


def like_the_target(labels: pd.Index, positions: Ints, index: pd.Index, name: str) -> pd.Series:
    """As `as_cells`, for a Series that stands beside the user's target, and so keeps that one's type."""
    if labels.dtype != object:
        return pd.Series(labels.take(positions), index, name=name, copy=False)
    return as_cells(labels, positions, index).rename(name)


def by_label(table: pd.DataFrame) -> pd.DataFrame:
    """A copy of a small table whose index, columns or cells may hold labels."""
    table = table.copy()
    for j, dtype in enumerate(table.dtypes):
        if dtype == np.dtype(object):
            cells = table.iloc[:, j].to_numpy().view(_Cells)
            table.isetitem(j, pd.Series(cells, table.index, object))
    if isinstance(table.index, pd.MultiIndex):
        table.index = table.index.set_levels([as_rows(level) for level in table.index.levels])
    else:
        table.index = as_rows(table.index)
    table.columns = as_columns(table.columns)
    return table
