"""How actions change when one number behind them is other than was assumed.

This is one-way sensitivity analysis: each cost, or each class's prevalence, moves while the rest stay.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from pmdecide._decisions.problem import Problem
from pmdecide._decisions.rate_limits import Outlook, UnmetLimitsError
from pmdecide._math.arrays import Bools, Floats, Ints, Positions
from pmdecide._math.assignment import cheapest_assignment
from pmdecide._math.blocks import slices
from pmdecide._math.risk import TIE, first_least, risks_of

# The steps that halve and double a value, which is about how wrong a considered guess can be.
_STEP_DOWN = -0.5
_STEP_UP = 1.0

# Ever longer steps at which to look for a change of action. Past the last, there is taken to be none.
_SEARCH_STEPS = (0.02, 1.0, 1e2, 1e4, 1e6)

# A break-even point is found to this share of the range searched, which is near double precision.
_ROOT_TOLERANCE = 1e-14

# Under limits on rates there is no smooth function to solve. So many halvings give about four digits.
_BISECTIONS = 14


class Effects(NamedTuple):
    """At each of some values: the rows whose action would change, and the loss per row of keeping it."""

    n_changed: Ints
    share_changed: Floats
    loss: Floats


class _Changes(NamedTuple):
    """The positions of the rows that would act otherwise, their better actions, and the total saved."""

    rows: Ints
    actions: Ints
    saving: float


@dataclass(frozen=True, eq=False)
class SensitivityParameter(ABC):
    """One number behind the decisions.

    Attributes:
        problem: The decisions, as they were made.
        k: The position of the class that the number concerns.
        value: What the decisions assume it to be.
    """

    problem: Problem
    k: int
    value: float

    @abstractmethod
    def moved(self, step: float) -> float:
        """The value some way off: a step of 1 doubles it, and −½ halves it."""

    @abstractmethod
    def grid(self) -> Floats:
        """The values that a curve shows by default."""

    @abstractmethod
    def risks(self, value: float, rows: Positions) -> Floats:
        """The risks `(A, rows)`, if `value` were the truth."""

    @abstractmethod
    def outlook(self, value: float, assumed: Outlook) -> Outlook:
        """The costs and probabilities of any rows, if `value` were the truth."""

    @abstractmethod
    def row_ranges(self, rows: slice) -> Floats:
        """The values `(2, rows)` between which each row keeps its action. It needs `has_closed_form`."""

    @property
    def has_closed_form(self) -> bool:
        """Whether each row has break-even points of its own, which a formula gives."""
        return not self.problem.has_capacity and self.problem.surcharges is None

    @property
    def bounds(self) -> tuple[float, float]:
        """The least and the greatest value that the number could have."""
        return -np.inf, np.inf

    def allows(self, values: Floats) -> Bools:
        """Whether the number could have each of `values`."""
        least, greatest = self.bounds
        return np.isfinite(values) & (values >= least) & (values <= greatest)

    def ranges(self) -> Floats:
        """`row_ranges` for all rows, `(2, n)`."""
        blocks = slices(self.problem.n_rows, self._rows_per_block())
        # A row whose risks do not depend on the value divides by zero, and that result is discarded.
        with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
            return np.hstack([self.row_ranges(rows) for rows in blocks])

    def effects(self, values: Iterable[float], ranges: Floats | None = None) -> Effects:
        """What follows if each of `values` is the truth. `ranges` are `self.ranges()`, if they are at hand."""
        if ranges is None and self.has_closed_form:
            ranges = self.ranges()
        counts = []
        savings = []
        for value in values:
            changes = self._changes(value, self._rows_that_may_change(value, ranges))
            counts.append(len(changes.rows))
            savings.append(changes.saving)
        n_changed = np.array(counts, int)
        n_rows = max(self.problem.n_rows, 1)
        return Effects(n_changed, n_changed / n_rows, np.array(savings) / n_rows)

    def summary(self) -> dict[str, float]:
        """The numbers in this parameter's row of `Sensitivity.table`."""
        least, greatest = self.bounds
        if self.has_closed_form:
            ranges = self.ranges()
            low = ranges[0].max(initial=least)
            high = ranges[1].min(initial=greatest)
        else:
            ranges = None
            low = self._search_break_even(direction=-1, bound=least)
            high = self._search_break_even(direction=1, bound=greatest)

        down_to = self.moved(_STEP_DOWN)
        up_to = self.moved(_STEP_UP)
        effects = self.effects([down_to, up_to], ranges)
        down_changed, up_changed = effects.n_changed
        down_loss, up_loss = effects.loss
        return {
            "value": self.value,
            "low": low,
            "high": high,
            "down_to": down_to,
            "down_changed": down_changed,
            "down_loss": down_loss,
            "up_to": up_to,
            "up_changed": up_changed,
            "up_loss": up_loss,
        }

    def _rows_per_block(self) -> int:
        """How many rows to pass to `risks` or `row_ranges` at a time."""
        return self.problem.rows_per_risk_block()

    def _risks_in_blocks(self, value: float, rows: Ints) -> Floats:
        """`risks` for any number of rows."""
        blocks = slices(len(rows), self._rows_per_block())
        return np.hstack([self.risks(value, rows[block]) for block in blocks])

    def _rows_that_may_change(self, value: float, ranges: Floats | None) -> Ints:
        """The rows whose range does not hold `value`; all rows if there are no ranges."""
        if ranges is None:
            return np.arange(self.problem.n_rows)
        low, high = ranges
        return np.flatnonzero((value < low) | (value > high))

    def _changes(self, value: float, rows: Ints) -> _Changes:
        """Which of `rows` would act otherwise at `value`. Under a capacity, `rows` must be all of them."""
        if not len(rows):
            return _Changes(rows, actions=np.empty(0, np.intp), saving=0.0)
        problem = self.problem
        if problem.surcharges is not None:
            return self._changes_under_limits(value)
        risks = self._risks_in_blocks(value, rows)
        chosen = problem.chosen[rows]
        best = first_least(risks)
        if problem.has_capacity:
            best = cheapest_assignment(risks, problem.places, best)

        chosen_risks = risks_of(risks, chosen)
        savings = chosen_risks - risks_of(risks, best)
        rounding = TIE * np.abs(chosen_risks)
        # Under a capacity, a row may give up its place, at a loss, to one that gains more.
        is_changed = best != chosen if problem.has_capacity else savings > rounding
        is_only_a_tie = savings[is_changed].sum() <= rounding[is_changed].sum()
        if is_only_a_tie:
            is_changed[:] = False
        return _Changes(rows[is_changed], best[is_changed], float(savings[is_changed].sum()))

    def _changes_under_limits(self, value: float) -> _Changes:
        """The limits are set again at `value`, so a surcharge takes up any change in the cost that it is on."""
        problem = self.problem
        limits = problem.rate_limits
        if limits is not None:
            limits = replace(limits, reference=self.outlook(value, limits.reference))
        try:
            solved = problem.with_outlook(
                self.outlook(value, Outlook(problem.costs, problem.probabilities)), limits
            )
        except UnmetLimitsError:  # no rule of least risk is a rival to the present one, which keeps to them
            solved = problem
        rows = np.flatnonzero(solved.chosen != problem.chosen)
        risks = solved.risks[:, rows]
        savings = risks_of(risks, problem.chosen[rows]) - risks_of(risks, solved.chosen[rows])
        return _Changes(rows, solved.chosen[rows], max(float(savings.sum()), 0.0))

    def _search_break_even(self, direction: int, bound: float) -> float:
        """The nearest value below (`direction` −1) or above (1) at which some action changes; else `bound`."""
        all_rows = np.arange(self.problem.n_rows)
        unchanged = self.value
        for step in _SEARCH_STEPS:
            value = self.moved(direction * step)
            changes = self._changes(value, all_rows)
            if len(changes.rows) and self.problem.surcharges is not None:
                return self._bisect(unchanged, value)
            if len(changes.rows):
                return self._walk_back(value, changes, all_rows)
            unchanged = value
        return bound

    def _bisect(self, unchanged: float, changed: float) -> float:
        """The last value found, between these two, at which no action changes."""
        for _ in range(_BISECTIONS):
            middle = (unchanged + changed) / 2
            if len(self._changes_under_limits(middle).rows):
                changed = middle
            else:
                unchanged = middle
        return unchanged

    def _walk_back(self, value: float, changes: _Changes, all_rows: Ints) -> float:
        """From a `value` with `changes`, go back to where they tie with the present actions, until none remain."""
        while len(changes.rows):
            tie = self._value_of_tie(changes, beyond=value)
            if tie in (value, self.value):  # no more progress is possible
                return tie
            value = tie
            # Without a capacity, a row that keeps its action further out keeps it here too.
            rows = all_rows if self.problem.has_capacity else changes.rows
            changes = self._changes(value, rows)
        return value

    def _value_of_tie(self, changes: _Changes, beyond: float) -> float:
        """The value, between the assumed one and `beyond`, at which `changes` save nothing (Brent, 1973)."""
        from scipy.optimize import brentq

        chosen = self.problem.chosen[changes.rows]

        def saving(value: float) -> float:
            risks = self._risks_in_blocks(value, changes.rows)
            savings = risks_of(risks, chosen) - risks_of(risks, changes.actions)
            return float(savings.sum())

        if saving(self.value) >= 0:
            return self.value
        return brentq(saving, self.value, beyond, xtol=_ROOT_TOLERANCE * abs(beyond - self.value))
