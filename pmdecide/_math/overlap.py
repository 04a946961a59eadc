"""How much two weighted normal densities overlap: exactly, and by the bound of Chernoff (1952).

With M(s) = ∫ pˢ q¹⁻ˢ dx, the overlap ∫ min(p, q) dx is (1/2πi) ∫ M(s) / (s (1 − s)) ds, along any path
that crosses the real axis upward between 0 and 1. This inverts the generalised chi-square
distribution of the log likelihood ratio for both classes at once. The path goes through the saddle
point, so tiny overlaps keep their relative accuracy, and leans to the side where the integrand dies
out, so the trapezoid rule converges geometrically even in one dimension.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from pmdecide._math.arrays import Floats, Ints, Positions
from pmdecide._math.blocks import in_parallel, slices
from pmdecide._math.densities import inverse_factors
from pmdecide._math.parameters import Parameters

ACCURACY = 1e-8  # of an overlap, under the settings below

_STEP = 0.05  # of the trapezoid rule, in the parameter u of the path
_MOST_NODES = 800  # the path grows as eᵘ, so these reach further than any integrand does
_LEAN = 0.25  # the slope of the path's asymptotes against the vertical
_NEGLIGIBLE = 1e-11  # of the integrand's peak; the rest of the path adds less than `ACCURACY`
_MOST_RISE = 10.0  # in nats; an integrand that climbs so far is on a path that leans the wrong way
_SADDLE_STEPS = 20  # the integral is the same through any point, so the saddle need not be precise
_NUDGE = 0.1  # of the distance to the nearer pole; the step of the finite difference for the curvature

_SEARCH_STEPS = 32  # each nearly halves the interval, which leaves less than 1e-9 of it
_LEFT_PROBE = 0.49  # the probes stand close to the middle, but far enough apart to beat rounding
_RIGHT_PROBE = 0.51
_DRAWS_PER_TASK = 256  # enough decompositions to be worth handing to a thread


@dataclass(frozen=True, eq=False)
class Pair:
    """Two classes on the axes where p is N(0, I) and q is N(`shift`, diag `variance`); both `(S, d)`."""

    shift: Floats
    variance: Floats

    @classmethod
    def of(cls, parameters: Parameters, p: int, q: int) -> Self:
        """Diagonalise the covariances of the classes at positions `p` and `q` simultaneously."""
        difference = parameters.mean[:, q] - parameters.mean[:, p]
        factor_p = parameters.factor[:, 0 if parameters.shared else p]
        factor_q = parameters.factor[:, 0 if parameters.shared else q]
        if parameters.independent:
            return cls(difference / factor_p, (factor_q / factor_p) ** 2)

        whitener = inverse_factors(factor_p)
        shift = np.matvec(whitener, difference)
        if parameters.shared:
            return cls(shift, np.ones_like(shift))

        def rotated(draws: slice) -> tuple[Floats, Floats]:
            axes, sd, _ = np.linalg.svd(whitener[draws] @ factor_q[draws])
            return np.vecmat(shift[draws], axes), sd**2

        parts = in_parallel(rotated, slices(len(shift), _DRAWS_PER_TASK))
        shifts, variances = zip(*parts, strict=True)
        return cls(np.concatenate(shifts), np.concatenate(variances))

    def __getitem__(self, draws: Positions) -> Self:
        return type(self)(self.shift[draws], self.variance[draws])

    def log_coefficient[T: np.inexact](self, s: NDArray[T]) -> NDArray[T]:
        """log M(s), the logarithm of Chernoff's coefficient, for real or complex `s` `(S,)`."""
        blend = (1 - s)[:, None] + s[:, None] * self.variance
        log_det = np.log(np.abs(blend)).sum(axis=1)
        if np.iscomplexobj(s):  # several times faster than the complex logarithm
            log_det = log_det + 1j * np.angle(blend).sum(axis=1)
        distance = (self.shift**2 / blend).sum(axis=1)
        return -0.5 * (s * (1 - s) * distance + log_det - s * np.log(self.variance).sum(axis=1))


def argmin_on_unit_interval(
    convex: Callable[[Floats], Floats], size: int, n_steps: int = _SEARCH_STEPS
) -> Floats:
    """Where each of `size` convex functions is least, by dichotomous search. It may be at an end."""
    low = np.zeros(size)
    width = 1.0
    for _ in range(n_steps):
        left = low + _LEFT_PROBE * width
        right = low + _RIGHT_PROBE * width
        low = np.where(convex(left) > convex(right), left, low)
        width *= _RIGHT_PROBE
    return low + width / 2


@dataclass(frozen=True, eq=False)
class _Integrand:
    """M(s) rˢ / (s (1 − s)) in each draw, where `log_odds` `(S,)` is log r, for the ratio r of the weights."""

    pair: Pair
    log_odds: Floats

    def __getitem__(self, draws: Positions) -> Self:
        return type(self)(self.pair[draws], self.log_odds[draws])

    def log[T: np.inexact](self, s: NDArray[T]) -> NDArray[T]:
        return self.pair.log_coefficient(s) + s * self.log_odds - np.log(s * (1 - s))


class _Saddle(NamedTuple):
    """Where the path crosses the real axis, the integrand's log there, and the width of its peak; `(S,)`."""

    position: Floats
    log_peak: Floats
    width: Floats


def overlap(pair: Pair, weight_p: Floats, weight_q: Floats) -> Floats:
    """∫ min(`weight_p` p, `weight_q` q) dx, for weights `(S,)` that may be zero."""
    both_present = (weight_p > 0) & (weight_q > 0)
    log_weight_p = np.log(np.where(both_present, weight_p, 1.0))
    log_weight_q = np.log(np.where(both_present, weight_q, 1.0))
    integrand = _Integrand(pair, log_weight_p - log_weight_q)
    saddle = _find_saddle(integrand)

    right_sum, right_rise = _trapezoid_sum(integrand, saddle, _LEAN, np.flatnonzero(both_present))
    doubtful = right_rise > 0
    left_sum, left_rise = _trapezoid_sum(integrand, saddle, -_LEAN, np.flatnonzero(doubtful))
    total = np.where(doubtful & (left_rise < right_rise), left_sum, right_sum)

    area = np.exp(saddle.log_peak + log_weight_q) * total * saddle.width * _STEP / np.pi
    return np.clip(area, 0, np.minimum(weight_p, weight_q))


def _find_saddle(integrand: _Integrand) -> _Saddle:
    """The integrand's minimum along the real axis, which is its maximum along the path."""
    s = argmin_on_unit_interval(integrand.log, len(integrand.log_odds), _SADDLE_STEPS)
    log_peak = integrand.log(s)
    nudge = _NUDGE * np.minimum(s, 1 - s)
    curvature = (integrand.log(s + nudge) + integrand.log(s - nudge) - 2 * log_peak) / nudge**2
    curvature_of_poles = s**-2 + (1 - s) ** -2  # a lower bound, as log M is convex
    return _Saddle(s, log_peak, np.maximum(curvature, curvature_of_poles) ** -0.5)


def _trapezoid_sum(integrand: _Integrand, saddle: _Saddle, lean: float, draws: Ints) -> tuple[Floats, Floats]:
    """Sum the integrand of these `draws` along the hyperbola s(u) = saddle + width (i sinh u + lean (cosh u − 1)).

    Returns:
        The sum over u ≥ 0, relative to the peak; the other half of the path is its complex conjugate.
        And the most by which the integrand's log ever rose, which shows a wrong lean. Both are `(S,)`.
    """
    n_draws = len(saddle.position)
    total = np.full(n_draws, 0.5)  # the node at the saddle belongs to both halves
    lowest = np.zeros(n_draws)
    rise = np.zeros(n_draws)
    for u in _STEP * np.arange(1, _MOST_NODES):
        if not len(draws):
            break
        s = saddle.position[draws] + saddle.width[draws] * (1j * np.sinh(u) + lean * (np.cosh(u) - 1))
        log_jacobian = np.log(np.cosh(u) - 1j * lean * np.sinh(u))
        log_term = integrand[draws].log(s) - saddle.log_peak[draws] + log_jacobian
        lowest[draws] = np.minimum(lowest[draws], log_term.real)
        rise[draws] = np.maximum(rise[draws], log_term.real - lowest[draws])
        unfinished = (log_term.real > np.log(_NEGLIGIBLE)) & (rise[draws] < _MOST_RISE)
        draws = draws[unfinished]
        total[draws] += np.exp(log_term[unfinished]).real
    return total, rise
