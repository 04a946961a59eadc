"""Whether the model can be trusted, and what a statistician needs to judge that."""

import platform
from functools import cached_property
from importlib.metadata import version
from itertools import product

import numpy as np
import pandas as pd
import xarray as xr

from pmdecide._data.coordinates import coordinate
from pmdecide._data.screening import anonymous
from pmdecide._decisions.problem import Problem
from pmdecide._diagnostics.findings import examine
from pmdecide._diagnostics.verdict import Verdict
from pmdecide._math.arrays import Ints
from pmdecide._math.risk import INTERVAL
from pmdecide._models.convergence import LEAST_DRAWS, convergence_troubles
from pmdecide._models.description import prior_lines, sampling_line
from pmdecide._models.fitted import FittedModel
from pmdecide._report.formats import label
from pmdecide._report.skill import skill_under_loss
from pmdecide._report.subject import Subject

# About a hundred megabytes. Past it, the appendix is not worth drawing a model's parameters for.
_MOST_NUMBERS_DRAWN = 12_000_000

# The table of diagnostics keeps to a page, and shares that among the variables.
_MOST_ENTRIES = 30
_ENTRIES_PER_DIMENSION = 3

# Another model's convergence is judged on this many of the closest calls, where it matters most.
_ROWS_EXAMINED = 10

_PACKAGES = ("pmdecide", "pymc", "arviz", "numpy", "scipy", "pandas")


class Audit:
    """The facts for the appendix. `closest_calls` are positions of rows, the closest first."""

    def __init__(self, subject: Subject, closest_calls: Ints) -> None:
        self._problem = subject.problem
        self._fitted = subject.fitted
        self._closest_calls = closest_calls
        self.known = self._fitted is not None and self._fitted.known

    @cached_property
    def verdicts(self) -> dict[str, Verdict]:
        """The checks by topic, in words that name no training row. Empty where there is nothing to examine."""
        if self._fitted is None:
            return self._verdicts_on_supplied_draws()
        if self.known:
            return {}
        verdicts = {
            topic: Verdict(verdict.anonymous or verdict.seen, verdict.remedy)
            for topic, verdict in examine(self._fitted).items()
        }
        if self._fitted.dataset is not None and not self._problem.costs.by_row:
            verdicts["skill"] = skill_under_loss(self._fitted, self._problem, verdicts["skill"])
        return verdicts

    @property
    def notes(self) -> list[str]:
        """What was noted in fitting, without the training values."""
        return [] if self._fitted is None else [anonymous(note) for note in self._fitted.notes]

    @property
    def priors(self) -> list[str]:
        """A line for each prior."""
        return [] if self._fitted is None or self.known else prior_lines(self._fitted)

    @property
    def sampling(self) -> str | None:
        """The chains, draws, sampler and seed; None if nothing was drawn here."""
        return None if self._fitted is None or self.known else sampling_line(self._fitted)

    @property
    def diagnostics(self) -> pd.DataFrame | None:
        """ArviZ's diagnostics, and no estimates: the mean of a very small class would give its rows away."""
        if self._draws is None:
            return None
        tables = [_diagnostics_of(variable) for variable in self._draws.values()]
        return pd.concat(tables).head(_MOST_ENTRIES)

    @property
    def versions(self) -> dict[str, str]:
        """Of the software that made the report."""
        return {name: version(name) for name in _PACKAGES} | {"Python": platform.python_version()}

    @cached_property
    def _draws(self) -> xr.Dataset | None:
        """The draws to diagnose; None if they are too few."""
        _, draws_per_chain = self._problem.predictions.shape
        if draws_per_chain < LEAST_DRAWS:
            return None
        if self._fitted is not None:
            return _parameter_draws(self._fitted)
        rows = self._closest_calls[:_ROWS_EXAMINED]
        return _probability_draws(self._problem, rows) if len(rows) else None

    def _verdicts_on_supplied_draws(self) -> dict[str, Verdict]:
        """Of another model, all that can be found is that its draws did not converge."""
        troubles = () if self._draws is None else convergence_troubles(self._draws)
        if not troubles:
            return {}
        seen = f"The draws are not reliable: {'; '.join(troubles)}."
        return {"convergence": Verdict(seen, "Sample for longer.")}


def _diagnostics_of(variable: xr.DataArray) -> pd.DataFrame:
    """The diagnostic columns of `az.summary`, with a line for each entry of `variable`."""
    from pmdecide._models.chain_statistics import chain_statistics

    ordered = variable.transpose(..., "chain", "draw")
    draws = ordered.to_numpy().reshape(-1, *ordered.shape[-2:])
    entries = product(*(map(str, ordered[dim].to_numpy()) for dim in ordered.dims[:-2]))
    names = [f"{variable.name}[{', '.join(entry)}]" if entry else variable.name for entry in entries]
    with np.errstate(divide="ignore", invalid="ignore"):  # constants have no R-hat
        columns = {
            "ess_bulk": chain_statistics.ess(draws, method="bulk"),
            "ess_tail": chain_statistics.ess(draws, method="tail", prob=INTERVAL),
            "r_hat": chain_statistics.rhat(draws),
            "mcse_mean": chain_statistics.mcse(draws, method="mean"),
            "mcse_sd": chain_statistics.mcse(draws, method="sd"),
        }
    return pd.DataFrame(columns, names)


def _probability_draws(problem: Problem, rows: Ints) -> xr.Dataset:
    """Draws of the probability of each of these rows' likeliest class."""
    predictions = problem.predictions
    likeliest = problem.probabilities[:, rows].argmax(axis=0)
    draws = predictions.probability_draws(rows, None)[likeliest, np.arange(len(rows))]
    by_chain = draws.reshape(len(rows), *predictions.shape)
    names = [f"{rank}. {label(name)}" for rank, name in enumerate(predictions.index[rows], start=1)]
    return xr.Dataset({"probability": (("row", "chain", "draw"), by_chain)}, coords={"row": names})


def _parameter_draws(fitted: FittedModel) -> xr.Dataset:
    """Draws of the first few entries of each parameter that the appendix lists."""
    posterior = fitted.draws.tree(_listed_variables(fitted))["posterior"].to_dataset()
    entry_dims = set(posterior.dims) - {"chain", "draw"}
    first_entries = posterior.isel(dict.fromkeys(entry_dims, slice(_ENTRIES_PER_DIMENSION)))
    return _without_training_values(first_entries, fitted)


def _listed_variables(fitted: FittedModel) -> list[str]:
    """The names of the whole model's variables, less covariances and any that are too costly to draw."""
    can_draw_parameters = fitted.sampling.size * fitted.draws.n_parameters <= _MOST_NUMBERS_DRAWN
    room = _MOST_NUMBERS_DRAWN // fitted.sampling.size
    names = []
    for name, variable in fitted.draws.variables().items():
        is_of_a_member = name.startswith("member") and "::" in name
        is_covariance = "feature_bis" in variable.coords
        is_too_costly = variable.size > room or (variable.needs_parameters and not can_draw_parameters)
        if not (is_of_a_member or is_covariance or is_too_costly):
            names.append(name)
            room -= variable.size
    return names[:_MOST_ENTRIES]


def _without_training_values(draws: xr.Dataset, fitted: FittedModel) -> xr.Dataset:
    """Levels, and the 0/1 features named after them, are values from training rows: number them."""
    harmless = {"class": coordinate(fitted.classes), "feature": coordinate(fitted.schema.numeric)}
    revealing = [dim for dim, labels in draws.indexes.items() if not labels.isin(harmless.get(dim, [])).all()]
    return draws.drop_vars(revealing)
