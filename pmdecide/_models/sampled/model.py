"""A Gaussian or Student-t model whose posterior is known only through a sampler's draws."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, ClassVar, Self

import numpy as np
import pandas as pd
import xarray as xr

from pmdecide._data.dataset import Dataset, DataSource, DataSummary
from pmdecide._data.features import Block
from pmdecide._data.schema import Schema
from pmdecide._math.arrays import Floats, Ints
from pmdecide._math.bayes_rule import class_probabilities
from pmdecide._math.blocks import for_blocks, rows_per_block
from pmdecide._math.categorical import add_level_scores
from pmdecide._math.conjugate import Conjugate
from pmdecide._math.densities import Density
from pmdecide._math.drawn_predictive import DrawnPredictive
from pmdecide._math.noise import Noise
from pmdecide._math.parameters import Parameters
from pmdecide._models.base import ClassModel
from pmdecide._models.convergence import Chains, Sampler
from pmdecide._models.gaussian import stored
from pmdecide._models.gaussian.conjugate import ConjugateModel
from pmdecide._models.gaussian.learned import LearnedModel
from pmdecide._models.gaussian.leave_one_out import LeaveOneOutScorer, level_scores_left_out
from pmdecide._models.gaussian.model import GaussianDraws, with_scales
from pmdecide._models.gaussian.statistics import gather_statistics
from pmdecide._models.leave_one_out import LeaveOneOut, good_pareto_k
from pmdecide._models.proportions import default_prevalence
from pmdecide._models.registry import register
from pmdecide._models.sampled.importance import reweighted_log_density
from pmdecide._models.sampled.pymc_prior import PyMCPrior
from pmdecide._models.sampling import Sampling
from pmdecide._models.stored import Group
from pmdecide._models.stored_parts import common_fields
from pmdecide._models.tree import PosteriorVariable

if TYPE_CHECKING:
    import pymc as pm


@dataclass(frozen=True, eq=False)
class Trace:
    """What NUTS returned, in its `posterior` and `sample_stats`, and the signs that it did not converge.

    `other_groups` are those that the user asked the sampler for. They may speak of single rows, as a log
    likelihood does, so a saved fit goes without them.
    """

    posterior: xr.Dataset
    sample_stats: xr.Dataset
    troubles: tuple[str, ...]
    other_groups: Mapping[str, xr.Dataset] = field(default_factory=dict)

    @property
    def shape(self) -> tuple[int, int]:
        return self.posterior.sizes["chain"], self.posterior.sizes["draw"]


@register("sampled")
@dataclass(frozen=True, eq=False, kw_only=True)
class SampledModel(LearnedModel):
    """`parameters` are the draws of the `trace` as arrays, and `prior_lines` has the priors as text.

    `written` is what the user wrote in PyMC, if anything. `closed_form` is the same posterior exactly,
    where NUTS was asked to sample a conjugate model.
    """

    parameters: Parameters
    trace: Trace
    prior_lines: tuple[str, ...]
    written: PyMCPrior | None = None
    closed_form: Conjugate | None = None

    can_update: ClassVar[bool] = False

    @cached_property
    def _drawn_predictive(self) -> DrawnPredictive:
        return DrawnPredictive(self.parameters, self.covariance_type)

    @cached_property
    def predictive(self) -> Density:
        return self._drawn_predictive if self.closed_form is None else self.closed_form.predictive()

    @cached_property
    def typical(self) -> Parameters:
        if self.closed_form is not None:
            return self.closed_form.typical()
        return self._drawn_predictive.nearest.typical().with_nu(self._drawn_predictive.nu)

    def sample_parameters(self, n_draws: int, noise: Noise) -> Parameters:
        n_held = len(self.parameters)
        return (
            self.parameters if n_draws == n_held else self.parameters[np.arange(n_draws) * n_held // n_draws]
        )

    def draws(self, sampling: Sampling) -> "SampledDraws":
        return SampledDraws(self, sampling)

    def replicates(self, block: Block, prevalence: Floats | None = None) -> Floats | None:
        if self.closed_form is not None:
            return None
        x, codes = self.design.encode(block)
        scores = self._drawn_predictive.replicates(x)
        add_level_scores(scores, [levels.log_table[..., None] for levels in self.levels], codes)
        shares = self.prevalence.replicates if prevalence is None else prevalence
        scores = self.scaled_by_pattern(scores, Block(x, codes))
        return class_probabilities(scores, shares, self.calibration.inverse_temperature)

    @property
    def priors(self) -> list[str]:
        return list(self.prior_lines)

    @property
    def samplers(self) -> tuple[Sampler, ...]:
        return ("nuts",)

    def diagnostics(self) -> list[Chains]:
        return [Chains("nuts", self.trace.troubles)]

    @property
    def unconverged(self) -> tuple[str, ...]:
        return self.trace.troubles

    def leave_one_out(self, dataset: Dataset, progress_label: str | None = None) -> LeaveOneOut:
        """Importance sampling flatters the rows on which it fails. Those are scored under the conjugate prior.

        So are rows in groups, which are too large for importance sampling to take out.
        """
        pareto_k = None
        if self.closed_form is None and dataset.groups is None:
            scores, pareto_k = self._by_importance_sampling(dataset, progress_label)
            failed = np.flatnonzero(pareto_k > good_pareto_k(len(self.parameters)))
            if len(failed):
                scores[:, failed] = self._by_conjugate_prior(dataset, failed)
        else:
            scores = self._by_conjugate_prior(dataset, np.arange(len(dataset)))
        return LeaveOneOut.of(self.calibrated_scores(scores, dataset), self.prevalence, dataset, pareto_k)

    def _by_importance_sampling(self, dataset: Dataset, progress_label: str | None) -> tuple[Floats, Floats]:
        n_classes = len(self.classes)
        scores = np.empty((n_classes, len(dataset)))
        pareto_k = np.empty(len(dataset))
        predictive = self._drawn_predictive

        def score(part: slice) -> None:
            rows = dataset.labelled_block(part)
            x, codes = self.design.encode(rows.block)
            taken = dataset.taken[part]
            log_density, pareto_k[part] = reweighted_log_density(predictive, x, rows.labels, taken)
            scores[:, part] = log_density + level_scores_left_out(self.levels, codes, rows.labels, taken)

        block_size = rows_per_block(n_classes * len(self.parameters), 2**20, least=4)
        for_blocks(score, len(dataset), block_size, progress_label)
        return scores, pareto_k

    def _by_conjugate_prior(self, dataset: Dataset, rows: Ints) -> Floats:
        spec = self.spec
        statistics = self.statistics
        if self.typical.nu is not None and spec.correlated:
            spec = replace(spec, nu=float(self.typical.nu[0]))
            statistics, _ = gather_statistics(spec, dataset)
        return LeaveOneOutScorer(spec, statistics, self.levels, dataset, rows).log_likelihood(spec)

    def stand_in(self, source: DataSource, summary: DataSummary, sampling: Sampling) -> ClassModel:
        """The conjugate model with the same structure, tails and calibration."""
        spec = self.spec
        if self.typical.nu is not None and spec.correlated:
            spec = replace(spec, nu=float(self.typical.nu[0]))
        return ConjugateModel.fit(
            spec, source, summary, sampling, default_prevalence(summary), self.calibration
        )

    def pymc_model(self, rows: Callable[[], Dataset]) -> "pm.Model":
        from pmdecide._models.sampled.pymc_model import build_for_nuts

        written = {} if self.written is None else self.written.original()
        if not isinstance(written, Mapping):  # the user's own model
            return written
        parts = self.spec, self.statistics, self.prevalence, self.levels
        return build_for_nuts(*parts, rows(), written, self.heavy_tailed).model

    def to_stored(self) -> Group:
        """The child "trace" holds the sampler's own groups, which a file has at its root."""
        trace = {"posterior": Group.from_xarray(self.trace.posterior)}
        if self.trace.sample_stats:
            trace["sample_stats"] = Group.from_xarray(self.trace.sample_stats)
        children = {"draws": stored.parameters_to_stored(self.parameters), "trace": Group(children=trace)}
        if self.closed_form is not None:
            children["closed_form"] = stored.distribution_to_stored(self.closed_form)
        settings = {
            "priors": list(self.prior_lines),
            "troubles": list(self.trace.troubles),
            "written": None if self.written is None else self.written.text,
        }
        return super().to_stored() | Group(settings, children=children)

    @classmethod
    def from_stored(cls, group: Group, schema: Schema, classes: pd.Index) -> Self:
        parts = group.children
        trace = {name: child.to_xarray() for name, child in parts["trace"].children.items()}
        troubles = tuple(group.setting("troubles", list))
        written = group.optional_setting("written", str)
        return cls(
            **common_fields(group, schema, classes),
            covariance_type=stored.covariance_type_from_stored(group),
            prior=stored.prior_from_stored(parts["prior"]),
            statistics=stored.statistics_from_stored(parts["statistics"]),
            parameters=stored.parameters_from_stored(parts["draws"]),
            trace=Trace(trace["posterior"], trace.get("sample_stats", xr.Dataset()), troubles),
            prior_lines=tuple(group.setting("priors", list)),
            written=None if written is None else PyMCPrior(written),
            closed_form=stored.distribution_from_stored(parts["closed_form"])
            if "closed_form" in parts
            else None,
        )


class SampledDraws(GaussianDraws):
    """Its tree is the sampler's own."""

    model: SampledModel

    def variables(self) -> dict[str, PosteriorVariable]:
        posterior = self.model.trace.posterior
        variables = {}
        for name, draws in posterior.items():
            coords = {str(dim): draws[dim].to_numpy() for dim in draws.dims if dim not in ("chain", "draw")}
            variables[str(name)] = PosteriorVariable(coords, partial(flat_draws, draws))
        return variables

    def tree(self, names: Collection[str] | None = None) -> xr.DataTree:
        trace = self.model.trace
        posterior = trace.posterior if names is None else trace.posterior[list(names)]
        groups = {"posterior": posterior.copy(deep=True)}
        if trace.sample_stats:
            groups["sample_stats"] = trace.sample_stats.copy(deep=True)
        if names is None:
            groups |= {name: group.copy(deep=True) for name, group in trace.other_groups.items()}
        return with_scales(xr.DataTree.from_dict(groups), self.model.design)


def flat_draws(draws: xr.DataArray) -> Floats:
    """`(S, ...)`, chain after chain."""
    values = draws.transpose("chain", "draw", ...).to_numpy()
    return values.reshape(-1, *values.shape[2:])
