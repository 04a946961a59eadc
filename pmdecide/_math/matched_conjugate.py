"""The conjugate distribution that is nearest to a posterior's draws, by matching moments.

It has the draws' expectations of the sufficient statistics: the precision Λ, log det Λ, Λμ and μᵀΛμ.
Independent features are as many problems with d = 1.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import digamma

from pmdecide._math.arrays import CovarianceType, Floats
from pmdecide._math.conjugate import Conjugate, NormalGamma, NormalWishart
from pmdecide._math.densities import inverse_factors, log_determinants
from pmdecide._math.jackknife import part_starts, with_parts_left_out
from pmdecide._math.parameters import Parameters

_MOST_CERTAINTY = 1e7  # in rows; what a parameter counts as that does not vary over the draws
_LEAST_SPARE_DOF = 0.5  # beyond d − 1, where a Wishart stops being proper
_BISECTIONS = 40  # these find the degrees of freedom to about ten digits
_PRECISION_DEVIATIONS = 8.0  # further than any Wishart's draws stray
_PILOT_DRAWS = 256  # enough to tell what a usual draw is like


class _Statistics(NamedTuple):
    """Λ, log det Λ, Λμ and μᵀΛμ: their weighted sums over draws, or their expectations."""

    precision: Floats
    log_det: Floats
    pull: Floats
    square: Floats


def matched_conjugates(parameters: Parameters, covariance_type: CovarianceType) -> list[Conjugate]:
    """The nearest conjugate distribution to all draws, and then to all but each part of them."""
    centre = parameters.mean[0]
    unit = parameters[:1].sd[0]
    expected = _expectations(parameters, centre, unit)

    d = expected.precision.shape[-1]
    covariance = np.linalg.inv(expected.precision)
    dof = _wishart_dof(expected.log_det - np.linalg.slogdet(expected.precision).logabsdet, d)
    scale = dof[..., None, None] * covariance
    shift = np.matvec(covariance, expected.pull)
    spread_of_mean = expected.square - np.vecdot(shift, expected.pull)
    strength = d / np.maximum(spread_of_mean, 1 / _MOST_CERTAINTY)

    if parameters.independent:
        features = slice(1) if covariance_type == "spherical" else slice(None)
        scale = (scale[..., 0, 0] * unit**2)[..., features]
        return list(map(NormalGamma, centre + unit * shift[..., 0], strength, scale, dof[..., features]))
    scale = scale * unit[:, None] * unit[..., None]
    return list(map(NormalWishart, centre + unit * shift, strength[..., None], scale, dof[..., None]))


def _standardised(parameters: Parameters, centre: Floats, unit: Floats) -> tuple[Floats, Floats]:
    """The means and the Cholesky factors in these units. Independent features get axes of length one."""
    mean = (parameters.mean - centre) / unit
    if parameters.independent:
        return mean[..., None], (parameters.factor / unit)[..., None, None]
    return mean, parameters.factor / unit[..., None]


def _expectations(parameters: Parameters, centre: Floats, unit: Floats) -> _Statistics:
    """In standard units. The first axis has those of all draws, and then of all but each part."""
    n_draws = len(parameters)
    _, pilot_factor = _standardised(parameters[:: max(1, n_draws // _PILOT_DRAWS)], centre, unit)
    weights = _DrawWeights(pilot_factor)

    total_weights = []
    sums = []
    for part in np.split(np.arange(n_draws), part_starts(n_draws)[1:]):
        mean, factor = _standardised(parameters[part], centre, unit)
        total_weight, statistics = _weighted_sums(mean, factor, weights)
        total_weights.append(total_weight)
        sums.append(statistics)

    total = _jackknifed(total_weights)
    return _Statistics(
        precision=_jackknifed([part.precision for part in sums]) / total[..., None, None],
        log_det=_jackknifed([part.log_det for part in sums]) / total,
        pull=_jackknifed([part.pull for part in sums]) / total[..., None],
        square=_jackknifed([part.square for part in sums]) / total,
    )


class _DrawWeights:
    """Weights that are one, except for draws whose precision is far above the usual.

    An LKJ prior allows nearly singular draws in a small class. They would decide the expectations,
    yet explain almost no new row.
    """

    def __init__(self, pilot_factor: Floats) -> None:
        d = pilot_factor.shape[-1]
        whitener = inverse_factors(pilot_factor)
        self._usual_covariance = (pilot_factor @ pilot_factor.mT).mean(axis=0)
        usual_size = np.median(self._size(whitener.mT @ whitener), axis=0)
        self._largest_size = usual_size * (1 + _PRECISION_DEVIATIONS * np.sqrt(2 / d))

    def _size(self, precision: Floats) -> Floats:
        """tr(Λ Σ), with the usual covariance for Σ."""
        return (precision * self._usual_covariance).sum(axis=(-2, -1))

    def __call__(self, precision: Floats) -> Floats:
        return np.minimum(self._largest_size / self._size(precision), 1.0) ** 2


def _weighted_sums(mean: Floats, factor: Floats, weights: _DrawWeights) -> tuple[Floats, _Statistics]:
    """The total weight of some draws, and the weighted sums of their statistics."""
    whitener = inverse_factors(factor)
    white_mean = np.matvec(whitener, mean)
    precision = whitener.mT @ whitener
    weight = weights(precision)
    sums = _Statistics(
        precision=(weight[..., None, None] * precision).sum(axis=0),
        log_det=(-weight * log_determinants(factor)).sum(axis=0),
        pull=(weight[..., None] * np.vecmat(white_mean, whitener)).sum(axis=0),
        square=(weight * np.vecdot(white_mean, white_mean)).sum(axis=0),
    )
    return weight.sum(axis=0), sums


def _jackknifed(part_sums: list[Floats]) -> Floats:
    """`with_parts_left_out`, along a new first axis."""
    return np.moveaxis(with_parts_left_out(np.stack(part_sums, axis=-1)), -1, 0)


def _wishart_dof(gap: Floats, d: int) -> Floats:
    """The degrees of freedom at which a Wishart's E log det Λ − log det E Λ is `gap`.

    They are found by bisecting the logarithm of their excess over d − 1.
    """
    low = np.full(gap.shape, np.log(_LEAST_SPARE_DOF))
    high = np.full(gap.shape, np.log(_MOST_CERTAINTY))
    for _ in range(_BISECTIONS):
        middle = (low + high) / 2
        dof = np.exp(middle) + d - 1
        gap_at_middle = digamma((dof[..., None] - np.arange(d)) / 2).sum(axis=-1) - d * np.log(dof / 2)
        too_few = gap_at_middle < gap
        low = np.where(too_few, middle, low)
        high = np.where(too_few, high, middle)
    return np.exp(low) + d - 1
