"""The numbers that a sensitivity analysis varies: each cost, and each class's prevalence."""

from dataclasses import dataclass, replace

import numpy as np

from pmdecide._decisions.predictions import count_draws
from pmdecide._decisions.problem import Problem
from pmdecide._decisions.rate_limits import Outlook
from pmdecide._decisions.sensitivity import SensitivityParameter
from pmdecide._decisions.supplied import SuppliedPredictions
from pmdecide._math.arrays import Bools, Floats, Positions
from pmdecide._math.blocks import rows_per_block, slices
from pmdecide._math.mixing import reweighted
from pmdecide._math.risk import Cell, risks_of, runners_up

# Every cost takes a pass over all rows. Past this many costs times rows, that is too long to wait for.
_MOST_COSTS_TIMES_ROWS = 2 * 10**9

# Both grids have the assumed value among these points, and enough others for a smooth curve.
_CURVE_POINTS = 25

# A positive cost's curve runs from zero to three times its value.
_COST_STEPS = np.linspace(-1, 2, _CURVE_POINTS)

# A prevalence's curve runs from a sixteenth of its odds to sixteen times them.
_ODDS_FACTORS = 2 ** np.linspace(-4, 4, _CURVE_POINTS)


@dataclass(frozen=True, eq=False)
class CostParameter(SensitivityParameter):
    """The cost of one action under class k. For a cost that varies by row, the value is a factor on it.

    Attributes:
        action: The position of the action.
        unit: How far a step of 1 moves the value.
        leads: How much more each row's runner-up risks than its chosen action, `(n,)`.
    """

    action: int
    unit: float
    leads: Floats

    @property
    def by_row(self) -> Floats | None:
        """The cost of each row `(n,)`; None if it is the same for all."""
        return self.problem.costs.by_row.get((self.action, self.k))

    def moved(self, step: float) -> float:
        """The value, plus `step` units."""
        return self.value + step * self.unit

    def grid(self) -> Floats:
        """Evenly spaced costs."""
        return self.value + self.unit * _COST_STEPS

    def risks(self, value: float, rows: Positions) -> Floats:
        """The risks `(A, rows)` at another cost. Only this action's risk moves, and it moves linearly."""
        risks = np.array(self.problem.risks[:, rows])
        risks[self.action] += (value - self.value) * self._slopes(rows)
        return risks

    def outlook(self, value: float, assumed: Outlook) -> Outlook:
        """Only this cost moves."""
        cell = self.action, self.k
        costs = assumed.costs
        if self.by_row is not None:
            return assumed._replace(
                costs=replace(costs, by_row=costs.by_row | {cell: value * costs.by_row[cell]})
            )
        fixed = costs.fixed.copy()
        fixed[cell] = value
        return assumed._replace(costs=replace(costs, fixed=fixed))

    def row_ranges(self, rows: slice) -> Floats:
        """The costs `(2, rows)` between which each row keeps its action.

        A row that takes this action keeps it until the runner-up is as good. Any other row keeps its
        action until this one is as good.
        """
        risks = self.problem.risks[:, rows]
        chosen = self.problem.chosen[rows]
        takes_this_action = chosen == self.action
        excess_risk = risks[self.action] - risks_of(risks, chosen)
        margins = np.where(takes_this_action, self.leads[rows], excess_risk).clip(0)

        slopes = self._slopes(rows)
        # How fast a rising cost uses each margin up.
        closing_rates = np.where(takes_this_action, slopes, -slopes)
        ties = self.value + margins / closing_rates
        low = np.where(closing_rates < 0, ties, -np.inf)
        high = np.where(closing_rates > 0, ties, np.inf)
        return np.array([low, high])

    def _slopes(self, rows: Positions) -> Floats:
        """How much this action's risk rises with the value, for each of `rows`."""
        probabilities = self.problem.probabilities[self.k, rows]
        return probabilities if self.by_row is None else probabilities * self.by_row[rows]


@dataclass(frozen=True, eq=False)
class PrevalenceParameter(SensitivityParameter):
    """The prevalence of class k. The other classes keep their proportions to one another.

    Attributes:
        shares: The prevalence `(K,)` that the decisions assume.
    """

    shares: Floats

    @property
    def bounds(self) -> tuple[float, float]:
        """A prevalence is a probability."""
        return 0.0, 1.0

    @property
    def has_closed_form(self) -> bool:
        """The formula also needs Bayes' rule to hold for the mean probabilities."""
        return super().has_closed_form and not self._moves_draw_by_draw

    def moved(self, step: float) -> float:
        """The prevalence at other odds: a step of 1 doubles them, and −½ halves them."""
        factor = 1 + step if step > 0 else 1 / (1 - 2 * step)
        return float(self._with_odds_times(factor))

    def grid(self) -> Floats:
        """Prevalences that are evenly spaced in their log odds."""
        return self._with_odds_times(_ODDS_FACTORS)

    def risks(self, value: float, rows: Positions) -> Floats:
        """The risks `(A, rows)` at another prevalence, by Bayes' rule."""
        problem = self.problem
        ratio = self._ratio(value)
        if self._moves_draw_by_draw:
            probabilities = problem.predictions.probability_draws(rows, self.shares * ratio).mean(axis=-1)
        else:
            probabilities = reweighted(problem.probabilities[:, rows], ratio[:, None])
        return problem.costs.risks(probabilities, rows)

    def outlook(self, value: float, assumed: Outlook) -> Outlook:
        """The probabilities move by Bayes' rule."""
        return assumed._replace(probabilities=reweighted(assumed.probabilities, self._ratio(value)[:, None]))

    def _ratio(self, value: float) -> Floats:
        """Each class's prevalence `(K,)` when this one's is `value`, over the assumed one."""
        return np.where(self._is_this_class, value / self.value, (1 - value) / (1 - self.value))

    def row_ranges(self, rows: slice) -> Floats:
        """The prevalences `(2, rows)` between which each row keeps its action.

        With the odds of the class multiplied by f, an action's risk exceeds the chosen one's by a
        multiple of `intercept + slope × f`. The row keeps its action while none of these is negative.
        """
        slope = self._excess_risks(self._is_this_class, rows)
        intercept = self._excess_risks(~self._is_this_class, rows)
        ties = -intercept / slope
        least_factor = np.where(slope > 0, ties, 0.0).max(axis=0)
        greatest_factor = np.where(slope < 0, ties, np.inf).min(axis=0)
        # Whatever the rounding, the range holds the factor 1. Adding zero turns −0 into 0.
        least_factor = least_factor.clip(0, 1) + 0.0
        greatest_factor = greatest_factor.clip(min=1)
        return self._with_odds_times(np.array([least_factor, greatest_factor]))

    @property
    def _is_this_class(self) -> Bools:
        """A mask `(K,)` that is true at k."""
        return np.arange(len(self.shares)) == self.k

    @property
    def _moves_draw_by_draw(self) -> bool:
        """Whether Bayes' rule moves each draw, so that their mean does not follow it."""
        predictions = self.problem.predictions
        return isinstance(predictions, SuppliedPredictions) and count_draws(predictions) > 1

    def _rows_per_block(self) -> int:
        """Blocks are smaller where each row has its draws."""
        if self._moves_draw_by_draw:
            return self.problem.rows_per_draw_block()
        return super()._rows_per_block()

    def _excess_risks(self, classes: Bools, rows: slice) -> Floats:
        """How much more each action risks than the chosen one, `(A, rows)`, from some `classes` `(K,)` alone."""
        probabilities = self.problem.probabilities[:, rows] * classes[:, None]
        risks = self.problem.costs.risks(probabilities, rows)
        return risks - risks_of(risks, self.problem.chosen[rows])

    def _with_odds_times(self, factor: Floats | float) -> Floats:
        """The prevalence once its odds are multiplied by `factor`, which may be zero or infinite."""
        odds_against = (1 - self.value) / (self.value * np.asarray(factor))
        return 1 / (1 + odds_against)


def cost_parameters(problem: Problem) -> dict[Cell, CostParameter]:
    """A parameter for each cost, by (action, class)."""
    fixed = problem.costs.fixed
    if fixed.size * problem.n_rows > _MOST_COSTS_TIMES_ROWS:
        raise ValueError(
            f"The sensitivity of {fixed.size:,} costs on {problem.n_rows:,} rows would take too long; the limit "
            f"is {_MOST_COSTS_TIMES_ROWS // fixed.size:,} rows. Decide on a sample of them."
        )
    leads = _leads_over_runners_up(problem)
    # A cost of zero cannot be doubled, so it moves in units of the smallest other cost.
    unit_of_zero = float(np.abs(fixed[fixed != 0]).min()) if fixed.any() else 1.0

    parameters = {}
    for (action, k), cost in np.ndenumerate(fixed):
        value = 1.0 if (action, k) in problem.costs.by_row else float(cost)
        unit = abs(value) if value != 0 else unit_of_zero
        parameters[action, k] = CostParameter(problem, k, value, action, unit, leads)
    return parameters


def prevalence_parameters(problem: Problem) -> dict[int, PrevalenceParameter]:
    """A parameter for each class whose prevalence is known and can move, by the position of the class."""
    shares = problem.shares
    if shares is None:
        return {}
    movable = np.flatnonzero((shares > 0) & (shares < 1)).tolist()
    return {k: PrevalenceParameter(problem, k, float(shares[k]), shares) for k in movable}


def _leads_over_runners_up(problem: Problem) -> Floats:
    """How much more each row's runner-up risks than its chosen action, `(n,)`."""
    leads = np.empty(problem.n_rows)
    for rows in slices(problem.n_rows, rows_per_block(len(problem.actions))):
        _, leads[rows] = runners_up(problem.risks[:, rows], problem.chosen[rows])
    return leads
