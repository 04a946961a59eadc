"""How much two weighted normal densities overlap: exactly, and by Chernoff's bound.

With M(s) = ∫ pˢ q¹⁻ˢ dx, the overlap ∫ min(p, q) dx is (1/2πi) ∫ M(s) / (s (1 − s)) ds, along any path
that crosses the real axis upward between 0 and 1. This inverts the generalised chi-square
distribution of the log likelihood ratio for both classes at once. The path goes through the saddle
point, so tiny overlaps keep their relative accuracy, and leans to the side where the integrand dies
out, so the trapezoid rule converges geometrically even in one dimension.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from pmdecide._math.arrays import Floats, Positions
from pmdecide._math.blocks import in_parallel, slices
from pmdecide._math.densities import inverse_factors
from pmdecide._math.parameters import Parameters

ACCURACY = 1e-8
_STEP, _NODES, _LEAN, _NEGLIGIBLE = 0.05, 800, 0.25, 1e-11


@dataclass(frozen=True, eq=False)
class Pair:
    """Two classes on the axes where p is N(0, I) and q is N(`shift`, diag `variance`); both `(S, d)`."""

    shift: Floats
    variance: Floats

    @classmethod
    def of(cls, parameters: Parameters, p: int, q: int) -> Self:
        difference, factor = parameters.mean[:, q] - parameters.mean[:, p], parameters.factor
        own, other = (factor[:, 0],) * 2 if factor.shape[1] == 1 else (factor[:, p], factor[:, q])
        if parameters.independent:
            return cls(difference / own, (other / own) ** 2)
        whitener = inverse_factors(own)
        shift = np.matvec(whitener, difference)
        if factor.shape[1] == 1:
            return cls(shift, np.ones_like(shift))

        def rotated(draws: slice) -> tuple[Floats, Floats]:
            axes, sd, _ = np.linalg.svd(whitener[draws] @ other[draws])
            return np.vecmat(shift[draws], axes), sd**2

        return cls(*map(np.concatenate, zip(*in_parallel(rotated, slices(len(shift), 256)), strict=True)))

    def __getitem__(self, draws: Positions) -> Self:
        return type(self)(self.shift[draws], self.variance[draws])

    def log_coefficient(self, s: Any) -> Any:
        """log M(s), for real or complex `s` `(S,)`."""
        blend = (1 - s)[:, None] + s[:, None] * self.variance
        log_det = np.log(np.abs(blend)).sum(axis=1)
        if np.iscomplexobj(s):  # several times faster than the complex logarithm
            log_det = log_det + 1j * np.angle(blend).sum(axis=1)
        distance = (self.shift**2 / blend).sum(axis=1)
        return -0.5 * (s * (1 - s) * distance + log_det - s * np.log(self.variance).sum(axis=1))


def least_on_unit_interval(convex: Callable[[Floats], Floats], size: int, steps: int = 32) -> Floats:
    """Where each of `size` convex functions is least; the place may be at an end, so no bracket is needed."""
    low, width = np.zeros(size), 1.0
    for _ in range(steps):
        falling = convex(low + 0.49 * width) > convex(low + 0.51 * width)
        low, width = low + falling * 0.49 * width, 0.51 * width
    return low + width / 2


def overlap(pair: Pair, first: Floats, second: Floats) -> Floats:
    """∫ min(`first` p, `second` q) dx, for weights `(S,)` that may be zero."""
    present = (first > 0) & (second > 0)
    odds = np.log(np.where(present, first, 1.0)) - np.log(np.where(present, second, 1.0))

    def exponent(s: Any, which: Positions = slice(None)) -> Any:
        return pair[which].log_coefficient(s) + s * odds[which] - np.log(s * (1 - s))

    saddle = least_on_unit_interval(exponent, len(odds), steps=20)
    peak, nudge = exponent(saddle), 0.1 * np.minimum(saddle, 1 - saddle)
    curvature = (exponent(saddle + nudge) + exponent(saddle - nudge) - 2 * peak) / nudge**2
    width = np.maximum(curvature, saddle**-2 + (1 - saddle) ** -2) ** -0.5

    def along(lean: float, active: Any) -> tuple[Floats, Floats]:
        """The integral, and by how much the integrand's log ever rose, which shows a wrong lean."""
        total, lowest, rise = np.full(len(odds), 0.5), np.zeros(len(odds)), np.zeros(len(odds))
        for u in _STEP * np.arange(1, _NODES):
            if not len(active):
                break
            s = saddle[active] + width[active] * (1j * np.sinh(u) + lean * (np.cosh(u) - 1))
            term = exponent(s, active) - peak[active] + np.log(np.cosh(u) - 1j * lean * np.sinh(u))
            lowest[active] = np.minimum(lowest[active], term.real)
            rise[active] = np.maximum(rise[active], term.real - lowest[active])
            going = (term.real > np.log(_NEGLIGIBLE)) & (rise[active] < 10)
            active = active[going]
            total[active] += np.exp(term[going]).real
        return total, rise

    right, right_rise = along(_LEAN, np.flatnonzero(present))
    doubtful = right_rise > 0
    left, left_rise = along(-_LEAN, np.flatnonzero(doubtful))
    total = np.where(doubtful & (left_rise < right_rise), left, right)
    area = np.exp(peak + np.log(np.where(present, second, 1.0))) * total * width * _STEP / np.pi
    return np.clip(area, 0, np.minimum(first, second))
