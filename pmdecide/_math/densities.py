"""Normal and Student-t densities in closed form. A NaN cell is integrated out exactly."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Protocol

import numpy as np
from scipy import special
from scipy.linalg.lapack import dtrtri

from pmdecide._math.arrays import Bools, Floats, Ints
from pmdecide._math.kernels import invert_lower, squared_distances
from pmdecide._math.missing import MissingPattern

LOG_2PI = float(np.log(2 * np.pi))
_SIZE_FOR_LAPACK = 48  # below it, the overhead of a call to LAPACK outweighs the inversion
_ROWS_PER_FEATURE_FOR_A_MARGINAL = 32  # with so many, dropping a column that all rows lack beats filling it
_KERNEL_WIDTH = 4  # `squared_distances` takes features in fours


class Density(Protocol):
    def log_density(self, x: Floats) -> Floats:
        """The log density of each class or component, a new array `(C, n)`, at `x` `(d, n)`."""


class Distances(NamedTuple):
    """Squared Mahalanobis distances and log det Σ over each row's observed cells, and their number."""

    squared: Floats  # (C, n)
    log_det: Floats  # (C, n), or (C, 1) where no cell is missing
    n_observed: Ints  # (n,), or (1,) where no cell is missing


def inverse_factors(factors: Floats) -> Floats:
    """The inverses of lower triangular matrices `(..., d, d)`."""
    d = factors.shape[-1]
    n_matrices = int(np.prod(factors.shape[:-2]))
    stack = np.ascontiguousarray(factors).reshape(n_matrices, d, d)
    if d < _SIZE_FOR_LAPACK:
        return invert_lower(stack).reshape(factors.shape)
    return np.array([dtrtri(factor.T)[0].T for factor in stack]).reshape(factors.shape)


def log_determinants(factors: Floats) -> Floats:
    """log det Σ from Cholesky factors `(..., d, d)`."""
    return 2 * np.log(np.diagonal(factors, axis1=-2, axis2=-1)).sum(axis=-1)


def student_log_constant(
    dof: Floats,
    size: Ints | int,
    gammaln: Callable[[Floats], Floats] = special.gammaln,
    log: Callable[[Floats], Floats] = np.log,
) -> Floats:
    """The log density at the centre of a standard Student-t in `size` dimensions.

    With PyTensor's `gammaln` and `log`, it takes and gives expressions.
    """
    return gammaln((dof + size) / 2) - gammaln(dof / 2) - size / 2 * log(dof * np.pi)


def _tabulated_constant(dof: Floats, n_observed: Ints) -> Floats:
    """`student_log_constant`, computed once for each number of cells and not once for each row."""
    dof_varies_by_row = dof.ndim >= n_observed.ndim and dof.shape[-n_observed.ndim] > 1
    if n_observed.size == 1 or dof_varies_by_row:
        return student_log_constant(dof, n_observed)
    sizes = np.arange(n_observed.max(initial=0) + 1).reshape(-1, *[1] * (n_observed.ndim - 1))
    return student_log_constant(dof, sizes).take(n_observed.ravel(), axis=-n_observed.ndim)


def radial_log_density(squared: Floats, log_det: Floats, n_observed: Ints, dof: Floats | None) -> Floats:
    """The Student-t log density at these distances, or the normal for `dof=None`. Overwrites `squared`."""
    if dof is None:
        squared += log_det + n_observed * LOG_2PI
        squared *= -0.5
        return squared
    dtype = squared.dtype
    squared *= (1 / dof).astype(dtype)
    np.log1p(squared, out=squared)
    squared *= (-0.5 * (dof + n_observed)).astype(dtype)
    squared += (_tabulated_constant(dof, n_observed) - 0.5 * log_det).astype(dtype, copy=False)
    return squared


@dataclass(frozen=True, eq=False)
class MultivariateT:
    """A multivariate Student-t for each of C components, with scale matrix `inflation × factor factorᵀ`.

    `mean` is `(C, d)`. `factor` is lower triangular, `(C, d, d)`, or `(1, d, d)` if the components
    share it; for uncorrelated features it holds standard deviations, `(C, d)`. `dof` and `inflation`
    are `(C, 1)`, and `dof=None` gives the normal.
    """

    mean: Floats
    factor: Floats
    dof: Floats | None = None
    inflation: Floats | None = None

    @property
    def uncorrelated(self) -> bool:
        return self.factor.ndim == 2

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
    def _kernel_arguments(self) -> tuple[Floats, Floats, Floats]:
        """EM asks for these at every step, where `np.median` and `np.pad` would take a quarter of its time."""
        n_components, d = self.mean.shape
        in_order = np.sort(self.mean, axis=0)
        centre = (in_order[(n_components - 1) // 2] + in_order[n_components // 2]) / 2
        width = d + -d % _KERNEL_WIDTH
        whiteners = np.zeros((len(self.whitener), width, width))
        whiteners[:, :d, :d] = self.whitener
        offsets = np.zeros((n_components, width))
        offsets[:, :d] = np.matvec(self.whitener, self.mean - centre)
        return centre, whiteners, offsets

    def group(self, component: int) -> int:
        """Which of the factors a component uses."""
        return component if len(self.factor) > 1 else 0

    def whiten(
        self, residuals: Floats, component: int, missing: MissingPattern | None
    ) -> tuple[Floats, Floats]:
        """Whitened `residuals` `(n, d)`, and log det Σ, under a component's factor without inflation.

        Where cells are `missing`, `residuals` is completed in place, and both results are the marginal's.
        """
        group = self.group(component)
        log_det = self._log_det[component]
        if missing is not None:
            log_det = log_det + missing.fill(residuals, self.precision[group])
            log_det[missing.per_row == residuals.shape[1]] = 0.0
        return residuals @ self.whitener[group].T, log_det

    def distances(self, x: Floats) -> Distances:
        if self.uncorrelated or len(x) == 0:
            squared, log_det, n_observed = self._uncorrelated_distances(x)
        else:
            squared, log_det, n_observed = self._correlated_distances(x)
        if self.inflation is not None:
            squared *= 1 / self.inflation
            log_det = log_det + n_observed * np.log(self.inflation)
        return Distances(squared, log_det, n_observed)

    def log_density(self, x: Floats) -> Floats:
        if x.shape[1] == 1 and len(x) and self.dof is not None and not self.uncorrelated:
            # For a lone row, working out the constants would take most of the time.
            squared = squared_distances(np.ascontiguousarray(x), *self._kernel_arguments)
            if not math.isnan(squared[0, 0]):
                peak, power, scale = self._radial_constants
                return peak - power * np.log1p(squared / scale)
        return radial_log_density(*self.distances(x), self.dof)

    @cached_property
    def _radial_constants(self) -> tuple[Floats, Floats, Floats]:
        """For a complete row: the log density at the mean, the power of its fall, and the scale of its distance."""
        assert self.dof is not None
        d = self.mean.shape[1]
        inflation = 1.0 if self.inflation is None else self.inflation
        peak = student_log_constant(self.dof, d) - (self._log_det + d * np.log(inflation)) / 2
        return peak, (self.dof + d) / 2, self.dof * inflation

    def normal_log_density(self, x: Floats, components: slice) -> Floats:
        """Of only these `components`, taken as normal. Under correlation, `x` must be complete and C-ordered."""
        if self.uncorrelated:
            return MultivariateT(self.mean[components], self.factor[components]).log_density(x)
        centre, whiteners, offsets = self._kernel_arguments
        whiteners = whiteners[components] if len(whiteners) > 1 else whiteners
        squared = squared_distances(x, centre, whiteners, offsets[components])
        return radial_log_density(squared, self._log_det[components], np.array([len(x)]), None)

    def _uncorrelated_distances(self, x: Floats) -> Distances:
        sd = self.factor if len(x) else np.ones_like(self.mean)
        missing = np.isnan(x)
        complete = not missing.any()
        squared = np.empty((len(sd), x.shape[1]))
        terms = np.empty_like(x)
        for component, mean in enumerate(self.mean):
            np.subtract(x, mean[:, None], out=terms)
            np.square(terms, out=terms)
            if not complete:
                np.fmax(terms, 0.0, out=terms)  # NaN becomes zero
            squared[component] = (1 / sd[component] ** 2) @ terms
        observed = np.ones((len(x), 1), bool) if complete else ~missing
        return Distances(squared, 2 * np.log(sd) @ observed, observed.sum(axis=0))

    def _marginal(self, kept: Bools) -> "MultivariateT":
        """Of the `kept` features, without tails or inflation. QR finds its factor without forming a covariance."""
        factor = np.linalg.qr(self.factor[:, kept].mT, mode="r").mT
        return MultivariateT(
            self.mean[:, kept], factor * np.sign(np.diagonal(factor, axis1=1, axis2=2))[:, None]
        )

    def _correlated_distances(self, x: Floats) -> Distances:
        d, n = x.shape
        if n >= _ROWS_PER_FEATURE_FOR_A_MARGINAL * d:
            is_unmeasured = np.isnan(x[:, 0])
            is_unmeasured[is_unmeasured] = np.isnan(x[is_unmeasured]).all(axis=1)
            if is_unmeasured.any() and not is_unmeasured.all():
                return self._marginal(~is_unmeasured)._correlated_distances(x[~is_unmeasured])
        squared = squared_distances(np.ascontiguousarray(x), *self._kernel_arguments)
        incomplete = np.flatnonzero(np.isnan(squared[0]))
        if not len(incomplete):
            return Distances(squared, self._log_det, np.array([d]))
        rows = np.ascontiguousarray(x.T[incomplete])
        missing = MissingPattern(np.isnan(rows))
        log_det = np.repeat(self._log_det, n, axis=1)
        n_observed = np.full(n, d)
        n_observed[incomplete] -= missing.per_row
        for component, mean in enumerate(self.mean):
            white, log_det[component, incomplete] = self.whiten(rows - mean, component, missing)
            squared[component, incomplete] = np.einsum("ij,ij->i", white, white)
        return Distances(squared, log_det, n_observed)


@dataclass(frozen=True, eq=False)
class StudentProduct:
    """Independent Student-t features. `mean`, the squared `scale` and `dof` are `(C, d)`."""

    mean: Floats
    scale: Floats
    dof: Floats

    @cached_property
    def _constants(self) -> Floats:
        return student_log_constant(self.dof, 1) - 0.5 * np.log(self.scale)

    def log_density(self, x: Floats) -> Floats:
        missing = np.isnan(x)
        complete = not missing.any()
        log_density = np.empty((len(self.mean), x.shape[1]))
        terms = np.empty_like(x)
        for component, (mean, scale, dof) in enumerate(zip(self.mean, self.scale, self.dof, strict=True)):
            np.subtract(x, mean[:, None], out=terms)
            np.square(terms, out=terms)
            terms *= (1 / (scale * dof))[:, None]
            if not complete:
                np.fmax(terms, 0.0, out=terms)  # NaN becomes zero
            log_density[component] = (-0.5 * (dof + 1)) @ np.log1p(terms, out=terms)
        log_density += self._constants.sum(axis=1, keepdims=True) if complete else self._constants @ ~missing
        return log_density
