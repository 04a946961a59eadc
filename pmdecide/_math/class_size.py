"""What a row gains, when it is left out, merely because its class has become the smaller.

With more features than rows, each row that a covariance lacks raises its density everywhere. A row left
out then looks most like its own class even if the features are noise, and no new row will.
"""

import math

import numpy as np

from pmdecide._math.arrays import Floats, Ints
from pmdecide._math.conjugate import NormalWishart, combined_dof
from pmdecide._math.densities import radial_log_density
from pmdecide._math.leave_one_out import LEAST_REMAINDER, Downdate
from pmdecide._math.moments import rows_by_class

_QUANTILES = (np.arange(4) + 0.5) / 4  # of leverage; four rows there stand for all
_MOST_CLASS_ROWS = 64  # enough for a mean
_LEAST_ROWS = 3  # to leave two out and keep one
_ROWS_PER_FEATURE = 2  # with more in every class, the gain is a small fraction of a nat


def class_size_gains(posterior: NormalWishart, rows: Downdate, pooling: float, nu: float | None) -> Floats:
    """For each class, `(K,)`, how its density moves if it lacks a row of its own, and not another class's.

    It is measured by leaving a second row out, of either kind, as each of its own rows is left out.
    """
    n_classes, d = posterior.mean.shape
    gains = np.zeros(n_classes)
    if posterior.shared or posterior.strength.min() > _ROWS_PER_FEATURE * d or not rows.taken.any():
        return gains
    rows = _some_of_each_class(rows, n_classes)
    residuals = np.ascontiguousarray(rows.x.T) - posterior.mean[rows.labels]
    for k, own in rows_by_class(rows.labels, n_classes):
        if _LEAST_ROWS <= len(own) < len(residuals):
            white, _ = posterior.metric.whiten(residuals, k, rows.missing)
            gains[k] = _gain(posterior, rows, white, own, pooling, nu)
    return gains


def _some_of_each_class(rows: Downdate, n_classes: int) -> Downdate:
    parts = [
        own[:: math.ceil(len(own) / _MOST_CLASS_ROWS)] for _, own in rows_by_class(rows.labels, n_classes)
    ]
    kept = np.concatenate(parts)
    if len(kept) == len(rows.labels):
        return rows
    taken = np.broadcast_to(rows.taken, rows.labels.shape)
    mass = np.broadcast_to(rows.mass, rows.labels.shape)
    return Downdate.of(rows.x[:, kept], rows.labels[kept], taken[kept], mass[kept])


def _typical(rows: Ints, lengths: Floats) -> Ints:
    return rows[np.argsort(lengths[rows])[(_QUANTILES * len(rows)).astype(int)]]


def _gain(
    posterior: NormalWishart, rows: Downdate, white: Floats, own: Ints, pooling: float, nu: float | None
) -> float:
    """For the class of the rows `own`. `white` `(n, d)` are all rows' residuals, whitened by its scale."""
    k = rows.labels[own[0]]
    lengths = np.vecdot(white, white)
    masses = np.broadcast_to(rows.mass, lengths.shape)
    taken = np.broadcast_to(rows.taken, lengths.shape)
    second = np.append(_typical(own, lengths), _typical(np.flatnonzero(rows.labels != k), lengths))
    is_own = rows.labels[second] == k
    share = np.where(is_own, 1.0, pooling)

    # The class without each second row, and its own rows' squared residuals under that, (own, second).
    before = posterior.strength[rows.labels[second], 0]
    after = np.maximum(before - masses[second], LEAST_REMAINDER * before)
    downdate = share * masses[second] * before / after
    determinant_ratio = np.maximum(1 - downdate * lengths[second], LEAST_REMAINDER)
    shift = is_own * masses[second] / after
    products = white[own] @ white[second].T
    squared = lengths[own, None] + 2 * shift * products + shift**2 * lengths[second]
    squared += downdate * (products + shift * lengths[second]) ** 2 / determinant_ratio
    strength = np.where(is_own, after, posterior.strength[k])

    # Then without the own row too.
    remaining = np.maximum(strength - masses[own, None], LEAST_REMAINDER * strength)
    stretch = strength / remaining
    own_ratio = np.maximum(1 - masses[own, None] * stretch * squared, LEAST_REMAINDER)
    dof = np.maximum(posterior.spare_dof[k] - share * taken[second] - taken[own, None], 1.0)
    inflation = (1 + 1 / remaining) / dof
    n_observed = np.full((len(own), 1), white.shape[1])
    if rows.missing is not None:
        n_observed -= rows.missing.per_row[own, None]
    log_det = np.log(determinant_ratio * own_ratio) + n_observed * np.log(inflation)
    distances = stretch**2 * squared / own_ratio / inflation
    log_density = radial_log_density(distances, log_det, n_observed, combined_dof(dof, nu))

    # A row cannot leave twice, nor can its copy.
    is_other_row = np.abs(lengths[own, None] - 2 * products + lengths[second]) > 1e-9 * lengths[second]
    without_own = is_other_row & is_own
    if not without_own.any():
        return 0.0
    changes = log_density - log_density[:, ~is_own].mean(axis=1, keepdims=True)
    return float(changes[without_own].mean())
