"""The standardised and completed rows that a basis takes."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, reduce
from operator import add
from typing import Self

import numpy as np
from scipy.special import ndtri

from pmdecide._data.dataset import Dataset
from pmdecide._math.arrays import Floats
from pmdecide._math.densities import MultivariateT
from pmdecide._math.missing import MissingPattern
from pmdecide._models.design import Design
from pmdecide._models.gaussian.leave_one_out import EFFORT_FOR_CHOOSING
from pmdecide._models.gaussian.member_spec import MemberSpec
from pmdecide._models.gaussian.priors import PooledPrior
from pmdecide._models.gaussian.statistics import gather_statistics

N_COMPLETIONS = 8  # each costs a prediction, and so many leave an error well below the missing cells' doubt
_COMPLETION_SEED = 0  # the completions are part of the method, whatever the user's seed
_COMPLETING_PRIOR = PooledPrior(1.0, 2.0)
_INDICATOR_UNIT = 0.8  # two levels then lie about as far apart as two values of a number


@dataclass(frozen=True, eq=False)
class Inputs:
    """`density` is one normal for `design`'s matrix in all classes together.

    It never sees a label, so a completed training row is just like a completed new one. `at_expectation`
    puts the missing cells' means in place of the completions.
    """

    design: Design
    density: MultivariateT
    at_expectation: bool = False

    @classmethod
    def of(cls, design: Design, dataset: Dataset) -> Self:
        weights = dataset.labelled_block().weights
        one_class = Dataset(dataset.schema, dataset.classes[:1], dataset.rows, 0 * dataset.labels, weights)
        spec = MemberSpec("shared", design, _COMPLETING_PRIOR)
        statistics, _ = gather_statistics(spec, one_class, effort=EFFORT_FOR_CHOOSING)
        return cls(design, statistics.posterior(spec).typical().density())

    @cached_property
    def _units(self) -> Floats:
        units = np.linalg.norm(self.density.factor[0], axis=1)
        units[len(self.design.numeric) :] = _INDICATOR_UNIT
        return units

    @property
    def variances(self) -> Floats:
        """Of the standardised features, `(d,)`."""
        return (np.linalg.norm(self.density.factor[0], axis=1) / self._units) ** 2

    @cached_property
    def _noise(self) -> Floats:
        """A Latin hypercube `(N_COMPLETIONS, d)` of standard normals, in which each point has its opposite."""
        if self.at_expectation:
            return np.zeros((1, len(self._units)))
        rng = np.random.default_rng(_COMPLETION_SEED)
        n_pairs = N_COMPLETIONS // 2
        sizes = ndtri((n_pairs + 0.5 + np.arange(n_pairs)) / N_COMPLETIONS)
        sizes /= np.sqrt((sizes**2).mean())
        noise = rng.permuted(np.tile(sizes[:, None], len(self._units)), axis=0)
        noise *= rng.choice([-1, 1], noise.shape)
        return np.vstack([noise, -noise])

    def standardised(self, x: Floats) -> Floats:
        """Of a design matrix `(d, n)`."""
        return (x - self.density.mean.T) / self._units[:, None]

    def averaged(self, function: Callable[[Floats], Floats], x: Floats) -> Floats:
        """`function` `(·, n, …)` of the standardised rows of a design matrix, averaged over their completions."""
        is_incomplete = np.isnan(x).any(axis=0)
        if not is_incomplete.any():
            return function(self.standardised(x))
        residuals = np.ascontiguousarray(x.T[is_incomplete] - self.density.mean)
        is_missing = np.isnan(residuals)
        missing = MissingPattern(is_missing)
        _, columns = np.nonzero(is_missing)

        def completed(noise: Floats) -> Floats:
            missing.fill(residuals, self.density.precision[0], noise[columns])
            return (residuals / self._units).T

        if is_incomplete.all():
            return reduce(add, (function(completed(noise)) for noise in self._noise)) / len(self._noise)
        first = self.standardised(x)
        first[:, is_incomplete] = completed(self._noise[0])
        values = function(first)
        total = sum((function(completed(noise)) for noise in self._noise[1:]), values[:, is_incomplete])
        values[:, is_incomplete] = total / len(self._noise)
        return values
