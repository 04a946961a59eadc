"""The doubt about which rows belong to which component, as deviations from one mode.

Given each row's component and missing cells, the posterior is conjugate. The Gibbs sampler of Diebolt and
Robert (1994) redraws them, and so moves that posterior about. Only the moves are kept. They are then laid
around the mode, so the draws stay centred on the predictive, and a sample's moves can serve for all rows.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from pmdecide._math.arrays import TINY, Floats, Ints
from pmdecide._math.completion import COMPONENT_COUNT, Guess
from pmdecide._math.components import class_moments, class_sums, within_classes
from pmdecide._math.conjugate import Conjugate
from pmdecide._math.disclosure import FEWEST_ROWS
from pmdecide._math.noise import Noise
from pmdecide._math.parameters import Parameters
from pmdecide._math.partition import MixtureRows, Partition

# Two sweeps may differ in a single row, which their difference would give away. So each is moved this far
# toward a draw of its parameters, which adds only 1% to the draws' spread.
_BLUR = 0.15


class ComponentDraws(NamedTuple):
    """S joint draws of the components' `parameters`, and of their `weights` `(S, C)` within their classes."""

    parameters: Parameters
    weights: Floats

    def of_classes(self, classes: Ints) -> tuple[Floats, Floats]:
        """Each whole class's means and standard deviations, `(S, K, d)`."""
        mean, variance = class_moments(self.weights, self.parameters.mean, self.parameters.sd**2, classes)
        return mean, np.sqrt(variance)


def drawn_weights(counts: Floats, classes: Ints, rng: np.random.Generator) -> Floats:
    """A Dirichlet draw within each class, given the components' `counts` `(C, ...)`."""
    return within_classes(np.maximum(rng.standard_gamma(counts + COMPONENT_COUNT), TINY), classes)


def gibbs_partitions(
    prior: Conjugate, mode: Partition, rows: MixtureRows, noise: Noise
) -> Iterator[Partition]:
    """One endless chain from `mode`. A class stays as it was if a sweep leaves a component too few rows."""
    classes = mode.classes
    n_classes = len(mode.n_components)
    n_rows = np.bincount(rows.labels, minlength=n_classes)
    weight_of_a_row = class_sums(mode.counts, classes) / np.maximum(n_rows, 1)
    least_counts = np.minimum(FEWEST_ROWS * weight_of_a_row[classes], mode.counts).round(6)
    partition = mode
    while True:
        density = prior.update(partition.moments).sample(1, noise).density()
        log_weights = np.log(drawn_weights(partition.counts, classes, noise.rng))
        proposal = Partition(classes, rows.moments(classes, Guess(density, log_weights, None), noise.rng))
        is_short = np.bincount(classes, proposal.counts.round(6) < least_counts) > 0
        if is_short.any():
            proposal = Partition.by_class([partition if short else proposal for short in is_short])
        partition = proposal
        yield partition


@dataclass(frozen=True, eq=False)
class Reassignments:
    """J moves of a conjugate posterior, chain after chain. G is C, or 1 if the components share a covariance.

    Attributes:
        growth: The relative change in each component's count, `(J, C)`.
        shift: The change in its mean, `(J, C, d)`.
        stretch: The change in each Cholesky factor L, which becomes L (I + stretch), `(J, G, d, d)`; or the
            relative change in each standard deviation, `(J, G, d)`.
    """

    growth: Floats
    shift: Floats
    stretch: Floats

    @classmethod
    def of(cls, partitions: Sequence[Partition], mode: Partition, prior: Conjugate, noise: Noise) -> Self:
        """How the posteriors given these `partitions`, aligned with `mode`, deviate from their average."""
        centres = [_blurred_centre(prior.update(partition.moments), noise) for partition in partitions]
        mean = np.concatenate([centre.mean for centre in centres])
        factor = np.concatenate([centre.factor for centre in centres])
        counts = np.array([partition.counts + COMPONENT_COUNT for partition in partitions])
        growth = counts / counts.mean(axis=0) - 1
        average = Parameters(mean.mean(axis=0, keepdims=True), factor.mean(axis=0, keepdims=True))
        found = ComponentDraws(Parameters(mean, factor), within_classes(counts.T, mode.classes).T)
        moves = cls._between(average, found.parameters, growth)

        typical = prior.update(mode.moments).typical()
        every = np.arange(len(partitions))
        weights = within_classes((mode.weights * (1 + growth)).T, mode.classes).T
        moved = ComponentDraws(moves.applied(every, typical[np.zeros_like(every)], typical), weights)
        at_mode = ComponentDraws(typical, mode.weights[None])
        return cls._between(typical, _with_class_moments(moved, found, at_mode, mode.classes), growth)

    @classmethod
    def _between(cls, origin: Parameters, ends: Parameters, growth: Floats) -> Self:
        if origin.independent:
            stretch = ends.factor / origin.factor - 1
        else:
            stretch = np.tril(np.linalg.solve(origin.factor, ends.factor)) - np.eye(ends.mean.shape[-1])
        return cls(growth, ends.mean - origin.mean, stretch)

    def __len__(self) -> int:
        return len(self.growth)

    def for_more_rows(self, before: Partition, after: Partition) -> Self:
        """Like any error of estimation, the moves shrink with the square root of a class's rows."""
        counts = [class_sums(partition.counts, partition.classes) + TINY for partition in (before, after)]
        factor = np.sqrt(np.minimum(counts[0] / counts[1], 1))[after.classes]
        by_group = factor if self.stretch.shape[1] > 1 else np.sqrt(counts[0].sum() / counts[1].sum())
        stretch = (self.stretch.swapaxes(1, -1) * by_group).swapaxes(1, -1)
        return replace(self, growth=self.growth * factor, shift=self.shift * factor[:, None], stretch=stretch)

    def applied(self, which: Ints, draws: Parameters, typical: Parameters) -> Parameters:
        """`draws` from the posterior with this `typical` value, each after the move that `which` `(S,)` names."""
        mean = draws.mean + self.shift[which]
        if draws.independent:
            return Parameters(mean, draws.factor * (1 + self.stretch[which]))
        moves = np.tril(typical.factor @ self.stretch @ np.linalg.inv(typical.factor))
        factor = draws.factor.copy()
        for number in np.unique(which):
            chosen = which == number
            factor[chosen] += moves[number] @ factor[chosen]
        return Parameters(mean, factor)


def _blurred_centre(posterior: Conjugate, noise: Noise) -> Parameters:
    centre = posterior.typical()
    draw = posterior.sample(1, noise)
    mean = centre.mean + _BLUR * (draw.mean - centre.mean)
    return Parameters(mean, centre.factor + _BLUR * (draw.factor - centre.factor))


def _with_class_moments(
    moved: ComponentDraws, found: ComponentDraws, at_mode: ComponentDraws, classes: Ints
) -> Parameters:
    """The `moved` components, with each class shifted and scaled to vary as little as those `found` did.

    Passing rows between components leaves a class's mean and variance alone. But moves that were found
    far from the mode no longer cancel exactly once they are laid around it.
    """
    mean, sd = moved.of_classes(classes)
    found_mean, found_sd = found.of_classes(classes)
    mode_mean, mode_sd = at_mode.of_classes(classes)
    wanted_mean = mode_mean + found_mean - found_mean.mean(axis=0)
    parameters = moved.parameters
    if parameters.shared:  # so no class can be scaled by itself
        return replace(parameters, mean=parameters.mean + (wanted_mean - mean)[:, classes])
    scale = (mode_sd * found_sd / found_sd.mean(axis=0) / sd)[:, classes]
    factor = parameters.factor * (scale if parameters.independent else scale[..., None])
    return Parameters(wanted_mean[:, classes] + scale * (parameters.mean - mean[:, classes]), factor)


def draw_components(
    posterior: Conjugate, mode: Partition, moves: Reassignments | None, which: Ints, noise: Noise
) -> ComponentDraws:
    """A draw about `mode`, whose `posterior` this is, for each of the `moves` that `which` `(S,)` names."""
    parameters = posterior.sample(len(which), noise)
    counts = np.tile(mode.counts, (len(which), 1))
    if moves is not None:
        parameters = moves.applied(which, parameters, posterior.typical())
        counts *= 1 + moves.growth[which]
    return ComponentDraws(parameters, drawn_weights(counts.T, mode.classes, noise.rng).T)
