"""A posterior that is known only through a sampler's draws."""

from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any

import numpy as np
import xarray as xr

from pmdecide._math.arrays import CovarianceType, Precision
from pmdecide._math.conjugate import Conjugate
from pmdecide._math.densities import Density
from pmdecide._math.drawn_predictive import DrawnPredictive
from pmdecide._math.joint_draws import DrawnDensity
from pmdecide._math.parameters import Parameters
from pmdecide._messages import counted, quoted

LEAST_DRAWS = 4
REMEDY = (
    "Fit again with more `draws` and `tune`; against divergences, raise `target_accept` toward 1, or "
    "tighten or reparametrise the priors."
)
_ENTRIES_EXAMINED = 150  # of each variable


@dataclass(frozen=True, eq=False)
class SampledPosterior:
    """Arrays and text alone, with nothing of PyMC in it.

    `variables` and `sample_stats` are the sampler's groups, and `parameters` the same draws as the
    numerics take them. `priors` has a line for each.
    `troubles` are the signs that the sampler did not converge. `closed_form` is the same posterior
    exactly, where NUTS was asked to sample a conjugate model.
    """

    parameters: Parameters
    structure: CovarianceType
    variables: xr.Dataset
    sample_stats: xr.Dataset
    priors: tuple[str, ...]
    troubles: tuple[str, ...]
    closed_form: Conjugate | None = None
    method = "nuts"

    def __getstate__(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    @cached_property
    def drawn(self) -> DrawnPredictive:
        return DrawnPredictive(self.parameters, self.structure)

    @cached_property
    def predictive(self) -> Density:
        return self.drawn if self.closed_form is None else self.closed_form.predictive()

    def typical(self) -> Parameters:
        if self.closed_form is not None:
            return self.closed_form.typical()
        centre, tails = self.drawn.nearest.typical(), self.drawn.tails
        return Parameters(centre.mean, centre.factor, None if tails is None else np.array([tails]))

    def sample(self, n_draws: int, rng: np.random.Generator) -> Parameters:
        held = len(self.parameters)
        return self.parameters if n_draws == held else self.parameters[np.arange(n_draws) * held // n_draws]

    def rowwise(self, n_draws: int, rng: np.random.Generator, precision: Precision) -> DrawnDensity | None:
        return None


def convergence_troubles(
    variables: xr.Dataset, divergences: int = 0, most_rhat: float = 1.02, least_ess: float = 200
) -> tuple[str, ...]:
    """What speaks against these draws, in a few words each. Entries that never vary are passed over."""
    from arviz_stats.base import array_stats

    chains, draws = variables.sizes["chain"], variables.sizes["draw"]
    rhat, ess = (1.0, ""), (np.inf, "")
    for name, variable in variables.items() if draws >= LEAST_DRAWS else ():
        values = variable.transpose(..., "chain", "draw").to_numpy().reshape(-1, chains, draws)
        values = values[np.ptp(values, axis=(1, 2)) > 1e-13 * np.abs(values[:, 0, 0])]
        values = values[
            np.unique(np.linspace(0, len(values) - 1, _ENTRIES_EXAMINED).astype(int))[: len(values)]
        ]
        if len(values):
            ess = min(ess, (float(np.min(array_stats.ess(values))), quoted(name)))
        if len(values) and chains > 1:
            rhat = max(rhat, (float(np.max(array_stats.rhat(values))), quoted(name)))
    found = [counted(divergences, "divergence")] * bool(divergences)
    found += [f"R-hat is {rhat[0]:.2f} for {rhat[1]}"] * (rhat[0] > most_rhat)
    if chains * draws < least_ess:
        return (*found, f"only {counted(chains * draws, 'draw')}")
    found += [f"only {ess[0]:.0f} effective draws of {ess[1]}"] * (ess[0] < least_ess)
    return (*found, *["no chain moved"] * (ess[0] == np.inf))
