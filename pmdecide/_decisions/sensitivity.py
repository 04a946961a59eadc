"""How actions change when one cost, or one class's prevalence, is other than was assumed."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from pmdecide._decisions.problem import Problem
from pmdecide._decisions.supplied import SuppliedPredictions
from pmdecide._math.arrays import Floats, Ints, Positions
from pmdecide._math.assignment import cheapest_assignment
from pmdecide._math.blocks import rows_per_block, slices
from pmdecide._math.mixing import reweighted
from pmdecide._math.risk import TIE, first_least, risks_of, runners_up

MOST_CELLS = 2 * 10**9
_SEARCHED_STEPS = (0.02, 1.0, 1e2, 1e4, 1e6)


@dataclass(frozen=True, eq=False)
class SensitivityParameter(ABC):
    """One number behind the decisions, now at `value`; `k` is the class that it concerns."""

    problem: Problem
    k: int
    value: float

    @abstractmethod
    def moved(self, step: float) -> float:
        """The value some way off: a step of 1 doubles it, and −½ halves it."""

    @abstractmethod
    def grid(self) -> Floats:
        """The values that a curve shows."""

    @abstractmethod
    def risks(self, value: float, rows: Positions) -> Floats:
        """`(A, rows)`, were `value` the truth."""

    @abstractmethod
    def row_ranges(self, rows: slice) -> Floats:
        """`(2, rows)`: between which values each row keeps its action, where `closed_form`."""

    @property
    def closed_form(self) -> bool:
        return not self.problem.limited

    @property
    def ends(self) -> tuple[float, float]:
        return -np.inf, np.inf

    def _blocks(self, n: int) -> list[slice]:
        return slices(n, rows_per_block(max(self.problem.costs.fixed.shape)))

    def ranges(self) -> Floats:
        with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
            return np.hstack([self.row_ranges(rows) for rows in self._blocks(len(self.problem.chosen))])

    def _risks(self, value: float, rows: Ints) -> Floats:
        return np.hstack([self.risks(value, rows[part]) for part in self._blocks(len(rows))])

    def _changes(self, value: float, rows: Ints) -> tuple[Ints, Ints, float]:
        """Which of `rows` would act otherwise at `value`, how, and what that would save in all."""
        problem, risks = self.problem, self._risks(value, rows)
        chosen, best = problem.chosen[rows], first_least(risks)
        if problem.limited:
            best = cheapest_assignment(risks, problem.limits, best)
        own = risks_of(risks, chosen)
        savings, rounding = own - risks_of(risks, best), TIE * np.abs(own)
        changed = best != chosen if problem.limited else savings > rounding
        if savings[changed].sum() <= rounding[changed].sum():
            changed[:] = False
        return rows[changed], best[changed], float(savings[changed].sum())

    def effects(self, values: Iterable[float], ranges: Floats | None = None) -> tuple[Ints, Floats]:
        """At each value, the rows that would change, and the mean loss per row of not changing them."""
        n = len(self.problem.chosen)
        ranges = self.ranges() if ranges is None and self.closed_form else ranges
        counts, losses = [], []
        for value in values:
            rows = (
                np.arange(n) if ranges is None else np.flatnonzero((value < ranges[0]) | (value > ranges[1]))
            )
            changed, _, saving = self._changes(value, rows) if len(rows) else (rows, rows, 0.0)
            counts.append(len(changed))
            losses.append(saving / max(n, 1))
        return np.array(counts, int), np.array(losses)

    def summary(self) -> dict[str, float]:
        ranges = self.ranges() if self.closed_form else None
        if ranges is None:
            low, high = self._searched(-1), self._searched(1)
        else:
            low, high = ranges[0].max(initial=self.ends[0]), ranges[1].min(initial=self.ends[1])
        values = self.moved(-0.5), self.moved(1.0)
        found = {"value": self.value, "low": low, "high": high}
        for side, *effect in zip(("down", "up"), values, *self.effects(values, ranges), strict=True):
            found |= dict(zip((f"{side}_to", f"{side}_changed", f"{side}_loss"), effect, strict=True))
        return found

    def _searched(self, direction: int) -> float:
        """The break-even point: find better actions, go back to where they tie with ours, and repeat."""
        rows = np.arange(len(self.problem.chosen))
        for step in _SEARCHED_STEPS if len(rows) else ():
            value = self.moved(direction * step)
            changed, better, _ = self._changes(value, rows)
            if len(changed):
                break
        else:
            return self.ends[direction > 0]
        while len(changed):
            earlier, value = value, self._tie(changed, better, value)
            if value in (earlier, self.value):
                break
            changed, better, _ = self._changes(value, rows if self.problem.limited else changed)
        return value

    def _tie(self, rows: Ints, actions: Ints, beyond: float) -> float:
        from scipy.optimize import brentq

        def saving(value: float) -> float:
            risks = self._risks(value, rows)
            return float((risks_of(risks, self.problem.chosen[rows]) - risks_of(risks, actions)).sum())

        if saving(self.value) >= 0:
            return self.value
        return brentq(saving, self.value, beyond, xtol=1e-14 * abs(beyond - self.value))


@dataclass(frozen=True, eq=False)
class CostParameter(SensitivityParameter):
    """For a cost that varies by row, the value multiplies it. `leads` are over each row's runner-up."""

    action: int
    unit: float
    leads: Floats

    @property
    def by_row(self) -> Floats | None:
        return self.problem.costs.by_row.get((self.action, self.k))

    def moved(self, step: float) -> float:
        return self.value + step * self.unit

    def grid(self) -> Floats:
        return self.value + self.unit * np.linspace(-1, 2, 25)

    def _slopes(self, rows: Positions) -> Floats:
        probabilities = self.problem.probabilities[self.k, rows]
        return probabilities if self.by_row is None else probabilities * self.by_row[rows]

    def risks(self, value: float, rows: Positions) -> Floats:
        risks = np.array(self.problem.risks[:, rows])
        risks[self.action] += (value - self.value) * self._slopes(rows)
        return risks

    def row_ranges(self, rows: slice) -> Floats:
        risks, chosen, slopes = self.problem.risks[:, rows], self.problem.chosen[rows], self._slopes(rows)
        taken = chosen == self.action
        room = np.where(taken, self.leads[rows], risks[self.action] - risks_of(risks, chosen)).clip(0)
        slopes = np.where(taken, slopes, -slopes)
        tie = self.value + room / slopes
        return np.array([np.where(slopes < 0, tie, -np.inf), np.where(slopes > 0, tie, np.inf)])


@dataclass(frozen=True, eq=False)
class PrevalenceParameter(SensitivityParameter):
    """The other classes keep their proportions."""

    shares: Floats

    @property
    def ends(self) -> tuple[float, float]:
        return 0.0, 1.0

    @property
    def _draw_by_draw(self) -> bool:
        """Whether Bayes' rule moves each draw, so that their mean does not follow it."""
        return isinstance(
            self.problem.predictions, SuppliedPredictions
        ) and self.problem.predictions.shape != (1, 1)

    @property
    def closed_form(self) -> bool:
        return not (self.problem.limited or self._draw_by_draw)

    def _blocks(self, n: int) -> list[slice]:
        return slices(n, self.problem.rows_per_draw_block()) if self._draw_by_draw else super()._blocks(n)

    def _with_odds_times(self, factor: Floats | float) -> Floats:
        return 1 / (1 + (1 - self.value) / (self.value * np.asarray(factor)))

    def moved(self, step: float) -> float:
        return float(self._with_odds_times(1 + step if step > 0 else 1 / (1 - 2 * step)))

    def grid(self) -> Floats:
        return self._with_odds_times(2 ** np.linspace(-4, 4, 25))

    def risks(self, value: float, rows: Positions) -> Floats:
        problem = self.problem
        ratio = np.where(
            np.arange(len(self.shares)) == self.k, value / self.value, (1 - value) / (1 - self.value)
        )
        if self._draw_by_draw:
            probabilities = problem.predictions.probability_draws(rows, self.shares * ratio).mean(axis=-1)
        else:
            probabilities = reweighted(problem.probabilities[:, rows], ratio[:, None])
        return problem.costs.risks(probabilities, rows)

    def row_ranges(self, rows: slice) -> Floats:
        """Up to a common factor, each risk is linear in the odds of the class."""
        problem, own = self.problem, (np.arange(len(self.shares)) == self.k)[:, None]
        parts = [problem.costs.risks(problem.probabilities[:, rows] * mask, rows) for mask in (own, ~own)]
        slope, start = (part - risks_of(part, problem.chosen[rows]) for part in parts)
        tie = -start / slope
        low = np.where(slope > 0, tie, 0.0).max(axis=0).clip(0, 1) + 0.0
        return self._with_odds_times(np.array([low, np.where(slope < 0, tie, np.inf).min(axis=0).clip(1)]))


def dials(problem: Problem) -> tuple[dict[tuple[int, int], CostParameter], dict[int, PrevalenceParameter]]:
    """One for each cost, and for each class whose prevalence is known and can move."""
    fixed, n = problem.costs.fixed, len(problem.chosen)
    if fixed.size * n > MOST_CELLS:
        raise ValueError(
            f"The sensitivity of {fixed.size:,} costs on {n:,} rows would take too long; the limit is "
            f"{MOST_CELLS // fixed.size:,} rows. Decide on a sample of them."
        )
    blocks = slices(n, rows_per_block(len(fixed)))
    leads = np.concatenate([runners_up(problem.risks[:, rows], problem.chosen[rows])[1] for rows in blocks])
    smallest = np.abs(fixed[fixed != 0]).min() if fixed.any() else 1.0
    costs = {}
    for (action, k), cost in np.ndenumerate(fixed):
        dial = CostParameter(problem, k, float(cost), action, float(abs(cost) or smallest), leads)
        costs[action, k] = dial if dial.by_row is None else replace(dial, value=1.0, unit=1.0)
    if (shares := problem.shares) is None:
        return costs, {}
    movable = np.flatnonzero((shares > 0) & (shares < 1)).tolist()
    return costs, {k: PrevalenceParameter(problem, k, float(shares[k]), shares) for k in movable}
