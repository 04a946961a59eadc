"""What kind of feature a column holds, and why some columns cannot be features."""

import re
from datetime import date, time, timedelta

import numpy as np
import pandas as pd
from pandas.api.types import is_complex_dtype

from pmdecide._data.levels import BLANK, BOOLEANS, MISSING, count_codes, distinct, is_declared, levels_of
from pmdecide._data.typed_numbers import cleaning_code
from pmdecide._limits import MOST_LEVELS
from pmdecide._math.arrays import Bools, Floats, Ints
from pmdecide._messages import listed, quoted
from pmdecide._types import Label

N_EXAMPLES = 3  # values that a message shows of a column that it refuses

_VALUES_CHECKED_FOR_DATES = 1000  # enough to tell, without examining every value
FEW_VALUES = 12  # a handful of values that repeat, such as 0, 1, 2 and "3+", are levels

# Text is an identifier if nearly every row has its own value. In fewer rows, levels may do that by chance.
_MANY_VALUES = 30
_NEARLY_ALL_ROWS = 0.95

_NOT_AVAILABLE = ("", "na", "nan", "null")  # the letters of "?", "-", "N/A", "#N/A" and their like
# Beside other words, these may well be meant as levels.
_NOT_KNOWN = ("missing", "unknown", "none", "blank", "notavailable", "n", "nat", "value")
_SODIUM = "Na"
_MOST_MARKERS = 30  # that one message lists

_DIGITS = r"(?:\d+(?:[\s,'’_]\d{2,3}|\.\d{3})*(?:[.,]\d+)?|[.,]\d+)(?:[eE][-+]?\d+)?"
_FORMATTED_NUMBER = re.compile(rf"[^\w<>≤≥]*{_DIGITS}[^\w+]*")  # "$1,200" and "12 %", but no bound
_QUANTITY = re.compile(rf"\W*(?:[A-Z]{{3}} )?{_DIGITS}\D{{0,9}}")  # also "<0.01", "90+" and "5.1 mmol/L"

_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DATE = re.compile(
    r"(?:\d{4}([-/.])\d\d?\1\d\d?|\d\d?([-/])\d\d?\2\d\d(?:\d\d)?"  # 2024-03-31, 31/3/24
    r"|\d\d?\.\d\d?\.\d{4}|[0-3]\d\.[01]\d\.\d\d"  # 31.3.2024 and 31.03.24, but not the version 3.1.24
    rf"|\d\d?[ -]{_MONTH}[ -]\d{{2,4}}|{_MONTH} \d\d?,? \d{{4}})"  # 31 Mar 2024, March 31, 2024
    r"(?:[T ].*)?",  # a time of day
    re.IGNORECASE,
)
_DECLARE = "If they really are categories, declare them with `.astype('category')`."


class IdentifierError(ValueError):
    """A column of text repeats too seldom to have levels."""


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

    counts = count_codes(codes, len(values), repeats)
    counts = counts[[value != BLANK for value in values]]
    values = [value for value in values if value != BLANK]
    if _holds_dates(column, values[:_VALUES_CHECKED_FOR_DATES], counts[:_VALUES_CHECKED_FOR_DATES]):
        raise ValueError(
            f"{what} holds dates or times, such as {listed(values[:N_EXAMPLES])}. Turn it into what matters, such "
            f"as an age in days or a month's name, or drop it. {_DECLARE}"
        )
    is_number = ~np.isnan(_parse_numbers(values))
    if not values or not all(str(value).casefold() in BOOLEANS for value in values):
        if is_number.all():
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
    if pd.api.types.infer_dtype(column, skipna=False) in ("floating", "integer") and column.dtype == object:
        return column.to_numpy(float)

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
    """Each value as a number, or NaN if it is none. False and True, even as text, are 0 and 1."""
    numbers = pd.to_numeric(pd.Series(values, dtype=object), errors="coerce").to_numpy(float, copy=True)
    for j in np.flatnonzero(np.isnan(numbers)):
        numbers[j] = BOOLEANS.get(str(values[j]).casefold(), np.nan)
    return numbers


def missing_markers(values: list[Label]) -> list[Label]:
    """The values that only say that there is none. Signs alone, as in "+" and "-", are levels."""
    letters = {value: re.sub(r"[^\w$€£¥₹]|_", "", str(value)).casefold() for value in values}
    if not any(letters.values()):
        return [value for value in values if value == "?"]
    others = [value for value in values if letters[value] not in _NOT_AVAILABLE + _NOT_KNOWN]
    words = _NOT_AVAILABLE if np.isnan(_parse_numbers(others)).any() else _NOT_AVAILABLE + _NOT_KNOWN
    are_grades = any(str(value).endswith("+") for value in values)  # as in "-", "1+" and "2+"
    meant = (_SODIUM, "-") if are_grades else (_SODIUM,)
    return [value for value in values if letters[value] in words and value not in meant]


def _matches(pattern: re.Pattern[str], values: list[Label]) -> Bools:
    return np.array([pattern.fullmatch(str(value)) is not None for value in values], bool)


def _fill_most_rows(selected: Bools, counts: Ints) -> bool:
    """Whether the `selected` values, of those that occur `counts` times, are in more than half of the rows."""
    return bool(counts[selected].sum() > counts.sum() / 2)


def _holds_dates(column: pd.Series, values: list[Label], counts: Ints) -> bool:
    """Whether a column holds dates or times: by its type, by its values' types, or as text."""
    is_typed = any(isinstance(value, date | time | timedelta | pd.Period) for value in values)
    return column.dtype.kind in "mM" or is_typed or _fill_most_rows(_matches(_DATE, values), counts)


def _refuse_spoilt_numbers(what: str, values: list[Label], counts: Ints, is_number: Bools) -> None:
    """Refuse text that is quantities in most of its rows or values, unless it is a few levels."""
    is_quantity = is_number | _matches(_QUANTITY, values)
    if is_quantity.mean() <= 1 / 2 and not _fill_most_rows(is_quantity, counts):
        return
    texts = [values[code] for code in np.flatnonzero(~is_number)]
    markers = set(missing_markers(values))
    are_all_numbers = _matches(_FORMATTED_NUMBER, [text for text in texts if text not in markers]).all()
    if are_all_numbers or len(set(values)) > min(FEW_VALUES, counts.sum() / 2):
        raise ValueError(f"{_text_among_numbers(what, texts)} {_DECLARE}")


def _text_among_numbers(what: str, texts: list[Label]) -> str:
    words = [text for text in texts if not re.search(r"\d", str(text))]
    cleaning = None if words else cleaning_code([str(text) for text in texts])
    if words:
        remedy = (
            f"If it marks missing cells, pass `na_values={words[:_MOST_MARKERS]!r}` to `pd.read_csv`, with "
            "`skipinitialspace=True`."
        )
    elif cleaning:
        remedy = f"Keep only the number with `{cleaning}`."
    else:
        remedy = (
            "Write each as a plain number, all in one unit, with a point for decimals and a hyphen for minus."
        )
    return f"{what} should hold numbers but has text: {listed(texts)}. {remedy}"


def refuse_identifier(what: str, values: list[Label], counts: Ints) -> None:
    """Refuse a column whose `values` repeat too seldom to be levels. `counts` sum to its number of rows."""
    n_values = len(set(values))
    if n_values > max(_MANY_VALUES, _NEARLY_ALL_ROWS * counts.sum()):
        raise IdentifierError(
            f"{what} looks like an identifier or free text: {n_values:,} different values in {counts.sum():,} rows, "
            f"such as {listed(values[:N_EXAMPLES])}. {_DECLARE}"
        )
