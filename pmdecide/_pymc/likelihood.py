"""The class-conditional likelihood as an observed variable of the model in context."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from pmdecide._math.arrays import Floats, Ints
from pmdecide._math.densities import LOG_2PI, student_log_constant
from pmdecide._math.likelihood import Terms
from pmdecide._math.moments import Responsibilities, feature_moments
from pmdecide._pymc.expressions import Tensor
from pmdecide._pymc.geometry import is_correlated
from pmdecide._pymc.known_sum import with_sum
from pmdecide._pymc.ops import unnormalised_log_density
from pmdecide._pymc.random_variables import Rng, draw_chi_square, draw_normal, random_variable


class CategoricalOutcome(NamedTuple):
    """The rows' class, or one of their categorical features.

    Row i has probability `shares.ravel()[cells[i]]`. A negative cell marks a missing outcome, which has
    probability one.
    """

    shares: Tensor
    cells: Ints


@dataclass(frozen=True, eq=False)
class ClassConditionalLikelihood:
    """The density of rows' numeric features given their classes, with missing cells integrated out.

    Its methods take `mean` `(M, d)`; a `spread`, `(G, d, d)` or `(G, d)`; and `nu`, which is the degrees of
    freedom of a Student-t, or None for a normal.

    Attributes:
        x: The rows `(n, d)`, NaN where missing.
        owner: The position of each row's mean, `(n,)`.
        group: The position of each row's spread, `(n,)`.
        weights: How many rows each row counts for, `(n,)`.
    """

    x: Floats
    owner: Ints
    group: Ints
    weights: Floats

    def row_log_densities(self, mean: Tensor, spread: Tensor, nu: Tensor | None) -> Tensor:
        """Each row's log density times its weight, `(n,)`."""
        if is_correlated(spread):
            terms, order = self._row_terms
            _, by_term = unnormalised_log_density(terms, mean, spread, nu)
            by_row = by_term[np.argsort(order)]
        else:
            by_row = self._uncorrelated_rows(mean, spread, nu)
        return by_row + self.weights * _log_constant(self._n_observed, nu)

    def log_likelihood(self, mean: Tensor, spread: Tensor, nu: Tensor | None) -> Tensor:
        """The sum of `row_log_densities`. A normal's needs only sufficient statistics."""
        if is_correlated(spread):
            terms = self._sufficient_terms if nu is None else self._row_terms[0]
            total, _ = unnormalised_log_density(terms, mean, spread, nu)
        elif nu is None:
            total = self._independent_normal_total(mean, spread)
        else:
            total = self._uncorrelated_rows(mean, spread, nu).sum()
        sizes, size_of_row = np.unique(self._n_observed, return_inverse=True)
        weight_by_size = np.bincount(size_of_row, self.weights)
        return total + (weight_by_size * _log_constant(sizes, nu)).sum()

    def replicate(self, rng: Rng, mean: Tensor, spread: Tensor, nu: Tensor | None) -> tuple[Rng, Tensor]:
        """A draw `(n, d)` of new rows of the same classes, with no cell missing."""
        n_rows = len(self.x)
        rng, noise = draw_normal(rng, self.x.shape)
        if is_correlated(spread):
            under_each_covariance = noise @ pt.linalg.cholesky(spread).mT
            residuals = under_each_covariance[self.group, np.arange(n_rows)]
        else:
            residuals = noise * spread[self.group]
        if nu is not None:
            rng, chi_squares = draw_chi_square(rng, nu, (n_rows, 1))
            residuals = residuals * pt.sqrt(nu / chi_squares)
        return rng, mean[self.owner] + residuals

    @cached_property
    def _n_observed(self) -> Ints:
        return np.count_nonzero(~np.isnan(self.x), axis=1)

    @cached_property
    def _row_terms(self) -> tuple[Terms, Ints]:
        """A term for each row, and the order that the rows were put in."""
        return Terms.of(self.x, self.owner, self.group, count=self.weights, weight=self.weights)

    @cached_property
    def _sufficient_terms(self) -> Terms:
        return Terms.sufficient(self.x, self.owner, self.group, self.weights)

    def _uncorrelated_rows(self, mean: Tensor, sd: Tensor, nu: Tensor | None) -> Tensor:
        """Each row's weighted log density less its constant, `(n,)`."""
        seen = ~np.isnan(self.x)
        standardised = (np.nan_to_num(self.x) - mean[self.owner]) / sd[self.group]
        squared_distance = (seen * standardised**2).sum(axis=1)
        half_log_determinant = (seen * pt.log(sd)[self.group]).sum(axis=1)
        penalty = squared_distance
        if nu is not None:
            penalty = (nu + self._n_observed) * pt.log1p(squared_distance / nu)
        return -self.weights * (0.5 * penalty + half_log_determinant)

    def _independent_normal_total(self, mean: Tensor, sd: Tensor) -> Tensor:
        """The sum of those for a normal, from the moments of the rows that share a mean and a spread."""
        n_groups = self.group.max() + 1
        pairs, pair_of_row = np.unique(self.owner * n_groups + self.group, return_inverse=True)
        owners, groups = np.divmod(pairs, n_groups)
        moments = feature_moments(self.x.T, Responsibilities.of_labels(pair_of_row, self.weights, len(pairs)))
        sum_of_squares = moments.scatter + moments.mass * (moments.mean - mean[owners]) ** 2
        sd_of_pair = sd[groups]
        return -(moments.mass * pt.log(sd_of_pair) + 0.5 * sum_of_squares / sd_of_pair**2).sum()


def _log_constant(n_observed: Ints, nu: Tensor | None) -> Tensor | Floats:
    """The log density at the centre of a standard normal or Student-t in `n_observed` dimensions."""
    if nu is None:
        return -0.5 * LOG_2PI * n_observed
    return student_log_constant(nu, n_observed, pt.gammaln, pt.log)


def observe_features(
    name: str,
    likelihood: ClassConditionalLikelihood,
    mean: Tensor,
    spread: Tensor,
    nu: Tensor | None,
    outcomes: Sequence[CategoricalOutcome],
    dims: tuple[str, str],
) -> Tensor:
    """Add the rows to the model as one variable, so that ArviZ finds one log likelihood per row.

    Its draws are the numeric features, given each row's class. Its log density is the whole row's:
    those features, and the `outcomes`. Its inputs are a generator, `mean`, `spread`, any `nu`, and then
    the outcomes' shares.
    """
    x = likelihood.x
    density_parameters = [mean, spread] if nu is None else [mean, spread, nu]

    def unpack(parameters: Sequence[Tensor]) -> tuple[Tensor, Tensor, Tensor | None, Sequence[Tensor]]:
        """PyMC passes its own copies of the mean, the spread, any nu, and the outcomes' shares."""
        own_nu = None if nu is None else parameters[2]
        return parameters[0], parameters[1], own_nu, parameters[len(density_parameters) :]

    def log_density(value: Tensor, *parameters: Tensor) -> Tensor:
        refuse_other_rows(name, value, x)
        mean, spread, nu, shares = unpack(parameters)
        by_row = likelihood.row_log_densities(mean, spread, nu)
        total = likelihood.log_likelihood(mean, spread, nu)
        return plus_outcomes(by_row, total, outcomes, shares, likelihood.weights)

    def draw(rng: Rng, *parameters: Tensor) -> tuple[Rng, Tensor]:
        mean, spread, nu, _ = unpack(parameters)
        return likelihood.replicate(rng, mean, spread, nu)

    parameters = [*density_parameters, *(outcome.shares for outcome in outcomes)]
    variable = random_variable("ClassConditional", parameters, draw, log_density, start=x, ndim_supp=1)
    # A constant keeps PyMC from imputing the missing cells, which are integrated out.
    return pm.modelcontext(None).register_rv(variable, name, observed=pt.constant(x), dims=dims)


def observe_labels(name: str, outcomes: Sequence[CategoricalOutcome], weights: Floats, dim: str) -> Tensor:
    """As `observe_features`, for a table with no numeric feature. It draws the first outcome, the class."""
    labels = outcomes[0].cells

    def log_density(value: Tensor, *shares: Tensor) -> Tensor:
        refuse_other_rows(name, value, labels)
        return plus_outcomes(0.0, 0.0, outcomes, shares, weights)

    def draw(rng: Rng, prevalence: Tensor, *_: Tensor) -> tuple[Rng, Tensor]:
        return pt.random.categorical(prevalence, size=labels.shape, rng=rng, return_next_rng=True)

    parameters = [outcome.shares for outcome in outcomes]
    variable = random_variable("ClassConditional", parameters, draw, log_density, start=labels, ndim_supp=0)
    return pm.modelcontext(None).register_rv(variable, name, observed=labels, dims=dim)


def refuse_other_rows(name: str, value: Tensor, rows: np.ndarray) -> None:
    """Refuse to observe the variable `name` at anything but `rows`, which its log density has built in."""
    if not (isinstance(value, pt.TensorConstant) and np.array_equal(value.data, rows, equal_nan=True)):
        raise NotImplementedError(
            f"{name!r} has a log density only at the rows that it was made from, so `pm.observe` cannot give "
            "it others. Give the new table to `fit` or to `class_conditional`."
        )


def plus_outcomes(
    by_row: Tensor | float,
    total: Tensor | float,
    outcomes: Sequence[CategoricalOutcome],
    shares: Sequence[Tensor],
    weights: Floats,
) -> Tensor:
    """The log densities `by_row` with their `total`, plus the outcomes' log probabilities under `shares`."""
    for outcome, own_shares in zip(outcomes, shares, strict=True):
        log_shares = pt.log(own_shares).ravel()
        # A missing outcome is put in the first cell, with no weight.
        cells = np.maximum(outcome.cells, 0)
        row_weights = np.where(outcome.cells >= 0, weights, 0.0)
        occupied, position_of_row = np.unique(cells, return_inverse=True)
        counts = np.bincount(position_of_row, row_weights)
        by_row = by_row + row_weights * log_shares[cells]
        total = total + (counts * log_shares[occupied]).sum()
    return with_sum(by_row, total)
