"""The means and covariances of every component: S joint draws of them, or one known value as S = 1."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from pmdecide._math.arrays import Floats, Positions
from pmdecide._math.densities import MultivariateT


@dataclass(frozen=True, eq=False)
class Parameters:
    """`mean` is `(S, C, d)`. G below is C, or 1 where the components share their covariance.

    `factor` holds lower Cholesky factors `(S, G, d, d)`, or standard deviations `(S, G, d)` for
    independent features. `nu` `(S,)` makes the components Student-t with that many degrees of
    freedom; `factor` then belongs to the scale matrix.
    """

    mean: Floats
    factor: Floats
    nu: Floats | None = None

    def __len__(self) -> int:
        return len(self.mean)

    def __getitem__(self, draws: Positions) -> Self:
        nu = None if self.nu is None else self.nu[draws]
        return type(self)(self.mean[draws], self.factor[draws], nu)

    def with_nu(self, nu: float | None) -> Self:
        """The same draws, all with one number of degrees of freedom."""
        return type(self)(self.mean, self.factor, None if nu is None else np.full(len(self), nu))

    @property
    def independent(self) -> bool:
        return self.factor.ndim == 3

    @property
    def shared(self) -> bool:
        return self.factor.shape[1] == 1

    @property
    def sd(self) -> Floats:
        """`(S, G, d)`."""
        if self.independent:
            return self.factor
        return np.sqrt(np.einsum("...ij,...ij->...i", self.factor, self.factor))

    @property
    def cholesky(self) -> Floats:
        """`(S, G, d, d)`, for independent features too."""
        return self.factor[..., None] * np.eye(self.mean.shape[-1]) if self.independent else self.factor

    @property
    def covariance(self) -> Floats:
        """`(S, G, d, d)`."""
        cholesky = self.cholesky
        return cholesky @ cholesky.mT

    def density(self, draw: int = 0) -> MultivariateT:
        """The components' densities under one draw."""
        mean = self.mean[draw]
        factor = np.broadcast_to(self.factor[draw], mean.shape) if self.independent else self.factor[draw]
        dof = None if self.nu is None else np.full((len(mean), 1), self.nu[draw])
        return MultivariateT(mean, factor, dof)
