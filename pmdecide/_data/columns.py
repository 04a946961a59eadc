"""What kind of feature a column holds, and why some columns cannot be features."""

import re
from datetime import date, time, timedelta

import numpy as np
import pandas as pd
from pandas.api.types import is_complex_dtype

from pmdecide._data.levels import BLANK, MISSING, count_codes, distinct, is_declared, levels_of
from pmdecide._limits import MOST_LEVELS
from pmdecide._math.arrays import Bools, Floats, Ints
from pmdecide._messages import listed, quoted
from pmdecide._types import Label

N_EXAMPLES = 3  # values that a message shows of a column that it refuses

_VALUES_CHECKED_FOR_DATE_TYPES = 100  # a column of dates shows it at once
_VALUES_CHECKED_FOR_DATE_TEXT = 1000  # enough to tell, without matching a pattern to every value
_MOST_LEVELS_WITH_UNITS = 12  # a handful of values such as "1st" or "5mg" are levels

# Text is an identifier if it has many values and most rows have their own, or fewer and nearly all have.
_MANY_VALUES = 20
_MOST_ROWS = 0.5
_SEVERAL_VALUES = 8
_NEARLY_ALL_ROWS = 0.9

# A number as a spreadsheet may write it, such as "$1,200", "(3.5)", "<0.01", "1 234,5 EUR" or "12%".
_FORMATTED_NUMBER = re.compile(
    r"[(<>≤≥~'=\"]*\s*"  # an opening bracket, a comparison or a quote
    r"[-+−–]?\s*(?:[$€£¥₹]|[A-Z]{3} )?\s*[-+−]?"  # a currency, with the sign on either side
    r"[.,]?\d[\d\s.,'’_]*(?:[eE][-+]?\d+)?"  # digits with any separators, and an exponent
    r"\s*(?:[%$€£¥₹]|[A-Z]{3})?"  # a per cent sign or a currency
    r"[-)\"]?"  # a trailing minus, a closing bracket or a quote
)
_NUMBER_WITH_UNIT = re.compile(r"[-+]?\d+(?:[.,]\d+)?\s?[^\W\d]{1,4}(?:/\w{1,3})?")  # "70 kg", "5.1mmol/L"

_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DATE = re.compile(
    r"(?:\d{4}([-/.])\d\d?\1\d\d?"  # 2024-03-31
    r"|\d\d?([-/.])\d\d?\2\d\d(?:\d\d)?"  # 31/03/2024
    rf"|\d\d?[ -]{_MONTH}[ -]\d{{2,4}}"  # 31 Mar 2024
    rf"|{_MONTH} \d\d?,? \d{{4}})"  # March 31, 2024
    r"(?:[T ].*)?",  # a time of day
    re.IGNORECASE,
)


def is_plain_number(column: pd.Series) -> bool:
    """Whether the column's type alone makes it a numeric feature: integers or floats, not categories."""
    return column.dtype.kind in "iuf" and not is_declared(column)


def read_levels(name: Label, column: pd.Series, repeats: Ints | None = None) -> list[Label] | None:
    """The levels of a categorical feature, or None for a numeric one. `repeats` is as in `CountedColumn`.

    Dates, identifiers and numbers spoilt by text are refused, unless the column is declared categorical.
    """
    if is_plain_number(column):
        return None
    what = f"Column {quoted(name)}"
    if is_complex_dtype(column):
        raise ValueError(f"{what} holds complex numbers. Split it into real and imaginary parts.")
    try:
        codes, values = distinct(column)
    except TypeError as error:
        raise TypeError(
            f"{what} holds values that are neither numbers nor text ({error}). Drop it."
        ) from None
    if is_declared(column):
        return feature_levels(values, declared=True, what=what)

    is_blank = np.array([value == BLANK for value in values], bool)
    counts = count_codes(codes, len(values), repeats)
    counts[is_blank] = 0
    _refuse_dates(what, column, values, counts)
    is_number = ~np.isnan(_parse_numbers(values))
    if is_number[counts > 0].all():
        return None
    _refuse_spoilt_numbers(what, values, counts, is_number)
    refuse_identifier(what, values, counts)
    return feature_levels(values, declared=False, what=what)


def feature_levels(values: list[Label], declared: bool, what: str) -> list[Label]:
    """The levels among a feature's `values`, refused if there are too many."""
    levels = levels_of(values, declared, what)
    if len(levels) > MOST_LEVELS:
        raise ValueError(
            f"{what} has {len(levels):,} levels; the limit is {MOST_LEVELS:,}. Merge rare levels."
        )
    return levels


def read_numbers(name: Label, column: pd.Series) -> Floats:
    """A numeric feature's values `(n,)`, NaN where missing; a view where NumPy already holds them."""
    if is_plain_number(column):
        if isinstance(column.dtype, np.dtype):
            return column.to_numpy()
        return column.to_numpy(float, na_value=np.nan)

    codes, values = distinct(column)
    lookup = np.append(_parse_numbers(values), np.nan)
    numbers = lookup[codes]
    unparsed_codes = np.unique(codes[np.isnan(numbers)])
    unparsed = [values[code] for code in unparsed_codes if code != MISSING]
    texts = [value for value in unparsed if value != BLANK]
    if texts:
        raise ValueError(_text_among_numbers(f"Column {quoted(name)}", texts))
    return numbers


def _parse_numbers(values: list[Label]) -> Floats:
    """Each value as a number, or NaN if it is none. True and False are levels, not numbers."""
    without_booleans = [None if isinstance(value, bool) else value for value in values]
    return pd.to_numeric(pd.Series(without_booleans, dtype=object), errors="coerce").to_numpy(float)


def _matches(pattern: re.Pattern[str], values: list[Label]) -> Bools:
    return np.array([pattern.fullmatch(str(value)) is not None for value in values], bool)


def _fill_most_rows(selected: Bools, counts: Ints) -> bool:
    """Whether the `selected` values, of those that occur `counts` times, are in more than half of the rows."""
    return bool(counts[selected].sum() > counts.sum() / 2)


def _refuse_dates(what: str, column: pd.Series, values: list[Label], counts: Ints) -> None:
    if _holds_dates(column, values, counts):
        raise ValueError(
            f"{what} holds dates or times. Turn it into what matters, such as an age in days or a "
            "month's name, or drop it."
        )


def _holds_dates(column: pd.Series, values: list[Label], counts: Ints) -> bool:
    """Whether a column holds dates or times: by its type, by its values' types, or as text."""
    if column.dtype.kind in "mM":  # NumPy's timedelta and datetime
        return True
    first_values = values[:_VALUES_CHECKED_FOR_DATE_TYPES]
    if any(isinstance(value, date | time | timedelta | pd.Period) for value in first_values):
        return True
    checked = slice(_VALUES_CHECKED_FOR_DATE_TEXT)
    return _fill_most_rows(_matches(_DATE, values[checked]), counts[checked])


def _refuse_spoilt_numbers(what: str, values: list[Label], counts: Ints, is_number: Bools) -> None:
    """Refuse text that looks like numbers in most of its rows, or in most of its distinct values."""
    occurs = counts > 0
    looks_numeric = is_number | _matches(_FORMATTED_NUMBER, values)
    if occurs.sum() > _MOST_LEVELS_WITH_UNITS:
        looks_numeric |= _matches(_NUMBER_WITH_UNIT, values)
    are_most_values = looks_numeric[occurs].sum() > occurs.sum() / 2
    if are_most_values or _fill_most_rows(looks_numeric, counts):
        texts = [values[code] for code in np.flatnonzero(occurs & ~is_number)]
        raise ValueError(
            f"{_text_among_numbers(what, texts)} If they really are categories, declare them with "
            "`.astype('category')`."
        )


def _text_among_numbers(what: str, texts: list[Label]) -> str:
    return (
        f"{what} should hold numbers but has text: {listed(texts)}. Tell `pd.read_csv` how the file writes "
        "them (`na_values=`, `decimal=`, `thousands=`), or clean the column."
    )


def refuse_identifier(what: str, values: list[Label], counts: Ints) -> None:
    """Refuse a column whose `values` repeat too seldom to be levels. `counts` sum to its number of rows."""
    n_values = len(set(values) - {BLANK})
    n_rows = counts.sum()
    many_and_mostly_unique = n_values > _MANY_VALUES and n_values > _MOST_ROWS * n_rows
    nearly_all_unique = n_values >= _SEVERAL_VALUES and n_values > _NEARLY_ALL_ROWS * n_rows
    if many_and_mostly_unique or nearly_all_unique:
        raise ValueError(
            f"{what} looks like an identifier or free text: {n_values:,} different values in {n_rows:,} rows, "
            f"such as {listed(values[:N_EXAMPLES])}. Drop it or make it the index (`.set_index`), or pass it as "
            "`groups=` if it names subjects. To keep it as a feature, declare it with `.astype('category')`."
        )
