"""How many distinct observations stand behind each statistic of some rows."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from pmdecide._math.arrays import Bools, Ints
from pmdecide._math.disclosure import FEWEST_ROWS, are_few


@dataclass(frozen=True, eq=False)
class Census:
    """Counts of observations, which stop at `FEWEST_ROWS`. Adding two gives that of their rows together.

    Attributes:
        classes: In each class, `(K,)`.
        filled: In each class, those that have a value of each numeric feature, `(K, d)`.
        missing: In each class, those that lack each feature, the numeric ones first, `(K, features)`.
        unusual: Those whose value of each numeric feature is not its median, `(d,)`.
        isolating: Whether each numeric feature is constant within each class but for few of them, `(K, d)`.
        levels: For each categorical feature, those at each level, `(L,)`.
        levels_by_class: Likewise in each class, `(K, L)`. All of a pool's count at its first level.
        pooled: For each categorical feature, the levels `(L,)` that were given one mix of classes.
    """

    classes: Ints
    filled: Ints
    missing: Ints
    unusual: Ints
    isolating: Bools
    levels: tuple[Ints, ...]
    levels_by_class: tuple[Ints, ...]
    pooled: tuple[Bools, ...]

    def __add__(self, other: Self) -> Self:
        return type(self)(
            classes=capped(self.classes + other.classes),
            filled=capped(self.filled + other.filled),
            missing=capped(self.missing + other.missing),
            unusual=capped(self.unusual + other.unusual),
            isolating=self.isolating | other.isolating,
            levels=_sums(self.levels, other.levels),
            levels_by_class=_sums(self.levels_by_class, other.levels_by_class),
            pooled=tuple(map(np.logical_or, self.pooled, other.pooled)),
        )

    def pooling(self, pooled: tuple[Bools, ...]) -> Self:
        """With these levels pooled, so that it no longer tells their classes either."""
        by_class = []
        for counts, is_pooled in zip(self.levels_by_class, pooled, strict=True):
            merged = np.where(is_pooled, 0, counts)
            if is_pooled.any():
                merged[:, is_pooled.argmax()] = counts[:, is_pooled].sum(axis=1)
            by_class.append(capped(merged))
        return replace(self, levels_by_class=tuple(by_class), pooled=pooled)

    @property
    def nearly_constant(self) -> Bools:
        """The numeric features `(d,)` in which only few observations differ from all the others."""
        has_a_usual_value = self.filled.sum(axis=0) - self.unusual >= FEWEST_ROWS
        return are_few(self.unusual) & has_a_usual_value

    def sets_few_apart(self, column: int, levels: Ints) -> bool:
        """Whether some class has few observations at one of these levels, or at all the others together."""
        counts = self.levels_by_class[column]
        at_others = np.delete(counts, levels, axis=1).sum(axis=1)
        return bool(are_few(counts[:, levels]).any() or are_few(at_others).any())


def capped(counts: np.ndarray) -> Ints:
    return np.minimum(counts, FEWEST_ROWS).astype(np.int8)


def _sums(left: tuple[Ints, ...], right: tuple[Ints, ...]) -> tuple[Ints, ...]:
    return tuple(capped(one + other) for one, other in zip(left, right, strict=True))
