"""The posterior predictive density from draws alone, without the noise of a plain average.

The average of p(x | draw) is right, but with many features a handful of draws carry all its
weight. The conjugate distribution with the draws' moments has a Student-t predictive that is steady,
and right if the posterior is near conjugate. Each row and class gets the average where its effective
number of draws is large, and the Student-t where that collapses.
"""

from functools import cached_property
from typing import Any

import numpy as np
from scipy.special import digamma

from pmdecide._math.arrays import CovarianceType, Floats
from pmdecide._math.blocks import rows_per_block, slices
from pmdecide._math.conjugate import Conjugate, NormalGamma, NormalWishart
from pmdecide._math.densities import inverse_factors, log_determinants
from pmdecide._math.joint_draws import DrawnDensity, joint_density
from pmdecide._math.parameters import Parameters

PARTS = 16
EVEN_DRAWS = 150.0  # the effective number at which both estimates count alike
_MOST_CERTAINTY = 1e7
_PRECISION_DEVIATIONS = 8.0  # further than any Wishart's draws stray


def part_starts(n_draws: int) -> np.ndarray:
    """Consecutive parts of the draws, long enough to be nearly independent of each other."""
    return np.linspace(0, n_draws, min(PARTS, n_draws), endpoint=False).astype(int)


def with_parts_left_out(sums: Floats) -> Floats:
    """From each part's sum, along the last axis: the total, and then the total without each part."""
    total = sums.sum(axis=-1, keepdims=True)
    return np.concatenate([total, sums @ (1 - np.eye(sums.shape[-1]))], axis=-1)


def _wishart_dof(gap: Floats, d: int) -> Floats:
    """The dof at which a Wishart's E log det falls short of log det E by −`gap`, by bisection."""
    low, high = np.full(gap.shape, np.log(0.5)), np.full(gap.shape, np.log(_MOST_CERTAINTY))
    for _ in range(40):
        middle = (low + high) / 2
        dof = np.exp(middle) + d - 1
        below = digamma((dof[..., None] - np.arange(d)) / 2).sum(axis=-1) - d * np.log(dof / 2) < gap
        low, high = np.where(below, middle, low), np.where(below, high, middle)
    return np.exp(low) + d - 1


def matched_conjugates(parameters: Parameters, structure: CovarianceType) -> list[Conjugate]:
    """The nearest conjugate distribution to all draws, and then to all but each part of them.

    It matches the expectations of the precision Λ, log det Λ, Λμ and μᵀΛμ. Independent features
    are as many problems with d = 1. Nearly singular draws, which an LKJ prior allows in a small
    class, are weighted down: they would decide these expectations, yet explain almost no new row.
    """
    centre, unit = parameters.mean[0], parameters[:1].sd[0]

    def standardised(own: Parameters) -> tuple[Floats, Floats]:
        if own.independent:
            return (own.factor / unit)[..., None, None], ((own.mean - centre) / unit)[..., None]
        return own.factor / unit[..., None], (own.mean - centre) / unit

    factor, _ = standardised(parameters[:: max(1, len(parameters) // 256)])
    usual, whitener = (factor @ factor.mT).mean(axis=0), inverse_factors(factor)
    limit = np.median((whitener.mT @ whitener * usual).sum(axis=(-2, -1)), axis=0)
    limit *= 1 + _PRECISION_DEVIATIONS * np.sqrt(2 / usual.shape[-1])
    sums = []
    for part in np.split(np.arange(len(parameters)), part_starts(len(parameters))[1:]):
        factor, shift = standardised(parameters[part])
        whitener = inverse_factors(factor)
        white, inverse = np.matvec(whitener, shift), whitener.mT @ whitener
        weight = np.minimum(limit / (inverse * usual).sum(axis=(-2, -1)), 1.0) ** 2
        terms = (
            weight,
            weight[..., None, None] * inverse,
            -weight * log_determinants(factor),
            weight[..., None] * np.vecmat(white, whitener),
            weight * np.vecdot(white, white),
        )
        sums.append([term.sum(axis=0) for term in terms])
    mass, precision, log_det, pull, square = (
        np.moveaxis(with_parts_left_out(np.stack(one, axis=-1)), -1, 0) for one in zip(*sums, strict=True)
    )
    precision, log_det = precision / mass[..., None, None], log_det / mass
    pull, square = pull / mass[..., None], square / mass
    d, variance = precision.shape[-1], np.linalg.inv(precision)
    dof, shift = _wishart_dof(log_det - np.linalg.slogdet(precision)[1], d), np.matvec(variance, pull)
    strength = d / np.maximum(square - np.vecdot(shift, pull), 1 / _MOST_CERTAINTY)
    scale = dof[..., None, None] * variance
    if not parameters.independent:
        scale = scale * unit[:, None] * unit[..., None]
        return list(map(NormalWishart, centre + unit * shift, strength[..., None], scale, dof[..., None]))
    kept = slice(1 if structure == "spherical" else None)
    scale = (scale[..., 0, 0] * unit**2)[..., kept]
    return list(map(NormalGamma, centre + unit * shift[..., 0], strength, scale, dof[..., kept]))


class DrawnPredictive:
    def __init__(self, parameters: Parameters, structure: CovarianceType) -> None:
        self._parameters, self._starts = parameters, part_starts(len(parameters))
        sizes = np.diff(self._starts, append=len(parameters)).astype(float)
        self._counts = with_parts_left_out(sizes)
        nu: Any = [None] * len(self._counts)
        if parameters.nu is not None:
            nu = self._counts / with_parts_left_out(np.add.reduceat(1 / parameters.nu, self._starts))
        conjugates = matched_conjugates(parameters, structure)
        self.nearest, self.nu = conjugates[0], nu[0]
        self._matched = [conjugate.predictive(dof) for conjugate, dof in zip(conjugates, nu, strict=True)]

    @cached_property
    def by_draw(self) -> DrawnDensity:
        return joint_density(self._parameters)

    def _estimates(self, x: Floats, number: int) -> Floats:
        """`(K, n, number)`: from all draws, and then from all but each part."""
        out = np.stack([density.log_density(x) for density in self._matched[:number]], axis=-1)
        for rows in slices(x.shape[1], rows_per_block(len(out) * len(self._parameters), 2**20, least=4)):
            weights = self.by_draw(x[:, rows])
            peak = weights.max(axis=-1, keepdims=True)
            weights -= peak
            np.exp(np.maximum(weights, -300, out=weights), out=weights)
            total = with_parts_left_out(np.add.reduceat(weights, self._starts, axis=-1))[..., :number]
            np.square(weights, out=weights)
            squares = with_parts_left_out(np.add.reduceat(weights, self._starts, axis=-1))[..., :number]
            trust = 1 / (1 + (EVEN_DRAWS * squares / total**2) ** 2)
            # A far row's average may lie thousands of nats too low, so even a little trust must not count it.
            change = peak + np.log(total / self._counts[:number]) - out[:, rows]
            out[:, rows] += trust * np.maximum(change, -1 / (1 - trust))
        return out

    def log_density(self, x: Floats) -> Floats:
        return self._estimates(x, 1)[..., 0]

    def replicates(self, x: Floats) -> Floats:
        """`(K, n, B)` values of `log_density` that vary as if each came from one part of the draws alone."""
        return pseudo_values(self._estimates(x, len(self._counts)))


def pseudo_values(estimates: Floats) -> Floats:
    """The jackknife's, from estimates ordered as by `with_parts_left_out`; centred on the first."""
    whole, without = estimates[..., :1], estimates[..., 1:]
    return whole + (without.shape[-1] - 1) * (without.mean(axis=-1, keepdims=True) - without)
