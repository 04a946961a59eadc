"""The likelihood of correlated features with its gradient, for any number of missing-value patterns.

Each row has the marginal density of its observed cells, and rows with one pattern share a factorisation
(Little and Rubin, 2002). PyTensor's cache of compiled graphs is keyed by this file's text, so every step
of `log_kernels` belongs in it.
"""

from math import log, log1p, sqrt
from typing import NamedTuple, Self

import numpy as np

from pmdecide._math.arrays import Bools, Floats, Ints
from pmdecide._math.kernels import kernel

_NO_MEAN = -1  # the owner of a row that is measured from zero


class _Rows(NamedTuple):
    """The arguments of `Terms.of`, for some of the rows."""

    x: Floats
    owner: Ints
    group: Ints
    counts: Floats
    weights: Floats


class Terms(NamedTuple):
    """The R terms of a log likelihood, as rows in P runs that share a covariance and a pattern.

    A row adds its log determinant and its distance with separate multipliers, so that a few rows can stand
    for a whole scatter matrix. The fields are the last arguments of `log_kernels`, in their order.

    Attributes:
        counts: The multiplier of each row's log determinant, `(R,)`.
        weights: The multiplier of each row's distance, `(R,)`.
        x: The rows, `(R, d)`, with zeros in the missing cells.
        owner: The position of the mean that each row is measured from, `(R,)`; −1 for zero.
        starts: `(P + 1,)`. Run p has the rows `starts[p]:starts[p + 1]`.
        group: The position of each run's covariance, `(P,)`.
        seen: The cells that each run observes, `(P, d)`.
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
        """The terms of rows `x` `(R, d)`, NaN where missing; and the order `(R,)` that the rows were put in.

        The other arguments have an entry for each row.
        """
        order, starts = _sort_into_runs(x, group)
        x = x[order]
        first_rows = starts[:-1]
        terms = cls(
            counts=count[order],
            weights=weight[order],
            x=np.nan_to_num(x),
            owner=owner[order].astype(np.int64),
            starts=starts,
            group=group[order][first_rows].astype(np.int64),
            seen=~np.isnan(x[first_rows]),
        )
        return terms, order

    @classmethod
    def sufficient(cls, x: Floats, owner: Ints, group: Ints, weights: Floats) -> Self:
        """The same Gaussian likelihood from at most d + 1 rows for each mean, covariance and pattern."""
        n_rows, n_features = x.shape
        n_groups = group.max() + 1
        order, starts = _sort_into_runs(x, key=owner * n_groups + group)
        long_runs = np.flatnonzero(np.diff(starts) > n_features + 1)

        parts = []
        kept = np.ones(n_rows, bool)
        for run in long_runs:
            rows = order[starts[run] : starts[run + 1]]
            parts.append(_sufficient_rows(x[rows], owner[rows[0]], group[rows[0]], weights[rows]))
            kept[rows] = False
        parts.append(_Rows(x[kept], owner[kept], group[kept], counts=weights[kept], weights=weights[kept]))

        terms, _ = cls.of(
            x=np.concatenate([part.x for part in parts]),
            owner=np.concatenate([part.owner for part in parts]),
            group=np.concatenate([part.group for part in parts]),
            count=np.concatenate([part.counts for part in parts]),
            weight=np.concatenate([part.weights for part in parts]),
        )
        return terms


def _sufficient_rows(x: Floats, owner: int, group: int, weights: Floats) -> _Rows:
    """Rows that stand for all of `x` `(n, d)`, which has one mean, one covariance and one pattern.

    The first is the sample mean, with all the weight. The others are a square root of the scatter
    around it: they are measured from zero, and add no log determinant.
    """
    origin = x[0]  # measuring from a row keeps a large offset from costing digits
    residuals = np.nan_to_num(x - origin)
    total_weight = weights.sum()
    mean_residual = weights @ residuals / total_weight
    weighted_deviations = (residuals - mean_residual) * np.sqrt(weights)[:, None]
    scatter_root = np.linalg.qr(weighted_deviations, mode="r")
    scatter_root = np.where(np.isnan(origin), np.nan, scatter_root)
    n_root_rows = len(scatter_root)
    return _Rows(
        x=np.vstack([origin + mean_residual, scatter_root]),
        owner=np.append(owner, np.full(n_root_rows, _NO_MEAN)),
        group=np.full(1 + n_root_rows, group),
        counts=np.append(total_weight, np.zeros(n_root_rows)),
        weights=np.append(total_weight, np.ones(n_root_rows)),
    )


def _sort_into_runs(x: Floats, key: Ints) -> tuple[Ints, Ints]:
    """An order that brings together the rows of equal `key` and pattern; and the runs' `starts` in it."""
    packed_patterns = np.packbits(np.isnan(x), axis=1).T
    keys = np.vstack([packed_patterns, key])
    order = np.lexsort(keys)
    differs_from_next = np.diff(keys[:, order], axis=1).any(axis=0)
    later_starts = np.flatnonzero(differs_from_next) + 1
    starts = np.concatenate([[0], later_starts, [len(x)]])
    return order, starts.astype(np.int64)


@kernel
def log_kernels(
    mean: Floats,
    covariance: Floats,
    nu: float,
    counts: Floats,
    weights: Floats,
    x: Floats,
    owner: Ints,
    starts: Ints,
    group: Ints,
    seen: Bools,
) -> tuple[Floats, Floats, Floats, float]:
    """Each row's log density less its constant, and the gradients of their sum.

    `mean` is `(M, d)` and `covariance` `(G, d, d)`. `nu` is the Student-t's degrees of freedom, or zero for
    the normal. The other arguments are the fields of `Terms`.

    With r a row's residual and Σ the covariance of its observed cells, its score is Σ⁻¹ r. The row adds
    u score to the gradient for its mean, and (u score scoreᵀ − count Σ⁻¹) / 2 to that for Σ. Here u is its
    weight, which a Student-t lowers for far rows (Lange, Little and Taylor, 1989).

    Returns:
        The log densities `(R,)`, and the gradients for `mean`, `covariance` and `nu`. If a covariance is not
        positive definite, the log densities sum to −∞.
    """
    n_rows, n_features = x.shape
    log_densities = np.zeros(n_rows)
    mean_gradient = np.zeros(mean.shape)
    covariance_gradient = np.zeros(covariance.shape)
    nu_gradient = 0.0

    # Work space for one run. Only its first `n_observed` rows and columns are used, and only lower triangles.
    observed = np.zeros(n_features, np.uint64)  # unsigned, so that indexing need not allow for negatives
    cholesky = np.zeros((n_features, n_features))
    whitener = np.zeros((n_features, n_features))
    run_gradient = np.zeros((n_features, n_features))  # twice the gradient for Σ
    residual = np.zeros(n_features)
    score = np.zeros(n_features)

    for run in range(len(group)):
        g = group[run]
        n_observed = 0
        for j in range(n_features):
            if seen[run, j]:
                observed[n_observed] = j
                n_observed += 1
        half_log_det = _factorise(covariance, g, observed, n_observed, cholesky, whitener)
        if half_log_det == -np.inf:
            log_densities[0] = -np.inf
            break
        for a in range(n_observed):
            for b in range(a + 1):
                run_gradient[a, b] = 0.0

        run_count = 0.0
        for i in range(starts[run], starts[run + 1]):
            k = owner[i]
            has_mean = k != _NO_MEAN

            # With W the whitener, the squared distance is |W r|² and the score is Wᵀ W r.
            squared_distance = 0.0
            for a in range(n_observed):
                centre = mean[k, observed[a]] if has_mean else 0.0
                residual[a] = x[i, observed[a]] - centre
                whitened = 0.0
                score[a] = 0.0
                for b in range(a + 1):
                    whitened += whitener[a, b] * residual[b]
                for b in range(a + 1):
                    score[b] += whitener[a, b] * whitened
                squared_distance += whitened * whitened

            if nu > 0:
                log_term = log1p(squared_distance / nu)
                penalty = (nu + n_observed) * log_term
                score_weight = weights[i] * (nu + n_observed) / (nu + squared_distance)
                nu_gradient += 0.5 * (score_weight * squared_distance / nu - weights[i] * log_term)
            else:
                penalty = squared_distance
                score_weight = weights[i]
            log_densities[i] = -counts[i] * half_log_det - 0.5 * weights[i] * penalty
            run_count += counts[i]

            for a in range(n_observed):
                weighted_score = score_weight * score[a]
                if has_mean:
                    mean_gradient[k, observed[a]] += weighted_score
                for b in range(a + 1):
                    run_gradient[a, b] += weighted_score * score[b]

        _subtract_precision(whitener, run_count, n_observed, run_gradient)
        _add_half_symmetrically(run_gradient, g, observed, n_observed, covariance_gradient)
    return log_densities, mean_gradient, covariance_gradient, nu_gradient


@kernel
def _factorise(
    covariance: Floats, g: int, observed: Ints, n_observed: int, cholesky: Floats, whitener: Floats
) -> float:
    """Fill in the `cholesky` factor of the observed part of covariance g, and its inverse, the `whitener`.

    Returns half the log determinant, or −∞ if the matrix is not positive definite.
    """
    half_log_det = 0.0
    for a in range(n_observed):
        for b in range(a + 1):
            entry = covariance[g, observed[a], observed[b]]
            for c in range(b):
                entry -= cholesky[a, c] * cholesky[b, c]
            if b < a:
                cholesky[a, b] = entry * whitener[b, b]
            elif entry > 0:
                cholesky[a, a] = sqrt(entry)
            else:
                return -np.inf
            whitener[a, b] = 0.0
        # Row a of the inverse, by forward substitution.
        for b in range(a):
            for c in range(b + 1):
                whitener[a, c] -= cholesky[a, b] * whitener[b, c]
        whitener[a, a] = 1.0
        for b in range(a + 1):
            whitener[a, b] /= cholesky[a, a]
        half_log_det += log(cholesky[a, a])
    return half_log_det


@kernel
def _subtract_precision(whitener: Floats, count: float, n_observed: int, run_gradient: Floats) -> None:
    """Subtract `count` times Σ⁻¹ = Wᵀ W from the lower triangle of `run_gradient`."""
    for c in range(n_observed):
        for a in range(c + 1):
            scaled = count * whitener[c, a]
            for b in range(a + 1):
                run_gradient[a, b] -= scaled * whitener[c, b]


@kernel
def _add_half_symmetrically(
    run_gradient: Floats, g: int, observed: Ints, n_observed: int, covariance_gradient: Floats
) -> None:
    """Add half of `run_gradient`, a lower triangle, to both triangles of the gradient for covariance g."""
    for a in range(n_observed):
        covariance_gradient[g, observed[a], observed[a]] += 0.5 * run_gradient[a, a]
        for b in range(a):
            covariance_gradient[g, observed[a], observed[b]] += 0.5 * run_gradient[a, b]
            covariance_gradient[g, observed[b], observed[a]] += 0.5 * run_gradient[a, b]
