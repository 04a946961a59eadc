"""Whether the model can be trusted, and what a statistician needs to judge that."""

import platform
import warnings
from functools import cached_property
from importlib.metadata import version

import numpy as np
import pandas as pd
import xarray as xr

from pmdecide._data.coordinates import coordinate
from pmdecide._data.screening import anonymous
from pmdecide._diagnostics.findings import examine
from pmdecide._diagnostics.verdict import Verdict
from pmdecide._math.arrays import Ints
from pmdecide._models.convergence import LEAST_DRAWS, convergence_troubles
from pmdecide._models.description import prior_lines, sampling_line
from pmdecide._report.formats import label
from pmdecide._report.subject import Subject

_MOST_DRAWN, _MOST_ENTRIES, _PER_DIMENSION, _ROWS_EXAMINED = 12_000_000, 30, 3, 10
_PACKAGES = ("pmdecide", "pymc", "arviz", "numpy", "scipy", "pandas")


class Audit:
    """`closest` are the positions of the closest calls."""

    def __init__(self, subject: Subject, closest: Ints) -> None:
        self._subject, self._fitted, self._closest = subject, subject.fitted, closest
        self.known = self._fitted is not None and self._fitted.known

    @cached_property
    def verdicts(self) -> dict[str, Verdict]:
        """By topic. Empty where there is nothing to examine."""
        if self._fitted is None:
            troubles = () if self._draws is None else convergence_troubles(self._draws)
            seen = f"The draws are not reliable: {'; '.join(troubles)}."
            return {"convergence": Verdict(seen, "Sample for longer.")} if troubles else {}
        found = {} if self.known else examine(self._fitted)
        return {topic: Verdict(v.anonymous or v.seen, v.remedy) for topic, v in found.items()}

    @property
    def notes(self) -> list[str]:
        return [] if self._fitted is None else list(map(anonymous, self._fitted.notes))

    @property
    def priors(self) -> list[str]:
        return [] if self._fitted is None or self.known else prior_lines(self._fitted)

    @property
    def sampling(self) -> list[str]:
        """Chains, draws, sampler and seed."""
        return [] if self._fitted is None or self.known else [sampling_line(self._fitted)]

    @cached_property
    def _draws(self) -> xr.Dataset | None:
        """A few entries of each parameter; for another model, of the closest calls' probabilities."""
        problem, fitted = self._subject.problem, self._fitted
        if problem.predictions.shape[1] < LEAST_DRAWS:
            return None
        if fitted is None:
            rows = self._closest[:_ROWS_EXAMINED]
            likeliest = problem.probabilities[:, rows].argmax(axis=0)
            draws = problem.predictions.probability_draws(rows, None)[likeliest, np.arange(len(rows))]
            names = [f"{i}. {label(name)}" for i, name in enumerate(problem.predictions.index[rows], 1)]
            variable = ("row", "chain", "draw"), draws.reshape(len(rows), *problem.predictions.shape)
            return xr.Dataset({"probability": variable}, {"row": names}) if len(rows) else None
        small = fitted.sampling.size * fitted.draws.n_parameters <= _MOST_DRAWN
        variables = fitted.draws.variables()
        wanted = [
            name
            for name, variable in variables.items()
            if "::" not in name
            and "feature_bis" not in variable.coords
            and (small or not variable.needs_parameters)
        ]
        posterior = fitted.draws.tree(wanted)["posterior"].to_dataset()
        # Levels, and the 0/1 features named after them, are values from training rows: number them.
        shown = {
            "class": coordinate(fitted.classes),
            "feature": coordinate(fitted.schema.numeric),
        }
        few = posterior.isel({dim: slice(_PER_DIMENSION) for dim in set(posterior.dims) - {"chain", "draw"}})
        hidden = [dim for dim, labels in few.indexes.items() if not labels.isin(shown.get(dim, [])).all()]
        kept = [name for name, variable in few.items() if "feature_bis" not in variable.dims]
        return few.drop_vars(hidden)[kept[:_MOST_ENTRIES]]

    @property
    def diagnostics(self) -> pd.DataFrame | None:
        """No estimates: the mean of a very small class would give its rows away."""
        from arviz_stats import summary

        if self._draws is None:
            return None
        # One variable at a time: given several, ArviZ 1.3 can put one entry's label on another's row.
        with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # constants have no R-hat
            tables = [
                summary(self._draws[[name]], kind="diagnostics", round_to="none") for name in self._draws
            ]
        return pd.concat(tables).head(_MOST_ENTRIES)

    @property
    def versions(self) -> dict[str, str]:
        return {name: version(name) for name in _PACKAGES} | {"Python": platform.python_version()}
