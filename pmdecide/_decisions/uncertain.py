"""Numbers that the user is unsure of, given as draws or as a PyMC distribution."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import xarray as xr

from pmdecide._math.arrays import Floats
from pmdecide._messages import listed

DRAWS = 4000

# By the package that their type comes from. The fronts fill this in, as this layer may not know PyMC.
samplers: dict[str, Callable[[Mapping[str, Any]], list["Uncertain"]]] = {}


@dataclass(frozen=True, eq=False)
class Uncertain:
    """`bare` draws came in an array that does not say that they are draws."""

    mean: float
    draws: Floats
    bare: bool = False

    @classmethod
    def of(cls, values: Any, what: str, mean: float | None = None, bare: bool = False) -> Self:
        try:
            draws = np.array(values, float).ravel()
        except (TypeError, ValueError):
            draws = np.empty(0)
        if not len(draws) or not np.isfinite(draws).all():
            raise ValueError(f"{what} must have one or more draws, all of them finite numbers.")
        return cls(float(draws.mean()) if mean is None else mean, draws, bare)

    def __neg__(self) -> Self:
        return type(self)(-self.mean, -self.draws, self.bare)

    def __str__(self) -> str:
        return f"{self.mean:.4g} ± {self.draws.std():.2g}"


def _package(value: Any) -> str:
    return type(value).__module__.partition(".")[0]


def is_uncertain(value: Any) -> bool:
    return _package(value) in samplers or (
        isinstance(value, list | tuple | np.ndarray | xr.DataArray) and getattr(value, "ndim", 1) > 0
    )


def read_uncertain(values: Mapping[str, Any]) -> list[Uncertain]:
    """Keys name the values in errors."""
    found: dict[str, Uncertain] = {}
    for package, sample in samplers.items():
        if own := {what: value for what, value in values.items() if _package(value) == package}:
            found |= dict(zip(own, sample(own), strict=True))
    return [found.get(what) or _from_draws(value, what) for what, value in values.items()]


def _from_draws(values: Any, what: str) -> Uncertain:
    if not isinstance(values, xr.DataArray):
        return Uncertain.of(values, what, bare=True)
    if others := [dim for dim in values.dims if dim not in ("chain", "draw", "sample")]:
        raise ValueError(
            f"{what} has the dimension {listed(others)}. Draws may have only 'chain', 'draw' or 'sample'; "
            "for a value per row, pass a Series."
        )
    return Uncertain.of(values.transpose(*sorted(values.dims, key=str)), what)


def paired(draws: Floats, n_draws: int) -> Floats:
    """`n_draws` along the last axis. Sets of one length stay paired by position; others are shuffled."""
    size = draws.shape[-1]
    if n_draws % size == 0:
        return np.tile(draws, n_draws // size)
    return draws[..., np.resize(np.random.default_rng(size).permutation(size), n_draws)]
