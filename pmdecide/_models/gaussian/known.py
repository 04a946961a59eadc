"""A Gaussian model whose parameters are taken as known."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from pmdecide._data.dataset import Dataset
from pmdecide._data.schema import Schema
from pmdecide._math.densities import Density
from pmdecide._math.noise import Noise
from pmdecide._math.parameters import Parameters
from pmdecide._models.convergence import Sampler
from pmdecide._models.gaussian.model import GaussianModel
from pmdecide._models.leave_one_out import LeaveOneOut
from pmdecide._models.stored import Group

_NOT_SAVED = "A classifier with known parameters is not saved. Keep the call or the fit that made it."


@dataclass(frozen=True, eq=False, kw_only=True)
class KnownModel(GaussianModel):
    """`parameters` holds one draw. For a plug-in classifier, `prior` is that of the fit behind it."""

    parameters: Parameters

    @cached_property
    def predictive(self) -> Density:
        return self.parameters.density()

    @property
    def typical(self) -> Parameters:
        return self.parameters

    def sample_parameters(self, n_draws: int, noise: Noise) -> Parameters:
        return self.parameters[np.zeros(n_draws, int)]

    @property
    def samplers(self) -> tuple[Sampler, ...]:
        return ()

    def leave_one_out(self, dataset: Dataset, progress_label: str | None = None) -> LeaveOneOut:
        """Known parameters stay as they are, whichever row leaves."""
        scores = self.log_score(self.design.encode(dataset.rows.block()))
        return LeaveOneOut.of(self.calibrated_scores(scores, dataset), self.prevalence, dataset)

    def to_stored(self) -> Group:
        raise TypeError(_NOT_SAVED)

    @classmethod
    def from_stored(cls, group: Group, schema: Schema, classes: pd.Index) -> Self:
        raise TypeError(_NOT_SAVED)
