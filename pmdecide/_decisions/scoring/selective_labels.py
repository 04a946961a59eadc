"""Outcomes that are seen for some rows and not for others, as only approved loans can default.

Such *selective labels* (Lakkaraju and others, 2017) do not stand for all rows.
"""

from typing import NamedTuple

import numpy as np
from scipy import special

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


def cost_bounds(cases: Cases, policies: Policies) -> Bounds:
    """Whatever the classes of the rows without a label are (Manski, 1990)."""
    shares = cases.weights / (cases.weights.sum() + TINY)
    # A labelled row has its own class in every line.
    possible_classes = np.where(cases.labels >= 0, cases.labels, np.arange(len(cases.classes))[:, None])

    def possible_costs(policy: int) -> Floats:
        paid = policies.paid_by(policy)
        return cases.costs.of(policies.actions[policy], possible_classes) + (0.0 if paid is None else paid)

    rule_costs = possible_costs(THIS_RULE)
    ends = []
    for policy in range(len(policies)):
        costs = possible_costs(policy)
        differences = costs - rule_costs
        extremes = [costs.min(axis=0), costs.max(axis=0), differences.min(axis=0), differences.max(axis=0)]
        ends.append(np.array(extremes) @ shares)
    return Bounds(*np.transpose(ends))
