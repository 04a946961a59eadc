"""How a model's draws arise, and whether the chains behind them can be trusted."""

from typing import Literal, NamedTuple

import numpy as np
import xarray as xr

from pmdecide._math.arrays import Floats
from pmdecide._messages import counted, quoted

type Sampler = Literal["exact", "approximate", "laplace", "gibbs", "nuts"]

LEAST_DRAWS = 4  # in a chain; ArviZ can say nothing of fewer
NUTS_REMEDY = (
    "Fit again with more `draws` and `tune`; against divergences, raise `target_accept` toward 1, or "
    "tighten or reparametrise the priors."
)
_ENTRIES_EXAMINED = 150  # of each variable, which bounds the time for wide models


class Limits(NamedTuple):
    """The largest R-hat and the least effective sample size that pass (Vehtari and others, 2021)."""

    r_hat: float
    ess: float


# Every number of a fit by NUTS rests on its draws.
NUTS_LIMITS = Limits(r_hat=1.02, ess=200)
# The Gibbs sampler's chains are short, and carry only the part of the doubt that missing cells cause.
GIBBS_LIMITS = Limits(r_hat=1.1, ess=40)


class Chains(NamedTuple):
    """One run of a Markov chain sampler, the `share` of a fit that rests on it, and any signs of trouble."""

    sampler: Sampler
    troubles: tuple[str, ...]
    share: float = 1.0


def _varying_entries(variable: xr.DataArray) -> Floats:
    """Evenly spaced entries that are not constant, `(entries, chains, draws)`."""
    values = variable.transpose(..., "chain", "draw").to_numpy()
    values = values.reshape(-1, *values.shape[-2:])
    values = values[np.ptp(values, axis=(1, 2)) > 1e-13 * np.abs(values[:, 0, 0])]
    if len(values) <= _ENTRIES_EXAMINED:
        return values
    return values[np.linspace(0, len(values) - 1, _ENTRIES_EXAMINED).astype(int)]


def convergence_troubles(
    variables: xr.Dataset, divergences: int = 0, limits: Limits = NUTS_LIMITS
) -> tuple[str, ...]:
    """What speaks against these draws, in a few words each."""
    from pmdecide._models.chain_statistics import chain_statistics

    n_chains = variables.sizes["chain"]
    n_draws = variables.sizes["draw"]
    r_hats: dict[str, float] = {}
    sizes: dict[str, float] = {}
    for name, variable in variables.items() if n_draws >= LEAST_DRAWS else ():
        entries = _varying_entries(variable)
        if len(entries):
            sizes[quoted(name)] = float(np.min(chain_statistics.ess(entries)))
        if len(entries) and n_chains > 1:
            r_hats[quoted(name)] = float(np.max(chain_statistics.rhat(entries)))

    troubles = [counted(divergences, "divergence")] if divergences else []
    if max(r_hats.values(), default=1.0) > limits.r_hat:
        worst = max(r_hats, key=r_hats.__getitem__)
        troubles.append(f"R-hat is {r_hats[worst]:.2f} for {worst}")
    if n_chains * n_draws < limits.ess:
        troubles.append(f"only {counted(n_chains * n_draws, 'draw')}")
    elif not sizes:
        troubles.append("no chain moved")
    elif min(sizes.values()) < limits.ess:
        worst = min(sizes, key=sizes.__getitem__)
        troubles.append(f"only {sizes[worst]:.0f} effective draws of {worst}")
    return tuple(troubles)
