"""What is known of shares that sum to one: the prevalence, or a categorical feature's levels."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from pmdecide._math.arrays import Floats
from pmdecide._math.bayes_rule import dirichlet_draws
from pmdecide._math.drawn_predictive import part_starts


@dataclass(frozen=True, eq=False)
class Proportions:
    """Shares `mean` `(..., L)`: Dirichlet if there are `counts`; a sampler's if there are `draws`; else known."""

    mean: Floats
    counts: Floats | None = None
    prior_counts: Floats | None = None
    draws: Floats | None = None  # (..., L, S)

    @classmethod
    def dirichlet(cls, prior_counts: Floats, observed: Floats) -> Self:
        counts = prior_counts + observed
        return cls(counts / counts.sum(axis=-1, keepdims=True), counts, prior_counts)

    @classmethod
    def drawn(cls, draws: Floats) -> Self:
        return cls(draws.mean(axis=-1), draws=draws)

    def sample(self, n_draws: int, rng: np.random.Generator) -> Floats:
        """`(..., L, S)`."""
        if self.draws is not None:
            return self.draws[..., np.arange(n_draws) * self.draws.shape[-1] // n_draws]
        if self.counts is not None:
            return dirichlet_draws(self.counts, n_draws, rng)
        return np.repeat(self.mean[..., None], n_draws, axis=-1)

    @cached_property
    def replicates(self) -> Floats:
        """`mean` from each part of the draws, `(..., L, B)`; or `mean` itself, if that is exact."""
        if self.counts is not None or self.draws is None:
            return self.mean
        parts = np.split(self.draws, part_starts(self.draws.shape[-1])[1:], axis=-1)
        return np.stack([part.mean(axis=-1) for part in parts], axis=-1)

    @cached_property
    def log_table(self) -> Floats:
        return level_log_table(self.mean)


def level_log_table(shares: Floats) -> Floats:
    """Logs of `shares` `(K, L, ...)`, then two zeros along L for the codes of unseen and missing levels.

    Logs stay finite, so a row that no class allows is judged by the rest of its features.
    """
    return np.concatenate([np.log(np.maximum(shares, 1e-300)), np.zeros_like(shares[:, [0, 0]])], axis=1)
