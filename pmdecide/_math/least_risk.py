"""The Bayes risk ∫ minₐ Σₖ cost(a, k) P(k) p(x | k) dx of fully stated class densities.

`costs` are `(A, K)`. A cell is one combination of the levels of all categorical features.
"""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
from scipy import special

from pmdecide._math.arrays import Floats, Ints
from pmdecide._math.bayes_rule import class_probabilities
from pmdecide._math.blocks import rows_per_block, slices
from pmdecide._math.categorical import add_level_scores, log_level_table
from pmdecide._math.overlap import Pair, overlap
from pmdecide._math.parameters import Parameters

_EDGE = 1e-10  # uniform points keep this far from 0 and 1, where quantile functions are infinite


def cell_probabilities(prevalence: Floats, level_tables: Sequence[Floats]) -> Floats:
    """P(class, cell), `(K, n_cells, S)`, from `prevalence` `(K, S)` and `level_tables` `(K, L, S)`."""
    n_classes, n_draws = prevalence.shape
    cells = prevalence[:, None]
    for table in level_tables:
        cells = (cells[:, :, None] * table[:, None]).reshape(n_classes, -1, n_draws)
    return cells


def discrete_risk(costs: Floats, cells: Floats) -> Floats:
    """The Bayes risk `(S,)` where the cell is all that is observed."""
    return np.tensordot(costs, cells, 1).min(axis=0).sum(axis=0)


def two_class_risk(costs: Floats, cells: Floats, pair: Pair) -> Floats:
    """The Bayes risk `(S,)` of two normal classes.

    It is the cost of acting on the true class, plus one overlap for each change of action.
    """
    _, n_cells, n_draws = cells.shape
    pair_in_each_cell = pair[np.tile(np.arange(n_draws), n_cells)]
    risk = costs.min(axis=0) @ cells.sum(axis=1)
    for before, after in pairwise(_admissible_costs(costs)):
        weight_p, weight_q = np.abs(after - before)[:, None] * cells.reshape(2, -1)
        overlaps = overlap(pair_in_each_cell, weight_p, weight_q)
        risk += overlaps.reshape(n_cells, n_draws).sum(axis=0)
    return risk


def _admissible_costs(costs: Floats) -> list[Floats]:
    """The costs of the actions that are ever best, as the second of two classes grows more probable.

    They are the lower left of the costs' convex hull, found by the monotone chain of Andrew (1979).
    """
    hull: list[Floats] = []
    for point in np.unique(costs, axis=0):
        dominated = bool(hull) and point[1] >= hull[-1][1]
        if dominated:
            continue
        while len(hull) > 1 and not _turns_left(hull[-2], hull[-1], point):
            hull.pop()
        hull.append(point)
    return hull


def _turns_left(start: Floats, corner: Floats, end: Floats) -> bool:
    return bool(np.linalg.det([corner - start, end - start]) > 0)


class SobolPoints:
    """Sets of scrambled Sobol' points (Owen, 1995), to be carried to each class of any draw.

    The sets are independent replicates, so their spread gives a standard error.
    """

    def __init__(self, n_numeric: int, n_factors: int, n_replicates: int, n_points: int) -> None:
        from scipy.stats import qmc  # slow to import

        rng = np.random.default_rng(0)  # the points are part of the method, whatever the seed
        n_dimensions = n_numeric + 1 + n_factors
        replicates = [qmc.Sobol(n_dimensions, rng=rng).random(n_points) for _ in range(n_replicates)]
        uniform = np.vstack(replicates).T.clip(_EDGE, 1 - _EDGE)
        self._n_replicates = n_replicates
        self._normal = special.ndtri(uniform[:n_numeric])
        self._uniform_for_radius = uniform[n_numeric]
        self._uniform_for_levels = uniform[n_numeric + 1 :]
        # Chi-square quantiles are slow, and successive draws often have the same nu.
        self._last_nu = np.inf
        self._last_stretch: Floats = np.ones(1)

    def risk(
        self, costs: Floats, prevalence: Floats, parameters: Parameters, level_tables: Sequence[Floats]
    ) -> Floats:
        """Each replicate's estimate, under one draw: `prevalence` is `(K,)`, and `level_tables` `(K, L)`.

        It averages the conditional risk and counts no errors, so the integrand is continuous.
        """
        density = parameters.density()
        standard = self._normal if parameters.nu is None else self._student_t(parameters.nu[0])
        d, n_points = standard.shape
        least_risks = np.zeros(n_points)
        for k in np.flatnonzero(prevalence).tolist():
            factor = density.factor[density.group(k)]
            for points in slices(n_points, rows_per_block(d + len(prevalence))):
                z = standard[:, points]
                deviations = factor[:, None] * z if parameters.independent else factor @ z
                scores = density.log_density(density.mean[k, :, None] + deviations)
                codes = self._levels_in_class(k, level_tables, points)
                add_level_scores(scores, map(log_level_table, level_tables), codes)
                risks = costs @ class_probabilities(scores, prevalence)
                least_risks[points] += prevalence[k] * risks.min(axis=0)
        return least_risks.reshape(self._n_replicates, -1).mean(axis=1)

    def _student_t(self, nu: float) -> Floats:
        """The points as a standard multivariate Student-t, `(d, n)`."""
        if nu != self._last_nu:
            self._last_nu = nu
            self._last_stretch = np.sqrt(nu / special.chdtri(nu, self._uniform_for_radius))
        return self._normal * self._last_stretch

    def _levels_in_class(self, k: int, level_tables: Sequence[Floats], points: slice) -> list[Ints]:
        """The level of each factor at these points, by inverting its distribution in class k."""
        return [
            np.searchsorted(np.cumsum(table[k, :-1]), uniform[points])
            for table, uniform in zip(level_tables, self._uniform_for_levels, strict=True)
        ]
