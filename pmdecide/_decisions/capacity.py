"""Limits on how many rows an action may take."""

from collections.abc import Mapping
from numbers import Real

import numpy as np
import pandas as pd

from pmdecide._data.levels import positions
from pmdecide._math.arrays import Floats
from pmdecide._messages import counted, listed, quoted
from pmdecide._types import ByLabel, Label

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
    places = np.full(len(actions), np.inf)
    if capacity is None:
        return places
    if not isinstance(capacity, Mapping | pd.Series):
        raise TypeError(f"capacity must be keyed by action, as in {{{quoted(actions[0])}: 20}}.")
    for action, number in capacity.items():
        places[position_of(action, actions, "action")] = read_places(number, action)
    check_enough_places(places, actions, n_rows)
    return places


def read_places(value: object, action: Label) -> float:
    """A number of places, which must be whole or infinite, and not negative."""
    if isinstance(value, Real) and not isinstance(value, bool):
        number = float(value)
        if number >= 0 and number == np.floor(number):
            return number
    raise ValueError(
        f"The capacity of {quoted(action)} is {quoted(value)}. Give a whole number of rows, zero or more."
    )


def check_enough_places(places: Floats, actions: pd.Index, n_rows: int) -> None:
    """Refuse a capacity that leaves some row without an action."""
    n_places = places.sum()
    if n_places < n_rows:
        raise ValueError(
            f"The capacity cannot be met: {listed(actions)} have {counted(int(n_places), 'place')} for "
            f"{counted(n_rows, 'row')}. Raise a limit, or leave one action unlimited."
        )
