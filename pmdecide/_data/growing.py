"""More training rows for a fit, which may bring classes and levels that it has not met."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from pmdecide._data.columns import feature_levels, refuse_identifier
from pmdecide._data.dataset import Dataset
from pmdecide._data.features import FeatureTable
from pmdecide._data.frames import is_name
from pmdecide._data.labels import class_levels, encode_labels, refuse_continuous
from pmdecide._data.levels import UNSEEN, CountedColumn, count_codes, distinct, is_declared, positions, recode
from pmdecide._data.reading import drop_unlabelled, split_groups, split_table
from pmdecide._data.schema import Schema
from pmdecide._math.arrays import Ints
from pmdecide._messages import quoted
from pmdecide._types import Column, Label, Table


def read_more(
    schema: Schema,
    classes: pd.Index,
    data: Table,
    target: Column,
    weights: Column | None,
    groups: Column | None,
) -> Dataset:
    """The labelled rows of `data`, under a schema and classes that take in whatever is new in them."""
    may_be_one_row = isinstance(data, pd.Series) or (isinstance(data, Mapping) and is_name(target))
    if may_be_one_row:
        data = schema.table(data)
    frame, target_column, row_weights = split_table(data, target, weights, groups)
    if isinstance(data, np.ndarray) and groups is None and frame.size == data.size:  # features, without names
        frame = schema.table(data).set_axis(frame.index)

    classes = grown_classes(classes, CountedColumn(target_column))
    labels = encode_labels(target_column, classes, "The target")
    frame, labels, row_weights = drop_unlabelled(frame, labels, row_weights)
    frame, group_numbers = split_groups(frame)

    columns = {name: CountedColumn(frame[name]) for name in schema.categorical if name in frame}
    schema = grown_schema(schema, columns)
    return Dataset(schema, classes, schema.read(frame), labels, row_weights, group_numbers)


def grown_classes(classes: pd.Index, target: CountedColumn) -> pd.Index:
    """`classes`, with those that are new in `target`."""
    unseen, counts = _unseen_values(target, classes.tolist())
    if not unseen:
        return classes
    target_declared = is_declared(target.column)
    if not target_declared:
        refuse_continuous(unseen, int(counts.sum()), "The target")
    classes_declared = isinstance(classes, pd.CategoricalIndex)
    levels = class_levels([*classes.tolist(), *unseen], classes_declared or target_declared, "The target")
    grown = pd.Index(levels, tupleize_cols=False)
    if classes_declared:
        return pd.CategoricalIndex(grown, categories=grown, ordered=classes.ordered)
    return grown


def grown_schema(schema: Schema, columns: Mapping[Label, CountedColumn]) -> Schema:
    """`schema`, with the levels that are new in `columns`."""
    categorical = dict(schema.categorical)
    for name, levels in schema.categorical.items():
        if name in columns and name not in schema.blanks:
            categorical[name] = _grown_levels(name, levels, columns[name])
    return replace(schema, categorical=categorical)


def _grown_levels(name: Label, levels: tuple[Label, ...], counted: CountedColumn) -> tuple[Label, ...]:
    unseen, counts = _unseen_values(counted, levels)
    if not unseen:
        return levels
    what = f"Column {quoted(name)}"
    declared = is_declared(counted.column)
    if not declared:
        refuse_identifier(what, unseen, counts)
    return tuple(feature_levels([*levels, *unseen], declared, what))


def _unseen_values(counted: CountedColumn, levels: Sequence[Label]) -> tuple[list[Label], Ints]:
    """The values that occur in a column and are not among `levels`; and the counts of all its values."""
    codes, values = distinct(counted.column)
    counts = count_codes(codes, len(values), counted.repeats)
    is_unseen = (counts > 0) & (positions(values, levels) == UNSEEN)
    unseen = [values[code] for code in np.flatnonzero(is_unseen)]
    return unseen, counts


def recoded(training: Dataset, schema: Schema, classes: pd.Index) -> Dataset:
    """The same rows, under a schema and classes that hold at least theirs."""

    def with_new_codes(rows: FeatureTable) -> FeatureTable:
        codes = rows.codes.copy()
        for j, (name, levels) in enumerate(training.schema.categorical.items()):
            codes[j] = recode(codes[j], levels, schema.categorical[name])
        return replace(rows, codes=codes)

    rows = with_new_codes(training.rows)
    unlabelled = None if training.unlabelled is None else with_new_codes(training.unlabelled)
    labels = recode(training.labels, training.classes.tolist(), classes)
    return Dataset(schema, classes, rows, labels, training.weights, training.groups, unlabelled=unlabelled)
