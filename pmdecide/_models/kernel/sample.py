"""Choosing a basis and its penalties, on rows that are few enough to hold the basis for."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from pmdecide._data.dataset import Dataset
from pmdecide._math.arrays import TINY, Floats, Ints
from pmdecide._math.basis import Basis, Ramps
from pmdecide._math.disclosure import FEWEST_ROWS
from pmdecide._math.label_regression import (
    NormalEquations,
    Regression,
    Working,
    empirical_bayes,
    usual_penalties,
)
from pmdecide._math.smooth_tests import missed_squared_effects
from pmdecide._models.kernel.inputs import Inputs

MOST_ROWS = 5000
_MOST_CENTRES = 400  # each costs time for every new row
_MOST_PILOT_CENTRES = 200  # enough to see which features matter
_MOST_RAMPS = 200
_MOST_RAMPS_PER_FEATURE = 20
_STEPS = 5  # of empirical Bayes; more change the predictions by far less than their error
_MOST_GRADIENT_ROWS = 1000  # a mean square is then known to a few percent
_LEAST_RELEVANCE = 0.02  # of the greatest; less adds nothing to a distance but time


class Pilot(NamedTuple):
    """A `regression` on a small basis, its `predictor` at the rows, and the `relevance` that it gives each feature."""

    regression: Regression
    predictor: Floats
    relevance: Floats


@dataclass(frozen=True, eq=False)
class Sample:
    """The rows' design matrix `x`, and the same standardised and `completed` by expectations.

    In a table of frequencies, a row counts for its `repeats` where centres and knots are placed.
    """

    inputs: Inputs
    x: Floats
    completed: Floats
    labels: Ints
    weights: Floats
    repeats: Ints
    n_predictors: int

    @classmethod
    def of(cls, inputs: Inputs, dataset: Dataset, n_predictors: int) -> Self:
        rows = dataset.labelled_block()
        x = inputs.design.matrix(rows.block)
        repeats = (
            np.maximum(dataset.repeats * min(1, MOST_ROWS / float(dataset.repeats.sum())), 1)
            .round()
            .astype(int)
        )
        return cls(
            inputs, x, inputs.averaged(np.array, x), rows.labels, rows.row_weights, repeats, n_predictors
        )

    @cached_property
    def _ramps(self) -> Ramps:
        numbers = self.inputs.standardised(self.x)[: len(self.inputs.design.numeric)].repeat(
            self.repeats, axis=1
        )
        n_ramps = min(_MOST_RAMPS, numbers.shape[1] // FEWEST_ROWS)
        return Ramps.of(numbers, int(np.clip(n_ramps // max(len(numbers), 1), 1, _MOST_RAMPS_PER_FEATURE)))

    def basis(self, relevance: Floats, most_centres: int = _MOST_CENTRES) -> Basis:
        return Basis.of(self.completed.repeat(self.repeats, axis=1), relevance, self._ramps, most_centres)

    @cached_property
    def _first_basis(self) -> Basis:
        return self.basis(np.ones(len(self.x)), _MOST_PILOT_CENTRES)

    @cached_property
    def _first_values(self) -> Floats:
        return self.inputs.averaged(self._first_basis, self.x)

    def pilot(self, rows: Ints, n_rounds: int) -> Pilot:
        """From the labels of these `rows` alone. Each round stretches the features by the last one's relevances."""
        start = np.zeros((self.n_predictors, len(rows)))
        pilot = self._round(
            self._first_basis, self._first_values[:, rows], rows, start, usual_penalties(len(start))
        )
        for _ in range(n_rounds - 1):
            basis = self.basis(pilot.relevance, _MOST_PILOT_CENTRES)
            values = self.inputs.averaged(basis, self.x[:, rows])
            pilot = self._round(basis, values, rows, pilot.predictor, pilot.regression.penalties)
        return pilot

    def _round(self, basis: Basis, values: Floats, rows: Ints, start: Floats, penalties: Floats) -> Pilot:
        regression = self._regression(basis, values, rows, start, penalties)
        predictor = regression.coefficients @ values
        relevance = self._relevance(self._squared_effects(basis, regression, rows, predictor))
        return Pilot(regression, predictor, relevance)

    def _squared_effects(self, basis: Basis, regression: Regression, rows: Ints, predictor: Floats) -> Floats:
        x = self.completed[:, rows]
        some = x[:, np.lexsort(x)[:: 1 + len(rows) // _MOST_GRADIENT_ROWS]]
        found = basis.squared_effects(regression.coefficients, some)
        curvature, response = Working.of(predictor, self.labels[rows])
        return found + missed_squared_effects(x, response - predictor, curvature * self.weights[rows], found)

    def _relevance(self, squared_effects: Floats) -> Floats:
        """The indicators of one column share theirs."""
        columns = self.inputs.design.columns
        by_column = np.sqrt(np.bincount(columns, squared_effects) / np.bincount(columns)) + TINY
        by_column /= by_column.max()
        return np.where(by_column < _LEAST_RELEVANCE, 0.0, by_column)[columns]

    def regression(self, basis: Basis, pilot: Pilot) -> Regression:
        """On all the rows, starting from their `pilot`."""
        values = self.inputs.averaged(basis, self.x)
        every_row = np.arange(len(self.labels))
        return self._regression(basis, values, every_row, pilot.predictor, pilot.regression.penalties)

    def _regression(
        self, basis: Basis, values: Floats, rows: Ints, start: Floats, penalties: Floats
    ) -> Regression:
        def equations(predictor: Floats) -> NormalEquations:
            return NormalEquations.of(values, Working.of(predictor, self.labels[rows]), self.weights[rows])

        def equations_near(coefficients: Floats) -> NormalEquations:
            return equations(coefficients @ values)

        return empirical_bayes(equations_near, equations(start), basis.families, penalties, _STEPS)
