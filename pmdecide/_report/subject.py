"""What every part of a report is about: the decisions, their model, and what they cost."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd

from pmdecide._decisions.problem import Problem
from pmdecide._decisions.supplied import SuppliedPredictions
from pmdecide._decisions.truth import Truth
from pmdecide._math.arrays import Ints
from pmdecide._math.assignment import cheapest_assignment
from pmdecide._models.predictions import ModelPredictions
from pmdecide.plots._style import styles_of_actions

if TYPE_CHECKING:
    from pmdecide._public.decisions import Decisions

LEAST_ROWS = 30  # to stand for a population


class Action(NamedTuple):
    name: Any
    colour: str
    rows: int
    mean_risk: float


class Subject:
    """`fitted` is None for another model's probabilities, and `evaluation` where there are no rows."""

    def __init__(self, decisions: "Decisions", truth: Any) -> None:
        self.decisions, self.problem, self.n = decisions, decisions._problem, len(decisions)
        problem, self.classes = self.problem, decisions._classes
        # Left-out evidence wraps the whole fit's view of the same rows.
        whole: Any = getattr(problem.predictions, "whole", problem.predictions)
        self.predictions: ModelPredictions | SuppliedPredictions = whole
        self.left_out = self.predictions is not problem.predictions
        self.fitted = self.predictions.fitted if isinstance(self.predictions, ModelPredictions) else None
        self.truth_given = truth is not None
        labels = truth if self.truth_given else decisions._labels
        self.truth = None
        if labels is not None and self.n:
            self.truth = Truth.read(problem, labels, decisions._counts, reweight=False)
        self.evaluation = decisions.evaluate(truth, reweight=self._can_be_reweighted()) if self.n else None

    def _can_be_reweighted(self) -> bool:
        if self.truth is None or self.problem.prevalence is None:
            return self.n >= LEAST_ROWS
        return bool(self.truth.class_counts[self.problem.prevalence > 0].all())

    @property
    def actions(self) -> list[Action]:
        problem = self.problem
        counts, means = problem.by_action()
        costs = problem.costs.fixed.copy()
        for cell, values in problem.costs.by_row.items():
            costs[cell] = values.sum() / max(self.n, 1)
        colours = [style.colour for style in styles_of_actions(problem.actions, self.classes, costs)]
        return list(map(Action, problem.actions, colours, counts.tolist(), means))

    @property
    def rivals(self) -> tuple[pd.Series, pd.Series]:
        """The minimum-error rule, and the cheapest constant action: one within the capacity if any is."""
        assert self.evaluation is not None
        policies = self.evaluation.policies
        policies["over_capacity"] = ~policies["within_capacity"] if self.problem.limited else False
        constant = policies.iloc[2:].sort_values(["over_capacity", "cost"], kind="stable")
        return policies.iloc[1], constant.iloc[0]

    def part(self, rows: Ints) -> Problem:
        """The same problem for some of the rows, with their share of any capacity."""
        problem, predictions = self.problem, self.predictions
        if isinstance(predictions, ModelPredictions):
            predictions = replace(predictions, rows=predictions.rows.take(rows))
        else:
            predictions = replace(
                predictions, index=predictions.index[rows], draws=predictions.draws[:, rows]
            )
        by_row = {cell: values[rows] for cell, values in problem.costs.by_row.items()}
        risks, wanted, limits = (
            problem.risks[:, rows],
            problem.wanted[rows],
            problem.limits * len(rows) / self.n,
        )
        return replace(
            problem,
            predictions=predictions,
            costs=replace(problem.costs, by_row=by_row),
            limits=np.ceil(limits),
            probabilities=problem.probabilities[:, rows],
            risks=risks,
            wanted=wanted,
            chosen=cheapest_assignment(risks, np.ceil(limits), wanted) if problem.limited else wanted,
            frame=None,
        )
