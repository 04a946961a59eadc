"""Policies scored on some cases, by the best evidence that there is."""

from functools import cached_property
from typing import Literal

import numpy as np
import pandas as pd

from pmdecide._decisions.problem import Problem
from pmdecide._decisions.scoring.cases import Cases
from pmdecide._decisions.scoring.expected import Expected
from pmdecide._decisions.scoring.policies import THIS_RULE, Policies, PolicyCosts, interval_around
from pmdecide._decisions.scoring.realised import Realised
from pmdecide._decisions.scoring.selective_labels import cost_bounds, labels_are_selective
from pmdecide._decisions.scoring.truth import Truth
from pmdecide._math.arrays import TINY, Bools, Floats, Ints
from pmdecide._math.risk import TIE, risks_of

type Basis = Literal["outcomes", "model", "outcomes and model"]
"""What the costs rest on. The last is for selective labels, where the model stands in for the missing ones."""


class Scorecard:
    """J policies on m cases.

    Attributes:
        problem: The decisions whose loss and model are used.
        basis: What the costs rest on.
        cases: The rows that are scored. Those without a label are left out if that is fair.
        policies: For those rows.
        truth: The rows that have a label, if any do.
        reweighted: Whether the results stand for the stated prevalence.
        estimator: The method that suits the basis.
    """

    def __init__(self, problem: Problem, cases: Cases, policies: Policies, reweight: bool) -> None:
        """The `policies` are for all of the problem's rows."""
        if not problem.n_rows:
            raise ValueError("There are no rows to evaluate.")
        self.problem = problem
        self._all_policies = policies
        has_label = cases.labels >= 0
        self.basis = self._basis(cases, has_label)
        self.reweighted = reweight and problem.target_prevalence.source == "stated"
        self.n_unlabelled = int(np.count_nonzero(~has_label))

        labelled = cases.take(np.flatnonzero(has_label)) if self.n_unlabelled else cases
        self.cases = labelled if self.basis == "outcomes" else cases
        if self.cases.are_one_group:
            raise ValueError(
                "The rows that are scored all have one value in `groups`, and one group cannot show how costs vary. "
                "Give each subject its own value, or leave `groups` out."
            )
        self.policies = policies.take(self.cases.rows)
        self.truth: Truth | None = None
        self.estimator: Realised | Expected
        if self.basis == "outcomes":
            self.truth = Truth.of(labelled, problem.target_prevalence if self.reweighted else None)
            self.estimator = Realised(self.truth, self.policies, problem.progress_label("Evaluating"))
        else:
            self.estimator = Expected.of(problem, cases, self.policies, self.reweighted)
            if len(labelled):
                self.truth = Truth.of_a_part(labelled, self.estimator.reweighting)

    def _basis(self, cases: Cases, has_label: Bools) -> Basis:
        if not has_label.any():
            return "model"
        if has_label.all():
            return "outcomes"
        probabilities = self.problem.probabilities[:, cases.rows]
        is_selective = labels_are_selective(has_label, self._all_policies.take(cases.rows), probabilities)
        return "outcomes and model" if is_selective else "outcomes"

    @cached_property
    def tally(self) -> PolicyCosts:
        return self.estimator.policy_costs()

    @cached_property
    def table(self) -> pd.DataFrame:
        """The table that `Evaluation.policies` describes."""
        tally = self.tally
        difference = tally.costs - tally.costs[THIS_RULE]
        columns: dict[str, object] = {"cost": tally.costs}
        columns["expected_low"], columns["expected_high"] = interval_around(tally.expected_draws, tally.costs)
        columns["batch_low"], columns["batch_high"] = interval_around(tally.batch_draws, tally.costs)
        columns["difference"] = difference
        columns["difference_low"], columns["difference_high"] = interval_around(
            tally.difference_draws, difference
        )
        if self.problem.has_capacity or self.problem.frozen_prices is not None:
            columns["within_capacity"] = self._within_capacity()
        if self.problem.limits:
            columns["within_limits"] = self._within_limits()
        if self.basis == "outcomes and model":
            columns |= cost_bounds(self.problem, self.cases, self.policies, self.reweighted)._asdict()
            columns["basis"] = self.basis
        return pd.DataFrame(columns, pd.Index(self.policies.names, name="policy", tupleize_cols=False))

    def chances_of_being_best(self) -> Floats:
        """`(J,)`. Policies that tie share the chance, and so do those that act alike."""
        draws = self.estimator.joint_differences(self.tally)[self._first_alike()]
        is_best = draws <= draws.min(axis=0) + TIE * np.abs(self.tally.costs).max()
        return (is_best / is_best.sum(axis=0)).mean(axis=1)

    def _first_alike(self) -> Ints:
        """For each policy, the first one that treats every case as it does."""
        policies = self.policies
        paid = (b"" if prices is None else prices.tobytes() for prices in policies.paid)
        keys = [
            (actions.astype(np.intp).tobytes(), prices)
            for actions, prices in zip(policies.varying, paid, strict=True)
        ]
        return np.array([keys.index(key) for key in keys])

    def promises(self) -> tuple[pd.Series, pd.DataFrame] | None:
        """Of the problem's own rule on the labelled rows, in all and by action. Selection does not bias them."""
        if self.truth is None:
            return None
        problem = self.problem
        rows = self.truth.cases.rows
        estimator = self.estimator
        if not isinstance(estimator, Realised):
            estimator = Realised(self.truth, self._all_policies.take(rows))
        in_all, by_action = estimator.promises(risks_of(problem.risks, problem.chosen)[rows], problem.actions)
        return in_all, by_action.assign(share=self.estimator.table().sum(axis=1))

    def _within_capacity(self) -> Bools:
        places = self.problem.places
        used = np.array(
            [np.bincount(actions, minlength=len(places)) for actions in self._all_policies.actions]
        )
        if self.problem.frozen_prices is not None:  # a policy knows only the places that it fills
            places = np.where(self.problem.frozen_prices > 0, used[THIS_RULE], np.inf)
        return np.all(used <= places, axis=1)

    def _within_limits(self) -> Bools:
        """Whether each policy's rates on these cases keep to the limits."""
        masses = self.estimator.masses()
        is_within = np.ones(len(self.policies), bool)
        for action, k, rate in self.problem.limits:
            broken = np.array([masses[k] @ (actions == action) for actions in self.policies.actions])
            is_within &= broken <= (rate + TIE) * masses[k].sum() + TINY
        return is_within


def breaches(policies: pd.DataFrame) -> list[str]:
    """For each line of `Scorecard.table`, the constraint that it breaks, in words; empty if it keeps to them."""
    words = np.full(len(policies), "", object)
    for column, text in (("within_limits", "breaks a limit"), ("within_capacity", "over capacity")):
        if column in policies:
            words[~policies[column].to_numpy(bool)] = text
    return words.tolist()
