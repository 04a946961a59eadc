"""Leaving labelled rows out of a fit with unlabelled ones.

A label helps to say which class each unlabelled row is in, and taking its row out of the sums would leave
that help in. So each fold is fitted from the start, without its labels.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from pmdecide._data.dataset import Dataset, summarise_data
from pmdecide._data.folds import fold_numbers
from pmdecide._math.arrays import Floats, Ints
from pmdecide._math.blocks import progress
from pmdecide._models.fold_models import FoldModels
from pmdecide._models.gaussian.conjugate import ConjugateModel
from pmdecide._models.gaussian.member_spec import MemberSpec
from pmdecide._models.gaussian.statistics import Statistics
from pmdecide._models.proportions import Proportions
from pmdecide._models.unlabelled.em import Evidence, Totals
from pmdecide._models.unlabelled.modes import mode_at
from pmdecide._models.unlabelled.rows import EncodedRows

FOLDS_FOR_CHOOSING = 5  # each costs a run of EM


@dataclass(frozen=True, eq=False)
class Folds:
    """The `evidence` outside each fold of `dataset`. `numbers` `(n,)` name each labelled row's fold."""

    dataset: Dataset
    numbers: Ints
    evidence: tuple[Evidence, ...]

    @classmethod
    def of(
        cls,
        spec: MemberSpec,
        dataset: Dataset,
        levels: tuple[Proportions, ...],
        rows: EncodedRows,
        n_folds: int,
    ) -> Self:
        """`levels` lend their priors."""
        occupied, numbers = np.unique(fold_numbers(dataset, n_folds), return_inverse=True)
        parts = [dataset.take(np.flatnonzero(numbers != fold)) for fold in range(len(occupied))]
        evidence = [Evidence.of(spec, part, labelled_levels(levels, spec, part), rows) for part in parts]
        return cls(dataset, numbers, tuple(evidence))

    def under(self, spec: MemberSpec) -> Self:
        return replace(self, evidence=tuple(evidence.under(spec) for evidence in self.evidence))

    def fitted(
        self, power: float, trusted: bool, progress_label: str | None = None
    ) -> FoldModels[ConjugateModel]:
        """The arguments are as in `mode_at`."""
        folds = progress(self.evidence, len(self.evidence), progress_label)
        return self.models([mode_at(evidence, power, trusted) for evidence in folds])

    def models(self, modes: Iterable[Totals]) -> FoldModels[ConjugateModel]:
        """Given each fold's mode."""
        return FoldModels(self.dataset, self.numbers, tuple(map(as_if_labelled, self.evidence, modes)))


def labelled_levels(
    levels: tuple[Proportions, ...], spec: MemberSpec, dataset: Dataset
) -> tuple[Proportions, ...]:
    """The posteriors under the priors of `levels`, given only the labelled rows of `dataset`."""
    if not levels:
        return levels
    counts = summarise_data(dataset).level_counts
    return tuple(
        shares.given_unpooled(counts[column])
        for shares, column in zip(levels, spec.design.factors, strict=True)
    )


def as_if_labelled(evidence: Evidence, totals: Totals) -> ConjugateModel:
    """The model that these `totals` give. Its predictive is sound, but its draws would be too sure."""
    spec = evidence.spec
    n_classes = evidence.unlabelled.n_classes
    statistics = Statistics(evidence.statistics.observed, totals.moments, lost=np.zeros((n_classes, 1)))
    return ConjugateModel(
        classes=evidence.labelled.classes,
        design=spec.design,
        prevalence=Proportions(np.full(n_classes, 1 / n_classes)),
        levels=tuple(map(_with_counts, evidence.levels, evidence.by_factor(totals.levels))),
        covariance_type=spec.covariance_type,
        prior=spec.prior,
        statistics=statistics,
        posterior=evidence.posterior(totals.moments),
    )


def _with_counts(levels: Proportions, counts: Floats) -> Proportions:
    return replace(levels, mean=counts / counts.sum(axis=1, keepdims=True), counts=counts)
