"""How a model sees the user's columns."""

from collections.abc import Mapping
from dataclasses import astuple, dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np

from pmdecide._data.dataset import DataSummary, LabelledBlock
from pmdecide._data.features import Block
from pmdecide._data.frames import tidy
from pmdecide._data.schema import Schema
from pmdecide._math.arrays import Bools, Floats, Ints
from pmdecide._math.disclosure import are_few
from pmdecide._math.outliers import beyond, narrowest
from pmdecide._math.transforms import PowerTransform, Transform
from pmdecide._messages import listed, quoted
from pmdecide._types import Label

_OWN_UNITS = "the data's units"


@dataclass(frozen=True, eq=False)
class Design:
    """The design matrix holds the `numeric` columns, transformed, and then the `indicators`.

    `indicators` `(m, 2)` pairs a categorical column with one of its levels. `factors` are the
    categorical columns that stand apart, independent given the class. All are positions in `schema`.
    Values outside the `fences`, which cover all the schema's numeric columns, read as missing.
    A design `needs_shared_covariance` if a class's own would give away its few rows at some indicator's level.
    """

    schema: Schema
    numeric: Ints
    factors: Ints
    indicators: Ints = field(default_factory=lambda: np.empty((0, 2), int))
    transform: Transform | None = None
    fences: Floats | None = None
    needs_shared_covariance: bool = False

    @classmethod
    def of_all_columns(cls, schema: Schema) -> Self:
        return cls(schema, np.arange(len(schema.numeric)), np.arange(len(schema.categorical)))

    @classmethod
    def of_varying_columns(cls, schema: Schema, summary: DataSummary) -> Self:
        """Every column that can tell classes apart, as it is."""
        factors = np.flatnonzero([len(levels) > 1 for levels in schema.categorical.values()])
        return cls(schema, summary.varying, factors)

    def with_powers(self, kinds: str | Mapping[Label, str], rows: LabelledBlock) -> Self:
        """With "log" or "power" for all numeric columns, or for each one named. Powers are fitted to `rows`."""
        names = self.numeric_names
        if isinstance(kinds, str):
            kinds = dict.fromkeys(names, kinds)
        kinds = {tidy(name): kind for name, kind in kinds.items()}
        unknown = [name for name in kinds if name not in self.schema.numeric]
        if unknown:
            raise ValueError(
                f"`transform` names {listed(unknown)}, but the numeric features are {listed(self.schema.numeric)}."
            )
        logged = np.flatnonzero([kinds.get(name) == "log" for name in names])
        powered = np.flatnonzero([kinds.get(name) == "power" for name in names])
        x = rows.block.numbers[self.numeric]
        transform = PowerTransform.fit(x, rows.labels, rows.row_weights, logged, powered)
        return replace(self, transform=transform) if transform.changes_anything else self

    def fenced(self, fences: Floats | None) -> Self:
        """With the values outside these `fences` read as missing too."""
        return replace(self, fences=narrowest(self.fences, fences))

    @cached_property
    def key(self) -> bytes:
        """The same for all designs of one schema that encode rows alike."""
        transform = () if self.transform is None else astuple(self.transform)
        fences = () if self.fences is None else (self.fences,)
        arrays = (self.numeric, self.factors, self.indicators, *transform, *fences)
        return b"|".join(array.tobytes() for array in arrays)

    @property
    def size(self) -> int:
        """d, the number of features in the design matrix."""
        return len(self.numeric) + len(self.indicators)

    @property
    def columns(self) -> Ints:
        """For each feature of the design matrix, the number, from zero, of the column that it comes from."""
        _, categorical = np.unique(self.indicators[:, 0], return_inverse=True)
        return np.append(np.arange(len(self.numeric)), len(self.numeric) + categorical)

    @property
    def n_columns(self) -> int:
        return len(np.unique(self.columns))

    @property
    def numeric_names(self) -> list[Label]:
        return [self.schema.numeric[column] for column in self.numeric]

    @property
    def factor_names(self) -> list[Label]:
        names = list(self.schema.categorical)
        return [names[column] for column in self.factors]

    @property
    def names(self) -> list[Label]:
        """The labels of the design matrix's features."""
        columns = list(self.schema.categorical)
        levels = list(self.schema.categorical.values())
        indicators = [f"{columns[column]}={levels[column][level]}" for column, level in self.indicators]
        return [*self.numeric_names, *indicators]

    @property
    def scale_names(self) -> list[str]:
        """The scale of each of the design matrix's features, in words."""
        n_numeric = len(self.numeric)
        changes = [None] * n_numeric if self.transform is None else self.transform.scale_names(n_numeric)
        return [change or _OWN_UNITS for change in changes] + ["0 or 1"] * len(self.indicators)

    def lacked_by_few(self, summary: DataSummary) -> Bools:
        """Which of the design matrix's features are missing in some rows of each class, but few; `(K, d)`."""
        if summary.census is None:
            return np.zeros((len(summary.class_counts), self.size), bool)
        features = np.append(self.numeric, len(self.schema.numeric) + self.indicators[:, 0])
        return are_few(summary.census.missing[:, features])

    def isolating(self, summary: DataSummary) -> Bools:
        """Which of the design matrix's features are constant within each class but for few rows; `(K, d)`."""
        isolating = np.zeros((len(summary.class_counts), self.size), bool)
        if summary.census is not None:
            isolating[:, : len(self.numeric)] = summary.census.isolating[:, self.numeric]
        return isolating

    def encode(self, block: Block) -> Block:
        """The design matrix `(d, n)`, and the codes of the factors. It may share `block`'s arrays."""
        every_column = len(self.factors) == len(block.codes)
        return Block(self.matrix(block), block.codes if every_column else block.codes[self.factors])

    def matrix(self, block: Block) -> Floats:
        """The design matrix, `(d, n)`. It may be `block`'s own array."""
        x = self._numbers(block)
        if isinstance(self.transform, PowerTransform) and len(self.transform.logged):
            self._refuse_non_positive(x, self.transform.logged)
        if self.transform is not None:
            x = self.transform(x)
        if not len(self.indicators):
            return x
        codes = block.codes[self.indicators[:, 0]]
        return np.vstack([x, np.where(codes >= 0, codes == self.indicators[:, 1:], np.nan)])

    def in_data_units(self, x: Floats) -> Floats:
        """The numeric features behind the first rows of a design matrix `x`."""
        x = x[: len(self.numeric)]
        if self.transform is None:
            return x
        with np.errstate(all="ignore"):  # a transform need not reach far values
            return self.transform.inverse(x)

    def log_jacobian(self, block: Block) -> Floats:
        """What turns a log density of the transformed features into one in the data's units, `(n,)`."""
        if self.transform is None:
            return np.zeros(block.numbers.shape[1])
        return np.nansum(self.transform.log_slopes(self._numbers(block)), axis=0)

    def _numbers(self, block: Block) -> Floats:
        """The numeric columns in use, in the data's units."""
        x = block.numbers if len(self.numeric) == len(block.numbers) else block.numbers[self.numeric]
        if self.fences is None:
            return x
        outside = beyond(x, self.fences[:, self.numeric])
        return np.where(outside, np.nan, x) if outside.any() else x

    def _refuse_non_positive(self, x: Floats, logged: Ints) -> None:
        cells = np.argwhere(x[logged] <= 0)
        if len(cells):
            position, row = cells[0]
            column = logged[position]
            raise ValueError(
                f"Column {quoted(self.names[column])} holds {x[column, row]:g}, which has no "
                "logarithm. Make it NaN if it stands for 'not measured', or use the 'power' transform."
            )
