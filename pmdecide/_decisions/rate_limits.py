"""Limits on the rates P(action | class), and the rows on which they are set."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from numbers import Real
from typing import Literal, NamedTuple, Self

import numpy as np
import pandas as pd

from pmdecide._decisions.capacity import position_of
from pmdecide._decisions.costs import Costs
from pmdecide._math.arrays import TINY, Floats, Ints
from pmdecide._math.neyman_pearson import Quota, allowed_count, least_surcharges, rows_needed
from pmdecide._math.risk import INTERVAL, Cell, first_least
from pmdecide._messages import counted, quoted
from pmdecide._types import Label

type AtMost = Mapping[tuple[Label, Label], float]
"""`{(action, class): rate}`."""

type Source = Literal["left out", "held out", "expected by the model"]
"""Where the rows that set the limits come from, in words that follow "rows"."""


class UnmetLimitsError(ValueError):
    """No rule of least risk keeps to the limits."""


class Limit(NamedTuple):
    """Rows of class `k` may get this `action` at no more than this `rate`."""

    action: int
    k: int
    rate: float


class Outlook(NamedTuple):
    """The `costs` of some rows, and their class `probabilities` `(K, n)`."""

    costs: Costs
    probabilities: Floats

    @property
    def risks(self) -> Floats:
        return self.costs.risks(self.probabilities)


def read_limits(at_most: AtMost, actions: pd.Index, classes: pd.Index) -> tuple[Limit, ...]:
    """Check the user's `at_most`."""
    example = f"{{({quoted(actions[0])}, {quoted(classes[-1])}): 0.05}}"
    is_keyed = isinstance(at_most, Mapping | pd.Series)
    if not is_keyed or not all(isinstance(key, tuple) and len(key) == 2 for key, _ in at_most.items()):
        raise TypeError(f"`at_most` must be keyed by (action, class), as in {example}.")
    limits: dict[Cell, float] = {}
    for (action, label), rate in at_most.items():
        cell = position_of(action, actions, "action"), position_of(label, classes, "class")
        if isinstance(rate, bool) or not isinstance(rate, Real) or not 0 < float(rate) <= 1:
            raise ValueError(
                f"The limit on {quoted(action)} for {quoted(label)} is {quoted(rate)}. Give a share above 0 and up "
                "to 1, such as 0.05 for 5%. No number of rows can assure a rate of 0."
            )
        limits[cell] = min(float(rate), limits.get(cell, 1.0))
    return tuple(Limit(*cell, rate) for cell, rate in limits.items())


@dataclass(frozen=True, eq=False)
class RateLimits:
    """Limits, and m reference rows that stand for new ones.

    Attributes:
        limits: The J limits.
        quotas: For each, as many reference rows as may break it.
        reference: The reference rows' costs and probabilities.
        counts: The independent rows `(K, m)` that each one counts for in each class.
        source: Where they come from.
        names: Each limit in words.
    """

    limits: tuple[Limit, ...]
    quotas: tuple[Quota, ...]
    reference: Outlook
    counts: Floats
    source: Source
    names: tuple[str, ...]

    @classmethod
    def of(
        cls,
        limits: tuple[Limit, ...],
        counts: Floats,
        source: Source,
        reference: Callable[[], Outlook],
        actions: pd.Index,
        classes: pd.Index,
    ) -> Self:
        """The limits share the chance of failing (Bonferroni), so that all hold together 89% of the time."""
        doubt = (1 - INTERVAL) / max(sum(limit.rate < 1 for limit in limits), 1)
        names = tuple(
            f"{quoted(actions[action])} for at most {100 * rate:g}% of {quoted(classes[k])}"
            for action, k, rate in limits
        )
        quotas = []
        for (action, k, rate), name in zip(limits, names, strict=True):
            n_rows = float(counts[k].sum())
            if round(n_rows, 6) < rows_needed(rate, doubt):
                raise ValueError(_too_few_rows(name, classes[k], n_rows, rate, doubt))
            quotas.append(Quota(action, k, allowed_count(n_rows, rate, doubt)))
        return cls(limits, tuple(quotas), reference(), counts, source, names)

    def without(self, position: int) -> Self:
        """The other limits, each as strict as it is now."""

        def others[T](values: tuple[T, ...]) -> tuple[T, ...]:
            return values[:position] + values[position + 1 :]

        return replace(self, limits=others(self.limits), quotas=others(self.quotas), names=others(self.names))

    def surcharges(self, prices_under: Callable[[Floats], Floats], has_capacity: bool) -> Floats:
        """`(A, K)`. `prices_under` is as for `least_surcharges`."""
        reference = self.reference
        found = least_surcharges(
            reference.risks, reference.probabilities, self.counts, self.quotas, prices_under
        )
        if found is not None:
            return found
        for limit, name in zip(self.limits, self.names, strict=True):
            if reference.probabilities[limit.k].max() <= TINY:  # then no surcharge can move a row
                raise UnmetLimitsError(
                    f"No rule can assure {name}: that class has a probability of 0 in every row, as under a "
                    "prevalence of 0. Give it a share above 0, or drop the limit."
                )
        remedy = "Loosen the limit, or use a model that is less sure of itself, such as the default one."
        if len(self.limits) > 1 or has_capacity:
            remedy = f"Loosen a limit, or add {'places or ' * has_capacity}an action for the unclear rows."
        raise UnmetLimitsError(
            f"No rule can assure {' and '.join(self.names)}{' within the capacity' * has_capacity}: the model does "
            f"not tell the classes apart well enough. {remedy}"
        )

    def rate(self, limit: Limit, surcharges: Floats, prices: Floats) -> float:
        """The rate that this limit is on, among the reference rows."""
        probabilities = self.reference.probabilities
        actions: Ints = first_least(self.reference.risks + surcharges @ probabilities + prices[:, None])
        counts = self.counts[limit.k]
        return float(counts @ (actions == limit.action) / counts.sum()) if counts.any() else np.nan


def _too_few_rows(name: str, label: Label, n_rows: float, rate: float, doubt: float) -> str:
    remedy = "Add rows"
    if n_rows >= 1:
        tightest = np.ceil(1000 * (1 - doubt ** (1 / np.floor(n_rows)))) / 1000
        remedy += f", or loosen the limit to {tightest:g}"
    return (
        f"To assure {name} takes {counted(rows_needed(rate, doubt), 'independent row')} of {quoted(label)}, and "
        f"there are {int(n_rows + 1e-6):,}. {remedy}."
    )
