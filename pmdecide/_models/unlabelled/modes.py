"""Finding the right one of the many modes that unlabelled rows give a posterior."""

import numpy as np

from pmdecide._math.arrays import CovarianceType, Floats
from pmdecide._models.gaussian.member_spec import MemberSpec
from pmdecide._models.gaussian.priors import PooledPrior
from pmdecide._models.gaussian.statistics import Effort
from pmdecide._models.unlabelled.em import Evidence, Totals

_POWER_STEP = 4.0  # from one power to the next; the mode moves little enough to be followed
EFFORT_ON_THE_WAY = Effort(10, 2e-2)
_EFFORT_AT_THE_END = Effort(40, 5e-3)
# A few labels cannot place a class's own covariance, but they can place these simpler models.
_GUIDES: tuple[tuple[CovarianceType, PooledPrior], ...] = (
    ("shared", PooledPrior(1.0, 30.0)),
    ("diagonal", PooledPrior(0.0, 30.0)),
)


def mode_at(evidence: Evidence, power: float, trusted: bool) -> Totals:
    """A model that is `trusted` to be right seeks its best mode. Any other stays with the labels' own."""
    if not trusted:
        return _annealed(evidence, power)
    mode = best_mode(evidence, guided_starts(evidence))
    return mode if power == 1 else evidence.climb(mode, power, EFFORT_ON_THE_WAY)


def _annealed(evidence: Evidence, power: float) -> Totals:
    """The mode that the labelled rows lead to, as the unlabelled ones rise from their weight to `power`.

    This is the continuation of Corduneanu and Jaakkola (2002).
    """
    totals = evidence.labelled_totals
    rung = evidence.balancing_power
    while rung < power:
        totals = evidence.climb(totals, rung, EFFORT_ON_THE_WAY)
        rung *= _POWER_STEP
    return evidence.climb(totals, power, EFFORT_ON_THE_WAY)


def guided_starts(evidence: Evidence) -> list[Floats]:
    """The unlabelled rows' responsibilities `(K, n)` under each of some simple models."""
    starts = []
    for covariance_type, prior in _GUIDES:
        if covariance_type == "shared" and not evidence.spec.correlated:
            continue
        guide = evidence.under(MemberSpec(covariance_type, evidence.spec.design, prior))
        starts.append(guide.expectation(_annealed(guide, 1.0)).responsibilities)
    return starts


def best_mode(evidence: Evidence, starts: list[Floats]) -> Totals:
    """At full power: the likeliest of the modes that annealing and the `guided_starts` lead to."""
    modes = [_annealed(evidence, 1.0)]
    modes += [evidence.climb(_given(evidence, start), 1.0, EFFORT_ON_THE_WAY) for start in starts]
    modes = [_renamed(evidence, mode) for mode in modes]
    return evidence.climb(max(modes, key=evidence.log_likelihood_of_all), 1.0, _EFFORT_AT_THE_END)


def _given(evidence: Evidence, responsibilities: Floats) -> Totals:
    expectation = evidence.expectation(evidence.labelled_totals)
    return evidence.maximisation(expectation._replace(responsibilities=responsibilities), 1.0)


def _renamed(evidence: Evidence, totals: Totals) -> Totals:
    """With the clusters dealt out to the classes as the labelled rows like best. EM cannot swap two."""
    from scipy.optimize import linear_sum_assignment  # slow to import

    _, clusters = linear_sum_assignment(evidence.labelled_log_likelihoods(totals), maximize=True)
    if (clusters == np.arange(len(clusters))).all():
        return totals
    swapped = _given(evidence, evidence.expectation(totals).responsibilities[clusters])
    return evidence.climb(swapped, 1.0, EFFORT_ON_THE_WAY)
