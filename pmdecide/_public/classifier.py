"""What a fit and a classifier with known parameters both do: predict and decide."""

from collections.abc import Callable, Mapping
from typing import Any, cast

import numpy as np
import pandas as pd
import xarray as xr

from pmdecide._data.frames import is_dask
from pmdecide._decisions.loss import Loss
from pmdecide._decisions.prevalence import TargetPrevalence
from pmdecide._decisions.problem import Problem
from pmdecide._decisions.uncertain import paired
from pmdecide._decisions.usual_mix import usual_mix
from pmdecide._math.risk import first_least
from pmdecide._models.description import sections
from pmdecide._models.fitted import FittedModel
from pmdecide._models.predictions import ModelPredictions
from pmdecide._public.decisions import Decisions, noticed
from pmdecide._public.display import Displayed, Sections
from pmdecide._public.lazy import LazyDecisions, by_partition, settled
from pmdecide._public.theory import Theory
from pmdecide._types import StatedPrevalence

type Prevalence = Mapping[Any, float] | pd.Series


class Classifier(Theory, Displayed):
    """Class-conditional densities and a prevalence, ready to predict and decide.

    New rows are matched by column name. Missing cells are integrated out. Given a Dask DataFrame,
    `predict_proba`, `predict` and `decide` return lazy Dask results.
    """

    def __init__(self, fitted: FittedModel) -> None:
        self._fitted = fitted

    @property
    def classes(self) -> list[Any]:
        """The labels: sorted, or in the order that a categorical target declares."""
        return self._fitted.classes.tolist()

    @property
    def features(self) -> list[Any]:
        """The columns that new data needs."""
        return list(self._fitted.schema.features)

    @property
    def prevalence(self) -> pd.Series:
        """P(class), as used unless another is stated."""
        return pd.Series(
            self._fitted.model.prevalence.mean, self._fitted.classes, name="prevalence", copy=True
        )

    def _lazily(self, method: Callable[..., Any], new: Any, prevalence: StatedPrevalence | None) -> Any:
        prevalence = settled(prevalence)
        return by_partition(
            self._fitted, new, lambda fitted, rows: method(Classifier(fitted), rows, prevalence)
        )

    def _display(self) -> tuple[str, Sections]:
        return "Classifier", sections(self._fitted)

    def predict_proba(self, new: Any, prevalence: StatedPrevalence | None = None) -> pd.DataFrame:
        """P(class | row), a column per class. `prevalence` replaces the trained one, with no refit."""
        if is_dask(new):
            return self._lazily(Classifier.predict_proba, new, prevalence)
        predictions = ModelPredictions.read(self._fitted, new)
        probabilities = predictions.probabilities(TargetPrevalence.read(predictions, prevalence).shares)
        return pd.DataFrame(probabilities.T, predictions.index, predictions.classes, copy=False)

    def predict(self, new: Any, prevalence: StatedPrevalence | None = None) -> pd.Series:
        """The most probable class of each row; in a tie, the first of `classes`."""
        if is_dask(new):
            return self._lazily(Classifier.predict, new, prevalence)
        predictions = ModelPredictions.read(self._fitted, new)
        probabilities = predictions.probabilities(TargetPrevalence.read(predictions, prevalence).shares)
        best = first_least(np.negative(probabilities, out=probabilities))
        return pd.Series(predictions.classes.take(best), predictions.index, name="class")

    def probability_draws(self, new: Any, prevalence: StatedPrevalence | None = None) -> xr.DataArray:
        """P(class | row, parameters) for each draw, with dimensions chain, draw, row and class.

        They show the uncertainty of a probability. To act on one, use `predict_proba`: the
        posterior predictive weighs each draw by how well it explains the row, so it is not their mean.
        """
        predictions = ModelPredictions.read(self._fitted, new)
        assumed, size = TargetPrevalence.read(predictions, prevalence), self._fitted.sampling.size
        shares = assumed.shares if assumed.draws is None or size == 1 else paired(assumed.draws, size)
        return predictions.labelled_draws(shares)

    def decide(
        self,
        new: Any,
        loss: Loss | Mapping[Any, Any] | pd.DataFrame | None = None,
        *,
        prevalence: StatedPrevalence | None = None,
        prevalence_counts: Mapping[Any, float] | pd.Series | None = None,
        capacity: Mapping[Any, int] | None = None,
    ) -> Decisions:
        """The action of least expected cost for each row.

        Args:
            new: The rows to decide on.
            loss: The costs. None means minimum error: the actions are the classes.
            prevalence: The class probabilities in the population that `new` comes from, where they
                differ from those in training: shares, draws or PyMC distributions by class; or
                `"estimate"`, to infer them from `new`.
            prevalence_counts: In place of `prevalence`, how many of each class a sample of it held.
            capacity: The most rows that an action may take, as in `{"refer": 20}`.
        """
        if is_dask(new):
            return cast(
                Decisions, LazyDecisions(self._fitted, new, loss, prevalence, prevalence_counts, capacity)
            )
        predictions = ModelPredictions.read(self._fitted, new).kept()
        problem = Problem.solve(
            predictions, loss, prevalence, prevalence_counts, capacity, predictions.rows.frame
        )
        if self._fitted.summary is None:  # the prevalence was given along with the parameters
            return Decisions(problem)
        return noticed(problem, lambda: usual_mix(predictions))
