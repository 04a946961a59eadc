"""What the decisions take for granted: costs, prevalence and the model."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from pmdecide._decisions.scoring.limit_costs import limits_table
from pmdecide._math.arrays import TINY, Floats
from pmdecide._math.risk import interval
from pmdecide._models.blanks import blank_lines
from pmdecide._models.description import member_table
from pmdecide._report.subject import Subject
from pmdecide._theory.scope import prevalence_source
from pmdecide._types import Label

# A larger table of costs would outweigh the rest of the file.
_MOST_COSTS_SHOWN = 20_000


class SureThreshold(NamedTuple):
    """Once the class `label` has more than this `probability`, `action` wins however the rest is shared."""

    label: Label
    action: Label
    probability: float


class Assumptions:
    """The facts for the section "Assumptions"."""

    def __init__(self, subject: Subject) -> None:
        self._subject = subject
        self._problem = subject.problem
        self.costs_vary_by_row = bool(self._problem.costs.by_row)
        self.costs_are_uncertain = bool(self._problem.costs.deviations)
        self.prevalence_source = prevalence_source(self._problem)

    @property
    def costs(self) -> pd.DataFrame | None:
        """The table of costs, as text; None if there are too many to show."""
        if self._problem.costs.fixed.size > _MOST_COSTS_SHOWN:
            return None
        return self._problem.loss._as_text()

    @property
    def prevalence(self) -> pd.DataFrame | None:
        """Each class's `share`, from `low` to `high` if uncertain, and the `trained` one that it replaces."""
        problem = self._problem
        if problem.shares is None:
            return None
        columns = {"share": problem.shares}
        if problem.target_prevalence.draws is not None:
            draws = problem.target_prevalence.draws.copy()  # since `interval` sorts its argument
            columns["low"], columns["high"] = interval(draws)
        trained = problem.predictions.trained_prevalence
        if problem.prevalence is not None and trained is not None:
            columns["trained"] = trained
        return pd.DataFrame(columns, index=self._subject.classes)

    @property
    def thresholds(self) -> tuple[Label, pd.DataFrame]:
        """Of two classes, the one for which the action matters more, and each action's range of its probability."""
        first, second = self._subject.classes
        first_stake, second_stake = np.ptp(self._problem.charged_costs.fixed, axis=0)
        label = second if second_stake >= first_stake else first
        return label, self._problem.charged_loss.thresholds(label)

    @property
    def sure_thresholds(self) -> list[SureThreshold]:
        """For each class, its best action and the probability that settles it."""
        costs = self._problem.charged_costs.fixed
        thresholds = []
        for k, label in enumerate(self._subject.classes):
            best = int(costs[:, k].argmin())
            probability = _sure_probability(costs, best, k)
            thresholds.append(SureThreshold(label, self._problem.actions[best], probability))
        return thresholds

    @property
    def limits(self) -> pd.DataFrame:
        """The table that `Decisions.limits` describes."""
        return limits_table(self._problem)

    @property
    def blanks(self) -> list[str]:
        """The sentences that say which blanks count as evidence, if any do."""
        assert self._subject.fitted is not None
        return blank_lines(self._subject.fitted)

    @property
    def members(self) -> pd.DataFrame:
        """Each member's `weight`, and what it `assumes`."""
        assert self._subject.fitted is not None
        return member_table(self._subject.fitted)


def _sure_probability(costs: Floats, action: int, k: int) -> float:
    """The probability p of class k past which `action` beats every rival, under `costs` `(A, K)`.

    At worst, all the rest lies on the class that favours the rival most. They then tie where
    p × gain = (1 − p) × worst loss.
    """
    gains = costs[:, k] - costs[action, k]
    worst_losses = (costs[action] - costs).max(axis=1).clip(0)
    ties = worst_losses / np.maximum(worst_losses + gains, TINY)
    return float(ties.max())
