"""The intervals of a line on which each action is chosen, found by a grid and bisection."""

from collections.abc import Callable

import numpy as np

from pmdecide._math.arrays import Floats, Ints

_GRID_POINTS = 8000  # for all classes together; they lie under 1% of a standard deviation apart for two
_LEAST_POINTS_PER_CLASS = 101  # however many classes there are
_REACH = 12  # the grid ends sinh(12), or 80,000, standard deviations from each class's centre
_BISECTIONS = 60  # more than a double has bits
_SLIVER = 1e-9  # of the width of the grid's middle; a narrower region is rounding error
_MIDDLE = (0.47, 0.53)  # the quantiles of the grid between which its middle lies


def grid_offsets(n_classes: int) -> Floats:
    """Distances from a class's centre in standard deviations: zero, dense near it, and sparse far away."""
    n_points = max(_LEAST_POINTS_PER_CLASS, _GRID_POINTS // n_classes)
    if n_points % 2 == 0:
        n_points += 1
    return np.sinh(np.linspace(-_REACH, _REACH, n_points))


def find_regions(choose: Callable[[Floats], Ints], grid: Floats) -> tuple[Floats, Ints]:
    """The places where the action changes, and the actions from left to right.

    `choose` gives the action at each of some points. A region between two neighbours of the rising `grid`
    is missed if they have the same action.
    """
    chosen = choose(grid)
    for _ in range(_BISECTIONS):
        before_change = np.flatnonzero(np.diff(chosen))
        if not len(before_change):
            break
        middles = (grid[before_change] + grid[before_change + 1]) / 2
        grid = np.insert(grid, before_change + 1, middles)
        chosen = np.insert(chosen, before_change + 1, choose(middles))
    return _without_slivers(grid, chosen)


def _without_slivers(grid: Floats, chosen: Ints) -> tuple[Floats, Ints]:
    """Rounding can make the action flicker right at a change, or where two classes only touch."""
    before_change = np.flatnonzero(np.diff(chosen))
    starts = np.append(-np.inf, grid[before_change])
    actions = chosen[np.append(0, before_change + 1)]

    low, high = np.quantile(grid, _MIDDLE)
    wide = np.diff(starts, append=np.inf) > _SLIVER * (high - low)
    starts = starts[wide]
    actions = actions[wide]

    changes = np.flatnonzero(np.diff(actions)) + 1
    return starts[changes], actions[np.append(0, changes)]
