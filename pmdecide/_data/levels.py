"""Labels and levels: finding them in a column, and matching values against them."""

import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Sequence
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from pmdecide._data.frames import tidy
from pmdecide._math.arrays import Ints
from pmdecide._math.blocks import slices
from pmdecide._messages import listed

MISSING, UNSEEN = -1, -2
_ROWS_AT_ONCE = 2**16


def is_declared(column: pd.Series) -> bool:
    dtype = column.dtype
    return isinstance(dtype, pd.CategoricalDtype) or (
        isinstance(dtype, pd.ArrowDtype) and hasattr(dtype.pyarrow_dtype, "index_type")
    )


def _factorized(column: pd.Series) -> tuple[Ints, list[Any]]:
    """`column.factorize()`, in blocks: that is quicker, and needs a quarter of the memory."""
    codes = np.empty(len(column), np.int32)
    found: dict[Any, int] = {}
    for rows in slices(len(column), _ROWS_AT_ONCE):
        own, values = pd.factorize(column.array[rows])
        places = [found.setdefault(value, len(found)) for value in values.tolist()]
        codes[rows] = np.array([*places, MISSING], np.int32).take(own)
    return codes, list(found)


def tally(codes: Ints, size: int, repeats: Ints | None = None) -> Ints:
    """How often each code from 0 to `size` - 1 occurs; a row counts `repeats` times."""
    counts = np.zeros(size + 2, int)
    for rows in slices(len(codes), _ROWS_AT_ONCE):
        own = np.bincount(
            np.add(codes[rows], 2, dtype=np.intp), None if repeats is None else repeats[rows], size + 2
        )
        counts += own.astype(int)
    return counts[2:]


def distinct(column: pd.Series) -> tuple[Ints, list[Any]]:
    """Codes (−1 where missing) and the distinct values, which are tidied and so may repeat or be blank."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        codes, values = column.array.codes, column.dtype.categories.tolist()
    else:
        codes, values = _factorized(column)
    return codes, [tidy(value.item() if isinstance(value, np.generic) else value) for value in values]


def _sort_key(value: Any) -> tuple[bool, Any]:
    return (False, value) if isinstance(value, Real) else (True, str(value))


def folded(level: Any) -> str:
    """What is left of a level without letter case, forms of Unicode, doubled spaces and a final full stop."""
    return " ".join(unicodedata.normalize("NFKC", str(level)).casefold().removesuffix(".").split())


def levels_of(values: Iterable[Any], declared: bool, what: str) -> list[Any]:
    """The levels among tidied `values`: in their declared order, or else sorted."""
    levels = [value for value in dict.fromkeys(values) if value != ""]
    if declared:
        return levels
    spellings = defaultdict(list)
    for level in levels:
        spellings[folded(level)].append(level)
    clashes = [level for group in spellings.values() if len(group) > 1 for level in sorted(group, key=repr)]
    if clashes:
        raise ValueError(
            f"{what} has values that differ only in letter case or in how they are typed: {listed(clashes)}. "
            "If they mean the same, unify them (`.str.lower()`); if not, declare the column with `.astype('category')`."
        )
    return sorted(levels, key=_sort_key)


def _spelling(value: Any) -> str:
    """One text for a value however a file's reader typed it: 1, 1.0 and "1"; True and "TRUE"."""
    text = str(int(value) if isinstance(value, float) and value.is_integer() else value)
    return text.capitalize() if text.casefold() in ("true", "false") else text


def positions(values: Iterable[Any], levels: Sequence[Any] | pd.Index) -> Ints:
    """Where each of `values` stands among `levels`: UNSEEN if nowhere, MISSING if blank."""
    exact = {level: position for position, level in enumerate(list(levels))}
    spelled = {_spelling(level): position for level, position in exact.items()} | {"": MISSING}
    tidied = map(tidy, values)
    return np.array([exact[v] if v in exact else spelled.get(_spelling(v), UNSEEN) for v in tidied], np.int32)


def recode(codes: Ints, values: Sequence[Any], levels: Sequence[Any] | pd.Index) -> Ints:
    """Codes into `values`, as codes into `levels`."""
    return np.append(positions(values, levels), MISSING).astype(np.int16)[codes]
