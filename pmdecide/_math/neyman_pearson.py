"""The cheapest rule whose rates P(action | class) keep to limits.

By the lemma of Neyman and Pearson (1933), it is the Bayes rule under costs with a surcharge on each limited
pair of action and class. The surcharges are order statistics of rows that the model has not seen, as in the
umbrella algorithm of Tong, Feng and Li (2018).
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from scipy import special

from pmdecide._math.arrays import TINY, Floats
from pmdecide._math.risk import first_least

_CLEARANCE = 1e-9  # of a risk; the row that sets a surcharge must lose the action, and not tie
_GREATEST_SURCHARGE = 1e20  # times the risks; a row that needs more was given no chance of its class

# Limits and capacities bid against each other, in ever smaller steps. Overbidding a little ends that.
_OVERBID_GROWTH = 4
_MOST_OVERBID = 0.01
_MOST_ROUNDS = 200


class Quota(NamedTuple):
    """The rows of class `k` that take an `action` may count for no more than `allowed`."""

    action: int
    k: int
    allowed: float


def rows_needed(rate: float, doubt: float) -> int:
    """The fewest rows that, if none has the event, show its probability to be below `rate` but for `doubt`."""
    return 0 if rate >= 1 else int(np.ceil(np.log(doubt) / np.log1p(-rate)))


def allowed_count(n_rows: float, rate: float, doubt: float) -> float:
    """The count at which the upper bound of Clopper and Pearson (1934) is `rate`. The rows must be enough."""
    return n_rows if rate >= 1 else max(float(special.bdtrik(doubt, n_rows, rate)), 0.0)


def least_surcharges(
    risks: Floats,
    probabilities: Floats,
    counts: Floats,
    quotas: Sequence[Quota],
    prices_under: Callable[[Floats], Floats],
) -> Floats | None:
    """The surcharges `(A, K)` that just keep the rows to the `quotas`; None if there are none.

    Each in turn is set as low as the others allow, which is coordinate ascent on the Lagrangian dual.

    Args:
        risks: Of each action in each of m rows, `(A, m)`.
        probabilities: Those rows' class probabilities, `(K, m)`.
        counts: What each row counts for in each class, `(K, m)`.
        quotas: At most one for each action and class.
        prices_under: The price `(A,)` of a place in each action, under some surcharges.
    """
    scale = np.abs(risks).max(initial=TINY)
    surcharges: Floats = np.zeros((len(risks), len(probabilities)))
    prices = prices_under(surcharges)
    members = {quota.k: np.flatnonzero(counts[quota.k]) for quota in quotas}
    by_class = {k: (risks[:, rows], probabilities[:, rows], counts[k, rows]) for k, rows in members.items()}

    def charged(k: int) -> Floats:
        class_risks, class_probabilities, _ = by_class[k]
        return class_risks + surcharges @ class_probabilities + prices[:, None]

    def is_kept(quota: Quota) -> bool:
        *_, class_counts = by_class[quota.k]
        return bool(class_counts @ (first_least(charged(quota.k)) == quota.action) <= quota.allowed)

    def without_idle_quotas(found: Floats) -> Floats:
        """A quota that ends with no surcharge may have bid the others up on the way."""
        nonlocal surcharges, prices
        binding = [quota for quota in quotas if found[quota.action, quota.k] > 0]
        if not 0 < len(binding) < len(quotas):
            return found
        lower = least_surcharges(risks, probabilities, counts, binding, prices_under)
        if lower is None:
            return found
        surcharges = lower
        prices = prices_under(lower)
        return lower if all(map(is_kept, quotas)) else found

    overbid = _CLEARANCE
    for round_number in range(_MOST_ROUNDS):
        earlier = surcharges.copy()
        for quota in quotas:
            action, k, _ = quota
            _, class_probabilities, class_counts = by_class[k]
            surcharges[action, k] = 0.0
            least = _least_surcharge(charged(k), class_probabilities[k], class_counts, quota, scale)
            if least > _GREATEST_SURCHARGE * scale:
                return None
            surcharges[action, k] = least * (1 + overbid)
        prices = prices_under(surcharges)
        has_settled = round_number > 0 and (surcharges >= earlier * (1 - overbid)).all()
        if has_settled and all(map(is_kept, quotas)):
            return without_idle_quotas(surcharges)
        overbid = min(overbid * _OVERBID_GROWTH, _MOST_OVERBID)
    return None


def _least_surcharge(risks: Floats, probability: Floats, counts: Floats, quota: Quota, scale: float) -> float:
    """For m rows of the quota's class, which have this `probability` `(m,)` of it."""
    best_other = np.delete(risks, quota.action, axis=0).min(axis=0, initial=np.inf)
    leads = best_other - risks[quota.action]
    takers = np.flatnonzero(leads > -_CLEARANCE * scale)
    clearance = _CLEARANCE * np.abs(risks[quota.action, takers]) + _CLEARANCE**2 * scale
    with np.errstate(divide="ignore", over="ignore"):
        giving_up = (leads[takers] + clearance) / np.maximum(probability[takers], TINY)
    keenest_first = np.argsort(-giving_up)
    is_beyond = counts[takers[keenest_first]].cumsum() > quota.allowed
    return max(float(giving_up[keenest_first[is_beyond.argmax()]]), 0.0) if is_beyond.any() else 0.0
