"""The likelihood of categorical features that are independent given the class."""

from collections.abc import Iterable

import numpy as np

from pmdecide._math.arrays import TINY, Floats, Ints


def log_level_table(shares: Floats) -> Floats:
    """log P(level | class) from `shares` `(K, L, ...)`, to be looked up by a level's code.

    Two zeros follow along L, where the negative codes of unseen and missing levels find them. The
    logarithms stay finite, so a row that no class allows is judged by the rest of its features.
    """
    logs = np.log(np.maximum(shares, TINY))
    no_evidence = np.zeros((len(shares), 2, *shares.shape[2:]))
    return np.concatenate([logs, no_evidence], axis=1)


def add_level_scores(scores: Floats, log_tables: Iterable[Floats], codes: Iterable[Ints]) -> Floats:
    """Add each feature's log likelihood to `scores` `(K, n, ...)`, in place, and return them.

    Each feature has a table from `log_level_table`, and its rows' codes `(n,)`.
    """
    for log_table, column in zip(log_tables, codes, strict=True):
        scores += np.take(log_table, column, axis=1)
    return scores
