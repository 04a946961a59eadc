"""Choosing the number of components and the prior, on rows that are held out a fold at a time.

The density of the features chooses both, since it has far more to say than the labels where the model is
right. Where it is not, the labels overrule it, if another choice clearly tells the classes apart better.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial
from typing import NamedTuple, Self

import numpy as np
from scipy.special import log_softmax

from pmdecide._data.dataset import Dataset, DataSummary, summarise_data
from pmdecide._data.folds import fold_numbers
from pmdecide._math.arrays import TINY, Bools, Floats, Ints
from pmdecide._math.blocks import progress
from pmdecide._math.calibration import calibrate
from pmdecide._math.categorical import add_level_scores
from pmdecide._math.partition import MixtureRows, Partition
from pmdecide._models.gaussian.priors import is_shared
from pmdecide._models.ladders import beside
from pmdecide._models.mixture.em import LADDER, ROUGH_EFFORT, Climber
from pmdecide._models.mixture.member_spec import MixtureSpec
from pmdecide._models.mixture.prior import ComponentPrior
from pmdecide._models.proportions import default_prevalence

_FOLDS = 4  # each is a whole search, and three quarters of the rows want about as many components as all
_POOLED_ROWS = (2.0, 8.0, 30.0, 120.0, 500.0)
_STRONG_POOLING = 120.0  # in rows; under it, a further component costs little more than its mean
_SHRINKAGES = (0.05, 0.3, 2.0, 10.0, 50.0, 250.0)
# A gain is clear if it passes its standard error by so many nats.
_NATS_TO_GROW = 3.0  # so that one Gaussian is very seldom taken for two
_NATS_TO_OVERRULE = 4.0  # the best of several rivals gains less by luck, where all are about right
_NATS_TO_OVERRULE_THE_PRIOR = 1.0  # less is at stake, as the components stay what they are
_FINER_RUNGS = (3, 6, 12, 24)
_LEAST_ROWS_WHEN_FINER = 15  # for each component on average, so that few are given up
_LEAST_GROWTH = 1.4  # in the number of components; less would change too little to be worth a trial
_PATIENCE = 2  # rungs without a gain; a ring or a grid of clusters may gain nothing from its first cut
_LARGEST_GAIN = 5.0  # in nats, for one row; an outlier's would swamp the standard error of all the rest
_LEAST_LOG_PROBABILITY = -35.0  # of a label; about where double precision ends

type Solution = tuple[Partition, ...]
"""A mode for each fold, found without that fold's rows."""


class _Fold(NamedTuple):
    """The `held_out` rows with their `positions` and their factors' log likelihood; and all other rows."""

    positions: Ints
    held_out: MixtureRows
    level_scores: Floats
    others: MixtureRows

    @classmethod
    def of(cls, spec: MixtureSpec, sample: Dataset, is_held_out: Bools) -> Self:
        positions = np.flatnonzero(is_held_out)
        held_out = sample.labelled_block(positions)
        others = sample.take(np.flatnonzero(~is_held_out))
        tables = [levels.log_table for levels in spec.levels(summarise_data(others))]
        level_scores = np.zeros((len(sample.classes), len(positions)))
        add_level_scores(level_scores, tables, held_out.block.codes[spec.design.factors])
        return cls(
            positions, spec.rows(held_out), level_scores, spec.rows(others.labelled_block()).distinct()
        )


class _Candidate(NamedTuple):
    """With each held-out row's log probability of its label, and its log density in its class; both `(n,)`."""

    solution: Solution
    prior: ComponentPrior
    label_scores: Floats
    log_densities: Floats


def chosen_spec(
    spec: MixtureSpec,
    is_learned: Bools,
    sample: Dataset,
    summary: DataSummary,
    calibrated: bool,
    progress_label: str | None,
) -> MixtureSpec:
    """`spec` with its best prior, and the best number of components for each class that `is_learned`."""
    sample = sample.with_units()
    numbers = fold_numbers(sample, _FOLDS)
    if len(np.unique(numbers)) == 1:
        return spec
    folds = [_Fold.of(spec, sample, numbers == number) for number in np.unique(numbers)]
    search = _Search(folds, sample, summary, calibrated)
    candidate = search.best(search.grow(spec, is_learned, progress_label), is_learned, spec.prior)
    n_components = np.where(is_learned, _usual_size(candidate.solution), spec.n_components)
    return replace(spec, n_components=n_components, prior=candidate.prior)


def _usual_size(solution: Solution) -> Ints:
    """Each class's number of components. A fold may have had to give some up."""
    return np.quantile([mode.n_components for mode in solution], 0.5, axis=0, method="higher").astype(int)


def _combined(new: Solution, old: Solution, takes_new: Bools) -> Solution:
    """Each class has its `new` components if it `takes_new` `(K,)`, and otherwise its `old` ones."""
    return tuple(
        Partition.by_class([in_new if takes else in_old for takes in takes_new])
        for in_new, in_old in zip(new, old, strict=True)
    )


@dataclass(frozen=True, eq=False)
class _Search:
    """With `calibrated`, the labels are scored under the inverse temperature that suits them best."""

    folds: list[_Fold]
    sample: Dataset
    summary: DataSummary
    calibrated: bool

    def grow(self, spec: MixtureSpec, is_learned: Bools, progress_label: str | None) -> list[Solution]:
        """Ever larger solutions, each of which describes the features clearly better than the last."""
        climbers = [Climber(fold.others, len(is_learned), spec.prior) for fold in self.folds]
        frontier = tuple(climber.grown(climber.whole_classes(), spec.n_components) for climber in climbers)
        accepted = [frontier]
        patience = _PATIENCE * is_learned
        for rung in progress(LADDER[1:], len(LADDER) - 1, progress_label):
            if not patience.any():
                break
            wanted = np.where(patience > 0, rung, 1)
            frontier = tuple(map(Climber.divided, climbers, frontier, [wanted] * len(climbers)))
            gains = self._classes_that_gain(frontier, accepted[-1], patience > 0, spec.prior)
            if gains.any():
                accepted.append(_combined(frontier, accepted[-1], gains))
            patience = np.where(gains, _PATIENCE, np.maximum(patience - 1, 0))
            frontier = _combined(frontier, accepted[-1], patience > 0)
        return accepted

    def _classes_that_gain(
        self, new: Solution, old: Solution, is_growing: Bools, prior: ComponentPrior
    ) -> Bools:
        """A class's rows also gain when other classes grow, through the pooled covariance.

        So a class that seems to gain is tried again, as the only one to keep its old components.
        """
        classes = np.arange(len(is_growing))
        with_new = self._log_densities(new, prior)
        gains = with_new - self._log_densities(old, prior)
        has_gained = is_growing & (_usual_size(new) > _usual_size(old))
        for k in np.flatnonzero(has_gained):
            has_gained[k] = self._is_clear(gains * (self.sample.labels == k))
            if has_gained[k]:
                without = self._log_densities(_combined(new, old, classes != k), prior)
                has_gained[k] = self._is_clear(with_new - without)
        return has_gained

    def _log_densities(self, solution: Solution, prior: ComponentPrior) -> Floats:
        """Of each row in its own class, `(n,)`, under the pooling that suits that class better."""
        labels = self.sample.labels
        weak = self._under_one_prior(solution, prior)
        if is_shared(prior.covariance_type):
            return weak
        strong = self._under_one_prior(solution, replace(prior, pooled_rows=_STRONG_POOLING))
        prefers_strong = np.bincount(labels, self._weights * (strong - weak)) > 0
        return np.where(prefers_strong[labels], strong, weak)

    def _under_one_prior(self, solution: Solution, prior: ComponentPrior) -> Floats:
        log_densities = np.empty(len(self.sample))
        for fold, mode in zip(self.folds, solution, strict=True):
            log_densities[fold.positions] = fold.held_out.log_density(mode.classes, prior.guess(mode))
        return log_densities

    def _is_clear(self, gains: Floats) -> bool:
        bounded = gains.clip(-_LARGEST_GAIN, _LARGEST_GAIN)
        return self._sure_gain(bounded) > _NATS_TO_GROW

    def _sure_gain(self, gains: Floats) -> float:
        """The total of the rows' `gains`, less its standard error. Units of rows are independent."""
        assert self.sample.units is not None
        by_unit = np.bincount(self.sample.units.numbers, self._weights * gains)
        return float(by_unit.sum() - np.linalg.norm(by_unit))

    @cached_property
    def _weights(self) -> Floats:
        """They put the sample's classes back in their true proportions."""
        labels = self.sample.labels
        weights = self.sample.labelled_block().row_weights
        true_counts = self.summary.class_counts * weights.sum() / self.summary.class_counts.sum()
        return weights * true_counts[labels] / (np.bincount(labels, weights)[labels] + TINY)

    def best(self, solutions: Sequence[Solution], is_learned: Bools, prior: ComponentPrior) -> _Candidate:
        """The last of `solutions`, unless a coarser or a finer one clearly predicts the labels better."""
        default = self._with_best_prior(solutions[-1], prior, _of_labels)
        rivals = []
        if len(solutions) > 1:
            coarser = [solutions[position] for position in sorted({0, (len(solutions) - 1) // 2})]
            rivals = [self._with_best_prior(solution, default.prior, _of_labels) for solution in coarser]
            rivals += self._finer(default, is_learned, prior)
        for_labels = self._unless_overruled(default, rivals, _NATS_TO_OVERRULE)
        for_features = self._with_best_prior(for_labels.solution, for_labels.prior, _of_features)
        return self._unless_overruled(for_features, [for_labels], _NATS_TO_OVERRULE_THE_PRIOR)

    def _unless_overruled(self, default: _Candidate, rivals: list[_Candidate], nats: float) -> _Candidate:
        """The best of the `rivals` whose labels surely gain so many `nats`; or else the `default`."""
        gains = [self._sure_gain(rival.label_scores - default.label_scores) for rival in rivals]
        return [default, *rivals][np.argmax([nats, *gains])]

    def _finer(self, default: _Candidate, is_learned: Bools, prior: ComponentPrior) -> Iterator[_Candidate]:
        """Ever more components in all classes, for as long as the labels gain by them."""
        n_rows = np.bincount(self.sample.labels, minlength=len(is_learned))
        previous = default
        for rung in _FINER_RUNGS:
            size = _usual_size(previous.solution)
            wanted = np.maximum(size, is_learned * np.minimum(rung, n_rows // _LEAST_ROWS_WHEN_FINER))
            if wanted.sum() < _LEAST_GROWTH * size.sum():
                continue
            climbers = [Climber(fold.others, len(size), prior) for fold in self.folds]
            solution = tuple(climber.from_k_means(wanted, 0, ROUGH_EFFORT) for climber in climbers)
            candidate = self._with_best_prior(solution, previous.prior, _of_labels)
            yield candidate
            if self._weights @ (candidate.label_scores - previous.label_scores) <= 0:
                return
            previous = candidate

    def _with_best_prior(
        self, solution: Solution, start: ComponentPrior, scores_of: Callable[[_Candidate], Floats]
    ) -> _Candidate:
        """Step to the best neighbouring prior, until there is no better one."""
        candidate = cache(partial(self._scored, solution))

        def worth(prior: ComponentPrior) -> float:
            """Rounded, so that the first of equals wins on every machine."""
            return round(float(self._weights @ scores_of(candidate(prior))), 2)

        prior = start
        while True:
            best = max([prior, *_neighbours(prior)], key=worth)
            if best == prior:
                return candidate(prior)
            prior = best

    def _scored(self, solution: Solution, prior: ComponentPrior) -> _Candidate:
        labels = self.sample.labels
        log_likelihood = np.empty((len(self.sample.classes), len(labels)))
        for fold, mode in zip(self.folds, solution, strict=True):
            of_numbers = prior.predictive(mode).log_density(fold.held_out.x)
            log_likelihood[:, fold.positions] = of_numbers + fold.level_scores
        log_prevalence = np.log(default_prevalence(self.summary).mean)[:, None] * np.ones(len(labels))
        factor = 1.0
        if self.calibrated:
            factor = calibrate(
                log_likelihood, log_prevalence, labels, self._weights
            ).calibration.inverse_temperature
        own_class = labels, np.arange(len(labels))
        of_labels = log_softmax(factor * log_likelihood + log_prevalence, axis=0)[own_class]
        of_labels = np.maximum(of_labels, _LEAST_LOG_PROBABILITY)
        return _Candidate(solution, prior, of_labels, log_likelihood[own_class])


def _of_labels(candidate: _Candidate) -> Floats:
    return candidate.label_scores


def _of_features(candidate: _Candidate) -> Floats:
    return candidate.log_densities


def _neighbours(prior: ComponentPrior) -> list[ComponentPrior]:
    neighbours = [replace(prior, shrinkage=rows) for rows in beside(prior.shrinkage, _SHRINKAGES)]
    if is_shared(prior.covariance_type):
        return neighbours
    return neighbours + [replace(prior, pooled_rows=rows) for rows in beside(prior.pooled_rows, _POOLED_ROWS)]
