"""Which models have which closed forms, and the draws that those are computed from."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from pmdecide._data.labels import read_prevalence
from pmdecide._data.levels import positions
from pmdecide._decisions.problem import Problem
from pmdecide._math.arrays import Floats
from pmdecide._math.parameters import Parameters
from pmdecide._messages import listed, quoted
from pmdecide._models.base import Outline
from pmdecide._models.fitted import FittedModel
from pmdecide._models.gaussian.model import GaussianDraws, GaussianModel
from pmdecide._models.predictions import ModelPredictions
from pmdecide._models.sampling import refuse_too_many


def gaussian_draws(fitted: FittedModel) -> GaussianDraws:
    """The draws of a fit that has passed `require`, and so is one Gaussian model."""
    (draws,) = fitted.draws.members
    assert isinstance(draws, GaussianDraws)
    return draws


def gaussian(fitted: FittedModel) -> GaussianModel:
    return gaussian_draws(fitted).model


def outline(fitted: FittedModel) -> Outline:
    density = fitted.model.density
    if density is None:
        raise ValueError("This model has no density of the features, so it cannot be shown along them.")
    return density.outline


def prevalence_source(problem: Problem) -> str:
    """Where the prevalence that decisions assume comes from, to follow the word "as"."""
    predictions = problem.predictions
    given = (
        problem.prevalence is None and isinstance(predictions, ModelPredictions) and predictions.fitted.known
    )
    return "given" if given else problem.assumed.source


def stated_shares(fitted: FittedModel, prevalence: Any) -> Floats | None:
    return None if prevalence is None else read_prevalence(prevalence, fitted.classes)


def class_position(fitted: FittedModel, label: Hashable) -> int:
    (position,) = positions([label], fitted.classes)
    if position < 0:
        raise ValueError(f"There is no class {quoted(label)}; the classes are {listed(fitted.classes)}.")
    return int(position)


def departures(fitted: FittedModel) -> dict[str, str]:
    """The ways in which a model is not one normal density per class in the user's units."""
    members = fitted.model.members
    if len(members) > 1:
        return {"average": f"averages {len(members)} members"}
    (member,) = members
    if not isinstance(member, GaussianModel):
        return {"average": "is not one Gaussian for each class"}
    found = {
        "indicators": (len(member.design.indicators) > 0, "treats categories as 0/1 numbers"),
        "transform": (member.design.transform is not None, "transforms its features"),
        "tails": (member.heavy_tailed, "has Student-t classes"),
        "temper": (member.calibration.inverse_temperature != 1, "tempers its likelihood"),
    }
    return {name: words for name, (present, words) in found.items() if present}


def require(fitted: FittedModel, what: str, allowed: tuple[str, ...], instead: str) -> None:
    """Refuse `what` unless the model departs from the textbook's only in the `allowed` ways."""
    if obstacles := [words for name, words in departures(fitted).items() if name not in allowed]:
        raise ValueError(
            f"This model has no closed form for {what}: it {', and it '.join(obstacles)}. Fit a plain "
            f"`Gaussian(...)` for that, or use {instead}."
        )


def refuse_too_large(numbers: int, what: str, remedy: str) -> None:
    refuse_too_many(numbers, f"The draws of {what}", remedy)


def refuse_large_matrices(fitted: FittedModel, what: str, per_draw: int = 1) -> None:
    numbers = per_draw * fitted.sampling.size * len(fitted.schema.numeric) ** 2
    refuse_too_large(numbers, what, "Use `.plug_in()`, or fit with fewer draws.")


@dataclass(frozen=True, eq=False)
class Draws:
    """Joint draws of a lone member: `prevalence` is `(K, S)`, each of `tables` `(K, L, S)`, `temper` `(S,)`."""

    parameters: Parameters
    prevalence: Floats
    tables: list[Floats]
    temper: Floats
    shape: tuple[int, int]

    @classmethod
    def of(cls, fitted: FittedModel, prevalence: Any = None, most: float = np.inf) -> Self:
        """All draws, or about `most` of them, evenly spaced in each chain."""
        fitted.warn_if_unconverged()
        sampling, stated = fitted.sampling, stated_shares(fitted, prevalence)
        step = max(1, int(np.ceil(sampling.size / most)))
        kept = np.arange(sampling.size).reshape(sampling.shape)[:, ::step]
        which = slice(None) if step == 1 else kept.ravel()
        draws = gaussian_draws(fitted)
        shares = draws.prevalence[:, which] if stated is None else np.tile(stated[:, None], kept.size)
        tables = [draws.levels(j)[..., which] for j in range(len(draws.model.levels))]
        return cls(draws.parameters[which], shares, tables, draws.inverse_temperature[which], kept.shape)


def feature_index(names: Any) -> pd.Index:
    return pd.Index(list(names), tupleize_cols=False)


def normal_draws(fitted: FittedModel, what: str, prevalence: Any = None) -> Draws:
    """The draws of a model whose classes are normal in the user's units, for work with whole matrices."""
    require(fitted, what, ("temper",), "`plots.fisher_plane` or `plots.decision_regions` to see this one")
    if not gaussian(fitted).design.size:
        raise ValueError(f"This model uses no numeric features, which {what} would need.")
    refuse_large_matrices(fitted, what, 1 if gaussian(fitted).spec.pooling == 1 else len(fitted.classes))
    return Draws.of(fitted, prevalence)
