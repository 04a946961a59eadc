"""Columns that name rows or subjects. They tell the class of every training row, and nothing of new ones."""

import re

import numpy as np
import pandas as pd

from pmdecide._data.columns import is_plain_number
from pmdecide._data.levels import is_declared
from pmdecide._math.arrays import Ints
from pmdecide._messages import listed, warn
from pmdecide._types import Label

_IDENTIFIER_NAME = re.compile(
    r"(?i:unnamed: 0|index|row[ _]?(names?|number)?"  # what an exported index is called
    r"|(.*[ _.])?id)"  # "ID", "patient_id"
    r"|.*[a-z]I[dD]"  # "PassengerId", but not "acid"
)
_SUBJECT_NAME = re.compile(r"(?i:subject|patient|participant)")

_LEAST_SUBJECTS = 15  # fewer values are more likely the codes of sites or kinds
_LEAST_DISAGREEMENTS = 10  # that chance would give between the labels of one value; none is then no accident
_LEAST_FILL = 0.5  # subjects are numbered one after another, and measurements leave gaps
_LEAST_CHANGES = 0.2  # in the label from one number to the next; a measurement has few
_SCREENED_ROWS = 500  # most columns show at once that their values occur in several classes


def _is_named(name: Label, pattern: re.Pattern[str]) -> bool:
    return isinstance(name, str) and pattern.fullmatch(name) is not None


def _is_whole(column: pd.Series) -> bool:
    return not (column % 1).any()


def numbers_the_rows(name: Label, frame: pd.DataFrame) -> bool:
    """Whether a column is named like an identifier, and holds whole numbers that all differ."""
    if not _is_named(name, _IDENTIFIER_NAME):
        return False
    column = frame[name]
    return is_plain_number(column) and column.is_unique and _is_whole(column)


def warn_of_row_numbers(names: list[Label]) -> None:
    """Tell the user that these columns were left out; see `numbers_the_rows`."""
    warn(
        f"Left out the column {listed(names)}, which numbers the rows. Make it the index (`index_col=0`), or "
        "rename it if it is a feature."
    )


def subject_columns(frame: pd.DataFrame, labels: Ints) -> list[Label]:
    """The columns that repeat an identifier: by their names, or because each of many values has one label."""
    names = []
    for name, dtype in zip(frame.columns.tolist(), frame.dtypes.tolist(), strict=True):
        is_named = _is_named(name, _IDENTIFIER_NAME) or _is_named(name, _SUBJECT_NAME)
        if (is_named or dtype.kind in "iuOU") and _repeats_an_identifier(frame, name, labels, is_named):
            names.append(name)
    return names


def _repeats_an_identifier(frame: pd.DataFrame, name: Label, labels: Ints, is_named: bool) -> bool:
    column = frame[name]
    if is_declared(column) or not pd.api.types.is_hashable(column.iloc[0]):
        return False
    step = max(1, len(column) // _SCREENED_ROWS)
    if not is_named and not _has_one_label_each(column.iloc[::step], labels[::step]):
        return False
    n_values = column.nunique()
    if not _LEAST_SUBJECTS <= n_values < column.count():
        return False
    if is_named:
        return not is_plain_number(column) or _is_whole(column)

    shares = np.bincount(labels) / len(labels)
    n_repeats = len(frame.drop_duplicates()) - n_values  # copies of a row agree in everything
    if n_repeats * (1 - shares @ shares) < _LEAST_DISAGREEMENTS or not _has_one_label_each(column, labels):
        return False
    if not is_plain_number(column):
        return True
    in_order = pd.Series(labels).groupby(column.to_numpy()).first().to_numpy()
    fill = n_values / (column.max() - column.min() + 1)
    changes = np.mean(in_order[1:] != in_order[:-1])
    return bool(fill >= _LEAST_FILL and changes >= _LEAST_CHANGES * (1 - shares @ shares))


def _has_one_label_each(column: pd.Series, labels: Ints) -> bool:
    codes, values = column.factorize()
    label_of_value = np.zeros(len(values) + 1, labels.dtype)
    label_of_value[codes] = labels
    return bool(((label_of_value[codes] == labels) | (codes < 0)).all())


def warn_of_subjects(names: list[Label]) -> None:
    """Tell the user that these columns were left out; see `subject_columns`."""
    warn(
        f"Left out the column {listed(names)}, which looks like a repeated identifier. If its rows belong "
        f"together, as a patient's visits do, pass `groups={names[0]!r}`. If it is a feature, declare it with "
        "`.astype('category')`, or give a number another name."
    )
