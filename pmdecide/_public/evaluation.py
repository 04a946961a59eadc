"""What the decisions cost, beside the alternatives."""

from functools import cached_property

import pandas as pd

from pmdecide._decisions.calibration import calibration_table, net_benefit_table
from pmdecide._decisions.expected import Expected
from pmdecide._decisions.labelling import by_label
from pmdecide._decisions.policies import THIS_RULE, policies_of, policy_table
from pmdecide._decisions.problem import Problem
from pmdecide._decisions.realised import Realised
from pmdecide._decisions.truth import Truth
from pmdecide._math.arrays import Floats
from pmdecide._messages import counted
from pmdecide._public.display import Displayed, Section, Sections, shares_line
from pmdecide._types import Column

# The columns of `policies` that are printed. The others would make the table too wide.
_PRINTED_COLUMNS = ["cost", "difference", "difference_low", "difference_high", "within_capacity"]


class Evaluation(Displayed):
    """Mean costs per row, with 89% intervals. Made by `Decisions.evaluate`.

    Examples:
        >>> p = pd.DataFrame({"well": [0.95, 0.6, 0.2], "ill": [0.05, 0.4, 0.8]})
        >>> loss = {"wait": {"well": 0, "ill": 9}, "treat": {"well": 1, "ill": 0}}
        >>> pmd.decide(p, loss).evaluate(["well", "well", "ill"])
        Realised cost 0.3333 per row, from 3 rows
        89% intervals, per row
        ...
    """

    def __init__(self, problem: Problem, truth: Column | None, counts: Floats | None, reweight: bool) -> None:
        if not problem.n_rows:
            raise ValueError("There are no rows to evaluate.")
        self._problem = problem
        self._classes = problem.predictions.classes
        self._reweighted = reweight and problem.target_prevalence.source == "stated"
        self._truth = None if truth is None else Truth.read(problem, truth, counts, self._reweighted)

        policies = policies_of(problem)
        if self._truth is None:
            self._expected = Expected(problem, policies, self._reweighted)
            self._tally = self._expected.policy_costs()
            self._row_shares = self._expected.row_shares
        else:
            realised = Realised(problem, policies, self._truth)
            self._tally = realised.policy_costs()
            self._row_shares = self._truth.row_shares
            self._promise, self._by_action = realised.promises()
        self._policies = policy_table(problem, policies, self._tally)

    @property
    def cost(self) -> float:
        """The mean cost per row: realised if the truth was given, else what the model expects.

        Examples:
            >>> p = pd.DataFrame({"well": [0.95, 0.6, 0.2], "ill": [0.05, 0.4, 0.8]})
            >>> loss = {"wait": {"well": 0, "ill": 9}, "treat": {"well": 1, "ill": 0}}
            >>> round(pmd.decide(p, loss).evaluate().cost, 2)
            0.42
        """
        return float(self._tally.costs[THIS_RULE])

    @property
    def realised(self) -> bool:
        """Whether the truth was given.

        Examples:
            >>> p = pd.DataFrame({"well": [0.95, 0.2], "ill": [0.05, 0.8]})
            >>> pmd.decide(p).evaluate(["well", "ill"]).realised
            True
        """
        return self._truth is not None

    @property
    def reweighted(self) -> bool:
        """Whether everything here is reweighted from the rows' mix of classes to the stated prevalence.

        Examples:
            >>> model = pmd.known(means={"well": 0, "ill": 2}, covariances=1)
            >>> decisions = model.decide([[0.0], [3.0]], prevalence={"well": 0.9, "ill": 0.1})
            >>> decisions.evaluate(["well", "ill"]).reweighted
            True
        """
        return self._reweighted

    @property
    def prevalence(self) -> pd.DataFrame:
        """Each class's share of the `rows` at hand, and of the `population` that results stand for.

        Examples:
            >>> model = pmd.known(means={"well": 0, "ill": 2}, covariances=1)
            >>> decisions = model.decide([[0.0], [3.0]], prevalence={"well": 0.9, "ill": 0.1})
            >>> decisions.evaluate(["well", "ill"]).prevalence.loc["ill"].to_dict()
            {'rows': 0.5, 'population': 0.1}
        """
        population = self._problem.prevalence if self._reweighted else self._row_shares
        columns = {"rows": self._row_shares, "population": population}
        return by_label(pd.DataFrame(columns, index=self._classes.rename("class")))

    @property
    def table(self) -> pd.DataFrame:
        """The number of rows by action and true class; fractions if reweighted or expected.

        Examples:
            >>> p = pd.DataFrame({"well": [0.95, 0.6, 0.2], "ill": [0.05, 0.4, 0.8]})
            >>> loss = {"wait": {"well": 0, "ill": 9}, "treat": {"well": 1, "ill": 0}}
            >>> pmd.decide(p, loss).evaluate(["well", "well", "ill"]).table
            class   well  ill
            action
            wait       1    0
            treat      1    1
        """
        counts = self._tally.table
        are_whole = (counts == counts.round()).all()
        counts = counts.astype(int) if are_whole else counts.copy()
        actions = self._problem.actions.rename("action")
        return by_label(pd.DataFrame(counts, index=actions, columns=self._classes.rename("class")))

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

        Examples:
            >>> p = pd.DataFrame({"well": [0.95, 0.6, 0.2], "ill": [0.05, 0.4, 0.8]})
            >>> loss = {"wait": {"well": 0, "ill": 9}, "treat": {"well": 1, "ill": 0}}
            >>> pmd.decide(p, loss).evaluate().policies["cost"].round(2).to_dict()
            {'this rule': 0.42, 'minimum error': 1.42, 'always wait': 3.75, 'always treat': 0.58}
        """
        return self._policies.copy()

    @property
    def promise(self) -> pd.Series | None:
        """The mean risk `promised`, the cost `realised`, and their `gap`, from `gap_low` to `gap_high`.

        It is None without the truth.

        Examples:
            >>> p = pd.DataFrame({"well": [0.95, 0.6, 0.2], "ill": [0.05, 0.4, 0.8]})
            >>> loss = {"wait": {"well": 0, "ill": 9}, "treat": {"well": 1, "ill": 0}}
            >>> promise = pmd.decide(p, loss).evaluate(["well", "well", "ill"]).promise
            >>> promise[["promised", "realised", "gap"]].round(2).tolist()
            [0.42, 0.33, -0.08]
        """
        return self._promise.copy() if self.realised else None

    @property
    def by_action(self) -> pd.DataFrame | None:
        """Each action's `share` of rows, and its `promised` and `realised` cost. None without the truth.

        Examples:
            >>> p = pd.DataFrame({"well": [0.95, 0.6, 0.2], "ill": [0.05, 0.4, 0.8]})
            >>> loss = {"wait": {"well": 0, "ill": 9}, "treat": {"well": 1, "ill": 0}}
            >>> pmd.decide(p, loss).evaluate(["well", "well", "ill"]).by_action.loc["treat"].round(2).to_dict()
            {'share': 0.67, 'promised': 0.4, 'realised': 0.5}
        """
        return by_label(self._by_action) if self.realised else None

    @property
    def calibration(self) -> pd.DataFrame | None:
        """By `class` and tenth of probability: `predicted` against `observed`, from `low` to `high`.

        `rows` counts the rows in the bin, and `share` is its part of the population. The interval is
        Jeffreys'. The table is None without the truth.

        Examples:
            >>> p = pd.DataFrame({"well": [0.25] * 4, "ill": [0.75] * 4})
            >>> calibration = pmd.decide(p).evaluate(["ill", "well", "ill", "well"]).calibration
            >>> calibration.loc[("ill", 0.7), ["rows", "predicted", "observed"]].tolist()
            [4.0, 0.75, 0.5]
        """
        return None if self._calibration is None else by_label(self._calibration)

    @property
    def net_benefit(self) -> pd.DataFrame | None:
        """By positive `class` and `threshold`: the net benefit of acting by the `model`, on `all`, and on `none`.

        It is true positives less false positives × threshold / (1 − threshold), per row (Vickers and
        Elkin, 2006). The table is None unless there are two classes.

        Examples:
            >>> p = pd.DataFrame({"well": [0.95, 0.2], "ill": [0.05, 0.8]})
            >>> pmd.decide(p).evaluate(["well", "ill"]).net_benefit.loc[("ill", 0.2)].to_dict()
            {'model': 0.5, 'all': 0.375, 'none': 0.0}
        """
        if len(self._classes) != 2:
            return None
        probabilities = self._problem.probabilities
        if self._truth is None:
            return by_label(net_benefit_table(probabilities, self._expected.masses(), self._classes))
        labelled = probabilities[:, self._truth.rows]
        return by_label(net_benefit_table(labelled, self._truth.masses(), self._classes))

    @cached_property
    def _calibration(self) -> pd.DataFrame | None:
        if self._truth is None:
            return None
        return calibration_table(self._problem.probabilities, self._truth, self._classes)

    def _display(self) -> tuple[str, Sections]:
        n_evaluated = self._problem.n_rows if self._truth is None else len(self._truth.labels)
        n_unlabelled = self._problem.n_rows - n_evaluated

        sections: list[Section] = [("89% intervals, per row", self._interval_lines())]
        if self._reweighted:
            before = shares_line(self._classes, self.prevalence["rows"])
            after = shares_line(self._classes, self.prevalence["population"])
            sections.append(("Reweighted", [f"from these rows: {before}", f"to the stated: {after}"]))
        if n_unlabelled:
            sections.append(("Left out", [f"{counted(n_unlabelled, 'row')} without a label"]))
        rivals = self._policies.filter(items=_PRINTED_COLUMNS)
        sections.append(("Against other policies; a positive difference favours this rule", rivals))
        sections.append(("Rows by action and true class", self.table.rename_axis(columns=None)))

        opening = "Realised cost" if self.realised else "The model expects a cost of"
        return f"{opening} {self.cost:.4g} per row, from {counted(n_evaluated, 'row')}", sections

    def _interval_lines(self) -> list[str]:
        """The intervals of this rule's cost, and of its gap from the promise, in words."""
        rule = self._policies.iloc[THIS_RULE]
        rows_are_a_sample = self.realised or self._reweighted
        scope = "in the long run" if rows_are_a_sample else "of these rows"
        batch = "a new batch of this size" if rows_are_a_sample else "this batch"
        lines = [
            f"Expected cost {scope}: {rule['expected_low']:.4g} to {rule['expected_high']:.4g}",
            f"Realised cost of {batch}: {rule['batch_low']:.4g} to {rule['batch_high']:.4g}",
        ]
        if self.realised:
            promise = self._promise
            lines.append(
                f"Promised {promise['promised']:.4g}; realised less promised is {promise['gap']:.3g}, "
                f"from {promise['gap_low']:.3g} to {promise['gap_high']:.3g}"
            )
        return lines
