"""Finding modes of a mixture's posterior on rows in memory, by EM from several starts."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from pmdecide._math.arrays import Floats, Ints
from pmdecide._math.clustering import best_cut, k_means
from pmdecide._math.completion import largest_change
from pmdecide._math.disclosure import FEWEST_ROWS
from pmdecide._math.moments import Responsibilities, feature_moments, rows_by_class
from pmdecide._math.partition import MixtureRows, Partition
from pmdecide._models.gaussian.priors import DataScale
from pmdecide._models.gaussian.statistics import Effort
from pmdecide._models.mixture.prior import ComponentPrior

ROUGH_EFFORT = Effort(8, 2e-2)  # enough to cut a component again, or to rank candidates
LADDER = (1, 2, 3, 4, 5, 6, 8, 11, 16, 24)  # the numbers of components that a class grows through
_LAST_TRIES = 3  # each can double the components, or replace those that were given up


@dataclass(frozen=True, eq=False)
class Climber:
    """Climbs to modes of the posterior of these `rows`, which are distinct and stand in a fixed order."""

    rows: MixtureRows
    n_classes: int
    prior: ComponentPrior

    @cached_property
    def _scale(self) -> DataScale:
        in_classes = Responsibilities.of_labels(self.rows.labels, self.rows.weights, self.n_classes)
        return DataScale.of(feature_moments(self.rows.x, in_classes))

    def affordable(self, n_components: Ints) -> Ints:
        """No more than each class has rows for."""
        n_rows = np.bincount(self.rows.labels, minlength=self.n_classes)
        return np.clip(n_rows // FEWEST_ROWS, 1, n_components)

    @cached_property
    def _filled(self) -> MixtureRows:
        """With its class's mean in each missing cell. Only starts are made from these."""
        class_means = self._scale.class_means[self.rows.labels].T
        return replace(self.rows, x=np.where(np.isnan(self.rows.x), class_means, self.rows.x))

    @cached_property
    def _standardised(self) -> Floats:
        scale = self._scale
        return (self._filled.x - scale.centre[:, None]) / np.sqrt(scale.variance)[:, None]

    def climbed(self, start: Partition, effort: Effort) -> Partition:
        """EM from `start`. A component that ends with too few rows is given up, and its rows go to the others."""
        partition = start
        while True:
            partition = self._iterated(partition, effort)
            kept = self._supported(partition)
            if len(kept) == len(partition.classes):
                return partition
            partition = partition.take(kept)

    def _iterated(self, partition: Partition, effort: Effort) -> Partition:
        for _ in range(effort.iterations):
            previous = partition.moments
            moments = self.rows.moments(partition.classes, self.prior.guess(partition))
            partition = replace(partition, moments=moments)
            if largest_change(previous, moments) < effort.tolerance:
                break
        return partition

    def _supported(self, partition: Partition) -> Ints:
        """The components with enough rows, and in any case the largest of each class."""
        support = self.rows.support(partition.classes, self.prior.guess(partition))
        is_kept = support.round(2) >= FEWEST_ROWS
        for _, own in rows_by_class(partition.classes, self.n_classes):
            is_kept[own[support[own].argmax()]] = True
        return np.flatnonzero(is_kept)

    def _start(self, classes: Ints, components: Ints) -> Partition:
        """From each row's component. `classes` names each component's class, in any order."""
        in_components = Responsibilities.of_labels(components, self.rows.weights, len(classes))
        partition = Partition(classes, self._filled.moments_given(in_components))
        return partition.take(np.argsort(classes, kind="stable"))

    def whole_classes(self, effort: Effort = ROUGH_EFFORT) -> Partition:
        """One component for each class."""
        return self.climbed(self._start(np.arange(self.n_classes), self.rows.labels), effort)

    def divided(self, partition: Partition, n_components: Ints, effort: Effort = ROUGH_EFFORT) -> Partition:
        """With its most promising components cut in two, until each class has `n_components` `(K,)`."""
        if (partition.n_components >= n_components).all():
            return partition
        components = self.rows.likeliest(partition.classes, self.prior.guess(partition))
        members = dict(rows_by_class(components, len(partition.classes)))
        classes = partition.classes.tolist()
        for k, n_cuts in enumerate(n_components - partition.n_components):
            if n_cuts <= 0:
                continue
            own = [rows for component, rows in members.items() if classes[component] == k]
            for rows in self._best_halves(own)[:n_cuts]:
                components[rows] = len(classes)
                classes.append(k)
        if len(classes) == len(partition.classes):
            return partition
        return self.climbed(self._start(np.array(classes), components), effort)

    def grown(self, start: Partition, n_components: Ints) -> Partition:
        """`divided`, a few components at a time, so that EM can mend each poor cut before the next."""
        partition = start
        for rung in LADDER:
            partition = self.divided(partition, np.minimum(n_components, rung))
        for _ in range(_LAST_TRIES):
            partition = self.divided(partition, n_components)
        return partition

    def _best_halves(self, clusters: list[Ints]) -> list[Ints]:
        """The rows on one side of each cluster's best cut, the most gainful cut first."""
        halves = []
        for rows in clusters:
            cut = best_cut(self._standardised[:, rows], self.rows.weights[rows])
            if cut is not None:
                halves.append((cut.gain, rows[cut.beyond]))
        return [rows for _, rows in sorted(halves, key=lambda half: -half[0])]

    def from_k_means(self, n_components: Ints, seed: int, effort: Effort) -> Partition:
        """The seed is part of the method, so no probability depends on the fit's."""
        first_of_class = np.cumsum(n_components) - n_components
        components = np.empty(len(self.rows), int)
        for k, rows in rows_by_class(self.rows.labels, self.n_classes):
            rng = np.random.default_rng(seed)
            clusters = k_means(self._standardised[:, rows], self.rows.weights[rows], n_components[k], rng)
            components[rows] = first_of_class[k] + clusters
        classes = np.repeat(np.arange(self.n_classes), n_components)
        return self.climbed(self._start(classes, components), effort)
