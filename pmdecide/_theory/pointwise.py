"""Quantities of single rows. Arrays are `(M, n)` from the predictive, or `(M, n, S)` from the draws."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import logsumexp

from pmdecide._data.features import Block
from pmdecide._math.arrays import Floats
from pmdecide._math.bayes_rule import safe_log
from pmdecide._math.blocks import for_blocks, rows_per_block
from pmdecide._models.fitted import FittedModel
from pmdecide._models.predictions import ModelPredictions
from pmdecide._theory.labelled import draws_array
from pmdecide._theory.scope import departures, gaussian_draws, refuse_too_large


@dataclass(frozen=True, eq=False)
class Pointwise:
    """`shares` is a stated prevalence, if any."""

    fitted: FittedModel
    shares: Floats | None = None
    draws: bool = False

    @property
    def _each_draw(self) -> bool:
        return self.draws and not self.fitted.known

    def log_likelihood(self, block: Block) -> Floats:
        draws = gaussian_draws(self.fitted)
        if not self._each_draw:
            return draws.model.log_density(block)
        design = draws.model.design
        return draws.log_score(design.encode(block), True, np.float64) + design.log_jacobian(block)[:, None]

    def _log_prevalence(self) -> Floats:
        if self.shares is None and self._each_draw:
            return safe_log(self.fitted.draws.prevalence)[:, None]
        shares = self.fitted.model.prevalence.mean if self.shares is None else self.shares
        return safe_log(shares).reshape(-1, *[1] * (1 + self._each_draw))

    def log_evidence(self, block: Block) -> Floats:
        return logsumexp(self.log_likelihood(block) + self._log_prevalence(), axis=0, keepdims=True)

    def probabilities(self, block: Block) -> Floats:
        if self._each_draw:
            return self.fitted.draws.probabilities(block, self.shares)
        return self.fitted.model.probabilities(block, self.shares)

    def error_probability(self, block: Block) -> Floats:
        """The other classes are summed, so a tiny error is not lost beside 1."""
        return np.sort(self.probabilities(block), axis=0)[:-1].sum(axis=0, keepdims=True)

    def discriminants(self, block: Block) -> Floats:
        if departures(self.fitted).keys() & {"average", "indicators"}:
            return safe_log(self.probabilities(block))
        draws = gaussian_draws(self.fitted)
        temper = draws.inverse_temperature if self._each_draw else draws.model.calibration.inverse_temperature
        return temper * self.log_likelihood(block) + self._log_prevalence()

    def table(self, new: Any, compute: Callable[[Block], Floats], name: str, columns: pd.Index | None) -> Any:
        """`compute` for all of `new`: `columns` along the dimension `name`, or one quantity called `name`."""
        rows, sampling = ModelPredictions.read(self.fitted, new).rows, self.fitted.sampling
        width, depth = 1 if columns is None else len(columns), sampling.size if self.draws else 1
        if self._each_draw:
            refuse_too_large(width * len(rows) * depth, f"{len(rows):,} rows", "Pass fewer rows at a time.")
        out = np.empty((width, len(rows), depth))

        def fill(part: slice) -> None:
            out[:, part] = compute(rows.block(part)).reshape(width, -1, depth)

        if len(rows):
            fill(slice(0, 1))  # draws the parameters once, before the threads ask for them
            size = rows_per_block((len(self.fitted.classes) + len(rows.names)) * depth, 2**20, least=4)
            for_blocks(fill, len(rows), size)
        if self.draws and columns is None:
            return draws_array(out[0].T, sampling.shape, {"row": rows.index}).rename(name)
        if columns is None:
            return pd.Series(out[0, :, 0], rows.index, name=name)
        if self.draws:
            return draws_array(out.T, sampling.shape, {"row": rows.index, name: columns})
        return pd.DataFrame(out[:, :, 0].T, rows.index, columns, copy=False)
