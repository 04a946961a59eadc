"""Names for the things that users pass in."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import Protocol

import numpy as np
import pandas as pd
import xarray as xr


class OtherFrame(Protocol):
    """A DataFrame of another library, such as polars, Arrow or Dask."""

    @property
    def columns(self) -> object: ...


class OtherSeries(Protocol):
    """A Series of another library, such as polars, Arrow or Dask."""

    @property
    def dtype(self) -> object: ...


type Label = Hashable
"""A class, an action, a level, or the name of a column."""

type Names = Label | Iterable[Label]
"""The name of one column, or a list of names."""

type FeatureSets = Label | Iterable[Names] | Mapping[Label, Names]
"""One feature; or several features or sets of them, in a list or by name."""

type Table = pd.DataFrame | pd.Series | np.ndarray | Mapping[Label, object] | Sequence[object] | OtherFrame
"""Rows by features."""

type Column = Label | pd.Series | np.ndarray | Sequence[object] | OtherSeries
"""The name of a column, or one value for each row."""

type ByLabel[T] = Mapping[Label, T] | pd.Series
"""Values keyed by class, by action or by feature."""

type StatedPrevalence = ByLabel[object] | pd.DataFrame | xr.DataArray | str
"""Shares, draws or PyMC distributions by class; or the word "estimate"."""
