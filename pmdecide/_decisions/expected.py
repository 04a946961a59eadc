"""What the model expects policies to cost, on rows whose classes are unknown."""

import numpy as np

from pmdecide._decisions.policies import Tally
from pmdecide._decisions.prevalence import TargetPrevalence, some_rows
from pmdecide._decisions.problem import Problem
from pmdecide._decisions.uncertain import DRAWS, paired
from pmdecide._math.arrays import Floats, Ints
from pmdecide._math.blocks import in_parallel, rows_per_block, slices
from pmdecide._math.risk import Cell, central_moments, risks_of, skewed_draws

_MOST_DRAWN = 2 * 10**7


class Expected:
    """Each row belongs to each class in part, by its probabilities.

    To stand for a stated population, rows are shared out under their own mix of classes, which is
    estimated; each class is then weighted to its stated share, just as labelled rows would be.
    """

    def __init__(self, problem: Problem, policies: list[Ints], reweight: bool) -> None:
        self._problem, self._policies, self._reweight = problem, policies, reweight
        self._mix = TargetPrevalence.estimated(problem.predictions) if reweight else problem.assumed
        self._members = (
            problem.predictions.probabilities(self._mix.shares) if reweight else problem.probabilities
        )
        totals = self._members.sum(axis=1)
        self.own_shares = totals / len(problem.chosen)
        self._shares = problem.prevalence if reweight and problem.prevalence is not None else self.own_shares
        self._class_weights = self._shares / np.maximum(totals, 1e-300)

    def masses(self, rows: slice = slice(None)) -> Floats:
        """The share of the population `(K, rows)` that each row stands for in each class."""
        return self._members[:, rows] * self._class_weights[:, None]

    def _moments(self, rows: slice) -> Floats:
        """Summed over these rows, `(3, J)`: the mean cost, and its next two moments."""
        n = len(self._problem.chosen)
        masses = self.masses(rows) * n
        risks = [self._problem.costs.risks(masses, rows, power) for power in (1, 2, 3)]
        if not self._reweight:  # these very rows: only their classes are left to chance
            risks[1:] = central_moments(*risks)
        varying = [[risks_of(one, actions[rows]).sum() for actions in self._policies[:2]] for one in risks]
        return np.hstack([varying, [one.sum(axis=1) for one in risks]]) / n

    def _means(self, members: Floats, rows: Ints, shares: Floats, noise: dict[Cell, Floats]) -> Floats:
        """Each policy's mean cost `(J, S)`, for `members` `(K, rows, S)`."""
        totals = members.sum(axis=1, dtype=float)
        weights = (
            shares / np.maximum(totals, 1e-300) if self._reweight else np.full_like(totals, 1 / len(rows))
        )
        taken = np.array([actions[rows] for actions in self._policies])
        means = np.zeros((len(taken), members.shape[-1]))
        for k, own in enumerate(members):
            masses = own * weights[k]
            means += self._problem.costs.of(taken, np.array(k), rows) @ masses
            for (action, label), deviations in noise.items():
                if label == k:
                    means += (taken == action) @ masses * deviations
        return means

    def _deviations(self, rng: np.random.Generator) -> Floats:
        """Draws `(J, S)` of how far each expected cost may be from its estimate."""
        problem, n = self._problem, len(self._problem.chosen)
        rows, size = some_rows(n, len(self._shares)), problem.n_draws
        width = max(size, DRAWS) if self._reweight else size
        kept = np.arange(0, width, -(-len(self._shares) * len(rows) * width // _MOST_DRAWN))
        members = np.empty((len(self._shares), len(rows), len(kept)), np.float32 if size > 1 else float)
        for part in slices(len(rows), problem.rows_per_draw_block()):
            members[:, part] = problem.draws(rows[part], True, self._mix)[..., kept % size]
        if self._reweight:  # the rows are a sample of the population: a Bayesian bootstrap of them
            members *= 1 + np.sqrt(len(rows) / n) * (rng.standard_exponential(members.shape[1:]) - 1)
        shares, drawn = self._shares[:, None], problem.assumed.draws
        noise = {cell: draws[kept % size] for cell, draws in problem.costs.noise(size).items()}
        means = self._means(
            members, rows, shares if drawn is None else paired(drawn, size)[:, kept % size], noise
        )
        return means - self._means(self._members[:, rows, None], rows, shares, {})

    def tally(self) -> Tally:
        problem, n, rng = self._problem, len(self._problem.chosen), np.random.default_rng(0)
        blocks = slices(n, rows_per_block(max(problem.costs.fixed.shape)))
        costs, variance, third = np.sum(list(in_parallel(self._moments, blocks)), axis=0)
        if self._reweight:
            variance, third = central_moments(costs, variance, third)
        expected = costs[:, None] + self._deviations(rng)
        batch = paired(expected, DRAWS) + skewed_draws(variance / n, third / n**2, DRAWS, rng)
        counts = np.array([np.bincount(problem.chosen, own, len(problem.actions)) for own in self._members])
        return Tally(costs, expected, expected - expected[0], batch, counts.T * self._class_weights * n)
