"""Draws of each row's log densities under a normal-inverse-Wishart, with no covariance drawn.

A row meets Σ only through its residuals from the classes that share Σ. After whitening and a
rotation these fill the first r coordinates, so the first r columns of Bartlett's decomposition
settle the distances, and its diagonal settles the determinant. The cost does not grow with the
number of features. Each row's draws are exact; rows do not vary together as under joint draws.
"""

from typing import NamedTuple

import numpy as np

from pmdecide._math.arrays import Floats, Ints, Precision
from pmdecide._math.blocks import slices
from pmdecide._math.conjugate import NormalGamma, NormalWishart
from pmdecide._math.densities import MultivariateT, radial_log_density
from pmdecide._math.joint_draws import FARTHEST, DrawnDensity, joint_density
from pmdecide._math.missing import MissingPattern
from pmdecide._math.noise import Noise
from pmdecide._math.summed_draws import SummedDensity

_MOST_DRAWN_MEANS = 4_000_000  # 32 MB, and several times that in the terms made from them
_LEAST_DRAWS = 100  # of each class, to be combined with the other classes' in all ways
_MOST_MEANS = 100_000  # classes × features; past this, even the least draws are too many
_MOST_VARIATES = 20_000_000  # 160 MB. Many classes that share a covariance then repeat fewer distinct draws.


class _Variates(NamedTuple):
    """All that is random in the log densities of rows with a given number of cells. Draws come last."""

    bartlett: Floats  # (G, r, r, S): the leading block of Bartlett's decomposition
    mean_error: Floats  # (K, r, S): the error of each mean, in the first r coordinates
    remainder: Floats  # (K, S): its squared length in the other coordinates
    log_det: Floats  # (G, S): log det Σ, less that of the posterior's scale


class RowwiseDensity:
    """A `DrawnDensity`. The classes are normal, or Student-t with `nu` degrees of freedom."""

    def __init__(
        self, posterior: NormalWishart, nu: float | None, n_draws: int, noise: Noise, precision: Precision
    ) -> None:
        self._posterior = posterior
        self._scale = MultivariateT(posterior.mean, posterior.factor)
        self._nu = None if nu is None else np.full((1, 1), nu)
        n_classes, d = posterior.mean.shape
        n_groups = len(posterior.scale)
        self._classes_per_group = n_classes // n_groups
        rank = min(d, self._classes_per_group)
        per_draw = n_groups * rank**2 + n_classes * rank
        self._n_draws = min(n_draws, max(_LEAST_DRAWS, _MOST_VARIATES // per_draw))
        self._picks = np.arange(n_draws) % self._n_draws
        self._most_kept = max(1, _MOST_VARIATES // (per_draw * self._n_draws))
        # Classes that share a covariance have large terms in common, which must cancel.
        self._precision = np.float64 if posterior.shared else precision
        self._seed = int(noise.rng.integers(2**63))
        self._variates: dict[int, _Variates] = {}

    def _draw_variates(self, n_observed: int) -> _Variates:
        posterior = self._posterior
        noise = Noise(self._seed)
        n_classes = len(posterior.mean)
        n_groups = len(posterior.scale)
        rank = min(n_observed, self._classes_per_group)
        dof = posterior.spare_dof + n_observed - 1 - np.arange(n_observed)

        log_det: Floats = np.zeros((n_groups, self._n_draws))
        for column in dof.T[rank:]:
            log_det -= np.log(noise.rng.chisquare(column[:, None], log_det.shape))
        log_det = noise.in_common_order(log_det)
        remainder = 2 * noise.rng.standard_gamma((n_observed - rank) / 2, (n_classes, self._n_draws))
        remainder = noise.in_common_order(remainder) / posterior.strength

        diagonal = noise.chi_squares(self._n_draws, dof[:, :rank])
        log_det -= np.log(diagonal).sum(axis=-1).T
        bartlett = noise.below_diagonal(self._n_draws, n_groups, rank)
        np.einsum("sgii->sgi", bartlett)[:] = np.sqrt(diagonal)
        mean_error = noise.for_means(self._n_draws, n_classes, rank) / np.sqrt(posterior.strength)

        arrays = np.moveaxis(bartlett, 0, -1), np.moveaxis(mean_error, 0, -1), remainder, log_det
        return _Variates._make(array.astype(self._precision, order="C") for array in arrays)

    def __call__(self, x: Floats) -> Floats:
        n_observed = len(x) - np.isnan(x).sum(axis=0)
        coordinates, log_scale = self._coordinates(x)
        log_density = np.zeros((len(coordinates), x.shape[1], self._n_draws), self._precision)
        for size in np.unique(n_observed[n_observed > 0]).tolist():
            variates = self._variates_for(size)
            rows = slice(None) if (n_observed == size).all() else np.flatnonzero(n_observed == size)
            cells: Ints = np.full((1, 1), size, np.int16)
            for group, classes in enumerate(slices(len(coordinates), self._classes_per_group)):
                distances = _squared_distances(coordinates[classes, rows], variates, classes, group)
                for k, squared in enumerate(distances, classes.start):
                    log_det = variates.log_det[group] + log_scale[k, rows, None].astype(self._precision)
                    log_density[k, rows] = radial_log_density(squared, log_det, cells, self._nu)
        return log_density if self._n_draws == len(self._picks) else log_density.take(self._picks, axis=2)

    def _variates_for(self, n_observed: int) -> _Variates:
        """They are kept while there is room. The seed gives the same ones again."""
        variates = self._variates.get(n_observed) or self._draw_variates(n_observed)
        if len(self._variates) < self._most_kept:
            self._variates[n_observed] = variates
        return variates

    def _coordinates(self, x: Floats) -> tuple[Floats, Floats]:
        """Whitened residuals `(K, n, r)` in a basis of their own span, and log det of the scale `(K, n)`."""
        scale = self._scale
        if self._posterior.shared:
            missing = MissingPattern.of(x.T)
            whitened = [scale.whiten(np.ascontiguousarray(x.T - mean), 0, missing) for mean in scale.mean]
            triangle = np.linalg.qr(np.stack([residuals for residuals, _ in whitened], axis=-1), mode="r")
            # Each axis points along its residual, as it must for models to share their noise.
            triangle *= np.copysign(1.0, np.diagonal(triangle, axis1=1, axis2=2))[:, :, None]
            coordinates = triangle.transpose(2, 0, 1)
            log_scale = whitened[0][1]
        else:
            squared, log_scale, _ = scale.distances(x)
            coordinates = np.sqrt(squared)[:, :, None]
        coordinates = coordinates.clip(-FARTHEST, FARTHEST).astype(self._precision)
        return coordinates, np.broadcast_to(log_scale, coordinates.shape[:2])


def _squared_distances(coordinates: Floats, variates: _Variates, classes: slice, group: int) -> Floats:
    """From the means of a group's k `classes` under each draw, `(k, n, S)`, for rows at `coordinates` `(k, n, r)`."""
    rank = variates.mean_error.shape[1]
    squared = variates.remainder[classes, None]
    for j in range(rank):
        white = np.tensordot(coordinates[..., j:rank], variates.bartlett[group, j:, j], axes=1)
        white -= variates.mean_error[classes, j, None]
        np.square(white, out=white)
        squared = np.add(white, squared, out=white)
    return squared


def recombined_density(
    posterior: NormalGamma, n_draws: int, noise: Noise, precision: Precision
) -> DrawnDensity:
    """The counterpart for independent features: fewer draws of each class, in `n_draws` combinations."""
    if posterior.mean.size > _MOST_MEANS:
        return SummedDensity(posterior, n_draws, noise, precision)
    n_distinct = min(n_draws, max(_LEAST_DRAWS, _MOST_DRAWN_MEANS // max(posterior.mean.size, 1)))
    density = joint_density(posterior.sample(n_distinct, noise), precision)
    if n_distinct == n_draws:
        return density
    picks = np.tile(np.arange(n_draws) % n_distinct, (len(posterior.mean), 1))
    if not posterior.shared:
        picks = noise.rng.permuted(picks, axis=1)

    def recombined(x: Floats) -> Floats:
        return np.array([draws.take(pick, axis=1) for draws, pick in zip(density(x), picks, strict=True)])

    return recombined
