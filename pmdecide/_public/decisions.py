"""`Decisions`: an action for each row, and the questions that can be asked of them."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from pmdecide._data.features import PANDAS_COPIES_ON_WRITE
from pmdecide._data.schema import as_names
from pmdecide._decisions.capacity_worth import capacity_curve, capacity_table
from pmdecide._decisions.frozen import FrozenRule, Promise, model_behind
from pmdecide._decisions.labelling import as_columns, as_rows, by_label, like_the_target
from pmdecide._decisions.loss import Loss
from pmdecide._decisions.measuring.value import missing_rows, value_of_measuring
from pmdecide._decisions.problem import Problem
from pmdecide._decisions.scoring.cases import Cases
from pmdecide._decisions.scoring.limit_costs import limits_table
from pmdecide._decisions.table import decision_table
from pmdecide._messages import counted, listed
from pmdecide._models.predictions import ModelPredictions
from pmdecide._public.decisions_display import (
    actions_section,
    flags_section,
    limits_section,
    prevalence_section,
)
from pmdecide._public.display import Displayed, Sections
from pmdecide._public.evaluation import Evaluation
from pmdecide._public.explanation import Explanation
from pmdecide._public.sensitivity import Sensitivity
from pmdecide._types import Column, FeatureSets, Label

if TYPE_CHECKING:
    from pmdecide._public.policy import Policy

# Printing must be quick, so it computes `table` for no more rows than this.
_MOST_ROWS_TABULATED_TO_PRINT = 2000


class Decisions(Displayed):
    """The action of least risk for each row, and how settled it is. Made by `Fit.decide` or `decide`.

    Examples:
        >>> p = pd.DataFrame({"well": [0.95, 0.6, 0.2], "ill": [0.05, 0.4, 0.8]})
        >>> loss = {"wait": {"well": 0, "ill": 9}, "treat": {"well": 1, "ill": 0}}
        >>> decisions = pmd.decide(p, loss)
        >>> len(decisions)
        3
        >>> decisions.actions.tolist()
        ['wait', 'treat', 'treat']
    """

    def __init__(
        self,
        problem: Problem,
        notes: tuple[str, ...] = (),
        frozen: FrozenRule | None = None,
        has_drifted: bool = False,
    ) -> None:
        self._problem = problem
        self._batch_notes = notes
        self._frozen = frozen
        self._has_drifted = has_drifted

    def __len__(self) -> int:
        return self._problem.n_rows

    @property
    def actions(self) -> pd.Series:
        """The action for each row. Where risks tie, it is the one that the loss lists first.

        Examples:
            >>> p = pd.DataFrame({"well": [0.95, 0.2], "ill": [0.05, 0.8]}, index=["Ann", "Bo"])
            >>> pmd.decide(p).actions.to_dict()
            {'Ann': 'well', 'Bo': 'ill'}
        """
        return like_the_target(self._problem.actions, self._problem.chosen, self._index, "action")

    @property
    def probabilities(self) -> pd.DataFrame:
        """P(class | row), a column per class, under the prevalence that the decisions assume.

        Examples:
            >>> model = pmd.known(means={"well": 0, "ill": 2}, covariances=1)
            >>> model.decide([[1.0]], prevalence={"well": 0.8, "ill": 0.2}).probabilities.round(2)
               well  ill
            0   0.8  0.2
        """
        return pd.DataFrame(self._problem.probabilities.T, self._index, as_columns(self._classes), copy=True)

    @property
    def risks(self) -> pd.DataFrame:
        """The expected cost of each action, a column per action.

        Examples:
            >>> p = pd.DataFrame({"well": [0.95, 0.6, 0.2], "ill": [0.05, 0.4, 0.8]})
            >>> loss = {"wait": {"well": 0, "ill": 9}, "treat": {"well": 1, "ill": 0}}
            >>> pmd.decide(p, loss).risks.loc[0].round(2).to_dict()
            {'wait': 0.45, 'treat': 0.95}
        """
        return pd.DataFrame(self._problem.risks.T, self._index, as_columns(self._problem.actions), copy=True)

    @property
    def loss(self) -> Loss:
        """The costs that were used.

        Examples:
            >>> p = pd.DataFrame({"well": [0.95], "ill": [0.05]})
            >>> pmd.decide(p).loss.table.loc["well"].to_dict()
            {'well': 0.0, 'ill': 1.0}
        """
        return self._problem.loss

    @property
    def table(self) -> pd.DataFrame:
        """What to do, at what risk, and how settled that is. Computed when first asked for.

        | Column | Meaning |
        |---|---|
        | `action`, `risk` | The action, and its expected cost |
        | `risk_low`, `risk_high` | The 89% interval of that risk over the posterior draws |
        | `runner_up`, `margin` | The next best action, and how much more it risks |
        | `agreement` | The share of draws in which the action is best; not a class probability |
        | `regret` | Its mean excess risk over each draw's best action |
        | `flag` | Why the row needs a look; empty when there is nothing to say |
        | `wanted` | Under a capacity or `at_most`, the action that the row would get without them |

        Under a capacity or `at_most`, `agreement` and `regret` allow for it.

        Examples:
            >>> p = pd.DataFrame({"well": [0.95, 0.6, 0.2], "ill": [0.05, 0.4, 0.8]})
            >>> loss = {"wait": {"well": 0, "ill": 9}, "treat": {"well": 1, "ill": 0}}
            >>> pmd.decide(p, loss).table[["action", "risk", "runner_up", "margin"]].round(2)
              action  risk runner_up  margin
            0   wait  0.45     treat     0.5
            1  treat  0.60      wait     3.0
            2  treat  0.20      wait     7.0
        """
        return self._table.copy(deep=not PANDAS_COPIES_ON_WRITE)

    @property
    def prevalence(self) -> pd.Series | None:
        """The prevalence that the decisions assume; its mean if uncertain, and None if unknown.

        Examples:
            >>> model = pmd.known(means={"well": 0, "ill": 2}, covariances=1)
            >>> model.decide([[1.0]], prevalence_counts={"well": 89, "ill": 9}).prevalence.to_dict()
            {'well': 0.9, 'ill': 0.1}
        """
        shares = self._problem.shares
        return (
            None
            if shares is None
            else pd.Series(shares, as_rows(self._classes), name="prevalence", copy=True)
        )

    @property
    def prevalence_draws(self) -> pd.DataFrame | None:
        """Draws of an uncertain or estimated prevalence, a column per class; otherwise None.

        Examples:
            >>> model = pmd.known(means={"well": 0, "ill": 2}, covariances=1)
            >>> model.decide([[1.0]], prevalence_counts={"well": 89, "ill": 9}).prevalence_draws.shape
            (4000, 2)
        """
        draws = self._problem.target_prevalence.draws
        return None if draws is None else pd.DataFrame(draws.T, columns=as_columns(self._classes), copy=True)

    @property
    def notes(self) -> list[str]:
        """What there is to say about the batch as a whole, such as that it contradicts the prevalence.

        Examples:
            >>> p = pd.DataFrame({"well": [0.95, 0.2], "ill": [0.05, 0.8]})
            >>> pmd.decide(p).notes
            []
        """
        return list(self._notes)

    @property
    def capacity(self) -> pd.DataFrame:
        """For each limited action: its `limit`, the places `used` and `wanted`, and the `worth` of one more.

        The worth is the fall in the total risk of all rows.

        Examples:
            >>> p = pd.DataFrame({"well": [0.95, 0.6, 0.2], "ill": [0.05, 0.4, 0.8]})
            >>> loss = {"wait": {"well": 0, "ill": 9}, "treat": {"well": 1, "ill": 0}}
            >>> pmd.decide(p, loss, capacity={"treat": 1}).capacity.round(2)
                    limit  used  wanted  worth
            action
            treat       1     1       2    3.0
        """
        return capacity_table(self._problem)

    @property
    def limits(self) -> pd.DataFrame:
        """What each limit of `at_most` does and costs, by `action` and `class`.

        | Column | Meaning |
        |---|---|
        | `limit` | The greatest P(action given class) that was asked for |
        | `rate`, `rate_without` | That rate among the rows that set the rule, with this limit and without it |
        | `rows` | How many independent rows of the class those are worth |
        | `surcharge` | What the rule adds to this cost when it chooses. No risk or cost includes it |
        | `cost`, `cost_low`, `cost_high` | What this limit adds to the mean risk of the rows decided on |

        Examples:
            >>> model = pmd.known(means={"well": 0, "ill": 2}, covariances=1)
            >>> limits = model.decide([[0.5], [2.0]], at_most={("well", "ill"): 0.05}).limits
            >>> limits.loc[("well", "ill"), ["rate", "rate_without"]].round(2).tolist()
            [0.05, 0.16]
        """
        return by_label(self._limits)

    def capacity_curve(self, action: Label, places: Iterable[int] | None = None) -> pd.DataFrame:
        """Find how the risk falls as one action gets more places. Other limits stay as they are.

        Args:
            action: The action whose places vary. It need not have a limit.
            places: The numbers of places to try. By default they run to where more are of no use.

        Returns:
            For each number of `places`: the `total_risk`, the `mean_risk`, and the `worth` of one more.

        Examples:
            >>> p = pd.DataFrame({"well": [0.95, 0.6, 0.2], "ill": [0.05, 0.4, 0.8]})
            >>> loss = {"wait": {"well": 0, "ill": 9}, "treat": {"well": 1, "ill": 0}}
            >>> pmd.decide(p, loss).capacity_curve("treat")["total_risk"].round(2).to_dict()
            {0: 11.25, 1: 4.25, 2: 1.25}
        """
        return capacity_curve(self._problem, action, places)

    def evaluate(
        self,
        truth: Column | None = None,
        *,
        by: Column | None = None,
        weights: Column | None = None,
        groups: Column | None = None,
        reweight: bool = True,
    ) -> Evaluation:
        """Find what the decisions cost and how often they err, beside the minimum-error rule and every constant action.

        Args:
            truth: The true classes: a Series matched by index, one label per row, or a column's name.
                It may cover only some rows. Without it, the result is what the model expects; but
                decisions from `Fit.decide_left_out` use the training labels.
            by: A column's name or a value per row, such as an age band, for costs and rates by group.
            weights: A column's name or a weight per row, on any scale.
            groups: A column's name or a value per row, for rows that belong together, such as one
                patient's visits. They widen the intervals as far as they resemble each other.
            reweight: Where a prevalence was stated, whether results stand for that population, and
                not for the mix of classes in these rows.

        Returns:
            The mean costs per row and the rates, with their intervals.

        Examples:
            >>> p = pd.DataFrame({"well": [0.95, 0.6, 0.2], "ill": [0.05, 0.4, 0.8]})
            >>> loss = {"wait": {"well": 0, "ill": 9}, "treat": {"well": 1, "ill": 0}}
            >>> round(pmd.decide(p, loss).evaluate(["well", "well", "ill"]).cost, 2)
            0.33
        """
        return Evaluation(
            self._problem, Cases.read(self._problem, truth, weights, groups), reweight, by, self._promise
        )

    def sensitivity(self) -> Sensitivity:
        """Find how far each cost and the prevalence can move before actions change.

        Returns:
            The break-even points, and what is at stake beyond them.

        Examples:
            >>> p = pd.DataFrame({"well": [0.95, 0.6, 0.2], "ill": [0.05, 0.4, 0.8]})
            >>> loss = {"wait": {"well": 0, "ill": 9}, "treat": {"well": 1, "ill": 0}}
            >>> table = pmd.decide(p, loss).sensitivity().table
            >>> table.loc["cost of wait if ill", ["low", "high"]].astype(float).round(2).tolist()
            [1.5, 19.0]
        """
        return Sensitivity(self._problem)

    def value_of_measuring(self, features: FeatureSets | None = None) -> pd.Series | pd.DataFrame:
        """Find each row's expected fall in risk from observing a missing feature, or a panel of them.

        This is the value of information (Howard, 1966). It needs a model of the features, so decisions
        made from probabilities alone do not have it.

        Where a blank is evidence, a column named in `unmeasured` is worth all that it will reveal, blank
        or not. A cell that is blank has given that evidence already, and is worth its value only.

        Args:
            features: The name of a feature; a list of names; or panels by name, as in
                `{"blood": ["sodium", "potassium"]}`. By default, every feature that some row lacks.

        Returns:
            For one name, a Series. Otherwise a column for each feature or panel, measured by itself. The
                value is zero for a row that has it.

        Examples:
            >>> model = pmd.known(means={"well": {"x": 0}, "ill": {"x": 2}}, covariances=1)
            >>> model.decide(pd.DataFrame({"x": [np.nan, 1.5]})).value_of_measuring("x").round(2).tolist()
            [0.34, 0.0]
        """
        predictions = self._problem.predictions
        if not isinstance(predictions, ModelPredictions):
            raise TypeError(
                "The value of measuring needs a model of the features, and these decisions come from "
                "probabilities alone. Use `fit.decide(rows, loss)`."
            )
        schema = predictions.fitted.schema
        if features is None:
            features = [name for name in schema.columns if len(missing_rows(predictions, name))]
        is_one_name = not isinstance(features, Mapping) and as_names(features, schema.columns)[1]
        sets = schema.read_sets(features, "`features`")
        values = [value_of_measuring(self._problem, predictions, columns) for columns in sets.values()]
        names = pd.Index(list(sets), tupleize_cols=False)
        table = pd.DataFrame(np.reshape(values, (len(names), len(self))).T, self._index, names)
        return table.iloc[:, 0] if is_one_name else table.set_axis(as_columns(table.columns), axis=1)

    def explain(self, row: Label) -> Explanation:
        """Show why one row got its action.

        Args:
            row: The row's label, which the index must have exactly once.

        Returns:
            The steps from the prevalence, through each feature's evidence, to the costs.

        Examples:
            >>> model = pmd.known(means={"well": 0, "ill": 2}, covariances=1)
            >>> model.decide([[0.0], [2.0]]).explain(1).action
            'ill'
        """
        return Explanation(self._problem, row)

    def policy(self) -> "Policy":
        """Freeze the rule behind these decisions, to run it on later rows or to save it.

        Limits on rates become thresholds, and a capacity becomes the price of a place. What these decisions are
        expected to cost becomes its promise.

        Returns:
            The policy, which gives these same rows the same actions.

        Examples:
            >>> model = pmd.known(means={"well": 0, "ill": 2}, covariances=1)
            >>> model.decide([[0.0], [2.0]]).policy().decide([[3.0]]).actions.tolist()
            ['ill']
        """
        from pmdecide._public.policy import Policy  # which makes decisions in its turn

        fitted = model_behind(self._problem).fitted
        if self._problem.loss._costs.has_series:
            raise ValueError(
                "A cost that is given as a Series belongs to its batch, and cannot be frozen. Write it as a formula "
                "of the rows' columns, as in `0.6 * pmd.column('amount')`."
            )
        rule = FrozenRule.of(self._problem)
        if self._frozen is not None:  # its limits and prices are in the problem's surcharges
            rule = replace(self._frozen, promise=rule.promise)
        return Policy(fitted, rule)

    def report(
        self, path: str | PathLike[str], truth: Column | None = None, *, title: str = "Decision report"
    ) -> Path:
        """Write one self-contained HTML file for the people who must act on these decisions, or audit them.

        It holds the rows' index labels, and no feature values. An interrupted write leaves an old file whole.

        Args:
            path: The file to write.
            truth: The true classes, as for `evaluate`. They add realised costs and calibration.
            title: The page's heading.

        Returns:
            The file's path, which a notebook shows as the page itself.

        Examples:
            >>> p = pd.DataFrame({"well": [0.95, 0.6, 0.2], "ill": [0.05, 0.4, 0.8]})
            >>> loss = {"wait": {"well": 0, "ill": 9}, "treat": {"well": 1, "ill": 0}}
            >>> pmd.decide(p, loss).report("triage.html", title="Triage").name
            'triage.html'
        """
        from pmdecide._report.document import write_report
        from pmdecide._report.subject import Subject

        subject = Subject(self._problem, truth, self._notes, self._frozen, self._has_drifted)
        return write_report(subject, path, title)

    @property
    def _notes(self) -> tuple[str, ...]:
        unseen = self._problem.loss._other_classes(self._classes)
        if not len(unseen):
            return self._batch_notes
        return (
            *self._batch_notes,
            f"The loss prices {listed(unseen)}, which the model does not know and gives no probability.",
        )

    @property
    def _promise(self) -> Promise | None:
        return None if self._frozen is None else self._frozen.promise

    @property
    def _index(self) -> pd.Index:
        return self._problem.predictions.index

    @property
    def _classes(self) -> pd.Index:
        return self._problem.predictions.classes

    @cached_property
    def _table(self) -> pd.DataFrame:
        return decision_table(self._problem)

    @cached_property
    def _limits(self) -> pd.DataFrame:
        return limits_table(self._problem)

    def _display(self) -> tuple[str, Sections]:
        problem = self._problem
        sections = [actions_section(problem), prevalence_section(problem)]
        if np.isfinite(problem.places).any():
            sections.append(("Capacity, and the worth of one more place", self.capacity))
        if problem.rate_limits is not None:
            sections.append(limits_section(problem.rate_limits, self.limits))
        if self._notes:
            sections.append(("Notes", self.notes))
        sections.append(flags_section(problem))
        table_is_cached = "_table" in vars(self)
        if len(self) and (table_is_cached or len(self) <= _MOST_ROWS_TABULATED_TO_PRINT):
            sections.append(("First rows of .table", self._table.head()))
        title = f"Decisions for {counted(len(self), 'row')}"
        return title, [section for section in sections if section is not None]
