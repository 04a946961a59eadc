"""A fitted mixture: several Gaussians for each class."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Self

import numpy as np
import pandas as pd

from pmdecide._data.concealing import concealed
from pmdecide._data.dataset import Dataset, DataSource, DataSummary, summarise_data
from pmdecide._data.features import Block
from pmdecide._data.folds import fold_numbers
from pmdecide._data.schema import Schema
from pmdecide._math.arrays import Floats, Ints
from pmdecide._math.blocks import progress
from pmdecide._math.calibration import Calibration
from pmdecide._math.categorical import add_level_scores
from pmdecide._models.base import ClassModel, Draws
from pmdecide._models.convergence import Chains, Sampler
from pmdecide._models.feature_density import FeatureDensity
from pmdecide._models.fold_models import FoldModels
from pmdecide._models.gaussian.statistics import Effort
from pmdecide._models.leave_one_out import LeaveOneOut
from pmdecide._models.mixture import stored, wording
from pmdecide._models.mixture.concealing import concealed_modes
from pmdecide._models.mixture.density import MixtureDensity
from pmdecide._models.mixture.draws import MixtureDraws
from pmdecide._models.mixture.gibbs import GibbsSampler, gibbs_troubles
from pmdecide._models.mixture.member_spec import MixtureSpec
from pmdecide._models.mixture.modes import find_modes, refined, sample_to_climb_on
from pmdecide._models.mixture.posterior import MixturePosterior
from pmdecide._models.pattern_calibration import Deferred
from pmdecide._models.proportions import Proportions, default_prevalence, observed_prevalence
from pmdecide._models.registry import register
from pmdecide._models.sampling import Sampling
from pmdecide._models.stored import Group
from pmdecide._models.stored_parts import common_fields

if TYPE_CHECKING:
    import pymc as pm

# More folds come nearer to leaving out one row; large tables do as well with few.
_FOLDS = 10
_FOLDS_FOR_MANY_ROWS = 5
_MANY_ROWS = 1000


@register("mixture")
@dataclass(frozen=True, eq=False, kw_only=True)
class MixtureModel(ClassModel):
    """The design matrix is a mixture of normals given the class, and each factor is independent of it."""

    posterior: MixturePosterior
    n_starts: int
    effort: Effort

    @classmethod
    def fit(
        cls,
        spec: MixtureSpec,
        source: DataSource,
        summary: DataSummary,
        sampling: Sampling,
        prevalence: Proportions,
        calibration: Calibration,
        start: "MixtureModel | None" = None,
    ) -> Self:
        """EM's first start grows from the best mode of `start`, which has the same design and covariance type.

        The Gibbs sampler waits until draws are first asked for.
        """
        sample = sample_to_climb_on(source, summary)
        rows = spec.rows(sample.labelled_block()).distinct()
        modes = find_modes(spec, rows, None if start is None else start.posterior.modes[0])
        sampler = GibbsSampler(spec.prior, modes, rows, sampling)
        posterior = MixturePosterior(spec.prior, modes, Deferred(sampler.run) if sampler.is_needed else None)
        if len(sample) < len(source):
            modes = refined(spec, modes, source, sampling.progress_label("Fitting"))
            posterior = posterior.moved_to(modes)
        return cls(
            classes=source.classes,
            design=spec.design,
            prevalence=prevalence,
            levels=spec.levels(summary),
            calibration=calibration,
            posterior=replace(posterior, modes=concealed_modes(modes, rows, spec.prior)),
            n_starts=spec.n_starts,
            effort=spec.effort,
        )

    @property
    def spec(self) -> MixtureSpec:
        """What would make it again from other rows."""
        n_components = self.posterior.modes[0].n_components
        return MixtureSpec(self.design, n_components, self.posterior.prior, self.n_starts, self.effort)

    def log_score(self, encoded: Block) -> Floats:
        scores = self.posterior.log_density(encoded.numbers)
        return add_level_scores(scores, [levels.log_table for levels in self.levels], encoded.codes)

    @property
    def component_classes(self) -> Ints:
        return self.posterior.classes

    @property
    def component_lines(self) -> list[str]:
        return wording.component_lines(self.posterior, self.design, self.classes)

    def component_shares(self, block: Block) -> Floats:
        return self.posterior.component_shares(self.design.matrix(block))

    def draws(self, sampling: Sampling) -> Draws:
        return MixtureDraws(self, self.posterior, sampling)

    @cached_property
    def density(self) -> FeatureDensity:
        return MixtureDensity(self, self.posterior)

    def leave_one_out(self, dataset: Dataset, progress_label: str | None = None) -> LeaveOneOut:
        """A row helped to form the components, so it is held out of new fits, a fold at a time."""
        if self.posterior.is_known:
            scores = self.log_score(self.design.encode(dataset.rows.block()))
        else:
            n_folds = _FOLDS if len(dataset) <= _MANY_ROWS else _FOLDS_FOR_MANY_ROWS
            scores = FoldFits.of(self.spec, dataset, n_folds, progress_label=progress_label).log_likelihood()
        return LeaveOneOut.of(self.calibrated_scores(scores, dataset), self.prevalence, dataset)

    @property
    def assumptions(self) -> str:
        return wording.assumptions(self.posterior, self.design, self.classes, self.calibration)

    @property
    def priors(self) -> list[str]:
        return wording.prior_lines(self.posterior.prior)

    @property
    def samplers(self) -> tuple[Sampler, ...]:
        if self.posterior.is_known:
            return ()
        return ("exact",) if self.posterior.moves is None else ("gibbs",)

    def diagnostics(self) -> list[Chains]:
        posterior = self.posterior
        if posterior.moves is None:
            return []
        return [Chains("gibbs", gibbs_troubles(posterior.prior, posterior.modes, posterior.moves.get()))]

    def updated(self, more: DataSource, summary: DataSummary, sampling: Sampling) -> Self:
        """The new rows join the components that there are, and the earlier ones stay where they were."""
        label = sampling.progress_label("Fitting")
        modes = refined(self.spec, self.posterior.modes, more, label, keep_their_rows=True)
        return replace(
            self,
            prevalence=self.prevalence.given(summary.label_counts),
            levels=self.spec.levels(summary),
            posterior=self.posterior.moved_to(modes),
        ).without_rows()

    def plug_in(self, summary: DataSummary) -> Self:
        """The centre of the best mode, since a mixture's likelihood has no maximum."""
        return replace(
            self,
            prevalence=observed_prevalence(summary),
            levels=tuple(Proportions(levels.mean) for levels in self.levels),
            calibration=Calibration(self.calibration.inverse_temperature),
            posterior=self.posterior.plug_in(),
        )

    def without_rows(self) -> Self:
        if self.posterior.moves is not None:
            self.posterior.moves.get()
        return super().without_rows()

    def pymc_model(self, rows: Callable[[], Dataset]) -> "pm.Model":
        from pmdecide._models.mixture.pymc_model import build_model

        return build_model(self, self.posterior, rows())

    def to_stored(self) -> Group:
        settings = {
            "starts": self.n_starts,
            "iterations": self.effort.iterations,
            "tolerance": self.effort.tolerance,
        }
        return super().to_stored() | Group(settings) | stored.posterior_to_stored(self.posterior)

    @classmethod
    def from_stored(cls, group: Group, schema: Schema, classes: pd.Index) -> Self:
        return cls(
            **common_fields(group, schema, classes),
            posterior=stored.posterior_from_stored(group),
            n_starts=group.setting("starts", int),
            effort=Effort(group.setting("iterations", int), group.setting("tolerance", float)),
        )


class FoldFits(FoldModels[MixtureModel]):
    """A mixture for each fold."""

    @classmethod
    def of(
        cls,
        spec: MixtureSpec,
        dataset: Dataset,
        n_folds: int,
        like: "FoldFits | None" = None,
        progress_label: str | None = None,
    ) -> Self:
        """`like` has the same rows, design and covariance type. It lends its folds, and gives each its start."""
        numbers = fold_numbers(dataset, n_folds) if like is None else like.folds
        occupied, folds = np.unique(numbers, return_inverse=True)
        quiet = Sampling(progressbar=False)
        models = []
        for fold in progress(range(len(occupied)), len(occupied), progress_label):
            others = dataset.take(np.flatnonzero(folds != fold))
            others, summary, _ = concealed(others, summarise_data(others), adapts=False)
            start = None if like is None else like.models[fold]
            prevalence = default_prevalence(summary)
            models.append(MixtureModel.fit(spec, others, summary, quiet, prevalence, Calibration(), start))
        return cls(dataset, folds, tuple(models))
