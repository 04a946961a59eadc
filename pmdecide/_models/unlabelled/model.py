"""A Gaussian model that was fitted to labelled and unlabelled rows."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Self

import numpy as np
import pandas as pd
import xarray as xr

from pmdecide._data.coordinates import coordinate
from pmdecide._data.dataset import Dataset, DataSource, DataSummary
from pmdecide._data.schema import Schema
from pmdecide._math.arrays import Floats, Ints, Precision
from pmdecide._math.calibration import Calibration
from pmdecide._math.joint_draws import DrawnDensity, joint_density
from pmdecide._math.noise import Noise
from pmdecide._math.parameters import Parameters
from pmdecide._models.convergence import GIBBS_LIMITS, Chains, Sampler, convergence_troubles
from pmdecide._models.gaussian import stored
from pmdecide._models.gaussian.conjugate import ConjugateModel
from pmdecide._models.gaussian.model import GaussianDraws
from pmdecide._models.leave_one_out import LeaveOneOut
from pmdecide._models.proportions import Proportions
from pmdecide._models.registry import register
from pmdecide._models.sampling import Sampling
from pmdecide._models.stored import Group, Json, Variable
from pmdecide._models.tree import PosteriorVariable
from pmdecide._models.unlabelled import gibbs
from pmdecide._models.unlabelled.em import Evidence
from pmdecide._models.unlabelled.folds import Folds, as_if_labelled
from pmdecide._models.unlabelled.modes import mode_at
from pmdecide._models.unlabelled.rows import EncodedRows

if TYPE_CHECKING:
    import pymc as pm

_FOLDS = 10  # each loses a tenth of the labels, and costs a run of EM


@register("semi_supervised")
@dataclass(frozen=True, eq=False, kw_only=True)
class SemiSupervisedModel(ConjugateModel):
    """The unlabelled rows' likelihood is raised to a `power`, and they have the `weight` of so many rows.

    A model that is `trusted` to be right has sought their best mode.
    `sampled` are the Gibbs sampler's draws, and `mix` `(J, K)` its draws of the unlabelled rows' shares of
    the classes. `posterior` serves only for the predictive: it is given the sampler's mean completion, and
    so has the mean and the covariance of the sampler's own.
    """

    power: float
    trusted: bool
    weight: float
    sampled: Parameters
    mix: Floats

    @classmethod
    def of(
        cls,
        evidence: Evidence,
        summary: DataSummary,
        sampling: Sampling,
        prevalence: Proportions,
        calibration: Calibration,
        *,
        power: float,
        trusted: bool,
    ) -> Self:
        lacked_by_few = evidence.spec.design.lacked_by_few(summary)
        evidence = replace(evidence, statistics=evidence.statistics.concealing(lacked_by_few))
        draws, totals, weight = gibbs.sample(
            evidence, mode_at(evidence, power, trusted), power, trusted, sampling
        )
        model = as_if_labelled(evidence, totals)
        level_draws = evidence.by_factor(np.moveaxis(draws.levels, 0, -1))
        levels = [replace(shares, draws=own) for shares, own in zip(model.levels, level_draws, strict=True)]
        inherited = replace(model, prevalence=prevalence, levels=tuple(levels), calibration=calibration)
        return cls(
            **vars(inherited),
            power=power,
            trusted=trusted,
            weight=weight,
            sampled=draws.parameters,
            mix=draws.mix,
        )

    @property
    def unlabelled_weight(self) -> float:
        return self.weight

    @property
    def assumptions(self) -> str:
        count = "in full" if self.power == 1 else f"{self.power:.1%} each"
        return f"{super().assumptions}; unlabelled rows count {count}"

    @property
    def priors(self) -> list[str]:
        return [*super().priors, "the unlabelled rows' own mix of classes ~ Dirichlet(1)"]

    @property
    def samplers(self) -> tuple[Sampler, ...]:
        return ("gibbs",)

    def spread_over(self, n_draws: int) -> Ints:
        """Which of the sampler's draws stands for each of so many, as in `Proportions.sample`."""
        return np.arange(n_draws) * len(self.sampled) // n_draws

    def sample_parameters(self, n_draws: int, noise: Noise) -> Parameters:
        return self.sampled[self.spread_over(n_draws)]

    def rowwise_density(self, n_draws: int, noise: Noise, precision: Precision) -> DrawnDensity:
        density = joint_density(self.sampled, precision)
        which = self.spread_over(n_draws)
        return lambda x: density(x).take(which, axis=-1)

    def draws(self, sampling: Sampling) -> "SemiSupervisedDraws":
        return SemiSupervisedDraws(self, sampling)

    def diagnostics(self) -> list[Chains]:
        drawn = {"mean": self.sampled.mean, "sd": self.sampled.sd, "unlabelled_prevalence": self.mix}
        n_draws = len(self.mix) // gibbs.CHAINS
        variables = {
            name: (("chain", "draw", f"{name}_entry"), values.reshape(gibbs.CHAINS, n_draws, -1))
            for name, values in drawn.items()
            if values.size
        }
        return [Chains("gibbs", convergence_troubles(xr.Dataset(variables), limits=GIBBS_LIMITS))]

    def leave_one_out(self, dataset: Dataset, progress_label: str | None = None) -> LeaveOneOut:
        folds = Folds.of(self.spec, dataset, self.levels, EncodedRows.of(dataset, self.design), _FOLDS)
        scores = folds.fitted(self.power, self.trusted, progress_label).log_likelihood()
        return LeaveOneOut.of(self.calibrated_scores(scores, dataset), self.prevalence, dataset)

    def updated(self, more: DataSource, summary: DataSummary, sampling: Sampling) -> Self:
        raise TypeError(
            "New labels change what the `unlabelled` rows say, and not all the rows are at hand to start afresh. "
            "Call `fit` on all the rows, with `unlabelled=`."
        )

    def pymc_model(self, rows: Callable[[], Dataset]) -> "pm.Model":
        from pmdecide._models.unlabelled.pymc_model import build_model

        return build_model(self.spec, self.statistics, self.prevalence, self.levels, rows(), self.power)

    def to_stored(self) -> Group:
        settings: dict[str, Json] = {
            "power": float(self.power),
            "trusted": self.trusted,
            "weight": float(self.weight),
        }
        unlabelled = Group(settings, {"prevalence": Variable(("sample", "class"), self.mix)})
        children = {"draws": stored.parameters_to_stored(self.sampled), "unlabelled": unlabelled}
        return super().to_stored() | Group(children=children)

    @classmethod
    def from_stored(cls, group: Group, schema: Schema, classes: pd.Index) -> Self:
        unlabelled = group.children["unlabelled"]
        return cls(
            **vars(ConjugateModel.from_stored(group, schema, classes)),
            power=unlabelled.setting("power", float),
            trusted=unlabelled.setting("trusted", bool),
            weight=unlabelled.setting("weight", float),
            sampled=stored.parameters_from_stored(group.children["draws"]),
            mix=unlabelled.array("prevalence", "sample", "class"),
        )


class SemiSupervisedDraws(GaussianDraws):
    model: SemiSupervisedModel

    def parameter_variables(self) -> dict[str, PosteriorVariable]:
        model = self.model
        mix = PosteriorVariable(
            {"class": coordinate(model.classes)}, lambda: model.mix[model.spread_over(self.sampling.size)]
        )
        return super().parameter_variables() | {"unlabelled_prevalence": mix}
