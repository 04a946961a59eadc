"""Conjugate distributions over class means and covariances: updates, predictives, exact draws."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from pmdecide._math.arrays import Floats
from pmdecide._math.blocks import for_blocks, rows_per_block
from pmdecide._math.densities import Density, MultivariateT, StudentProduct, inverse_factors
from pmdecide._math.moments import Moments
from pmdecide._math.parameters import Parameters


def _with_rows(mean: Floats, strength: Floats, moments: Moments) -> Moments:
    """A prior on the means acts as `strength` rows that all lie at `mean`."""
    return Moments(np.zeros_like(strength), strength, mean, np.zeros((1,) * moments.scatter.ndim)) + moments


def combined_dof(dof: Floats, tails: float | None) -> Floats:
    """Degrees of freedom of the one t that best stands for a t with uncertain scale.

    Both mix a normal over its scale, and the variances of the log scales, about 2 / dof, add.
    """
    return dof if tails is None else 1 / (1 / dof + 1 / tails)


@dataclass(frozen=True, eq=False)
class NormalWishart:
    """Σ ~ InvWishart(dof, scale) and μ_k ~ N(mean_k, Σ / strength_k), for G = K or one shared Σ.

    `mean` is `(K, d)`, `strength` `(K, 1)`, `scale` `(G, d, d)` and `dof` `(G, 1)`.
    """

    mean: Floats
    strength: Floats
    scale: Floats
    dof: Floats

    @property
    def shared(self) -> bool:
        return len(self.scale) == 1

    @cached_property
    def factor(self) -> Floats:
        return np.linalg.cholesky(self.scale)

    @property
    def spare_dof(self) -> Floats:
        """The predictive's degrees of freedom, `(G, 1)`, which integrating out features leaves alone."""
        return self.dof - self.mean.shape[1] + 1

    def pooled(self, by_class: Floats) -> Floats:
        """Sum over the classes that share a covariance."""
        return by_class.sum(axis=0, keepdims=True) if self.shared else by_class

    def update(self, moments: Moments) -> Self:
        both = _with_rows(self.mean, self.strength, moments)
        scale, dof = self.scale + self.pooled(both.scatter), self.dof + self.pooled(moments.count)
        return type(self)(both.mean, both.mass, scale, dof)

    def thinned(self, lost: Floats) -> Self:
        """The same estimates, held with `lost` `(K, 1)` fewer rows' certainty."""
        lost_dof = self.pooled(lost)
        scale = self.scale * (1 - lost_dof / self.spare_dof)[:, :, None]
        strength = np.maximum(self.strength - lost, self.strength / (1 + lost))
        return replace(self, strength=strength, scale=scale, dof=self.dof - lost_dof)

    def predictive(self, tails: float | None = None) -> MultivariateT:
        dof = np.broadcast_to(self.spare_dof, self.strength.shape)
        return MultivariateT(self.mean, self.factor, combined_dof(dof, tails), (1 + 1 / self.strength) / dof)

    def typical(self) -> Parameters:
        """The means, and the covariances whose conditional variances are those of the predictive."""
        return Parameters(self.mean[None], (self.factor / np.sqrt(self.spare_dof)[:, :, None])[None])

    def sample(self, n_draws: int, rng: np.random.Generator) -> Parameters:
        """Independent draws, by Bartlett's decomposition."""
        n_groups, d, _ = self.scale.shape
        # With this order of the χ² draws, BᵀB is Wishart and factor B⁻¹ is Σ's own Cholesky factor.
        bartlett = np.zeros((n_draws, n_groups, d, d))
        for i in range(d):
            bartlett[:, :, i, :i] = rng.standard_normal((n_draws, n_groups, i))
        chi_squares = rng.chisquare(self.spare_dof + np.arange(d), (n_draws, n_groups, d))
        np.einsum("sgii->sgi", bartlett)[:] = np.sqrt(chi_squares)
        mean = rng.standard_normal((n_draws, *self.mean.shape)) / np.sqrt(self.strength)

        def finish(draws: slice) -> None:
            """In place, Bartlett's factors become Σ's, and the noise becomes the means."""
            np.matmul(self.factor, inverse_factors(bartlett[draws]), out=bartlett[draws])
            mean[draws] = self.mean + np.einsum("...ij,...j->...i", bartlett[draws], mean[draws])

        for_blocks(finish, n_draws, rows_per_block(self.scale.size, 2**18, least=1))
        return Parameters(mean, bartlett)


@dataclass(frozen=True, eq=False)
class NormalGamma:
    """σ² ~ InvGamma(dof / 2, scale / 2) and μ_kj ~ N(mean_kj, σ² / strength_kj).

    `mean` and `strength` are `(K, d)`. So are `scale` and `dof` for a variance per class and
    feature; they are `(1, 1)` for one variance in all.
    """

    mean: Floats
    strength: Floats
    scale: Floats
    dof: Floats

    @property
    def shared(self) -> bool:
        return len(self.scale) == 1

    def pooled(self, by_cell: Floats) -> Floats:
        """Sum over the classes and features that share a variance."""
        return by_cell.sum(keepdims=True) if self.shared else by_cell

    def update(self, moments: Moments) -> Self:
        both = _with_rows(self.mean, self.strength, moments)
        scale, dof = self.scale + self.pooled(both.scatter), self.dof + self.pooled(moments.count)
        return type(self)(both.mean, both.mass, scale, dof)

    def predictive(self) -> Density:
        scale = self.scale / self.dof * (1 + 1 / self.strength)
        if self.shared:
            return MultivariateT(self.mean, np.sqrt(scale), np.broadcast_to(self.dof, (len(self.mean), 1)))
        return StudentProduct(self.mean, scale, self.dof)

    def typical(self) -> Parameters:
        sd = np.sqrt(self.scale / self.dof) * np.ones(self.mean.shape[1])
        return Parameters(self.mean[None], sd[None])

    def sample(self, n_draws: int, rng: np.random.Generator) -> Parameters:
        sd = np.sqrt(self.scale / rng.chisquare(self.dof, (n_draws, *self.dof.shape)))
        noise = rng.standard_normal((n_draws, *self.mean.shape)) / np.sqrt(self.strength)
        return Parameters(self.mean + sd * noise, sd * np.ones(self.mean.shape[1]))


type Conjugate = NormalWishart | NormalGamma
