"""The missing cells of a block of rows, and their conditional distribution under a Gaussian."""

from typing import Self

import numpy as np

from pmdecide._math.arrays import Bools, Floats
from pmdecide._math.kernels import fill_missing

_NOTHING = np.empty(0)


class MissingPattern:
    """Where a block lacks cells. `mask` is `(n, d)`, with at least one row."""

    def __init__(self, mask: Bools) -> None:
        n, d = mask.shape
        self._cells = np.flatnonzero(mask)
        rows, self._columns = np.divmod(self._cells, max(d, 1))
        self.per_row = np.bincount(rows, minlength=n)
        self._starts = np.concatenate([[0], np.cumsum(self.per_row)])
        # Any key will do that brings equal patterns together; sorting by size helps branch prediction.
        column_keys = 1 + 1e-4 * np.sin(np.arange(d))
        self._order = np.argsort(np.bincount(rows, column_keys[self._columns], n))

    @classmethod
    def of(cls, rows: Floats) -> Self | None:
        """The pattern of NaN in `rows` `(n, d)`, or None if they are complete."""
        mask = np.isnan(rows)
        return cls(mask) if mask.any() else None

    def fill(
        self,
        residuals: Floats,
        precision: Floats,
        noise: Floats = _NOTHING,
        weights: Floats = _NOTHING,
        scatter: Floats | None = None,
    ) -> Floats:
        """Complete C-ordered `residuals` `(n, d)` in place; `kernels.fill_missing` explains the arguments.

        Once filled, a row's distance under `precision` is its marginal distance. Adding the result
        `(n,)` to log det Σ gives the marginal's.
        """
        residuals.reshape(-1)[self._cells] = 0.0
        scatter = np.empty((0, 0)) if scatter is None else scatter
        return fill_missing(
            residuals, self._starts, self._columns, self._order, precision, noise, weights, scatter
        )
