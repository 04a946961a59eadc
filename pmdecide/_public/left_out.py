"""Decisions on the training rows, each from a fit that has not seen it."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from pmdecide._decisions.problem import Problem
from pmdecide._math.arrays import Floats, Ints, Positions
from pmdecide._math.mixing import reweighted
from pmdecide._models.fitted import FittedModel
from pmdecide._models.held_out import held_out_probabilities, training_rows
from pmdecide._models.predictions import ModelPredictions
from pmdecide._public.decisions import Decisions

_FLOOR = 1e-25  # draws in single precision are zero below about this


@dataclass(frozen=True, eq=False)
class _LeftOutPredictions:
    """`held_out` `(K, n)` are each row's probabilities, under the prevalence `behind` `(K, n)` it."""

    whole: ModelPredictions
    held_out: Floats
    behind: Floats
    index: pd.Index
    classes: pd.Index
    shape: tuple[int, int]
    trained_prevalence: Floats
    progressbar: bool

    def _probabilities(self, rows: Positions, prevalence: Floats | None) -> Floats:
        own = self.held_out[:, rows]
        return own if prevalence is None else reweighted(own, prevalence[:, None] / self.behind[:, rows])

    def probabilities(self, prevalence: Floats | None) -> Floats:
        return self._probabilities(slice(None), prevalence)

    def probability_draws(self, rows: Positions, prevalence: Floats | None, joint: bool = False) -> Floats:
        """The whole fit's draws, with their odds moved as leaving the row out moves its probabilities."""
        seen = np.maximum(self.whole.fitted.probabilities(self.whole.rows.block(rows), prevalence), _FLOOR)
        draws = np.maximum(self.whole.probability_draws(rows, prevalence, joint), _FLOOR)
        return reweighted(draws, (self._probabilities(rows, prevalence) / seen)[..., None])

    def replicates(self, rows: Positions, prevalence: Floats | None) -> Floats | None:
        return self.whole.replicates(rows, prevalence)

    def flags(self) -> dict[str, Ints]:
        return self.whole.flags()


def left_out_decisions(
    fitted: FittedModel,
    loss: Any,
    prevalence: Any = None,
    prevalence_counts: Any = None,
    capacity: Any = None,
) -> Decisions:
    training = training_rows(fitted, "Leaving rows out")
    whole, (held_out, behind) = ModelPredictions(fitted, training.rows), held_out_probabilities(fitted)
    shared = whole.index, whole.classes, whole.shape, whole.trained_prevalence, whole.progressbar
    predictions = _LeftOutPredictions(whole, held_out, behind, *shared)
    problem = Problem.solve(predictions, loss, prevalence, prevalence_counts, capacity, training.rows.frame)
    labels = pd.Series(fitted.classes.take(training.labels), whole.index)
    return Decisions(problem, labels=labels, counts=training.weights)
