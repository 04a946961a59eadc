"""Discriminants and boundaries of normal classes, as polynomials in the numeric features."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from pmdecide._data.features import Block
from pmdecide._data.frames import tidy
from pmdecide._data.levels import MISSING, positions
from pmdecide._data.schema import IS_BLANK, IS_FILLED, Panel
from pmdecide._decisions.loss import LossLike
from pmdecide._math import quadrics
from pmdecide._math.arrays import TINY, Floats
from pmdecide._math.bayes_rule import safe_log
from pmdecide._math.overlap import Pair
from pmdecide._math.quadrics import Quadric
from pmdecide._messages import listed, quoted
from pmdecide._models.blanks import is_tick_box
from pmdecide._models.fitted import FittedModel
from pmdecide._theory.arguments import actions_and_costs, class_position
from pmdecide._theory.scope import Departure, refuse_large_matrices, require_closed_form, sole_member
from pmdecide._theory.thinned import ThinnedDraws
from pmdecide._types import ByLabel, Label

type GivenLevels = Mapping[Label, Label | None]
"""The level of each categorical feature, or None for one that is not observed."""


def discriminant(
    fitted: FittedModel, label: Label, prevalence: ByLabel[float] | None, given: GivenLevels | None
) -> Quadric:
    """Inverse temperature × log p(x | class) + log P(class), over all numeric columns."""
    k = class_position(fitted, label)
    draws, offsets = _draws_and_offsets(fitted, "a discriminant's polynomial", prevalence, given)
    quadric = quadrics.log_density(draws.parameters, k).scaled(draws.inverse_temperature, offsets[k])
    return _in_all_columns(fitted, quadric)


@dataclass(frozen=True, eq=False)
class PairBoundary:
    """The surface inverse temperature × (log p(x | p) − log p(x | q)) + `offset` = 0.

    `p` and `q` are positions of classes. `offset` `(S,)` is their log odds before the numeric features
    are seen, less the `threshold` that the loss sets.
    """

    fitted: FittedModel
    draws: ThinnedDraws
    p: int
    q: int
    offset: Floats
    threshold: float

    @classmethod
    def of(
        cls,
        fitted: FittedModel,
        a: Label,
        b: Label,
        loss: LossLike | None,
        prevalence: ByLabel[float] | None,
        given: GivenLevels | None,
    ) -> Self:
        """The boundary between two actions or classes, positive on the side of `a`."""
        p, q, threshold = _odds_test(fitted, a, b, loss)
        draws, offsets = _draws_and_offsets(fitted, "a boundary", prevalence, given)
        if np.isinf(threshold):
            return cls(fitted, draws, p, q, np.full(len(draws), -threshold), threshold)
        if np.isinf(offsets[[p, q]]).all():
            raise ValueError(
                f"Neither of {listed(fitted.classes[[p, q]])} ever occurs. Give one a prevalence."
            )
        return cls(fitted, draws, p, q, offsets[p] - offsets[q] - threshold, threshold)

    @cached_property
    def _in_used_columns(self) -> Quadric:
        log_ratio = quadrics.log_ratio(self.draws.parameters, self.p, self.q)
        return log_ratio.scaled(self.draws.inverse_temperature, self.offset)

    @cached_property
    def quadric(self) -> Quadric:
        """Over all numeric columns."""
        return _in_all_columns(self.fitted, self._in_used_columns)

    @cached_property
    def kinds(self) -> list[str]:
        """The surface's shape in each draw."""
        pair = Pair.of(self.draws.parameters, self.p, self.q)
        offset = self.offset / self.draws.inverse_temperature
        return quadrics.kinds(pair, offset, self._in_used_columns.quadratic)

    def point(self) -> Floats:
        """Where a hyperplane cuts the line through the means, `(S, d)` over the columns in use."""
        mean_p = self.draws.parameters.mean[:, self.p]
        mean_q = self.draws.parameters.mean[:, self.q]
        gap = mean_p - mean_q
        slope_along_gap = np.vecdot(self._in_used_columns.linear, gap)
        return (mean_p + mean_q) / 2 - (self.offset / slope_along_gap)[:, None] * gap


def _draws_and_offsets(
    fitted: FittedModel, what: str, prevalence: ByLabel[float] | None, given: GivenLevels | None
) -> tuple[ThinnedDraws, Floats]:
    """The draws, and the part of each class's discriminant that no numeric feature enters, `(K, S)`."""
    instead = "`.discriminants(rows)`, `.regions()` or `plots.decision_regions`, which serve every model"
    require_closed_form(fitted, what, {Departure.CALIBRATION}, instead)
    refuse_large_matrices(fitted, what, matrices_per_draw=2)
    levels = _read_given(fitted, what, given or {})

    draws = ThinnedDraws.of(fitted, prevalence)
    draws = replace(draws, inverse_temperature=draws.inverse_temperature * _pattern_factor(fitted, levels))
    offsets = safe_log(draws.prevalence)
    for level, table in zip(levels, draws.level_tables, strict=True):
        if level is not None:
            offsets += draws.inverse_temperature * np.log(np.maximum(table[:, level], TINY))
    return draws, offsets


def _pattern_factor(fitted: FittedModel, levels: list[int | None]) -> float:
    """On the inverse temperature, for a row with all numeric features and these `levels`."""
    member = sole_member(fitted)
    codes = np.array([MISSING if level is None else level for level in levels], int)
    row = Block(np.zeros((member.design.size, 1)), codes[:, None])
    return float(member.scaled_by_pattern(np.ones((1, 1)), row).item())


def _read_given(fitted: FittedModel, what: str, given: GivenLevels) -> list[int | None]:
    """The position of the given level in each of the model's factors; None where it is not observed."""
    schema = fitted.schema
    tick_boxes = [name for name in schema.numeric if is_tick_box(fitted, name)]
    categorical = [*tick_boxes, *schema.columns[len(schema.numeric) :]]
    given = {tidy(name): level for name, level in given.items()}
    unknown = [name for name in given if name not in categorical]
    if unknown:
        raise ValueError(
            f"`given` names {listed(unknown)}, but the categorical features are [{listed(categorical)}]."
        )
    factor_names = sole_member(fitted).design.factor_names
    absent = [name for name in factor_names if name not in given and name not in schema.blanks]
    if absent:
        example = f"{quoted(absent[0])}: {quoted(schema.categorical[absent[0]][0])}"
        raise ValueError(
            f"There is {what} for each level of {listed(absent)}. Choose one, as in "
            f"`given={{{example}}}`; None stands for not observed."
        )
    return [
        _blankness(fitted, schema.blanks[name], given)
        if name in schema.blanks
        else _level_position(fitted, name, given[name])
        for name in factor_names
    ]


def _blankness(fitted: FittedModel, panel: Panel, given: GivenLevels) -> int | None:
    """A panel is filled if a column of it is given or is a coordinate, and blank if given as None."""
    coordinates = sole_member(fitted).design.numeric_names
    if any(column in coordinates or given.get(column) is not None for column in panel):
        return IS_FILLED
    return IS_BLANK if any(column in given for column in panel) else None


def _level_position(fitted: FittedModel, name: Label, level: Label | None) -> int | None:
    if level is None:
        return None
    levels = fitted.schema.categorical[name]
    (position,) = positions([level], levels)
    if position < 0:
        raise ValueError(f"{quoted(name)} has no level {quoted(level)}; it has {listed(levels)}.")
    return int(position)


def _in_all_columns(fitted: FittedModel, quadric: Quadric) -> Quadric:
    """Columns that the model does not use get coefficients of zero."""
    used = fitted.model.numeric_columns
    d = len(fitted.schema.numeric)
    n_draws = len(quadric.constant)
    quadratic = np.zeros((n_draws, d, d))
    quadratic[:, used[:, None], used] += quadric.quadratic  # adding turns −0 into 0
    linear = np.zeros((n_draws, d))
    linear[:, used] = quadric.linear
    origin = np.zeros((n_draws, d))
    origin[:, used] = quadric.origin
    return Quadric(quadratic, linear, quadric.constant, origin)


class _OddsTest(NamedTuple):
    """One action beats another where the log posterior odds of class `p` against `q` pass `threshold`."""

    p: int
    q: int
    threshold: float


def _odds_test(fitted: FittedModel, a: Label, b: Label, loss: LossLike | None) -> _OddsTest:
    """The test by which `a` beats `b`. Its threshold is infinite if one of them always does."""
    actions, costs = actions_and_costs(fitted, loss)
    first, second = _named_actions(fitted, a, b, actions, costs, loss_is_stated=loss is not None)
    if first == second:
        raise ValueError(
            f"{quoted(a)} and {quoted(b)} both stand for {quoted(actions[first])}, so nothing parts them. "
            f"Name two of {listed(actions)}."
        )
    saving = costs[second] - costs[first]
    if not saving.any():
        raise ValueError(f"{quoted(a)} and {quoted(b)} cost the same for every class, so nothing parts them.")

    favour_a = np.flatnonzero(saving > 0).tolist()
    favour_b = np.flatnonzero(saving < 0).tolist()
    if not favour_b:
        return _OddsTest(0, 1, -np.inf)
    if not favour_a:
        return _OddsTest(0, 1, np.inf)
    if len(favour_a) + len(favour_b) > 2:
        raise ValueError(
            f"The boundary between {quoted(a)} and {quoted(b)} is not a quadric: their costs differ for more than "
            f"two classes ({listed(fitted.classes[saving != 0])}). Use `.discriminants(rows, loss)`, "
            "`.regions(loss)` or `plots.decision_regions`."
        )
    (p,) = favour_a
    (q,) = favour_b
    return _OddsTest(p, q, float(np.log(-saving[q] / saving[p])))


def _named_actions(
    fitted: FittedModel, a: Label, b: Label, actions: pd.Index, costs: Floats, loss_is_stated: bool
) -> tuple[int, int]:
    """The positions of the actions that `a` and `b` name, or that they stand for as classes."""
    first, second = positions([a, b], actions)
    if first >= 0 and second >= 0:
        return first, second
    if loss_is_stated and (positions([a, b], fitted.classes) < 0).any():
        raise ValueError(
            f"{quoted(a)} and {quoted(b)} must be two actions ({listed(actions)}) or two "
            f"classes ({listed(fitted.classes)})."
        )
    class_a = class_position(fitted, a)
    class_b = class_position(fitted, b)
    return _best_action(costs, class_a, class_b), _best_action(costs, class_b, class_a)


def _best_action(costs: Floats, certain: int, other: int) -> int:
    """The action that is best when one class is `certain`; of several, the best for the `other`."""
    return int(np.lexsort((costs[:, other], costs[:, certain]))[0])
