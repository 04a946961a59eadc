"""Monotone transforms of single features."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy.special import ndtr, ndtri

from pmdecide._math.arrays import Floats, Ints
from pmdecide._math.kernels import broken_lines

# Off the whole numbers by a hair, where the formula would divide by zero; 1 leaves a feature as it is.
POWERS = np.arange(-2, 4.01, 0.25) + 1e-6 * np.isin(np.arange(25), (8, 16))
_FARTHEST = 1e15  # in standard deviations; keeps the largest power finite


def _yeo_johnson(z: Floats, power: Floats) -> Floats:
    exponent = np.copysign(1.0, z)
    exponent *= power - 1
    exponent += 1
    out = np.abs(z)
    out += 1
    np.log(out, out=out)
    out *= exponent
    np.expm1(out, out=out)
    out /= exponent
    return np.copysign(out, z, out=out)


@dataclass(frozen=True, eq=False)
class Transform:
    """Logarithms of the `logged` features, and Yeo-Johnson powers of the `powered` ones.

    The latter are standardised first, by `centre` and `scale`, so units and offsets do not matter.
    """

    logged: Ints
    powered: Ints
    centre: Floats
    scale: Floats
    power: Floats

    @classmethod
    def fit(cls, x: Floats, labels: Ints, weights: Floats, logged: Ints, powered: Ints) -> Self:
        """The powers under which the `powered` rows of `x` `(d, n)` are most nearly normal within classes."""
        present = ~np.isnan(x[powered])
        cell_weights = present * weights
        total = np.maximum(cell_weights.sum(axis=1), 1e-300)
        centre = np.vecdot(np.nan_to_num(x[powered]), cell_weights) / total
        z = np.nan_to_num(x[powered] - centre[:, None])
        scale = np.sqrt(np.vecdot(z**2, cell_weights) / total)
        scale[scale == 0] = 1.0
        z /= scale[:, None]
        order = np.argsort(labels, kind="stable")
        z, cell_weights = z[:, order], cell_weights[:, order]
        starts = np.flatnonzero(np.diff(labels[order], prepend=-1))
        class_weights = np.maximum(np.add.reduceat(cell_weights, starts, axis=1), 1e-300)
        log_slope = np.vecdot(np.copysign(np.log1p(np.abs(z)), z), cell_weights) / total

        def log_likelihood(choice: Ints) -> Floats:
            y = _yeo_johnson(z, POWERS[choice, None])
            weighted = y * cell_weights
            between = (np.add.reduceat(weighted, starts, axis=1) ** 2 / class_weights).sum(axis=1)
            within = np.maximum(np.vecdot(weighted, y) - between, 1e-12 * total)
            return (POWERS[choice] - 1) * log_slope - 0.5 * np.log(within)

        # The likelihood has one peak, so halving steps from the identity find it.
        choice = np.full(len(z), np.searchsorted(POWERS, 1.0))
        best = log_likelihood(choice)
        for step in (6, 3, 2, 1):
            for trial in np.clip([choice - step, choice + step], 0, len(POWERS) - 1):
                score = log_likelihood(trial)
                choice, best = np.where(score > best + 1e-9, trial, choice), np.maximum(score, best)
        # A feature with two values has the same shape under every power.
        low, high = z.min(axis=1, keepdims=True), z.max(axis=1, keepdims=True)
        bent = (POWERS[choice] != 1) & ((z > low) & (z < high) & (cell_weights > 0)).any(axis=1)
        return cls(logged, powered[bent], centre[bent], scale[bent], POWERS[choice[bent]])

    def log_gain(self, x: Floats, weights: Floats) -> float:
        """What to add to a log density of the powered features to make it one of `x`, less BIC's price."""
        z = np.nan_to_num((x[self.powered] - self.centre[:, None]) / self.scale[:, None])
        slopes = (self.power[:, None] - 1) * np.copysign(np.log1p(np.abs(z)), z) - np.log(self.scale)[:, None]
        price = len(self.powered) * np.log(max(float(weights.sum()), 1.0)) / 2
        return float((slopes * ~np.isnan(x[self.powered])).sum(axis=0) @ weights - price)

    @property
    def changes_anything(self) -> bool:
        return bool(len(self.logged) or len(self.powered))

    def __call__(self, x: Floats) -> Floats:
        """Transformed `x` `(d, n)`, in a new array."""
        out = x.copy()
        out[self.logged] = np.log(x[self.logged])
        for part in np.array_split(
            np.arange(len(self.powered)), max(1, len(self.powered) * x.shape[1] >> 15)
        ):
            z = x[self.powered[part]]
            z -= self.centre[part, None]
            z *= 1 / self.scale[part, None]
            out[self.powered[part]] = _yeo_johnson(
                z.clip(-_FARTHEST, _FARTHEST, out=z), self.power[part, None]
            )
        return out

    def inverse(self, y: Floats) -> Floats:
        """The features behind `y` `(d, n)`. Values beyond a bounded power's range give a very far one."""
        out, z = y.copy(), y[self.powered]
        out[self.logged] = np.exp(y[self.logged])
        exponent = 1 + np.copysign(1.0, z) * (self.power[:, None] - 1)
        log_size = np.log1p(np.maximum(exponent * np.abs(z), -1 + 1e-16)) / exponent
        z = np.copysign(np.expm1(np.minimum(log_size, np.log(_FARTHEST))), z)
        out[self.powered] = self.centre[:, None] + self.scale[:, None] * z
        return out


@dataclass(frozen=True, eq=False)
class NormalScores:
    """Broken lines through `knots` `(d, J)`, which are quantiles, and their normal `scores`.

    Each feature comes out roughly normal over all classes together, whatever its shape. Beyond the
    training range, one standard deviation of the feature, its `scale`, adds one to the score.
    """

    knots: Floats
    scores: Floats
    scale: Floats

    @classmethod
    def fit(cls, x: Floats, weights: Floats) -> Self:
        total = max(float(weights.sum()), 8.0)
        levels = ndtr(np.linspace(-1, 1, 9 if total > 100 else 5) * ndtri(1 - 2 / total))
        knots, scores, scale = (
            np.zeros((len(x), len(levels) + 2)),
            np.zeros((len(x), len(levels) + 2)),
            np.ones(len(x)),
        )
        for j, column in enumerate(x):
            present = ~np.isnan(column)
            values, where = np.unique(column[present], return_inverse=True)
            if len(values) < 2:
                continue
            shares = np.bincount(where, weights[present]) / weights[present].sum()
            ranks = np.cumsum(shares)
            chosen = np.searchsorted(ranks, [0, *(levels - 1e-9), 1]).clip(max=len(values) - 1)
            knots[j], scores[j] = values[chosen], ndtri((ranks - shares / 2).clip(1e-12, 1 - 1e-12))[chosen]
            scale[j] = np.sqrt(shares @ (values - shares @ values) ** 2)
        return cls(knots, scores, scale)

    @cached_property
    def _slopes(self) -> Floats:
        run = np.diff(self.knots)
        return np.divide(np.diff(self.scores), run, out=np.zeros_like(run), where=run > 0)

    def __call__(self, x: Floats) -> Floats:
        """Transformed `x` `(d, n)`, in a new array."""
        return broken_lines(
            np.ascontiguousarray(x), self.knots, self.scores[:, 0].copy(), self._slopes, 1 / self.scale
        )

    def inverse(self, y: Floats) -> Floats:
        return type(self)(self.scores, self.knots, 1 / self.scale)(y)
