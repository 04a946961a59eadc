"""Statistical disclosure control: what keeps single rows from being read out of a fit.

The methods are the usual ones for published tables: a least count, rounding, and the pooling of small cells.
"""

import numpy as np

from pmdecide._math.arrays import TINY, Bools, Floats, Ints

FEWEST_ROWS = 5  # that a stored number may stand for; a usual threshold for published statistics

_LEAST_STEPS = 8  # of the grid between two rounded ends, so each moves by at most an eighth of their distance
_GRID_OFFSET = 1 / 3  # in steps; typed numbers are often round, and so must not lie on the grid
_ROUNDING = 1e-8  # in arithmetic on indicators, anything smaller is zero
_WEIGHT_BITS = 2  # keep the counts up to four exact, and blur a row's weight by up to a fifth


def are_few(counts: Floats | Ints) -> Bools:
    """Which counts are of some rows, but too few to hide one among."""
    return (counts > 0) & (counts < FEWEST_ROWS)


def power_of_two_below(x: Floats) -> Floats:
    """A step for rounding, which says little of the positive number that it came from."""
    return np.exp2(np.floor(np.log2(x)))


def rounded_outward(ends: Floats, least_steps: int = _LEAST_STEPS) -> Floats:
    """Intervals `(2, d)` that hold `ends`, on a grid of `least_steps` to twice as many steps in each.

    An interval that is empty, a point or unbounded stays as it is.
    """
    width = ends[1] - ends[0]
    has_width = np.isfinite(width) & (width > TINY)
    low, high = ends[:, has_width]
    step = power_of_two_below(width[has_width] / least_steps)
    rounded = ends.copy()
    rounded[0, has_width] = (np.floor(low / step - _GRID_OFFSET) + _GRID_OFFSET) * step
    rounded[1, has_width] = (np.ceil(high / step - _GRID_OFFSET) + _GRID_OFFSET) * step
    return rounded


def levels_to_pool(observations: Ints, totals: Floats) -> Bools:
    """The levels `(L,)` with few `observations`; and the one of greatest weight, if they are few even together.

    A smaller pool could be found again, by taking the other levels from the classes' totals.
    """
    pooled = are_few(observations)
    if pooled.any() and observations[pooled].sum() < FEWEST_ROWS:
        pooled[np.where(pooled, -1, totals).argmax()] = True
    return pooled


def spread_over_pool(counts: Floats, pooled: Bools) -> Floats:
    """`counts` `(K, L)`, with the same mix of classes at all `pooled` levels. Each class keeps its total."""
    if not counts[:, pooled].any():
        return counts
    mantissas, exponents = np.frexp(counts[:, pooled].sum(axis=0))
    sizes = np.ldexp(np.round(np.ldexp(mantissas, _WEIGHT_BITS)), exponents - _WEIGHT_BITS)
    spread = counts.copy()
    spread[:, pooled] = np.outer(counts[:, pooled].sum(axis=1), sizes / sizes.sum())
    return spread


def own_shares(counts: Floats, pooled: Bools) -> Floats:
    """How much of a row counts at its own level, `(L,)`. The rest is spread over the level's pool."""
    totals = counts.sum(axis=0)
    return np.where(pooled, totals / np.maximum(totals[pooled].sum(), TINY), 1.0)


def isolating_weights(x: Bools, labels: Ints) -> Floats | None:
    """Weights `(d,)` on indicators `x` `(d, n)` whose sum is constant within classes but for few rows, if found.

    The products of that sum with other features, which a scatter matrix holds, are of those rows alone.
    Such rows have a leverage of at least one over their number.
    """
    design = np.vstack([x, labels == np.unique(labels)[:, None]]).astype(float)
    weights = np.linalg.pinv(design @ design.T, rtol=_ROUNDING, hermitian=True) @ design
    leverage = np.vecdot(weights.T, design.T)
    for row in np.flatnonzero(leverage > 1 / FEWEST_ROWS + _ROUNDING):
        if np.count_nonzero(np.abs(weights[:, row] @ design) > _ROUNDING) < FEWEST_ROWS:
            return weights[: len(x), row]
    return None
