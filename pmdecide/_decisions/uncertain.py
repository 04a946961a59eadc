"""Numbers that the user is unsure of, given as draws or as a PyMC distribution."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np
import xarray as xr

from pmdecide._decisions.constants import SEED
from pmdecide._math.arrays import Floats
from pmdecide._messages import listed

# Four chains of 1,000, as in PyMC. They place an interval's ends to about 3% of a standard deviation.
DRAWS = 4000

# ArviZ's names for the dimensions along which draws lie.
DRAW_DIMS = ("chain", "draw", "sample")


@dataclass(frozen=True, eq=False)
class Uncertain:
    """One uncertain number.

    Attributes:
        mean: Its mean, which is exact where the distribution has a formula for it.
        draws: Draws of it, `(S,)`.
        from_plain_array: Whether the values came as a list or an array, which does not say that they are draws.
    """

    mean: float
    draws: Floats
    from_plain_array: bool = False

    def __neg__(self) -> Self:
        return type(self)(-self.mean, -self.draws, self.from_plain_array)

    def __str__(self) -> str:
        return f"{self.mean:.4g} ± {self.draws.std():.2g}"


def is_uncertain(value: object) -> bool:
    """Whether `value` is a PyMC distribution or holds draws."""
    if isinstance(value, np.ndarray | xr.DataArray):
        return value.ndim > 0
    return isinstance(value, list | tuple) or _is_distribution(value)


def read_uncertain(values: Mapping[str, object]) -> list[Uncertain]:
    """Read each value, in order. The keys name the values in errors."""
    distributions = {what: value for what, value in values.items() if _is_distribution(value)}
    drawn = _from_distributions(distributions) if distributions else {}
    return [drawn[what] if what in drawn else _from_draws(value, what) for what, value in values.items()]


def resized_draws(draws: Floats, n_draws: int) -> Floats:
    """`draws` `(..., S)`, repeated or thinned to `(..., n_draws)`.

    Sets of one length stay paired by position, so draws from one posterior keep their correlation.
    A set whose length does not divide `n_draws` is shuffled, with that length as the seed.
    """
    n_given = draws.shape[-1]
    if n_draws % n_given == 0:
        return np.tile(draws, n_draws // n_given)
    shuffled = np.random.default_rng(n_given).permutation(n_given)
    return draws[..., np.resize(shuffled, n_draws)]


def _is_distribution(value: object) -> bool:
    """Whether `value` is a PyTensor variable, found out without the slow import of PyTensor."""
    package, _, _ = type(value).__module__.partition(".")
    return package == "pytensor"


def _from_distributions(distributions: Mapping[str, object]) -> dict[str, Uncertain]:
    """Draw from all the distributions at once, so that those with a common parent stay correlated."""
    from pmdecide._pymc.distributions import draw_jointly

    drawn = draw_jointly(distributions, DRAWS, SEED)
    return {what: Uncertain(mean, _finite_draws(draws, what)) for what, (draws, mean) in drawn.items()}


def _from_draws(values: object, what: str) -> Uncertain:
    """Read a DataArray, an array or a list of draws. A single number is a single draw."""
    from_plain_array = not isinstance(values, xr.DataArray)
    if isinstance(values, xr.DataArray):
        values = _in_order_of_drawing(values, what)
    draws = _finite_draws(values, what)
    return Uncertain(float(draws.mean()), draws, from_plain_array)


def _in_order_of_drawing(array: xr.DataArray, what: str) -> xr.DataArray:
    """The array with chain before draw, so that arrays from one posterior are flattened alike."""
    other_dims = [dim for dim in array.dims if dim not in DRAW_DIMS]
    if other_dims:
        raise ValueError(
            f"{what} has the dimension {listed(other_dims)}. Draws may have only 'chain', 'draw' or 'sample'; "
            "for a value per row, pass a Series."
        )
    return array.transpose(*DRAW_DIMS, missing_dims="ignore")


def _finite_draws(values: object, what: str) -> Floats:
    """A flat copy of `values`, which must be one or more finite numbers."""
    try:
        draws = np.array(values, float).ravel()
    except (TypeError, ValueError):
        draws = np.empty(0)
    if not len(draws) or not np.isfinite(draws).all():
        raise ValueError(f"{what} must have one or more draws, all of them finite numbers.")
    return draws
