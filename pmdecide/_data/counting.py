"""Taking the census of training rows.

A row is one observation, whatever its weight. So is a row with its copies, and a subject with all its rows.
But where a class has so few possible rows that they recur by chance, each repeat is an observation.
"""

from dataclasses import dataclass
from functools import partial, reduce
from operator import add
from typing import NamedTuple, Self

import numpy as np

from pmdecide._data.census import Census, capped
from pmdecide._data.dataset import SCREENING_SAMPLE_ROWS, Dataset, DataSource, DataSummary, LabelledBlock
from pmdecide._data.isolating import isolating_features
from pmdecide._data.levels import N_NEGATIVE_CODES
from pmdecide._math.arrays import Bools, Floats, Ints
from pmdecide._math.blocks import rows_per_block, slices
from pmdecide._math.design_effect import chance_repeats, pattern_hashes
from pmdecide._math.disclosure import FEWEST_ROWS
from pmdecide._math.outliers import quantiles

_LEAST_SUBJECTS = 20  # fewer groups are taken for sites or batches, whose rows are different people
_ROWS_AT_A_GLANCE = 128  # settle most tables; and a value that all but a few rows have is their median
_ROUNDING = 1e-9  # a smaller share of a class's weight is no row


class _Layout(NamedTuple):
    """The cells that rows are counted in, which are numbered along one axis.

    Each class has `width` cells: one for itself, two for each numeric feature, and then the codes of each
    categorical one. The cells of all classes together follow: two for each numeric feature, by whether a
    value is other than its `usual` one.
    """

    n_classes: int
    usual: Floats
    n_levels: tuple[int, ...]

    @property
    def starts(self) -> Ints:
        """Where each feature's cells begin among a class's, and where the last ones end."""
        sizes = [1] + [2] * len(self.usual) + [N_NEGATIVE_CODES + size for size in self.n_levels]
        return np.cumsum(sizes)

    @property
    def width(self) -> int:
        return int(self.starts[-1])

    @property
    def size(self) -> int:
        return self.n_classes * self.width + 2 * len(self.usual)

    def cells_of(self, rows: LabelledBlock, wanted: Bools) -> Ints:
        """The cells `(m, n)` that each row is in: for its class, and for the features that have `wanted` ones."""
        _, in_numbers, in_codes, unusual = self.parts(wanted)
        numeric = np.flatnonzero(in_numbers.any(axis=(0, 2)) | unusual)
        categorical = np.flatnonzero([table.any() for table in in_codes])
        numbers = rows.block.numbers[numeric]
        starts = self.starts[:, None]
        of_class = rows.labels.astype(np.intp) * self.width
        is_missing = np.isnan(numbers)
        is_unusual = (numbers != self.usual[numeric, None]) & ~is_missing
        of_numbers = of_class + starts[numeric] + is_missing
        of_codes = (
            of_class
            + starts[len(self.usual) + categorical]
            + N_NEGATIVE_CODES
            + rows.block.codes[categorical]
        )
        of_all_classes = self.n_classes * self.width + 2 * numeric[:, None] + is_unusual
        return np.vstack([of_class, of_numbers, of_codes, of_all_classes])

    def parts(self, cells: np.ndarray) -> tuple[np.ndarray, np.ndarray, list[np.ndarray], np.ndarray]:
        """Views of `cells`: classes `(K,)`, numbers `(K, d, 2)`, codes `(K, 2 + L)` and unusual values `(d,)`."""
        d = len(self.usual)
        by_class = cells[: self.n_classes * self.width].reshape(self.n_classes, self.width)
        classes, numbers, *codes, _ = np.split(by_class, [1, *self.starts[d:]], axis=1)
        return classes[:, 0], numbers.reshape(self.n_classes, d, 2), codes, cells[by_class.size + 1 :: 2]

    def occupied(self, summary: DataSummary) -> Bools:
        """The cells that matter, and that may hold some of the rows of `summary`."""
        cells = np.zeros(self.size, bool)
        classes, numbers, codes, unusual = self.parts(cells)
        classes[:] = summary.class_counts > 0
        numbers[..., 0] = np.outer(classes, summary.low <= summary.high)
        numbers[..., 1] = np.outer(classes, summary.incomplete)
        for table, counts in zip(codes, summary.level_counts, strict=True):
            lacking = summary.class_counts - counts.sum(axis=1) > _ROUNDING * summary.class_counts
            table[:, :N_NEGATIVE_CODES] = lacking[:, None]
            table[:, N_NEGATIVE_CODES:] = counts > 0
        unusual[summary.varying] = True
        return cells

    def census(self, counts: Floats | Ints, varying: Ints, isolating: Bools) -> Census:
        classes, numbers, codes, unusual = self.parts(capped(counts))
        lacking_levels = [table[:, :N_NEGATIVE_CODES].sum(axis=1) for table in codes]
        by_class = tuple(table[:, N_NEGATIVE_CODES:] for table in codes)
        return Census(
            classes=classes,
            filled=numbers[..., 0],
            missing=capped(np.column_stack([numbers[..., 1], *lacking_levels])),
            unusual=capped(np.where(np.isin(np.arange(len(unusual)), varying), unusual, 0)),
            isolating=isolating,
            levels=tuple(capped(table.sum(axis=0)) for table in by_class),
            levels_by_class=by_class,
            pooled=tuple(np.zeros(size, bool) for size in self.n_levels),
        )


class _Repeats(NamedTuple):
    """The classes `(K,)` whose rows recur `by_chance`, and whether weights count those repeats."""

    by_chance: Bools
    weights_are_counts: bool

    def of_rows(self, rows: LabelledBlock) -> Floats:
        """The observations `(n,)` that each row is by itself; zero if it is one only with its copies."""
        return self.by_chance[rows.labels] * (rows.row_weights if self.weights_are_counts else 1.0)


@dataclass(frozen=True, eq=False)
class _Tally:
    """The observations in some cells: a count of `repeats` in each, and the `names` of a few others.

    `cells` has the cell of each name. Adding two gives the tally of their rows together.
    """

    repeats: Floats
    cells: Ints
    names: Ints

    @classmethod
    def of(
        cls,
        rows: LabelledBlock,
        layout: _Layout,
        wanted: Bools,
        repeats: _Repeats,
        subjects: Ints | None = None,
    ) -> Self:
        every_cell = layout.cells_of(rows, wanted)
        entries, positions = np.nonzero(wanted[every_cell])
        cells = every_cell[entries, positions]
        own = repeats.of_rows(rows)[positions]
        named = positions[own == 0]
        if subjects is None:
            needed, which = np.unique(named, return_inverse=True)
            names = pattern_hashes(_labelled_cells(rows, needed))[which]
        else:
            names = subjects[named]
        return cls._with_few_names(np.bincount(cells, own, layout.size), cells[own == 0], names)

    @classmethod
    def _with_few_names(cls, repeats: Floats, cells: Ints, names: Ints) -> Self:
        """Each name once in each cell, and no more of them than a census counts."""
        order = np.lexsort((names, cells))
        is_new = np.ones(len(order), bool)
        is_new[1:] = (np.diff(cells[order]) != 0) | (np.diff(names[order]) != 0)
        order = order[is_new]
        place_in_cell = np.arange(len(order)) - np.searchsorted(cells[order], cells[order])
        kept = order[place_in_cell < FEWEST_ROWS]
        return cls(repeats, cells[kept], names[kept])

    def __add__(self, other: Self) -> Self:
        cells = np.append(self.cells, other.cells)
        return self._with_few_names(self.repeats + other.repeats, cells, np.append(self.names, other.names))

    @property
    def counts(self) -> Floats:
        return self.repeats + np.bincount(self.cells, minlength=len(self.repeats))


def take_census(source: DataSource, summary: DataSummary) -> Census:
    """Of the rows that `summary` describes.

    A sample shows that most cells have enough observations. Only for the others are all rows read again.
    """
    n_classes = len(source.classes)
    source = source.scaled(np.ones(n_classes))
    sample = source.sample(SCREENING_SAMPLE_ROWS)
    few_rows = sample.take(np.arange(len(sample))[sample.rows.evenly_spaced(_ROWS_AT_A_GLANCE)])
    (usual,) = quantiles(few_rows.labelled_block().block.numbers, 0.5)
    layout = _Layout(n_classes, usual, tuple(map(len, source.schema.categorical.values())))
    groups = source.groups if isinstance(source, Dataset) else None
    subjects = groups if groups is not None and len(np.unique(groups)) >= _LEAST_SUBJECTS else None

    isolating = isolating_features(source, sample)
    counts = np.zeros(layout.size, int)
    doubtful = layout.occupied(summary)
    for part in (few_rows, sample):
        counts = np.maximum(counts, _least_counts(part, layout, doubtful, by_subject=subjects is not None))
        doubtful &= counts < FEWEST_ROWS
        if not doubtful.any():
            return layout.census(counts, summary.varying, isolating)

    if subjects is None:
        rows = sample.labelled_block()
        repeats = _Repeats(*chance_repeats(np.vstack(rows.block), rows.labels, rows.row_weights, n_classes))
        tally = source.total(partial(_Tally.of, layout=layout, wanted=doubtful, repeats=repeats))
    else:
        assert isinstance(source, Dataset)
        tally = _tally_of_subjects(source, subjects, layout, doubtful)
    return layout.census(np.maximum(counts, tally.counts), summary.varying, isolating)


def _least_counts(sample: Dataset, layout: _Layout, wanted: Bools, by_subject: bool) -> Ints:
    """From one row of each subject, or else one of each set of equal rows."""
    rows = sample.labelled_block()
    names = sample.groups if by_subject else pattern_hashes(_labelled_cells(rows, slice(None)))
    assert names is not None
    once_each = np.unique(names, return_index=True)[1]
    return np.bincount(layout.cells_of(rows, wanted)[:, once_each].ravel(), minlength=layout.size)


def _tally_of_subjects(dataset: Dataset, subjects: Ints, layout: _Layout, wanted: Bools) -> _Tally:
    no_repeats = _Repeats(np.zeros(layout.n_classes, bool), weights_are_counts=False)
    blocks = slices(len(dataset), rows_per_block(len(dataset.schema.features)))
    tallies = (
        _Tally.of(dataset.labelled_block(part), layout, wanted, no_repeats, subjects[part]) for part in blocks
    )
    return reduce(add, tallies)


def _labelled_cells(rows: LabelledBlock, positions: Ints | slice) -> Floats:
    """These rows' numbers, codes and labels, `(features + 1, n)`."""
    numbers, codes = rows.block
    return np.vstack([numbers[:, positions], codes[:, positions], rows.labels[positions]])
