"""How often each class gets each action, and how often each action meets each class."""

from typing import NamedTuple, Self

import numpy as np

from pmdecide._decisions.scoring.reweighting import Reweighting
from pmdecide._math.arrays import TINY, Floats
from pmdecide._math.intervals import Interval, jeffreys_ends, reweighted_share, widened_in_log_odds


class Rates(NamedTuple):
    """P(action | class) and P(class | action), each `(A, K)`. They are NaN where nothing meets the condition."""

    rate: Interval
    predictive_value: Interval

    @classmethod
    def of(
        cls, table: Floats, class_rows: Floats, action_rows: Floats, reweighting: Reweighting | None
    ) -> Self:
        """From the rows' `table` by action and class, before any `reweighting`.

        `class_rows` and `action_rows` `(A, K)` are the independent rows behind each cell's two proportions.
        """
        rate = _shares(table, axis=0)
        predictive_value = _shares(table, axis=1)
        ends = jeffreys_ends(predictive_value, action_rows)
        if reweighting is not None:
            ends = _reweighted_ends(ends, table, reweighting)
            predictive_value = _shares(table * reweighting.factors, axis=1)
        return cls(
            Interval.around(rate, jeffreys_ends(rate, class_rows)), Interval.around(predictive_value, ends)
        )


def _shares(table: Floats, axis: int) -> Floats:
    totals = table.sum(axis=axis, keepdims=True)
    return table / np.where(totals > 0, totals, np.nan)


def _reweighted_ends(ends: Floats, table: Floats, reweighting: Reweighting) -> Floats:
    """Bayes' rule moves the odds of a class by its factor over the mean factor of the action's other rows."""

    is_other = 1 - np.eye(table.shape[1])

    def of_other_classes(values: Floats) -> Floats:
        return values @ is_other

    class_totals = table.sum(axis=0)
    table = table + np.sqrt(TINY) * class_totals  # an action that met no other class takes them as they come
    factors = reweighting.factors
    ends = reweighted_share(
        ends, factors, of_other_classes(table * factors) / (of_other_classes(table) + TINY)
    )
    if reweighting.draws.shape[1] == 1:
        return ends
    drawn = reweighting.draws.T * class_totals + TINY
    return widened_in_log_odds(ends, np.log(drawn / (of_other_classes(drawn) + TINY)).std(axis=0))
