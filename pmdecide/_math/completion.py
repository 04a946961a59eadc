"""Posteriors when rows hide something: missing cells, or the scale that makes a Gaussian a Student-t.

Given what is hidden, the model is conjugate. Expectations of it give a fixed point (EM), which is
the basis of a closed-form predictive; draws of it give the exact posterior (Gibbs sampling).
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from pmdecide._math.arrays import Floats, Ints
from pmdecide._math.blocks import in_parallel, progress
from pmdecide._math.conjugate import NormalWishart
from pmdecide._math.densities import MultivariateT
from pmdecide._math.missing import MissingPattern
from pmdecide._math.moments import Moments, by_class, joint_moments


@dataclass(frozen=True, eq=False)
class Latent:
    """A block of training rows `x` `(d, n)` with something hidden."""

    x: Floats
    labels: Ints
    weights: Floats
    n_classes: int

    @cached_property
    def _classes(self) -> list[tuple[int, Ints, Floats, MissingPattern | None]]:
        parts = [(k, rows, self.x.T[rows]) for k, rows in by_class(self.labels, self.n_classes)]
        return [
            (
                k,
                rows,
                np.ascontiguousarray(own),
                MissingPattern(np.isnan(own)) if np.isnan(own).any() else None,
            )
            for k, rows, own in parts
        ]

    def scales(self, current: MultivariateT, tails: float) -> Floats:
        """Each row's expected hidden scale, `(n,)`: near one, and small for an outlier."""
        scales = np.empty(len(self.labels))
        for k, rows, own, gaps in self._classes:
            shape, rate = _scale_posterior(own - current.mean[k], current, k, gaps, tails)
            scales[rows] = shape / rate
        return scales

    def moments(
        self, current: MultivariateT, tails: float | None, rng: np.random.Generator | None = None
    ) -> Moments:
        """Moments of the completed rows: expected, or drawn if there is an `rng`."""
        d, n_classes = len(self.x), self.n_classes
        count, mass = np.zeros((2, n_classes, 1))
        mean, scatter = np.zeros((n_classes, d)), np.zeros((n_classes, d, d))
        for k, rows, own, gaps in self._classes:
            weights, residuals = self.weights[rows], own - current.mean[k]
            # A row of weight w stands for w rows, whose hidden values are drawn as their average.
            copies, scales = np.maximum(weights, 1.0), np.ones(len(rows))
            if tails is not None:
                shape, rate = _scale_posterior(residuals, current, k, gaps, tails)
                scales = shape / rate if rng is None else rng.standard_gamma(copies * shape) / (copies * rate)
            if gaps is not None:
                noise, undrawn = np.empty(0), weights
                if rng is not None:
                    noise = np.repeat(1 / np.sqrt(copies * scales), gaps.per_row)
                    noise, undrawn = noise * rng.standard_normal(len(noise)), weights * (1 - 1 / copies)
                gaps.fill(residuals, current.precision[current.group(k)], noise, undrawn, scatter[k])
            filled = joint_moments(residuals.T, np.zeros(len(rows), np.int16), weights * scales, 1)
            count[k], mass[k], mean[k] = weights.sum(), filled.mass[0], current.mean[k] + filled.mean[0]
            scatter[k] += filled.scatter[0]
        return Moments(count, mass, mean, scatter)


def _scale_posterior(
    residuals: Floats, current: MultivariateT, k: int, gaps: MissingPattern | None, tails: float
) -> tuple[Floats, Floats]:
    """Shape and rate of the gamma distribution of each row's hidden scale."""
    white, _ = current.whiten(residuals, k, gaps)
    observed = residuals.shape[1] - (np.zeros(len(white)) if gaps is None else gaps.per_row)
    return (tails + observed) / 2, (tails + np.einsum("ij,ij->i", white, white)) / 2


type Gather = Callable[[Callable[[Latent], Moments]], Moments]
"""Sums a function over every block with something hidden, and adds the moments of the other rows."""


@dataclass(frozen=True, eq=False)
class HeldRows:
    """A `Gather` over `blocks` in memory; `complete` are the moments of the other rows."""

    complete: Moments
    blocks: tuple[Latent, ...]

    def __call__(self, step: Callable[[Latent], Moments]) -> Moments:
        return sum(map(step, self.blocks), self.complete)

    def in_parallel(self, step: Callable[[Latent], Moments]) -> Moments:
        """For steps that share no random stream."""
        return sum(in_parallel(step, self.blocks), self.complete)


def independent_start(by_feature: Moments, count: Floats, spread: Floats, centre: Floats) -> Moments:
    """Joint moments to start from: the observed means and variances, and no correlation."""
    variance = (by_feature.scatter + spread) / (by_feature.count + 1)
    mean = np.where(by_feature.count > 0, by_feature.mean, centre)
    return Moments(count, count, mean, (variance * count)[:, :, None] * np.eye(len(spread)))


def expected_moments(
    prior_for: Callable[[Moments], NormalWishart],
    start: Moments,
    gather: Gather,
    tails: float | None,
    iterations: int,
    tolerance: float,
) -> tuple[Moments, MultivariateT, float]:
    """The fixed point of completing the rows under the posterior that the completed rows give.

    Also returns the shapes that the last completion used, and the factor on its hidden scales.
    """
    moments, ratio = start, 1.0
    for _ in range(iterations):
        current = prior_for(moments).update(moments).typical().density()
        previous, moments = moments, gather(partial(Latent.moments, current=current, tails=tails))
        if tails is not None:
            # Hidden scales average one at the likelihood's peak; imposing that speeds EM up many times.
            ratio = float(moments.count.sum() / moments.mass.sum())
            moments = replace(moments, mass=moments.mass * ratio, scatter=moments.scatter * ratio)
        squares = np.maximum(moments.squares, 1e-6 * moments.squares.sum(axis=0) + 1e-100)
        moved = (moments.mean - previous.mean) ** 2 * moments.mass / squares
        stretched = np.abs(moments.scatter - previous.scatter) / np.sqrt(
            squares[:, None] * squares[:, :, None]
        )
        if max(np.sqrt(moved.max(initial=0)), stretched.max(initial=0)) < tolerance:
            break
    return moments, current, ratio


def gibbs_completions(
    prior: NormalWishart,
    start: NormalWishart,
    gather: Gather,
    tails: float | None,
    chains: int,
    sweeps: int,
    seed: int,
    threaded: bool,
    label: str | None = None,
) -> tuple[NormalWishart, ...]:
    """The posterior given each of `sweeps` completions of the rows, chain after chain."""

    def chain(number: int) -> list[NormalWishart]:
        states, rng = [start], np.random.default_rng([seed, number])
        warm_up = max(5, sweeps // 10)
        for _ in progress(range(warm_up + sweeps), warm_up + sweeps, None if number % 2 else label):
            current = states[-1].sample(1, rng).density()
            states.append(
                prior.update(gather(partial(Latent.moments, current=current, tails=tails, rng=rng)))
            )
        return states[-sweeps:]

    runs = in_parallel(chain, range(chains)) if threaded else map(chain, range(chains))
    return tuple(state for run in runs for state in run)
