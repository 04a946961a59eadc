"""`Pathway`: which test to order next, row by row; and its `Replay` on rows whose results are known."""

from collections.abc import Iterable
from functools import cached_property

import numpy as np
import pandas as pd

from pmdecide._data.levels import positions
from pmdecide._data.schema import as_names
from pmdecide._decisions.capacity import position_of
from pmdecide._decisions.labelling import as_cells, as_columns, by_label, like_the_target
from pmdecide._decisions.loss import LossLike
from pmdecide._decisions.measuring.pathway import NO_TEST, Plan, Planner, TestsByName, columns_of, read_tests
from pmdecide._decisions.problem import Problem
from pmdecide._math.arrays import Ints
from pmdecide._math.risk import risks_of
from pmdecide._messages import counted, listed
from pmdecide._models.fitted import FittedModel
from pmdecide._models.predictions import ModelPredictions
from pmdecide._models.simulation import density_of
from pmdecide._public.decisions import Decisions
from pmdecide._public.display import Displayed, Section, Sections
from pmdecide._types import Label, StatedPrevalence, Table

_NO_TESTS = "no test"
_MOST_ROUTES_PRINTED = 10


class Replay(Decisions):
    """Decisions after a pathway's tests. Every risk and cost includes their prices. Made by `Pathway.replay`.

    Examples:
        >>> model = pmd.known({"well": {"x": 0}, "ill": {"x": 2}}, covariances=1)
        >>> rows = pd.DataFrame({"x": [-1.0, 3.0]})
        >>> model.pathway(rows, tests={"scan": ("x", 0.1)}).replay().evaluate(["well", "ill"]).cost
        0.1
    """

    def __init__(
        self, problem: Problem, test_names: pd.Index, steps: Ints, complete: ModelPredictions
    ) -> None:
        """`complete` are the predictions with no result hidden."""
        super().__init__(problem)
        self._complete = complete
        self._test_names = test_names
        self._steps = steps

    @property
    def tests(self) -> pd.DataFrame:
        """A column for each test, with the step at which each row had it: 1 for its first, and 0 for never.

        Examples:
            >>> model = pmd.known({"well": {"x": 0}, "ill": {"x": 2}}, covariances=1)
            >>> model.pathway(pd.DataFrame({"x": [3.0]}), tests={"scan": ("x", 0.1)}).replay().tests
            test  scan
            0        1
        """
        return pd.DataFrame(self._steps.T, self._index, as_columns(self._test_names), copy=True)

    @property
    def routes(self) -> pd.DataFrame:
        """For each sequence of tests, the commonest first, how many of its rows end in each action.

        Examples:
            >>> model = pmd.known({"well": {"x": 0}, "ill": {"x": 2}}, covariances=1)
            >>> model.pathway(pd.DataFrame({"x": [-1.0, 3.0]}), tests={"scan": ("x", 0.1)}).replay().routes
            action  well  ill
            route
            scan       1    1
        """
        distinct, route_of_row = np.unique(self._steps, axis=1, return_inverse=True)
        counts = np.zeros((distinct.shape[1], len(self._problem.actions)), int)
        np.add.at(counts, (route_of_row.ravel(), self._problem.chosen), 1)
        names = []
        for steps in distinct.T:
            taken = steps.argsort()[np.count_nonzero(steps == 0) :]
            names.append(" → ".join(map(str, self._test_names[taken])) or _NO_TESTS)
        table = pd.DataFrame(counts, pd.Index(names, name="route"), self._problem.actions.rename("action"))
        return by_label(table.iloc[np.argsort(-counts.sum(axis=1), kind="stable")])

    def _display(self) -> tuple[str, Sections]:
        title, (actions, *others) = super()._display()
        routes = self.routes.head(_MOST_ROUTES_PRINTED).rename_axis(columns=None)
        return f"{title}, after tests whose prices are in every risk", [actions, ("Routes", routes), *others]


class Pathway(Displayed):
    """For each row, the next test that pays, or else its action. Made by `Fit.pathway`.

    Examples:
        >>> model = pmd.known({"well": {"x": 0}, "ill": {"x": 2}}, covariances=1)
        >>> model.pathway(pd.DataFrame({"x": [np.nan, 3.0]}), tests={"scan": ("x", 0.1)})
        Pathway for 2 rows: ...
    """

    def __init__(
        self,
        fitted: FittedModel,
        new: Table,
        loss: LossLike | None,
        tests: TestsByName,
        prevalence: StatedPrevalence | None,
    ) -> None:
        density_of(fitted, "A pathway")
        read = read_tests(tests, fitted)
        schema = fitted.schema
        columns = columns_of(read)
        present = schema.table(new).columns.tolist()
        rows = schema.read(new, [column for column in columns if column not in present])
        # The pathway itself decides who is tested, so having a result is no evidence here.
        predictions = ModelPredictions.checked(fitted, schema.with_blank_codes(rows, columns), columns).kept()
        self._problem = Problem.solve(predictions, loss, prevalence, frame=predictions.rows.frame)
        self._planner = Planner(self._problem, predictions, read)
        self._names = pd.Index([test.name for test in read], name="test", tupleize_cols=False)
        clashes = self._names[positions(self._names, self._problem.actions) >= 0]
        if len(clashes):
            raise ValueError(f"{listed(clashes)} names both a test and an action. Rename the test.")
        if _NO_TESTS in self._names.tolist():
            raise ValueError(f"{_NO_TESTS!r} names the route of the rows that get none. Rename the test.")

    @property
    def next(self) -> pd.Series:
        """For each row, the name of the test to order now; or its action, if no test pays.

        Examples:
            >>> model = pmd.known({"well": {"x": 0}, "ill": {"x": 2}}, covariances=1)
            >>> model.pathway(pd.DataFrame({"x": [np.nan, 3.0]}), tests={"scan": ("x", 0.1)}).next.tolist()
            ['scan', 'ill']
        """
        return like_the_target(self._step_names, self._next_steps, self._problem.predictions.index, "next")

    @property
    def risk(self) -> pd.Series:
        """Each row's expected cost from here on: that of its final action, and the prices of the tests to come.

        Examples:
            >>> model = pmd.known({"well": {"x": 0}, "ill": {"x": 2}}, covariances=1)
            >>> model.pathway(pd.DataFrame({"x": [np.nan]}), tests={"scan": ("x", 0.1)}).risk.round(2).tolist()
            [0.26]
        """
        return pd.Series(self._plan.risk, self._problem.predictions.index, name="risk", copy=True)

    @property
    def table(self) -> pd.DataFrame:
        """`next` and `risk`; the best `action` with no further test; and the `saving` over taking that now.

        Examples:
            >>> model = pmd.known({"well": {"x": 0}, "ill": {"x": 2}}, covariances=1)
            >>> model.pathway(pd.DataFrame({"x": [np.nan]}), tests={"scan": ("x", 0.1)}).table.round(2)
               next  risk action  saving
            0  scan  0.26   well    0.24
        """
        problem = self._problem
        index = problem.predictions.index
        columns = {
            "next": as_cells(self._step_names, self._next_steps, index),
            "risk": self._plan.risk.copy(),
            "action": as_cells(problem.actions, problem.chosen, index),
            "saving": risks_of(problem.risks, problem.chosen) - self._plan.risk,
        }
        return pd.DataFrame(columns, index, copy=False)

    def replay(self, tests: Label | Iterable[Label] | None = None) -> Replay:
        """On rows that have every result, hide the results and follow the rule, revealing those that it orders.

        Args:
            tests: The names of tests to give every row, in place of the rule. An empty list gives none.

        Returns:
            Decisions whose costs include the prices paid.

        Examples:
            >>> model = pmd.known({"well": {"x": 0}, "ill": {"x": 2}}, covariances=1)
            >>> pathway = model.pathway(pd.DataFrame({"x": [-1.0, 3.0]}), tests={"scan": ("x", 0.1)})
            >>> pathway.replay().actions.tolist(), pathway.replay([]).actions.tolist()
            (['well', 'ill'], ['well', 'well'])
        """
        fixed = None
        if tests is not None:
            names, _ = as_names(tests, self._names.tolist())
            fixed = list(dict.fromkeys(position_of(name, self._names, "test") for name in names))
        problem, steps = self._planner.replayed(fixed)
        return Replay(problem, self._names, steps, self._planner.predictions)

    @cached_property
    def _plan(self) -> Plan:
        return self._planner.plan()

    @property
    def _step_names(self) -> pd.Index:
        return pd.Index([*self._names, *self._problem.actions], tupleize_cols=False)

    @property
    def _next_steps(self) -> Ints:
        next_tests = self._plan.next
        return np.where(next_tests == NO_TEST, len(self._names) + self._problem.chosen, next_tests)

    def _display(self) -> tuple[str, Sections]:
        n_rows = self._problem.n_rows
        tests = self._planner.tests
        counts = np.bincount(self._next_steps, minlength=len(self._step_names))
        prices = {"price": [test.price for test in tests], "rows": counts[: len(tests)]}
        sections: list[Section] = [
            ("Test next", pd.DataFrame(prices, self._names)),
            ("Act now", pd.DataFrame({"rows": counts[len(tests) :]}, self._problem.actions)),
        ]
        title = f"Pathway for {counted(n_rows, 'row')}"
        if not n_rows:
            return title, sections
        if not self._planner.is_pending.any():
            sections.append(
                ("Every result is known", ["`.replay()` shows what the rule would have ordered."])
            )
        untested = risks_of(self._problem.risks, self._problem.chosen).mean()
        return (
            f"{title}: {self._plan.risk.mean():.4g} each with prices, and {untested:.4g} with no more tests",
            sections,
        )
