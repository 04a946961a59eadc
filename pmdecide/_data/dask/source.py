"""Training rows that lie in the partitions of a Dask DataFrame."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, replace
from functools import partial, reduce
from operator import add
from typing import Any, Self

import dask
import numpy as np
import pandas as pd

from pmdecide._data.dask.survey import Survey
from pmdecide._data.dataset import Dataset, LabelledBlock, joined, sample_ordinals
from pmdecide._data.frames import is_name
from pmdecide._data.labels import encode_labels
from pmdecide._data.reading import split_table
from pmdecide._data.schema import Schema
from pmdecide._math.arrays import Floats, Ints

_FAN_IN = 8
_TARGET, _WEIGHTS = "the target", "the weights"  # names for columns that came as Series


def _tree_sum(parts: list[Any]) -> Any:
    while len(parts) > 1:
        parts = [dask.delayed(reduce)(add, parts[i : i + _FAN_IN]) for i in range(0, len(parts), _FAN_IN)]
    return parts[0].compute()


@dataclass(frozen=True, eq=False)
class _Reader:
    """What a worker needs to turn a partition into training rows."""

    target: Hashable
    weights: Hashable | None
    schema: Schema
    classes: pd.Index
    fences: Floats | None = None

    def read(self, partition: pd.DataFrame) -> Dataset:
        frame, column, weights = split_table(partition, self.target, self.weights)
        labels = encode_labels(column, self.classes, "The target")
        if not (keep := labels >= 0).all():
            frame, labels, weights = frame[keep], labels[keep], None if weights is None else weights[keep]
        rows = replace(self.schema.read(frame), fences=self.fences, frame=None)
        return Dataset(self.schema, self.classes, rows, labels, weights)

    def total(self, partition: pd.DataFrame, summarise: Callable[[LabelledBlock], Any]) -> Any:
        return self.read(partition).total(summarise)

    def pick(self, partition: pd.DataFrame, ordinals: list[Ints]) -> Dataset:
        rows = self.read(partition)
        return rows.take(rows.positions_of(ordinals))


@dataclass(frozen=True, eq=False)
class DaskSource:
    """Meets the `DataSource` protocol. `counts` `(partitions, K)` lets it draw the sample that memory would."""

    partitions: list[Any]
    reader: _Reader
    counts: Ints
    _samples: dict[int, Dataset]

    @classmethod
    def read(cls, data: Any, target: Any, weights: Any, known: tuple[Schema, pd.Index] | None = None) -> Self:
        """`known` are the schema and the classes of a fit that these rows are to join."""
        data, target = _with_column(data.to_frame() if data.ndim == 1 else data, target, _TARGET)
        data, weights = (data, None) if weights is None else _with_column(data, weights, _WEIGHTS)
        partitions = data.to_delayed()
        examine = dask.delayed(partial(Survey.of, categorical=tuple(known[0].categorical) if known else ()))
        survey = _tree_sum([examine(part, target, weights) for part in partitions])
        schema, classes, counts = survey.conclusions(known)
        return cls(partitions, _Reader(target, weights, schema, classes), counts, {})

    @property
    def schema(self) -> Schema:
        return self.reader.schema

    @property
    def classes(self) -> pd.Index:
        return self.reader.classes

    def __len__(self) -> int:
        return int(self.counts.sum())

    def total(self, summarise: Callable[[LabelledBlock], Any], label: str | None = None) -> Any:
        work = dask.delayed(self.reader.total)
        return _tree_sum([work(part, summarise) for part, own in self._occupied()])

    def _occupied(self) -> list[tuple[Any, Ints]]:
        """Each partition that has rows, and how many of each class come before it."""
        before = np.cumsum(self.counts, axis=0) - self.counts
        return [(self.partitions[p], before[p]) for p in np.flatnonzero(self.counts.any(axis=1))]

    def sample(self, most: int) -> Dataset:
        if most not in self._samples:
            totals, occupied = self.counts.sum(axis=0), self._occupied()
            ordinals = sample_ordinals(totals, most)
            stops = [*(before for _, before in occupied[1:]), totals]
            picks = [
                dask.delayed(self.reader.pick)(
                    part, [o[(a <= o) & (o < b)] - a for o, a, b in zip(ordinals, start, stop, strict=True)]
                )
                for (part, start), stop in zip(occupied, stops, strict=True)
            ]
            self._samples[most] = joined(list(dask.compute(*picks)))
        return self._samples[most]

    def fenced(self, fences: Floats) -> Self:
        return replace(self, reader=replace(self.reader, fences=fences), _samples={})


def _with_column(data: Any, values: Any, what: str) -> tuple[Any, Hashable]:
    """The table with `values` among its columns, and that column's name."""
    if dask.is_dask_collection(values) and hasattr(values, "name") and hasattr(values, "to_frame"):
        name = what if values.name is None else values.name
        return data.drop(columns=[name], errors="ignore").assign(**{what: values}).rename(
            columns={what: name}
        ), name
    if dask.is_dask_collection(values) or not is_name(values):
        raise TypeError(f"With a Dask DataFrame, {what} must be a column's name or a Dask Series.")
    return data, values
