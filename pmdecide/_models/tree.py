"""Posterior draws as the labelled tree that ArviZ takes.

`az.summary` orders all dimensions as it first meets them, and mislabels a variable that has them in another
order. So a variable over the features is over the classes first, even if they share its value.
"""

from collections.abc import Callable, Mapping
from math import prod
from typing import NamedTuple

import numpy as np
import xarray as xr

from pmdecide._math.arrays import Floats
from pmdecide._models.sampling import Sampling


class PosteriorVariable(NamedTuple):
    """One variable of a posterior, not yet drawn.

    `coords` labels its dimensions after chain and draw, in order, and `draw` gives its values
    `(S, ...)`. It `needs_parameters` if that means drawing all the model's means and covariances.
    """

    coords: Mapping[str, np.ndarray]
    draw: Callable[[], Floats]
    needs_parameters: bool = False
    is_new: bool = False  # whether `draw` makes an array that nothing else holds, and so needs no copy

    @property
    def size(self) -> int:
        """The numbers in one draw."""
        return prod(len(labels) for labels in self.coords.values())


def posterior_dataset(variables: Mapping[str, PosteriorVariable], sampling: Sampling) -> xr.Dataset:
    """The variables, drawn and copied, with dimensions for chain and draw."""
    coords = {"chain": np.arange(sampling.chains), "draw": np.arange(sampling.draws)}
    arrays = {}
    for name, variable in variables.items():
        values = variable.draw() if variable.is_new else _copied(variable.draw())
        arrays[name] = ("chain", "draw", *variable.coords), values.reshape(*sampling.shape, *values.shape[1:])
        coords |= variable.coords
    return xr.Dataset(arrays, coords, {"inference_library": "pmdecide", "sample_dims": ["chain", "draw"]})


def _copied(values: Floats) -> Floats:
    """A copy. What is repeated by broadcasting stays so, which takes no memory and is read-only."""
    distinct = values[tuple(slice(None) if stride else slice(1) for stride in values.strides)].copy()
    return repeated(distinct, values.shape)


def repeated(values: Floats, shape: tuple[int, ...]) -> Floats:
    """`values` themselves if they have this `shape`, and otherwise a read-only view that has."""
    return values if values.shape == shape else np.broadcast_to(values, shape)
