"""Which priced test each row should have next, if any; and following that rule to its end."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from numbers import Real
from typing import NamedTuple, Self

import numpy as np

from pmdecide._data.features import FeatureTable
from pmdecide._decisions.measuring.outcomes import ImaginedOutcomes, rows_at_once
from pmdecide._decisions.prevalence import some_rows
from pmdecide._decisions.problem import Problem
from pmdecide._decisions.rate_limits import Outlook
from pmdecide._math.arrays import Bools, Floats, Ints
from pmdecide._math.blocks import for_blocks
from pmdecide._math.risk import TIE, risks_of
from pmdecide._math.sequential import Done, risks_of_testing, sets_to_plan, worth_of_knowing
from pmdecide._messages import counted, listed, quoted
from pmdecide._models.blanks import is_tick_box
from pmdecide._models.fitted import FittedModel
from pmdecide._models.predictions import ModelPredictions
from pmdecide._types import Label, Names

type TestsByName = Mapping[Label, tuple[Names, float]]
"""`{name: (columns, price)}`."""

NO_TEST = -1

_MOST_TESTS = 12  # planning takes time in proportion to their square
_ROWS_FOR_MERIT = 200


class Test(NamedTuple):
    """Paying the `price` reveals these `columns`."""

    name: Label
    columns: list[Label]
    price: float


class Plan(NamedTuple):
    """For each row, `(n,)`: the position of its `next` test, or `NO_TEST`; and its `risk`, prices included."""

    next: Ints
    risk: Floats


def read_tests(tests: TestsByName, fitted: FittedModel) -> list[Test]:
    """Check the user's `tests`."""
    is_well_formed = isinstance(tests, Mapping) and all(
        isinstance(entry, tuple | list) and len(entry) == 2 for entry in tests.values()
    )
    if not is_well_formed or not tests:
        raise TypeError(
            "`tests` must be `{name: (columns, price)}`, as in `{'scan': (['width', 'depth'], 0.5)}`."
        )
    if len(tests) > _MOST_TESTS:
        raise ValueError(
            f"There are {len(tests)} tests; the limit is {_MOST_TESTS}. Join some, or drop the weakest."
        )
    columns_of = fitted.schema.read_sets({name: columns for name, (columns, _) in tests.items()}, "The test")
    for name, (_, price) in tests.items():
        if isinstance(price, bool) or not isinstance(price, Real) or not 0 <= float(price) < np.inf:
            raise ValueError(
                f"The price of {quoted(name)} is {quoted(price)}. Give zero or more, in the units of the loss."
            )
        tick_boxes = [column for column in columns_of[name] if is_tick_box(fitted, column)]
        if tick_boxes:
            raise ValueError(
                f"In {listed(tick_boxes)} a blank is a result, and so cannot show that {quoted(name)} is still to "
                "do. Fit it as True or False, as in `.notna()`."
            )
    return [Test(name, columns_of[name], float(price)) for name, (_, price) in tests.items()]


def columns_of(tests: Sequence[Test]) -> list[Label]:
    return list(dict.fromkeys(column for test in tests for column in test.columns))


@dataclass(frozen=True, eq=False)
class Planner:
    """A `problem` on rows as they now stand, and T `tests` that they may still have."""

    problem: Problem
    predictions: ModelPredictions
    tests: list[Test]

    @property
    def is_pending(self) -> Bools:
        """Whether each test would reveal anything in each row, `(T, n)`."""
        schema = self.predictions.fitted.schema
        rows = self.predictions.rows
        return np.array(
            [
                np.any([schema.missing_cells(rows, name) for name in test.columns], axis=0)
                for test in self.tests
            ]
        )

    def plan(self, considered: Bools | bool = True) -> Plan:
        """For the `considered` rows `(n,)`. Others get no test."""
        problem = self.problem
        is_pending = self.is_pending & considered
        prices = np.array([test.price for test in self.tests])
        cheapest = np.where(is_pending, prices[:, None], np.inf).min(axis=0)
        worth = np.empty(problem.n_rows)

        def find_worth(rows: slice) -> None:
            beliefs = problem.probabilities[:, rows].T[:, None]
            worth[rows] = worth_of_knowing(beliefs, problem.costs.tables(rows))[:, 0]

        for_blocks(find_worth, problem.n_rows, problem.rows_per_draw_block())
        is_pending &= worth > cheapest  # no test is worth more than knowing the class

        risks = np.full(is_pending.shape, np.inf)
        patterns = 2 ** np.arange(len(self.tests)) @ is_pending
        for pattern in np.unique(patterns[patterns > 0]):
            rows = np.flatnonzero(patterns == pattern)
            pending = np.flatnonzero(is_pending[:, rows[0]])
            risks[np.ix_(pending, rows)] = self._risks_of_testing([self.tests[j] for j in pending], rows)
        stopping = risks_of(problem.risks, problem.chosen)
        pays = risks.min(axis=0) < stopping - np.sqrt(TIE) * worth
        return Plan(
            np.where(pays, risks.argmin(axis=0), NO_TEST), np.where(pays, risks.min(axis=0), stopping)
        )

    def _risks_of_testing(self, tests: list[Test], rows: Ints) -> Floats:
        """`(tests, rows)`, of rows that lack all these tests."""

        def by_merit() -> list[int]:
            """By what each test alone saves, less its price."""
            sample = rows[some_rows(len(rows), _ROWS_FOR_MERIT)]
            alone = [self._risks_of_testing([test], sample).mean() for test in tests]
            return np.argsort(alone, kind="stable").tolist()

        problem = self.problem
        fitted = self.predictions.fitted
        model = fitted.model.roughly()
        planned = sets_to_plan(len(tests), by_merit)
        prices = np.array([test.price for test in tests])
        columns = columns_of(tests)
        risks = np.empty((len(tests), len(rows)))

        def probabilities(outcomes: ImaginedOutcomes, done: Done) -> Floats:
            return outcomes.probabilities(columns_of([tests[j] for j in done]))

        def fill(block: slice) -> None:
            some = rows[block]
            outcomes = ImaginedOutcomes(fitted, model, self.predictions.rows.block(some), columns)
            costs = np.broadcast_to(
                problem.costs.tables(some), (len(some), *problem.costs.fixed.shape)
            ).copy()
            present = problem.probabilities[:, some]
            risks[:, block] = risks_of_testing(
                present, costs, prices, planned, partial(probabilities, outcomes)
            )

        for_blocks(fill, len(rows), rows_at_once(fitted, columns), problem.progress_label("Planning"))
        return risks

    def replayed(self, fixed: Sequence[int] | None) -> tuple[Problem, Ints]:
        """Hide every result, and then follow the rule; or give every row the `fixed` tests.

        Returns:
            The decisions on what was revealed, and the step `(T, n)` at which each test was taken; 0 if never.
        """
        self._refuse_missing_results()
        self._refuse_costs_on_hidden_results(fixed or ())
        steps = np.zeros((len(self.tests), self.problem.n_rows), int)
        for step, test in enumerate(fixed or (), start=1):
            steps[test] = step
        planner = self._knowing(steps > 0)
        is_under_way = np.full(self.problem.n_rows, fixed is None)
        while is_under_way.any():
            next_tests, _ = planner.plan(is_under_way)
            is_under_way = next_tests != NO_TEST
            steps[next_tests[is_under_way], is_under_way] = steps.max() + 1
            planner = self._knowing(steps > 0)
        paid = np.array([test.price for test in self.tests]) @ (steps > 0)
        return planner.problem.paying(paid), steps

    def _knowing(self, is_done: Bools) -> Self:
        """With only the results of the tests that are done, `(T, n)`."""
        schema = self.predictions.fitted.schema
        complete = self.predictions.rows
        rows: FeatureTable = schema.without(complete, columns_of(self.tests))
        for test, is_shown in zip(self.tests, is_done, strict=True):
            for name in test.columns:
                if name in schema.categorical:
                    row = schema.code_row(name)
                    rows.codes[row, is_shown] = complete.codes[row, is_shown]
                else:
                    row = schema.numeric.index(name)
                    rows.numbers[row][is_shown] = complete.numbers[row][is_shown]
        predictions = replace(self.predictions, rows=rows)
        outlook = Outlook(self.problem.costs, predictions.probabilities(self.problem.prevalence))
        problem = replace(self.problem, predictions=predictions).with_outlook(outlook, None)
        return replace(self, problem=problem, predictions=predictions)

    def _refuse_costs_on_hidden_results(self, given: Sequence[int]) -> None:
        """The results of the tests that every row is `given` are not hidden."""
        hidden = set(columns_of(self.tests)) - set(columns_of([self.tests[j] for j in given]))
        named = [name for name in self.problem.loss._costs.columns if name in hidden]
        if named:
            raise ValueError(
                f"The loss names {listed(named)}, which a test reveals, so a replay would act on results that it has "
                "not paid for. Write the costs with columns that are known before any test, or drop that test."
            )

    def _refuse_missing_results(self) -> None:
        for test, lacks in zip(self.tests, self.is_pending, strict=True):
            if lacks.any():
                raise ValueError(
                    f"A replay needs every result, and {counted(int(lacks.sum()), 'row')} of these, such as "
                    f"{quoted(self.predictions.index[lacks.argmax()])}, have none for {quoted(test.name)}. Pass the "
                    f"complete rows, as in `rows.dropna(subset={columns_of(self.tests)!r})`."
                )
