"""What the decisions would cost without each feature.

The feature is integrated out of predictions for rows that were left out, which is leave-one-covariate-out
(Lei and others, 2018) with no refit for each feature.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from pmdecide._decisions.loss import LossLike
from pmdecide._decisions.problem import Problem
from pmdecide._decisions.scoring.cases import Cases
from pmdecide._decisions.scoring.policies import Policies
from pmdecide._decisions.scoring.scorecard import Scorecard
from pmdecide._decisions.supplied import SuppliedPredictions
from pmdecide._math.arrays import Floats
from pmdecide._models.fitted import FittedModel
from pmdecide._types import Label, StatedPrevalence

_MOST_ROWS = 20_000  # more narrow the intervals past any use
_MOST_PROBABILITIES = 25_000_000  # 200 MB, for all sets together
_LEAST_ROWS = 1000


def importance_table(
    fitted: FittedModel,
    loss: LossLike | None,
    sets: Mapping[Label, Sequence[Label]],
    prevalence: StatedPrevalence | None,
) -> pd.DataFrame:
    """The table that `Fit.importance` describes."""
    if isinstance(prevalence, str):
        raise ValueError("The training rows cannot show another prevalence. Give shares by class.")
    dataset = fitted.rows_with_units("`importance`")
    assert dataset.units is not None
    n_classes = len(fitted.classes)
    affordable = _MOST_PROBABILITIES // (n_classes * (len(sets) + 1))
    scored = dataset.sample_positions(int(np.clip(affordable, _LEAST_ROWS, _MOST_ROWS)))
    rows = dataset.take(scored) if len(scored) < len(dataset) else dataset
    assert rows.units is not None
    frame = rows.rows.columns
    trained = fitted.model.prevalence.mean

    def solved(probabilities: Floats) -> Problem:
        predictions = SuppliedPredictions(
            rows.rows.index, fitted.classes, (1, 1), probabilities[..., None], trained
        )
        return Problem.solve(predictions, loss, prevalence, frame=frame)

    solved(np.tile(trained[:, None], len(rows)))  # a faulty loss is refused before the slow part
    with_all, *without_each = fitted.left_out_without([(), *sets.values()], scored)
    problem = solved(with_all)

    # A sample has more than their share of the rare classes.
    totals, sampled = (np.bincount(part.labels, part.given_weights, n_classes) for part in (dataset, rows))
    growth = totals[rows.labels] / sampled[rows.labels]
    cases = replace(
        Cases.of(problem),
        labels=rows.labels.astype(np.intp),
        weights=rows.given_weights * growth,
        units=rows.units.for_features * growth,
    )
    lines = []
    for probabilities in without_each:
        policies = Policies(["with", "without"], [problem.chosen, solved(probabilities).chosen], [None, None])
        line = Scorecard(problem, cases, policies, reweight=True).table.loc["without"]
        lines.append(line[["difference", "difference_low", "difference_high"]].to_numpy(float))
    names = pd.Index(list(sets), name="feature", tupleize_cols=False)
    table = pd.DataFrame(np.reshape(lines, (-1, 3)), names, ["cost", "low", "high"])
    return table.sort_values("cost", ascending=False, kind="stable")
