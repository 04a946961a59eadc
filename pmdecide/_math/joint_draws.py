"""Log densities of a block of rows under every parameter draw, as matrix products.

A squared distance is linear in the monomials of x. They are taken after centring and whitening by
the draws' average, so no large terms cancel and single precision is enough.
"""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from pmdecide._math.arrays import Floats, Precision
from pmdecide._math.blocks import for_blocks, rows_per_block
from pmdecide._math.densities import (
    LOG_2PI,
    MultivariateT,
    inverse_factors,
    log_determinants,
    radial_log_density,
)
from pmdecide._math.kernels import marginal_corrections
from pmdecide._math.missing import MissingPattern
from pmdecide._math.parameters import Parameters

type DrawnDensity = Callable[[Floats], Floats]
"""From rows `(d, n)` to log p(x | class, draw), a new array `(K, n, S)`."""

FARTHEST = 1e12  # in standard deviations; keeps squares inside single precision


def joint_density(parameters: Parameters, precision: Precision = np.float64) -> DrawnDensity:
    if parameters.mean.shape[-1] == 0:
        return lambda x: np.zeros((parameters.mean.shape[1], x.shape[1], len(parameters)), precision)
    return (_Independent if parameters.independent else _Correlated)(parameters, precision)


class _Independent:
    def __init__(self, parameters: Parameters, precision: Precision) -> None:
        mean = parameters.mean
        sd = np.broadcast_to(parameters.factor, mean.shape)
        self._nu, self._precision = parameters.nu, precision
        self._centre, self._unit = np.median(mean[:64], axis=0), np.median(sd[:64], axis=0)
        self._terms, self._log_variances = [], []
        for k, (centre, unit) in enumerate(zip(self._centre, self._unit, strict=True)):
            shift, weight = (mean[:, k] - centre) / unit, (unit / sd[:, k]) ** 2
            terms, log_variance = [weight, -2 * weight * shift, weight * shift**2], 2 * np.log(sd[:, k])
            if self._nu is None:
                terms = [-0.5 * terms[0], -0.5 * terms[1], -0.5 * (terms[2] + log_variance + LOG_2PI)]
            else:
                self._log_variances.append(log_variance.T)
            self._terms.append(np.hstack(terms).T.astype(precision))

    def __call__(self, x: Floats) -> Floats:
        present = ~np.isnan(x.T)
        out = np.empty((len(self._terms), x.shape[1], self._terms[0].shape[1]), self._precision)
        for k, terms in enumerate(self._terms):
            z = np.where(present, (x.T - self._centre[k]) / self._unit[k], 0.0).clip(-FARTHEST, FARTHEST)
            np.matmul(np.hstack([z**2, z, present], dtype=self._precision), terms, out=out[k])
            if self._nu is not None:
                log_det, observed = present @ self._log_variances[k], present.sum(axis=1, keepdims=True)
                radial_log_density(out[k], log_det, observed, self._nu[None])
        return out


class _Correlated:
    def __init__(self, parameters: Parameters, precision: Precision) -> None:
        self._parameters, self._precision = parameters, precision
        mean, factor = parameters.mean, parameters.factor
        n_draws, n_classes, d = mean.shape
        self._shared = factor.shape[1] < n_classes
        # Classes that share a covariance share one centre too, so large terms may cancel after all.
        self._number: Precision = np.float64 if self._shared else precision
        self._average = MultivariateT(np.median(mean[:64], axis=0), np.median(factor[:64], axis=0))
        self._pairs = np.triu_indices(d)
        self._log_det = log_determinants(factor).T
        gaussian = parameters.nu is None
        sign, doubled = -0.5 if gaussian else 1.0, np.where(self._pairs[0] == self._pairs[1], 1.0, 2.0)
        self._quadratic = np.empty((len(doubled) * self._shared, n_draws), self._number)
        self._terms = np.empty((n_classes, d + 1 + len(doubled) * (not self._shared), n_draws), self._number)
        average_whitener = self._average.whitener

        def prepare(draws: slice) -> None:
            for k, terms in enumerate(self._terms[:, :, draws]):
                if (g := self._average.group(k)) == k:
                    whitener = inverse_factors(average_whitener[g] @ factor[draws, g])
                    inverse = np.ascontiguousarray(whitener.mT) @ whitener
                    quadratic = self._quadratic[:, draws] if self._shared else terms[d + 1 :]
                    quadratic[:] = (inverse[:, self._pairs[0], self._pairs[1]] * (sign * doubled)).T
                shift = (mean[draws, k] - self._average.mean[g]) @ average_whitener[g].T
                pull = np.einsum("sij,sj->si", inverse, shift)
                constant = np.vecdot(pull, shift) + (
                    self._log_det[g, draws] + d * LOG_2PI if gaussian else 0.0
                )
                terms[:d], terms[d] = -2 * sign * pull.T, sign * constant

        for_blocks(prepare, n_draws, rows_per_block(d * d, 2**18, least=1))

    @cached_property
    def _for_gaps(self) -> tuple[Floats, list[Floats], list[Floats]]:
        """Units `(G, d)` in which precisions are near one; the precisions; their products with the means."""
        average, parameters = self._average, self._parameters
        units = 1 / np.sqrt(np.diagonal(average.precision, axis1=1, axis2=2))
        precisions, pulls = [], []
        for k, centre in enumerate(average.mean):
            g = average.group(k)
            if g == k:
                whitener = inverse_factors(parameters.factor[:, g]) * units[g]
                precisions.append(np.ascontiguousarray((whitener.mT @ whitener).transpose(1, 2, 0)))
            shift = (parameters.mean[:, k] - centre) / units[g]
            pulls.append(np.ascontiguousarray(np.einsum("ijs,sj->is", precisions[g], shift)))
        return units, precisions, pulls

    def __call__(self, x: Floats) -> Floats:
        (d, n), nu, average = x.shape, self._parameters.nu, self._average
        missing = np.ascontiguousarray(np.isnan(x.T))
        gaps = MissingPattern(missing) if missing.any() else None
        incomplete = np.flatnonzero(missing.any(axis=1))
        absent = missing.sum(axis=1, keepdims=True) if gaps else np.zeros((1, 1), int)
        out = np.empty((len(self._terms), n, len(self._parameters)), self._number)
        for k, terms in enumerate(self._terms):
            g = average.group(k)
            if g == k:
                residuals = np.ascontiguousarray(x.T - average.mean[g])
                z: Floats = (
                    average.whiten(residuals, g, gaps)[0].clip(-FARTHEST, FARTHEST).astype(self._number)
                )
                monomials = np.hstack(
                    [z, np.ones((n, 1), z.dtype), z[:, self._pairs[0]] * z[:, self._pairs[1]]]
                )
                common = monomials[:, d + 1 :] @ self._quadratic if self._shared else None
            np.matmul(monomials[:, : len(terms)], terms, out=out[k])
            if common is not None:
                out[k] += common
            log_det = self._log_det[g]
            if gaps:
                units, precisions, pulls = self._for_gaps
                own = (residuals[incomplete] + average.mean[g] - average.mean[k]) / units[g]
                own = own.clip(-FARTHEST, FARTHEST)
                drops, factors = marginal_corrections(own, missing[incomplete], precisions[g], pulls[k])
                change = np.log(factors, out=factors) - 2 * (missing[incomplete] @ np.log(units[g]))[:, None]
                if nu is None:
                    out[k, incomplete] += 0.5 * (drops - change + absent[incomplete] * LOG_2PI)
                else:
                    out[k, incomplete] -= drops
                    log_det = np.tile(log_det, (n, 1))
                    log_det[incomplete] += change
            if nu is not None:
                radial_log_density(np.maximum(out[k], 0, out=out[k]), log_det, d - absent, nu[None])
        return out
