"""The posterior predictive density from draws alone, without the noise of a plain average.

The average of p(x | draw) is right, but with many features a handful of draws carry all its
weight. The conjugate distribution with the draws' moments has a Student-t predictive that is steady,
and right if the posterior is near conjugate. Each row and class gets the average where its effective
number of draws is large, and the Student-t where that collapses.
"""

from functools import cached_property

import numpy as np

from pmdecide._math.arrays import CovarianceType, Floats
from pmdecide._math.blocks import rows_per_block, slices
from pmdecide._math.jackknife import part_starts, pseudo_values, with_parts_left_out
from pmdecide._math.joint_draws import DrawnDensity, joint_density
from pmdecide._math.matched_conjugate import matched_conjugates
from pmdecide._math.parameters import Parameters

_EVEN_DRAWS = 150.0  # the effective number of draws at which both estimates count alike
_LEAST_LOG_WEIGHT = -300  # of a draw against the heaviest; the square of its weight does not underflow
_BLOCK_CELLS = 2**20  # 8 MB of densities at a time
_LEAST_BLOCK_ROWS = 4  # a row under all draws is already enough work to hide Python's overhead


class DrawnPredictive:
    """The predictive density of each class, with its Monte Carlo error.

    Attributes:
        nearest: The conjugate distribution that matches all the draws.
        nu: For Student-t classes, the harmonic mean of the draws' degrees of freedom.
    """

    def __init__(self, parameters: Parameters, covariance_type: CovarianceType) -> None:
        self._parameters = parameters
        self._part_starts = part_starts(len(parameters))
        part_sizes = np.diff(self._part_starts, append=len(parameters))
        self._n_draws = with_parts_left_out(part_sizes.astype(float))

        conjugates = matched_conjugates(parameters, covariance_type)
        nus = self._harmonic_mean_nus()
        self._matched = [conjugate.predictive(nu) for conjugate, nu in zip(conjugates, nus, strict=True)]
        self.nearest = conjugates[0]
        self.nu = nus[0]

    @cached_property
    def by_draw(self) -> DrawnDensity:
        """The log density under each draw."""
        return joint_density(self._parameters)

    def log_density(self, x: Floats) -> Floats:
        """log p(x | class), `(K, n)`, at `x` `(d, n)`."""
        return self._estimates(x, 1)[..., 0]

    def replicates(self, x: Floats) -> Floats:
        """`(K, n, B)` values of `log_density` that vary as if each came from one part of the draws alone."""
        return pseudo_values(self._estimates(x, len(self._matched)))

    def _sums(self, values: Floats) -> Floats:
        """Along the last axis: the sum over all draws, and then over all but each part."""
        return with_parts_left_out(np.add.reduceat(values, self._part_starts, axis=-1))

    def _harmonic_mean_nus(self) -> list[float | None]:
        if self._parameters.nu is None:
            return [None] * len(self._n_draws)
        return list(self._n_draws / self._sums(1 / self._parameters.nu))

    def _estimates(self, x: Floats, n_estimates: int) -> Floats:
        """The log density `(K, n, n_estimates)`: from all draws, and then from all but each part."""
        estimates = np.stack([density.log_density(x) for density in self._matched[:n_estimates]], axis=-1)
        size = rows_per_block(len(estimates) * len(self._parameters), _BLOCK_CELLS, _LEAST_BLOCK_ROWS)
        for rows in slices(x.shape[1], size):
            log_average, trust = self._average(x[:, rows], n_estimates)
            change = log_average - estimates[:, rows]
            # A far row's average may lie thousands of nats too low, so even a little trust must not count it.
            estimates[:, rows] += trust * np.maximum(change, -1 / (1 - trust))
        return estimates

    def _average(self, x: Floats, n_estimates: int) -> tuple[Floats, Floats]:
        """The log of the mean density over the draws, and the trust in it, from 0 to 1; as `_estimates`.

        The trust grows with the effective sample size of Kish (1965), (Σw)² / Σw².
        """
        log_weights = self.by_draw(x)
        peak = log_weights.max(axis=-1, keepdims=True)
        log_weights -= peak
        np.maximum(log_weights, _LEAST_LOG_WEIGHT, out=log_weights)
        weights = np.exp(log_weights, out=log_weights)
        total = self._sums(weights)[..., :n_estimates]
        total_of_squares = self._sums(np.square(weights, out=weights))[..., :n_estimates]

        log_average = peak + np.log(total / self._n_draws[:n_estimates])
        shortage = _EVEN_DRAWS * total_of_squares / total**2
        return log_average, 1 / (1 + shortage**2)
