"""Bayesian regression of the labels on a basis, with a normal prior on the coefficients.

It is a logistic regression for two classes, by Laplace's approximation, with J = 1 linear predictor. Or it is
one least-squares regression for each of J = K classes' indicators, which is flexible discriminant analysis
(Hastie, Tibshirani and Buja, 1994). All classes then share one posterior covariance, and so cost little
more than one.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from scipy.linalg.blas import dtrmm
from scipy.special import expit

from pmdecide._math.arrays import Floats, Ints
from pmdecide._math.basis import CONSTANT
from pmdecide._math.densities import inverse_factors

# The prior variance of each family's coefficients is learned. Its own prior is worth so many coefficients.
_HYPERPRIOR_COUNT = 0.5
_USUAL_LOGIT_VARIANCES = np.array([100.0, 3.0, 3.0, 30.0])  # for the constant, lines, ramps and bumps
_LEAST_CURVATURE = 1e-4  # a row that is classified beyond doubt must not make Newton's step leap
_LEAST_UNEXPLAINED = 0.02  # of a row's own weight; a row that decides its own fit alone cannot be left out


class Working(NamedTuple):
    """The normal likelihood that matches each row's own: its precision `(n,)`, and its `response` `(J, n)`."""

    curvature: Floats
    response: Floats

    @classmethod
    def of(cls, predictor: Floats, labels: Ints) -> Self:
        """Near the linear `predictor` `(J, n)`."""
        if len(predictor) > 1:
            return cls.of_indicators(labels, len(predictor))
        probability = expit(predictor[0])
        curvature = np.maximum(probability * (1 - probability), _LEAST_CURVATURE)
        return cls(curvature, predictor + (labels - probability) / curvature)

    @classmethod
    def of_indicators(cls, labels: Ints, n_classes: int) -> Self:
        return cls(np.ones(len(labels)), (labels == np.arange(n_classes)[:, None]).astype(float))


@dataclass(frozen=True, eq=False)
class NormalEquations:
    """Weighted sums over rows: of the basis by itself `(m, m)`, the responses by it `(J, m)`, and their squares."""

    information: Floats
    products: Floats
    squares: float
    count: float

    @classmethod
    def of(cls, values: Floats, working: Working, weights: Floats) -> Self:
        """`values` `(m, n)` are the basis at each row."""
        roots = np.sqrt(weights * working.curvature)
        values = values * roots
        response = working.response * roots
        return cls(values @ values.T, response @ values.T, float((response**2).sum()), float(weights.sum()))

    def __add__(self, other: Self) -> Self:
        return type(self)(
            self.information + other.information,
            self.products + other.products,
            self.squares + other.squares,
            self.count + other.count,
        )


@dataclass(frozen=True, eq=False)
class Regression:
    """Each row of `coefficients` `(J, m)` is normal, with the covariance `dispersion × rootᵀ root`.

    Before any row, a coefficient had the variance `dispersion` over the penalty of its family. The
    `dispersion` is the indicators' residual variance, or 1 for a logit. `root` is lower triangular.
    """

    coefficients: Floats
    root: Floats
    families: Ints
    penalties: Floats
    dispersion: float

    @classmethod
    def of(cls, equations: NormalEquations, families: Ints, penalties: Floats, dispersion: float) -> Self:
        precision = equations.information.copy()
        precision[np.diag_indices(len(families))] += penalties[families]
        root = inverse_factors(np.linalg.cholesky(precision))
        return cls(equations.products @ root.T @ root, root, families, penalties, dispersion)

    def given(self, equations: NormalEquations) -> Self:
        """The posterior under the same prior, given these equations of all the rows."""
        return self.of(equations, self.families, self.penalties, self.dispersion)

    @property
    def is_logistic(self) -> bool:
        return len(self.coefficients) == 1

    @cached_property
    def equations(self) -> NormalEquations:
        """What its rows told of the coefficients, to which more rows can be added."""
        factor = inverse_factors(self.root)
        precision = factor @ factor.T
        information = precision - np.diag(self.penalties[self.families])
        return NormalEquations(information, self.coefficients @ precision, 0.0, 0.0)

    def left_out(self, values: Floats, working: Working, taken: Floats) -> Floats:
        """The predictor `(J, n)` at training rows, each without the weight `taken` from it.

        It is exact for least squares, and one Newton step for a logit (Rad and Maleki, 2020).
        """
        whitened = dtrmm(1.0, self.root.T, values.T, side=1)
        leverage = taken * working.curvature * np.vecdot(whitened, whitened)
        predictor = self.coefficients @ values
        return predictor - (working.response - predictor) * leverage / np.maximum(
            1 - leverage, _LEAST_UNEXPLAINED
        )


def usual_penalties(n_predictors: int) -> Floats:
    """For each family. An indicator moves by p (1 − p) for each unit of its logit, and has that variance."""
    return n_predictors / _USUAL_LOGIT_VARIANCES


def empirical_bayes(
    equations_near: Callable[[Floats], NormalEquations],
    start: NormalEquations,
    families: Ints,
    penalties: Floats,
    n_steps: int,
) -> Regression:
    """The regression under the penalties, one for each family, that make the labels likeliest.

    Each step is one of MacKay's (1992) for the `penalties`. For a logit it is one of Newton's too, for which
    `equations_near` gives the equations near some coefficients.
    """
    equations = start
    n_responses = len(start.products)
    usual = usual_penalties(n_responses)
    n_free = max(n_responses - 1, 1)  # the indicators sum to one
    for step in range(n_steps):
        fit = Regression.of(equations, families, penalties, 1.0)
        dof = np.bincount(families, 1 - penalties[families] * np.vecdot(fit.root.T, fit.root.T), len(usual))
        squares = np.bincount(families, (fit.coefficients**2).sum(axis=0), len(usual))
        dispersion = 1.0
        if not fit.is_logistic:
            residual_squares = equations.squares - (fit.coefficients * equations.products).sum()
            dispersion = float(residual_squares + 1 / n_responses) / (n_free * equations.count + 1)
        if step == n_steps - 1:
            break
        learned = (n_free * dof + _HYPERPRIOR_COUNT) / (squares / dispersion + _HYPERPRIOR_COUNT / usual)
        penalties = np.where(np.arange(len(usual)) == CONSTANT, penalties, learned)
        if fit.is_logistic:
            equations = equations_near(fit.coefficients)
    return replace(fit, dispersion=dispersion)
