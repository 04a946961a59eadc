"""Rows whose true classes are known, and the population that they stand for."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from pmdecide._decisions.prevalence import TargetPrevalence
from pmdecide._decisions.scoring.cases import Cases
from pmdecide._decisions.scoring.reweighting import Reweighting
from pmdecide._math.arrays import Floats, Ints
from pmdecide._messages import listed


@dataclass(frozen=True, eq=False)
class Truth:
    """m `cases`, which all have labels; and their `reweighting` to a stated population, if there is one."""

    cases: Cases
    reweighting: Reweighting | None = None

    @classmethod
    def of(cls, cases: Cases, stated: TargetPrevalence | None) -> Self:
        as_they_are = cls(cases)
        if stated is None or stated.shares is None:
            return as_they_are
        is_absent = (as_they_are.class_counts[: len(stated.shares)] == 0) & (stated.shares > 0)
        if is_absent.any():
            raise ValueError(
                f"`truth` has no rows of {listed(cases.classes[np.flatnonzero(is_absent)])}, so it cannot stand for "
                "the stated population. Add some, or pass `reweight=False` to score these rows as they are."
            )
        return cls(cases, Reweighting.of(stated, as_they_are.row_shares))

    @classmethod
    def of_a_part(cls, cases: Cases, reweighting: Reweighting | None) -> Self:
        """Cases whose mix of classes is not that of all rows, and so take the `reweighting` of all."""
        if reweighting is not None and not reweighting.factors[cases.labels].any():
            raise ValueError(
                "`truth` has only classes of which the stated population has none. Pass `reweight=False`."
            )
        return cls(cases, reweighting and reweighting.for_a_part())

    def take(self, kept: Ints) -> Self:
        """Some of the cases, each standing for as much as it does among all."""
        return type(self)(self.cases.take(kept), self.reweighting and self.reweighting.for_a_part())

    @property
    def has_fixed_shares(self) -> bool:
        """Whether the classes' shares are the stated ones, whatever the luck of the rows."""
        return self.reweighting is not None and self.reweighting.row_shares is not None

    @property
    def labels(self) -> Ints:
        return self.cases.labels

    @property
    def counts(self) -> Floats:
        return self.cases.counts

    @cached_property
    def class_counts(self) -> Floats:
        """The total of the `counts` in each class, `(K,)`."""
        return np.bincount(self.labels, self.counts, len(self.cases.classes)).astype(float)

    @property
    def row_shares(self) -> Floats:
        """Each class's share `(K,)` of the rows, before any reweighting."""
        return self.class_counts / self.class_counts.sum()

    @cached_property
    def class_weights(self) -> Floats:
        """The share of the population `(K,)` that one row of each class stands for."""
        factors = np.ones(len(self.class_counts)) if self.reweighting is None else self.reweighting.factors
        return factors / (factors @ self.class_counts)

    @property
    def shares(self) -> Floats:
        """The prevalence `(K,)` of the population that they stand for."""
        return self.class_weights * self.class_counts

    @cached_property
    def weights(self) -> Floats:
        """The share of the population `(m,)` that each row stands for. They sum to one."""
        return self.class_weights[self.labels] * self.counts

    def masses(self) -> Floats:
        """The share of the population `(K, m)` that each row stands for in each class."""
        classes = np.arange(len(self.class_counts))[:, None]
        return (self.labels == classes) * self.weights
