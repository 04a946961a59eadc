"""Unlabelled rows as one design sees them, and their sums by class."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Self

import numpy as np

from pmdecide._data.dataset import Dataset
from pmdecide._math.arrays import Bools, Floats, Ints, Positions
from pmdecide._math.completion import UNLABELLED, Guess, LatentRows
from pmdecide._math.disclosure import FEWEST_ROWS
from pmdecide._math.moments import Moments, Responsibilities, feature_moments, joint_moments
from pmdecide._models.design import Design

if TYPE_CHECKING:
    from scipy.sparse import csr_array

_NEGLIGIBLE_SHARE = 1e-3  # of a row in a class; most rows then count in one class only, which is far quicker


@dataclass(frozen=True, eq=False)
class EncodedRows:
    """The design matrix `x` `(d, n)`, and the factors' `codes` `(F, n)`, which have `n_levels` `(F,)`.

    `distinct` `(n,)` is one over the number of each row's copies. The levels of all factors stand one
    after another, L in all.
    """

    x: Floats
    codes: Ints
    n_levels: Ints
    distinct: Floats
    n_classes: int

    @classmethod
    def of(cls, dataset: Dataset, design: Design) -> Self:
        """Its unlabelled rows, sorted by their values, so that the order in which they came plays no part."""
        assert dataset.unlabelled is not None
        x, codes = design.encode(dataset.unlabelled.block())
        cells = np.vstack([np.zeros(x.shape[1]), np.nan_to_num(x, nan=np.inf), codes])
        order = np.lexsort(cells)
        differs = (cells[:, order[1:]] != cells[:, order[:-1]]).any(axis=0)
        kinds = np.append(0, np.cumsum(differs))
        levels = list(design.schema.categorical.values())
        n_levels = np.array([len(levels[column]) for column in design.factors], int)
        distinct = 1 / np.bincount(kinds)[kinds]
        return cls(x.take(order, axis=1), codes[:, order], n_levels, distinct, len(dataset.classes))

    def __len__(self) -> int:
        return len(self.distinct)

    def take(self, rows: Positions) -> Self:
        x = np.ascontiguousarray(self.x[:, rows])
        return type(self)(x, self.codes[:, rows], self.n_levels, self.distinct[rows], self.n_classes)

    def evenly_spaced(self, most: int) -> Self:
        """At most so many."""
        return self if len(self) <= most else self.take(np.arange(most) * len(self) // most)

    @cached_property
    def level_starts(self) -> Ints:
        return np.cumsum(self.n_levels) - self.n_levels

    @cached_property
    def indicators(self) -> "csr_array":
        """Whether each row has each level, `(n, L)`."""
        from scipy.sparse import csr_array

        factors, rows = np.nonzero(self.codes >= 0)
        levels = self.level_starts[factors] + self.codes[factors, rows]
        return csr_array((np.ones(len(rows)), (rows, levels)), (len(self), self.n_levels.sum()))

    def within_factors(self, counts: Floats) -> Floats:
        """`counts` `(K, L)`, scaled to sum to one over each factor's levels."""
        if not counts.size:
            return counts
        return counts / np.add.reduceat(counts, self.level_starts, axis=1).repeat(self.n_levels, axis=1)

    def log_joint(self, guess: Guess, level_shares: Floats) -> Floats:
        """log p(row, class), `(K, n)`."""
        scores = guess.density.log_density(self.x) + guess.log_shares[:, None]
        if level_shares.size:
            scores += (self.indicators @ np.log(level_shares).T).T
        return scores

    def are_enough(self, responsibilities: Floats) -> Bools:
        """Whether so many distinct rows fall to each class `(K,)` that their sums give none away."""
        return responsibilities @ self.distinct >= FEWEST_ROWS

    def level_counts(self, weights: Floats) -> Floats:
        """`(K, L)`, where each row counts in each class by `weights` `(K, n)`."""
        return weights @ self.indicators if len(self.codes) else np.zeros((self.n_classes, 0))

    def moments(self, weights: Floats, guess: Guess, joint: bool, rng: np.random.Generator | None) -> Moments:
        """Likewise. Joint moments fill missing cells in under `guess`, by draws if there is an `rng`."""
        counts = weights > _NEGLIGIBLE_SHARE * weights.max(axis=0)
        has_gaps = joint and self._is_incomplete.any()
        if has_gaps:
            counts &= ~self._is_incomplete
        classes, rows = np.nonzero(counts)
        in_classes = Responsibilities(rows, classes, weights[classes, rows], self.n_classes)
        moments = (joint_moments if joint else feature_moments)(self.x, in_classes)
        if has_gaps:
            moments += self._incomplete.moments_given(weights[:, self._is_incomplete], guess, rng)
        return moments

    @cached_property
    def _is_incomplete(self) -> Bools:
        return np.isnan(self.x).any(axis=0)

    @cached_property
    def _incomplete(self) -> LatentRows:
        x = self.x[:, self._is_incomplete]
        n_rows = x.shape[1]
        return LatentRows(x, np.full(n_rows, UNLABELLED), np.ones(n_rows), np.arange(self.n_classes))
