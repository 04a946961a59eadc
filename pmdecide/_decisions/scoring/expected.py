"""What the model expects policies to cost, on rows whose classes are not all known."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from pmdecide._data.levels import MISSING
from pmdecide._decisions.constants import SEED
from pmdecide._decisions.prevalence import TargetPrevalence, sample_size, some_rows
from pmdecide._decisions.problem import Problem
from pmdecide._decisions.scoring.cases import Cases
from pmdecide._decisions.scoring.policies import THIS_RULE, Policies, PolicyCosts
from pmdecide._decisions.scoring.rates import Rates
from pmdecide._decisions.scoring.reweighting import Reweighting
from pmdecide._decisions.uncertain import DRAWS, resized_draws
from pmdecide._math.arrays import TINY, Floats, Ints
from pmdecide._math.blocks import for_blocks, in_parallel, slices
from pmdecide._math.risk import Deviation, central_moments, risks_of, skewed_draws

# Draws are thinned to about this many probabilities in all, which take 80 MB in single precision.
_MOST_DRAWN_PROBABILITIES = 2 * 10**7
_LEAST_ROWS_OF_A_PART = 50


@dataclass(frozen=True, eq=False)
class Expected:
    """The costs of J policies on m cases, each of which belongs to each class in part.

    Those parts are the `memberships` `(K, m)`: a row's class probabilities, or its label if it has one. To
    reweight the rows to a stated population, the memberships are taken under the rows' own prevalence, which
    is estimated. Each class is then weighted to its stated share, just as labelled rows would be.

    Attributes:
        row_prevalence: The prevalence that the memberships assume.
        is_sample: Whether the rows stand for a population, and not for themselves.
        most_rows: How many of them are drawn for.
    """

    problem: Problem
    cases: Cases
    policies: Policies
    memberships: Floats
    row_prevalence: TargetPrevalence
    reweighting: Reweighting | None
    is_sample: bool
    most_rows: int

    @classmethod
    def of(cls, problem: Problem, cases: Cases, policies: Policies, reweight: bool) -> Self:
        """The `policies` are for the rows of the `cases`."""
        row_prevalence = problem.target_prevalence
        probabilities = problem.probabilities
        has_labels = bool((cases.labels >= 0).any())
        # A stated prevalence is the population's. Missing labels follow that of the rows at hand.
        if reweight or (has_labels and row_prevalence.source == "stated"):
            row_prevalence = _own_prevalence(problem, cases)
            probabilities = problem.predictions.probabilities(row_prevalence.shares)
        memberships = _with_labels(probabilities[:, cases.rows], cases.labels, len(cases.classes))
        row_shares = memberships @ cases.weights / cases.weights.sum()
        reweighting = Reweighting.of(problem.target_prevalence, row_shares) if reweight else None
        is_sample = reweight or has_labels
        most_rows = sample_size(len(cases.classes))
        return cls(problem, cases, policies, memberships, row_prevalence, reweighting, is_sample, most_rows)

    def take(self, kept: Ints, n_parts: int) -> Self:
        """The first policy on some of the rows, which are one of `n_parts`."""
        return replace(
            self,
            cases=self.cases.take(kept),
            policies=self.policies.first().take(kept),
            memberships=self.memberships[:, kept],
            reweighting=self.reweighting and self.reweighting.for_a_part(),
            most_rows=max(self.most_rows // n_parts, _LEAST_ROWS_OF_A_PART),
        )

    @cached_property
    def row_shares(self) -> Floats:
        """Each class's share `(K,)` of the rows at hand."""
        return self.memberships @ self.cases.weights / self.cases.weights.sum()

    @cached_property
    def _class_weights(self) -> Floats:
        """The share of the population `(K,)` that a unit of weight in each class stands for."""
        factors = np.ones(len(self.row_shares)) if self.reweighting is None else self.reweighting.factors
        return factors / (factors @ self.row_shares * self.cases.weights.sum())

    def masses(self, rows: slice = slice(None)) -> Floats:
        """The share of the population `(K, rows)` that each row stands for in each class."""
        return self.memberships[:, rows] * self._class_weights[:, None] * self.cases.weights[rows]

    def table(self, policy: int = THIS_RULE) -> Floats:
        """The share of the population `(A, K)` with each of a policy's actions and each class."""
        return self._totals(policy) * self._class_weights

    def _totals(self, policy: int) -> Floats:
        """The expected weight `(A, K)` with each of a policy's actions and each class, before any reweighting."""
        actions = self.policies.actions[policy]
        n_actions = len(self.problem.actions)
        return np.transpose(
            [np.bincount(actions, part * self.cases.weights, n_actions) for part in self.memberships]
        )

    def rates(self) -> Rates:
        """Of the first policy."""
        totals = self._totals(THIS_RULE)
        shares = totals / totals.sum()
        # A calibrated model's rates are known no better than the rows that calibrated it show them.
        n_rows = self.problem.predictions.calibrating_rows or np.inf
        sizes = []
        for axis, drawn_rows in enumerate(self._rows_behind_drawn_rates()):
            share = shares.sum(axis=axis, keepdims=True) + TINY
            size = 1 / (1 / drawn_rows + 1 / (n_rows * share) + TINY)
            sizes.append(np.minimum(size, self.cases.n_independent * share) if self.is_sample else size)
        class_rows, action_rows = sizes
        return Rates.of(totals, class_rows, action_rows, self.reweighting)

    def _rows_behind_drawn_rates(self) -> Floats:
        """The rows `(2, A, K)` whose binomial variance is that of the draws of P(action | class), and the reverse."""
        n_actions = len(self.problem.actions)
        takes = self.policies.varying[THIS_RULE][self._sample] == np.arange(n_actions)[:, None]
        drawn = self._membership_draws
        takes = takes.astype(drawn.dtype)
        action_totals = (takes @ drawn.sum(axis=0)).astype(float)
        rows = np.empty((2, n_actions, len(drawn)))
        for k, class_draws in enumerate(drawn):
            totals = (takes @ class_draws).astype(float)
            for axis, whole in enumerate([totals.sum(axis=0), action_totals]):
                rates = (totals / (whole + TINY)).clip(0, 1)
                mean = rates.mean(axis=1)
                rows[axis, :, k] = (mean * (1 - mean) + np.sqrt(TINY)) / (rates.var(axis=1) + TINY)
        return rows

    def joint_differences(self, tally: PolicyCosts) -> Floats:
        """Draws `(J, S)` of each policy's cost less the first's, in which their errors go together."""
        return tally.difference_draws

    def policy_costs(self) -> PolicyCosts:
        """Each policy's mean cost, with draws of its expectation and of what a batch realises."""
        n_rows = self.cases.n_independent
        rng = np.random.default_rng(SEED + 1)
        costs, variance, third_moment = self._cost_moments()
        errors = self._estimation_errors()
        n_calibrating = self.problem.predictions.calibrating_rows
        if n_calibrating is not None:
            # A calibrated model is wrong in its details, which its draws cannot show. It keeps a promise
            # only as closely as the cost of the rows that calibrated it was known.
            errors -= errors.mean(axis=1, keepdims=True)
            sd = np.sqrt(variance.clip(min=0) / n_calibrating)
            errors += sd[:, None] * rng.standard_normal(errors.shape[1])
        expected = costs[:, None] + errors
        batch_errors = skewed_draws(variance / n_rows, third_moment / n_rows**2, DRAWS, rng)
        return PolicyCosts(
            costs=costs,
            expected_draws=expected,
            difference_draws=expected - expected[THIS_RULE],
            batch_draws=resized_draws(expected, DRAWS) + batch_errors,
        )

    def _cost_moments(self) -> tuple[Floats, Floats, Floats]:
        """The mean, the variance and the third central moment of one row's cost, each `(J,)`."""
        blocks = slices(len(self.cases), self.problem.rows_per_risk_block())
        mean, second, third = np.sum(list(in_parallel(self._moments_of_block, blocks)), axis=0)
        if self.is_sample:  # a batch has other rows of the population, so moments are about its mean
            second, third = central_moments(mean, second, third)
        for policy, paid in enumerate(self.policies.paid):
            if paid is not None:
                mean[policy] += self.masses().sum(axis=0) @ paid
        return mean, second, third

    def _moments_of_block(self, rows: slice) -> Floats:
        """What these rows add to the first three moments of each policy's cost, `(3, J)`."""
        masses = self.masses(rows)
        row_masses = masses.sum(axis=0)
        masses /= row_masses + TINY
        mean, second, third = (self.cases.costs.risks(masses, rows, power) for power in (1, 2, 3))
        if not self.is_sample:  # a batch has these very rows, so moments are about each row's mean
            second, third = central_moments(mean, second, third)
        return np.array([self._total_by_policy(moment, rows, row_masses) for moment in (mean, second, third)])

    def _total_by_policy(self, values: Floats, rows: slice, row_masses: Floats) -> Floats:
        """The weighted sum `(J,)` of `values` `(A, rows)` at the actions that each policy takes."""
        varying = [risks_of(values, actions[rows]) @ row_masses for actions in self.policies.varying]
        return np.append(varying, values[: self.policies.n_constant] @ row_masses)

    def _estimation_errors(self) -> Floats:
        """Draws `(J, S)` of how far each policy's expected cost may be from its estimate.

        They come from a sample of the rows, and cover the parameters, the prevalence and uncertain costs.
        """
        sample = self._sample
        kept = self._kept_draws
        noise = self.cases.costs.noise(self.problem.n_draws, sample)
        deviations = [deviation._replace(draws=deviation.draws[kept]) for deviation in noise]
        drawn = self._mean_costs(self._membership_draws, self.reweighting, kept, deviations)

        at_the_mean = self.reweighting and replace(self.reweighting, draws=self.reweighting.factors[:, None])
        memberships = (self.memberships[:, sample] * self._sample_weights)[..., None]
        return drawn - self._mean_costs(memberships, at_the_mean, kept[:1], [])

    @cached_property
    def _sample(self) -> Ints:
        """The positions, among the cases, of the rows that are drawn for."""
        return some_rows(len(self.cases), self.most_rows)

    @property
    def _sample_weights(self) -> Floats:
        weights = self.cases.weights[self._sample]
        return weights / weights.mean()

    @cached_property
    def _kept_draws(self) -> Ints:
        """The positions `(S,)` of the problem's draws to use.

        Few draws are repeated, to give the bootstrap room, and many are thinned to fit in memory.
        """
        n_available = self.problem.n_draws
        n_wanted = max(n_available, DRAWS) if self.is_sample else n_available
        n_probabilities = len(self.row_shares) * len(self._sample) * n_wanted
        stride = math.ceil(n_probabilities / _MOST_DRAWN_PROBABILITIES)
        return np.arange(0, n_wanted, stride) % n_available

    @cached_property
    def _membership_draws(self) -> Floats:
        """The sample's memberships times their weights, `(K, rows, S)`, in each of the kept draws."""
        problem = self.problem
        sample = self._sample
        rows = np.arange(problem.n_rows)[self.cases.rows][sample]
        weights = self._sample_weights
        n_classes = len(self.row_shares)
        # A single draw is the estimate itself, and must cancel it exactly.
        precision = np.float32 if problem.n_draws > 1 else np.float64
        memberships = np.empty((n_classes, len(rows), len(self._kept_draws)), precision)

        def fill(block: slice) -> None:
            draws = problem.probability_draws(rows[block], joint=True, prevalence=self.row_prevalence)
            labels = self.cases.labels[sample[block]]
            memberships[:, block] = _with_labels(draws.take(self._kept_draws, axis=-1), labels, n_classes)
            memberships[:, block] *= weights[block, None].astype(precision)

        fill(slice(0, 1))  # draws the parameters once, before the threads ask for them
        for_blocks(fill, len(rows), problem.rows_per_draw_block())
        if self.is_sample:
            # A Bayesian bootstrap of the rows (Rubin, 1981). Its weights are pulled toward one, so that the
            # sample varies only as much as all rows would.
            shrinkage = math.sqrt(weights.sum() ** 2 / (weights @ weights) / self.cases.n_independent)
            exponentials = np.random.default_rng(SEED).standard_exponential(memberships.shape[1:], np.float32)
            memberships *= 1 + shrinkage * (exponentials - 1)
        return memberships

    def _mean_costs(
        self, memberships: Floats, reweighting: Reweighting | None, kept: Ints, deviations: list[Deviation]
    ) -> Floats:
        """Each policy's mean cost `(J, S)` on the sample, whose weighted `memberships` are `(K, rows, S)`."""
        class_totals = np.maximum(memberships.sum(axis=1, dtype=float), TINY)
        shares = class_totals / class_totals.sum(axis=0)
        if reweighting is not None:
            shares = reweighting.share_draws(shares, self.problem.n_draws, kept)

        sample = self._sample
        actions = np.array([policy[sample] for policy in self.policies.actions])
        means = np.zeros((len(actions), memberships.shape[-1]))
        for k, class_memberships in enumerate(memberships):
            masses = class_memberships * (shares[k] / class_totals[k])
            means += self.cases.costs.of(actions, np.array(k), sample) @ masses
            for action, noisy_class, draws, scale in deviations:
                if noisy_class == k:
                    in_cell = (actions == action) * (1.0 if scale is None else scale)
                    means += (in_cell @ masses) * draws
        return means


def _own_prevalence(problem: Problem, cases: Cases) -> TargetPrevalence:
    """The mix of the model's classes among the cases, from those with a label and those without together."""
    labels = np.full(problem.n_rows, MISSING)
    labels[cases.rows] = cases.labels
    counts = np.zeros(problem.n_rows)
    counts[cases.rows] = cases.counts * (cases.labels < len(problem.predictions.classes))
    return TargetPrevalence.estimated(problem.predictions, labels, counts)


def _with_labels(probabilities: Floats, labels: Ints, n_classes: int) -> Floats:
    """`probabilities` `(K, m, ...)` for `n_classes`, of which the last may be new; but certain of any `labels`."""
    labelled = np.flatnonzero(labels >= 0)
    if not len(labelled) and n_classes == len(probabilities):
        return probabilities
    memberships = np.zeros((n_classes, *probabilities.shape[1:]), probabilities.dtype)
    memberships[: len(probabilities)] = probabilities
    memberships[:, labelled] = 0.0
    memberships[labels[labelled], labelled] = 1.0
    return memberships
