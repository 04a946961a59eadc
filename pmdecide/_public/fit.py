"""`fit`, and the `Fit` that it returns."""

from collections.abc import Sequence
from functools import cached_property
from os import PathLike
from typing import TYPE_CHECKING, Literal, overload

import pandas as pd
import xarray as xr

from pmdecide._data.dataset import DataSource
from pmdecide._data.frames import is_dask
from pmdecide._data.growing import read_more
from pmdecide._data.reading import read_training
from pmdecide._data.unlabelled import with_unlabelled
from pmdecide._decisions.importance import importance_table
from pmdecide._decisions.labelling import by_label
from pmdecide._decisions.left_out import LeftOutPredictions
from pmdecide._decisions.loss import LossLike
from pmdecide._decisions.problem import Problem
from pmdecide._decisions.rate_limits import AtMost
from pmdecide._decisions.reference_rows import rows_of_fit, within_limits
from pmdecide._diagnostics.findings import examine
from pmdecide._diagnostics.loo import loo
from pmdecide._messages import without_data_warnings
from pmdecide._models.base import ModelSpec
from pmdecide._models.description import member_table, sections
from pmdecide._models.fitted import FittedModel
from pmdecide._models.fitting import fit_spec, read_spec, uses_nuts
from pmdecide._models.predictions import ModelPredictions
from pmdecide._models.sampling import Seed, read_sampling
from pmdecide._models.updating import updated
from pmdecide._public.check import Check
from pmdecide._public.classifier import Classifier
from pmdecide._public.decisions import Decisions
from pmdecide._public.display import Displayed, Sections
from pmdecide._public.drift import Drift
from pmdecide._public.known import Known
from pmdecide._storage import file as storage
from pmdecide._types import ByLabel, Column, FeatureSets, Names, StatedPrevalence, Table

if TYPE_CHECKING:
    import arviz as az
    import pymc as pm


class Fit(Classifier):
    """A posterior over class-conditional models. One fit serves any loss and any prevalence.

    Attributes:
        weight: This fit's share in the average that it is a member of; otherwise 1.

    Examples:
        >>> birds = pmd.datasets.penguins()
        >>> fit = pmd.fit(birds, "species", pmd.Gaussian("shared"))
        >>> fit.predict(birds.iloc[[0, 200]]).tolist()
        ['Adelie', 'Gentoo']
    """

    def __init__(self, fitted: FittedModel, weight: float = 1.0) -> None:
        super().__init__(fitted)
        self.weight = weight

    def __reduce__(self) -> tuple[type, tuple[FittedModel, float]]:
        return type(self), (self._fitted, self.weight)

    @cached_property
    def idata(self) -> xr.DataTree:
        """The posterior draws as an ArviZ tree.

        For `Auto`, `mean` and `sd` describe the whole average, in the data's units. `weight` holds the
        members' weights, and their own parameters have names such as `member0::covariance`.

        Examples:
            >>> fit = pmd.fit(pmd.datasets.breast_cancer(), "diagnosis", draws=100)
            >>> area = fit.idata.posterior["mean"].sel({"class": "benign", "feature": "mean_area"})
            >>> round(float(area.mean()), -2)
            500.0
        """
        return self._fitted.draws.tree()

    @cached_property
    def model(self) -> "pm.Model":
        """A PyMC model of the same posterior, with the names of `idata`; built when first asked for.

        Its observed variable is `features`. Draws of it are the numeric features given each row's
        class, and its log density is the whole row's, class and categorical features included.
        For `az.loo_pit` and `az.plot_ppc_pit`, pass the predictive draws through `select_feature`.

        Examples:
            >>> birds = pmd.datasets.penguins()[["species", "bill_length_mm", "body_mass_g"]]
            >>> pmd.fit(birds, "species", pmd.Gaussian("diagonal")).model.free_RVs
            [prevalence, sd, mean]
        """
        return self._fitted.model.pymc_model(lambda: self._fitted.training_rows("A PyMC model"))

    @cached_property
    def members(self) -> "Members":
        """The fits that are averaged, heaviest first. A named model is its own only member.

        Examples:
            >>> fit = pmd.fit(pmd.datasets.penguins(), "species", pmd.Gaussian())
            >>> [member.weight for member in fit.members]
            [1.0]
        """
        return Members(self)

    @property
    def assumptions(self) -> str:
        """What the model assumes, in plain words.

        Examples:
            >>> pmd.fit(pmd.datasets.breast_cancer(), "diagnosis", pmd.Gaussian()).assumptions
            'Gaussian classes with a covariance per class'
        """
        return self._fitted.model.assumptions

    def check(self) -> Check:
        """Can I act on this?

        Returns:
            The verdict `.ok`, and `.findings` in plain words, each with what to do.

        Examples:
            >>> naive = pmd.fit(pmd.datasets.breast_cancer(), "diagnosis", pmd.Gaussian("diagonal"))
            >>> naive.check().ok
            False
        """
        return Check(examine(self._fitted))

    def loo(self) -> "az.ELPDDataLOO":
        """The leave-one-out log score of the labels given the features.

        It is in closed form where the model is conjugate, and by Pareto-smoothed importance
        sampling elsewhere. Any two fits to the same rows compare, whatever their transforms.

        Returns:
            The score as `az.compare` takes it, with a value for each row, or for each case that weights count.

        Examples:
            >>> cancer = pmd.datasets.breast_cancer()
            >>> fits = [pmd.fit(cancer, "diagnosis", pmd.Gaussian(kind)) for kind in ("shared", "diagonal")]
            >>> fits[0].loo().elpd > fits[1].loo().elpd
            True
        """
        return loo(self._fitted)

    def plug_in(self) -> Known:
        """The maximum-likelihood classifier, which takes the estimates for the truth.

        Members of `Auto` have no such estimate, being pooled, and give their posterior's centre.

        Returns:
            A classifier with known parameters.

        Examples:
            >>> fit = pmd.fit([[1.0], [3.0], [7.0], [9.0]], ["low", "low", "high", "high"], pmd.Gaussian())
            >>> fit.plug_in().predict([[4.9], [5.1]]).tolist()
            ['low', 'high']
        """
        return Known(self._fitted.plug_in())

    def decide_left_out(
        self,
        loss: LossLike | None = None,
        *,
        prevalence: StatedPrevalence | None = None,
        prevalence_counts: ByLabel[float] | None = None,
        capacity: ByLabel[int] | None = None,
        at_most: AtMost | None = None,
    ) -> Decisions:
        """`decide` for the training rows, each by a fit that has not seen it.

        Args:
            loss: The costs. None means minimum error.
            prevalence: As for `decide`.
            prevalence_counts: As for `decide`.
            capacity: As for `decide`.
            at_most: As for `decide`. These same rows set the limits.

        Returns:
            Decisions whose `evaluate()` uses the training labels.

        Examples:
            >>> cancer = pmd.datasets.breast_cancer()
            >>> left_out = pmd.fit(cancer, "diagnosis", pmd.Gaussian("shared")).decide_left_out()
            >>> round(float((left_out.actions == cancer["diagnosis"]).mean()), 2)
            0.96
        """
        predictions = LeftOutPredictions.of(self._fitted)
        frame = predictions.whole.rows.columns
        problem = Problem.solve(predictions, loss, prevalence, prevalence_counts, capacity, frame)
        return Decisions(within_limits(problem, at_most, lambda: rows_of_fit(self._fitted)))

    def importance(
        self,
        loss: LossLike | None = None,
        features: FeatureSets | None = None,
        *,
        prevalence: StatedPrevalence | None = None,
    ) -> pd.DataFrame:
        """Find how much more the decisions would cost without each feature, on rows left out.

        Features that can stand in for each other each matter little alone. Name them as a set.

        Args:
            loss: The costs. None means minimum error.
            features: A list of names, or sets by name, as in `{"size": ["width", "height"]}`. By default,
                every feature.
            prevalence: As for `decide`.

        Returns:
            A row for each feature or set, the most important first: the rise in `cost` per row, and its 89%
                interval from `low` to `high`.

        Examples:
            >>> birds = pmd.datasets.penguins()[["species", "bill_length_mm", "body_mass_g", "sex"]]
            >>> pmd.fit(birds, "species", pmd.Gaussian("shared")).importance().index[0]
            'bill_length_mm'
        """
        schema = self._fitted.schema
        sets = schema.read_sets(list(schema.columns) if features is None else features, "`features`")
        return by_label(importance_table(self._fitted, loss, sets, prevalence))

    def drift(self, new: Table, loss: LossLike | None = None, *, unmeasured: Names | None = None) -> Drift:
        """Could these rows be any mix of the training classes? It needs no labels and no training rows.

        Args:
            new: A batch of 20 rows or more.
            loss: The costs, to count the actions that hang on a changed column. None means minimum error.
            unmeasured: Columns that were not measured yet, and so are not examined.

        Returns:
            The verdict `.ok`, the `.changed` columns, and a `.table` of how they moved.

        Examples:
            >>> birds = pmd.datasets.penguins()
            >>> fit = pmd.fit(birds, "species", pmd.Gaussian("shared"))
            >>> fit.drift(birds.assign(sex="male")).changed
            ['sex']
        """
        with without_data_warnings():  # the result says the same, and more
            predictions = ModelPredictions.read(self._fitted, new, unmeasured).kept()
        return Drift(predictions, loss)

    def update(
        self, more: Table, target: Column, *, weights: Column | None = None, groups: Column | None = None
    ) -> "Fit":
        """Learn from more rows.

        Args:
            more: The new rows, as for `fit`.
            target: Their labels, as for `fit`.
            weights: Their weights, as for `fit`.
            groups: Their groups, as for `fit`. They may continue earlier ones.

        Returns:
            A new fit to the rows so far and `more`. This one stays as it is.

        Examples:
            >>> birds = pmd.datasets.penguins()
            >>> fit = pmd.fit(birds[::2], "species", pmd.Gaussian("diagonal"))
            >>> print(fit.update(birds[1::2], "species"))
            Fit of Gaussian('diagonal') to 344 rows
            ...
        """
        known = self._fitted.schema, self._fitted.classes
        if is_dask(more):
            _refuse_groups_on_dask(groups)
            from pmdecide._data.dask.source import DaskSource

            return Fit(updated(self._fitted, DaskSource.read(more, target, weights, known)))
        return Fit(updated(self._fitted, read_more(*known, more, target, weights, groups)))

    def save(
        self, path: str | PathLike[str], *, training_rows: bool = False, allow_few_rows: bool = False
    ) -> None:
        """Write one netCDF file, which `load` and ArviZ open. An interrupted save leaves an old file whole.

        By default the file holds no training row, and no mean of fewer than five. A fit that cannot keep to
        that, as when a class is smaller, is refused.

        Args:
            path: The file.
            training_rows: Whether to put the rows in too; `model`, `loo` and `decide_left_out` need them.
            allow_few_rows: Whether to save such a fit anyway, though those few rows can be read back.

        Examples:
            >>> pmd.fit(pmd.datasets.penguins(), "species", pmd.Gaussian("diagonal")).save("birds.nc")
        """
        storage.save(self._fitted, path, training_rows, allow_few_rows)

    def _display(self) -> tuple[str, Sections]:
        fitted = self._fitted
        assert fitted.summary is not None
        name = (
            repr(fitted.spec)
            if self.weight == 1
            else f"a member, weight {self.weight:.0%}, of {fitted.spec!r}"
        )
        return f"Fit of {name} to {fitted.summary.n_rows:,} rows", sections(fitted)


class Members(Displayed, Sequence[Fit]):
    """A sequence of ordinary fits, each with its `weight` and `assumptions`.

    Examples:
        >>> members = pmd.fit(pmd.datasets.breast_cancer(), "diagnosis").members
        >>> members[0].weight >= members[-1].weight
        True
    """

    def __init__(self, whole: Fit) -> None:
        fitted = whole._fitted
        self._fitted = fitted
        self._fits = [whole]
        if fitted.model.members != (fitted.model,):
            weights = fitted.model.member_weights.tolist()
            self._fits = [Fit(fitted.member(position), weight) for position, weight in enumerate(weights)]

    def __len__(self) -> int:
        return len(self._fits)

    @overload
    def __getitem__(self, position: int) -> Fit: ...

    @overload
    def __getitem__(self, position: slice) -> list[Fit]: ...

    def __getitem__(self, position: int | slice) -> Fit | list[Fit]:
        return self._fits[position]

    @property
    def table(self) -> pd.DataFrame:
        """Each member's `weight`, and what it `assumes`.

        Examples:
            >>> pmd.fit(pmd.datasets.breast_cancer(), "diagnosis").members.table.columns.tolist()
            ['weight', 'assumes']
        """
        return member_table(self._fitted)

    def _display(self) -> tuple[str, Sections]:
        return "Members", [("Weight and assumptions", self.table)]


def fit(
    data: Table,
    target: Column,
    model: ModelSpec | None = None,
    *,
    weights: Column | None = None,
    groups: Column | None = None,
    unlabelled: Table | None = None,
    draws: int = 1000,
    chains: int = 4,
    sampler: Literal["auto", "exact", "nuts"] = "auto",
    random_seed: Seed = None,
    progressbar: bool = True,
    **sampler_options: object,
) -> Fit:
    """Learn what each class looks like, and how common it is.

    Args:
        data: A pandas, polars or Dask DataFrame, or an array of rows by features. Every column but the
            target, the weights and the groups is a feature.
        target: The name of the column of labels, or the labels. A Series is matched by index.
        model: `Gaussian(...)`, `StudentT(...)`, `Mixture(...)` or `Auto()`, the default.
        weights: A column's name, or a weight per row. For a named model, a row of weight w counts as w
            rows. `Auto` takes weights on any scale, and finds how many rows they are worth.
        groups: A column's name, or a value per row, for rows that belong together, such as one patient's
            visits. They are left out together, and count for only as much as they differ.
        unlabelled: More rows, with the features and no labels, from which to learn the classes' shapes. They
            may hold another mix of classes. A `Gaussian` takes them at full weight, and `Auto` for as much
            as they help.
        draws: Draws in each chain.
        chains: The number of chains.
        sampler: `"auto"` draws exactly where the model is conjugate, and uses NUTS elsewhere.
            `"exact"` refuses a model that is not conjugate, and `"nuts"` uses NUTS even if it is.
        random_seed: Fixes the draws, whenever they come to be made.
        progressbar: Whether work that takes more than two seconds shows a bar.
        **sampler_options: For `pm.sample`, such as `tune`, `target_accept`, `cores` and `nuts_sampler`.

    Returns:
        The fit, which predicts and decides.

    Examples:
        >>> cancer = pmd.datasets.breast_cancer()
        >>> fit = pmd.fit(cancer[::2], "diagnosis", random_seed=1)
        >>> fit.predict(cancer[1::2][:2]).tolist()
        ['malignant', 'malignant']
    """
    model = read_spec(model)
    sampling = read_sampling(chains, draws, random_seed, progressbar)
    nuts = uses_nuts(model, sampler, sampler_options)
    if not is_dask(data):
        dataset = read_training(data, target, weights, groups)
        source: DataSource = dataset if unlabelled is None else with_unlabelled(dataset, unlabelled, target)
    elif unlabelled is not None:
        raise TypeError("`unlabelled` needs the labelled rows in memory too. Call `.compute()` on `data`.")
    elif nuts:
        raise TypeError(
            f"{model!r} by NUTS cannot fit a Dask DataFrame. `.compute()` a sample, or use `Auto()` or a "
            "conjugate `Gaussian` with `sampler` left at 'auto'."
        )
    else:
        from pmdecide._data.dask.source import DaskSource

        _refuse_groups_on_dask(groups)
        source = DaskSource.read(data, target, weights)
    return Fit(fit_spec(model, source, sampling, sampler_options if nuts else None))


def _refuse_groups_on_dask(groups: Column | None) -> None:
    if groups is not None:
        raise TypeError(
            "`groups` needs the rows in memory. Call `.compute()` on the table, or on some groups."
        )
