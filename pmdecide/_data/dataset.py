"""Labelled rows to learn from, and what one pass over them reveals."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import reduce
from operator import add
from typing import Any, NamedTuple, Protocol, Self

import numpy as np
import pandas as pd

from pmdecide._data.features import Block, FeatureTable
from pmdecide._data.levels import tally
from pmdecide._data.schema import Schema
from pmdecide._math.arrays import Floats, Ints, Positions
from pmdecide._math.blocks import in_parallel, rows_per_block, slices
from pmdecide._math.kernels import nth_of_class

OUTLINE_ROWS = 2000  # one sample of this size serves to find both wild values and far rows


class LabelledBlock(NamedTuple):
    """A block of training rows."""

    block: Block
    labels: Ints
    weights: Floats | None
    index: pd.Index

    @property
    def row_weights(self) -> Floats:
        return np.ones(len(self.labels)) if self.weights is None else self.weights


@dataclass(frozen=True, eq=False)
class DataSummary:
    """Weighted counts of the classes `(K,)` and of each column's levels `(K, L)`; ranges `(d,)`."""

    n_rows: int
    class_counts: Floats
    level_counts: tuple[Floats, ...]
    low: Floats
    high: Floats

    @classmethod
    def of(cls, batch: LabelledBlock, schema: Schema, n_classes: int) -> Self:
        (numbers, codes), labels, weights = batch.block, batch.labels.astype(np.intp), batch.weights
        level_counts = []
        for column, levels in zip(codes, schema.categorical.values(), strict=True):
            width = len(levels) + 2  # the first two columns take the unseen and the missing
            cells = np.bincount(labels * width + column + 2, weights, n_classes * width)
            level_counts.append(cells.reshape(n_classes, width)[:, 2:].astype(float))
        low = np.fmin.reduce(numbers, axis=1, initial=np.inf)
        high = np.fmax.reduce(numbers, axis=1, initial=-np.inf)
        return cls(
            len(labels), np.bincount(labels, weights, n_classes).astype(float), (*level_counts,), low, high
        )

    def __add__(self, other: Self) -> Self:
        return type(self)(
            self.n_rows + other.n_rows,
            self.class_counts + other.class_counts,
            tuple(map(add, self.level_counts, other.level_counts)),
            np.minimum(self.low, other.low),
            np.maximum(self.high, other.high),
        )

    @property
    def varying(self) -> Ints:
        """The numeric columns that are neither empty nor constant up to rounding."""
        ends, width = np.array([self.low, self.high]), self.high - self.low
        # Ends this close that are both exact in single precision were computed in it, and not typed.
        with np.errstate(over="ignore"):
            single = (ends.astype(np.float32) == ends).all(axis=0) & (width < 2**-6)
        rounding = np.where(single, 16 * np.finfo(np.float32).eps, 64 * np.finfo(float).eps)
        return np.flatnonzero(width > rounding * np.abs(ends).max(axis=0))


class DataSource(Protocol):
    """Training rows wherever they lie, seen only through sums over blocks and a bounded sample."""

    @property
    def schema(self) -> Schema: ...

    @property
    def classes(self) -> pd.Index: ...

    def __len__(self) -> int: ...

    def total(self, summarise: Callable[[LabelledBlock], Any], label: str | None = None) -> Any:
        """The sum, by `+`, of `summarise` over all blocks."""

    def sample(self, most: int) -> "Dataset":
        """About `most` rows, with enough of each class."""

    def fenced(self, fences: Floats) -> Self:
        """The same rows, with values outside `fences` `(2, d)` read as missing."""


@dataclass(frozen=True, eq=False)
class Dataset:
    """Training rows in memory. A row of weight w counts as w rows."""

    schema: Schema
    classes: pd.Index
    rows: FeatureTable
    labels: Ints
    weights: Floats | None = None

    def __len__(self) -> int:
        return len(self.labels)

    def batch(self, rows: Positions = slice(None)) -> LabelledBlock:
        weights = None if self.weights is None else self.weights[rows]
        return LabelledBlock(self.rows.block(rows), self.labels[rows], weights, self.rows.index[rows])

    def total(self, summarise: Callable[[LabelledBlock], Any], label: str | None = None) -> Any:
        self.rows.unchanged()
        d = len(self.schema.numeric)
        size = rows_per_block(
            d, 2**19, least=min(max(4096, len(self.classes) * max(d, 128)), 2**23 // max(d, 1))
        )
        return reduce(
            add, in_parallel(lambda rows: summarise(self.batch(rows)), slices(len(self), size), label)
        )

    def take(self, rows: Ints) -> Self:
        weights = None if self.weights is None else self.weights[rows]
        return replace(self, rows=self.rows.take(rows), labels=self.labels[rows], weights=weights)

    def sample(self, most: int) -> "Dataset":
        return self if len(self) <= most else self.take(self.sample_positions(most))

    def sample_positions(self, most: int) -> Ints:
        if len(self) <= most:
            return np.arange(len(self))
        return self.positions_of(sample_ordinals(tally(self.labels, len(self.classes)), most))

    def positions_of(self, ordinals: list[Ints]) -> Ints:
        """Where the rows stand that are, within each class k, its `ordinals[k]`th."""
        starts = np.cumsum([0, *map(len, ordinals)])
        return nth_of_class(self.labels, np.concatenate([np.sort(own) for own in ordinals]), starts)

    def fenced(self, fences: Floats) -> Self:
        return replace(self, rows=replace(self.rows, fences=fences))


def sample_ordinals(counts: Ints, most: int) -> list[Ints]:
    """Which of each class's rows make a sample of about `most`: in proportion, but never very few."""
    if counts.sum() <= most:
        return [np.arange(count) for count in counts]
    quotas = np.minimum(counts, np.maximum(counts * most // counts.sum(), max(most // (4 * len(counts)), 2)))
    rng = np.random.default_rng(0)  # the sample is part of the method, whatever the seed
    return [rng.choice(count, quota, replace=False) for count, quota in zip(counts, quotas, strict=True)]


def joined(parts: list[Dataset]) -> Dataset:
    """The rows of all `parts`, which have one schema and the same classes; wild values stay missing."""
    first, batches = parts[0], [part.batch() for part in parts]
    numbers, codes = (np.hstack(arrays) for arrays in zip(*(batch.block for batch in batches), strict=True))
    index = first.rows.index.append([part.rows.index for part in parts[1:]])
    weighted = any(part.weights is not None for part in parts)
    weights = np.concatenate([batch.row_weights for batch in batches]) if weighted else None
    labels = np.concatenate([part.labels for part in parts])
    return Dataset(
        first.schema, first.classes, FeatureTable(index, first.rows.names, numbers, codes), labels, weights
    )


def summarise_data(source: DataSource) -> DataSummary:
    schema, n_classes = source.schema, len(source.classes)
    return source.total(lambda batch: DataSummary.of(batch, schema, n_classes))
