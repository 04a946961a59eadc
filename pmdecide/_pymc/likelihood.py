"""The class-conditional likelihood as an observed PyMC variable."""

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
from pmdecide._pymc.ops import Tensor, chi_squares, kernels, normals, random_variable, with_sum


class Counted(NamedTuple):
    """A categorical outcome: row i has probability `shares.ravel()[cells[i]]`, or one if that is negative."""

    shares: Tensor
    cells: Ints


def _log_constant(size: Ints, tails: Tensor) -> Tensor:
    if tails is None:
        return -0.5 * LOG_2PI * size
    return student_log_constant(tails, size, pt.gammaln, pt.log)


@dataclass(frozen=True, eq=False)
class ClassConditionalLikelihood:
    """Rows `x` `(n, d)`, NaN where missing. Row i follows mean `owner[i]` and spread `group[i]`.

    Methods take `mean` `(M, d)`; `spread`, as covariances `(G, d, d)` or standard deviations
    `(G, d)`; and `tails`, a Student-t's degrees of freedom or None.
    """

    x: Floats
    owner: Ints
    group: Ints
    weights: Floats

    @cached_property
    def _sizes(self) -> Ints:
        return np.count_nonzero(~np.isnan(self.x), axis=1)

    @cached_property
    def _rows(self) -> tuple[Terms, Ints]:
        return Terms.of(self.x, self.owner, self.group, self.weights, self.weights)

    @cached_property
    def _sufficient(self) -> Terms:
        return Terms.sufficient(self.x, self.owner, self.group, self.weights)

    def row_log_densities(self, mean: Tensor, spread: Tensor, tails: Tensor) -> Tensor:
        """Each row's, times its weight."""
        if spread.ndim == 3:
            terms, order = self._rows
            rows = kernels(terms, mean, spread, tails)[1][np.argsort(order)]
        else:
            rows = self._independent_rows(mean, spread, tails)
        return rows + self.weights * _log_constant(self._sizes, tails)

    def log_likelihood(self, mean: Tensor, spread: Tensor, tails: Tensor) -> Tensor:
        """The sum of those; a Gaussian's needs only sufficient statistics."""
        if spread.ndim == 3:
            total = kernels(self._sufficient if tails is None else self._rows[0], mean, spread, tails)[0]
        elif tails is None:
            total = self._independent_total(mean, spread)
        else:
            total = self._independent_rows(mean, spread, tails).sum()
        sizes, which = np.unique(self._sizes, return_inverse=True)
        return total + (np.bincount(which, self.weights) * _log_constant(sizes, tails)).sum()

    def _independent_rows(self, mean: Tensor, sd: Tensor, tails: Tensor) -> Tensor:
        seen = ~np.isnan(self.x)
        squared = (seen * ((np.nan_to_num(self.x) - mean[self.owner]) / sd[self.group]) ** 2).sum(axis=1)
        distance = squared if tails is None else (tails + self._sizes) * pt.log1p(squared / tails)
        return -self.weights * (0.5 * distance + (seen * pt.log(sd)[self.group]).sum(axis=1))

    def _independent_total(self, mean: Tensor, sd: Tensor) -> Tensor:
        n_groups = self.group.max() + 1
        pairs, cells = np.unique(self.owner * n_groups + self.group, return_inverse=True)
        moments = feature_moments(self.x.T, Responsibilities.of_labels(cells, self.weights, len(pairs)))
        mean, sd = mean[pairs // n_groups], sd[pairs % n_groups]
        squares = moments.scatter + moments.mass * (moments.mean - mean) ** 2
        return -(moments.mass * pt.log(sd) + 0.5 * squares / sd**2).sum()

    def replicate(self, rng: Tensor, mean: Tensor, spread: Tensor, tails: Tensor) -> tuple[Tensor, Tensor]:
        rng, noise = normals(rng, self.x.shape)
        if spread.ndim == 3:
            noise = (noise @ pt.linalg.cholesky(spread).mT)[self.group, np.arange(len(self.x))]
        else:
            noise = noise * spread[self.group]
        if tails is not None:
            rng, scales = chi_squares(rng, tails, (len(self.x), 1))
            noise = noise * pt.sqrt(tails / scales)
        return rng, mean[self.owner] + noise


def _with_counted(rows: Tensor, total: Tensor, counted: Sequence[Counted], weights: Floats) -> Tensor:
    for shares, cells in counted:
        logs, own = pt.log(shares).ravel(), np.where(cells >= 0, weights, 0.0)
        used, which = np.unique(np.maximum(cells, 0), return_inverse=True)
        rows, total = rows + own * logs[used[which]], total + (np.bincount(which, own) * logs[used]).sum()
    return with_sum(rows, total)


def observe_features(
    name: str,
    data: ClassConditionalLikelihood,
    mean: Tensor,
    spread: Tensor,
    tails: Tensor,
    counted: Sequence[Counted],
    dims: tuple[str, str],
) -> Tensor:
    """Add the rows to the model in context, as one variable, so that ArviZ finds one value per row.

    Its draws are the numeric features, given each row's class. Its log density is the whole row's:
    those features, and the `counted` class and categorical features.
    """
    heavy = tails is not None

    def log_density(value: Tensor, mean: Tensor, spread: Tensor, *rest: Tensor) -> Tensor:
        if not (isinstance(value, pt.TensorConstant) and np.array_equal(value.data, data.x, equal_nan=True)):
            raise NotImplementedError(f"{name!r} has a log density only at the rows that it was made from.")
        shapes = mean, spread, rest[0] if heavy else None
        rows, total = data.row_log_densities(*shapes), data.log_likelihood(*shapes)
        outcomes = [Counted(shares, own.cells) for shares, own in zip(rest[heavy:], counted, strict=True)]
        return _with_counted(rows, total, outcomes, data.weights)

    def draw(rng: Tensor, mean: Tensor, spread: Tensor, *rest: Tensor) -> tuple[Tensor, Tensor]:
        return data.replicate(rng, mean, spread, rest[0] if heavy else None)

    parameters = [mean, spread, *[tails] * heavy, *(own.shares for own in counted)]
    variable = random_variable("ClassConditional", parameters, draw, log_density, data.x, 1)
    # A constant keeps PyMC from imputing the missing cells, which are integrated out.
    return pm.modelcontext(None).register_rv(variable, name, observed=pt.constant(data.x), dims=dims)


def observe_labels(name: str, counted: Sequence[Counted], weights: Floats, dim: str) -> Tensor:
    """The same for a table with no numeric feature; the first of `counted` is the class."""
    labels = counted[0].cells

    def log_density(value: Tensor, *shares: Tensor) -> Tensor:
        outcomes = [Counted(one, own.cells) for one, own in zip(shares, counted, strict=True)]
        return _with_counted(0.0, 0.0, outcomes, weights)

    def draw(rng: Tensor, prevalence: Tensor, *_: Tensor) -> tuple[Tensor, Tensor]:
        return pt.random.categorical(prevalence, size=labels.shape, rng=rng, return_next_rng=True)

    variable = random_variable(
        "ClassConditional", [own.shares for own in counted], draw, log_density, labels, 0
    )
    return pm.modelcontext(None).register_rv(variable, name, observed=labels, dims=dim)
