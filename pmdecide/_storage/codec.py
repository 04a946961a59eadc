"""Users' labels and stated values as JSON, with their types. Reading builds only the types named here."""

import math
from collections.abc import Callable, Hashable, Mapping, Sequence
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from pmdecide._messages import quoted
from pmdecide._models.stored import Json


class _Tag(NamedTuple):
    """The types that a tag covers, how to take one apart, and how to build it from the parts."""

    types: type | tuple[type, ...]
    parts: Callable[[Any], list[object]]
    build: Callable[..., object]


def _mapping(keys: list[Hashable], values: list[object]) -> dict[Hashable, object]:
    return dict(zip(keys, values, strict=True))


def _array(values: list[object], dtype: str, shape: list[int]) -> np.ndarray:
    return np.array(values, dtype).reshape(shape)


def _index(values: list[Hashable], dtype: str, name: Hashable) -> pd.Index:
    return pd.Index(values, dtype, name=name, tupleize_cols=False)


def _timestamp(text: str, zone: str | None) -> pd.Timestamp:
    return pd.Timestamp(text).tz_convert(zone) if zone else pd.Timestamp(text)


def _datetime(text: str, zone: str | None) -> datetime:
    return _timestamp(text, zone).to_pydatetime()


def _moment_and_zone(moment: datetime) -> list[object]:
    return [moment.isoformat(), None if moment.tzinfo is None else str(moment.tzinfo)]


def _frame(
    rows: list[list[object]], index: pd.Index, columns: pd.Index, dtypes: Sequence[str] = ()
) -> pd.DataFrame:
    frame = pd.DataFrame(rows, index, columns)
    return frame.astype(dict(zip(columns, dtypes, strict=False)))


def _frame_parts(frame: pd.DataFrame) -> list[object]:
    return [frame.to_numpy().tolist(), frame.index, frame.columns, [str(dtype) for dtype in frame.dtypes]]


# The tags and the order of their parts are the file format. Subclasses come before their parents.
_TAGS = {
    "tuple": _Tag(tuple, list, lambda *parts: parts),
    "mapping": _Tag(Mapping, lambda v: [list(v), list(v.values())], _mapping),
    "float": _Tag(float, lambda v: [repr(v)], float),
    "range": _Tag(range, lambda v: [v.start, v.stop, v.step], range),
    "array": _Tag(np.ndarray, lambda v: [v.tolist(), str(v.dtype), list(v.shape)], _array),
    "range_index": _Tag(
        pd.RangeIndex, lambda v: [v.start, v.stop, v.step, None, False, v.name], pd.RangeIndex
    ),
    "multi_index": _Tag(
        pd.MultiIndex, lambda v: [v.tolist(), None, list(v.names)], pd.MultiIndex.from_tuples
    ),
    "categorical_index": _Tag(
        pd.CategoricalIndex,
        lambda v: [v.tolist(), v.categories, v.ordered, None, False, v.name],
        pd.CategoricalIndex,
    ),
    "index": _Tag(pd.Index, lambda v: [v.tolist(), str(v.dtype), v.name], _index),
    "series": _Tag(pd.Series, lambda v: [v.tolist(), v.index, str(v.dtype), v.name], pd.Series),
    "frame": _Tag(pd.DataFrame, _frame_parts, _frame),
    "interval": _Tag(pd.Interval, lambda v: [v.left, v.right, v.closed], pd.Interval),
    "period": _Tag(pd.Period, lambda v: [str(v), v.freqstr], pd.Period),
    "missing": _Tag((type(pd.NA), type(pd.NaT)), lambda v: [], lambda: None),
    "timestamp": _Tag(pd.Timestamp, _moment_and_zone, _timestamp),
    "datetime": _Tag(datetime, _moment_and_zone, _datetime),
    "timedelta": _Tag(pd.Timedelta, lambda v: [v.isoformat()], pd.Timedelta),
    "duration": _Tag(timedelta, lambda v: [v.days, v.seconds, v.microseconds], timedelta),
    "date": _Tag(date, lambda v: [v.isoformat()], date.fromisoformat),
    "time": _Tag(time, lambda v: [v.isoformat()], time.fromisoformat),
    "decimal": _Tag(Decimal, lambda v: [str(v)], Decimal),
    "bytes": _Tag(bytes, lambda v: [v.hex()], bytes.fromhex),
}


def encode(value: object) -> Json:
    """Text, finite numbers, booleans, None and lists stand for themselves, and all else gets a tag."""
    if isinstance(value, np.generic):
        value = pd.Series([value]).item() if value.dtype.kind in "mM" else value.item()
    if value is None or type(value) is str or type(value) is int or type(value) is bool:
        return value
    if type(value) is float and math.isfinite(value):
        return value
    if isinstance(value, list):
        return [encode(item) for item in value]
    for name, tag in _TAGS.items():
        if isinstance(value, tag.types):
            return {"value": name, "parts": encode(tag.parts(value))}
    raise TypeError(
        f"{quoted(value)} is a {type(value).__name__}, which a file cannot hold. Use text, numbers, "
        "booleans or dates as labels and names."
    )


def decode(node: Json) -> Any:
    """What `encode` was given."""
    match node:
        case list():
            return [decode(item) for item in node]
        case {"value": str(name), "parts": parts}:
            return _TAGS[name].build(*decode(parts))
    return node
