"""A fit's view of a batch of new rows."""

from collections import defaultdict
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd
import xarray as xr

from pmdecide._data.features import FeatureTable
from pmdecide._data.levels import UNSEEN
from pmdecide._limits import MOST_DRAWN_PROBABILITIES, refuse_too_many_draws
from pmdecide._math.arrays import Floats, Ints, Positions
from pmdecide._math.blocks import for_blocks, in_parallel, rows_per_block, slices
from pmdecide._messages import listed, quoted
from pmdecide._models.blanks import warn_if_wholly_blank, without_strange_ticks
from pmdecide._models.fitted import FittedModel
from pmdecide._models.watching.novelty import LEAST_FAR_ROWS
from pmdecide._types import Label, Names, Table

NO_FEATURES = "no features: prevalence alone decides"
FAR = "far from every class"


@dataclass(frozen=True, eq=False)
class ModelPredictions:
    """Meets the `Predictions` protocol of the decisions. A batch that `was_warned_of` needs no second warning."""

    fitted: FittedModel
    rows: FeatureTable
    unmeasured: tuple[Label, ...] = ()
    was_warned_of: bool = False

    @classmethod
    def read(cls, fitted: FittedModel, new: Table, unmeasured: Names | None = None) -> Self:
        unmeasured_columns = fitted.schema.read_unmeasured(unmeasured)
        return cls.checked(fitted, fitted.schema.read(new, unmeasured_columns), unmeasured_columns)

    @classmethod
    def checked(cls, fitted: FittedModel, rows: FeatureTable, unmeasured: list[Label]) -> Self:
        """With a warning of anything that is wrong with the batch as a whole."""
        rows = without_strange_ticks(fitted, rows)
        fitted.warn_if_unconverged()
        was_warned_of = warn_if_wholly_blank(fitted, rows, unmeasured)
        if len(rows) >= LEAST_FAR_ROWS and fitted.novelty is not None:
            was_warned_of |= fitted.novelty.warn_if_many_are_far(rows)
        return cls(fitted, rows, tuple(unmeasured), was_warned_of)

    def kept(self) -> Self:
        """The same, safe to use after the caller has changed the data."""
        return replace(self, rows=self.rows.kept())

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
        return self.fitted.model.prevalence.mean

    @property
    def progressbar(self) -> bool:
        return self.fitted.sampling.progressbar

    @property
    def calibrating_rows(self) -> float | None:
        summary = self.fitted.summary
        is_calibrated = any(member.calibration.log_sd > 0 for member in self.fitted.model.members)
        return float(summary.class_counts.sum()) if is_calibrated and summary is not None else None

    @property
    def _block_size(self) -> int:
        return rows_per_block(len(self.rows.names) + len(self.classes) + len(self.rows.codes), 2**19)

    def probabilities(self, prevalence: Floats | None) -> Floats:
        probabilities = np.empty((len(self.classes), len(self.rows)))

        def predict(rows: slice) -> None:
            probabilities[:, rows] = self.fitted.model.probabilities(self.rows.block(rows), prevalence)

        if len(self.rows):
            for_blocks(
                predict, len(self.rows), self._block_size, self.fitted.sampling.progress_label("Predicting")
            )
        return probabilities

    def component_probabilities(self, prevalence: Floats | None) -> Floats:
        """P(class and component | row), `(C, n)`."""
        model = self.fitted.model
        probabilities = self.probabilities(prevalence)[model.component_classes]

        def share_out(rows: slice) -> None:
            probabilities[:, rows] *= model.component_shares(self.rows.block(rows))

        if len(self.rows):
            for_blocks(share_out, len(self.rows), rows_per_block(len(probabilities) + len(self.rows.names)))
        return probabilities

    def probability_draws(self, rows: Positions, prevalence: Floats | None, joint: bool = False) -> Floats:
        draws = self.fitted.draws.for_summaries
        return draws.probabilities(self.rows.block(rows), prevalence, joint, np.float32)

    def replicates(self, rows: Positions, prevalence: Floats | None) -> Floats | None:
        return self.fitted.model.replicates(self.rows.block(rows), prevalence)

    def labelled_draws(self, prevalence: Floats | None) -> xr.DataArray:
        """Joint draws of every row's probabilities in double precision, by chain, draw, row and class."""
        sampling = self.fitted.sampling
        n_rows = len(self.rows)
        per_row = sampling.size * len(self.classes)
        remedy = (
            f"Pass at most {MOST_DRAWN_PROBABILITIES // per_row:,} rows at a time, or use `decide(...).table`, which "
            "summarises any number."
        )
        refuse_too_many_draws(
            n_rows * per_row, MOST_DRAWN_PROBABILITIES, f"The draws for {n_rows:,} rows", remedy
        )
        draws = np.empty((len(self.classes), n_rows, sampling.size))

        def draw(rows: slice) -> None:
            draws[:, rows] = self.fitted.draws.probabilities(self.rows.block(rows), prevalence)

        if n_rows:
            draw(slice(0, 1))  # draws the parameters once, before the threads ask for them
            for_blocks(
                draw, n_rows, rows_per_block(per_row, 2**20, least=4), sampling.progress_label("Drawing")
            )
        coords = {
            "chain": np.arange(sampling.chains),
            "draw": np.arange(sampling.draws),
            "row": self.index.to_flat_index().rename(None),
            "class": pd.Index(self.classes.tolist(), tupleize_cols=False).to_numpy(),
        }
        by_chain = draws.reshape(len(self.classes), n_rows, *sampling.shape).transpose(2, 3, 1, 0)
        return xr.DataArray(by_chain, coords, tuple(coords), name="probability")

    def novelty(self) -> Floats:
        """The share of genuine rows that would be at least as strange as each, `(n,)`."""
        detector = self.fitted.novelty
        if detector is None:
            raise ValueError(
                "This fit comes from a file of an earlier release, which cannot judge rows of text alone. Fit again."
            )
        blocks = slices(len(self.rows), self._block_size) if len(self.rows) else []
        return np.concatenate(
            [np.empty(0), *in_parallel(lambda rows: detector.novelty(self.rows.block(rows)).shares, blocks)]
        )

    def flags(self) -> dict[str, Ints]:
        self.rows.unchanged()
        parts = defaultdict(list)
        blocks = slices(len(self.rows), self._block_size)
        for rows, flags in zip(blocks, in_parallel(self._flags_of_block, blocks), strict=True):
            for remark, positions in flags.items():
                parts[remark].append(positions + rows.start)
        return {remark: np.concatenate(positions) for remark, positions in parts.items()}

    def _flags_of_block(self, rows: slice) -> dict[str, Ints]:
        fitted = self.fitted
        block = self.rows.block(rows)
        flags: dict[str, Ints] = {}
        if fitted.schema.features:
            no_numbers = np.isnan(block.numbers[fitted.model.numeric_columns]).all(axis=0)
            flags[NO_FEATURES] = np.flatnonzero(no_numbers & (block.codes < 0).all(axis=0))
        if fitted.novelty is not None:
            far, blamed = fitted.novelty.far(block)
            for column in np.unique(blamed):
                flags[f"{FAR}: check {quoted(fitted.schema.features[column])}"] = far[blamed == column]
        for name, codes in zip(fitted.schema.categorical, block.codes, strict=True):
            # A tick box of text and its blank feature make the same remark, of the same rows.
            columns = listed(fitted.schema.blanks.get(name, [name]))
            remark = f"new level in {columns}, taken as missing"
            flags[remark] = np.union1d(flags.get(remark, np.empty(0, int)), np.flatnonzero(codes == UNSEEN))
        return flags
