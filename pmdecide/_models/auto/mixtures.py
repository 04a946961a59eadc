"""The candidate with several Gaussians for each class."""

from typing import NamedTuple, Self

import numpy as np

from pmdecide._math.calibration import CalibratedScore
from pmdecide._models.auto.candidate import Finishing
from pmdecide._models.design import Design
from pmdecide._models.fold_patterns import with_pattern_calibration
from pmdecide._models.gaussian.statistics import Effort
from pmdecide._models.gaussian.validation import ValidationSample
from pmdecide._models.mixture.member_spec import MixtureSpec
from pmdecide._models.mixture.model import FoldFits, MixtureModel
from pmdecide._models.mixture.prior import ComponentPrior

# Kernel features follow a curved or a many-sided shape as well and sooner. A mixture is worth its time for a few
# clear sub-types in a few features, where it is the true model.
_RUNGS = (2, 4)  # components for each class
_MOST_COVARIANCE_NUMBERS = 500  # of all components
_ROWS_PER_COMPONENT = 60  # on average; with fewer, a mixture seldom predicts better than its rivals
_FOLDS = 4
_EFFORT = Effort(10, 2e-2)  # more steps of EM describe the features better, but not the labels
_NATS_TO_GROW = 2.0


class MixtureCandidate(NamedTuple):
    """A row helps to form the components, so it is scored by `fits` to other folds."""

    spec: MixtureSpec
    fits: FoldFits
    result: CalibratedScore

    @classmethod
    def of(cls, spec: MixtureSpec, validation: ValidationSample, coarser: Self | None) -> Self:
        fits = FoldFits.of(spec, validation.dataset, _FOLDS, None if coarser is None else coarser.fits)
        return cls(spec, fits, validation.calibrated(fits.log_likelihood(validation.scored)))

    def member(self, finishing: Finishing) -> MixtureModel:
        model = MixtureModel.fit(
            self.spec,
            finishing.source,
            finishing.summary,
            finishing.sampling,
            finishing.prevalence,
            self.result.calibration.times(finishing.factor),
        )
        return with_pattern_calibration(model, self.fits, finishing.patterns)


def mixture_candidate(design: Design, validation: ValidationSample) -> MixtureCandidate | None:
    """With as many components as keep predicting the labels better; None if there is no room for two."""
    if design.isolating(validation.summary).any():  # a component's covariances would give those rows away
        return None
    dataset = validation.dataset
    most = np.maximum(np.bincount(dataset.labels, minlength=len(dataset.classes)) // _ROWS_PER_COMPONENT, 1)
    best: MixtureCandidate | None = None
    for rung in _RUNGS:
        n_components = np.minimum(rung, most)
        n_numbers = n_components.sum() * design.size**2
        if n_components.max() < rung or not 0 < n_numbers <= _MOST_COVARIANCE_NUMBERS:
            break
        spec = MixtureSpec(design, n_components, ComponentPrior("full"), n_starts=1, effort=_EFFORT)
        finer = MixtureCandidate.of(spec, validation, best)
        if best is not None and finer.result.score < best.result.score + _NATS_TO_GROW:
            break
        best = finer
    return best
