"""Completing rows that hide something, after which a Gaussian model is conjugate again.

A row may hide missing cells, the scale that makes a normal a Student-t, and the component that it
came from. One step completes all three: by their expectations in EM (Dempster, Laird and Rubin,
1977; Liu and Rubin, 1995), and by draws in Gibbs sampling (Tanner and Wong, 1987).
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import NamedTuple, Self

import numpy as np
from scipy.special import softmax

from pmdecide._math.arrays import Bools, Floats, Ints
from pmdecide._math.blocks import in_parallel
from pmdecide._math.conjugate import NormalWishart
from pmdecide._math.densities import MultivariateT
from pmdecide._math.missing import MissingPattern
from pmdecide._math.moments import Moments, Responsibilities, joint_moments
from pmdecide._math.noise import Noise

UNLABELLED = -1
COMPONENT_COUNT = 1.0  # the uniform Dirichlet prior on the components' shares
# A component with no spread in a feature is measured against this share of all components' spread.
_LEAST_RELATIVE_SQUARES = 1e-6


class Guess(NamedTuple):
    """The parameters under which rows are completed: each component's `density` and log share `(C,)`."""

    density: MultivariateT
    log_shares: Floats
    nu: float | None


class _Candidates(NamedTuple):
    """The rows that may have come from one component: their `positions`, and their `values` `(m, d)`."""

    component: int
    positions: Ints
    values: Floats
    missing: MissingPattern | None


@dataclass(frozen=True, eq=False)
class LatentRows:
    """A block of training rows `x` `(d, n)` with something hidden.

    `component_classes` `(C,)` names each component's class. A labelled row may belong to any
    component of its class, and a row labelled `UNLABELLED` to any component at all.
    """

    x: Floats
    labels: Ints
    weights: Floats
    component_classes: Ints

    @classmethod
    def in_fixed_order(cls, blocks: Sequence[Self]) -> Self:
        """All rows of `blocks`, sorted by their values, so that the order in which they came plays no part."""
        x = np.hstack([block.x for block in blocks])
        labels = np.concatenate([block.labels for block in blocks])
        weights = np.concatenate([block.weights for block in blocks])
        order = np.lexsort([weights, *x, labels])
        return cls(x[:, order], labels[order], weights[order], blocks[0].component_classes)

    @cached_property
    def _candidates(self) -> list[_Candidates]:
        unlabelled = self.labels == UNLABELLED
        candidates = []
        for component, label in enumerate(self.component_classes):
            positions = np.flatnonzero(unlabelled | (self.labels == label))
            if len(positions):
                values = np.ascontiguousarray(self.x.T[positions])
                candidates.append(_Candidates(component, positions, values, MissingPattern.of(values)))
        return candidates

    @cached_property
    def _components_are_known(self) -> bool:
        return sum(len(candidates.positions) for candidates in self._candidates) == len(self.labels)

    def responsibilities(self, guess: Guess, rng: np.random.Generator | None = None) -> Floats:
        """P(component | row, label), `(C, n)`; or, given an `rng`, a draw of each row's component."""
        allowed: Bools = (self.labels == self.component_classes[:, None]) | (self.labels == UNLABELLED)
        dof = None if guess.nu is None else np.full((len(allowed), 1), guess.nu)
        scores = replace(guess.density, dof=dof).log_density(self.x) + guess.log_shares[:, None]
        probabilities = softmax(np.where(allowed, scores, -np.inf), axis=0)
        return probabilities if rng is None else drawn_components(probabilities, self.weights, rng)

    def expected_scales(self, density: MultivariateT, nu: float) -> Floats:
        """The hidden scale `(n,)` of rows whose components are known: near one, and small for an outlier."""
        scales = np.empty(len(self.labels))
        for candidates in self._candidates:
            shape, rate = _scale_posterior(candidates, density, nu)
            scales[candidates.positions] = shape / rate
        return scales

    def moments(self, guess: Guess, rng: np.random.Generator | None = None) -> Moments:
        """The moments of the rows once completed: by expectations, or by draws if there is an `rng`."""
        responsibilities = None if self._components_are_known else self.responsibilities(guess, rng)
        return self.moments_given(responsibilities, guess, rng)

    def moments_given(
        self, responsibilities: Floats | None, guess: Guess, rng: np.random.Generator | None = None
    ) -> Moments:
        """`moments`, where each row counts in each component by these `responsibilities` `(C, n)`."""
        d = len(self.x)
        n_components = len(self.component_classes)
        count, mass = np.zeros((2, n_components, 1))
        mean = np.zeros((n_components, d))
        scatter = np.zeros((n_components, d, d))
        for candidates in self._candidates:
            c = candidates.component
            weights = self.weights[candidates.positions]
            if responsibilities is not None:
                weights = weights * responsibilities[c, candidates.positions]
            count[c] = weights.sum()
            mass[c], mean[c], scatter[c] = _complete(candidates, weights, guess, rng)
        return Moments(count, mass, mean, scatter)


def drawn_components(probabilities: Floats, weights: Floats, rng: np.random.Generator) -> Floats:
    """The share `(C, n)` of each row that falls to each component. A row of weight w is drawn w times."""
    copies = np.maximum(np.ceil(weights), 1).astype(int)
    return rng.multinomial(copies, probabilities.T).T / copies


def _scale_posterior(candidates: _Candidates, density: MultivariateT, nu: float) -> tuple[Floats, Floats]:
    """The shape and the rate of the gamma distribution of each row's hidden scale."""
    residuals = candidates.values - density.mean[candidates.component]
    white, _ = density.whiten(residuals, candidates.component, candidates.missing)
    n_observed = np.full(len(white), residuals.shape[1])
    if candidates.missing is not None:
        n_observed -= candidates.missing.per_row
    return (nu + n_observed) / 2, (nu + np.einsum("ij,ij->i", white, white)) / 2


def _complete(
    candidates: _Candidates, weights: Floats, guess: Guess, rng: np.random.Generator | None
) -> tuple[Floats, Floats, Floats]:
    """One component's mass, mean and scatter, with its rows' scales and missing cells filled in."""
    density = guess.density
    component, _, values, missing = candidates
    # A row of weight w stands for w rows, whose hidden values are drawn as their average.
    copies = np.maximum(weights, 1.0)
    scales = np.ones(len(weights))
    if guess.nu is not None:
        shape, rate = _scale_posterior(candidates, density, guess.nu)
        scales = shape / rate if rng is None else rng.standard_gamma(copies * shape) / (copies * rate)
    residuals = values - density.mean[component]
    conditional_scatter = np.zeros((values.shape[1],) * 2)
    if missing is not None:
        noise = np.empty(0)
        undrawn = weights  # how much of each row's conditional covariance no draw supplies
        if rng is not None:
            noise = np.repeat(1 / np.sqrt(copies * scales), missing.per_row)
            noise *= rng.standard_normal(len(noise))
            undrawn = weights * (1 - 1 / copies)
        precision = density.precision[density.group(component)]
        missing.fill(residuals, precision, noise, undrawn, conditional_scatter)
    in_one_component = Responsibilities.of_labels(np.zeros(len(weights), np.int16), weights * scales, 1)
    filled = joint_moments(residuals.T, in_one_component)
    return filled.mass[0], density.mean[component] + filled.mean[0], filled.scatter[0] + conditional_scatter


type Gather = Callable[[Callable[[LatentRows], Moments]], Moments]
"""Sums a function over every block with something hidden, and adds the moments of the other rows."""


@dataclass(frozen=True, eq=False)
class HeldRows:
    """The `blocks` with something hidden, in memory, and the moments of the `complete` rows."""

    complete: Moments
    blocks: tuple[LatentRows, ...]

    def gather(self, step: Callable[[LatentRows], Moments]) -> Moments:
        return sum(in_parallel(step, self.blocks), self.complete)


def independent_start(by_feature: Moments, count: Floats, variance: Floats, centre: Floats) -> Moments:
    """Joint moments to start from: the observed means and variances, and no correlation.

    The overall `centre` and `variance` `(d,)` stand in where a component has few cells or none.
    """
    variances = (by_feature.scatter + variance) / (by_feature.count + 1)
    mean = np.where(by_feature.count > 0, by_feature.mean, centre)
    return Moments(count, count, mean, (variances * count)[:, :, None] * np.eye(len(variance)))


def _with_unit_scales(moments: Moments) -> tuple[Moments, float]:
    """The moments with their hidden scales made to average one, and the factor that does so.

    The scales average one at the likelihood's peak, and imposing that speeds EM up many times (Kent,
    Tyler and Vardi, 1994).
    """
    factor = float(moments.count.sum() / moments.mass.sum())
    return replace(moments, mass=moments.mass * factor, scatter=moments.scatter * factor), factor


def largest_change(before: Moments, after: Moments) -> float:
    """The largest change in a mean or a covariance, in standard deviations."""
    squares = np.maximum(after.squares, _LEAST_RELATIVE_SQUARES * after.squares.sum(axis=0) + 1e-100)
    in_means = np.sqrt((after.mean - before.mean) ** 2 * after.mass / squares)
    units = np.sqrt(squares[:, None] * squares[:, :, None]) if after.joint else squares
    in_scatter = np.abs(after.scatter - before.scatter) / units
    return float(max(in_means.max(initial=0), in_scatter.max(initial=0)))


class FixedPoint(NamedTuple):
    """The completed `moments`, the `density` that completed them, and the factor on their hidden scales."""

    moments: Moments
    density: MultivariateT
    scale_factor: float


def expectation_maximisation(
    prior_for: Callable[[Moments], NormalWishart],
    start: Moments,
    gather: Gather,
    nu: float | None,
    iterations: int,
    tolerance: float,
) -> FixedPoint:
    """Complete the rows under the posterior that the completed rows give, until nothing changes."""
    moments = start
    scale_factor = 1.0
    for _ in range(iterations):
        previous = moments
        density = prior_for(previous).update(previous).typical().density()
        guess = Guess(density, np.log(previous.count[:, 0] + COMPONENT_COUNT), nu)
        moments = gather(partial(LatentRows.moments, guess=guess))
        if nu is not None:
            moments, scale_factor = _with_unit_scales(moments)
        if largest_change(previous, moments) < tolerance:
            break
    return FixedPoint(moments, density, scale_factor)


def gibbs_sweeps(
    prior: NormalWishart, start: Moments, gather: Gather, nu: float | None, noise: Noise
) -> Iterator[NormalWishart]:
    """One endless chain: the posterior given each completion of the rows in turn."""
    moments = start
    posterior = prior.update(moments)
    while True:
        log_shares = np.log(noise.rng.standard_gamma(moments.count[:, 0] + COMPONENT_COUNT))
        guess = Guess(posterior.sample(1, noise).density(), log_shares, nu)
        moments = gather(partial(LatentRows.moments, guess=guess, rng=noise.rng))
        if nu is not None:
            moments, _ = _with_unit_scales(moments)
        posterior = prior.update(moments)
        yield posterior
