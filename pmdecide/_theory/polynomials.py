"""Discriminants and boundaries of normal classes, as polynomials in the numeric features."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from pmdecide._data.frames import tidy
from pmdecide._data.levels import positions
from pmdecide._decisions.loss import as_loss
from pmdecide._math import quadrics
from pmdecide._math.arrays import Floats
from pmdecide._math.bayes_rule import safe_log
from pmdecide._math.overlap import Pair
from pmdecide._math.quadrics import Quadric
from pmdecide._messages import listed, quoted
from pmdecide._models.fitted import FittedModel
from pmdecide._theory.scope import Draws, class_position, gaussian, refuse_large_matrices, require

type Given = Mapping[Hashable, Any] | None


def _normal_draws(fitted: FittedModel, what: str, prevalence: Any, given: Given) -> tuple[Draws, Floats]:
    """The draws, and the part of each class's discriminant that no numeric feature enters, `(K, S)`."""
    instead = "`.discriminants(rows)`, `.regions()` or `plots.decision_regions`, which serve every model"
    require(fitted, what, ("temper",), instead)
    refuse_large_matrices(fitted, what, per_draw=2)
    categorical, given = fitted.schema.categorical, {tidy(k): v for k, v in (given or {}).items()}
    if unknown := [name for name in given if name not in categorical]:
        raise ValueError(
            f"`given` names {listed(unknown)}, but the categorical features are [{listed(categorical)}]."
        )
    names = [list(categorical)[column] for column in gaussian(fitted).design.factors]
    if absent := [name for name in names if name not in given]:
        raise ValueError(
            f"There is {what} for each level of {listed(absent)}. Choose one, as in "
            f"`given={{{quoted(absent[0])}: {quoted(categorical[absent[0]][0])}}}`; None stands for not observed."
        )
    draws = Draws.of(fitted, prevalence)
    offsets = safe_log(draws.prevalence)
    for name, table in zip(names, draws.tables, strict=True):
        if given[name] is not None:
            (level,) = positions([given[name]], categorical[name])
            if level < 0:
                raise ValueError(
                    f"{quoted(name)} has no level {quoted(given[name])}; it has {listed(categorical[name])}."
                )
            offsets += draws.temper * np.log(np.maximum(table[:, level], 1e-300))
    return draws, offsets


def _in_all_columns(fitted: FittedModel, quadric: Quadric) -> Quadric:
    """Columns that the model does not use get coefficients of zero."""
    used, d, n_draws = gaussian(fitted).design.numeric, len(fitted.schema.numeric), len(quadric.constant)
    quadratic, (linear, origin) = np.zeros((n_draws, d, d)), np.zeros((2, n_draws, d))
    quadratic[:, used[:, None], used] += quadric.quadratic
    linear[:, used], origin[:, used] = quadric.linear, quadric.origin
    return Quadric(quadratic, linear, quadric.constant, origin)


def discriminant(fitted: FittedModel, label: Hashable, prevalence: Any, given: Given) -> Quadric:
    k = class_position(fitted, label)
    draws, offsets = _normal_draws(fitted, "a discriminant's polynomial", prevalence, given)
    quadric = quadrics.log_density(draws.parameters, k).scaled(draws.temper, offsets[k])
    return _in_all_columns(fitted, quadric)


def _sides(fitted: FittedModel, a: Hashable, b: Hashable, loss: Any) -> tuple[int, int, float]:
    """The classes p and q, and the threshold on their log posterior odds above which `a` beats `b`."""
    classes = fitted.classes
    actions, costs = as_loss(loss, classes)._for(classes)
    chosen = positions([a, b], actions)
    if (chosen < 0).any():
        if loss is not None and (positions([a, b], classes) < 0).any():
            raise ValueError(
                f"{quoted(a)} and {quoted(b)} must be two actions ({listed(actions)}) or two "
                f"classes ({listed(classes)})."
            )
        own = [class_position(fitted, a), class_position(fitted, b)]
        # A class stands for the action that is best when it is certain; of several, the best for the other.
        chosen = np.array([np.lexsort(costs[:, order].T)[0] for order in (own[::-1], own)])
    if chosen[0] == chosen[1]:
        raise ValueError(
            f"{quoted(a)} and {quoted(b)} both stand for {quoted(actions[chosen[0]])}, so nothing parts them. "
            f"Name two of {listed(actions)}."
        )
    gain = costs[chosen[1]] - costs[chosen[0]]
    favour, oppose = np.flatnonzero(gain > 0), np.flatnonzero(gain < 0)
    if not gain.any():
        raise ValueError(f"{quoted(a)} and {quoted(b)} cost the same for every class, so nothing parts them.")
    if not len(favour) or not len(oppose):
        return 0, 1, -np.inf if len(favour) else np.inf
    if len(favour) + len(oppose) > 2:
        raise ValueError(
            f"The boundary between {quoted(a)} and {quoted(b)} is not a quadric: their costs differ for more than "
            f"two classes ({listed(classes[gain != 0])}). Use `.discriminants(rows, loss)`, `.regions(loss)` or "
            "`plots.decision_regions`."
        )
    return int(favour[0]), int(oppose[0]), float(np.log(-gain[oppose[0]] / gain[favour[0]]))


@dataclass(frozen=True, eq=False)
class PairBoundary:
    """The surface temper × (log p − log q) + `offset` = 0, where `offset` `(S,)` takes in the `threshold`."""

    fitted: FittedModel
    draws: Draws
    p: int
    q: int
    offset: Floats
    threshold: float

    @classmethod
    def of(
        cls, fitted: FittedModel, a: Hashable, b: Hashable, loss: Any, prevalence: Any, given: Given
    ) -> Self:
        p, q, threshold = _sides(fitted, a, b, loss)
        draws, offsets = _normal_draws(fitted, "a boundary", prevalence, given)
        if np.isinf(threshold):
            return cls(fitted, draws, p, q, np.full(offsets.shape[1], -threshold), threshold)
        if np.isinf(offsets[[p, q]]).all():
            raise ValueError(
                f"Neither of {listed(fitted.classes[[p, q]])} ever occurs. Give one a prevalence."
            )
        return cls(fitted, draws, p, q, offsets[p] - offsets[q] - threshold, threshold)

    @cached_property
    def _used(self) -> Quadric:
        ratio = quadrics.log_ratio(self.draws.parameters, self.p, self.q)
        return ratio.scaled(self.draws.temper, self.offset)

    @cached_property
    def quadric(self) -> Quadric:
        return _in_all_columns(self.fitted, self._used)

    @cached_property
    def kinds(self) -> list[str]:
        pair = Pair.of(self.draws.parameters, self.p, self.q)
        return quadrics.kinds(pair, self.offset / self.draws.temper, self._used.quadratic)

    def point(self) -> Floats:
        """Where a hyperplane cuts the line through the means, `(S, d)` over the columns in use."""
        one, two = self.draws.parameters.mean[:, self.p], self.draws.parameters.mean[:, self.q]
        return (one + two) / 2 - (self.offset / np.vecdot(self._used.linear, one - two))[:, None] * (
            one - two
        )
