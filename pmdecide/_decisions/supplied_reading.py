"""Reading another model's class probabilities, in whatever form the user holds them."""

from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from pmdecide._data.frames import as_pandas, tidy
from pmdecide._data.levels import positions
from pmdecide._decisions.constants import MOST_SUM_ERROR, ROUNDING
from pmdecide._math.arrays import Floats
from pmdecide._messages import listed, quoted
from pmdecide._types import Label

type Probabilities = xr.DataArray | pd.DataFrame | pd.Series | np.ndarray
"""Class probabilities as users give them: draws, a column per class, or those of one class of two."""

_CHAIN_AND_DRAW = ("chain", "draw")

# A few draws are enough to see over which dimension the values sum to one.
_DRAWS_INSPECTED = 8

# Sums this near to one mark the dimension of the classes. Sums over rows seldom come so near by chance.
_CLASS_DIM_TOLERANCE = 1e-3

# Single precision can put a probability this far above one.
_LARGEST_PROBABILITY = 1 + 1e-6

# Rounding to two decimals moves each class's probability by at most this much.
_SUM_ERROR_PER_CLASS = 0.005


class LabelledDraws(NamedTuple):
    """Probabilities `draws` `(K, n, S)`, with the labels of the rows and classes. S is the product of `shape`."""

    index: pd.Index
    classes: pd.Index
    shape: tuple[int, int]
    draws: Floats


def read_probabilities(
    probabilities: Probabilities, classes: Sequence[Label] | None, class_dim: str | None
) -> LabelledDraws:
    """A checked copy of the probabilities. The arguments are those of `decide`."""
    probabilities = as_pandas(probabilities)
    if isinstance(probabilities, np.ndarray) and probabilities.ndim in (1, 2):
        probabilities = _array_as_pandas(probabilities, classes)
    array = _with_chain_and_draw(probabilities)
    array = _with_classes_first(array, classes, class_dim)
    class_axis, row_axis, *_ = array.dims

    labels = pd.Index([tidy(label) for label in _labels_along(array, class_axis)], tupleize_cols=False)
    if not labels.is_unique or len(labels) < 2:
        raise ValueError(f"The classes are {listed(labels)}. Give two or more, all different.")
    if isinstance(probabilities, pd.Series | pd.DataFrame):
        index = probabilities.index
    else:
        index = _labels_along(array, row_axis)

    n_chains = array.sizes["chain"]
    draws_per_chain = array.sizes["draw"]
    draws = np.array(array.values, float, order="C")
    draws = draws.reshape(len(labels), len(index), n_chains * draws_per_chain)
    _check_range(draws, index, labels)
    _normalise_in_place(draws, index)
    return LabelledDraws(index, labels, (n_chains, draws_per_chain), draws)


def _labels_along(array: xr.DataArray, dim: Hashable) -> pd.Index:
    """The coordinates of one dimension; 0, 1, … if it has none."""
    return array.indexes[dim] if dim in array.indexes else pd.RangeIndex(array.sizes[dim])


def _array_as_pandas(array: np.ndarray, classes: Sequence[Label] | None) -> pd.Series | pd.DataFrame:
    """An array `(n,)` as a Series, or one `(n, K)` as a DataFrame with a column per class."""
    if array.ndim == 1:
        return pd.Series(array)
    if classes is None or len(classes) != array.shape[1]:
        raise ValueError(
            f"The array's {array.shape[1]:,} columns are taken for the classes: name them, in order, with "
            "`classes=`. Draws must come as a DataArray."
        )
    return pd.DataFrame(array, columns=pd.Index(list(classes), tupleize_cols=False))


def _pandas_as_data_array(table: pd.Series | pd.DataFrame) -> xr.DataArray:
    """The values, with a dimension "row" and, for a DataFrame, "class". What is no number becomes NaN."""
    if isinstance(table, pd.Series):
        return xr.DataArray(table.to_numpy(float, na_value=np.nan), dims=["row"])
    numbers = table.apply(pd.to_numeric, errors="coerce").to_numpy(float, na_value=np.nan)
    return xr.DataArray(numbers, coords={"class": table.columns.to_numpy(object)}, dims=["row", "class"])


def _with_chain_and_draw(probabilities: Probabilities) -> xr.DataArray:
    """The probabilities with dimensions "chain" and "draw", of length one where they had none."""
    if isinstance(probabilities, pd.DataFrame | pd.Series):
        return _pandas_as_data_array(probabilities).expand_dims(_CHAIN_AND_DRAW)
    if not isinstance(probabilities, xr.DataArray):
        raise TypeError(
            "Expected a DataArray of draws or a DataFrame with a column per class, not "
            f"{type(probabilities).__name__}. From an ArviZ tree, pick the variable: `idata.posterior['p']`."
        )
    array = probabilities
    holds_whole_numbers = array.dtype.kind in "biu"
    if holds_whole_numbers and array.sizes.get("draw", 1) > 1:
        raise ValueError(
            "These are not probabilities but whole numbers, as drawn outcomes are. Pass the draws of the "
            "probability itself, such as `idata.posterior['p']`."
        )
    if "sample" in array.dims and "draw" not in array.dims:  # stacked chains are read as one chain
        array = array.drop_vars(["sample", *_CHAIN_AND_DRAW], errors="ignore")
        array = array.rename(sample="draw")
    return array.expand_dims([dim for dim in _CHAIN_AND_DRAW if dim not in array.dims])


def _with_classes_first(
    array: xr.DataArray, classes: Sequence[Label] | None, class_dim: str | None
) -> xr.DataArray:
    """The draws with dimensions (class, row, chain, draw), and the classes' labels on the first."""
    if isinstance(classes, str | set | frozenset):
        raise TypeError("`classes` must be a list or a tuple of labels, since their order matters.")
    labels = None if classes is None else pd.Index(list(classes), tupleize_cols=False).to_numpy(object)

    dims = [dim for dim in array.dims if dim not in _CHAIN_AND_DRAW]
    if len(dims) == 1 and class_dim is None:
        return _with_both_classes(array, labels, row_dim=dims[0])
    if len(dims) != 2 or class_dim not in (None, *dims):
        raise ValueError(
            "Besides chain and draw, the probabilities need one dimension for rows and one for classes, "
            f"but they have {listed(dims) or 'none'}. Select or stack the others."
        )
    dim = class_dim or _find_class_dim(array, dims)
    if labels is not None:
        array = _with_class_labels(array, dim, labels)
    return array.transpose(dim, ..., *_CHAIN_AND_DRAW)


def _with_both_classes(positive: xr.DataArray, labels: np.ndarray | None, row_dim: Hashable) -> xr.DataArray:
    """From the probabilities of the second of two classes, those of both."""
    if labels is None or len(labels) != 2:
        raise ValueError(
            "These are the probabilities of one class, and nothing on them says which. Pass "
            "`classes=(other, positive)`, where `positive` is the class whose probability they are."
        )
    class_dim = "__class__"  # a name that the user's array will not have
    both = xr.concat([1 - positive, positive], class_dim).assign_coords({class_dim: labels})
    return both.transpose(class_dim, row_dim, *_CHAIN_AND_DRAW)


def _with_class_labels(array: xr.DataArray, dim: Hashable, labels: np.ndarray) -> xr.DataArray:
    """Put the user's `labels` on a dimension that is only numbered. Labels that it has must agree."""
    if len(labels) != array.sizes[dim]:
        raise ValueError(f"`classes` has {len(labels)} labels, but {quoted(dim)} has {array.sizes[dim]}.")
    present = _labels_along(array, dim)
    if (positions(labels, present) >= 0).all():
        return array
    if present.equals(pd.RangeIndex(len(present))):
        return array.assign_coords({dim: labels})
    raise ValueError(f"`classes` is {listed(labels)}, but the probabilities are labelled {listed(present)}.")


def _find_class_dim(array: xr.DataArray, dims: list[Hashable]) -> Hashable:
    """Which of two `dims` holds the classes: the one called "class", or the one over which values sum to one."""
    if "class" in dims:
        return "class"
    first_draws = array.isel(chain=0, draw=slice(0, _DRAWS_INSPECTED))
    candidates = [dim for dim in dims if array.sizes[dim] > 1]
    summing = [dim for dim in candidates if _sums_to_one(first_draws, dim)]
    if len(summing) > 1:
        raise ValueError(
            f"The values sum to one over both {listed(dims)}. Name the classes' with `class_dim=`."
        )
    if summing:
        return summing[0]
    # The values are rounded or wrong. There are usually fewer classes than rows.
    return min(candidates, key=lambda dim: array.sizes[dim], default=dims[-1])


def _sums_to_one(array: xr.DataArray, dim: Hashable) -> bool:
    """Whether every sum over `dim` is nearly one."""
    errors = np.abs(array.sum([dim]).values - 1)
    return float(errors.max(initial=0)) <= _CLASS_DIM_TOLERANCE


def _check_range(draws: Floats, index: pd.Index, classes: pd.Index) -> None:
    """Refuse `draws` `(K, n, S)` that hold NaN, or a value that is not from zero to one."""
    if not draws.size or (draws.min() >= -ROUNDING and draws.max() <= _LARGEST_PROBABILITY):
        return
    in_range = (draws >= -ROUNDING) & (draws <= _LARGEST_PROBABILITY)
    # The last class is the one that the user gave, where the other was worked out from it.
    k, row, draw = np.argwhere(~in_range)[-1]
    raise ValueError(
        f"These are not probabilities: row {quoted(index[row])} has {draws[k, row, draw]:.4g} for "
        f"{quoted(classes[k])}. Pass values from 0 to 1, not logits, percentages or NaN."
    )


def _normalise_in_place(draws: Floats, index: pd.Index) -> None:
    """Make `draws` `(K, n, S)` sum to one over the classes. A sum that rounding cannot explain is refused."""
    totals = draws.sum(axis=0)
    tolerance = min(_SUM_ERROR_PER_CLASS * len(draws), MOST_SUM_ERROR) + ROUNDING
    wrong = np.argwhere(np.abs(totals - 1) > tolerance)
    if len(wrong):
        row, draw = wrong[0]
        raise ValueError(
            f"These are not probabilities of all the classes: in row {quoted(index[row])} they sum to "
            f"{totals[row, draw]:.4g}, not 1. Include every class."
        )
    np.maximum(draws, 0.0, out=draws)
    draws /= totals
