"""Transforms under which a posterior near a known conjugate one looks like independent standard normals.

They change how NUTS moves, never what it samples. Units and strong correlations vanish with them.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pymc.logprob.transforms import Transform

from pmdecide._math.arrays import Floats
from pmdecide._math.densities import log_determinants
from pmdecide._pymc.ops import BartlettCovariance, Coloured, Tensor


def solve_lower(factor: Tensor, right: Tensor) -> Tensor:
    return pt.linalg.solve_triangular(factor, right, lower=True, b_ndim=2)


def log_diagonal(factor: Tensor) -> Tensor:
    return pt.log((factor * np.eye(factor.type.shape[-1])).sum(axis=-1))


class Whitened(Transform):
    """value = centre + narrowing × L z, `(K, d)`.

    L is the square root of `spread(*inputs)`, where `inputs` are the variable's own: covariances
    `(K or 1, d, d)`, or standard deviations `(K, d)`.
    """

    name = "whitened"

    def __init__(self, centre: Floats, narrowing: Floats, spread: Callable[..., Tensor]) -> None:
        self.centre, self.narrowing = centre, np.broadcast_to(narrowing, centre.shape)
        self.spread = spread

    def _coloured(self, value: Tensor, inputs: Any) -> tuple[Tensor, Tensor]:
        spread = self.spread(*inputs)
        if spread.ndim == 2:
            return spread * value, pt.log(spread) + np.zeros(self.centre.shape)
        rows, logs, *_ = Coloured()(
            spread, pt.specify_shape(value, self.centre.shape), np.empty((0, 0)), np.empty(0)
        )
        return rows, logs

    def forward(self, value: Tensor, *inputs: Any) -> Tensor:
        spread, residual = self.spread(*inputs), (value - self.centre) / self.narrowing
        if spread.ndim == 2:
            return residual / spread
        return solve_lower(pt.linalg.cholesky(spread), residual[..., None])[..., 0]

    def backward(self, value: Tensor, *inputs: Any) -> Tensor:
        return self.centre + self.narrowing * self._coloured(value, inputs)[0]

    def log_jac_det(self, value: Tensor, *inputs: Any) -> Tensor:
        return self._coloured(value, inputs)[1].sum() + np.log(self.narrowing).sum()


class ScaledLog(Transform):
    """value = centre × exp(width × z)."""

    name = "scaledlog"

    def __init__(self, centre: Floats, width: Floats) -> None:
        self.centre, self.width = centre, width

    def forward(self, value: Tensor, *inputs: Any) -> Tensor:
        return pt.log(value / self.centre) / self.width

    def backward(self, value: Tensor, *inputs: Any) -> Tensor:
        return self.centre * pt.exp(self.width * value)

    def log_jac_det(self, value: Tensor, *inputs: Any) -> Tensor:
        return np.log(self.centre * self.width) + self.width * value


class Bartlett(Transform):
    """Σ = L Lᵀ with L = `factor` B⁻¹: under InvWishart(dof, factor factorᵀ), B's entries are independent.

    `factor` is `(..., d, d)`, and `spare_dof` `(..., 1)` is dof − d + 1.
    """

    name = "bartlett"

    def __init__(self, factor: Floats, spare_dof: Floats) -> None:
        self.factor, self.d = factor, factor.shape[-1]
        dof = np.maximum(spare_dof, 1.0) + np.arange(self.d)
        self.log_centre, self.width = 0.5 * np.log(dof), 1 / np.sqrt(2 * dof)
        self.below = np.tril_indices(self.d, -1)

    def forward(self, value: Tensor, *inputs: Any) -> Tensor:
        bartlett = solve_lower(pt.linalg.cholesky(value), self.factor)
        pivots = (log_diagonal(pt.specify_shape(bartlett, self.factor.shape)) - self.log_centre) / self.width
        return pt.concatenate([pivots, bartlett[..., *self.below]], axis=-1)

    def backward(self, value: Tensor, *inputs: Any) -> Tensor:
        d, shared = self.d, self.factor.ndim == 2
        upper = np.ascontiguousarray(self.factor.mT).reshape(-1, d, d)
        z = pt.specify_shape(value[None] if shared else value, (len(upper), d * (d + 1) // 2))
        pivots = np.array([self.log_centre, self.width]).reshape(2, -1, d)
        covariance = BartlettCovariance()(z, upper, pivots, np.empty((0, 0, 0)))[0]
        return covariance[0] if shared else covariance

    def log_jac_det(self, value: Tensor, *inputs: Any) -> Tensor:
        d = self.d
        constant = np.log(2 * self.width).sum() + (d + 1) / 2 * log_determinants(self.factor).sum()
        powers, slopes = np.arange(d) - 2 * d, np.zeros((*self.width.shape[:-1], d * (d + 1) // 2))
        slopes[..., :d] = powers * self.width
        return constant + (powers * self.log_centre).sum() + (slopes * value).sum()
