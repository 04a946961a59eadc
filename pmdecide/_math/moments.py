"""Counts, means and centred scatter of each component: all that a Gaussian likelihood needs.

A component is one Gaussian. A class has one or more of them.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple, Self

import numpy as np

from pmdecide._math.arrays import TINY, Bools, Floats, Ints
from pmdecide._math.kernels import kernel

# A variance within classes this far below that between them is only rounding.
_ROUNDING = 1e-24
# A feature that is constant within every class gets this share of its variance between them.
_STAND_IN_VARIANCE = 0.01


class Responsibilities(NamedTuple):
    """How much each row counts in each component, as a sparse table.

    Entry i says that row `rows[i]` counts `weights[i]` times in component `components[i]`.
    """

    rows: Ints
    components: Ints
    weights: Floats
    n_components: int

    @classmethod
    def of_labels(cls, labels: Ints, weights: Floats | None, n_components: int) -> Self:
        """Each row belongs wholly to the component that `labels` names."""
        weights = np.ones(len(labels)) if weights is None else weights
        return cls(np.arange(len(labels), dtype=np.uint32), labels, weights, n_components)


@dataclass(frozen=True, eq=False)
class Moments:
    """The moments of C components. Adding two gives the moments of their rows together.

    Joint moments have `count` and `mass` `(C, 1)`, `mean` `(C, d)` and `scatter` `(C, d, d)`. Moments
    by feature have all four `(C, d)`, and so allow for missing cells. `count` is what the rows add to
    the degrees of freedom, and `mass` is what they weigh in the mean. The two differ under heavy tails.
    """

    count: Floats
    mass: Floats
    mean: Floats
    scatter: Floats

    @property
    def joint(self) -> bool:
        return self.scatter.ndim == 3

    @property
    def squares(self) -> Floats:
        """Each feature's centred sum of squares, `(C, d)`."""
        return np.diagonal(self.scatter, axis1=1, axis2=2) if self.joint else self.scatter

    @property
    def are_single_rows(self) -> Bools:
        """For each feature `(d,)`, whether no component has a second value to show its spread."""
        spare_rows = self.count.sum(axis=0) - np.count_nonzero(self.count, axis=0)
        return (spare_rows < 1) & (self.squares <= _ROUNDING * self.mean**2).all(axis=0)

    def __add__(self, other: Self) -> Self:
        """The pairwise update of Chan, Golub and LeVeque (1979), which loses no digits to a large offset."""
        mass = self.mass + other.mass
        share = np.divide(other.mass, mass, out=np.zeros_like(mass), where=mass > 0)
        step = other.mean - self.mean
        weighted_step = step * (self.mass * share)
        scatter = weighted_step[:, :, None] * step[:, None, :] if self.joint else weighted_step * step
        scatter += self.scatter
        scatter += other.scatter
        mean = np.where(share == 1, other.mean, self.mean + share * step)
        return type(self)(self.count + other.count, mass, mean, scatter)

    def take(self, components: Ints) -> Self:
        """The moments of the components at these positions."""
        return type(self)(
            self.count[components], self.mass[components], self.mean[components], self.scatter[components]
        )

    @classmethod
    def concatenated(cls, parts: Sequence[Self]) -> Self:
        """The components of all `parts`, one part after another."""
        return cls(
            np.concatenate([part.count for part in parts]),
            np.concatenate([part.mass for part in parts]),
            np.concatenate([part.mean for part in parts]),
            np.concatenate([part.scatter for part in parts]),
        )

    def by_feature(self) -> Self:
        """The moments of each feature by itself, where rows count as they weigh."""
        mass = self.mass * np.ones_like(self.mean)
        return type(self)(mass, mass, self.mean, self.squares)


def rows_by_class(labels: Ints, n_classes: int) -> Iterator[tuple[int, Ints]]:
    """Each label that occurs, with the positions at which it does."""
    order = np.argsort(labels.astype(np.int16), kind="stable")
    sizes = np.bincount(labels, minlength=n_classes)
    stops = np.cumsum(sizes)
    for label in np.flatnonzero(sizes).tolist():
        yield label, order[stops[label] - sizes[label] : stops[label]]


@kernel
def _sort_by_component(
    rows: Ints, components: Ints, weights: Floats, n_components: int
) -> tuple[Ints, Floats, Ints]:
    """A counting sort: the rows and the weights, component after component, and where each one starts."""
    starts = np.zeros(n_components + 1, np.int64)
    for component in components:
        starts[component + 1] += 1
    starts = np.cumsum(starts)
    next_place = starts.copy()
    sorted_rows = np.empty(len(rows), np.uint32)
    sorted_weights = np.empty(len(rows))
    for i in range(len(rows)):
        place = next_place[components[i]]
        sorted_rows[place] = rows[i]
        sorted_weights[place] = weights[i]
        next_place[components[i]] = place + 1
    return sorted_rows, sorted_weights, starts


@kernel
def _centre(x: Floats, rows: Ints, weights: Floats, starts: Ints) -> tuple[Floats, Floats, Floats]:
    """The sorted rows' residuals, times the roots of their weights; and each component's mass and mean."""
    n_components = len(starts) - 1
    roots = np.sqrt(weights)
    residuals = np.zeros((len(x), len(rows)))
    mass = np.zeros((n_components, 1))
    mean = np.zeros((n_components, len(x)))
    for c in range(n_components):
        mass[c, 0] = weights[starts[c] : starts[c + 1]].sum()
    for j in range(len(x)):
        column = x[j]
        for c in range(n_components):
            if mass[c, 0] == 0:
                continue
            span = slice(starts[c], starts[c + 1])
            line = residuals[j, span]
            positions = rows[span]
            weight = weights[span]
            root = roots[span]
            origin = column[positions[0]]  # summing from here keeps a large offset from costing digits
            for i in range(len(positions)):
                line[i] = column[positions[i]] - origin
            total = 0.0
            for i in range(len(positions)):
                total += weight[i] * line[i]
            shift = total / mass[c, 0]
            for i in range(len(positions)):
                line[i] = (line[i] - shift) * root[i]
            mean[c, j] = origin + shift
    return residuals, mass, mean


def joint_moments(x: Floats, responsibilities: Responsibilities) -> Moments:
    """The joint moments of complete rows `x` `(d, n)`."""
    rows, weights, starts = _sort_by_component(
        np.asarray(responsibilities.rows, np.uint32),
        responsibilities.components.astype(np.int16),
        np.array(responsibilities.weights, float),
        responsibilities.n_components,
    )
    residuals, mass, mean = _centre(np.ascontiguousarray(x), rows, weights, starts)
    parts = [residuals[:, start:stop] for start, stop in pairwise(starts.tolist())]
    scatter = np.array([part @ part.T for part in parts])
    return Moments(mass, mass, mean, scatter)


def feature_moments(x: Floats, responsibilities: Responsibilities) -> Moments:
    """The moments of each feature by itself, over the cells of `x` `(d, n)` that are not NaN."""
    n_components = responsibilities.n_components
    mass, mean, squares = np.zeros((3, n_components, len(x)))
    for c, entries in rows_by_class(responsibilities.components, n_components):
        weights = responsibilities.weights[entries]
        residuals = x.take(responsibilities.rows[entries], axis=1)
        missing = np.isnan(residuals)
        origin = np.nan_to_num(np.fmax.reduce(residuals, axis=1))
        residuals -= origin[:, None]
        residuals[missing] = 0.0
        mass[c] = ~missing @ weights if missing.any() else weights.sum()
        shift = residuals @ weights / np.where(mass[c] > 0, mass[c], 1.0)
        residuals -= shift[:, None]
        residuals[missing] = 0.0
        mean[c] = origin + shift
        squares[c] = np.square(residuals, out=residuals) @ weights
    return Moments(mass, mass, mean, squares)


def centre_and_variance(moments: Moments) -> tuple[Floats, Floats]:
    """Each feature's overall mean, and its positive variance within components; both `(d,)`."""
    mass = np.broadcast_to(moments.mass, moments.mean.shape)
    total = np.maximum(mass.sum(axis=0), TINY)
    centre = (mass * moments.mean).sum(axis=0) / total
    within = moments.squares.sum(axis=0) / total
    between = (mass * (moments.mean - centre) ** 2).sum(axis=0) / total
    # Where no component has a second row, all the variation may be noise.
    n_rows = np.maximum(total, 2)
    stand_in = np.where(moments.are_single_rows, n_rows / (n_rows - 1), _STAND_IN_VARIANCE) * between
    variance = np.where(within > _ROUNDING * between, within, stand_in)
    return centre, np.where(variance > 0, variance, 1.0)
