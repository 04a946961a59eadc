"""The default model."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar

from pmdecide._data.dataset import Dataset, DataSource, DataSummary
from pmdecide._math.blocks import blas_threads
from pmdecide._models.auto.candidate import Finishing
from pmdecide._models.auto.choosing import choose
from pmdecide._models.base import ClassModel, ModelSpec
from pmdecide._models.design import Design
from pmdecide._models.ensemble.model import Ensemble, value_range
from pmdecide._models.gaussian.validation import ValidationSample
from pmdecide._models.proportions import default_prevalence
from pmdecide._models.registry import register
from pmdecide._models.sampling import Sampling


@register("auto")
@dataclass(frozen=True)
class Auto(ModelSpec):
    """The default model: a weighted average of a few calibrated fits, with nothing to tune.

    The members are Gaussians that differ in their pooling, transform and tails; and, where one ellipsoid
    a class falls short, mixtures and regressions on kernel features. They are chosen and weighted by how
    well they predict the labels of rows left out; see `Fit.members`.

    Examples:
        >>> fit = pmd.fit(pmd.datasets.penguins(), "species", pmd.Auto())
        >>> round(sum(member.weight for member in fit.members), 6)
        1.0
    """

    _adapts: ClassVar[bool] = True
    _takes_unlabelled: ClassVar[bool] = True

    def _fit(self, source: DataSource, summary: DataSummary, sampling: Sampling) -> ClassModel:
        plain = Design.of_varying_columns(source.schema, summary)
        validation = ValidationSample.of(source, summary)
        prevalence = default_prevalence(summary)
        with blas_threads.borrowed():
            chosen, weights, patterns, factor = choose(plain, validation, sampling.progress_label("Fitting"))
            finishing = Finishing(source, summary, sampling, validation, prevalence, patterns, factor)
            members = [candidate.member(finishing) for candidate in chosen]
        return Ensemble.of(members, weights, value_range(summary, plain.numeric))

    def _fit_by_nuts(
        self, dataset: Dataset, summary: DataSummary, sampling: Sampling, options: Mapping[str, object]
    ) -> tuple[ClassModel, Sampling]:
        raise ValueError(
            "`Auto` averages several conjugate fits, and does not use NUTS. Name a model, as in "
            "`Gaussian('shared')`, or call `pm.sample(model=fit.members[0].model)` for one of its members."
        )
