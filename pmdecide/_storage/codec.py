"""Values as JSON, with their arrays set apart. Reading builds only the types named here."""

from collections.abc import Callable, Mapping
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from pmdecide._math.arrays import Floats
from pmdecide._messages import quoted
from pmdecide._storage.records import RECORDS

_NAMES = {kind: name for name, (kind, _) in RECORDS.items()}


def _index(values: list[Any], dtype: str, name: Any) -> pd.Index:
    return pd.Index(values, dtype, name=name, tupleize_cols=False)


def _timestamp(text: str, zone: str | None) -> pd.Timestamp:
    return pd.Timestamp(text).tz_convert(zone) if zone else pd.Timestamp(text)


# For each name: the types that it covers, how to take one apart, and how to build it from the parts.
# Subclasses come before their parents.
_VALUES: dict[str, tuple[Any, Callable[[Any], Any], Callable[..., Any]]] = {
    "tuple": (tuple, list, lambda *parts: parts),
    "mapping": (Mapping, lambda v: [list(v), list(v.values())], lambda k, v: dict(zip(k, v, strict=True))),
    "float": (float, lambda v: [repr(v)], float),
    "range_index": (pd.RangeIndex, lambda v: [v.start, v.stop, v.step, None, False, v.name], pd.RangeIndex),
    "multi_index": (pd.MultiIndex, lambda v: [v.tolist(), None, list(v.names)], pd.MultiIndex.from_tuples),
    "categorical_index": (
        pd.CategoricalIndex,
        lambda v: [v.tolist(), v.categories, v.ordered, None, False, v.name],
        pd.CategoricalIndex,
    ),
    "index": (pd.Index, lambda v: [v.tolist(), str(v.dtype), v.name], _index),
    "series": (pd.Series, lambda v: [v.tolist(), v.index], pd.Series),
    "frame": (pd.DataFrame, lambda v: [v.to_numpy().tolist(), v.index, v.columns], pd.DataFrame),
    "interval": (pd.Interval, lambda v: [v.left, v.right, v.closed], pd.Interval),
    "period": (pd.Period, lambda v: [str(v), v.freqstr], pd.Period),
    "missing": ((type(pd.NA), type(pd.NaT)), lambda v: [], lambda: None),
    "timestamp": (datetime, lambda v: [v.isoformat(), v.tzinfo and str(v.tzinfo)], _timestamp),
    "timedelta": (timedelta, lambda v: [pd.Timedelta(v).isoformat()], pd.Timedelta),
    "date": (date, lambda v: [v.isoformat()], date.fromisoformat),
    "time": (time, lambda v: [v.isoformat()], time.fromisoformat),
    "decimal": (Decimal, lambda v: [str(v)], Decimal),
    "bytes": (bytes, lambda v: [v.hex()], bytes.fromhex),
}


class Writer:
    """`arrays` collects every numeric array, flat and in order. `groups` names Datasets, by their `id`."""

    def __init__(self, groups: Mapping[int, str]) -> None:
        self.arrays: list[Floats] = []
        self._group_names, self._size = groups, 0
        self._written: dict[int, tuple[int, Any]] = {}

    def __call__(self, value: Any) -> Any:
        value = value.item() if isinstance(value, np.generic) else value
        if value is None or type(value) in (str, int, bool) or (type(value) is float and np.isfinite(value)):
            return value
        if isinstance(value, list | range):
            return [self(item) for item in value]
        if isinstance(value, xr.Dataset):
            return {"group": self._group_names.get(id(value))}
        if id(value) in self._written:
            return {"same": self._written[id(value)][0]}
        if isinstance(value, np.ndarray):
            return self._array(value)
        if (name := _NAMES.get(type(value))) is not None:
            number = len(self._written)
            self._written[id(value)] = number, value
            fields = {field: self(getattr(value, field)) for field in RECORDS[name][1].split()}
            return {"record": name, "number": number, "fields": fields}
        for name, (kinds, parts, _) in _VALUES.items():
            if isinstance(value, kinds):
                return {"value": name, "parts": self(parts(value))}
        raise TypeError(
            f"{quoted(value)} is a {type(value).__name__}, which a file cannot hold. Use text, numbers, "
            "booleans or dates as labels and names."
        )

    def _array(self, array: np.ndarray) -> Any:
        if array.dtype.kind not in "iufb":
            return self(array.tolist())
        self.arrays.append(array.astype(float).ravel())
        self._size += array.size
        return {"array": self._size - array.size, "shape": array.shape, "dtype": array.dtype.name}


class Reader:
    def __init__(self, numbers: Floats, groups: Mapping[str, xr.Dataset]) -> None:
        self._numbers, self._groups = numbers, groups
        self._read: dict[int, Any] = {}

    def __call__(self, node: Any) -> Any:
        match node:
            case list():
                return [self(item) for item in node]
            case {"array": start, "shape": shape, "dtype": dtype}:
                return self._numbers[start : start + int(np.prod(shape))].reshape(shape).astype(dtype)
            case {"group": name}:
                return xr.Dataset() if name is None else self._groups[name]
            case {"same": number}:
                return self._read[number]
            case {"record": name, "number": number, "fields": fields}:
                self._read[number] = RECORDS[name][0](**{key: self(part) for key, part in fields.items()})
                return self._read[number]
            case {"value": name, "parts": parts}:
                return _VALUES[name][2](*self(parts))
        return node
