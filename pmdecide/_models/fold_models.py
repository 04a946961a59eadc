"""Scoring each training row by a model that was fitted to the other folds."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from pmdecide._data.dataset import Dataset
from pmdecide._data.features import Block
from pmdecide._math.arrays import Floats, Ints
from pmdecide._math.blocks import for_blocks, rows_per_block
from pmdecide._models.base import ClassModel


@dataclass(frozen=True, eq=False)
class FoldModels[Model: ClassModel]:
    """For each fold of `dataset`, a model fitted to the other folds. `folds` `(n,)` names each row's."""

    dataset: Dataset
    folds: Ints
    models: tuple[Model, ...]

    def log_likelihood(
        self, scored: Ints | None = None, shown: Callable[[Block], Block] | None = None
    ) -> Floats:
        """log p(row | class, the other folds), `(K, n)`, without calibration; of all rows or the `scored` ones.

        `shown` may first hide some of their cells.
        """
        positions = np.arange(len(self.dataset)) if scored is None else scored
        scores = np.empty((len(self.dataset.classes), len(positions)))

        def score(part: slice) -> None:
            folds = self.folds[positions[part]]
            for fold in np.unique(folds):
                places = part.start + np.flatnonzero(folds == fold)
                block = self.dataset.rows.block(positions[places])
                model = self.models[fold]
                scores[:, places] = model.log_score(
                    model.design.encode(block if shown is None else shown(block))
                )

        for_blocks(
            score, len(positions), len(self.models) * rows_per_block(len(self.dataset.schema.features))
        )
        return scores
