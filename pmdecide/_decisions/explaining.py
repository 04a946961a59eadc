"""One row's class probabilities as its features become known, the most telling first."""

from collections.abc import Hashable

import numpy as np
from scipy import special

from pmdecide._data.features import Block
from pmdecide._data.levels import MISSING
from pmdecide._decisions.problem import Problem
from pmdecide._math.arrays import Bools, Floats
from pmdecide._models.predictions import ModelPredictions

MOST_STEPS = 40
_MOST_RANKED_ALONE = 150  # past this, integrating out all features but one is too slow


def feature_steps(
    problem: Problem, predictions: ModelPredictions, row: int
) -> tuple[list[Hashable], list[object], Floats]:
    """The steps' features and values, and the probabilities `(K, steps)` after each."""
    schema = predictions.fitted.schema
    numbers, codes = predictions.rows.unchanged().block(slice(row, row + 1))
    known = np.flatnonzero(np.append(~np.isnan(numbers), codes >= 0))

    def given(shown: Bools) -> Floats:
        """`shown` `(known, m)` says which of the known features each of m copies of the row keeps."""
        kept = np.zeros((len(schema.features), shown.shape[1]), bool)
        kept[known] = shown
        block = Block(
            np.where(kept[: len(numbers)], numbers, np.nan), np.where(kept[len(numbers) :], codes, MISSING)
        )
        return predictions.fitted.probabilities(block, problem.prevalence)

    if not len(known):
        return [], [], problem.probabilities[:, :0]
    alone = np.eye(len(known), dtype=bool)
    if len(known) <= _MOST_RANKED_ALONE:
        strength = special.rel_entr(given(alone), np.maximum(given(alone[:, :1] & False), 1e-300)).sum(axis=0)
    else:
        without, whole = (np.log(p + 1e-300) for p in (given(~alone), problem.probabilities[:, [row]]))
        strength = np.ptp(whole - without, axis=0)
    order = np.argsort(-strength, kind="stable")[:MOST_STEPS]
    probabilities = given(np.logical_or.accumulate(alone[:, order], axis=1))
    levels = [
        own[code] if code >= 0 else None
        for own, code in zip(schema.categorical.values(), codes[:, 0], strict=True)
    ]
    cells = [*numbers[:, 0].tolist(), *levels]
    names, values = [schema.features[j] for j in known[order]], [cells[j] for j in known[order]]
    if len(known) > len(order):
        names, values = [*names, f"{len(known) - len(order)} other features"], [*values, ""]
        probabilities = np.hstack([probabilities, problem.probabilities[:, [row]]])
    return names, values, probabilities
