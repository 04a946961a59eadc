"""The rule and its rivals, and what evaluating them gives, whether or not the truth is known."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from pmdecide._data.levels import positions
from pmdecide._decisions.problem import ROWS_AT_ONCE, Problem
from pmdecide._math.arrays import Floats, Ints
from pmdecide._math.blocks import for_blocks
from pmdecide._math.risk import first_least, interval


def policies_of(problem: Problem) -> list[Ints]:
    """Each row's action under the rule, the minimum-error rule, and every constant action."""
    n, actions = len(problem.chosen), np.arange(len(problem.actions))
    named, trusting = positions(problem.predictions.classes, problem.actions), np.empty(n, np.intp)

    def trust(rows: slice) -> None:
        likeliest = first_least(-problem.probabilities[:, rows])
        if (named >= 0).all():
            trusting[rows] = named[likeliest]
        else:
            trusting[rows] = problem.costs.of(actions[:, None], likeliest, rows).argmin(axis=0)

    for_blocks(trust, n, ROWS_AT_ONCE)
    return [problem.chosen, trusting, *(np.broadcast_to(action, n) for action in actions)]


@dataclass(frozen=True, eq=False)
class Tally:
    """Mean costs per row of J policies: `costs` `(J,)`, and draws `(J, S)` of what they stand for.

    `expected` is of their expectation, `extra` of its excess over the rule's, and `batch` of what a
    batch of rows realises. `table` `(A, K)` counts rows.
    """

    costs: Floats
    expected: Floats
    extra: Floats
    batch: Floats
    table: Floats


def bounds(draws: Floats, estimate: Floats | float) -> tuple[Floats, Floats]:
    """The 89% interval, stretched where need be to hold the estimate."""
    low, high = interval(draws.astype(float))
    return np.minimum(low, estimate), np.maximum(high, estimate)


def policy_table(problem: Problem, policies: list[Ints], tally: Tally) -> pd.DataFrame:
    difference = tally.costs - tally.costs[0]
    columns = {"cost": tally.costs}
    columns["expected_low"], columns["expected_high"] = bounds(tally.expected, tally.costs)
    columns["batch_low"], columns["batch_high"] = bounds(tally.batch, tally.costs)
    columns["difference"] = difference
    columns["difference_low"], columns["difference_high"] = bounds(tally.extra, difference)
    labels = ["this rule", "minimum error", *(f"always {action}" for action in problem.actions)]
    table = pd.DataFrame(columns, pd.Index(labels, name="policy"))
    if problem.limited:
        used = [np.bincount(actions, minlength=len(problem.limits)) for actions in policies]
        table["within_capacity"] = (np.array(used) <= problem.limits).all(axis=1)
    return table
