"""How a model sees the user's columns."""

from collections.abc import Hashable
from dataclasses import dataclass

import numpy as np

from pmdecide._data.features import Block
from pmdecide._data.schema import Schema
from pmdecide._math.arrays import Floats, Ints
from pmdecide._math.transforms import NormalScores, Transform
from pmdecide._messages import quoted


@dataclass(frozen=True, eq=False)
class Design:
    """The Gaussian block is the `numeric` columns, transformed, and then the `indicators`.

    `indicators` `(m, 2)` pairs a categorical column with one of its levels. `factors` are the
    categorical columns that stand apart, independent given the class. All are positions in `schema`.
    """

    schema: Schema
    numeric: Ints
    factors: Ints
    indicators: Ints
    transform: Transform | NormalScores | None = None

    @classmethod
    def plain(cls, schema: Schema, numeric: Ints | None = None, factors: Ints | None = None) -> "Design":
        numeric = np.arange(len(schema.numeric)) if numeric is None else numeric
        factors = np.arange(len(schema.categorical)) if factors is None else factors
        return cls(schema, numeric, factors, np.empty((0, 2), int))

    @property
    def size(self) -> int:
        return len(self.numeric) + len(self.indicators)

    @property
    def names(self) -> list[Hashable]:
        """The labels of the Gaussian block's features."""
        columns = list(self.schema.categorical.items())
        indicators = [
            f"{columns[column][0]}={columns[column][1][level]}" for column, level in self.indicators
        ]
        return [*(self.schema.numeric[column] for column in self.numeric), *indicators]

    def matrix(self, block: Block) -> Floats:
        """The Gaussian block, `(d, n)`; it may be `block`'s own array."""
        x = block.numbers if len(self.numeric) == len(block.numbers) else block.numbers[self.numeric]
        if isinstance(self.transform, Transform):
            self._refuse_non_positive(x, self.transform.logged)
        if self.transform is not None:
            x = self.transform(x)
        if not len(self.indicators):
            return x
        codes = block.codes[self.indicators[:, 0]]
        return np.vstack([x, np.where(codes >= 0, codes == self.indicators[:, 1:], np.nan)])

    def _refuse_non_positive(self, x: Floats, logged: Ints) -> None:
        for column, row in np.argwhere(x[logged] <= 0)[:1]:
            raise ValueError(
                f"Column {quoted(self.names[logged[column]])} holds {x[logged[column], row]:g}, which has no "
                "logarithm. Make it NaN if it stands for 'not measured', or use the 'power' transform."
            )
