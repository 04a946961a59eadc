"""A loss as numbers, for one batch of rows."""

from dataclasses import dataclass, field
from typing import Self

import numpy as np

from pmdecide._decisions.uncertain import resized_draws
from pmdecide._math.arrays import Floats, Ints, Positions
from pmdecide._math.risk import Cell, Deviation, conditional_risks, first_least


@dataclass(frozen=True, eq=False)
class Costs:
    """The costs of A actions under K classes, for n rows.

    Attributes:
        fixed: The table `(A, K)`. It holds the mean of an uncertain cost, and zero for one that varies by row.
        by_row: The values `(n,)` of each cost that varies by row, by (action, class).
        deviations: How the uncertain costs differ from their means. One cost may have several.
    """

    fixed: Floats
    by_row: dict[Cell, Floats] = field(default_factory=dict)
    deviations: tuple[Deviation, ...] = ()

    def take(self, rows: Positions) -> Self:
        """The costs of these rows alone."""
        by_row = {cell: values[rows] for cell, values in self.by_row.items()}
        return type(self)(self.fixed, by_row, tuple(deviation.take(rows) for deviation in self.deviations))

    def plus(self, table: Floats) -> Self:
        """With `table` `(A, K)` added in every row."""
        by_row = {cell: values + table[cell] for cell, values in self.by_row.items()}
        fixed = self.fixed + table
        for cell in by_row:
            fixed[cell] = 0.0
        return type(self)(fixed, by_row, self.deviations)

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

    def means(self) -> Floats:
        """The table `(A, K)`, with a cost that varies by row at its mean."""
        means = self.fixed.copy()
        for cell, values in self.by_row.items():
            means[cell] = values.sum() / max(len(values), 1)
        return means

    def noise(self, n_draws: int, rows: Positions = slice(None)) -> list[Deviation]:
        """The `deviations` of these `rows`, each repeated or thinned to `n_draws`."""
        return [one.take(rows)._replace(draws=resized_draws(one.draws, n_draws)) for one in self.deviations]
