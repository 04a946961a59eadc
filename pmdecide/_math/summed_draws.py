"""Draws of each row's log densities under a normal-inverse-gamma with very many features.

A log density is then a sum of so many independent terms that it is all but normal, and its mean and its
variance have closed forms. No mean of a feature is drawn. Each row's draws have exactly those two moments;
rows do not vary together as under joint draws.
"""

import numpy as np
from scipy.special import digamma, polygamma

from pmdecide._math.arrays import Floats, Precision
from pmdecide._math.conjugate import NormalGamma
from pmdecide._math.densities import LOG_2PI
from pmdecide._math.joint_draws import FARTHEST
from pmdecide._math.noise import Noise


class SummedDensity:
    """A `DrawnDensity` for normal classes.

    A cell at a residual r from its posterior mean adds (r√τ − z / √strength)² − log τ + log 2π to the
    deviance, where the precision τ is gamma and z is standard normal.
    """

    def __init__(self, posterior: NormalGamma, n_draws: int, noise: Noise, precision: Precision) -> None:
        shape = posterior.mean.shape
        self._mean = posterior.mean
        self._precision = precision
        self._normals = noise.for_means(n_draws, len(posterior.mean), 1)[:, :, 0].T
        self._unit = np.broadcast_to(np.sqrt(posterior.scale / posterior.dof), shape)
        self._mean_variance = np.broadcast_to(1 / posterior.strength, shape)

        # τ is measured against its mean. One τ for all features does not average out, and so is drawn.
        half_dof = posterior.dof / 2
        if posterior.shared:
            self._common = noise.chi_squares(n_draws, posterior.dof).ravel() / posterior.dof.item()
            moments = [np.zeros(1)] * 3
        else:
            self._common = np.ones(1)
            moments = [1 / half_dof, digamma(half_dof) - np.log(half_dof), polygamma(1, half_dof)]
        self._variance, self._log_mean, self._log_variance = (np.broadcast_to(one, shape) for one in moments)

    def __call__(self, x: Floats) -> Floats:
        is_observed = ~np.isnan(x.T)
        observed = is_observed.astype(float)
        common_part = observed.sum(axis=1, keepdims=True) * (LOG_2PI - np.log(self._common))
        out = np.empty((len(self._mean), len(observed), self._normals.shape[1]), self._precision)
        for k, (mean, unit) in enumerate(zip(self._mean, self._unit, strict=True)):
            squares = np.where(is_observed, (x.T - mean) / unit, 0.0).clip(-FARTHEST, FARTHEST) ** 2
            of_mean = self._mean_variance[k]
            offset = observed @ (of_mean + 2 * np.log(unit) - self._log_mean[k])
            expected = squares.sum(axis=1, keepdims=True) * self._common + offset[:, None] + common_part

            # The covariance of τ and log τ equals the variance of τ.
            from_precisions = (squares * (squares - 2)) @ self._variance[k] + observed @ self._log_variance[k]
            from_means = (
                4 * (squares @ of_mean)[:, None] * self._common + 2 * (observed @ of_mean**2)[:, None]
            )
            sd = np.sqrt(from_precisions[:, None] + from_means)
            out[k] = -0.5 * (expected + sd * self._normals[k])
        return out
