"""Draws of the costs and prevalences that users write as PyMC distributions."""

from collections.abc import Mapping

import numpy as np
import pymc as pm
from pymc.distributions.moments.means import mean
from pymc.exceptions import UndefinedMomentException
from pymc.pytensorf import rvs_in_graph

from pmdecide._math.arrays import Floats
from pmdecide._pymc.expressions import UNCOMPILED, Tensor, value_of

# A mean whose standard error is a larger share of the draws' size than this rests on a few extreme draws.
_MOST_RELATIVE_ERROR = 0.08


def draw_jointly(variables: Mapping[str, Tensor], n_draws: int, seed: int) -> dict[str, tuple[Floats, float]]:
    """The draws `(n_draws,)` and the mean of each scalar variable. The keys name the variables in errors.

    A variable that several entries share takes one value in each draw.
    """
    for what, variable in variables.items():
        if variable.ndim:
            raise ValueError(f"{what} is a distribution of several numbers. Give a distribution of one.")
    all_draws = pm.draw(list(variables.values()), n_draws, random_seed=seed, mode=UNCOMPILED)
    drawn = {}
    for (what, variable), draws in zip(variables.items(), all_draws, strict=True):
        expectation = _exact_mean(variable)
        if expectation is None:
            expectation = _mean_of_draws(draws, what)
        drawn[what] = (draws, expectation)
    return drawn


def _exact_mean(variable: Tensor) -> float | None:
    """The mean by PyMC's formula; None if there is none, or if it is not finite."""
    # With random parameters, the formula would give the mean at one draw of them.
    if variable.owner is None or rvs_in_graph(variable.owner.inputs):
        return None
    try:
        exact = float(value_of(mean(variable)))
    except (NotImplementedError, UndefinedMomentException):
        return None
    return exact if np.isfinite(exact) else None


def _mean_of_draws(draws: Floats, what: str) -> float:
    """The mean of `draws` `(S,)`, which is refused if it is mostly noise."""
    standard_error = draws.std() / np.sqrt(len(draws))
    is_precise = standard_error <= _MOST_RELATIVE_ERROR * np.abs(draws).mean()
    if not is_precise:
        raise ValueError(
            f"{what} has no finite mean, or tails too heavy for {len(draws):,} draws to find it. Give a "
            "distribution with lighter tails, or draws of your own."
        )
    return float(draws.mean())
