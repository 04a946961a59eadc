"""The limits on size. Within them, all work from a fit to its report takes less than 4 GB.

tests/benchmarks/limits.py reaches each of them under that cap.
"""

from math import isqrt

MOST_FEATURES = 5000  # one covariance matrix of this size takes 200 MB
MOST_CLASSES = 1000  # results hold a number for every class and row, and a loss for every pair of classes
MOST_LEVELS = 10_000  # of one column, whose codes must fit in 16 bits

# Classes × the levels of all columns. Each of `Auto`'s candidates holds several arrays of this size.
MOST_LEVEL_COUNTS = 1_500_000

# Classes × features². Far rows are found by one covariance, which every class must be measured against.
MOST_COVARIANCE_WORK = 1_000_000_000
# The same, for a model with correlated features. It holds several arrays of this size, at 128 MB each.
MOST_COVARIANCE_NUMBERS = 16_000_000
# The same, for `Auto`'s whole search, which holds several for each design and each kind of tails.
MOST_SEARCHED_NUMBERS = 6_500_000

MOST_DRAWN_PROBABILITIES = 250_000_000  # 2 GB, which are written straight into the result
MOST_DRAWN_PARAMETERS = 100_000_000  # 0.8 GB; the fit keeps them, and a tree has copies in another form

_GIGABYTES_PER_NUMBER = 8e-9


def refuse_too_many_features(n_numeric: int, n_classes: int) -> None:
    """For any model."""
    if n_classes * n_numeric**2 > MOST_COVARIANCE_WORK:
        raise ValueError(
            f"The table has {n_numeric:,} numeric features; with {n_classes:,} classes the limit is "
            f"{isqrt(MOST_COVARIANCE_WORK // n_classes):,}. Select or combine features, or merge classes."
        )


def refuse_too_many_levels(n_levels: int, n_classes: int) -> None:
    """`n_levels` are those of all categorical columns together."""
    if n_classes * n_levels > MOST_LEVEL_COUNTS:
        raise ValueError(
            f"The categorical columns have {n_levels:,} levels in all; with {n_classes:,} classes the limit is "
            f"{MOST_LEVEL_COUNTS // n_classes:,}. Merge rare levels, or drop a column that has many."
        )


def refuse_too_wide(n_features: int, n_classes: int) -> None:
    """For a model with correlated features."""
    if n_classes * n_features**2 > MOST_COVARIANCE_NUMBERS:
        most_features = isqrt(MOST_COVARIANCE_NUMBERS // n_classes)
        raise ValueError(
            f"Covariances of {n_features:,} features for {n_classes:,} classes are past the limit of "
            f"{MOST_COVARIANCE_NUMBERS:,} numbers. Keep at most {most_features:,} features, or use "
            "the default model or `Gaussian('diagonal')`."
        )


def refuse_too_many_draws(n_numbers: int, most: int, what: str, remedy: str) -> None:
    """Refuse to make draws that would hold more than `most` numbers."""
    if n_numbers > most:
        raise MemoryError(
            f"{what} would take {n_numbers * _GIGABYTES_PER_NUMBER:.1f} GB; the limit is "
            f"{most * _GIGABYTES_PER_NUMBER:g} GB. {remedy}"
        )
