"""Scoring training rows by a conjugate model that has left each of them out."""

from typing import NamedTuple

import numpy as np

from pmdecide._data.dataset import Dataset, LabelledBlock
from pmdecide._math.arrays import Floats, Ints
from pmdecide._math.blocks import in_parallel, rows_per_block, slices
from pmdecide._math.completion import LatentRows
from pmdecide._math.conjugate import Conjugate, NormalWishart
from pmdecide._math.leave_one_out import (
    Downdate,
    dirichlet_log_probability,
    gamma_log_density,
    wishart_terms,
)
from pmdecide._math.moments import rows_by_class
from pmdecide._models.gaussian.member_spec import MemberSpec
from pmdecide._models.gaussian.statistics import Effort, Statistics, gather_statistics
from pmdecide._models.leave_one_out import taken_out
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


def _fold_numbers(dataset: Dataset, n_folds: int) -> Ints:
    """Stratified folds that follow the rows' ranks, so that no order of rows, columns or labels matters."""
    numbers, codes = dataset.rows.block()
    keys = np.zeros(len(dataset))
    for column in numbers:
        values, ranks = np.unique(np.nan_to_num(column, nan=np.inf), return_inverse=True)
        if len(values) > 1:
            keys += np.sqrt(ranks + 2.0)  # roots make it rare that different rows tie
    for column in codes:
        keys += np.cbrt(np.bincount(column + 2)[column + 2])
    folds = np.empty(len(dataset), int)
    for _, rows in rows_by_class(dataset.labels, len(dataset.classes)):
        in_order = rows[np.argsort(keys[rows].round(6), kind="stable")]
        folds[in_order] = (np.arange(len(rows)) + len(rows)) % n_folds
    return folds


def level_scores_left_out(
    levels: tuple[Proportions, ...], codes: Ints, rows: LabelledBlock, n_classes: int
) -> Floats:
    """The log likelihood `(K, n)` of the factors with these `codes`, given all the other rows."""
    scores = np.zeros((n_classes, len(rows.labels)))
    for shares, column in zip(levels, codes, strict=True):
        assert shares.counts is not None
        scores += dirichlet_log_probability(shares.counts, column, rows.labels, taken_out(rows.row_weights))
    return scores


class _Fold(NamedTuple):
    """Some of the scored rows, by their `places` among them, and `statistics` that may have `seen` them."""

    places: Ints
    statistics: Statistics
    seen: bool


class LeaveOneOutScorer:
    """Scores the rows of `dataset` at the positions `scored`, each without its own part in `statistics`.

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
        if for_choosing:
            self._folds = self._split(_FOLDS_FOR_CHOOSING)
            self._block_size = len(scored)
        else:
            self._folds = self._split(_FOLDS if len(dataset) <= _MANY_ROWS else _FOLDS_FOR_MANY_ROWS)
            self._block_size = rows_per_block(spec.design.size + len(dataset.classes), least=2048)
        kept_folds = range(len(self._folds)) if for_choosing else ()
        self._kept = {number: self._prepare_block(number, slice(None)) for number in kept_folds}

    def _split(self, folds: Folds) -> list[_Fold]:
        if not _needs_folds(self._spec, self.statistics):
            return [_Fold(np.arange(len(self._scored)), self.statistics, seen=True)]
        numbers = _fold_numbers(self._dataset, folds.number)
        split = []
        for number in np.unique(numbers[self._scored]):
            others = self._dataset.take(np.flatnonzero(numbers != number))
            statistics, _ = gather_statistics(self._spec, others, effort=folds.effort)
            split.append(_Fold(np.flatnonzero(numbers[self._scored] == number), statistics, seen=False))
        return split

    def _prepare_block(self, fold_number: int, part: slice) -> tuple[Downdate, Floats]:
        """A part of a fold's rows, ready to be taken out; and their categorical features' log likelihood."""
        fold = self._folds[fold_number]
        rows = self._dataset.labelled_block(self._scored[fold.places[part]])
        x, codes = self._spec.design.encode(rows.block)
        taken = taken_out(rows.row_weights)
        level_scores = level_scores_left_out(self._levels, codes, rows, len(self._dataset.classes))
        if not fold.seen:
            return Downdate.of(x, rows.labels, np.zeros(1)), level_scores
        if self._spec.nu is None:
            return Downdate.of(x, rows.labels, taken), level_scores
        assert fold.statistics.completing_density is not None
        latent = LatentRows(x, rows.labels, rows.row_weights, np.arange(len(level_scores)))
        scales = latent.expected_scales(fold.statistics.completing_density, self._spec.nu)
        return Downdate.of(x, rows.labels, taken, taken * scales * fold.statistics.scale_factor), level_scores

    def log_likelihood(self, spec: MemberSpec) -> Floats:
        """log p(row | class, the other rows), `(K, n)`, without calibration."""
        posteriors = [fold.statistics.completed_posterior(spec) for fold in self._folds]
        scores = np.empty((len(self._dataset.classes), len(self._scored)))

        def score(task: tuple[int, slice]) -> None:
            fold_number, part = task
            fold = self._folds[fold_number]
            rows, level_scores = self._kept.get(fold_number) or self._prepare_block(fold_number, part)
            log_density = _log_density(spec, posteriors[fold_number], rows, fold.statistics.lost)
            scores[:, fold.places[part]] = level_scores + log_density

        for fold_number, fold in enumerate(self._folds):
            tasks = [(fold_number, part) for part in slices(len(fold.places), self._block_size)]
            list(in_parallel(score, tasks))
        return scores


def _log_density(spec: MemberSpec, posterior: Conjugate, rows: Downdate, lost: Floats) -> Floats:
    if isinstance(posterior, NormalWishart):
        return wishart_terms(posterior, rows, spec.pooling, lost).log_density(spec.nu)
    return gamma_log_density(posterior, rows)
