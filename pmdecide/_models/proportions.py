"""What is known of shares that sum to one: the prevalence, a feature's levels, or members' weights."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self
from weakref import WeakKeyDictionary

import numpy as np

from pmdecide._data.dataset import DataSummary
from pmdecide._math.arrays import TINY, Floats, Ints
from pmdecide._math.bayes_rule import dirichlet_draws
from pmdecide._math.categorical import log_level_table, pooled_prior_counts
from pmdecide._math.disclosure import spread_over_pool
from pmdecide._math.jackknife import part_starts

CLASS_COUNT = 1.0  # the uniform Dirichlet prior on the prevalence
LEVEL_COUNT = 1.0  # the uniform Dirichlet prior on the levels of a categorical feature


@dataclass(frozen=True, eq=False)
class Proportions:
    """Shares with the posterior `mean` `(..., L)`.

    They are Dirichlet if there are `counts`, which include the `prior_counts`. A sampler's `draws`
    `(..., L, S)` take precedence when sampling. With neither, the shares are known.
    Where rare levels are pooled, `own_shares` `(L,)` say how much of a row counts at its own level.
    """

    mean: Floats
    counts: Floats | None = None
    prior_counts: Floats | None = None
    draws: Floats | None = None
    own_shares: Floats | None = None

    @classmethod
    def dirichlet(cls, prior_counts: Floats, observed: Floats, own_shares: Floats | None = None) -> Self:
        counts = prior_counts + observed
        return cls(counts / counts.sum(axis=-1, keepdims=True), counts, prior_counts, own_shares=own_shares)

    @classmethod
    def drawn(cls, draws: Floats) -> Self:
        return cls(draws.mean(axis=-1), draws=draws)

    def given(self, observed: Floats, own_shares: Floats | None = None) -> Self:
        """The posterior under the same Dirichlet prior, given these counts of all the rows."""
        assert self.prior_counts is not None
        return self.dirichlet(self.prior_counts, observed, own_shares)

    def given_unpooled(self, observed: Floats) -> Self:
        """Likewise for counts `(K, L)` of some of the same rows, whose rare levels are yet to be pooled."""
        if self.own_shares is None:
            return self.given(observed)
        return self.given(spread_over_pool(observed, self.own_shares < 1))

    def sample(self, n_draws: int, rng: np.random.Generator) -> Floats:
        """`(..., L, S)`."""
        if self.draws is not None:
            return self.draws[..., np.arange(n_draws) * self.draws.shape[-1] // n_draws]
        if self.counts is not None:
            return dirichlet_draws(self.counts, n_draws, rng)
        return np.repeat(self.mean[..., None], n_draws, axis=-1)

    def sample_one(self, position: int, n_draws: int, rng: np.random.Generator) -> Floats:
        """The share at this `position` alone, `(..., S)`. Against all the others together, it is beta."""
        one = slice(position, position + 1)
        if self.draws is not None or self.counts is None:
            alone = Proportions(
                self.mean[..., one], draws=None if self.draws is None else self.draws[..., one, :]
            )
            return alone.sample(n_draws, rng)[..., 0, :]
        own = self.counts[..., one]
        against_the_rest = np.concatenate([own, self._total - own], axis=-1)
        return dirichlet_draws(against_the_rest, n_draws, rng)[..., 0, :]

    @cached_property
    def _total(self) -> Floats:
        assert self.counts is not None
        return self.counts.sum(axis=-1, keepdims=True)

    @cached_property
    def replicates(self) -> Floats:
        """`mean` from each of B parts of the draws, `(..., L, B)`; or `mean` itself, if that is exact."""
        if self.counts is not None or self.draws is None:
            return self.mean
        parts = np.split(self.draws, part_starts(self.draws.shape[-1])[1:], axis=-1)
        return np.stack([part.mean(axis=-1) for part in parts], axis=-1)

    @cached_property
    def log_table(self) -> Floats:
        return log_level_table(self.mean)


# `Auto`'s candidates and members all ask for the same posteriors, which may be large, and so share them.
_LEVEL_POSTERIORS: WeakKeyDictionary[DataSummary, dict[tuple[int, bool], Proportions]] = WeakKeyDictionary()


def level_proportions(summary: DataSummary, columns: Ints, pooled: bool = False) -> tuple[Proportions, ...]:
    """The posterior of P(level | class), `(K, L)`, for each of these categorical columns."""
    posteriors = _LEVEL_POSTERIORS.setdefault(summary, {})
    for column in columns:
        if (column, pooled) not in posteriors:
            observed = summary.level_counts[column]
            own_shares = summary.own_shares(column)
            prior_counts = pooled_prior_counts(observed, own_shares) if pooled else LEVEL_COUNT
            posteriors[column, pooled] = Proportions.dirichlet(
                np.full_like(observed, prior_counts), observed, own_shares
            )
    return tuple(posteriors[column, pooled] for column in columns)


def default_prevalence(summary: DataSummary) -> Proportions:
    """The posterior of P(class) under the uniform prior."""
    return Proportions.dirichlet(np.full(len(summary.class_counts), CLASS_COUNT), summary.label_counts)


def observed_prevalence(summary: DataSummary) -> Proportions:
    """The classes' frequencies, taken as known."""
    return Proportions(np.maximum(summary.label_counts / summary.label_counts.sum(), TINY))
