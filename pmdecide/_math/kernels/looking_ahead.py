"""The loops behind the value of tests: balancing a table of outcomes, and looking one test ahead."""

import numpy as np

from pmdecide._math.arrays import Floats
from pmdecide._math.kernels.compiling import kernel

_MOST_SCALINGS = 50
_MARGIN_TOLERANCE = 1e-5
_FLOOR = 1e-100


@kernel
def with_margins(odds: Floats, by_class: Floats, by_outcome: Floats) -> Floats:
    """Joint tables `(n, K, Z)` with the odds ratios of `odds` `(K, n, Z)`, and margins `(K, n)` and `(n, Z)`.

    Calibrated or averaged probabilities do not quite average back to those that they started from.
    Iterative proportional fitting (Deming and Stephan, 1940) makes them. The classes' margin is met exactly.
    """
    n_classes, n_rows, n_outcomes = odds.shape
    tables = np.empty((n_rows, n_classes, n_outcomes))
    scale = np.empty(n_outcomes)
    for i in range(n_rows):
        table = tables[i]
        for k in range(n_classes):
            for z in range(n_outcomes):
                table[k, z] = max(odds[k, i, z], _FLOOR)
        for _ in range(_MOST_SCALINGS):
            scale[:] = _FLOOR**2
            for k in range(n_classes):
                for z in range(n_outcomes):
                    scale[z] += table[k, z]
            for z in range(n_outcomes):
                scale[z] = by_outcome[i, z] / scale[z]
            error = 0.0
            for k in range(n_classes):
                margin = _FLOOR**2
                for z in range(n_outcomes):
                    margin += table[k, z] * scale[z]
                for z in range(n_outcomes):
                    table[k, z] *= scale[z] * (by_class[k, i] / margin)
                error = max(error, abs(margin - by_class[k, i]))
            if error < _MARGIN_TOLERANCE:
                break
    return tables


@kernel
def backup(beliefs: Floats, likelihoods: Floats, plans: Floats) -> Floats:
    """For each belief, the plan that takes a test and then the best of `plans` for its outcome, `(n, B, K)`.

    A plan is its expected cost under each class. `beliefs` `(n, B, K)` are class probabilities, `likelihoods`
    `(n, K, Z)` are P(outcome | class), and `plans` is `(n, G, K)`.
    """
    n_rows, n_beliefs, n_classes = beliefs.shape
    n_outcomes = likelihoods.shape[2]
    result = np.zeros(beliefs.shape)
    risks = np.empty(n_outcomes)
    least = np.empty(n_outcomes)
    best = np.zeros(n_outcomes, np.int64)
    for i in range(n_rows):
        for b in range(n_beliefs):
            least[:] = np.inf
            for plan in range(plans.shape[1]):
                risks[:] = 0.0
                for k in range(n_classes):
                    weight = beliefs[i, b, k] * plans[i, plan, k]
                    chances = likelihoods[i, k]
                    for z in range(n_outcomes):
                        risks[z] += weight * chances[z]
                for z in range(n_outcomes):
                    is_better = risks[z] < least[z]
                    best[z] = plan if is_better else best[z]
                    least[z] = risks[z] if is_better else least[z]
            for k in range(n_classes):
                total = 0.0
                for z in range(n_outcomes):
                    total += likelihoods[i, k, z] * plans[i, best[z], k]
                result[i, b, k] = total
    return result
