"""The likelihood of categorical features that are independent given the class."""

from collections.abc import Iterable

import numpy as np
from scipy import special
from scipy.special import softmax

from pmdecide._math.arrays import TINY, Floats, Ints

_OVERALL_COUNT = 0.5  # Jeffreys' prior on the levels' shares in all classes together
_STRENGTHS = np.geomspace(1, 10_000, 13)  # in rows: from hardly any pooling to all but complete pooling


def pooled_prior_counts(counts: Floats, own_shares: Floats | None = None) -> Floats:
    """A Dirichlet prior `(L,)` for every class, centred on the levels' overall shares in `counts` `(K, L)`.

    Its strength is an average over `_STRENGTHS`, by how well each predicts the levels of rows left out.
    A row takes only its `own_shares` `(L,)` out of a level that is pooled with others.
    """
    overall = counts.sum(axis=0) + _OVERALL_COUNT
    classes, levels = np.nonzero(counts)
    seen = counts[classes, levels]
    taken = np.minimum(seen, 1.0 if own_shares is None else own_shares[levels])
    centre = (overall[levels] - taken) / (overall.sum() - taken)
    others = counts.sum(axis=1)[classes] - taken
    scores = [
        np.log((seen - taken + strength * centre) / (others + strength)) @ seen for strength in _STRENGTHS
    ]
    # Each pair of rows counts twice in a leave-one-out score, once for each of them.
    support = softmax(np.array(scores) / 2)
    return np.exp(support @ np.log(_STRENGTHS)) * overall / overall.sum()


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
        scores += log_table.take(column, axis=1)
    return scores


def drawn_positions(chances: Floats, normals: Floats) -> Ints:
    """For each line of `chances` `(n, L)`, the position at the quantile of one of the `normals` `(n,)`."""
    cumulative = chances.cumsum(axis=1)
    return np.count_nonzero(cumulative < special.ndtr(normals)[:, None] * cumulative[:, -1:], axis=1)
