"""Conditional risk, the best action, and how settled it is over the draws."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from pmdecide._math.arrays import Floats, Ints

INTERVAL = 0.89
TIE = 1e-12

type Cell = tuple[int, int]
"""An action and a class."""


def conditional_risks(costs: Floats, probabilities: Floats) -> Floats:
    """R(action | x), `(A, n)`, from `costs` `(A, K)` and `probabilities` `(K, n)`."""
    return costs @ probabilities


def risks_of(risks: Floats, actions: Ints) -> Floats:
    """Each row's risk `(n,)` under its own action."""
    return np.take_along_axis(risks, actions[None], axis=0)[0]


def runners_up(risks: Floats, chosen: Ints) -> tuple[Ints, Floats]:
    """The best action other than the `chosen`, and how much more it risks; ∞ if there is none."""
    others = risks.copy()
    np.put_along_axis(others, chosen[None], np.inf, axis=0)
    return others.argmin(axis=0), others.min(axis=0) - risks_of(risks, chosen)


def first_least(risks: Floats, sizes: Floats | None = None) -> Ints:
    """The first action whose risk is the least, up to rounding, for each row of `risks` `(A, n)`.

    Where gains and costs may cancel, `sizes` are the risks under the costs' absolute values.
    """
    if sizes is not None:
        return (risks - TIE * sizes <= (risks + TIE * sizes).min(axis=0)).argmax(axis=0)
    least = risks.min(axis=0)
    return (risks <= least + TIE * np.abs(least)).argmax(axis=0)


def interval(draws: Floats) -> tuple[Floats, Floats]:
    """The 89% equal-tailed interval over the last axis, as `np.quantile` gives it. Reorders `draws`."""
    draws.sort(axis=-1)

    def quantile(level: float) -> Floats:
        below, fraction = divmod(level * (draws.shape[-1] - 1), 1)
        low, high = draws[..., int(below)], draws[..., min(int(below) + 1, draws.shape[-1] - 1)]
        return low + fraction * (high - low)

    return quantile((1 - INTERVAL) / 2), quantile((1 + INTERVAL) / 2)


class Settledness(NamedTuple):
    risk_low: Floats
    risk_high: Floats
    agreement: Floats
    regret: Floats


def settledness(costs: Floats, draws: Floats, chosen: Ints, noise: Mapping[Cell, Floats]) -> Settledness:
    """Summaries, each `(n,)`, of the `chosen` actions over probability `draws` `(K, n, S)`.

    `costs` is `(n, A, K)` or `(1, A, K)`; `noise` `(S,)` is added to its uncertain cells.
    """
    own = np.take_along_axis(costs, chosen[:, None, None], axis=1)
    # Differences of costs, taken first, survive single precision where differences of risks do not.
    extra = costs - own
    stacked = np.concatenate([extra + TIE * np.abs(extra), own], axis=1).astype(draws.dtype)
    risks = stacked @ draws.transpose(1, 0, 2)
    for (action, k), deviations in noise.items():
        term, taken = draws[k] * deviations.astype(draws.dtype), chosen == action
        risks[:, action] += term
        risks[taken, :-1] -= term[taken, None]
        risks[taken, -1] += term[taken]
    risks[np.arange(len(chosen)), chosen] = 0.0
    saving = risks[:, :-1].min(axis=1)
    agreement = np.count_nonzero(saving >= 0, axis=1) / draws.shape[-1]
    return Settledness(*interval(risks[:, -1]), agreement, 0.0 - saving.mean(axis=1))


def skewed_draws(variance: Floats, third: Floats, n_draws: int, rng: np.random.Generator) -> Floats:
    """Shifted gamma draws `(..., S)` with mean zero and these second and third central moments."""
    sd = np.sqrt(np.maximum(variance, 0.0))[..., None]
    skew = (third[..., None] / np.maximum(sd**3, 1e-300)).clip(-50, 50)
    shape = 4 / np.maximum(skew**2, 1e-6)
    gammas = rng.standard_gamma(shape, (*sd.shape[:-1], n_draws))
    return np.copysign(sd, skew + 1e-3) * (gammas - shape) / np.sqrt(shape)


def central_moments(first: Floats, second: Floats, third: Floats) -> tuple[Floats, Floats]:
    """The second and third central moments, from the means of the first three powers."""
    varies = second - first**2 > TIE * second  # otherwise only rounding is left
    return varies * (second - first**2), varies * (third - 3 * first * second + 2 * first**3)
