"""The expected fall in risk from observing features that are missing.

This is the expected value of sample information (Raiffa and Schlaifer, 1961). Each row gets a table of
the joint probability of the class and of the measurement's outcomes, whose class margin is the row's
present probabilities. Any such table gives a value between zero and that of knowing the class, so no
error of approximation can break those bounds.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pmdecide._data.features import LARGEST_VALUE, Block
from pmdecide._data.levels import MISSING
from pmdecide._data.schema import IS_BLANK, IS_FILLED
from pmdecide._decisions.measuring.outcomes import ImaginedOutcomes, distinct_rows, rows_at_once
from pmdecide._decisions.prevalence import some_rows
from pmdecide._decisions.problem import Problem
from pmdecide._math.arrays import Floats, Ints
from pmdecide._math.blocks import for_blocks, in_parallel, rows_per_block, slices
from pmdecide._math.kernels import with_margins
from pmdecide._math.risk import first_least, risks_of
from pmdecide._math.sequential import added_evidence
from pmdecide._models.blanks import is_tick_box
from pmdecide._models.feature_density import FeatureDensity
from pmdecide._models.fitted import FittedModel
from pmdecide._models.predictions import ModelPredictions
from pmdecide._models.simulation import density_of
from pmdecide._types import Label

_ROWS_FOR_A_SHARE = 1000


class _Findings(NamedTuple):
    """Z things that a measurement may find in each of n rows.

    Attributes:
        chances: P(finding | class, row), `(K, n, Z)`.
        measured: The rows as each finding would leave them, Z for each row.
        exact: As in `Outcomes`.
    """

    chances: Floats
    measured: Block
    exact: bool


def missing_rows(predictions: ModelPredictions, feature: Label) -> Ints:
    """The rows in which there is something left to measure. A tick box that is blank has been read."""
    schema = predictions.fitted.schema
    rows = predictions.rows.unchanged()
    if is_tick_box(predictions.fitted, feature):
        feature = schema.blank_feature_of(feature)
    return np.flatnonzero(schema.missing_cells(rows, feature))


def _findings(fitted: FittedModel, density: FeatureDensity, block: Block, feature: Label) -> _Findings | None:
    """Of a feature that the rows lack; None if the model has no use for it."""
    blank_feature = fitted.schema.blank_feature_of(feature)
    if blank_feature is not None and (block.codes[fitted.schema.code_row(blank_feature)] == MISSING).all():
        return _blank_or_values(fitted, density, block, feature)
    return _values(fitted, density, block, feature)


def _values(fitted: FittedModel, density: FeatureDensity, block: Block, feature: Label) -> _Findings | None:
    """The values that the feature may take, with all else as it is."""
    position = fitted.schema.features.index(feature)
    outcomes = density.conditional(block, position, fitted.summary)
    if outcomes is None:
        return None
    return _Findings(
        outcomes.probabilities, _with_each_value(block, position, outcomes.values), outcomes.exact
    )


def _blank_or_values(
    fitted: FittedModel, density: FeatureDensity, block: Block, column: Label
) -> _Findings | None:
    """An unmeasured column whose blankness is evidence turns out either blank, or filled with some value."""
    blankness = _values(fitted, density, block, fitted.schema.blank_feature_of(column))
    if blankness is None:
        return _values(fitted, density, block, column)
    numbers, codes = blankness.measured  # each row twice: filled, and then blank
    filled = Block(numbers[:, IS_FILLED::2], codes[:, IS_FILLED::2])
    blank = Block(numbers[:, IS_BLANK::2], codes[:, IS_BLANK::2])
    values = _values(fitted, density, filled, column)
    if values is None:
        return blankness
    value_chances = blankness.chances[..., [IS_FILLED]] * values.chances
    chances = np.concatenate([value_chances, blankness.chances[..., [IS_BLANK]]], axis=-1)
    n_values = values.chances.shape[-1]
    after_each_row = n_values * np.arange(1, chances.shape[1] + 1)
    measured = Block(
        np.insert(values.measured.numbers, after_each_row, blank.numbers, axis=1),
        np.insert(values.measured.codes, after_each_row, blank.codes, axis=1),
    )
    return _Findings(chances, measured, blankness.exact and values.exact)


def _with_each_value(block: Block, position: int, values: np.ndarray) -> Block:
    """Each row once for each of its `values` `(n, Z)` of the feature at this `position` in the schema."""
    numbers = block.numbers.repeat(values.shape[1], axis=1)
    codes = block.codes.repeat(values.shape[1], axis=1)
    if position < len(numbers):
        numbers[position] = np.where(np.abs(values) < LARGEST_VALUE, values, np.nan).ravel()
    else:
        codes[position - len(numbers)] = values.ravel()
    return Block(numbers, codes)


def value_of_measuring(problem: Problem, predictions: ModelPredictions, features: Sequence[Label]) -> Floats:
    """For each row, `(n,)`, of these features together; zero where they are known, or where the model uses none."""
    density = density_of(predictions.fitted, "The value of measuring")
    missing = np.unique(np.concatenate([missing_rows(predictions, feature) for feature in features]))
    values = np.zeros(problem.n_rows)
    if len(missing) and len(features) == 1:
        values[missing] = _value_of_one(problem, predictions, density, features[0], missing)
    elif len(missing):
        distinct, copies = distinct_rows(predictions.rows, problem.costs, missing)
        values[missing] = _value_of_panel(problem, predictions, features, distinct)[copies]
    return values


def _value_of_one(
    problem: Problem, predictions: ModelPredictions, density: FeatureDensity, feature: Label, missing: Ints
) -> Floats:
    """By quadrature, or a sum over its levels."""
    fitted = predictions.fitted
    values = np.zeros(len(missing))
    first = _findings(fitted, density, predictions.rows.block(missing[:1]), feature)
    if first is None:
        return values

    def integrate(part: slice) -> None:
        rows = missing[part]
        findings = _findings(fitted, density, predictions.rows.block(rows), feature)
        assert findings is not None
        present = np.ascontiguousarray(problem.probabilities[:, rows])
        joint: Floats = present[..., None] * findings.chances
        if not findings.exact:
            updated = fitted.model.probabilities(findings.measured, problem.prevalence).reshape(joint.shape)
            joint = with_margins(updated, present, np.ascontiguousarray(joint.sum(axis=0))).transpose(1, 0, 2)
        values[part] = _savings(problem, rows, joint)

    n_columns = len(fitted.schema.features) + density.outline.design.size + sum(problem.costs.fixed.shape)
    block_size = rows_per_block(first.chances.shape[-1] * n_columns, 2**19, least=1)
    for_blocks(integrate, len(missing), block_size, problem.progress_label("Measuring"))
    return values


def _value_of_panel(
    problem: Problem, predictions: ModelPredictions, columns: Sequence[Label], missing: Ints
) -> Floats:
    """By quasi-Monte Carlo."""
    fitted = predictions.fitted
    features = _with_blank_features(fitted, columns)
    model = fitted.model.roughly()
    values = np.empty(len(missing))

    def integrate(part: slice) -> None:
        rows = missing[part]
        outcomes = ImaginedOutcomes(fitted, model, predictions.rows.block(rows), features, len(missing))
        likelihoods = added_evidence(outcomes.probabilities(()), outcomes.probabilities(features))
        values[part] = _savings(
            problem, rows, problem.probabilities[:, rows, None] * likelihoods.transpose(1, 0, 2)
        )

    block_size = rows_at_once(fitted, features, len(missing))
    for_blocks(integrate, len(missing), block_size, problem.progress_label("Measuring"))
    return values


def share_that_hangs_on(problem: Problem, predictions: ModelPredictions, column: Label) -> float:
    """The share of rows that should get another action, were a column's cells replaced by their unknown true values."""
    fitted = predictions.fitted
    if fitted.model.density is None:
        return np.nan
    sample = some_rows(problem.n_rows, _ROWS_FOR_A_SHARE)
    without = fitted.schema.without(predictions.rows.take(sample), [column])
    features = _with_blank_features(fitted, [column])
    model = fitted.model.roughly()

    def total(part: slice) -> float:
        outcomes = ImaginedOutcomes(fitted, model, without.block(part), features)
        before = outcomes.probabilities(())
        joint = before * added_evidence(before, outcomes.probabilities(features)).transpose(1, 0, 2)
        joint = joint.reshape(len(joint), -1)
        row_of_outcome = sample[part].repeat(joint.shape[1] // len(sample[part]))
        is_changed = first_least(problem.costs.risks(joint, row_of_outcome)) != problem.wanted[row_of_outcome]
        return float(joint.sum(axis=0) @ is_changed)

    return sum(in_parallel(total, slices(len(sample), rows_at_once(fitted, features)))) / len(sample)


def _with_blank_features(fitted: FittedModel, columns: Sequence[Label]) -> list[Label]:
    """Where a blank is evidence, an unmeasured column may turn out to be blank."""
    blank_features = [fitted.schema.blank_feature_of(column) for column in columns]
    return list(dict.fromkeys([*columns, *(name for name in blank_features if name is not None)]))


def _savings(problem: Problem, rows: Ints, joint: Floats) -> Floats:
    """What choosing an action for each outcome saves, `(rows,)`, from P(class, outcome), `(K, rows, Z)`."""
    n_outcomes = joint.shape[-1]
    row_of_outcome = rows.repeat(n_outcomes)
    risks = problem.charged_costs.risks(joint.reshape(len(joint), -1), row_of_outcome)
    savings = risks_of(risks, problem.charged_best[row_of_outcome]) - risks.min(axis=0)
    return savings.reshape(-1, n_outcomes).sum(axis=1)
