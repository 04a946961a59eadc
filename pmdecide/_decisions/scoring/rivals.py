"""The user's own rules, read for a comparison on one set of rows and one loss."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from pmdecide._data.frames import as_series, is_name, named_or_given
from pmdecide._data.levels import UNSEEN, distinct, levels_of, positions, recode, values_in_rows
from pmdecide._decisions.loss import Loss, LossLike, as_loss
from pmdecide._decisions.problem import Problem
from pmdecide._decisions.scoring.policies import Policies
from pmdecide._decisions.supplied import SuppliedPredictions
from pmdecide._math.arrays import Floats, Ints
from pmdecide._messages import listed, quoted
from pmdecide._models.predictions import ModelPredictions
from pmdecide._types import Column, Label

type Rule = Problem | Column
"""Decisions, or an action for each row."""


def common_problem(
    rules: Mapping[Label, Rule], truth: Column | None, loss: LossLike | None, others: Sequence[Column | None]
) -> Problem:
    """The rows, model, prevalence and constraints of the first decisions, under the loss that scores all rules.

    `others` are the further arguments that have a value for each row.
    """
    problems = {name: rule for name, rule in rules.items() if isinstance(rule, Problem)}
    if not problems:
        return _problem_without_a_model(_index_of([*rules.values(), truth, *others]), truth, loss)
    first = next(iter(problems.values()))
    frame = next((one.frame for one in problems.values() if _has_columns_for(one, first)), None)
    loss = _shared_loss(problems) if loss is None else loss
    if loss is first.loss:
        return replace(first, frame=frame)
    priced = Problem.solve(first.predictions, loss, frame=frame)
    priced = replace(priced, target_prevalence=first.target_prevalence, probabilities=first.probabilities)
    return _with_constraints_of(first, priced)


def with_every_result(problem: Problem, complete: ModelPredictions) -> Problem:
    """For scoring only: with the probabilities of these `complete` rows, if they are its own rows and model.

    Probabilities in which a result is hidden would take a rule that acts on that result for one that acts at random.
    """
    own = problem.predictions
    is_same_model = isinstance(own, ModelPredictions) and own.fitted is complete.fitted
    if not is_same_model or not own.index.equals(complete.index):
        return problem
    return replace(problem, predictions=complete, probabilities=complete.probabilities(problem.prevalence))


def policies_of(rules: Mapping[Label, Rule], problem: Problem) -> Policies:
    """Each rule's actions, matched to the problem's rows and to its loss."""
    varying = []
    paid = []
    for name, rule in rules.items():
        what = f"the rule {quoted(name)}"
        if isinstance(rule, Problem):
            rows = _rows_of(rule, problem, what)
            varying.append(_read_actions(rule.chosen[rows], rule.actions.tolist(), problem, what))
            paid.append(None if rule.paid is None else rule.paid[rows])
        else:
            actions = named_or_given(rule, problem.frame, problem.predictions.index, what)
            varying.append(_read_actions(*distinct(actions), problem, what))
            paid.append(None)
    return Policies(list(rules), varying, paid)


def curve_scores(rules: Mapping[Label, Rule], policies: Policies, problem: Problem) -> dict[Label, Floats]:
    """For each rule and each of two classes, `(2, n)`: its probability, or whether the rule acts on that class.

    A rule acts on a class unless it takes the action that suits the other class best.
    """
    classes = problem.predictions.classes
    idle_actions = problem.costs.means().argmin(axis=0)[::-1, None]
    scores = {}
    for (name, rule), actions in zip(rules.items(), policies.varying, strict=True):
        order = positions(classes, rule.predictions.classes) if isinstance(rule, Problem) else None
        if isinstance(rule, Problem) and order is not None and (order >= 0).all():
            scores[name] = rule.probabilities[order][:, _rows_of(rule, problem, "the rule")]
        else:
            scores[name] = (actions != idle_actions).astype(float)
    return scores


def _with_constraints_of(first: Problem, priced: Problem) -> Problem:
    """For scoring only: with the capacity and the limits of `first` on those actions that both have."""
    places = np.append(first.places, np.inf)
    among_first = positions(priced.actions, first.actions)
    priced = replace(priced, places=places[np.where(among_first >= 0, among_first, -1)])
    if first.rate_limits is None:
        return priced
    moved = positions(first.actions, priced.actions)
    limits = [limit._replace(action=int(moved[limit.action])) for limit in first.rate_limits.limits]
    kept = tuple(limit for limit in limits if limit.action >= 0)
    return replace(priced, rate_limits=replace(first.rate_limits, limits=kept))


def _index_of(columns: Sequence[Column | None]) -> pd.Index:
    """That of the first of the `columns` that has one for all rows. Those without one then go by position."""
    for name in columns:
        if name is not None and is_name(name) and not isinstance(name, tuple):
            raise ValueError(
                f"Actions alone come with no table, in which to find the column {quoted(name)}. Give its values, as "
                f"in `rows[{quoted(name)}]`."
            )
    n_rows = len(as_series(columns[0]))
    indexes = (column.index for column in columns if isinstance(column, pd.Series | pd.DataFrame))
    return next((index for index in indexes if len(index) == n_rows), pd.RangeIndex(n_rows))


def _has_columns_for(other: Problem, first: Problem) -> bool:
    return other.frame is not None and other.predictions.index.equals(first.predictions.index)


def _rows_of(rule: Problem, problem: Problem, what: str) -> Ints:
    """Where each of the problem's rows stands among the rule's."""
    own = rule.predictions.index
    index = problem.predictions.index
    if own.equals(index):
        return np.arange(rule.n_rows)
    absent = index[~index.isin(own)]
    if len(absent) or not own.is_unique:
        fault = f"lacks rows {listed(absent)}" if len(absent) else "has repeats and differs from the rows'"
        raise ValueError(
            f"The index of {what} {fault}. Make all the decisions on the same rows, with the same index."
        )
    return own.get_indexer(index)


def _read_actions(codes: Ints, values: list[Label], problem: Problem, what: str) -> Ints:
    actions = recode(codes, values, problem.actions).astype(np.intp)
    if (actions == UNSEEN).any():
        raise ValueError(
            f"The loss has no cost for {listed(values_in_rows(codes, values, actions == UNSEEN))}, which {what} "
            f"takes; its actions are {listed(problem.actions)}. Rename them, as in `.actions.map({{...}})`, or "
            "pass a `loss` that has them."
        )
    if (actions < 0).any():
        row = problem.predictions.index[actions.argmin()]
        raise ValueError(
            f"Row {quoted(row)} has no action under {what}. Give it one, or drop it from every rule."
        )
    return actions


def _shared_loss(problems: Mapping[Label, Problem]) -> Loss:
    """Decisions that were made for minimum error give way to those that have a loss."""
    costed = {name: one for name, one in problems.items() if not one.is_for_minimum_error} or problems
    (first_name, first), *others = costed.items()
    for name, other in others:
        if not other.loss._costs.equals(first.loss._costs):
            raise ValueError(
                f"The rules {quoted(first_name)} and {quoted(name)} were decided under different losses. Pass the "
                "one to judge them by as `loss=`."
            )
    return first.loss


def _problem_without_a_model(index: pd.Index, truth: Column | None, loss: LossLike | None) -> Problem:
    """Every row is given even odds, which say nothing."""
    if truth is None:
        raise ValueError("Actions alone can be compared only on the true classes. Pass them as `truth`.")
    _, values = distinct(named_or_given(truth, None, index, "`truth`", partial=True))
    seen = pd.Index(levels_of(values, False, "`truth`"), tupleize_cols=False)
    oriented = as_loss(loss, seen)._oriented_by(seen)
    if oriented._costs.columns:
        name = quoted(oriented._costs.columns[0])
        raise ValueError(
            f"The loss names the column {name}, but actions alone come with no table. Write the cost with "
            f"`rows[{name}]` in its place, or add `Decisions` that were made on the rows to the rules."
        )
    classes = oriented._costs.numbers.columns
    even = np.full((len(classes), len(index), 1), 1 / len(classes))
    return Problem.solve(SuppliedPredictions(index, classes, (1, 1), even, None), oriented)
