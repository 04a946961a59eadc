"""What the decisions take for granted: costs, prevalence and the model."""

from typing import Any

import numpy as np
import pandas as pd

from pmdecide._data.levels import positions
from pmdecide._math.risk import interval
from pmdecide._models.description import member_table
from pmdecide._report.subject import Subject
from pmdecide._theory.scope import prevalence_source

_MOST_COSTS = 20_000


class Assumptions:
    def __init__(self, subject: Subject) -> None:
        self._subject, self._problem, self._loss = subject, subject.problem, subject.problem.loss
        self.by_row, self.uncertain = bool(self._problem.costs.by_row), bool(self._problem.costs.deviations)
        self.prevalence_source = prevalence_source(self._problem)

    @property
    def zero_one(self) -> bool:
        problem = self._problem
        own = positions(problem.actions, self._subject.classes)
        plain = not (self.by_row or self.uncertain) and (own >= 0).all()
        return bool(
            plain and (problem.costs.fixed == (own[:, None] != np.arange(len(self._subject.classes)))).all()
        )

    @property
    def costs(self) -> pd.DataFrame | None:
        """As text. None if there are too many to show."""
        return self._loss._shown() if self._problem.costs.fixed.size <= _MOST_COSTS else None

    @property
    def prevalence(self) -> pd.DataFrame | None:
        problem = self._problem
        if problem.shares is None:
            return None
        columns = {"share": problem.shares}
        if problem.assumed.draws is not None:
            columns["low"], columns["high"] = interval(problem.assumed.draws.copy())
        if problem.prevalence is not None and problem.predictions.trained_prevalence is not None:
            columns["trained"] = problem.predictions.trained_prevalence
        return pd.DataFrame(columns, self._subject.classes)

    @property
    def thresholds(self) -> tuple[Any, pd.DataFrame]:
        """Of two classes, the one for which the action matters more, and each action's range of its probability."""
        first, second = np.ptp(self._problem.costs.fixed, axis=0)
        label = self._subject.classes[int(second >= first)]
        return label, self._loss.thresholds(label)

    @property
    def sure_from(self) -> list[tuple[Any, Any, float]]:
        """Each class, its best action, and the probability past which that wins however the rest is shared."""
        costs, found = self._problem.costs.fixed, []
        for k, best in enumerate(costs.argmin(axis=0)):
            gains, worst = costs[:, k] - costs[best, k], (costs[best] - costs).max(axis=1).clip(0)
            ties = worst / np.maximum(worst + gains, 1e-300)
            found.append((self._subject.classes[k], self._problem.actions[best], float(ties.max())))
        return found

    @property
    def members(self) -> pd.DataFrame:
        assert self._subject.fitted is not None
        return member_table(self._subject.fitted)
