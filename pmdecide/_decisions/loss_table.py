"""Reading the user's table of costs, and matching it to the classes."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple, Self

import numpy as np
import pandas as pd

from pmdecide._data.columns import read_numbers
from pmdecide._data.frames import as_pandas, column_of, per_row, tidy
from pmdecide._data.labels import class_order
from pmdecide._data.levels import positions
from pmdecide._decisions.costs import Costs
from pmdecide._decisions.formula import COLUMN, VALUES, Formula, by_row, column, terms
from pmdecide._decisions.uncertain import Uncertain, is_uncertain, read_uncertain
from pmdecide._math.arrays import Floats
from pmdecide._math.risk import Cell, Deviation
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
    varying: dict[Cell, Formula | Uncertain]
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
        """Whether any cost is a formula, a Series or a column's name."""
        return any(isinstance(cost, Formula) for cost in self.varying.values())

    @property
    def row_leaves(self) -> list[Formula]:
        """The columns and the Series in its formulas."""
        formulas = [cost for cost in self.varying.values() if isinstance(cost, Formula)]
        return [leaf for formula in formulas for leaf in formula._leaves() if isinstance(leaf, Formula)]

    @property
    def has_series(self) -> bool:
        """Whether some cost belongs to one batch of rows."""
        return any(leaf._operation == VALUES for leaf in self.row_leaves)

    @property
    def columns(self) -> list[Label]:
        """The names of the columns that its costs need."""
        return list(dict.fromkeys(leaf._operands[0] for leaf in self.row_leaves if leaf._operation == COLUMN))

    def equals(self, other: Self) -> bool:
        """Whether both give every cost alike, in whatever order. They must be oriented."""
        return self._by_labels() == other._by_labels()

    def _by_labels(self) -> dict[tuple[Label, Label], object]:
        costs: dict[tuple[Label, Label], object] = {}
        for (row, k), number in np.ndenumerate(self.numbers.to_numpy()):
            cost = self.varying.get((row, k))
            costs[self.numbers.index[row], self.numbers.columns[k]] = (
                cost._fingerprint() if isinstance(cost, Formula) else number
            )
        return costs

    def plus(self, table: Floats) -> Self:
        """The mean costs, which must be the same for all rows, with `table` added."""
        return replace(self, numbers=self.numbers + table, varying={})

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
        transposed = {(k, row): cost for (row, k), cost in self.varying.items()}
        return type(self)(self.numbers.T, transposed, oriented=True)

    def only_for(self, classes: pd.Index) -> Self:
        """Without the costs under other classes, if it has those under all of these. It must be oriented."""
        kept = np.flatnonzero(positions(self.numbers.columns, classes) >= 0).tolist()
        if not len(classes) <= len(kept) < len(self.numbers.columns):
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

        The table must be oriented, and may price further classes. `frame` holds the columns that costs name.
        """
        return self.in_class_order(classes).evaluated(index, frame)

    def in_class_order(self, classes: pd.Index) -> "OrderedCosts":
        what = "The loss"
        if _same_labels(self.numbers.index, classes):  # the nesting may be the wrong way round
            what += " (its keys must be {action: {class: cost}})"
        table = self.only_for(classes)
        order = class_order(table.numbers.columns.tolist(), classes, what).tolist()
        varying = {
            (action, order.index(position)): (cost, _name_of_cost(table.numbers, (action, position)))
            for (action, position), cost in table.varying.items()
        }
        fixed = np.nan_to_num(table.numbers.to_numpy()[:, order])
        return OrderedCosts(table.numbers.index.rename(None), fixed, varying)


class OrderedCosts(NamedTuple):
    """What is the same for every batch: the `fixed` costs `(A, K)`, and each `varying` one with its name."""

    actions: pd.Index
    fixed: Floats
    varying: dict[Cell, tuple[Formula | Uncertain, str]]

    def evaluated(self, index: pd.Index, frame: pd.DataFrame | None) -> tuple[pd.Index, Costs]:
        means: dict[Cell, Floats] = {}
        deviations = []
        for (action, k), (cost, name) in self.varying.items():
            if isinstance(cost, Formula):
                means[action, k], parts = _evaluated(cost, index, frame, name)
            else:
                _check_not_one_per_row(cost, len(index), name)
                parts = [(cost, None)]
            deviations += [
                Deviation(action, k, part.draws - part.draws.mean(), scale) for part, scale in parts
            ]
        return self.actions, Costs(self.fixed, means, tuple(deviations))


def _evaluated(
    formula: Formula, index: pd.Index, frame: pd.DataFrame | None, what: str
) -> tuple[Floats, list[tuple[Uncertain, Floats | None]]]:
    """Each row's mean cost `(n,)`; and each uncertain factor, with what it multiplies in each row."""

    def read(leaf: Formula) -> Floats:
        (source,) = leaf._operands
        if leaf._operation == COLUMN:
            values = column_of(frame, source, what)
        else:
            values = per_row(source, index, what[0].lower() + what[1:])
        return read_numbers(values.name, values).astype(float)

    for part in formula._uncertain_parts():
        _check_not_one_per_row(part, len(index), what)
    with np.errstate(all="ignore"):
        summands = terms(formula, read)
        means = np.asarray(
            sum(scale * (1.0 if factor is None else factor.mean) for scale, factor in summands)
        )
    not_finite = np.flatnonzero(~np.isfinite(means))
    if len(not_finite):
        row = not_finite[0]
        raise ValueError(
            f"{what}, {formula}, is {means[row]} in row {quoted(index[row])}. Give a finite number."
        )
    return means, [
        (factor, np.broadcast_to(scale, len(index))) for scale, factor in summands if factor is not None
    ]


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


def _read_cells(table: pd.DataFrame) -> tuple[pd.DataFrame, dict[Cell, Formula | Uncertain]]:
    """The `numbers` and the `varying` costs of a `LossTable`."""
    _check_labels(table)
    numbers = np.full(table.shape, np.nan)
    varying: dict[Cell, Formula | Uncertain] = {}
    given: dict[Cell, object] = {}
    for (row, position), cost in np.ndenumerate(table.to_numpy()):
        cell = row, position
        if (formula := by_row(cost)) is not None:
            given[cell] = formula
        elif is_uncertain(cost):
            given[cell] = cost
        elif np.isfinite(number := _number_or_nan(cost)):
            numbers[cell] = number
        elif isinstance(cost, str):
            given[cell] = column(cost)
        else:
            raise ValueError(
                f"{_name_of_cost(table, cell)} is {quoted(cost)}. Give a finite number (a large one rules an "
                "action out), a formula of `pmd.column`, a Series, a PyMC distribution or draws."
            )

    # Uncertain costs are read together, because they may share a random variable.
    by_name: dict[str, object] = {}
    for cell, cost in given.items():
        name = _name_of_cost(table, cell)
        if isinstance(cost, Formula):
            by_name |= {f"{name}, part {j},": part for j, part in enumerate(cost._uncertain_parts(), start=1)}
        else:
            by_name[name] = cost
    drawn = iter(read_uncertain(by_name))
    for cell, cost in given.items():
        if isinstance(cost, Formula):
            varying[cell] = cost._with_uncertain_parts(drawn)
        else:
            varying[cell] = uncertain = next(drawn)
            numbers[cell] = uncertain.mean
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
    row, k = cell
    return f"The cost of {quoted(table.index[row])} for {quoted(table.columns[k])}"


def _similarity(labels: pd.Index, classes: pd.Index) -> float:
    """The index of Jaccard (1901): the labels that both have, as a share of those that either has."""
    n_shared = int(np.count_nonzero(positions(labels, classes) >= 0))
    return n_shared / (len(labels) + len(classes) - n_shared)


def _same_labels(labels: pd.Index, classes: pd.Index) -> bool:
    """Whether `labels` are the `classes`, in any order."""
    return _similarity(labels, classes) == 1
