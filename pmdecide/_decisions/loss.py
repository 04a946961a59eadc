"""The table of costs."""

from collections.abc import Hashable, Iterable, Mapping
from copy import copy
from html import escape
from typing import Any, Literal, Self

import numpy as np
import pandas as pd

from pmdecide._data.frames import tidy
from pmdecide._data.labels import class_order
from pmdecide._data.levels import positions
from pmdecide._decisions.capacity import position_of
from pmdecide._decisions.costs import ByRow, Costs
from pmdecide._decisions.uncertain import Uncertain, is_uncertain, read_uncertain
from pmdecide._math.arrays import Floats
from pmdecide._math.dominance import best_ranges, never_best
from pmdecide._math.risk import Cell
from pmdecide._messages import listed, quoted

_TITLE = "the cost of each action, by true class"
_ACTION_AXES = {"action", "actions", "decision", "predicted", "prediction"}
_CLASS_AXES = {"class", "classes", "truth", "true", "true class", "true_class", "actual", "state"}


class Loss:
    """What each action costs when each class is the truth.

    Args:
        costs: `{action: {class: cost}}`, or a DataFrame with actions on one axis and classes on
            the other. There may be more or fewer actions than classes. Where risks tie, the action
            listed first wins. A cost is a number; or varies by row, as a Series or a column's name;
            or is uncertain, as a PyMC distribution or an array of draws.
        actions: Which axis of a DataFrame holds the actions, `"rows"` or `"columns"`. It is needed
            only when both axes have the same labels and neither is named `"action"` or `"class"`.
    """

    def __init__(
        self,
        costs: Mapping[Any, Mapping[Any, Any]] | pd.DataFrame,
        *,
        actions: Literal["rows", "columns"] | None = None,
    ) -> None:
        if actions not in (None, "rows", "columns"):
            raise ValueError(f"`actions` must be 'rows' or 'columns', not {quoted(actions)}.")
        if isinstance(costs, pd.DataFrame):
            actions = actions or _named_axis(costs)
            table = costs.T if actions == "columns" else costs
        elif isinstance(costs, Mapping):
            actions, table = "rows", _from_mapping(costs)
        else:
            raise TypeError(
                "A loss needs labels: in a bare array nothing says whether rows are actions or true "
                "classes, and libraries disagree. Pass {action: {class: cost}}, or a labelled DataFrame."
            )
        self._table, self._special = _checked(table.rename(index=tidy, columns=tidy))
        self._oriented = actions is not None
        if not self._oriented and _names_all(self._table.index, self._table.columns):
            raise ValueError(
                f"Both axes of the loss have the labels {listed(table.index)}, so it is unclear which holds "
                "the actions and which the true classes. Say so with `Loss(table, actions='rows')` or "
                "`actions='columns'`."
            )

    @classmethod
    def from_utilities(
        cls,
        utilities: Mapping[Any, Mapping[Any, Any]] | pd.DataFrame,
        *,
        actions: Literal["rows", "columns"] | None = None,
    ) -> Self:
        """From what each action gains. Costs and risks are then minus the utilities."""
        loss = cls(utilities, actions=actions)
        loss._table, loss._special = 0.0 - loss._table, {cell: -cost for cell, cost in loss._special.items()}
        return loss

    @classmethod
    def zero_one(cls, classes: Iterable[Hashable]) -> Self:
        """Every wrong label costs 1: minimum risk is then minimum error."""
        labels = pd.Index(classes if isinstance(classes, pd.Index) else list(classes), tupleize_cols=False)
        return cls(pd.DataFrame(1 - np.eye(len(labels)), labels, labels), actions="rows")

    @classmethod
    def reject(cls, classes: Iterable[Hashable], cost: float) -> Self:
        """0/1 loss with one more action, `"reject"`, which costs `cost` whatever the class."""
        table = cls.zero_one(classes).table
        if "reject" in table.index.tolist():
            raise ValueError(
                "A class is already called 'reject'. Write the loss out, with another name for it."
            )
        labels = pd.Index([*table.index, "reject"], dtype=object, tupleize_cols=False).infer_objects()
        return cls(
            pd.DataFrame([*table.to_numpy(), [cost] * table.shape[1]], labels, table.columns), actions="rows"
        )

    @property
    def table(self) -> pd.DataFrame:
        """The costs, a row per action and a column per true class: means if uncertain, NaN if by row."""
        return self._table.rename_axis(index="action", columns="class")

    def thresholds(self, of: Hashable | None = None) -> pd.DataFrame:
        """For two classes, the range of probability, `low` to `high`, in which each action is best.

        Args:
            of: The class whose probability is meant; by default the one listed last. The columns'
                name says which. An action that is never best has NaN.
        """
        table = (self if of is None else self._facing(pd.Index([of])))._plain("Thresholds")
        if table.shape[1] != 2:
            raise ValueError(f"Thresholds need two classes, and this loss has {listed(table.columns)}.")
        k = 1 if of is None else position_of(of, table.columns, "class")
        low, high = best_ranges(table.to_numpy()[:, [1 - k, k]])
        ranges = pd.DataFrame({"low": low, "high": high}, table.index)
        return ranges.sort_values("low", kind="stable").rename_axis(columns=f"P({table.columns[k]})")

    def never_best(self) -> list[Any]:
        """The actions that at most tie, whatever the class probabilities."""
        table = self._plain("Finding the actions that are never best")
        return table.index[never_best(table.to_numpy())].tolist()

    @property
    def _varies(self) -> bool:
        return any(isinstance(cost, ByRow) for cost in self._special.values())

    def _plain(self, purpose: str) -> pd.DataFrame:
        if not self._oriented:
            raise ValueError(
                f"{purpose}: say which axis holds the actions, as in `Loss(table, actions='rows')`."
            )
        if self._varies:
            raise ValueError(
                f"{purpose}: the costs vary by row. Give a loss with one row's, or typical, costs."
            )
        return self.table

    def _facing(self, classes: pd.Index) -> Self:
        """The same loss, with the classes known to be its columns."""
        loss = copy(self)
        if not self._oriented and _overlap(self._table.index, classes) > _overlap(
            self._table.columns, classes
        ):
            loss._table, loss._special = (
                self._table.T,
                {(j, i): cost for (i, j), cost in self._special.items()},
            )
        loss._oriented = True
        return loss

    def _for(self, classes: pd.Index) -> tuple[pd.Index, Floats]:
        """The actions, and costs `(A, K)` that hold for every row, in the order of `classes`."""
        loss = self._facing(classes)
        loss._plain("This needs one table of costs")
        actions, costs = loss._for_rows(classes, pd.RangeIndex(0), None)
        return actions, costs.fixed

    def _for_rows(
        self, classes: pd.Index, index: pd.Index, frame: pd.DataFrame | None
    ) -> tuple[pd.Index, Costs]:
        """The actions and their costs, once the loss is `_facing` the classes."""
        table = self._table
        hint = " (its keys must be {action: {class: cost}})" * _names_all(table.index, classes)
        order = class_order(table.columns.tolist(), classes, f"The loss{hint}")
        by_row: dict[Cell, Floats] = {}
        deviations: dict[Cell, Floats] = {}
        for (action, column), cost in self._special.items():
            cell, what = (action, order.tolist().index(column)), _cost_of(table, action, column)
            if isinstance(cost, ByRow):
                by_row[cell] = cost.values(index, frame, what)
            elif cost.bare and len(cost.draws) == len(index) > 1:
                raise ValueError(
                    f"{what} has as many values as there are rows, so it could be a cost per row or draws. "
                    "Pass a Series for the first, or `xr.DataArray(values, dims='draw')` for the second."
                )
            else:
                deviations[cell] = cost.draws - cost.draws.mean()
        return table.index.rename(None), Costs(np.nan_to_num(table.to_numpy()[:, order]), by_row, deviations)

    def _shown(self) -> pd.DataFrame:
        shown = (self.table if self._oriented else self._table).map("{:g}".format)
        for cell, cost in self._special.items():
            shown.iloc[cell] = str(cost)
        return shown

    def _remarks(self) -> list[str]:
        if not self._oriented or self._varies:
            return []
        remarks = []
        if self._table.shape[1] == 2:
            ranges = self.thresholds().dropna()
            parts = [f"{action} from {low:.3g} to {high:.3g}" for action, low, high in ranges.itertuples()]
            remarks.append(f"Best by {ranges.columns.name}: {', '.join(parts)}")
        never = self.never_best()
        return remarks + [f"Never best: {listed(never)}"] * bool(never)

    def __repr__(self) -> str:
        return "\n".join([f"Loss: {_TITLE}", self._shown().to_string(), *self._remarks()])

    def _repr_html_(self) -> str:
        remarks = "".join(f"<p>{escape(remark)}</p>" for remark in self._remarks())
        body = f"<p><b>Loss</b>: {_TITLE}</p>{self._shown().to_html()}{remarks}"
        return f'<div class="tex2jax_ignore mathjax_ignore">{body}</div>'


def as_loss(loss: Any, classes: pd.Index) -> Loss:
    if loss is None:
        return Loss.zero_one(classes)
    return loss if isinstance(loss, Loss) else Loss(loss)


def _overlap(labels: pd.Index, classes: pd.Index) -> float:
    """How nearly `labels` are the classes: 1 if they are, less for each label too many or too few."""
    shared = np.count_nonzero(positions(labels, classes) >= 0)
    return shared / (len(labels) + len(classes) - shared)


def _names_all(labels: pd.Index, classes: pd.Index) -> bool:
    return bool(_overlap(labels, classes) == 1)


def _named_axis(table: pd.DataFrame) -> Literal["rows", "columns"] | None:
    rows, columns = (str(axis.name).strip().casefold() for axis in table.axes)
    down, across = (
        rows in _ACTION_AXES or columns in _CLASS_AXES,
        columns in _ACTION_AXES or rows in _CLASS_AXES,
    )
    return None if down == across else "rows" if down else "columns"


def _from_mapping(costs: Mapping[Any, Any]) -> pd.DataFrame:
    for action, row in costs.items():
        if not isinstance(row, Mapping | pd.Series):
            raise TypeError(
                f"The costs of {quoted(action)} must be keyed by class: {{action: {{class: cost}}}}."
            )
    rows = [{tidy(label): cost for label, cost in row.items()} for row in costs.values()]
    classes = list(dict.fromkeys(label for row in rows for label in row))
    for action, row in zip(costs, rows, strict=True):
        if absent := [label for label in classes if label not in row]:
            raise ValueError(
                f"The action {quoted(action)} lacks a cost for the class {listed(absent)}. Add one."
            )
    labels = [pd.Index(list(axis), tupleize_cols=False) for axis in (costs, classes)]
    cells = np.fromiter((row[label] for row in rows for label in classes), object)
    return pd.DataFrame(cells.reshape(len(rows), len(classes)), *labels, dtype=object)


def _cost_of(table: pd.DataFrame, row: int, column: int) -> str:
    return f"The cost of {quoted(table.index[row])} for {quoted(table.columns[column])}"


def _checked(table: pd.DataFrame) -> tuple[pd.DataFrame, dict[Cell, ByRow | Uncertain]]:
    """The costs as numbers, and the cells that are more than a number."""
    if table.empty:
        raise ValueError("The loss is empty. Give at least one action, with a cost for each class.")
    for axis in table.axes:
        if not axis.is_unique:
            raise ValueError(f"The loss names {listed(axis[axis.duplicated()])} twice. Keep one of each.")
    numbers = np.full(table.shape, np.nan)
    special: dict[Cell, ByRow | Uncertain] = {}
    unsure = {}
    for (row, column), cost in np.ndenumerate(table.to_numpy()):
        if isinstance(cost, pd.Series):
            special[row, column] = ByRow(cost.copy())
        elif is_uncertain(cost):
            unsure[row, column] = cost
        elif np.isfinite(number := _number(cost)):
            numbers[row, column] = number
        elif isinstance(cost, str):
            special[row, column] = ByRow(cost)
        else:
            raise ValueError(
                f"{_cost_of(table, row, column)} is {quoted(cost)}. Give a finite number (a large one rules an "
                "action out), a Series, a column's name, a PyMC distribution or draws."
            )
    drawn = read_uncertain({_cost_of(table, *cell): cost for cell, cost in unsure.items()})
    for cell, cost in zip(unsure, drawn, strict=True):
        special[cell], numbers[cell] = cost, cost.mean
    return pd.DataFrame(numbers, table.index, table.columns), special


def _number(cost: Any) -> float:
    try:
        return float(cost)
    except (TypeError, ValueError):
        return np.nan
