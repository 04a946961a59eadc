"""What kind of feature a column holds, and why some columns cannot be features."""

import re
from collections.abc import Hashable
from datetime import date, time, timedelta
from typing import Any

import numpy as np
import pandas as pd
from pandas.api import types

from pmdecide._data.levels import distinct, is_declared, levels_of, tally
from pmdecide._math.arrays import Floats, Ints
from pmdecide._messages import listed, quoted

MOST_LEVELS = 10_000

_NUMBER = re.compile(
    r"[(<>≤≥~'=\"]*\s*[-+−–]?\s*(?:[$€£¥₹]|[A-Z]{3} )?\s*[-+−]?[.,]?\d[\d\s.,'’_]*(?:[eE][-+]?\d+)?"
    r"\s*(?:[%$€£¥₹]|[A-Z]{3})?[-)\"]?"
)
_WITH_UNIT = re.compile(r"[-+]?\d+(?:[.,]\d+)?\s?[^\W\d]{1,4}(?:/\w{1,3})?")
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DATE = re.compile(
    rf"(?:\d{{4}}([-/.])\d\d?\1\d\d?|\d\d?([-/.])\d\d?\2\d\d(?:\d\d)?|\d\d?[ -]{_MONTH}[ -]\d{{2,4}}"
    rf"|{_MONTH} \d\d?,? \d{{4}})(?:[T ].*)?",
    re.IGNORECASE,
)


def is_plain_number(column: pd.Series) -> bool:
    return column.dtype.kind in "iuf" and not is_declared(column)


def read_levels(name: Hashable, column: pd.Series, repeats: Ints | None = None) -> list[Any] | None:
    """The levels of a categorical feature, or None for a numeric one; `repeats` as in `read_classes`."""
    if is_plain_number(column):
        return None
    what = f"Column {quoted(name)}"
    if types.is_complex_dtype(column):
        raise ValueError(f"{what} holds complex numbers. Split it into real and imaginary parts.")
    try:
        codes, values = distinct(column)
    except TypeError as error:
        raise TypeError(
            f"{what} holds values that are neither numbers nor text ({error}). Drop it."
        ) from None
    counts = tally(codes, len(values), repeats) * [value != "" for value in values]
    declared = is_declared(column)
    if not declared:
        _refuse_dates(what, column, values, counts)
        if _holds_numbers(what, values, counts):
            return None
        refuse_identifier(what, values, counts)
    return feature_levels(values, declared, what)


def feature_levels(values: list[Any], declared: bool, what: str) -> list[Any]:
    levels = levels_of(values, declared, what)
    if len(levels) > MOST_LEVELS:
        raise ValueError(
            f"{what} has {len(levels):,} levels; the limit is {MOST_LEVELS:,}. Merge rare levels."
        )
    return levels


def _matches(pattern: re.Pattern[str], values: list[Any]) -> Ints:
    return np.array([pattern.fullmatch(str(value)) is not None for value in values], int)


def _refuse_dates(what: str, column: pd.Series, values: list[Any], counts: Ints) -> None:
    temporal = column.dtype.kind in "mM" or any(
        isinstance(value, date | time | timedelta | pd.Period) for value in values[:100]
    )
    if temporal or _matches(_DATE, values[:1000]) @ counts[:1000] > counts[:1000].sum() / 2:
        raise ValueError(
            f"{what} holds dates or times. Turn it into what matters, such as an age in days or a "
            "month's name, or drop it."
        )


def _parsed(values: list[Any]) -> Floats:
    plain = [None if isinstance(value, bool) else value for value in values]
    return pd.to_numeric(pd.Series(plain, dtype=object), errors="coerce").to_numpy(float)


def _holds_numbers(what: str, values: list[Any], counts: Ints) -> bool:
    """Whether a column of objects or text is numbers throughout. One that is mostly so is refused."""
    used, parsed = counts > 0, ~np.isnan(_parsed(values))
    if parsed[used].all():
        return True
    like = parsed | (_matches(_NUMBER, values) > 0)
    if used.sum() > 12:  # a handful of values such as "1st" or "5mg" are levels
        like |= _matches(_WITH_UNIT, values) > 0
    if like @ counts > counts.sum() / 2 or like[used].mean() > 0.5:
        raise _not_numbers(what, [value for value, odd in zip(values, used & ~parsed, strict=True) if odd])
    return False


def _not_numbers(what: str, odd: list[Any], categories: bool = True) -> ValueError:
    return ValueError(
        f"{what} should hold numbers but has text: {listed(odd)}. Tell `pd.read_csv` how the file writes "
        "them (`na_values=`, `decimal=`, `thousands=`), or clean the column."
        + " If they really are categories, declare them with `.astype('category')`."
        * categories
    )


def refuse_identifier(what: str, values: list[Any], counts: Ints) -> None:
    different, rows = len({value for value in values if value != ""}), counts.sum()
    if (different > 20 and different > rows / 2) or (different >= 8 and different > 0.9 * rows):
        raise ValueError(
            f"{what} looks like an identifier or free text: {different:,} different values in {rows:,} rows, "
            f"such as {listed(values[:3])}. Drop it or make it the index (`.set_index`); to keep it as a "
            "feature, declare it with `.astype('category')`."
        )


def read_numbers(name: Hashable, column: pd.Series) -> Floats:
    """A numeric feature's values, NaN where missing; a view where NumPy already holds them."""
    if is_plain_number(column):
        return (
            column.to_numpy()
            if isinstance(column.dtype, np.dtype)
            else column.to_numpy(float, na_value=np.nan)
        )
    codes, values = distinct(column)
    numbers = np.append(_parsed(values), np.nan)
    odd = [
        values[code]
        for code in np.unique(codes[np.isnan(numbers[codes])])
        if code >= 0 and values[code] != ""
    ]
    if odd:
        raise _not_numbers(f"Column {quoted(name)}", odd, categories=False)
    return numbers[codes]
