"""What policies cost on rows whose classes are known."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from pmdecide._data.frames import is_name, per_row
from pmdecide._data.labels import encode_labels
from pmdecide._decisions.costs import column_of
from pmdecide._decisions.policies import Tally, bounds
from pmdecide._decisions.problem import Problem
from pmdecide._decisions.uncertain import DRAWS, paired
from pmdecide._math.arrays import Floats, Ints, Positions
from pmdecide._math.bayes_rule import dirichlet_draws
from pmdecide._math.blocks import in_parallel
from pmdecide._math.risk import central_moments, risks_of, skewed_draws
from pmdecide._messages import listed

_MOST_KINDS = 64


@dataclass(frozen=True, eq=False)
class Truth:
    """The `labels` of those `rows` that have one, and how many rows each `counts` as.

    `shares` `(K,)` is the prevalence that they are reweighted to, or their own.
    """

    rows: Positions
    labels: Ints
    counts: Floats
    class_counts: Floats
    shares: Floats
    reweighted: bool

    @classmethod
    def read(cls, problem: Problem, truth: Any, counts: Floats | None, reweight: bool) -> Self:
        index, classes = problem.predictions.index, problem.predictions.classes
        named = is_name(truth) and not (isinstance(truth, tuple) and len(truth) == len(index))
        column = column_of(problem.frame, truth, "`truth`") if named else per_row(truth, index, "`truth`")
        labels = encode_labels(column, classes, "`truth`").astype(np.intp)
        if (labels < 0).all():
            raise ValueError("`truth` has no labels. Leave it out to see what the model expects.")
        rows: Positions = slice(None) if labels.min() >= 0 else np.flatnonzero(labels >= 0)
        labels, counts = labels[rows], (np.ones(len(labels)) if counts is None else counts)[rows]
        class_counts = np.bincount(labels, counts, len(classes)).astype(float)
        if not reweight or problem.prevalence is None:
            return cls(rows, labels, counts, class_counts, class_counts / class_counts.sum(), False)
        if (absent := (class_counts == 0) & (problem.prevalence > 0)).any():
            raise ValueError(
                f"`truth` has no rows of {listed(classes[absent])}, so it cannot stand for the stated "
                "population. Add some, or pass `reweight=False` to score these rows as they are."
            )
        return cls(rows, labels, counts, class_counts, problem.prevalence, True)

    @cached_property
    def class_weights(self) -> Floats:
        """The share of the population `(K,)` that one row of each class stands for."""
        return self.shares / np.where(self.class_counts > 0, self.class_counts, np.inf)

    @cached_property
    def weights(self) -> Floats:
        """By row; they sum to one."""
        return self.class_weights[self.labels] * self.counts


class Realised:
    """Means over labelled rows, with the Bayesian bootstrap's moments within each class.

    A costly mistake that these rows happen to lack must still widen the interval. So the classes share
    two imaginary rows, spread over the kinds of row: the pairs of the rule's and the rival's actions.
    """

    def __init__(self, problem: Problem, policies: list[Ints], truth: Truth) -> None:
        self._problem, self._truth = problem, truth
        self._policies = [actions[truth.rows] for actions in policies]
        n_actions, n_classes = problem.costs.fixed.shape
        self._pairs = self._policies[0] * n_actions + self._policies[1]
        self._frequency = np.bincount(self._pairs)
        commonest = np.argsort(-self._frequency, kind="stable")[:_MOST_KINDS]
        self._kinds = commonest[self._frequency[commonest] > 0]
        self._kind_actions = [*np.divmod(self._kinds, n_actions), *range(n_actions)]
        self._kind_costs = np.tile(problem.costs.fixed, (len(self._kinds), 1, 1))
        for cell, values in problem.costs.by_row.items():
            self._kind_costs[:, *cell] = self._by_kind(values[truth.rows])
        self._imagined = 2 / n_classes
        self._sizes = truth.class_counts + self._imagined
        if not truth.reweighted:
            self._shares = dirichlet_draws(self._sizes, DRAWS, np.random.default_rng(0))
        else:
            drawn = problem.assumed.draws
            self._shares = paired(truth.shares[:, None] if drawn is None else drawn, DRAWS)

    def _by_kind(self, values: Floats) -> Floats:
        return np.bincount(self._pairs, values)[self._kinds] / self._frequency[self._kinds]

    def _table(self, actions: Ints, weights: Floats) -> Floats:
        shape = self._problem.costs.fixed.shape
        return np.bincount(actions * shape[1] + self._truth.labels, weights, shape[0] * shape[1]).reshape(
            shape
        )

    def _costs(self, policy: int) -> tuple[Floats, Floats, Floats]:
        """Of the rows `(n,)`, of the imaginary rows `(kinds, K)`, and what uncertain costs add `(S,)`."""
        costs, truth, actions = self._problem.costs, self._truth, self._policies[policy]
        noise = np.zeros(DRAWS)
        if costs.deviations:
            rates = self._table(actions, truth.counts) / np.maximum(truth.class_counts, 1e-300)
            for cell, deviations in costs.noise(DRAWS).items():
                noise += deviations * rates[cell] * self._shares[cell[1]]
        imagined = self._kind_costs[np.arange(len(self._kinds)), self._kind_actions[policy]]
        return costs.of(actions, truth.labels, truth.rows), imagined, noise

    def _mean(self, values: Floats, imagined: Floats, noise: Floats) -> tuple[float, Floats, Floats]:
        """The estimate; draws of the population's mean; draws of the mean of a new batch of this size."""
        truth, sizes, rng = self._truth, self._sizes, np.random.default_rng(1)
        estimate = float(truth.weights @ values)
        centred, term, powers = values - estimate, truth.counts, []
        for power in (1, 2, 3):
            term = term * centred
            extra = self._imagined * ((imagined - estimate) ** power).mean(axis=0)
            powers.append((np.bincount(truth.labels, term, len(sizes)) + extra) / sizes)
        variance, third = central_moments(*powers)
        means = skewed_draws(variance / (sizes + 1), 2 * third / ((sizes + 1) * (sizes + 2)), DRAWS, rng)
        expected = estimate + noise + (self._shares * (means + powers[0][:, None])).sum(axis=0)
        variance, third = central_moments(*(np.array(powers) @ self._shares.mean(axis=1)))
        n = truth.class_counts.sum()
        return estimate, expected, expected + skewed_draws(variance / n, third / n**2, DRAWS, rng)

    def tally(self) -> Tally:
        truth, own = self._truth, self._costs(0)

        def score(policy: int) -> tuple[Any, ...]:
            costs = self._costs(policy)
            cost, expected, batch = self._mean(*costs)
            return cost, expected, self._mean(*map(np.subtract, costs, own))[1], batch

        scores = in_parallel(score, range(len(self._policies)), self._problem.label("Evaluating"))
        costs, expected, extra, batch = map(np.array, zip(*scores, strict=True))
        weights = truth.weights * truth.class_counts.sum() if truth.reweighted else truth.counts
        return Tally(costs, expected, extra, batch, self._table(self._policies[0], weights))

    def promises(self) -> tuple[pd.Series, pd.DataFrame]:
        """The risk that the rule announced against the cost that it met: in all, and by action."""
        problem, truth, chosen = self._problem, self._truth, self._policies[0]
        risks, (costs, imagined, _) = risks_of(problem.risks, problem.chosen)[truth.rows], self._costs(0)
        gap, draws, _ = self._mean(costs - risks, imagined - self._by_kind(risks)[:, None], np.zeros(1))
        overall = [truth.weights @ risks, truth.weights @ costs, gap, *bounds(draws, gap)]
        share, promised, realised = (
            np.bincount(chosen, truth.weights * values, len(problem.actions))
            for values in (1.0, risks, costs)
        )
        taken = np.where(share > 0, share, np.nan)
        by_action = {"share": share, "promised": promised / taken, "realised": realised / taken}
        return (
            pd.Series(overall, ["promised", "realised", "gap", "gap_low", "gap_high"], float),
            pd.DataFrame(by_action, problem.actions.rename("action")),
        )
