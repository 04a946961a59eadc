"""Rows shared out among the components of their classes: the E step of a Gaussian mixture."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from pmdecide._math.arrays import TINY, Bools, Floats, Ints
from pmdecide._math.completion import COMPONENT_COUNT, UNLABELLED, Guess, LatentRows, drawn_components
from pmdecide._math.components import class_slices, class_sums, exponentiate, within_classes
from pmdecide._math.moments import (
    Moments,
    Responsibilities,
    centre_and_variance,
    feature_moments,
    joint_moments,
)

_NEGLIGIBLE = 1e-4  # a row counts in no component that it is less likely to be from, which saves most sums


@dataclass(frozen=True, eq=False)
class Partition:
    """The `moments` of the rows in each of C components.

    `classes` `(C,)` ascends and names each component's class. Every class has at least one.
    """

    classes: Ints
    moments: Moments

    @classmethod
    def by_class(cls, sources: Sequence[Self]) -> Self:
        """Class k has the components that it has in `sources[k]`."""
        parts = [source.take(np.flatnonzero(source.classes == k)) for k, source in enumerate(sources)]
        classes = np.concatenate([part.classes for part in parts])
        return cls(classes, Moments.concatenated([part.moments for part in parts]))

    def take(self, components: Ints) -> Self:
        return type(self)(self.classes[components], self.moments.take(components))

    @property
    def n_components(self) -> Ints:
        """Of each class, `(K,)`."""
        return np.bincount(self.classes)

    @property
    def counts(self) -> Floats:
        """The weight `(C,)` of each component's rows. Among moments by feature, the fullest feature tells."""
        return self.moments.count.max(axis=1, initial=0.0)

    @property
    def weights(self) -> Floats:
        """The posterior mean `(C,)` of each component's share of its class."""
        return within_classes(self.counts + COMPONENT_COUNT, self.classes)

    @property
    def class_moments(self) -> Moments:
        """Of each class's components together, by feature."""
        mean = self.moments.mean
        mass = np.broadcast_to(self.moments.mass, mean.shape)
        total = class_sums(mass, self.classes)
        centre = class_sums(mass * mean, self.classes) / np.maximum(total, TINY)
        between = mass * (mean - centre[self.classes]) ** 2
        return Moments(total, total, centre, class_sums(self.moments.squares + between, self.classes))

    def aligned_with(self, reference: Self) -> Self:
        """With each class's components in the order of their nearest counterparts in `reference`.

        This undoes label switching (Stephens, 2000). Both have the same numbers of components.
        """
        from scipy.optimize import linear_sum_assignment  # slow to import

        _, variance = centre_and_variance(reference.class_moments)
        wanted = reference._profiles(variance)
        found = self._profiles(variance)
        order = np.arange(len(self.classes))
        for own in class_slices(self.classes):
            order[own] = own.start + linear_sum_assignment(wanted[own] @ found[own].T, maximize=True)[1]
        return self.take(order)

    def _profiles(self, variance: Floats) -> Floats:
        """Each component's means and standard deviations, in units of `variance` `(d,)`, and its share."""
        moments = self.moments
        offsets = moments.mean - self.class_moments.mean[self.classes]
        spreads = np.sqrt(moments.squares / np.maximum(moments.count, TINY))
        unit = np.sqrt(variance)
        return np.column_stack([offsets / unit, spreads / unit, np.sqrt(self.weights)])

    def largest_first(self) -> Self:
        """Counts are rounded, so that the first of equals comes first on every machine."""
        return self.take(np.lexsort([-self.counts.round(6), self.classes]))


class _Run(NamedTuple):
    """Rows with one `label` that the density takes as they are: their `positions`, and their values `x`."""

    label: int
    positions: Ints
    x: Floats


class _Shares(NamedTuple):
    """The `probabilities` `(G, m)` of G `components` for m rows, and the rows' `log_density` `(m,)`."""

    positions: Ints
    components: slice
    probabilities: Floats
    log_density: Floats


@dataclass(frozen=True, eq=False)
class MixtureRows:
    """Rows `x` `(d, n)` whose components are hidden.

    A labelled row may belong to any component of its class, and a row labelled `UNLABELLED` to any
    component at all; for such rows the log shares of a `Guess` must include the classes' prevalence.
    Moments are joint if the features are `correlated`, and then missing cells are completed too.
    """

    x: Floats
    labels: Ints
    weights: Floats
    correlated: bool

    def __len__(self) -> int:
        return len(self.labels)

    def distinct(self) -> Self:
        """Sorted by their values, each with the weight of its copies, so that their order plays no part."""
        keys = np.vstack([np.nan_to_num(self.x, nan=np.inf), self.labels])
        order = np.lexsort(keys)
        order = order[self.weights[order] > 0]
        keys = keys[:, order]
        is_first = np.ones(len(order), bool)
        is_first[1:] = (keys[:, 1:] != keys[:, :-1]).any(axis=0)
        firsts = order[is_first]
        weights = np.bincount(np.cumsum(is_first) - 1, self.weights[order])
        return type(self)(
            np.ascontiguousarray(self.x[:, firsts]), self.labels[firsts], weights, self.correlated
        )

    @cached_property
    def _needs_completing(self) -> Bools:
        return np.isnan(self.x).any(axis=0) & self.correlated

    def _runs_among(self, rows: Bools) -> list[_Run]:
        runs = []
        for label in np.unique(self.labels[rows]).tolist():
            positions = np.flatnonzero(rows & (self.labels == label))
            runs.append(_Run(label, positions, np.ascontiguousarray(self.x[:, positions])))
        return runs

    @cached_property
    def _plain_runs(self) -> list[_Run]:
        return self._runs_among(~self._needs_completing)

    @cached_property
    def _incomplete_runs(self) -> list[_Run]:
        return self._runs_among(self._needs_completing)

    def _shares(self, classes: Ints, guess: Guess, incomplete: bool) -> Iterator[_Shares]:
        """Each class's rows meet only its own components, so the work does not grow with the classes."""
        of_class = class_slices(classes)
        for label, positions, x in self._incomplete_runs if incomplete else self._plain_runs:
            own = slice(0, len(classes)) if label == UNLABELLED else of_class[label]
            if incomplete:
                scores = _guess_among(guess, own).density.log_density(x)
            else:
                scores = guess.density.normal_log_density(x, own)
            scores += guess.log_shares[own, None]
            peak = exponentiate(scores)
            total = scores.sum(axis=0)
            scores /= total
            yield _Shares(positions, own, scores, peak + np.log(total))

    def _all_shares(self, classes: Ints, guess: Guess) -> Iterator[_Shares]:
        yield from self._shares(classes, guess, incomplete=False)
        yield from self._shares(classes, guess, incomplete=True)

    def log_density(self, classes: Ints, guess: Guess) -> Floats:
        """Of each row given its label, `(n,)`."""
        log_density = np.empty(len(self))
        for shares in self._all_shares(classes, guess):
            log_density[shares.positions] = shares.log_density
        return log_density

    def likeliest(self, classes: Ints, guess: Guess) -> Ints:
        """Each row's likeliest component, `(n,)`."""
        components = np.empty(len(self), int)
        for shares in self._all_shares(classes, guess):
            components[shares.positions] = shares.components.start + shares.probabilities.argmax(axis=0)
        return components

    def support(self, classes: Ints, guess: Guess) -> Floats:
        """How many rows each component holds, `(C,)`, whatever their weights."""
        support = np.zeros(len(classes))
        for shares in self._all_shares(classes, guess):
            support[shares.components] += shares.probabilities.sum(axis=1)
        return support

    def moments(self, classes: Ints, guess: Guess, rng: np.random.Generator | None = None) -> Moments:
        """Of the rows once completed: by expectations, or by draws if there is an `rng`."""
        moments = self.moments_given(self._responsibilities(classes, guess, rng))
        of_class = class_slices(classes)
        for label, positions, x in self._incomplete_runs:
            own = slice(0, len(classes)) if label == UNLABELLED else of_class[label]
            latent = LatentRows(x, self.labels[positions], self.weights[positions], classes[own])
            moments = _added_to(moments, own, latent.moments(_guess_among(guess, own), rng))
        return moments

    def moments_given(self, responsibilities: Responsibilities) -> Moments:
        """Where features are correlated, the rows that count must be complete."""
        return (joint_moments if self.correlated else feature_moments)(self.x, responsibilities)

    def _responsibilities(
        self, classes: Ints, guess: Guess, rng: np.random.Generator | None
    ) -> Responsibilities:
        """Of the rows that need no completing."""
        rows = [np.empty(0, int)]
        components = [np.empty(0, int)]
        weights: list[Floats] = [np.empty(0)]
        for positions, own, shares, _ in self._shares(classes, guess, incomplete=False):
            row_weights = self.weights[positions]
            if rng is not None:
                shares = drawn_components(shares, row_weights, rng)
            shares[shares < _NEGLIGIBLE] = 0.0
            component, place = np.nonzero(shares)
            shares *= row_weights / shares.sum(axis=0)
            rows.append(positions[place])
            components.append(own.start + component)
            weights.append(shares[component, place])
        return Responsibilities(
            np.concatenate(rows), np.concatenate(components), np.concatenate(weights), len(classes)
        )


def _guess_among(guess: Guess, components: slice) -> Guess:
    """For correlated features."""
    density = guess.density
    factor = density.factor[components] if len(density.factor) > 1 else density.factor
    part = replace(density, mean=density.mean[components], factor=factor)
    return Guess(part, guess.log_shares[components], guess.nu)


def _added_to(moments: Moments, components: slice, more: Moments) -> Moments:
    """With `more` rows in these `components`."""
    positions = np.arange(len(moments.mean))
    before = moments.take(positions[: components.start])
    after = moments.take(positions[components.stop :])
    return Moments.concatenated([before, moments.take(positions[components]) + more, after])
