"""The sufficient statistics of a Gaussian model, gathered in passes over the rows."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from operator import add
from typing import NamedTuple, Self

import numpy as np

from pmdecide._data.dataset import DataSource, LabelledBlock
from pmdecide._math.arrays import TINY, Bools, Floats
from pmdecide._math.completion import HeldRows, LatentRows, expectation_maximisation, independent_start
from pmdecide._math.conjugate import Conjugate, NormalWishart
from pmdecide._math.densities import MultivariateT
from pmdecide._math.moments import Moments, Responsibilities, feature_moments, joint_moments
from pmdecide._models.gaussian.member_spec import MemberSpec
from pmdecide._models.gaussian.priors import DataScale

_MOST_HELD_CELLS = 2**22  # of rows with something hidden; past this, each step of EM reads them again


class Effort(NamedTuple):
    """When EM stops: after so many `iterations`, or a change below `tolerance` standard deviations."""

    iterations: int = 300
    tolerance: float = 1e-5


FULL_EFFORT = Effort()
_EFFORT_WHEN_READING_AGAIN = Effort(30, 1e-4)  # passes are slow, and so many rows need few


@dataclass(frozen=True, eq=False)
class Statistics:
    """What the rows tell a model.

    `observed` are the moments of the cells as they are. `completed` also take in missing cells and
    hidden scales by their expectations; they are `observed` itself where nothing is hidden. `lost`
    `(K, 1)` counts the missing cells in rows' worth. Hidden scales were taken under
    `completing_density`, and multiplied by `scale_factor`.
    """

    observed: Moments
    completed: Moments
    lost: Floats
    completing_density: MultivariateT | None = None
    scale_factor: float = 1.0

    @classmethod
    def of_complete_rows(cls, moments: Moments) -> Self:
        return cls(moments, moments, np.zeros((len(moments.mean), 1)))

    @cached_property
    def data_scale(self) -> DataScale:
        return DataScale.of(self.observed)

    @property
    def hides_something(self) -> bool:
        return self.completed is not self.observed

    @property
    def missing_counts(self) -> Floats:
        """How many cells each class lacks of each feature, `(K, d)`."""
        missing = self.completed.count - self.observed.count
        return np.where(missing > 1e-9 * self.completed.count, missing, 0.0)  # less is rounding

    def concealing(self, lacked_by_few: Bools) -> Self:
        """With the completed mean and variance as the observed ones, for these classes and features `(K, d)`.

        Their difference would be what was filled in for a few rows, which follows from those rows' other cells.
        """
        if not self.hides_something or not lacked_by_few.any():
            return self
        observed = self.observed
        variance = self.completed.squares / np.maximum(self.completed.count, TINY)
        mean = np.where(lacked_by_few, self.completed.mean, observed.mean)
        scatter = np.where(lacked_by_few, observed.count * variance, observed.scatter)
        return replace(self, observed=replace(observed, mean=mean, scatter=scatter))

    def decorrelated(self, isolating: Bools, spec: MemberSpec) -> Self:
        """Without the covariances of these classes' features `(K, d)` with others, which rest on few rows."""
        if not spec.correlated or not isolating.any():
            return self
        is_kept = ~(isolating[:, :, None] | isolating[:, None, :]) | np.eye(isolating.shape[1], dtype=bool)
        completed = replace(self.completed, scatter=self.completed.scatter * is_kept)
        if not self.hides_something:
            return self.of_complete_rows(completed)
        statistics = replace(self, completed=completed)
        return replace(
            statistics, completing_density=statistics.completed_posterior(spec).typical().density()
        )

    def with_shared_scatter(self) -> Self:
        """With the classes' scatter dealt out evenly. A shared covariance needs only its sum."""
        scatter = self.completed.scatter
        completed = replace(self.completed, scatter=np.tile(scatter.mean(axis=0), (len(scatter), 1, 1)))
        return replace(
            self, completed=completed, observed=self.observed if self.hides_something else completed
        )

    def completed_posterior(self, spec: MemberSpec) -> Conjugate:
        """The posterior as if the completed rows had been observed."""
        return spec.before_own_rows(self.data_scale, self.completed).update(self.completed)

    def posterior(self, spec: MemberSpec) -> Conjugate:
        """The exact posterior; or, where something is hidden, a conjugate distribution near it."""
        posterior = self.completed_posterior(spec)
        if self.hides_something and isinstance(posterior, NormalWishart):
            return posterior.thinned(self.lost)
        return posterior


def _is_latent(x: Floats, spec: MemberSpec) -> Bools:
    """Which rows hide something. Under heavy tails all do."""
    return np.isnan(x).any(axis=0) | (spec.nu is not None)


def _latent_rows(x: Floats, rows: LabelledBlock, latent: Bools, n_classes: int) -> LatentRows:
    return LatentRows(x[:, latent], rows.labels[latent], rows.row_weights[latent], np.arange(n_classes))


@dataclass(frozen=True, eq=False)
class _FirstPass:
    """The joint moments of the `complete` rows, and the moments by feature of the `incomplete` ones.

    The latter are kept too, as `held`, while they are few.
    """

    complete: Moments
    incomplete: Moments | None = None
    held: tuple[LatentRows, ...] | None = ()

    @classmethod
    def of(cls, rows: LabelledBlock, spec: MemberSpec, n_classes: int) -> Self:
        x = spec.design.matrix(rows.block)
        if spec.nu is None:
            moments = joint_moments(x, Responsibilities.of_labels(rows.labels, rows.weights, n_classes))
            if not np.isnan(moments.mean).any():  # quicker than looking for NaN among the cells
                return cls(moments)
        is_latent = _is_latent(x, spec)
        positions = np.flatnonzero(~is_latent)
        in_classes = Responsibilities(
            positions, rows.labels[positions], rows.row_weights[positions], n_classes
        )
        latent = _latent_rows(x, rows, is_latent, n_classes)
        cells = feature_moments(
            latent.x, Responsibilities.of_labels(latent.labels, latent.weights, n_classes)
        )
        count = np.bincount(latent.labels, latent.weights, n_classes)[:, None]
        return cls(
            joint_moments(x, in_classes), Moments(count, cells.mass, cells.mean, cells.scatter), (latent,)
        )

    def __add__(self, other: Self) -> Self:
        parts = [part for part in (self.incomplete, other.incomplete) if part is not None]
        incomplete = reduce(add, parts) if parts else None
        held = None if self.held is None or other.held is None else self.held + other.held
        if held is not None and sum(block.x.size for block in held) > _MOST_HELD_CELLS:
            held = None
        return type(self)(self.complete + other.complete, incomplete, held)


def gather_statistics(
    spec: MemberSpec,
    source: DataSource,
    progress_label: str | None = None,
    start: Moments | None = None,
    effort: Effort = FULL_EFFORT,
    earlier: Statistics | None = None,
) -> tuple[Statistics, HeldRows | None]:
    """The rows' statistics, added to any `earlier` ones; and the rows that hide something, if all are at hand.

    EM begins at the completed moments `start`, if they are given.
    """
    n_classes = len(source.classes)
    if not spec.correlated:  # each feature's moments skip its own missing cells, which is exact

        def moments_by_feature(rows: LabelledBlock) -> Moments:
            in_classes = Responsibilities.of_labels(rows.labels, rows.weights, n_classes)
            return feature_moments(spec.design.matrix(rows.block), in_classes)

        moments = source.total(moments_by_feature, progress_label)
        return Statistics.of_complete_rows(earlier.observed + moments if earlier else moments), None

    first: _FirstPass = source.total(lambda rows: _FirstPass.of(rows, spec, n_classes), progress_label)
    settled = earlier.completed + first.complete if earlier else first.complete
    earlier_hid_something = earlier is not None and earlier.hides_something
    if first.incomplete is None and not earlier_hid_something:
        return Statistics.of_complete_rows(settled), None

    def read_again(step: Callable[[LatentRows], Moments]) -> Moments:
        def of_block(rows: LabelledBlock) -> Moments:
            x = spec.design.matrix(rows.block)
            return step(_latent_rows(x, rows, _is_latent(x, spec), n_classes))

        return settled + source.total(of_block, progress_label)

    held = None if first.held is None else HeldRows(settled, first.held)
    if held is None:
        iterations = min(effort.iterations, _EFFORT_WHEN_READING_AGAIN.iterations)
        effort = Effort(iterations, max(effort.tolerance, _EFFORT_WHEN_READING_AGAIN.tolerance))
    parts = [first.complete, first.incomplete, earlier.observed if earlier else None]
    observed = reduce(add, [part.by_feature() for part in parts if part is not None])
    count = settled.count if first.incomplete is None else settled.count + first.incomplete.count
    data_scale = DataScale.of(observed)

    def prior_for(moments: Moments) -> NormalWishart:
        prior = spec.before_own_rows(data_scale, moments)
        assert isinstance(prior, NormalWishart)
        return prior

    start = start or independent_start(observed, count, data_scale.variance, data_scale.centre)
    gather = read_again if held is None else held.gather
    completed, density, scale_factor = expectation_maximisation(prior_for, start, gather, spec.nu, *effort)
    lost = np.maximum(count - observed.count.mean(axis=1, keepdims=True), 0.0)
    statistics = Statistics(observed, completed, lost, density, scale_factor)
    return statistics, None if earlier_hid_something else held
