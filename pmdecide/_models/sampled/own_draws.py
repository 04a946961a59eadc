"""Expressions in a PyMC model of the user's own, evaluated under its posterior draws."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
import pymc as pm
import xarray as xr
from pymc.pytensorf import compile as compile_graph
from pytensor.graph import ancestors

from pmdecide._data.levels import positions
from pmdecide._math.arrays import Floats
from pmdecide._messages import listed, quoted
from pmdecide._models.sampled.model import flat_draws
from pmdecide._pymc.expressions import UNCOMPILED, Tensor, is_random, value_of

_REMEDY = "Give all the draws that `pm.sample` made of this model."


def posterior_of(tree: xr.DataTree) -> xr.Dataset:
    """The group "posterior", which no other may stand in for."""
    if not isinstance(tree, xr.DataTree) or "posterior" not in tree.children:
        raise ValueError(f"`idata` must be a tree with the group 'posterior'. {_REMEDY}")
    posterior = tree["posterior"].to_dataset()
    if not {"chain", "draw"} <= set(posterior.dims):
        raise ValueError(
            "The posterior lacks 'chain' or 'draw'. Select with a list, as in `.sel(chain=[0])`."
        )
    return posterior


def evaluate(expressions: Mapping[str, Tensor], model: pm.Model, posterior: xr.Dataset) -> dict[str, Floats]:
    """Each expression under every draw, `(S, ...)`.

    Every random variable in them gets its posterior draws or its observed value. One that was left in the
    graph would be drawn from its prior.
    """
    upstream = ancestors(expressions.values(), blockers=model.basic_RVs)
    variables = [variable for variable in upstream if variable in model.basic_RVs or is_random(variable)]
    _refuse_undrawn(variables, model, posterior)
    n_draws = posterior.sizes["chain"] * posterior.sizes["draw"]
    inputs = [_draws_of(variable, model, posterior, n_draws) for variable in variables]

    function = compile_graph(variables, list(expressions.values()), mode=UNCOMPILED)
    by_draw = [function(*(values[draw] for values in inputs)) for draw in range(n_draws)]
    by_expression = zip(*by_draw, strict=True)
    return {name: np.array(values, float) for name, values in zip(expressions, by_expression, strict=True)}


def _refuse_undrawn(variables: list[Tensor], model: pm.Model, posterior: xr.Dataset) -> None:
    foreign = [
        variable.name or variable.owner.op.name for variable in variables if variable not in model.basic_RVs
    ]
    if foreign:
        raise ValueError(
            f"The parameters depend on {listed(foreign)}, which is random but no variable of this model, and so "
            "has no posterior. Make it one, as with `pm.Normal('name', ...)` in place of `pm.Normal.dist(...)`."
        )
    absent = [
        variable.name
        for variable in model.free_RVs
        if variable in variables and variable.name not in posterior
    ]
    if absent:
        raise ValueError(
            f"The posterior lacks {listed(absent)}; it has {listed(posterior.data_vars)}. {_REMEDY}"
        )


def _draws_of(variable: Tensor, model: pm.Model, posterior: xr.Dataset, n_draws: int) -> np.ndarray:
    """`(S, ...)`, with axes and labels in the model's order."""
    if variable in model.observed_RVs:
        observed = value_of(model.rvs_to_values[variable])
        return np.broadcast_to(observed, (n_draws, *observed.shape))

    draws = posterior[variable.name].transpose("chain", "draw", ...)
    dims = model.named_vars_to_dims.get(variable.name, ())
    if set(dims) == set(draws.dims[2:]):
        draws = draws.transpose("chain", "draw", *dims)
    if draws.ndim - 2 != variable.ndim:
        raise ValueError(
            f"The posterior's {quoted(variable.name)} has the dimensions ({listed(draws.dims[2:])}), which are not "
            f"those of the model's. {_REMEDY}"
        )
    for own_dim, dim in zip(draws.dims[2:], dims, strict=False):
        labels = model.coords.get(dim)
        if labels is not None:
            draws = draws.isel({own_dim: _positions_in(draws[own_dim], labels)})
    return flat_draws(draws)


def _positions_in(coordinate: xr.DataArray, labels: tuple[object, ...]) -> np.ndarray:
    """Where the posterior's `coordinate` has each of the model's `labels`."""
    own = coordinate.to_numpy().tolist()
    is_same = coordinate.to_index().equals(pd.Index(labels))
    found = np.arange(len(own)) if is_same else positions(labels, own)
    if (found < 0).any():
        raise ValueError(
            f"The posterior's {quoted(coordinate.name)} has {listed(own)}, but the model has {listed(labels)}. "
            f"{_REMEDY}"
        )
    return found
