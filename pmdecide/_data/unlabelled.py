"""Reading the rows that have features and no label, and making them safe to learn from."""

from collections.abc import Sized
from dataclasses import replace

import numpy as np
import pandas as pd

from pmdecide._data.counting import take_census
from pmdecide._data.dataset import Dataset, DataSource, DataSummary, sample_ordinals, summarise_data
from pmdecide._data.features import Block, FeatureTable
from pmdecide._data.frames import is_dask, is_name, tidy
from pmdecide._data.levels import BLANK, MISSING, distinct
from pmdecide._data.schema import IS_FILLED, Schema
from pmdecide._data.screening import find_outliers
from pmdecide._math.arrays import Floats
from pmdecide._math.disclosure import are_few
from pmdecide._math.outliers import beyond
from pmdecide._messages import counted, listed, quoted, warn
from pmdecide._types import Column, Table

# Every sweep of the sampler visits every row. With this many, a mean is known to a hundredth of its spread.
_MOST_ROWS = 20_000
_MOST_CELLS = 2_000_000
_LEAST_SAMPLED_ROWS = 2000


def unlabelled_rows(source: DataSource) -> FeatureTable | None:
    """Only rows in memory can have any."""
    return source.unlabelled if isinstance(source, Dataset) else None


def most_unlabelled_rows(schema: Schema) -> int:
    """A larger table is sampled."""
    return int(np.clip(_MOST_CELLS // len(schema.columns), _LEAST_SAMPLED_ROWS, _MOST_ROWS))


def with_unlabelled(dataset: Dataset, table: Table, target: Column) -> Dataset:
    """`dataset`, with a bounded sample of the rows of `table`, whose `target` column must be absent or empty."""
    if is_dask(table):
        raise TypeError(
            "`unlabelled` must be in memory. Pass a sample, as in `.sample(frac=0.01).compute()`."
        )
    if is_name(table):
        raise TypeError(f"`unlabelled` must be a table of rows with the features, not {quoted(table)}.")
    if isinstance(table, Sized) and not len(table):
        return dataset
    schema = dataset.schema
    try:
        frame = schema.table(table)
        _refuse_labels(frame, target, schema)
        (ordinals,) = sample_ordinals(np.array([len(frame)]), most_unlabelled_rows(schema))
        block = schema.read(frame.iloc[np.sort(ordinals)]).block()
    except (ValueError, TypeError) as error:
        kind = TypeError if isinstance(error, TypeError) else ValueError
        raise kind(f"In `unlabelled`: {error}") from None
    return replace(dataset, unlabelled=_table_of(block, schema))


def _refuse_labels(frame: pd.DataFrame, target: Column, schema: Schema) -> None:
    name = tidy(target if is_name(target) else getattr(target, "name", None))
    if name is None or name in schema.columns or name not in frame.columns.tolist():
        return
    codes, values = distinct(frame[name])
    n_labelled = int(np.array([*(value != BLANK for value in values), False])[codes].sum())
    if n_labelled:
        raise ValueError(
            f"The target {quoted(name)} has a label in {counted(n_labelled, 'row')}. Move such rows to `data`, "
            "or drop the column to do without their labels."
        )


def _table_of(block: Block, schema: Schema) -> FeatureTable | None:
    """The rows that have any cell, without their names; None if there are none."""
    codes = block.codes[: len(schema.categorical) - len(schema.blanks)]
    kept = np.flatnonzero(~np.isnan(block.numbers).all(axis=0) | (codes >= 0).any(axis=0))
    if not len(kept):
        return None
    return FeatureTable(
        pd.RangeIndex(len(kept)), schema.numeric, block.numbers[:, kept], block.codes[:, kept]
    )


def screened(dataset: Dataset, summary: DataSummary) -> tuple[Dataset, tuple[str, ...]]:
    """With the unlabelled cells missing that are outliers or would give a row away; and a note on the former.

    No label holds such a row in its place, so one slip could draw a whole class to itself.
    """
    assert dataset.unlabelled is not None
    rows = replace(dataset.unlabelled, fences=dataset.rows.fences)
    as_one_class = Dataset(dataset.schema, pd.RangeIndex(1), rows, np.zeros(len(rows), np.int16))
    numbers, codes = rows.block()
    notes = _blank_outliers(numbers, as_one_class, summary)

    as_one_class = replace(as_one_class, rows=replace(rows, numbers=numbers))
    census = take_census(as_one_class, summarise_data(as_one_class))
    numbers[are_few(census.filled[0]) | census.nearly_constant] = np.nan
    codes = codes.copy()
    for column, observations in zip(codes, census.levels, strict=True):
        column[np.isin(column, np.flatnonzero(are_few(observations)))] = MISSING
    for name in dataset.schema.blanks:
        column = codes[dataset.schema.code_row(name)]
        if (column != IS_FILLED).all():  # it was more likely not measured than left blank in every row
            column[:] = MISSING
    return replace(dataset, unlabelled=_table_of(Block(numbers, codes), dataset.schema)), notes


def _blank_outliers(numbers: Floats, rows: Dataset, labelled: DataSummary) -> tuple[str, ...]:
    """In place, in the `numbers` of these `rows`. Values as far out as some `labelled` ones may be a rare class."""
    fences = find_outliers(rows, summarise_data(rows)).fences
    if fences is None:
        return ()
    holds_labelled = (fences[0] <= labelled.low) & (labelled.high <= fences[1])
    outlying = beyond(numbers, fences) & holds_labelled[:, None]
    if not outlying.any():
        return ()
    numbers[outlying] = np.nan
    names = [rows.schema.numeric[column] for column in np.flatnonzero(outlying.any(axis=1))]
    note = f"In `unlabelled`, outliers of {listed(names)} were treated as missing. Correct them if they are slips."
    warn(note)
    return (note,)
