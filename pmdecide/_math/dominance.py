"""Where among all class probabilities each action is best. Ties go to the earlier action."""

import numpy as np

from pmdecide._math.arrays import Bools, Floats

_NARROWEST_RANGE = 1e-12  # relative to its end; a narrower range is one point, up to rounding
_NARROWEST_MARGIN = 1e-9  # relative to the differences in cost; the solver cannot tell less from a tie


def best_ranges(costs: Floats) -> tuple[Floats, Floats]:
    """For `costs` `(A, 2)`, the range of the second class's probability in which each action is chosen.

    The lower and the upper ends are each `(A,)`. Both are NaN for an action that at most ties.
    """
    # At probability p, action a risks more than action b by intercept[a, b] + slope[a, b] * p.
    extra_costs = costs[:, None] - costs
    intercept = extra_costs[..., 0]
    slope = extra_costs[..., 1] - intercept
    crossing = np.divide(-intercept, slope, out=np.zeros_like(intercept), where=slope != 0)
    low = np.where(slope < 0, crossing, 0.0).max(axis=1) + 0.0  # adding zero turns −0.0 into 0.0
    high = np.where(slope > 0, crossing, 1.0).min(axis=1)

    # A rival whose risk runs parallel never crosses: it wins everywhere or nowhere.
    rival_is_earlier = np.tri(len(costs), k=-1, dtype=bool)
    rival_wins = (intercept > 0) | ((intercept == 0) & rival_is_earlier)
    always_beaten = ((slope == 0) & rival_wins).any(axis=1)
    range_is_empty = high - low <= _NARROWEST_RANGE * np.abs(high)
    never_chosen = always_beaten | range_is_empty
    return np.where(never_chosen, np.nan, low), np.where(never_chosen, np.nan, high)


def never_best(costs: Floats) -> Bools:
    """Which actions `(A,)` of `costs` `(A, K)` at most tie, whatever the class probabilities."""
    n_actions, n_classes = costs.shape
    if n_classes == 2:
        low, _ = best_ranges(costs)
        return np.isnan(low)
    return np.array([not _is_ever_best(action, costs) for action in range(n_actions)], bool)


def _is_ever_best(action: int, costs: Floats) -> bool:
    extra_costs = costs[action] - costs
    is_duplicate = ~extra_costs.any(axis=1)
    if is_duplicate[:action].any():
        return False
    extra_costs = extra_costs[~is_duplicate]
    cheapest_for_class = (extra_costs < 0).all(axis=0)
    if cheapest_for_class.any():
        return True
    extra_costs /= np.abs(extra_costs).max(axis=1, keepdims=True)
    return _widest_margin(extra_costs) > _NARROWEST_MARGIN


def _widest_margin(extra_costs: Floats) -> float:
    """The most by which an action can beat all its rivals at once; zero if it cannot even tie.

    `extra_costs` `(rivals, K)` are its costs less theirs. The linear program has the class probabilities
    p and the margin m as its variables, and maximises m subject to `extra_costs @ p + m <= 0`.
    """
    from scipy.optimize import linprog

    n_rivals, n_classes = extra_costs.shape
    minus_margin = np.append(np.zeros(n_classes), -1.0)
    extra_risk_plus_margin = np.column_stack([extra_costs, np.ones(n_rivals)])
    total_probability = np.append(np.ones(n_classes), 0.0)
    result = linprog(
        minus_margin,
        A_ub=extra_risk_plus_margin,
        b_ub=np.zeros(n_rivals),
        A_eq=[total_probability],
        b_eq=[1.0],
    )
    return -result.fun if result.success else 0.0
