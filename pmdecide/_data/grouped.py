"""Training rows that fall into groups, such as sites, for a model of the user's own."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from pmdecide._data.dataset import Dataset
from pmdecide._data.frames import as_frame, tidy
from pmdecide._data.reading import read_training
from pmdecide._data.schema import Schema
from pmdecide._math.arrays import Ints
from pmdecide._messages import listed, quoted


@dataclass(frozen=True, eq=False)
class Grouped:
    """`training` lacks the column `by`; `codes` say which of `levels` each of its rows has there."""

    training: Dataset
    by: Hashable | None
    levels: tuple[Any, ...]
    codes: Ints

    @classmethod
    def read(cls, data: Any, target: Any, by: Hashable | None, weights: Any) -> Self:
        if by is None:
            training = read_training(data, target, weights)
            return cls(training, None, (None,), np.zeros(len(training), int))
        frame, by = as_frame(data), tidy(by)
        if by not in frame.columns:
            raise ValueError(
                f"There is no column {quoted(by)} to group by; there are {listed(frame.columns)}."
            )
        training = read_training(frame.astype({by: pd.CategoricalDtype()}), target, weights)
        categorical = dict(training.schema.categorical)
        position, levels = list(categorical).index(by), categorical.pop(by)
        codes = training.rows.codes[position].astype(int)
        if (codes < 0).any():
            raise ValueError(
                f"Row {quoted(training.rows.index[codes.argmin()])} has no {quoted(by)}. Give it one."
            )
        rows = replace(training.rows, codes=np.delete(training.rows.codes, position, axis=0))
        return cls(
            replace(training, schema=Schema(training.schema.numeric, categorical), rows=rows),
            by,
            levels,
            codes,
        )
