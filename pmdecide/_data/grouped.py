"""Training rows that fall into groups, such as sites, for a model of the user's own."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from pmdecide._data.dataset import Dataset
from pmdecide._data.frames import as_frame, tidy
from pmdecide._data.reading import read_training
from pmdecide._data.schema import Schema
from pmdecide._math.arrays import Ints
from pmdecide._messages import listed, quoted
from pmdecide._types import Column, Label, Table


@dataclass(frozen=True, eq=False)
class Grouped:
    """A dataset, and the group of each of its rows.

    Attributes:
        training: The rows, without the column that groups them.
        by: That column's name, or None if all rows form one group.
        levels: The groups' names.
        codes: Each row's position among `levels`, `(n,)`.
    """

    training: Dataset
    by: Label | None
    levels: tuple[Label, ...]
    codes: Ints

    @classmethod
    def read(cls, data: Table, target: Column, by: Label | None, weights: Column | None) -> Self:
        """The labelled rows of `data`, grouped by the column `by`, in which no cell may be missing."""
        if by is None:
            dataset = read_training(data, target, weights)
            return cls(dataset, by=None, levels=(None,), codes=np.zeros(len(dataset), int))

        frame = as_frame(data)
        by = tidy(by)
        if by not in frame.columns:
            raise ValueError(
                f"There is no column {quoted(by)} to group by; there are {listed(frame.columns)}."
            )
        # Read as a categorical feature, the column loses the same rows as the others do.
        dataset = read_training(frame.astype({by: pd.CategoricalDtype()}), target, weights)
        dataset, levels, codes = _split_feature(dataset, by)
        if (codes < 0).any():
            row = dataset.rows.index[codes.argmin()]
            raise ValueError(f"Row {quoted(row)} has no {quoted(by)}. Give it one.")
        return cls(dataset, by, levels, codes)


def _split_feature(dataset: Dataset, name: Label) -> tuple[Dataset, tuple[Label, ...], Ints]:
    """The dataset without one categorical feature; and that feature's levels and codes `(n,)`."""
    categorical = dict(dataset.schema.categorical)
    position = list(categorical).index(name)
    levels = categorical.pop(name)
    codes = dataset.rows.codes[position].astype(int)

    schema = Schema(dataset.schema.numeric, categorical)
    rows = replace(dataset.rows, codes=np.delete(dataset.rows.codes, position, axis=0))
    return replace(dataset, schema=schema, rows=rows), levels, codes
