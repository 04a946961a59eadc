"""Finding the outliers among training values, and naming them.

`_math.outliers` has the rule. This module applies it to a `DataSource`, and words what it found.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from pmdecide._data.dataset import (
    SCREENING_SAMPLE_ROWS,
    DataSource,
    DataSummary,
    LabelledBlock,
    summarise_data,
)
from pmdecide._math import outliers as rule
from pmdecide._math.arrays import Floats, Ints
from pmdecide._messages import quoted, warn

_MOST_CELLS_NAMED = 10  # keeps the warning to a few lines
_MISSING_DISTANCE = -1.0  # less than any true distance, so that a missing cell is never the farthest
_SURELY_ORDINARY = 0.85  # this share of a sample is no outlier, however few its values are
# A few new rows cannot show which of their values are outliers, but the range of this many earlier rows can.
_ROWS_THAT_SHOW_A_RANGE = 30
_MADS_IN_HALF_A_RANGE = 9.0  # a range does not show its tail, so it is taken to be a long one

_SET_ASIDE = "Outliers in the training rows were treated as missing"
_KEPT = "Outliers in the training rows were kept"
_SET_ASIDE_IN_VERSION_1 = "Wild training values were treated as missing"


class Outliers(NamedTuple):
    """Some outliers: the `fences` that shut them out, each in words, and the `evidence` of any that recur."""

    fences: Floats | None = None
    cells: tuple[str, ...] = ()
    evidence: rule.OutlierEvidence | None = None

    def announce(self, set_aside: bool) -> tuple[str, ...]:
        """Warn of any outliers, and return the same words as notes for the fit to keep."""
        if not self.cells:
            return ()
        named = "; ".join(self.cells[:_MOST_CELLS_NAMED])
        if len(self.cells) > _MOST_CELLS_NAMED:
            named += f"; and {len(self.cells) - _MOST_CELLS_NAMED} more"
        if set_aside:
            use = "" if self.evidence is None else " Those that recur still count as a sign of their classes."
            note = (
                f"{_SET_ASIDE}: {named}. So are new values as far out.{use} Correct them if they are slips."
            )
        else:
            note = f"{_KEPT}: {named}. Correct them if they are slips; if they are real, use `Auto()`."
        warn(note)
        return (note,)


@dataclass(frozen=True, eq=False)
class _FarthestCells:
    """For each of some columns, the cells that lie farthest from its median, farthest last.

    `class_sizes` counts all rows, and the other arrays are `(columns, cells)`. Adding two gives the
    farthest cells of their rows together.
    """

    n_kept: int
    class_sizes: Ints
    distances: Floats
    values: Floats
    labels: Ints
    row_names: np.ndarray

    @classmethod
    def of(cls, batch: LabelledBlock, columns: Ints, medians: Floats, n_kept: int, n_classes: int) -> Self:
        """The `n_kept` farthest cells in each of one block's `columns`, which have these `medians`."""
        values = batch.block.numbers[columns]
        distances = np.nan_to_num(np.abs(values - medians[:, None]), nan=_MISSING_DISTANCE)
        rows = _positions_of_greatest(distances, n_kept)
        return cls(
            n_kept,
            class_sizes=np.bincount(batch.labels, minlength=n_classes),
            distances=np.take_along_axis(distances, rows, axis=1),
            values=np.take_along_axis(values, rows, axis=1),
            labels=batch.labels[rows],
            row_names=batch.index[rows.ravel()].to_numpy(object).reshape(rows.shape),
        )

    def __add__(self, other: Self) -> Self:
        kept = _positions_of_greatest(np.hstack([self.distances, other.distances]), self.n_kept)

        def merged(left: np.ndarray, right: np.ndarray) -> np.ndarray:
            return np.take_along_axis(np.hstack([left, right]), kept, axis=1)

        return type(self)(
            self.n_kept,
            class_sizes=self.class_sizes + other.class_sizes,
            distances=merged(self.distances, other.distances),
            values=merged(self.values, other.values),
            labels=merged(self.labels, other.labels),
            row_names=merged(self.row_names, other.row_names),
        )


def _positions_of_greatest(values: Floats, count: int) -> Ints:
    """The positions of the `count` greatest entries in each row of `values`, greatest last."""
    if values.shape[1] <= count:
        return np.argsort(values, axis=1)
    positions = np.argpartition(values, -count, axis=1)[:, -count:]
    greatest = np.take_along_axis(values, positions, axis=1)
    return np.take_along_axis(positions, np.argsort(greatest, axis=1), axis=1)


def find_outliers(source: DataSource, summary: DataSummary) -> Outliers:
    """The outliers among the rows, which `summary` describes.

    A sample shows what is usual. Only if some column's range goes far beyond that are all rows read again.
    """
    sample = source.sample(SCREENING_SAMPLE_ROWS).rows.block().numbers
    n_sampled = np.count_nonzero(~np.isnan(sample), axis=1)
    (medians,) = rule.quantiles(sample, 0.5)
    mads, least_reach = rule.quantiles(np.abs(sample - medians[:, None]), 0.5, _SURELY_ORDINARY)
    extremes = np.maximum(summary.high - medians, medians - summary.low)
    is_suspect = (extremes > rule.fence_radius(least_reach, mads)) & (n_sampled >= rule.LEAST_VALUES)
    suspects = summary.varying[is_suspect[summary.varying]]
    if not len(suspects):
        return Outliers()

    n_kept = rule.most_outliers(summary.n_rows) + 1  # the gap is measured from one that is no outlier
    n_classes = len(source.classes)
    farthest = source.total(
        lambda rows: _FarthestCells.of(rows, suspects, medians[suspects], n_kept, n_classes)
    )

    fences = rule.open_fences(len(sample))
    ratios = np.ones((*fences.shape, n_classes))
    cells = []
    for j, column in enumerate(suspects):
        radius = _radius(farthest, j, mads[column], filled_share=n_sampled[column] / sample.shape[1])
        fences[:, [column]] = rule.rounded_fences(medians[column] + np.array([[-radius], [radius]]))
        (outlying,) = rule.beyond(farthest.values[[j]], fences[:, [column]])
        values = farthest.values[j, outlying]
        for side, is_on_side in enumerate([values < medians[column], values > medians[column]]):
            labels = farthest.labels[j, outlying][is_on_side]
            ratios[side, column] = rule.likelihood_ratios(labels, farthest.class_sizes)
        for value, row in zip(values, farthest.row_names[j, outlying], strict=True):
            cells.append(_in_words(source.schema.numeric[column], value, row))
    if not cells:
        return Outliers()
    evidence = rule.OutlierEvidence(fences, ratios) if (ratios != 1).any() else None
    return Outliers(fences, tuple(cells), evidence)


def _radius(farthest: _FarthestCells, j: int, mad: float, filled_share: float) -> float:
    """That of column j's nearest fences with outliers beyond them; infinite if there are none."""
    class_sizes = np.ceil(farthest.class_sizes * filled_share).astype(int)
    n_values = round(farthest.class_sizes.sum() * filled_share)
    n_examined = rule.most_outliers(n_values) + 1
    distances = farthest.distances[j, -n_examined:]
    labels = farthest.labels[j, -n_examined:]
    radii = rule.gap_radii(distances[:-1], mad, n_values)
    for gap in np.flatnonzero(distances[1:] > radii):
        if not rule.usual_for_a_class(labels[gap + 1 :], class_sizes):
            return float(radii[gap])
    return np.inf


def find_new_outliers(more: DataSource, earlier: DataSummary) -> Outliers:
    """Among rows that join `earlier` ones, of which only the ranges are left."""
    if earlier.n_rows < max(_ROWS_THAT_SHOW_A_RANGE, len(more)):
        return find_outliers(more, summarise_data(more))
    varying = earlier.varying
    reach = (earlier.high[varying] - earlier.low[varying]) / 2
    middle = earlier.low[varying] + reach
    radius = rule.fence_radius(reach, reach / _MADS_IN_HALF_A_RANGE)
    names = more.schema.numeric
    fences = rule.open_fences(len(names))
    fences[:, varying] = (middle - radius, middle + radius)

    def outliers_in(rows: LabelledBlock) -> list[tuple[int, str]]:
        numbers = rows.block.numbers
        cells = np.argwhere(rule.beyond(numbers, fences))
        return [(j, _in_words(names[j], numbers[j, row], rows.index[row])) for j, row in cells]

    found = more.total(outliers_in)
    if not found:
        return Outliers()
    columns, cells = zip(*found, strict=True)
    has_outliers = np.isin(np.arange(len(names)), columns)
    return Outliers(np.where(has_outliers, fences, rule.open_fences(len(names))), cells)


def _in_words(column: object, value: float, row: object) -> str:
    return f"{quoted(column)} is {value:g} in row {quoted(row)}"


def names_outliers(note: str) -> bool:
    """Whether one of a fit's notes came from `Outliers.announce`."""
    return note.startswith((_SET_ASIDE, _KEPT, _SET_ASIDE_IN_VERSION_1))


def anonymous(note: str) -> str:
    """One of a fit's notes in a form that can be handed over: with no training row's name or value."""
    opening, _, _ = note.partition(":")
    return f"{opening.removesuffix('.')}." if names_outliers(note) else note
