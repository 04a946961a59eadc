"""A loss as numbers, for one batch of rows."""

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
import pandas as pd

from pmdecide._data.columns import read_numbers
from pmdecide._data.frames import per_row, tidy
from pmdecide._decisions.uncertain import resized_draws
from pmdecide._math.arrays import Floats, Ints, Positions
from pmdecide._math.risk import Cell, conditional_risks, first_least
from pmdecide._messages import listed, quoted
from pmdecide._types import Label


def column_of(frame: pd.DataFrame | None, name: Label, what: str) -> pd.Series:
    """The column called `name`. `frame` is None where the rows came as probabilities alone."""
    if frame is not None and tidy(name) in frame.columns:
        return frame[tidy(name)]
    available = "probabilities have no columns" if frame is None else f"the rows have {listed(frame.columns)}"
    raise ValueError(
        f"{what} is {quoted(name)}, which is taken for a column's name, but {available}. Pass the values "
        "themselves, as a Series."
    )


@dataclass(frozen=True, eq=False)
class ByRow:
    """A cost that varies by row: `sign` times `source`, which is a Series or the name of a column."""

    source: pd.Series | str
    sign: float = 1.0

    def __neg__(self) -> Self:
        return replace(self, sign=-self.sign)

    def __str__(self) -> str:
        name = f"column {quoted(self.source)}" if isinstance(self.source, str) else "by row"
        return name if self.sign > 0 else f"−({name})"

    def values(self, index: pd.Index, frame: pd.DataFrame | None, what: str) -> Floats:
        """The cost `(n,)` of each row of `index`. `what` names the cost at the start of a sentence."""
        if isinstance(self.source, str):
            column = column_of(frame, self.source, what)
        else:
            what_in_mid_sentence = what[0].lower() + what[1:]
            column = per_row(self.source, index, what_in_mid_sentence)
        values = self.sign * read_numbers(column.name, column).astype(float)
        not_finite = np.flatnonzero(~np.isfinite(values))
        if len(not_finite):
            row = not_finite[0]
            raise ValueError(f"{what} is {values[row]} in row {quoted(index[row])}. Give a finite number.")
        return values


@dataclass(frozen=True, eq=False)
class Costs:
    """The costs of A actions under K classes, for n rows.

    Attributes:
        fixed: The table `(A, K)`. It holds the mean of an uncertain cost, and zero for one that varies by row.
        by_row: The values `(n,)` of each cost that varies by row, by (action, class).
        deviations: The draws of each uncertain cost less their mean, by (action, class).
    """

    fixed: Floats
    by_row: dict[Cell, Floats] = field(default_factory=dict)
    deviations: dict[Cell, Floats] = field(default_factory=dict)

    def risks(self, probabilities: Floats, rows: Positions = slice(None), power: int = 1) -> Floats:
        """The mean of each action's cost ** `power`, `(A, rows)`, under `probabilities` `(K, rows)`."""
        risks = conditional_risks(self.fixed**power, probabilities)
        for (action, k), values in self.by_row.items():
            risks[action] += values[rows] ** power * probabilities[k]
        return risks

    def best_actions(self, risks: Floats, probabilities: Floats, rows: Positions) -> Ints:
        """The first action of least risk `(rows,)`, from `risks` `(A, rows)` and the probabilities behind them."""
        if self.fixed.min() >= 0 and not self.by_row:
            return first_least(risks)
        # Gains and costs may cancel, so rounding is judged against the size of the terms, not of their sum.
        absolute_by_row = {cell: np.abs(values[rows]) for cell, values in self.by_row.items()}
        absolute_costs = Costs(np.abs(self.fixed), absolute_by_row)
        return first_least(risks, absolute_costs.risks(probabilities))

    def of(self, actions: Ints, classes: Ints, rows: Positions = slice(None)) -> Floats:
        """The cost of `actions` when `classes` are true. The two broadcast, with rows on the last axis."""
        costs = self.fixed[actions, classes]
        for (action, k), values in self.by_row.items():
            in_cell = (actions == action) & (classes == k)
            costs = costs + in_cell * values[rows]
        return costs

    def tables(self, rows: Positions) -> Floats:
        """Each row's table of costs, `(rows, A, K)`; or `(1, A, K)` if they are all the same."""
        n_actions, n_classes = self.fixed.shape
        actions = np.arange(n_actions)[:, None, None]
        classes = np.arange(n_classes)[None, :, None]
        rows_last = self.of(actions, classes, rows)
        return rows_last.transpose(2, 0, 1)

    def noise(self, n_draws: int) -> dict[Cell, Floats]:
        """`deviations`, each repeated or thinned to `(n_draws,)`."""
        return {cell: resized_draws(draws, n_draws) for cell, draws in self.deviations.items()}
