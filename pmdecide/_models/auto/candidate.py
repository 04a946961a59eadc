"""What `Auto` knows of any kind of candidate."""

from typing import NamedTuple, Protocol

from pmdecide._data.dataset import DataSource, DataSummary
from pmdecide._math.calibration import CalibratedScore
from pmdecide._models.base import ClassModel
from pmdecide._models.gaussian.pattern_calibration import Patterns
from pmdecide._models.gaussian.validation import ValidationSample
from pmdecide._models.proportions import Proportions
from pmdecide._models.sampling import Sampling


class Finishing(NamedTuple):
    """What the chosen candidates need to become members. `factor` multiplies their inverse temperatures."""

    source: DataSource
    summary: DataSummary
    sampling: Sampling
    validation: ValidationSample
    prevalence: Proportions
    patterns: Patterns
    factor: float


class Candidate(Protocol):
    @property
    def result(self) -> CalibratedScore:
        """How it did on the scored rows, each left out."""

    def member(self, finishing: Finishing) -> ClassModel:
        """Fitted to all the rows."""
