"""Whatever the user calls a table or a column, as pandas."""

from collections.abc import Mapping
from typing import Any, TypeGuard

import numpy as np
import pandas as pd

from pmdecide._messages import listed, quoted
from pmdecide._types import Column, Label, Table

# These are told at once from other libraries' tables, so that only those pay for importing narwhals.
_FAMILIAR = (pd.DataFrame, pd.Series, np.ndarray, np.generic, str, int, float, list, tuple, dict, type(None))


def tidy(label: Label) -> Label:
    """A label or a name without the spaces around it."""
    return label.strip() if isinstance(label, str) else label


def is_name(value: object) -> TypeGuard[Label]:
    """Whether an argument names a column, as opposed to holding its values."""
    if isinstance(value, tuple):  # the name of a column under a MultiIndex
        return True
    is_hashable = type(value).__hash__ is not None
    return is_hashable and not is_foreign(value) and n_dimensions(value) == 0


def n_dimensions(value: Any) -> int:
    """`np.ndim`, which takes any object although its signature names only arrays and numbers."""
    return np.ndim(value)


def is_dask(data: object) -> bool:
    """Whether `data` is a Dask DataFrame or Series. This does not import Dask."""
    return hasattr(type(data), "__dask_graph__") and hasattr(type(data), "map_partitions")


def is_foreign(data: Any) -> bool:
    """Whether `data` is a DataFrame or a Series of a library other than pandas, such as polars or Arrow."""
    if isinstance(data, _FAMILIAR):
        return False
    import narwhals as nw

    wrapped = nw.from_native(data, pass_through=True, allow_series=True)
    is_arrow_stream = hasattr(type(data), "__arrow_c_stream__") and hasattr(type(data), "schema")
    return isinstance(wrapped, nw.DataFrame | nw.LazyFrame | nw.Series) or is_arrow_stream


def as_pandas(data: Any) -> Any:
    """Another library's DataFrame or Series as pandas', computed if it is lazy. All else stays as it is."""
    if not is_foreign(data):
        return data
    if is_dask(data):
        raise TypeError(
            "Only the rows of `fit`, `update`, `predict_proba`, `predict`, `novelty` and `decide` may be on "
            "Dask. Call `.compute()` first."
        )
    import narwhals as nw

    table = nw.from_native(data, pass_through=True, allow_series=True)
    if isinstance(table, nw.Series):
        return as_pandas(table.to_frame()).iloc[:, 0].rename(table.name or None)
    if isinstance(table, nw.LazyFrame):
        table = table.collect()
    elif not isinstance(table, nw.DataFrame):
        table = nw.from_arrow(data, backend="pyarrow")
    if not table.implementation.is_polars():
        return table.to_pandas()
    # Polars' own conversion needs pyarrow, and copies every column.
    frame = pd.DataFrame({column.name: column.to_numpy() for column in table.iter_columns()}, copy=False)
    for name, dtype in table.schema.items():
        if isinstance(dtype, nw.Enum | nw.Categorical):
            frame[name] = pd.Categorical(frame[name], getattr(dtype, "categories", None))
    return frame


def _is_list_of_records(data: object) -> bool:
    return isinstance(data, list) and len(data) > 0 and isinstance(data[0], Mapping)


def as_frame(data: Table) -> pd.DataFrame:
    """A DataFrame with tidy, distinct column names, which shares `data`'s memory where it can.

    An array's columns are named 0, 1, …
    """
    data = as_pandas(data)
    if isinstance(data, pd.DataFrame | pd.Series):
        frame = data if isinstance(data, pd.DataFrame) else data.to_frame()
    elif isinstance(data, Mapping) or _is_list_of_records(data):
        frame = pd.DataFrame(data)
    else:
        frame = _array_as_frame(data)
    return _with_tidy_names(frame)


def is_one_value(value: object) -> bool:
    return isinstance(value, str | float | int) or n_dimensions(value) == 0


def as_one_row(cells: Mapping[Label, object]) -> pd.DataFrame:
    """Its columns hold objects, since finding a type for each would take longer than deciding."""
    values = (cell[()] if isinstance(cell, np.ndarray) else cell for cell in cells.values())
    row = np.fromiter(values, object, len(cells))[None]
    names = pd.Index(list(cells), object, tupleize_cols=False)
    return _with_tidy_names(pd.DataFrame(row, pd.RangeIndex(1), names, object, copy=False))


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
    column = as_pandas(values)
    if isinstance(column, pd.Series):
        return column
    shape = np.shape(column)
    if len(shape) == 2 and shape[1] == 1:
        return column.iloc[:, 0] if isinstance(column, pd.DataFrame) else as_series(np.ravel(column))
    if len(shape) != 1:
        raise ValueError(f"Expected one value per row, but got an array of shape {shape}.")
    return pd.Series(column, copy=False)


def per_row(values: Column, index: pd.Index, what: str, by_index: bool = True) -> pd.Series:
    """`values` in the order of `index`.

    A pandas object is matched by its own index, unless `by_index` is false. The rest is matched by position.
    """
    column = as_series(values)
    has_index = isinstance(values, pd.Series | pd.DataFrame)
    if by_index and has_index and not column.index.equals(index):
        return reindexed(column, index, what)
    if len(column) != len(index):
        raise ValueError(
            f"There are {len(index):,} rows but {len(column):,} values in {what}. Give one per row."
        )
    return column


def column_of(frame: pd.DataFrame | None, name: Label, what: str) -> pd.Series:
    """The column called `name`. `frame` is None where the rows came as probabilities alone."""
    if frame is None:
        raise ValueError(
            f"{what} names the column {quoted(name)}, but probabilities have no columns. Pass the rows to "
            "`pmd.decide` as `data=`, or give the values themselves, as a Series."
        )
    if tidy(name) not in frame.columns:
        raise ValueError(
            f"{what} names the column {quoted(name)}, but the rows have {listed(frame.columns)}. Add it, or give "
            "the values themselves, as a Series."
        )
    return frame[tidy(name)]


def named_or_given(
    values: Column, frame: pd.DataFrame | None, index: pd.Index, what: str, partial: bool = False
) -> pd.Series:
    """A value for each row of `index`: from the column of `frame` that `values` names, or as in `per_row`.

    If `partial`, a Series may cover only some of the rows, as long as it has no others.
    """
    # A tuple may name a column, but one with a value for each row is taken for the values.
    is_tuple_of_values = isinstance(values, tuple) and len(values) == len(index)
    if is_name(values) and not is_tuple_of_values:
        return column_of(frame, values, what)
    if (
        partial
        and isinstance(values, pd.Series)
        and values.index.is_unique
        and _covers_a_part(values.index, index)
    ):
        return values.astype(object).reindex(index)
    return per_row(values, index, what)


def _covers_a_part(part: pd.Index, index: pd.Index) -> bool:
    return len(part) < len(index) and index.is_unique and bool(part.isin(index).all())


def reindexed[T: (pd.Series, pd.DataFrame)](column: T, index: pd.Index, what: str) -> T:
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
