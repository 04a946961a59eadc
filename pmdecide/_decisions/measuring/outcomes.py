"""Imagined results of tests, and the class probabilities that they would lead to."""

from collections.abc import Collection, Sequence

import numpy as np
import pandas as pd

from pmdecide._data.features import Block, FeatureTable
from pmdecide._decisions.costs import Costs
from pmdecide._math.arrays import Floats, Ints
from pmdecide._math.blocks import rows_per_block
from pmdecide._models.base import ClassModel
from pmdecide._models.fitted import FittedModel
from pmdecide._models.simulation import imagined
from pmdecide._types import Label

_OUTCOMES = 64  # for each row, over all classes
_LEAST_OUTCOMES_PER_CLASS = 16
_BLOCK_CELLS = 2**18

# A weak test changes the action only in its rare outcomes. Few rows can afford the points to find those.
_OUTCOMES_OF_FEW_ROWS = 2**17  # for all of them together
_MOST_OUTCOMES = 2**13  # for each


def points_per_class(fitted: FittedModel, n_rows: int | None = None) -> int:
    """A power of two, at which a Sobol' set is balanced. There are more if the `n_rows` are known to be few."""
    affordable = 0 if n_rows is None else min(_OUTCOMES_OF_FEW_ROWS // n_rows, _MOST_OUTCOMES)
    n_outcomes = max(_OUTCOMES, 2 ** int(np.log2(affordable or 1)))
    return max(2 ** int(np.ceil(np.log2(n_outcomes / len(fitted.classes)))), _LEAST_OUTCOMES_PER_CLASS)


def distinct_rows(table: FeatureTable, costs: Costs, rows: Ints) -> tuple[Ints, Ints]:
    """One of each set of `rows` that have the same features and costs, and each row's position among those."""
    numbers, codes = table.block(rows)
    kinds = np.zeros(len(rows), np.intp)
    for line in [*numbers, *codes, *(values[rows] for values in costs.by_row.values())]:
        own, values = pd.factorize(line, use_na_sentinel=False)
        kinds, found = pd.factorize(kinds * len(values) + own)
        if len(found) == len(rows):
            break
    _, first = np.unique(kinds, return_index=True)
    return rows[first], kinds


def rows_at_once(fitted: FittedModel, features: Sequence[Label], n_rows: int | None = None) -> int:
    """How many rows to imagine outcomes for at a time."""
    schema = fitted.schema
    n_classes = len(fitted.classes)
    n_levels = max(len(schema.categorical.get(name, ())) for name in features)
    cells = len(schema.features) + n_classes * (n_levels + 1)
    return rows_per_block(n_classes * points_per_class(fitted, n_rows) * cells, _BLOCK_CELLS, least=1)


class ImaginedOutcomes:
    """Z outcomes of some `features` for each of n rows, equally many from each class. `model` judges them."""

    def __init__(
        self,
        fitted: FittedModel,
        model: ClassModel,
        block: Block,
        features: Sequence[Label],
        n_rows: int | None = None,
    ) -> None:
        """`n_rows` counts the rows of all blocks, as for `points_per_class`."""
        self._schema = fitted.schema
        self._model = model
        self._block = block
        self._features = features
        self._measured = imagined(fitted, block, features, points_per_class(fitted, n_rows))

    def probabilities(self, shown: Collection[Label]) -> Floats:
        """P(class | row) `(K, n, Z)` once the `shown` features are known; `(K, n, 1)` if there are none."""
        block = self._block
        if not shown:
            return self._model.probabilities(block)[..., None]
        n_rows = block.numbers.shape[1]
        n_outcomes = self._measured.numbers.shape[1] // n_rows
        numbers = self._measured.numbers.copy()
        codes = self._measured.codes.copy()
        for name in set(self._features) - set(shown):
            if name in self._schema.categorical:
                row = self._schema.code_row(name)
                codes[row] = block.codes[row].repeat(n_outcomes)
            else:
                row = self._schema.numeric.index(name)
                numbers[row] = block.numbers[row].repeat(n_outcomes)
        return self._model.probabilities(Block(numbers, codes)).reshape(-1, n_rows, n_outcomes)
