"""The cheapest assignment of rows to actions that have a limited number of places."""

import numpy as np

from pmdecide._math.arrays import Floats, Ints
from pmdecide._math.risk import first_least

# Risks are scaled to about _TYPICAL, so that the solver's absolute tolerance is far below what matters.
_TYPICAL, _TOLERANCE, _LARGEST = 1e4, 1e-6, 1e17
_SOLVED_AT_ONCE = 2000


def cheapest_assignment(risks: Floats, limits: Floats, wanted: Ints) -> Ints:
    """Each row's action, for `risks` `(A, n)` and feasible `limits` `(A,)`, which are ∞ where there is none.

    `wanted` is the best action without limits. Of equal rows, the earlier gets the place.
    """
    if (np.bincount(wanted, minlength=len(limits)) <= limits).all():
        return wanted
    scarce = limits < len(wanted)
    limited, free = np.flatnonzero(scarce), np.flatnonzero(~scarce)
    if not len(free):
        return _by_refinement(risks, limits)
    fallback = free[first_least(risks[free])]
    options = np.vstack([risks[limited], np.take_along_axis(risks, fallback[None], axis=0)])
    if len(limited) == 1:
        queue = np.flatnonzero(wanted == limited[0])
        order = np.argsort(options[0, queue] - options[1, queue], kind="stable")
        fallback[queue[order[: int(limits[limited[0]])]]] = limited[0]
        return fallback
    option = _by_refinement(options, np.append(limits[limited], len(wanted)))
    return np.where(option < len(limited), limited.take(option, mode="clip"), fallback)


def _by_refinement(risks: Floats, limits: Floats) -> Ints:
    """Solve for groups of rows, and split each group with a row that the prices would send elsewhere.

    Once there is none, the prices prove the assignment optimal for the rows themselves.
    """
    n_actions = len(risks)
    excess = risks - risks.min(axis=0)
    margins = np.partition(excess, 1, axis=0)[1]
    unit = np.median(margins[margins > 0]) if margins.any() else excess.max() or 1.0
    excess = np.minimum(excess * (_TYPICAL / max(unit, 1e-200)), _LARGEST)
    few = excess.size <= _SOLVED_AT_ONCE
    groups = np.unique(excess, axis=1, return_inverse=True)[1] if few else _numbered(excess.argmin(axis=0))
    while True:
        sizes = np.bincount(groups)
        flows, prices = _transport(
            np.array([np.bincount(groups, row) for row in excess]) / sizes, sizes, limits
        )
        slack = excess + prices[:, None]
        slack -= slack.min(axis=0)
        misplaced = ((slack > _TOLERANCE) & (flows > 0)[:, groups]).any(axis=0)
        split = np.bincount(groups[misplaced], minlength=len(sizes)) > 0
        finer = _numbered(groups * n_actions + split[groups] * (slack <= _TOLERANCE / 2).argmax(axis=0))
        if finer.max() < len(sizes):
            break
        groups = finer
    chosen = np.empty(len(groups), np.intp)
    chosen[np.argsort(groups, kind="stable")] = np.tile(np.arange(n_actions), len(sizes)).repeat(
        flows.T.ravel()
    )
    return chosen


def _numbered(keys: Ints) -> Ints:
    return (np.cumsum(np.bincount(keys) > 0) - 1)[keys]


def _transport(costs: Floats, sizes: Ints, limits: Floats) -> tuple[Ints, Floats]:
    """Rows `(A, G)` sent from each group to each action, and the places' prices. Vertices are whole."""
    from scipy import optimize, sparse

    n_actions, n_groups = costs.shape
    places = sparse.kron(sparse.eye(n_actions), np.ones((1, n_groups)))
    members = sparse.kron(np.ones((1, n_actions)), sparse.eye(n_groups))
    result = optimize.linprog(costs.ravel(), places, limits, members, sizes, method="highs-ds")
    if not result.success:
        raise FloatingPointError(f"The limits could not be solved: {result.message} Check for extreme costs.")
    return np.rint(result.x).astype(np.intp).reshape(costs.shape), -result.ineqlin.marginals


def worth_of_a_place(risks: Floats, chosen: Ints) -> Floats:
    """What one more place in each action would save, `(A,)`, given the cheapest assignment.

    A row takes the place, another may take the one that it leaves, and so on: a longest path.
    """
    n_actions = len(risks)
    savings = np.full((n_actions, n_actions), -np.inf)
    for action in np.flatnonzero(np.bincount(chosen)):
        own = risks[:, chosen == action]
        savings[action] = (own[action] - own).max(axis=1)
    worth = np.zeros(n_actions)
    for _ in range(n_actions - 1):
        worth = np.maximum(worth, (worth[:, None] + savings).max(axis=0))
    return worth
