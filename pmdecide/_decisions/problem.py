"""A decision problem and its solution: predictions, costs, prevalence and constraints in; actions out."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from pmdecide._data.levels import positions
from pmdecide._decisions.capacity import read_capacity
from pmdecide._decisions.constants import DRAW_BLOCK_CELLS, LEAST_DRAW_BLOCK_ROWS, ROWS_AT_ONCE
from pmdecide._decisions.costs import Costs
from pmdecide._decisions.loss import Loss, LossLike, as_loss
from pmdecide._decisions.predictions import Predictions, count_draws
from pmdecide._decisions.prevalence import TargetPrevalence
from pmdecide._decisions.rate_limits import Limit, Outlook, RateLimits
from pmdecide._decisions.uncertain import DRAWS, resized_draws
from pmdecide._math.arrays import TINY, Floats, Ints, Positions
from pmdecide._math.assignment import cheapest_assignment, worth_of_a_place
from pmdecide._math.blocks import for_blocks, rows_per_block
from pmdecide._math.mixing import reweighted
from pmdecide._math.risk import first_least, risks_of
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
        places: The capacity `(A,)` of each action; ∞ where it has none.
        probabilities: P(class | row) under that prevalence, `(K, n)`.
        risks: The expected cost of each action, `(A, n)`, with what was `paid`.
        wanted: The position `(n,)` of each row's best action, if nothing constrained it.
        chosen: The position `(n,)` of the action that each row gets.
        frame: The table that the rows came from, if there is one.
        rate_limits: The limits on P(action | class), if there are any.
        surcharges: What is added to the costs, `(A, K)`, in choosing and in nothing else.
        paid: What each row's tests have cost, `(n,)`, if it had any.
        frozen_limits: The limits that a policy's surcharges stand for.
        frozen_prices: A policy's price `(A,)` of a place, which is part of its surcharges.
    """

    predictions: Predictions
    loss: Loss
    actions: pd.Index
    costs: Costs
    target_prevalence: TargetPrevalence
    places: Floats
    probabilities: Floats
    risks: Floats
    wanted: Ints
    chosen: Ints
    frame: pd.DataFrame | None = None
    rate_limits: RateLimits | None = None
    surcharges: Floats | None = None
    paid: Floats | None = None
    frozen_limits: tuple[Limit, ...] = ()
    frozen_prices: Floats | None = None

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

        Without a capacity this is the Bayes rule: each row gets the action of least posterior expected
        loss (Berger, 1985).
        """
        classes = predictions.classes
        oriented_loss = as_loss(loss, classes)._oriented_by(classes)
        actions, costs = oriented_loss._for_rows(classes, predictions.index, frame)
        places = read_capacity(capacity, actions, len(predictions.index))
        target = TargetPrevalence.read(predictions, prevalence, prevalence_counts)
        problem = cls.of(predictions, oriented_loss, actions, costs, target, frame)
        return problem if capacity is None else problem.with_places(places)

    @classmethod
    def of(
        cls,
        predictions: Predictions,
        loss: Loss,
        actions: pd.Index,
        costs: Costs,
        target: TargetPrevalence,
        frame: pd.DataFrame | None,
    ) -> Self:
        """From arguments that are read already, with no constraint."""
        probabilities = predictions.probabilities(target.shares)
        risks, wanted = _risks_and_best_actions(costs, probabilities)
        return cls(
            predictions=predictions,
            loss=loss,
            actions=actions,
            costs=costs,
            target_prevalence=target,
            places=np.full(len(actions), np.inf),
            probabilities=probabilities,
            risks=risks,
            wanted=wanted,
            chosen=wanted,
            frame=frame,
        )

    def surcharged(self, surcharges: Floats | None) -> Self:
        """Solved again, with actions that compete on their costs plus these `surcharges` `(A, K)`."""
        problem = replace(self, surcharges=surcharges)
        return replace(
            problem, chosen=cheapest_assignment(problem.charged_risks, self.places, problem.charged_best)
        )

    def limited_by(self, rate_limits: RateLimits | None) -> Self:
        """Solved again, with the least surcharges that keep to these limits."""
        if rate_limits is None:
            return self.surcharged(self.surcharges)

        def prices_under(surcharges: Floats) -> Floats:
            return self.surcharged(surcharges).prices if self.has_capacity else np.zeros(len(self.actions))

        surcharges = rate_limits.surcharges(prices_under, self.has_capacity)
        return replace(self, rate_limits=rate_limits).surcharged(surcharges)

    def with_places(self, places: Floats) -> Self:
        """Solved again, under another capacity `(A,)`."""
        return replace(self, places=places).limited_by(self.rate_limits)

    def with_outlook(self, outlook: Outlook, rate_limits: RateLimits | None) -> Self:
        """Solved again, under other costs and probabilities."""
        risks, wanted = _risks_and_best_actions(*outlook)
        changed = replace(
            self, costs=outlook.costs, probabilities=outlook.probabilities, risks=risks, wanted=wanted
        )
        return changed.limited_by(rate_limits)

    def take(self, rows: Ints, predictions: Predictions) -> Self:
        """Solved again for some of the rows, which have these `predictions`, with their share of any capacity."""
        part = replace(
            self,
            predictions=predictions,
            costs=self.costs.take(rows),
            probabilities=self.probabilities[:, rows],
            risks=self.risks[:, rows],
            wanted=self.wanted[rows],
            chosen=self.chosen[rows],
            frame=None,
            paid=None if self.paid is None else self.paid[rows],
        )
        return part.with_places(np.ceil(self.places * len(rows) / self.n_rows))

    def paying(self, paid: Floats) -> Self:
        """With the price `(n,)` of each row's tests in every risk."""
        return replace(self, risks=self.risks + paid, paid=paid)

    @cached_property
    def charged_costs(self) -> Costs:
        """The costs plus any surcharges."""
        return self.costs if self.surcharges is None else self.costs.plus(self.surcharges)

    @property
    def charged_loss(self) -> Loss:
        """The loss plus any surcharges. It must be the same for all rows."""
        classes = self.predictions.classes
        if self.surcharges is None:
            return self.loss._only_for(classes)
        return self.loss._surcharged(classes, self.surcharges)

    @cached_property
    def charged_risks(self) -> Floats:
        """The risks `(A, n)` under the `charged_costs`."""
        return self.risks if self.surcharges is None else self.risks + self.surcharges @ self.probabilities

    @cached_property
    def charged_best(self) -> Ints:
        """Each row's action `(n,)`, if there were no capacity."""
        return self.wanted if self.surcharges is None else first_least(self.charged_risks)

    @cached_property
    def prices(self) -> Floats:
        """The price `(A,)` of a place in each action, at which every row would choose the action that it has."""
        if not self.has_capacity:
            return np.zeros(len(self.actions))
        return np.where(self.places > 0, worth_of_a_place(self.charged_risks, self.chosen), np.inf)

    @property
    def limits(self) -> tuple[Limit, ...]:
        return self.frozen_limits if self.rate_limits is None else self.rate_limits.limits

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
    def has_capacity(self) -> bool:
        """Whether some action has fewer places than there are rows."""
        return bool((self.places < self.n_rows).any())

    @property
    def is_for_minimum_error(self) -> bool:
        """Whether every action names a class, and costs one if that is wrong and nothing if it is right."""
        if self.costs.by_row or self.costs.deviations:
            return False
        classes = self.predictions.classes
        class_of_action = positions(self.actions, classes)
        is_mistake = class_of_action[:, None] != np.arange(len(classes))
        return bool((class_of_action >= 0).all()) and np.array_equal(self.costs.fixed, is_mistake)

    @property
    def is_constrained(self) -> bool:
        """Whether a row may get another action than the one it `wanted`."""
        return bool(np.isfinite(self.places).any()) or self.surcharges is not None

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
