"""What the decisions cost, beside the alternatives."""

from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from pmdecide._decisions.calibration import calibration_table, net_benefit_table
from pmdecide._decisions.expected import Expected
from pmdecide._decisions.policies import policies_of, policy_table
from pmdecide._decisions.problem import Problem
from pmdecide._decisions.realised import Realised, Truth
from pmdecide._math.arrays import Floats
from pmdecide._messages import counted
from pmdecide._public.display import Displayed, Sections, shares_line


class Evaluation(Displayed):
    """Mean costs per row, with 89% intervals. Made by `Decisions.evaluate`."""

    def __init__(self, problem: Problem, truth: Any, counts: Floats | None, reweight: bool) -> None:
        if not len(problem.chosen):
            raise ValueError("There are no rows to evaluate.")
        self._problem, self._reweighted = problem, reweight and problem.assumed.source == "stated"
        self._truth = None if truth is None else Truth.read(problem, truth, counts, self._reweighted)
        policies = policies_of(problem)
        if self._truth is None:
            self._expected = Expected(problem, policies, self._reweighted)
            self._tally, self._own_shares = self._expected.tally(), self._expected.own_shares
        else:
            realised = Realised(problem, policies, self._truth)
            self._tally, self._promises = realised.tally(), realised.promises()
            self._own_shares = self._truth.class_counts / self._truth.class_counts.sum()
        self._policies = policy_table(problem, policies, self._tally)

    @property
    def cost(self) -> float:
        """The mean cost per row: realised if the truth was given, else what the model expects."""
        return float(self._tally.costs[0])

    @property
    def realised(self) -> bool:
        """Whether the truth was given."""
        return self._truth is not None

    @property
    def reweighted(self) -> bool:
        """Whether everything here is reweighted from the rows' mix of classes to the stated prevalence."""
        return self._reweighted

    @property
    def prevalence(self) -> pd.DataFrame:
        """Each class's share of the `rows` at hand, and of the `population` that results stand for."""
        population = self._problem.prevalence if self._reweighted else self._own_shares
        columns = {"rows": self._own_shares, "population": population}
        return pd.DataFrame(columns, self._problem.predictions.classes.rename("class"))

    @property
    def table(self) -> pd.DataFrame:
        """The number of rows by action and true class; fractions if reweighted or expected."""
        problem, table = self._problem, self._tally.table
        counts = table.astype(int) if (table == table.round()).all() else table.copy()
        return pd.DataFrame(
            counts, problem.actions.rename("action"), problem.predictions.classes.rename("class")
        )

    @property
    def policies(self) -> pd.DataFrame:
        """This rule, the minimum-error rule and every constant action, on the same rows.

        | Column | Meaning |
        |---|---|
        | `cost` | The mean cost per row |
        | `expected_low`, `expected_high` | The interval of the *expected* cost |
        | `batch_low`, `batch_high` | The interval of what a *batch* of this many rows realises |
        | `difference` | The cost less this rule's: positive where this rule is cheaper |
        | `difference_low`, `difference_high` | The paired interval of the expected difference |
        | `within_capacity` | Under a capacity, whether the policy keeps to it |
        """
        return self._policies.copy()

    @property
    def promise(self) -> pd.Series | None:
        """The mean risk `promised`, the cost `realised`, and their `gap`, from `gap_low` to `gap_high`.

        None without the truth.
        """
        return self._promises[0].copy() if self.realised else None

    @property
    def by_action(self) -> pd.DataFrame | None:
        """Each action's `share` of rows, and its `promised` and `realised` cost. None without the truth."""
        return self._promises[1].copy() if self.realised else None

    @property
    def calibration(self) -> pd.DataFrame | None:
        """By `class` and tenth of probability: `predicted` against `observed`, from `low` to `high`.

        `rows` counts the rows in the bin, and `share` is its part of the population. None without the truth.
        """
        return None if self._truth is None else self._calibration.copy()

    @cached_property
    def _calibration(self) -> pd.DataFrame:
        assert self._truth is not None
        return calibration_table(self._problem.probabilities, self._truth, self._problem.predictions.classes)

    @property
    def net_benefit(self) -> pd.DataFrame | None:
        """By positive `class` and `threshold`: of acting by the `model`, on `all` rows, and on `none`.

        It is true positives less false positives × threshold / (1 − threshold), per row. None unless
        there are two classes.
        """
        probabilities, truth, classes = (
            self._problem.probabilities,
            self._truth,
            self._problem.predictions.classes,
        )
        if len(classes) != 2:
            return None
        if truth is None:
            return net_benefit_table(probabilities, self._expected.masses(), classes)
        masses = (truth.labels == np.arange(2)[:, None]) * truth.weights
        return net_benefit_table(probabilities[:, truth.rows], masses, classes)

    def _display(self) -> tuple[str, Sections]:
        problem, policies, classes = self._problem, self._policies, self._problem.predictions.classes
        n, own = len(problem.chosen) if self._truth is None else len(self._truth.labels), policies.iloc[0]
        sample = self.realised or self._reweighted
        lines = [
            f"Expected cost {'in the long run' if sample else 'of these rows'}: "
            f"{own['expected_low']:.4g} to {own['expected_high']:.4g}",
            f"Realised cost of {'a new batch of this size' if sample else 'this batch'}: "
            f"{own['batch_low']:.4g} to {own['batch_high']:.4g}",
        ]
        if self.realised:
            lines.append(
                "Promised {promised:.4g}; realised less promised is {gap:.3g}, from {gap_low:.3g} to "
                "{gap_high:.3g}".format(**self._promises[0])
            )
        sections: list[tuple[str, list[str] | pd.DataFrame]] = [("89% intervals, per row", lines)]
        if self._reweighted:
            mixes = [shares_line(classes, shares) for _, shares in self.prevalence.items()]
            sections.append(("Reweighted", [f"from these rows: {mixes[0]}", f"to the stated: {mixes[1]}"]))
        if unlabelled := len(problem.chosen) - n:
            sections.append(("Left out", [f"{counted(unlabelled, 'row')} without a label"]))
        sections += [
            (
                "Against other policies; a positive difference favours this rule",
                policies.filter(regex="cost|diff|within"),
            ),
            ("Rows by action and true class", self.table.rename_axis(columns=None)),
        ]
        kind = "Realised cost" if self.realised else "The model expects a cost of"
        return f"{kind} {self.cost:.4g} per row, from {counted(n, 'row')}", sections
