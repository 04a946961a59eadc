"""Setting wild training values aside, so that one slip cannot move many decisions."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from pmdecide._data.dataset import OUTLINE_ROWS, DataSource, DataSummary, LabelledBlock, summarise_data
from pmdecide._math.arrays import Floats, Ints
from pmdecide._math.outliers import most_wild, suspects, tame_radius
from pmdecide._messages import quoted, warn

_NAMED = 10
_WILD = "Wild training values were treated as missing"


@dataclass(frozen=True, eq=False)
class _Farthest:
    """For each column, the `most` cells farthest from its median, farthest last; all are `(columns, most)`."""

    most: int
    distances: Floats
    values: Floats
    labels: Ints
    names: np.ndarray

    @classmethod
    def of(cls, batch: LabelledBlock, columns: Ints, medians: Floats, most: int) -> Self:
        values = batch.block.numbers[columns]
        distances = np.nan_to_num(np.abs(values - medians[:, None]), nan=-1.0)
        rows = _greatest(distances, most)
        names = batch.index[rows.ravel()].to_numpy(object).reshape(rows.shape)
        distances, values = (np.take_along_axis(part, rows, axis=1) for part in (distances, values))
        return cls(most, distances, values, batch.labels[rows], names)

    def __add__(self, other: Self) -> Self:
        both = [
            np.hstack([getattr(self, f), getattr(other, f)])
            for f in ("distances", "values", "labels", "names")
        ]
        kept = _greatest(both[0], self.most)
        return type(self)(self.most, *(np.take_along_axis(part, kept, axis=1) for part in both))


def _greatest(values: Floats, most: int) -> Ints:
    if values.shape[1] <= most:
        return np.argsort(values, axis=1)
    rows = np.argpartition(values, -most, axis=1)[:, -most:]
    return np.take_along_axis(rows, np.argsort(np.take_along_axis(values, rows, axis=1), axis=1), axis=1)


def screened[S: DataSource](source: S) -> tuple[S, DataSummary, tuple[str, ...]]:
    """The rows with wild values read as missing, their census, and what the user should know of that."""
    census = summarise_data(source)
    sample, varying = source.sample(OUTLINE_ROWS).batch(), census.varying
    numbers = sample.block.numbers
    columns = varying[suspects(numbers[varying], census.low[varying], census.high[varying])]
    if not len(columns):
        return source, census, ()
    medians, most = np.nanmedian(numbers[columns], axis=1), most_wild(census.n_rows) + 1
    farthest = source.total(lambda batch: _Farthest.of(batch, columns, medians, most))
    fences, found = np.array([[-np.inf], [np.inf]]).repeat(len(numbers), axis=1), []
    for j, (column, median) in enumerate(zip(columns, medians, strict=True)):
        present = ~np.isnan(numbers[column])
        top = slice(-most_wild(round(census.n_rows * present.mean())) - 1, None)
        distances = np.abs(numbers[column, present] - median)
        radius = tame_radius(
            distances, sample.labels[present], farthest.distances[j, top], farthest.labels[j, top]
        )
        fences[:, column], wild = (median - radius, median + radius), farthest.distances[j] > radius
        cells = zip(farthest.values[j, wild], farthest.names[j, wild], strict=True)
        found += [wild_cell(source.schema.numeric[column], value, row) for value, row in cells]
    if not found:
        return source, census, ()
    source = source.fenced(fences)
    return source, summarise_data(source), (wild_notice(found),)


def names_wild_values(note: str) -> bool:
    return note.startswith(_WILD)


def anonymous(note: str) -> str:
    """A fit's note, fit to hand over: with no training row's name or value."""
    return f"{_WILD}." if names_wild_values(note) else note


def wild_cell(column: object, value: float, row: object) -> str:
    return f"{quoted(column)} is {value:g} in row {quoted(row)}"


def wild_notice(cells: list[str]) -> str:
    """Warn, and return the words for the fit to keep."""
    more = f"; and {len(cells) - _NAMED} more" if len(cells) > _NAMED else ""
    note = (
        f"{_WILD}: {'; '.join(cells[:_NAMED])}{more}. "
        "Correct them if they are slips; if they are real, give the column on a log scale."
    )
    warn(note)
    return note
