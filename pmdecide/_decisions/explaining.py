"""One row's class probabilities as its features become known, the most telling first."""

import numpy as np
from scipy import special

from pmdecide._data.features import Block
from pmdecide._data.levels import MISSING
from pmdecide._data.schema import IS_BLANK, IS_FILLED, Schema, panel_name
from pmdecide._decisions.problem import Problem
from pmdecide._math.arrays import TINY, Bools, Floats
from pmdecide._models.predictions import ModelPredictions
from pmdecide._types import Label

_MOST_STEPS = 40  # nobody reads more; the other features make one last step
_MOST_RANKED_ALONE = 150  # past this, integrating out all features but one is too slow


def _cells(row: Block, schema: Schema) -> list[object]:
    """The row's values, as the user wrote them."""
    cells: list[object] = [*row.numbers[:, 0].tolist()]
    for (name, levels), code in zip(schema.categorical.items(), row.codes[:, 0], strict=True):
        if name in schema.blanks:
            cells.append("blank" if code == IS_BLANK else "filled")
        else:
            cells.append(levels[code] if code >= 0 else None)
    return cells


def _step_names(schema: Schema) -> list[Label]:
    """Each feature's name. One that says whether columns are blank goes by those columns."""
    panels = [panel[0] if len(panel) == 1 else panel_name(panel) for panel in schema.blanks.values()]
    return [*schema.columns, *panels]


def _revealed_by(row: Block, schema: Schema, is_known: Bools) -> dict[int, list[int]]:
    """For each blank feature that is no step of its own, the known cells that show its panel to be filled."""
    position_of = {name: position for position, name in enumerate(schema.features)}
    revealed_by = {}
    for name, panel in schema.blanks.items():
        cells = [position_of[column] for column in panel if is_known[position_of[column]]]
        if cells and row.codes[schema.code_row(name), 0] == IS_FILLED:
            revealed_by[position_of[name]] = cells
    return revealed_by


def feature_steps(
    problem: Problem, predictions: ModelPredictions, position: int
) -> tuple[list[Label], list[object], Floats]:
    """For the row at `position`: the steps' features and values, and the probabilities `(K, steps)` after each."""
    schema = predictions.fitted.schema
    row = predictions.rows.unchanged().block(slice(position, position + 1))
    n_numeric = len(row.numbers)
    is_known = np.append(~np.isnan(row.numbers), row.codes >= 0)
    revealed_by = _revealed_by(row, schema, is_known)
    known = np.setdiff1d(np.flatnonzero(is_known), list(revealed_by))
    final = problem.probabilities[:, [position]]
    if not len(known):
        return [], [], final[:, :0]

    def given(shown: Bools) -> Floats:
        """`shown` `(known, m)` says which of the known features each of m copies of the row keeps."""
        kept = np.zeros((len(schema.features), shown.shape[1]), bool)
        kept[known] = shown
        for blank_feature, columns in revealed_by.items():
            kept[blank_feature] = kept[columns].any(axis=0)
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
    all_names = _step_names(schema)
    names = [all_names[j] for j in known[order]]
    values = [cells[j] for j in known[order]]
    if len(known) > len(order):
        names.append(f"{len(known) - len(order)} other features")
        values.append("")
        probabilities = np.hstack([probabilities, final])
    return names, values, probabilities
