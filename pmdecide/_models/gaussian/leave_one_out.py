"""Scoring training rows by a conjugate model that has left each of them out."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from pmdecide._data.dataset import Dataset, summarise_data
from pmdecide._data.folds import fold_numbers
from pmdecide._math.arrays import Floats, Ints
from pmdecide._math.blocks import for_blocks, rows_per_block
from pmdecide._math.class_size import class_size_gains
from pmdecide._math.completion import LatentRows
from pmdecide._math.conjugate import Conjugate, NormalWishart
from pmdecide._math.leave_one_out import (
    Downdate,
    dirichlet_log_probability,
    gamma_log_density,
    wishart_terms,
)
from pmdecide._models.gaussian.member_spec import MemberSpec
from pmdecide._models.gaussian.priors import PooledPrior
from pmdecide._models.gaussian.statistics import Effort, Statistics, gather_statistics
from pmdecide._models.proportions import Proportions

# Other rows' missing cells are filled with a row's help. Past this share of a column, a downdate would
# leave too much of that help in, so rows are held out of new fits, a fold at a time.
_MISSING_SHARE_FOR_FOLDS = 0.1
_CELLS_PER_ESTIMATE = 100  # with more, no single row's help can matter


class Folds(NamedTuple):
    """How many folds stand in for single rows, where they must, and how thoroughly each is fitted."""

    number: int
    effort: Effort


# More folds come nearer to leaving out one row; large tables do as well with few.
_FOLDS = Folds(20, Effort(300, 1e-3))
_FOLDS_FOR_MANY_ROWS = Folds(5, Effort(300, 1e-3))
_MANY_ROWS = 10_000
EFFORT_FOR_CHOOSING = Effort(6, 1e-2)  # enough to rank candidates
_FOLDS_FOR_CHOOSING = Folds(5, EFFORT_FOR_CHOOSING)


def _needs_folds(spec: MemberSpec, statistics: Statistics) -> bool:
    if not (spec.correlated and statistics.hides_something):
        return False
    if statistics.observed.count.sum() > _CELLS_PER_ESTIMATE * statistics.completed.scatter.size:
        return False
    observed_shares = statistics.observed.count.sum(axis=0) / statistics.completed.count.sum()
    return bool(observed_shares.min() < 1 - _MISSING_SHARE_FOR_FOLDS)


def level_scores_left_out(
    levels: tuple[Proportions, ...], codes: Ints, labels: Ints, taken: Floats
) -> Floats | float:
    """The log likelihood `(K, n)` of the factors with these `codes`, less what each row has `taken`."""
    scores: Floats | float = 0.0
    for shares, column in zip(levels, codes, strict=True):
        assert shares.counts is not None and shares.prior_counts is not None
        scores = scores + dirichlet_log_probability(
            shares.counts, shares.prior_counts, column, labels, taken, shares.own_shares
        )
    return scores


type _Prepared = tuple[Downdate, Floats | float]


class _Fold(NamedTuple):
    """The `places` of some scored rows, and `statistics` and `levels` that may have `seen` them."""

    places: Ints
    statistics: Statistics
    levels: tuple[Proportions, ...]
    seen: bool


class LeaveOneOutScorer:
    """Scores the rows of `dataset` at the positions `scored`, each without its own part in `statistics`.

    Rows in groups are held out of new fits, whole groups at a time.
    One scorer serves every spec that differs from `spec` only in its prior. A scorer `for_choosing`
    among such specs keeps what they have in common, and fits any folds only roughly.
    """

    def __init__(
        self,
        spec: MemberSpec,
        statistics: Statistics,
        levels: tuple[Proportions, ...],
        dataset: Dataset,
        scored: Ints,
        for_choosing: bool = False,
    ) -> None:
        self.statistics = statistics
        self._spec = spec
        self._levels = levels
        self._dataset = dataset
        self._scored = scored
        self._kept: list[tuple[_Fold, _Prepared]] = []
        if for_choosing:
            self._kept = [
                (fold, self._prepare_block(fold, slice(None))) for fold in self._split(_FOLDS_FOR_CHOOSING)
            ]

    def _split(self, folds: Folds) -> Iterator[_Fold]:
        """Each fold is fitted when its turn comes, since its statistics are as large as the model's."""
        if self._dataset.groups is None and not _needs_folds(self._spec, self.statistics):
            yield _Fold(np.arange(len(self._scored)), self.statistics, self._levels, seen=True)
            return
        numbers = fold_numbers(self._dataset, folds.number)
        for number in np.unique(numbers[self._scored]):
            others = self._dataset.take(np.flatnonzero(numbers != number))
            places = np.flatnonzero(numbers[self._scored] == number)
            statistics, _ = gather_statistics(self._spec, others, effort=folds.effort)
            yield _Fold(places, statistics, self._levels_given(others), seen=False)

    def _levels_given(self, dataset: Dataset) -> tuple[Proportions, ...]:
        """Without groups, a row can leave the levels by itself, and so they stay whole."""
        if not self._levels or dataset.groups is None:
            return self._levels
        counts = summarise_data(dataset).level_counts
        factors = self._spec.design.factors
        return tuple(
            shares.given_unpooled(counts[column])
            for shares, column in zip(self._levels, factors, strict=True)
        )

    def _taken_from_levels(self, positions: Ints) -> Floats:
        return self._dataset.taken[positions] if self._dataset.groups is None else np.zeros(1)

    def _prepare_block(self, fold: _Fold, part: slice) -> _Prepared:
        """A part of a fold's rows, ready to be taken out; and their categorical features' log likelihood."""
        positions = self._scored[fold.places[part]]
        rows = self._dataset.labelled_block(positions)
        x, codes = self._spec.design.encode(rows.block)
        taken = self._taken_from_levels(positions)
        level_scores = level_scores_left_out(fold.levels, codes, rows.labels, taken)
        if not fold.seen:
            return Downdate.of(x, rows.labels, np.zeros(1)), level_scores
        if self._spec.nu is None:
            return Downdate.of(x, rows.labels, taken), level_scores
        assert fold.statistics.completing_density is not None
        latent = LatentRows(x, rows.labels, rows.row_weights, np.arange(len(self._dataset.classes)))
        scales = latent.expected_scales(fold.statistics.completing_density, self._spec.nu)
        return Downdate.of(x, rows.labels, taken, taken * scales * fold.statistics.scale_factor), level_scores

    def log_likelihood(self, spec: MemberSpec) -> Floats:
        """log p(row | class, the other rows), `(K, n)`, without calibration."""
        scores = np.empty((len(self._dataset.classes), len(self._scored)))
        if self._kept:
            for fold, (rows, level_scores) in self._kept:
                posterior = fold.statistics.completed_posterior(spec)
                scores[:, fold.places] = level_scores + _log_density(
                    spec, posterior, rows, fold.statistics.lost
                )
        else:
            for fold in self._split(_FOLDS if len(self._dataset) <= _MANY_ROWS else _FOLDS_FOR_MANY_ROWS):
                self._score_in_blocks(spec, fold, scores)
        return scores

    def _score_in_blocks(self, spec: MemberSpec, fold: _Fold, scores: Floats) -> None:
        """Write the fold's columns of `scores`."""
        posterior = fold.statistics.completed_posterior(spec)

        def score(part: slice) -> None:
            rows, level_scores = self._prepare_block(fold, part)
            log_density = _log_density(spec, posterior, rows, fold.statistics.lost)
            scores[:, fold.places[part]] = level_scores + log_density

        for_blocks(score, len(fold.places), rows_per_block(spec.design.size + len(scores), least=2048))

    def marginal_log_likelihoods(
        self, spec: MemberSpec, shown: Iterable[tuple[Ints, Ints]]
    ) -> Iterator[Floats]:
        """`log_likelihood` from only some of the design matrix's features and some factors, for each such pair.

        The scorer must be `for_choosing`.
        """
        posteriors = [fold.statistics.completed_posterior(spec) for fold, _ in self._kept]
        for features, factors in shown:
            scores = np.zeros((len(self._dataset.classes), len(self._scored)))
            for (fold, (rows, _)), posterior in zip(self._kept, posteriors, strict=True):
                if len(features):
                    rows = Downdate.of(rows.x[features], rows.labels, rows.taken, rows.mass)
                    marginal = posterior.marginal(features)
                    scores[:, fold.places] = _log_density(spec, marginal, rows, fold.statistics.lost)
                positions = self._scored[fold.places]
                levels = tuple(fold.levels[factor] for factor in factors)
                codes = self._dataset.rows.codes[spec.design.factors[factors]][:, positions]
                taken = self._taken_from_levels(positions)
                scores[:, fold.places] += level_scores_left_out(levels, codes, rows.labels, taken)
            yield scores


def _log_density(spec: MemberSpec, posterior: Conjugate, rows: Downdate, lost: Floats) -> Floats:
    if not isinstance(posterior, NormalWishart):
        return gamma_log_density(posterior, rows)
    log_density = wishart_terms(posterior, rows, spec.pooling, lost).log_density(spec.nu)
    if isinstance(spec.prior, PooledPrior):  # these are chosen by their scores, and must not win by a trick
        gains = class_size_gains(posterior, rows, spec.pooling, spec.nu)
        log_density[rows.labels, np.arange(len(rows.labels))] -= gains[rows.labels]
    return log_density
