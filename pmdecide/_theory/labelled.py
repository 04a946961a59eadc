"""Results with the user's labels: plain values for known parameters, and draws for a fit."""

from collections.abc import Iterable, Mapping
from typing import Self

import numpy as np
import pandas as pd
import xarray as xr

from pmdecide._math.arrays import Floats
from pmdecide._math.risk import INTERVAL, interval
from pmdecide._models.fitted import FittedModel
from pmdecide._types import Label

type DrawShape = tuple[int, int] | None
"""The number of chains, and of draws in each; None for known parameters."""

type Vector = pd.Series | Floats | xr.DataArray
"""For known parameters a Series, or an array if the features have no names; for a fit, draws."""

type Matrix = pd.DataFrame | Floats | xr.DataArray
"""For known parameters a DataFrame, or an array if the features have no names; for a fit, draws."""


def draw_shape(fitted: FittedModel) -> DrawShape:
    return None if fitted.known else fitted.sampling.shape


class Estimate(float):
    """A number that knows how well it is known. For a fit it is the mean of its posterior draws.

    Examples:
        >>> error = pmd.known({"a": 0, "b": 2}, covariances=1).bayes_error()
        >>> error
        0.158655 (exact, numerical error 1e-08)
        >>> round(100 * error, 1)
        15.9
    """

    _values: Floats
    _shape: DrawShape
    _error: float
    _method: str

    @classmethod
    def _of(cls, values: Floats, shape: DrawShape, method: str = "closed form", error: float = 0.0) -> Self:
        estimate = cls(values.mean())
        estimate._values = values
        estimate._shape = shape
        estimate._method = method
        estimate._error = float(error)
        return estimate

    @property
    def draws(self) -> xr.DataArray:
        """The posterior draws, by chain and draw; a single one for known parameters.

        Examples:
            >>> table = pd.DataFrame({"x": [0, 1, 2, 3, 2, 3, 4, 5.5], "y": list("aaaabbbb")})
            >>> fit = pmd.fit(table, "y", pmd.Gaussian(), chains=2, draws=100, random_seed=0)
            >>> dict(fit.bayes_error().draws.sizes)
            {'chain': 2, 'draw': 100}
        """
        return draws_array(self._values.copy(), self._shape or (1, 1), {})

    @property
    def interval(self) -> tuple[float, float]:
        """The 89% equal-tailed interval of the draws.

        Examples:
            >>> birds = pmd.datasets.penguins()[["species", "bill_length_mm"]].dropna()
            >>> fit = pmd.fit(birds, "species", pmd.Gaussian(), random_seed=0)
            >>> np.round(fit.bayes_error().interval, 2)
            array([0.21, 0.27])
        """
        if not np.isfinite(self):
            return float(self), float(self)
        low, high = interval(self._values.copy())
        return float(low), float(high)

    @property
    def error(self) -> float:
        """The numerical error of each value: a standard error where `method` is not exact.

        Examples:
            >>> pmd.known({"a": 0, "b": 2}, covariances=1).bayes_error().error
            1e-08
        """
        return self._error

    @property
    def method(self) -> str:
        """How the number was computed.

        Examples:
            >>> pmd.known({"a": 0, "b": 2, "c": 4}, covariances=1).bayes_error().method
            'quasi-Monte Carlo'
        """
        return self._method

    def __str__(self) -> str:
        return repr(float(self)) if self._shape is None else repr(self)

    def __repr__(self) -> str:
        how = self._method
        if self._error:
            how += f", numerical error {self._error:.1g}"
        if self._shape is None:
            return f"{self:.6g} ({how})"
        low, high = self.interval
        return f"{self:.4g}, {INTERVAL:.0%} interval {low:.4g} to {high:.4g} ({len(self._values):,} draws; {how})"


def _index(labels: Iterable[Label]) -> pd.Index:
    return pd.Index(list(labels), tupleize_cols=False)


def _is_unnamed(index: pd.Index) -> bool:
    return index.equals(pd.RangeIndex(len(index)))


def draws_array(values: Floats, shape: tuple[int, int], dims: Mapping[str, Iterable[Label]]) -> xr.DataArray:
    """`values` `(S, ...)` by chain and draw, and then by `dims`, which have these labels."""
    n_chains, n_draws = shape
    coords = {"chain": np.arange(n_chains), "draw": np.arange(n_draws)}
    coords |= {name: _index(labels).to_numpy() for name, labels in dims.items()}
    return xr.DataArray(values.reshape(*shape, *values.shape[1:]), coords, tuple(coords))


def labelled_number(values: Floats, shape: DrawShape) -> float:
    """`values` `(S,)` as a plain float, or for a fit as an `Estimate`."""
    return float(values[0]) if shape is None else Estimate._of(values, shape)


def labelled_vector(values: Floats, shape: DrawShape, **dim: Iterable[Label]) -> Vector:
    """A copy of `values` `(S, m)`. The keyword names the dimension and gives its labels."""
    if shape is not None:
        return draws_array(values.copy(), shape, dim)
    (index,) = map(_index, dim.values())
    return values[0].copy() if _is_unnamed(index) else pd.Series(values[0], index, copy=True)


def labelled_matrix(values: Floats, shape: DrawShape, **dims: Iterable[Label]) -> Matrix:
    """A copy of `values` `(S, m, n)`. Two keywords name the dimensions and give their labels."""
    if shape is not None:
        return draws_array(values.copy(), shape, dims)
    index, columns = map(_index, dims.values())
    if _is_unnamed(index) and _is_unnamed(columns):
        return values[0].copy()
    return pd.DataFrame(values[0], index, columns, copy=True)


def summary_table(values: Floats, shape: DrawShape, labels: Iterable[Label]) -> pd.DataFrame:
    """`values` `(S, m)` to be printed: as they are, or by their means and intervals."""
    if shape is None:
        return pd.DataFrame({"value": values[0]}, _index(labels))
    with np.errstate(invalid="ignore"):  # a constant may be infinite
        low, high = interval(values.T.copy())
    return pd.DataFrame({"mean": values.mean(axis=0), "low": low, "high": high}, _index(labels))
