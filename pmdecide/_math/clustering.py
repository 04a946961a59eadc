"""Rough clusters for EM to start from. Rows `z` `(d, n)` are complete, and in standard deviations."""

from typing import NamedTuple

import numpy as np
from scipy.special import entr

from pmdecide._math.arrays import TINY, Bools, Floats, Ints
from pmdecide._math.disclosure import FEWEST_ROWS

_PRINCIPAL_AXES = 3  # further ones seldom part a cluster that these and the features do not
_ROWS_PER_FEATURE_TO_WHITEN = 5  # with fewer, some direction looks two-humped by chance
_LEAST_VARIANCE = 1e-6  # of the greatest; a direction with less holds only rounding
_LEAST_WITHIN_SHARE = 0.02  # of the variance along a cut; a feature with two values has none
# A cut through the middle of a normal loses 0.19 nats a row. A little more is added back, so that the
# larger of two clusters without a gap is cut first.
_ALLOWANCE = 0.25
# Past so many features, a whole covariance would take longer than EM does with independent ones.
_MOST_FEATURES = 100
_SUBSPACE_SIZE = 10
_SUBSPACE_STEPS = 3
_LLOYD_STEPS = 8  # EM does the rest
_LEAST_DISTINCT_SHARE = 0.5  # of a feature's values; with more ties, its gaps are only those of rounding


class Cut(NamedTuple):
    """Which rows lie `beyond` a cut, and roughly the log likelihood that two clusters `gain` over one."""

    gain: float
    beyond: Bools


def best_cut(z: Floats, weights: Floats) -> Cut | None:
    """The cut along a promising direction that leaves the least variance within its sides (Otsu, 1979).

    Each side keeps `FEWEST_ROWS` rows. None if there is no such cut.
    """
    n_rows = len(weights)
    if n_rows < 2 * FEWEST_ROWS:
        return None
    shares = weights / weights.sum()
    projections = _projections(z - (z @ shares)[:, None], shares)
    order = np.argsort(projections, axis=1)
    values = np.take_along_axis(projections, order, axis=1)
    sorted_shares = shares[order]
    allowed = slice(FEWEST_ROWS - 1, n_rows - FEWEST_ROWS)
    below = np.cumsum(sorted_shares, axis=1)[:, allowed]
    between = np.cumsum(sorted_shares * values, axis=1)[:, allowed] ** 2 / (below * (1 - below) + TINY)
    variances = projections**2 @ shares
    explained = between / (variances + _LEAST_VARIANCE * variances.max() + TINY)[:, None]
    explained[np.diff(values, axis=1)[:, allowed] <= 0] = 0.0  # equal values stay together
    direction, place = np.unravel_index(explained.round(9).argmax(), explained.shape)
    if not explained[direction, place]:
        return None
    within = max(1 - explained[direction, place], _LEAST_WITHIN_SHARE)
    share = below[direction, place]
    gain = weights.sum() * (_ALLOWANCE - np.log(within) / 2 - entr(share) - entr(1 - share))
    return Cut(float(gain), projections[direction] > values[direction, allowed][place])


def _projections(centred: Floats, shares: Floats) -> Floats:
    """The rows along the principal axes, the features, and the directions of skewness and least kurtosis.

    The last two find a gap that no large variance betrays (Peña and Prieto, 2001).
    """
    d, n_rows = centred.shape
    reduced = centred if d <= _MOST_FEATURES else _leading_subspace(centred, shares).T @ centred
    variances, axes = np.linalg.eigh((reduced * shares) @ reduced.T)
    principal = axes.T @ reduced
    n_distinct = 1 + np.count_nonzero(np.diff(np.sort(centred, axis=1), axis=1), axis=1)
    is_continuous = n_distinct > _LEAST_DISTINCT_SHARE * n_rows
    projections = [principal[-_PRINCIPAL_AXES:], centred[is_continuous]]
    is_spread = variances > _LEAST_VARIANCE * variances.max()
    if is_spread.any() and n_rows >= _ROWS_PER_FEATURE_TO_WHITEN * d:
        white = principal[is_spread] / np.sqrt(variances[is_spread])[:, None]
        weighted = white * (shares * (white**2).sum(axis=0))
        _, by_kurtosis = np.linalg.eigh(weighted @ white.T)
        projections += [weighted.sum(axis=1) @ white, by_kurtosis[:, 0] @ white]
    return np.vstack(projections)


def _leading_subspace(centred: Floats, shares: Floats) -> Floats:
    """An orthonormal basis `(d, m)` near the first principal axes, by subspace iteration from some rows."""
    basis = centred[:, np.linspace(0, len(shares) - 1, _SUBSPACE_SIZE).astype(int)]
    for _ in range(_SUBSPACE_STEPS):
        basis, _ = np.linalg.qr(centred @ (shares[:, None] * (centred.T @ basis)))
    return basis


def k_means(z: Floats, weights: Floats, n_clusters: int, rng: np.random.Generator) -> Ints:
    """Each row's cluster `(n,)`, by Lloyd's steps from the seeds of Arthur and Vassilvitskii (2007)."""
    centres = _seeds(z, weights, n_clusters, rng)
    for _ in range(_LLOYD_STEPS):
        clusters = ((centres**2).sum(axis=1, keepdims=True) - 2 * centres @ z).argmin(axis=0)
        members = weights * (clusters == np.arange(n_clusters)[:, None])
        centres = members @ z.T / (members.sum(axis=1, keepdims=True) + TINY)
    return clusters


def _seeds(z: Floats, weights: Floats, n_clusters: int, rng: np.random.Generator) -> Floats:
    """Rows are chosen by their distance from the nearest seed. Its square would favour lone outliers."""
    seeds = []
    distances = np.full(len(weights), np.inf)
    chances = weights
    for _ in range(n_clusters):
        cumulative = np.cumsum(chances)
        seeds.append(z[:, np.searchsorted(cumulative, rng.random() * cumulative[-1])])
        distances = np.minimum(distances, np.linalg.norm(z - seeds[-1][:, None], axis=0))
        chances = weights * distances
    return np.array(seeds)
