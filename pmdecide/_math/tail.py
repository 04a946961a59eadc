"""From a row's distance to the share of genuine rows that lie at least as far out.

Under a Student-t, a squared distance over its number of cells has an F distribution. Fitting that one's scale and
tails puts rows with different numbers of cells on one footing. What it still gets wrong is mended by the ranks of
rows that were left out, as in conformal prediction (Vovk, Gammerman and Shafer, 2005).
"""

from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

import numpy as np
from scipy import special

from pmdecide._math.arrays import TINY, Floats

NORMAL_DOF = 1e6  # as good as infinite

_DOFS = np.append(np.geomspace(2, 200, 15), NORMAL_DOF)
_MATCHED_SHARE = 0.05  # beside the median, the F distribution matches the distance that so many rows exceed
_KNOT_SHARES = np.array([0.95, 0.85, 0.7, 0.5, 0.3, 0.2, 0.1, 0.05, 0.02, 0.01, 0.005])
_ROWS_BEYOND_A_KNOT = 4
_LEAST_ROWS = 20  # fewer show no tails
_MOST_LOG_STEP = 3.0  # by which one row may pull the scale


class Remoteness(NamedTuple):
    """Each row's `squared` distance from its nearest class, over `size` cells, and that class's `dof`; all `(n,)`."""

    squared: Floats
    size: Floats
    dof: Floats


@dataclass(frozen=True, eq=False)
class Tail:
    """Distances are `scale` times those of a Student-t with at most `dof` degrees of freedom.

    Where that one's surprisal, −log P(further out), is at one of the `knots`, the true one is in `surprisals`.
    """

    scale: float = 1.0
    dof: float = NORMAL_DOF
    knots: Floats = field(default_factory=lambda: np.empty(0))
    surprisals: Floats = field(default_factory=lambda: np.empty(0))

    @classmethod
    def of(cls, left_out: Remoteness, weights: Floats) -> Self:
        """From rows that played no part in their own distances. `weights` `(n,)` count their repeats."""
        if len(weights) < _LEAST_ROWS:
            return cls(max(cls()._median_ratio(left_out, weights), 1.0))
        candidates = [cls(cls(dof=dof)._median_ratio(left_out, weights), dof) for dof in _DOFS]
        misfits = [
            abs(_quantiles(tail._nominal(left_out), weights, 1 - _MATCHED_SHARE) + np.log(_MATCHED_SHARE))
            for tail in candidates
        ]
        tail = candidates[int(np.argmin(misfits))]
        shares = _KNOT_SHARES[_KNOT_SHARES * len(weights) >= _ROWS_BEYOND_A_KNOT]
        # Rounded, so that a knot is no one row's own distance.
        knots = _quantiles(tail._nominal(left_out), weights, 1 - shares).round(2)
        knots, first = np.unique(knots, return_index=True)
        return replace(tail, knots=knots[knots > 0], surprisals=-np.log(shares[first])[knots > 0])

    def with_more(self, left_out: Remoteness, share: float) -> Self:
        """With further rows, which are this `share` of all. Few can move only the scale."""
        if share >= 1 / 2 and len(left_out.squared) >= _LEAST_ROWS:
            return self.of(left_out, np.ones(len(left_out.squared)))
        steps = np.log(self._ratios(left_out) / self.scale + TINY).clip(-_MOST_LOG_STEP, _MOST_LOG_STEP)
        return replace(self, scale=self.scale * float(np.exp(share * steps.mean())))

    def shares_beyond(self, rows: Remoteness) -> Floats:
        """`(n,)`. Past the last knot, the tail falls no faster than it has up to there."""
        nominal = self._nominal(rows)
        if not len(self.knots):
            return np.exp(-nominal)
        slope = min(self.surprisals[-1] / self.knots[-1], 1.0)
        beyond = slope * np.maximum(nominal - self.knots[-1], 0.0)
        return np.exp(-np.interp(nominal, np.append(0, self.knots), np.append(0, self.surprisals)) - beyond)

    def _nominal(self, rows: Remoteness) -> Floats:
        """The surprisals `(n,)` under the F distribution; zero for a row with no cells."""
        size = np.where(rows.size > 0, rows.size, 1.0)
        shares = special.fdtrc(size, np.minimum(rows.dof, self.dof), rows.squared / (self.scale * size))
        return -np.log(np.where(rows.size > 0, shares, 1.0) + TINY)

    def _ratios(self, rows: Remoteness) -> Floats:
        """Each squared distance over its median at a scale of one, `(n,)`, by Wilson and Hilferty (1931)."""
        size = np.maximum(rows.size, 1)
        median = ((1 - 2 / (9 * size)) / (1 - 2 / (9 * np.clip(rows.dof, 1, self.dof)))) ** 3
        return rows.squared / (size * median)

    def _median_ratio(self, rows: Remoteness, weights: Floats) -> float:
        ratios = self._ratios(rows)
        # In a table of few patterns, most rows may lie at the very centre.
        return float(_quantiles(ratios, weights, 1 / 2)) or float(np.average(ratios, weights=weights)) or 1.0


def _quantiles(values: Floats, weights: Floats, levels: Floats | float) -> Floats:
    """Such that a further row falls below them with these chances: the i-th of n has the level i / (n + 1)."""
    order = np.argsort(values)
    ranks = weights[order].cumsum()
    return np.asarray(np.interp(levels, ranks / (ranks[-1] + weights.mean()), values[order]))
