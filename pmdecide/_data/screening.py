"""Setting gross outliers among the training values aside, so that one slip cannot move many decisions.

`_math.outliers` has the rule. This module applies it to a `DataSource`, and words what it found.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from pmdecide._data.dataset import (
    SCREENING_SAMPLE_ROWS,
    DataSource,
    DataSummary,
    LabelledBlock,
    summarise_data,
)
from pmdecide._math.arrays import Floats, Ints
from pmdecide._math.outliers import most_outliers, outlier_radius, suspect_columns
from pmdecide._messages import quoted, warn

_MOST_CELLS_NAMED = 10  # keeps the warning to a few lines
_MISSING_DISTANCE = -1.0  # less than any true distance, so that a missing cell is never the farthest
_NOTE_OPENING = "Wild training values were treated as missing"


@dataclass(frozen=True, eq=False)
class _FarthestCells:
    """For each of some columns, the cells that lie farthest from its median, farthest last.

    Every array is `(columns, cells)`. Adding two gives the farthest cells of their rows together.
    """

    n_kept: int
    distances: Floats
    values: Floats
    labels: Ints
    row_names: np.ndarray

    @classmethod
    def of(cls, batch: LabelledBlock, columns: Ints, medians: Floats, n_kept: int) -> Self:
        """The `n_kept` farthest cells in each of one block's `columns`, which have these `medians`."""
        values = batch.block.numbers[columns]
        distances = np.nan_to_num(np.abs(values - medians[:, None]), nan=_MISSING_DISTANCE)
        rows = _positions_of_greatest(distances, n_kept)
        return cls(
            n_kept,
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


def screened[S: DataSource](source: S) -> tuple[S, DataSummary, tuple[str, ...]]:
    """The rows with their outliers read as missing; their summary; and a note that names any outliers."""
    summary = summarise_data(source)
    fences, outliers = _find_outliers(source, summary)
    if not outliers:
        return source, summary, ()
    source = source.fenced(fences)
    summary = summarise_data(source)
    return source, summary, (wild_notice(outliers),)


def _find_outliers(source: DataSource, summary: DataSummary) -> tuple[Floats, list[str]]:
    """Fences `(2, d)` that shut out the outliers, and a description of each outlier.

    A sample shows what is usual. Only if some column's range goes far beyond that are all rows read again.
    """
    fences = np.array([[-np.inf], [np.inf]]).repeat(len(source.schema.numeric), axis=1)
    sample = source.sample(SCREENING_SAMPLE_ROWS).labelled_block()
    numbers = sample.block.numbers
    varying = summary.varying
    suspects = varying[suspect_columns(numbers[varying], summary.low[varying], summary.high[varying])]
    if not len(suspects):
        return fences, []

    medians = np.nanmedian(numbers[suspects], axis=1)
    n_kept = _n_cells_to_examine(summary.n_rows)
    farthest = source.total(lambda batch: _FarthestCells.of(batch, suspects, medians, n_kept))

    outliers = []
    for j, (column, median) in enumerate(zip(suspects, medians, strict=True)):
        present = ~np.isnan(numbers[column])
        n_values = round(summary.n_rows * present.mean())  # in all rows, as estimated from the sample
        n_examined = _n_cells_to_examine(n_values)
        radius = outlier_radius(
            sample_distances=np.abs(numbers[column, present] - median),
            sample_labels=sample.labels[present],
            farthest_distances=farthest.distances[j, -n_examined:],
            farthest_labels=farthest.labels[j, -n_examined:],
        )
        fences[:, column] = (median - radius, median + radius)
        name = source.schema.numeric[column]
        for cell in np.flatnonzero(farthest.distances[j] > radius):
            outliers.append(wild_cell(name, farthest.values[j, cell], farthest.row_names[j, cell]))
    return fences, outliers


def _n_cells_to_examine(n_values: int) -> int:
    """All that may be outliers, and the farthest one that cannot be, from which their gap is measured."""
    return most_outliers(n_values) + 1


def wild_cell(column: object, value: float, row: object) -> str:
    """The words for one outlier."""
    return f"{quoted(column)} is {value:g} in row {quoted(row)}"


def wild_notice(cells: list[str]) -> str:
    """Warn of the outliers that `wild_cell` has described, and return the same words for the fit to keep."""
    named = "; ".join(cells[:_MOST_CELLS_NAMED])
    if len(cells) > _MOST_CELLS_NAMED:
        named += f"; and {len(cells) - _MOST_CELLS_NAMED} more"
    note = (
        f"{_NOTE_OPENING}: {named}. "
        "Correct them if they are slips; if they are real, give the column on a log scale."
    )
    warn(note)
    return note


def names_wild_values(note: str) -> bool:
    """Whether one of a fit's notes came from `wild_notice`."""
    return note.startswith(_NOTE_OPENING)


def anonymous(note: str) -> str:
    """One of a fit's notes in a form that can be handed over: with no training row's name or value."""
    return f"{_NOTE_OPENING}." if names_wild_values(note) else note
