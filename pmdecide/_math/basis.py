"""Functions of the features, whose weighted sums can follow any smooth boundary between classes."""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple, Self

import numpy as np

from pmdecide._math.arrays import Floats, Ints
from pmdecide._math.densities import inverse_factors
from pmdecide._math.kernels.basis_sums import CENTRES_AT_ONCE, FEATURES_AT_ONCE, add_bumps, add_ramps
from pmdecide._math.microaggregation import centres, knots

CONSTANT, LINES, RAMPS, BUMPS = range(4)
"""The families of functions, in their order in a basis."""

_SPREAD = 1.2  # the rows' root mean square distance from their mean, in widths of a bump
_JITTER = 1e-6  # keeps the kernel matrix of close centres positive definite
_FARTHEST = 1e6  # in standard deviations; keeps squared distances finite


class Ramps(NamedTuple):
    """Ramp r rises from zero to one as the feature at `features[r]` goes from `low[r]` to `high[r]`.

    `shares` are the shares of the rows that each passes, where those at its ends count half.
    """

    features: Ints
    low: Floats
    high: Floats
    shares: Floats

    @classmethod
    def of(cls, x: Floats, n_pieces: int) -> Self:
        """Between the knots of each feature of `x` `(d, n)`. A single ramp would add nothing to a line."""
        pieces = [np.empty((4, 0))]
        for feature, cells in enumerate(x):
            values = np.sort(cells[~np.isnan(cells)])
            at = knots(values, n_pieces)
            if len(at) > 2:
                midranks = (np.searchsorted(values, at, "left") + np.searchsorted(values, at, "right")) / 2
                shares = np.diff(midranks) / np.ptp(midranks)
                pieces.append(np.array([np.full(len(shares), feature), at[:-1], at[1:], shares]))
        features, low, high, shares = np.hstack(pieces)
        return cls(features.astype(int), low, high, shares)

    def __call__(self, x: Floats, out: Floats) -> Floats:
        np.take(x, self.features, axis=0, out=out, mode="clip")
        out -= self.low[:, None]
        out *= 1 / (self.high - self.low)[:, None]
        return out.clip(0, 1, out=out)


@dataclass(frozen=True, eq=False)
class Basis:
    """A constant, a line for each feature, `ramps` that bend those lines, and a bump about each of the `centres`.

    It takes standardised features `x` `(d, n)`, and stretches each by its `relevance` `(d,)`. The bumps are
    the kernel 1 / (1 + distance²) to the `centres` `(c, d)`. They are mixed so that independent normal
    coefficients give that kernel's Gaussian process, as nearly as c functions can (Williams and Seeger, 2001).
    """

    relevance: Floats
    ramps: Ramps
    centres: Floats

    @classmethod
    def of(cls, x: Floats, relevance: Floats, ramps: Ramps, most_centres: int) -> Self:
        """For the complete rows `x`. `relevance` may be on any scale."""
        relevance = relevance * _SPREAD / np.sqrt(relevance**2 @ x.var(axis=1))
        ramps = Ramps(*(part[relevance[ramps.features] > 0] for part in ramps))
        return cls(relevance, ramps, centres(relevance[:, None] * x, most_centres))

    @cached_property
    def families(self) -> Ints:
        """The family of each of the m functions."""
        sizes = [1, len(self.relevance), len(self.ramps.features), len(self.centres)]
        return np.repeat([CONSTANT, LINES, RAMPS, BUMPS], sizes)

    def __len__(self) -> int:
        return len(self.families)

    @cached_property
    def _spans(self) -> list[slice]:
        """Where each family lies."""
        starts = np.searchsorted(self.families, range(BUMPS + 2)).tolist()
        return [slice(*ends) for ends in pairwise(starts)]

    @cached_property
    def _ramp_heights(self) -> Floats:
        """A feature's ramps add up to a random walk in its rank, which takes a long step from a common value."""
        return self.relevance[self.ramps.features] * np.sqrt(self.ramps.shares)

    @cached_property
    def _distance_terms(self) -> Floats:
        """Their product with a row's 1, stretched features and squared length is 1 + distance², `(c, d + 2)`."""
        squares = np.vecdot(self.centres, self.centres)
        return np.column_stack([1 + squares, -2 * self.centres, np.ones(len(squares))])

    def _bumps(self, stretched: Floats, out: Floats | None = None) -> Floats:
        terms = np.vstack([np.ones(stretched.shape[1]), stretched, np.vecdot(stretched.T, stretched.T)])
        bumps = np.matmul(self._distance_terms, terms, out=out)
        return np.reciprocal(bumps, out=bumps)

    @cached_property
    def _mixing(self) -> Floats:
        kernel_matrix = self._bumps(self.centres.T) + _JITTER * np.eye(len(self.centres))
        return inverse_factors(np.linalg.cholesky(kernel_matrix))

    def _stretched(self, x: Floats) -> Floats:
        return self.relevance[:, None] * x.clip(-_FARTHEST, _FARTHEST)

    def _unmixed(self, x: Floats) -> Floats:
        """The functions before the ramps get their heights and the bumps are mixed, which is the slow part."""
        values = np.empty((len(self), x.shape[1]))
        values[0] = 1.0
        values[self._spans[LINES]] = self._stretched(x)
        self.ramps(x, out=values[self._spans[RAMPS]])
        self._bumps(values[self._spans[LINES]], out=values[self._spans[BUMPS]])
        return values

    def __call__(self, x: Floats) -> Floats:
        """The m functions at each row, `(m, n)`."""
        values = self._unmixed(x)
        values[self._spans[RAMPS]] *= self._ramp_heights[:, None]
        values[self._spans[BUMPS]] = self._mixing @ values[self._spans[BUMPS]]
        return values

    def unmixed_coefficients(self, coefficients: Floats) -> Floats:
        """What `sums` takes in place of `coefficients` `(J, m)`."""
        unmixed = coefficients.copy()
        unmixed[:, self._spans[RAMPS]] *= self._ramp_heights
        unmixed[:, self._spans[BUMPS]] = coefficients[:, self._spans[BUMPS]] @ self._mixing
        return unmixed

    def sums(self, unmixed_coefficients: Floats, x: Floats) -> Floats:
        """`coefficients @ self(x)`, `(J, n)`, many times as fast."""
        constant, lines, ramps, bumps = (unmixed_coefficients[:, span] for span in self._spans)
        used, centres = self._padded_centres
        stretched = np.zeros((centres.shape[1], x.shape[1]))
        stretched[: len(used)] = self.relevance[used, None] * x[used].clip(-_FARTHEST, _FARTHEST)
        sums = lines[:, used] @ stretched[: len(used)] + constant
        features, low, high, _ = self.ramps
        add_ramps(np.ascontiguousarray(x), features, low, high, np.array(ramps, order="C"), sums)
        heights = np.zeros((len(sums), len(centres)))
        heights[:, : len(self.centres)] = bumps
        add_bumps(stretched, centres, heights, sums)
        return sums

    @cached_property
    def _padded_centres(self) -> tuple[Ints, Floats]:
        """The features of any relevance, and the centres in those, as `add_bumps` takes them."""
        used = np.flatnonzero(self.relevance)
        padding = (0, -len(self.centres) % CENTRES_AT_ONCE), (0, -len(used) % FEATURES_AT_ONCE)
        return used, np.ascontiguousarray(np.pad(self.centres[:, used], padding))

    def squared_effects(self, coefficients: Floats, x: Floats) -> Floats:
        """How far each feature moves the sums with these `coefficients` `(J, m)`, over the rows `x`, `(d,)`.

        That is the mean square of their gradient (Radhakrishnan and others, 2024). The ramps may jump, so
        their part is their variance instead.
        """
        values = self._unmixed(x)
        stretched = values[self._spans[LINES]]
        bump_slopes = 2 * values[self._spans[BUMPS]] ** 2
        ramps = values[self._spans[RAMPS]] - values[self._spans[RAMPS]].mean(axis=1, keepdims=True)
        of_feature = self.ramps.features == np.arange(len(x))[:, None]
        squares = np.zeros(len(x))
        for unmixed in self.unmixed_coefficients(coefficients):
            heights = unmixed[self._spans[BUMPS]]
            gradient = (self.centres.T * heights) @ bump_slopes - stretched * (heights @ bump_slopes)
            gradient += unmixed[self._spans[LINES], None]
            gradient *= self.relevance[:, None]
            bends = (of_feature * unmixed[self._spans[RAMPS]]) @ ramps
            # A line and its bends move together, so they are added before they are squared.
            slopes = np.vecdot(bends, x) / x.shape[1]
            squares += ((gradient + slopes[:, None]) ** 2).mean(axis=1) + bends.var(axis=1) - slopes**2
        return squares.clip(min=0)
