"""A Gaussian's missing cells, given the observed ones.

Both kernels work from the precision matrix P. Given a row's observed cells o, the residuals of its missing
cells m are normal with precision P[m, m] and mean −P[m, m]⁻¹ P[m, o] r[o] (Rue and Held, 2005, chapter 2).
So only a matrix as large as the number of missing cells is ever factorised.

A row's `pattern` lists its missing columns in its first `n_missing` entries.
"""

import numpy as np

from pmdecide._math.arrays import Bools, Floats, Ints
from pmdecide._math.kernels.compiling import TILE, inlined, kernel

# Logarithms are slow, so pivots are multiplied together for as long as their product stays in this range.
_LEAST_PRODUCT = 1e-50
_GREATEST_PRODUCT = 1e50


@kernel
def fill_missing(
    residuals: Floats,
    starts: Ints,
    columns: Ints,
    order: Ints,
    precision: Floats,
    noise: Floats,
    weights: Floats,
    scatter: Floats,
) -> Floats:
    """Put conditional means, or draws, in the missing cells of `residuals`.

    Args:
        residuals: The rows less their mean, `(n, d)`, with zeros in the missing cells.
        starts: `(n + 1,)`. Row i lacks the cells `columns[starts[i]:starts[i + 1]]`.
        columns: The column of each missing cell.
        order: An order of the rows that brings equal patterns together, so that they share a factorisation.
        precision: The inverse of the covariance, `(d, d)`.
        noise: A standard normal value for each missing cell, which turns the means into draws; or empty.
        weights: The weight `(n,)` with which each row's conditional covariance is added to `scatter`; or empty.
        scatter: `(d, d)`, unless `weights` is empty.

    Returns:
        The log determinant `(n,)` of the precision of each row's missing cells.
    """
    n_rows = len(residuals)
    most_missing = 0
    for i in range(n_rows):
        most_missing = max(most_missing, starts[i + 1] - starts[i])
    log_dets = np.zeros(n_rows)
    work_vector = np.empty(most_missing)
    upper = np.zeros((most_missing, most_missing))  # work space for L⁻ᵀ

    # The current pattern, with its precision as L D Lᵀ and the total weight of its rows so far.
    pattern = np.empty(most_missing, np.uint32)  # unsigned, so that indexing need not allow for negatives
    n_missing = 0
    lower = np.zeros((most_missing, most_missing))
    inverse_pivots = np.empty(most_missing)
    log_det = 0.0
    pattern_weight = 0.0

    for position in range(n_rows):
        i = order[position]
        first = starts[i]
        n_missing_in_row = starts[i + 1] - first
        same_pattern = n_missing_in_row == n_missing
        if same_pattern:
            for a in range(n_missing):
                same_pattern = same_pattern and columns[first + a] == pattern[a]

        if not same_pattern:
            if pattern_weight != 0.0:
                _invert_transposed(lower, n_missing, upper)
                _add_covariance(pattern, n_missing, upper, inverse_pivots, pattern_weight, scatter)
                pattern_weight = 0.0
            n_missing = n_missing_in_row
            for a in range(n_missing):
                pattern[a] = columns[first + a]
            log_det = _factorise(precision, pattern, n_missing, work_vector, lower, inverse_pivots)

        log_dets[i] = log_det
        if len(weights):
            pattern_weight += weights[i]

        # Solve L D Lᵀ r[m] = −P[m, o] r[o] a factor at a time. Any noise enters before the last.
        _solve_forward(residuals, i, precision, pattern, n_missing, lower, work_vector)
        for a in range(n_missing):
            work_vector[a] *= inverse_pivots[a]
            if len(noise):
                work_vector[a] += noise[first + a] * np.sqrt(inverse_pivots[a])
        for a in range(n_missing - 1, -1, -1):
            value = work_vector[a]
            residuals[i, pattern[a]] = value
            for b in range(a):
                work_vector[b] -= lower[a, b] * value

    if pattern_weight != 0.0:
        _invert_transposed(lower, n_missing, upper)
        _add_covariance(pattern, n_missing, upper, inverse_pivots, pattern_weight, scatter)
    return log_dets


@inlined
def _factorise(
    precision: Floats,
    pattern: Ints,
    n_missing: int,
    scaled_row: Floats,
    lower: Floats,
    inverse_pivots: Floats,
) -> float:
    """Write P[m, m] as L D Lᵀ, and return its log determinant.

    L has a unit diagonal; the rest goes into `lower`, and 1 / D into `inverse_pivots`. `scaled_row` is work
    space for one row of L D.
    """
    log_det = 0.0
    product = 1.0
    for a in range(n_missing):
        pivot = precision[pattern[a], pattern[a]]
        for b in range(a):
            entry = precision[pattern[a], pattern[b]]
            for c in range(b):
                entry -= scaled_row[c] * lower[b, c]
            scaled_row[b] = entry
            lower[a, b] = entry * inverse_pivots[b]
            pivot -= entry * lower[a, b]
        inverse_pivots[a] = 1.0 / pivot
        product *= pivot
        if not _LEAST_PRODUCT < product < _GREATEST_PRODUCT:
            log_det += np.log(product)
            product = 1.0
    return log_det + np.log(product)


@inlined
def _solve_forward(
    residuals: Floats,
    i: int,
    precision: Floats,
    pattern: Ints,
    n_missing: int,
    lower: Floats,
    solution: Floats,
) -> None:
    """Solve L `solution` = −P[m, o] r[o] for row i. Its missing cells hold zero, and so add nothing."""
    for a in range(n_missing):
        column = pattern[a]
        total = 0.0
        for j in range(residuals.shape[1]):
            total -= precision[column, j] * residuals[i, j]
        for b in range(a):
            total -= lower[a, b] * solution[b]
        solution[a] = total


@kernel
def _invert_transposed(lower: Floats, n_missing: int, upper: Floats) -> None:
    """Put L⁻ᵀ into `upper`, where L is `lower` with a unit diagonal."""
    for a in range(n_missing):
        for b in range(a + 1):
            entry = 1.0 if a == b else 0.0
            for c in range(b, a):
                entry -= lower[a, c] * upper[b, c]
            upper[b, a] = entry


@kernel
def _add_covariance(
    pattern: Ints, n_missing: int, upper: Floats, inverse_pivots: Floats, weight: float, scatter: Floats
) -> None:
    """Add `weight` times the conditional covariance U D⁻¹ Uᵀ to `scatter`. `upper` is U = L⁻ᵀ."""
    for a in range(n_missing):
        for b in range(a + 1):
            covariance = 0.0
            for c in range(a, n_missing):
                covariance += upper[a, c] * upper[b, c] * inverse_pivots[c]
            scatter[pattern[a], pattern[b]] += weight * covariance
            if a != b:
                scatter[pattern[b], pattern[a]] += weight * covariance


@kernel
def marginal_corrections(
    residuals: Floats, missing: Bools, precision: Floats, pull: Floats
) -> tuple[Floats, Floats]:
    """What integrating out each row's missing cells does to its Gaussian density, under each of S draws.

    With g = P (r − mean), the squared distance falls by g[m]ᵀ P[m, m]⁻¹ g[m], and det Σ is multiplied by
    det P[m, m]. Gaussian elimination gives both, for a tile of draws at a time.

    Args:
        residuals: The rows r, `(n, d)`, with any finite value in the missing cells.
        missing: Which cells are missing, `(n, d)`.
        precision: Each draw's P, `(d, d, S)`.
        pull: Each draw's P times its mean, `(d, S)`.

    Returns:
        The falls in squared distance, and the factors of the determinant; both `(n, S)`.
    """
    n_rows, n_features = residuals.shape
    n_draws = pull.shape[1]
    distance_falls = np.zeros((n_rows, n_draws))
    det_factors = np.ones((n_rows, n_draws))
    pattern = np.empty(n_features, np.int64)
    system = np.empty((n_features, n_features + 1, TILE))
    multipliers = np.empty(TILE)
    for start in range(0, n_draws, TILE):
        stop = min(start + TILE, n_draws)
        for i in range(n_rows):
            n_missing = 0
            for j in range(n_features):
                if missing[i, j]:
                    pattern[n_missing] = j
                    n_missing += 1
            _set_up_system(residuals, i, pattern, n_missing, precision, pull, start, stop, system)
            falls = distance_falls[i, start:stop]
            factors = det_factors[i, start:stop]
            _eliminate(system, n_missing, stop - start, multipliers, falls, factors)
    return distance_falls, det_factors


@inlined
def _set_up_system(
    residuals: Floats,
    i: int,
    pattern: Ints,
    n_missing: int,
    precision: Floats,
    pull: Floats,
    start: int,
    stop: int,
    system: Floats,
) -> None:
    """Fill `system` with the upper triangle of P[m, m] and, in the next column, g[m] of row i.

    Its last axis has the draws from `start` to `stop`.
    """
    size = stop - start
    for a in range(n_missing):
        gradient = system[a, n_missing]
        source = pull[pattern[a], start:stop]
        for s in range(size):
            gradient[s] = -source[s]
        for j in range(residuals.shape[1]):
            source = precision[pattern[a], j, start:stop]
            residual = residuals[i, j]
            for s in range(size):
                gradient[s] += source[s] * residual
        for b in range(a, n_missing):
            source = precision[pattern[a], pattern[b], start:stop]
            target = system[a, b]
            for s in range(size):
                target[s] = source[s]


@inlined
def _eliminate(
    system: Floats, n_missing: int, size: int, multipliers: Floats, falls: Floats, factors: Floats
) -> None:
    """Eliminate the missing cells from `system` one by one. Each adds to `falls` and multiplies `factors`."""
    for a in range(n_missing):
        pivot = system[a, a]
        gradient = system[a, n_missing]
        for s in range(size):
            falls[s] += gradient[s] ** 2 / pivot[s]
            factors[s] *= pivot[s]
        for b in range(a + 1, n_missing):
            source = system[a, b]
            for s in range(size):
                multipliers[s] = source[s] / pivot[s]
            for c in range(b, n_missing + 1):
                source = system[a, c]
                target = system[b, c]
                for s in range(size):
                    target[s] -= multipliers[s] * source[s]
