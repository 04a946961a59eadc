"""What the decisions cost, beside the alternatives."""

from functools import cached_property

import numpy as np
import pandas as pd

from pmdecide._decisions.frozen import Promise
from pmdecide._decisions.labelling import by_label
from pmdecide._decisions.problem import Problem
from pmdecide._decisions.scoring.by_group import ByGroup, rates_table
from pmdecide._decisions.scoring.calibration import calibration_table, net_benefit_table
from pmdecide._decisions.scoring.cases import Cases
from pmdecide._decisions.scoring.policies import THIS_RULE, Policies
from pmdecide._decisions.scoring.promise import against_promise, mean_cost
from pmdecide._decisions.scoring.scorecard import Basis, Scorecard
from pmdecide._math.arrays import Floats
from pmdecide._math.intervals import Interval
from pmdecide._messages import counted
from pmdecide._public.display import Displayed, Section, Sections
from pmdecide._public.scorecard_display import population_sections, rivals_sections
from pmdecide._types import Column, Label

_MOST_RATES_PRINTED = 12
_DIGITS_OF_A_COUNT = 6  # a weighted total that is whole to so many decimals is shown as whole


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

    def __init__(
        self,
        problem: Problem,
        cases: Cases,
        reweight: bool,
        by: Column | None = None,
        promise: Promise | None = None,
    ) -> None:
        self._problem = problem
        self._scorecard = Scorecard(problem, cases, Policies.of(problem), reweight)
        self._classes = cases.classes
        self._by_group = None if by is None else ByGroup(self._scorecard, by)
        self._policies = self._scorecard.table
        self._promises = self._scorecard.promises()
        self._since_frozen = None
        if promise is not None and self._promises is not None:
            promised = Interval(*np.array([promise.cost, promise.low, promise.high]))
            self._since_frozen = against_promise(mean_cost(problem, cases, reweight), promised)

    @property
    def cost(self) -> float:
        """The mean cost per row: realised, or what the model expects. `basis` says which.

        Examples:
            >>> p = pd.DataFrame({"well": [0.95, 0.6, 0.2], "ill": [0.05, 0.4, 0.8]})
            >>> loss = {"wait": {"well": 0, "ill": 9}, "treat": {"well": 1, "ill": 0}}
            >>> round(pmd.decide(p, loss).evaluate().cost, 2)
            0.42
        """
        return float(self._scorecard.tally.costs[THIS_RULE])

    @property
    def basis(self) -> Basis:
        """What the costs and rates rest on: `"outcomes"`, the `"model"`, or `"outcomes and model"`.

        The last is for a truth that is known only for some actions. The model then stands in for the missing
        labels, and `policies` has bounds that hold whatever they are.

        Examples:
            >>> p = pd.DataFrame({"well": [0.95, 0.6, 0.2], "ill": [0.05, 0.4, 0.8]})
            >>> loss = {"wait": {"well": 0, "ill": 9}, "treat": {"well": 1, "ill": 0}}
            >>> pmd.decide(p, loss).evaluate([None, "well", "ill"]).basis
            'outcomes and model'
        """
        return self._scorecard.basis

    @property
    def realised(self) -> bool:
        """Whether the costs rest on true classes alone.

        Examples:
            >>> p = pd.DataFrame({"well": [0.95, 0.2], "ill": [0.05, 0.8]})
            >>> pmd.decide(p).evaluate(["well", "ill"]).realised
            True
        """
        return self.basis == "outcomes"

    @property
    def reweighted(self) -> bool:
        """Whether everything here is reweighted from the rows' mix of classes to the stated prevalence.

        Examples:
            >>> model = pmd.known(means={"well": 0, "ill": 2}, covariances=1)
            >>> decisions = model.decide([[0.0], [3.0]], prevalence={"well": 0.9, "ill": 0.1})
            >>> decisions.evaluate(["well", "ill"]).reweighted
            True
        """
        return self._scorecard.reweighted

    @property
    def prevalence(self) -> pd.DataFrame:
        """Each class's share of the `rows` at hand, and of the `population` that results stand for.

        Examples:
            >>> model = pmd.known(means={"well": 0, "ill": 2}, covariances=1)
            >>> decisions = model.decide([[0.0], [3.0]], prevalence={"well": 0.9, "ill": 0.1})
            >>> decisions.evaluate(["well", "ill"]).prevalence.loc["ill"].to_dict()
            {'rows': 0.5, 'population': 0.1}
        """
        estimator = self._scorecard.estimator
        population = estimator.table().sum(axis=0) if self.reweighted else estimator.row_shares
        columns = {"rows": estimator.row_shares, "population": population}
        return by_label(pd.DataFrame(columns, index=self._classes.rename("class")))

    @property
    def table(self) -> pd.DataFrame:
        """The rows, or their weight, by action and true class; fractions if reweighted or expected.

        Examples:
            >>> p = pd.DataFrame({"well": [0.95, 0.6, 0.2], "ill": [0.05, 0.4, 0.8]})
            >>> loss = {"wait": {"well": 0, "ill": 9}, "treat": {"well": 1, "ill": 0}}
            >>> pmd.decide(p, loss).evaluate(["well", "well", "ill"]).table
            class   well  ill
            action
            wait       1    0
            treat      1    1
        """
        counts = self._scorecard.estimator.table() * self._scorecard.cases.weights.sum()
        if (counts.round(_DIGITS_OF_A_COUNT) == counts.round()).all() and counts.max() >= 1 / 2:
            counts = counts.round().astype(int)
        actions = self._problem.actions.rename("action")
        return by_label(pd.DataFrame(counts, index=actions, columns=self._classes.rename("class")))

    @property
    def rates(self) -> pd.DataFrame:
        """By `action` and `class`: the `rate` P(action | class), and the `predictive_value` P(class | action).

        Each has an interval, as in `rate_low` and `rate_high`. With two classes, the rates of the right actions
        are the sensitivity and the specificity.

        Examples:
            >>> p = pd.DataFrame({"well": [0.95, 0.6, 0.2], "ill": [0.05, 0.4, 0.8]})
            >>> loss = {"wait": {"well": 0, "ill": 9}, "treat": {"well": 1, "ill": 0}}
            >>> rates = pmd.decide(p, loss).evaluate(["well", "well", "ill"]).rates
            >>> rates.loc[("treat", "ill"), ["rate", "predictive_value"]].tolist()
            [1.0, 0.5]
        """
        return by_label(self._rates)

    @property
    def by_group(self) -> pd.DataFrame | None:
        """For each group of `by`: its `rows`, its `cost`, and the `difference` from the cost of all other rows.

        Both have intervals. Columns such as `"treat if ill"` then give each rate, unless there are over 24.
        The table is None without `by`.

        Examples:
            >>> p = pd.DataFrame({"well": [0.95, 0.6, 0.2], "ill": [0.05, 0.4, 0.8]})
            >>> loss = {"wait": {"well": 0, "ill": 9}, "treat": {"well": 1, "ill": 0}}
            >>> result = pmd.decide(p, loss).evaluate(["well", "well", "ill"], by=["north", "south", "south"])
            >>> result.by_group[["rows", "cost", "treat if well"]]
                   rows  cost  treat if well
            group
            north     1   0.0            0.0
            south     2   0.5            1.0
        """
        return None if self._by_group is None else by_label(self._by_group.costs)

    @property
    def rates_by_group(self) -> pd.DataFrame | None:
        """`rates` for each group of `by`, with each rate's `difference` from that of all other rows.

        The table is None without `by`.

        Examples:
            >>> p = pd.DataFrame({"well": [0.95, 0.6, 0.2], "ill": [0.05, 0.4, 0.8]})
            >>> loss = {"wait": {"well": 0, "ill": 9}, "treat": {"well": 1, "ill": 0}}
            >>> result = pmd.decide(p, loss).evaluate(["well", "well", "ill"], by=["north", "south", "south"])
            >>> result.rates_by_group.loc[("south", "treat", "well"), ["rate", "difference"]].tolist()
            [1.0, 1.0]
        """
        return None if self._by_group is None else by_label(self._by_group.rates)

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
        | `within_limits` | Under `at_most`, whether its rates on these rows keep to the limits |
        | `bound_low`, `bound_high` | If the `basis` is outcomes and model, the least and the most that it can cost |
        | `difference_bound_low`, `difference_bound_high` | The same for the difference |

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

        They are for the rows that have a label. It is None without the truth.

        Examples:
            >>> p = pd.DataFrame({"well": [0.95, 0.6, 0.2], "ill": [0.05, 0.4, 0.8]})
            >>> loss = {"wait": {"well": 0, "ill": 9}, "treat": {"well": 1, "ill": 0}}
            >>> promise = pmd.decide(p, loss).evaluate(["well", "well", "ill"]).promise
            >>> promise[["promised", "realised", "gap"]].round(2).tolist()
            [0.42, 0.33, -0.08]
        """
        return None if self._promises is None else self._promises[0].copy()

    @property
    def since_frozen(self) -> pd.Series | None:
        """What a policy `promised` when it was frozen, its `cost` now, and their `gap`, from `gap_low` to `gap_high`.

        It is None unless the decisions come from a `Policy`, and the truth was given.

        Examples:
            >>> birds = pmd.datasets.penguins().sample(frac=1, random_state=0)
            >>> policy = pmd.fit(birds[:200], "species", pmd.Gaussian("shared")).decide_left_out().policy()
            >>> policy.evaluate(birds[200:], "species").since_frozen.index.tolist()
            ['promised', 'cost', 'gap', 'gap_low', 'gap_high']
        """
        return None if self._since_frozen is None else self._since_frozen.copy()

    @property
    def as_promised(self) -> bool | None:
        """False if a policy clearly costs more than it promised when it was frozen. None where `since_frozen` is.

        Examples:
            >>> birds = pmd.datasets.penguins().sample(frac=1, random_state=0)
            >>> policy = pmd.fit(birds[:200], "species", pmd.Gaussian("shared")).decide_left_out().policy()
            >>> policy.evaluate(birds[200:], ["Adelie"] * 144).as_promised
            False
        """
        return None if self._since_frozen is None else not self._since_frozen["gap_low"] > 0

    @property
    def by_action(self) -> pd.DataFrame | None:
        """Each action's `share` of rows, and its `promised` and `realised` cost. None without the truth.

        Examples:
            >>> p = pd.DataFrame({"well": [0.95, 0.6, 0.2], "ill": [0.05, 0.4, 0.8]})
            >>> loss = {"wait": {"well": 0, "ill": 9}, "treat": {"well": 1, "ill": 0}}
            >>> pmd.decide(p, loss).evaluate(["well", "well", "ill"]).by_action.loc["treat"].round(2).to_dict()
            {'share': 0.67, 'promised': 0.4, 'realised': 0.5}
        """
        return None if self._promises is None else by_label(self._promises[1])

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
        probabilities = self._problem.probabilities[:, self._scorecard.cases.rows]
        scores: dict[Label, Floats] = {
            "model": probabilities,
            "all": np.ones_like(probabilities),
            "none": np.zeros_like(probabilities),
        }
        return by_label(net_benefit_table(scores, self._scorecard.estimator.masses(), self._classes))

    @cached_property
    def _rates(self) -> pd.DataFrame:
        return rates_table(self._scorecard)

    @cached_property
    def _calibration(self) -> pd.DataFrame | None:
        truth = self._scorecard.truth
        if truth is None:
            return None
        return calibration_table(self._problem.probabilities, truth, self._problem.predictions.classes)

    def _display(self) -> tuple[str, Sections]:
        scorecard = self._scorecard
        sections: list[Section] = [("89% intervals, per row", self._interval_lines())]
        if self._since_frozen is not None:
            verdict = "It keeps its promise" if self.as_promised else "It costs more than it promised"
            line = "{promised:.4g} then, and {cost:.4g} now; the gap is from {gap_low:.3g} to {gap_high:.3g}"
            sections.insert(
                0, ("Since the policy was frozen", [f"{verdict}: {line.format(**self._since_frozen)}"])
            )
        sections += population_sections(scorecard)
        sections += rivals_sections(
            self._policies, "Against other policies; a positive difference favours this rule"
        )
        sections.append(("Rows by action and true class", self.table.rename_axis(columns=None)))
        if scorecard.cases.costs.fixed.size <= _MOST_RATES_PRINTED:
            rates = self.rates.set_axis(["rate", "low", "high", "predictive_value", "low", "high"], axis=1)
            sections.append(
                ("The rate P(action | class), and the predictive value P(class | action)", rates.round(3))
            )
        if self._by_group is not None:
            sections += _group_sections(self._by_group.costs)
        opening = {"outcomes": "Realised cost", "model": "The model expects a cost of"}.get(
            self.basis, "Model-based cost"
        )
        return f"{opening} {self.cost:.4g} per row, from {counted(len(scorecard.cases), 'row')}", sections

    def _interval_lines(self) -> list[str]:
        """The intervals of this rule's cost, and of its gap from the promise, in words."""
        rule = self._policies.iloc[THIS_RULE]
        rows_are_a_sample = self.basis != "model" or self.reweighted
        scope = "in the long run" if rows_are_a_sample else "of these rows"
        batch = "a new batch of this size" if rows_are_a_sample else "this batch"
        lines = [
            f"Expected cost {scope}: {rule['expected_low']:.4g} to {rule['expected_high']:.4g}",
            f"Realised cost of {batch}: {rule['batch_low']:.4g} to {rule['batch_high']:.4g}",
        ]
        promise = self.promise
        if promise is not None:
            scope = "" if self.realised else " for the rows with a label"
            lines.append(
                f"Promised {promise['promised']:.4g}{scope}; realised less promised is {promise['gap']:.3g}, "
                f"from {promise['gap_low']:.3g} to {promise['gap_high']:.3g}"
            )
        return lines


def _group_sections(by_group: pd.DataFrame) -> list[Section]:
    costs = by_group[["rows", "cost", "difference", "difference_low", "difference_high"]]
    sections: list[Section] = [("Cost by group, and its difference from that of all other rows", costs)]
    rates = by_group.loc[:, "difference_high":].iloc[:, 1:]
    if 0 < rates.shape[1] <= _MOST_RATES_PRINTED:
        sections.append(("Rates by group; `.rates_by_group` has their intervals", rates.round(3)))
    return sections
