"""The classes: read from a target, and matched by anything that the user keys by class."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from pmdecide._data.columns import N_EXAMPLES, missing_markers
from pmdecide._data.levels import (
    MISSING,
    UNSEEN,
    count_codes,
    distinct,
    folded,
    is_declared,
    levels_of,
    positions,
    recode,
    values_in_rows,
)
from pmdecide._limits import MOST_CLASSES
from pmdecide._math.arrays import Floats, Ints
from pmdecide._messages import listed, quoted
from pmdecide._types import Label

_MOST_FRACTIONAL_CLASSES = 10  # a few values such as 0.5 and 1.5 are grades; more are a measurement
_MOST_RARE_CLASSES = 20  # more values than this, with under two rows each, are an identifier
_MOST_CLASSES_LISTED = 12  # a user who must name every class needs to see more than a few
_WORDS_FOR_A_TOTAL = {"total", "totals", "grand total", "subtotal", "sum"}

_ROUNDING_PER_SHARE = 0.005  # the most that a share loses when it is given to two decimals
_MOST_ROUNDING = 0.02  # a sum that is further from one is a mistake, however many classes there are
_FLOAT_ERROR = 1e-9  # so that a sum exactly at the limit passes


def read_classes(target: pd.Series, repeats: Ints | None = None) -> tuple[pd.Index, Ints]:
    """The classes, and each row's position among them `(n,)`, which is `MISSING` where it has no label.

    `repeats` is as in `CountedColumn`.
    """
    what = "The target" if target.name is None else f"The target {quoted(target.name)}"
    codes, values = distinct(target)
    declared = is_declared(target)
    if not declared:
        labelled = codes != MISSING
        n_labelled = labelled.sum() if repeats is None else repeats @ labelled
        refuse_continuous(values, int(n_labelled), what)
        if not labelled.all():
            values = _as_integers_if_whole(values)

    levels = class_levels(values, declared, what)
    labels = recode(codes, values, levels)
    class_sizes = count_codes(labels, len(levels), repeats)
    if not declared:
        _refuse_total_row(levels, class_sizes, what)
    _require_two_classes(levels, class_sizes, what)

    classes = pd.Index(levels, tupleize_cols=False)
    if isinstance(target.dtype, pd.CategoricalDtype):
        classes = pd.CategoricalIndex(classes, categories=classes, ordered=target.dtype.ordered)
    return classes, labels


def _as_integers_if_whole(values: list[Label]) -> list[Label]:
    """Undo what pandas does to a column of integers with missing cells, which is to make them floats."""
    integers: list[Label] = []
    for value in values:
        if not (isinstance(value, float) and value.is_integer()):
            return values
        integers.append(int(value))
    return integers


def class_levels(values: list[Label], declared: bool, what: str) -> list[Label]:
    """The classes among a target's `values`, refused if there are too many."""
    levels = levels_of(values, declared, what)
    if len(levels) > MOST_CLASSES:
        raise ValueError(f"{what} has {len(levels):,} classes; the limit is {MOST_CLASSES:,}. Merge some.")
    markers = [] if declared else missing_markers(levels)
    if markers:
        raise ValueError(
            f"{what} has {listed(markers)}, which looks like a marker of a missing label. Make it missing "
            f"(`na_values={markers!r}` in `pd.read_csv`, with `skipinitialspace=True`); if it is a class, "
            "declare the classes with `.astype('category')`."
        )
    return levels


def refuse_continuous(values: list[Label], n_labelled: int, what: str) -> None:
    """Refuse a target whose distinct `values`, in `n_labelled` rows, are a measurement or an identifier."""
    floats = [value for value in values if isinstance(value, float)]
    if any(np.isinf(value) for value in floats):
        raise ValueError(f"{what} holds an infinity. Correct it, or make it missing.")
    has_fractions = not all(value.is_integer() for value in floats)
    seldom_repeats = len(values) > n_labelled / 2
    is_continuous = has_fractions and (len(values) > _MOST_FRACTIONAL_CLASSES or seldom_repeats)
    is_identifier = len(values) > _MOST_RARE_CLASSES and seldom_repeats
    if is_continuous or is_identifier:
        raise ValueError(
            f"{what} looks continuous or like an identifier: it has {len(values):,} distinct values in "
            f"{n_labelled:,} rows, such as {listed(values[:N_EXAMPLES])}. Bin it into classes (`pd.cut`), or, "
            "if these are the classes, declare them with `.astype('category')`."
        )


def _refuse_total_row(levels: list[Label], class_sizes: Ints, what: str) -> None:
    singletons = [levels[k] for k in np.flatnonzero(class_sizes == 1)]
    totals = [level for level in singletons if folded(level).rstrip(":") in _WORDS_FOR_A_TOTAL]
    if totals:
        raise ValueError(
            f"{what} has one row labelled {listed(totals)}, which looks like a spreadsheet's total. Drop it; if it "
            "is a class, declare the classes with `.astype('category')`."
        )


def _require_two_classes(levels: list[Label], class_sizes: Ints, what: str) -> None:
    present = [levels[k] for k in np.flatnonzero(class_sizes)]
    if len(present) < 2:
        fault = f"only one class, {quoted(present[0])}" if present else "no labelled rows"
        raise ValueError(f"{what} has {fault}. Give rows of at least two classes.")


def encode_labels(
    target: pd.Series, classes: pd.Index, what: str, remedy: str = "Correct it, or make it missing."
) -> Ints:
    """Each row's position among known `classes`, `(n,)`, which is `MISSING` where it has no label."""
    codes, values = distinct(target)
    labels = recode(codes, values, classes)
    is_unknown = labels == UNSEEN
    if is_unknown.any():
        unknown = values_in_rows(codes, values, is_unknown)
        raise ValueError(f"{what} names {listed(unknown)}, but the classes are {listed(classes)}. {remedy}")
    return labels


def class_order(keys: Sequence[Label], classes: pd.Index, what: str) -> Ints:
    """Positions `(K,)` that put `keys`, which must name each class once, in the order of `classes`."""
    class_of_key = positions(keys, classes)
    if sorted(class_of_key.tolist()) == list(range(len(classes))):
        return np.argsort(class_of_key)
    unknown = [key for key, k in zip(keys, class_of_key, strict=True) if k < 0]
    absent = classes[np.setdiff1d(np.arange(len(classes)), class_of_key)]
    faults = []
    if unknown:
        faults.append(f"names the unknown class {listed(unknown)}")
    if len(absent):
        faults.append(f"lacks the class {listed(absent)}")
    if not faults:
        faults.append(f"names a class twice among {listed(keys)}")
    expected = listed(classes, _MOST_CLASSES_LISTED)
    raise ValueError(f"{what} {' and '.join(faults)}. Give one entry for each of {expected}.")


def in_class_order(values: object, classes: pd.Index, what: str) -> list[Any]:
    """The entries of a mapping or Series that is keyed by class, in the order of `classes`.

    The entries are whatever the user gave; checking them is left to the caller.
    """
    if not isinstance(values, Mapping | pd.Series):
        example = ", ".join(f"{quoted(label)}: …" for label in classes[:2])
        raise TypeError(f"{what} must be keyed by class, as in {{{example}}}; an order is never assumed.")
    keys = [key for key, _ in values.items()]
    entries = [entry for _, entry in values.items()]
    return [entries[position] for position in class_order(keys, classes, what)]


def read_prevalence(
    prevalence: object, classes: pd.Index, what: str = "prevalence", for_counts: str = ""
) -> Floats:
    """Shares keyed by class, as probabilities `(K,)`. Rounding, as in 0.33 three times, is forgiven.

    `for_counts` is a further remedy for values that do not sum to one.
    """
    entries = in_class_order(prevalence, classes, what)
    shares = pd.to_numeric(pd.Series(entries, dtype=object), errors="coerce").to_numpy(float)
    for label, entry, share in zip(classes, entries, shares, strict=True):
        if share < 0 or np.isnan(share):
            fault = "negative" if share < 0 else "not a number"
            raise ValueError(
                f"The {what} of {quoted(label)} is {fault}: {quoted(entry)}. Give a share from 0 to 1."
            )
    total = shares.sum()
    tolerance = min(_ROUNDING_PER_SHARE * len(shares), _MOST_ROUNDING) + _FLOAT_ERROR
    if abs(total - 1) > tolerance:
        raise ValueError(
            f"The {what} of {listed(classes)} sums to {total:.4g}, not 1. Give shares that sum to "
            f"one; divide counts or percentages by their total. {for_counts}".rstrip()
        )
    return shares / total
