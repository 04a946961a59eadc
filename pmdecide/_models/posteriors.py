"""The kinds of posterior over class means and covariances."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol, Self

import numpy as np

from pmdecide._math.arrays import Floats, Precision
from pmdecide._math.conjugate import Conjugate, NormalWishart
from pmdecide._math.densities import Density
from pmdecide._math.joint_draws import DrawnDensity
from pmdecide._math.parameters import Parameters
from pmdecide._math.rowwise_draws import RowwiseDensity, recombined_density


class Posterior(Protocol):
    @property
    def method(self) -> str:
        """How draws arise: "exact", "gibbs", "approximate", "nuts", or "known" where there is one value."""

    @property
    def predictive(self) -> Density:
        """p(x | class, data)."""

    def typical(self) -> Parameters:
        """One central value."""

    def sample(self, n_draws: int, rng: np.random.Generator) -> Parameters:
        """Joint draws, chain after chain."""

    def rowwise(self, n_draws: int, rng: np.random.Generator, precision: Precision) -> DrawnDensity | None:
        """Draws that are right row by row and take little memory, if this posterior has them."""


@dataclass(frozen=True, eq=False)
class ExactPosterior:
    conjugate: Conjugate
    method = "exact"

    @cached_property
    def predictive(self) -> Density:
        return self.conjugate.predictive()

    def typical(self) -> Parameters:
        return self.conjugate.typical()

    def sample(self, n_draws: int, rng: np.random.Generator) -> Parameters:
        return self.conjugate.sample(n_draws, rng)

    def rowwise(self, n_draws: int, rng: np.random.Generator, precision: Precision) -> DrawnDensity | None:
        if isinstance(self.conjugate, NormalWishart):
            return RowwiseDensity(self.conjugate, None, n_draws, rng, precision)
        return recombined_density(self.conjugate, n_draws, rng, precision)


@dataclass(eq=False)
class AugmentedPosterior:
    """The posterior when training cells are missing or tails are heavy.

    It is a mixture of the conjugate posteriors given `completions` of the rows, which `gibbs` makes
    when draws are first asked for. The predictive comes from `conjugate`, the nearest conjugate
    distribution, which has no Monte Carlo noise. So do the draws, where there is no Gibbs sampler.
    """

    conjugate: NormalWishart
    tails: float | None
    completions: tuple[NormalWishart, ...] = ()
    gibbs: Callable[[], tuple[NormalWishart, ...]] | None = None

    @property
    def method(self) -> str:
        return "gibbs" if self.gibbs or self.completions else "approximate"

    def completed(self) -> Self:
        """Run the sampler, if there is one still to run, and let go of the rows."""
        if (gibbs := self.gibbs) is not None:
            self.completions, self.gibbs = gibbs(), None
        return self

    @cached_property
    def predictive(self) -> Density:
        return self.conjugate.predictive(self.tails)

    def _with_tails(self, parameters: Parameters) -> Parameters:
        tails: Floats | None = None if self.tails is None else np.full(len(parameters), self.tails)
        return Parameters(parameters.mean, parameters.factor, tails)

    def typical(self) -> Parameters:
        return self._with_tails(self.conjugate.typical())

    def sample(self, n_draws: int, rng: np.random.Generator) -> Parameters:
        mixture = self.completed().completions or (self.conjugate,)
        sizes = np.diff(np.arange(len(mixture) + 1) * n_draws // len(mixture))
        parts = [given.sample(size, rng) for given, size in zip(mixture, sizes, strict=True) if size]
        mean, factor = (
            np.concatenate([getattr(part, name) for part in parts]) for name in ("mean", "factor")
        )
        return self._with_tails(Parameters(mean, factor))

    def rowwise(self, n_draws: int, rng: np.random.Generator, precision: Precision) -> DrawnDensity | None:
        return RowwiseDensity(self.conjugate, self.tails, n_draws, rng, precision)


@dataclass(frozen=True, eq=False)
class PointPosterior:
    """Parameters taken as known."""

    parameters: Parameters
    method = "known"

    @cached_property
    def predictive(self) -> Density:
        return self.parameters.density()

    def typical(self) -> Parameters:
        return self.parameters

    def sample(self, n_draws: int, rng: np.random.Generator) -> Parameters:
        return self.parameters[np.zeros(n_draws, int)]

    def rowwise(self, n_draws: int, rng: np.random.Generator, precision: Precision) -> DrawnDensity | None:
        return None
