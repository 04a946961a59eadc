"""Rows in the form that the numerics take, handed out a block at a time."""

from collections.abc import Hashable
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from pmdecide._math.arrays import Floats, Ints, Positions
from pmdecide._messages import quoted

LARGEST = 1e100
CELLS_WORTH_COPYING = 2**21


class Block(NamedTuple):
    numbers: Floats  # (numeric features, n); NaN where missing
    codes: Ints  # (categorical features, n); negative where missing or unseen


@dataclass(frozen=True, eq=False)
class FeatureTable:
    """The user's columns, not copied: `numbers` is a `(d, n)` array or a tuple of columns.

    Values outside `fences` `(2, d)` read as missing. `frame` is the table that they came from.
    """

    index: pd.Index
    names: tuple[Hashable, ...]
    numbers: Floats | tuple[Floats, ...]
    codes: Ints
    fences: Floats | None = None
    frame: pd.DataFrame | None = None
    _fingerprint: bytes | None = field(default=None, repr=False)

    def __len__(self) -> int:
        return len(self.index)

    def _numbers(self, rows: Positions) -> Floats:
        if not isinstance(self.numbers, tuple):
            return np.array(self.numbers[:, rows], dtype=float, order="C")
        size = len(range(len(self))[rows]) if isinstance(rows, slice) else len(rows)
        return np.array([column[rows] for column in self.numbers], dtype=float).reshape(len(self.names), size)

    def block(self, rows: Positions = slice(None)) -> Block:
        """A new copy of these rows, in double precision. Infinities are refused here."""
        numbers = self._numbers(rows)
        flat = numbers.reshape(-1)
        if flat.size and max(np.fmax.reduce(flat), -np.fmin.reduce(flat)) > LARGEST:
            column, row = np.argwhere(np.abs(numbers) > LARGEST)[0]
            kind = "an infinite" if np.isinf(numbers[column, row]) else "an impossibly large"
            raise ValueError(
                f"Column {quoted(self.names[column])} has {kind} value, {numbers[column, row]}, in row "
                f"{quoted(self.index[rows][row])}. Correct it, or make it NaN so that it counts as missing."
            )
        if self.fences is not None:
            numbers[(numbers < self.fences[0, :, None]) | (numbers > self.fences[1, :, None])] = np.nan
        return Block(numbers, self.codes[:, rows])

    def take(self, rows: Positions) -> Self:
        frame = None if self.frame is None else self.frame.iloc[rows]
        return type(self)(
            self.index[rows], self.names, self._numbers(rows), self.codes[:, rows], self.fences, frame
        )

    def spread(self, most: int) -> Any:
        """At most `most` evenly spaced rows, as a slice."""
        return slice(None, None, max(1, -(-len(self) // most)))

    def kept(self) -> Self:
        """These rows, safe to use later: copied if small, and watched for changes if large.

        pandas copies on write while `frame` shares the data, so only an array can change under us.
        """
        frame = None if self.frame is None else self.frame.copy(deep=False)
        if len(self) * len(self.names) <= CELLS_WORTH_COPYING:
            return replace(self, numbers=self._numbers(slice(None)), frame=frame)
        return replace(self, frame=frame, _fingerprint=self._numbers(self.spread(256)).tobytes())

    def unchanged(self) -> Self:
        """These rows, once it is known that nobody has overwritten them since `kept`."""
        if self._fingerprint not in (None, self._numbers(self.spread(256)).tobytes()):
            raise ValueError(
                "The array that this result was computed from has since been changed in place. Large "
                "arrays are not copied: pass `array.copy()` if you mean to overwrite yours."
            )
        return self
