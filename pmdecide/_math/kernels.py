"""The loops that NumPy cannot fuse. Compiled once, cached on disk, and free of the GIL."""

import numpy as np
from numba import njit

from pmdecide._math.arrays import Bools, Floats, Ints

# Sums may be reordered, but NaN and infinity keep their meaning.
kernel = njit(cache=True, nogil=True, error_model="numpy", fastmath={"reassoc", "contract", "arcp"})
TILE = 128  # rows or draws worked on together, to stay in the fastest cache


@kernel
def invert_lower(factors: Floats) -> Floats:
    """Inverses of a stack `(J, d, d)` of lower triangular matrices."""
    count, d, _ = factors.shape
    inverses = np.zeros((count, d, d))
    for s in range(count):
        factor, inverse = factors[s], inverses[s]
        for i in range(d):
            for k in range(i):
                entry = factor[i, k]
                for j in range(k + 1):
                    inverse[i, j] -= entry * inverse[k, j]
            inverse[i, i] = 1.0
            reciprocal = 1.0 / factor[i, i]
            for j in range(i + 1):
                inverse[i, j] *= reciprocal
    return inverses


@kernel
def squared_distances(x: Floats, centre: Floats, whiteners: Floats, offsets: Floats) -> Floats:
    """`|W (x - centre) - offset|²`, `(K, n)`, for one lower triangular W, or one per class.

    `whiteners` and `offsets` are padded with zeros to a multiple of four features: the product goes
    in 4 × 4 steps that stay in registers, and skips the upper triangle, which BLAS would not.
    """
    d, n = x.shape
    n_groups, padded, _ = whiteners.shape
    per_group = len(offsets) // n_groups
    tile, white, out = np.zeros(padded * TILE), np.empty(4 * TILE), np.zeros((len(offsets), n))
    for start in range(0, n, TILE):
        size = min(TILE, n - start)
        for j in range(d):
            source, target, shift = x[j, start : start + size], tile[j * TILE :], centre[j]
            for i in range(size):
                target[i] = source[i] - shift
        for g in range(n_groups):
            for a in range(0, padded, 4):
                white[:] = 0.0
                for b in range(0, a + 4, 4):
                    t, w = tile[b * TILE :], whiteners[g, a : a + 4, b : b + 4]
                    p0, p1, p2, p3 = w[0, 0], w[0, 1], w[0, 2], w[0, 3]
                    q0, q1, q2, q3 = w[1, 0], w[1, 1], w[1, 2], w[1, 3]
                    u0, u1, u2, u3 = w[2, 0], w[2, 1], w[2, 2], w[2, 3]
                    v0, v1, v2, v3 = w[3, 0], w[3, 1], w[3, 2], w[3, 3]
                    for i in range(size):
                        t0, t1, t2, t3 = t[i], t[TILE + i], t[2 * TILE + i], t[3 * TILE + i]
                        white[i] += p0 * t0 + p1 * t1 + p2 * t2 + p3 * t3
                        white[TILE + i] += q0 * t0 + q1 * t1 + q2 * t2 + q3 * t3
                        white[2 * TILE + i] += u0 * t0 + u1 * t1 + u2 * t2 + u3 * t3
                        white[3 * TILE + i] += v0 * t0 + v1 * t1 + v2 * t2 + v3 * t3
                for k in range(g * per_group, (g + 1) * per_group):
                    total, o = out[k, start : start + size], offsets[k, a : a + 4]
                    o0, o1, o2, o3 = o[0], o[1], o[2], o[3]
                    for i in range(size):
                        total[i] += (
                            (white[i] - o0) ** 2
                            + (white[TILE + i] - o1) ** 2
                            + (white[2 * TILE + i] - o2) ** 2
                            + (white[3 * TILE + i] - o3) ** 2
                        )
    return out


@kernel
def fill_missing(
    residuals: Floats, starts: Ints, columns: Ints, order: Ints, precision: Floats, noise: Floats,
    weights: Floats, scatter: Floats,
) -> Floats:  # fmt: skip
    """Put conditional means in the gaps, which hold zero, of `residuals` `(n, d)`.

    Row i lacks `columns[starts[i]:starts[i + 1]]`; `order` brings equal patterns together, to share
    a factorisation. Unless empty, `noise` (one value a gap) turns the means into draws, and
    `weights` adds each row's conditional covariance to `scatter`. Returns log det of the precision
    of each row's gaps.
    """
    n, d = residuals.shape
    log_dets = np.zeros(n)
    most = 0
    for i in range(n):
        most = max(most, starts[i + 1] - starts[i])
    lower, inverse = np.zeros((most, most)), np.zeros((most, most))
    pivots, solved, gaps = np.empty(most), np.empty(most), np.empty(most, np.uint32)
    m, log_det, pending = 0, 0.0, 0.0
    for position in range(n + 1):
        i = order[min(position, n - 1)]
        first, size = starts[i], starts[i + 1] - starts[i]
        same = position < n and size == m
        for a in range(size if same else 0):
            same = same and columns[first + a] == gaps[a]
        if not same and pending != 0.0:
            for a in range(m):
                for b in range(a + 1):
                    total = 1.0 if a == b else 0.0
                    for c in range(b, a):
                        total -= lower[a, c] * inverse[b, c]
                    inverse[b, a] = total
            for a in range(m):
                for b in range(a + 1):
                    total = 0.0
                    for c in range(a, m):
                        total += inverse[a, c] * inverse[b, c] * pivots[c]
                    scatter[gaps[a], gaps[b]] += pending * total
                    if a != b:
                        scatter[gaps[b], gaps[a]] += pending * total
            pending = 0.0
        if position == n:
            break
        if not same:  # LDLᵀ, with the reciprocals of D in `pivots`
            m, log_det, product = size, 0.0, 1.0
            for a in range(m):
                gaps[a] = columns[first + a]
                pivot = precision[gaps[a], gaps[a]]
                for b in range(a):
                    total = precision[gaps[a], gaps[b]]
                    for c in range(b):
                        total -= solved[c] * lower[b, c]
                    solved[b] = total
                    lower[a, b] = total * pivots[b]
                    pivot -= total * lower[a, b]
                pivots[a] = 1.0 / pivot
                product *= pivot
                if not 1e-50 < product < 1e50:
                    log_det, product = log_det + np.log(product), 1.0
            log_det += np.log(product)
        log_dets[i] = log_det
        if len(weights):
            pending += weights[i]
        for a in range(m):
            total, gap = 0.0, gaps[a]
            for j in range(d):
                total -= precision[gap, j] * residuals[i, j]
            for b in range(a):
                total -= lower[a, b] * solved[b]
            solved[a] = total
        for a in range(m):
            solved[a] *= pivots[a]
            if len(noise):
                solved[a] += noise[first + a] * np.sqrt(pivots[a])
        for a in range(m - 1, -1, -1):
            value = solved[a]
            residuals[i, gaps[a]] = value
            for b in range(a):
                solved[b] -= lower[a, b] * value
    return log_dets


@kernel
def marginal_corrections(
    residuals: Floats, missing: Bools, precision: Floats, pull: Floats
) -> tuple[Floats, Floats]:
    """What integrating out the missing cells takes from each draw's distance, and multiplies det Σ by.

    `residuals` `(n, d)` hold any value in the gaps. Draws lie last in `precision` `(d, d, S)`, in
    `pull` `(d, S)`, which is precision times mean, and in both results `(n, S)`.
    """
    n, d = residuals.shape
    n_draws, width = pull.shape[1], TILE
    drops, factors = np.zeros((n, n_draws)), np.ones((n, n_draws))
    gaps = np.empty(d, np.int64)
    work, ratio = np.empty((d, d + 1, width)), np.empty(width)
    for start in range(0, n_draws, width):
        stop = min(start + width, n_draws)
        size = stop - start
        for i in range(n):
            m = 0
            for j in range(d):
                if missing[i, j]:
                    gaps[m] = j
                    m += 1
            for a in range(m):
                slope, source = work[a, m], pull[gaps[a], start:stop]
                for s in range(size):
                    slope[s] = -source[s]
                for j in range(d):
                    source, value = precision[gaps[a], j, start:stop], residuals[i, j]
                    for s in range(size):
                        slope[s] += source[s] * value
                for b in range(a, m):
                    source, target = precision[gaps[a], gaps[b], start:stop], work[a, b]
                    for s in range(size):
                        target[s] = source[s]
            drop, factor = drops[i, start:stop], factors[i, start:stop]
            for a in range(m):
                pivot, slope = work[a, a], work[a, m]
                for s in range(size):
                    drop[s] += slope[s] ** 2 / pivot[s]
                    factor[s] *= pivot[s]
                for b in range(a + 1, m):
                    source = work[a, b]
                    for s in range(size):
                        ratio[s] = source[s] / pivot[s]
                    for c in range(b, m + 1):
                        source, target = work[a, c], work[b, c]
                        for s in range(size):
                            target[s] -= ratio[s] * source[s]
    return drops, factors


@kernel
def shift_to_peak(scores: Floats, factors: Floats, offsets: Floats, floor: float) -> None:
    """`scores` `(K, n, S)` become `factors * scores + offsets`, less their peak over K, down to `floor`."""
    n_classes, n, size = scores.shape
    peak = np.empty(size, scores.dtype)
    for i in range(n):
        peak[:] = -np.inf
        for k in range(n_classes):
            line, offset = scores[k, i], offsets[k]
            if len(offset) == 1:
                factor, constant = factors[0], offset[0]
                for s in range(size):
                    line[s] = factor * line[s] + constant
            else:
                for s in range(size):
                    line[s] = factors[s] * line[s] + offset[s]
            for s in range(size):
                peak[s] = line[s] if line[s] > peak[s] else peak[s]
        for k in range(n_classes):
            line = scores[k, i]
            for s in range(size):
                shifted = line[s] - peak[s]
                line[s] = floor if shifted < floor else shifted


@kernel
def normalise(weights: Floats, negligible: float) -> None:
    """Scale `weights` `(K, n, S)` to sum to one over K. Those below `negligible` become zero."""
    n_classes, n, size = weights.shape
    total = np.empty(size, weights.dtype)
    zero = weights.dtype.type(0)
    for i in range(n):
        total[:] = 0
        for k in range(n_classes):
            line = weights[k, i]
            for s in range(size):
                total[s] += line[s]
        for k in range(n_classes):
            line = weights[k, i]
            for s in range(size):
                line[s] = zero if line[s] < negligible else line[s] / total[s]


@kernel
def broken_lines(x: Floats, knots: Floats, first: Floats, slopes: Floats, outer_slope: Floats) -> Floats:
    """Each row of `x` `(d, n)` through a continuous broken line that is `first` at its first knot."""
    out = np.empty_like(x)
    for j in range(len(x)):
        source, target = x[j], out[j]
        low, high, start, slope = knots[j, 0], knots[j, -1], first[j], outer_slope[j]
        for i in range(len(source)):
            inside = low if source[i] < low else high if source[i] > high else source[i]
            target[i] = start + slope * (source[i] - inside)
        for piece in range(slopes.shape[1]):
            low, high, slope = knots[j, piece], knots[j, piece + 1], slopes[j, piece]
            for i in range(len(source)):
                target[i] += slope * (
                    (low if source[i] < low else high if source[i] > high else source[i]) - low
                )
    return out


@kernel
def nth_of_class(labels: Ints, ordinals: Ints, starts: Ints) -> Ints:
    """The positions, ascending, of the `ordinals[starts[k]:starts[k + 1]]`th rows, ascending, of each class k."""
    seen, upcoming = np.zeros(len(starts) - 1, np.int64), starts[:-1].copy()
    out, found = np.empty(len(ordinals), np.int64), 0
    for i, k in enumerate(labels):
        if upcoming[k] < starts[k + 1] and ordinals[upcoming[k]] == seen[k]:
            out[found] = i
            found += 1
            upcoming[k] += 1
        seen[k] += 1
    return out
