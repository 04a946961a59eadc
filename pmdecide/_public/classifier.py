"""What a fit and a classifier with known parameters both do: predict and decide."""

from collections.abc import Callable
from typing import TYPE_CHECKING, cast

import numpy as np
import pandas as pd
import xarray as xr

from pmdecide._data.frames import is_dask
from pmdecide._decisions.labelling import as_columns, as_rows, like_the_target
from pmdecide._decisions.loss import LossLike
from pmdecide._decisions.measuring.pathway import TestsByName
from pmdecide._decisions.prevalence import TargetPrevalence
from pmdecide._decisions.problem import Problem
from pmdecide._decisions.rate_limits import AtMost
from pmdecide._decisions.reference_rows import rows_of_fit, within_limits
from pmdecide._decisions.uncertain import resized_draws
from pmdecide._math.arrays import Floats
from pmdecide._math.components import component_numbers
from pmdecide._math.risk import first_least
from pmdecide._models.description import sections
from pmdecide._models.fitted import FittedModel
from pmdecide._models.predictions import ModelPredictions
from pmdecide._public.decisions import Decisions
from pmdecide._public.display import Displayed, Sections
from pmdecide._public.lazy import by_partition, for_all_partitions, lazily_decided
from pmdecide._public.pathway import Pathway
from pmdecide._public.theory import Theory
from pmdecide._public.watching import watched
from pmdecide._types import ByLabel, Label, Names, StatedPrevalence, Table

if TYPE_CHECKING:
    import dask.dataframe as dd


class Classifier(Theory, Displayed):
    """Class-conditional densities and a prevalence, ready to predict and decide.

    New rows are matched by column name. Missing cells are integrated out, though `Auto` may have learned
    that a blank is evidence in itself. Given a Dask DataFrame, `predict_proba`, `predict` and `decide` return
    lazy Dask results. `Fit` and `Known` are classifiers.

    Examples:
        >>> model = pmd.known({"well": {"x": 0}, "ill": {"x": 2}}, covariances=1)
        >>> model.predict_proba(pd.DataFrame({"x": [0.0, np.nan]}, index=["Ann", "Bo"])).round(2)
             well   ill
        Ann  0.88  0.12
        Bo   0.50  0.50
    """

    def __init__(self, fitted: FittedModel) -> None:
        self._fitted = fitted

    @property
    def classes(self) -> list[Label]:
        """The labels: sorted, or in the order that a categorical target or `known` was given.

        Examples:
            >>> pmd.known({"well": 0, "ill": 2}, covariances=1).classes
            ['well', 'ill']
        """
        return self._fitted.classes.tolist()

    @property
    def features(self) -> list[Label]:
        """The columns that new data needs.

        Examples:
            >>> pmd.known({"well": {"x": 0}, "ill": {"x": 2}}, covariances=1).features
            ['x']
        """
        return list(self._fitted.schema.columns)

    @property
    def prevalence(self) -> pd.Series:
        """P(class), as used unless another is stated.

        Examples:
            >>> pmd.known({"well": 0, "ill": 2}, covariances=1).prevalence.to_dict()
            {'well': 0.5, 'ill': 0.5}
        """
        shares = self._fitted.model.prevalence.mean
        return pd.Series(shares, as_rows(self._fitted.classes), name="prevalence", copy=True)

    def predict_proba(
        self, new: Table, prevalence: StatedPrevalence | None = None, *, unmeasured: Names | None = None
    ) -> pd.DataFrame:
        """P(class | row), from the posterior predictive.

        Args:
            new: The rows.
            prevalence: P(class) where `new` comes from, as in `decide`. It replaces the trained one,
                with no refit.
            unmeasured: Columns that were not measured yet, as in `decide`.

        Returns:
            A column per class, with the rows' index.

        Examples:
            >>> model = pmd.known({"well": 0, "ill": 2}, covariances=1)
            >>> model.predict_proba([[1.0], [2.0]], prevalence={"well": 0.9, "ill": 0.1}).round(2)
               well   ill
            0  0.90  0.10
            1  0.55  0.45
        """
        if is_dask(new):
            return self._lazily(Classifier.predict_proba, new, prevalence, unmeasured)
        index, probabilities = self._probabilities(new, prevalence, unmeasured)
        return pd.DataFrame(probabilities.T, index, as_columns(self._fitted.classes), copy=False)

    def predict(
        self, new: Table, prevalence: StatedPrevalence | None = None, *, unmeasured: Names | None = None
    ) -> pd.Series:
        """The most probable class of each row; in a tie, the first of `classes`.

        Args:
            new: The rows.
            prevalence: P(class) where `new` comes from, as in `decide`.
            unmeasured: Columns that were not measured yet, as in `decide`.

        Returns:
            The classes, with the rows' index.

        Examples:
            >>> model = pmd.known({"well": 0, "ill": 2}, covariances=1)
            >>> model.predict([[0.5], [1.5]]).tolist()
            ['well', 'ill']
        """
        if is_dask(new):
            return self._lazily(Classifier.predict, new, prevalence, unmeasured)
        index, probabilities = self._probabilities(new, prevalence, unmeasured)
        most_probable = first_least(np.negative(probabilities, out=probabilities))
        return like_the_target(self._fitted.classes, most_probable, index, "class")

    def component_proba(
        self, new: Table, prevalence: StatedPrevalence | None = None, *, unmeasured: Names | None = None
    ) -> pd.DataFrame:
        """P(class and component | row): which sub-type of which class each row resembles.

        A `Mixture` numbers each class's components from 0, the largest first. Other models have one
        component for each class, and so has an average of several members.

        Args:
            new: The rows.
            prevalence: P(class) where `new` comes from, as in `decide`.
            unmeasured: Columns that were not measured yet, as in `decide`.

        Returns:
            A column for each (class, component), with the rows' index. A class's columns sum to its
            `predict_proba`.

        Examples:
            >>> rng = np.random.default_rng(0)
            >>> pulse = rng.normal([45] * 40 + [110] * 60 + [72] * 100, 5)
            >>> table = pd.DataFrame({"pulse": pulse, "state": ["ill"] * 100 + ["well"] * 100})
            >>> fit = pmd.fit(table, "state", pmd.Mixture())
            >>> fit.component_proba(pd.DataFrame({"pulse": [40, 75, 120]})).round(2)
            class      ill      well
            component    0    1    0
            0          0.0  1.0  0.0
            1          0.0  0.0  1.0
            2          1.0  0.0  0.0
        """
        if is_dask(new):
            return self._lazily(Classifier.component_proba, new, prevalence, unmeasured)
        predictions = ModelPredictions.read(self._fitted, new, unmeasured)
        target = TargetPrevalence.read(predictions, prevalence)
        probabilities = predictions.component_probabilities(target.shares)
        classes = self._fitted.model.component_classes
        levels = [as_columns(self._fitted.classes).take(classes), component_numbers(classes)]
        columns = pd.MultiIndex.from_arrays(levels, names=["class", "component"])
        return pd.DataFrame(probabilities.T, predictions.index, columns, copy=False)

    def probability_draws(
        self, new: Table, prevalence: StatedPrevalence | None = None, *, unmeasured: Names | None = None
    ) -> xr.DataArray:
        """P(class | row, parameters) for each draw.

        They show the uncertainty of a probability. To act on one, use `predict_proba`: the
        posterior predictive weighs each draw by how well it explains the row, so it is not their mean.

        Args:
            new: The rows.
            prevalence: P(class) where `new` comes from, as in `decide`.
            unmeasured: Columns that were not measured yet, as in `decide`.

        Returns:
            An array with the dimensions chain, draw, row and class.

        Examples:
            >>> table = pd.DataFrame({"x": [0, 1, 2, 3, 2, 3, 4, 5.5], "y": list("aaaabbbb")})
            >>> fit = pmd.fit(table, "y", pmd.Gaussian(), chains=2, draws=100, random_seed=0)
            >>> dict(fit.probability_draws(table.head(3)).sizes)
            {'chain': 2, 'draw': 100, 'row': 3, 'class': 2}
        """
        predictions = ModelPredictions.read(self._fitted, new, unmeasured)
        target = TargetPrevalence.read(predictions, prevalence)
        n_draws = self._fitted.sampling.size
        if target.draws is None or n_draws == 1:
            return predictions.labelled_draws(target.shares)
        return predictions.labelled_draws(resized_draws(target.draws, n_draws))

    def decide(
        self,
        new: Table,
        loss: LossLike | None = None,
        *,
        prevalence: StatedPrevalence | None = None,
        prevalence_counts: ByLabel[float] | None = None,
        capacity: ByLabel[int] | None = None,
        at_most: AtMost | None = None,
        unmeasured: Names | None = None,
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
            at_most: Limits on P(action | class), as in `{("discharge", "malignant"): 0.05}`. The rule is then
                the cheapest that keeps to them all on new rows, for 89% of training sets.
            unmeasured: The name of a column that was not measured yet, or a list of names. They are
                integrated out, even where a blank would be evidence, and `new` need not have them.

        Returns:
            The actions, their risks and how settled they are; for a Dask DataFrame, `LazyDecisions`.

        Examples:
            >>> model = pmd.known({"well": 0, "ill": 2}, covariances=1)
            >>> loss = {"wait": {"well": 0, "ill": 9}, "treat": {"well": 1, "ill": 0}}
            >>> rows = [[-1.0], [0.5], [2.0]]
            >>> model.decide(rows, loss).actions.tolist()
            ['wait', 'treat', 'treat']
            >>> model.decide(rows, loss, capacity={"treat": 1}).actions.tolist()
            ['wait', 'wait', 'treat']
            >>> model.decide(rows, loss, unmeasured=0).actions.tolist()
            ['treat', 'treat', 'treat']
        """
        if is_dask(new):
            lazy = lazily_decided(
                self._fitted, new, loss, prevalence, prevalence_counts, capacity, at_most, unmeasured
            )
            return cast(Decisions, lazy)  # a union would make every caller with rows in memory narrow it
        predictions = ModelPredictions.read(self._fitted, new, unmeasured).kept()
        frame = predictions.rows.frame
        problem = Problem.solve(predictions, loss, prevalence, prevalence_counts, capacity, frame)
        problem = within_limits(problem, at_most, lambda: rows_of_fit(self._fitted, predictions.unmeasured))
        return watched(problem, predictions)

    def novelty(self, new: Table, *, unmeasured: Names | None = None) -> pd.Series:
        """For each row, the share of genuine rows that would look at least as strange.

        On rows like those of training the values are uniform, so 5% fall below 0.05. A row is flagged as far
        from every class below 0.0001.

        Args:
            new: The rows.
            unmeasured: Columns that were not measured yet, as in `decide`.

        Returns:
            Values from 0 to 1, with the rows' index.

        Examples:
            >>> model = pmd.known({"well": 0, "ill": 2}, covariances=1)
            >>> model.novelty([[0.0], [-1.96], [9.0]]).round(2).tolist()
            [1.0, 0.05, 0.0]
        """
        if is_dask(new):
            names = self._fitted.schema.read_unmeasured(unmeasured)
            return by_partition(
                self._fitted, new, lambda fitted, rows: Classifier(fitted).novelty(rows, unmeasured=names)
            )
        schema = self._fitted.schema
        predictions = ModelPredictions(self._fitted, schema.read(new, schema.read_unmeasured(unmeasured)))
        return pd.Series(predictions.novelty(), predictions.index, name="novelty")

    def pathway(
        self,
        new: Table,
        loss: LossLike | None = None,
        tests: TestsByName | None = None,
        *,
        prevalence: StatedPrevalence | None = None,
    ) -> Pathway:
        """Order priced tests row by row, and stop when none pays.

        A test is still to do in a row that lacks any of its cells, and in every row if `new` lacks its columns.
        Put the results in, and ask again.

        Args:
            new: The rows, with whatever is known so far.
            loss: The costs of the final actions. None means minimum error.
            tests: `{name: (columns, price)}`, with prices in the units of the loss.
            prevalence: P(class) where `new` comes from, as in `decide`.

        Returns:
            Each row's next test or its action, and its expected cost with the prices.

        Examples:
            >>> means = {"well": {"x": 0, "y": 0}, "ill": {"x": 1.5, "y": 4}}
            >>> tests = {"swab": ("x", 0.01), "scan": ("y", 0.2)}
            >>> rows = pd.DataFrame({"x": [np.nan, 0.7, 3.0]})
            >>> pmd.known(means, covariances=1).pathway(rows, tests=tests).next.tolist()
            ['swab', 'scan', 'ill']
        """
        return Pathway(self._fitted, new, loss, tests or {}, prevalence)

    def _probabilities(
        self, new: Table, prevalence: StatedPrevalence | None, unmeasured: Names | None
    ) -> tuple[pd.Index, Floats]:
        """The rows' index, and P(class | row) as a new array `(K, n)`."""
        predictions = ModelPredictions.read(self._fitted, new, unmeasured)
        target = TargetPrevalence.read(predictions, prevalence)
        return predictions.index, predictions.probabilities(target.shares)

    def _lazily(
        self,
        method: Callable[..., pd.DataFrame | pd.Series],
        new: "dd.DataFrame",
        prevalence: StatedPrevalence | None,
        unmeasured: Names | None,
    ) -> "dd.DataFrame | dd.Series":
        """`method`, applied to each partition of `new`."""
        stated = for_all_partitions(prevalence)
        names = self._fitted.schema.read_unmeasured(unmeasured)
        return by_partition(
            self._fitted, new, lambda fitted, rows: method(Classifier(fitted), rows, stated, unmeasured=names)
        )

    def _display(self) -> tuple[str, Sections]:
        return "Classifier", sections(self._fitted)
