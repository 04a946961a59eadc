"""A Gaussian model under a conjugate prior."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Self

import numpy as np
import pandas as pd

from pmdecide._data.dataset import Dataset, DataSource, DataSummary
from pmdecide._data.schema import Schema
from pmdecide._math.arrays import Floats, Precision
from pmdecide._math.calibration import Calibration
from pmdecide._math.conjugate import Conjugate, NormalWishart
from pmdecide._math.densities import Density
from pmdecide._math.imputations import Imputations
from pmdecide._math.joint_draws import DrawnDensity
from pmdecide._math.moments import Moments
from pmdecide._math.noise import Noise
from pmdecide._math.parameters import Parameters
from pmdecide._math.rowwise_draws import RowwiseDensity, recombined_density
from pmdecide._models.convergence import Chains, Sampler
from pmdecide._models.gaussian import stored, wording
from pmdecide._models.gaussian.gibbs import GibbsSampler, gibbs_troubles, missing_cells_matter
from pmdecide._models.gaussian.learned import LearnedModel
from pmdecide._models.gaussian.leave_one_out import LeaveOneOutScorer
from pmdecide._models.gaussian.member_spec import MemberSpec
from pmdecide._models.gaussian.priors import PooledPrior
from pmdecide._models.gaussian.statistics import FULL_EFFORT, Effort, Statistics, gather_statistics
from pmdecide._models.leave_one_out import LeaveOneOut
from pmdecide._models.proportions import Proportions
from pmdecide._models.registry import register
from pmdecide._models.sampling import Sampling
from pmdecide._models.stored import Group
from pmdecide._models.stored_parts import common_fields

if TYPE_CHECKING:
    import pymc as pm


@register("conjugate")
@dataclass(frozen=True, eq=False, kw_only=True)
class ConjugateModel(LearnedModel):
    """`posterior` is exact if the rows hide nothing. Otherwise it is EM's conjugate approximation.

    With missing cells, `gibbs` holds the exact posterior, or the sampler that will find it when draws
    are first asked for. `quadrature` then holds the weights of that posterior's own predictive, unless
    the approximation's is as good.
    """

    posterior: Conjugate
    nu: float | None = None
    gibbs: Imputations | GibbsSampler | None = None
    quadrature: Floats | None = None

    @classmethod
    def fit(
        cls,
        spec: MemberSpec,
        source: DataSource,
        summary: DataSummary,
        sampling: Sampling,
        prevalence: Proportions,
        calibration: Calibration,
        start: Moments | None = None,
        effort: Effort = FULL_EFFORT,
        earlier: Statistics | None = None,
    ) -> Self:
        """The last three arguments go to `gather_statistics`."""
        statistics, held = gather_statistics(
            spec, source, sampling.progress_label("Fitting"), start, effort, earlier
        )
        lacked_by_few = spec.design.lacked_by_few(summary)
        if spec.nu is None:  # hidden scales change the weight of every row, which is cover enough
            statistics = statistics.concealing(lacked_by_few)
        if isinstance(
            spec.prior, PooledPrior
        ):  # a named model stays as in its textbook, and refuses to be saved
            statistics = statistics.decorrelated(spec.design.isolating(summary), spec)
        if spec.covariance_type == "shared" and len(spec.design.indicators):
            statistics = statistics.with_shared_scatter()
        posterior = statistics.posterior(spec)
        sampler = None if held is None else GibbsSampler.plan(spec, statistics, held, sampling)
        quadrature = None
        if sampler is not None:
            sampler = replace(sampler, needs_decoys=bool(lacked_by_few.any()))
            assert isinstance(posterior, NormalWishart)
            if missing_cells_matter(statistics, posterior, calibration.inverse_temperature):
                quadrature = sampler.imputations.quadrature(posterior, spec.nu)
        return cls(
            classes=source.classes,
            design=spec.design,
            prevalence=prevalence,
            levels=spec.levels(summary),
            calibration=calibration,
            covariance_type=spec.covariance_type,
            prior=spec.prior,
            statistics=statistics,
            posterior=posterior,
            nu=spec.nu,
            gibbs=sampler,
            quadrature=quadrature,
        )

    @property
    def spec(self) -> MemberSpec:
        return MemberSpec(self.covariance_type, self.design, self.prior, self.nu)

    @property
    def imputations(self) -> Imputations | None:
        return self.gibbs.imputations if isinstance(self.gibbs, GibbsSampler) else self.gibbs

    @cached_property
    def predictive(self) -> Density:
        if self.quadrature is None or self.imputations is None:
            return self.posterior.predictive(self.nu)
        return self.imputations.predictive(self.quadrature, self.nu)

    @cached_property
    def typical(self) -> Parameters:
        return self.posterior.typical().with_nu(self.nu)

    def sample_parameters(self, n_draws: int, noise: Noise) -> Parameters:
        posterior = self.posterior if self.imputations is None else self.imputations
        return posterior.sample(n_draws, noise).with_nu(self.nu)

    def rowwise_density(self, n_draws: int, noise: Noise, precision: Precision) -> DrawnDensity:
        if isinstance(self.posterior, NormalWishart):
            return RowwiseDensity(self.posterior, self.nu, n_draws, noise, precision)
        return recombined_density(self.posterior, n_draws, noise, precision)

    @property
    def priors(self) -> list[str]:
        if not self.design.size:
            return []
        prior = self.spec.resolved_prior(self.statistics.data_scale)
        return [wording.spread_prior_line(prior), wording.mean_prior_line(prior)]

    @property
    def samplers(self) -> tuple[Sampler, ...]:
        if self.gibbs is not None:
            return ("gibbs",)
        return ("approximate",) if self.statistics.hides_something else ("exact",)

    def diagnostics(self) -> list[Chains]:
        return [] if self.imputations is None else [Chains("gibbs", gibbs_troubles(self.imputations))]

    def leave_one_out(self, dataset: Dataset, progress_label: str | None = None) -> LeaveOneOut:
        scorer = LeaveOneOutScorer(self.spec, self.statistics, self.levels, dataset, np.arange(len(dataset)))
        scores = self.calibrated_scores(scorer.log_likelihood(self.spec), dataset)
        return LeaveOneOut.of(scores, self.prevalence, dataset)

    def updated(self, more: DataSource, summary: DataSummary, sampling: Sampling) -> Self:
        prevalence = self.prevalence.given(summary.label_counts)
        model = self.fit(
            self.spec, more, summary, sampling, prevalence, self.calibration, earlier=self.statistics
        )
        counts = [summary.level_counts[column] for column in self.design.factors]
        own_shares = map(summary.own_shares, self.design.factors)
        levels = tuple(map(Proportions.given, self.levels, counts, own_shares))
        if self.pattern_calibration is not None:
            self.pattern_calibration.factors.get()  # so that the result holds no earlier rows
        return replace(model, levels=levels, pattern_calibration=self.pattern_calibration)

    def without_rows(self) -> Self:
        model = super().without_rows()
        return replace(model, gibbs=self.imputations) if isinstance(self.gibbs, GibbsSampler) else model

    def pymc_model(self, rows: Callable[[], Dataset]) -> "pm.Model":
        from pmdecide._models.gaussian.pymc_model import build_model

        return build_model(self.spec, self.statistics, self.prevalence, self.levels, rows()).model

    def to_stored(self) -> Group:
        children = {"posterior": stored.distribution_to_stored(self.posterior)}
        if self.imputations is not None:
            children["completions"] = stored.imputations_to_stored(self.imputations, self.quadrature)
        return super().to_stored() | Group({"nu": self.nu}, children=children)

    @classmethod
    def from_stored(cls, group: Group, schema: Schema, classes: pd.Index) -> Self:
        parts = group.children
        imputations = quadrature = None
        if "completions" in parts:
            imputations, quadrature = stored.imputations_from_stored(parts["completions"])
        return cls(
            **common_fields(group, schema, classes),
            covariance_type=stored.covariance_type_from_stored(group),
            prior=stored.prior_from_stored(parts["prior"]),
            statistics=stored.statistics_from_stored(parts["statistics"]),
            posterior=stored.distribution_from_stored(parts["posterior"]),
            nu=group.optional_setting("nu", float),
            gibbs=imputations,
            quadrature=quadrature,
        )
