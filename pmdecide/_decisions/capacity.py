"""Limits on how many rows an action may take."""

from collections.abc import Iterable, Mapping
from numbers import Real

import numpy as np
import pandas as pd

from pmdecide._data.levels import positions
from pmdecide._decisions.labelling import as_rows
from pmdecide._math.arrays import Floats, Ints
from pmdecide._math.assignment import cheapest_assignment, worth_of_a_place
from pmdecide._math.risk import first_least, risks_of
from pmdecide._messages import counted, listed, quoted
from pmdecide._types import ByLabel, Label

# Forty steps look smooth in a plot, and each may cost the solution of an assignment problem.
_CURVE_POINTS = 41

# An error lists this many labels to choose from, which is about a line of them.
_MOST_CHOICES_LISTED = 12


def position_of(label: Label, labels: pd.Index, kind: str) -> int:
    """Where `label` stands among `labels`. `kind` says in the error what it is, as in "action"."""
    (position,) = positions([label], labels)
    if position < 0:
        choices = listed(labels, _MOST_CHOICES_LISTED)
        raise ValueError(f"There is no {kind} {quoted(label)}. Choose from {choices}.")
    return int(position)


def read_capacity(capacity: ByLabel[int] | None, actions: pd.Index, n_rows: int) -> Floats:
    """The number of places `(A,)` in each action; ∞ where there is no limit."""
    limits = np.full(len(actions), np.inf)
    if capacity is None:
        return limits
    if not isinstance(capacity, Mapping | pd.Series):
        raise TypeError(f"capacity must be keyed by action, as in {{{quoted(actions[0])}: 20}}.")
    for action, places in capacity.items():
        limits[position_of(action, actions, "action")] = _read_places(places, action)
    _check_enough_places(limits, actions, n_rows)
    return limits


def capacity_table(
    risks: Floats, chosen: Ints, wanted: Ints, limits: Floats, actions: pd.Index
) -> pd.DataFrame:
    """A row for each limited action: its limit, the places used and wanted, and the worth of one more.

    `risks` is `(A, n)`. `chosen` `(n,)` are the actions under `limits` `(A,)`, and `wanted` those without.
    """
    is_limited = np.isfinite(limits)
    columns = {
        "limit": limits[is_limited].astype(int),
        "used": np.bincount(chosen, minlength=len(actions))[is_limited],
        "wanted": np.bincount(wanted, minlength=len(actions))[is_limited],
        "worth": worth_of_a_place(risks, chosen)[is_limited] if is_limited.any() else np.empty(0),
    }
    return pd.DataFrame(columns, index=as_rows(actions)[is_limited].rename("action"))


def capacity_curve(
    risks: Floats,
    wanted: Ints,
    limits: Floats,
    actions: pd.Index,
    action: Label,
    places: Iterable[int] | None,
) -> pd.DataFrame:
    """The least total risk, and the worth of one more place, at each number of `places` in `action`.

    The other `limits` stay as they are. Shapes are as for `capacity_table`.
    """
    position = position_of(action, actions, "action")
    n_rows = len(wanted)
    other_limits = np.delete(limits, position)

    def assignment_with(n_places: float) -> Ints:
        changed_limits = limits.copy()
        changed_limits[position] = n_places
        _check_enough_places(changed_limits, actions, n_rows)
        return cheapest_assignment(risks, changed_limits, wanted)

    if places is None:
        fewest_needed = max(0.0, n_rows - float(other_limits.sum()))
        most_used = int(np.count_nonzero(assignment_with(n_rows) == position))
        grid = _grid_of_places(fewest_needed, most_used, limits[position])
    else:
        grid = np.array([_read_places(value, action) for value in places])

    if len(other_limits) and np.isinf(other_limits).all():
        total_risk, worth = _curve_by_ranking(risks, position, grid)
    else:
        total_risk = np.empty(len(grid))
        worth = np.empty(len(grid))
        for point, n_places in enumerate(grid):
            chosen = assignment_with(n_places)
            total_risk[point] = risks_of(risks, chosen).sum()
            worth[point] = worth_of_a_place(risks, chosen)[position]

    columns = {"total_risk": total_risk, "mean_risk": total_risk / max(n_rows, 1), "worth": worth}
    return pd.DataFrame(columns, index=pd.Index(grid.astype(int), name="places"))


def _grid_of_places(fewest: float, most: float, present_limit: float) -> Floats:
    """Evenly spread whole numbers of places, and the present limit if there is one."""
    grid = np.linspace(fewest, most, _CURVE_POINTS).round()
    if np.isfinite(present_limit):
        grid = np.append(grid, present_limit)
    return np.unique(grid)


def _curve_by_ranking(risks: Floats, action: int, grid: Floats) -> tuple[Floats, Floats]:
    """The total risk and the worth of one more place at each point of `grid`, if only `action` is limited.

    Its places then go to rows in order of what they save, so one sort gives the whole curve.
    """
    n_rows = risks.shape[1]
    other_risks = np.delete(risks, action, axis=0)
    fallback_risks = risks_of(other_risks, first_least(other_risks))
    savings = (fallback_risks - risks[action]).clip(0)
    # Entry i is what the next place saves when i are filled; past the last row, it saves nothing.
    next_saving = np.append(np.sort(savings)[::-1], 0.0)
    saved_so_far = np.append(0.0, next_saving.cumsum())
    n_filled = np.minimum(grid, n_rows).astype(int)
    return fallback_risks.sum() - saved_so_far[n_filled], next_saving[n_filled]


def _read_places(value: object, action: Label) -> float:
    """A number of places, which must be whole or infinite, and not negative."""
    if isinstance(value, Real) and not isinstance(value, bool):
        places = float(value)
        if places >= 0 and places == np.floor(places):
            return places
    raise ValueError(
        f"The capacity of {quoted(action)} is {quoted(value)}. Give a whole number of rows, zero or more."
    )


def _check_enough_places(limits: Floats, actions: pd.Index, n_rows: int) -> None:
    """Refuse limits that leave some row without an action."""
    n_places = limits.sum()
    if n_places < n_rows:
        raise ValueError(
            f"The capacity cannot be met: {listed(actions)} have {counted(int(n_places), 'place')} for "
            f"{counted(n_rows, 'row')}. Raise a limit, or leave one action unlimited."
        )
