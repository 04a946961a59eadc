"""Draws of the costs and prevalences that users write as PyMC distributions."""

from collections.abc import Mapping
from contextlib import suppress

import numpy as np
import pymc as pm
from pymc.distributions.moments.means import mean
from pymc.exceptions import UndefinedMomentException
from pymc.pytensorf import rvs_in_graph
from pytensor.tensor import TensorVariable

from pmdecide._decisions.uncertain import DRAWS, Uncertain
from pmdecide._math.arrays import Floats

_MOST_NOISE = 0.08
_UNCOMPILED = "FAST_COMPILE"  # compiling would take longer than drawing


def draw_jointly(variables: Mapping[str, TensorVariable]) -> list[Uncertain]:
    """A variable that several entries share takes one value in each draw. Keys name them in errors."""
    for what, variable in variables.items():
        if variable.ndim:
            raise ValueError(f"{what} is a distribution of several numbers. Give a distribution of one.")
    drawn = pm.draw(list(variables.values()), DRAWS, random_seed=0, mode=_UNCOMPILED)
    return [
        Uncertain.of(draws, what, _mean(variable, draws, what))
        for (what, variable), draws in zip(variables.items(), drawn, strict=True)
    ]


def _mean(variable: TensorVariable, draws: Floats, what: str) -> float:
    """Exact where PyMC knows it; otherwise that of the draws, unless it is mostly noise."""
    if variable.owner is not None and not rvs_in_graph(variable.owner.inputs):
        with suppress(NotImplementedError, UndefinedMomentException):
            if np.isfinite(exact := float(mean(variable).eval(mode=_UNCOMPILED))):
                return exact
    if not draws.std() / np.sqrt(len(draws)) <= _MOST_NOISE * np.abs(draws).mean():
        raise ValueError(
            f"{what} has no finite mean, or tails too heavy for {len(draws):,} draws to find it. Give a "
            "distribution with lighter tails, or draws of your own."
        )
    return float(draws.mean())
