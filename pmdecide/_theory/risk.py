"""The Bayes risk of any model by the best method that it allows, and bounds on the Bayes error."""

from itertools import combinations
from math import prod

import numpy as np

from pmdecide._data.dataset import Dataset
from pmdecide._decisions.loss import LossLike
from pmdecide._math.arrays import TINY, Floats
from pmdecide._math.blocks import blas_threads, rows_per_block, slices
from pmdecide._math.least_risk import SobolPoints, cell_probabilities, discrete_risk, two_class_risk
from pmdecide._math.overlap import ACCURACY, Pair, argmin_on_unit_interval
from pmdecide._models.fitted import FittedModel
from pmdecide._models.sampling import Stream
from pmdecide._theory.arguments import actions_and_costs, stated_shares
from pmdecide._theory.labelled import Estimate, draw_shape
from pmdecide._theory.pointwise import LEAST_BLOCK_ROWS, Pointwise
from pmdecide._theory.scope import Departure, departs_only_by, outline, require_closed_form, sole_member
from pmdecide._theory.thinned import ThinnedDraws
from pmdecide._types import ByLabel

# Each method thins the draws to take about a second, by these budgets of work.
_MOST_CELL_RISKS = 2**22  # draws × combinations of levels × actions
_MOST_OVERLAP_WORK = 2**17  # overlaps × `_work_per_pair`
_MOST_BOUND_WORK = 2**18  # bounds × `_work_per_pair`
_MOST_SIMULATION_WORK = 6e8  # densities × `_work_per_density`

_LEAST_DRAWS = 200  # whatever the budget; fewer would not give an interval
_MOST_OVERLAPS = 2**13  # if even the least draws need more, simulation is quicker
_FEATURES_PER_DECOMPOSITION = 32  # past so many, diagonalising two full covariances outweighs the integral

_MOST_SIMULATED_DRAWS = 1000  # each is a pass of its own, in Python
_PRECISE_REPLICATES = 16  # for the first draw, enough for a steady standard error
_ROUGH_REPLICATES = 4  # for the differences between draws, whose errors are pooled
_ROUGH_POINTS = 1024  # in all of a draw's replicates; shared points make the differences precise
_LEAST_POINTS = 8  # in a replicate; fewer have none of a Sobol' set's evenness
_MOST_POINTS = 2**14  # in a replicate; more would add digits that nobody needs
_MOST_COORDINATES = 2**19  # in a replicate, which bounds the memory

_MOST_TRAINING_ROWS = 2000  # each is scored under every draw
_BLOCK_CELLS = 2**21  # 16 MB of probabilities at a time


def bayes_risk(fitted: FittedModel, loss: LossLike | None, prevalence: ByLabel[float] | None) -> Estimate:
    """Exactly where that is possible and quick, and otherwise by simulation or from the training rows."""
    _, costs = actions_and_costs(fitted, loss)
    # A monotone transform moves no probability between regions, so its Gaussians serve as they are.
    if not departs_only_by(fitted, {Departure.TRANSFORM, Departure.STUDENT_T}):
        return _risk_over_training_rows(fitted, costs, prevalence)

    design, typical = outline(fitted)
    n_cells = prod(levels.mean.shape[1] for levels in sole_member(fitted).levels)
    least_draws = min(_LEAST_DRAWS, fitted.sampling.size)
    if design.size == 0:
        most_draws = _MOST_CELL_RISKS // (n_cells * max(costs.shape))
        if most_draws >= least_draws:
            return _risk_of_cells(costs, ThinnedDraws.of(fitted, prevalence, most_draws))
    elif len(fitted.classes) == 2 and typical.nu is None and n_cells * least_draws <= _MOST_OVERLAPS:
        affordable = _MOST_OVERLAP_WORK / (n_cells * _work_per_pair(fitted))
        return _risk_of_two_normals(costs, ThinnedDraws.of(fitted, prevalence, max(least_draws, affordable)))
    return _simulated_risk(fitted, costs, prevalence)


def _risk_of_cells(costs: Floats, draws: ThinnedDraws) -> Estimate:
    cells = cell_probabilities(draws.prevalence, draws.level_tables)
    return Estimate._of(discrete_risk(costs, cells), draws.shape, "exact")


def _risk_of_two_normals(costs: Floats, draws: ThinnedDraws) -> Estimate:
    cells = cell_probabilities(draws.prevalence, draws.level_tables)
    risks = two_class_risk(costs, cells, Pair.of(draws.parameters, 0, 1))
    return Estimate._of(risks, draws.shape, "exact", error=ACCURACY * float(np.ptp(costs)))


def _work_per_pair(fitted: FittedModel) -> float:
    """The rough cost of one overlap or one bound, where that of a single feature is 1."""
    design, typical = outline(fitted)
    work = max(design.size, 1)
    if typical.independent or typical.shared:
        return work
    return work * max(1, design.size / _FEATURES_PER_DECOMPOSITION)


def _work_per_density(fitted: FittedModel) -> float:
    """The rough cost of one class's density at one point: an overhead, the factors and the numeric features."""
    design, typical = outline(fitted)
    numeric_work = 2 * design.size if typical.independent else design.size**2 / 8
    return 20 + 10 * len(design.factors) + numeric_work


def _simulated_risk(fitted: FittedModel, costs: Floats, prevalence: ByLabel[float] | None) -> Estimate:
    """Randomised quasi-Monte Carlo, with the first draw as a control variate for the others.

    The first draw gets many points. All draws then share a few, which show how they differ from it.
    """
    n_points = _MOST_SIMULATION_WORK / (len(fitted.classes) ** 2 * _work_per_density(fitted))
    most_draws = np.clip(n_points / _ROUGH_POINTS, _LEAST_DRAWS, _MOST_SIMULATED_DRAWS)
    draws = ThinnedDraws.of(fitted, prevalence, most_draws)

    precise = _replicated_risks(costs, draws, 1, _PRECISE_REPLICATES, n_points)
    risks = precise.mean(axis=1)
    variance = precise.var(ddof=1) / _PRECISE_REPLICATES
    if len(draws) > 1:
        n_rough_points = min(2 * n_points / len(draws), _ROUGH_POINTS)
        rough = _replicated_risks(costs, draws, len(draws), _ROUGH_REPLICATES, n_rough_points)
        differences = rough - rough[0]
        risks_if_class_were_known = costs.min(axis=0) @ draws.prevalence
        risks = np.maximum(risks + differences.mean(axis=1), risks_if_class_were_known)
        variance += differences.var(axis=1, ddof=1).mean() / _ROUGH_REPLICATES
    return Estimate._of(risks, draws.shape, "quasi-Monte Carlo", error=np.sqrt(variance))


def _replicated_risks(
    costs: Floats, draws: ThinnedDraws, n_draws: int, n_replicates: int, n_points: float
) -> Floats:
    """Estimates `(n_draws, n_replicates)` for the first draws. The replicates have about `n_points` in all."""
    d = draws.parameters.mean.shape[-1]
    n_factors = len(draws.level_tables)
    most_points = min(_MOST_POINTS, _MOST_COORDINATES / (d + n_factors + 1))
    per_replicate = np.clip(n_points / n_replicates, _LEAST_POINTS, most_points)
    power_of_two = 2 ** int(np.log2(per_replicate))  # only then is a Sobol' set balanced
    points = SobolPoints(d, n_factors, n_replicates, power_of_two)

    risks = np.empty((n_draws, n_replicates))
    with blas_threads.borrowed():  # products this small are slower on several threads
        for s in range(n_draws):
            level_tables = [table[..., s] for table in draws.level_tables]
            risks[s] = points.risk(costs, draws.prevalence[:, s], draws.parameters[s : s + 1], level_tables)
    return risks


def _risk_over_training_rows(
    fitted: FittedModel, costs: Floats, prevalence: ByLabel[float] | None
) -> Estimate:
    """For models that vouch for P(class | x) but not for p(x): each class's rows stand in for p(x | class)."""
    if fitted.dataset is None:
        raise ValueError(
            "The Bayes risk of an averaged or calibrated model is a mean over its training rows, which this fit "
            "does not hold. Save with `training_rows=True`, or use `.decide(rows, loss).evaluate()`."
        )
    fitted.warn_if_unconverged()
    sample = fitted.dataset.sample(_MOST_TRAINING_ROWS)
    shares = stated_shares(fitted, prevalence)
    class_weights, class_totals, row_risks = _bootstrapped_risks(fitted, sample, costs, shares)

    mix = fitted.draws.prevalence if shares is None else shares[:, None]
    mix = np.where(class_weights > 0, mix, 0.0)  # a class without rows can say nothing
    mix /= mix.sum(axis=0)
    risks = (mix * class_totals / np.maximum(class_weights, TINY)).sum(axis=0)

    error = 0.0  # the draws of a fit include the rows' sampling error
    if fitted.known:
        share_per_row = mix.mean(axis=1) / np.maximum(class_weights.mean(axis=1), TINY)
        influence = share_per_row[sample.labels] * (row_risks - risks.mean())
        error = float(np.sqrt(sample.labelled_block().row_weights @ influence**2))
    method = f"mean conditional risk of {len(sample):,} training rows"
    return Estimate._of(risks, draw_shape(fitted), method, error)


def _bootstrapped_risks(
    fitted: FittedModel, sample: Dataset, costs: Floats, shares: Floats | None
) -> tuple[Floats, Floats, Floats]:
    """The rows' least conditional risks. Each draw of a fit reweights them by the Bayesian bootstrap (Rubin, 1981).

    Returns:
        The total weight of each class's rows and the weighted sum of their risks, both `(K, S)`; and each
        row's mean risk over the draws, `(n,)`.
    """
    n_classes = len(fitted.classes)
    n_draws = fitted.sampling.size
    pointwise = Pointwise(fitted, shares, draws=True)
    rng = fitted.sampling.rng(Stream.BOOTSTRAP)
    class_weights = np.zeros((n_classes, n_draws))
    class_totals = np.zeros((n_classes, n_draws))
    row_risks = np.empty(len(sample))

    size = rows_per_block(max(costs.shape) * n_draws, _BLOCK_CELLS, LEAST_BLOCK_ROWS)
    for rows in slices(len(sample), size):
        batch = sample.labelled_block(rows)
        least_risks = pointwise.conditional_risks(batch.block, costs).min(axis=0).reshape(-1, n_draws)
        weights = batch.row_weights[:, None]
        if not fitted.known:
            weights = rng.standard_gamma(weights, least_risks.shape)
        membership = (batch.labels == np.arange(n_classes)[:, None]).astype(float)
        class_weights += membership @ weights
        class_totals += membership @ (weights * least_risks)
        row_risks[rows] = least_risks.mean(axis=1)
    return class_weights, class_totals, row_risks


def error_bound(fitted: FittedModel, prevalence: ByLabel[float] | None, optimise: bool) -> Estimate:
    """Σ over pairs of classes of P(a)ˢ P(b)¹⁻ˢ ∫ p(x | a)ˢ p(x | b)¹⁻ˢ dx.

    With s = ½ it is the bound of Bhattacharyya (1943); with each pair's best s, that of Chernoff (1952).
    """
    name = "Chernoff" if optimise else "Bhattacharyya"
    require_closed_form(fitted, f"the {name} bound", {Departure.TRANSFORM}, "`.bayes_error()`")
    pairs = list(combinations(range(len(fitted.classes)), 2))
    affordable = _MOST_BOUND_WORK / (len(pairs) * _work_per_pair(fitted))
    draws = ThinnedDraws.of(fitted, prevalence, max(_LEAST_DRAWS, affordable))
    bounds = np.zeros(len(draws))
    for p, q in pairs:
        bounds += _pair_bound(draws, p, q, optimise)
    return Estimate._of(bounds, draws.shape, f"{name} bound")


def _pair_bound(draws: ThinnedDraws, p: int, q: int, optimise: bool) -> Floats:
    pair = Pair.of(draws.parameters, p, q)
    tables = [
        draws.prevalence[:, None],
        *draws.level_tables,
    ]  # the prevalence enters as a factor of one level

    def log_bound(s: Floats) -> Floats:
        coefficients = [(table[p] ** s * table[q] ** (1 - s)).sum(axis=0) for table in tables]
        return pair.log_coefficient(s) + np.log(np.maximum(coefficients, TINY)).sum(axis=0)

    exponent = argmin_on_unit_interval(log_bound, len(draws)) if optimise else np.full(len(draws), 0.5)
    return np.exp(log_bound(exponent))
