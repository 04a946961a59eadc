"""The check for training rows that sway a fit."""

import numpy as np

from pmdecide._data.dataset import Dataset
from pmdecide._data.screening import anonymous, names_outliers
from pmdecide._diagnostics.verdict import FALSE_ALARM, Verdict, is_auto
from pmdecide._math.arrays import Ints
from pmdecide._math.blocks import for_blocks, rows_per_block
from pmdecide._messages import counted, listed
from pmdecide._models.fitted import FittedModel

# The share of its class's scatter that a row must hold, in some direction, to matter.
_LEAST_LEVERAGE = 0.15
_LEAST_LEVERAGE_FOR_AUTO = 0.6


def influence(fitted: FittedModel, dataset: Dataset) -> Verdict:
    outlier_notes = [note for note in fitted.notes if names_outliers(note)]
    rows = _influential_rows(fitted, dataset)
    if len(rows):
        seen = f"{counted(len(rows), 'influential row')}, far enough out to set much of a class's spread"
        return Verdict(
            " ".join([f"{seen}: {listed(dataset.rows.index[rows])}.", *outlier_notes]),
            "Check for slips and wrong labels; if the rows are real, use `StudentT(...)` with a small `nu`.",
            " ".join([f"{seen}.", *map(anonymous, outlier_notes)]),
        )
    if outlier_notes:
        remedy = "Correct them if they are slips; if they are real, give the column on a log scale."
        return Verdict(" ".join(outlier_notes), remedy, " ".join(map(anonymous, outlier_notes)))
    if fitted.model.density is None:
        return Verdict("This model has no density of the features to examine the rows by.")
    return Verdict("No single row sways the fit.")


def _influential_rows(fitted: FittedModel, dataset: Dataset) -> Ints:
    """Those too far out to be chance that also hold much of their class's scatter, the worst first."""
    density = fitted.model.density
    if density is None:
        return np.empty(0, int)
    leverage, p_values = np.empty((2, len(dataset)))

    def measure(part: slice) -> None:
        rows = dataset.labelled_block(part)
        influence = density.influence(rows.block, rows.labels)
        leverage[part] = influence.leverage * rows.row_weights
        p_values[part] = influence.p_value

    for_blocks(measure, len(dataset), rows_per_block(density.outline.design.size))
    least = _LEAST_LEVERAGE_FOR_AUTO if is_auto(fitted) else _LEAST_LEVERAGE
    positions = np.flatnonzero((p_values < FALSE_ALARM / len(dataset)) & (leverage > least))
    return positions[np.argsort(-leverage[positions])]
