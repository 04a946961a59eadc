"""Limits on how many rows an action may take."""

from collections.abc import Iterable, Mapping
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from pmdecide._data.levels import positions
from pmdecide._math.arrays import Floats, Ints
from pmdecide._math.assignment import cheapest_assignment, worth_of_a_place
from pmdecide._math.risk import first_least, risks_of
from pmdecide._messages import counted, listed, quoted

_POINTS = 41


def position_of(label: Any, labels: pd.Index, kind: str) -> int:
    (position,) = positions([label], labels)
    if position < 0:
        raise ValueError(f"There is no {kind} {quoted(label)}. Choose from {listed(labels, 12)}.")
    return int(position)


def _places(value: Any, action: Any) -> float:
    if (
        isinstance(value, bool)
        or not isinstance(value, Real)
        or not 0 <= float(value) == np.floor(float(value))
    ):
        raise ValueError(
            f"The capacity of {quoted(action)} is {quoted(value)}. Give a whole number of rows, zero or more."
        )
    return float(value)


def _feasible(limits: Floats, actions: pd.Index, n: int) -> Floats:
    if limits.sum() < n:
        raise ValueError(
            f"The capacity cannot be met: {listed(actions)} have {counted(int(limits.sum()), 'place')} for "
            f"{counted(n, 'row')}. Raise a limit, or leave one action unlimited."
        )
    return limits


def read_capacity(capacity: Any, actions: pd.Index, n: int) -> Floats:
    """Places `(A,)`; ∞ where there is no limit."""
    limits = np.full(len(actions), np.inf)
    if capacity is None:
        return limits
    if not isinstance(capacity, Mapping | pd.Series):
        raise TypeError(f"capacity must be keyed by action, as in {{{quoted(actions[0])}: 20}}.")
    for action, value in capacity.items():
        limits[position_of(action, actions, "action")] = _places(value, action)
    return _feasible(limits, actions, n)


def capacity_table(
    risks: Floats, chosen: Ints, wanted: Ints, limits: Floats, actions: pd.Index
) -> pd.DataFrame:
    limited = np.isfinite(limits)
    columns = {
        "limit": limits[limited].astype(int),
        "used": np.bincount(chosen, minlength=len(actions))[limited],
        "wanted": np.bincount(wanted, minlength=len(actions))[limited],
        "worth": worth_of_a_place(risks, chosen)[limited] if limited.any() else np.empty(0),
    }
    return pd.DataFrame(columns, actions[limited].rename("action"))


def capacity_curve(
    risks: Floats, wanted: Ints, limits: Floats, actions: pd.Index, action: Any, places: Iterable[int] | None
) -> pd.DataFrame:
    position, n = position_of(action, actions, "action"), len(wanted)

    def solve(count: float) -> Ints:
        changed = np.where(np.arange(len(limits)) == position, count, limits)
        return cheapest_assignment(risks, _feasible(changed, actions, n), wanted)

    others = np.delete(limits, position)
    if places is None:
        own = [limits[position]] if np.isfinite(limits[position]) else []
        least, most = max(0.0, n - float(others.sum())), np.count_nonzero(solve(n) == position)
        counts = np.unique([*np.linspace(least, most, _POINTS).round(), *own])
    else:
        counts = np.array([_places(value, action) for value in places])
    if len(others) and np.isinf(others).all():  # then places go to rows in order of what they save
        rest = np.delete(risks, position, axis=0)
        fallback = risks_of(rest, first_least(rest))
        savings = np.append(np.sort((fallback - risks[position]).clip(0))[::-1], 0.0)
        filled = np.minimum(counts, n).astype(int)
        total, worth = fallback.sum() - np.append(0.0, savings.cumsum())[filled], savings[filled]
    else:
        total, worth = np.empty((2, len(counts)))
        for i, chosen in enumerate(map(solve, counts)):
            total[i], worth[i] = risks_of(risks, chosen).sum(), worth_of_a_place(risks, chosen)[position]
    columns = {"total_risk": total, "mean_risk": total / max(n, 1), "worth": worth}
    return pd.DataFrame(columns, pd.Index(counts.astype(int), name="places"))
