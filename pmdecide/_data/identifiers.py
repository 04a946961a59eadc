"""Columns that name rows or subjects. They tell the class of every training row, and nothing of new ones."""

import re

import numpy as np
import pandas as pd

from pmdecide._data.columns import is_plain_number
from pmdecide._data.levels import is_declared
from pmdecide._math.arrays import Floats, Ints
from pmdecide._messages import listed, quoted, warn
from pmdecide._types import Label

EXAMINED_ROWS = 2**16  # even among a hundred million shuffled row numbers, these hold enough neighbours
_SCREENED_ROWS = 500  # most columns show at once that they are no identifier

# Two measurements tie at least half as often as they are neighbours. So a measured column has this many
# neighbours and no tie, or is an unbroken run of this length, less than once in 2,500 tables.
_LEAST_NEIGHBOURS = 20
_LEAST_RUN = 10
_NEIGHBOURS_PER_TIE = 8  # so many more make up for a number that was given twice
_NAME_OF_A_KEY = re.compile(
    r"(?i:unnamed: 0|index|row[ _]?(names?|number)?|(.*[ _.])?id([ _.](no|number))?)|.*[a-z]I[dD]"
)

_LEAST_SUBJECTS = 15  # fewer values are more likely the codes of sites or kinds
_LEAST_DISAGREEMENTS = 10  # that chance would give between the labels of one value; none is then no accident
_LEAST_FILL = 0.5  # subjects are numbered one after another, and measurements leave gaps
_LEAST_CHANGES = 0.2  # in the label from one number to the next; a measurement has few
_LEAST_JUMP = 0.5  # of a feature from one subject to the next, as a share of its spread; twice any within one


def without_identifiers(frame: pd.DataFrame, labels: Ints, has_groups: bool) -> pd.DataFrame:
    """`frame` without the columns that number its rows, or that name subjects where no groups do."""
    floats = frame.iloc[:: max(1, len(frame) // _SCREENED_ROWS)].select_dtypes("floating")
    fractions, _ = np.modf(floats.to_numpy(float, na_value=np.nan))
    measured = set(floats.columns[(np.abs(fractions) > 0).any(axis=0)])
    numbers = {
        name: None if name in measured else serial_numbers(frame[name]) for name in frame.columns.tolist()
    }
    left_out = row_number_columns(numbers)
    frame = frame.drop(columns=left_out) if left_out else frame
    left_out = [] if has_groups else _subject_columns(frame, labels, measured)
    return frame.drop(columns=left_out) if left_out else frame


def serial_numbers(column: pd.Series) -> Floats | None:
    """The column's first values, if they are whole numbers that nearly all differ."""
    if is_declared(column) or column.dtype.kind not in "iufOU":
        return None
    cells = column.to_numpy() if isinstance(column.dtype, np.dtype) else column.array
    for n_rows in (_SCREENED_ROWS, EXAMINED_ROWS):
        head = cells[:n_rows]
        try:
            numbers = np.asarray(head[pd.notna(head)], float)
        except (TypeError, ValueError):
            return None
        if not (np.isfinite(numbers) & (numbers == numbers.round())).all() or not _seldom_tie(numbers):
            return None
    return numbers


def _seldom_tie(numbers: Floats) -> bool:
    return _NEIGHBOURS_PER_TIE * (len(numbers) - len(np.unique(numbers))) <= len(numbers)


def are_row_numbers(numbers: Floats | None) -> bool:
    """Whether `serial_numbers` lie so close together that measurements would have tied."""
    if numbers is None or len(numbers) < _LEAST_RUN:
        return False
    gaps = np.diff(np.unique(numbers))
    n_neighbours = np.count_nonzero(gaps == gaps.min())
    n_ties = len(numbers) - 1 - len(gaps)
    return bool(n_neighbours >= min(_LEAST_NEIGHBOURS, len(gaps)) + _NEIGHBOURS_PER_TIE * n_ties)


def _is_a_key(name: Label, numbers: Floats | None) -> bool:
    """Keys with wide gaps hold just what a measurement might, so only their name can tell."""
    are_keys = numbers is not None and len(numbers) > 1 and _seldom_tie(numbers)
    return are_keys and _NAME_OF_A_KEY.fullmatch(str(name)) is not None


def row_number_columns(numbers: dict[Label, Floats | None]) -> list[Label]:
    """The columns to leave out, with a warning, given the `serial_numbers` of each."""
    names = [name for name, values in numbers.items() if are_row_numbers(values) or _is_a_key(name, values)]
    if len(names) in (0, len(numbers)):  # with no other column, they must be meant as features
        return []
    warn(
        f"Left out the column {listed(names)}, which numbers the rows. Drop it, or make it the index "
        "(`index_col=0`), or pass it as `groups=` if it repeats. If it is a measurement, "
        "add 0.5 to it, here and in new rows."
    )
    return names


def _subject_columns(frame: pd.DataFrame, labels: Ints, measured: set[Label]) -> list[Label]:
    """The columns to leave out, with a warning, because each of their many values has one label."""
    candidates = [name for name, dtype in frame.dtypes.items() if dtype.kind in "iufOU"]
    names = [name for name in candidates if name not in measured and _names_subjects(frame, name, labels)]
    if len(names) in (0, frame.shape[1]):
        return []
    warn(
        f"Left out the column {listed(names)}, which looks like a repeated identifier. If its rows belong "
        f"together, as a patient's visits do, pass `groups={quoted(names[0])}`. If it is a feature, declare it "
        "with `.astype('category')`, or add 0.5 to a measurement, here and in new rows."
    )
    return names


def _names_subjects(frame: pd.DataFrame, name: Label, labels: Ints) -> bool:
    column = frame[name]
    if is_declared(column) or not pd.api.types.is_hashable(column.iloc[0]):
        return False
    step = max(1, len(column) // _SCREENED_ROWS)
    if not _has_one_label_each(column.iloc[::step], labels[::step]):
        return False
    n_values = column.nunique()
    if not _LEAST_SUBJECTS <= n_values < column.count() or not _has_one_label_each(column, labels):
        return False

    shares = np.bincount(labels) / len(labels)
    disagreement = 1 - shares @ shares
    without_copies = frame.drop_duplicates()[name]  # copies of a row agree in everything
    is_no_accident = (without_copies.count() - n_values) * disagreement >= _LEAST_DISAGREEMENTS
    if not is_plain_number(column):
        return bool(is_no_accident)
    is_dense = n_values >= _LEAST_FILL * (column.max() - column.min() + 1)
    if not (is_no_accident and is_dense) and not are_row_numbers(serial_numbers(without_copies)):
        return False
    in_order = pd.Series(labels).groupby(column.to_numpy()).first().to_numpy()
    changes = np.mean(in_order[1:] != in_order[:-1])
    return bool(changes >= _LEAST_CHANGES * disagreement) or _a_feature_jumps(frame, name)


def _has_one_label_each(column: pd.Series, labels: Ints) -> bool:
    codes, values = column.factorize()
    label_of_value = np.zeros(len(values) + 1, labels.dtype)
    label_of_value[codes] = labels
    return bool(((label_of_value[codes] == labels) | (codes < 0)).all())


def _a_feature_jumps(frame: pd.DataFrame, name: Label) -> bool:
    """Whether some feature is alike within each value of the column, and yet unlike at the next value."""
    features = frame.select_dtypes("number", "timedelta").astype(float).sort_values([name])
    steps = features.diff().abs()
    within = steps[steps[name] == 0].median()
    between = steps[steps[name] > 0].median()
    spread = (features - features.median()).abs().mean()
    return bool(((between > _LEAST_JUMP * spread) & (within < _LEAST_JUMP * between)).drop([name]).any())
