"""The Bayes risk ∫ minₐ Σₖ cost(a, k) P(k) p(x | k) dx of fully stated class densities."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
from scipy import special

from pmdecide._math.arrays import Floats
from pmdecide._math.bayes_rule import class_probabilities
from pmdecide._math.blocks import rows_per_block, slices
from pmdecide._math.categorical import add_level_scores, log_level_table
from pmdecide._math.overlap import Pair, overlap
from pmdecide._math.parameters import Parameters


def cell_probabilities(prevalence: Floats, tables: Sequence[Floats]) -> Floats:
    """P(class, combination of levels), `(K, C, S)`, from `prevalence` `(K, S)` and `tables` `(K, L, S)`."""
    cells = prevalence[:, None]
    for table in tables:
        cells = (cells[:, :, None] * table[:, None]).reshape(len(cells), -1, cells.shape[-1])
    return cells


def discrete_risk(costs: Floats, cells: Floats) -> Floats:
    """`(S,)`, where the levels are all that is observed."""
    return np.tensordot(costs, cells, 1).min(axis=0).sum(axis=0)


def _frontier(costs: Floats) -> list[Floats]:
    """The costs of the actions that are ever best, as the second of two classes grows more probable."""
    hull: list[Floats] = []
    for point in np.unique(costs, axis=0):
        if hull and point[1] >= hull[-1][1]:
            continue
        while len(hull) > 1 and np.linalg.det([hull[-1] - hull[-2], point - hull[-2]]) <= 0:
            hull.pop()
        hull.append(point)
    return hull


def two_class_risk(costs: Floats, cells: Floats, pair: Pair) -> Floats:
    """`(S,)`: the cost of acting on the true class, plus one overlap for each change of action."""
    _, n_cells, n_draws = cells.shape
    risk, each = costs.min(axis=0) @ cells.sum(axis=1), pair[np.tile(np.arange(n_draws), n_cells)]
    for before, after in pairwise(_frontier(costs)):
        weights = np.abs(after - before)[:, None] * cells.reshape(2, -1)
        risk += overlap(each, *weights).reshape(n_cells, n_draws).sum(axis=0)
    return risk


class Points:
    """`replicates` scrambled Sobol' sets of `size` points, to be carried to each class of any draw."""

    def __init__(self, d: int, n_tables: int, replicates: int, size: int) -> None:
        from scipy.stats import qmc

        rng = np.random.default_rng(0)  # the points are part of the method, whatever the seed
        sets = [qmc.Sobol(d + 1 + n_tables, rng=rng).random(size) for _ in range(replicates)]
        uniform = np.vstack(sets).T.clip(1e-10, 1 - 1e-10)
        self._normal, self._radial, self._levels = special.ndtri(uniform[:d]), uniform[d], uniform[d + 1 :]
        self._replicates = replicates
        self._stretch: tuple[float, Floats] = (np.inf, np.ones(1))

    def _standard(self, nu: Floats | None) -> Floats:
        if nu is None:
            return self._normal
        if self._stretch[0] != nu[0]:
            self._stretch = nu[0], np.sqrt(nu[0] / special.chdtri(nu[0], self._radial))
        return self._normal * self._stretch[1]

    def risk(self, costs: Floats, prevalence: Floats, one: Parameters, tables: Sequence[Floats]) -> Floats:
        """An estimate from each replicate, under `one` draw with `prevalence` `(K,)` and `tables` `(K, L)`.

        It averages the conditional risk and counts no errors, so the integrand is continuous.
        """
        density, standard = one.density(), self._standard(one.nu)
        (d, n), least = standard.shape, np.zeros(standard.shape[1])
        for k in np.flatnonzero(prevalence).tolist():
            factor = density.factor[density.group(k)]
            for rows in slices(n, rows_per_block(d + len(prevalence))):
                z = standard[:, rows]
                x = density.mean[k, :, None] + (factor[:, None] * z if one.independent else factor @ z)
                scores = density.log_density(x)
                codes = [
                    np.searchsorted(np.cumsum(table[k, :-1]), uniform[rows])
                    for table, uniform in zip(tables, self._levels, strict=True)
                ]
                add_level_scores(scores, map(log_level_table, tables), codes)
                least[rows] += prevalence[k] * (costs @ class_probabilities(scores, prevalence)).min(axis=0)
        return least.reshape(self._replicates, -1).mean(axis=1)
