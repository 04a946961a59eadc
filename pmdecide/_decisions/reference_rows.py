"""The rows on which limits on rates are set: left out of a fit, held out by the user, or the model's own."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from pmdecide._data.frames import is_name, named_or_given
from pmdecide._data.labels import class_order, encode_labels
from pmdecide._decisions.left_out import LeftOutPredictions
from pmdecide._decisions.problem import Problem
from pmdecide._decisions.rate_limits import AtMost, Outlook, RateLimits, Source, read_limits
from pmdecide._decisions.supplied import SuppliedPredictions
from pmdecide._math.arrays import Floats, Ints
from pmdecide._math.design_effect import design_effects
from pmdecide._math.mixing import reweighted
from pmdecide._messages import counted, listed, quoted
from pmdecide._models.fitted import FittedModel
from pmdecide._models.simulation import simulated_rows
from pmdecide._types import Column, Label

# Evenly spread points say far more than as many random rows would. This leaves a margin of about 1% of a limit.
_ROWS_PER_SIMULATED_POINT = 16


class ReferenceRows(NamedTuple):
    """m rows that stand for new ones.

    Attributes:
        index: Their labels.
        frame: Their columns, which costs may name.
        counts: The independent rows `(K, m)` that each one counts for in each class.
        probabilities: Their class probabilities `(K, m)` under a prevalence, or under the trained one.
        source: Where they come from.
    """

    index: pd.Index
    frame: pd.DataFrame | None
    counts: Floats
    probabilities: Callable[[Floats | None], Floats]
    source: Source


def within_limits(problem: Problem, at_most: AtMost | None, rows: Callable[[], ReferenceRows]) -> Problem:
    """The problem, solved again so that new rows like these `rows` keep to the user's `at_most`."""
    classes = problem.predictions.classes
    limits = () if at_most is None else read_limits(at_most, problem.actions, classes)
    if not limits:
        return problem
    reference = rows()

    def outlook() -> Outlook:
        costs = problem.costs
        if reference.index is not problem.predictions.index:
            _refuse_unknown_costs(problem, reference)
            _, costs = problem.loss._for_rows(classes, reference.index, reference.frame)
        return Outlook(costs, reference.probabilities(problem.prevalence))

    return problem.limited_by(
        RateLimits.of(limits, reference.counts, reference.source, outlook, problem.actions, classes)
    )


def rows_of_fit(fitted: FittedModel, unmeasured: Sequence[Label] = ()) -> ReferenceRows:
    """The training rows, each left out and without the `unmeasured` columns; or rows from known parameters."""
    if fitted.summary is None:
        return _rows_of_known_model(fitted, unmeasured)
    if fitted.known:
        raise TypeError(
            "A plug-in classifier cannot assure a limit on a rate. Pass `at_most` to the fit itself."
        )
    dataset = fitted.rows_with_units("`at_most`")
    assert dataset.units is not None
    n_classes = len(fitted.classes)
    weights = dataset.given_weights
    effects = design_effects(weights, dataset.units.for_features, dataset.labels, n_classes)
    counts = _by_class(dataset.labels, n_classes) * weights / effects[:, None]

    def probabilities(prevalence: Floats | None) -> Floats:
        if not unmeasured:
            return LeftOutPredictions.of(fitted).probabilities(prevalence)
        (found,) = fitted.left_out_without([unmeasured], np.arange(len(dataset)))
        trained = fitted.model.prevalence.mean
        return found if prevalence is None else reweighted(found, (prevalence / trained)[:, None])

    return ReferenceRows(dataset.rows.index, dataset.rows.columns, counts, probabilities, "left out")


def held_out_rows(
    predictions: SuppliedPredictions, truth: Column, frame: pd.DataFrame | None, classes: pd.Index
) -> ReferenceRows:
    """Another model's `predictions` for rows that it has not seen, in the order of `classes`."""
    order = class_order(predictions.classes.tolist(), classes, "`held_out`")
    labels = _held_out_labels(truth, frame, predictions.index, classes)

    def probabilities(prevalence: Floats | None) -> Floats:
        return predictions.probabilities(None if prevalence is None else prevalence[np.argsort(order)])[order]

    return ReferenceRows(predictions.index, frame, _by_class(labels, len(classes)), probabilities, "held out")


def _held_out_labels(truth: Column, frame: pd.DataFrame | None, index: pd.Index, classes: pd.Index) -> Ints:
    if frame is None and is_name(truth) and not isinstance(truth, tuple):
        raise ValueError(
            f"The truth in `held_out` names the column {quoted(truth)}. Pass the rows' table third in `held_out`, "
            "or give the classes themselves."
        )
    column = named_or_given(truth, frame, index, "the truth in `held_out`", partial=True)
    labels = encode_labels(column, classes, "The truth in `held_out`")
    is_blank = labels < 0
    if is_blank.any():
        raise ValueError(
            f"The truth in `held_out` has no label for {counted(int(is_blank.sum()), 'row')}, such as "
            f"{quoted(index[is_blank.argmax()])}. If outcomes are seen only after some actions, the other rows hide "
            "the very mistakes that a limit counts. Hold out rows that were all followed up, such as a random "
            "audit. If labels are missing purely by chance, drop those rows."
        )
    return labels


def own_rows(problem: Problem) -> ReferenceRows:
    """The rows to be decided on, with their probabilities taken at their word."""
    probabilities = problem.probabilities
    index = problem.predictions.index
    return ReferenceRows(
        index, problem.frame, probabilities, lambda _: probabilities, "expected by the model"
    )


def _rows_of_known_model(fitted: FittedModel, unmeasured: Sequence[Label]) -> ReferenceRows:
    rows, labels = simulated_rows(fitted)
    block = fitted.schema.without(rows, unmeasured).block()
    counts = _ROWS_PER_SIMULATED_POINT * _by_class(labels, len(fitted.classes))

    def probabilities(prevalence: Floats | None) -> Floats:
        return fitted.model.probabilities(block, prevalence)

    return ReferenceRows(rows.index, rows.columns, counts, probabilities, "expected by the model")


def _by_class(labels: Ints, n_classes: int) -> Floats:
    return (labels == np.arange(n_classes)[:, None]).astype(float)


def _refuse_unknown_costs(problem: Problem, reference: ReferenceRows) -> None:
    table = problem.loss._costs
    available = () if reference.frame is None else reference.frame.columns
    absent = [name for name in table.columns if name not in available]
    if table.has_series or absent:
        fault = f"they lack the column {listed(absent)}" if absent else "a Series belongs to one batch"
        remedy = "pass their table third in `held_out`"
        if reference.source != "held out":
            remedy = (
                "name only features, since those rows have no other columns. For any other, set the limits on rows "
                "that the model has not seen: `pmd.decide(model.predict_proba(rows), loss, data=rows, at_most=..., "
                "held_out=(model.predict_proba(unseen), truth, unseen))`"
            )
        raise ValueError(
            f"`at_most` needs the costs of the rows {reference.source}, but {fault}. Write each cost that varies "
            f"by row with `pmd.column`, and {remedy}."
        )
