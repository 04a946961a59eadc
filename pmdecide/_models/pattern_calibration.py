"""A calibrated model's answer to rows that have fewer features than its training rows had."""

import math
import threading
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from pmdecide._data.features import Block
from pmdecide._math.arrays import Bools, Floats, Ints
from pmdecide._math.pattern_calibration import PatternFactors
from pmdecide._models.design import Design
from pmdecide._models.stored import Group, Variable


class Deferred[T]:
    """A value that is worked out once, when first asked for. The work is then let go, with any rows it holds."""

    def __init__(self, work: Callable[[], T]) -> None:
        self._work = work
        self._lock = threading.Lock()

    @classmethod
    def done(cls, value: T) -> Self:
        return cls(lambda: value)

    def __reduce__(self) -> tuple[Callable[[T], Self], tuple[T]]:
        """A pickle holds the value, and no rows."""
        return self.done, (self.get(),)

    def get(self) -> T:
        with self._lock:
            value = self._work()
            self._work = lambda: value
        return value


def categorical_columns(design: Design) -> Ints:
    """Those that it uses, as factors or as indicators. In a pattern they follow the numeric features."""
    return np.union1d(design.factors, design.indicators[:, 0])


def observed_features(design: Design, encoded: Block) -> Bools:
    """Each encoded row's pattern, `(features, n)`."""
    n_numeric = len(design.numeric)
    with_indicators, firsts = np.unique(design.indicators[:, 0], return_index=True)
    categorical = np.vstack([~np.isnan(encoded.numbers[n_numeric + firsts]), encoded.codes >= 0])
    in_order = np.argsort(np.append(with_indicators, design.factors))
    return np.vstack([~np.isnan(encoded.numbers[:n_numeric]), categorical[in_order]])


def observed_before_encoding(design: Design, block: Block) -> Bools:
    """The same. A transform leaves the same cells missing, so its time can be saved."""
    return observed_features(design, replace(design, transform=None).encode(block))


def is_complete(block: Block) -> bool:
    """Two reductions are quicker than a look at each cell."""
    return not math.isnan(block.numbers.max(initial=0.0)) and not (block.codes.size and block.codes.min() < 0)


def any_has_few(sizes: Ints, usual_size: int) -> bool:
    """Of rows with so many features. With none, the prevalence decides under any calibration."""
    return bool(((sizes > 0) & (sizes < usual_size)).any())


@dataclass(frozen=True, eq=False)
class PatternCalibration:
    """Factors on the inverse temperature, for rows with fewer than `usual_size` of the design's features."""

    usual_size: int
    factors: Deferred[PatternFactors]

    def of_rows(self, design: Design, encoded: Block) -> Floats | None:
        """Each row's factor, `(n,)`; None if none matters."""
        if is_complete(encoded):
            return None
        observed = observed_features(design, encoded)
        return self.factors.get()(observed) if any_has_few(observed.sum(axis=0), self.usual_size) else None

    def to_stored(self) -> Group:
        sizes, log_factors, effects = self.factors.get()
        variables = {
            "size": Variable(("size_knot",), sizes),
            "log_factor": Variable(("size_knot",), log_factors),
            "effect": Variable(("column",), effects),
        }
        return Group(variables=variables)

    @classmethod
    def from_stored(cls, group: Group) -> Self:
        sizes = group.array("size", "size_knot")
        factors = PatternFactors(
            sizes, group.array("log_factor", "size_knot"), group.array("effect", "column")
        )
        return cls(int(sizes[-1]), Deferred.done(factors))
