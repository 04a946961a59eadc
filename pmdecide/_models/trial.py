"""Scoring recipes by the labels of rows left out, on a bounded sample."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from pmdecide._data.dataset import Dataset, DataSource, DataSummary, LabelledBlock
from pmdecide._math.arrays import Floats, Ints, Positions
from pmdecide._math.calibration import Calibrated, calibrate
from pmdecide._math.leave_one_out import log_prevalence
from pmdecide._math.moments import Moments
from pmdecide._models.design import Design
from pmdecide._models.held_out import HeldOut, factor_log_likelihood, fold_numbers, needs_folds, taken_out
from pmdecide._models.learning import summarise
from pmdecide._models.member import MemberSpec, Statistics

MOST_LEARNED_ROWS, MOST_LEARNED_CELLS = 50_000, 4_000_000
MOST_SCORED_ROWS, MOST_SCORED_CELLS = 5000, 4_000_000
_FOLDS = 5


def _roughly(recipe: MemberSpec, rows: Dataset, start: Moments | None = None) -> Statistics:
    return summarise(recipe, rows, start=start, iterations=6, tolerance=1e-2)[0]


@dataclass(frozen=True, eq=False)
class Trial:
    """Candidates learn from `learned`, and are scored on its `scored` rows, each left out in turn."""

    learned: Dataset
    scored: Ints
    census: DataSummary

    @classmethod
    def on(cls, source: DataSource, census: DataSummary) -> Self:
        n_classes, d = len(source.classes), max(len(source.schema.features), 1)
        learned = source.sample(min(MOST_LEARNED_ROWS, MOST_LEARNED_CELLS // d))
        most = max(min(MOST_SCORED_ROWS, MOST_SCORED_CELLS // (n_classes * d)), 1000, 4 * n_classes)
        return cls(learned, learned.sample_positions(most), census)

    @cached_property
    def batch(self) -> LabelledBlock:
        return self.learned.batch(self.scored)

    @cached_property
    def weights(self) -> Floats:
        """The scored rows' weights, with the classes back in their true proportions."""
        labels, weights, counts = self.batch.labels, self.batch.row_weights, self.census.class_counts
        scored = np.bincount(labels, weights, len(counts))
        return weights * (counts[labels] / counts.sum()) / (scored[labels] / scored.sum())

    @cached_property
    def log_prevalence(self) -> Floats:
        return log_prevalence(self.census.class_counts + 1, self.batch.labels, taken_out(self.batch))

    def setting(self, recipe: MemberSpec, like: "Setting | None" = None) -> "Setting":
        """`like` has the same design and a structure of the same kind, and gives EM its start."""
        statistics = _roughly(recipe, self.learned, like.statistics.completed if like else None)
        factor_scores = factor_log_likelihood(recipe.design.factors, self.census, self.batch)
        if not needs_folds(recipe, statistics):
            return Setting(
                statistics, [(slice(None), HeldOut.downdated(recipe, statistics, self.batch))], factor_scores
            )
        folds = fold_numbers(self.learned, _FOLDS)
        parts: list[tuple[Positions, HeldOut]] = []
        for fold in np.unique(folds[self.scored]):
            rest = _roughly(recipe, self.learned.take(np.flatnonzero(folds != fold)))
            rows = np.flatnonzero(folds[self.scored] == fold)
            parts.append((rows, HeldOut.unseen(recipe, rest, self.learned.batch(self.scored[rows]))))
        return Setting(statistics, parts, factor_scores)

    def score(self, recipe: MemberSpec, setting: "Setting", start: float = 1.0) -> Calibrated:
        scores = setting.factor_scores.copy()
        for rows, held_out in setting.parts:
            scores[:, rows] += held_out.log_density(recipe)
        return calibrate(scores, self.log_prevalence, self.batch.labels, self.weights, start)

    def untransformed(self, design: Design) -> Floats:
        return self.batch.block.numbers[design.numeric]


@dataclass(frozen=True, eq=False)
class Setting:
    """The work that recipes share when they differ only in their priors."""

    statistics: Statistics
    parts: list[tuple[Positions, HeldOut]]
    factor_scores: Floats
