"""Predictions for the training rows, each from a fit that has not seen it."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from pmdecide._math.arrays import Floats, Ints, Positions
from pmdecide._math.mixing import reweighted
from pmdecide._models.fitted import FittedModel
from pmdecide._models.leave_one_out import LeaveOneOut
from pmdecide._models.predictions import ModelPredictions

_FLOOR = 1e-25  # draws in single precision are zero below about this


@dataclass(frozen=True, eq=False)
class LeftOutPredictions:
    """Meets the `Predictions` protocol. `whole` is the whole fit's view of the same rows."""

    whole: ModelPredictions
    left_out: LeaveOneOut

    @classmethod
    def of(cls, fitted: FittedModel) -> Self:
        dataset = fitted.training_rows("Leaving rows out")
        return cls(ModelPredictions(fitted, dataset.rows), fitted.left_out)

    @property
    def index(self) -> pd.Index:
        return self.whole.index

    @property
    def classes(self) -> pd.Index:
        return self.whole.classes

    @property
    def shape(self) -> tuple[int, int]:
        return self.whole.shape

    @property
    def trained_prevalence(self) -> Floats:
        return self.whole.trained_prevalence

    @property
    def progressbar(self) -> bool:
        return self.whole.progressbar

    @property
    def calibrating_rows(self) -> float | None:
        return self.whole.calibrating_rows

    def probabilities(self, prevalence: Floats | None, rows: Positions = slice(None)) -> Floats:
        probabilities = self.left_out.probabilities[:, rows]
        if prevalence is None:
            return probabilities
        return reweighted(probabilities, prevalence[:, None] / self.left_out.prevalence[:, rows])

    def probability_draws(self, rows: Positions, prevalence: Floats | None, joint: bool = False) -> Floats:
        """The whole fit's draws, with their odds moved as leaving the row out moves its probabilities."""
        in_sample = self.whole.fitted.model.probabilities(self.whole.rows.block(rows), prevalence)
        ratio = self.probabilities(prevalence, rows) / np.maximum(in_sample, _FLOOR)
        draws = np.maximum(self.whole.probability_draws(rows, prevalence, joint), _FLOOR)
        return reweighted(draws, ratio[..., None])

    def replicates(self, rows: Positions, prevalence: Floats | None) -> Floats | None:
        return self.whole.replicates(rows, prevalence)

    def flags(self) -> dict[str, Ints]:
        return self.whole.flags()
