"""The Bayes risk of any model by the best method that it allows, and bounds on the Bayes error."""

from itertools import combinations
from math import prod
from typing import Any

import numpy as np

from pmdecide._decisions.loss import as_loss
from pmdecide._math.arrays import Floats
from pmdecide._math.blocks import blas_threads, rows_per_block, slices
from pmdecide._math.least_risk import Points, cell_probabilities, discrete_risk, two_class_risk
from pmdecide._math.overlap import ACCURACY, Pair, least_on_unit_interval
from pmdecide._models.fitted import FittedModel
from pmdecide._models.sampling import Stream
from pmdecide._theory.labelled import Estimate, Shape, shape_of
from pmdecide._theory.pointwise import Pointwise
from pmdecide._theory.scope import Draws, departures, gaussian, require, stated_shares

# Costly integrals use fewer draws, to take about a second, but never fewer than this.
LEAST_DRAWS = 200
MOST_SIMULATED_DRAWS = 1000
MOST_ROWS = 2000
_MOST_CELLS, _MOST_OVERLAPS = 2**22, 2**17
_SIMULATION_WORK = 6e8


def bayes_risk(fitted: FittedModel, loss: Any, prevalence: Any) -> Estimate:
    costs = as_loss(loss, fitted.classes)._for(fitted.classes)[1]
    unusual = departures(fitted).keys()
    if unusual & {"average", "indicators", "temper"}:
        return _over_training_rows(fitted, costs, prevalence)
    # A monotone transform moves no probability between regions, so its Gaussians serve as they are.
    d, n_cells = (
        gaussian(fitted).design.size,
        prod(levels.mean.shape[1] for levels in gaussian(fitted).levels),
    )
    least = min(LEAST_DRAWS, fitted.sampling.size)
    if not d and (most := _MOST_CELLS // (n_cells * max(costs.shape))) >= least:
        draws = Draws.of(fitted, prevalence, most)
        risk = discrete_risk(costs, cell_probabilities(draws.prevalence, draws.tables))
        return Estimate._of(risk, _shape(fitted, draws), method="exact")
    if d and len(fitted.classes) == 2 and "tails" not in unusual and n_cells * least <= _MOST_OVERLAPS / 16:
        draws = Draws.of(fitted, prevalence, max(least, _MOST_OVERLAPS / (n_cells * _pair_work(fitted))))
        cells = cell_probabilities(draws.prevalence, draws.tables)
        risk = two_class_risk(costs, cells, Pair.of(draws.parameters, 0, 1))
        return Estimate._of(risk, _shape(fitted, draws), ACCURACY * np.ptp(costs), "exact")
    return _simulated(fitted, costs, prevalence)


def _shape(fitted: FittedModel, draws: Draws) -> Shape:
    return None if fitted.known else draws.shape


def _pair_work(fitted: FittedModel) -> float:
    d = gaussian(fitted).design.size
    return max(d, 1) * (max(1, d / 32) if gaussian(fitted).covariance_type == "full" else 1)


def _simulated(fitted: FittedModel, costs: Floats, prevalence: Any) -> Estimate:
    """Many points for the first draw; for the others, fewer and always the same, to find how they differ."""
    d, n_tables, n_classes = gaussian(fitted).design.size, len(gaussian(fitted).levels), len(fitted.classes)
    per_class = 20 + 10 * n_tables + (d * d / 8 if gaussian(fitted).spec.correlated else 2 * d)
    points = _SIMULATION_WORK / (n_classes**2 * per_class)
    draws = Draws.of(fitted, prevalence, np.clip(points / 1024, LEAST_DRAWS, MOST_SIMULATED_DRAWS))

    def risks(replicates: int, size: float, n_draws: int) -> Floats:
        size = np.clip(size / replicates, 8, min(2**14, 2**19 / (d + n_tables + 1)))
        nodes, tables = Points(d, n_tables, replicates, 2 ** int(np.log2(size))), draws.tables
        with blas_threads.borrowed():
            return np.array(
                [
                    nodes.risk(
                        costs,
                        draws.prevalence[:, s],
                        draws.parameters[s : s + 1],
                        [t[..., s] for t in tables],
                    )
                    for s in range(n_draws)
                ]
            )

    n_draws = len(draws.parameters)
    first = risks(16, points, 1)
    values, variance = first.mean(axis=1), first.var(ddof=1) / first.size
    if n_draws > 1:
        rough = risks(4, min(2 * points / n_draws, 1024), n_draws)
        change = rough - rough[0]
        values = np.maximum(values + change.mean(axis=1), costs.min(axis=0) @ draws.prevalence)
        variance += change.var(axis=1, ddof=1).mean() / change.shape[1]
    return Estimate._of(values, _shape(fitted, draws), np.sqrt(variance), "quasi-Monte Carlo")


def _over_training_rows(fitted: FittedModel, costs: Floats, prevalence: Any) -> Estimate:
    """For models that vouch for P(class | x) but not for p(x): the training rows stand in for p(x).

    Each draw reweights the rows of each class by the Bayesian bootstrap.
    """
    if fitted.dataset is None:
        raise ValueError(
            "The Bayes risk of an averaged or calibrated model is a mean over its training rows, which this fit "
            "does not hold. Save with `training_rows=True`, or use `.decide(rows, loss).evaluate()`."
        )
    fitted.warn_if_unconverged()
    sample, shape, shares = (
        fitted.dataset.sample(MOST_ROWS),
        shape_of(fitted),
        stated_shares(fitted, prevalence),
    )
    pointwise, rng = Pointwise(fitted, shares, draws=True), fitted.sampling.rng(Stream.BOOTSTRAP)
    n_classes, n_draws = len(fitted.classes), fitted.sampling.size
    mass, total = np.zeros((2, n_classes, n_draws))
    means, counts = np.empty(len(sample)), sample.batch().row_weights
    for rows in slices(len(sample), rows_per_block(max(costs.shape) * n_draws, 2**21, least=4)):
        block, labels, *_ = sample.batch(rows)
        least = np.tensordot(costs, pointwise.probabilities(block), 1).min(axis=0).reshape(-1, n_draws)
        weights = rng.standard_gamma(counts[rows, None], least.shape) if shape else counts[rows, None]
        member_of = (labels == np.arange(n_classes)[:, None]).astype(float)
        mass += member_of @ weights
        total += member_of @ (weights * least)
        means[rows] = least.mean(axis=1)
    mix = (fitted.draws.prevalence if shares is None else shares[:, None]) * (mass > 0)
    mix /= mix.sum(axis=0)
    values = (mix * total / np.maximum(mass, 1e-300)).sum(axis=0)
    influence = (mix.mean(axis=1) / np.maximum(mass.mean(axis=1), 1e-300))[sample.labels]
    error = 0.0 if shape else np.sqrt(counts @ (influence * (means - values.mean())) ** 2)
    return Estimate._of(values, shape, error, f"mean conditional risk of {len(sample):,} training rows")


def error_bound(fitted: FittedModel, prevalence: Any, optimise: bool) -> Estimate:
    """Σ over pairs of classes of P(a)ˢ P(b)¹⁻ˢ ∫ p(x | a)ˢ p(x | b)¹⁻ˢ dx, at s = ½ or each pair's best s."""
    name = "Chernoff" if optimise else "Bhattacharyya"
    require(fitted, f"the {name} bound", ("transform",), "`.bayes_error()`")
    pairs = list(combinations(range(len(fitted.classes)), 2))
    draws = Draws.of(
        fitted, prevalence, max(LEAST_DRAWS, 2 * _MOST_OVERLAPS / (len(pairs) * _pair_work(fitted)))
    )
    total = sum(_pair_bound(draws, p, q, optimise) for p, q in pairs)
    return Estimate._of(np.asarray(total), _shape(fitted, draws), method=f"{name} bound")


def _pair_bound(draws: Draws, p: int, q: int, optimise: bool) -> Floats:
    pair, size = Pair.of(draws.parameters, p, q), len(draws.parameters)

    def log_bound(s: Floats) -> Floats:
        tables = (draws.prevalence[:, None], *draws.tables)
        sums = [(table[p] ** s * table[q] ** (1 - s)).sum(axis=0) for table in tables]
        return pair.log_coefficient(s) + np.log(np.maximum(sums, 1e-300)).sum(axis=0)

    return np.exp(log_bound(least_on_unit_interval(log_bound, size) if optimise else np.full(size, 0.5)))
