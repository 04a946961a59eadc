"""EM on labelled and unlabelled rows together, with a power on the likelihood of the latter.

The method is that of Nigam, McCallum, Thrun and Mitchell (2000), except that the unlabelled rows have a
mix of classes of their own.
"""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import NamedTuple, Self

import numpy as np

from pmdecide._data.dataset import Dataset, LabelledBlock
from pmdecide._math.arrays import TINY, Bools, Floats
from pmdecide._math.categorical import add_level_scores, log_level_table
from pmdecide._math.completion import COMPONENT_COUNT, Guess, HeldRows, LatentRows, largest_change
from pmdecide._math.components import exponentiate
from pmdecide._math.conjugate import Conjugate
from pmdecide._math.moments import Moments
from pmdecide._models.gaussian.member_spec import MemberSpec
from pmdecide._models.gaussian.statistics import Effort, Statistics, gather_statistics
from pmdecide._models.proportions import Proportions
from pmdecide._models.unlabelled.rows import EncodedRows

_EFFORT_FOR_LABELLED_ROWS = Effort(20, 1e-2)  # their missing cells are filled again at every later step
_MOST_LABELLED_ROWS_SCORED = 5000  # far more than it takes to tell modes apart


class Totals(NamedTuple):
    """All rows by class: their `moments`, and the posterior counts `(K, L)` of the factors' `levels`.

    `mix` `(K,)` counts the unlabelled rows alone. All three count those rows at their power.
    """

    moments: Moments
    levels: Floats
    mix: Floats


class Expectation(NamedTuple):
    """Under a `guess`, P(class | row) `(K, n)` of the unlabelled rows, and their `log_likelihood`."""

    guess: Guess
    responsibilities: Floats
    log_likelihood: float


@dataclass(frozen=True, eq=False)
class Evidence:
    """What a model learns from: the `labelled` rows, with their `statistics` and `levels`, and the `unlabelled`.

    `held` has the labelled rows with missing cells, if those are filled in again at each step.
    """

    spec: MemberSpec
    labelled: Dataset
    statistics: Statistics
    held: HeldRows | None
    levels: tuple[Proportions, ...]
    unlabelled: EncodedRows

    @classmethod
    def of(
        cls, spec: MemberSpec, labelled: Dataset, levels: tuple[Proportions, ...], unlabelled: EncodedRows
    ) -> Self:
        statistics, held = gather_statistics(spec, labelled, effort=_EFFORT_FOR_LABELLED_ROWS)
        if held is not None:
            held = HeldRows(held.complete, (LatentRows.in_fixed_order(held.blocks),))
        return cls(spec, labelled, statistics, held, levels, unlabelled)

    def under(self, spec: MemberSpec) -> Self:
        """For another spec with the same design."""
        if spec.correlated == self.spec.correlated:
            return replace(self, spec=spec)
        return self.of(spec, self.labelled, self.levels, self.unlabelled)

    @property
    def balancing_power(self) -> float:
        """That at which the unlabelled rows weigh as much as the labelled ones."""
        return float(self.labelled.class_counts.sum()) / len(self.unlabelled)

    @cached_property
    def labelled_totals(self) -> Totals:
        n_classes = self.unlabelled.n_classes
        counts = [shares.counts for shares in self.levels if shares.counts is not None]
        levels = np.hstack([np.empty((n_classes, 0)), *counts])
        return Totals(self.statistics.completed, levels, np.zeros(n_classes))

    @cached_property
    def _prior(self) -> Conjugate:
        return self.spec.resolved_prior(self.statistics.data_scale)

    def posterior(self, moments: Moments) -> Conjugate:
        """As if the classes that gave these `moments` had been observed."""
        if self.spec.pools_partly:
            return self.spec.before_own_rows(self.statistics.data_scale, moments).update(moments)
        return self._prior.update(moments)

    def by_factor(self, values: Floats) -> list[Floats]:
        """`values` `(K, L, ...)` over all levels, as an array for each factor."""
        return np.split(values, self.unlabelled.level_starts[1:], axis=1) if self.levels else []

    def expectation(self, totals: Totals) -> Expectation:
        """The E step, under the centre of the posterior that `totals` give."""
        mix = totals.mix + COMPONENT_COUNT
        guess = Guess(self.posterior(totals.moments).typical().density(), np.log(mix / mix.sum()), None)
        return expectation_under(guess, self.unlabelled.within_factors(totals.levels), self.unlabelled)

    def totals(
        self,
        rows: EncodedRows,
        weights: Floats,
        learns: Bools,
        guess: Guess,
        rng: np.random.Generator | None = None,
    ) -> Totals:
        """The labelled rows, and `rows` counted by `weights` `(K, n)` in each class that `learns` from them."""
        labelled = self.labelled_totals
        moments = labelled.moments
        if self.held is not None:
            moments = self.held.gather(partial(LatentRows.moments, guess=guess, rng=rng))
        taken = weights * learns[:, None]
        moments += rows.moments(taken, guess, self.spec.correlated, rng)
        return Totals(moments, labelled.levels + rows.level_counts(taken), weights.sum(axis=1))

    def maximisation(self, expectation: Expectation, power: float) -> Totals:
        """The M step."""
        guess, responsibilities, _ = expectation
        learns = self.unlabelled.are_enough(responsibilities)
        return self.totals(self.unlabelled, power * responsibilities, learns, guess)

    def climb(self, totals: Totals, power: float, effort: Effort) -> Totals:
        """EM from `totals`, to the nearest mode."""
        for _ in range(effort.iterations):
            previous = totals
            totals = self.maximisation(self.expectation(previous), power)
            if _change(previous, totals) < effort.tolerance:
                break
        return totals

    def labelled_log_likelihoods(self, totals: Totals) -> Floats:
        """Entry (j, k) is that of class j's labelled rows under the density that `totals` give class k."""
        rows = self._labelled_sample
        x, codes = self.spec.design.encode(rows.block)
        scores = self.posterior(totals.moments).typical().density().log_density(x)
        shares = self.by_factor(self.unlabelled.within_factors(totals.levels))
        add_level_scores(scores, map(log_level_table, shares), codes)
        in_class = rows.labels == np.arange(len(scores))[:, None]
        return (in_class * rows.row_weights) @ scores.T

    def log_likelihood_of_all(self, totals: Totals) -> float:
        """Of the labelled and the unlabelled rows, at full power."""
        return (
            float(np.trace(self.labelled_log_likelihoods(totals))) + self.expectation(totals).log_likelihood
        )

    @cached_property
    def _labelled_sample(self) -> LabelledBlock:
        return self.labelled.sample(_MOST_LABELLED_ROWS_SCORED).labelled_block()


def expectation_under(guess: Guess, level_shares: Floats, rows: EncodedRows) -> Expectation:
    scores = rows.log_joint(guess, level_shares)
    peak = exponentiate(scores)
    total = scores.sum(axis=0)
    scores /= total
    return Expectation(guess, scores, float(peak.sum() + np.log(total).sum()))


def _change(before: Totals, after: Totals) -> float:
    """The largest change in a mean or a covariance, in standard deviations, or in the shares of the levels."""
    in_levels = np.abs(after.levels - before.levels) / after.levels.max(axis=1, keepdims=True, initial=TINY)
    return max(largest_change(before.moments, after.moments), float(in_levels.max(initial=0)))
