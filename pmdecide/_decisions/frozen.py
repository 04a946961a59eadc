"""A rule that no longer depends on the batch or the training rows that it came from."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from pmdecide._decisions.left_out import LeftOutPredictions
from pmdecide._decisions.loss import Loss
from pmdecide._decisions.loss_table import OrderedCosts
from pmdecide._decisions.prevalence import TargetPrevalence
from pmdecide._decisions.problem import Problem
from pmdecide._decisions.rate_limits import Limit
from pmdecide._decisions.scoring.cases import Cases
from pmdecide._decisions.scoring.promise import mean_cost
from pmdecide._math.arrays import Floats
from pmdecide._math.assignment import CLOSED_PRICE, central_prices
from pmdecide._math.risk import first_least
from pmdecide._messages import counted, listed, quoted, warn
from pmdecide._models.predictions import ModelPredictions
from pmdecide._types import Label

_TIED = 1e-6  # as a share of the greatest risk; probabilities may be in single precision
_LEAST_ROWS_TO_REWEIGHT = 30


class Promise(NamedTuple):
    """The mean `cost` per row that a rule was expected to have, from `low` to `high`, on so many rows."""

    cost: float
    low: float
    high: float
    n_rows: int


@dataclass(frozen=True, eq=False)
class FrozenRule:
    """Each row gets the action of least risk, plus surcharges, plus price.

    Attributes:
        classes: The model's.
        loss: The costs.
        prevalence: What the rule assumes.
        unmeasured: The columns that it does without.
        limits: The limits on rates, for which the `surcharges` `(A, K)` stand.
        prices: Of a place in each action, `(A,)`, which stand for a capacity.
        promise: What it was to cost; None if it was frozen on no rows.
    """

    classes: pd.Index
    loss: Loss
    prevalence: TargetPrevalence
    unmeasured: tuple[Label, ...]
    limits: tuple[Limit, ...]
    surcharges: Floats
    prices: Floats
    promise: Promise | None

    @classmethod
    def of(cls, problem: Problem) -> Self:
        predictions = model_behind(problem)
        prevalence = problem.target_prevalence
        return cls(
            classes=predictions.classes,
            loss=problem.loss,
            prevalence=prevalence if prevalence.shares is None else replace(prevalence, source="stated"),
            unmeasured=predictions.unmeasured,
            limits=problem.limits,
            surcharges=np.zeros(problem.costs.fixed.shape)
            if problem.surcharges is None
            else problem.surcharges,
            prices=_prices(problem),
            promise=_promise(problem),
        )

    def solve(self, predictions: ModelPredictions) -> Problem:
        frame = predictions.rows.frame
        actions, costs = self._ordered_costs.evaluated(predictions.index, frame)
        problem = Problem.of(predictions, self.loss, actions, costs, self.prevalence, frame)
        charges = self.surcharges + self.prices[:, None]
        if not charges.any() and not self.limits:
            return problem
        prices = self.prices if self.prices.any() else None
        return replace(problem, frozen_limits=self.limits, frozen_prices=prices).surcharged(charges)

    def charges_in_words(self) -> list[str]:
        actions = self._ordered_costs.actions
        lines = [
            f"{self.surcharges[action, k]:.4g} on {quoted(actions[action])} for {quoted(self.classes[k])}, "
            f"to keep that rate within {100 * rate:g}%"
            for action, k, rate in self.limits
        ]
        for action, price in zip(actions, self.prices, strict=True):
            if price >= CLOSED_PRICE:
                lines.append(f"{quoted(action)} has no places")
            elif price:
                lines.append(f"{price:.4g} on {quoted(action)}, as the price of a place")
        return lines

    @cached_property
    def _ordered_costs(self) -> OrderedCosts:
        return self.loss._costs.oriented_by(self.classes).in_class_order(self.classes)


def model_behind(problem: Problem) -> ModelPredictions:
    """Refused unless the decisions could be made again for other rows."""
    predictions = problem.predictions
    whole = predictions.whole if isinstance(predictions, LeftOutPredictions) else predictions
    if not isinstance(whole, ModelPredictions):
        raise TypeError(
            "A policy needs a model of the features, and these decisions come from probabilities alone. "
            "Use `fit.decide(rows, loss)`."
        )
    if problem.paid is not None:
        raise TypeError("A replay cannot be frozen. Save the fit, and call its `pathway` on each new batch.")
    return whole


def _prices(problem: Problem) -> Floats:
    if not problem.has_capacity:
        return np.where(problem.places > 0, 0.0, CLOSED_PRICE)
    is_open = problem.places > 0
    prices = np.full(len(is_open), CLOSED_PRICE)
    chosen = (np.cumsum(is_open) - 1)[problem.chosen]
    risks = problem.charged_risks[is_open]
    prices[is_open] = central_prices(risks, chosen)
    # Rows that tie at the price cannot be split by it. They all go without, so that the capacity holds.
    nudge = _TIED * np.abs(risks).max() * (prices > 0)
    with_ties_in = (problem.charged_risks + (prices - nudge)[:, None]).argmin(axis=0)
    if (np.bincount(with_ties_in, minlength=len(prices)) > problem.places).any():
        prices += nudge
        _warn_if_actions_change(problem, prices)
    return prices


def _warn_if_actions_change(problem: Problem, prices: Floats) -> None:
    is_changed = first_least(problem.charged_risks + prices[:, None]) != problem.chosen
    if is_changed.any():
        warn(
            f"The policy cannot give {counted(is_changed.sum(), 'row')} the "
            f"{listed(problem.actions[np.unique(problem.chosen[is_changed])])} of these decisions: more rows gain "
            "equally from a place than there are places, and no price can split them. To fill every place, call "
            "`policy.fit.decide` with the `capacity` on each batch."
        )


def _promise(problem: Problem) -> Promise | None:
    if not problem.n_rows:
        return None
    cost, low, high = mean_cost(
        problem, Cases.of(problem), reweight=problem.n_rows >= _LEAST_ROWS_TO_REWEIGHT
    )
    return Promise(float(cost), float(low), float(high), problem.n_rows)
