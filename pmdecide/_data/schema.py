"""The features that a fit knows, and the reading of any table against them."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from pmdecide._data.columns import read_levels, read_numbers
from pmdecide._data.features import FeatureTable
from pmdecide._data.frames import as_frame, n_dimensions, tidy
from pmdecide._data.levels import UNSEEN, CountedColumn, distinct, folded, recode, values_in_rows
from pmdecide._math.arrays import Floats, Ints
from pmdecide._messages import listed, quoted, warn
from pmdecide._types import Label, Table

MOST_FEATURES = 5000  # one covariance matrix of this size takes 200 MB

_CELLS_READ_AT_ONCE = 2**16  # up to here, one copy of a table is quicker than a view of each column


@dataclass(frozen=True, eq=False)
class Schema:
    """The names of the numeric features, and the levels of each categorical one."""

    numeric: tuple[Label, ...]
    categorical: Mapping[Label, tuple[Label, ...]]

    @classmethod
    def of(cls, frame: pd.DataFrame) -> Self:
        """The schema of a table in which every column is a feature."""
        columns: dict[Label, CountedColumn | None] = {}
        for name, dtype in zip(frame.columns.tolist(), frame.dtypes.tolist(), strict=True):
            columns[name] = None if _is_numpy_number(dtype) else CountedColumn(frame[name])
        return cls.of_columns(columns)

    @classmethod
    def of_columns(cls, columns: Mapping[Label, CountedColumn | None]) -> Self:
        """The schema of these columns. None stands for one whose type already shows that it is numeric."""
        if not columns:
            raise ValueError("The table has no columns besides the target. Add at least one feature.")
        if len(columns) > MOST_FEATURES:
            raise ValueError(
                f"The table has {len(columns):,} features; the limit is {MOST_FEATURES:,}. Select or "
                "project features first."
            )
        numeric = []
        categorical = {}
        for name, counted in columns.items():
            levels = None if counted is None else read_levels(name, counted.column, counted.repeats)
            if levels is None:
                numeric.append(name)
            else:
                categorical[name] = tuple(levels)
        return cls(tuple(numeric), categorical)

    @property
    def features(self) -> tuple[Label, ...]:
        """The names of all features, the numeric ones first."""
        return (*self.numeric, *self.categorical)

    def read(self, data: Table) -> FeatureTable:
        """The features of new rows. Columns are found by name; their order and any extra ones do not matter."""
        frame = self.table(data)
        position_of = {name: position for position, name in enumerate(frame.columns.tolist())}
        absent = [name for name in self.features if name not in position_of]
        if absent:
            raise ValueError(
                f"The data lacks the column {listed(absent)}; it has {listed(frame.columns)}. Add it, "
                "filled with NaN if it was not measured."
            )
        codes = np.empty((len(self.categorical), len(frame)), np.int16)
        for j, (name, levels) in enumerate(self.categorical.items()):
            codes[j] = _read_codes(name, frame[name], levels)
        numeric_positions = [position_of[name] for name in self.numeric]
        numbers = self._read_numbers(data, frame, numeric_positions)
        return FeatureTable(frame.index, self.numeric, numbers, codes, frame=frame)

    def _read_numbers(
        self, data: Table, frame: pd.DataFrame, positions: list[int]
    ) -> Floats | tuple[Floats, ...]:
        """The columns of `frame` at `positions`, in the cheapest form. `frame` was made from `data`."""
        is_whole_table = positions == list(range(frame.shape[1]))
        if is_whole_table and type(data) is np.ndarray and data.ndim == 2 and _is_numpy_number(data.dtype):
            return data.T
        dtypes = frame.dtypes.tolist()
        is_small = len(frame) * len(positions) <= _CELLS_READ_AT_ONCE
        if is_small and all(_is_numpy_number(dtypes[j]) for j in positions):
            numeric_columns = frame if is_whole_table else frame.take(positions, axis=1)
            return numeric_columns.to_numpy(float).T
        return tuple(read_numbers(name, frame[name]) for name in self.numeric)

    def table(self, data: Table) -> pd.DataFrame:
        """`data` as a table. One row may come as a Series, a mapping, a flat array or a lone number."""
        if isinstance(data, pd.Series) and self._is_one_row(data):
            return as_frame(data.to_frame().T.infer_objects())
        if isinstance(data, Mapping) and all(n_dimensions(value) == 0 for value in data.values()):
            return as_frame([data])
        is_lone_number = np.isscalar(data) and not isinstance(data, str)
        frame = as_frame([data] if is_lone_number else data)
        has_column_names = hasattr(data, "columns") or not isinstance(frame.columns, pd.RangeIndex)
        if has_column_names:
            return frame
        is_flat_row = frame.shape == (len(self.features), 1) and n_dimensions(data) == 1
        if is_flat_row:
            frame = frame.T.infer_objects()
        return self._match_unnamed_columns(frame)

    def _is_one_row(self, series: pd.Series) -> bool:
        """Whether a Series is one row, as opposed to the column of a lone feature."""
        if len(self.features) != 1:
            return True
        (name,) = self.features
        if tidy(series.name) == name:
            return False
        return isinstance(name, str) and name in series.index

    def _match_unnamed_columns(self, frame: pd.DataFrame) -> pd.DataFrame:
        """An array's columns are matched only to a lone feature, or to features that are numbered too."""
        features = self.features
        n_columns = frame.shape[1]
        if n_columns == 1 and len(features) == 1:
            return frame.set_axis(list(features), axis=1)
        if not all(isinstance(name, int) for name in features):
            raise TypeError(
                f"The features have names ({listed(features)}) and an array has none. Pass a DataFrame, "
                "such as `pd.DataFrame(array, columns=[...])`; an order is never assumed."
            )
        fitted_to_array = len(features) > 0 and set(features) == set(range(len(features)))
        if fitted_to_array and n_columns != len(features):
            raise ValueError(
                f"The array has {n_columns} columns, but the model has {len(features)} features."
            )
        return frame


def _is_numpy_number(dtype: object) -> bool:
    """Whether a column of this type is a NumPy array of integers or floats, and so needs no conversion."""
    return isinstance(dtype, np.dtype) and dtype.kind in "iuf"


def _read_codes(name: Label, column: pd.Series, levels: tuple[Label, ...]) -> Ints:
    """A categorical feature's codes `(n,)` into its training `levels`."""
    codes, values = distinct(column)
    level_codes = recode(codes, values, levels)
    unseen = values_in_rows(codes, values, level_codes == UNSEEN)
    if unseen:
        _warn_of_misspellings(name, unseen, levels)
    return level_codes


def _warn_of_misspellings(name: Label, unseen: list[Label], levels: tuple[Label, ...]) -> None:
    level_like = {folded(level): level for level in levels}
    misspelt = [value for value in unseen if folded(value) in level_like]
    if misspelt:
        intended = [level_like[folded(value)] for value in misspelt]
        warn(
            f"Column {quoted(name)} has {listed(misspelt)}, which differ only in letter case or typing from the "
            f"training levels {listed(intended)}. They count as missing; respell them if they mean the same."
        )
