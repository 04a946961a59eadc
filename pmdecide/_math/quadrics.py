"""Log densities of normal classes and their differences as polynomials, and the shape of their zeros.

These are the discriminant functions for the normal density of Duda, Hart and Stork (2001, section 2.6).
"""

from typing import NamedTuple, Self

import numpy as np

from pmdecide._math.arrays import Floats
from pmdecide._math.densities import LOG_2PI, inverse_factors, log_determinants
from pmdecide._math.overlap import Pair
from pmdecide._math.parameters import Parameters

_ONE_WINS = "one class wins everywhere"
_TIE = "a tie everywhere"
_ROUNDING = 1e-9  # a smaller relative difference is taken for rounding error, and does not change a shape


class Quadric(NamedTuple):
    """yᵀ `quadratic` y + `linear`ᵀ y + `constant` with y = x − `origin`, for each of S draws.

    An origin among the data keeps large terms from cancelling.
    """

    quadratic: Floats  # (S, d, d)
    linear: Floats  # (S, d)
    constant: Floats  # (S,)
    origin: Floats  # (S, d)

    def about_zero(self) -> Self:
        """The same polynomial, with the coefficients of x itself."""
        shift = -self.origin
        half_gradient = np.matvec(self.quadratic, shift)
        linear = self.linear + 2 * half_gradient
        constant = self.constant + np.vecdot(half_gradient + self.linear, shift)
        return type(self)(self.quadratic, linear, constant, np.zeros_like(shift))

    def scaled(self, factor: Floats, offset: Floats) -> Self:
        """`factor` × this + `offset`, both `(S,)`."""
        quadratic = factor[:, None, None] * self.quadratic
        linear = factor[:, None] * self.linear
        return type(self)(quadratic, linear, factor * self.constant + offset, self.origin)

    def __call__(self, x: Floats) -> Floats:
        """Its values `(n, S)` at `x` `(d, n)`."""
        y = x.T - self.origin[..., None, :]
        values = np.vecdot(y @ self.quadratic + self.linear[:, None], y) + self.constant[:, None]
        return values.T

    def roots(self) -> Floats:
        """In one dimension, the places where the sign changes: `(S, 2)`, rising, and filled up with NaN."""
        a = self.quadratic[:, 0, 0]
        b = self.linear[:, 0]
        c = self.constant
        with np.errstate(divide="ignore", invalid="ignore"):
            discriminant = b**2 - 4 * a * c
            # This form of the quadratic formula has no cancellation, and also serves where a is zero.
            q = -(b + np.copysign(np.sqrt(discriminant), b)) / 2
            roots = np.stack([q / a, c / q], axis=1) + self.origin
        changes_sign = np.isfinite(roots) & (discriminant > 0)[:, None]
        return np.sort(np.where(changes_sign, roots, np.nan), axis=1)

    def negative_far_left(self) -> bool:
        """In one dimension and for one draw, whether it is negative to the left of all its roots."""
        constant = self.constant.item()
        if np.isinf(constant):
            return constant < 0
        if self.quadratic.any():
            return self.quadratic.item() < 0
        if self.linear.any():
            return self.linear.item() > 0
        return constant < 0


def log_density(parameters: Parameters, k: int) -> Quadric:
    """log p(x | class k), expanded about the class's mean."""
    mean = parameters.mean[:, k]
    precision, log_det = _precision_and_log_det(parameters, k)
    constant = -(log_det + mean.shape[1] * LOG_2PI) / 2
    return Quadric(-precision / 2, np.zeros_like(mean), constant, origin=mean)


def log_ratio(parameters: Parameters, p: int, q: int) -> Quadric:
    """log p(x | p) − log p(x | q), expanded midway between the means so a shared covariance cancels exactly."""
    precision_p, log_det_p = _precision_and_log_det(parameters, p)
    precision_q, log_det_q = _precision_and_log_det(parameters, q)
    half_gap = (parameters.mean[:, p] - parameters.mean[:, q]) / 2
    quadratic = (precision_q - precision_p) / 2
    linear = np.matvec(precision_p + precision_q, half_gap)
    constant = np.vecdot(half_gap, np.matvec(quadratic, half_gap)) + (log_det_q - log_det_p) / 2
    return Quadric(quadratic, linear, constant, origin=parameters.mean[:, q] + half_gap)


def _precision_and_log_det(parameters: Parameters, k: int) -> tuple[Floats, Floats]:
    """Σ⁻¹ `(S, d, d)` and log det Σ `(S,)` of class k."""
    group = 0 if parameters.shared else k
    cholesky = Parameters(parameters.mean, parameters.factor[:, [group]]).cholesky[:, 0]
    whitener = inverse_factors(cholesky)
    return whitener.mT @ whitener, log_determinants(cholesky)


def kinds(pair: Pair, offset: Floats, quadratic: Floats) -> list[str]:
    """The shape of log p − log q + `offset` = 0 in each draw.

    It is read on the pair's own axes, where units do not matter; only a sphere needs `quadratic`.
    """
    return [_kind(*draw) for draw in zip(pair.shift, pair.variance, offset, quadratic, strict=True)]


def _kind(shift: Floats, variance: Floats, offset: float, quadratic: Floats) -> str:
    """Classify one quadric by the rank and the signs of its quadratic part, and its value at its centre."""
    if np.isinf(offset):
        return _ONE_WINS
    d = len(shift)
    curved = np.abs(variance - 1) > _ROUNDING
    rank = np.count_nonzero(curved)

    slopes_along_a_flat_axis = (np.abs(shift[~curved]) > _ROUNDING).any()
    if slopes_along_a_flat_axis:
        if rank == 0:
            return "hyperplane"
        return "paraboloid" if rank == d - 1 else "parabolic cylinder"

    variance = variance[curved]
    at_centre = _twice_value_at_centre(shift[curved], variance, offset)
    if rank == 0:
        return _TIE if at_centre == 0 else _ONE_WINS

    curves_both_ways = variance.min() < 1 < variance.max()
    if curves_both_ways:
        if at_centre == 0:
            return "hyperplane pair" if rank == 2 else "cone"
        return "hyperboloid" if rank == d else "hyperbolic cylinder"

    curves_away_from_zero = at_centre * (variance[0] - 1) <= 0
    if curves_away_from_zero:
        return _ONE_WINS
    if rank == 1:
        return "hyperplane pair"
    if rank < d:
        return "elliptic cylinder"
    isotropic = np.abs(quadratic / quadratic[0, 0] - np.eye(d)).max() < _ROUNDING
    return "sphere" if isotropic else "ellipsoid"


def _twice_value_at_centre(shift: Floats, variance: Floats, offset: float) -> float:
    """2 (log p − log q + `offset`) where its gradient vanishes; zero if rounding could explain it."""
    terms = np.concatenate([[2 * offset], np.log(variance), shift**2 / (variance - 1)])
    total = terms.sum()
    return total if abs(total) > _ROUNDING * max(1, np.abs(terms).sum()) else 0.0
