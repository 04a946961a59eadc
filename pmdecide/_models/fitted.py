"""A fit as a plain value: the model, the rows that it came from, and the draws that its seed fixes."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from pmdecide._data.dataset import Dataset, DataSummary
from pmdecide._data.features import FeatureTable
from pmdecide._data.schema import Schema
from pmdecide._math.arrays import Floats, Ints
from pmdecide._math.blocks import in_parallel
from pmdecide._math.mixing import reweighted
from pmdecide._messages import warn
from pmdecide._models.base import ClassModel, Draws, ModelSpec
from pmdecide._models.convergence import NUTS_REMEDY
from pmdecide._models.cross_validation import (
    affordable_folds,
    choosing_could_flatter,
    cross_validated,
    fold_fits,
)
from pmdecide._models.leave_one_out import LeaveOneOut
from pmdecide._models.sampling import Sampling
from pmdecide._models.watching.novelty import NoveltyDetector
from pmdecide._models.watching.profile import Profile
from pmdecide._types import Label


@dataclass(frozen=True, eq=False)
class FittedModel:
    """`spec` and `summary` are None where the user simply stated the parameters.

    Without the `dataset` of training rows, the `stored_` fields stand in for what it would give: the
    detector of far rows, the profile of the classes, what `check` saw and advised by topic, and the mix of
    classes that the model sees in its own rows.
    """

    spec: ModelSpec | None
    model: ClassModel
    sampling: Sampling
    summary: DataSummary | None = None
    dataset: Dataset | None = None
    notes: tuple[str, ...] = ()
    stored_novelty: NoveltyDetector | None = None
    stored_check: Mapping[str, tuple[str, str | None]] | None = None
    stored_mix: tuple[Floats, Floats | float, float] | None = None
    is_member: bool = False
    stored_profile: Profile | None = None

    def __getstate__(self) -> dict[str, object]:
        """Draws are not pickled: the seed brings them back."""
        return {field.name: getattr(self, field.name) for field in fields(self)}

    @property
    def schema(self) -> Schema:
        return self.model.design.schema

    @property
    def classes(self) -> pd.Index:
        return self.model.classes

    @property
    def known(self) -> bool:
        """Whether the parameters are taken as known, so that there is only one draw."""
        return not self.model.samplers

    @cached_property
    def draws(self) -> Draws:
        return self.model.draws(self.sampling)

    @cached_property
    def novelty(self) -> NoveltyDetector | None:
        if self.dataset is None or self.summary is None:
            return self.stored_novelty
        return NoveltyDetector.of(self.dataset, self.summary, self.dataset.rows.fences)

    @cached_property
    def profile(self) -> Profile | None:
        """None for known parameters, and for a file of version 1 that has no rows."""
        if self.dataset is None or self.summary is None:
            return self.stored_profile
        return Profile.of(self.dataset, self.summary)

    def training_rows(self, purpose: str) -> Dataset:
        if self.dataset is None:
            raise ValueError(
                f"{purpose} needs the training rows, and this fit does not hold them. Fits to Dask DataFrames "
                "and large updated fits never do; a saved fit does after `save(path, training_rows=True)`."
            )
        self.dataset.rows.unchanged()
        return self.dataset

    def rows_with_units(self, purpose: str) -> Dataset:
        """`training_rows`, with the independent units among them."""
        self.training_rows(purpose)
        return self._with_units

    @cached_property
    def _with_units(self) -> Dataset:
        assert self.dataset is not None
        return self.dataset.with_units()

    def leave_one_out(self) -> LeaveOneOut:
        """What the model says of each training row without that row. What its spec chose stays as it is."""
        dataset = self.rows_with_units("Leaving rows out")
        return self.model.leave_one_out(dataset, self.sampling.progress_label("Leaving rows out"))

    @cached_property
    def left_out(self) -> LeaveOneOut:
        """`leave_one_out`; but where choosing could flatter the rows, it is repeated without them."""
        if self.spec is None or self.summary is None or not self.spec._chooses or self.is_member:
            return self.leave_one_out()
        dataset = self.rows_with_units("Leaving rows out")
        prevalence = self.model.prevalence.mean
        if choosing_could_flatter(dataset, self.summary.class_counts):
            probabilities = cross_validated(self.spec, self.model, dataset, self.sampling)
        else:
            # A row's absence from the prevalence would decide against it, if the features say nothing.
            plain = self.leave_one_out()
            probabilities = reweighted(plain.probabilities, prevalence[:, None] / plain.prevalence)
        by_row = np.broadcast_to(prevalence[:, None], probabilities.shape)
        return LeaveOneOut(probabilities, by_row, dataset.labels, dataset.effective_counts)

    def left_out_without(self, sets: Sequence[Collection[Label]], scored: Ints) -> Floats:
        """P(class | row) `(sets, K, scored)` for some training rows, each left out and without each set of columns."""
        if self.is_member:
            raise TypeError("A member cannot be fitted again by itself, which this takes. Ask the whole fit.")
        assert self.spec is not None
        dataset = self.rows_with_units("Leaving rows out")
        probabilities = np.empty((len(sets), len(self.classes), len(scored)))
        n_folds = affordable_folds(len(dataset))
        for held_out, model in fold_fits(self.spec, self.model, dataset, n_folds, self.sampling):
            places = np.flatnonzero(np.isin(scored, held_out))
            if len(places):
                probabilities[..., places] = self._without_each(
                    model, dataset.rows.take(scored[places]), sets
                )
        return probabilities

    def _without_each(
        self, model: ClassModel, rows: FeatureTable, sets: Sequence[Collection[Label]]
    ) -> Floats:
        rows = replace(rows, frame=None)

        def without(columns: Collection[Label]) -> Floats:
            return model.probabilities(self.schema.without(rows, columns).block(), self.model.prevalence.mean)

        return np.array(
            list(in_parallel(without, sets, self.sampling.progress_label("Leaving features out")))
        )

    def member(self, position: int) -> Self:
        """One member, as a fit by itself."""
        return replace(self, model=self.model.members[position], stored_check=None, is_member=True)

    def plug_in(self) -> Self:
        assert self.summary is not None
        one_draw = Sampling(progressbar=self.sampling.progressbar)
        return replace(self, model=self.model.plug_in(self.summary), sampling=one_draw)

    def without_rows(self) -> Self:
        """The same fit, holding no training row."""
        return replace(
            self,
            model=self.model.without_rows(),
            dataset=None,
            stored_novelty=self.novelty,
            stored_profile=self.profile,
        )

    def warn_if_unconverged(self) -> None:
        troubles = self.model.unconverged
        if troubles:
            warn(f"This fit did not converge ({'; '.join(troubles)}), so do not act on it. {NUTS_REMEDY}")
