"""The regression of the labels on kernel features, for any number of rows."""

from dataclasses import dataclass, replace
from functools import cached_property, reduce
from operator import add
from typing import Self

import numpy as np

from pmdecide._data.dataset import Dataset, DataSource, LabelledBlock
from pmdecide._data.folds import fold_numbers
from pmdecide._math.arrays import TINY, Floats, Ints
from pmdecide._math.basis import Basis
from pmdecide._math.blocks import in_parallel, slices
from pmdecide._math.label_regression import NormalEquations, Regression, Working, empirical_bayes
from pmdecide._models.design import Design
from pmdecide._models.kernel.inputs import Inputs
from pmdecide._models.kernel.sample import MOST_ROWS, Sample

_BLOCK_ROWS = 2048  # a block's basis then takes about 10 MB
_STEPS_ON_MORE_ROWS = 2  # from so near a start, a third would move little
# Learning a feature's relevance flatters the log score of the rows that it came from by less than a nat.
# Spread over so many rows, that is of no account.
_ROWS_PER_RELEVANCE = 200
_FOLDS = 2  # only the relevances go without a fold, and they need few rows
_FOLDS_FOR_GROUPS = 5


@dataclass(frozen=True, eq=False)
class KernelRegression:
    """The `regression` of the labels on the `basis` of the `inputs`.

    Whatever rows it learns from, it weighs their classes to these `shares` `(K,)`, so that its predictor
    keeps its meaning. The features' relevances were learned in `n_rounds` rounds.
    """

    inputs: Inputs
    basis: Basis
    regression: Regression
    shares: Floats
    n_rounds: int

    @classmethod
    def fit(cls, design: Design, dataset: Dataset, n_predictors: int, n_rounds: int) -> Self:
        """With one predictor, it is logistic."""
        some = dataset.sample(MOST_ROWS)
        sample = Sample.of(Inputs.of(design, some), some, n_predictors)
        shares = some.class_counts / some.class_counts.sum()
        pilot = sample.pilot(np.arange(len(some)), n_rounds)
        basis = sample.basis(pilot.relevance)
        fit = cls(sample.inputs, basis, sample.regression(basis, pilot), shares, n_rounds)
        return fit if some is dataset else fit.refitted(dataset, dataset.class_counts, _STEPS_ON_MORE_ROWS)

    @cached_property
    def _unmixed_coefficients(self) -> Floats:
        return self.basis.unmixed_coefficients(self.regression.coefficients)

    def predictor(self, standardised: Floats) -> Floats:
        """`(J, n)`, of complete rows."""
        return self.basis.sums(self._unmixed_coefficients, standardised)

    def values(self, rows: LabelledBlock) -> Floats:
        """The basis at training rows, `(m, n)`. Where cells are missing, it is its expectation."""
        return self.inputs.averaged(self.basis, self.inputs.design.matrix(rows.block))

    def class_factors(self, class_counts: Floats) -> Floats:
        """The largest weights `(K,)`, up to one, under which rows with these counts have its `shares`."""
        return (class_counts / self.shares).min() * self.shares / (class_counts + TINY)

    def refitted(self, source: DataSource, class_counts: Floats, n_steps: int = 1) -> Self:
        """To the rows of `source` in place of its own, which are among them. Each step may take a pass."""
        factors = self.class_factors(class_counts)

        def equations_near(coefficients: Floats) -> NormalEquations:
            near = replace(self, regression=replace(self.regression, coefficients=coefficients))
            return self._equations(source, factors, near)

        start = equations_near(self.regression.coefficients)
        regression = empirical_bayes(
            equations_near, start, self.basis.families, self.regression.penalties, n_steps
        )
        return replace(self, regression=regression)

    def updated(self, more: DataSource, class_counts: Floats) -> Self:
        """With `more` rows, which have these `class_counts`, added to its own."""
        equations = self.regression.equations + self._equations(more, self.class_factors(class_counts), self)
        return replace(self, regression=self.regression.given(equations))

    def _working(self, rows: LabelledBlock) -> Working:
        if not self.regression.is_logistic:
            return Working.of_indicators(rows.labels, len(self.shares))
        predictor = self.inputs.averaged(self.predictor, self.inputs.design.matrix(rows.block))
        return Working.of(predictor, rows.labels)

    def _equations(self, source: DataSource, factors: Floats, near: "KernelRegression") -> NormalEquations:
        """For its own basis, with a logit's likelihood approximated `near` another fit's predictor."""

        def of_part(rows: LabelledBlock) -> NormalEquations:
            return NormalEquations.of(
                self.values(rows), near._working(rows), rows.row_weights * factors[rows.labels]
            )

        def of_block(rows: LabelledBlock) -> NormalEquations:
            return reduce(add, (of_part(rows.part(part)) for part in slices(len(rows.labels), _BLOCK_ROWS)))

        return source.total(of_block)

    def left_out(self, dataset: Dataset, scored: Ints) -> Floats:
        """The predictor `(J, n)` at the `scored` ones of the rows that it was fitted to, each without itself.

        Where a row helped to tell which features are relevant, that is learned again without the row's
        fold. Rows in groups leave the regression with their whole fold too.
        """
        factors = self.class_factors(dataset.class_counts)
        n_columns = self.inputs.design.n_columns
        chooses_again = n_columns > 1 and len(scored) < _ROWS_PER_RELEVANCE * n_columns
        has_groups = dataset.groups is not None
        if not (has_groups or chooses_again):
            return self._without_each(dataset, scored, factors, self)
        numbers = fold_numbers(dataset, _FOLDS_FOR_GROUPS if has_groups else _FOLDS)
        sampled = dataset.sample_positions(MOST_ROWS)
        sample = Sample.of(self.inputs, dataset.take(sampled), len(self.regression.coefficients))
        predictor = np.empty((sample.n_predictors, len(scored)))

        def score(number: int) -> None:
            fit = self
            if chooses_again:
                pilot = sample.pilot(np.flatnonzero(numbers[sampled] != number), self.n_rounds)
                fit = replace(self, basis=sample.basis(pilot.relevance))
            seen = dataset.take(np.flatnonzero(numbers != number)) if has_groups else dataset
            equations = fit._equations(seen, factors, self)
            prior = self.regression
            fit = replace(
                fit,
                regression=Regression.of(equations, fit.basis.families, prior.penalties, prior.dispersion),
            )
            places = np.flatnonzero(numbers[scored] == number)
            taken = np.zeros_like(factors) if has_groups else factors
            predictor[:, places] = fit._without_each(dataset, scored[places], taken, self)

        list(in_parallel(score, np.unique(numbers[scored]).tolist()))
        return predictor

    def _without_each(
        self, dataset: Dataset, scored: Ints, factors: Floats, near: "KernelRegression"
    ) -> Floats:
        weights = dataset.taken * factors[dataset.labels]

        def of_block(part: slice) -> Floats:
            rows = dataset.labelled_block(scored[part])
            return self.regression.left_out(self.values(rows), near._working(rows), weights[scored[part]])

        return np.hstack(list(in_parallel(of_block, slices(len(scored), _BLOCK_ROWS))))
