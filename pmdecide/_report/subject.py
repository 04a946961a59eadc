"""What every part of a report is about: the decisions, their model, and what they cost."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from pmdecide._decisions.frozen import FrozenRule
from pmdecide._decisions.left_out import LeftOutPredictions
from pmdecide._decisions.predictions import Predictions
from pmdecide._decisions.problem import Problem
from pmdecide._decisions.scoring.cases import Cases
from pmdecide._decisions.scoring.policies import MINIMUM_ERROR
from pmdecide._decisions.scoring.scorecard import breaches
from pmdecide._decisions.supplied import SuppliedPredictions
from pmdecide._drawing.style import styles_of_actions
from pmdecide._math.arrays import Ints
from pmdecide._models.fitted import FittedModel
from pmdecide._models.predictions import ModelPredictions
from pmdecide._public.evaluation import Evaluation
from pmdecide._types import Column, Label

# Fewer rows cannot stand for a population, nor pass judgement on a model.
LEAST_ROWS = 30


class Action(NamedTuple):
    """An action, its colour in the plots, and the number of rows that get it."""

    name: Label
    colour: str
    n_rows: int


class Rivals(NamedTuple):
    """Two lines of `Evaluation.policies`, each with its `breach` of a constraint added."""

    minimum_error: pd.Series
    best_constant: pd.Series


@dataclass(frozen=True, eq=False)
class Subject:
    """The decisions that a report describes.

    Attributes:
        problem: The problem and its solution.
        given_truth: The true classes, if the user passed them.
        notes: What there is to say about the batch as a whole.
        frozen: The policy behind the decisions, if there is one.
        has_drifted: Whether the batch is no mix of the training classes.
    """

    problem: Problem
    given_truth: Column | None = None
    notes: tuple[str, ...] = ()
    frozen: FrozenRule | None = None
    has_drifted: bool = False

    @property
    def n_rows(self) -> int:
        return self.problem.n_rows

    @property
    def classes(self) -> pd.Index:
        return self.problem.predictions.classes

    @property
    def left_out(self) -> bool:
        """Whether these are the training rows, each decided as if it had not been seen."""
        return isinstance(self.problem.predictions, LeftOutPredictions)

    @property
    def fitted(self) -> FittedModel | None:
        """The model behind the decisions; None for another model's probabilities."""
        predictions = self._in_sample_predictions
        return predictions.fitted if isinstance(predictions, ModelPredictions) else None

    @property
    def n_members(self) -> int:
        """How many models the fit averages. Another model's probabilities count as one."""
        return 1 if self.fitted is None else len(self.fitted.model.members)

    @property
    def truth_given(self) -> bool:
        """Whether the user passed the true classes. Only then may the report list them."""
        return self.given_truth is not None

    @cached_property
    def cases(self) -> Cases:
        """All rows, with any true classes that are known."""
        return Cases.read(self.problem, self.given_truth if self.n_rows else None)

    @property
    def n_labelled(self) -> int:
        return int(np.count_nonzero(self.cases.labels >= 0))

    @cached_property
    def evaluation(self) -> Evaluation | None:
        """What the decisions cost; None if there are no rows."""
        if not self.n_rows:
            return None
        promise = None if self.frozen is None else self.frozen.promise
        return Evaluation(self.problem, self.cases, self._can_be_reweighted(), promise=promise)

    @cached_property
    def actions(self) -> list[Action]:
        """Every action, in the order of the loss."""
        problem = self.problem
        styles = styles_of_actions(problem.actions, self.classes, problem.costs.means())
        counts, _ = problem.by_action()
        return [
            Action(name, style.colour, int(count))
            for name, style, count in zip(problem.actions, styles, counts, strict=True)
        ]

    @cached_property
    def rivals(self) -> Rivals:
        """The minimum-error rule, and the cheapest constant action: one that keeps to the constraints if any does."""
        assert self.evaluation is not None
        policies = self.evaluation.policies
        policies["breach"] = breaches(policies)
        constant = policies.iloc[MINIMUM_ERROR + 1 :].sort_values("cost", kind="stable")
        allowed_first = constant.sort_values("breach", key=lambda breach: breach != "", kind="stable")
        return Rivals(policies.iloc[MINIMUM_ERROR], allowed_first.iloc[0])

    def subproblem(self, rows: Ints) -> Problem:
        """The same problem for some of the rows, with their share of any capacity."""
        return self.problem.take(rows, _predictions_for(self._in_sample_predictions, rows))

    @property
    def _in_sample_predictions(self) -> Predictions:
        """The problem's predictions; but for left-out rows, those of the fit to all rows."""
        predictions = self.problem.predictions
        return predictions.whole if isinstance(predictions, LeftOutPredictions) else predictions

    def _can_be_reweighted(self) -> bool:
        """Whether the rows can stand for a stated population: they are enough, or hold each of its classes."""
        prevalence = self.problem.prevalence
        if not self.n_labelled or prevalence is None:
            return self.n_rows >= LEAST_ROWS
        return bool(np.isin(np.flatnonzero(prevalence > 0), self.cases.labels).all())


def _predictions_for(predictions: Predictions, rows: Ints) -> Predictions:
    """The same predictions, for some of the rows."""
    if isinstance(predictions, ModelPredictions):
        return replace(predictions, rows=predictions.rows.take(rows))
    assert isinstance(predictions, SuppliedPredictions)
    return replace(predictions, index=predictions.index[rows], draws=predictions.draws[:, rows])
