"""A decision problem and its solution: evidence, costs, prevalence and capacity in; actions out."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from pmdecide._decisions.capacity import read_capacity
from pmdecide._decisions.costs import Costs
from pmdecide._decisions.loss import Loss, as_loss
from pmdecide._decisions.predictions import Predictions
from pmdecide._decisions.prevalence import TargetPrevalence
from pmdecide._decisions.uncertain import DRAWS, paired
from pmdecide._math.arrays import Floats, Ints, Positions
from pmdecide._math.assignment import cheapest_assignment
from pmdecide._math.blocks import for_blocks, rows_per_block
from pmdecide._math.mixing import reweighted
from pmdecide._math.risk import risks_of

ROWS_AT_ONCE = 2**14


@dataclass(frozen=True, eq=False)
class Problem:
    """`probabilities` is `(K, n)`, `risks` `(A, n)`, and `limits` `(A,)`, with ∞ where there is none.

    `chosen` `(n,)` indexes `actions`; so does `wanted`, the best action if there were no limits.
    `frame` is the table that the rows came from.
    """

    predictions: Predictions
    loss: Loss
    actions: pd.Index
    costs: Costs
    assumed: TargetPrevalence
    limits: Floats
    probabilities: Floats
    risks: Floats
    wanted: Ints
    chosen: Ints
    frame: pd.DataFrame | None = None

    @classmethod
    def solve(
        cls,
        predictions: Predictions,
        loss: Any,
        prevalence: Any = None,
        prevalence_counts: Any = None,
        capacity: Any = None,
        frame: pd.DataFrame | None = None,
    ) -> Self:
        n, loss = len(predictions.index), as_loss(loss, predictions.classes)._facing(predictions.classes)
        actions, costs = loss._for_rows(predictions.classes, predictions.index, frame)
        limits = read_capacity(capacity, actions, n)
        assumed = TargetPrevalence.read(predictions, prevalence, prevalence_counts)
        probabilities = predictions.probabilities(assumed.shares)
        risks, wanted = np.empty((len(actions), n)), np.empty(n, np.intp)

        def choose(rows: slice) -> None:
            risks[:, rows] = costs.risks(probabilities[:, rows], rows)
            if not np.isfinite(risks[:, rows]).all():
                raise FloatingPointError("Some risks are not finite. Check for extreme costs or features.")
            wanted[rows] = costs.best(risks[:, rows], probabilities[:, rows], rows)

        for_blocks(choose, n, ROWS_AT_ONCE)
        chosen = wanted if capacity is None else cheapest_assignment(risks, limits, wanted)
        return cls(
            predictions, loss, actions, costs, assumed, limits, probabilities, risks, wanted, chosen, frame
        )

    @property
    def prevalence(self) -> Floats | None:
        """None where the trained one is used."""
        return self.assumed.shares

    @property
    def shares(self) -> Floats | None:
        """The prevalence in use, where it is known."""
        return self.predictions.trained_prevalence if self.prevalence is None else self.prevalence

    @property
    def limited(self) -> bool:
        return bool((self.limits < len(self.chosen)).any())

    @property
    def n_draws(self) -> int:
        """The model's draws, repeated if they are too few to carry uncertain costs or prevalence."""
        size = self.predictions.shape[0] * self.predictions.shape[1]
        certain = self.assumed.draws is None and not self.costs.deviations
        return size if certain else size * max(1, DRAWS // size)

    def by_action(self) -> tuple[Ints, Floats]:
        """How many rows get each action, and their mean risk: NaN where there are none."""
        counts = np.bincount(self.chosen, minlength=len(self.actions))
        totals = np.bincount(self.chosen, risks_of(self.risks, self.chosen), len(counts))
        return counts, totals / np.where(counts > 0, counts, np.nan)

    def draws(self, rows: Positions, joint: bool = False, assumed: TargetPrevalence | None = None) -> Floats:
        """Probabilities `(K, rows, n_draws)`, over the parameters and an uncertain prevalence."""
        assumed = assumed or self.assumed
        draws = self.predictions.probability_draws(rows, assumed.shares, joint)
        if draws.shape[-1] < self.n_draws:
            draws = paired(draws, self.n_draws)
        if assumed.draws is None or assumed.shares is None:
            return draws
        ratio = paired(assumed.draws, self.n_draws) / np.maximum(assumed.shares, 1e-300)[:, None]
        return reweighted(draws, ratio[:, None])

    def rows_per_draw_block(self) -> int:
        cells = max(max(self.costs.fixed.shape) * self.n_draws, self.costs.fixed.size)
        return min(rows_per_block(cells, 2**21, least=4), ROWS_AT_ONCE)

    def label(self, text: str) -> str | None:
        """For a progress bar, if they are wanted."""
        return text if self.predictions.progressbar else None
