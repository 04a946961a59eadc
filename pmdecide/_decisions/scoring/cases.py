"""The rows that are scored: their true classes, their weights, and which of them belong together."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from pmdecide._data.frames import named_or_given
from pmdecide._data.labels import encode_labels
from pmdecide._data.levels import MISSING
from pmdecide._data.reading import group_numbers, read_weights
from pmdecide._decisions.costs import Costs
from pmdecide._decisions.left_out import LeftOutPredictions
from pmdecide._decisions.problem import Problem
from pmdecide._math.arrays import TINY, Floats, Ints, Positions
from pmdecide._math.intervals import few_units_factor
from pmdecide._math.risk import TIE
from pmdecide._types import Column


@dataclass(frozen=True, eq=False)
class Cases:
    """m of a problem's rows.

    Attributes:
        rows: Their positions among all rows.
        classes: The model's K classes, and then any others that the truth has.
        costs: For those classes and these rows.
        labels: The position `(m,)` of each one's class; `MISSING` where it is unknown.
        weights: Each one's weight `(m,)`, on any scale.
        units: The weight `(m,)` of the independent observation that each belongs to, such as a row and its copies.
        groups: A number `(m,)` from zero that rows of one subject share, if the user gave any.
    """

    rows: Positions
    classes: pd.Index
    costs: Costs
    labels: Ints
    weights: Floats
    units: Floats
    groups: Ints | None = None

    @classmethod
    def read(
        cls,
        problem: Problem,
        truth: Column | None,
        weights: Column | None = None,
        groups: Column | None = None,
    ) -> Self:
        """Read these arguments of `evaluate`. Training rows that were left out have their own, by default."""
        index = problem.predictions.index
        cases = cls.of(problem)

        def column(values: Column, what: str) -> pd.Series:
            return named_or_given(values, problem.frame, index, what).set_axis(index)

        if truth is not None:
            cases = cases._with_truth(
                problem, named_or_given(truth, problem.frame, index, "`truth`", partial=True)
            )
        if groups is not None:
            _, numbers = np.unique(group_numbers(column(groups, "`groups`")), return_inverse=True)
            cases = replace(cases, groups=numbers)
        if weights is None:
            return cases
        given = read_weights(column(weights, "`weights`"))
        if not given.any():
            raise ValueError("All weights are zero. Give some rows a positive weight.")
        cases = replace(cases, weights=given, units=given)
        return cases if given.all() else cases.take(np.flatnonzero(given))

    @classmethod
    def of(cls, problem: Problem) -> Self:
        """All rows, with no labels and equal weights; but training rows that were left out have their own."""
        predictions = problem.predictions
        ones = np.ones(problem.n_rows)
        cases = cls(
            slice(None), predictions.classes, problem.costs, np.full(problem.n_rows, MISSING), ones, ones
        )
        if not isinstance(predictions, LeftOutPredictions):
            return cases
        dataset = predictions.whole.fitted.rows_with_units("Leaving rows out")
        assert dataset.units is not None
        labels = dataset.labels.astype(np.intp)
        return replace(cases, labels=labels, weights=dataset.given_weights, units=dataset.units.for_features)

    def _with_truth(self, problem: Problem, truth: pd.Series) -> Self:
        """A class that the model lacks is added, if the truth has it and the loss prices it."""
        others = problem.loss._other_classes(self.classes)
        n_known = len(self.classes)
        priced = pd.Index([*self.classes, *others], tupleize_cols=False) if len(others) else self.classes
        remedy = "Correct it, make it missing, or give the loss a cost for it."
        labels = encode_labels(truth, priced, "`truth`", remedy).astype(np.intp)
        if (labels == MISSING).all():
            raise ValueError(
                "`truth` has no labels for these rows. Leave it out to see what the model expects."
            )
        if labels.max() < n_known:
            return replace(self, labels=labels)
        _, costs = problem.loss._for_rows(priced, problem.predictions.index, problem.frame)
        return replace(self, classes=priced, costs=costs, labels=labels)

    def unlabelled(self) -> Self:
        return replace(self, labels=np.full(len(self), MISSING))

    def __len__(self) -> int:
        return len(self.labels)

    def take(self, kept: Ints) -> Self:
        """Those at these positions among the m."""
        return replace(
            self,
            rows=kept if isinstance(self.rows, slice) else self.rows[kept],
            costs=self.costs.take(kept),
            labels=self.labels[kept],
            weights=self.weights[kept],
            units=self.units[kept],
            groups=None if self.groups is None else self.groups[kept],
        )

    @cached_property
    def counts(self) -> Floats:
        """The weights `(m,)`, scaled to sum to the number of rows that they are worth (Kish, 1965), groups aside."""
        return self.weights / np.average(self.units, weights=self.weights)

    @property
    def are_one_group(self) -> bool:
        """Whether they all belong together, and so cannot show how groups vary."""
        return self.groups is not None and bool(self.groups.min() == self.groups.max())

    @cached_property
    def are_independent(self) -> bool:
        """Whether `counts` say all that there is to say: there are no groups, and all units weigh the same."""
        return self.groups is None and bool(self.units.min() == self.units.max())

    @cached_property
    def n_independent(self) -> float:
        """The number of rows that they are worth, if the rows of a group were all alike."""
        return float(self.weights.sum() ** 2 / (self.weights @ self._unit_weights(np.zeros(len(self), int))))

    def design_effect(self, residuals: Floats, masses: Floats) -> float:
        """The variance of the mean `masses @ residuals`, over what it would be for as many rows as `counts` has.

        It is the sandwich estimate, with groups as clusters. `masses` `(m,)` sum to one.
        """
        influence = masses * residuals
        assumed = influence**2 @ (1 / self.counts)
        if self.groups is None:
            actual = influence**2 @ (self.units / self.weights)
        else:
            actual = np.square(np.bincount(self.groups, influence)).sum()
        effect = actual / assumed if assumed > TINY else self.counts.sum() / self.n_independent
        few = 1.0 if self.groups is None else float(few_units_factor(self.n_independent))
        return max(float(effect), 1.0) * few

    def effective_rows(self, cells: Ints, shape: tuple[int, int], axis: int) -> Floats:
        """How many independent rows would tell as well each cell's share of its total along `axis`.

        `cells` `(m,)` are flat positions in a table of this `shape`. The method is Korn and Graubard's (1998).
        """

        def total(values: Floats | float) -> Floats:
            return np.bincount(cells, self.weights * values, shape[0] * shape[1]).reshape(shape)

        def along(table: Floats) -> Floats:
            return table.sum(axis=axis, keepdims=True)

        whole = along(total(1.0))
        share = total(1.0) / (whole + TINY)
        with_whole = total(self._unit_weights(np.unravel_index(cells, shape)[1 - axis]))
        variance = total(self._unit_weights(cells)) - 2 * share * with_whole + share**2 * along(with_whole)
        n_units = whole**2 / (along(with_whole) + TINY)
        varies = variance > TIE * along(with_whole)
        sizes = np.where(varies, share * (1 - share) * whole**2 / np.where(varies, variance, 1.0), n_units)
        sizes = np.minimum(sizes, whole**2 / (along(total(self.units)) + TINY))
        return sizes if self.groups is None else sizes / few_units_factor(n_units)

    def _unit_weights(self, codes: Ints) -> Floats:
        """For each row, `(m,)`, the weight of all that belongs with it and has its code."""
        if self.groups is None:
            return self.units
        together, _ = pd.factorize(self.groups * (codes.max() + 1) + codes)
        return np.bincount(together, self.weights)[together]
