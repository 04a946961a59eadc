"""Whether a rule still costs what it promised when it was frozen."""

from dataclasses import replace

import numpy as np
import pandas as pd

from pmdecide._decisions.problem import Problem
from pmdecide._decisions.scoring.cases import Cases
from pmdecide._decisions.scoring.policies import THIS_RULE, Policies, interval_around
from pmdecide._decisions.scoring.scorecard import Scorecard
from pmdecide._math.intervals import NORMAL_QUANTILE, Interval
from pmdecide._math.risk import risks_of


def mean_cost(problem: Problem, cases: Cases, reweight: bool) -> Interval:
    """In the long run, with uncertain costs at their means: they are the same then as now."""
    certain = replace(cases, costs=replace(cases.costs, deviations=()))
    scorecard = Scorecard(problem, certain, Policies.of(problem).first(), reweight)
    cost = scorecard.tally.costs[THIS_RULE]
    low, high = interval_around(scorecard.tally.expected_draws[THIS_RULE], cost)
    if scorecard.basis != "model" or scorecard.reweighted:
        return Interval(cost, low, high)
    # That interval is of these very rows, and other batches have others.
    risks = risks_of(problem.risks, problem.chosen)
    spread = risks.std(ddof=1) if len(risks) > 1 else np.inf
    luck = NORMAL_QUANTILE * spread / np.sqrt(len(risks))
    return Interval(cost, cost - np.hypot(cost - low, luck), cost + np.hypot(high - cost, luck))


def against_promise(now: Interval, promised: Interval) -> pd.Series:
    """The Series that `Evaluation.since_frozen` describes."""
    gap = now.estimate - promised.estimate
    entries = {
        "promised": promised.estimate,
        "cost": now.estimate,
        "gap": gap,
        "gap_low": gap - np.hypot(now.estimate - now.low, promised.high - promised.estimate),
        "gap_high": gap + np.hypot(now.high - now.estimate, promised.estimate - promised.low),
    }
    return pd.Series(entries, dtype=float)
