"""Log densities of a block of rows under every parameter draw, as matrix products.

A squared distance is linear in the monomials of x. They are taken after centring and whitening by
a central value of the draws, so no large terms cancel and single precision is enough.

For normal classes the coefficients give the log density itself. For Student-t classes they give the
squared distance, which is then turned into the log density.
"""

from collections.abc import Callable, Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np

from pmdecide._math.arrays import Bools, Floats, Ints, Precision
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

_CENTRAL_DRAWS = 64  # the median of so many is central enough to whiten by
_CELLS_PER_TASK = 2**18  # of the matrices that one thread inverts at a time; they stay in the cache


def joint_density(parameters: Parameters, precision: Precision = np.float64) -> DrawnDensity:
    """The log density under each of these draws. Missing cells are integrated out."""
    n_draws, n_classes, d = parameters.mean.shape
    if d == 0:
        return lambda x: np.zeros((n_classes, x.shape[1], n_draws), precision)
    if parameters.independent:
        return _IndependentDensity(parameters, precision)
    return _CorrelatedDensity(parameters, precision)


def _central(draws: Floats) -> Floats:
    return np.median(draws[:_CENTRAL_DRAWS], axis=0)


class _IndependentDensity:
    """Each feature has the monomials z², z and 1, which are all zero where its cell is missing."""

    def __init__(self, parameters: Parameters, precision: Precision) -> None:
        mean = parameters.mean
        sd = np.broadcast_to(parameters.factor, mean.shape)
        self._nu = parameters.nu
        self._precision = precision
        self._n_draws = len(parameters)
        self._centre = _central(mean)
        self._unit = _central(sd)
        self._coefficients: list[Floats] = []  # (3d, S) for each class
        self._log_variances: list[Floats] = []  # (d, S) for each Student-t class

        for k, (centre, unit) in enumerate(zip(self._centre, self._unit, strict=True)):
            shift = (mean[:, k] - centre) / unit
            weight = (unit / sd[:, k]) ** 2
            log_variance = 2 * np.log(sd[:, k])
            linear = -2 * weight * shift
            constant = weight * shift**2
            if self._nu is None:
                coefficients = np.hstack([weight, linear, constant + log_variance + LOG_2PI])
                coefficients *= -0.5
            else:
                coefficients = np.hstack([weight, linear, constant])
                self._log_variances.append(log_variance.T)
            self._coefficients.append(coefficients.T.astype(precision))

    def __call__(self, x: Floats) -> Floats:
        observed = ~np.isnan(x.T)
        out = np.empty((len(self._coefficients), x.shape[1], self._n_draws), self._precision)
        for k, coefficients in enumerate(self._coefficients):
            z = np.where(observed, (x.T - self._centre[k]) / self._unit[k], 0.0).clip(-FARTHEST, FARTHEST)
            monomials = np.hstack([z**2, z, observed], dtype=self._precision)
            np.matmul(monomials, coefficients, out=out[k])
            if self._nu is not None:
                log_det = observed @ self._log_variances[k]
                radial_log_density(out[k], log_det, observed.sum(axis=1, keepdims=True), self._nu[None])
        return out


class _NaturalParameters(NamedTuple):
    """Each draw's Σ⁻¹ and Σ⁻¹μ, about the central means and in `units` that bring Σ⁻¹ near one."""

    units: Floats  # (G, d)
    precisions: list[Floats]  # (d, d, S) for each covariance
    pulls: list[Floats]  # (d, S) for each class


class _CorrelatedDensity:
    """The monomials are z, 1 and the products zᵢzⱼ for i ≤ j, in that order.

    Missing cells are first filled in under the central parameters, and each draw is then corrected to
    its own marginal density.
    """

    def __init__(self, parameters: Parameters, precision: Precision) -> None:
        n_draws, n_classes, d = parameters.mean.shape
        self._parameters = parameters
        self._shared = parameters.factor.shape[1] < n_classes
        # Classes that share a covariance share one centre too, so large terms may cancel after all.
        self._precision: Precision = np.float64 if self._shared else precision
        self._central = MultivariateT(_central(parameters.mean), _central(parameters.factor))
        self._whitener = self._central.whitener
        self._log_det = log_determinants(parameters.factor).T
        self._pairs = np.triu_indices(d)

        # Under a shared covariance the products have the same coefficients in all classes.
        n_products = len(self._pairs[0])
        n_shared = n_products if self._shared else 0
        self._shared_coefficients = np.empty((n_shared, n_draws), self._precision)
        self._coefficients = np.empty((n_classes, d + 1 + n_products - n_shared, n_draws), self._precision)
        for_blocks(self._fill_coefficients, n_draws, rows_per_block(d * d, _CELLS_PER_TASK, least=1))

    def _groups(self) -> Iterator[tuple[int, range]]:
        """The position of each covariance, and those of the classes that have it."""
        n_classes = len(self._coefficients)
        if self._shared:
            yield 0, range(n_classes)
        else:
            for k in range(n_classes):
                yield k, range(k, k + 1)

    def _fill_coefficients(self, draws: slice) -> None:
        parameters = self._parameters[draws]
        d = parameters.mean.shape[-1]
        normal = parameters.nu is None
        scale = -0.5 if normal else 1.0
        i, j = self._pairs
        multiplicity = np.where(i == j, 1.0, 2.0)

        for group, classes in self._groups():
            whitener = inverse_factors(self._whitener[group] @ parameters.factor[:, group])
            inverse = np.ascontiguousarray(whitener.mT) @ whitener
            quadratic = self._shared_coefficients if self._shared else self._coefficients[group, d + 1 :]
            quadratic[:, draws] = (inverse[:, i, j] * (scale * multiplicity)).T
            for k in classes:
                shift = (parameters.mean[:, k] - self._central.mean[group]) @ self._whitener[group].T
                pull = np.einsum("sij,sj->si", inverse, shift)
                constant = np.vecdot(pull, shift)
                if normal:
                    constant += self._log_det[group, draws] + d * LOG_2PI
                self._coefficients[k, :d, draws] = -2 * scale * pull.T
                self._coefficients[k, d, draws] = scale * constant

    def __call__(self, x: Floats) -> Floats:
        d, n_rows = x.shape
        missing = np.ascontiguousarray(np.isnan(x.T))
        pattern = MissingPattern(missing) if missing.any() else None
        n_classes, n_own, n_draws = self._coefficients.shape
        out = np.empty((n_classes, n_rows, n_draws), self._precision)

        for group, classes in self._groups():
            residuals = np.ascontiguousarray(x.T - self._central.mean[group])
            white, _ = self._central.whiten(residuals, group, pattern)  # this also completes `residuals`
            monomials = self._monomials(white)
            shared_part = monomials[:, n_own:] @ self._shared_coefficients if self._shared else None
            for k in classes:
                np.matmul(monomials[:, :n_own], self._coefficients[k], out=out[k])
                if shared_part is not None:
                    out[k] += shared_part
                if pattern is None:
                    self._finish(out[k], self._log_det[group], np.array([[d]]))
                else:
                    self._finish_marginal(out[k], k, residuals, missing)
        return out

    def _monomials(self, white: Floats) -> Floats:
        z: Floats = white.clip(-FARTHEST, FARTHEST).astype(self._precision)
        i, j = self._pairs
        return np.hstack([z, np.ones((len(z), 1), z.dtype), z[:, i] * z[:, j]])

    def _finish(self, values: Floats, log_det: Floats, n_observed: Ints) -> None:
        """Turn a Student-t class's squared distances `(n, S)` into log densities, in place."""
        nu = self._parameters.nu
        if nu is not None:
            np.maximum(values, 0, out=values)
            radial_log_density(values, log_det, n_observed, nu[None])

    def _finish_marginal(self, values: Floats, k: int, residuals: Floats, missing: Bools) -> None:
        """Turn class k's `values` `(n, S)` at completed rows into log densities of the observed cells."""
        n_rows, d = missing.shape
        n_missing = missing.sum(axis=1, keepdims=True)
        incomplete = np.flatnonzero(n_missing)
        distance_drop, log_det_change = self._corrections(k, residuals[incomplete], missing[incomplete])
        if self._parameters.nu is None:
            values[incomplete] += 0.5 * (distance_drop - log_det_change + n_missing[incomplete] * LOG_2PI)
            return
        values[incomplete] -= distance_drop
        log_det = np.tile(self._log_det[self._central.group(k)], (n_rows, 1))
        log_det[incomplete] += log_det_change
        self._finish(values, log_det, d - n_missing)

    def _corrections(self, k: int, residuals: Floats, missing: Bools) -> tuple[Floats, Floats]:
        """How far the squared distance falls, and log det Σ rises, without the `missing` cells; `(n, S)`."""
        units, precisions, pulls = self._natural_parameters
        group = self._central.group(k)
        centres = self._central.mean
        z = ((residuals + centres[group] - centres[k]) / units[group]).clip(-FARTHEST, FARTHEST)
        distance_drop, det_ratio = marginal_corrections(z, missing, precisions[group], pulls[k])
        log_units = missing @ np.log(units[group])
        return distance_drop, np.log(det_ratio, out=det_ratio) - 2 * log_units[:, None]

    @cached_property
    def _natural_parameters(self) -> _NaturalParameters:
        units = 1 / np.sqrt(np.diagonal(self._central.precision, axis1=1, axis2=2))
        precisions = []
        pulls = []
        for group, classes in self._groups():
            whitener = inverse_factors(self._parameters.factor[:, group]) * units[group]
            inverse = np.ascontiguousarray((whitener.mT @ whitener).transpose(1, 2, 0))
            precisions.append(inverse)
            for k in classes:
                shift = (self._parameters.mean[:, k] - self._central.mean[k]) / units[group]
                pulls.append(np.ascontiguousarray(np.einsum("ijs,sj->is", inverse, shift)))
        return _NaturalParameters(units, precisions, pulls)
