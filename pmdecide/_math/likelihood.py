"""The likelihood of correlated features with its gradient, for any number of missing-value patterns."""

from math import log, log1p, sqrt
from typing import NamedTuple, Self

import numpy as np

from pmdecide._math.arrays import Bools, Floats, Ints
from pmdecide._math.kernels import kernel


class Terms(NamedTuple):
    """Rows `x` `(R, d)` in runs that share a covariance and a pattern of observed cells.

    A row is measured from the mean numbered `owner`, or from zero if that is −1. It adds `counts`
    log determinants and `weights` distances, so a few such rows can stand for a scatter matrix.
    Run p spans `starts[p]:starts[p + 1]`, has covariance `group[p]`, and observes `seen[p]`.
    """

    counts: Floats
    weights: Floats
    x: Floats
    owner: Ints
    starts: Ints
    group: Ints
    seen: Bools

    @classmethod
    def of(cls, x: Floats, owner: Ints, group: Ints, count: Floats, weight: Floats) -> tuple[Self, Ints]:
        """From rows in any order, NaN where missing; also the order that they were put in."""
        order, starts = _runs(x, group)
        x, first = x[order], starts[:-1]
        owner, group = owner[order].astype(np.int64), group[order][first].astype(np.int64)
        return cls(
            count[order], weight[order], np.nan_to_num(x), owner, starts, group, ~np.isnan(x[first])
        ), order

    @classmethod
    def sufficient(cls, x: Floats, owner: Ints, group: Ints, weights: Floats) -> Self:
        """The same Gaussian likelihood from at most d + 1 rows for each mean, covariance and pattern."""
        order, starts = _runs(x, owner * (group.max() + 1) + group)
        kept, parts = np.ones(len(x), bool), []
        for run in np.flatnonzero(np.diff(starts) > x.shape[1] + 1):
            rows = order[starts[run] : starts[run + 1]]
            kept[rows], origin, mass = False, x[rows[0]], weights[rows].sum()
            residuals = np.nan_to_num(x[rows] - origin)
            shift = weights[rows] @ residuals / mass
            root = np.linalg.qr((residuals - shift) * np.sqrt(weights[rows])[:, None], mode="r")
            size = len(root)
            parts.append(
                (
                    np.vstack([origin + shift, np.where(np.isnan(origin), np.nan, root)]),
                    np.array([owner[rows[0]], *[-1] * size]),
                    np.full(size + 1, group[rows[0]]),
                    np.array([mass, *[0.0] * size]),
                    np.array([mass, *[1.0] * size]),
                )
            )
        parts.append((x[kept], owner[kept], group[kept], weights[kept], weights[kept]))
        return cls.of(*map(np.concatenate, zip(*parts, strict=True)))[0]


def _runs(x: Floats, key: Ints) -> tuple[Ints, Ints]:
    """An order that brings together the rows of equal `key` and pattern, and where each run starts."""
    keys = np.vstack([np.packbits(np.isnan(x), axis=1).T, key])
    order = np.lexsort(keys)
    changes = np.flatnonzero(np.diff(keys[:, order], axis=1).any(axis=0)) + 1
    return order, np.concatenate([[0], changes, [len(x)]]).astype(np.int64)


@kernel
def log_kernels(
    mean: Floats, covariance: Floats, tails: float, count: Floats, weight: Floats, x: Floats, owner: Ints,
    starts: Ints, group: Ints, seen: Bools,
) -> tuple[Floats, Floats, Floats, float]:  # fmt: skip
    """Each of `Terms`' rows' log density less its constant, and the gradients of their sum.

    `mean` is `(M, d)` and `covariance` `(G, d, d)`. `tails` is the Student-t's dof, or zero for the
    normal. A covariance that is not positive definite gives −∞.
    """
    d = x.shape[1]
    values, by_mean, by_covariance = np.zeros(len(x)), np.zeros(mean.shape), np.zeros(covariance.shape)
    lower, whitener, total = np.zeros((d, d)), np.zeros((d, d)), np.zeros((d, d))
    residual, pull, cells, by_tails = np.zeros(d), np.zeros(d), np.zeros(d, np.uint64), 0.0
    for run in range(len(group)):
        g, m, half_log_det = group[run], 0, 0.0
        for j in range(d):
            if seen[run, j]:
                cells[m] = j
                m += 1
        for a in range(m):
            for b in range(a + 1):
                entry = covariance[g, cells[a], cells[b]]
                for c in range(b):
                    entry -= lower[a, c] * lower[b, c]
                if b < a:
                    lower[a, b] = entry * whitener[b, b]
                elif entry > 0:
                    lower[a, a] = sqrt(entry)
                else:
                    values[0] = -np.inf
                    return values, by_mean, by_covariance, by_tails
                whitener[a, b] = total[a, b] = 0.0
            for b in range(a):
                for c in range(b + 1):
                    whitener[a, c] -= lower[a, b] * whitener[b, c]
            whitener[a, a] = 1.0
            for b in range(a + 1):
                whitener[a, b] /= lower[a, a]
            half_log_det += log(lower[a, a])
        counted = 0.0
        for i in range(starts[run], starts[run + 1]):
            k, squared = owner[i], 0.0
            for a in range(m):
                residual[a] = x[i, cells[a]] - (mean[k, cells[a]] if k >= 0 else 0.0)
                white, pull[a] = 0.0, 0.0
                for b in range(a + 1):
                    white += whitener[a, b] * residual[b]
                for b in range(a + 1):
                    pull[b] += whitener[a, b] * white
                squared += white * white
            slope, distance = weight[i], squared
            if tails > 0:
                spread = log1p(squared / tails)
                slope, distance = weight[i] * (tails + m) / (tails + squared), (tails + m) * spread
                by_tails += 0.5 * (slope * squared / tails - weight[i] * spread)
            values[i] = -count[i] * half_log_det - 0.5 * weight[i] * distance
            counted += count[i]
            for a in range(m):
                scaled = slope * pull[a]
                if k >= 0:
                    by_mean[k, cells[a]] += scaled
                for b in range(a + 1):
                    total[a, b] += scaled * pull[b]
        for c in range(m):
            for a in range(c + 1):
                scaled = counted * whitener[c, a]
                for b in range(a + 1):
                    total[a, b] -= scaled * whitener[c, b]
        for a in range(m):
            by_covariance[g, cells[a], cells[a]] += 0.5 * total[a, a]
            for b in range(a):
                by_covariance[g, cells[a], cells[b]] += 0.5 * total[a, b]
                by_covariance[g, cells[b], cells[a]] += 0.5 * total[a, b]
    return values, by_mean, by_covariance, by_tails
