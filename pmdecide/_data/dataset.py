"""Labelled rows to learn from, and what one pass over them reveals."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from operator import add
from typing import NamedTuple, Protocol, Self

import numpy as np
import pandas as pd

from pmdecide._data.census import Census
from pmdecide._data.features import Block, FeatureTable
from pmdecide._data.levels import N_NEGATIVE_CODES, count_codes
from pmdecide._data.schema import Panel, Schema
from pmdecide._data.units import Units
from pmdecide._math.arrays import Bools, Floats, Ints, Positions
from pmdecide._math.blocks import in_parallel, rows_per_block, slices
from pmdecide._math.disclosure import FEWEST_ROWS, own_shares
from pmdecide._math.kernels import nth_of_class

SCREENING_SAMPLE_ROWS = 2000  # one sample of this size serves to find both outlying values and novel rows

# A column is constant if its range is within the rounding that a short computation leaves.
_DOUBLE_ROUNDING = 64 * np.finfo(np.float64).eps
_SINGLE_ROUNDING = 16 * np.finfo(np.float32).eps
_WIDEST_SINGLE_NOISE = 2**-6  # typed values that are exact in single precision lie further apart

_BLOCK_CELLS = 2**19  # 4 MB of doubles to a block, where the bounds below allow
_LEAST_BLOCK_ROWS = 4096  # enough to hide Python's overhead
_LEAST_BLOCK_ROWS_PER_CLASS = 128  # likewise, for work that loops over the classes
_MOST_BLOCK_CELLS = 2**23  # 64 MB of doubles to a thread, however wide the table

_RARE_CLASS_DIVISOR = 4  # a rare class gets a quarter of an equal share of a sample, enough to show its shape
_SAMPLE_SEED = 0  # the sample is part of the method, whatever the user's seed


class Summable(Protocol):
    """A summary of some rows. The sum of two is the summary of their rows together."""

    def __add__(self, other: Self, /) -> Self: ...


class LabelledBlock(NamedTuple):
    """A block of n training rows, with each row's class, weight and name."""

    block: Block
    labels: Ints
    weights: Floats | None
    index: pd.Index

    @property
    def row_weights(self) -> Floats:
        """The weights `(n,)`, which are ones where the user gave none."""
        return np.ones(len(self.labels)) if self.weights is None else self.weights

    def part(self, rows: slice) -> "LabelledBlock":
        block = Block(self.block.numbers[:, rows], self.block.codes[:, rows])
        weights = None if self.weights is None else self.weights[rows]
        return LabelledBlock(block, self.labels[rows], weights, self.index[rows])


@dataclass(frozen=True, eq=False)
class DataSummary:
    """Counts and ranges of some training rows. Adding two gives the summary of their rows together.

    Attributes:
        n_rows: The number of rows, whatever their weights.
        class_counts: The total weight of each class, `(K,)`.
        level_counts: For each categorical feature, the total weight of each class at each level, `(K, L)`.
        low: Each numeric feature's least value, `(d,)`; ∞ if it has none.
        high: Each numeric feature's greatest value, `(d,)`; −∞ if it has none.
        effective_labels: What `label_counts` gives, if that is not `class_counts`.
        incomplete: Whether each numeric feature may have missing cells, `(d,)` or one value for all.
        census: Present once `_data.concealing` has rounded the ranges outward and pooled rare levels.
    """

    n_rows: int
    class_counts: Floats
    level_counts: tuple[Floats, ...]
    low: Floats
    high: Floats
    effective_labels: Floats | None = None
    incomplete: Bools | bool = True
    census: Census | None = None

    @classmethod
    def of(cls, batch: LabelledBlock, schema: Schema, n_classes: int) -> Self:
        """The summary of one block."""
        numbers, codes = batch.block
        labels = batch.labels.astype(np.intp)
        level_counts = []
        for column, levels in zip(codes, schema.categorical.values(), strict=True):
            level_counts.append(_cross_tabulate(labels, column, batch.weights, n_classes, len(levels)))
        low = np.min(numbers, axis=1, initial=np.inf)
        incomplete = np.isnan(low)
        low[incomplete] = np.fmin.reduce(numbers[incomplete], axis=1, initial=np.inf)
        return cls(
            n_rows=len(labels),
            class_counts=np.bincount(labels, batch.weights, minlength=n_classes).astype(float),
            level_counts=tuple(level_counts),
            low=low,
            high=np.fmax.reduce(numbers, axis=1, initial=-np.inf),
            incomplete=incomplete,
        )

    def __add__(self, other: Self) -> Self:
        return type(self)(
            n_rows=self.n_rows + other.n_rows,
            class_counts=self.class_counts + other.class_counts,
            level_counts=tuple(map(add, self.level_counts, other.level_counts)),
            low=np.minimum(self.low, other.low),
            high=np.maximum(self.high, other.high),
            effective_labels=self.label_counts + other.label_counts,
            incomplete=self.incomplete | other.incomplete,
        )

    @property
    def class_observations(self) -> Floats | Ints:
        """Each class's distinct observations `(K,)`, as far as it takes to tell whether they are few."""
        return self.class_counts if self.census is None else self.census.classes

    def own_shares(self, column: int) -> Floats | None:
        """How much of a row counts at its own level of this categorical feature, `(L,)`; None if all of it."""
        if self.census is None or not self.census.pooled[column].any():
            return None
        return own_shares(self.level_counts[column], self.census.pooled[column])

    @property
    def label_counts(self) -> Floats:
        """What the labels say of the prevalence, as counts `(K,)` of independent ones."""
        return self.class_counts if self.effective_labels is None else self.effective_labels

    @cached_property
    def varying(self) -> Ints:
        """The positions of the numeric features that are neither empty nor constant up to rounding."""
        ends = np.array([self.low, self.high])
        width = self.high - self.low
        with np.errstate(over="ignore"):
            exact_in_single = (ends.astype(np.float32) == ends).all(axis=0)
        # Ends this close that are both exact in single precision were computed in it, and not typed.
        computed_in_single = exact_in_single & (width < _WIDEST_SINGLE_NOISE)
        rounding = np.where(computed_in_single, _SINGLE_ROUNDING, _DOUBLE_ROUNDING)
        magnitude = np.abs(ends).max(axis=0)
        return np.flatnonzero(width > rounding * magnitude)


def _cross_tabulate(
    labels: Ints, codes: Ints, weights: Floats | None, n_classes: int, n_levels: int
) -> Floats:
    """The total weight `(K, L)` of each class at each level. Missing and unseen cells count nowhere."""
    n_columns = N_NEGATIVE_CODES + n_levels
    cells = labels * n_columns + codes + N_NEGATIVE_CODES
    table = np.bincount(cells, weights, minlength=n_classes * n_columns).reshape(n_classes, n_columns)
    return table[:, N_NEGATIVE_CODES:].astype(float)


class DataSource(Protocol):
    """Training rows wherever they lie, seen only through sums over blocks and a bounded sample."""

    @property
    def schema(self) -> Schema: ...

    @property
    def classes(self) -> pd.Index: ...

    def __len__(self) -> int: ...

    def total[T: Summable](self, summarise: Callable[[LabelledBlock], T], label: str | None = None) -> T:
        """The sum, by `+`, of `summarise` over all blocks. A `label` allows a progress bar, and names it."""

    def sample(self, most: int) -> "Dataset":
        """About `most` rows, with enough of each class. The same rows always give the same sample."""

    def fenced(self, fences: Floats) -> Self:
        """The same rows, with values outside `fences` `(2, d)` read as missing."""

    def withholding(self, withheld: Bools) -> Self:
        """The same rows, with the numeric features that are `withheld` `(K, d)` from a class read as missing."""

    def scaled(self, class_scale: Floats) -> Self:
        """The same rows, with each one's weight multiplied by its class's factor, `(K,)`."""

    def with_blanks(self, panels: Sequence[Panel]) -> Self:
        """The same rows, under `schema.with_blanks(panels)`."""


@dataclass(frozen=True, eq=False)
class Dataset:
    """Training rows in memory: a `DataSource` whose rows can also be reached by position.

    Attributes:
        schema: The features.
        classes: The K classes.
        rows: The features' values in the n rows.
        labels: Each row's position among the classes, `(n,)`.
        weights: Each row's weight `(n,)`, if the user gave any.
        groups: The number `(n,)` of each row's group, such as its subject, if the user gave any.
        class_scale: The factor `(K,)` from each class's weights to what they count for in the likelihood.
        units: The independent units among the rows, once `with_units` has found them.
        withheld: The numeric features `(K, d)` that read as missing in each class's labelled blocks.
        unlabelled: Further rows, whose classes are unknown. They stay whole when labelled rows are taken.
    """

    schema: Schema
    classes: pd.Index
    rows: FeatureTable
    labels: Ints
    weights: Floats | None = None
    groups: Ints | None = None
    class_scale: Floats | None = None
    units: Units | None = None
    withheld: Bools | None = None
    unlabelled: FeatureTable | None = None

    def __len__(self) -> int:
        return len(self.labels)

    def labelled_block(self, rows: Positions = slice(None)) -> LabelledBlock:
        """These rows, as one block."""
        block = self.rows.block(rows)
        if self.withheld is not None:
            block.numbers[self.withheld[self.labels[rows]].T] = np.nan
        return LabelledBlock(block, self.labels[rows], self._weights_of(rows), self.rows.index[rows])

    def take(self, rows: Ints) -> Self:
        """A dataset of these rows alone."""
        return replace(
            self,
            rows=self.rows.take(rows),
            labels=self.labels[rows],
            weights=None if self.weights is None else self.weights[rows],
            groups=None if self.groups is None else self.groups[rows],
            units=None if self.units is None else self.units.take(rows),
        )

    def _weights_of(self, rows: Positions) -> Floats | None:
        weights = None if self.weights is None else self.weights[rows]
        if self.class_scale is None:
            return weights
        scale = self.class_scale[self.labels[rows]]
        return scale if weights is None else scale * weights

    @property
    def given_weights(self) -> Floats:
        """The user's weights `(n,)`, or ones."""
        return np.ones(len(self)) if self.weights is None else self.weights

    @property
    def class_counts(self) -> Floats:
        """What each class's rows count for in the likelihood, `(K,)`."""
        return np.bincount(self.labels, self._weights_of(slice(None)), len(self.classes)).astype(float)

    def with_units(self) -> Self:
        return self if self.units is not None else replace(self, units=self._found_units())

    def _found_units(self) -> Units:
        if self.units is not None:
            return self.units
        return Units.of(self.rows.block(), self.labels, self.given_weights, self.groups, len(self.classes))

    def without_copies(self) -> Self:
        """The same likelihood from fewer rows: each row that is one unit with its copies takes their weight."""
        units = self._found_units()
        _, first_rows, unit_of_row = np.unique(units.numbers, return_index=True, return_inverse=True)
        is_whole = np.isclose(np.bincount(unit_of_row, self.given_weights)[unit_of_row], units.with_copies)
        kept = np.flatnonzero(~is_whole | (first_rows[unit_of_row] == np.arange(len(self))))
        if self.groups is not None or len(kept) == len(self):
            return self
        weights = np.where(is_whole, units.with_copies, self.given_weights)
        return replace(self, weights=weights, units=units).take(kept)

    @cached_property
    def taken(self) -> Floats:
        """The weight `(n,)` that leaves the likelihood when a row is left out with its copies."""
        units = self._found_units()
        return (
            units.with_copies
            if self.class_scale is None
            else units.with_copies * self.class_scale[self.labels]
        )

    @property
    def repeats(self) -> Floats:
        """The observations `(n,)` that each row holds: several in a table of frequencies, and a part for a copy."""
        return self.given_weights / self._found_units().with_copies

    @cached_property
    def effective_counts(self) -> Floats:
        """The user's weights `(n,)`, scaled to sum to the number of independent rows that they are worth."""
        units = self._found_units()
        return self.given_weights / np.average(units.for_features, weights=self.given_weights)

    def scaled(self, class_scale: Floats) -> Self:
        """See `DataSource.scaled`."""
        return replace(self, class_scale=class_scale)

    def total[T: Summable](self, summarise: Callable[[LabelledBlock], T], label: str | None = None) -> T:
        """See `DataSource.total`. Blocks are summarised in parallel, and added in their order."""

        def summarise_rows(rows: slice) -> T:
            return summarise(self.labelled_block(rows))

        self.rows.unchanged()
        blocks = slices(len(self), self._block_size())
        return reduce(add, in_parallel(summarise_rows, blocks, label))

    def _block_size(self) -> int:
        n_features = max(len(self.schema.numeric), 1)
        # With fewer rows than features to a class, a block's scatter matrices would outweigh the block.
        rows_per_class = max(n_features, _LEAST_BLOCK_ROWS_PER_CLASS)
        rows_wanted = max(_LEAST_BLOCK_ROWS, len(self.classes) * rows_per_class)
        rows_allowed = _MOST_BLOCK_CELLS // n_features
        return rows_per_block(n_features, _BLOCK_CELLS, least=min(rows_wanted, rows_allowed))

    def sample(self, most: int) -> "Dataset":
        """See `DataSource.sample`."""
        if len(self) <= most:
            return self
        return self.take(self.sample_positions(most))

    def sample_positions(self, most: int) -> Ints:
        """The positions, ascending, of the rows of `sample(most)`."""
        if len(self) <= most:
            return np.arange(len(self))
        class_sizes = count_codes(self.labels, len(self.classes))
        return self.positions_of(sample_ordinals(class_sizes, most))

    def positions_of(self, ordinals: list[Ints]) -> Ints:
        """The positions, ascending, of the rows with these ordinals; see `sample_ordinals`."""
        sorted_ordinals = [np.sort(class_ordinals) for class_ordinals in ordinals]
        starts = np.cumsum([0, *map(len, ordinals)])
        return nth_of_class(self.labels, np.concatenate(sorted_ordinals), starts)

    def fenced(self, fences: Floats) -> Self:
        """See `DataSource.fenced`."""
        return replace(self, rows=replace(self.rows, fences=fences))

    def withholding(self, withheld: Bools) -> Self:
        """See `DataSource.withholding`."""
        return replace(self, withheld=withheld if self.withheld is None else withheld | self.withheld)

    def with_blanks(self, panels: Sequence[Panel]) -> Self:
        """See `DataSource.with_blanks`."""
        if not panels and not self.schema.blanks:
            return self
        schema = self.schema.with_blanks(panels)
        unlabelled = None if self.unlabelled is None else schema.with_blank_codes(self.unlabelled)
        return replace(self, schema=schema, rows=schema.with_blank_codes(self.rows), unlabelled=unlabelled)


def sample_ordinals(class_sizes: Ints, most: int) -> list[Ints]:
    """A stratified sample of about `most` rows: of each class in proportion, but never very few.

    The result has the ordinals of each class's chosen rows. A row's ordinal is the number of rows of its
    class that come before it, which does not depend on how the table is cut into partitions.
    """
    n_rows = class_sizes.sum()
    if n_rows <= most:
        return [np.arange(size) for size in class_sizes]
    proportional = class_sizes * most // n_rows
    least = max(most // (_RARE_CLASS_DIVISOR * len(class_sizes)), FEWEST_ROWS)
    quotas = np.maximum(proportional, least)
    # A few rows left over could be found by taking the sample's sums from those of all rows.
    quotas = np.where(class_sizes - quotas < FEWEST_ROWS, class_sizes, quotas)
    rng = np.random.default_rng(_SAMPLE_SEED)
    return [rng.choice(size, quota, replace=False) for size, quota in zip(class_sizes, quotas, strict=True)]


def joined(parts: list[Dataset]) -> Dataset:
    """The rows of all `parts`, which have one schema and the same classes. Fenced values stay missing.

    All parts have groups, or none has. Scales and units must be found anew. Unlabelled rows are the first's.
    """
    first, *others = parts
    batches = [part.labelled_block() for part in parts]
    rows = FeatureTable(
        index=first.rows.index.append([part.rows.index for part in others]),
        names=first.rows.names,
        numbers=np.hstack([batch.block.numbers for batch in batches]),
        codes=np.hstack([batch.block.codes for batch in batches]),
    )
    labels = np.concatenate([part.labels for part in parts])
    weights = None
    if any(part.weights is not None for part in parts):
        weights = np.concatenate([part.given_weights for part in parts])
    groups = [part.groups for part in parts if part.groups is not None]
    all_groups = np.concatenate(groups) if groups else None
    return Dataset(
        first.schema, first.classes, rows, labels, weights, all_groups, unlabelled=first.unlabelled
    )


def summarise_data(source: DataSource) -> DataSummary:
    """The counts and ranges of all rows, from one pass over them."""
    # Dask sends the function to its workers, so it must not refer to the source itself.
    schema = source.schema
    n_classes = len(source.classes)
    return source.total(lambda batch: DataSummary.of(batch, schema, n_classes))
