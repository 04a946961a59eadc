"""Whatever the user calls a table or a column, as pandas."""

from collections.abc import Mapping
from typing import Any, Protocol, TypeGuard

import numpy as np
import pandas as pd

from pmdecide._messages import listed
from pmdecide._types import Column, Label, Table


class _PolarsSeries(Protocol):
    """What is used of a polars Series. The library is optional, and so is never imported."""

    name: str
    dtype: object

    def to_numpy(self) -> np.ndarray: ...


def tidy(label: Label) -> Label:
    """A label or a name without the spaces around it."""
    return label.strip() if isinstance(label, str) else label


def is_name(value: object) -> TypeGuard[Label]:
    """Whether an argument names a column, as opposed to holding its values."""
    if isinstance(value, tuple):  # the name of a column under a MultiIndex
        return True
    is_hashable = type(value).__hash__ is not None
    return n_dimensions(value) == 0 and is_hashable


def n_dimensions(value: Any) -> int:
    """`np.ndim`, which takes any object although its signature names only arrays and numbers."""
    return np.ndim(value)


def is_dask(data: object) -> bool:
    """Whether `data` is a Dask DataFrame or Series. This does not import Dask."""
    return type(data).__module__.startswith("dask.dataframe")


def _is_polars(data: object) -> bool:
    return type(data).__module__.startswith("polars.")


def _is_polars_series(data: object) -> TypeGuard[_PolarsSeries]:
    return _is_polars(data) and hasattr(data, "dtype")


def _is_list_of_records(data: object) -> bool:
    return isinstance(data, list) and len(data) > 0 and isinstance(data[0], Mapping)


def as_frame(data: Table) -> pd.DataFrame:
    """A DataFrame with tidy, distinct column names, which shares `data`'s memory where it can.

    An array's columns are named 0, 1, …
    """
    if isinstance(data, pd.DataFrame):
        frame = data
    elif _is_polars(data) and hasattr(data, "get_columns"):
        columns = {column.name: as_series(column) for column in data.get_columns()}
        frame = pd.DataFrame(columns, copy=False)
    elif is_dask(data):
        raise TypeError(
            "Only `fit`, `update`, `predict_proba`, `predict` and `decide` take a Dask DataFrame. "
            "Call `.compute()` first."
        )
    elif isinstance(data, pd.Series) or _is_polars(data):
        frame = as_series(data).to_frame()
    elif isinstance(data, Mapping) or _is_list_of_records(data):
        frame = pd.DataFrame(data)
    else:
        frame = _array_as_frame(data)
    return _with_tidy_names(frame)


def _array_as_frame(data: Table) -> pd.DataFrame:
    if hasattr(data, "toarray"):
        raise TypeError("Sparse data is not supported. Pass `data.toarray()`.")
    if np.ma.isMaskedArray(data):
        return pd.DataFrame(data)
    # NumPy would turn the numbers of a list that also holds text into text.
    array = np.array(data, dtype=object) if isinstance(data, list | tuple) else np.asarray(data)
    if array.dtype.names:  # a structured array names its own columns
        return pd.DataFrame(array)
    if array.ndim not in (1, 2):
        raise TypeError(
            f"Expected a DataFrame or an array of rows by features, but got {type(data).__name__} "
            f"with {array.ndim} dimensions."
        )
    frame = pd.DataFrame(array, copy=False)
    return frame.infer_objects() if array.dtype == object else frame


def _with_tidy_names(frame: pd.DataFrame) -> pd.DataFrame:
    has_untidy_name = any(name != tidy(name) for name in frame.columns.tolist())
    if frame.columns.is_unique and not has_untidy_name:
        return frame
    frame = frame.rename(columns=tidy)
    if not frame.columns.is_unique:
        repeated = frame.columns[frame.columns.duplicated()].unique()
        raise ValueError(f"Duplicate column names: {listed(repeated)}. Rename or drop the repeats.")
    return frame


def as_series(values: Column) -> pd.Series:
    """One value for each row, as a Series. A table or an array with a single column will do."""
    if isinstance(values, pd.Series):
        return values
    if _is_polars_series(values):
        return _polars_as_series(values)
    return _array_as_series(values)


def _array_as_series(values: Any) -> pd.Series:
    """From anything whose shape NumPy can tell, which is any object."""
    shape = np.shape(values)
    if len(shape) == 2 and shape[1] == 1:
        if hasattr(values, "columns"):
            return as_frame(values).iloc[:, 0]
        return as_series(np.ravel(values))
    if len(shape) != 1:
        raise ValueError(f"Expected one value per row, but got an array of shape {shape}.")
    return pd.Series(values, copy=False)


def _polars_as_series(values: _PolarsSeries) -> pd.Series:
    """The same values in pandas, where polars' two categorical types stay categorical."""
    column = pd.Series(values.to_numpy(), name=values.name, copy=False)
    dtype = values.dtype
    if type(dtype).__name__ == "Enum" and hasattr(dtype, "categories"):
        return column.astype(pd.CategoricalDtype(dtype.categories.to_list()))
    if type(dtype).__name__ == "Categorical":
        return column.astype("category")
    return column


def per_row(values: Column, index: pd.Index, what: str, by_index: bool = True) -> pd.Series:
    """`values` in the order of `index`.

    A pandas object is matched by its own index, unless `by_index` is false. The rest is matched by position.
    """
    column = as_series(values)
    has_index = isinstance(values, pd.Series | pd.DataFrame)
    if by_index and has_index and not column.index.equals(index):
        return _reindexed(column, index, what)
    if len(column) != len(index):
        raise ValueError(
            f"There are {len(index):,} rows but {len(column):,} values in {what}. Give one per row."
        )
    return column


def _reindexed(column: pd.Series, index: pd.Index, what: str) -> pd.Series:
    """`column.reindex(index)`, refused unless every row finds exactly one value."""
    if not column.index.is_unique:
        raise ValueError(
            f"The index of {what} has repeats and differs from the rows', so the two cannot be "
            "matched. Pass `.to_numpy()` to match by position."
        )
    absent = index[~index.isin(column.index)]
    if len(absent):
        raise ValueError(
            f"The index of {what} lacks rows {listed(absent)}. Give it the rows' index, or pass "
            "`.to_numpy()` to match by position."
        )
    return column.reindex(index)
