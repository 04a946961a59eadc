"""The expected fall in risk from observing a feature that is missing.

Each row gets a table of the joint probability of the class and of the outcomes of the measurement,
whose class margin is the row's present probabilities. Any such table gives a value between zero and
that of knowing the class, so no error of approximation can break those bounds.
"""

from collections.abc import Hashable
from dataclasses import dataclass

import numpy as np
from scipy import special

from pmdecide._data.features import LARGEST, Block
from pmdecide._data.levels import MISSING
from pmdecide._decisions.problem import Problem
from pmdecide._math.arrays import Floats, Ints
from pmdecide._math.blocks import for_blocks, rows_per_block
from pmdecide._math.densities import MultivariateT
from pmdecide._math.risk import risks_of
from pmdecide._models.fitted import FittedModel
from pmdecide._models.member import Member
from pmdecide._models.predictions import ModelPredictions

_NODES, _LEAST_NODES_PER_CLASS, _REACH = 256, 16, 40.0
_TINY = 1e-300


def _repeated(block: Block, times: int) -> Block:
    return Block(block.numbers.repeat(times, axis=1), block.codes.repeat(times, axis=1))


def _conditional(shape: MultivariateT, x: Floats, j: int) -> tuple[Floats, Floats]:
    """Each class's centre and spread `(K, n)` of feature j, given the observed cells of `x`.

    The squared distance is a parabola in the feature, so three points fix it.
    """
    scales = shape.factor[:, j] if shape.factor.ndim == 2 else np.linalg.norm(shape.factor[:, j], axis=-1)
    middle, step, x, squared = shape.mean[:, j].mean(), scales.max() + np.ptp(shape.mean[:, j]), x.copy(), []
    for value in (middle - step, middle, middle + step):
        x[j] = value
        distance, _, observed = shape.distances(x)
        squared.append(distance)
    below, centre, above = squared
    # The spread is at most the marginal one; that bound holds where rounding swamps a far row's parabola.
    curvature = np.maximum((below + above) / 2 - centre, (step / scales[:, None]) ** 2)
    shift = (below - above) / (4 * curvature)
    # Under heavy tails, a row that is far out in its other features is more spread in this one.
    widening = np.maximum((centre - curvature * shift**2) / (observed + 4), 1.0)
    return middle + step * shift, step * np.sqrt(widening / curvature)


@dataclass(frozen=True, eq=False)
class _Measurement:
    """Outcomes as `member`, the heaviest to use the feature, expects them. `column` is in the schema."""

    fitted: FittedModel
    member: Member
    shape: MultivariateT
    column: int


class _Number(_Measurement):
    @property
    def size(self) -> int:
        n_classes = len(self.fitted.classes)
        return n_classes * max(_NODES // n_classes, _LEAST_NODES_PER_CLASS)

    def outcomes(self, block: Block) -> tuple[Floats, Block]:
        """P(outcome | class, row), `(K, n, Z)`, by the trapezoid rule; and the rows with each outcome."""
        design = self.member.design
        x, j = design.matrix(block), design.numeric.tolist().index(self.column)
        centre, spread = _conditional(self.shape, x, j)
        steps = np.sinh(np.linspace(-1, 1, self.size // len(centre)) * np.arcsinh(_REACH))
        nodes = np.sort(np.hstack(list(centre[..., None] + spread[..., None] * steps)), axis=1)
        x = x.repeat(self.size, axis=1)
        x[j] = nodes.ravel()
        scores = self.member.posterior.predictive.log_density(x).reshape(-1, *nodes.shape)
        scores += np.log(np.gradient(nodes, axis=1) + _TINY)
        filled, values = _repeated(block, self.size), x[j]
        if design.transform is not None:
            with np.errstate(all="ignore"):  # a transform need not reach the far nodes
                values = design.transform.inverse(x[: len(design.numeric)])[j]
        filled.numbers[self.column] = np.where(np.abs(values) < LARGEST, values, np.nan)
        return special.softmax(scores, axis=-1), filled


class _Level(_Measurement):
    @property
    def size(self) -> int:
        return len(list(self.fitted.schema.categorical.values())[self.column])

    def outcomes(self, block: Block) -> tuple[Floats, Block]:
        design, n = self.member.design, block.codes.shape[1]
        filled = _repeated(block, self.size)
        filled.codes[self.column] = np.tile(np.arange(self.size), n)
        if self.column in design.factors:
            levels = self.member.levels[design.factors.tolist().index(self.column)]
            return levels.mean[:, None].repeat(n, axis=1), filled
        # An indicator's expectation is its level's probability; levels without one share what remains.
        assert self.fitted.census is not None
        counts = self.fitted.census.level_counts[self.column] + 0.5
        usual = (counts / counts.sum(axis=1, keepdims=True))[:, None]
        chances, x = np.zeros((len(usual), n, self.size)), design.matrix(block)
        own = np.flatnonzero(design.indicators[:, 0] == self.column)
        for j in own.tolist():
            chances[..., design.indicators[j, 1]] = _conditional(self.shape, x, len(design.numeric) + j)[0]
        others = usual * ~np.isin(np.arange(self.size), design.indicators[own, 1])
        chances += (
            (1 - chances.sum(axis=-1, keepdims=True)) * others / (others.sum(-1, keepdims=True) + _TINY)
        )
        chances = np.maximum(chances, 0.02 * usual)
        return chances / chances.sum(axis=-1, keepdims=True), filled


def _measurement(fitted: FittedModel, feature: Hashable) -> _Number | _Level | None:
    position, n_numeric = fitted.schema.features.index(feature), len(fitted.schema.numeric)
    for member in fitted.members:
        design = member.design
        if position in design.numeric:
            return _Number(fitted, member, member.posterior.typical().density(), position)
        if position - n_numeric in (*design.factors, *design.indicators[:, 0]):
            return _Level(fitted, member, member.posterior.typical().density(), position - n_numeric)
    return None


def missing_rows(predictions: ModelPredictions, feature: Hashable) -> Ints:
    rows, position = predictions.rows.unchanged(), predictions.fitted.schema.features.index(feature)
    if position < len(rows.names):
        return np.flatnonzero(np.isnan(rows.numbers[position]))
    return np.flatnonzero(rows.codes[position - len(rows.names)] == MISSING)


def _with_margins(updated: Floats, now: Floats, chances: Floats) -> Floats:
    """A joint table `(K, n, Z)` with the odds ratios of `updated`, by iterative proportional fitting.

    Tempered or averaged probabilities do not quite average back to those that they started from.
    """
    joint = np.maximum(updated, 1e-100)
    for _ in range(50):
        joint *= chances / (joint.sum(axis=0) + _TINY)
        margin = joint.sum(axis=-1)
        joint *= (now / (margin + _TINY))[..., None]
        if np.abs(margin - now).max() < 1e-5:
            break
    return joint


def value_of_measuring(problem: Problem, predictions: ModelPredictions, feature: Hashable) -> Floats:
    fitted, values = predictions.fitted, np.zeros(len(problem.chosen))
    missing, measurement = missing_rows(predictions, feature), _measurement(fitted, feature)
    if measurement is None or not len(missing):
        return values
    member, size = measurement.member, measurement.size
    exact = len(fitted.members) == 1 and member.recipe.temper == 1 and not len(member.design.indicators)

    def integrate(part: slice) -> None:
        rows = missing[part]
        chances, filled = measurement.outcomes(predictions.rows.block(rows))
        now = problem.probabilities[:, rows]
        joint: Floats = now[..., None] * chances
        if not exact:
            updated = fitted.probabilities(filled, problem.prevalence).reshape(joint.shape)
            joint = _with_margins(updated, now, joint.sum(axis=0))
        each = rows.repeat(size)
        risks = problem.costs.risks(joint.reshape(len(joint), -1), each)
        values[rows] = (
            (risks_of(risks, problem.wanted[each]) - risks.min(axis=0)).reshape(-1, size).sum(axis=1)
        )

    width = len(fitted.schema.features) + member.design.size + sum(problem.costs.fixed.shape)
    for_blocks(
        integrate, len(missing), rows_per_block(size * width, 2**19, least=1), problem.label("Measuring")
    )
    return values
