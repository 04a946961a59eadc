"""A loss as numbers, for one batch of rows."""

from collections.abc import Hashable
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
import pandas as pd

from pmdecide._data.columns import read_numbers
from pmdecide._data.frames import per_row, tidy
from pmdecide._decisions.uncertain import paired
from pmdecide._math.arrays import Floats, Ints, Positions
from pmdecide._math.risk import Cell, conditional_risks, first_least
from pmdecide._messages import listed, quoted


def column_of(frame: pd.DataFrame | None, name: Hashable, what: str) -> pd.Series:
    if frame is None or tidy(name) not in frame.columns:
        has = "probabilities have no columns" if frame is None else f"the rows have {listed(frame.columns)}"
        raise ValueError(
            f"{what} is {quoted(name)}, which is taken for a column's name, but {has}. Pass the values "
            "themselves, as a Series."
        )
    return frame[tidy(name)]


@dataclass(frozen=True, eq=False)
class ByRow:
    """A cost that varies by row: `sign` times a Series, or the column of that name."""

    source: pd.Series | str
    sign: float = 1.0

    def __neg__(self) -> Self:
        return replace(self, sign=-self.sign)

    def __str__(self) -> str:
        name = f"column {quoted(self.source)}" if isinstance(self.source, str) else "by row"
        return name if self.sign > 0 else f"−({name})"

    def values(self, index: pd.Index, frame: pd.DataFrame | None, what: str) -> Floats:
        if isinstance(self.source, str):
            column = column_of(frame, self.source, what)
        else:
            column = per_row(self.source, index, what[0].lower() + what[1:])
        values = self.sign * read_numbers(column.name, column).astype(float)
        for row in np.flatnonzero(~np.isfinite(values))[:1]:
            raise ValueError(f"{what} is {values[row]} in row {quoted(index[row])}. Give a finite number.")
        return values


@dataclass(frozen=True, eq=False)
class Costs:
    """`fixed` `(A, K)` holds means where costs are uncertain, and zeros where they vary by row.

    By (action, class), `by_row` holds values `(n,)`, and `deviations` draws less their mean.
    """

    fixed: Floats
    by_row: dict[Cell, Floats] = field(default_factory=dict)
    deviations: dict[Cell, Floats] = field(default_factory=dict)

    def risks(self, probabilities: Floats, rows: Positions = slice(None), power: int = 1) -> Floats:
        """The mean of each action's cost ** `power`, `(A, m)`, under those rows' `probabilities` `(K, m)`."""
        risks = conditional_risks(self.fixed**power, probabilities)
        for (action, k), values in self.by_row.items():
            risks[action] += values[rows] ** power * probabilities[k]
        return risks

    def best(self, risks: Floats, probabilities: Floats, rows: Positions) -> Ints:
        """The first action of least risk."""
        if self.fixed.min() >= 0 and not self.by_row:
            return first_least(risks)
        sizes = Costs(
            np.abs(self.fixed), {cell: np.abs(values[rows]) for cell, values in self.by_row.items()}
        )
        return first_least(risks, sizes.risks(probabilities))

    def of(self, actions: Ints, classes: Ints, rows: Positions = slice(None)) -> Floats:
        """The cost of `actions` when `classes` are true; both broadcast, with rows last."""
        costs = self.fixed[actions, classes]
        for (action, k), values in self.by_row.items():
            costs = costs + ((actions == action) & (classes == k)) * values[rows]
        return costs

    def tables(self, rows: Positions) -> Floats:
        """Each row's table, `(m, A, K)`; or `(1, A, K)` if they are all the same."""
        actions, classes = np.indices(self.fixed.shape)[..., None]
        return self.of(actions, classes, rows).transpose(2, 0, 1)

    def noise(self, n_draws: int) -> dict[Cell, Floats]:
        """`deviations`, each `(n_draws,)`."""
        return {cell: paired(draws, n_draws) for cell, draws in self.deviations.items()}
