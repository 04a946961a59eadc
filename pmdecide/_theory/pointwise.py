"""Quantities of single rows. Arrays are `(M, n)` from the predictive, or `(M, n, S)` from the draws."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import logsumexp

from pmdecide._data.features import Block
from pmdecide._math.arrays import Floats
from pmdecide._math.bayes_rule import safe_log
from pmdecide._math.blocks import for_blocks, rows_per_block
from pmdecide._math.joint_draws import DrawnDensity, joint_density
from pmdecide._models.fitted import FittedModel
from pmdecide._models.member import Member
from pmdecide._models.predictions import ModelPredictions
from pmdecide._models.proportions import level_log_table
from pmdecide._theory.labelled import draws_array
from pmdecide._theory.scope import departures, is_known, refuse_too_large


def log_jacobian(member: Member, block: Block) -> Floats:
    """What turns a log density of transformed features into one in the user's units, `(n,)`."""
    design = member.design
    if design.transform is None:
        return np.zeros(block.numbers.shape[1])
    transform, x = design.transform, block.numbers[design.numeric]
    z, nudge = transform(x), 1e-5 * member.posterior.typical().sd[0].min(axis=0)[: len(x), None]
    step = np.minimum(*(np.abs(transform.inverse(z + side * nudge) - x) for side in (-1, 1)))
    step = np.maximum(step, 1e-12 * np.abs(x) + 1e-300)
    below, above = x - step, x + step
    return np.nansum(safe_log((transform(above) - transform(below)) / (above - below)), axis=0)


@dataclass(frozen=True, eq=False)
class Pointwise:
    """`shares` is a stated prevalence, if any."""

    fitted: FittedModel
    shares: Floats | None = None
    draws: bool = False

    @cached_property
    def _drawn(self) -> tuple[DrawnDensity, list[Floats]]:
        tables = self.fitted.level_draws(self.fitted.lead, self.fitted.sampling.size)
        return joint_density(self.fitted.parameters), [level_log_table(table) for table in tables]

    @property
    def _each_draw(self) -> bool:
        return self.draws and not is_known(self.fitted)

    def log_likelihood(self, block: Block) -> Floats:
        member = self.fitted.lead
        if not self._each_draw:
            return member.log_likelihood(block) + log_jacobian(member, block)
        density, tables = self._drawn
        scores = density(member.design.matrix(block)) + log_jacobian(member, block)[:, None]
        for column, table in zip(member.design.factors, tables, strict=True):
            scores += table[:, block.codes[column]]
        return scores

    def _log_prevalence(self) -> Floats:
        if self.shares is None and self._each_draw:
            return safe_log(self.fitted.prevalence_draws)[:, None]
        shares = self.fitted.prevalence.mean if self.shares is None else self.shares
        return safe_log(shares).reshape(-1, *[1] * (1 + self._each_draw))

    def log_evidence(self, block: Block) -> Floats:
        return logsumexp(self.log_likelihood(block) + self._log_prevalence(), axis=0, keepdims=True)

    def probabilities(self, block: Block) -> Floats:
        if self._each_draw:
            return self.fitted.probability_draws(block, self.shares)[..., self.fitted.draw_order()]
        return self.fitted.probabilities(block, self.shares)

    def error_probability(self, block: Block) -> Floats:
        """The other classes are summed, so a tiny error is not lost beside 1."""
        return np.sort(self.probabilities(block), axis=0)[:-1].sum(axis=0, keepdims=True)

    def discriminants(self, block: Block) -> Floats:
        if departures(self.fitted).keys() & {"average", "indicators"}:
            return safe_log(self.probabilities(block))
        temper = self.fitted.temper_draws() if self._each_draw else self.fitted.lead.recipe.temper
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
