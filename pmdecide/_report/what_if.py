"""Other costs, more places, more tests: each worked out on as many rows as a few seconds allow."""

from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from pmdecide._decisions.measuring import missing_rows, value_of_measuring
from pmdecide._math.arrays import Ints
from pmdecide._models.predictions import ModelPredictions
from pmdecide._report.subject import Subject

if TYPE_CHECKING:
    from pmdecide._public.sensitivity import Sensitivity

# By whether each other value needs the assignment solved again.
_MOST_COSTS, _MOST_CELLS = {False: 900, True: 60}, {False: 1_000_000, True: 12_000}
_MOST_DRAWS_MOVED = 4_000_000
_MOST_TESTS, _MEASURING_WORK = 8, 2_000_000
_MOST_CURVES, _MOST_RISKS_TO_SOLVE = 3, 15_000


class Measurement(NamedTuple):
    """Of the rows `lacking` a feature, how many were `examined`, and what measuring it saves them."""

    feature: Any
    lacking: int
    examined: int
    mean: float
    largest: float


def _some(rows: Ints, most: int) -> Ints:
    return rows if len(rows) <= most else np.sort(np.random.default_rng(0).choice(rows, most, replace=False))


class WhatIf:
    def __init__(self, subject: Subject) -> None:
        self._subject, self._problem = subject, subject.problem
        problem = self._problem
        most = _MOST_CELLS[problem.limited] // problem.costs.fixed.size
        if subject.fitted is None and problem.shares is not None and problem.predictions.shape != (1, 1):
            most = min(most, _MOST_DRAWS_MOVED // (problem.n_draws * len(subject.classes) ** 2))
        self.rows_varied = min(subject.n, max(most, 100))

    @cached_property
    def sensitivity(self) -> "Sensitivity | None":
        """None if there are too many costs to vary."""
        subject, decisions = self._subject, self._subject.decisions
        if not subject.n or self._problem.costs.fixed.size > _MOST_COSTS[self._problem.limited]:
            return None
        if self.rows_varied < subject.n:
            decisions = type(decisions)(subject.part(_some(np.arange(subject.n), self.rows_varied)))
        return decisions.sensitivity()

    @property
    def curves(self) -> list[Any]:
        """The limited actions that get a curve. Several limits make each point a transportation problem."""
        limited, n = self._problem.actions[np.isfinite(self._problem.limits)], self._subject.n
        costly = len(limited) > 1 and n * len(self._problem.actions) > _MOST_RISKS_TO_SOLVE
        return [] if costly or not n else list(limited[:_MOST_CURVES])

    @cached_property
    def gaps(self) -> list[tuple[Any, int]]:
        """The features that rows lack, with how many do, the most lacked first."""
        predictions = self._problem.predictions
        if not isinstance(predictions, ModelPredictions):
            return []
        counts = [(name, len(missing_rows(predictions, name))) for name in predictions.fitted.schema.features]
        return sorted((gap for gap in counts if gap[1]), key=lambda gap: -gap[1])

    @property
    def measurements(self) -> list[Measurement]:
        """The most valuable first."""
        predictions, gaps, found = self._problem.predictions, self.gaps[:_MOST_TESTS], []
        for name, lacking in gaps:
            assert isinstance(predictions, ModelPredictions)
            n_classes = len(predictions.classes)
            work = (
                len(gaps)
                * (predictions.fitted.model.members[0].design.size + 8) ** 2
                * n_classes
                * max(1, n_classes // 16)
            )
            rows = _some(missing_rows(predictions, name), int(np.clip(_MEASURING_WORK // work, 5, 500)))
            part = self._subject.part(rows)
            assert isinstance(part.predictions, ModelPredictions)
            values = value_of_measuring(part, part.predictions, name)
            found.append(Measurement(name, lacking, len(rows), float(values.mean()), float(values.max())))
        return sorted(found, key=lambda measurement: -measurement.mean)
