"""What a model says of each training row when it has not seen that row."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from pmdecide._data.dataset import Dataset
from pmdecide._math.arrays import Floats, Ints
from pmdecide._math.bayes_rule import class_probabilities
from pmdecide._math.leave_one_out import log_prevalence
from pmdecide._models.proportions import Proportions


@dataclass(frozen=True, eq=False)
class LeaveOneOut:
    """`probabilities` `(K, n)` are P(class | row, the other rows), under the other rows' `prevalence` `(K, n)`.

    `labels` `(n,)` are the rows' own, and `counts` `(n,)` the independent rows that each is worth.
    `pareto_k` `(n,)` is there only if the result comes from importance sampling.
    """

    probabilities: Floats
    prevalence: Floats
    labels: Ints
    counts: Floats
    pareto_k: Floats | None = None

    @classmethod
    def of(
        cls, log_scores: Floats, prevalence: Proportions, dataset: Dataset, pareto_k: Floats | None = None
    ) -> Self:
        """From each row's calibrated `log_scores` `(K, n)` under a fit that left it out."""
        log_shares = _log_prevalence_without(prevalence, dataset)
        probabilities = class_probabilities(log_scores + log_shares, np.ones(len(log_scores)))
        return cls(probabilities, np.exp(log_shares), dataset.labels, dataset.effective_counts, pareto_k)

    def take(self, rows: Ints) -> Self:
        pareto_k = None if self.pareto_k is None else self.pareto_k[rows]
        columns = self.probabilities[:, rows], self.prevalence[:, rows], self.labels[rows], self.counts[rows]
        return type(self)(*columns, pareto_k)

    def of_label(self, by_class: Floats) -> Floats:
        """From values `(K, n)`, each row's value for its own class."""
        return by_class[self.labels, np.arange(len(self.labels))]


def _log_prevalence_without(prevalence: Proportions, dataset: Dataset) -> Floats:
    """log P(class | the other rows), `(K, n)`: exact for a Dirichlet, or else by reweighting the draws."""
    labels = dataset.labels
    taken = dataset.taken
    if prevalence.counts is not None and prevalence.prior_counts is not None:
        if dataset.class_scale is not None:  # labels then count for other amounts than features do
            totals = np.bincount(labels, dataset.given_weights)[labels] * dataset.class_scale[labels]
            taken = taken / totals * (prevalence.counts - prevalence.prior_counts)[labels]
        return log_prevalence(prevalence.counts, labels, taken)
    draws = prevalence.mean[:, None] if prevalence.draws is None else prevalence.draws
    kinds_of_row, which = np.unique(np.array([labels, taken]), axis=1, return_inverse=True)
    shares = np.array([draws @ draws[int(label)] ** -power for label, power in kinds_of_row.T]).T
    return np.log(shares / shares.sum(axis=0))[:, which.ravel()]


def good_pareto_k(n_draws: int) -> float:
    """The largest k at which importance sampling can be trusted (Vehtari and others, 2024)."""
    return float(min(1 - 1 / np.log10(max(n_draws, 11)), 0.7))
