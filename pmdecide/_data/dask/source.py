"""Training rows that lie in the partitions of a Dask DataFrame."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial, reduce
from operator import add
from typing import Self

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
from dask.delayed import Delayed

from pmdecide._data.dask.fingerprints import unchanged
from pmdecide._data.dask.survey import Survey
from pmdecide._data.dataset import Dataset, LabelledBlock, Summable, joined, sample_ordinals
from pmdecide._data.frames import is_name
from pmdecide._data.labels import encode_labels
from pmdecide._data.reading import drop_unlabelled, split_table
from pmdecide._data.schema import Panel, Schema
from pmdecide._math.arrays import Bools, Floats, Ints
from pmdecide._types import Label

_FAN_IN = 8  # summaries that one task adds, so that no worker holds those of all partitions


@dataclass(frozen=True, eq=False)
class _PartitionReader:
    """What a worker needs to turn a partition into training rows. `target` and `weights` name columns."""

    target: Label
    weights: Label | None
    schema: Schema
    classes: pd.Index
    fences: Floats | None = None
    class_scale: Floats | None = None
    withheld: Bools | None = None

    def read(self, partition: pd.DataFrame) -> Dataset:
        """The partition's labelled rows. The survey has already warned of the others."""
        frame, target_column, weights = split_table(partition, self.target, self.weights)
        labels = encode_labels(target_column, self.classes, "The target")
        frame, labels, weights = drop_unlabelled(frame, labels, weights, quietly=True)
        rows = replace(self.schema.read(frame), fences=self.fences, frame=None)
        return Dataset(
            self.schema,
            self.classes,
            rows,
            labels,
            weights,
            class_scale=self.class_scale,
            withheld=self.withheld,
        )

    def total[T: Summable](self, partition: pd.DataFrame, summarise: Callable[[LabelledBlock], T]) -> T:
        """The sum of `summarise` over the partition's blocks."""
        return self.read(partition).total(summarise)

    def pick(self, partition: pd.DataFrame, ordinals: list[Ints]) -> Dataset:
        """The rows with these ordinals, which count from the start of the partition."""
        dataset = self.read(partition)
        return dataset.take(dataset.positions_of(ordinals))


@dataclass(frozen=True, eq=False)
class DaskSource:
    """A `DataSource` that reads its partitions anew for each pass, and never holds them all.

    Attributes:
        partitions: The table's partitions, in their order. Each is refused if it is not as the survey saw it.
        reader: What turns a partition into training rows.
        class_sizes: The rows of each class in each partition, `(partitions, K)`. With these it draws
            the very sample that the same table would give in memory.
    """

    partitions: list[Delayed]
    reader: _PartitionReader
    class_sizes: Ints
    _samples: dict[int, Dataset] = field(default_factory=dict)  # by size, since each costs a pass

    @classmethod
    def read(
        cls,
        data: dd.DataFrame | dd.Series,
        target: Label | dd.Series,
        weights: Label | dd.Series | None,
        known: tuple[Schema, pd.Index] | None = None,
    ) -> Self:
        """Survey `data` in one pass. `known` are the schema and classes of a fit that it is to join."""
        frame = data.to_frame() if data.ndim == 1 else data
        frame, target = _with_column(frame, target, "the target")
        if weights is not None:
            frame, weights = _with_column(frame, weights, "the weights")
        partitions = frame.to_delayed()

        known_schema, known_classes = known or (None, None)
        categorical = () if known_schema is None else tuple(known_schema.categorical)
        survey_of = dask.delayed(partial(Survey.of, categorical=categorical))
        surveys = [survey_of(partition, target, weights) for partition in partitions]
        survey: Survey = _tree_sum(surveys).compute()

        classes = survey.classes(known_classes)
        class_sizes = survey.class_sizes(classes)
        survey.unlabelled.warn()
        schema = survey.schema(known_schema)
        pairs = zip(partitions, survey.fingerprints, strict=True)
        checked = [dask.delayed(partial(unchanged, first=first))(partition) for partition, first in pairs]
        return cls(checked, _PartitionReader(target, weights, schema, classes), class_sizes)

    @property
    def schema(self) -> Schema:
        return self.reader.schema

    @property
    def classes(self) -> pd.Index:
        return self.reader.classes

    def __len__(self) -> int:
        return int(self.class_sizes.sum())

    @property
    def _occupied(self) -> Ints:
        """The positions of the partitions that have labelled rows."""
        return np.flatnonzero(self.class_sizes.any(axis=1))

    def total[T: Summable](self, summarise: Callable[[LabelledBlock], T], label: str | None = None) -> T:
        """See `DataSource.total`. Showing progress is left to Dask."""
        total_of = dask.delayed(self.reader.total)
        totals = [total_of(self.partitions[p], summarise) for p in self._occupied]
        return _tree_sum(totals).compute()

    def sample(self, most: int) -> Dataset:
        """See `DataSource.sample`."""
        if most not in self._samples:
            self._samples[most] = self._draw_sample(most)
        return replace(self._samples[most], class_scale=self.reader.class_scale)

    def _draw_sample(self, most: int) -> Dataset:
        ordinals = sample_ordinals(self.class_sizes.sum(axis=0), most)
        stops = np.cumsum(self.class_sizes, axis=0)
        starts = stops - self.class_sizes
        pick = dask.delayed(self.reader.pick)
        parts = []
        for p in self._occupied:
            local_ordinals = _ordinals_within(ordinals, starts[p], stops[p])
            parts.append(pick(self.partitions[p], local_ordinals))
        return joined(list(dask.compute(*parts)))

    def fenced(self, fences: Floats) -> Self:
        """See `DataSource.fenced`."""
        return replace(self, reader=replace(self.reader, fences=fences), _samples={})

    def withholding(self, withheld: Bools) -> Self:
        """See `DataSource.withholding`."""
        return replace(self, reader=replace(self.reader, withheld=withheld), _samples={})

    def scaled(self, class_scale: Floats) -> Self:
        """See `DataSource.scaled`."""
        return replace(self, reader=replace(self.reader, class_scale=class_scale))

    def with_blanks(self, panels: Sequence[Panel]) -> Self:
        """See `DataSource.with_blanks`."""
        if not panels and not self.schema.blanks:
            return self
        return replace(self, reader=replace(self.reader, schema=self.schema.with_blanks(panels)), _samples={})


def _ordinals_within(ordinals: list[Ints], starts: Ints, stops: Ints) -> list[Ints]:
    """Those of each class's ordinals that fall in one partition, counted from its start.

    The partition holds the rows of class k from ordinal `starts[k]` up to `stops[k]`.
    """
    within = []
    for class_ordinals, start, stop in zip(ordinals, starts, stops, strict=True):
        inside = (start <= class_ordinals) & (class_ordinals < stop)
        within.append(class_ordinals[inside] - start)
    return within


def _tree_sum(terms: list[Delayed]) -> Delayed:
    """The sum of `terms`, in their order, taken a few at a time."""
    while len(terms) > 1:
        groups = [terms[start : start + _FAN_IN] for start in range(0, len(terms), _FAN_IN)]
        terms = [dask.delayed(reduce)(add, group) for group in groups]
    return terms[0]


def _with_column(frame: dd.DataFrame, values: Label | dd.Series, what: str) -> tuple[dd.DataFrame, Label]:
    """The table with `values` among its columns, and that column's name, which is `what` if it has none."""
    is_lazy = dask.is_dask_collection(values)
    if is_lazy and hasattr(values, "name") and hasattr(values, "to_frame"):
        name = what if values.name is None else values.name
        frame = frame.drop(columns=[name], errors="ignore")
        frame = frame.assign(**{what: values})  # `assign` takes only text as a name
        return frame.rename(columns={what: name}), name
    if is_lazy or not is_name(values):
        raise TypeError(f"With a Dask DataFrame, {what} must be a column's name or a Dask Series.")
    return frame, values
