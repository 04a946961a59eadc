"""The draws that closed forms are computed from."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from pmdecide._math.arrays import Floats
from pmdecide._math.parameters import Parameters
from pmdecide._models.fitted import FittedModel
from pmdecide._theory.arguments import stated_shares
from pmdecide._theory.labelled import DrawShape
from pmdecide._theory.scope import (
    Departure,
    outline,
    parameter_draws,
    refuse_large_matrices,
    require_closed_form,
    sole_draws,
)
from pmdecide._types import ByLabel


@dataclass(frozen=True, eq=False)
class ThinnedDraws:
    """A selection from a Gaussian model's `Draws`, as arrays, with any stated prevalence in place of its own."""

    parameters: Parameters
    prevalence: Floats  # (K, S)
    level_tables: list[Floats]  # P(level | class), (K, L, S) for each factor
    inverse_temperature: Floats  # (S,)
    shape: DrawShape

    @classmethod
    def of(cls, fitted: FittedModel, prevalence: ByLabel[float] | None, most: float = np.inf) -> Self:
        """All draws, or about `most` of them, evenly spaced in each chain."""
        fitted.warn_if_unconverged()
        shares = stated_shares(fitted, prevalence)
        sampling = fitted.sampling
        step = max(1, int(np.ceil(sampling.size / most)))
        kept_by_chain = np.arange(sampling.size).reshape(sampling.shape)[:, ::step]
        n_chains, n_per_chain = kept_by_chain.shape
        kept = slice(None) if step == 1 else kept_by_chain.ravel()  # a slice copies nothing

        draws = sole_draws(fitted)
        n_kept = kept_by_chain.size
        return cls(
            parameters=parameter_draws(fitted)[kept],
            prevalence=draws.prevalence[:, kept] if shares is None else np.tile(shares[:, None], n_kept),
            level_tables=[draws.levels(factor)[..., kept] for factor in range(len(draws.model.levels))],
            inverse_temperature=draws.inverse_temperature[kept],
            shape=None if fitted.known else (n_chains, n_per_chain),
        )

    def __len__(self) -> int:
        return len(self.parameters)


def normal_draws(fitted: FittedModel, what: str, prevalence: ByLabel[float] | None = None) -> ThinnedDraws:
    """All draws of a model whose classes are normal in the user's units, for work with whole matrices."""
    instead = "`plots.fisher_plane` or `plots.decision_regions` to see this one"
    require_closed_form(fitted, what, {Departure.CALIBRATION}, instead)
    design, typical = outline(fitted)
    if not design.size:
        raise ValueError(f"This model uses no numeric features, which {what} would need.")
    refuse_large_matrices(fitted, what, matrices_per_draw=1 if typical.shared else len(fitted.classes))
    return ThinnedDraws.of(fitted, prevalence)
