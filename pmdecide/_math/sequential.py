"""The expected cost of taking each test next, and then acting as well as possible.

This is point-based value iteration (Pineau, Gordon and Thrun, 2003) on the sets of tests that are done. Z outcomes
of all tests are imagined for each row, equally many from each class. What one test adds to those before it is taken
to be independent of their results, given the class. That is exact for a shared covariance and for independent
features. Shapes use n for rows, A for actions, K for classes and T for tests.
"""

from collections.abc import Callable, Sequence
from functools import cache
from itertools import combinations

import numpy as np

from pmdecide._math.arrays import Floats
from pmdecide._math.kernels import backup, with_margins

type Done = frozenset[int]
"""The tests that have been taken."""

_MOST_TESTS_IN_EVERY_ORDER = 3
_N_BELIEFS = 6  # at which each later step is planned; a plan serves beliefs near its own nearly as well
_LEAST_PROBABILITY = 1e-100


def added_evidence(before: Floats, after: Floats) -> Floats:
    """P(outcome | class), `(n, K, Z)`, for a test that moves probabilities `(K, n, Z or 1)` to `(K, n, Z)`."""
    n_classes, n_rows, n_outcomes = after.shape
    odds = np.maximum(after, _LEAST_PROBABILITY) / np.maximum(before, _LEAST_PROBABILITY)
    odds /= odds.max(axis=0)
    return with_margins(
        odds, np.ones((n_classes, n_rows)), np.full((n_rows, n_outcomes), n_classes / n_outcomes)
    )


def risks_of_beliefs(beliefs: Floats, plans: Floats) -> Floats:
    """`(n, B)`, of one plan `(n, B, K)` for each belief."""
    return np.vecdot(beliefs, plans)


def worth_of_knowing(beliefs: Floats, costs: Floats) -> Floats:
    """What learning the class would save, `(n, B)`, at `beliefs` `(n, B, K)` under `costs` `(n, A, K)`."""
    return (costs @ beliefs.mT).min(axis=1) - np.matvec(beliefs, costs.min(axis=1))


def sets_to_plan(n_tests: int, by_merit: Callable[[], Sequence[int]]) -> set[Done]:
    """Every set of a few tests. Of more: each test, followed by the others in their order of merit."""
    tests = range(n_tests)
    if n_tests <= _MOST_TESTS_IN_EVERY_ORDER:
        return {frozenset(done) for size in range(1, n_tests + 1) for done in combinations(tests, size)}
    order = by_merit()
    return {frozenset([first, *order[:n_more]]) for first in tests for n_more in range(n_tests + 1)}


def risks_of_testing(
    present: Floats,
    costs: Floats,
    prices: Floats,
    planned: set[Done],
    probabilities: Callable[[Done], Floats],
) -> Floats:
    """The expected cost `(T, n)`, prices included, of taking each test next.

    Args:
        present: The rows' class probabilities, `(K, n)`.
        costs: Their costs, `(n, A, K)`.
        prices: Of the tests, `(T,)`.
        planned: The sets of tests that may be done. Each single test is one.
        probabilities: P(class | row) `(K, n, Z)` at the imagined outcomes of some tests; `(K, n, 1)` for none.
    """
    probabilities = cache(probabilities)
    nothing: Done = frozenset()

    def by_next_test(done: Done, beliefs: Floats) -> dict[int, Floats]:
        found = {}
        for test, price in enumerate(prices):
            if test not in done and done | {test} in planned:
                likelihoods = added_evidence(probabilities(done), probabilities(done | {test}))
                found[test] = price + backup(beliefs, likelihoods, plans(done | {test}))
        return found

    @cache
    def plans(done: Done) -> Floats:
        """`(n, G, K)`: each action, and the best way to go on testing from each of a few beliefs."""
        if len(done) == len(prices):
            return costs
        ratio = probabilities(done) / np.maximum(probabilities(nothing), _LEAST_PROBABILITY)
        cheapest = float(np.delete(prices, list(done)).min())
        beliefs = _open_beliefs(present[..., None] * ratio, costs, cheapest)
        rivals = np.array(list(by_next_test(done, beliefs).values()))
        best = risks_of_beliefs(beliefs, rivals).argmin(axis=0)
        return np.hstack([costs, np.take_along_axis(rivals, best[None, ..., None], axis=0)[0]])

    now = np.ascontiguousarray(present.T[:, None])
    return np.array([risks_of_beliefs(now, plan)[:, 0] for plan in by_next_test(nothing, now).values()])


def _open_beliefs(weights: Floats, costs: Floats, cheapest: float) -> Floats:
    """A spread `(n, B, K)` of those beliefs, in proportion to `weights` `(K, n, Z)`, at which a test might pay."""
    weights = weights + _LEAST_PROBABILITY
    beliefs = np.ascontiguousarray((weights / weights.sum(axis=0)).transpose(1, 2, 0))
    is_open = worth_of_knowing(beliefs, costs) > cheapest
    order = np.where(
        is_open, weights.argmax(axis=0) + weights.max(axis=0) / weights.sum(axis=0), np.inf
    ).argsort()
    ranks = (is_open.sum(axis=1, keepdims=True) * (np.arange(_N_BELIEFS) + 0.5) / _N_BELIEFS).astype(int)
    return np.take_along_axis(beliefs, np.take_along_axis(order, ranks, axis=1)[..., None], axis=1)
