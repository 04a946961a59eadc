"""Outcomes that are seen for some rows and not for others, as only approved loans can default.

Such *selective labels* (Lakkaraju and others, 2017) do not stand for all rows.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from pmdecide._decisions.costs import Costs
from pmdecide._decisions.problem import Problem
from pmdecide._decisions.scoring.cases import Cases
from pmdecide._decisions.scoring.policies import THIS_RULE, Policies
from pmdecide._math.arrays import TINY, Bools, Floats, Ints

_LEVEL = 0.01  # the chance that labels which are missing at random are taken for selective
_LEAST_SHARE_UNSEEN = 0.05  # an action that takes so many rows must have some label, however few the rows are
_LEAST_ROWS_FOR_A_MEAN = 10  # on each side, for a normal test


class Bounds(NamedTuple):
    """The least and the most that each policy's mean cost can be, and the same for its difference; each `(J,)`."""

    bound_low: Floats
    bound_high: Floats
    difference_bound_low: Floats
    difference_bound_high: Floats


def labels_are_selective(has_label: Bools, policies: Policies, probabilities: Floats) -> bool:
    """Whether having a label depends on a policy's action, or on the `probabilities` `(K, m)` behind it."""
    level = _LEVEL / (len(policies.varying) + 1)
    if any(_depends_on_action(has_label, actions, level) for actions in policies.varying):
        return True
    n_labelled = int(has_label.sum())
    if min(n_labelled, len(has_label) - n_labelled) < _LEAST_ROWS_FOR_A_MEAN:
        return False
    gaps = probabilities @ has_label / n_labelled - probabilities.mean(axis=1)
    variances = probabilities.var(axis=1) * (1 / n_labelled - 1 / len(has_label))
    z = np.abs(gaps) / np.sqrt(variances + np.finfo(float).eps)
    return bool(2 * special.ndtr(-z.max()) < level / len(z))


def _depends_on_action(has_label: Bools, actions: Ints, level: float) -> bool:
    """By a binomial test for each action, with Bonferroni's correction; or plainly, if the rows are few."""
    taken = np.bincount(actions)
    seen = np.bincount(actions[has_label], minlength=len(taken))[taken > 0]
    taken = taken[taken > 0]
    is_unseen = seen == 0
    if (is_unseen | (seen == taken)).all() or (taken[is_unseen] >= _LEAST_SHARE_UNSEEN * len(actions)).any():
        return True
    share = has_label.mean()
    tails = np.minimum(special.bdtr(seen, taken, share), special.bdtr(taken - seen, taken, 1 - share))
    return bool(2 * tails.min() < level / len(taken))


def cost_bounds(problem: Problem, cases: Cases, policies: Policies, reweighted: bool) -> Bounds:
    """Whichever of the classes that the loss prices the rows without a label have (Manski, 1990)."""
    costs = _costs_under_every_class(problem, cases)
    every_class = np.arange(costs.fixed.shape[1])[:, None]
    is_possible = (cases.labels < 0) | (cases.labels == every_class)
    shares = cases.weights / (cases.weights.sum() + TINY)
    stated = problem.prevalence if reweighted else None

    def possible_costs(policy: int) -> Floats:
        paid = policies.paid_by(policy)
        return costs.of(policies.actions[policy], every_class) + (0.0 if paid is None else paid)

    def least(values: Floats) -> float:
        """A floor under the mean of `values` `(K, m)`, each row's at its class."""
        if stated is not None:
            # The stated classes count by their stated shares. Any others keep their share of the rows.
            floors = [_least_class_mean(values[k], k, cases) for k in range(len(stated))]
            values = np.where(every_class < len(stated), stated @ floors, values)
        return float(values.min(axis=0, where=is_possible, initial=np.inf) @ shares)

    rule_costs = possible_costs(THIS_RULE)
    ends = []
    for policy in range(len(policies)):
        own = possible_costs(policy)
        ends.append([least(own), 0.0 - least(-own), least(own - rule_costs), 0.0 - least(rule_costs - own)])
    return Bounds(*np.transpose(ends))


def _costs_under_every_class(problem: Problem, cases: Cases) -> Costs:
    """Under the cases' classes, and then any that neither the model nor a label has."""
    others = problem.loss._other_classes(cases.classes)
    if not len(others):
        return cases.costs
    priced = pd.Index([*cases.classes, *others], tupleize_cols=False)
    _, costs = problem.loss._for_rows(priced, problem.predictions.index, problem.frame)
    return costs.take(cases.rows)


def _least_class_mean(values: Floats, k: int, cases: Cases) -> float:
    """The least mean of `values` `(m,)` over the rows labelled k, joined by any of those without a label."""
    members = np.flatnonzero(cases.labels == k)
    unlabelled = np.flatnonzero(cases.labels < 0)
    rows = np.append(members, unlabelled[values[unlabelled].argsort()])
    weights = cases.weights[rows]
    running_means = (values[rows] * weights).cumsum() / weights.cumsum()
    return float(running_means[max(len(members) - 1, 0) :].min())
