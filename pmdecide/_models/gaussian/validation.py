"""The bounded sample of rows on which models are compared and calibrated."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from pmdecide._data.dataset import Dataset, DataSource, DataSummary, LabelledBlock
from pmdecide._data.ordering import sorted_sample
from pmdecide._data.weighing import most_learning_rows
from pmdecide._math.arrays import TINY, Floats, Ints
from pmdecide._math.calibration import CalibratedScore, calibrate
from pmdecide._math.design_effect import design_effects, effective_labels
from pmdecide._math.leave_one_out import log_prevalence
from pmdecide._models.gaussian.leave_one_out import EFFORT_FOR_CHOOSING, LeaveOneOutScorer
from pmdecide._models.gaussian.member_spec import MemberSpec
from pmdecide._models.gaussian.statistics import gather_statistics
from pmdecide._models.proportions import CLASS_COUNT

# Candidates are scored on a sample that keeps choosing to about a second.
_MOST_SCORED_ROWS = 5000
_MOST_CELLS = 4_000_000
# With fewer scored rows, the choice would be mostly noise.
_LEAST_SCORED_ROWS = 1000
_LEAST_SCORED_PER_CLASS = 4
_MOST_SCORES = 1_000_000  # classes × rows, which every candidate keeps; some classes may then go unscored
_SCORING_SEED = 0  # the sample is part of the method, whatever the user's seed


@dataclass(frozen=True, eq=False)
class ValidationSample:
    """A bounded sample to choose and calibrate on. Models learn from `dataset`, and are scored on some of it.

    `rows` are the scored rows, which stand at the positions `scored`. Their `weights` put the classes
    back in their true proportions, and sum to the independent rows that they are worth. `log_prevalence`
    `(K, n)` leaves each of them out. `dataset` `is_whole` unless it is a sample.
    """

    dataset: Dataset
    summary: DataSummary
    scored: Ints
    rows: LabelledBlock
    weights: Floats
    log_prevalence: Floats
    is_whole: bool

    @classmethod
    def of(cls, source: DataSource, summary: DataSummary) -> Self:
        n_classes = len(source.classes)
        n_features = max(len(source.schema.features), 1)
        most_rows = most_learning_rows(source)
        is_sampled = len(source) > min(most_rows, _LEAST_SCORED_ROWS)
        dataset = sorted_sample(source, summary, most_rows) if is_sampled else source.sample(most_rows)
        dataset = dataset.with_units()
        assert dataset.units is not None
        effects = design_effects(dataset.given_weights, dataset.units.for_features, dataset.labels, n_classes)
        is_whole = len(dataset) == summary.n_rows
        if dataset.class_scale is not None and not is_whole:  # a sample has fewer copies
            dataset = dataset.scaled(1 / effects)
        dataset = dataset.without_copies()
        affordable = min(_MOST_SCORED_ROWS, _MOST_CELLS // (n_classes * n_features))
        scored = dataset.sample_positions(
            max(affordable, _LEAST_SCORED_ROWS, _LEAST_SCORED_PER_CLASS * n_classes)
        )
        if len(scored) * n_classes > _MOST_SCORES:
            rng = np.random.default_rng(_SCORING_SEED)
            scored = np.sort(rng.choice(scored, _MOST_SCORES // n_classes, replace=False))
        rows = dataset.labelled_block(scored)
        given = dataset.given_weights[scored]
        scored_counts = np.bincount(rows.labels, given, n_classes)
        true_counts = summary.class_counts * (scored_counts > 0)
        true_shares = true_counts / true_counts.sum()
        n_independent = effective_labels(
            true_shares, true_shares * effects / np.maximum(scored_counts, TINY)
        ).sum()
        weights = n_independent * given * true_shares[rows.labels] / scored_counts[rows.labels]
        log_shares = log_prevalence(summary.class_counts + CLASS_COUNT, rows.labels, dataset.taken[scored])
        return cls(dataset, summary, scored, rows, weights, log_shares, is_whole)

    def scorer(self, spec: MemberSpec, like: LeaveOneOutScorer | None = None) -> LeaveOneOutScorer:
        """`like` has the same design and correlated features too, and gives EM its start."""
        start = None if like is None else like.statistics.completed
        statistics, _ = gather_statistics(spec, self.dataset, start=start, effort=EFFORT_FOR_CHOOSING)
        levels = spec.levels(self.summary)
        return LeaveOneOutScorer(spec, statistics, levels, self.dataset, self.scored, for_choosing=True)

    def score(self, spec: MemberSpec, scorer: LeaveOneOutScorer, start: float = 1.0) -> CalibratedScore:
        """The search for the inverse temperature begins at `start`."""
        return self.calibrated(scorer.log_likelihood(spec), start)

    def calibrated(self, log_likelihood: Floats, start: float = 1.0) -> CalibratedScore:
        """From the scored rows' `log_likelihood` `(K, n)`."""
        return calibrate(log_likelihood, self.log_prevalence, self.rows.labels, self.weights, start)
