"""The cheapest assignment of rows to actions that have a limited number of places.

This is the transportation problem (Hitchcock, 1941). Its dual variables are the prices of the places:
at the optimum, every row takes an action for which risk plus price is least.
"""

from collections.abc import Iterable
from functools import reduce

import numpy as np

from pmdecide._math.arrays import Floats, Ints
from pmdecide._math.risk import first_least, risks_of

CLOSED_PRICE = 1e30  # of an action that has no place at all; it is finite in single precision

_TYPICAL_MARGIN = 1e4  # risks are scaled to this, far above the solver's absolute tolerance
_TOLERANCE = 1e-6  # scaled risks that differ by less are equal, as far as the solver can tell
_LARGEST_RISK = 1e17  # the solver takes costs from 1e20 on to be infinite
_SMALLEST_UNIT = 1e-200  # keeps the scale factor finite
_AUCTION_ROUNDS = 2  # from the prices of the estimate, further rounds move few rows
_SOLVED_AT_ONCE = 2000  # a program with up to this many variables is quick without grouping the rows


def cheapest_assignment(risks: Floats, places: Floats, wanted: Ints) -> Ints:
    """Each row's action `(n,)`, such that the total risk is least. Of equal rows, the earlier gets a place.

    Args:
        risks: The risk of each action in each row, `(A, n)`.
        places: The places in each action, `(A,)`; ∞ where there is no limit. They must suffice for all rows.
        wanted: Each row's best action without a capacity, `(n,)`.
    """
    n_rows = len(wanted)
    demand = np.bincount(wanted, minlength=len(places))
    if (demand <= places).all():
        return wanted
    can_fill_up = places < n_rows
    limited = np.flatnonzero(can_fill_up)
    unlimited = np.flatnonzero(~can_fill_up)
    if not len(unlimited):
        return _assign_by_refinement(risks, places)

    # Of the unlimited actions, only each row's best matters. So they merge into one last option.
    fallback = unlimited[first_least(risks[unlimited])]
    option_risks = np.vstack([risks[limited], risks_of(risks, fallback)])
    if len(limited) == 1:
        # The places go to the rows that lose most by falling back.
        (action,) = limited
        candidates = np.flatnonzero(wanted == action)
        extra_risk = option_risks[0, candidates] - option_risks[1, candidates]
        queue = candidates[np.argsort(extra_risk, kind="stable")]
        chosen = fallback
        chosen[queue[: int(places[action])]] = action
        return chosen

    option_places = np.append(places[limited], n_rows)
    options = _assign_by_refinement(option_risks, option_places)
    has_place = options < len(limited)
    return np.where(has_place, limited.take(options, mode="clip"), fallback)


def _assign_by_refinement(risks: Floats, places: Floats) -> Ints:
    """Solve for groups of rows, and split each group with a row that the prices would send elsewhere.

    Once there is none, the prices prove the assignment optimal for the rows themselves.
    """
    excess = _scaled_excess(risks)
    groups = _first_groups(excess)
    while True:
        group_sizes = np.bincount(groups)
        group_totals = np.array([np.bincount(groups, action_excess) for action_excess in excess])
        flows, prices = _solve_transport(group_totals / group_sizes, group_sizes, places)
        finer_groups = _split_groups(groups, excess, flows, prices)
        n_finer_groups = finer_groups.max() + 1
        if n_finer_groups <= len(group_sizes):
            return _actions_of_rows(groups, flows)
        groups = finer_groups


def _scaled_excess(risks: Floats) -> Floats:
    """Each risk's excess over its row's least, `(A, n)`, in units that suit the solver."""
    excess = risks - risks.min(axis=0)
    margins = np.partition(excess, 1, axis=0)[1]  # of each row's second-best action
    if margins.any():
        unit = np.median(margins[margins > 0])
    elif excess.any():
        unit = excess.max()
    else:
        unit = 1.0
    scale = _TYPICAL_MARGIN / max(unit, _SMALLEST_UNIT)
    return np.minimum(excess * scale, _LARGEST_RISK)


def _first_groups(excess: Floats) -> Ints:
    """Each row's group `(n,)`: equal rows in a small problem, and otherwise rows with the same best action."""
    if excess.size <= _SOLVED_AT_ONCE:
        _, groups = np.unique(excess, axis=1, return_inverse=True)
        return groups
    return _renumber(excess.argmin(axis=0))


def _split_groups(groups: Ints, excess: Floats, flows: Ints, prices: Floats) -> Ints:
    """New groups `(n,)`. A group with a misplaced row is split by the action that each of its rows prefers.

    A row is misplaced if its group sends rows to an action that, at these `prices`, is not its best.
    """
    n_actions, n_groups = flows.shape
    reduced_costs = excess + prices[:, None]
    reduced_costs -= reduced_costs.min(axis=0)
    used_by_group = (flows > 0)[:, groups]
    misplaced = ((reduced_costs > _TOLERANCE) & used_by_group).any(axis=0)
    must_split = np.bincount(groups[misplaced], minlength=n_groups) > 0

    preferred = (reduced_costs <= _TOLERANCE / 2).argmax(axis=0)
    subgroups = np.where(must_split[groups], preferred, 0)
    return _renumber(groups * n_actions + subgroups)


def _renumber(keys: Ints) -> Ints:
    """`keys` as 0, 1, 2, … in the same order, with no number unused. Unlike `np.unique`, this does not sort."""
    is_used = np.bincount(keys) > 0
    new_numbers = np.cumsum(is_used) - 1
    return new_numbers[keys]


def _actions_of_rows(groups: Ints, flows: Ints) -> Ints:
    """Deal each group's `flows` `(A, G)` out to its rows, the earlier actions to the earlier rows."""
    n_actions, n_groups = flows.shape
    rows_by_group = np.argsort(groups, kind="stable")
    actions_by_group = np.tile(np.arange(n_actions), n_groups).repeat(flows.T.ravel())
    chosen = np.empty(len(groups), np.intp)
    chosen[rows_by_group] = actions_by_group
    return chosen


def _solve_transport(costs: Floats, group_sizes: Ints, places: Floats) -> tuple[Ints, Floats]:
    """The number of rows `(A, G)` that each group sends to each action, and the places' prices `(A,)`.

    `costs` `(A, G)` are per row. The simplex method ends at a vertex, and every vertex is in whole numbers.
    """
    from scipy import optimize, sparse

    n_actions, n_groups = costs.shape
    sum_by_action = sparse.kron(sparse.eye(n_actions), np.ones((1, n_groups)))
    sum_by_group = sparse.kron(np.ones((1, n_actions)), sparse.eye(n_groups))
    result = optimize.linprog(
        costs.ravel(), A_ub=sum_by_action, b_ub=places, A_eq=sum_by_group, b_eq=group_sizes, method="highs-ds"
    )
    if not result.success:
        raise FloatingPointError(
            f"The capacity could not be solved: {result.message} Check for extreme costs."
        )
    flows = np.rint(result.x).astype(np.intp).reshape(costs.shape)
    prices = -result.ineqlin.marginals
    return flows, prices


def worth_of_a_place(risks: Floats, chosen: Ints) -> Floats:
    """What one more place in each action would save, `(A,)`, given the cheapest assignment `chosen` `(n,)`.

    A row takes the place, another may take the one that it leaves, and so on. The best such chain is a
    longest path among the actions, found by the method of Bellman (1958) and Ford (1956).
    """
    n_actions = len(risks)
    savings = _savings_of_moves(risks, chosen)
    worth = np.zeros(n_actions)
    for _ in range(n_actions - 1):
        with_one_more_move = (worth[:, None] + savings).max(axis=0)
        worth = np.maximum(worth, with_one_more_move)
    return worth


def _savings_of_moves(risks: Floats, chosen: Ints) -> Floats:
    """The most that is saved by moving one row from one action to another, `(A, A)`; −∞ from an empty one."""
    savings = np.full((len(risks), len(risks)), -np.inf)
    for action in np.flatnonzero(np.bincount(chosen)):
        member_risks = risks[:, chosen == action]
        savings[action] = (member_risks[action] - member_risks).max(axis=1)
    return savings


def clearing_prices(risks: Floats, weights: Floats, places: Floats, start: Floats) -> Floats:
    """In each draw, the prices `(A, S)` at which no more rows want an action than it has `places` `(A,)`.

    `risks` is `(A, S, n)`, and the rows count for their `weights` `(n,)`. One limited action's price is
    exact. Several move from `start` `(A,)` together and then in turn, as in an auction (Bertsekas, 1988).
    """
    n_actions, n_draws, _ = risks.shape
    prices = np.tile(start[:, None], n_draws).astype(risks.dtype)
    limited = np.flatnonzero(np.isfinite(places)).tolist()
    moves = [[action] for action in limited]
    if len(limited) > 1:
        moves = ([limited] * (len(limited) < n_actions) + moves) * _AUCTION_ROUNDS

    def cheapest(actions: Iterable[int]) -> Floats:
        return reduce(np.minimum, (risks[action] + prices[action, :, None] for action in actions))

    for moved in moves:
        prices[moved] -= prices[moved].min(axis=0)
        extra_risks = cheapest(moved) - cheapest(set(range(n_actions)) - set(moved))
        prices[moved] += _clearing_price(extra_risks, weights, float(places[moved].sum()))
    return prices


def _clearing_price(extra_risks: Floats, weights: Floats, n_places: float) -> Floats:
    """`(S,)`: between the savings of the last row that gets a place and the first that does not."""
    queue = np.argsort(extra_risks, axis=1)
    n_served = np.count_nonzero(weights.astype(np.float32)[queue].cumsum(axis=1) <= n_places, axis=1)
    draws = np.arange(len(queue))
    last_served = -extra_risks[draws, queue[draws, np.maximum(n_served - 1, 0)]]
    first_refused = -extra_risks[draws, queue[draws, np.minimum(n_served, len(weights) - 1)]]
    is_full = (n_served < len(weights)) & (first_refused > 0)
    return np.where(is_full, (last_served + first_refused) / 2, 0.0)


def central_prices(risks: Floats, chosen: Ints) -> Floats:
    """Prices `(A,)` at which each row, by itself, takes its action in the cheapest assignment `chosen` `(n,)`.

    Of all such prices, these leave the greatest margin to the closest call. Equal rows cannot be told apart.
    """
    from scipy import optimize

    prices = worth_of_a_place(risks, chosen)
    is_priced = prices > 0
    if not is_priced.any():
        return prices
    unit = prices.max()
    slack = -(_savings_of_moves(risks, chosen) + prices[:, None] - prices) / unit
    is_bound = np.isfinite(slack) & (is_priced[:, None] | is_priced) & ~np.eye(len(risks), dtype=bool)
    # The unknowns are the rise in each price, and the margin.
    own, other = np.nonzero(is_bound)
    identity = np.eye(len(risks))
    rises = np.column_stack([identity[own] - identity[other], np.ones(len(own))])
    bounds = [(0, None if priced else 0) for priced in is_priced] + [(None, 1)]
    result = optimize.linprog(np.append(np.zeros(len(risks)), -1), rises, slack[own, other], bounds=bounds)
    return prices + unit * result.x[:-1]
