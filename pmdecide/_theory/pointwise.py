"""Quantities of single rows: likelihoods, the evidence, discriminants and the probability of error."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd
import xarray as xr
from scipy.special import logsumexp

from pmdecide._data.features import Block
from pmdecide._decisions.labelling import as_columns
from pmdecide._math.arrays import Floats
from pmdecide._math.bayes_rule import safe_log
from pmdecide._math.blocks import for_blocks, rows_per_block
from pmdecide._models.fitted import FittedModel
from pmdecide._models.predictions import ModelPredictions
from pmdecide._theory.labelled import draws_array
from pmdecide._theory.scope import Departure, departs_only_by, refuse_too_many_rows, sole_draws, sole_member
from pmdecide._types import Table

KEEP_A_LIKELIHOOD = frozenset(
    {Departure.OTHER_DENSITY, Departure.TRANSFORM, Departure.STUDENT_T, Departure.CALIBRATION}
)
"""The departures under which a model still has a p(x | class) to give."""

LEAST_BLOCK_ROWS = 4  # a row under all draws is already enough work to hide Python's overhead
_BLOCK_CELLS = 2**20  # 8 MB for each thread at a time

type Quantity = Callable[[Block], Floats]
"""From n rows to m values for each: `(m, n)` from the predictive, or `(m, n, S)` from the draws."""


@dataclass(frozen=True, eq=False)
class Pointwise:
    """Each `Quantity` of a model, and the means to label it for a user's table.

    Attributes:
        fitted: The model.
        shares: The prevalence `(K,)` that replaces the model's own, if any.
        draws: Whether to answer for each draw, and not from the posterior predictive.
    """

    fitted: FittedModel
    shares: Floats | None = None
    draws: bool = False

    @property
    def _by_draw(self) -> bool:
        """The one draw of known parameters is their predictive."""
        return self.draws and not self.fitted.known

    def log_likelihood(self, block: Block) -> Floats:
        """log p(x | class) in the data's units."""
        member = sole_member(self.fitted)
        encoded = member.design.encode(block)
        log_jacobian = member.design.log_jacobian(block)
        if not self._by_draw:
            return member.log_score(encoded) + log_jacobian
        log_scores = sole_draws(self.fitted).log_score(encoded, joint=True, precision=np.float64)
        return log_scores + log_jacobian[:, None]

    def log_evidence(self, block: Block) -> Floats:
        """log p(x)."""
        return logsumexp(self.log_likelihood(block) + self._log_prevalence(), axis=0, keepdims=True)

    def probabilities(self, block: Block) -> Floats:
        """P(class | x)."""
        if self._by_draw:
            return self.fitted.draws.for_summaries.probabilities(block, self.shares)
        return self.fitted.model.probabilities(block, self.shares)

    def conditional_risks(self, block: Block, costs: Floats) -> Floats:
        """R(action | x) under `costs` `(A, K)`."""
        return np.tensordot(costs, self.probabilities(block), 1)

    def error_probability(self, block: Block) -> Floats:
        """1 − max P(class | x), as the sum over the other classes so that a tiny error is not lost beside 1."""
        all_but_largest = np.sort(self.probabilities(block), axis=0)[:-1]
        return all_but_largest.sum(axis=0, keepdims=True)

    def discriminants(self, block: Block) -> Floats:
        """Inverse temperature × log p(x | class) + log P(class); without a likelihood, log P(class | x)."""
        if not departs_only_by(self.fitted, KEEP_A_LIKELIHOOD):
            return safe_log(self.probabilities(block))
        member = sole_member(self.fitted)
        scores = member.scaled_by_pattern(self.log_likelihood(block), member.design.encode(block))
        return self._inverse_temperature() * scores + self._log_prevalence()

    def _inverse_temperature(self) -> Floats | float:
        if self._by_draw:
            return sole_draws(self.fitted).inverse_temperature
        return sole_member(self.fitted).calibration.inverse_temperature

    def _log_prevalence(self) -> Floats:
        """log P(class), with axes to be added to a log likelihood."""
        if self._by_draw:
            prevalence = self.fitted.draws.prevalence if self.shares is None else self.shares[:, None]
        else:
            prevalence = self.fitted.model.prevalence.mean if self.shares is None else self.shares
        return safe_log(prevalence)[:, None]

    def series(self, new: Table, quantity: Quantity, name: str) -> pd.Series | xr.DataArray:
        """A `quantity` with one value for each row of `new`, called `name`."""
        index, (values,) = self._evaluate(new, quantity, n_columns=1)
        if self.draws:
            return draws_array(values.T, self.fitted.sampling.shape, {"row": index}).rename(name)
        return pd.Series(values[:, 0], index, name=name)

    def frame(
        self, new: Table, quantity: Quantity, dim: str, columns: pd.Index
    ) -> pd.DataFrame | xr.DataArray:
        """A `quantity` with these `columns` for each row of `new`. Among draws, they lie along `dim`."""
        index, values = self._evaluate(new, quantity, len(columns))
        if self.draws:
            return draws_array(values.T, self.fitted.sampling.shape, {"row": index, dim: columns})
        return pd.DataFrame(values[:, :, 0].T, index, as_columns(columns), copy=False)

    def _evaluate(self, new: Table, quantity: Quantity, n_columns: int) -> tuple[pd.Index, Floats]:
        """The rows' index, and the values `(n_columns, n, S)`, where S is 1 for the predictive."""
        rows = ModelPredictions.read(self.fitted, new).rows
        n_draws = self.fitted.sampling.size if self.draws else 1
        if self._by_draw:
            refuse_too_many_rows(len(rows), n_columns * n_draws)
        values = np.empty((n_columns, len(rows), n_draws))

        def fill(part: slice) -> None:
            values[:, part] = quantity(rows.block(part)).reshape(n_columns, -1, n_draws)

        if len(rows):
            fill(slice(0, 1))  # draws the parameters once, before the threads ask for them
            cells_per_row = (len(self.fitted.classes) + len(rows.names)) * n_draws
            for_blocks(fill, len(rows), rows_per_block(cells_per_row, _BLOCK_CELLS, LEAST_BLOCK_ROWS))
        return rows.index, values
