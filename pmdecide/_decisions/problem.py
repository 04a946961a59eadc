"""A decision problem and its solution: predictions, costs, prevalence and capacity in; actions out."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from pmdecide._decisions.capacity import read_capacity
from pmdecide._decisions.constants import DRAW_BLOCK_CELLS, LEAST_DRAW_BLOCK_ROWS, ROWS_AT_ONCE
from pmdecide._decisions.costs import Costs
from pmdecide._decisions.loss import Loss, LossLike, as_loss
from pmdecide._decisions.predictions import Predictions, count_draws
from pmdecide._decisions.prevalence import TargetPrevalence
from pmdecide._decisions.uncertain import DRAWS, resized_draws
from pmdecide._math.arrays import TINY, Floats, Ints, Positions
from pmdecide._math.assignment import cheapest_assignment
from pmdecide._math.blocks import for_blocks, rows_per_block
from pmdecide._math.mixing import reweighted
from pmdecide._math.risk import risks_of
from pmdecide._types import ByLabel, StatedPrevalence


@dataclass(frozen=True, eq=False)
class Problem:
    """The choice of one of A actions for each of n rows, whose class is one of K.

    Attributes:
        predictions: The model's view of the rows.
        loss: The user's table of costs, with the classes as its columns.
        actions: The labels of the actions.
        costs: The loss as numbers, for these rows.
        target_prevalence: The prevalence that the decisions assume.
        limits: The number of places `(A,)` in each action; ∞ where there is no limit.
        probabilities: P(class | row) under that prevalence, `(K, n)`.
        risks: The expected cost of each action, `(A, n)`.
        wanted: The position `(n,)` of each row's best action, if there were no limits.
        chosen: The position `(n,)` of the action that each row gets.
        frame: The table that the rows came from, if there is one.
    """

    predictions: Predictions
    loss: Loss
    actions: pd.Index
    costs: Costs
    target_prevalence: TargetPrevalence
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
        loss: LossLike | None,
        prevalence: StatedPrevalence | None = None,
        prevalence_counts: ByLabel[float] | None = None,
        capacity: ByLabel[int] | None = None,
        frame: pd.DataFrame | None = None,
    ) -> Self:
        """Read the user's arguments, and choose the actions of least total risk.

        Without limits this is the Bayes rule: each row gets the action of least posterior expected
        loss (Berger, 1985).
        """
        classes = predictions.classes
        oriented_loss = as_loss(loss, classes)._oriented_by(classes)
        actions, costs = oriented_loss._for_rows(classes, predictions.index, frame)
        limits = read_capacity(capacity, actions, len(predictions.index))
        target = TargetPrevalence.read(predictions, prevalence, prevalence_counts)

        probabilities = predictions.probabilities(target.shares)
        risks, wanted = _risks_and_best_actions(costs, probabilities)
        chosen = wanted if capacity is None else cheapest_assignment(risks, limits, wanted)
        return cls(
            predictions=predictions,
            loss=oriented_loss,
            actions=actions,
            costs=costs,
            target_prevalence=target,
            limits=limits,
            probabilities=probabilities,
            risks=risks,
            wanted=wanted,
            chosen=chosen,
            frame=frame,
        )

    @property
    def n_rows(self) -> int:
        """The number of rows, n."""
        return len(self.chosen)

    @property
    def prevalence(self) -> Floats | None:
        """The prevalence `(K,)` that replaces the trained one; None where the trained one is used."""
        return self.target_prevalence.shares

    @property
    def shares(self) -> Floats | None:
        """The prevalence `(K,)` in use, trained or not; None if it is unknown."""
        return self.predictions.trained_prevalence if self.prevalence is None else self.prevalence

    @property
    def limited(self) -> bool:
        """Whether some action has fewer places than there are rows."""
        return bool((self.limits < self.n_rows).any())

    @property
    def n_draws(self) -> int:
        """The number of the model's draws, repeated if they are too few to carry uncertain costs or prevalence."""
        n_model_draws = count_draws(self.predictions)
        if self.target_prevalence.draws is None and not self.costs.deviations:
            return n_model_draws
        n_repeats = max(1, DRAWS // n_model_draws)
        return n_model_draws * n_repeats

    def by_action(self) -> tuple[Ints, Floats]:
        """How many rows get each action, and their mean risk, which is NaN for no rows. Both are `(A,)`."""
        n_actions = len(self.actions)
        counts = np.bincount(self.chosen, minlength=n_actions)
        totals = np.bincount(self.chosen, weights=risks_of(self.risks, self.chosen), minlength=n_actions)
        return counts, totals / np.where(counts > 0, counts, np.nan)

    def probability_draws(
        self, rows: Positions, joint: bool = False, prevalence: TargetPrevalence | None = None
    ) -> Floats:
        """Probabilities `(K, rows, n_draws)`, over the parameters and an uncertain prevalence.

        `joint` is as for `Predictions.probability_draws`. `prevalence` replaces the assumed one.
        """
        if prevalence is None:
            prevalence = self.target_prevalence
        draws = self.predictions.probability_draws(rows, prevalence.shares, joint)
        if draws.shape[-1] < self.n_draws:
            draws = resized_draws(draws, self.n_draws)
        if prevalence.draws is None or prevalence.shares is None:
            return draws
        # Bayes' rule takes each draw from the mean prevalence to a drawn one.
        ratio = resized_draws(prevalence.draws, self.n_draws) / np.maximum(prevalence.shares, TINY)[:, None]
        return reweighted(draws, ratio[:, None])

    def rows_per_risk_block(self) -> int:
        """How many rows to take at a time, for work on their probabilities and risks."""
        return rows_per_block(max(self.costs.fixed.shape))

    def rows_per_draw_block(self) -> int:
        """How many rows to take at a time, for work on their draws and their tables of costs."""
        draws_per_row = max(self.costs.fixed.shape) * self.n_draws
        cells_per_row = max(draws_per_row, self.costs.fixed.size)
        block_size = rows_per_block(cells_per_row, DRAW_BLOCK_CELLS, least=LEAST_DRAW_BLOCK_ROWS)
        return min(block_size, ROWS_AT_ONCE)

    def progress_label(self, text: str) -> str | None:
        """`text` as the label of a progress bar; None if no bars are wanted."""
        return text if self.predictions.progressbar else None


def _risks_and_best_actions(costs: Costs, probabilities: Floats) -> tuple[Floats, Ints]:
    """Each action's risk `(A, n)` under `probabilities` `(K, n)`, and each row's best action `(n,)`."""
    n_actions = len(costs.fixed)
    n_rows = probabilities.shape[1]
    risks = np.empty((n_actions, n_rows))
    best = np.empty(n_rows, np.intp)

    def fill(rows: slice) -> None:
        risks[:, rows] = costs.risks(probabilities[:, rows], rows)
        if not np.isfinite(risks[:, rows]).all():
            raise FloatingPointError("Some risks are not finite. Check for extreme costs or features.")
        best[rows] = costs.best_actions(risks[:, rows], probabilities[:, rows], rows)

    for_blocks(fill, n_rows, ROWS_AT_ONCE)
    return risks, best
