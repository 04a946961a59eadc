"""What if a cost, or the prevalence, is wrong."""

from collections.abc import Callable, Iterable
from functools import cached_property

import numpy as np
import pandas as pd

from pmdecide._decisions.capacity import position_of
from pmdecide._decisions.labelling import by_label
from pmdecide._decisions.problem import Problem
from pmdecide._decisions.sensitivity import SensitivityParameter
from pmdecide._decisions.sensitivity_parameters import CostParameter, cost_parameters, prevalence_parameters
from pmdecide._math.blocks import in_parallel
from pmdecide._messages import counted, quoted
from pmdecide._public.display import Displayed, Section, Sections
from pmdecide._types import Label


class Sensitivity(Displayed):
    """How the actions on these rows depend on each cost and on the prevalence, one at a time.

    Made by `Decisions.sensitivity`. A loss is the mean extra risk per row of keeping the present
    actions when the other value is the true one.

    Examples:
        >>> p = pd.DataFrame({"well": [0.95, 0.6, 0.2], "ill": [0.05, 0.4, 0.8]})
        >>> loss = {"wait": {"well": 0, "ill": 9}, "treat": {"well": 1, "ill": 0}}
        >>> pmd.decide(p, loss).sensitivity()
        Sensitivity of 3 decisions
        No action changes between low and high
        ...
    """

    def __init__(self, problem: Problem) -> None:
        self._problem = problem
        self._classes = problem.predictions.classes
        self._costs = cost_parameters(problem)
        self._prevalences = prevalence_parameters(problem)
        self._parameters: list[SensitivityParameter] = [*self._costs.values(), *self._prevalences.values()]

        descriptions = [self._describe(parameter) for parameter in self._parameters]
        labels = pd.DataFrame(descriptions, dtype=object).set_index("parameter")
        summaries = pd.DataFrame(self._for_each_parameter(SensitivityParameter.summary), index=labels.index)
        self._table = pd.concat([labels, summaries], axis=1)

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

        Examples:
            >>> p = pd.DataFrame({"well": [0.95, 0.6, 0.2], "ill": [0.05, 0.4, 0.8]})
            >>> loss = {"wait": {"well": 0, "ill": 9}, "treat": {"well": 1, "ill": 0}}
            >>> table = pmd.decide(p, loss).sensitivity().table
            >>> table[["value", "low", "high"]].loc["cost of wait if ill"].round(2).to_dict()
            {'value': 9.0, 'low': 1.5, 'high': 19.0}
        """
        return by_label(self._table)

    @property
    def curves(self) -> pd.DataFrame:
        """By `parameter` and `value`: the rows `changed`, their `share`, and the `loss`.

        Examples:
            >>> p = pd.DataFrame({"well": [0.95, 0.6, 0.2], "ill": [0.05, 0.4, 0.8]})
            >>> loss = {"wait": {"well": 0, "ill": 9}, "treat": {"well": 1, "ill": 0}}
            >>> curves = pmd.decide(p, loss).sensitivity().curves
            >>> curves.loc["cost of wait if ill"].loc[27.0].round(2).to_dict()
            {'changed': 1.0, 'share': 0.33, 'loss': 0.13}
        """
        return self._curves.copy()

    def cost(self, action: Label, label: Label, values: Iterable[float] | None = None) -> pd.DataFrame:
        """Find what follows if one cost has other values.

        Args:
            action: The action whose cost varies.
            label: The true class under which it has that cost.
            values: The costs to try, or factors on a cost that varies by row. By default, those of `curves`.

        Returns:
            By `value`: the rows whose action would be `changed`, their `share`, and the `loss`.

        Examples:
            >>> p = pd.DataFrame({"well": [0.95, 0.6, 0.2], "ill": [0.05, 0.4, 0.8]})
            >>> loss = {"wait": {"well": 0, "ill": 9}, "treat": {"well": 1, "ill": 0}}
            >>> pmd.decide(p, loss).sensitivity().cost("wait", "ill", [1, 9, 25])["changed"].to_dict()
            {1.0: 1, 9.0: 0, 25.0: 1}
        """
        return self._curve(self._cost_parameter(action, label), values)

    def prevalence(self, label: Label, values: Iterable[float] | None = None) -> pd.DataFrame:
        """Find what follows if one class has another prevalence. The others keep their proportions.

        Args:
            label: The class whose prevalence varies.
            values: The prevalences to try, from zero to one. By default, those of `curves`.

        Returns:
            By `value`: the rows whose action would be `changed`, their `share`, and the `loss`.

        Examples:
            >>> p = pd.DataFrame({"well": [0.95, 0.6, 0.2], "ill": [0.05, 0.4, 0.8]})
            >>> loss = {"wait": {"well": 0, "ill": 9}, "treat": {"well": 1, "ill": 0}}
            >>> decisions = pmd.decide(p, loss, trained_prevalence={"well": 0.5, "ill": 0.5})
            >>> decisions.sensitivity().prevalence("ill", [0.01, 0.1, 0.5])["changed"].to_dict()
            {0.01: 2, 0.1: 1, 0.5: 0}
        """
        k = position_of(label, self._classes, "class")
        if k not in self._prevalences:
            raise ValueError(
                f"The prevalence of {quoted(label)} is unknown, zero or one, so it cannot be varied. State one "
                "in between; for other models' probabilities, pass `trained_prevalence=`."
            )
        return self._curve(self._prevalences[k], values)

    def break_even(self, action: Label, label: Label) -> pd.DataFrame:
        """Find the values of one cost between which each row keeps its action, if nothing constrains it.

        Args:
            action: The action whose cost varies.
            label: The true class under which it has that cost.

        Returns:
            Each row's range, from `low` to `high`. An end is infinite if no value changes the action.

        Examples:
            >>> p = pd.DataFrame({"well": [0.95, 0.6, 0.2], "ill": [0.05, 0.4, 0.8]})
            >>> loss = {"wait": {"well": 0, "ill": 9}, "treat": {"well": 1, "ill": 0}}
            >>> pmd.decide(p, loss).sensitivity().break_even("wait", "ill").round(2)
                low  high
            0  -inf  19.0
            1  1.50   inf
            2  0.25   inf
        """
        parameter = self._cost_parameter(action, label)
        if not parameter.has_closed_form:
            raise ValueError(
                "Under a capacity or a limit on a rate, rows compete and have no break-even of their own. See `.table`."
            )
        ranges = parameter.ranges()
        return pd.DataFrame(ranges.T, index=self._problem.predictions.index, columns=["low", "high"])

    def _for_each_parameter[T](self, work: Callable[[SensitivityParameter], T]) -> list[T]:
        """The result of `work` for each row of `table`."""
        return list(in_parallel(work, self._parameters, self._problem.progress_label("Varying")))

    def _describe(self, parameter: SensitivityParameter) -> dict[str, Label]:
        """The labels in a parameter's row of `table`."""
        label = self._classes[parameter.k]
        if isinstance(parameter, CostParameter):
            action = self._problem.actions[parameter.action]
            kind = "cost" if parameter.by_row is None else "cost factor"
            name = f"{kind} of {action} if {label}"
        else:
            action = None
            kind = "prevalence"
            name = f"prevalence of {label}"
        return {"parameter": name, "kind": kind, "action": action, "class": label}

    def _cost_parameter(self, action: Label, label: Label) -> CostParameter:
        """The parameter for the cost of `action` when the class is `label`."""
        position = position_of(action, self._problem.actions, "action")
        k = position_of(label, self._classes, "class")
        return self._costs[position, k]

    def _curve(self, parameter: SensitivityParameter, values: Iterable[float] | None = None) -> pd.DataFrame:
        """One parameter's part of `curves`, at the user's `values` or on its own grid."""
        grid = parameter.grid() if values is None else np.array(values, float, ndmin=1)
        impossible = grid[~parameter.allows(grid)]
        if len(impossible):
            name = self._describe(parameter)["parameter"]
            raise ValueError(f"The {name} cannot be {impossible[0]:g}.")
        effects = parameter.effects(grid)
        columns = {"changed": effects.n_changed, "share": effects.share_changed, "loss": effects.loss}
        return pd.DataFrame(columns, index=pd.Index(grid, name="value"))

    @cached_property
    def _curves(self) -> pd.DataFrame:
        return pd.concat(self._for_each_parameter(self._curve), keys=self._table.index)

    def _by_stake(self) -> pd.DataFrame:
        """`table`, with the parameter that can lose the most first."""
        stakes = self._table[["down_loss", "up_loss"]].max(axis=1).to_numpy()
        return self._table.iloc[np.argsort(-stakes, kind="stable")]

    def _display(self) -> tuple[str, Sections]:
        table = self._by_stake()
        break_even = table[["value", "low", "high"]]
        further_off = table[["down_to", "down_changed", "down_loss", "up_to", "up_changed", "up_loss"]]
        sections: list[Section] = [
            ("No action changes between low and high", break_even),
            ("Further off: the actions that would change, and the loss per row of keeping them", further_off),
        ]
        if self._problem.shares is None:
            sections.append(("Prevalence", ["Not varied: that needs `trained_prevalence=`."]))
        return f"Sensitivity of {counted(self._problem.n_rows, 'decision')}", sections
