"""The true classes of the rows, and the population that they stand for."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from pmdecide._data.frames import is_name, per_row
from pmdecide._data.labels import encode_labels
from pmdecide._decisions.costs import column_of
from pmdecide._decisions.problem import Problem
from pmdecide._math.arrays import Floats, Ints, Positions
from pmdecide._messages import listed
from pmdecide._types import Column


@dataclass(frozen=True, eq=False)
class Truth:
    """The m rows of a problem whose class is known.

    Attributes:
        rows: Their positions among all rows.
        labels: The position `(m,)` of each one's class.
        counts: How many rows each one counts as, `(m,)`.
        class_counts: The total of those counts in each class, `(K,)`.
        shares: The prevalence `(K,)` of the population that they stand for.
        reweighted: Whether that is the stated prevalence, and not the rows' own.
    """

    rows: Positions
    labels: Ints
    counts: Floats
    class_counts: Floats
    shares: Floats
    reweighted: bool

    @classmethod
    def read(cls, problem: Problem, truth: Column, counts: Floats | None, reweight: bool) -> Self:
        """Read the user's `truth`. `counts` `(n,)` says how many rows each counts as; None means one."""
        classes = problem.predictions.classes
        all_labels = encode_labels(_truth_column(problem, truth), classes, "`truth`").astype(np.intp)
        is_labelled = all_labels >= 0
        if not is_labelled.any():
            raise ValueError("`truth` has no labels. Leave it out to see what the model expects.")

        # A slice spares a copy of every array that is indexed by these rows.
        rows: Positions = slice(None) if is_labelled.all() else np.flatnonzero(is_labelled)
        labels = all_labels[rows]
        counts = np.ones(len(labels)) if counts is None else counts[rows]
        class_counts = np.bincount(labels, weights=counts, minlength=len(classes)).astype(float)
        if not reweight or problem.prevalence is None:
            row_shares = class_counts / class_counts.sum()
            return cls(rows, labels, counts, class_counts, row_shares, reweighted=False)

        is_absent = (class_counts == 0) & (problem.prevalence > 0)
        if is_absent.any():
            raise ValueError(
                f"`truth` has no rows of {listed(classes[is_absent])}, so it cannot stand for the stated "
                "population. Add some, or pass `reweight=False` to score these rows as they are."
            )
        return cls(rows, labels, counts, class_counts, problem.prevalence, reweighted=True)

    @property
    def row_shares(self) -> Floats:
        """Each class's share `(K,)` of the labelled rows, before any reweighting."""
        return self.class_counts / self.class_counts.sum()

    @cached_property
    def class_weights(self) -> Floats:
        """The share of the population `(K,)` that one row of each class stands for; zero if it has none."""
        return self.shares / np.where(self.class_counts > 0, self.class_counts, np.inf)

    @cached_property
    def weights(self) -> Floats:
        """The share of the population `(m,)` that each row stands for. They sum to one."""
        return self.class_weights[self.labels] * self.counts

    def masses(self) -> Floats:
        """The share of the population `(K, m)` that each row stands for in each class."""
        classes = np.arange(len(self.shares))[:, None]
        return (self.labels == classes) * self.weights


def _truth_column(problem: Problem, truth: Column) -> pd.Series:
    """The labels in the order of the rows, from the name of a column or from the values themselves."""
    index = problem.predictions.index
    # A tuple may name a column, but one with a value for each row is taken for the labels.
    is_tuple_of_labels = isinstance(truth, tuple) and len(truth) == len(index)
    if is_name(truth) and not is_tuple_of_labels:
        return column_of(problem.frame, truth, "`truth`")
    return per_row(truth, index, "`truth`")
