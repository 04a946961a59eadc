"""More training rows for a fit, which may bring classes and levels that it has not met."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from pmdecide._data.columns import feature_levels, refuse_identifier
from pmdecide._data.dataset import Dataset
from pmdecide._data.frames import is_name
from pmdecide._data.labels import class_levels, encode_labels, refuse_continuous
from pmdecide._data.levels import UNSEEN, distinct, is_declared, positions, recode, tally
from pmdecide._data.reading import labelled_only, split_table
from pmdecide._data.schema import Schema
from pmdecide._math.arrays import Ints
from pmdecide._messages import quoted


def _unseen(levels: Sequence[Any], column: pd.Series, repeats: Ints | None) -> tuple[list[Any], Ints]:
    """The values of `column` that `levels` lacks, and the counts of all its values."""
    codes, values = distinct(column)
    counts = tally(codes, len(values), repeats)
    return [values[j] for j in np.flatnonzero((counts > 0) & (positions(values, levels) == UNSEEN))], counts


def grown_classes(classes: pd.Index, target: pd.Series, repeats: Ints | None = None) -> pd.Index:
    """`classes`, with those that are new in `target`; `repeats` as in `read_classes`."""
    unseen, counts = _unseen(classes.tolist(), target, repeats)
    if not unseen:
        return classes
    if not is_declared(target):
        refuse_continuous(unseen, int(counts.sum()), "The target")
    declared = isinstance(classes, pd.CategoricalIndex)
    labels = class_levels([*classes.tolist(), *unseen], declared or is_declared(target), "The target")
    grown = pd.Index(labels, tupleize_cols=False)
    return pd.CategoricalIndex(grown, grown, classes.ordered) if declared else grown


def grown_schema(schema: Schema, columns: Mapping[Hashable, tuple[pd.Series, Ints | None]]) -> Schema:
    """`schema`, with the levels that are new in `columns`, each given with its repeats."""
    levels = dict(schema.categorical)
    for name in levels.keys() & columns.keys():
        (column, repeats), what = columns[name], f"Column {quoted(name)}"
        unseen, counts = _unseen(levels[name], column, repeats)
        if unseen:
            if not is_declared(column):
                refuse_identifier(what, unseen, counts)
            levels[name] = tuple(feature_levels([*levels[name], *unseen], is_declared(column), what))
    return Schema(schema.numeric, levels)


def read_more(schema: Schema, classes: pd.Index, data: Any, target: Any, weights: Any) -> Dataset:
    """The labelled rows of `data`, under a schema and classes that take in whatever is new in them."""
    data = (
        schema.table(data)
        if isinstance(data, pd.Series) or (isinstance(data, Mapping) and is_name(target))
        else data
    )
    frame, column, row_weights = split_table(data, target, weights)
    if isinstance(data, np.ndarray) and frame.size == data.size:  # features alone, and without names
        frame = schema.table(data).set_axis(frame.index)
    classes = grown_classes(classes, column)
    frame, codes, row_weights = labelled_only(
        frame, encode_labels(column, classes, "The target"), row_weights
    )
    schema = grown_schema(schema, {name: (frame[name], None) for name in schema.categorical if name in frame})
    return Dataset(schema, classes, schema.read(frame), codes, row_weights)


def recoded(training: Dataset, schema: Schema, classes: pd.Index) -> Dataset:
    """The same rows, under a schema and classes that hold at least theirs."""
    codes = training.rows.codes.copy()
    for row, (name, levels) in zip(codes, training.schema.categorical.items(), strict=True):
        row[:] = recode(row, levels, schema.categorical[name])
    labels = recode(training.labels, training.classes.tolist(), classes)
    return Dataset(schema, classes, replace(training.rows, codes=codes), labels, training.weights)
