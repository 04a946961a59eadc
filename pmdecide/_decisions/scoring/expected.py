"""What the model expects policies to cost, on rows whose classes are unknown."""

import math

import numpy as np

from pmdecide._decisions.constants import SEED
from pmdecide._decisions.policies import MINIMUM_ERROR, THIS_RULE, PolicyCosts
from pmdecide._decisions.prevalence import TargetPrevalence, some_rows
from pmdecide._decisions.problem import Problem
from pmdecide._decisions.uncertain import DRAWS, resized_draws
from pmdecide._math.arrays import TINY, Floats, Ints
from pmdecide._math.blocks import in_parallel, slices
from pmdecide._math.risk import Cell, central_moments, risks_of, skewed_draws

# Draws are thinned to about this many probabilities in all, which take 80 MB in single precision.
_MOST_DRAWN_PROBABILITIES = 2 * 10**7


class Expected:
    """The costs of J policies, when each row belongs to each class in part.

    Those parts are the rows' memberships `(K, n)`, which are their class probabilities. To `reweight`
    the rows to a stated population, the memberships are taken under the rows' own prevalence, which
    is estimated. Each class is then weighted to its stated share, just as labelled rows would be.

    Attributes:
        row_shares: Each class's share `(K,)` of the rows at hand.
    """

    def __init__(self, problem: Problem, policies: list[Ints], reweight: bool) -> None:
        self._problem = problem
        self._policies = policies
        self._reweight = reweight
        if reweight:
            self._row_prevalence = TargetPrevalence.estimated(problem.predictions)
            self._memberships = problem.predictions.probabilities(self._row_prevalence.shares)
        else:
            self._row_prevalence = problem.target_prevalence
            self._memberships = problem.probabilities

        class_counts = self._memberships.sum(axis=1)
        self.row_shares: Floats = class_counts / problem.n_rows
        if reweight and problem.prevalence is not None:
            self._population_shares = problem.prevalence
        else:
            self._population_shares = self.row_shares
        # The share of the population that one whole row of each class stands for.
        self._class_weights = self._population_shares / np.maximum(class_counts, TINY)

    def masses(self, rows: slice = slice(None)) -> Floats:
        """The share of the population `(K, rows)` that each row stands for in each class."""
        return self._memberships[:, rows] * self._class_weights[:, None]

    def policy_costs(self) -> PolicyCosts:
        """Each policy's mean cost, with draws of its expectation and of what a batch realises."""
        n_rows = self._problem.n_rows
        rng = np.random.default_rng(SEED)
        costs, variance, third_moment = self._cost_moments()
        errors = self._estimation_errors(rng)
        n_calibrating = self._problem.predictions.calibrating_rows
        if n_calibrating is not None:
            # A calibrated model is wrong in its details, which its draws cannot show. It keeps a promise
            # only as closely as the cost of the rows that calibrated it was known.
            errors -= errors.mean(axis=1, keepdims=True)
            errors += np.sqrt(variance.clip(min=0) / n_calibrating)[:, None] * rng.standard_normal(
                errors.shape[1]
            )
        expected = costs[:, None] + errors
        batch_errors = skewed_draws(variance / n_rows, third_moment / n_rows**2, DRAWS, rng)
        return PolicyCosts(
            costs=costs,
            expected_draws=expected,
            difference_draws=expected - expected[THIS_RULE],
            batch_draws=resized_draws(expected, DRAWS) + batch_errors,
            table=self._rows_by_action_and_class(),
        )

    def _rows_by_action_and_class(self) -> Floats:
        """The expected number of rows `(A, K)` with each of the rule's actions and each class."""
        problem = self._problem
        counts_by_class = [
            np.bincount(problem.chosen, weights=memberships, minlength=len(problem.actions))
            for memberships in self._memberships
        ]
        return np.array(counts_by_class).T * self._class_weights * problem.n_rows

    def _cost_moments(self) -> tuple[Floats, Floats, Floats]:
        """The mean, the variance and the third central moment of one row's cost, each `(J,)`."""
        blocks = slices(self._problem.n_rows, self._problem.rows_per_risk_block())
        parts = list(in_parallel(self._moments_of_block, blocks))
        mean, second, third = np.sum(parts, axis=0)
        if self._reweight:  # a batch has other rows of the population, so moments are about its mean
            second, third = central_moments(mean, second, third)
        return mean, second, third

    def _moments_of_block(self, rows: slice) -> Floats:
        """What these rows add to the first three moments of each policy's cost, `(3, J)`."""
        problem = self._problem
        weights = self.masses(rows) * problem.n_rows
        mean, second, third = (problem.costs.risks(weights, rows, power) for power in (1, 2, 3))
        if not self._reweight:  # a batch has these very rows, so moments are about each row's mean
            second, third = central_moments(mean, second, third)
        totals = [self._total_by_policy(moment, rows) for moment in (mean, second, third)]
        return np.array(totals) / problem.n_rows

    def _total_by_policy(self, values: Floats, rows: slice) -> Floats:
        """The sum `(J,)` of `values` `(A, rows)` at the actions that each policy takes."""
        this_rule = risks_of(values, self._policies[THIS_RULE][rows]).sum()
        minimum_error = risks_of(values, self._policies[MINIMUM_ERROR][rows]).sum()
        constant_policies = values.sum(axis=1)
        return np.append([this_rule, minimum_error], constant_policies)

    def _estimation_errors(self, rng: np.random.Generator) -> Floats:
        """Draws `(J, S)` of how far each policy's expected cost may be from its estimate.

        They come from a sample of the rows, and cover the parameters, the prevalence and uncertain costs.
        """
        problem = self._problem
        sample = some_rows(problem.n_rows, len(self.row_shares))
        kept = self._kept_draws(len(sample))

        memberships = self._membership_draws(sample, kept)
        if self._reweight:
            # The rows are a sample of the population: a Bayesian bootstrap of them (Rubin, 1981). The
            # weights are pulled toward one, so that the sample varies only as much as all rows would.
            shrinkage = np.sqrt(len(sample) / problem.n_rows)
            memberships *= 1 + shrinkage * (rng.standard_exponential(memberships.shape[1:]) - 1)

        mean_shares = self._population_shares[:, None]
        if problem.target_prevalence.draws is None:
            shares = mean_shares
        else:
            shares = resized_draws(problem.target_prevalence.draws, problem.n_draws)[:, kept]
        cost_noise = {cell: draws[kept] for cell, draws in problem.costs.noise(problem.n_draws).items()}

        drawn = self._mean_costs(memberships, sample, shares, cost_noise)
        estimated = self._mean_costs(self._memberships[:, sample, None], sample, mean_shares, {})
        return drawn - estimated

    def _kept_draws(self, sample_size: int) -> Ints:
        """The positions `(S,)` of the problem's draws to use.

        Few draws are repeated, to give the bootstrap room, and many are thinned to fit in memory.
        """
        n_available = self._problem.n_draws
        n_wanted = max(n_available, DRAWS) if self._reweight else n_available
        n_probabilities = len(self.row_shares) * sample_size * n_wanted
        stride = math.ceil(n_probabilities / _MOST_DRAWN_PROBABILITIES)
        return np.arange(0, n_wanted, stride) % n_available

    def _membership_draws(self, rows: Ints, kept: Ints) -> Floats:
        """The memberships `(K, rows, S)` in each of the `kept` draws."""
        problem = self._problem
        # A single draw is the estimate itself, and must cancel it exactly.
        precision = np.float32 if problem.n_draws > 1 else np.float64
        memberships = np.empty((len(self.row_shares), len(rows), len(kept)), precision)
        for block in slices(len(rows), problem.rows_per_draw_block()):
            draws = problem.probability_draws(rows[block], joint=True, prevalence=self._row_prevalence)
            memberships[:, block] = draws[..., kept]
        return memberships

    def _mean_costs(
        self, memberships: Floats, rows: Ints, shares: Floats, cost_noise: dict[Cell, Floats]
    ) -> Floats:
        """Each policy's mean cost `(J, S)` on `rows`, whose `memberships` are `(K, rows, S)`.

        If rows are reweighted, it is to `shares` `(K, S)` or `(K, 1)`. `cost_noise` `(S,)` is added to
        the uncertain costs.
        """
        class_counts = memberships.sum(axis=1, dtype=float)
        if self._reweight:
            class_weights = shares / np.maximum(class_counts, TINY)
        else:
            class_weights = np.full_like(class_counts, 1 / len(rows))

        actions = np.array([policy[rows] for policy in self._policies])
        means = np.zeros((len(actions), memberships.shape[-1]))
        for k, class_memberships in enumerate(memberships):
            masses = class_memberships * class_weights[k]
            means += self._problem.costs.of(actions, np.array(k), rows) @ masses
            for (action, noisy_class), deviations in cost_noise.items():
                if noisy_class == k:
                    mass_in_cell = (actions == action) @ masses
                    means += mass_in_cell * deviations
        return means
