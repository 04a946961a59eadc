"""The classes: read from a target, and matched by anything that the user keys by class."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from pmdecide._data.levels import UNSEEN, distinct, folded, is_declared, levels_of, positions, recode, tally
from pmdecide._math.arrays import Floats, Ints
from pmdecide._messages import listed, quoted

MOST_CLASSES = 1000
_TOTALS = {"total", "totals", "grand total", "subtotal", "sum"}


def read_classes(target: pd.Series, repeats: Ints | None = None) -> tuple[pd.Index, Ints]:
    """The classes, and each row's position among them (−1 where it has no label).

    Where `target` is a tally, `repeats` says how many rows each entry stands for.
    """
    what = "The target" if target.name is None else f"The target {quoted(target.name)}"
    codes, values = distinct(target)
    declared = is_declared(target)
    if not declared:
        refuse_continuous(
            values, int((codes >= 0).sum() if repeats is None else repeats @ (codes >= 0)), what
        )
        if (codes < 0).any() and all(isinstance(value, float) and value.is_integer() for value in values):
            values = [int(value) for value in values]  # pandas made them floats to hold the gaps
    levels = class_levels(values, declared, what)
    labels = recode(codes, values, levels)
    sizes = tally(labels, len(levels), repeats)
    present = [levels[k] for k in np.flatnonzero(sizes)]
    totals = [levels[k] for k in np.flatnonzero(sizes == 1) if folded(levels[k]).rstrip(":") in _TOTALS]
    if totals and not declared:
        raise ValueError(
            f"{what} has one row labelled {listed(totals)}, which looks like a spreadsheet's total. Drop it; if it "
            "is a class, declare the classes with `.astype('category')`."
        )
    if len(present) < 2:
        found = f"only one class, {quoted(present[0])}" if present else "no labelled rows"
        raise ValueError(f"{what} has {found}. Give rows of at least two classes.")
    classes = pd.Index(levels, tupleize_cols=False)
    if isinstance(target.dtype, pd.CategoricalDtype):
        classes = pd.CategoricalIndex(classes, categories=classes, ordered=target.dtype.ordered)
    return classes, labels


def class_levels(values: list[Any], declared: bool, what: str) -> list[Any]:
    levels = levels_of(values, declared, what)
    if len(levels) > MOST_CLASSES:
        raise ValueError(f"{what} has {len(levels):,} classes; the limit is {MOST_CLASSES:,}. Merge some.")
    return levels


def refuse_continuous(values: list[Any], labelled: int, what: str) -> None:
    floats = [value for value in values if isinstance(value, float)]
    if any(np.isinf(value) for value in floats):
        raise ValueError(f"{what} holds an infinity. Correct it, or make it missing.")
    fractional = not all(value.is_integer() for value in floats)
    crowded = len(values) > labelled / 2
    if (fractional and (len(values) > 10 or crowded)) or (len(values) > 20 and crowded):
        raise ValueError(
            f"{what} looks continuous or like an identifier: it has {len(values):,} distinct values in "
            f"{labelled:,} rows, such as {listed(values[:3])}. Bin it into classes (`pd.cut`), or, if these "
            "are the classes, declare them with `.astype('category')`."
        )


def encode_labels(target: pd.Series, classes: pd.Index, what: str) -> Ints:
    """Each row's position among known `classes` (−1 where it has no label)."""
    codes, values = distinct(target)
    labels = recode(codes, values, classes)
    if (labels == UNSEEN).any():
        unknown = [values[code] for code in np.unique(codes[labels == UNSEEN])]
        raise ValueError(f"{what} names {listed(unknown)}, but the classes are {listed(classes)}.")
    return labels


def class_order(keys: list[Any], classes: pd.Index, what: str) -> Ints:
    """Positions that put `keys`, which must name each class once, in the order of `classes`."""
    found = positions(keys, classes)
    unknown = [key for key, position in zip(keys, found, strict=True) if position < 0]
    absent = classes[np.setdiff1d(np.arange(len(classes)), found)]
    faults = [f"names the unknown class {listed(unknown)}"] * bool(unknown)
    faults += [f"lacks the class {listed(absent)}"] * bool(len(absent))
    if not faults and len(keys) > len(classes):
        faults = [f"names a class twice among {listed(keys)}"]
    if faults:
        raise ValueError(f"{what} {' and '.join(faults)}. Give one entry for each of {listed(classes, 12)}.")
    return np.argsort(found)


def by_class(values: Any, classes: pd.Index, what: str) -> list[Any]:
    """The values of a mapping or Series keyed by class, in the order of `classes`."""
    if not isinstance(values, Mapping | pd.Series):
        example = ", ".join(f"{quoted(label)}: …" for label in classes[:2])
        raise TypeError(f"{what} must be keyed by class, as in {{{example}}}; an order is never assumed.")
    keys, entries = [key for key, _ in values.items()], [entry for _, entry in values.items()]
    return [entries[position] for position in class_order(keys, classes, what)]


def read_prevalence(prevalence: Any, classes: pd.Index, what: str = "prevalence") -> Floats:
    """Class probabilities `(K,)`. Rounding, as in 0.33 three times, is forgiven."""
    entries = by_class(prevalence, classes, what)
    shares = pd.to_numeric(pd.Series(entries, dtype=object), errors="coerce").to_numpy(float)
    for label, entry, share in zip(classes, entries, shares, strict=True):
        if not share >= 0:
            fault = "negative" if share < 0 else "not a number"
            raise ValueError(
                f"The {what} of {quoted(label)} is {fault}: {quoted(entry)}. Give a share from 0 to 1."
            )
    if not abs(shares.sum() - 1) <= min(0.005 * len(shares), 0.02) + 1e-9:
        raise ValueError(
            f"The {what} of {listed(classes)} sums to {shares.sum():.4g}, not 1. Give shares that sum to "
            "one; divide counts or percentages by their total."
        )
    return shares / shares.sum()
