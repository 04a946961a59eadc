"""Evidence from class probabilities that some other model computed."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
import xarray as xr

from pmdecide._data.frames import tidy
from pmdecide._data.labels import read_prevalence
from pmdecide._data.levels import positions
from pmdecide._math.arrays import Floats, Ints, Positions
from pmdecide._math.blocks import for_blocks, rows_per_block
from pmdecide._math.mixing import reweighted
from pmdecide._messages import listed, quoted

_REPLICATES = 20
_SUM_TOLERANCE = 1e-3


@dataclass(frozen=True, eq=False)
class SuppliedPredictions:
    """`draws` is `(K, n, S)`; S is one for a table of probabilities."""

    index: pd.Index
    classes: pd.Index
    shape: tuple[int, int]
    draws: Floats
    trained_prevalence: Floats | None
    progressbar: bool = True

    @classmethod
    def read(
        cls, probabilities: Any, classes: Sequence[Any] | None, trained_prevalence: Any, class_dim: str | None
    ) -> Self:
        if isinstance(probabilities, np.ndarray) and probabilities.ndim in (1, 2):
            probabilities = _labelled(probabilities, classes)
        array = _with_classes(_as_draws(probabilities), classes, class_dim)
        labels = pd.Index([tidy(label) for label in _labels(array, array.dims[0])], tupleize_cols=False)
        if not labels.is_unique or len(labels) < 2:
            raise ValueError(f"The classes are {listed(labels)}. Give two or more, all different.")
        index = probabilities.index if isinstance(probabilities, pd.Series | pd.DataFrame) else None
        index = _labels(array, array.dims[1]) if index is None else index
        shape = array.sizes["chain"], array.sizes["draw"]
        draws = np.array(array.values, float, order="C").reshape(len(labels), len(index), shape[0] * shape[1])
        _normalise(draws, index, labels)
        trained = None
        if trained_prevalence is not None:
            trained = read_prevalence(trained_prevalence, labels, "trained_prevalence")
            if not trained.all():
                raise ValueError(
                    f"trained_prevalence is zero for {listed(labels[trained == 0])}; it must be positive."
                )
        return cls(index, labels, shape, draws, trained)

    def probability_draws(self, rows: Positions, prevalence: Floats | None, joint: bool = False) -> Floats:
        if prevalence is None:
            return self.draws[:, rows]
        if self.trained_prevalence is None:
            raise ValueError(
                "Changing the prevalence needs the one that the probabilities were learned under. Pass "
                "`trained_prevalence={class: share}`."
            )
        ratio = prevalence.reshape(len(self.classes), 1, -1) / self.trained_prevalence[:, None, None]
        return reweighted(self.draws[:, rows], ratio)

    def probabilities(self, prevalence: Floats | None) -> Floats:
        n_classes, n, n_draws = self.draws.shape
        out = np.empty((n_classes, n))

        def average(rows: slice) -> None:
            out[:, rows] = self.probability_draws(rows, prevalence).mean(axis=-1)

        for_blocks(average, n, rows_per_block(n_classes * n_draws, 2**19, least=4))
        return out

    def replicates(self, rows: Positions, prevalence: Floats | None) -> Floats | None:
        count = min(_REPLICATES, self.draws.shape[-1])
        if count < 2:
            return None
        parts = np.array_split(self.probability_draws(rows, prevalence), count, axis=-1)
        return np.stack([part.mean(axis=-1) for part in parts], axis=-1)

    def flags(self) -> dict[str, Ints]:
        return {}


def _labels(array: xr.DataArray, dim: Any) -> pd.Index:
    return array.indexes[dim] if dim in array.indexes else pd.RangeIndex(array.sizes[dim])


def _labelled(array: np.ndarray, classes: Sequence[Any] | None) -> pd.Series | pd.DataFrame:
    if array.ndim == 1:
        return pd.Series(array)
    if classes is None or len(classes) != array.shape[1]:
        raise ValueError(
            f"The array's {array.shape[1]:,} columns are taken for the classes: name them, in order, with "
            "`classes=`. Draws must come as a DataArray."
        )
    return pd.DataFrame(array, columns=pd.Index(list(classes), tupleize_cols=False))


def _as_draws(probabilities: Any) -> xr.DataArray:
    if isinstance(probabilities, pd.DataFrame | pd.Series):
        values = (
            probabilities.apply(pd.to_numeric, errors="coerce") if probabilities.ndim == 2 else probabilities
        )
        coords = {"class": probabilities.columns.to_numpy(object)} if probabilities.ndim == 2 else {}
        array = xr.DataArray(values.to_numpy(float, na_value=np.nan), coords, ("row", *coords))
        return array.expand_dims(["chain", "draw"])
    if not isinstance(probabilities, xr.DataArray):
        raise TypeError(
            f"Expected a DataArray of draws or a DataFrame with a column per class, not "
            f"{type(probabilities).__name__}. From an ArviZ tree, pick the variable: `idata.posterior['p']`."
        )
    if probabilities.dtype.kind in "biu" and probabilities.sizes.get("draw", 1) > 1:
        raise ValueError(
            "These are not probabilities but whole numbers, as drawn outcomes are. Pass the draws of the "
            "probability itself, such as `idata.posterior['p']`."
        )
    if "sample" in probabilities.dims and "draw" not in probabilities.dims:
        probabilities = probabilities.drop_vars(["sample", "chain", "draw"], errors="ignore").rename(
            sample="draw"
        )
    return probabilities.expand_dims([dim for dim in ("chain", "draw") if dim not in probabilities.dims])


def _with_classes(array: xr.DataArray, classes: Sequence[Any] | None, class_dim: str | None) -> xr.DataArray:
    """The draws with dimensions (class, row, chain, draw), and labels on the first."""
    dims = [dim for dim in array.dims if dim not in ("chain", "draw")]
    if isinstance(classes, str | set | frozenset):
        raise TypeError("`classes` must be a list or a tuple of labels, since their order matters.")
    names = None if classes is None else pd.Index(list(classes), tupleize_cols=False).to_numpy(object)
    if len(dims) == 1 and class_dim is None:
        if names is None or len(names) != 2:
            raise ValueError(
                "These are the probabilities of one class, and nothing on them says which. Pass "
                "`classes=(other, positive)`, where `positive` is the class whose probability they are."
            )
        both = xr.concat([1 - array, array], "__class__").assign_coords(__class__=names)
        return both.transpose("__class__", dims[0], "chain", "draw")
    if len(dims) != 2 or class_dim not in (None, *dims):
        raise ValueError(
            f"Besides chain and draw, the probabilities need one dimension for rows and one for classes, "
            f"but they have {listed(dims) or 'none'}. Select or stack the others."
        )
    dim = class_dim or _class_dim(array, dims)
    if names is not None:
        if len(names) != array.sizes[dim]:
            raise ValueError(f"`classes` has {len(names)} labels, but {quoted(dim)} has {array.sizes[dim]}.")
        own = _labels(array, dim)
        if own.equals(pd.RangeIndex(len(own))) and (positions(names, own) < 0).any():
            array = array.assign_coords({dim: names})
        elif (positions(names, own) < 0).any():
            raise ValueError(
                f"`classes` is {listed(names)}, but the probabilities are labelled {listed(own)}."
            )
    return array.transpose(dim, ..., "chain", "draw")


def _class_dim(array: xr.DataArray, dims: list[Any]) -> Any:
    """The dimension over which the values sum to one."""
    if "class" in dims:
        return "class"
    some = array.isel(chain=0, draw=slice(0, 8))
    error = {dim: float(abs(some.sum(dim) - 1).values.max(initial=0)) for dim in dims if array.sizes[dim] > 1}
    if sum(value <= _SUM_TOLERANCE for value in error.values()) > 1:
        raise ValueError(
            f"The values sum to one over both {listed(dims)}. Name the classes' with `class_dim=`."
        )
    return min(error, key=lambda dim: (error[dim] > _SUM_TOLERANCE, array.sizes[dim]), default=dims[-1])


def _normalise(draws: Floats, index: pd.Index, classes: pd.Index) -> None:
    """Refuse what is not a probability, and take out rounding."""
    if draws.size and not (draws.min() >= -1e-9 and draws.max() <= 1 + 1e-6):
        k, row, draw = np.argwhere(~((draws >= -1e-9) & (draws <= 1 + 1e-6)))[-1]
        raise ValueError(
            f"These are not probabilities: row {quoted(index[row])} has {draws[k, row, draw]:.4g} for "
            f"{quoted(classes[k])}. Pass values from 0 to 1, not logits, percentages or NaN."
        )
    totals = draws.sum(axis=0)
    for row, draw in np.argwhere(np.abs(totals - 1) > min(0.005 * len(classes), 0.02) + 1e-9)[:1]:
        raise ValueError(
            f"These are not probabilities of all the classes: in row {quoted(index[row])} they sum to "
            f"{totals[row, draw]:.4g}, not 1. Include every class."
        )
    np.maximum(draws, 0.0, out=draws)
    draws /= totals
