"""Scaling the rows' weights to the information that they hold."""

from dataclasses import replace

import numpy as np

from pmdecide._data.dataset import Dataset, DataSource, DataSummary, summarise_data
from pmdecide._math.arrays import Floats
from pmdecide._math.design_effect import design_effects, effective_labels
from pmdecide._messages import counted

# Enough rows to find the copies in a table of millions, in a few hundredths of a second.
_MOST_SAMPLED_ROWS = 50_000
_MOST_SAMPLED_CELLS = 4_000_000
_LEAST_SHARE_OF_COPIES = 0.05  # fewer are not worth a note


def most_learning_rows(source: DataSource) -> int:
    """The size of the sample in which units are found, and from which candidates learn."""
    return min(_MOST_SAMPLED_ROWS, _MOST_SAMPLED_CELLS // max(len(source.schema.features), 1))


def weighed[S: DataSource](
    source: S, summary: DataSummary, weights_are_counts: bool
) -> tuple[S, DataSummary, tuple[str, ...]]:
    """The rows with each class scaled to what it is worth; their summary; and a note if that is news.

    If `weights_are_counts`, then weights and copies are taken at their word, and only groups scale them.
    """
    if weights_are_counts and not (isinstance(source, Dataset) and source.groups is not None):
        return source, summary, ()
    sample = source.sample(most_learning_rows(source)).with_units()
    assert sample.units is not None
    of_copies = _effects_in_all_rows(sample, sample.units.with_copies, summary)
    of_features = _effects_in_all_rows(sample, sample.units.for_features, summary)
    of_labels = _effects_in_all_rows(sample, sample.units.for_labels, summary)
    if weights_are_counts:
        of_features = of_features / of_copies
        of_labels = of_labels / of_copies
    if isinstance(source, Dataset) and len(sample) == len(source):
        source = replace(source, units=sample.units)
    if (of_labels == 1).all() and (of_features == 1).all():
        return source, summary, ()
    source = source.scaled(1 / of_features)
    scaled_summary = replace(
        summarise_data(source), effective_labels=effective_labels(summary.class_counts, of_labels)
    )
    return source, scaled_summary, _notes(sample, summary, scaled_summary)


def _effects_in_all_rows(sample: Dataset, units: Floats, summary: DataSummary) -> Floats:
    """Each class's design effect `(K,)`. A sample holds only its share of the other rows of a unit."""
    n_classes = len(sample.classes)
    weights = sample.given_weights
    if len(sample) < summary.n_rows:
        sampled = np.bincount(sample.labels, weights, n_classes)[sample.labels]
        growth = summary.class_counts[sample.labels] / sampled
        units = np.where(units > weights, weights + growth * (units - weights), units)
    return design_effects(weights, units, sample.labels, n_classes)


def _notes(sample: Dataset, before: DataSummary, after: DataSummary) -> tuple[str, ...]:
    assert sample.units is not None
    causes = []
    if sample.weights is not None:
        causes.append("their weights")
    if np.mean(sample.units.with_copies > sample.given_weights) >= _LEAST_SHARE_OF_COPIES:
        causes.append("repeats that chance does not explain")
    if sample.groups is not None:
        causes.append("their groups")
    if not causes:
        return ()
    worth = counted(round(after.class_counts.sum()), "independent row")
    return (f"Allowing for {' and '.join(causes)}, the {before.n_rows:,} rows are worth about {worth}.",)
