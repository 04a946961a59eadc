"""A copy of a fit's draws for ArviZ, where no sampler made them. Loading does not use it."""

from collections.abc import Callable
from functools import partial
from math import prod
from typing import NamedTuple

import numpy as np

from pmdecide._math.arrays import Floats
from pmdecide._models.fitted import FittedModel
from pmdecide._models.proportions import Proportions
from pmdecide._models.sampling import LEVELS
from pmdecide._models.stored import Group, Variable
from pmdecide._models.tree import coordinates, level_names, spread_dims

_MOST_BYTES = 3_000_000  # a convenience should not outweigh the fit
_BYTES_PER_NUMBER = 8
_MOST_DRAWN_NUMBERS = 12_000_000  # means are drawn with their covariances, which can take far more memory


class _Candidate(NamedTuple):
    """A variable that is not drawn yet. `draw` gives `(S, ...)`, with further axes along `dims`."""

    name: str
    dims: tuple[str, ...]
    draw: Callable[[], Floats]


def arviz_copy(fitted: FittedModel) -> Group:
    """A root with the child "posterior": as many of the candidates, in their order, as there is room for."""
    sampling = fitted.sampling
    labels = {"chain": np.arange(sampling.chains), "draw": np.arange(sampling.draws), **coordinates(fitted)}
    variables: dict[str, Variable] = {}
    n_bytes = 0
    for name, dims, draw in _candidates(fitted):
        dims = ("chain", "draw", *dims)
        shape = [len(labels[dim]) for dim in dims]
        n_bytes += _BYTES_PER_NUMBER * prod(shape)
        if n_bytes > _MOST_BYTES:
            break
        variables |= {dim: Variable((dim,), labels[dim]) for dim in dims}
        variables[name] = Variable(dims, draw().reshape(shape))
    if not variables:
        return Group()
    attributes = {
        "inference_library": "pmdecide",
        "sampler": fitted.lead.posterior.method,
        "sample_dims": ["chain", "draw"],
    }
    return Group(children={"posterior": Group(variables=variables, attributes=attributes)})


def _candidates(fitted: FittedModel) -> list[_Candidate]:
    """The variables of `idata`, in the order prevalence, weight, nu, mean, sd, p_*, as far as it has them."""
    member = fitted.lead
    n_draws = fitted.sampling.size
    candidates = [_Candidate("prevalence", ("class",), lambda: fitted.prevalence_draws.T)]
    if member.design.size and fitted.drawn_numbers(member, n_draws) <= _MOST_DRAWN_NUMBERS:
        candidates.append(_Candidate("mean", ("class", "feature"), lambda: fitted.parameters.mean))
        candidates.append(_Candidate("sd", spread_dims(member.recipe.structure), partial(_sd, fitted)))
    rng = fitted.sampling.rng(LEVELS)  # one stream for the factors in turn, as in `idata`
    for (name, dim), levels in zip(level_names(fitted), member.levels, strict=True):
        candidates.append(_Candidate(name, ("class", dim), partial(_shares, levels, n_draws, rng)))
    return candidates


def _sd(fitted: FittedModel) -> Floats:
    sd = fitted.parameters.sd
    return sd[:, 0, 0] if fitted.lead.recipe.structure == "spherical" else sd


def _shares(levels: Proportions, n_draws: int, rng: np.random.Generator) -> Floats:
    return np.moveaxis(levels.sample(n_draws, rng), -1, 0)
