"""Draws of each row's log densities under a normal-inverse-Wishart, with no covariance drawn.

A row meets Σ only through its residuals from the classes that share Σ. After whitening and a
rotation these fill the first g coordinates, so the first g columns of Bartlett's decomposition
settle the distances, and its diagonal settles the determinant. The cost does not grow with the
number of features. Each row's draws are exact; rows do not vary together as under joint draws.
"""

import numpy as np

from pmdecide._math.arrays import Floats, Precision
from pmdecide._math.conjugate import NormalGamma, NormalWishart
from pmdecide._math.densities import MultivariateT, radial_log_density
from pmdecide._math.joint_draws import FARTHEST, DrawnDensity, joint_density
from pmdecide._math.missing import MissingPattern

_DRAWN_MEANS, _LEAST_DRAWS = 4_000_000, 100


class RowwiseDensity:
    def __init__(
        self, posterior: NormalWishart, tails: float | None, n_draws: int, rng: np.random.Generator,
        precision: Precision,
    ) -> None:  # fmt: skip
        self._posterior, self._n_draws = posterior, n_draws
        self._shape = MultivariateT(posterior.mean, posterior.factor)
        self._number = np.float64 if posterior.shared else precision
        self._tails = None if tails is None else np.full((1, 1), tails)
        self._seed = int(rng.integers(2**63))
        self._complete = self._variates(posterior.mean.shape[1])
        self._incomplete: dict[int, tuple[Floats, Floats, Floats, Floats]] = {}

    def _variates(self, size: int) -> tuple[Floats, Floats, Floats, Floats]:
        """For rows with `size` cells: Bartlett's block, the means' noise in and beyond it, log det."""
        posterior, n_draws, rng = self._posterior, self._n_draws, np.random.default_rng([self._seed, size])
        n_classes, n_groups = len(posterior.mean), len(posterior.scale)
        rank = min(size, n_classes // n_groups)
        bartlett = rng.standard_normal((n_groups, rank, rank, n_draws)) * np.tri(rank, k=-1)[:, :, None]
        log_det = np.zeros((n_groups, n_draws))
        for i in range(size):
            chi_squares = rng.chisquare(posterior.spare_dof + size - 1 - i, (n_groups, n_draws))
            log_det -= np.log(chi_squares)
            if i < rank:
                bartlett[:, i, i] = np.sqrt(chi_squares)
        near = rng.standard_normal((n_classes, rank, n_draws)) / np.sqrt(posterior.strength)[:, :, None]
        beyond = 2 * rng.standard_gamma((size - rank) / 2, (n_classes, n_draws)) / posterior.strength
        number = self._number
        return bartlett.astype(number), near.astype(number), beyond.astype(number), log_det.astype(number)

    def __call__(self, x: Floats) -> Floats:
        d, n = x.shape
        coordinates, log_scale, sizes = self._coordinates(x)
        out = np.zeros((len(coordinates), n, self._n_draws), self._number)
        for size in np.unique(sizes[sizes > 0]).tolist():
            if size < d and size not in self._incomplete:
                self._incomplete[size] = self._variates(size)
            bartlett, near, beyond, log_det = self._complete if size == d else self._incomplete[size]
            rows = slice(None) if (sizes == size).all() else np.flatnonzero(sizes == size)
            rank = near.shape[1]
            for k in range(len(out)):
                g, squared = self._shape.group(k), beyond[k]
                for j in range(rank):
                    white = np.einsum("ni,is->ns", coordinates[k, rows, j:rank], bartlett[g, j:, j])
                    white -= near[k, j]
                    squared = np.add(np.square(white, out=white), squared, out=white)
                total = log_det[g] + log_scale[k, rows, None].astype(self._number)
                out[k, rows] = radial_log_density(
                    squared, total, np.full((1, 1), size, np.int16), self._tails
                )
        return out

    def _coordinates(self, x: Floats) -> tuple[Floats, Floats, Floats]:
        """Residuals `(K, n, g)` in a basis of their own span; log det of the scale; cells observed."""
        shape, (d, n) = self._shape, x.shape
        sizes = d - np.isnan(x).sum(axis=0)
        if not self._posterior.shared:
            squared, log_scale, _ = shape.distances(x)
            coordinates = np.sqrt(squared)[:, :, None]
        else:
            gaps = MissingPattern(np.isnan(x.T)) if (sizes < d).any() else None
            whitened = [shape.whiten(np.ascontiguousarray(x.T - mean), 0, gaps) for mean in shape.mean]
            residuals = np.stack([white for white, _ in whitened], axis=-1)
            coordinates, log_scale = np.linalg.qr(residuals, mode="r").transpose(2, 0, 1), whitened[0][1]
        coordinates = coordinates.clip(-FARTHEST, FARTHEST).astype(self._number)
        return coordinates, np.broadcast_to(log_scale, (len(shape.mean), n)), sizes


def recombined_density(
    posterior: NormalGamma, n_draws: int, rng: np.random.Generator, precision: Precision
) -> DrawnDensity:
    """The counterpart for independent features: fewer draws of each class, in `n_draws` combinations."""
    held = min(n_draws, max(_LEAST_DRAWS, _DRAWN_MEANS // max(posterior.mean.size, 1)))
    density = joint_density(posterior.sample(held, rng), precision)
    picks = np.tile(np.arange(n_draws) % held, (len(posterior.mean), 1))
    picks = picks if posterior.shared else rng.permuted(picks, axis=1)
    return lambda x: np.array([own.take(pick, axis=1) for own, pick in zip(density(x), picks, strict=True)])
