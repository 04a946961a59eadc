"""Transforms under which a posterior near a known conjugate one looks like independent standard normals.

They change how NUTS moves, never what it samples. Units and strong correlations vanish with them. As
everywhere in PyMC, `forward` maps a variable's value to the free coordinates z, `backward` maps z to the
value, `log_jac_det` is that of `backward`, and `inputs` are those of the variable's distribution.
"""

from collections.abc import Sequence

import numpy as np
import pytensor.tensor as pt
from pymc.logprob.transforms import Transform
from pytensor.graph import Variable

from pmdecide._math.arrays import Floats
from pmdecide._math.densities import log_determinants
from pmdecide._pymc.expressions import Tensor
from pmdecide._pymc.ops import bartlett_covariance, coloured

_LEAST_DOF = 1.0  # with fewer, the log of a χ² is too skewed for its approximate centre and width to help


def diagonal(matrices: Tensor) -> Tensor:
    """The diagonals `(..., d)` of `matrices` `(..., d, d)`, whose size must be known."""
    return (matrices * np.eye(matrices.type.shape[-1])).sum(axis=-1)


def is_correlated(spread: Tensor) -> bool:
    """Whether `spread` holds covariances `(G, d, d)`, and not standard deviations `(G, d)`."""
    return spread.ndim == 3


def log_chi_sd(dof: Floats) -> Floats:
    """About the standard deviation of log √χ²(`dof`), and so of the log of an estimated standard deviation."""
    return 1 / np.sqrt(2 * np.maximum(dof, _LEAST_DOF))


def _solve_lower(factor: Tensor, right: Tensor | Floats) -> Tensor:
    return pt.linalg.solve_triangular(factor, right, lower=True, b_ndim=2)


class Whitened(Transform):
    """For the classes' means `(K, d)`: value = `centre` + `scale` × L z, where L is the spread's square root.

    The spread is the `fixed_spread` if one is given. Otherwise it is the last input of the variable's
    distribution, and so changes from draw to draw.
    """

    name = "whitened"

    def __init__(self, centre: Floats, scale: Floats, fixed_spread: Floats | None = None) -> None:
        self.centre = centre
        self.scale = np.broadcast_to(scale, centre.shape)
        self.fixed_spread = fixed_spread

    def forward(self, value: Tensor, *inputs: Variable) -> Tensor:
        spread = self._spread(inputs)
        residual = (value - self.centre) / self.scale
        if not is_correlated(spread):
            return residual / spread
        return _solve_lower(pt.linalg.cholesky(spread), residual[..., None])[..., 0]

    def backward(self, value: Tensor, *inputs: Variable) -> Tensor:
        residual, _ = self._coloured(value, self._spread(inputs))
        return self.centre + self.scale * residual

    def log_jac_det(self, value: Tensor, *inputs: Variable) -> Tensor:
        _, log_determinant_terms = self._coloured(value, self._spread(inputs))
        return log_determinant_terms.sum() + np.log(self.scale).sum()

    def _spread(self, inputs: Sequence[Variable]) -> Tensor:
        return inputs[-1] if self.fixed_spread is None else pt.as_tensor(self.fixed_spread)

    def _coloured(self, z: Tensor, spread: Tensor) -> tuple[Tensor, Tensor]:
        """L z, and terms whose sum is that of log det L over the classes."""
        if is_correlated(spread):
            return coloured(spread, pt.specify_shape(z, self.centre.shape))
        log_sd_by_class = pt.log(spread) + np.zeros(self.centre.shape)
        return spread * z, log_sd_by_class


class ScaledLog(Transform):
    """For standard deviations: value = `centre` × exp(`width` × z)."""

    name = "scaledlog"

    def __init__(self, centre: Floats, width: Floats) -> None:
        self.centre = centre
        self.width = width

    def forward(self, value: Tensor, *inputs: Variable) -> Tensor:
        return pt.log(value / self.centre) / self.width

    def backward(self, value: Tensor, *inputs: Variable) -> Tensor:
        return self.centre * pt.exp(self.width * value)

    def log_jac_det(self, value: Tensor, *inputs: Variable) -> Tensor:
        return np.log(self.centre * self.width) + self.width * value


class Bartlett(Transform):
    """For covariances: Σ = L Lᵀ with L = `factor` B⁻¹, where B is lower triangular.

    Under InvWishart(dof, factor factorᵀ), B's entries are independent (Bartlett, 1933). The coordinates
    are the d standardised logs of B's diagonal, and then the entries below it, row by row. `factor` is
    `(G, d, d)` or `(d, d)`, and `spare_dof`, `(G, 1)` or `(1,)`, is dof − d + 1.
    """

    name = "bartlett"

    def __init__(self, factor: Floats, spare_dof: Floats) -> None:
        self.factor = factor
        self.n_features = factor.shape[-1]
        self.n_coordinates = self.n_features * (self.n_features + 1) // 2
        diagonal_dof = np.maximum(spare_dof, _LEAST_DOF) + np.arange(self.n_features, dtype=float)
        self.log_centre = 0.5 * np.log(diagonal_dof)
        self.width = log_chi_sd(diagonal_dof)

    def forward(self, value: Tensor, *inputs: Variable) -> Tensor:
        bartlett = _solve_lower(pt.linalg.cholesky(value), self.factor)
        log_diagonal = pt.log(diagonal(pt.specify_shape(bartlett, self.factor.shape)))
        standardised = (log_diagonal - self.log_centre) / self.width
        rows, columns = np.tril_indices(self.n_features, -1)
        return pt.concatenate([standardised, bartlett[..., rows, columns]], axis=-1)

    def backward(self, value: Tensor, *inputs: Variable) -> Tensor:
        d = self.n_features
        is_one_matrix = self.factor.ndim == 2
        upper = np.ascontiguousarray(self.factor.mT).reshape(-1, d, d)
        z = pt.specify_shape(value[None] if is_one_matrix else value, (len(upper), self.n_coordinates))
        pivots = np.array([self.log_centre, self.width]).reshape(2, -1, d)
        covariance = bartlett_covariance(z, upper, pivots)
        return covariance[0] if is_one_matrix else covariance

    def log_jac_det(self, value: Tensor, *inputs: Variable) -> Tensor:
        # The determinant is a constant times a power of each entry on B's diagonal: its log is linear in z.
        d = self.n_features
        constant = np.log(2 * self.width).sum() + (d + 1) / 2 * log_determinants(self.factor).sum()
        powers = np.arange(d) - 2 * d
        slopes = np.zeros((*self.width.shape[:-1], self.n_coordinates))
        slopes[..., :d] = powers * self.width
        return constant + (powers * self.log_centre).sum() + (slopes * value).sum()


class Repeated(Transform):
    """For a value that stands `n_copies` times along its first axis: the coordinates of one copy."""

    def __init__(self, transform: Transform, n_copies: int) -> None:
        self.name = transform.name
        self.transform = transform
        self.n_copies = n_copies

    def forward(self, value: Tensor, *inputs: Variable) -> Tensor:
        return self.transform.forward(value[0], *inputs)

    def backward(self, value: Tensor, *inputs: Variable) -> Tensor:
        one = self.transform.backward(value, *inputs)
        return pt.broadcast_to(one, (self.n_copies, *one.type.shape))

    def log_jac_det(self, value: Tensor, *inputs: Variable) -> Tensor:
        return self.transform.log_jac_det(value, *inputs)
