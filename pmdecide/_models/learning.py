"""From a recipe and training rows to a member."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial, reduce
from operator import add
from typing import Any

import numpy as np

from pmdecide._data.dataset import DataSource, DataSummary, LabelledBlock
from pmdecide._math.completion import (
    HeldRows,
    Latent,
    expected_moments,
    gibbs_completions,
    independent_start,
)
from pmdecide._math.conjugate import NormalWishart
from pmdecide._math.moments import Moments, feature_moments, joint_moments
from pmdecide._models.design import Design
from pmdecide._models.member import Member, MemberSpec, Statistics
from pmdecide._models.posteriors import AugmentedPosterior, ExactPosterior, Posterior
from pmdecide._models.priors import LEVEL_COUNT, PooledPrior, Reference
from pmdecide._models.proportions import Proportions
from pmdecide._models.sampling import COMPLETIONS, Sampling

_CELLS_KEPT = 2**22
# Gibbs sampling gets about a second of a current core, and a tenth of that for one of many members.
_GIBBS_WORK, _SWEEP_OVERHEAD, _LEAST_SWEEPS = 4e9, 3e5, 25
_USUAL_COMPLETED_NUMBERS, _MOST_COMPLETED_NUMBERS = 2**21, 2**24


@dataclass(frozen=True, eq=False)
class _FirstPass:
    """Moments of the complete rows and, by feature, of the others; those too, while they are few."""

    complete: Moments
    incomplete: Moments | None
    latent: tuple[Latent, ...] | None
    n_latent: int

    @classmethod
    def of(cls, batch: LabelledBlock, design: Design, n_classes: int, heavy: bool) -> "_FirstPass":
        x, labels, weights = design.matrix(batch.block), batch.labels, batch.weights
        if not heavy:
            moments = joint_moments(x, labels, weights, n_classes)
            if not np.isnan(moments.mean).any():
                return cls(moments, None, (), 0)
        latent = _latent(x, batch, n_classes, heavy)
        rest = np.flatnonzero(~np.isnan(x).any(axis=0) & (not heavy))
        complete = joint_moments(x[:, rest], labels[rest], batch.row_weights[rest], n_classes)
        incomplete = feature_moments(latent.x, latent.labels, latent.weights, n_classes)
        count = np.bincount(latent.labels, latent.weights, n_classes)[:, None]
        return cls(
            complete,
            Moments(count, incomplete.mass, incomplete.mean, incomplete.scatter),
            (latent,),
            len(latent.labels),
        )

    def __add__(self, other: "_FirstPass") -> "_FirstPass":
        one, two = self.incomplete, other.incomplete
        n_latent = self.n_latent + other.n_latent
        latent = None
        if self.latent is not None and other.latent is not None:
            latent = (
                self.latent + other.latent if n_latent * self.complete.mean.shape[1] <= _CELLS_KEPT else None
            )
        return _FirstPass(
            self.complete + other.complete, one + two if one and two else one or two, latent, n_latent
        )


def _latent(x: np.ndarray, batch: LabelledBlock, n_classes: int, heavy: bool) -> Latent:
    rows = np.flatnonzero(np.isnan(x).any(axis=0) | heavy)
    return Latent(x[:, rows], batch.labels[rows], batch.row_weights[rows], n_classes)


def summarise(
    recipe: MemberSpec,
    source: DataSource,
    label: str | None = None,
    start: Moments | None = None,
    iterations: int = 300,
    tolerance: float = 1e-5,
    earlier: Statistics | None = None,
) -> tuple[Statistics, HeldRows | None]:
    """The rows' statistics, added to `earlier` ones; and the rows with something hidden, if all are at hand.

    `start`, `iterations` and `tolerance` go to `expected_moments`.
    """
    design, n_classes, heavy = recipe.design, len(source.classes), recipe.tails is not None
    nothing_lost = np.zeros((n_classes, 1))
    if not recipe.correlated:
        moments = source.total(
            lambda b: feature_moments(design.matrix(b.block), b.labels, b.weights, n_classes), label
        )
        moments = earlier.observed + moments if earlier else moments
        return Statistics(moments, moments, nothing_lost), None
    first: _FirstPass = source.total(lambda batch: _FirstPass.of(batch, design, n_classes, heavy), label)
    settled = earlier.completed + first.complete if earlier else first.complete
    if first.incomplete is None and not (earlier and earlier.augmented):
        return Statistics(settled, settled, nothing_lost), None
    parts = [first.complete, first.incomplete, earlier.observed if earlier else None]
    observed = reduce(add, [part.by_feature() for part in parts if part is not None])
    count, reference = (
        settled.count + (first.incomplete.count if first.incomplete else 0),
        Reference.of(observed),
    )

    def prior_for(moments: Moments) -> NormalWishart:
        prior = recipe.prior.resolve(recipe.structure, reference, moments)
        assert isinstance(prior, NormalWishart)
        return prior

    def revisit(step: Callable[[Latent], Moments]) -> Moments:
        return settled + source.total(
            lambda b: step(_latent(design.matrix(b.block), b, n_classes, heavy)), label
        )

    held = None if first.latent is None else HeldRows(settled, first.latent)
    if held is None:  # each pass reads the rows again, and so many rows need few
        iterations, tolerance = min(iterations, 30), max(tolerance, 1e-4)
    start = start or independent_start(observed, count, reference.spread, reference.centre)
    gather = revisit if held is None else held.in_parallel
    completed, shape, ratio = expected_moments(prior_for, start, gather, recipe.tails, iterations, tolerance)
    lost = np.maximum(count - observed.count.mean(axis=1, keepdims=True), 0.0)
    return Statistics(
        observed, completed, lost, shape, ratio
    ), None if earlier and earlier.augmented else held


def _gibbs(
    recipe: MemberSpec, prior: NormalWishart, start: NormalWishart, rows: HeldRows, sampling: Sampling
) -> Callable[[], tuple[NormalWishart, ...]] | None:
    """A sampler that is yet to run; None if it would take too much memory, or hold `Auto` up."""
    (n_classes, d), n_rows = start.mean.shape, sum(len(block.labels) for block in rows.blocks)
    work = (n_classes + 2) * _SWEEP_OVERHEAD + n_rows * (d + 16) ** 2 + n_classes * d**3
    one_of_many = isinstance(recipe.prior, PooledPrior)
    budget = _GIBBS_WORK * sampling.draws / 4000 / (10 if one_of_many else 1)
    held = sampling.chains * start.scale.size  # numbers kept for each sweep
    sweeps = min(max(_LEAST_SWEEPS, int(min(budget / work, _USUAL_COMPLETED_NUMBERS / held))), sampling.draws)
    if held * sweeps > _MOST_COMPLETED_NUMBERS or (one_of_many and work * 4 * _LEAST_SWEEPS > _GIBBS_WORK):
        return None
    seed, label = int(sampling.rng(COMPLETIONS).integers(2**63)), sampling.label("Sampling")
    threaded = work > 10 * n_classes * _SWEEP_OVERHEAD  # or else threads would only wait for Python
    return partial(
        gibbs_completions, prior, start, rows, recipe.tails, sampling.chains, sweeps, seed, threaded, label
    )


def learn(
    recipe: MemberSpec, source: DataSource, census: DataSummary, sampling: Sampling, **options: Any
) -> Member:
    """`options` go to `summarise`."""
    statistics, held = summarise(recipe, source, sampling.label("Fitting"), **options)
    prior = statistics.prior(recipe)
    conjugate = prior.update(statistics.completed)
    posterior: Posterior = ExactPosterior(conjugate)
    if statistics.augmented:
        assert isinstance(prior, NormalWishart) and isinstance(conjugate, NormalWishart)
        nearest = conjugate.thinned(statistics.lost)
        gibbs = None if held is None else _gibbs(recipe, prior, nearest, held, sampling)
        posterior = AugmentedPosterior(nearest, recipe.tails, gibbs=gibbs)
    counts = [census.level_counts[column] for column in recipe.design.factors]
    levels = tuple(
        Proportions.dirichlet(np.full_like(observed, LEVEL_COUNT), observed) for observed in counts
    )
    return Member(recipe, posterior, levels, statistics)
