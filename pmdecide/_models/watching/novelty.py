"""How strange a new row is: the share of genuine rows that would lie at least as far from every class."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from pmdecide._data.dataset import SCREENING_SAMPLE_ROWS, Dataset, DataSource, DataSummary, summarise_data
from pmdecide._data.features import Block, FeatureTable
from pmdecide._data.screening import find_outliers
from pmdecide._math.arrays import Bools, Floats, Ints
from pmdecide._math.densities import MultivariateT
from pmdecide._math.design_effect import pattern_hashes
from pmdecide._math.missing import MissingPattern
from pmdecide._math.moments import rows_by_class
from pmdecide._math.outliers import quantiles
from pmdecide._math.tail import NORMAL_DOF, Remoteness, Tail
from pmdecide._math.transforms import PowerTransform
from pmdecide._messages import quoted, roughly, warn
from pmdecide._models.design import Design
from pmdecide._models.watching.class_shapes import ClassShapes, fitted_shapes, merged_shapes
from pmdecide._models.watching.far_cells import watching, widened

FAR_SHARE = 1e-4  # a row is flagged as far if fewer genuine rows than this are as strange

_FAR_CELL_SHARE = FAR_SHARE / 10  # the most that a row with a cell beyond the fences gets
_LEAST_CLASS_ROWS = 3  # a row of a smaller class is far from the rest of it by default
_SCALE_WITHOUT_SPREAD = 1e4  # for one row of each class; second rows lower it
_LEVEL_COUNT = 0.5  # Jeffreys' prior

# A batch deserves a warning once this many of its rows, and this share of them, are far.
LEAST_FAR_ROWS = 3
_LEAST_FAR_SHARE = 0.1
_ROWS_EXAMINED = 1000

# A column is in other units if the median of this many values is so far from every class's, both as a
# factor and in standard deviations of the logarithm. A batch of merely high or low rows is not.
_LEAST_VALUES_FOR_UNITS = 20
_LEAST_FACTOR_OF_UNITS = 20.0
_LEAST_SDS_OF_UNITS = 2.0


class LevelDeviances(NamedTuple):
    """What a level of one categorical `column` adds to a squared distance, `(K, L)`, and the mean of that, `(K,)`.

    It is twice the log odds of the class's commonest level against this one, as a squared z-score is for a normal.
    """

    column: int
    by_level: Floats
    mean: Floats

    @classmethod
    def of(cls, column: int, counts: Floats, taken: float = 0.0) -> "LevelDeviances":
        """From the `counts` `(K, L)`, of which a row at its own level has `taken` so many."""
        shares = (counts + _LEVEL_COUNT) / (counts + _LEVEL_COUNT).sum(axis=1, keepdims=True)
        by_level = 2 * np.log(shares.max(axis=1, keepdims=True) / shares)
        own_part = 2 * np.log((counts + _LEVEL_COUNT) / (np.maximum(counts - taken, 0) + _LEVEL_COUNT))
        return cls(column, by_level + own_part, np.vecdot(shares, by_level))


class Novelty(NamedTuple):
    """For n rows: the `shares` of genuine rows that are as strange, and the `nearest` class; both `(n,)`.

    `far_cells` `(d, n)` are the numeric cells that make a row far by themselves.
    """

    shares: Floats
    nearest: Ints
    far_cells: Bools


@dataclass(frozen=True, eq=False)
class NoveltyDetector:
    """It is the same whichever model decides, and knows only the K classes that have rows.

    A row's distance from a class is that of its numbers under `density`, and of its levels under their
    `level_counts` `(K, L)`, by column. A cell outside the fences of `design` makes a row far by itself.
    """

    design: Design
    density: MultivariateT
    tail: Tail
    level_counts: tuple[Floats, ...] = ()

    @classmethod
    def of(cls, source: DataSource, summary: DataSummary, fences: Floats | None = None) -> Self:
        """Values outside `fences` are always far."""
        sample, repeats = _distinct_sample(source)
        rows = sample.labelled_block()
        outliers = find_outliers(sample, summarise_data(sample))
        columns = summary.varying
        plain = Design(sample.schema, columns, factors=columns[:0], fences=fences)
        design = watching(plain.fenced(outliers.fences), rows)
        shapes = fitted_shapes(sample, design)
        detector = cls(design, shapes.density, Tail(), level_counts_of(summary, design))

        class_sizes = np.bincount(rows.labels)
        is_judged = class_sizes[rows.labels] >= _LEAST_CLASS_ROWS
        if not is_judged.any():
            second_rows = len(rows.labels) - np.count_nonzero(class_sizes)
            return replace(detector, tail=Tail(_SCALE_WITHOUT_SPREAD ** (2 / (2 + second_rows))))
        left_out = detector._left_out(shapes, sample, summary)
        return replace(
            detector, tail=Tail.of(Remoteness(*np.array(left_out)[:, is_judged]), repeats[is_judged])
        )

    def merged(
        self, earlier: DataSummary, more: DataSource, summary: DataSummary, fences: Floats | None
    ) -> Self:
        """With `more` rows taken in, where the `earlier` ones are gone.

        `summary` counts both, and `fences` shut out the new rows' outliers.
        """
        sample, _ = _distinct_sample(more)
        sample = sample if fences is None else sample.fenced(fences)
        rows = sample.labelled_block()
        design = widened(self.design, rows.block.numbers).fenced(fences)
        if design.size:
            shapes = merged_shapes(design, self.density, earlier, rows, summary)
        else:
            shapes = ClassShapes.of_no_features(np.count_nonzero(summary.class_counts), len(sample))
        level_counts = level_counts_of(summary, design) if self.level_counts else ()
        grown = replace(self, design=design, density=shapes.density, level_counts=level_counts)
        new_share = 1 - earlier.n_rows / summary.n_rows
        return replace(grown, tail=self.tail.with_more(grown._left_out(shapes, sample, summary), new_share))

    def _left_out(self, shapes: ClassShapes, sample: Dataset, summary: DataSummary) -> Remoteness:
        """Of training rows."""
        squared = shapes.squared.copy()
        own_class = np.cumsum(summary.class_counts > 0)[sample.labels] - 1
        taken = float(summary.class_counts.sum()) / summary.n_rows
        for column, counts in enumerate(self.level_counts):
            rows = np.flatnonzero(sample.rows.codes[column] >= 0)
            cells = own_class[rows], sample.rows.codes[column, rows]
            own_part = LevelDeviances.of(column, counts, taken).by_level - self._levels[column].by_level
            squared[own_class[rows], rows] += own_part[cells]
        remoteness, _ = self._remoteness(squared, shapes.n_observed, sample.rows.codes)
        return remoteness

    @cached_property
    def _levels(self) -> list[LevelDeviances]:
        return [LevelDeviances.of(column, counts) for column, counts in enumerate(self.level_counts)]

    def _remoteness(self, squared: Floats, n_observed: Ints, codes: Ints) -> tuple[Remoteness, Ints]:
        """From the numbers' `squared` distances `(K, n)`, which are overwritten; and each row's nearest class."""
        sizes = np.broadcast_to(n_observed, squared.shape).astype(float)
        for column, by_level, mean in self._levels:
            is_known = codes[column] >= 0
            squared += by_level[:, np.maximum(codes[column], 0)] * is_known
            sizes += mean[:, None] * is_known
        nearest = (squared / np.maximum(sizes, 1)).argmin(axis=0)
        cells = nearest, np.arange(len(nearest))
        dof = np.full(len(squared), NORMAL_DOF) if self.density.dof is None else self.density.dof[:, 0]
        return Remoteness(squared[cells], sizes[cells], np.broadcast_to(dof, len(squared))[nearest]), nearest

    def novelty(self, block: Block) -> Novelty:
        x = self.design.matrix(block)
        distances = self.density.distances(x)
        remoteness, nearest = self._remoteness(distances.squared, distances.n_observed, block.codes)
        shares = self.tail.shares_beyond(remoteness)
        numbers = block.numbers[self.design.numeric]
        is_far_cell = np.isnan(x)  # the fences have made it so, unless it was missing
        is_far_cell[self._in_other_units(numbers)] = True
        is_far_cell &= ~np.isnan(numbers)
        shares[is_far_cell.any(axis=0)] *= _FAR_CELL_SHARE
        return Novelty(shares, nearest, is_far_cell)

    def far(self, block: Block) -> tuple[Ints, Ints]:
        """The far rows, and for each the feature that fits least with its others, by its position in the schema."""
        shares, nearest, is_far_cell = self.novelty(block)
        rows = np.flatnonzero(shares < FAR_SHARE)
        if not len(rows):
            return rows, rows
        x = self.design.matrix(Block(block.numbers[:, rows], block.codes[:, rows]))
        surprises = np.empty((len(rows), len(x) + len(self._levels)))
        for k, own in rows_by_class(nearest[rows], len(self.density.mean)):
            surprises[own, : len(x)] = (
                self._surprise(np.ascontiguousarray(x.T[own] - self.density.mean[k]), k) ** 2
            )
        for column, by_level, _ in self._levels:
            codes = block.codes[column, rows]
            surprises[:, len(x) + column] = by_level[nearest[rows], np.maximum(codes, 0)] * (codes >= 0)
        # Of a row's far cells, the likeliest cause is the one whose column is most often far.
        far_cells = is_far_cell[:, rows]
        surprises[far_cells.any(axis=0)] = 0.0
        surprises[:, : len(x)] += (far_cells * far_cells.sum(axis=1, keepdims=True)).T
        features = np.append(self.design.numeric, len(block.numbers) + np.arange(len(self._levels)))
        return rows, features[surprises.argmax(axis=1)]

    def _in_other_units(self, numbers: Floats) -> Ints:
        """The logged features whose values `(d, n)` are far together, though each alone may be possible."""
        if (
            not isinstance(self.design.transform, PowerTransform)
            or numbers.shape[1] < _LEAST_VALUES_FOR_UNITS
        ):
            return np.empty(0, int)
        logged = self.design.transform.logged
        values = numbers[logged, :: 1 + numbers.shape[1] // _ROWS_EXAMINED]
        logs = np.log(np.where(values > 0, values, np.nan))
        shifts = np.abs(quantiles(logs, 0.5) - self.density.mean[:, logged])
        least_shifts = np.maximum(_LEAST_SDS_OF_UNITS * self._sds[:, logged], np.log(_LEAST_FACTOR_OF_UNITS))
        enough = np.count_nonzero(~np.isnan(logs), axis=1) >= _LEAST_VALUES_FOR_UNITS
        return logged[(shifts > least_shifts).all(axis=0) & enough]

    @cached_property
    def _sds(self) -> Floats:
        """About each feature's standard deviation in each class, `(K, d)`."""
        assert self.density.inflation is not None
        return np.linalg.norm(self.density.factor, axis=-1) * np.sqrt(self.density.inflation)

    def _surprise(self, residuals: Floats, k: int) -> Floats:
        """Each cell's distance from what the row's other cells predict, `(n, d)`."""
        if self.density.uncorrelated:
            return np.nan_to_num(np.abs(residuals / self.density.factor[k]))
        precision = self.density.precision[self.density.group(k)]
        MissingPattern(np.isnan(residuals)).fill(residuals, precision)
        return np.abs(residuals @ precision) / np.sqrt(np.diagonal(precision))

    def warn_if_many_are_far(self, rows: FeatureTable) -> bool:
        """Whether it warned. It does so only of numbers, which may be in other units."""
        block = rows.block(rows.evenly_spaced(_ROWS_EXAMINED))
        far, blamed = self.far(block)
        blamed = blamed[blamed < len(block.numbers)]
        share = len(blamed) / block.numbers.shape[1]
        if len(blamed) < LEAST_FAR_ROWS or share < _LEAST_FAR_SHARE:
            return False
        column = int(np.bincount(blamed).argmax())
        class_centres = self.design.in_data_units(self.density.mean.T)
        usual = np.median(class_centres[self.design.numeric.tolist().index(column)])
        seen = np.nanmedian(block.numbers[column, far])
        warn(
            f"{share:.0%} of these rows are far from every class. The likely cause is the "
            f"column {quoted(rows.names[column])}: it is about {roughly(seen)} in "
            f"them, where the model knows values around {roughly(usual)}. Check its units."
        )
        return True


def level_counts_of(summary: DataSummary, design: Design) -> tuple[Floats, ...]:
    """Of the table's own categorical columns, in the classes that have rows."""
    n_columns = len(design.schema.categorical) - len(design.schema.blanks)
    return tuple(counts[summary.class_counts > 0] for counts in summary.level_counts[:n_columns])


def _distinct_sample(source: DataSource) -> tuple[Dataset, Floats]:
    """Each row once, since a copy would make it look near when it is left out; and how often each one came."""
    sample = source.sample(SCREENING_SAMPLE_ROWS)
    patterns = pattern_hashes(np.vstack([*sample.rows.block(), sample.labels]))
    _, first, pattern_of_row = np.unique(patterns, return_index=True, return_inverse=True)
    repeats = np.bincount(pattern_of_row, sample.given_weights)
    order = np.argsort(first)
    return replace(sample.take(first[order]), weights=None, class_scale=None), repeats[order]
