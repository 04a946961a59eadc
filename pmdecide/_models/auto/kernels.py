"""The candidates that no ellipsoid binds: regressions on kernel features."""

from typing import NamedTuple, Self

import numpy as np

from pmdecide._math.arrays import Floats
from pmdecide._math.blocks import in_parallel
from pmdecide._math.calibration import CalibratedScore
from pmdecide._math.interactions import missed_squared_effects
from pmdecide._math.label_regression import Working
from pmdecide._math.link import Link
from pmdecide._models.auto.candidate import Finishing
from pmdecide._models.design import Design
from pmdecide._models.gaussian.validation import ValidationSample
from pmdecide._models.kernel.inputs import Inputs
from pmdecide._models.kernel.model import KernelModel, reliance_on
from pmdecide._models.kernel.regression import KernelRegression

_LEAST_ROWS = 40  # fewer give too few centres to draw a curve with
_MOST_FEATURES = 400  # with more, all rows are about equally far apart
_MOST_CLASSES = 200  # with more, there are too few centres to go round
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


def has_room_for_kernels(design: Design, validation: ValidationSample) -> bool:
    dataset = validation.dataset
    has_rows = len(dataset) >= _LEAST_ROWS and bool(dataset.class_counts.all())
    return has_rows and 0 < design.size <= _MOST_FEATURES and len(dataset.classes) <= _MOST_CLASSES


def misses_something(pooled: Floats, design: Design, validation: ValidationSample) -> bool:
    """Whether the errors of the `pooled` probabilities `(K, n)` of the scored rows follow the features."""
    inputs = Inputs.of(design, validation.dataset.take(validation.scored))
    x = inputs.averaged(np.array, design.matrix(validation.rows.block))
    errors = Working.of_indicators(validation.rows.labels, len(pooled)).response - pooled
    errors = errors[-_fewest_predictors(validation) :]
    between_classes = ((pooled * validation.weights) @ x.T) ** 2
    return bool(missed_squared_effects(x, errors, validation.weights, between_classes.sum(axis=0)).any())


def kernel_candidates(
    plain: Design, as_scores: Design, validation: ValidationSample
) -> list[KernelCandidate]:
    """One on the features as they are, and one on their normal scores.

    For two classes the first is a logistic regression, which suits classes that overlap. Least squares
    suit those that can be parted.
    """
    dataset = validation.dataset

    def n_rounds(rows_per_round: int) -> int:
        return int(np.clip(len(dataset) // (rows_per_round * plain.n_columns), 1, _MOST_ROUNDS))

    def candidate(setting: tuple[Design, int, int]) -> KernelCandidate:
        design, n_predictors, rounds = setting
        return KernelCandidate.of(KernelRegression.fit(design, dataset, n_predictors, rounds), validation)

    settings = [
        (plain, _fewest_predictors(validation), n_rounds(_ROWS_PER_WARY_ROUND)),
        (as_scores, len(dataset.classes), n_rounds(_ROWS_PER_EAGER_ROUND)),
    ]
    return list(in_parallel(candidate, list(dict.fromkeys(settings))))


def _fewest_predictors(validation: ValidationSample) -> int:
    n_classes = len(validation.dataset.classes)
    return 1 if n_classes == 2 else n_classes
