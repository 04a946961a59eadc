"""The expected fall in risk from observing a feature that is missing.

This is the expected value of sample information (Raiffa and Schlaifer, 1961). Each row gets a table of
the joint probability of the class and of the measurement's outcomes, whose class margin is the row's
present probabilities. Any such table gives a value between zero and that of knowing the class, so no
error of approximation can break those bounds.
"""

import numpy as np

from pmdecide._data.features import LARGEST_VALUE, Block
from pmdecide._data.levels import MISSING
from pmdecide._decisions.problem import Problem
from pmdecide._math.arrays import TINY, Floats, Ints
from pmdecide._math.blocks import for_blocks, rows_per_block
from pmdecide._math.risk import risks_of
from pmdecide._models.predictions import ModelPredictions
from pmdecide._types import Label

_MOST_SCALINGS = 50
_MARGIN_TOLERANCE = 1e-5


def missing_rows(predictions: ModelPredictions, feature: Label) -> Ints:
    rows = predictions.rows.unchanged()
    position = predictions.fitted.schema.features.index(feature)
    if position < len(rows.names):
        return np.flatnonzero(np.isnan(rows.numbers[position]))
    return np.flatnonzero(rows.codes[position - len(rows.names)] == MISSING)


def _with_each_value(block: Block, position: int, values: np.ndarray) -> Block:
    """Each row once for each of its `values` `(n, Z)` of the feature at this `position` in the schema."""
    numbers = block.numbers.repeat(values.shape[1], axis=1)
    codes = block.codes.repeat(values.shape[1], axis=1)
    if position < len(numbers):
        numbers[position] = np.where(np.abs(values) < LARGEST_VALUE, values, np.nan).ravel()
    else:
        codes[position - len(numbers)] = values.ravel()
    return Block(numbers, codes)


def _with_margins(updated: Floats, by_class: Floats, by_outcome: Floats) -> Floats:
    """A joint table `(K, n, Z)` with the odds ratios of `updated`, and with these two margins.

    Calibrated or averaged probabilities do not quite average back to those that they started from.
    Iterative proportional fitting (Deming and Stephan, 1940) makes them.
    """
    joint = np.maximum(updated, 1e-100)
    for _ in range(_MOST_SCALINGS):
        joint *= by_outcome / (joint.sum(axis=0) + TINY)
        margin = joint.sum(axis=-1)
        joint *= (by_class / (margin + TINY))[..., None]
        if np.abs(margin - by_class).max() < _MARGIN_TOLERANCE:
            break
    return joint


def value_of_measuring(problem: Problem, predictions: ModelPredictions, feature: Label) -> Floats:
    """For each row, `(n,)`; zero where the feature is known, or where the model does not use it."""
    fitted = predictions.fitted
    density = fitted.model.density
    if density is None:
        raise TypeError("The value of measuring needs a density of the features, which this model lacks.")
    position = fitted.schema.features.index(feature)
    missing = missing_rows(predictions, feature)
    values = np.zeros(len(problem.chosen))
    if not len(missing):
        return values
    first = density.conditional(predictions.rows.block(missing[:1]), position, fitted.summary)
    if first is None:
        return values
    n_outcomes = first.values.shape[1]

    def integrate(part: slice) -> None:
        rows = missing[part]
        block = predictions.rows.block(rows)
        outcomes = density.conditional(block, position, fitted.summary)
        assert outcomes is not None
        present = problem.probabilities[:, rows]
        joint: Floats = present[..., None] * outcomes.probabilities
        if not outcomes.exact:
            measured = _with_each_value(block, position, outcomes.values)
            updated = fitted.model.probabilities(measured, problem.prevalence).reshape(joint.shape)
            joint = _with_margins(updated, present, joint.sum(axis=0))
        row_of_outcome = rows.repeat(n_outcomes)
        risks = problem.costs.risks(joint.reshape(len(joint), -1), row_of_outcome)
        savings = risks_of(risks, problem.wanted[row_of_outcome]) - risks.min(axis=0)
        values[rows] = savings.reshape(-1, n_outcomes).sum(axis=1)

    n_columns = len(fitted.schema.features) + density.outline.design.size + sum(problem.costs.fixed.shape)
    block_size = rows_per_block(n_outcomes * n_columns, 2**19, least=1)
    for_blocks(integrate, len(missing), block_size, problem.progress_label("Measuring"))
    return values
