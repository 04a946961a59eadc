"""Parameters that carry labels, as pandas and xarray objects do, put in the order of the model in context."""

from collections.abc import Mapping, Sequence
from itertools import combinations, permutations

import numpy as np
import pandas as pd
import pymc as pm
import xarray as xr

from pmdecide._data.levels import positions
from pmdecide._math.arrays import Floats
from pmdecide._messages import listed
from pmdecide._pymc.expressions import Tensor, TensorLike, aligned
from pmdecide._types import ByLabel, Label

type Labelled = ByLabel[float] | ByLabel[ByLabel[float]] | pd.DataFrame | xr.DataArray

type Parameter = TensorLike | Labelled
"""An expression, or fixed numbers with or without labels."""


def read_parameter(value: Parameter, dims: Sequence[str], what: str) -> Tensor:
    """As `aligned`; but numbers that have labels are matched by them, and never by position."""
    if isinstance(value, Mapping | pd.Series | pd.DataFrame | xr.DataArray):
        value = _in_model_order(_as_array(value, what), dims, what)
    return aligned(value, dims, what)


def _as_array(value: Labelled, what: str) -> xr.DataArray:
    """With an axis for each level of labels. A combination of labels that has no value is NaN."""
    if isinstance(value, xr.DataArray):
        return value
    if isinstance(value, Mapping):
        is_nested = all(isinstance(entry, Mapping | pd.Series) for entry in value.values())
        value = pd.DataFrame(value).T if is_nested else pd.Series(value)
    series = value.stack(list(range(value.columns.nlevels))) if isinstance(value, pd.DataFrame) else value
    if series.index.has_duplicates:
        raise ValueError(f"{what} repeats {listed(series.index[series.index.duplicated()])}. Give each once.")
    numbers = pd.to_numeric(series.map(_number_or_none))
    names = [f"level_{level}" for level in range(series.index.nlevels)]
    return numbers.rename_axis(names).to_xarray()


def _number_or_none(entry: object) -> object:
    return entry if np.isscalar(entry) and not isinstance(entry, str) else None


def _in_model_order(array: xr.DataArray, dims: Sequence[str], what: str) -> Floats:
    """With an axis for each of `dims`, of length one where `array` has none."""
    own_dims = _matching_dims(array, dims, what)
    values = array.to_numpy().astype(float)
    if np.isnan(values).any():
        raise ValueError(f"{what} must have one number for each label. Give anything else as an expression.")
    for axis, (name, dim) in enumerate(zip(array.dims, own_dims, strict=True)):
        if name in array.coords:
            values = values.take(positions(_model_labels(dim), array[name].to_numpy().tolist()), axis)
    absent = [dim for dim in dims if dim not in own_dims]
    return xr.DataArray(values, dims=own_dims).expand_dims(absent).transpose(*dims).to_numpy()


def _matching_dims(array: xr.DataArray, dims: Sequence[str], what: str) -> tuple[str, ...]:
    """The dimension for each axis. Labels that fit several are taken for the last, as in broadcasting."""
    in_order = reversed(list(combinations(dims, array.ndim)))
    for candidate in [*in_order, *permutations(dims, array.ndim)]:
        if all(_fits(array[name], dim, dims) for name, dim in zip(array.dims, candidate, strict=True)):
            return candidate
    found = " by ".join(f"({listed(array[name].to_numpy().tolist())})" for name in array.dims)
    wanted = "; ".join(f"{dim} ({listed(_model_labels(dim))})" for dim in dims) or "nothing: it is one number"
    raise ValueError(
        f"{what} is labelled {found}, but it can vary by {wanted}. Give all of a dimension's labels and no "
        "others, or a plain array in the model's order."
    )


def _fits(axis: xr.DataArray, dim: str, dims: Sequence[str]) -> bool:
    """Whether the axis has just the labels of `dim`, and is not named after another of `dims`."""
    if axis.name not in axis.coords:
        return axis.name == dim
    if axis.name in dims and axis.name != dim:
        return False
    wanted = _model_labels(dim)
    return len(axis) == len(wanted) and bool((positions(wanted, axis.to_numpy().tolist()) >= 0).all())


def _model_labels(dim: str) -> Sequence[Label]:
    """A matrix's columns stand in the order of its rows."""
    return pm.modelcontext(None).coords["feature" if dim == "feature_bis" else dim]
