"""`compare`, and the `Comparison` that it returns."""

from collections.abc import Mapping
from functools import cached_property

import numpy as np
import pandas as pd

from pmdecide._decisions.labelling import by_label
from pmdecide._decisions.loss import LossLike
from pmdecide._decisions.problem import Problem
from pmdecide._decisions.scoring.calibration import net_benefit_table
from pmdecide._decisions.scoring.cases import Cases
from pmdecide._decisions.scoring.rivals import (
    Rule,
    common_problem,
    curve_scores,
    policies_of,
    with_every_result,
)
from pmdecide._decisions.scoring.scorecard import Scorecard
from pmdecide._messages import counted, quoted
from pmdecide._public.decisions import Decisions
from pmdecide._public.display import Displayed, Section, Sections
from pmdecide._public.lazy import LazyDecisions
from pmdecide._public.pathway import Replay
from pmdecide._public.scorecard_display import population_sections, rivals_sections
from pmdecide._types import Column, Label


class Comparison(Displayed):
    """Several rules on the same rows and loss, with 89% intervals. Made by `compare`.

    Examples:
        >>> p = pd.DataFrame({"well": [0.95, 0.6, 0.2], "ill": [0.05, 0.4, 0.8]})
        >>> loss = {"wait": {"well": 0, "ill": 9}, "treat": {"well": 1, "ill": 0}}
        >>> rules = {"model": pmd.decide(p, loss), "today": ["wait", "wait", "wait"]}
        >>> pmd.compare(rules, ["well", "well", "ill"])
        Realised costs of 2 rules, from 3 rows
        ...
    """

    def __init__(self, scorecard: Scorecard, rules: Mapping[Label, Rule]) -> None:
        self._scorecard = scorecard
        self._rules = rules
        self._policies = scorecard.table.assign(chance_best=scorecard.chances_of_being_best())
        has_model = any(isinstance(rule, Problem) for rule in rules.values())
        if scorecard.basis != "outcomes" and not has_model:  # nothing can stand in for the missing labels
            self._policies[[name for name in self._policies if "bound" not in name]] = np.nan
            self._policies["basis"] = "bounds only"

    @property
    def policies(self) -> pd.DataFrame:
        """A row for each rule, with the columns of `Evaluation.policies`. Differences are from the first rule.

        `chance_best` is the probability that the rule has the lowest expected cost of all.

        Examples:
            >>> p = pd.DataFrame({"well": [0.95, 0.6, 0.2], "ill": [0.05, 0.4, 0.8]})
            >>> loss = {"wait": {"well": 0, "ill": 9}, "treat": {"well": 1, "ill": 0}}
            >>> rules = {"model": pmd.decide(p, loss), "today": ["wait", "wait", "wait"]}
            >>> pmd.compare(rules, ["well", "well", "ill"]).policies[["cost", "difference"]].round(2)
                    cost  difference
            policy
            model   0.33        0.00
            today   3.00        2.67
        """
        return by_label(self._policies)

    @property
    def net_benefit(self) -> pd.DataFrame | None:
        """By positive `class` and `threshold`: each rule's net benefit, and that of acting on all and on none.

        Decisions act where their probability reaches the threshold. Plain actions stay as they are: they act
        unless they take the action that suits the other class best. The table is None unless there are two classes,
        and where only bounds can be given.

        Examples:
            >>> p = pd.DataFrame({"well": [0.95, 0.2], "ill": [0.05, 0.8]})
            >>> result = pmd.compare({"model": pmd.decide(p), "today": ["ill", "ill"]}, ["well", "ill"])
            >>> result.net_benefit.loc[("ill", 0.2)].to_dict()
            {'model': 0.5, 'today': 0.375, 'act on all': 0.375, 'act on none': 0.0}
        """
        return None if self._net_benefit is None else by_label(self._net_benefit)

    @cached_property
    def _net_benefit(self) -> pd.DataFrame | None:
        scorecard = self._scorecard
        cases = scorecard.cases
        if len(cases.classes) != 2 or self._policies["cost"].isna().any():
            return None
        problem = scorecard.problem
        scores = curve_scores(self._rules, policies_of(self._rules, problem), problem)
        scores = {name: score[:, cases.rows] for name, score in scores.items()}
        scores.setdefault("act on all", np.ones((2, len(cases))))
        scores.setdefault("act on none", np.zeros((2, len(cases))))
        return net_benefit_table(scores, scorecard.estimator.masses(), cases.classes)

    def _display(self) -> tuple[str, Sections]:
        scorecard = self._scorecard
        openings = {"outcomes": "Realised", "model": "Expected", "outcomes and model": "Model-based"}
        has_costs = self._policies["cost"].notna().all()
        opening = f"{openings[scorecard.basis]} costs" if has_costs else "Bounds on the costs"
        heading = f"Per row, with paired 89% intervals; a positive difference favours {quoted(self._policies.index[0])}"
        sections: list[Section] = population_sections(scorecard, has_costs)
        sections += rivals_sections(self._policies, heading)
        n_rules = counted(len(self._policies), "rule")
        return f"{opening} of {n_rules}, from {counted(len(scorecard.cases), 'row')}", sections


def compare(
    rules: Mapping[Label, Decisions | Column],
    truth: Column | None = None,
    *,
    loss: LossLike | None = None,
    weights: Column | None = None,
    groups: Column | None = None,
    reweight: bool = True,
) -> Comparison:
    """Set several rules side by side, on the same rows and under one loss.

    The first `Decisions` give the rows, any stated prevalence, capacity and limits, and the model where one is
    needed. That model sees every result that a pathway's replay hides.

    Args:
        rules: By name, `Decisions` or an action for each row, such as today's practice. A Series is matched by
            index. The others are compared with the first.
        truth: The true classes, as for `Decisions.evaluate`. Without them, costs are what the first model
            expects, which favours its own rule.
        loss: The costs to judge by. By default, those that the `Decisions` share.
        weights: As for `Decisions.evaluate`.
        groups: As for `Decisions.evaluate`.
        reweight: As for `Decisions.evaluate`.

    Returns:
        Each rule's cost, its paired difference from the first, and its chance of being the best.

    Examples:
        >>> p = pd.DataFrame({"well": [0.95, 0.6, 0.2], "ill": [0.05, 0.4, 0.8]})
        >>> loss = {"wait": {"well": 0, "ill": 9}, "treat": {"well": 1, "ill": 0}}
        >>> rules = {"model": pmd.decide(p, loss), "today": ["wait", "wait", "wait"]}
        >>> pmd.compare(rules, ["well", "well", "ill"]).policies["chance_best"].idxmax()
        'model'
    """
    if not isinstance(rules, Mapping) or len(rules) < 2:
        raise TypeError(
            "`compare` takes two or more rules by name, as in `{'model': decisions, 'today': actions}`."
        )
    if any(isinstance(rule, LazyDecisions) for rule in rules.values()):
        raise TypeError("`compare` needs the rows in memory. Call `.compute()` on the lazy decisions first.")
    read = {name: rule._problem if isinstance(rule, Decisions) else rule for name, rule in rules.items()}
    problem = common_problem(read, truth, loss, [weights, groups])
    for rule in reversed(list(rules.values())):  # so that the first replay has the last word
        if isinstance(rule, Replay):
            problem = with_every_result(problem, rule._complete)
    cases = Cases.read(problem, truth, weights, groups)
    return Comparison(Scorecard(problem, cases, policies_of(read, problem), reweight), read)
