"""From many scored candidates to a weighted average of a few.

`probabilities` are `(candidates, K, n)`, each row's from a fit that left it out.
"""

import numpy as np
from scipy.special import softmax

from pmdecide._math.arrays import Floats, Ints

SOFTENING = 3.0  # the best of many noisy scores flatters its owner
# The most members, and how alike candidates must be to merge. Few rows cannot tell candidates
# apart, so averaging over more of them pays.
FEW_ROWS, FOR_FEW_ROWS, FOR_MANY_ROWS = 500, (8, 0.001), (4, 0.005)
LEAST_WEIGHT = 0.02
HEDGES, LEAST_GAIN, LEAST_RELATIVE_GAIN = 3, 2.0, 0.002
LOG_STRETCH_SD, WEIGHT_STRENGTH = 0.3, 10.0


def average(
    scores: Floats,
    prior: Floats,
    probabilities: Floats,
    log_prevalence: Floats,
    labels: Ints,
    row_weights: Floats,
) -> tuple[Ints, Floats, Floats]:
    """The candidates to keep, heaviest first; their weights; and a factor on each one's temper."""
    most, alike = FOR_FEW_ROWS if row_weights.sum() <= FEW_ROWS else FOR_MANY_ROWS
    weights = _merge_alike(
        softmax(scores / SOFTENING + np.log(prior)), probabilities, row_weights, most - 1, alike
    )
    weights = _hedge(
        weights, probabilities[:, labels, np.arange(len(labels))].astype(float), row_weights, most
    )
    kept = np.flatnonzero(weights)
    if len(kept) == 1:
        return kept, np.ones(1), np.ones(1)
    evidence = np.log(probabilities[kept], dtype=float) - log_prevalence
    weights, stretch = _refine(weights[kept], evidence, log_prevalence, labels, row_weights)
    order = np.argsort(-weights, kind="stable")[: np.count_nonzero(weights >= LEAST_WEIGHT)]
    return kept[order], weights[order] / weights[order].sum(), stretch[order]


def _merge_alike(
    weights: Floats, probabilities: Floats, row_weights: Floats, most: int, alike: float
) -> Floats:
    """New weights on at most `most` candidates; each of the rest joins the one most like it.

    Every member costs a pass at prediction, so one is added only while it brings the candidates
    clearly closer to their stand-ins, in squared Hellinger distance.
    """
    share, live = row_weights / row_weights.sum(), np.flatnonzero(weights > 1e-3 * weights.max())
    own, probabilities = weights[live] / weights[live].sum(), probabilities[live]
    doubt = 1 - np.tensordot(own.astype(np.float32), probabilities, 1).max(axis=0) @ share
    roots = np.sqrt(probabilities * share.astype(np.float32)).reshape(len(live), -1)
    roots -= own.astype(np.float32) @ roots
    gram = (roots @ roots.T).astype(float)
    distance = np.maximum(np.diagonal(gram)[:, None] + np.diagonal(gram) - 2 * gram, 0)
    eligible = np.flatnonzero(own >= 0.1 * own.max())
    kept: list[int] = []
    nearest = np.full(len(live), np.inf)
    while len(kept) < most:
        left = np.minimum(distance[eligible], nearest) @ own
        if kept and nearest @ own - left.min() <= alike * doubt + 1e-12:
            break
        kept.append(eligible[np.argmax(left <= left.min() * (1 + 1e-3))])
        nearest = np.minimum(nearest, distance[kept[-1]])
    return np.bincount(live[kept][distance[kept].argmin(axis=0)], own, len(weights))


def _hedge(weights: Floats, own: Floats, row_weights: Floats, most: int) -> Floats:
    """Mix in candidates that are right where the average is badly wrong, if the gain is clear.

    `own` `(candidates, n)` is each one's probability of each row's label.
    """
    weights, shares = weights.copy(), (0.03, 0.1, 0.25, 0.5)
    for _ in range(HEDGES):
        excess = own / (weights @ own) - 1
        gains = np.array([np.log1p(share * excess) @ row_weights for share in shares])
        if np.count_nonzero(weights) >= most:
            gains[:, weights == 0] = 0
        step, best = np.unravel_index(gains.argmax(), gains.shape)
        if gains[step, best] < max(LEAST_GAIN, -LEAST_RELATIVE_GAIN * np.log(weights @ own) @ row_weights):
            break
        weights *= 1 - shares[step]
        weights[best] += shares[step]
    return weights


def _refine(
    start: Floats, evidence: Floats, log_prevalence: Floats, labels: Ints, row_weights: Floats
) -> tuple[Floats, Floats]:
    """Weights and tempers fitted together, near where they were: averaging calibrated members blurs them."""
    from scipy.optimize import minimize  # slow to import

    size, each = len(start), np.arange(len(labels))
    evidence = evidence - evidence[:, labels, each][:, None]
    odds = log_prevalence - log_prevalence[labels, each]

    def objective(point: Floats) -> tuple[float, Floats]:
        stretch, weights = np.exp(point[:size]), softmax(point[size:])
        ratios = np.exp(stretch[:, None, None] * evidence + odds)
        own = 1 / ratios.sum(axis=1)
        mixed = weights @ own
        credit = weights[:, None] * own * (row_weights / mixed)
        value = row_weights @ np.log(mixed) + WEIGHT_STRENGTH * start @ np.log(weights)
        by_stretch = stretch * np.vecdot(credit * own, np.einsum("mkn,mkn->mn", ratios, evidence))
        by_weight = (
            (row_weights.sum() + WEIGHT_STRENGTH) * weights - credit.sum(axis=1) - WEIGHT_STRENGTH * start
        )
        pull = point[:size] / LOG_STRETCH_SD**2
        return pull @ point[:size] / 2 - value, np.concatenate([by_stretch + pull, by_weight])

    first, bounds = np.concatenate([np.zeros(size), np.log(start)]), [(-1, 1)] * size + [(-20, 20)] * size
    best = minimize(objective, first, jac=True, bounds=bounds, options={"maxiter": 25, "ftol": 1e-7}).x
    return softmax(best[size:]), np.exp(best[:size])
