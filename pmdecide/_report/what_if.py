"""Other costs, more places, more tests: each worked out on as many rows as a few seconds allow."""

from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from pmdecide._decisions.capacity_worth import capacity_table
from pmdecide._decisions.measuring.value import missing_rows, value_of_measuring
from pmdecide._decisions.predictions import count_draws
from pmdecide._decisions.prevalence import some_rows
from pmdecide._math.arrays import Ints
from pmdecide._models.base import ClassModel
from pmdecide._models.predictions import ModelPredictions
from pmdecide._public.sensitivity import Sensitivity
from pmdecide._report.subject import Subject
from pmdecide._types import Label


class _SensitivityBudget(NamedTuple):
    """The most costs to vary, and the most costs × rows to vary them on."""

    costs: int
    cells: int


# Under a capacity or limits on rates, each other value of a cost needs the problem solved again.
_BUDGET = _SensitivityBudget(costs=900, cells=1_000_000)
_BUDGET_UNDER_CONSTRAINTS = _SensitivityBudget(costs=60, cells=12_000)

# Another model's draws move to each other prevalence one by one. This bounds rows × draws × classes².
_MOST_DRAWS_MOVED = 4_000_000

# A smaller sample says too little, whatever time it saves.
_LEAST_ROWS_VARIED = 100

# With several limits, each point of a curve is a transportation problem in rows × actions risks.
_MOST_CURVES = 3
_MOST_RISKS_TO_SOLVE = 15_000

# The features to value share this work, in the units of `_work_to_measure_a_row`.
_MOST_FEATURES_VALUED = 8
_MEASURING_WORK = 2_000_000
_LEAST_ROWS_EXAMINED = 5
_MOST_ROWS_EXAMINED = 500

# A row's fixed cost is that of this many features. Past this many classes, work grows with their square.
_OVERHEAD_IN_FEATURES = 8
_CLASSES_AT_LINEAR_COST = 16


class MissingFeature(NamedTuple):
    """A feature that some rows lack."""

    name: Label
    n_lacking: int


class Measurement(NamedTuple):
    """What measuring a feature saves, on the rows examined among those that lack it."""

    feature: Label
    n_lacking: int
    n_examined: int
    mean_saving: float
    largest_saving: float


class WhatIf:
    """The facts for the questions in the section "A closer look"."""

    def __init__(self, subject: Subject) -> None:
        self._subject = subject
        self._problem = subject.problem
        self._is_coupled = self._problem.has_capacity or self._problem.surcharges is not None
        self._budget = _BUDGET_UNDER_CONSTRAINTS if self._is_coupled else _BUDGET

    @property
    def n_rows_varied(self) -> int:
        """How many rows `sensitivity` is worked out on."""
        subject = self._subject
        problem = self._problem
        affordable = self._budget.cells // problem.costs.fixed.size
        has_supplied_draws = subject.fitted is None and count_draws(problem.predictions) > 1
        if has_supplied_draws and problem.shares is not None:
            moves_per_row = problem.n_draws * len(subject.classes) ** 2
            affordable = min(affordable, _MOST_DRAWS_MOVED // moves_per_row)
        return min(subject.n_rows, max(affordable, _LEAST_ROWS_VARIED))

    @cached_property
    def sensitivity(self) -> Sensitivity | None:
        """Of all rows or of a sample; None if there are no rows, or too many costs to vary."""
        n_rows = self._subject.n_rows
        if not n_rows or self._problem.costs.fixed.size > self._budget.costs:
            return None
        if self.n_rows_varied == n_rows:
            return Sensitivity(self._problem)
        rows = some_rows(n_rows, self.n_rows_varied)
        return Sensitivity(self._subject.subproblem(rows))

    @property
    def most_at_stake(self) -> pd.Series:
        """The line of the sensitivity's table for the number that can lose the most."""
        assert self.sensitivity is not None
        return self.sensitivity._by_stake().iloc[0]

    @property
    def capacity(self) -> pd.DataFrame:
        """The table that `Decisions.capacity` describes."""
        return capacity_table(self._problem)

    @property
    def actions_with_curves(self) -> list[Label]:
        """The limited actions that get a capacity curve."""
        problem = self._problem
        limited = problem.actions[np.isfinite(problem.places)]
        is_too_costly = (
            len(limited) > 1 or problem.rate_limits is not None
        ) and problem.risks.size > _MOST_RISKS_TO_SOLVE
        if is_too_costly or not problem.n_rows:
            return []
        return list(limited[:_MOST_CURVES])

    @cached_property
    def missing_features(self) -> list[MissingFeature]:
        """The features that rows lack, the most lacked first. Empty unless the model can value them."""
        predictions = self._problem.predictions
        if not isinstance(predictions, ModelPredictions) or predictions.fitted.model.density is None:
            return []
        missing = []
        for name in predictions.fitted.schema.columns:
            n_lacking = len(missing_rows(predictions, name))
            if n_lacking:
                missing.append(MissingFeature(name, n_lacking))
        return sorted(missing, key=lambda feature: -feature.n_lacking)

    @property
    def measurements(self) -> list[Measurement]:
        """Of the first `missing_features`, which must not be empty; the most valuable first."""
        predictions = self._problem.predictions
        assert isinstance(predictions, ModelPredictions)
        features = self.missing_features[:_MOST_FEATURES_VALUED]
        affordable = _MEASURING_WORK // (len(features) * _work_to_measure_a_row(predictions.fitted.model))
        most_rows = int(np.clip(affordable, _LEAST_ROWS_EXAMINED, _MOST_ROWS_EXAMINED))
        measurements = []
        for feature in features:
            rows = missing_rows(predictions, feature.name)[some_rows(feature.n_lacking, most_rows)]
            measurements.append(self._measurement(feature, rows))
        return sorted(measurements, key=lambda measurement: -measurement.mean_saving)

    def _measurement(self, feature: MissingFeature, rows: Ints) -> Measurement:
        problem = self._subject.subproblem(rows)
        assert isinstance(problem.predictions, ModelPredictions)
        savings = value_of_measuring(problem, problem.predictions, [feature.name])
        return Measurement(
            feature=feature.name,
            n_lacking=feature.n_lacking,
            n_examined=len(rows),
            mean_saving=float(savings.mean()),
            largest_saving=float(savings.max()),
        )


def _work_to_measure_a_row(model: ClassModel) -> int:
    """A rough count of operations, which goes by the widest design matrix in the model."""
    width = max(member.design.size for member in model.members) + _OVERHEAD_IN_FEATURES
    n_classes = len(model.classes)
    return width**2 * n_classes * max(1, n_classes // _CLASSES_AT_LINEAR_COST)
