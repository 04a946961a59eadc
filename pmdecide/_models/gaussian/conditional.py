"""The distribution of missing features given a row's other features, class by class."""

import numpy as np
from scipy import special

from pmdecide._math.arrays import TINY, Floats, Ints
from pmdecide._math.densities import Density, MultivariateT
from pmdecide._math.missing import MissingPattern
from pmdecide._math.moments import rows_by_class
from pmdecide._models.design import Design

_NODES, _LEAST_NODES_PER_CLASS = 256, 16  # of the trapezoid rule
_REACH = 40.0  # in conditional standard deviations, to take in the tails of a Student-t
_TYPICAL_DOF = 4  # for how much an outlying row's missing feature is widened; it only places the nodes
_LEAST_CUBE_ROOT = 0.1  # the approximation turns negative far in the tail
_LEVEL_COUNT = 0.5  # Jeffreys' prior, so that a class which never showed a level still may
_LEAST_SHARE_OF_USUAL = 0.02  # an indicator's expectation can be negative; no level is ruled out by that


def _conditional_moments(density: MultivariateT, x: Floats, j: int) -> tuple[Floats, Floats]:
    """Each class's centre and spread `(K, n)` of feature j, given the observed cells of `x`.

    The squared distance is a parabola in the feature, so three points fix it.
    """
    marginal_sd = (
        density.factor[:, j] if density.uncorrelated else np.linalg.norm(density.factor[:, j], axis=-1)
    )
    middle = density.mean[:, j].mean()
    step = marginal_sd.max() + np.ptp(density.mean[:, j])
    x = x.copy()
    squared = []
    for value in (middle - step, middle, middle + step):
        x[j] = value
        distances = density.distances(x)
        squared.append(distances.squared)
    below, centre, above = squared
    # The spread is at most the marginal one; that bound holds where rounding swamps a far row's parabola.
    curvature = np.maximum((below + above) / 2 - centre, (step / marginal_sd[:, None]) ** 2)
    shift = (below - above) / (4 * curvature)
    # Under heavy tails, a row that is far out in its other features is more spread in this one.
    least_squared = centre - curvature * shift**2
    widening = np.maximum(least_squared / (distances.n_observed + _TYPICAL_DOF), 1.0)
    return middle + step * shift, step * np.sqrt(widening / curvature)


def numeric_outcomes(
    design: Design, typical: MultivariateT, predictive: Density, x: Floats, j: int
) -> tuple[Floats, Floats]:
    """Values `(n, Z)` of feature j of the design matrix `x`, in the data's units, and their chances `(K, n, Z)`.

    Each class places nodes about its own conditional centre, and all classes are weighed at all nodes.
    """
    centre, spread = _conditional_moments(typical, x, j)
    per_class = max(_NODES // len(centre), _LEAST_NODES_PER_CLASS)
    offsets = np.sinh(np.linspace(-1, 1, per_class) * np.arcsinh(_REACH))
    nodes = np.sort(np.hstack(list(centre[..., None] + spread[..., None] * offsets)), axis=1)
    filled = x.repeat(nodes.shape[1], axis=1)
    filled[j] = nodes.ravel()
    log_chances = predictive.log_density(filled).reshape(-1, *nodes.shape)
    log_chances += np.log(np.gradient(nodes, axis=1) + TINY)
    return design.in_data_units(filled)[j].reshape(nodes.shape), special.softmax(log_chances, axis=-1)


def drawn_cells(
    typical: MultivariateT, x: Floats, labels: Ints, normals: Floats, for_tails: Floats
) -> Floats:
    """The design matrix `x` `(d, n)`, with its missing cells drawn given the others and the class.

    `normals` `(d, n)` and `for_tails` `(n,)` are standard normal.
    """
    is_missing = np.isnan(x)
    if typical.dof is not None:
        distances = typical.distances(x)
        dof = typical.dof[labels, 0]
        spread = dof + distances.squared[labels, np.arange(len(labels))]
        normals = normals * np.sqrt(spread / _chi_square(dof + distances.n_observed, for_tails))
    if typical.uncorrelated:
        return np.where(is_missing, typical.mean[labels].T + typical.factor[labels].T * normals, x)
    completed = x.copy()
    for k, rows in rows_by_class(labels, len(typical.mean)):
        residuals = x.T[rows] - typical.mean[k]
        missing = MissingPattern.of(residuals)
        if missing is not None:
            noise = normals.T[rows][is_missing.T[rows]]
            missing.fill(residuals, typical.precision[typical.group(k)], noise)
            completed.T[rows] = residuals + typical.mean[k]
    return completed


def _chi_square(dof: Floats, normals: Floats) -> Floats:
    """The quantiles that match these `normals`, by the cube of Wilson and Hilferty (1931)."""
    variance = 2 / (9 * dof)
    return dof * np.maximum(1 - variance + normals * np.sqrt(variance), _LEAST_CUBE_ROOT) ** 3


def indicator_outcomes(
    design: Design, typical: MultivariateT, x: Floats, column: int, counts: Floats
) -> Floats:
    """P(level | class, row), `(K, n, L)`, of a categorical column that the design holds as indicators.

    An indicator's expectation is its level's probability. The levels without one share what remains, in
    proportion to their training `counts` `(K, L)`.
    """
    counts = counts + _LEVEL_COUNT
    usual = (counts / counts.sum(axis=1, keepdims=True))[:, None]
    chances = np.zeros((len(counts), x.shape[1], counts.shape[1]))
    without_indicator = usual.copy()
    for position in np.flatnonzero(design.indicators[:, 0] == column).tolist():
        level = design.indicators[position, 1]
        chances[..., level], _ = _conditional_moments(typical, x, len(design.numeric) + position)
        without_indicator[..., level] = 0.0
    remainder = 1 - chances.sum(axis=-1, keepdims=True)
    chances += remainder * without_indicator / (without_indicator.sum(axis=-1, keepdims=True) + TINY)
    chances = np.maximum(chances, _LEAST_SHARE_OF_USUAL * usual)
    return chances / chances.sum(axis=-1, keepdims=True)
