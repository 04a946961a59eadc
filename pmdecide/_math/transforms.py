"""Monotone transforms of single features. Each takes and gives arrays `(d, n)`, and passes NaN through."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy.special import ndtr, ndtri

from pmdecide._math.arrays import TINY, Floats, Ints
from pmdecide._math.blocks import slices
from pmdecide._math.disclosure import FEWEST_ROWS
from pmdecide._math.kernels import broken_lines

_QUARTERS = np.arange(-2, 4.01, 0.25)
# 1 leaves a feature as it is. 0 and 2 are moved by a hair, since the formula would divide by zero there.
_POWERS = _QUARTERS + 1e-6 * np.isin(_QUARTERS, (0, 2))
_SEARCH_STEPS = (6, 3, 2, 1)  # the likelihood has one peak, so halving steps from the identity find it
_FARTHEST = 1e15  # in standard deviations; keeps the largest power finite
_CELLS_IN_CACHE = 2**15

# A broken line has this many inner knots; more would follow the noise in the ranks of few rows.
_KNOTS, _KNOTS_FOR_FEW_ROWS, _FEW_ROWS = 9, 5, 100
_ROWS_BEYOND_THE_KNOTS = 2  # on each side, so that the outer pieces rest on more than one row
_SHIFTS = np.array([0, 1, -1, 2, -2, 3, -3, 4, -4])  # in rows; a knot may move so far to find room


def _yeo_johnson(z: Floats, power: Floats) -> Floats:
    """The power transform of Yeo and Johnson (2000), with few temporary arrays."""
    exponent = np.copysign(1.0, z)
    exponent *= power - 1
    exponent += 1
    y = np.abs(z)
    y += 1
    np.log(y, out=y)
    y *= exponent
    np.expm1(y, out=y)
    y /= exponent
    return np.copysign(y, z, out=y)


def _signed_log(z: Floats) -> Floats:
    """Times (power − 1), this is the log slope of the Yeo-Johnson transform."""
    return np.copysign(np.log1p(np.abs(z)), z)


def _likeliest_powers(z: Floats, labels: Ints, cell_weights: Floats) -> Floats:
    """For each standardised feature, the power under which the classes are likeliest to be normal."""
    order = np.argsort(labels, kind="stable")
    z = z[:, order]
    cell_weights = cell_weights[:, order]
    class_starts = np.flatnonzero(np.diff(labels[order], prepend=-1))
    class_weights = np.maximum(np.add.reduceat(cell_weights, class_starts, axis=1), TINY)
    total = np.maximum(cell_weights.sum(axis=1), TINY)
    mean_signed_log = np.vecdot(_signed_log(z), cell_weights) / total

    def log_likelihood(choice: Ints) -> Floats:
        y = _yeo_johnson(z, _POWERS[choice, None])
        weighted = y * cell_weights
        between = (np.add.reduceat(weighted, class_starts, axis=1) ** 2 / class_weights).sum(axis=1)
        within = np.maximum(np.vecdot(weighted, y) - between, 1e-12 * total)
        return (_POWERS[choice] - 1) * mean_signed_log - 0.5 * np.log(within)

    choice = np.full(len(z), np.searchsorted(_POWERS, 1.0))
    best = log_likelihood(choice)
    for step in _SEARCH_STEPS:
        for neighbour in np.clip([choice - step, choice + step], 0, len(_POWERS) - 1):
            score = log_likelihood(neighbour)
            choice = np.where(score > best + 1e-9, neighbour, choice)
            best = np.maximum(score, best)
    return _POWERS[choice]


@dataclass(frozen=True, eq=False)
class PowerTransform:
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
        """The powers under which the `powered` features are most nearly normal within classes."""
        cell_weights = ~np.isnan(x[powered]) * weights
        total = np.maximum(cell_weights.sum(axis=1), TINY)
        centre = np.vecdot(np.nan_to_num(x[powered]), cell_weights) / total
        z = np.nan_to_num(x[powered] - centre[:, None])
        scale = np.sqrt(np.vecdot(z**2, cell_weights) / total)
        scale[scale == 0] = 1.0
        z /= scale[:, None]
        power = _likeliest_powers(z, labels, cell_weights)
        # A feature with two values has the same shape under every power.
        inner = (z > z.min(axis=1, keepdims=True)) & (z < z.max(axis=1, keepdims=True))
        bent = (power != 1) & (inner & (cell_weights > 0)).any(axis=1)
        return cls(logged, powered[bent], centre[bent], scale[bent], power[bent])

    @classmethod
    def of_logs(cls, logged: Ints) -> Self | None:
        """Logarithms alone; None if no feature is `logged`."""
        nothing = np.empty(0)
        return cls(logged, logged[:0], nothing, nothing, nothing) if len(logged) else None

    @property
    def changes_anything(self) -> bool:
        return bool(len(self.logged) or len(self.powered))

    def scale_names(self, n_features: int) -> list[str | None]:
        """What is done to each feature, in words; None if nothing is."""
        names: list[str | None] = [None] * n_features
        for j in self.logged.tolist():
            names[j] = "log"
        for j, power in zip(self.powered.tolist(), self.power, strict=True):
            names[j] = f"standardised, then Yeo-Johnson power {round(power, 2):g}"
        return names

    def _standardised(self, x: Floats, part: Ints | slice = slice(None)) -> Floats:
        z = x[self.powered[part]]
        z -= self.centre[part, None]
        z *= 1 / self.scale[part, None]
        return z.clip(-_FARTHEST, _FARTHEST, out=z)

    def __call__(self, x: Floats) -> Floats:
        y = x.copy()
        y[self.logged] = np.log(x[self.logged])
        n_parts = max(1, len(self.powered) * x.shape[1] // _CELLS_IN_CACHE)
        for part in slices(len(self.powered), math.ceil(len(self.powered) / n_parts) or 1):
            y[self.powered[part]] = _yeo_johnson(self._standardised(x, part), self.power[part, None])
        return y

    def log_slopes(self, x: Floats) -> Floats:
        """The logarithm of the derivative at each cell."""
        log_slopes = np.where(np.isnan(x), np.nan, 0.0)
        log_slopes[self.logged] = -np.log(x[self.logged])
        bend = (self.power[:, None] - 1) * _signed_log(self._standardised(x))
        log_slopes[self.powered] = bend - np.log(self.scale)[:, None]
        return log_slopes

    def inverse(self, y: Floats) -> Floats:
        """The features behind `y`. A value beyond a bounded power's range gives a very far one."""
        x = y.copy()
        x[self.logged] = np.exp(y[self.logged])
        sign = np.copysign(1.0, y[self.powered])
        exponent = 1 + sign * (self.power[:, None] - 1)
        log_size = np.log1p(np.maximum(exponent * np.abs(y[self.powered]), -1 + 1e-16)) / exponent
        z = sign * np.expm1(np.minimum(log_size, np.log(_FARTHEST)))
        x[self.powered] = self.centre[:, None] + self.scale[:, None] * z
        return x


def _runs_around(chosen: Ints, sizes: Ints) -> Ints:
    """Runs `(m, FEWEST_ROWS)` of neighbouring rows, ascending, around as many `chosen` values as have room.

    The distinct values are numbered in their order, and so many rows have each as `sizes` says. No
    subtraction may leave fewer rows than a run has. So runs do not overlap, do not mix a common value
    with others, and leave out either none of the rows or enough.
    """
    value_of_row = np.repeat(np.arange(len(sizes)), sizes)
    n_rows = len(value_of_row)
    middles = np.cumsum(sizes)[chosen] - (sizes[chosen] + 1) // 2
    wanted = (middles - FEWEST_ROWS // 2).clip(0, max(n_rows - FEWEST_ROWS, 0))
    outermost_first = np.argsort(-np.abs(np.arange(len(chosen)) - (len(chosen) - 1) / 2), kind="stable")
    candidates = (wanted[outermost_first, None] + _SHIFTS).clip(0, max(n_rows - FEWEST_ROWS, 0))
    runs = value_of_row.take(candidates[..., None] + np.arange(FEWEST_ROWS), mode="clip")
    is_unmixed = (runs[..., 0] == runs[..., -1]) | (sizes[runs].max(axis=-1) < FEWEST_ROWS)
    n_runs = n_rows // FEWEST_ROWS - (n_rows % FEWEST_ROWS > 0)
    starts: list[int] = []
    taken: set[int] = set()
    for nearby, allowed in zip(candidates, is_unmixed, strict=True):
        start = next((start for start in nearby[allowed].tolist() if start not in taken), None)
        if start is not None and len(starts) < n_runs:
            starts.append(start)
            taken.update(range(start - FEWEST_ROWS + 1, start + FEWEST_ROWS))
    return value_of_row[np.sort(np.array(starts, int))[:, None] + np.arange(FEWEST_ROWS)]


@dataclass(frozen=True, eq=False)
class NormalScores:
    """Broken lines through `knots` `(d, J)` and their normal `scores`.

    A knot is the mean of several neighbouring values near a quantile, so that it is no row's own.
    Each feature comes out roughly normal over all classes together, whatever its shape. Beyond the
    outermost knots, one standard deviation of the feature, its `scale`, adds one to the score.
    """

    knots: Floats
    scores: Floats
    scale: Floats

    @classmethod
    def fit(cls, x: Floats, weights: Floats, repeats: Floats | None = None) -> Self:
        """Each row is one observation, or as many as its `repeats` `(n,)` in a table of frequencies."""
        n_rows = max(float(weights.sum()), 4.0 * _ROWS_BEYOND_THE_KNOTS)
        n_inner = _KNOTS if n_rows > _FEW_ROWS else _KNOTS_FOR_FEW_ROWS
        outermost = ndtri(1 - _ROWS_BEYOND_THE_KNOTS / n_rows)
        inner_levels = ndtr(np.linspace(-1, 1, n_inner) * outermost) - 1e-9  # rounding must not break ties
        levels = np.array([0, *inner_levels, 1])
        knots, scores = np.zeros((2, len(x), len(levels)))
        scale = np.ones(len(x))
        for j, column in enumerate(x):
            observed = ~np.isnan(column)
            values, which = np.unique(column[observed], return_inverse=True)
            if len(values) < 2:
                continue
            shares = np.bincount(which, weights[observed]) / weights[observed].sum()
            ranks = np.cumsum(shares)
            counts = np.bincount(which, None if repeats is None else repeats[observed])
            sizes = counts.round().clip(1, 2 * FEWEST_ROWS).astype(int)  # more make the same runs
            runs = _runs_around(np.searchsorted(ranks, levels).clip(max=len(values) - 1), sizes)
            centre = shares @ values
            scale[j] = np.sqrt(shares @ (values - centre) ** 2)
            if not len(runs):  # too few rows for a bend
                knots[j] = centre
                continue
            runs = runs[np.arange(len(levels)).clip(max=len(runs) - 1)]  # the last serves for those left out
            first = values[runs[:, :1]]
            knots[j] = first[:, 0] + (values[runs] - first).mean(axis=1)  # exact for equal values
            midranks = (ranks - shares / 2).clip(1e-12, 1 - 1e-12)
            scores[j] = ndtri(midranks[runs]).mean(axis=1)
        return cls(knots, scores, scale)

    def scale_names(self, n_features: int) -> list[str | None]:
        """What is done to each feature, in words."""
        return ["normal scores of ranks"] * n_features

    @cached_property
    def _slopes(self) -> Floats:
        run = np.diff(self.knots)
        return np.divide(np.diff(self.scores), run, out=np.zeros_like(run), where=run > 0)

    def __call__(self, x: Floats) -> Floats:
        first_scores = self.scores[:, 0].copy()
        return broken_lines(np.ascontiguousarray(x), self.knots, first_scores, self._slopes, 1 / self.scale)

    def log_slopes(self, x: Floats) -> Floats:
        """The logarithm of the derivative at each cell; at a knot, of that to its right."""
        outer = 1 / self.scale[:, None]
        slopes = np.hstack([outer, self._slopes, outer])
        pieces = (x[:, :, None] >= self.knots[:, None]).sum(axis=-1)
        return np.where(np.isnan(x), np.nan, np.log(np.take_along_axis(slopes, pieces, axis=1)))

    def inverse(self, y: Floats) -> Floats:
        """The features behind `y`."""
        return type(self)(self.scores, self.knots, 1 / self.scale)(y)


type Transform = PowerTransform | NormalScores
