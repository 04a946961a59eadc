"""Rows in the form that the numerics take, handed out a block at a time."""

import math
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from pmdecide._math.arrays import Floats, Ints, Positions
from pmdecide._messages import quoted
from pmdecide._types import Label

LARGEST_VALUE = 1e100  # squares of such values, and sums of them, are still far from overflow
CELLS_WORTH_COPYING = 2**21  # 16 MB of doubles; a larger table is left where it is

# Before pandas 3, a change to a DataFrame reaches its shallow copies.
PANDAS_COPIES_ON_WRITE = not pd.__version__.startswith("2.")

_FINGERPRINT_ROWS = 256  # enough to notice that an array was reused, at no cost to speak of


class Block(NamedTuple):
    """The features of n rows, with the rows along the last axis."""

    numbers: Floats  # (numeric features, n); NaN where missing
    codes: Ints  # (categorical features, n); negative where missing or unseen


@dataclass(frozen=True, eq=False)
class FeatureTable:
    """The features of n rows. Numeric columns are the user's own, and are copied only a block at a time.

    Attributes:
        index: The rows' names.
        names: The names of the d numeric features.
        numbers: Their values, as a `(d, n)` array or as d columns `(n,)`, of any numeric type.
        codes: The levels of the categorical features, as in `Block`.
        fences: The least and the greatest value `(2, d)` of each feature. Any beyond read as missing.
        frame: The table that the rows came from, with its other columns.
    """

    index: pd.Index
    names: tuple[Label, ...]
    numbers: Floats | tuple[Floats, ...]
    codes: Ints
    fences: Floats | None = None
    frame: pd.DataFrame | None = None
    _fingerprint: bytes | None = field(default=None, repr=False)

    def __len__(self) -> int:
        return len(self.index)

    @property
    def columns(self) -> pd.DataFrame:
        """The `frame`; or the numeric features, for rows that have lost it."""
        if self.frame is not None:
            return self.frame
        return pd.DataFrame(
            self._copy_numbers(slice(None)).T, self.index, pd.Index(self.names, tupleize_cols=False)
        )

    def block(self, rows: Positions = slice(None)) -> Block:
        """These rows, with a new copy of their numbers in double precision. Infinities are refused here."""
        numbers = self._copy_numbers(rows)
        self._refuse_huge_values(numbers, rows)
        if self.fences is not None:
            low, high = self.fences[:, :, None]
            numbers[(numbers < low) | (numbers > high)] = np.nan
        return Block(numbers, self.codes[:, rows])

    def take(self, rows: Positions) -> Self:
        """A table of these rows alone, with its own copy of their numbers."""
        frame = None if self.frame is None else self.frame.iloc[rows]
        numbers = self._copy_numbers(rows)
        return type(self)(self.index[rows], self.names, numbers, self.codes[:, rows], self.fences, frame)

    def evenly_spaced(self, most: int) -> slice:
        """At most `most` evenly spaced rows."""
        step = max(1, math.ceil(len(self) / most))
        return slice(None, None, step)

    def kept(self) -> Self:
        """These rows, safe to use later: copied if small, and watched for changes if large.

        Where pandas copies on write while `frame` shares the data, only an array can change under us.
        """
        frame = self.frame
        if frame is not None:
            frame = frame.copy(deep=not PANDAS_COPIES_ON_WRITE and frame.size <= CELLS_WORTH_COPYING)
        if len(self) * len(self.names) <= CELLS_WORTH_COPYING:
            return replace(self, frame=frame, numbers=self._copy_numbers(slice(None)))
        return replace(self, frame=frame, _fingerprint=self._current_fingerprint())

    def unchanged(self) -> Self:
        """These rows, once it is known that nobody has overwritten them since `kept`."""
        if self._fingerprint is not None and self._fingerprint != self._current_fingerprint():
            raise ValueError(
                "The array or table that this result was computed from has since been changed in place. Large "
                "ones are not copied: pass its `.copy()` if you mean to overwrite yours."
            )
        return self

    def _current_fingerprint(self) -> bytes:
        return self._copy_numbers(self.evenly_spaced(_FINGERPRINT_ROWS)).tobytes()

    def _copy_numbers(self, rows: Positions) -> Floats:
        """A new C-ordered array of doubles, `(d, rows)`."""
        if not isinstance(self.numbers, tuple):
            return np.array(self.numbers[:, rows], dtype=float, order="C")
        numbers = np.array([column[rows] for column in self.numbers], dtype=float)
        # With no numeric features, the array alone would not know how many rows it has.
        n_rows = len(range(len(self))[rows]) if isinstance(rows, slice) else len(rows)
        return numbers.reshape(len(self.names), n_rows)

    def _refuse_huge_values(self, numbers: Floats, rows: Positions) -> None:
        if not numbers.size:
            return
        # These two reductions pass over NaN, and need no temporary array.
        cells = numbers.reshape(-1)
        largest = max(np.fmax.reduce(cells), -np.fmin.reduce(cells))
        if largest > LARGEST_VALUE:
            column, row = np.argwhere(np.abs(numbers) > LARGEST_VALUE)[0]
            value = numbers[column, row]
            kind = "an infinite" if np.isinf(value) else "an impossibly large"
            raise ValueError(
                f"Column {quoted(self.names[column])} has {kind} value, {value}, in row "
                f"{quoted(self.index[rows][row])}. Correct it, or make it NaN so that it counts as missing."
            )
