"""`Decisions`, and `decide` for the probabilities of any model."""

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd
import xarray as xr

from pmdecide._decisions.capacity import capacity_curve, capacity_table, position_of
from pmdecide._decisions.loss import Loss
from pmdecide._decisions.measuring import missing_rows, value_of_measuring
from pmdecide._decisions.prevalence import Mix, contradiction
from pmdecide._decisions.problem import Problem
from pmdecide._decisions.supplied import SuppliedPredictions
from pmdecide._decisions.table import decision_table, flags
from pmdecide._decisions.uncertain import Uncertain, samplers
from pmdecide._math.arrays import Floats
from pmdecide._math.risk import interval
from pmdecide._messages import counted, warn
from pmdecide._models.predictions import ModelPredictions
from pmdecide._public.display import Displayed, Sections, shares_line
from pmdecide._public.evaluation import Evaluation
from pmdecide._public.explanation import Explanation
from pmdecide._public.sensitivity import Sensitivity
from pmdecide._theory.scope import prevalence_source

type StatedPrevalence = Mapping[Any, Any] | pd.Series | pd.DataFrame | xr.DataArray | Literal["estimate"]

_ROWS_TABULATED_TO_PRINT = 2000


def _draw_with_pymc(variables: Mapping[str, Any]) -> list[Uncertain]:
    from pmdecide._pymc.distributions import draw_jointly

    return draw_jointly(variables)


samplers["pytensor"] = _draw_with_pymc


class Decisions(Displayed):
    """The action of least risk for each row, and how settled it is. Made by `Fit.decide` or `decide`."""

    def __init__(
        self,
        problem: Problem,
        notes: tuple[str, ...] = (),
        labels: pd.Series | None = None,
        counts: Floats | None = None,
    ) -> None:
        self._problem, self._notes = problem, notes
        self._labels, self._counts = labels, counts  # of training rows

    def __len__(self) -> int:
        return len(self._problem.chosen)

    @property
    def actions(self) -> pd.Series:
        """The action for each row. Where risks tie, it is the one that the loss lists first."""
        problem = self._problem
        return pd.Series(problem.actions.take(problem.chosen), problem.predictions.index, name="action")

    @property
    def probabilities(self) -> pd.DataFrame:
        """P(class | row), a column per class, under the prevalence that the decisions assume."""
        predictions = self._problem.predictions
        return pd.DataFrame(self._problem.probabilities.T, predictions.index, predictions.classes, copy=True)

    @property
    def risks(self) -> pd.DataFrame:
        """The expected cost of each action, a column per action."""
        problem = self._problem
        return pd.DataFrame(problem.risks.T, problem.predictions.index, problem.actions, copy=True)

    @property
    def loss(self) -> Loss:
        """The costs that were used."""
        return self._problem.loss

    @cached_property
    def _table(self) -> pd.DataFrame:
        return decision_table(self._problem)

    @property
    def table(self) -> pd.DataFrame:
        """What to do, at what risk, and how settled that is. Computed when first asked for.

        | Column | Meaning |
        |---|---|
        | `action`, `risk` | The action, and its expected cost |
        | `risk_low`, `risk_high` | The 89% interval of that risk over the posterior draws |
        | `runner_up`, `margin` | The next best action, and how much more it risks |
        | `agreement` | The share of draws in which the action is best; not a class probability |
        | `regret` | Its mean excess risk over each draw's best action |
        | `flag` | Why the row needs a look; empty when there is nothing to say |
        """
        return self._table.copy(deep=False)

    @property
    def prevalence(self) -> pd.Series | None:
        """The prevalence that the decisions assume; its mean if uncertain, and None if unknown."""
        shares = self._problem.shares
        return None if shares is None else pd.Series(shares, self._classes, name="prevalence", copy=True)

    @property
    def prevalence_draws(self) -> pd.DataFrame | None:
        """Draws of an uncertain or estimated prevalence, a column per class; otherwise None."""
        draws = self._problem.assumed.draws
        return None if draws is None else pd.DataFrame(draws.T, columns=self._classes, copy=True)

    @property
    def _classes(self) -> pd.Index:
        return self._problem.predictions.classes

    @property
    def notes(self) -> list[str]:
        """What there is to say about the batch as a whole."""
        return list(self._notes)

    @property
    def capacity(self) -> pd.DataFrame:
        """For each limited action: its `limit`, the places `used` and `wanted`, and the `worth` of one more.

        The worth is the fall in the total risk of all rows.
        """
        problem = self._problem
        return capacity_table(problem.risks, problem.chosen, problem.wanted, problem.limits, problem.actions)

    def capacity_curve(self, action: Hashable, places: Iterable[int] | None = None) -> pd.DataFrame:
        """By the number of `places` in one action: `total_risk`, `mean_risk` and the `worth` of one more.

        Other limits stay as they are. By default the curve runs to where more places are of no use.
        """
        problem = self._problem
        return capacity_curve(problem.risks, problem.wanted, problem.limits, problem.actions, action, places)

    def evaluate(self, truth: Any = None, *, reweight: bool = True) -> Evaluation:
        """What the decisions cost, beside the minimum-error rule and every constant action.

        Args:
            truth: The true classes: a Series matched by index, one label per row, or a column's name.
                Without it, the result is what the model expects; but decisions from
                `Fit.decide_left_out` use the training labels.
            reweight: Where a prevalence was stated, whether results stand for that population, and
                not for the mix of classes in these rows.
        """
        return Evaluation(self._problem, self._labels if truth is None else truth, self._counts, reweight)

    def sensitivity(self) -> Sensitivity:
        """How far each cost and the prevalence can move before actions change, and what is at stake."""
        return Sensitivity(self._problem)

    def value_of_measuring(self, features: Any = None) -> pd.Series | pd.DataFrame:
        """For each row, the expected fall in risk from observing a missing feature; zero if it is known.

        Args:
            features: One name gives a Series. A list gives a column for each, measured by itself.
                By default, every feature that some row lacks.
        """
        problem, predictions = self._problem, self._problem.predictions
        if not isinstance(predictions, ModelPredictions):
            raise TypeError(
                "The value of measuring needs a model of the features, and these decisions come from "
                "probabilities alone. Use `fit.decide(rows, loss)`."
            )
        known = pd.Index(predictions.fitted.schema.features, dtype=object, tupleize_cols=False)
        if features is None:
            features = [name for name in known if len(missing_rows(predictions, name))]
        one = not pd.api.types.is_list_like(features) or (
            isinstance(features, tuple) and features in [*known]
        )
        names = [known[position_of(name, known, "feature")] for name in ([features] if one else features)]
        values = {name: value_of_measuring(problem, predictions, name) for name in names}
        table = pd.DataFrame(values, predictions.index)
        return table.iloc[:, 0] if one else table

    def explain(self, row: Hashable) -> Explanation:
        """Why the row with this index label got its action: prevalence, each feature's evidence, costs."""
        return Explanation(self._problem, row)

    def report(self, path: str | PathLike[str], truth: Any = None, *, title: str = "Decision report") -> Path:
        """Write one self-contained HTML file for the people who must act on these decisions, or audit them.

        It holds the rows' index labels, and no feature values. An interrupted write leaves an old file whole.

        Args:
            path: The file to write.
            truth: The true classes, as for `evaluate`. They add realised costs and calibration.
            title: The page's heading.

        Returns:
            The file's path, which a notebook shows as the page itself.
        """
        from pmdecide._report.document import write_report

        return write_report(self, path, truth, title)

    def _display(self) -> tuple[str, Sections]:
        problem, n, assumed = self._problem, len(self), self._problem.assumed
        counts, mean_risk = problem.by_action()
        by_action = pd.DataFrame({"rows": counts, "mean risk": mean_risk}, problem.actions.rename("action"))
        sections: list[tuple[str, list[str] | pd.DataFrame]] = [("Actions", by_action)]
        heading = f"Prevalence, as {prevalence_source(problem)}"
        if assumed.draws is not None:
            low, high = interval(assumed.draws.copy())
            shares = pd.DataFrame({"mean": assumed.shares, "low": low, "high": high}, self._classes)
            sections.append((f"{heading}, with its 89% interval", shares))
        elif problem.shares is not None:
            sections.append((heading, [shares_line(self._classes, problem.shares)]))
        if np.isfinite(problem.limits).any():
            sections.append(("Capacity, and the worth of one more place", self.capacity))
        remarks = [
            f"{counted(len(rows), 'row')}: {text}" for text, rows in flags(problem).items() if len(rows)
        ]
        sections += [(title, lines) for title, lines in (("Notes", self.notes), ("Flags", remarks)) if lines]
        if 0 < n <= _ROWS_TABULATED_TO_PRINT or (n and "_table" in vars(self)):
            sections.append(("First rows of .table", self._table.head(5)))
        return f"Decisions for {counted(n, 'row')}", sections


def noticed(problem: Problem, usual: Callable[[], Mix | None] | None = None) -> Decisions:
    """The decisions, with a warning if they lean on a training prevalence that the rows contradict."""
    trained, notice = problem.predictions.trained_prevalence, None
    if problem.prevalence is None and trained is not None:
        notice = contradiction(problem.probabilities, trained, problem.predictions.classes, usual)
    if notice is None:
        return Decisions(problem)
    warn(notice)
    return Decisions(problem, notes=(notice,))


def decide(
    probabilities: xr.DataArray | pd.DataFrame | pd.Series | np.ndarray,
    loss: Loss | Mapping[Any, Any] | pd.DataFrame | None = None,
    *,
    classes: Sequence[Any] | None = None,
    class_dim: str | None = None,
    prevalence: StatedPrevalence | None = None,
    prevalence_counts: Mapping[Any, float] | pd.Series | None = None,
    trained_prevalence: Mapping[Any, float] | pd.Series | None = None,
    capacity: Mapping[Any, int] | None = None,
) -> Decisions:
    """Minimum-risk decisions from the class probabilities of any model.

    Args:
        probabilities: Draws with dimensions chain, draw, rows and classes, whatever the last two
            are called; or a DataFrame with a column per class; or such an array, with `classes`.
        loss: The costs. None means minimum error.
        classes: For probabilities of one class of two, `(other, positive)`. Also the labels of a
            class dimension that has none.
        class_dim: The dimension of the classes, where the values sum to one over both.
        prevalence: The class probabilities in the population to be decided on, as in `Fit.decide`.
        prevalence_counts: In place of `prevalence`, how many of each class a sample of it held.
        trained_prevalence: Those in the model's training data; needed to change the prevalence.
        capacity: The most rows that an action may take, as in `{"refer": 20}`.
    """
    predictions = SuppliedPredictions.read(probabilities, classes, trained_prevalence, class_dim)
    return noticed(Problem.solve(predictions, loss, prevalence, prevalence_counts, capacity))
