"""From many calibrated candidates to a linear pool of a few.

All the candidates are stacked, the stack is reduced to a few members that stand in for the rest, and
those are calibrated together. `probabilities` are `(n_candidates, n_classes, n_rows)`, positive, and
each row's come from a fit that left it out. A row of weight w counts as w rows.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from pmdecide._math.arrays import TINY, Floats, Ints

_PRIOR_STRENGTH = 3.0  # on KL(weights ‖ prior), because the best of many scores is partly luck
# Of the weights' Dirichlet prior. It is sparse, because any one member may well be the right one.
_PRIOR_CONCENTRATION = 0.1
_MOST_ITERATIONS = 100  # a bound on the time that stacking takes; it usually needs about ten
_TOLERANCE = 1e-6  # stacking stops at this relative gain, far inside the noise of the score

_MOST_MEMBERS = 4  # each member costs a pass at prediction, and a set of draws
FEW_ROWS = 500  # so few rows cannot tell candidates apart, and pooling more of them pays
_MOST_MEMBERS_FOR_FEW_ROWS = 8
_NEGLIGIBLE_WEIGHT = 1e-3  # of the heaviest; lighter candidates are not worth the time to compare
_LEAST_MEMBER_WEIGHT = 0.1  # of the heaviest; one that the stack hardly wants cannot stand in for others
_LEAST_GAIN = 0.005  # of the pool's expected error rate; a member that saves less is not worth its pass
_LEAST_RIVAL_WEIGHT = 0.1  # a rival is slower than a member
_LEAST_POOL_WEIGHT = 0.02  # the pool stays, for the rows that its rivals cannot serve

_LOG_FACTOR_SD = 0.1  # the members are calibrated already, so the pool needs only a small correction
_MOST_LOG_FACTOR = 1.0  # bounds the search, far outside that prior
_LOG_FACTOR_TOLERANCE = 1e-3  # finer than the members' own calibration


class Pool(NamedTuple):
    """The members' positions among the `candidates`, heaviest first, and their `weights`, which sum to one.

    The weights are known as well as Dirichlet(`concentration` × weights) says. `factor` multiplies every
    member's inverse temperature. `gain` is the pool's log score less that of the prevalence alone.
    """

    candidates: Ints
    weights: Floats
    concentration: float
    factor: float
    gain: float


def stack(
    probabilities: Floats,
    log_prevalence: Floats,
    labels: Ints,
    row_weights: Floats,
    prior: Floats,
) -> Pool:
    """Choose, weigh and calibrate the members of a linear pool.

    Args:
        probabilities: Each candidate's leave-one-out P(class | row), `(n_candidates, n_classes, n_rows)`.
        log_prevalence: The log P(class) that those used, `(n_classes, n_rows)`.
        labels: Each row's class, `(n_rows,)`.
        row_weights: How many rows each row counts for, `(n_rows,)`.
        prior: The candidates' positive prior weights, on any scale, `(n_candidates,)`.
    """
    label_probabilities = probabilities[:, labels, np.arange(len(labels))].astype(float)
    candidate_weights = _stacking_weights(label_probabilities, row_weights, prior / prior.sum())
    members, weights = _reduce(candidate_weights, probabilities, row_weights)
    return _calibrated_pool(members, weights, probabilities[members], log_prevalence, labels, row_weights)


def rival_weights(
    pooled: Floats, rivals: Floats, labels: Ints, row_weights: Floats, prior_odds: float
) -> Floats:
    """The weights `(n_rivals,)` that `rivals` earn beside the probabilities `pooled` `(n_classes, n_rows)`.

    The pool starts with `prior_odds` against all rivals together. A rival that earns little gets nothing.
    """
    label_probabilities = np.concatenate([pooled[None], rivals])[:, labels, np.arange(len(labels))].astype(
        float
    )
    weights = weights_beside(pooled, rivals, labels, row_weights, prior_odds)
    kept = np.where(weights[1:] >= _LEAST_RIVAL_WEIGHT, weights[1:], 0.0)
    total = min(1 - weights[0], 1 - _LEAST_POOL_WEIGHT)

    def log_loss(shares: Floats) -> float:
        together = np.append(1 - total, total * shares / shares.sum())
        return -float(row_weights @ np.log(together @ label_probabilities))

    if not kept.any():
        return kept
    heaviest = (np.arange(len(kept)) == kept.argmax()).astype(float)
    if row_weights.sum() > FEW_ROWS and log_loss(heaviest) < (1 + _LEAST_GAIN) * log_loss(kept):
        kept = heaviest
    return total * kept / kept.sum()


def weights_beside(
    pooled: Floats, rivals: Floats, labels: Ints, row_weights: Floats, prior_odds: float
) -> Floats:
    """The weights of the pool and then of every rival, however small. The arguments are as in `rival_weights`."""
    label_probabilities = np.concatenate([pooled[None], rivals])[:, labels, np.arange(len(labels))]
    prior = np.append(prior_odds, np.full(len(rivals), 1 / len(rivals)))
    return _stacking_weights(label_probabilities.astype(float), row_weights, prior / prior.sum())


def with_rivals(
    pool: Pool,
    probabilities: Floats,
    weights: Floats,
    log_prevalence: Floats,
    labels: Ints,
    row_weights: Floats,
) -> Pool:
    """`pool` with the last of the candidates added, under these `weights`. The rest is as in `stack`."""
    rivals = np.arange(len(probabilities) - len(weights), len(probabilities))
    members = np.append(pool.candidates, rivals[weights > 0])
    weights = np.append((1 - weights.sum()) * pool.weights, weights[weights > 0])
    order = np.argsort(-weights, kind="stable")[: np.count_nonzero(weights > 0)]
    members = members[order]
    return _calibrated_pool(
        members, weights[order], probabilities[members], log_prevalence, labels, row_weights
    )


def _calibrated_pool(
    members: Ints,
    weights: Floats,
    probabilities: Floats,
    log_prevalence: Floats,
    labels: Ints,
    row_weights: Floats,
) -> Pool:
    """`probabilities` are the members' own."""
    rows = np.arange(len(labels))
    label_probabilities = probabilities[:, labels, rows].astype(float)
    gain = float(row_weights @ (np.log(weights @ label_probabilities) - log_prevalence[labels, rows]))
    if len(members) == 1:
        return Pool(members, weights, _PRIOR_CONCENTRATION, 1.0, gain)
    factor = _common_factor(probabilities, weights, log_prevalence, labels, row_weights)
    return Pool(members, weights, _concentration(label_probabilities, weights, row_weights), factor, gain)


def _concentration(label_probabilities: Floats, weights: Floats, row_weights: Floats) -> float:
    """The Dirichlet concentration that leaves the pool's predictions as uncertain as the posterior does.

    By Laplace's approximation, the weights' variance along each principal direction of the rows'
    information is that of one multinomial trial, divided by 1 + prior concentration + information. A
    Dirichlet divides all by 1 + concentration. Directions count by how far they move the predictions.
    The information is discounted for luck as the scores are in stacking.
    """
    scores = np.sqrt(weights)[:, None] * (label_probabilities / (weights @ label_probabilities) - 1)
    information = np.linalg.eigvalsh((scores * row_weights) @ scores.T).clip(min=TINY)
    variances = 1 / (1 + _PRIOR_CONCENTRATION + information / _PRIOR_STRENGTH)
    return float(1 / np.average(variances, weights=information) - 1)


def _stacking_weights(label_probabilities: Floats, row_weights: Floats, prior: Floats) -> Floats:
    """The weights that maximise the pool's log score less `_PRIOR_STRENGTH` times KL(weights ‖ prior).

    This is stacking of predictive distributions (Yao, Vehtari, Simpson and Gelman, 2018) with an
    entropy penalty. The objective is strictly concave in the weights, so it has one maximum, and
    candidates that predict alike share their weight in the prior's proportions.
    `label_probabilities` `(n_candidates, n_rows)` are those of each row's own class.
    """
    from scipy.optimize import minimize  # slow to import

    def objective(roots: Floats) -> tuple[float, Floats]:
        # In the weights' square roots there is no constraint, and the penalty curves evenly.
        total = roots @ roots
        weights = roots**2 / total
        pooled = weights @ label_probabilities
        penalties = _PRIOR_STRENGTH * np.log(np.maximum(weights, np.finfo(float).tiny) / prior)
        value = weights @ penalties - row_weights @ np.log(pooled)
        slopes = penalties - label_probabilities @ (row_weights / pooled)
        return float(value), 2 * roots * (slopes - weights @ slopes) / total

    options = {"maxiter": _MOST_ITERATIONS, "ftol": _TOLERANCE}
    roots: Floats = minimize(objective, np.sqrt(prior), jac=True, method="L-BFGS-B", options=options).x
    return roots**2 / (roots @ roots)


def _reduce(weights: Floats, probabilities: Floats, row_weights: Floats) -> tuple[Ints, Floats]:
    """A few members, heaviest first, and the weights of the candidates that are nearest to each.

    This is scenario reduction by forward selection (Heitsch and Römisch, 2003): each step adds the
    member that most shortens the mean distance from a candidate to its nearest member. Keeping
    the heaviest candidates instead would keep near copies of one, and lose the stack's variety.
    """
    has_few_rows = row_weights.sum() <= FEW_ROWS
    max_members = _MOST_MEMBERS_FOR_FEW_ROWS if has_few_rows else _MOST_MEMBERS
    row_shares = (row_weights / row_weights.sum()).astype(np.float32)
    candidates = np.flatnonzero(weights > _NEGLIGIBLE_WEIGHT * weights.max())
    weights = weights[candidates] / weights[candidates].sum()
    probabilities = probabilities[candidates]

    pooled = np.tensordot(weights.astype(np.float32), probabilities, axes=1)
    error_rate = max(1 - float(pooled.max(axis=0) @ row_shares), 0.0)
    distances = _hellinger_distances(probabilities, row_shares)
    least_weight = _LEAST_MEMBER_WEIGHT * float(weights.max())
    if has_few_rows:  # one lucky row can then raise a candidate far above many that are as good
        least_weight = min(least_weight, float(np.median(weights)))
    eligible = np.flatnonzero(weights >= least_weight)

    members = [eligible[np.argmin(distances[eligible] @ weights)]]
    while len(members) < max_members:
        nearest = distances[members].min(axis=0)
        gains = np.maximum(nearest - distances[eligible], 0) @ weights
        if gains.max() <= _LEAST_GAIN * error_rate:
            break
        members.append(eligible[gains.argmax()])

    member_weights = np.bincount(distances[members].argmin(axis=0), weights)
    order = np.argsort(-member_weights, kind="stable")
    return candidates[members][order], member_weights[order]


def _hellinger_distances(probabilities: Floats, row_shares: Floats) -> Floats:
    """Σₖ (√pₖ - √qₖ)², averaged over rows, for each pair of candidates, `(n_candidates, n_candidates)`."""
    roots = np.sqrt(probabilities * row_shares).reshape(len(probabilities), -1)
    roots -= roots.mean(axis=0)  # or single precision would lose the small differences
    products = (roots @ roots.T).astype(float)
    squares = np.diagonal(products)
    distances: Floats = squares[:, None] + squares - 2 * products
    return distances.clip(min=0)


def _common_factor(
    probabilities: Floats,
    weights: Floats,
    log_prevalence: Floats,
    labels: Ints,
    row_weights: Floats,
) -> float:
    """The most probable factor on all the members' inverse temperatures, under a log-normal prior.

    A linear pool of calibrated members is underconfident (Ranjan and Gneiting, 2010).
    """
    from scipy.optimize import minimize_scalar  # slow to import

    log_likelihood = np.log(probabilities, dtype=float) - log_prevalence
    rows = np.arange(len(labels))

    def objective(log_factor: float) -> float:
        rescaled = softmax(np.exp(log_factor) * log_likelihood + log_prevalence, axis=1)
        pooled = weights @ rescaled[:, labels, rows]
        return float((log_factor / _LOG_FACTOR_SD) ** 2 / 2 - row_weights @ np.log(pooled))

    bounds = (-_MOST_LOG_FACTOR, _MOST_LOG_FACTOR)
    best = minimize_scalar(objective, bounds=bounds, options={"xatol": _LOG_FACTOR_TOLERANCE})
    return float(np.exp(best.x))
