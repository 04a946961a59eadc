"""Conjugate distributions over components' means and covariances: updates, predictives and exact draws.

The formulas are those of Gelman and others, Bayesian Data Analysis (2013), sections 3.3 and 3.6.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from pmdecide._math.arrays import Floats, Ints
from pmdecide._math.blocks import for_blocks, rows_per_block
from pmdecide._math.densities import Density, MultivariateT, StudentProduct, inverse_factors
from pmdecide._math.moments import Moments
from pmdecide._math.noise import Noise
from pmdecide._math.parameters import Parameters


def _with_prior_rows(mean: Floats, strength: Floats, moments: Moments) -> Moments:
    """A prior on the means acts as `strength` rows that all lie at `mean`, and add no degrees of freedom."""
    no_scatter = np.zeros((1,) * moments.scatter.ndim)
    return Moments(np.zeros_like(strength), strength, mean, no_scatter) + moments


def combined_dof(dof: Floats, nu: float | None) -> Floats:
    """The degrees of freedom of the one t that best stands for a t whose scale is uncertain.

    Both mix a normal over its scale, and the variances of the log scales, about 2 / dof, add.
    """
    return dof if nu is None else 1 / (1 / dof + 1 / nu)


def after_losing(strength: Floats, lost: Floats) -> Floats:
    """The `strength` of a mean, less the `lost` rows that missing cells amount to. It stays positive."""
    return np.maximum(strength - lost, strength / (1 + lost))


def draw_normal_wishart(
    mean: Floats, strength: Floats, factor: Floats, spare_dof: Floats, which: Ints, noise: Noise
) -> Parameters:
    """Draws by Bartlett's decomposition from several `NormalWishart`s that share their `spare_dof`.

    `mean`, `strength` and `factor` have a leading axis over the distributions, and draw s comes from
    the one numbered `which[s]`.
    """
    n_draws = len(which)
    _, n_components, d = mean.shape
    # With the χ² draws in this order, BᵀB is Wishart and factor B⁻¹ is Σ's own Cholesky factor.
    bartlett = noise.below_diagonal(n_draws, len(spare_dof), d)
    np.einsum("sgii->sgi", bartlett)[:] = np.sqrt(noise.chi_squares(n_draws, spare_dof + np.arange(d)))
    means = np.ascontiguousarray(noise.for_means(n_draws, n_components, d)) / np.sqrt(strength[which])
    choleskys = bartlett  # each is overwritten in turn, which halves the memory

    def finish(draws: slice) -> None:
        source = which[draws] if len(mean) > 1 else 0
        np.matmul(factor[source], inverse_factors(bartlett[draws]), out=choleskys[draws])
        means[draws] = mean[source] + np.einsum("...ij,...j->...i", choleskys[draws], means[draws])

    for_blocks(finish, n_draws, rows_per_block(factor[0].size, 2**18, least=1))
    return Parameters(means, choleskys)


@dataclass(frozen=True, eq=False)
class NormalWishart:
    """Σ ~ InvWishart(dof, scale) and μ ~ N(mean, Σ / strength), for C components and G = C or one Σ.

    `mean` is `(C, d)`, `strength` `(C, 1)`, `scale` `(G, d, d)` and `dof` `(G, 1)`.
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

    @cached_property
    def metric(self) -> MultivariateT:
        """Measures rows from the means by the scale. It is kept, as its inverse is costly."""
        return MultivariateT(self.mean, self.factor)

    @property
    def spare_dof(self) -> Floats:
        """The predictive's degrees of freedom, `(G, 1)`, which integrating out features leaves alone."""
        return self.dof - self.mean.shape[1] + 1

    def pooled(self, by_component: Floats) -> Floats:
        """Sum over the components that share a covariance."""
        return by_component.sum(axis=0, keepdims=True) if self.shared else by_component

    def update(self, moments: Moments) -> Self:
        """For a shared covariance, the components' scatter may come summed already."""
        if self.shared:  # no further matrix is made for each component
            together = _with_prior_rows(self.mean, self.strength, replace(moments, scatter=np.zeros((1, 1))))
            shifts = np.copysign(np.sqrt(together.scatter), moments.mean - self.mean)
            scale = self.scale + shifts.T @ shifts
            scale += self.pooled(moments.scatter)
        else:
            together = _with_prior_rows(self.mean, self.strength, moments)
            scale = self.scale + together.scatter
        dof = self.dof + self.pooled(moments.count)
        return type(self)(together.mean, together.mass, scale, dof)

    def thinned(self, lost: Floats) -> Self:
        """The same estimates, held with the certainty of `lost` `(C, 1)` fewer rows."""
        lost_dof = self.pooled(lost)
        scale = self.scale * (1 - lost_dof / self.spare_dof)[:, :, None]
        return replace(self, strength=after_losing(self.strength, lost), scale=scale, dof=self.dof - lost_dof)

    def marginal(self, features: Ints) -> Self:
        """The distribution of these features' means and covariances."""
        n_dropped = self.mean.shape[1] - len(features)
        scale = self.scale[:, features[:, None], features]
        return type(self)(self.mean[:, features], self.strength, scale, self.dof - n_dropped)

    def predictive(self, nu: float | None = None) -> MultivariateT:
        """The density of a new row that is normal, or Student-t with `nu` degrees of freedom."""
        dof = np.broadcast_to(self.spare_dof, self.strength.shape)
        return MultivariateT(self.mean, self.factor, combined_dof(dof, nu), (1 + 1 / self.strength) / dof)

    def typical(self) -> Parameters:
        """The means, and the covariances whose conditional variances are those of the predictive."""
        return Parameters(self.mean[None], (self.factor / np.sqrt(self.spare_dof)[:, :, None])[None])

    def sample(self, n_draws: int, noise: Noise) -> Parameters:
        """Independent draws."""
        stack = self.mean[None], self.strength[None], self.factor[None]
        return draw_normal_wishart(*stack, self.spare_dof, np.zeros(n_draws, int), noise)


@dataclass(frozen=True, eq=False)
class NormalGamma:
    """σ² ~ InvGamma(dof / 2, scale / 2) and μ ~ N(mean, σ² / strength), for independent features.

    `mean` and `strength` are `(C, d)`. So are `scale` and `dof` for a variance per component and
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
        """Sum over the components and features that share a variance."""
        return by_cell.sum(keepdims=True) if self.shared else by_cell

    def update(self, moments: Moments) -> Self:
        together = _with_prior_rows(self.mean, self.strength, moments)
        scale = self.scale + self.pooled(together.scatter)
        dof = self.dof + self.pooled(moments.count)
        return type(self)(together.mean, together.mass, scale, dof)

    def marginal(self, features: Ints) -> Self:
        """The distribution of these features' means and variances."""
        variances = slice(None) if self.scale.shape[1] == 1 else features
        return type(self)(
            self.mean[:, features],
            self.strength[:, features],
            self.scale[:, variances],
            self.dof[:, variances],
        )

    def predictive(self, nu: float | None = None) -> Density:
        """The density of a new row that is normal, or Student-t with `nu` degrees of freedom."""
        scale = self.scale / self.dof * (1 + 1 / self.strength)
        if nu is None and not self.shared:
            return StudentProduct(self.mean, scale, self.dof)
        # One hidden scale serves all of a row's features, so they get one number of degrees of freedom.
        dof = np.broadcast_to(self.dof.mean(axis=1, keepdims=True), (len(self.mean), 1))
        return MultivariateT(self.mean, np.sqrt(scale), combined_dof(dof, nu))

    def typical(self) -> Parameters:
        sd = np.sqrt(self.scale / self.dof) * np.ones(self.mean.shape[1])
        return Parameters(self.mean[None], sd[None])

    def sample(self, n_draws: int, noise: Noise) -> Parameters:
        """Independent draws."""
        sd = np.sqrt(self.scale / noise.chi_squares(n_draws, self.dof))
        mean = self.mean + sd * noise.for_means(n_draws, *self.mean.shape) / np.sqrt(self.strength)
        return Parameters(np.ascontiguousarray(mean), np.ascontiguousarray(sd * np.ones(self.mean.shape[1])))


type Conjugate = NormalWishart | NormalGamma
