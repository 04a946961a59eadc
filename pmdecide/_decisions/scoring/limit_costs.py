"""What each limit on a rate does, and what it costs."""

import numpy as np
import pandas as pd

from pmdecide._decisions.problem import Problem
from pmdecide._decisions.scoring.cases import Cases
from pmdecide._decisions.scoring.expected import Expected
from pmdecide._decisions.scoring.policies import Policies, interval_around
from pmdecide._math.arrays import Floats

_COLUMNS = ["limit", "rate", "rate_without", "rows", "surcharge", "cost", "cost_low", "cost_high"]


def limits_table(problem: Problem) -> pd.DataFrame:
    """The table that `Decisions.limits` describes."""
    rate_limits = problem.rate_limits
    limits = () if rate_limits is None else rate_limits.limits
    classes = problem.predictions.classes
    labels = [[problem.actions[limit.action] for limit in limits], [classes[limit.k] for limit in limits]]
    levels = [pd.Index(level, dtype=object, tupleize_cols=False) for level in labels]
    index = pd.MultiIndex.from_arrays(levels, names=["action", "class"])
    if rate_limits is None or problem.surcharges is None:
        return pd.DataFrame(index=index, columns=_COLUMNS, dtype=float)

    # A limit with no surcharge changes nothing. Solving again would show only the search's own slack.
    freed = [
        problem.limited_by(rate_limits.without(position)) if problem.surcharges[action, k] else problem
        for position, (action, k, _) in enumerate(limits)
    ]
    lines = []
    for limit, without, costs in zip(limits, freed, _extra_costs(problem, freed), strict=True):
        assert without.surcharges is not None
        rate = rate_limits.rate(limit, problem.surcharges, problem.prices)
        rate_without = rate_limits.rate(limit, without.surcharges, without.prices)
        n_rows = rate_limits.counts[limit.k].sum()
        lines.append(
            [limit.rate, rate, rate_without, n_rows, problem.surcharges[limit.action, limit.k], *costs]
        )
    return pd.DataFrame(lines, index, _COLUMNS)


def _extra_costs(problem: Problem, rivals: list[Problem]) -> Floats:
    """How much more the problem's mean risk is than each rival's, and the ends of its interval; `(J, 3)`."""
    if not problem.n_rows:
        return np.full((len(rivals), 3), np.nan)
    solutions = [problem, *rivals]
    policies = Policies(
        list(range(len(solutions))), [one.chosen for one in solutions], [None] * len(solutions)
    )
    tally = Expected.of(problem, Cases.of(problem).unlabelled(), policies, reweight=False).policy_costs()
    extra = tally.costs[0] - tally.costs[1:]
    return np.column_stack([extra, *interval_around(0.0 - tally.difference_draws[1:], extra)])
