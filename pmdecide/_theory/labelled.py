"""Results with the user's labels: plain values for known parameters, and draws for a fit."""

from collections.abc import Iterable
from typing import Any, Self

import numpy as np
import pandas as pd
import xarray as xr

from pmdecide._math.arrays import Floats
from pmdecide._math.risk import INTERVAL, interval
from pmdecide._models.fitted import FittedModel
from pmdecide._theory.scope import feature_index

type Shape = tuple[int, int] | None
"""Chains and draws; None for known parameters."""


def shape_of(fitted: FittedModel) -> Shape:
    return None if fitted.known else fitted.sampling.shape


def draws_array(values: Floats, shape: tuple[int, int], axes: dict[str, Iterable[Any]]) -> xr.DataArray:
    coords = {"chain": np.arange(shape[0]), "draw": np.arange(shape[1])}
    coords |= {name: feature_index(labels).to_numpy() for name, labels in axes.items()}
    return xr.DataArray(values.reshape(*shape, *values.shape[1:]), coords, tuple(coords))


class Estimate(float):
    """A number that knows how well it is known. For a fit it is the mean of its posterior draws."""

    _values: Floats
    _shape: Shape
    _error: float
    _method: str

    @classmethod
    def _of(cls, values: Floats, shape: Shape, error: Any = 0.0, method: str = "closed form") -> Self:
        self = cls(values.mean())
        self._values, self._shape, self._error, self._method = values, shape, float(error), method
        return self

    @property
    def draws(self) -> xr.DataArray:
        """The posterior draws, by chain and draw; a single one for known parameters."""
        return draws_array(self._values.copy(), self._shape or (1, 1), {})

    @property
    def interval(self) -> tuple[float, float]:
        """The 89% equal-tailed interval of the draws."""
        low, high = interval(self._values.copy()) if np.isfinite(self) else (self, self)
        return float(low), float(high)

    @property
    def error(self) -> float:
        """The numerical error of each value: a standard error where `method` is not exact."""
        return self._error

    @property
    def method(self) -> str:
        """How the number was computed."""
        return self._method

    def __str__(self) -> str:
        return repr(float(self)) if self._shape is None else repr(self)

    def __repr__(self) -> str:
        how = self._method + f", numerical error {self._error:.1g}" * bool(self._error)
        if self._shape is None:
            return f"{self:.6g} ({how})"
        low, high = self.interval
        return f"{self:.4g}, {INTERVAL:.0%} interval {low:.4g} to {high:.4g} ({len(self._values):,} draws; {how})"


def labelled(values: Floats, shape: Shape, **axes: Iterable[Any]) -> Any:
    """`values` `(S, ...)` as draws; if known, as pandas, or as an array where the features have no names."""
    if not axes:
        return Estimate._of(values, shape) if shape else float(values[0])
    if shape:
        return draws_array(values.copy(), shape, axes)
    indexes = [feature_index(labels) for labels in axes.values()]
    if all(index.equals(pd.RangeIndex(len(index))) for index in indexes):
        return values[0].copy()
    return (pd.Series if len(indexes) == 1 else pd.DataFrame)(values[0], *indexes, copy=True)


def summary(values: Floats, shape: Shape, index: Iterable[Any]) -> pd.DataFrame:
    """`values` `(S, m)` to be printed: as they are, or by their means and intervals."""
    if shape is None:
        return pd.DataFrame({"value": values[0]}, feature_index(index))
    with np.errstate(invalid="ignore"):
        low, high = interval(values.T.copy())
    return pd.DataFrame({"mean": values.mean(axis=0), "low": low, "high": high}, feature_index(index))
