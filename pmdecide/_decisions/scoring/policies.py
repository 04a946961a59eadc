"""The rule and its rivals, and what scoring them gives, whether or not the truth is known.

A policy is an action for each row. The first is the one that the others are compared with.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from pmdecide._data.levels import positions
from pmdecide._decisions.constants import ROWS_AT_ONCE
from pmdecide._decisions.problem import Problem
from pmdecide._math.arrays import Floats, Ints, Positions
from pmdecide._math.blocks import for_blocks
from pmdecide._math.risk import first_least, interval
from pmdecide._types import Label

# The positions, among a problem's own policies, of the two whose action depends on the row.
THIS_RULE = 0
MINIMUM_ERROR = 1


@dataclass(frozen=True, eq=False)
class Policies:
    """J policies for n rows: some whose action varies, and then any that take one action on every row.

    Attributes:
        names: Of all J.
        varying: Each row's action `(n,)` under each of the first.
        paid: For each of those, the price `(n,)` of the tests that it needs; None if it needs none.
    """

    names: list[Label]
    varying: list[Ints]
    paid: list[Floats | None]

    @classmethod
    def of(cls, problem: Problem) -> Self:
        """The rule that was decided on, the minimum-error rule, and each action for all rows."""
        names: list[Label] = [
            "this rule",
            "minimum error",
            *(f"always {action}" for action in problem.actions),
        ]
        return cls(names, [problem.chosen, _minimum_error_actions(problem)], [problem.paid, problem.paid])

    def __len__(self) -> int:
        return len(self.names)

    @property
    def n_constant(self) -> int:
        return len(self) - len(self.varying)

    @property
    def actions(self) -> list[Ints]:
        """Each row's action `(n,)` under each of the J."""
        n_rows = len(self.varying[THIS_RULE])
        return [*self.varying, *(np.broadcast_to(action, n_rows) for action in range(self.n_constant))]

    def paid_by(self, policy: int) -> Floats | None:
        return self.paid[policy] if policy < len(self.paid) else None

    def take(self, rows: Positions) -> Self:
        paid = [None if prices is None else prices[rows] for prices in self.paid]
        return replace(self, varying=[actions[rows] for actions in self.varying], paid=paid)

    def first(self) -> Self:
        """The first policy alone."""
        return type(self)(self.names[:1], self.varying[:1], self.paid[:1])


@dataclass(frozen=True, eq=False)
class PolicyCosts:
    """What J policies cost per row.

    Attributes:
        costs: The estimate `(J,)` of each policy's mean cost.
        expected_draws: Draws `(J, S)` of its expected cost.
        difference_draws: Draws `(J, S)` of its expected cost less this rule's.
        batch_draws: Draws `(J, S)` of the mean cost that a batch of this many rows realises.
    """

    costs: Floats
    expected_draws: Floats
    difference_draws: Floats
    batch_draws: Floats


def interval_around(draws: Floats, estimate: Floats | float) -> tuple[Floats, Floats]:
    """The 89% interval of `draws` `(..., S)`, stretched where need be to hold the estimate."""
    low, high = interval(draws.astype(float))  # a copy, since `interval` sorts its argument
    return np.minimum(low, estimate), np.maximum(high, estimate)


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
