"""How many independent rows a table is worth, when its rows are weighted, repeated or grouped.

Each row belongs to a *unit*: one independent observation, with all the weight that rests on it. The
ratio of the rows' total weight to the number of equal units that would say as much is the design effect
(Kish, 1965). Cells `(d, n)` hold numbers and level codes alike, with NaN where missing.
"""

import numpy as np

from pmdecide._math.arrays import TINY, Bools, Floats, Ints
from pmdecide._math.moments import Responsibilities, feature_moments, rows_by_class

# Chance explains a row's twins if it would give the row this many. Features are taken as independent
# there, which understates the chance, so the bar is low.
_LEAST_EXPECTED_TWINS = 0.01
# Copies never differ in their label. If this share of the rows has a twin that does, chance explains all.
_LEAST_SHARE_IN_TWO_CLASSES = 0.1
_LEAST_UNLIKELY_PATTERNS = 5  # to tell how many times over a class was copied
_STAND_IN_FOR_MISSING = -np.pi  # any number that no cell holds


def pattern_numbers(cells: Floats) -> Ints:
    """A number `(n,)` from zero up for each row, which rows share only if all their cells agree."""
    return np.unique(pattern_hashes(cells), return_inverse=True)[1]


def pattern_hashes(cells: Floats) -> Ints:
    """A number `(n,)` for each row that depends on its cells alone, and so is the same in every block."""
    filled = np.where(np.isnan(cells), _STAND_IN_FOR_MISSING, cells) + 0.0  # adding zero turns −0 into 0
    bits = filled.view(np.uint64)
    bits ^= bits >> np.uint64(32)  # whole numbers have no low bits, and would collide
    multipliers = np.random.default_rng(0).integers(2**63, size=(len(cells), 1), dtype=np.uint64) * 2 + 1
    return (bits * multipliers).sum(axis=0).view(np.int64)


def _expected_twins(cells: Floats, labels: Ints, n_classes: int) -> Floats:
    """How many of the other distinct rows of its class would equal each one by chance, `(n,)`.

    A cell is matched as often as its value recurs in the class, and at least as often as one of the
    column's evenly spaced values would be.
    """
    class_sizes = np.bincount(labels, minlength=n_classes)[labels]
    log_twins = np.log(class_sizes)
    for column in cells:
        values, which = np.unique(column, return_inverse=True)
        values = values[~np.isnan(values)]
        one_step = 1.0 if len(values) < 2 else 1 / (1 + np.ptp(values) / np.diff(values).min())
        cell = which * n_classes + labels
        recurrence = (np.bincount(cell)[cell] - 1) / np.maximum(class_sizes - 1, 1)
        log_twins += np.log(np.maximum(recurrence, one_step))
    return np.exp(log_twins)


def _chance_explains(cells: Floats, labels: Ints, totals: Floats, n_classes: int) -> Bools:
    """For each distinct row, which has the total weight `totals`, whether it may recur by chance."""
    features = pattern_numbers(cells)
    in_two_classes = np.bincount(features)[features] > 1
    if totals @ in_two_classes >= _LEAST_SHARE_IN_TWO_CLASSES * totals.sum():
        return np.ones(len(labels), bool)
    return _expected_twins(cells, labels, n_classes) >= _LEAST_EXPECTED_TWINS


def _may_be_counts(patterns: Ints, weights: Floats) -> bool:
    """Whether the rows are each listed once, with whole weights that are not all ones."""
    each_once = patterns.max(initial=-1) + 1 == len(patterns)
    return bool(each_once and weights.max(initial=1) > 1 and not (weights % 1).any())


def chance_repeats(cells: Floats, labels: Ints, weights: Floats, n_classes: int) -> tuple[Bools, bool]:
    """The classes `(K,)` in which rows recur, mostly by chance; and whether the weights count such repeats."""
    patterns = pattern_numbers(np.vstack([cells, labels]))
    may_be_counts = _may_be_counts(patterns, weights)
    first_rows = np.unique(patterns, return_index=True)[1]
    if len(first_rows) == len(labels) and not may_be_counts:
        return np.zeros(n_classes, bool), False
    labels = labels[first_rows].astype(np.intp)
    by_chance = _chance_explains(cells[:, first_rows], labels, np.bincount(patterns, weights), n_classes)
    n_patterns = np.bincount(labels, minlength=n_classes)
    return 2 * np.bincount(labels, by_chance, n_classes) > n_patterns, may_be_counts


def unit_weights(cells: Floats, labels: Ints, weights: Floats, n_classes: int) -> tuple[Floats, Ints]:
    """The weight `(n,)` of each row's unit; and a number `(n,)` that a row shares with its copies.

    A row is a unit with all its copies, unless chance explains them. Whole weights on rows that would
    recur by chance, and yet are each listed once, are counts of such repeats.
    """
    n_rows = len(labels)
    patterns = pattern_numbers(np.vstack([cells, labels]))
    n_patterns = patterns.max(initial=-1) + 1
    may_be_counts = _may_be_counts(patterns, weights)
    if n_patterns == n_rows and not may_be_counts:
        return weights, np.arange(n_rows)

    first_rows = np.unique(patterns, return_index=True)[1]
    totals = np.bincount(patterns, weights)
    by_chance = _chance_explains(cells[:, first_rows], labels[first_rows], totals, n_classes)
    are_counts = may_be_counts and totals @ by_chance > totals.sum() / 2
    listings = totals if are_counts else np.bincount(patterns)

    # If the unlikely rows of a class were all copied so many times, then so were its likely ones.
    times_copied = np.ones(n_classes)
    for k, own in rows_by_class(labels[first_rows], n_classes):
        unlikely = own[~by_chance[own]]
        if len(unlikely) >= _LEAST_UNLIKELY_PATTERNS:
            times_copied[k] = np.median(listings[unlikely])
    one_listing = np.ones(n_rows) if are_counts else weights
    likely_units = np.minimum(one_listing * times_copied[labels], totals[patterns])
    is_likely = by_chance[patterns] & (are_counts or not may_be_counts)
    units = np.where(is_likely, likely_units, totals[patterns])
    is_alone = is_likely & (times_copied[labels] == 1)
    return units, np.where(is_alone, n_patterns + np.arange(n_rows), patterns)


def intraclass_correlation(cells: Floats, labels: Ints, groups: Ints, n_classes: int) -> float:
    """The correlation between two rows of one group and one class, in the features that tell classes apart."""
    moments = feature_moments(cells, Responsibilities.of_labels(labels, None, n_classes))
    n_cells = np.maximum(moments.mass.sum(axis=0), 1.0)
    within = moments.scatter.sum(axis=0) / n_cells
    centre = (moments.mass * moments.mean).sum(axis=0) / n_cells
    between = (moments.mass * (moments.mean - centre) ** 2).sum(axis=0) / n_cells
    relevance = between / np.maximum(between + within, TINY) + 1 / n_cells

    cell_groups = np.unique(groups * n_classes + labels, return_inverse=True)[1]
    correlations = np.zeros(len(cells))
    for j, column in enumerate(cells):
        residuals = np.nan_to_num(column - moments.mean[labels, j])
        sizes = np.bincount(cell_groups, ~np.isnan(column))
        products = (
            np.bincount(cell_groups, residuals) @ np.bincount(cell_groups, residuals) - residuals @ residuals
        )
        correlations[j] = products / max(sizes @ (sizes - 1) * within[j], TINY)
    return float(np.average(correlations.clip(0, 1), weights=relevance))


def design_effects(weights: Floats, units: Floats, labels: Ints, n_classes: int) -> Floats:
    """For each class, `(K,)`, the mean weight of the unit that a row belongs to; one if it has no rows."""
    totals = np.bincount(labels, weights, n_classes)
    return np.divide(
        np.bincount(labels, weights * units, n_classes), totals, out=np.ones(n_classes), where=totals > 0
    )


def effective_labels(class_totals: Floats, class_effects: Floats) -> Floats:
    """Counts `(K,)` of independent labels that would give the same shares with the same variance."""
    shares = class_totals / class_totals.sum()
    squared_residuals = 1 - 2 * shares + shares @ shares
    effect = np.average(class_effects, weights=shares * squared_residuals + TINY)
    return class_totals / effect
