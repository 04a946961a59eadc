"""Learning how a Gaussian model's calibration changes when features are missing, from rows left out."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from pmdecide._math.arrays import TINY, Bools, Floats, Ints
from pmdecide._math.pattern_calibration import PatternFactors, trial_patterns
from pmdecide._models.base import ClassModel
from pmdecide._models.design import Design
from pmdecide._models.gaussian.leave_one_out import LeaveOneOutScorer
from pmdecide._models.gaussian.member_spec import MemberSpec
from pmdecide._models.gaussian.model import GaussianModel
from pmdecide._models.gaussian.priors import DataScale
from pmdecide._models.gaussian.validation import ValidationSample
from pmdecide._models.pattern_calibration import (
    Deferred,
    PatternCalibration,
    categorical_columns,
    observed_before_encoding,
)


@dataclass(frozen=True, eq=False)
class Patterns:
    """The patterns by which `validation`'s rows are masked, for all models with the columns of `design`.

    `scale` is that of its design matrix, and the rows have `usual_size` features on average.
    """

    validation: ValidationSample
    design: Design
    scale: DataScale
    usual_size: int

    @classmethod
    def of(cls, validation: ValidationSample, spec: MemberSpec, scorer: LeaveOneOutScorer) -> Self:
        return cls.of_design(validation, spec.design, scorer.statistics.data_scale)

    @classmethod
    def of_design(cls, validation: ValidationSample, design: Design, scale: DataScale) -> Self:
        sizes = observed_before_encoding(design, validation.rows.block).sum(axis=0)
        usual_size = round(float(np.average(sizes, weights=validation.weights)))
        return cls(validation, design, scale, usual_size)

    def applied_to[Model: ClassModel](self, model: Model, factors: Callable[[], PatternFactors]) -> Model:
        """The calibrated `model`, ready for rows with few features. The work waits for such a row."""
        if self.usual_size < 2 or model.calibration.inverse_temperature == 0:
            return model
        return replace(model, pattern_calibration=PatternCalibration(self.usual_size, Deferred(factors)))

    def factors(self, whole: Floats, marginals: Iterable[Floats]) -> PatternFactors:
        """From the left-out log likelihoods `(K, n)` of the `whole` rows, and of those under each pattern."""
        usual = self.validation.calibrated(whole).calibration
        calibrations = [self.validation.calibrated(scores).calibration for scores in marginals]
        return PatternFactors.fit(self.observed_shares, calibrations, usual, self.usual_size)

    @cached_property
    def shown(self) -> Bools:
        """`(P, features)`."""
        return trial_patterns(self._most_telling_first(), self.usual_size)

    @cached_property
    def observed_shares(self) -> Floats:
        """The share of the rows that have each feature, `(features, P)`, among those that have any."""
        observed = observed_before_encoding(self.design, self.validation.rows.block)
        shares = np.zeros(self.shown.shape)
        for number, pattern in enumerate(self.shown):
            weights = self.validation.weights * observed[pattern].any(axis=0)
            shares[number, pattern] = observed[pattern] @ weights / (weights.sum() + TINY)
        return shares.T

    def _most_telling_first(self) -> Ints:
        """The features, by how far they part the classes, to which no order of the columns matters."""
        summary = self.validation.summary
        prevalence = summary.class_counts / summary.class_counts.sum()
        between_over_within = (
            prevalence @ (self.scale.class_means - self.scale.centre) ** 2 / self.scale.variance
        )
        tables = [summary.level_counts[column] for column in categorical_columns(self.design)]
        strengths = [*between_over_within[: len(self.design.numeric)], *map(_mean_square_contingency, tables)]
        return np.argsort(-np.array(strengths), kind="stable")


def _mean_square_contingency(counts: Floats) -> float:
    """Pearson's χ² of a table, over its total."""
    shares = counts / (counts.sum() + TINY)
    expected = np.outer(shares.sum(axis=1), shares.sum(axis=0))
    return float(((shares - expected) ** 2 / (expected + TINY)).sum())


@dataclass(frozen=True, eq=False)
class PatternTrial:
    """Calibrates one model on each of the `patterns`. `scorer` is their validation sample's, for `spec`."""

    patterns: Patterns
    spec: MemberSpec
    scorer: LeaveOneOutScorer

    def applied_to[Model: GaussianModel](self, model: Model) -> Model:
        return self.patterns.applied_to(model, self.factors)

    def factors(self) -> PatternFactors:
        patterns = self.patterns
        marginals = self.scorer.marginal_log_likelihoods(self.spec, map(self._positions, patterns.shown))
        return patterns.factors(self.scorer.log_likelihood(self.spec), marginals)

    def _positions(self, pattern: Bools) -> tuple[Ints, Ints]:
        """Of the pattern's features, in the design matrix and among the factors."""
        design = self.spec.design
        numeric, categorical = np.split(pattern, [len(design.numeric)])
        shown = np.zeros(len(design.schema.categorical), bool)
        shown[categorical_columns(design)] = categorical
        in_matrix = np.append(numeric, shown[design.indicators[:, 0]])
        return np.flatnonzero(in_matrix), np.flatnonzero(shown[design.factors])


def with_pattern_calibration[Model: GaussianModel](
    model: Model, spec: MemberSpec, scorer: LeaveOneOutScorer, validation: ValidationSample
) -> Model:
    """`PatternTrial.applied_to`, for a model that stands alone."""
    return PatternTrial(Patterns.of(validation, spec, scorer), spec, scorer).applied_to(model)
