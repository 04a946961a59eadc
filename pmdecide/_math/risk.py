"""Conditional risk, the best action, and how settled it is over the draws.

The terms are those of Bayesian decision theory in Duda, Hart and Stork (2001, chapter 2). Shapes use
A for actions, K for classes, n for rows and S for draws.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pmdecide._math.arrays import TINY, Floats, Ints, Positions

INTERVAL = 0.89  # the probability of every interval that is reported, as in ArviZ
TIE = 1e-12  # risks whose relative difference is less than this differ only by rounding

_PRICE_ROUNDING = 1e-4  # the relative error of a price that was found from risks in single precision
_GREATEST_SKEWNESS = 50  # beyond this, nearly all of a gamma's draws are zero
_LEAST_SKEWNESS = 1e-3  # a gamma with this skewness is as good as normal, and its shape is still finite

type Cell = tuple[int, int]
"""The positions of an action and a class in a table of costs."""


class Deviation(NamedTuple):
    """How the uncertain cost of one `action` under class `k` differs from its mean.

    In draw s and row i, it is `draws[s]` times `scale[i]`. A `scale` of None is one in every row.
    """

    action: int
    k: int
    draws: Floats
    scale: Floats | None = None

    def take(self, rows: Positions) -> "Deviation":
        return self if self.scale is None else self._replace(scale=self.scale[rows])

    def of_risk(self, probabilities: Floats) -> Floats:
        """What it adds to the action's risk, `(n, S)`, under draws `(K, n, S)` of the `probabilities`."""
        added = probabilities[self.k] * self.draws.astype(probabilities.dtype)
        if self.scale is not None:
            added *= self.scale[:, None]
        return added


def conditional_risks(costs: Floats, probabilities: Floats) -> Floats:
    """R(action | x), `(A, n)`, from `costs` `(A, K)` and `probabilities` `(K, n)`."""
    return costs @ probabilities


def risks_of(risks: Floats, actions: Ints) -> Floats:
    """Each row's risk `(n,)` under its entry of `actions` `(n,)`, out of `risks` `(A, n)`."""
    return np.take_along_axis(risks, actions[None], axis=0)[0]


def runners_up(risks: Floats, chosen: Ints) -> tuple[Ints, Floats]:
    """Each row's best action other than the `chosen`, and how much more it risks; ∞ if there is none."""
    other_risks = risks.copy()
    np.put_along_axis(other_risks, chosen[None], np.inf, axis=0)
    margins = other_risks.min(axis=0) - risks_of(risks, chosen)
    return other_risks.argmin(axis=0), margins


def first_least(risks: Floats, sizes: Floats | None = None) -> Ints:
    """The first action `(n,)` whose risk is the least, up to rounding, for each row of `risks` `(A, n)`.

    Where gains and costs may cancel, a risk is no guide to its own rounding error. `sizes` `(A, n)` are
    then the risks under the costs' absolute values.
    """
    if sizes is None:
        least = risks.min(axis=0)
        is_least = risks <= least + TIE * np.abs(least)
    else:
        rounding = TIE * sizes
        is_least = risks - rounding <= (risks + rounding).min(axis=0)
    return is_least.argmax(axis=0)


def interval(draws: Floats) -> tuple[Floats, Floats]:
    """The 89% equal-tailed interval over the last axis, as `np.quantile` gives it. Sorts `draws` in place."""
    draws.sort(axis=-1)
    low = _quantile_of_sorted(draws, (1 - INTERVAL) / 2)
    high = _quantile_of_sorted(draws, (1 + INTERVAL) / 2)
    return low, high


def _quantile_of_sorted(draws: Floats, level: float) -> Floats:
    """Linear interpolation between order statistics: definition 7 of Hyndman and Fan (1996)."""
    last_rank = draws.shape[-1] - 1
    rank, fraction = divmod(level * last_rank, 1)
    below = draws[..., int(rank)]
    above = draws[..., min(int(rank) + 1, last_rank)]
    return below + fraction * (above - below)


class Settledness(NamedTuple):
    """How each row's chosen action fares over the posterior draws. Every field is `(n,)`."""

    risk_low: Floats  # the lower end of the interval of its risk
    risk_high: Floats  # the upper end
    agreement: Floats  # the share of draws in which no action is better
    regret: Floats  # the mean excess of its risk over that of each draw's best action


def settledness(
    costs: Floats,
    draws: Floats,
    chosen: Ints,
    deviations: Sequence[Deviation],
    surcharges: Floats | None = None,
    prices: Floats | None = None,
) -> Settledness:
    """How the `chosen` actions `(n,)` fare over `draws` `(K, n, S)` of the class probabilities.

    `costs` is `(n, A, K)`, or `(1, A, K)` for all rows alike. Actions compete on those costs plus any
    `surcharges` `(A, K)`, and plus the `prices` `(A, S)` of their places in each draw.
    """
    n_rows = len(chosen)
    n_draws = draws.shape[-1]
    chosen_costs = np.take_along_axis(costs, chosen[:, None, None], axis=1)
    # Differences of costs, taken first, survive single precision where differences of risks do not.
    extra_costs = costs - chosen_costs
    if surcharges is not None:
        extra_costs += surcharges - surcharges[chosen, None]
    extra_costs = extra_costs + TIE * np.abs(extra_costs)  # ties go to the chosen action

    # One product gives every action's risk over the chosen one's and, last, the chosen one's own.
    stacked_costs = np.concatenate([extra_costs, chosen_costs], axis=1).astype(draws.dtype)
    stacked_risks = stacked_costs @ draws.transpose(1, 0, 2)
    extra_risks = stacked_risks[:, :-1]  # (n, A, S)
    chosen_risks = stacked_risks[:, -1]  # (n, S)

    for deviation in deviations:
        added = deviation.of_risk(draws)
        extra_risks[:, deviation.action] += added
        is_chosen = chosen == deviation.action
        extra_risks[is_chosen] -= added[is_chosen, None]
        chosen_risks[is_chosen] += added[is_chosen]
    if prices is not None:  # a row that sets a price ties there, and so keeps its action
        extra_risks += (prices * (1 + _PRICE_ROUNDING)).astype(draws.dtype)
        extra_risks -= (prices[chosen, None] * (1 - _PRICE_ROUNDING)).astype(draws.dtype)
    extra_risks[np.arange(n_rows), chosen] = 0.0  # exactly, whatever rounding the noise left

    least_extra_risk = extra_risks.min(axis=1)
    agreement = np.count_nonzero(least_extra_risk >= 0, axis=1) / n_draws
    regret = 0.0 - least_extra_risk.mean(axis=1)  # a plain minus would give −0.0
    risk_low, risk_high = interval(chosen_risks)
    return Settledness(risk_low, risk_high, agreement, regret)


def skewed_draws(variance: Floats, third: Floats, n_draws: int, rng: np.random.Generator) -> Floats:
    """Draws `(..., S)` with mean zero and these second and third central moments.

    They come from a shifted gamma distribution (Pearson's type III), mirrored for a negative skewness.
    """
    sd = np.sqrt(np.maximum(variance, 0.0))[..., None]
    skewness = third[..., None] / np.maximum(sd**3, TINY)
    skewness = skewness.clip(-_GREATEST_SKEWNESS, _GREATEST_SKEWNESS)
    shape = 4 / np.maximum(skewness**2, _LEAST_SKEWNESS**2)  # a gamma's skewness is 2 / √shape
    gammas = rng.standard_gamma(shape, (*sd.shape[:-1], n_draws))
    # The shift keeps rounding around zero skewness from mirroring the draws.
    signed_sd = np.copysign(sd, skewness + _LEAST_SKEWNESS)
    return signed_sd * (gammas - shape) / np.sqrt(shape)


def central_moments(first: Floats, second: Floats, third: Floats) -> tuple[Floats, Floats]:
    """The second and third central moments, from the means of the first three powers.

    Both are zero where the variance is only rounding.
    """
    variance = second - first**2
    third_central = third - 3 * first * second + 2 * first**3
    varies = variance > TIE * second
    return varies * variance, varies * third_central
