"""What if a cost, or the prevalence, is wrong."""

from collections.abc import Hashable, Iterable
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from pmdecide._decisions.capacity import position_of
from pmdecide._decisions.problem import Problem
from pmdecide._decisions.sensitivity import CostParameter, SensitivityParameter, dials
from pmdecide._math.blocks import in_parallel
from pmdecide._messages import counted, quoted
from pmdecide._public.display import Displayed, Sections


class Sensitivity(Displayed):
    """How the actions on these rows depend on each cost and on the prevalence, one at a time.

    Made by `Decisions.sensitivity`. A loss is the mean extra risk per row of keeping the present
    actions when the other value is the true one.
    """

    def __init__(self, problem: Problem) -> None:
        self._problem = problem
        self._costs, self._prevalences = dials(problem)
        self._dials: list[SensitivityParameter] = [*self._costs.values(), *self._prevalences.values()]
        summaries = list(self._each(lambda dial: dial.summary()))
        names = pd.DataFrame(map(self._names, self._dials), dtype=object).set_index("parameter")
        self._table = pd.concat([names, pd.DataFrame(summaries, names.index)], axis=1)

    def _each(self, work: Any) -> Any:
        return in_parallel(work, self._dials, self._problem.label("Varying"))

    def _names(self, dial: SensitivityParameter) -> dict[str, Any]:
        label = self._problem.predictions.classes[dial.k]
        if not isinstance(dial, CostParameter):
            return {
                "parameter": f"prevalence of {label}",
                "kind": "prevalence",
                "action": None,
                "class": label,
            }
        action, kind = self._problem.actions[dial.action], "cost" if dial.by_row is None else "cost factor"
        return {"parameter": f"{kind} of {action} if {label}", "kind": kind, "action": action, "class": label}

    @property
    def table(self) -> pd.DataFrame:
        """A row for each cost and for each class's prevalence.

        | Column | Meaning |
        |---|---|
        | `kind`, `action`, `class` | `"cost"`, `"prevalence"`, or a `"cost factor"` on a cost by row |
        | `value` | What the decisions assume |
        | `low`, `high` | The break-even points: between them no action changes |
        | `down_to`, `up_to` | A lower and a higher value: half and double a positive cost, or the odds |
        | `down_changed`, `up_changed` | How many actions would change there |
        | `down_loss`, `up_loss` | What not changing them would lose per row |
        """
        return self._table.copy()

    def _by_stake(self) -> pd.DataFrame:
        stakes = self._table[["down_loss", "up_loss"]].max(axis=1).to_numpy()
        return self._table.iloc[np.argsort(-stakes, kind="stable")]

    def _curve(self, dial: SensitivityParameter, values: Iterable[float] | None = None) -> pd.DataFrame:
        grid = dial.grid() if values is None else np.array(values, float, ndmin=1)
        for value in grid[~(np.isfinite(grid) & (grid >= dial.ends[0]) & (grid <= dial.ends[1]))][:1]:
            raise ValueError(f"The {self._names(dial)['parameter']} cannot be {value:g}.")
        changed, loss = dial.effects(grid)
        columns = {"changed": changed, "share": changed / max(len(self._problem.chosen), 1), "loss": loss}
        return pd.DataFrame(columns, pd.Index(grid, name="value"))

    @cached_property
    def _curves(self) -> pd.DataFrame:
        return pd.concat(self._each(self._curve), keys=self._table.index)

    @property
    def curves(self) -> pd.DataFrame:
        """By `parameter` and `value`: the rows `changed`, their `share`, and the `loss`."""
        return self._curves.copy()

    def _cost(self, action: Hashable, label: Hashable) -> CostParameter:
        actions, classes = self._problem.actions, self._problem.predictions.classes
        return self._costs[position_of(action, actions, "action"), position_of(label, classes, "class")]

    def cost(self, action: Hashable, label: Hashable, values: Iterable[float] | None = None) -> pd.DataFrame:
        """The curve for the cost of `action` when the class is `label`, at any `values`."""
        return self._curve(self._cost(action, label), values)

    def prevalence(self, label: Hashable, values: Iterable[float] | None = None) -> pd.DataFrame:
        """The curve for one class's prevalence, at any `values`. The others keep their proportions."""
        k = position_of(label, self._problem.predictions.classes, "class")
        if k not in self._prevalences:
            raise ValueError(
                f"The prevalence of {quoted(label)} is unknown, zero or one, so it cannot be varied. State one "
                "in between; for other models' probabilities, pass `trained_prevalence=`."
            )
        return self._curve(self._prevalences[k], values)

    def break_even(self, action: Hashable, label: Hashable) -> pd.DataFrame:
        """For each row, the values of one cost, `low` to `high`, between which it keeps its action."""
        if self._problem.limited:
            raise ValueError(
                "Under a capacity, rows compete and have no break-even of their own. See `.table`."
            )
        return pd.DataFrame(
            self._cost(action, label).ranges().T, self._problem.predictions.index, ["low", "high"]
        )

    def _display(self) -> tuple[str, Sections]:
        table = self._by_stake().drop(columns=["kind", "action", "class"])
        sections: list[tuple[str, list[str] | pd.DataFrame]] = [
            ("No action changes between low and high", table.iloc[:, :3]),
            (
                "Further off: the actions that would change, and the loss per row of keeping them",
                table.iloc[:, 3:],
            ),
        ]
        if self._problem.shares is None:
            sections.append(("Prevalence", ["Not varied: that needs `trained_prevalence=`."]))
        return f"Sensitivity of {counted(len(self._problem.chosen), 'decision')}", sections
