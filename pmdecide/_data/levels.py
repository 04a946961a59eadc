"""Labels and levels: finding them in a column, and matching values against them.

A column is held as integer codes, each a position in a list of values. Codes below zero stand for no
value. So a look-up table that is indexed by codes ends with an extra entry, which `MISSING` selects.
"""

import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import chain
from numbers import Real
from typing import NamedTuple

import numpy as np
import pandas as pd

from pmdecide._data.frames import tidy
from pmdecide._math.arrays import Bools, Ints
from pmdecide._math.blocks import slices
from pmdecide._messages import listed, python_scalar
from pmdecide._types import Label

MISSING = -1  # the code of an empty cell, as in pandas
UNSEEN = -2  # the code of a value that is not among the levels
N_NEGATIVE_CODES = 2  # adding this makes every code fit for `np.bincount`
BLANK = ""  # what `tidy` leaves of a cell that holds only spaces; it counts as missing
BOOLEANS = {"false": 0, "true": 1}

_ROWS_AT_ONCE = 2**16  # a block's temporary arrays stay in the cache
_MOST_RESPELT = 30  # levels that one message mends


class CountedColumn(NamedTuple):
    """A column in which entry i stands for `repeats[i]` rows, or for one row if there are no `repeats`.

    A table that is too large for memory is examined in this form, with each distinct value once.
    """

    column: pd.Series
    repeats: Ints | None = None


def is_declared(column: pd.Series) -> bool:
    """Whether the column's type says that it is categorical, in pandas' way or in Arrow's."""
    dtype = column.dtype
    if isinstance(dtype, pd.ArrowDtype):
        return hasattr(dtype.pyarrow_dtype, "index_type")  # only Arrow's dictionary type has one
    return isinstance(dtype, pd.CategoricalDtype)


def distinct(column: pd.Series) -> tuple[Ints, list[Label]]:
    """A column's codes `(n,)` and the values that they point to.

    The values are tidied, and so may repeat or be blank.
    """
    if isinstance(column.dtype, pd.CategoricalDtype):
        codes = column.array.codes
        values = column.dtype.categories.tolist()
    else:
        codes, values = _factorize(column)
    return codes, [tidy(python_scalar(value)) for value in values]


def _factorize(column: pd.Series) -> tuple[Ints, list[Label]]:
    """`column.factorize()`, in blocks: that is quicker, and needs a quarter of the memory."""
    codes = np.empty(len(column), np.int32)
    code_of: dict[Label, int] = {}
    for rows in slices(len(column), _ROWS_AT_ONCE):
        block_codes, block_values = column.array[rows].factorize()
        # A value that is new to the column takes the next free code.
        column_codes = [code_of.setdefault(value, len(code_of)) for value in block_values.tolist()]
        lookup = np.array([*column_codes, MISSING], np.int32)
        codes[rows] = lookup.take(block_codes)
    return codes, list(code_of)


def count_codes(codes: Ints, size: int, repeats: Ints | None = None) -> Ints:
    """How often each code from 0 to `size` - 1 occurs, `(size,)`. Row i counts `repeats[i]` times."""
    counts = np.zeros(N_NEGATIVE_CODES + size, int)
    for rows in slices(len(codes), _ROWS_AT_ONCE):
        bins = np.add(codes[rows], N_NEGATIVE_CODES, dtype=np.intp)
        weights = None if repeats is None else repeats[rows]
        counts += np.bincount(bins, weights, minlength=len(counts)).astype(int)
    return counts[N_NEGATIVE_CODES:]


def values_in_rows(codes: Ints, values: Sequence[Label], rows: Bools) -> list[Label]:
    """The values that occur in these `rows`, each once. None of the rows may be missing."""
    return [values[code] for code in np.unique(codes[rows])]


def folded(level: Label) -> str:
    """What is left of a level without letter case, forms of Unicode, doubled spaces and a final "." or ".0"."""
    text = unicodedata.normalize("NFKC", str(level)).casefold()
    words = text.removesuffix(".0").removesuffix(".").split()
    return " ".join(words)


def levels_of(values: Iterable[Label], declared: bool, what: str) -> list[Label]:
    """The levels among tidied `values`: in their declared order, or else numbers and then text, sorted."""
    levels = [value for value in dict.fromkeys(values) if value != BLANK]
    if declared:
        return levels
    # Files that were read one by one may give a code as text in some rows, and as a number in others.
    texts = [level for level in levels if isinstance(level, str)]
    others = [level for level in levels if not isinstance(level, str)]
    levels = texts + [others[j] for j in np.flatnonzero(positions(others, texts) == UNSEEN)]
    _refuse_near_duplicates(levels, what)
    return sorted(levels, key=_numbers_then_text)


def _numbers_then_text(level: object) -> tuple[int, Real | str]:
    """A key that sorts levels of mixed types."""
    if isinstance(level, Real):
        return 0, level
    return 1, str(level)


def _refuse_near_duplicates(levels: list[Label], what: str) -> None:
    """Only the user knows whether "Male" and "male" are one level or two."""
    spellings = defaultdict(list)
    for level in levels:
        spellings[folded(level)].append(level)
    clashes = [sorted(alike, key=repr) for alike in spellings.values() if len(alike) > 1]
    if clashes:
        respelt = {level: alike[-1] for alike in clashes[:_MOST_RESPELT] for level in alike[:-1]}
        raise ValueError(
            f"{what} has values that differ only in letter case or in how they are typed: {listed(chain(*clashes))}. "
            f"If they mean the same, unify them with `.astype('string').str.strip().replace({respelt!a})`; if not, "
            "declare the column with `.astype('category')`."
        )


def as_read(value: Label) -> Label:
    """What a value stands for however a file's reader typed it: 1 for "01", "1.0", 1.0, True and "TRUE"."""
    if isinstance(value, int):
        return int(value)
    text = str(value)
    if text.casefold() in BOOLEANS:
        return BOOLEANS[text.casefold()]
    try:
        number = float(text)
    except ValueError:
        return text
    if "_" in text or not np.isfinite(number):  # Python reads these, but they are codes and words
        return text
    if text.isdecimal():
        return int(text)  # a long code would lose digits as a float
    return int(number) if number.is_integer() else number


def positions(values: Iterable[Label], levels: Sequence[Label] | pd.Index) -> Ints:
    """Where each of `values` stands among `levels`: `UNSEEN` if nowhere, `MISSING` if blank.

    A value that equals no level still matches the one that reads the same, if there is just one.
    """
    values = [tidy(value) for value in values]
    by_value = {BLANK: MISSING} | {level: position for position, level in enumerate(list(levels))}
    matches = np.array([by_value.get(value, UNSEEN) for value in values], np.int32)
    unmatched = np.flatnonzero(matches == UNSEEN)
    alike = defaultdict(list)
    for level in by_value if len(unmatched) else ():
        alike[as_read(level)].append(level)
    for j in unmatched:
        reading = as_read(values[j])
        found = alike[reading]
        if len(found) > 1 or (isinstance(reading, float) and isinstance(values[j], str)):
            # As text, "1.10" is not "1.1".
            found = [level for level in found if not isinstance(level, str) or level == str(values[j])]
        if len(found) == 1:
            matches[j] = by_value[found[0]]
    return matches


def recode(codes: Ints, values: Sequence[Label], levels: Sequence[Label] | pd.Index) -> Ints:
    """Codes into `values`, as codes into `levels`."""
    lookup = np.append(positions(values, levels), MISSING).astype(np.int16)
    return lookup[codes]
