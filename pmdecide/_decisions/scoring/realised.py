"""What policies cost on rows whose classes are known."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from pmdecide._decisions.constants import SEED
from pmdecide._decisions.policies import MINIMUM_ERROR, THIS_RULE, PolicyCosts, interval_around
from pmdecide._decisions.problem import Problem
from pmdecide._decisions.truth import Truth
from pmdecide._decisions.uncertain import DRAWS, resized_draws
from pmdecide._math.arrays import TINY, Floats, Ints
from pmdecide._math.bayes_rule import dirichlet_draws
from pmdecide._math.blocks import in_parallel
from pmdecide._math.risk import central_moments, risks_of, skewed_draws

# The prior's weight in rows, over all classes. For two classes it gives the flat prior on the prevalence.
_PSEUDO_ROWS = 2

# Only the commonest kinds of row get pseudo-rows, since each kind holds a whole table of costs.
_MOST_KINDS = 64

# With more classes, the sum of their errors is drawn at once. Each class is a policy too, so time would grow as K².
_MOST_CLASSES_DRAWN = 100

# Draws of the classes' means must be independent of the draws of their shares, which use `SEED`.
_SEED_OF_MEANS = SEED + 1


@dataclass(frozen=True, eq=False)
class _CostSample:
    """The costs whose mean is wanted.

    Attributes:
        observed: The cost `(m,)` of each labelled row.
        pseudo: The cost `(kinds, K)` of a pseudo-row of each kind and class.
        noise: Draws `(S,)` of what uncertain costs add to the mean.
    """

    observed: Floats
    pseudo: Floats
    noise: Floats

    def __sub__(self, other: Self) -> Self:
        return type(self)(
            observed=self.observed - other.observed,
            pseudo=self.pseudo - other.pseudo,
            noise=self.noise - other.noise,
        )


class _MeanCost(NamedTuple):
    """The estimate of a mean, draws `(S,)` of the population's mean, and draws of a new batch's mean."""

    estimate: float
    expected_draws: Floats
    batch_draws: Floats


class _RowKinds:
    """The commonest kinds of row. Rows are of one kind if both this rule and minimum error treat them alike.

    Attributes:
        actions: For each of the J policies, its action on each kind, `(kinds,)`; one number if it is constant.
    """

    def __init__(self, policies: list[Ints], n_actions: int) -> None:
        self._row_codes = policies[THIS_RULE] * n_actions + policies[MINIMUM_ERROR]
        frequencies = np.bincount(self._row_codes)
        commonest = np.argsort(-frequencies, kind="stable")[:_MOST_KINDS]
        self._codes = commonest[frequencies[commonest] > 0]
        self._frequencies = frequencies[self._codes]
        this_rule, minimum_error = np.divmod(self._codes, n_actions)
        self.actions = [this_rule, minimum_error, *range(n_actions)]

    def __len__(self) -> int:
        return len(self._codes)

    def means(self, values: Floats) -> Floats:
        """The mean `(kinds,)` of `values` `(m,)` over the rows of each kind."""
        totals = np.bincount(self._row_codes, weights=values)
        return totals[self._codes] / self._frequencies


class Realised:
    """The mean costs of J policies over m labelled rows.

    Intervals come from the Bayesian bootstrap (Rubin, 1981) within each class. Its first three moments
    have a closed form, so rows are never resampled.

    A costly mistake that these rows happen to lack must still widen the interval. So each class also
    has a little weight in pseudo-rows, which is spread evenly over the kinds of row.
    """

    def __init__(self, problem: Problem, policies: list[Ints], truth: Truth) -> None:
        n_actions, n_classes = problem.costs.fixed.shape
        self._problem = problem
        self._truth = truth
        self._policies = [actions[truth.rows] for actions in policies]
        self._kinds = _RowKinds(self._policies, n_actions)
        self._costs_by_kind = self._cost_tables_by_kind()
        self._pseudo_count = _PSEUDO_ROWS / n_classes
        self._class_sizes = truth.class_counts + self._pseudo_count
        self._share_draws = self._draw_shares()

    def policy_costs(self) -> PolicyCosts:
        """Each policy's mean cost, with draws of its expectation and of what a new batch realises."""
        truth = self._truth
        rule_costs = self._cost_sample(THIS_RULE)

        def score(policy: int) -> tuple[_MeanCost, Floats]:
            costs = self._cost_sample(policy)
            # Differences are taken row by row, so that what two policies have in common cancels.
            difference = self._bootstrap_mean(costs - rule_costs)
            return self._bootstrap_mean(costs), difference.expected_draws

        scores = in_parallel(score, range(len(self._policies)), self._problem.progress_label("Evaluating"))
        means, difference_draws = zip(*scores, strict=True)
        # Dependent rows count for less than one each, but the table still shows them all.
        total = max(float(truth.class_counts.sum()), len(truth.labels))
        counts = (
            truth.weights * total if truth.reweighted else truth.counts * (total / truth.class_counts.sum())
        )
        return PolicyCosts(
            costs=np.array([mean.estimate for mean in means]),
            expected_draws=np.array([mean.expected_draws for mean in means]),
            difference_draws=np.array(difference_draws),
            batch_draws=np.array([mean.batch_draws for mean in means]),
            table=self._rows_by_action_and_class(THIS_RULE, counts),
        )

    def promises(self) -> tuple[pd.Series, pd.DataFrame]:
        """The risk that the rule announced against the cost that it met: in all, and by action."""
        risks = risks_of(self._problem.risks, self._problem.chosen)[self._truth.rows]
        costs = self._cost_sample(THIS_RULE)
        return self._promise_in_all(risks, costs), self._promise_by_action(risks, costs.observed)

    def _promise_in_all(self, risks: Floats, costs: _CostSample) -> pd.Series:
        """The Series that `Evaluation.promise` describes, from each row's announced risk `(m,)`."""
        gaps = _CostSample(
            observed=costs.observed - risks,
            pseudo=costs.pseudo - self._kinds.means(risks)[:, None],
            noise=np.zeros(1),  # the promise and the outcome are both priced at the mean costs
        )
        gap = self._bootstrap_mean(gaps)
        gap_low, gap_high = interval_around(gap.expected_draws, gap.estimate)
        entries = {
            "promised": self._truth.weights @ risks,
            "realised": self._truth.weights @ costs.observed,
            "gap": gap.estimate,
            "gap_low": gap_low,
            "gap_high": gap_high,
        }
        return pd.Series(entries, dtype=float)

    def _promise_by_action(self, risks: Floats, costs: Floats) -> pd.DataFrame:
        """The table that `Evaluation.by_action` describes, from each row's risk and cost `(m,)`."""
        actions = self._problem.actions
        weights = self._truth.weights

        def total_by_action(values: Floats) -> np.ndarray:
            return np.bincount(self._policies[THIS_RULE], weights=values, minlength=len(actions))

        shares = total_by_action(weights)
        shares_or_nan = np.where(shares > 0, shares, np.nan)
        columns = {
            "share": shares,
            "promised": total_by_action(weights * risks) / shares_or_nan,
            "realised": total_by_action(weights * costs) / shares_or_nan,
        }
        return pd.DataFrame(columns, index=actions.rename("action"))

    def _cost_tables_by_kind(self) -> Floats:
        """The costs `(kinds, A, K)` of each kind of row. A cost that varies by row is at the kind's mean."""
        costs = self._problem.costs
        tables = np.tile(costs.fixed, (len(self._kinds), 1, 1))
        for (action, k), values in costs.by_row.items():
            tables[:, action, k] = self._kinds.means(values[self._truth.rows])
        return tables

    def _draw_shares(self) -> Floats:
        """Draws `(K, S)` of the population's prevalence: as stated, or else as learned from the labels."""
        if not self._truth.reweighted:
            return dirichlet_draws(self._class_sizes, DRAWS, np.random.default_rng(SEED))
        stated = self._problem.target_prevalence.draws
        if stated is None:
            stated = self._truth.shares[:, None]
        return resized_draws(stated, DRAWS)

    def _rows_by_action_and_class(self, policy: int, counts: Floats) -> Floats:
        """The total `(A, K)` of `counts` `(m,)`, by one policy's action and the true class."""
        n_actions, n_classes = self._problem.costs.fixed.shape
        cells = self._policies[policy] * n_classes + self._truth.labels
        totals = np.bincount(cells, weights=counts, minlength=n_actions * n_classes)
        return totals.reshape(n_actions, n_classes)

    def _cost_sample(self, policy: int) -> _CostSample:
        """What one policy costs on the labelled rows and on the pseudo-rows."""
        truth = self._truth
        observed = self._problem.costs.of(self._policies[policy], truth.labels, truth.rows)
        every_kind = np.arange(len(self._kinds))
        pseudo = self._costs_by_kind[every_kind, self._kinds.actions[policy]]
        return _CostSample(observed, pseudo, self._cost_noise(policy))

    def _cost_noise(self, policy: int) -> Floats:
        """Draws `(S,)` of what uncertain costs add to one policy's mean cost."""
        costs = self._problem.costs
        noise = np.zeros(DRAWS)
        if not costs.deviations:
            return noise
        counts = self._rows_by_action_and_class(policy, self._truth.counts)
        action_given_class = counts / np.maximum(self._truth.class_counts, TINY)
        for (action, k), deviations in costs.noise(DRAWS).items():
            noise += deviations * action_given_class[action, k] * self._share_draws[k]
        return noise

    def _bootstrap_mean(self, costs: _CostSample) -> _MeanCost:
        """The mean of `costs` in the population, and in a new batch of this size."""
        rng = np.random.default_rng(_SEED_OF_MEANS)  # the same for every policy
        estimate = float(self._truth.weights @ costs.observed)
        class_moments = self._class_moments(costs, about=estimate)

        # Each class's mean has the moments of a mean under Dirichlet weights.
        sizes = self._class_sizes
        variance, third_moment = central_moments(*class_moments)
        variance_of_mean = variance / (sizes + 1)
        third_moment_of_mean = 2 * third_moment / ((sizes + 1) * (sizes + 2))
        errors = self._weighted_errors(variance_of_mean, third_moment_of_mean, rng)
        expected = estimate + costs.noise + class_moments[0] @ self._share_draws + errors

        # A batch's mean strays from that as a mean of independent rows of all classes does.
        n_rows = self._truth.class_counts.sum()
        pooled_moments = class_moments @ self._share_draws.mean(axis=1)
        variance, third_moment = central_moments(*pooled_moments)
        batch_errors = skewed_draws(variance / n_rows, third_moment / n_rows**2, DRAWS, rng)
        return _MeanCost(estimate, expected, expected + batch_errors)

    def _weighted_errors(self, variance: Floats, third_moment: Floats, rng: np.random.Generator) -> Floats:
        """Draws `(S,)` of the sum of the classes' errors, which have these moments `(K,)`, times their shares."""
        shares = self._share_draws
        if len(shares) <= _MOST_CLASSES_DRAWN:
            return (shares * skewed_draws(variance, third_moment, DRAWS, rng)).sum(axis=0)
        variance_of_sum = np.einsum("k,ks,ks->s", variance, shares, shares)
        third_moment_of_sum = np.einsum("k,ks,ks,ks->s", third_moment, shares, shares, shares)
        return skewed_draws(variance_of_sum, third_moment_of_sum, 1, rng)[:, 0]

    def _class_moments(self, costs: _CostSample, about: float) -> Floats:
        """The first three moments `(3, K)` of the costs in each class, pseudo-rows included."""
        n_classes = len(self._class_sizes)
        centred = costs.observed - about
        centred_pseudo = costs.pseudo - about
        weighted_powers = self._truth.counts
        moments = []
        for power in (1, 2, 3):
            weighted_powers = weighted_powers * centred  # far quicker than `**` on many rows
            observed_total = np.bincount(self._truth.labels, weights=weighted_powers, minlength=n_classes)
            pseudo_total = self._pseudo_count * (centred_pseudo**power).mean(axis=0)
            moments.append((observed_total + pseudo_total) / self._class_sizes)
        return np.array(moments)
