"""Counts, means and centred scatter by class: all that a Gaussian likelihood needs."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np

from pmdecide._math.arrays import Floats, Ints
from pmdecide._math.kernels import kernel


@dataclass(frozen=True, eq=False)
class Moments:
    """Moments of K classes. Adding two gives the moments of their rows together.

    Joint moments have `count` and `mass` `(K, 1)` and `scatter` `(K, d, d)`. Moments by feature have
    all of them `(K, d)` and so allow for missing cells. `count` is what the rows are worth to the
    degrees of freedom and `mass` what they weigh in the mean; they differ under heavy tails.
    """

    count: Floats
    mass: Floats
    mean: Floats
    scatter: Floats

    def __add__(self, other: Self) -> Self:
        mass = self.mass + other.mass
        share = np.divide(other.mass, mass, out=np.zeros_like(mass), where=mass > 0)
        step = other.mean - self.mean
        pull = step * (self.mass * share)
        between = pull[:, :, None] * step[:, None, :] if self.scatter.ndim == 3 else pull * step
        mean = np.where(share == 1, other.mean, self.mean + share * step)
        return type(self)(self.count + other.count, mass, mean, self.scatter + other.scatter + between)

    def by_feature(self) -> Self:
        """The moments of each feature by itself, where rows count as they weigh."""
        mass = self.mass * np.ones_like(self.mean)
        return type(self)(mass, mass, self.mean, self.squares)

    @property
    def squares(self) -> Floats:
        """Each feature's centred sum of squares, `(K, d)`."""
        return np.diagonal(self.scatter, axis1=1, axis2=2) if self.scatter.ndim == 3 else self.scatter


def by_class(labels: Ints, n_classes: int) -> Iterator[tuple[int, Ints]]:
    """Each class that has rows, with their positions."""
    order = np.argsort(labels.astype(np.int16), kind="stable")
    stops = np.cumsum(np.bincount(labels, minlength=n_classes))
    for k, (start, stop) in enumerate(zip([0, *stops[:-1]], stops, strict=True)):
        if stop > start:
            yield k, order[start:stop]


@kernel
def _centred_by_class(
    x: Floats, labels: Ints, weights: Floats, n_classes: int
) -> tuple[Floats, Ints, Floats, Floats]:
    """`x`, sorted by class, centred and scaled by the weights' roots; where classes start; masses; means."""
    d, n = x.shape
    starts, mass = np.zeros(n_classes + 1, np.int64), np.zeros((n_classes, 1))
    for i in range(n):
        starts[labels[i] + 1] += 1
        mass[labels[i], 0] += weights[i]
    starts = np.cumsum(starts)
    free, order, sorted_weights = starts.copy(), np.empty(n, np.uint32), np.empty(n)
    for i in range(n):
        place = free[labels[i]]
        order[place], sorted_weights[place] = i, weights[i]
        free[labels[i]] = place + 1
    roots, out, mean = np.sqrt(sorted_weights), np.empty((d, n)), np.zeros((n_classes, d))
    for j in range(d):
        for k in np.flatnonzero(mass[:, 0]):
            own = slice(starts[k], starts[k + 1])
            source, line, rows, weight, root = x[j], out[j, own], order[own], sorted_weights[own], roots[own]
            origin, total = source[rows[0]], 0.0  # summing from here keeps a large offset from costing digits
            for i in range(len(rows)):
                line[i] = source[rows[i]] - origin
            for i in range(len(rows)):
                total += weight[i] * line[i]
            shift = total / mass[k, 0]
            for i in range(len(rows)):
                line[i] = (line[i] - shift) * root[i]
            mean[k, j] = origin + shift
    return out, starts, mass, mean


def joint_moments(x: Floats, labels: Ints, weights: Floats | None, n_classes: int) -> Moments:
    """Joint moments of complete rows `x` `(d, n)`."""
    weights = np.ones(len(labels)) if weights is None else np.array(weights, float)
    centred, starts, mass, mean = _centred_by_class(
        np.ascontiguousarray(x), labels.astype(np.int16), weights, n_classes
    )
    return Moments(
        mass, mass, mean, np.array([own @ own.T for own in np.split(centred, starts[1:-1], axis=1)])
    )


def feature_moments(x: Floats, labels: Ints, weights: Floats | None, n_classes: int) -> Moments:
    """Moments of each feature by itself, over the cells of `x` `(d, n)` that are not NaN."""
    mass, mean, squares = np.zeros((3, n_classes, len(x)))
    for k, rows in by_class(labels, n_classes):
        own = x.take(rows, axis=1)
        own_weights = np.ones(len(rows)) if weights is None else weights[rows]
        missing = np.isnan(own)
        origin = np.nan_to_num(np.fmax.reduce(own, axis=1))
        own -= origin[:, None]
        own[missing] = 0.0
        mass[k] = ~missing @ own_weights if missing.any() else own_weights.sum()
        shift = own @ own_weights / np.where(mass[k] > 0, mass[k], 1.0)
        own -= shift[:, None]
        own[missing] = 0.0
        mean[k], squares[k] = origin + shift, np.square(own, out=own) @ own_weights
    return Moments(mass, mass, mean, squares)


def centre_and_spread(moments: Moments) -> tuple[Floats, Floats]:
    """Each feature's overall mean, and its variance within classes; both `(d,)`, the latter positive."""
    mass = np.broadcast_to(moments.mass, moments.mean.shape)
    total = np.maximum(mass.sum(axis=0), 1e-300)
    centre = (mass * moments.mean).sum(axis=0) / total
    within = moments.squares.sum(axis=0) / total
    between = (mass * (moments.mean - centre) ** 2).sum(axis=0) / total
    # A feature that is constant within every class has no spread of its own to follow.
    spread = np.where(within > 1e-24 * between, within, 0.01 * between)
    return centre, np.where(spread > 0, spread, 1.0)
