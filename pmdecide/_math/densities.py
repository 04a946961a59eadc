"""Class-conditional densities in closed form. A NaN cell is integrated out exactly."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Protocol

import numpy as np
from scipy.linalg.lapack import dtrtri
from scipy.special import gammaln

from pmdecide._math.arrays import Floats, Ints
from pmdecide._math.kernels import invert_lower, squared_distances
from pmdecide._math.missing import MissingPattern

LOG_2PI = float(np.log(2 * np.pi))


class Density(Protocol):
    def log_density(self, x: Floats) -> Floats:
        """log p(x | class), a new array `(K, n)`, for `x` `(d, n)`."""


class Distances(NamedTuple):
    """Over each row's observed cells: squared Mahalanobis distances, log det Σ, and their number."""

    squared: Floats  # (K, n)
    log_det: Floats  # (K, n), or (K, 1) where no cell is missing
    observed: Ints  # (n,), or (1,) likewise


def inverse_factors(factors: Floats) -> Floats:
    """Inverses of lower triangular matrices `(..., d, d)`."""
    d = factors.shape[-1]
    stack = np.ascontiguousarray(factors).reshape(int(np.prod(factors.shape[:-2])), d, d)
    inverses = invert_lower(stack) if d < 48 else np.array([dtrtri(one.T)[0].T for one in stack])
    return inverses.reshape(factors.shape)


def log_determinants(factors: Floats) -> Floats:
    """log det Σ from Cholesky factors `(..., d, d)`."""
    return 2 * np.log(np.diagonal(factors, axis1=-2, axis2=-1)).sum(axis=-1)


def radial_log_density(squared: Floats, log_det: Floats, observed: Ints, dof: Floats | None) -> Floats:
    """The Student-t log density, or the normal one for `dof=None`. Overwrites `squared`."""
    if dof is None:
        squared += log_det + observed * LOG_2PI
        squared *= -0.5
        return squared
    number = squared.dtype
    squared *= (1 / dof).astype(number)
    np.log1p(squared, out=squared)
    squared *= (-0.5 * (dof + observed)).astype(number)
    squared += (_student_constant(dof, observed) - 0.5 * log_det).astype(number, copy=False)
    return squared


def _student_constant(dof: Floats, observed: Ints) -> Floats:
    def constant(size: Ints) -> Floats:
        return gammaln((dof + size) / 2) - gammaln(dof / 2) - size / 2 * np.log(dof * np.pi)

    if observed.size == 1 or (observed.ndim == 1 and dof.shape[-1] > 1):
        return constant(observed)
    sizes = np.arange(observed.max(initial=0) + 1).reshape(-1, *[1] * (observed.ndim - 1))
    return constant(sizes).take(observed.ravel(), axis=-observed.ndim)


@dataclass(frozen=True, eq=False)
class MultivariateT:
    """One multivariate Student-t or normal per class, with scale matrix `inflation × factor factorᵀ`.

    `factor` is lower triangular, `(K, d, d)` or `(1, d, d)` if shared, or else standard deviations
    `(K, d)`. `dof` and `inflation` are `(K, 1)`; `dof=None` is the normal.
    """

    mean: Floats
    factor: Floats
    dof: Floats | None = None
    inflation: Floats | None = None

    @cached_property
    def whitener(self) -> Floats:
        return inverse_factors(self.factor)

    @cached_property
    def precision(self) -> Floats:
        return self.whitener.mT @ self.whitener

    @cached_property
    def _log_det(self) -> Floats:
        return np.broadcast_to(log_determinants(self.factor)[:, None], (len(self.mean), 1))

    @cached_property
    def _padded(self) -> tuple[Floats, Floats, Floats]:
        centre = np.median(self.mean, axis=0)
        offsets = np.matvec(self.whitener, self.mean - centre)
        none, pad = (0, 0), (0, -len(centre) % 4)
        return centre, np.pad(self.whitener, (none, pad, pad)), np.pad(offsets, (none, pad))

    def group(self, k: int) -> int:
        """Which of the factors class k uses."""
        return k if len(self.factor) > 1 else 0

    def whiten(self, residuals: Floats, k: int, gaps: MissingPattern | None) -> tuple[Floats, Floats]:
        """Whitened `residuals` `(n, d)` and log det Σ under class k's factor, without inflation.

        Where there are gaps, `residuals` is completed in place, and both results are the marginal's.
        """
        log_det = self._log_det[k]
        if gaps is not None:
            log_det = log_det + gaps.fill(residuals, self.precision[self.group(k)])
            log_det[gaps.per_row == residuals.shape[1]] = 0.0
        return residuals @ self.whitener[self.group(k)].T, log_det

    def distances(self, x: Floats) -> Distances:
        independent = self.factor.ndim == 2 or len(x) == 0
        squared, log_det, observed = self._independent(x) if independent else self._correlated(x)
        if self.inflation is not None:
            squared *= 1 / self.inflation
            log_det = log_det + observed * np.log(self.inflation)
        return Distances(squared, log_det, observed)

    def log_density(self, x: Floats) -> Floats:
        return radial_log_density(*self.distances(x), self.dof)

    def _independent(self, x: Floats) -> Distances:
        sd = self.factor if len(x) else np.ones_like(self.mean)
        missing = np.isnan(x)
        complete = not missing.any()
        squared, white = np.empty((len(sd), x.shape[1])), np.empty_like(x)
        for k, (mean, variance) in enumerate(zip(self.mean, sd**2, strict=True)):
            np.square(np.subtract(x, mean[:, None], out=white), out=white)
            if not complete:
                np.fmax(white, 0.0, out=white)
            squared[k] = (1 / variance) @ white
        present = np.ones((len(x), 1), bool) if complete else ~missing
        return Distances(squared, 2 * np.log(sd) @ present, present.sum(axis=0))

    def _correlated(self, x: Floats) -> Distances:
        d, n = x.shape
        squared = squared_distances(np.ascontiguousarray(x), *self._padded)
        incomplete = np.flatnonzero(np.isnan(squared[0]))
        if not len(incomplete):
            return Distances(squared, self._log_det, np.array([d]))
        rows = np.ascontiguousarray(x.T[incomplete])
        gaps = MissingPattern(np.isnan(rows))
        log_det, observed = np.repeat(self._log_det, n, axis=1), np.full(n, d)
        observed[incomplete] -= gaps.per_row
        for k, mean in enumerate(self.mean):
            white, log_det[k, incomplete] = self.whiten(rows - mean, k, gaps)
            squared[k, incomplete] = np.einsum("ij,ij->i", white, white)
        return Distances(squared, log_det, observed)


@dataclass(frozen=True, eq=False)
class StudentProduct:
    """Independent Student-t features; `mean`, `scale` (squared) and `dof` are `(K, d)`."""

    mean: Floats
    scale: Floats
    dof: Floats

    @cached_property
    def _constants(self) -> Floats:
        return _student_constant(self.dof, np.ones(1, int)) - 0.5 * np.log(self.scale)

    def log_density(self, x: Floats) -> Floats:
        missing = np.isnan(x)
        complete = not missing.any()
        out, terms = np.empty((len(self.mean), x.shape[1])), np.empty_like(x)
        for k, (mean, scale, dof) in enumerate(zip(self.mean, self.scale, self.dof, strict=True)):
            np.square(np.subtract(x, mean[:, None], out=terms), out=terms)
            terms *= (1 / (scale * dof))[:, None]
            if not complete:
                np.fmax(terms, 0.0, out=terms)
            out[k] = (-0.5 * (dof + 1)) @ np.log1p(terms, out=terms)
        out += self._constants.sum(axis=1, keepdims=True) if complete else self._constants @ ~missing
        return out
