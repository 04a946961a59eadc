"""What policies cost on rows whose classes are known."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from pmdecide._decisions.constants import SEED
from pmdecide._decisions.scoring.policies import THIS_RULE, Policies, PolicyCosts, interval_around
from pmdecide._decisions.scoring.rates import Rates
from pmdecide._decisions.scoring.truth import Truth
from pmdecide._decisions.uncertain import DRAWS
from pmdecide._math.arrays import TINY, Floats, Ints
from pmdecide._math.bayes_rule import dirichlet_draws
from pmdecide._math.blocks import in_parallel
from pmdecide._math.risk import central_moments, skewed_draws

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
    """The commonest kinds of row. Rows are of one kind if every policy treats them alike.

    Attributes:
        actions: For each of the J policies, its action on each kind, `(kinds,)`.
    """

    def __init__(self, policies: Policies, n_actions: int) -> None:
        self._row_codes = policies.varying[THIS_RULE]
        for actions in policies.varying[1:]:
            self._row_codes, _ = pd.factorize(self._row_codes * n_actions + actions, sort=True)
        frequencies = np.bincount(self._row_codes)
        commonest = np.argsort(-frequencies, kind="stable")[:_MOST_KINDS]
        self._codes = commonest[frequencies[commonest] > 0]
        self._frequencies = frequencies[self._codes]
        example = np.empty(len(frequencies), np.intp)
        example[self._row_codes] = np.arange(len(self._row_codes))
        self.actions = [actions[example[self._codes]] for actions in policies.actions]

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

    def __init__(self, truth: Truth, policies: Policies, progress_label: str | None = None) -> None:
        """The `policies` are for the rows of the `truth`."""
        self._truth = truth
        self._costs = truth.cases.costs
        self._progress_label = progress_label
        self._policies = policies
        self._actions = policies.actions
        n_actions, n_classes = self._costs.fixed.shape
        self._kinds = _RowKinds(policies, n_actions)
        self._costs_by_kind = self._cost_tables_by_kind()
        self._pseudo_count = _PSEUDO_ROWS / n_classes
        self._class_sizes = truth.class_counts + self._pseudo_count
        self._share_draws = self._draw_shares()

    @property
    def row_shares(self) -> Floats:
        """Each class's share `(K,)` of the rows at hand."""
        return self._truth.row_shares

    def take(self, kept: Ints, n_parts: int) -> Self:
        """The first policy on some of the rows, which are one of `n_parts`."""
        return type(self)(self._truth.take(kept), self._policies.first().take(kept))

    def masses(self) -> Floats:
        """The share of the population `(K, m)` that each row stands for in each class."""
        return self._truth.masses()

    def table(self, policy: int = THIS_RULE) -> Floats:
        """The share of the population `(A, K)` with each of a policy's actions and each class."""
        return self._totals(policy, self._truth.weights)

    def rates(self) -> Rates:
        """Of the first policy."""
        cases = self._truth.cases
        n_actions, n_classes = self._costs.fixed.shape
        cells = self._cells(THIS_RULE)
        class_rows, action_rows = (
            cases.effective_rows(cells, (n_actions, n_classes), axis) for axis in (0, 1)
        )
        return Rates.of(
            self._totals(THIS_RULE, cases.weights), class_rows, action_rows, self._truth.reweighting
        )

    def policy_costs(self) -> PolicyCosts:
        """Each policy's mean cost, with draws of its expectation and of what a new batch realises."""
        rule_costs = self._cost_sample(THIS_RULE)

        def score(policy: int) -> tuple[_MeanCost, Floats]:
            costs = self._cost_sample(policy)
            # Differences are taken row by row, so that what two policies have in common cancels.
            difference = self._bootstrap_mean(costs - rule_costs)
            return self._bootstrap_mean(costs), difference.expected_draws

        scores = in_parallel(score, range(len(self._policies)), self._progress_label)
        means, difference_draws = zip(*scores, strict=True)
        return PolicyCosts(
            costs=np.array([mean.estimate for mean in means]),
            expected_draws=np.array([mean.expected_draws for mean in means]),
            difference_draws=np.array(difference_draws),
            batch_draws=np.array([mean.batch_draws for mean in means]),
        )

    def joint_differences(self, tally: PolicyCosts) -> Floats:
        """The tally's draws `(J, S)` of differences, reordered so that the policies' errors go together as they do.

        Each keeps its own distribution, and a Gaussian copula joins them (Iman and Conover, 1982).
        """
        rule_costs = self._cost_sample(THIS_RULE)
        samples = [self._cost_sample(policy) - rule_costs for policy in range(len(self._policies))]
        influence = np.array([self._residuals(sample.observed) * self._truth.weights for sample in samples])
        groups = self._truth.cases.groups
        if groups is not None:
            influence = np.array([np.bincount(groups, by_row) for by_row in influence])
        pseudo = np.array([(sample.pseudo * self._truth.class_weights).ravel() for sample in samples])
        covariance = influence @ influence.T + self._pseudo_count / len(self._kinds) * pseudo @ pseudo.T
        covariance += np.cov([sample.noise for sample in samples])
        rng = np.random.default_rng(SEED)
        normals = rng.multivariate_normal(np.zeros(len(samples)), covariance, DRAWS, check_valid="ignore").T
        return np.take_along_axis(np.sort(tally.difference_draws), normals.argsort().argsort(), axis=1)

    def promises(self, risks: Floats, actions: pd.Index) -> tuple[pd.Series, pd.DataFrame]:
        """The `risks` `(m,)` that the rule announced against the cost that it met: in all, and by action."""
        costs = self._cost_sample(THIS_RULE)
        return self._promise_in_all(risks, costs), self._promise_by_action(risks, costs.observed, actions)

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

    def _promise_by_action(self, risks: Floats, costs: Floats, actions: pd.Index) -> pd.DataFrame:
        """The table that `Evaluation.by_action` describes, from each row's risk and cost `(m,)`."""
        weights = self._truth.weights

        def total_by_action(values: Floats) -> np.ndarray:
            return np.bincount(self._actions[THIS_RULE], weights=values, minlength=len(actions))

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
        tables = np.tile(self._costs.fixed, (len(self._kinds), 1, 1))
        for (action, k), values in self._costs.by_row.items():
            tables[:, action, k] = self._kinds.means(values)
        return tables

    def _draw_shares(self) -> Floats:
        """Draws `(K, S)` of the population's prevalence: as stated, or else as learned from the labels."""
        own_shares = dirichlet_draws(self._class_sizes, DRAWS, np.random.default_rng(SEED))
        reweighting = self._truth.reweighting
        return own_shares if reweighting is None else reweighting.share_draws(own_shares, DRAWS)

    def _cells(self, policy: int) -> Ints:
        """Each row's flat position `(m,)` in a table by one policy's action and the true class."""
        return self._actions[policy] * len(self._class_sizes) + self._truth.labels

    def _totals(self, policy: int, values: Floats) -> Floats:
        """The total `(A, K)` of `values` `(m,)`, by one policy's action and the true class."""
        table = self._costs.fixed
        return np.bincount(self._cells(policy), values, table.size).reshape(table.shape).astype(float)

    def _cost_sample(self, policy: int) -> _CostSample:
        """What one policy costs on the labelled rows and on the pseudo-rows."""
        observed = self._costs.of(self._actions[policy], self._truth.labels)
        every_kind = np.arange(len(self._kinds))
        pseudo = self._costs_by_kind[every_kind, self._kinds.actions[policy]]
        paid = self._policies.paid_by(policy)
        if paid is not None:
            observed = observed + paid
            pseudo = pseudo + self._kinds.means(paid)[:, None]
        return _CostSample(observed, pseudo, self._cost_noise(policy))

    def _cost_noise(self, policy: int) -> Floats:
        """Draws `(S,)` of what uncertain costs add to one policy's mean cost."""
        truth = self._truth
        noise = np.zeros(DRAWS)
        for action, k, draws, scale in self._costs.noise(DRAWS):
            in_cell = (self._actions[policy] == action) & (truth.labels == k)
            total = truth.counts @ (in_cell if scale is None else in_cell * scale)
            noise += draws * total / max(truth.class_counts[k], TINY) * self._share_draws[k]
        return noise

    def _residuals(self, costs: Floats) -> Floats:
        """`costs` `(m,)` less their mean; or less their class's, where the classes' shares are given."""
        truth = self._truth
        if not truth.has_fixed_shares:
            return costs - truth.weights @ costs
        class_totals = np.bincount(truth.labels, truth.counts * costs, len(truth.class_counts))
        return costs - (class_totals / (truth.class_counts + TINY))[truth.labels]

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
        between_classes = class_moments[0] @ self._share_draws
        inflation = self._inflation(costs)
        if not self._truth.has_fixed_shares:
            between_classes += (inflation - 1) * (between_classes - between_classes.mean())
        expected = estimate + costs.noise + between_classes + inflation * errors

        # A batch's mean strays from that as a mean of independent rows of all classes does.
        n_rows = self._truth.class_counts.sum()
        pooled_moments = class_moments @ self._share_draws.mean(axis=1)
        variance, third_moment = central_moments(*pooled_moments)
        batch_errors = skewed_draws(variance / n_rows, third_moment / n_rows**2, DRAWS, rng)
        return _MeanCost(estimate, expected, expected + inflation * batch_errors)

    def _inflation(self, costs: _CostSample) -> float:
        """What weights and groups multiply the standard error of the mean by."""
        cases = self._truth.cases
        if cases.are_independent:
            return 1.0
        return np.sqrt(cases.design_effect(self._residuals(costs.observed), self._truth.weights))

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
