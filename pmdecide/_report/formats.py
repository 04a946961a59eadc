"""Numbers and labels as the report writes them. The templates use these as filters."""

import re
from collections.abc import Callable
from datetime import datetime

import numpy as np

from pmdecide._decisions.constants import ROUNDING
from pmdecide._drawing.style import shortened
from pmdecide._messages import counted

# About a line of text.
_LONGEST_LABEL = 80

# Below the first, two decimals give fewer than two digits. From the second, a float's last digits are noise.
_LEAST_FIXED_POINT = 0.0995
_MOST_FIXED_POINT = 1e15

# More are harder to read than an exponent.
_MOST_DECIMALS = 8

# A percentage has one decimal.
_LEAST_SHARE_SHOWN = 0.001


def amount(value: float) -> str:
    """As money is written, but with two significant digits at least, and few past three."""
    if np.isnan(value):
        return "–"
    size = abs(value)
    if np.isinf(size):
        digits = "∞"
    elif not _LEAST_FIXED_POINT <= size < _MOST_FIXED_POINT:
        digits = f"{size:.2g}"
    elif size < 10:
        digits = f"{size:.2f}"
    elif size < 100:
        digits = f"{size:.1f}"
    else:
        digits = f"{size:,.0f}"
    return f"−{digits}" if value < 0 else digits


def beside(value: float, usual: float) -> str:
    """With the decimals that give `usual` three digits, so that a column lines up and tiny values read as zero."""
    decimals = 2 - int(np.floor(np.log10(usual)))
    if decimals > _MOST_DECIMALS or abs(value) >= _MOST_FIXED_POINT:
        return amount(value)
    return f"{value:z,.{max(decimals, 0)}f}".replace("-", "−")


def whole(count: float) -> str:
    """A whole number, with its thousands apart."""
    return f"{count:,.0f}"


def tally(count: float) -> str:
    """A count of rows, which is a fraction once they are reweighted."""
    return f"{count:,.1f}".removesuffix(".0")


def percent(share: float) -> str:
    """A share as a percentage, which never rounds to none or to all."""
    if 0 < share < _LEAST_SHARE_SHOWN:
        return "<0.1%"
    if 1 - _LEAST_SHARE_SHOWN < share < 1:
        return ">99.9%"
    return f"{100 * share:.1f}".removesuffix(".0") + "%"


def chance(probability: float) -> str:
    """A model's probability as a percentage. Its 0 or 1 is a matter of rounding, and is not shown as sure."""
    return percent(min(max(probability, ROUNDING), 1 - ROUNDING))


def out_of_100(share: float) -> int:
    """Rounded down, so that 100 means all."""
    return int(100 * share + ROUNDING)


def sort_key(value: float) -> str:
    """The number by which the page's script sorts a cell."""
    return f"{value:.9g}"


def label(value: object) -> str:
    """A user's label as text, shortened if very long."""
    if isinstance(value, tuple):
        text = " / ".join(map(str, value))
    elif isinstance(value, datetime):
        text = str(value).removesuffix(" 00:00:00")
    else:
        text = str(value)
    return shortened(text, _LONGEST_LABEL)


def named(value: object) -> str:
    """A label within a sentence, where a bare number would read as a quantity."""
    text = label(value)
    is_word = isinstance(value, str) and text[:1].isalpha()
    return text if is_word else f"“{text}”"


def without_code(text: str) -> str:
    """Less the sentences that tell an analyst what to type."""
    first, *others = re.split(r"(?<=\.) ", text)
    in_plain_words = [sentence for sentence in others if "`" not in sentence]
    return " ".join([first, *in_plain_words])


FILTERS: dict[str, Callable[..., object]] = {
    "amount": amount,
    "beside": beside,
    "chance": chance,
    "counted": counted,
    "label": label,
    "named": named,
    "out_of_100": out_of_100,
    "percent": percent,
    "sort_key": sort_key,
    "tally": tally,
    "whole": whole,
    "without_code": without_code,
}
