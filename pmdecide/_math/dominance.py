"""Where among all class probabilities each action is best."""

import numpy as np

from pmdecide._math.arrays import Bools, Floats

_NARROWEST = 1e-9


def best_ranges(costs: Floats) -> tuple[Floats, Floats]:
    """For `costs` `(A, 2)`, the range of the second class's probability in which each action is chosen.

    Both ends are NaN for an action that at most ties.
    """
    extra = costs[:, None] - costs  # of each action over each other
    start, slope = extra[..., 0], extra[..., 1] - extra[..., 0]
    crossing = np.divide(-start, slope, out=np.zeros_like(start), where=slope != 0)
    low = np.where(slope < 0, crossing, 0.0).max(axis=1) + 0.0
    high = np.where(slope > 0, crossing, 1.0).min(axis=1)
    earlier = np.tri(len(costs), k=-1, dtype=bool)
    beaten = ((slope == 0) & ((start > 0) | ((start == 0) & earlier))).any(axis=1)
    never = beaten | (high - low <= 1e-12 * np.abs(high))
    return np.where(never, np.nan, low), np.where(never, np.nan, high)


def never_best(costs: Floats) -> Bools:
    """Which actions of `costs` `(A, K)` at most tie, whatever the class probabilities."""
    n_actions, n_classes = costs.shape
    if n_classes == 2:
        return np.isnan(best_ranges(costs)[0])
    from scipy.optimize import linprog

    never = np.zeros(n_actions, bool)
    for action, own in enumerate(costs):
        extra = own - costs
        same = ~extra.any(axis=1)
        extra = extra[~same]
        if same[:action].any():
            never[action] = True
        elif not (extra < 0).all(axis=0).any():
            # The widest margin by which the action can beat all the others.
            extra /= np.abs(extra).max(axis=1, keepdims=True)
            widest = linprog(
                np.append(np.zeros(n_classes), -1.0),
                np.column_stack([extra, np.ones(len(extra))]),
                np.zeros(len(extra)),
                [np.append(np.ones(n_classes), 0.0)],
                [1.0],
            )
            never[action] = not widest.success or -widest.fun <= _NARROWEST
    return never
