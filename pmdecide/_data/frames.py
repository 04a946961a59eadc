"""Whatever the user calls a table or a column, as pandas."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from pmdecide._messages import listed


def tidy(label: Any) -> Any:
    """A label or a name without the spaces around it."""
    return label.strip() if isinstance(label, str) else label


def _from_polars(data: object) -> bool:
    return type(data).__module__.startswith("polars.")


def is_dask(data: object) -> bool:
    return type(data).__module__.startswith("dask.dataframe")


def as_frame(data: Any) -> pd.DataFrame:
    """A DataFrame that shares `data`'s memory where it can. An array's columns are named 0, 1, …"""
    if isinstance(data, pd.DataFrame):
        frame = data
    elif _from_polars(data) and hasattr(data, "get_columns"):
        frame = pd.DataFrame({column.name: as_series(column) for column in data.get_columns()}, copy=False)
    elif is_dask(data):
        raise TypeError(
            "Only `fit`, `update`, `predict_proba`, `predict` and `decide` take a Dask DataFrame. "
            "Call `.compute()` first."
        )
    elif isinstance(data, pd.Series) or _from_polars(data):
        frame = as_series(data).to_frame()
    elif isinstance(data, Mapping) or (isinstance(data, list) and data and isinstance(data[0], Mapping)):
        frame = pd.DataFrame(data)
    else:
        frame = _array_frame(data)
    if not frame.columns.is_unique or any(name != tidy(name) for name in frame.columns.tolist()):
        frame = frame.rename(columns=tidy)
        if not frame.columns.is_unique:
            repeated = frame.columns[frame.columns.duplicated()].unique()
            raise ValueError(f"Duplicate column names: {listed(repeated)}. Rename or drop the repeats.")
    return frame


def _array_frame(data: Any) -> pd.DataFrame:
    if hasattr(data, "toarray"):
        raise TypeError("Sparse data is not supported. Pass `data.toarray()`.")
    if np.ma.isMaskedArray(data):
        return pd.DataFrame(data)
    # NumPy would turn the numbers of a list that also holds text into text.
    array = np.array(data, dtype=object) if isinstance(data, list | tuple) else np.asarray(data)
    if array.dtype.names:
        return pd.DataFrame(array)
    if array.ndim not in (1, 2):
        raise TypeError(
            f"Expected a DataFrame or an array of rows by features, but got {type(data).__name__} "
            f"with {array.ndim} dimensions."
        )
    frame = pd.DataFrame(array, copy=False)
    return frame.infer_objects() if array.dtype == object else frame


def as_series(values: Any) -> pd.Series:
    if isinstance(values, pd.Series):
        return values
    if _from_polars(values) and hasattr(values, "dtype"):
        kind = type(values.dtype).__name__
        column = pd.Series(values.to_numpy(), name=values.name, copy=False)
        if kind == "Enum":
            return column.astype(pd.CategoricalDtype(values.dtype.categories.to_list()))
        return column.astype("category") if kind == "Categorical" else column
    if np.ndim(values) == 2 and np.shape(values)[1] == 1:
        return as_frame(values).iloc[:, 0] if hasattr(values, "columns") else as_series(np.ravel(values))
    if np.ndim(values) != 1:
        raise ValueError(f"Expected one value per row, but got an array of shape {np.shape(values)}.")
    return pd.Series(values, copy=False)


def per_row(values: Any, index: pd.Index, what: str, by_index: bool = True) -> pd.Series:
    """`values` in the order of `index`: a pandas object is matched by its index, the rest by position."""
    column = as_series(values)
    if by_index and isinstance(values, pd.Series | pd.DataFrame) and not column.index.equals(index):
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
    if len(column) != len(index):
        raise ValueError(
            f"There are {len(index):,} rows but {len(column):,} values in {what}. Give one per row."
        )
    return column


def is_name(value: Any) -> bool:
    """Whether an argument names a column, as opposed to holding its values."""
    return isinstance(value, tuple) or (np.ndim(value) == 0 and type(value).__hash__ is not None)
