"""What the places under a capacity are worth."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from pmdecide._decisions.capacity import check_enough_places, position_of, read_places
from pmdecide._decisions.labelling import as_rows
from pmdecide._decisions.problem import Problem
from pmdecide._decisions.rate_limits import UnmetLimitsError
from pmdecide._math.arrays import Floats
from pmdecide._math.assignment import worth_of_a_place
from pmdecide._math.risk import first_least, risks_of
from pmdecide._types import Label

# Forty steps look smooth in a plot, and each may cost the solution of an assignment problem.
_CURVE_POINTS = 41


def capacity_table(problem: Problem) -> pd.DataFrame:
    """A row for each action with a capacity: its limit, the places used and wanted, and the worth of one more."""
    n_actions = len(problem.actions)
    has_capacity = np.isfinite(problem.places)
    risks = problem.charged_risks
    columns = {
        "limit": problem.places[has_capacity].astype(int),
        "used": np.bincount(problem.chosen, minlength=n_actions)[has_capacity],
        "wanted": np.bincount(problem.charged_best, minlength=n_actions)[has_capacity],
        "worth": worth_of_a_place(risks, problem.chosen)[has_capacity] if has_capacity.any() else np.empty(0),
    }
    return pd.DataFrame(columns, index=as_rows(problem.actions)[has_capacity].rename("action"))


def capacity_curve(problem: Problem, action: Label, places: Iterable[int] | None) -> pd.DataFrame:
    """The least total risk, and the worth of one more place, at each number of `places` in `action`.

    Other capacities stay as they are. Both are NaN where the places are too few for the limits on rates.
    """
    position = position_of(action, problem.actions, "action")
    n_rows = problem.n_rows
    other_places = np.delete(problem.places, position)

    def solved_with(n_places: float) -> Problem:
        changed = problem.places.copy()
        changed[position] = n_places
        check_enough_places(changed, problem.actions, n_rows)
        return problem.with_places(changed)

    def point(n_places: float) -> tuple[float, float]:
        try:
            solved = solved_with(n_places)
        except UnmetLimitsError:
            return np.nan, np.nan
        worth = worth_of_a_place(solved.charged_risks, solved.chosen)[position]
        return float(risks_of(solved.risks, solved.chosen).sum()), worth

    if places is None:
        fewest_needed = max(0.0, n_rows - float(other_places.sum()))
        most_used = int(np.count_nonzero(solved_with(n_rows).chosen == position))
        grid = _grid_of_places(fewest_needed, most_used, problem.places[position])
    else:
        grid = np.array([read_places(value, action) for value in places])

    if len(other_places) and np.isinf(other_places).all() and problem.surcharges is None:
        total_risk, worth = _curve_by_ranking(problem.risks, position, grid)
    else:
        total_risk, worth = np.reshape([point(n_places) for n_places in grid], (-1, 2)).T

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
