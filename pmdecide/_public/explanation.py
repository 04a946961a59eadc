"""Why one row got its action."""

from collections.abc import Hashable
from typing import Any

import numpy as np
import pandas as pd

from pmdecide._decisions.explaining import feature_steps
from pmdecide._decisions.problem import Problem
from pmdecide._decisions.table import flags
from pmdecide._messages import listed, quoted
from pmdecide._models.predictions import ModelPredictions
from pmdecide._public.display import Displayed, Sections
from pmdecide._theory.scope import prevalence_source

_CLASSES_SHOWN = 5


class Explanation(Displayed):
    """From the prevalence, through each feature, to the costs. Made by `Decisions.explain`."""

    def __init__(self, problem: Problem, label: Hashable) -> None:
        predictions = problem.predictions
        found = predictions.index.get_indexer_for(
            pd.Index([label], tupleize_cols=predictions.index.nlevels > 1)
        )
        if len(found) != 1 or found[0] < 0:
            fault = f"are {len(found)} rows" if len(found) > 1 else "is no row"
            raise ValueError(
                f"There {fault} labelled {quoted(label)}. Give a label that the index has once; it begins "
                f"{listed(predictions.index[:3])}."
            )
        self._problem, self._label, self._row = problem, label, int(found[0])
        final = problem.probabilities[:, found]
        if isinstance(predictions, ModelPredictions):
            self._names, self._values, self._steps = feature_steps(problem, predictions, self._row)
        else:
            self._names, self._values, self._steps = ["all features"], [""], final
        self._likeliest = np.argsort(-final[:, 0], kind="stable")

    @property
    def action(self) -> Any:
        """The action taken."""
        return self._problem.actions[self._problem.chosen[self._row]]

    @property
    def probabilities(self) -> pd.DataFrame:
        """The prevalence (NaN if unknown), then the class probabilities after each further feature."""
        shares, classes = self._problem.shares, self._problem.predictions.classes
        start = np.full(len(classes), np.nan) if shares is None else shares
        index = pd.Index(["prevalence", *self._names], name="step", tupleize_cols=False)
        return pd.DataFrame(np.vstack([start, self._steps.T]), index, classes)

    @property
    def evidence(self) -> pd.DataFrame:
        """Each feature's `value`, and what it adds to the features before it.

        It multiplies the odds between the row's two likeliest classes by `factor`, for the one that it
        `favours`.
        """
        pair = self._likeliest[:2]
        logs = np.log(np.maximum(self.probabilities.to_numpy()[:, pair], 1e-300))
        shifts = np.diff(logs[:, 0] - logs[:, 1])
        favours = self._problem.predictions.classes.astype(object).take(pair[(shifts < 0).astype(int)])
        columns = {
            "value": np.array(self._values, object),
            "favours": favours.where(np.abs(shifts) > 0, ""),
            "factor": np.exp(np.abs(shifts).clip(max=700)),
        }
        return pd.DataFrame(columns, pd.Index(self._names, name="feature", tupleize_cols=False))

    @property
    def costs(self) -> pd.DataFrame:
        """This row's costs, by action and class."""
        problem = self._problem
        table = problem.costs.tables(slice(self._row, self._row + 1))[0]
        return pd.DataFrame(
            table, problem.actions.rename("action"), problem.predictions.classes.rename("class")
        )

    @property
    def risks(self) -> pd.Series:
        """The costs, weighted by the last of `probabilities`."""
        problem = self._problem
        return pd.Series(
            problem.risks[:, self._row], problem.actions.rename("action"), name="risk", copy=True
        )

    def _display(self) -> tuple[str, Sections]:
        problem, shown = self._problem, np.sort(self._likeliest[:_CLASSES_SHOWN])
        first, second = problem.predictions.classes[self._likeliest[:2]]
        lines = [["", ""]] + [
            [
                f"{value:.4g}" if isinstance(value, float) else value,
                f"×{factor:.3g} for {side}" * (side != ""),
            ]
            for value, side, factor in self.evidence.itertuples(index=False)
        ]
        steps = self.probabilities.iloc[:, shown].rename(columns="P({})".format)
        steps = pd.DataFrame(
            np.hstack([np.array(lines, object), steps]), steps.index, ["value", "odds", *steps]
        )
        costs = self.costs.iloc[:, shown].rename(columns="if {}".format).rename_axis(columns=None)
        costs = costs.assign(risk=self.risks).sort_values("risk", kind="stable")
        sections: list[tuple[str, list[str] | pd.DataFrame]] = [
            (
                f"From the prevalence, as {prevalence_source(problem)}, each feature moves the odds of {first} "
                f"and {second}",
                steps.iloc[int(problem.shares is None) :].infer_objects(),
            ),
            ("Each action's risk is its costs, weighted by the last probabilities", costs),
        ]
        remarks = [text for text, rows in flags(problem).items() if self._row in rows]
        return f"Why row {quoted(self._label)} gets {quoted(self.action)}", sections + [
            ("Flags", remarks)
        ] * bool(remarks)
