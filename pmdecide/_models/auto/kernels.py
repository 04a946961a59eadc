"""The candidates that no ellipsoid binds: regressions on kernel features."""

from typing import NamedTuple, Self

import numpy as np

from pmdecide._math.arrays import Floats
from pmdecide._math.blocks import in_parallel
from pmdecide._math.calibration import CalibratedScore
from pmdecide._math.link import Link
from pmdecide._models.auto.candidate import Finishing
from pmdecide._models.auto.designs import kernel_designs
from pmdecide._models.design import Design
from pmdecide._models.gaussian.validation import ValidationSample
from pmdecide._models.kernel.model import KernelModel, reliance_on
from pmdecide._models.kernel.regression import KernelRegression

MOST_FEATURES = 400  # with more, all rows are about equally far apart
# Each round of learning the features' relevances sharpens them, and their noise too. One candidate takes a
# round for few rows a column, and the other for many, so that stacking can choose.
_ROWS_PER_EAGER_ROUND = 15
_ROWS_PER_WARY_ROUND = 100
_MOST_ROUNDS = 3


class KernelCandidate(NamedTuple):
    """`reliance` `(n,)` is as in `ClassModel.reliance`, for the scored rows."""

    fit: KernelRegression
    link: Link
    result: CalibratedScore
    reliance: Floats

    @classmethod
    def of(cls, fit: KernelRegression, validation: ValidationSample) -> Self:
        left_out = fit.left_out(validation.dataset, validation.scored)
        if fit.regression.is_logistic:
            link = Link.of_logit(fit.shares)
        else:
            link = Link.of_indicators(left_out, validation.rows.labels, validation.weights)
        reliance = reliance_on(fit, fit.inputs.design.matrix(validation.rows.block))
        return cls(fit, link, validation.calibrated(link(left_out)), reliance)

    def beside(self, pooled: Floats) -> Floats:
        """Its probabilities `(K, n)`, where those `pooled` from densities stand in as far as it is not relied on."""
        return self.reliance * self.result.probabilities + (1 - self.reliance) * pooled

    def member(self, finishing: Finishing) -> KernelModel:
        fit = self.fit
        if not finishing.validation.is_whole:
            fit = fit.refitted(finishing.source, finishing.summary.class_counts)
        return KernelModel(
            classes=finishing.source.classes,
            design=fit.inputs.design,
            prevalence=finishing.prevalence,
            calibration=self.result.calibration.times(finishing.factor),
            fit=fit,
            link=self.link,
        )


def kernel_candidates(designs: list[Design], validation: ValidationSample) -> list[KernelCandidate]:
    """One on the features as they are, and one on their normal scores.

    For two classes the first is a logistic regression, which suits classes that overlap. Least squares
    suit those that can be parted.
    """
    plain, as_scores = kernel_designs(designs, validation)
    if not 0 < plain.size <= MOST_FEATURES:
        return []
    dataset = validation.dataset
    n_classes = len(dataset.classes)

    def n_rounds(rows_per_round: int) -> int:
        return int(np.clip(dataset.repeats.sum() // (rows_per_round * plain.n_columns), 1, _MOST_ROUNDS))

    def candidate(setting: tuple[Design, int, int]) -> KernelCandidate:
        design, n_predictors, rounds = setting
        return KernelCandidate.of(KernelRegression.fit(design, dataset, n_predictors, rounds), validation)

    settings = [
        (plain, 1 if n_classes == 2 else n_classes, n_rounds(_ROWS_PER_WARY_ROUND)),
        (as_scores, n_classes, n_rounds(_ROWS_PER_EAGER_ROUND)),
    ]
    return list(in_parallel(candidate, list(dict.fromkeys(settings))))
