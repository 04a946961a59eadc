"""The weights of a class's components, and the likelihood of rows whose components are summed out."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.logprob.transforms import Transform
from pytensor.graph import Variable
from scipy.special import gammaln

from pmdecide._math.arrays import Bools, Floats, Ints
from pmdecide._math.completion import COMPONENT_COUNT
from pmdecide._math.components import component_numbers
from pmdecide._pymc.expressions import Tensor
from pmdecide._pymc.likelihood import (
    CategoricalOutcome,
    ClassConditionalLikelihood,
    plus_outcomes,
    refuse_other_rows,
)
from pmdecide._pymc.random_variables import Rng, draw_chi_square, random_variable


def _within_classes(values: Tensor, classes: Ints) -> Tensor:
    return values / ((classes[:, None] == classes).astype(float) @ values)


class _LogOddsToFirst(Transform):
    """For weights `(C,)` that sum to one within each class: their log odds against its first component."""

    name = "logodds"

    def __init__(self, classes: Ints) -> None:
        self.classes = classes
        numbers = component_numbers(classes)
        self.later = np.flatnonzero(numbers)
        self.first = self.later - numbers[self.later]

    def forward(self, value: Tensor, *inputs: Variable) -> Tensor:
        return pt.log(value[self.later] / value[self.first])

    def backward(self, value: Tensor, *inputs: Variable) -> Tensor:
        placing = np.eye(len(self.classes))[:, self.later]
        return _within_classes(pt.exp(placing @ value), self.classes)

    def log_jac_det(self, value: Tensor, *inputs: Variable) -> Tensor:
        return pt.log(self.backward(value)).sum()


def add_component_weights(name: str, classes: Ints, start: Floats) -> Tensor:
    """Add weights `(C,)` that are Dirichlet within each class. `classes` `(C,)` names each component's."""
    sizes = np.bincount(classes)
    if sizes.max() == 1:
        return pm.Deterministic(name, pt.constant(np.ones(len(classes))), dims="component")
    log_constant = gammaln(COMPONENT_COUNT * sizes).sum() - len(classes) * gammaln(COMPONENT_COUNT)

    def draw(rng: Rng) -> tuple[Rng, Tensor]:
        rng, chi_squares = draw_chi_square(rng, np.array(2 * COMPONENT_COUNT), classes.shape)
        return rng, _within_classes(chi_squares, classes)

    def log_density(weights: Tensor) -> Tensor:
        return log_constant + (COMPONENT_COUNT - 1) * pt.log(weights).sum()

    variable = random_variable("Dirichlet", [], draw, log_density, start, ndim_supp=1)
    transform = _LogOddsToFirst(classes)
    return pm.modelcontext(None).register_rv(variable, name, dims="component", default_transform=transform)


@dataclass(frozen=True, eq=False)
class MixtureLikelihood:
    """The density of rows' numeric features given their classes, with missing cells integrated out.

    Attributes:
        x: The rows `(n, d)`, NaN where missing.
        labels: Each row's class, `(n,)`.
        weights: How many rows each row counts for, `(n,)`.
        classes: Each component's class, `(C,)`.
        shared: Whether all components have one spread.
    """

    x: Floats
    labels: Ints
    weights: Floats
    classes: Ints
    shared: bool

    @cached_property
    def _pairs(self) -> ClassConditionalLikelihood:
        """Each row once for each component of its class, row after row."""
        rows, components = np.nonzero(self.labels[:, None] == self.classes)
        groups = np.zeros_like(components) if self.shared else components
        return ClassConditionalLikelihood(self.x[rows], components, groups, np.ones(len(rows)))

    @cached_property
    def _table(self) -> tuple[Ints, Bools]:
        """The positions `(n, G)` of each row's pairs; and which are real, as a class may have fewer than G."""
        sizes = np.bincount(self.classes)[self.labels]
        numbers = np.arange(sizes.max())
        is_real = numbers < sizes[:, None]
        return (np.cumsum(sizes) - sizes)[:, None] + numbers * is_real, is_real

    def _by_row(self, log_terms: Tensor) -> Tensor:
        """A value for each pair, as `(n, G)`, with −∞ where a class has no such component."""
        positions, is_real = self._table
        return log_terms[positions] + np.where(is_real, 0.0, -np.inf)

    def row_log_densities(self, weight: Tensor, mean: Tensor, spread: Tensor) -> Tensor:
        """Each row's log density times its weight, `(n,)`."""
        terms = self._pairs.row_log_densities(mean, spread, None) + pt.log(weight)[self._pairs.owner]
        return self.weights * pt.logsumexp(self._by_row(terms), axis=1)

    def replicate(self, rng: Rng, weight: Tensor, mean: Tensor, spread: Tensor) -> tuple[Rng, Tensor]:
        """A draw `(n, d)` of new rows of the same classes, with no cell missing."""
        rng, under_each = self._pairs.replicate(rng, mean, spread, None)
        chances = pt.exp(self._by_row(pt.log(weight)[self._pairs.owner]))
        rng, numbers = pt.random.categorical(chances, rng=rng, return_next_rng=True)
        positions, _ = self._table
        return rng, under_each[positions[:, 0] + numbers]


def observe_mixture(
    name: str,
    likelihood: MixtureLikelihood,
    weight: Tensor,
    mean: Tensor,
    spread: Tensor,
    outcomes: Sequence[CategoricalOutcome],
    dims: tuple[str, str],
) -> Tensor:
    """As `observe_features`. Its inputs are a generator, `weight`, `mean`, `spread` and the outcomes' shares."""
    x = likelihood.x

    def log_density(value: Tensor, weight: Tensor, mean: Tensor, spread: Tensor, *shares: Tensor) -> Tensor:
        refuse_other_rows(name, value, x)
        by_row = likelihood.row_log_densities(weight, mean, spread)
        return plus_outcomes(by_row, by_row.sum(), outcomes, shares, likelihood.weights)

    def draw(rng: Rng, weight: Tensor, mean: Tensor, spread: Tensor, *_: Tensor) -> tuple[Rng, Tensor]:
        return likelihood.replicate(rng, weight, mean, spread)

    parameters = [weight, mean, spread, *(outcome.shares for outcome in outcomes)]
    variable = random_variable("Mixture", parameters, draw, log_density, start=x, ndim_supp=1)
    return pm.modelcontext(None).register_rv(variable, name, observed=pt.constant(x), dims=dims)
