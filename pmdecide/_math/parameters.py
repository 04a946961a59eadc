"""Means and covariances of every class: S joint draws of them, or one known value as S = 1."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from pmdecide._math.arrays import Floats, Positions
from pmdecide._math.densities import MultivariateT


@dataclass(frozen=True, eq=False)
class Parameters:
    """`mean` is `(S, K, d)`. G below is K, or 1 where the classes share their covariance.

    `factor` holds lower Cholesky factors `(S, G, d, d)`, or standard deviations `(S, G, d)` for
    independent features. `tails` `(S,)` makes the classes Student-t with that many degrees of
    freedom; `factor` then belongs to the scale matrix.
    """

    mean: Floats
    factor: Floats
    tails: Floats | None = None

    def __len__(self) -> int:
        return len(self.mean)

    def __getitem__(self, draws: Positions) -> Self:
        return type(self)(
            self.mean[draws], self.factor[draws], None if self.tails is None else self.tails[draws]
        )

    @property
    def independent(self) -> bool:
        return self.factor.ndim == 3

    @property
    def sd(self) -> Floats:
        """`(S, G, d)`."""
        return (
            self.factor
            if self.independent
            else np.sqrt(np.einsum("...ij,...ij->...i", self.factor, self.factor))
        )

    @property
    def cholesky(self) -> Floats:
        """`(S, G, d, d)`, for independent features too."""
        return self.factor[..., None] * np.eye(self.mean.shape[-1]) if self.independent else self.factor

    @property
    def covariance(self) -> Floats:
        """`(S, G, d, d)`."""
        cholesky = self.cholesky
        return cholesky @ np.ascontiguousarray(cholesky.mT)

    def density(self, draw: int = 0) -> MultivariateT:
        """The classes' densities under one draw."""
        mean, factor = self.mean[draw], self.factor[draw]
        dof = None if self.tails is None else np.full((len(mean), 1), self.tails[draw])
        return MultivariateT(mean, np.broadcast_to(factor, mean.shape) if self.independent else factor, dof)
