"""The posterior of a mixture's weights, means and covariances: an equal average over some modes."""

from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy.special import softmax

from pmdecide._math.arrays import Floats, Ints
from pmdecide._math.components import ComponentMixture, class_slices, log_class_sums
from pmdecide._math.conjugate import Conjugate
from pmdecide._math.noise import Noise
from pmdecide._math.parameters import Parameters
from pmdecide._math.partition import Partition
from pmdecide._math.reassignments import ComponentDraws, Reassignments, draw_components
from pmdecide._models.mixture.prior import ComponentPrior
from pmdecide._models.pattern_calibration import Deferred


@dataclass(frozen=True, eq=False)
class MixturePosterior:
    """The `modes` come best first, with their components in matching order.

    `moves` has the Gibbs sampler's for each mode, unless the rows hide nothing. If it `is_known`, the centre
    of the only mode is taken for the truth.
    """

    prior: ComponentPrior
    modes: tuple[Partition, ...]
    moves: Deferred[tuple[Reassignments, ...]] | None
    is_known: bool = False

    def __getstate__(self) -> dict[str, object]:
        return {entry.name: getattr(self, entry.name) for entry in fields(self)}

    @property
    def classes(self) -> Ints:
        """Each component's class, `(C,)`."""
        return self.modes[0].classes

    @cached_property
    def conjugates(self) -> list[Conjugate]:
        """The posterior at each mode, as if the rows' components had been observed."""
        return [self.prior.posterior(mode) for mode in self.modes]

    @cached_property
    def typical(self) -> ComponentDraws:
        """One central value, that of the best mode."""
        return ComponentDraws(self.conjugates[0].typical(), self.modes[0].weights[None])

    @cached_property
    def _predictives(self) -> list[ComponentMixture]:
        """Each mode's part of the predictive density."""
        densities = [conjugate.predictive() for conjugate in self.conjugates]
        return [
            ComponentMixture(density, mode.classes, mode.weights / len(self.modes))
            for density, mode in zip(
                [self.typical.parameters.density()] if self.is_known else densities, self.modes, strict=True
            )
        ]

    def log_density(self, x: Floats) -> Floats:
        """The posterior predictive of each class, `(K, n)`."""
        first, *others = self._predictives
        if not others:
            return first.log_density(x)
        by_mode = np.array([predictive.log_density(x) for predictive in self._predictives])
        return log_class_sums(by_mode, np.zeros(len(by_mode), int))[0]

    def component_shares(self, x: Floats) -> Floats:
        """P(component | class, row), `(C, n)`, under the posterior predictive."""
        terms = np.logaddexp.reduce(
            [part.components.log_density(x) + np.log(part.weights)[:, None] for part in self._predictives]
        )
        return np.vstack([softmax(terms[own], axis=0) for own in class_slices(self.classes)])

    def sample(self, n_draws: int, noise: Noise) -> ComponentDraws:
        """Independent draws. Each takes a mode, one of its moves, and parameters given those."""
        if self.is_known:
            same = np.zeros(n_draws, int)
            return ComponentDraws(self.typical.parameters[same], self.typical.weights[same])
        n_modes = len(self.modes)
        all_moves = [None] * n_modes if self.moves is None else self.moves.get()
        mode_of_draw = noise.rng.permutation(np.arange(n_draws) % n_modes)
        centre = self.typical.parameters
        mean = np.empty((n_draws, *centre.mean.shape[1:]))
        factor = np.empty((n_draws, *centre.factor.shape[1:]))
        weights = np.empty((n_draws, len(self.classes)))
        for number in np.unique(mode_of_draw):
            places = np.flatnonzero(mode_of_draw == number)
            moves = all_moves[number]
            n_moves = 1 if moves is None else len(moves)
            which = noise.rng.permutation(np.resize(noise.rng.permutation(n_moves), len(places)))
            drawn = draw_components(self.conjugates[number], self.modes[number], moves, which, noise)
            mean[places] = drawn.parameters.mean
            factor[places] = drawn.parameters.factor
            weights[places] = drawn.weights
        return ComponentDraws(Parameters(mean, factor), weights)

    def moved_to(self, modes: tuple[Partition, ...]) -> Self:
        """The same modes, having taken in more rows."""
        moves = self.moves
        earlier = self.modes
        if moves is None:
            return replace(self, modes=modes)

        def smaller_moves() -> tuple[Reassignments, ...]:
            return tuple(map(Reassignments.for_more_rows, moves.get(), earlier, modes))

        return replace(self, modes=modes, moves=Deferred(smaller_moves))

    def plug_in(self) -> Self:
        return replace(self, modes=self.modes[:1], moves=None, is_known=True)
