"""Keeping single rows out of what a fit learns: rare levels are pooled, and ranges are rounded."""

from dataclasses import replace

import numpy as np

from pmdecide._data.counting import take_census
from pmdecide._data.dataset import DataSource, DataSummary, summarise_data
from pmdecide._math.arrays import Bools
from pmdecide._math.disclosure import FEWEST_ROWS, are_few, levels_to_pool, rounded_outward, spread_over_pool
from pmdecide._messages import listed

# In a smaller table a rare level is a large part of the evidence, as in a textbook's worked example.
_LEAST_ROWS_FOR_POOLING = 50


def concealed[S: DataSource](
    source: S, summary: DataSummary, adapts: bool
) -> tuple[S, DataSummary, tuple[str, ...]]:
    """The rows and their summary as a model may learn from them; and a note on any values that are left out.

    Only a model that `adapts` does without values.
    """
    census = take_census(source, summary)
    notes: tuple[str, ...] = ()
    is_large_class = ~are_few(census.classes)[:, None]
    withheld = (are_few(census.filled) | census.nearly_constant) & is_large_class
    if adapts and withheld.any():
        source = source.withholding(withheld)
        summary = replace(summarise_data(source), effective_labels=summary.effective_labels)
        census = take_census(source, summary)
        notes = (_note_on(withheld, source),)
    return source, _without_single_rows(replace(summary, census=census), adapts), notes


def concealed_together(
    earlier: DataSummary, more: DataSource, summary: DataSummary, adapts: bool
) -> DataSummary:
    """The summary of `earlier` rows and `more` rows, which `summary` describes."""
    if earlier.census is None:
        return earlier + summary
    together = replace(earlier + summary, census=earlier.census + take_census(more, summary))
    rounded = _without_single_rows(together, adapts)
    # An end that has not moved is rounded already, and would creep outward with every update.
    low = np.where(together.low < earlier.low, rounded.low, earlier.low)
    high = np.where(together.high > earlier.high, rounded.high, earlier.high)
    return replace(rounded, low=low, high=high)


def _without_single_rows(summary: DataSummary, adapts: bool) -> DataSummary:
    ends = np.array([summary.low, summary.high])
    ends[:, summary.varying] = rounded_outward(ends[:, summary.varying])
    low = np.where(summary.low >= 0, np.maximum(ends[0], 0), ends[0])  # what was never negative stays so
    summary = replace(summary, low=low, high=ends[1])
    return (
        _with_rare_levels_pooled(summary) if adapts or summary.n_rows >= _LEAST_ROWS_FOR_POOLING else summary
    )


def _with_rare_levels_pooled(summary: DataSummary) -> DataSummary:
    assert summary.census is not None
    totals = [counts.sum(axis=0) for counts in summary.level_counts]
    pooled = tuple(map(levels_to_pool, summary.census.levels, totals))
    level_counts = tuple(map(spread_over_pool, summary.level_counts, pooled))
    return replace(summary, level_counts=level_counts, census=summary.census.pooling(pooled))


def _note_on(withheld: Bools, source: DataSource) -> str:
    names = [source.schema.numeric[column] for column in np.flatnonzero(withheld.any(axis=0))]
    return (
        f"Values of {listed(names)} were treated as missing where fewer than {FEWEST_ROWS} rows of a class "
        "have one, or differ from all other rows."
    )
