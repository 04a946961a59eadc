"""Log densities of normal classes and their differences as polynomials, and the shape of their zeros."""

from typing import NamedTuple, Self

import numpy as np

from pmdecide._math.arrays import Floats
from pmdecide._math.densities import LOG_2PI, inverse_factors, log_determinants
from pmdecide._math.overlap import Pair
from pmdecide._math.parameters import Parameters

ONE_WINS, TIE = "one class wins everywhere", "a tie everywhere"
_ROUNDING = 1e-9


class Quadric(NamedTuple):
    """yᵀ `quadratic` y + `linear`ᵀ y + `constant` with y = x − `origin`, for each of S draws.

    An origin among the data keeps large terms from cancelling.
    """

    quadratic: Floats
    linear: Floats
    constant: Floats
    origin: Floats

    def about(self, origin: Floats) -> Self:
        """The same polynomial, expanded about another origin."""
        shift = origin - self.origin
        pull = np.matvec(self.quadratic, shift)
        constant = self.constant + np.vecdot(pull + self.linear, shift)
        return type(self)(self.quadratic, self.linear + 2 * pull, constant, origin)

    def scaled(self, factor: Floats, offset: Floats) -> Self:
        """`factor` × this + `offset`, both `(S,)`."""
        quadratic, linear = factor[:, None, None] * self.quadratic, factor[:, None] * self.linear
        return type(self)(quadratic, linear, factor * self.constant + offset, self.origin)

    def __call__(self, x: Floats) -> Floats:
        """`(n, S)` for `x` `(d, n)`."""
        y = x.T - self.origin[..., None, :]
        return (np.vecdot(y @ self.quadratic + self.linear[:, None], y) + self.constant[:, None]).T

    def roots(self) -> Floats:
        """In one dimension, the places where the sign changes: `(S, 2)`, rising, and filled up with NaN."""
        a, b, c = self.quadratic[:, 0, 0], self.linear[:, 0], self.constant
        with np.errstate(divide="ignore", invalid="ignore"):
            discriminant = b**2 - 4 * a * c
            half = -(b + np.copysign(np.sqrt(discriminant), b)) / 2
            found = np.stack([half / a, c / half], axis=1) + self.origin
        return np.sort(np.where(np.isfinite(found) & (discriminant > 0)[:, None], found, np.nan), axis=1)


def _precision(parameters: Parameters, k: int) -> tuple[Floats, Floats]:
    own = Parameters(parameters.mean, parameters.factor[:, [min(k, parameters.factor.shape[1] - 1)]])
    factor = own.cholesky[:, 0]
    whitener = inverse_factors(factor)
    return whitener.mT @ whitener, log_determinants(factor)


def log_density(parameters: Parameters, k: int) -> Quadric:
    mean, (precision, log_det) = parameters.mean[:, k], _precision(parameters, k)
    return Quadric(-precision / 2, 0 * mean, -(log_det + mean.shape[1] * LOG_2PI) / 2, mean)


def log_ratio(parameters: Parameters, p: int, q: int) -> Quadric:
    """Expanded about the middle of the means, so a shared covariance cancels exactly."""
    (one, one_log_det), (two, two_log_det) = _precision(parameters, p), _precision(parameters, q)
    half, quadratic = (parameters.mean[:, p] - parameters.mean[:, q]) / 2, (two - one) / 2
    constant = np.vecdot(half, np.matvec(quadratic, half)) + (two_log_det - one_log_det) / 2
    return Quadric(quadratic, np.matvec(one + two, half), constant, parameters.mean[:, q] + half)


def kinds(pair: Pair, offset: Floats, quadratic: Floats) -> list[str]:
    """The shape of log p − log q + `offset` = 0 in each draw.

    It is read on the pair's own axes, where units do not matter; only a sphere needs `quadratic`.
    """
    return [_kind(*draw) for draw in zip(pair.shift, pair.variance, offset, quadratic, strict=True)]


def _kind(shift: Floats, variance: Floats, offset: float, quadratic: Floats) -> str:
    if np.isinf(offset):
        return ONE_WINS
    curved = np.abs(variance - 1) > _ROUNDING
    d, rank = len(shift), np.count_nonzero(curved)
    if (np.abs(shift[~curved]) > _ROUNDING).any():
        return "hyperplane" if rank == 0 else "paraboloid" if rank == d - 1 else "parabolic cylinder"
    shift, variance = shift[curved], variance[curved]
    terms = np.concatenate([[2 * offset], np.log(variance), shift**2 / (variance - 1)])
    at_centre = terms.sum() if abs(terms.sum()) > _ROUNDING * max(1, np.abs(terms).sum()) else 0.0
    if rank == 0:
        return ONE_WINS if at_centre else TIE
    if variance.min() < 1 < variance.max():
        if not at_centre:
            return "hyperplane pair" if rank == 2 else "cone"
        return "hyperboloid" if rank == d else "hyperbolic cylinder"
    if at_centre * (variance[0] - 1) <= 0:
        return ONE_WINS
    if rank == 1 or rank < d:
        return "hyperplane pair" if rank == 1 else "elliptic cylinder"
    return "sphere" if np.abs(quadratic / quadratic[0, 0] - np.eye(d)).max() < _ROUNDING else "ellipsoid"
