"""The features that a fit knows, and the reading of any table against them."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from pmdecide._data.columns import read_levels, read_numbers
from pmdecide._data.features import FeatureTable
from pmdecide._data.frames import as_frame, tidy
from pmdecide._data.levels import UNSEEN, distinct, folded, recode
from pmdecide._math.arrays import Floats, Ints
from pmdecide._messages import listed, quoted, warn

MOST_FEATURES = 5000
_CELLS_READ_AT_ONCE = 2**16


@dataclass(frozen=True, eq=False)
class Schema:
    """The names of the numeric features, and the levels of the categorical ones."""

    numeric: tuple[Hashable, ...]
    categorical: Mapping[Hashable, tuple[Any, ...]]

    @classmethod
    def of(cls, frame: pd.DataFrame) -> Self:
        pairs = zip(frame.columns.tolist(), frame.dtypes.tolist(), strict=True)
        return cls.of_columns(
            {name: None if _is_native(dtype) else (frame[name], None) for name, dtype in pairs}
        )

    @classmethod
    def of_columns(cls, columns: Mapping[Hashable, tuple[pd.Series, Ints | None] | None]) -> Self:
        """From each column's values and their repeats, as `read_levels` takes them; None for plain numbers."""
        if not columns:
            raise ValueError("The table has no columns besides the target. Add at least one feature.")
        if len(columns) > MOST_FEATURES:
            raise ValueError(
                f"The table has {len(columns):,} features; the limit is {MOST_FEATURES:,}. Select or "
                "project features first."
            )
        levels = {
            name: None if values is None else read_levels(name, *values) for name, values in columns.items()
        }
        numeric = tuple(name for name, found in levels.items() if found is None)
        return cls(numeric, {name: tuple(found) for name, found in levels.items() if found is not None})

    @property
    def features(self) -> tuple[Hashable, ...]:
        return (*self.numeric, *self.categorical)

    def read(self, data: Any) -> FeatureTable:
        """New rows. Columns are found by name; their order and any extra ones do not matter."""
        frame = self.table(data)
        where = {name: position for position, name in enumerate(frame.columns.tolist())}
        absent = [name for name in self.features if name not in where]
        if absent:
            raise ValueError(
                f"The data lacks the column {listed(absent)}; it has {listed(frame.columns)}. Add it, "
                "filled with NaN if it was not measured."
            )
        codes = np.empty((len(self.categorical), len(frame)), np.int16)
        for row, (name, levels) in enumerate(self.categorical.items()):
            codes[row] = _read_codes(name, frame[name], levels)
        wanted = [where[name] for name in self.numeric]
        return FeatureTable(frame.index, self.numeric, self._numbers(data, frame, wanted), codes, frame=frame)

    def _numbers(self, data: Any, frame: pd.DataFrame, wanted: list[int]) -> Floats | tuple[Floats, ...]:
        whole = wanted == list(range(frame.shape[1]))
        if whole and type(data) is np.ndarray and data.ndim == 2 and _is_native(data.dtype):
            return data.T
        dtypes = frame.dtypes.tolist()
        if len(frame) * len(wanted) <= _CELLS_READ_AT_ONCE and all(_is_native(dtypes[j]) for j in wanted):
            return (frame if whole else frame.take(wanted, axis=1)).to_numpy(float).T
        return tuple(read_numbers(name, frame[name]) for name in self.numeric)

    def _is_one_row(self, series: pd.Series) -> bool:
        """As opposed to the column of a lone feature."""
        if len(self.features) != 1:
            return True
        (name,) = self.features
        return tidy(series.name) != name and isinstance(name, str) and name in series.index

    def table(self, data: Any) -> pd.DataFrame:
        """`data` as a table; one row may come as a Series, a mapping or a flat array."""
        features = self.features
        if isinstance(data, pd.Series) and self._is_one_row(data):
            return as_frame(data.to_frame().T.infer_objects())
        if isinstance(data, Mapping) and all(np.ndim(value) == 0 for value in data.values()):
            return as_frame([data])
        frame = as_frame([data] if np.isscalar(data) and not isinstance(data, str) else data)
        if hasattr(data, "columns") or not isinstance(frame.columns, pd.RangeIndex):
            return frame
        if frame.shape == (len(features), 1) and np.ndim(data) == 1:
            frame = frame.T.infer_objects()
        if frame.shape[1] == 1 == len(features):
            return frame.set_axis(list(features), axis=1)
        if not all(isinstance(name, int) for name in features):
            raise TypeError(
                f"The features have names ({listed(features)}) and an array has none. Pass a DataFrame, "
                "such as `pd.DataFrame(array, columns=[...])`; an order is never assumed."
            )
        if features and frame.shape[1] != len(features) and {*features} == {*range(len(features))}:
            raise ValueError(
                f"The array has {frame.shape[1]} columns, but the model has {len(features)} features."
            )
        return frame


def _is_native(dtype: object) -> bool:
    return isinstance(dtype, np.dtype) and dtype.kind in "iuf"


def _read_codes(name: Hashable, column: pd.Series, levels: tuple[Any, ...]) -> Ints:
    codes, values = distinct(column)
    recoded = recode(codes, values, levels)
    unseen = [values[code] for code in np.unique(codes[recoded == UNSEEN])]
    alike = {folded(level): level for level in levels} if unseen else {}
    near = [value for value in unseen if folded(value) in alike]
    if near:
        warn(
            f"Column {quoted(name)} has {listed(near)}, which differ only in letter case or typing from the training "
            f"levels {listed(alike[folded(value)] for value in near)}. They count as missing; "
            "respell them if they mean the same."
        )
    return recoded
