"""The posterior when training cells are missing: an equal mixture of conjugate posteriors.

Each member of the mixture is the posterior given one completion of the rows by the Gibbs sampler.
Parameters are drawn from that mixture, and the predictive is that mixture's own, which is the
Rao-Blackwellised estimate of Gelfand and Smith (1990).
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy.special import logsumexp, softmax

from pmdecide._math.arrays import TINY, Floats, Ints
from pmdecide._math.components import ComponentMixture
from pmdecide._math.conjugate import NormalWishart, draw_normal_wishart
from pmdecide._math.densities import MultivariateT
from pmdecide._math.noise import Noise
from pmdecide._math.parameters import Parameters

# Each node costs a pass at prediction. This many keep class probabilities within about 0.01 of those
# that all completions give.
_MOST_NODES = 64
_ENOUGH_ACCURACY = 1e-3  # in class probabilities, as a root mean square over the test points
_N_POINTS, _LEAST_POINTS_PER_CLASS = 1200, 32
_POINTS_FOR_A_CLASS = 600  # several times the nodes, or these would fit the points and nothing else
_SLOPE_WHEN_SURE = 0.01  # so that a class with no near rival is still matched, on its own points
_SUM_TO_ONE = 1e3  # the weight, in least squares, of the equation that the nodes' weights sum to one


@dataclass(frozen=True, eq=False)
class Imputations:
    """J `NormalWishart` posteriors, chain after chain, with a leading axis on all but their common `dof`."""

    mean: Floats
    strength: Floats
    scale: Floats
    dof: Floats

    @classmethod
    def of(cls, posteriors: Sequence[NormalWishart]) -> Self:
        mean = np.array([posterior.mean for posterior in posteriors])
        strength = np.array([posterior.strength for posterior in posteriors])
        scale = np.array([posterior.scale for posterior in posteriors])
        return cls(mean, strength, scale, posteriors[0].dof)

    def __len__(self) -> int:
        return len(self.mean)

    @cached_property
    def _factor(self) -> Floats:
        return np.linalg.cholesky(self.scale)

    @property
    def _spare_dof(self) -> Floats:
        return self.dof - self.mean.shape[-1] + 1

    def _spread_over(self, n_draws: int) -> Ints:
        return np.arange(n_draws) * len(self) // n_draws

    def sample(self, n_draws: int, noise: Noise) -> Parameters:
        """Draws in the order of the chains. Neighbouring draws may share a completion."""
        which = self._spread_over(n_draws)
        return draw_normal_wishart(self.mean, self.strength, self._factor, self._spare_dof, which, noise)

    def sample_margins(self, n_draws: int, noise: Noise) -> Parameters:
        """As `sample`, but of each feature's mean and standard deviation by themselves, which is cheap."""
        which = self._spread_over(n_draws)
        _, n_classes, d = self.mean.shape
        squares = np.diagonal(self.scale, axis1=2, axis2=3)[which]
        sd = np.sqrt(squares / noise.chi_squares(n_draws, self._spare_dof * np.ones(d)))
        errors = sd * noise.for_means(n_draws, n_classes, d) / np.sqrt(self.strength[which])
        return Parameters(self.mean[which] + errors, sd)

    def _components(self, completions: Ints, classes: Ints, nu: float | None) -> MultivariateT:
        """For each pair of a completion and a class, that class's predictive given that completion."""
        groups = classes % len(self.dof)
        mean = self.mean[completions, classes]
        strength = self.strength[completions, classes]
        return NormalWishart(mean, strength, self.scale[completions, groups], self.dof[groups]).predictive(nu)

    def predictive(self, weights: Floats, nu: float | None) -> ComponentMixture:
        """The mixture with the `weights` `(K, J)` that `quadrature` chose."""
        classes, completions = np.nonzero(weights)
        components = self._components(completions, classes, nu)
        return ComponentMixture(components, classes, weights[classes, completions])

    def quadrature(self, approximation: NormalWishart, nu: float | None) -> Floats:
        """Weights `(K, J)` on a few completions, under which each class's predictive is that of them all.

        They are matched at test points drawn from the `approximation` of the posterior. A point counts
        by how much a class's probability there depends on its density.
        """
        n_classes = len(approximation.mean)
        points = _test_points(approximation)
        probabilities = softmax(approximation.predictive(nu).log_density(points), axis=0)
        importance = probabilities * (1 + _SLOPE_WHEN_SURE - probabilities)
        every = np.arange(len(self))
        weights = np.empty((n_classes, len(self)))
        for k in range(n_classes):
            chosen = np.argsort(-importance[k], kind="stable")[:_POINTS_FOR_A_CLASS]
            log_density = self._components(every, np.full(len(self), k), nu).log_density(points[:, chosen])
            relative_error = np.expm1(log_density - logsumexp(log_density, axis=0, b=1 / len(self)))
            weights[k] = _sparse_average(relative_error * np.sqrt(importance[k, chosen] / len(chosen)))
        return weights


def _test_points(posterior: NormalWishart) -> Floats:
    """Rows `(d, n)` from every class's predictive. They are part of the method, whatever the fit's seed."""
    n_classes, d = posterior.mean.shape
    per_class = max(_N_POINTS // n_classes, _LEAST_POINTS_PER_CLASS)
    rng = np.random.default_rng(0)
    predictive = posterior.predictive()
    assert predictive.dof is not None and predictive.inflation is not None
    stretch = predictive.inflation * predictive.dof / rng.chisquare(predictive.dof, (n_classes, per_class))
    offsets = predictive.factor @ rng.standard_normal((n_classes, d, per_class)) * np.sqrt(stretch)[:, None]
    return np.hstack(list(posterior.mean[:, :, None] + offsets))


def _sparse_average(errors: Floats) -> Floats:
    """Weights `(J,)`, few of them positive and summing to one, under which `errors` `(J, n)` cancel.

    This is the fully corrective Frank-Wolfe method, which Bach, Lacoste-Julien and Obozinski (2012)
    relate to herding: add the row that would lower the error most, and fit all weights again.
    """
    from scipy.optimize import nnls  # slow to import

    squared_norms = np.vecdot(errors, errors)
    nodes = [int(squared_norms.argmin())]
    node_weights = np.ones(1)
    target = np.append(np.zeros(errors.shape[1]), _SUM_TO_ONE)
    while len(nodes) < _MOST_NODES:
        residual = node_weights @ errors[nodes]
        squared_error = residual @ residual
        overlaps = errors @ residual
        descent = np.maximum(squared_error - overlaps, 0.0)
        gains = descent**2 / np.maximum(squared_norms - 2 * overlaps + squared_error, TINY)
        gains[nodes] = 0.0
        if squared_error < _ENOUGH_ACCURACY**2 or not gains.any():
            break
        nodes.append(int(gains.argmax()))
        equations = np.vstack([errors[nodes].T, np.full(len(nodes), _SUM_TO_ONE)])
        node_weights = nnls(equations, target)[0]
    return np.bincount(nodes, node_weights / node_weights.sum(), len(errors))
