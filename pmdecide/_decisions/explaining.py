"""One row's class probabilities as its features become known, the most telling first."""

import numpy as np
from scipy import special

from pmdecide._data.features import Block
from pmdecide._data.levels import MISSING
from pmdecide._data.schema import Schema
from pmdecide._decisions.problem import Problem
from pmdecide._math.arrays import TINY, Bools, Floats
from pmdecide._models.predictions import ModelPredictions
from pmdecide._types import Label

_MOST_STEPS = 40  # nobody reads more; the other features make one last step
_MOST_RANKED_ALONE = 150  # past this, integrating out all features but one is too slow


def _cells(row: Block, schema: Schema) -> list[object]:
    """The row's values, as the user wrote them."""
    cells: list[object] = [*row.numbers[:, 0].tolist()]
    for levels, code in zip(schema.categorical.values(), row.codes[:, 0], strict=True):
        cells.append(levels[code] if code >= 0 else None)
    return cells


def feature_steps(
    problem: Problem, predictions: ModelPredictions, position: int
) -> tuple[list[Label], list[object], Floats]:
    """For the row at `position`: the steps' features and values, and the probabilities `(K, steps)` after each."""
    schema = predictions.fitted.schema
    row = predictions.rows.unchanged().block(slice(position, position + 1))
    n_numeric = len(row.numbers)
    known = np.flatnonzero(np.append(~np.isnan(row.numbers), row.codes >= 0))
    final = problem.probabilities[:, [position]]
    if not len(known):
        return [], [], final[:, :0]

    def given(shown: Bools) -> Floats:
        """`shown` `(known, m)` says which of the known features each of m copies of the row keeps."""
        kept = np.zeros((len(schema.features), shown.shape[1]), bool)
        kept[known] = shown
        numbers = np.where(kept[:n_numeric], row.numbers, np.nan)
        codes = np.where(kept[n_numeric:], row.codes, MISSING)
        return predictions.fitted.model.probabilities(Block(numbers, codes), problem.prevalence)

    each_alone = np.eye(len(known), dtype=bool)
    if len(known) <= _MOST_RANKED_ALONE:
        given_nothing = np.maximum(given(np.zeros((len(known), 1), bool)), TINY)
        strength = special.rel_entr(given(each_alone), given_nothing).sum(axis=0)
    else:
        strength = np.ptp(np.log(final + TINY) - np.log(given(~each_alone) + TINY), axis=0)
    order = np.argsort(-strength, kind="stable")[:_MOST_STEPS]
    probabilities = given(np.logical_or.accumulate(each_alone[:, order], axis=1))
    cells = _cells(row, schema)
    names = [schema.features[j] for j in known[order]]
    values = [cells[j] for j in known[order]]
    if len(known) > len(order):
        names.append(f"{len(known) - len(order)} other features")
        values.append("")
        probabilities = np.hstack([probabilities, final])
    return names, values, probabilities
