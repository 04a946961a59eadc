"""A fit's view of a batch of new rows."""

from collections import defaultdict
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from pmdecide._data.features import FeatureTable
from pmdecide._data.levels import UNSEEN
from pmdecide._math.arrays import Floats, Ints, Positions
from pmdecide._math.blocks import for_blocks, in_parallel, rows_per_block, slices
from pmdecide._messages import quoted
from pmdecide._models.fitted import FittedModel
from pmdecide._models.novelty import MANY_ROWS

NO_FEATURES = "no features: prevalence alone decides"
FAR = "far from every class"


@dataclass(frozen=True, eq=False)
class ModelPredictions:
    """Meets the decisions' `Predictions` protocol."""

    fitted: FittedModel
    rows: FeatureTable

    @classmethod
    def read(cls, fitted: FittedModel, new: Any) -> Self:
        rows = fitted.schema.read(new)
        fitted.warn_if_unconverged()
        if len(rows) >= MANY_ROWS and fitted.envelope is not None:
            fitted.envelope.warn_if_many_are_far(rows)
        return cls(fitted, rows)

    def kept(self) -> Self:
        """The same, safe to use after the caller has changed the data."""
        return type(self)(self.fitted, self.rows.kept())

    @property
    def index(self) -> pd.Index:
        return self.rows.index

    @property
    def classes(self) -> pd.Index:
        return self.fitted.classes

    @property
    def shape(self) -> tuple[int, int]:
        return self.fitted.sampling.shape

    @property
    def trained_prevalence(self) -> Floats:
        return self.fitted.prevalence.mean

    @property
    def progressbar(self) -> bool:
        return self.fitted.sampling.progressbar

    def _rows_per_block(self) -> int:
        return rows_per_block(len(self.rows.names) + len(self.classes) + len(self.rows.codes), 2**19)

    def probabilities(self, prevalence: Floats | None) -> Floats:
        out = np.empty((len(self.classes), len(self.rows)))

        def predict(rows: slice) -> None:
            out[:, rows] = self.fitted.probabilities(self.rows.block(rows), prevalence)

        if len(self.rows):
            for_blocks(
                predict, len(self.rows), self._rows_per_block(), self.fitted.sampling.label("Predicting")
            )
        return out

    def probability_draws(self, rows: Positions, prevalence: Floats | None, joint: bool = False) -> Floats:
        return self.fitted.probability_draws(self.rows.block(rows), prevalence, joint, np.float32)

    def replicates(self, rows: Positions, prevalence: Floats | None) -> Floats | None:
        if self.fitted.lead.posterior.method != "nuts":
            return None
        return self.fitted.replicates(self.rows.block(rows), prevalence)

    def flags(self) -> dict[str, Ints]:
        self.rows.unchanged()
        found = defaultdict(list)
        blocks = slices(len(self.rows), self._rows_per_block())
        for rows, flags in zip(blocks, in_parallel(self._flags, blocks), strict=True):
            for remark, positions in flags.items():
                found[remark].append(positions + rows.start)
        return {remark: np.concatenate(parts) for remark, parts in found.items()}

    def _flags(self, rows: slice) -> dict[str, Ints]:
        block, fitted = self.rows.block(rows), self.fitted
        flags: dict[str, Ints] = {}
        if fitted.schema.features:
            used = block.numbers[fitted.lead.design.numeric]
            flags[NO_FEATURES] = np.flatnonzero(np.isnan(used).all(axis=0) & (block.codes < 0).all(axis=0))
        if fitted.envelope is not None:
            far, blamed = fitted.envelope.far(block)
            flags |= {
                f"{FAR}: check {quoted(self.rows.names[j])}": far[blamed == j] for j in np.unique(blamed)
            }
        for name, codes in zip(fitted.schema.categorical, block.codes, strict=True):
            flags[f"new level in {quoted(name)}, taken as missing"] = np.flatnonzero(codes == UNSEEN)
        return flags
