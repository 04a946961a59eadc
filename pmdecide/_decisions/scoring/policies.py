"""The rule and its rivals, and what evaluating them gives, whether or not the truth is known.

A policy is an action for each row. There are J of them, always in this order: the rule that was
decided on, the minimum-error rule, and one for each action that takes it on every row.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from pmdecide._data.levels import positions
from pmdecide._decisions.constants import ROWS_AT_ONCE
from pmdecide._decisions.problem import Problem
from pmdecide._math.arrays import Bools, Floats, Ints
from pmdecide._math.blocks import for_blocks
from pmdecide._math.risk import first_least, interval

# The positions, among the policies, of the two whose action depends on the row.
THIS_RULE = 0
MINIMUM_ERROR = 1


@dataclass(frozen=True, eq=False)
class PolicyCosts:
    """What J policies cost per row.

    Attributes:
        costs: The estimate `(J,)` of each policy's mean cost.
        expected_draws: Draws `(J, S)` of its expected cost.
        difference_draws: Draws `(J, S)` of its expected cost less this rule's.
        batch_draws: Draws `(J, S)` of the mean cost that a batch of this many rows realises.
        table: The number of rows `(A, K)` by this rule's action and by class.
    """

    costs: Floats
    expected_draws: Floats
    difference_draws: Floats
    batch_draws: Floats
    table: Floats


def policies_of(problem: Problem) -> list[Ints]:
    """Each row's action `(n,)` under each of the J policies."""
    actions = np.arange(len(problem.actions))
    constant_policies = [np.broadcast_to(action, problem.n_rows) for action in actions]
    return [problem.chosen, _minimum_error_actions(problem), *constant_policies]


def interval_around(draws: Floats, estimate: Floats | float) -> tuple[Floats, Floats]:
    """The 89% interval of `draws` `(..., S)`, stretched where need be to hold the estimate."""
    low, high = interval(draws.astype(float))  # a copy, since `interval` sorts its argument
    return np.minimum(low, estimate), np.maximum(high, estimate)


def policy_table(problem: Problem, policies: list[Ints], tally: PolicyCosts) -> pd.DataFrame:
    """The table that `Evaluation.policies` describes."""
    difference = tally.costs - tally.costs[THIS_RULE]
    expected_low, expected_high = interval_around(tally.expected_draws, tally.costs)
    batch_low, batch_high = interval_around(tally.batch_draws, tally.costs)
    difference_low, difference_high = interval_around(tally.difference_draws, difference)
    columns = {
        "cost": tally.costs,
        "expected_low": expected_low,
        "expected_high": expected_high,
        "batch_low": batch_low,
        "batch_high": batch_high,
        "difference": difference,
        "difference_low": difference_low,
        "difference_high": difference_high,
    }
    constant_names = [f"always {action}" for action in problem.actions]
    names = pd.Index(["this rule", "minimum error", *constant_names], name="policy")
    table = pd.DataFrame(columns, index=names)
    if problem.limited:
        table["within_capacity"] = _within_capacity(policies, problem.limits)
    return table


def _minimum_error_actions(problem: Problem) -> Ints:
    """The action `(n,)` of someone who takes each row's likeliest class for the truth.

    Where every class has an action of its name, it is that action. Otherwise it is the action that
    costs least under that class.
    """
    action_of_class = positions(problem.predictions.classes, problem.actions)
    classes_are_actions = (action_of_class >= 0).all()
    every_action = np.arange(len(problem.actions))[:, None]
    actions = np.empty(problem.n_rows, np.intp)

    def fill(rows: slice) -> None:
        likeliest = first_least(-problem.probabilities[:, rows])
        if classes_are_actions:
            actions[rows] = action_of_class[likeliest]
        else:
            actions[rows] = problem.costs.of(every_action, likeliest, rows).argmin(axis=0)

    for_blocks(fill, problem.n_rows, ROWS_AT_ONCE)
    return actions


def _within_capacity(policies: list[Ints], limits: Floats) -> Bools:
    """Whether each policy keeps to the `limits` `(A,)`, `(J,)`."""
    places_used = np.array([np.bincount(actions, minlength=len(limits)) for actions in policies])
    return np.all(places_used <= limits, axis=1)
