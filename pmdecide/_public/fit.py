"""`fit`, and the `Fit` that it returns."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from os import PathLike
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import pandas as pd
import xarray as xr

from pmdecide._data.dataset import DataSource
from pmdecide._data.frames import is_dask
from pmdecide._data.growing import read_more
from pmdecide._data.reading import read_training
from pmdecide._decisions.left_out import LeftOutPredictions
from pmdecide._decisions.loss import Loss
from pmdecide._decisions.problem import Problem
from pmdecide._diagnostics.findings import examine
from pmdecide._diagnostics.loo import loo
from pmdecide._models.base import ModelSpec
from pmdecide._models.description import member_table, sections
from pmdecide._models.fitted import FittedModel
from pmdecide._models.fitting import fit_spec, read_spec, uses_nuts
from pmdecide._models.sampling import read_sampling
from pmdecide._models.updating import updated
from pmdecide._public.check import Check
from pmdecide._public.classifier import Classifier
from pmdecide._public.decisions import Decisions
from pmdecide._public.display import Displayed, Sections
from pmdecide._public.known import Known
from pmdecide._storage import file as storage
from pmdecide._types import StatedPrevalence

if TYPE_CHECKING:
    import arviz as az
    import pymc as pm


class Fit(Classifier):
    """A posterior over class-conditional models. One fit serves any loss and any prevalence.

    Attributes:
        weight: This fit's share in the average that it is a member of; otherwise 1.
    """

    def __init__(self, fitted: FittedModel, weight: float = 1.0) -> None:
        super().__init__(fitted)
        self.weight = weight

    def __reduce__(self) -> tuple[type, tuple[FittedModel, float]]:
        return type(self), (self._fitted, self.weight)

    @cached_property
    def idata(self) -> xr.DataTree:
        """The posterior draws as an ArviZ tree; for `Auto`, the leading member's."""
        return self._fitted.draws.tree()

    @cached_property
    def model(self) -> "pm.Model":
        """A PyMC model of the same posterior, with the names of `idata`; built when first asked for.

        Its observed variable is `features`. Draws of it are the numeric features given each row's
        class, and its log density is the whole row's, class and categorical features included.
        """
        return self._fitted.model.pymc_model(lambda: self._fitted.training_rows("A PyMC model"))

    @cached_property
    def members(self) -> "Members":
        """The fits that are averaged, heaviest first. A named model is its own only member."""
        return Members(self)

    @property
    def assumptions(self) -> str:
        """What the model assumes, in plain words; for `Auto`, the leading member."""
        return self._fitted.model.assumptions

    def check(self) -> Check:
        """Can I act on this? The verdict `.ok`, and `.findings` in plain words, each with what to do."""
        return Check(examine(self._fitted))

    def loo(self) -> "az.ELPDDataLOO":
        """The leave-one-out log score of the labels given the features, a value per row, for `az.compare`.

        It is in closed form where the model is conjugate, and by Pareto-smoothed importance
        sampling elsewhere. Any two fits to the same rows compare, whatever their transforms.
        """
        return loo(self._fitted)

    def plug_in(self) -> Known:
        """The maximum-likelihood classifier, which takes the estimates for the truth.

        Members of `Auto` have no such estimate, being pooled, and give their posterior's centre.
        """
        return Known(self._fitted.plug_in())

    def decide_left_out(
        self,
        loss: Loss | Mapping[Any, Any] | pd.DataFrame | None = None,
        *,
        prevalence: StatedPrevalence | None = None,
        prevalence_counts: Mapping[Any, float] | pd.Series | None = None,
        capacity: Mapping[Any, int] | None = None,
    ) -> Decisions:
        """`decide` for the training rows, each by a fit that has not seen it."""
        predictions = LeftOutPredictions.of(self._fitted)
        dataset = self._fitted.training_rows("Leaving rows out")
        problem = Problem.solve(
            predictions, loss, prevalence, prevalence_counts, capacity, dataset.rows.frame
        )
        labels = pd.Series(dataset.classes.take(dataset.labels), predictions.index)
        return Decisions(problem, labels=labels, counts=dataset.weights)

    def update(self, more: Any, target: Any, *, weights: Any = None) -> "Fit":
        """A new fit to the rows so far and `more`; this one stays as it is. Arguments are as in `fit`."""
        known = self._fitted.schema, self._fitted.classes
        if is_dask(more):
            from pmdecide._data.dask.source import DaskSource

            return Fit(updated(self._fitted, DaskSource.read(more, target, weights, known)))
        return Fit(updated(self._fitted, read_more(*known, more, target, weights)))

    def save(self, path: str | PathLike[str], *, training_rows: bool = False) -> None:
        """Write one netCDF file, which `load` and ArviZ open. An interrupted save leaves an old file whole.

        Args:
            path: The file.
            training_rows: Whether to put the rows in too; `model`, `loo` and `decide_left_out` need them.
        """
        storage.save(self._fitted, path, training_rows)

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
    """A sequence of ordinary fits, each with its `weight` and `assumptions`."""

    def __init__(self, whole: Fit) -> None:
        self._fitted = fitted = whole._fitted
        alone = fitted.model.members == (fitted.model,)
        self._fits = (
            [whole]
            if alone
            else [Fit(fitted.member(m), float(w)) for m, w in enumerate(fitted.model.member_weights)]
        )

    def __len__(self) -> int:
        return len(self._fits)

    def __getitem__(self, position: Any) -> Any:
        return self._fits[position]

    @property
    def table(self) -> pd.DataFrame:
        """Each member's `weight`, and what it `assumes`."""
        return member_table(self._fitted)

    def _display(self) -> tuple[str, Sections]:
        return "Members", [("Weight and assumptions", self.table)]


def fit(
    data: Any,
    target: Any,
    model: ModelSpec | None = None,
    *,
    weights: Any = None,
    draws: int = 1000,
    chains: int = 4,
    sampler: Literal["auto", "exact", "nuts"] = "auto",
    random_seed: int | np.random.Generator | None = None,
    progressbar: bool = True,
    **sampler_options: Any,
) -> Fit:
    """Learn what each class looks like, and how common it is.

    Args:
        data: A pandas, polars or Dask DataFrame, or an array of rows by features. Every column but the
            target and the weights is a feature.
        target: The name of the column of labels, or the labels. A Series is matched by index.
        model: `Gaussian(...)`, `StudentT(...)` or `Auto()`, the default.
        weights: A column's name, or a weight per row. A row of weight w counts as w rows.
        draws: Draws in each chain.
        chains: The number of chains.
        sampler: `"auto"` draws exactly where the model is conjugate, and uses NUTS elsewhere.
            `"exact"` refuses a model that is not conjugate, and `"nuts"` uses NUTS even if it is.
        random_seed: Fixes the draws, whenever they come to be made.
        progressbar: Whether work that takes more than two seconds shows a bar.
        **sampler_options: For `pm.sample`, such as `tune`, `target_accept`, `cores` and `nuts_sampler`.
    """
    model, sampling = read_spec(model), read_sampling(chains, draws, random_seed, progressbar)
    nuts = uses_nuts(model, sampler, sampler_options)
    if not is_dask(data):
        source: DataSource = read_training(data, target, weights)
    elif nuts:
        raise TypeError(
            f"{model!r} by NUTS cannot fit a Dask DataFrame. Use `Gaussian` or `Auto`, or `.compute()` a sample."
        )
    else:
        from pmdecide._data.dask.source import DaskSource

        source = DaskSource.read(data, target, weights)
    return Fit(fit_spec(model, source, sampling, sampler_options if nuts else None))


def load(path: str | PathLike[str]) -> Fit:
    """The fit that `Fit.save` wrote. Nothing in the file is run as code."""
    return Fit(storage.load(path))
