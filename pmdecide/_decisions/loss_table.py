"""Reading the user's table of costs, and matching it to the classes."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal, Self

import numpy as np
import pandas as pd

from pmdecide._data.frames import as_pandas, is_foreign, tidy
from pmdecide._data.labels import class_order
from pmdecide._data.levels import positions
from pmdecide._decisions.costs import ByRow, Costs
from pmdecide._decisions.uncertain import Uncertain, is_uncertain, read_uncertain
from pmdecide._math.arrays import Floats
from pmdecide._math.risk import Cell
from pmdecide._messages import listed, quoted
from pmdecide._types import ByLabel, Label

type CostsByAction = Mapping[Label, ByLabel[object]]
"""`{action: {class: cost}}`."""

type ActionAxis = Literal["rows", "columns"]
"""The axis of a DataFrame that holds the actions."""

# Names of a DataFrame's axis that say what it holds.
_ACTION_AXIS_NAMES = {"action", "actions", "decision", "predicted", "prediction"}
_CLASS_AXIS_NAMES = {"class", "classes", "truth", "true", "true class", "true_class", "actual", "state"}


@dataclass(frozen=True, eq=False)
class LossTable:
    """A checked table of costs.

    Attributes:
        numbers: The costs, with the mean of an uncertain one, and NaN for one that varies by row.
        varying: The costs that vary by row or by draw, by their position in `numbers`.
        oriented: Whether the rows are known to be the actions. If not, the classes will settle it.
    """

    numbers: pd.DataFrame
    varying: dict[Cell, ByRow | Uncertain]
    oriented: bool

    @classmethod
    def read(cls, costs: CostsByAction | pd.DataFrame, actions: ActionAxis | None) -> Self:
        """Check the arguments of `Loss`, and put the actions on the rows if their axis is known."""
        table, oriented = _as_frame(as_pandas(costs), actions)
        numbers, varying = _read_cells(_with_tidy_labels(table))
        if not oriented and _same_labels(numbers.index, numbers.columns):
            raise ValueError(
                f"Both axes of the loss have the labels {listed(table.index)}, so it is unclear which holds "
                "the actions and which the true classes. Say so with `Loss(table, actions='rows')` or "
                "`actions='columns'`."
            )
        return cls(numbers, varying, oriented)

    @property
    def varies_by_row(self) -> bool:
        """Whether any cost is a Series or a column's name."""
        return any(isinstance(cost, ByRow) for cost in self.varying.values())

    def __neg__(self) -> Self:
        numbers = 0.0 - self.numbers  # a plain minus would turn 0 into −0, which prints
        varying = {cell: -cost for cell, cost in self.varying.items()}
        return replace(self, numbers=numbers, varying=varying)

    def oriented_by(self, classes: pd.Index) -> Self:
        """The same costs with the actions on the rows. In doubt, the axis more like `classes` is theirs."""
        if self.oriented:
            return self
        if _similarity(self.numbers.index, classes) <= _similarity(self.numbers.columns, classes):
            return replace(self, oriented=True)
        transposed = {(column, row): cost for (row, column), cost in self.varying.items()}
        return type(self)(self.numbers.T, transposed, oriented=True)

    def only_for(self, classes: pd.Index) -> Self:
        """Without the costs under other classes, if it has those under all of these. It must be oriented."""
        kept = np.flatnonzero(positions(self.numbers.columns, classes) >= 0).tolist()
        if len(kept) < len(classes):
            return self
        varying = {(row, kept.index(k)): cost for (row, k), cost in self.varying.items() if k in kept}
        return replace(self, numbers=self.numbers.iloc[:, kept], varying=varying)

    def check_same_for_all_rows(self, purpose: str) -> None:
        """Refuse unless there is one table, with known actions, for every row. `purpose` opens the error."""
        if not self.oriented:
            raise ValueError(
                f"{purpose}: say which axis holds the actions, as in `Loss(table, actions='rows')`."
            )
        if self.varies_by_row:
            raise ValueError(
                f"{purpose}: the costs vary by row. Give a loss with one row's, or typical, costs."
            )

    def for_rows(
        self, classes: pd.Index, index: pd.Index, frame: pd.DataFrame | None
    ) -> tuple[pd.Index, Costs]:
        """The actions, and their costs for the rows of `index`, in the order of `classes`.

        The table must be oriented. `frame` holds the columns that costs may name.
        """
        what = "The loss"
        if _same_labels(self.numbers.index, classes):  # the nesting may be the wrong way round
            what += " (its keys must be {action: {class: cost}})"
        column_order = class_order(self.numbers.columns.tolist(), classes, what)

        by_row: dict[Cell, Floats] = {}
        deviations: dict[Cell, Floats] = {}
        for (action, column), cost in self.varying.items():
            k = column_order.tolist().index(column)
            name = _name_of_cost(self.numbers, (action, column))
            if isinstance(cost, ByRow):
                by_row[action, k] = cost.values(index, frame, name)
            else:
                _check_not_one_per_row(cost, len(index), name)
                deviations[action, k] = cost.draws - cost.draws.mean()

        fixed = np.nan_to_num(self.numbers.to_numpy()[:, column_order])
        return self.numbers.index.rename(None), Costs(fixed, by_row, deviations)


def _as_frame(costs: CostsByAction | pd.DataFrame, actions: ActionAxis | None) -> tuple[pd.DataFrame, bool]:
    """The costs as a DataFrame, and whether its rows are known to be the actions."""
    if actions not in (None, "rows", "columns"):
        raise ValueError(f"`actions` must be 'rows' or 'columns', not {quoted(actions)}.")
    if isinstance(costs, pd.DataFrame):
        costs = _with_row_labels(costs)
        action_axis = actions or _action_axis_by_name(costs)
        table = costs.T if action_axis == "columns" else costs
        return table, action_axis is not None
    if isinstance(costs, Mapping):
        return _frame_from_mapping(costs), True
    raise TypeError(
        "A loss needs labels: in a bare array nothing says whether rows are actions or true "
        "classes, and libraries disagree. Pass {action: {class: cost}}, or a labelled DataFrame."
    )


def _with_row_labels(table: pd.DataFrame) -> pd.DataFrame:
    """A table without an index, as from polars or a file, has its rows' labels in its first column."""
    if table.empty or not isinstance(table.index, pd.RangeIndex):
        return table
    first = table.iloc[:, 0]
    names_an_axis = str(first.name).strip().casefold() in _ACTION_AXIS_NAMES | _CLASS_AXIS_NAMES
    is_text = all(isinstance(cell, str) for cell in first) and np.isnan(first.map(_number_or_nan)).any()
    return table.set_index([first.name]) if names_an_axis or is_text else table


def _action_axis_by_name(table: pd.DataFrame) -> ActionAxis | None:
    """The axis that the axes' names give to the actions; None if they say nothing, or disagree."""
    row_name, column_name = (str(axis.name).strip().casefold() for axis in table.axes)
    on_rows = row_name in _ACTION_AXIS_NAMES or column_name in _CLASS_AXIS_NAMES
    on_columns = column_name in _ACTION_AXIS_NAMES or row_name in _CLASS_AXIS_NAMES
    if on_rows == on_columns:
        return None
    return "rows" if on_rows else "columns"


def _frame_from_mapping(costs: CostsByAction) -> pd.DataFrame:
    """A row per action, and a column per class in order of first mention. The cells stay as they were given."""
    rows = []
    for action, row in costs.items():
        if not isinstance(row, Mapping | pd.Series):
            raise TypeError(
                f"The costs of {quoted(action)} must be keyed by class: {{action: {{class: cost}}}}."
            )
        rows.append({tidy(label): cost for label, cost in row.items()})
    classes = list(dict.fromkeys(label for row in rows for label in row))

    # Filled cell by cell, since NumPy and pandas would unpack a Series or an array of draws.
    cells = np.empty((len(rows), len(classes)), object)
    for position, (action, row) in enumerate(zip(costs, rows, strict=True)):
        absent = [label for label in classes if label not in row]
        if absent:
            raise ValueError(
                f"The action {quoted(action)} lacks a cost for the class {listed(absent)}. Add one."
            )
        for k, label in enumerate(classes):
            cells[position, k] = row[label]

    index = pd.Index(list(costs), tupleize_cols=False)
    columns = pd.Index(classes, tupleize_cols=False)
    return pd.DataFrame(cells, index=index, columns=columns, dtype=object)


def _with_tidy_labels(table: pd.DataFrame) -> pd.DataFrame:
    """Categorical actions stay categorical, which `rename` does not see to in pandas 2."""
    tidied = table.rename(index=tidy, columns=tidy)
    if isinstance(table.index, pd.CategoricalIndex):
        tidied.index = table.index.map(tidy, na_action="ignore")
    return tidied


def _read_cells(table: pd.DataFrame) -> tuple[pd.DataFrame, dict[Cell, ByRow | Uncertain]]:
    """The `numbers` and the `varying` costs of a `LossTable`."""
    _check_labels(table)
    numbers = np.full(table.shape, np.nan)
    varying: dict[Cell, ByRow | Uncertain] = {}
    uncertain: dict[Cell, object] = {}
    for (row, column), cost in np.ndenumerate(table.to_numpy()):
        cell = row, column
        if isinstance(cost, pd.Series):
            varying[cell] = ByRow(cost.copy())
        elif is_foreign(cost):
            varying[cell] = ByRow(cost)
        elif is_uncertain(cost):
            uncertain[cell] = cost
        elif np.isfinite(number := _number_or_nan(cost)):
            numbers[cell] = number
        elif isinstance(cost, str):
            varying[cell] = ByRow(cost)
        else:
            raise ValueError(
                f"{_name_of_cost(table, cell)} is {quoted(cost)}. Give a finite number (a large one rules an "
                "action out), a Series, a column's name, a PyMC distribution or draws."
            )

    # Uncertain costs are read together, because they may share a random variable.
    by_name = {_name_of_cost(table, cell): cost for cell, cost in uncertain.items()}
    for cell, drawn in zip(uncertain, read_uncertain(by_name), strict=True):
        varying[cell] = drawn
        numbers[cell] = drawn.mean
    return pd.DataFrame(numbers, index=table.index, columns=table.columns), varying


def _check_labels(table: pd.DataFrame) -> None:
    """Refuse a table that is empty, or that repeats a label."""
    labels = [*table.index, *table.columns]
    if table.empty and labels and all(re.search(r"[,;|\t]", str(label)) for label in labels):
        raise ValueError(
            f"The loss has labels, such as {quoted(labels[0])}, but no costs. If it comes from a file, give "
            "`pd.read_csv` the file's separator (`sep=`)."
        )
    if table.empty:
        raise ValueError("The loss is empty. Give at least one action, with a cost for each class.")
    for axis in table.axes:
        if not axis.is_unique:
            raise ValueError(f"The loss names {listed(axis[axis.duplicated()])} twice. Keep one of each.")


def _check_not_one_per_row(cost: Uncertain, n_rows: int, what: str) -> None:
    """Refuse a plain array that could as well be a cost for each row as draws of one cost."""
    if cost.from_plain_array and n_rows > 1 and len(cost.draws) == n_rows:
        raise ValueError(
            f"{what} has as many values as there are rows, so it could be a cost per row or draws. "
            "Pass a Series for the first, or `xr.DataArray(values, dims='draw')` for the second."
        )


def _number_or_nan(cost: Any) -> float:
    """Whatever `float` makes of a cell, which may be text such as "2.5"."""
    try:
        return float(cost)
    except (TypeError, ValueError):
        return np.nan


def _name_of_cost(table: pd.DataFrame, cell: Cell) -> str:
    """How an error names one cell, at the start of a sentence."""
    row, column = cell
    return f"The cost of {quoted(table.index[row])} for {quoted(table.columns[column])}"


def _similarity(labels: pd.Index, classes: pd.Index) -> float:
    """The index of Jaccard (1901): the labels that both have, as a share of those that either has."""
    n_shared = int(np.count_nonzero(positions(labels, classes) >= 0))
    return n_shared / (len(labels) + len(classes) - n_shared)


def _same_labels(labels: pd.Index, classes: pd.Index) -> bool:
    """Whether `labels` are the `classes`, in any order."""
    return _similarity(labels, classes) == 1
